//! The stores, without a mount.

mod contract;
mod journal;
mod postgres;
mod sqlite;

use std::thread;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use leasefs_api::LogEntry;
use leasefs_store::{Connection, Record, StoreError};

fn record(key: &str, value: Option<&str>) -> Record {
    Record {
        kind: "lease".into(),
        key: key.into(),
        value: value.map(Into::into),
    }
}

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

fn write(daemon: &mut Connection, records: &[Record], log: &[LogEntry]) -> u64 {
    patiently(|| daemon.store.begin(0));
    daemon.store.commit(records, log).unwrap()
}

/// Tries again for as long as the store says that it is out of reach.
fn patiently<T>(mut call: impl FnMut() -> Result<T, StoreError>) -> T {
    let deadline = Instant::now() + Duration::from_secs(30);
    loop {
        match call() {
            Err(StoreError::Unreachable(_)) if Instant::now() < deadline => {
                thread::sleep(Duration::from_millis(20));
            }
            outcome => return outcome.unwrap(),
        }
    }
}

fn complaint<T>(outcome: Result<T, StoreError>) -> String {
    outcome.err().expect("it should have failed").to_string()
}
