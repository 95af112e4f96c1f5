//! What each released format left behind opens whole.

mod format_1;
mod format_2;

use std::fs;
use std::path::Path;

fn digest(name: &[u8]) -> String {
    blake3::hash(name).to_hex()[..16].to_owned()
}

fn restore(folder: &Path, file: &str, dump: &str) {
    fs::create_dir_all(folder).unwrap();
    // Its leases must not have run out.
    let dump = dump.replace("\"2026-", "\"2126-");
    let database = rusqlite::Connection::open(folder.join(file)).unwrap();
    database.execute_batch(&dump).unwrap();
}
