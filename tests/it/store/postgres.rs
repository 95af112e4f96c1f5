//! What only a database across a network can do: go away, be encrypted, and notify.

use std::time::Duration;

use crossbeam_channel::bounded;
use leasefs_store::{Connection, StoreError, open_postgres};

use super::{complaint, patiently, record, write};
use crate::database::{PASSWORD, Postgres, Relay};

fn join(url: &str) -> Result<Connection, StoreError> {
    open_postgres(url, "team", bounded(1).0)
}

#[test]
fn a_commit_wakes_peers() {
    let postgres = Postgres::start();
    let (changed, woken) = bounded(1);
    let _listener = open_postgres(&postgres.url(), "team", changed).unwrap();
    let wait = || woken.recv_timeout(Duration::from_secs(30));
    wait().expect("connecting signals too");
    let mut peer = join(&postgres.url()).unwrap();
    assert!(woken.is_empty());
    write(&mut peer, &[record("f", Some("1"))], &[]);
    wait().unwrap();
}

#[test]
fn a_role_that_only_owns_the_schema_can_join() {
    let postgres = Postgres::start();
    postgres.sql(&format!(
        "CREATE ROLE app LOGIN PASSWORD '{PASSWORD}'; CREATE SCHEMA leasefs AUTHORIZATION app"
    ));
    let url = postgres.url();
    let url = format!("postgres://app:{}", url.splitn(3, ':').last().unwrap());
    let mut daemon = join(&url).unwrap();
    write(&mut daemon, &[record("f", Some("1"))], &[]);
    assert_eq!(
        postgres
            .sql("SELECT DISTINCT tableowner FROM pg_tables WHERE schemaname = 'leasefs'")
            .trim(),
        "app"
    );
}

#[test]
fn a_daemon_starts_while_the_database_is_down_and_outlives_a_crash() {
    let mut postgres = Postgres::start();
    postgres.crash();
    let mut daemon = join(&postgres.url()).unwrap();
    assert!(matches!(
        daemon.store.begin(0),
        Err(StoreError::Unreachable(_))
    ));
    assert!(matches!(
        daemon.log.entries(&Default::default()),
        Err(StoreError::Unreachable(_))
    ));
    postgres.resume();
    write(&mut daemon, &[record("f", Some("1"))], &[]);

    daemon.store.begin(1).unwrap();
    postgres.crash();
    postgres.resume();
    assert!(daemon.store.commit(&[record("f", Some("2"))], &[]).is_err());
    let update = patiently(|| daemon.store.changes(1));
    assert_eq!(
        (update.complete, update.records),
        (true, vec![record("f", Some("1"))])
    );
}

#[test]
fn a_daemon_cut_off_with_the_lock_loses_it_and_cannot_write() {
    let postgres = Postgres::start();
    let relay = Relay::to(&postgres);
    let (mut stalled, mut peer) = (join(&relay.url()).unwrap(), join(&postgres.url()).unwrap());
    stalled.store.begin(0).unwrap();
    relay.cut();
    write(&mut peer, &[record("f", Some("peer"))], &[]);
    let late = stalled.store.commit(&[record("f", Some("stalled"))], &[]);
    assert!(matches!(late, Err(StoreError::Unreachable(_))));
    relay.mend();
    assert_eq!(
        patiently(|| stalled.store.changes(0)).records,
        [record("f", Some("peer"))]
    );
}

#[test]
fn tls_follows_sslmode() {
    let mut postgres = Postgres::start();
    let url = postgres.url();
    assert!(complaint(join(&format!("{url}?sslmode=require"))).contains("does not support TLS"));

    postgres.serve_tls();
    let [ours, theirs] =
        ["ca", "other"].map(|name| postgres.make_authority(name).display().to_string());
    let encrypts = |url: &str, name: &str, options: &str| {
        let mut daemon = join(&format!("{url}?{options}&application_name={name}"))?;
        daemon.store.changes(0)?;
        let ssl = postgres.sql(&format!(
            "SELECT ssl FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE application_name = '{name}'"
        ));
        Ok(ssl == "t")
    };
    let full = format!(
        "sslmode=verify-full&sslrootcert={}",
        ours.replace('/', "%2F")
    );
    assert!(!encrypts(&url, "a", "sslmode=disable").unwrap());
    assert!(encrypts(&url, "b", "connect_timeout=9").unwrap());
    assert!(encrypts(&url, "c", "sslmode=require").unwrap());
    assert!(encrypts(&url, "d", &full).unwrap());
    let unknown_issuer = encrypts(&url, "e", &format!("sslmode=require&sslrootcert={theirs}"));
    assert!(complaint(unknown_issuer).contains("UnknownIssuer"));

    let by_name = url.replace("127.0.0.1", "localhost");
    assert!(complaint(encrypts(&by_name, "f", &full)).contains("not valid for name"));
    assert!(
        encrypts(
            &by_name,
            "g",
            &format!("sslmode=verify-ca&sslrootcert={ours}")
        )
        .unwrap()
    );
}

