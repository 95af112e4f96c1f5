//! The store for fleets that span machines. Many fleets can share one database.

mod ledger;
mod link;
mod log;
mod member;
mod server;
mod session;
mod tls;
mod url;
mod verifier;

use std::sync::Arc;

use crossbeam_channel::Sender;

use super::{Connection, StoreError};

/// Joins `fleet` in the database at `url`. `changed` is signalled when another daemon commits and
/// when the connection comes or goes.
///
/// It fails only for what waiting cannot cure, such as a bad URL, password or certificate, so that
/// a mount can start while the database is down.
pub fn open_postgres(
    url: &str,
    fleet: &str,
    changed: Sender<()>,
) -> Result<Connection, StoreError> {
    let link = Arc::new(link::Link::start(
        server::Server::parse(url)?,
        fleet,
        changed,
    )?);
    Ok(Connection {
        store: Box::new(ledger::Ledger::new(link.clone())),
        log: Box::new(log::Log::new(link)),
        warnings: Vec::new(),
    })
}
