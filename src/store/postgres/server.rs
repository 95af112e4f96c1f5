//! How to reach the database. Each of libpq's options is honoured, has no bearing here, or is
//! refused by name.

use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::tls;
use super::url::{Options, bad_url, malformed};
use crate::StoreError;

/// These mean to tokio-postgres what they do to libpq. The last is its own name for `keepalives_count`.
const SHARED: &str = "user password dbname host hostaddr port options application_name \
    connect_timeout tcp_user_timeout channel_binding load_balance_hosts sslnegotiation \
    keepalives keepalives_idle keepalives_interval keepalives_retries";

/// Text is always sent as UTF-8, no server compresses TLS, and the rest only tune GSSAPI.
const WITHOUT_BEARING: &str = "client_encoding sslcompression krbsrvname gsslib gssdelegation";

/// Each with the values that ask for nothing more than what happens anyway.
const UNSUPPORTED: &[(&str, &[&str])] = &[
    ("gssencmode", &["disable", "prefer"]),
    ("max_protocol_version", &["3.0", "3.2", "latest"]),
    ("min_protocol_version", &["3.0"]),
    ("oauth_client_id", &[]),
    ("oauth_client_secret", &[]),
    ("oauth_issuer", &[]),
    ("oauth_scope", &[]),
    ("passfile", &[]),
    ("replication", &["false", "off", "no", "0"]),
    ("require_auth", &[]),
    ("requirepeer", &[]),
    ("scram_client_key", &[]),
    ("scram_server_key", &[]),
    ("service", &[]),
    ("sslcertmode", &["allow"]),
    ("sslcrl", &[]),
    ("sslcrldir", &[]),
    ("sslkeylogfile", &[]),
    ("sslpassword", &[]),
];

/// Not `Debug`, since it holds the password.
#[derive(Clone)]
pub struct Server {
    pub config: Config,
    pub tls: MakeRustlsConnect,
}

impl Server {
    pub fn parse(url: &str) -> Result<Self, StoreError> {
        let mut options = Options::parse(url)?;
        refuse_unsupported(&mut options)?;
        let mut config = connection(&mut options)?;
        let (mode, tls) = tls::connector(&mut options)?;
        if !options.is_empty() {
            return Err(malformed());
        }
        let is_socket = |host: &Host| matches!(host, Host::Unix(_));
        let is_local =
            config.get_hostaddrs().is_empty() && config.get_hosts().iter().all(is_socket);
        config.ssl_mode(if is_local { SslMode::Disable } else { mode });
        Ok(Self { config, tls })
    }
}

fn refuse_unsupported(options: &mut Options) -> Result<(), StoreError> {
    for name in WITHOUT_BEARING.split(' ') {
        options.take(name);
    }
    for (name, harmless) in UNSUPPORTED {
        if (options.take(name)).is_some_and(|value| !harmless.contains(&value.as_str())) {
            return Err(bad_url(&match harmless {
                [] => format!("sets {name}, which leasefs does not support; remove it"),
                [value, ..] => format!(
                    "sets {name} to a value that leasefs does not support; remove it, or use {value}"
                ),
            }));
        }
    }
    Ok(())
}

fn connection(options: &mut Options) -> Result<Config, StoreError> {
    let mut settings = String::new();
    let mut add = |name: &str, their_name: &str, value: &str| {
        let value = value.replace('\\', r"\\").replace('\'', r"\'");
        let setting = format!("{their_name}='{value}' ");
        settings += &setting;
        setting.parse::<Config>().map(drop).map_err(|_| match name {
            "port" => malformed(),
            _ => bad_url(&format!(
                "has an unknown value for {name}; correct it, or remove it"
            )),
        })
    };
    for name in SHARED.split(' ') {
        if let Some(value) = options.take(name) {
            add(name, name, &value)?;
        }
    }
    if let Some(count) = options
        .take("keepalives_count")
        .filter(|count| count != "0")
    {
        add("keepalives_count", "keepalives_retries", &count)?;
    }
    let name = "target_session_attrs";
    match options.take(name).as_deref() {
        None => {}
        Some("primary") => add(name, name, "read-write")?,
        Some("standby" | "prefer-standby") => {
            return Err(bad_url(
                "sets target_session_attrs to a standby, which leasefs does not support, \
                 as it must write; use primary",
            ));
        }
        Some(value) => add(name, name, value)?,
    }
    let mut config: Config = settings.parse().map_err(|_| malformed())?;
    if config.get_hosts().is_empty() {
        // TLS needs a name for the server.
        for address in config.get_hostaddrs().to_vec() {
            config.host(address.to_string());
        }
    }
    if config.get_hosts().is_empty() {
        return Err(bad_url(
            "is malformed, as it names no host; for a local socket, add ?host=/var/run/postgresql",
        ));
    }
    let fallback = options.take("fallback_application_name");
    if config.get_application_name().is_none() {
        config.application_name(fallback.as_deref().unwrap_or("leasefs"));
    }
    Ok(config)
}