/// Both get in with `url`, or neither does.
#[track_caller]
fn agrees_with_psql(postgres: &Postgres, url: &str, gets_in: bool) {
    assert_eq!(postgres.lets_psql_in(url), gets_in, "psql, {url}");
    let read = join(url).and_then(|mut daemon| daemon.store.changes(0));
    assert_eq!(read.is_ok(), gets_in, "{url}: {:?}", read.err());
}

#[test]
fn libpqs_options_mean_what_they_do_to_psql() {
    let mut postgres = Postgres::start();
    let client = postgres.ask_for_certificates();
    postgres.serve_tls();
    let (url, port) = (postgres.url(), postgres.port);
    for options in [
        "gssencmode=disable&client_encoding=LATIN1&keepalives_count=3&keepalives_idle=9",
        "gssencmode=prefer&krbsrvname=x&gsslib=gssapi&sslcompression=0&sslsni=0&replication=off",
        "target_session_attrs=primary&channel_binding=require&ssl=true",
        "application_name=a@b%20'c%5C&options=-c%20work_mem%3D8MB&tcp_user_timeout=9000&sslcrl=",
    ] {
        agrees_with_psql(&postgres, &format!("{url}?{options}"), true);
    }
    for options in [
        "ssl_min_protocol_version=TLSv1.3&ssl_max_protocol_version=TLSv1.2",
        "gssencmode=require",
        "keepalives_count=many",
        "target_session_attrs=standby",
        "password=wrong",
    ] {
        agrees_with_psql(&postgres, &format!("{url}?{options}"), false);
    }
    let login = format!("user=leasefs&password={PASSWORD}&dbname=postgres&port={port}");
    for start in [
        "postgresql://?hostaddr=127.0.0.1",
        "postgres://a:b@x:1/c?host=127.0.0.1",
    ] {
        agrees_with_psql(&postgres, &format!("{start}&{login}"), true);
    }

    let options = "fallback_application_name=it&ssl_max_protocol_version=TLSv1.2";
    let _daemon = join(&format!("{url}?{options}&{client}")).unwrap();
    let seen = "SELECT version, client_dn FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) \
                WHERE application_name = 'it'";
    assert_eq!(postgres.sql(seen), "TLSv1.2|/CN=leasefs");
}

#[test]
fn an_option_that_is_not_supported_is_named() {
    for name in [
        "passfile",
        "service",
        "sslcrl",
        "sslpassword",
        "require_auth",
        "gssencmode",
    ] {
        let said = complaint(join(&format!("postgres://127.0.0.1/x?{name}=s3cret")));
        assert!(
            said.contains(name) && said.contains("not support") && !said.contains("s3cret"),
            "{said}"
        );
    }
}

#[test]
fn a_self_signed_certificate_is_its_own_authority() {
    let mut postgres = Postgres::start();
    let by_address = postgres.url();
    let by_name = by_address.replace("127.0.0.1", "localhost");
    let impostor = postgres.make_authority("localhost");
    for (names, is_for_name, is_for_address) in [
        ("", true, false),
        ("-addext subjectAltName=DNS:other,IP:127.0.0.1", false, true),
    ] {
        let own = postgres.serve_certificate(&format!("-subj /CN=localhost {names}"));
        for (url, mode, root, gets_in) in [
            (&by_name, "verify-full", &own, is_for_name),
            (&by_address, "verify-full", &own, is_for_address),
            (&by_address, "verify-ca", &own, true),
            (&by_name, "require", &own, true),
            (&by_name, "verify-ca", &impostor, false),
        ] {
            let url = format!("{url}?sslmode={mode}&sslrootcert={}", root.display());
            agrees_with_psql(&postgres, &url, gets_in);
        }
    }
}

#[test]
fn what_waiting_cannot_cure_is_explained_without_the_password() {
    let postgres = Postgres::start();
    let url = postgres.url();
    for (bad, says) in [
        (
            url.replace(PASSWORD, "s3cret"),
            "password authentication failed",
        ),
        (url.replace(&format!(":{PASSWORD}"), ""), "password missing"),
        (url.replace(PASSWORD, "a@b/s3cret"), "percent-encode"),
        (url.replace("postgres:", "mysql:"), "malformed"),
        (format!("{url}?s3cret=1"), "malformed"),
        (format!("{url}?sslmode=s3cret"), "unknown sslmode"),
        (
            format!("{url}?sslmode=verify-ca&sslrootcert=/missing"),
            "PEM file",
        ),
        (format!("{url}_typo"), "does not exist"),
    ] {
        let said = complaint(join(&bad));
        assert!(
            said.contains(says) && !said.contains("s3cret"),
            "{bad}: {said}"
        );
    }
    join(&url).unwrap();
    postgres.sql("UPDATE leasefs.format SET version = 99");
    assert!(complaint(join(&url)).contains("upgrade leasefs"));
}

#[test]
fn format_1_stays_readable() {
    let postgres = Postgres::start();
    postgres.sql(include_str!("../../fixtures/state/postgres-1.sql"));
    super::sqlite::holds_the_format_1_fleet(join(&postgres.url()).unwrap());
}
