//! A scratch PostgreSQL on loopback, and a relay that can cut a client off from it.

use std::fs;
use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, geteuid, kill_process};
use tempfile::TempDir;

pub const PASSWORD: &str = "scratch-s3cret";
/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65534;

pub struct Postgres {
    folder: TempDir,
    server: Option<Child>,
    pub port: u16,
}

impl Postgres {
    pub fn start() -> Self {
        let folder = tempfile::tempdir().unwrap();
        if geteuid().is_root() {
            chown(folder.path(), Some(NOBODY), Some(NOBODY)).unwrap();
        }
        fs::write(folder.path().join("password"), PASSWORD).unwrap();
        let port = TcpListener::bind("127.0.0.1:0")
            .unwrap()
            .local_addr()
            .unwrap()
            .port();
        let mut postgres = Self {
            folder,
            server: None,
            port,
        };
        succeed(postgres.command(program("initdb")).args([
            "--pgdata=data",
            "--username=leasefs",
            "--pwfile=password",
            "--auth=scram-sha-256",
            "--no-sync",
        ]));
        postgres.configure(&format!(
            "port = {port}\nlisten_addresses = '127.0.0.1'\nunix_socket_directories = ''\n\
             fsync = off\nshared_buffers = 16MB"
        ));
        postgres.resume();
        postgres
    }

    pub fn url(&self) -> String {
        url_at(self.port)
    }

    /// Stops the server as a crash would.
    pub fn crash(&mut self) {
        if let Some(mut server) = self.server.take() {
            kill_process(Pid::from_child(&server), Signal::QUIT).unwrap();
            server.wait().unwrap();
        }
    }

    pub fn resume(&mut self) {
        let log = self.folder.path().join("log");
        let server = self
            .command(program("postgres"))
            .args(["-D", "data"])
            .stdout(Stdio::null())
            .stderr(fs::File::create(&log).unwrap())
            .spawn();
        self.server = Some(server.unwrap());
        let deadline = Instant::now() + Duration::from_secs(60);
        while !self.psql("SELECT").output().unwrap().status.success() {
            assert!(
                Instant::now() < deadline,
                "{}",
                fs::read_to_string(log).unwrap()
            );
            thread::sleep(Duration::from_millis(50));
        }
    }

    /// Restarts with TLS on, under a certificate for the address 127.0.0.1 alone.
    pub fn serve_tls(&mut self) {
        self.make_authority("ca");
        self.serve_certificate(
            "-subj /CN=scratch -CA ca.crt -CAkey ca.key \
             -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
        );
    }

    /// Restarts with TLS on, under the certificate that `openssl req` makes of these arguments.
    pub fn serve_certificate(&mut self, arguments: &str) -> PathBuf {
        self.openssl(&format!(
            "{arguments} -keyout data/server.key -out data/server.crt"
        ));
        let key = self.folder.path().join("data/server.key");
        fs::set_permissions(key, fs::Permissions::from_mode(0o600)).unwrap();
        self.configure("ssl = on");
        self.crash();
        self.resume();
        self.folder.path().join("data/server.crt")
    }

    /// From the next restart, asks clients for a certificate. Gives the options that present one.
    pub fn ask_for_certificates(&self) -> String {
        let authority = self.make_authority("ca");
        self.configure(&format!("ssl_ca_file = '{}'", authority.display()));
        self.openssl(
            "-subj /CN=leasefs -keyout client.key -out client.crt -CA ca.crt -CAkey ca.key \
             -addext basicConstraints=CA:FALSE",
        );
        let folder = self.folder.path().display();
        format!("sslcert={folder}/client.crt&sslkey={folder}/client.key")
    }

    pub fn lets_psql_in(&self, url: &str) -> bool {
        let mut psql = self.command(program("psql"));
        let ran = psql.args(["-Xw", "-d", url, "-c", "SELECT"]).output();
        ran.unwrap().status.success()
    }

