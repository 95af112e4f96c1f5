//! Takes a database URL apart into libpq's options.
//!
//! No message quotes the URL: any part of a malformed one may be the password.

use std::collections::BTreeMap;

use percent_encoding::percent_decode_str;

use crate::StoreError;

/// By name, decoded. Not `Debug`, since it holds the password.
#[derive(Default)]
pub struct Options(BTreeMap<String, String>);

impl Options {
    pub fn parse(url: &str) -> Result<Self, StoreError> {
        let url = url.trim();
        let rest = (url.strip_prefix("postgres://"))
            .or_else(|| url.strip_prefix("postgresql://"))
            .ok_or_else(malformed)?;
        let in_query = |before: &str| before.contains('?') && before.contains('/');
        let (login, rest) = (rest.split_once('@'))
            .filter(|(before, _)| !in_query(before))
            .unwrap_or(("", rest));
        let (place, query) = rest.split_once('?').unwrap_or((rest, ""));
        if place.contains('@') {
            return Err(malformed());
        }
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        let (servers, database) = place.split_once('/').unwrap_or((place, ""));
        let (hosts, ports): (Vec<_>, Vec<_>) = servers.split(',').map(host_and_port).unzip();

        let mut options = Self::default();
        options.set("user", user)?;
        options.set("password", password)?;
        options.set("host", &hosts.join(","))?;
        options.set("port", &ports.join(","))?;
        options.set("dbname", database)?;
        for option in query.split('&').filter(|option| !option.is_empty()) {
            match option.split_once('=').ok_or_else(malformed)? {
                ("ssl", "true") | ("requiressl", "1") => options.set("sslmode", "require"),
                ("requiressl", _) => options.set("sslmode", "prefer"),
                (name, value) => options.set(name, value),
            }?;
        }
        Ok(options)
    }

    /// The last value counts, and an empty one means the default.
    fn set(&mut self, name: &str, value: &str) -> Result<(), StoreError> {
        let [name, value] = [name, value].map(|part| percent_decode_str(part).decode_utf8());
        let (name, value) = name.ok().zip(value.ok()).ok_or_else(malformed)?;
        if value.is_empty() {
            self.0.remove(&*name);
        } else {
            self.0.insert(name.into(), value.into());
        }
        Ok(())
    }

    pub fn take(&mut self, name: &str) -> Option<String> {
        self.0.remove(name)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

fn host_and_port(server: &str) -> (&str, &str) {
    match server
        .strip_prefix('[')
        .and_then(|rest| rest.split_once(']'))
    {
        Some((address, rest)) => (address, rest.strip_prefix(':').unwrap_or(rest)),
        None => server.split_once(':').unwrap_or((server, "")),
    }
}

pub fn malformed() -> StoreError {
    bad_url(
        "is malformed; write it as postgres://USER:PASSWORD@HOST:PORT/DATABASE?sslmode=MODE, \
         with only libpq's options, and percent-encode any @, :, /, ?, & or % within a part",
    )
}

pub fn bad_url(complaint: &str) -> StoreError {
    StoreError::Other(format!("LEASEFS_DATABASE_URL {complaint}"))
}
