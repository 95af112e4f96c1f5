//! The writes by which a ref is about to move, whether git or libgit2 makes them.
//!
//! Failing one leaves the repository as it was. Failing the rename that follows is too late, since
//! git has by then added to the reflog.

use std::path::Path;

use gix_hash::{Kind, ObjectId};
use leasefs_api::ids::CommitId;

pub const STASH: &str = "refs/stash";

/// Whether writes to a file in git's folder can move HEAD, a branch or the stash.
pub fn moves_refs(file: &Path) -> bool {
    file.to_str()
        .is_some_and(|it| locked_ref(it).is_some() || is_new_table(it))
}

/// The refs that a write to such a file gives a commit.
pub fn written_refs(file: &Path, bytes: &[u8]) -> Vec<(String, CommitId)> {
    let Some(name) = file.to_str().and_then(locked_ref) else {
        return first_ref_block(bytes).unwrap_or_default();
    };
    let id = ObjectId::from_hex(bytes.trim_ascii_end()).ok();
    Vec::from_iter(id.map(|id| (name.to_owned(), id.to_string().into())))
}

fn locked_ref(file: &str) -> Option<&str> {
    let name = file.strip_suffix(".lock")?;
    (name == "HEAD" || name == STASH || name.starts_with("refs/heads/")).then_some(name)
}

/// A table is named for the range of updates in it. One that spans several only repeats old ones.
fn is_new_table(file: &str) -> bool {
    let name = file.strip_prefix("reftable/").unwrap_or_default();
    let mut range = name.split('-');
    name.contains(".temp.") && range.next() == range.next()
}

/// Reads the start of a reftable, which git writes in one piece; see its technical/reftable.
fn first_ref_block(table: &[u8]) -> Option<Vec<(String, CommitId)>> {
    let (header, hash) = match table.strip_prefix(b"REFT")?.first()? {
        1 => (24, Kind::Sha1),
        _ if table.get(24..28)? == b"s256" => (28, Kind::Sha256),
        _ => (28, Kind::Sha1),
    };
    let &[b'r', high, middle, low] = table.get(header..header + 4)? else {
        return None;
    };
    let block = table.get(header + 4..u32::from_be_bytes([0, high, middle, low]) as usize)?;
    let (rest, restarts) = block.split_last_chunk()?;
    let restarts = 3 * usize::from(u16::from_be_bytes(*restarts));
    let records = &mut &rest[..rest.len().checked_sub(restarts)?];
    let (mut name, mut refs) = (Vec::new(), Vec::new());
    while !records.is_empty() {
        name.truncate(varint(records)?);
        let length_and_kind = varint(records)?;
        name.extend(records.split_off(..length_and_kind >> 3)?);
        let _update = varint(records)?;
        // A deletion, an id, a tag's id and its commit's, or another ref's name.
        let (kind, id) = (length_and_kind & 7, hash.len_in_bytes());
        let length = if kind < 3 {
            kind * id
        } else {
            varint(records)?
        };
        let value = records.split_off(..length)?;
        if kind == 1 {
            let id = ObjectId::try_from(value).ok()?.to_string();
            refs.push((String::from_utf8_lossy(&name).into_owned(), id.into()));
        }
    }
    Some(refs)
}

fn varint(bytes: &mut &[u8]) -> Option<usize> {
    let mut value = 0usize;
    loop {
        let byte = *bytes.split_off_first()?;
        value |= usize::from(byte & 0x7f);
        if byte < 0x80 {
            return Some(value);
        }
        value = value.checked_add(1)?.checked_mul(0x80)?;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_locks_of_branches_and_new_tables_count() {
        let counts = |file| moves_refs(Path::new(file));
        let table = "reftable/0x08-0x08-77cabb2e.temp.i6nFn2";
        assert_eq!(
            ["HEAD.lock", "refs/heads/a/b.lock", table].map(counts),
            [true; 3]
        );
        let compacted = "reftable/0x01-0x08-77cabb2e.temp.i6nFn2";
        assert_eq!(
            ["refs/tags/a.lock", "refs/heads/a", compacted].map(counts),
            [false; 3]
        );
    }

    #[test]
    fn a_table_gives_its_refs_and_a_torn_one_none() {
        let records = [
            &b"\0\x23HEAD\0\x0frefs/heads/main"[..],
            b"\0\x68refs/heads/ma\0",
            b"\x0d\x11in\0",
            &[0xab; 20],
            b"\0\0\x1c\0\x01",
        ];
        let records = records.concat();
        let length = u8::try_from(28 + records.len()).unwrap();
        let table = [&b"REFT\x01"[..], &[0; 19], &[b'r', 0, 0, length], &records].concat();
        let read = |bytes| written_refs(Path::new("reftable/new"), bytes);
        assert_eq!(
            read(&table),
            [("refs/heads/main".into(), "ab".repeat(20).into())]
        );
        assert!((0..table.len()).all(|end| read(&table[..end]).is_empty()));
    }
}