    /// The certificate of an authority. `ca` is the one behind `serve_tls`.
    pub fn make_authority(&self, name: &str) -> PathBuf {
        let certificate = self.folder.path().join(format!("{name}.crt"));
        if !certificate.exists() {
            self.openssl(&format!(
                "-subj /CN={name} -keyout {name}.key -out {name}.crt"
            ));
        }
        certificate
    }

    pub fn sql(&self, script: &str) -> String {
        succeed(&mut self.psql(script)).trim().to_owned()
    }

    fn psql(&self, script: &str) -> Command {
        let mut psql = self.command(program("psql"));
        psql.args(["-XAtq", "-d", &self.url(), "-c", script]);
        psql
    }

    fn openssl(&self, arguments: &str) {
        let common = "req -x509 -days 2 -nodes -newkey ec -pkeyopt ec_paramgen_curve:prime256v1";
        let words = common.split(' ').chain(arguments.split_whitespace());
        succeed(self.command("openssl".into()).args(words));
    }

    fn configure(&self, settings: &str) {
        let path = self.folder.path().join("data/postgresql.conf");
        let mut file = fs::File::options().append(true).open(path).unwrap();
        writeln!(file, "{settings}").unwrap();
    }

    fn command(&self, program: PathBuf) -> Command {
        let owner = fs::metadata(self.folder.path()).unwrap();
        let mut command = Command::new(program);
        command
            .env_clear()
            .env("PATH", "/usr/local/bin:/usr/bin:/bin");
        command.current_dir(self.folder.path()).stdin(Stdio::null());
        command.uid(owner.uid()).gid(owner.gid());
        command
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.crash();
    }
}

fn url_at(port: u16) -> String {
    format!("postgres://leasefs:{PASSWORD}@127.0.0.1:{port}/postgres")
}

/// Debian keeps the server's programs off the PATH.
fn program(name: &str) -> PathBuf {
    let versions = fs::read_dir(Path::new("/usr/lib/postgresql"))
        .into_iter()
        .flatten()
        .flatten();
    let found = versions.map(|version| version.path().join("bin").join(name));
    found
        .filter(|path| path.exists())
        .max()
        .unwrap_or_else(|| name.into())
}

fn succeed(command: &mut Command) -> String {
    let output = command
        .output()
        .unwrap_or_else(|error| panic!("{command:?}: {error}; scripts/test installs it"));
    let complaint = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{command:?}: {complaint}");
    String::from_utf8(output.stdout).unwrap()
}

/// While cut, it holds every byte and tells neither side, as a broken network does.
pub struct Relay {
    port: u16,
    cut: Arc<AtomicBool>,
}

impl Relay {
    pub fn to(postgres: &Postgres) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let relay = Self {
            port: listener.local_addr().unwrap().port(),
            cut: Arc::default(),
        };
        let (cut, target) = (Arc::downgrade(&relay.cut), postgres.port);
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let Some(cut) = cut.upgrade() else { break };
                if let Ok(server) = TcpStream::connect(("127.0.0.1", target)) {
                    forward(&client, &server, cut.clone());
                    forward(&server, &client, cut);
                }
            }
        });
        relay
    }

    pub fn url(&self) -> String {
        url_at(self.port)
    }

    pub fn cut(&self) {
        self.cut.store(true, Ordering::SeqCst);
    }

    pub fn mend(&self) {
        self.cut.store(false, Ordering::SeqCst);
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.mend();
    }
}

fn forward(from: &TcpStream, to: &TcpStream, cut: Arc<AtomicBool>) {
    let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
    to.set_nodelay(true).unwrap();
    thread::spawn(move || {
        let mut buffer = [0; 16384];
        loop {
            let length = from.read(&mut buffer).unwrap_or(0);
            while cut.load(Ordering::SeqCst) {
                thread::sleep(Duration::from_millis(10));
            }
            if length == 0 || to.write_all(&buffer[..length]).is_err() {
                let _ = to.shutdown(Shutdown::Both);
                return;
            }
        }
    });
}
