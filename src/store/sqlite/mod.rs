//! The default store: one SQLite file per fleet, shared by the daemons of one machine.

mod database;
mod ledger;
mod log;
mod turn;

use std::path::Path;

pub(super) use database::{Database, Schema};

use super::{Connection, StoreError};

const SCHEMA: Schema = Schema {
    file: "fleet.db",
    migrations: &[include_str!("fleet-1.sql")],
    checked_tables: &["ledger", "records"],
};

/// Opens or creates the fleet that lives in `folder`.
pub fn open_sqlite(folder: &Path) -> Result<Connection, StoreError> {
    let (ledger, warnings) = Database::open(folder, &SCHEMA)?;
    let (log, _) = Database::open(folder, &SCHEMA)?;
    Ok(Connection {
        store: Box::new(ledger::Ledger::new(ledger)),
        log: Box::new(log::Log(log)),
        warnings,
    })
}
