//! The journal's texts: compressed, and each stored once under its hash.

use std::cell::RefCell;
use std::collections::HashSet;
use std::io::{self, Read};

use leasefs_api::ids::TextId;
use rusqlite::{Connection, OptionalExtension, params};
use zstd::zstd_safe::{DCtx, ResetDirective};

const ZSTD_LEVEL: i32 = -1;
/// A longer text is stored in pieces of this size, which its versions share.
const PIECE: usize = 128 << 10;
/// The pieces that appends leave alone are renewed for so many entries at a time.
const ENTRIES_PER_RENEWAL: i64 = 256;

pub enum StoredText {
    Text(Vec<u8>),
    Pruned,
    Damaged,
}

/// Stores the text unless it is there, and keeps it for as long as `entry` is kept.
pub fn put(sql: &Connection, id: TextId, text: &[u8], entry: i64) -> rusqlite::Result<()> {
    if renew(sql, id, entry)? {
        return Ok(());
    }
    match text.len() > PIECE {
        true => insert(sql, id, &put_pieces(sql, text, entry)?, true, entry),
        false => insert(sql, id, text, false, entry),
    }
}

/// As [`put`] for both texts, where `after` is `before` and `added`. It reads only the last piece.
/// False, with nothing stored, unless `before` is there in pieces.
pub fn append(
    sql: &Connection,
    [before, after]: [TextId; 2],
    added: &[u8],
    entry: i64,
) -> rusqlite::Result<bool> {
    let pieces = pieces_of(sql, before)?;
    let Some((last, others)) = pieces.split_last() else {
        return Ok(false);
    };
    let StoredText::Text(end) = get(sql, *last)? else {
        return Ok(false);
    };
    let mut keep = sql
        .prepare_cached("UPDATE texts SET last_entry = ?1 WHERE blake3 = ?2 AND last_entry < ?1")?;
    let ahead = entry - entry % ENTRIES_PER_RENEWAL + ENTRIES_PER_RENEWAL;
    let own = [(entry, &before), (entry, last)];
    for (until, id) in others.iter().map(|id| (ahead, id)).chain(own) {
        keep.execute(params![until, id.0])?;
    }
    if !renew(sql, after, entry)? {
        let mut list = Vec::from_iter(others.iter().flat_map(|id| id.0));
        list.extend(put_pieces(sql, &[&end, added].concat(), entry)?);
        insert(sql, after, &list, true, entry)?;
    }
    Ok(true)
}

/// Gives their ids, one after another.
fn put_pieces(sql: &Connection, text: &[u8], entry: i64) -> rusqlite::Result<Vec<u8>> {
    let mut list = Vec::new();
    for piece in text.chunks(PIECE) {
        let id = TextId::of(piece);
        put(sql, id, piece, entry)?;
        list.extend(id.0);
    }
    Ok(list)
}

fn insert(
    sql: &Connection,
    id: TextId,
    content: &[u8],
    is_list: bool,
    entry: i64,
) -> rusqlite::Result<()> {
    let stored =
        compress(content).map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))?;
    let content = sql
        .prepare_cached("INSERT INTO contents (zstd, is_list) VALUES (?, ?)")?
        .insert(params![stored, is_list])?;
    sql.prepare_cached("INSERT INTO texts (blake3, content, last_entry) VALUES (?, ?, ?)")?
        .execute(params![id.0, content, entry])
        .map(drop)
}

/// Keeps a stored text for as long as `entry` is kept. Tells whether there is one.
pub fn renew(sql: &Connection, id: TextId, entry: i64) -> rusqlite::Result<bool> {
    let renewed = sql
        .prepare_cached("UPDATE texts SET last_entry = max(last_entry, ?) WHERE blake3 = ?")?
        .execute(params![entry, id.0])?;
    if renewed == 0 {
        return Ok(false);
    }
    for piece in pieces_of(sql, id)? {
        renew(sql, piece, entry)?;
    }
    Ok(true)
}

/// None for a text that is stored whole.
fn pieces_of(sql: &Connection, id: TextId) -> rusqlite::Result<Vec<TextId>> {
    let list: Option<Vec<u8>> = sql
        .prepare_cached(
            "SELECT zstd FROM texts JOIN contents ON id = content WHERE blake3 = ? AND is_list",
        )?
        .query_row([id.0], |row| row.get(0))
        .optional()?;
    let list = list.and_then(|list| decompress(&list).ok());
    let pieces = list.iter().flat_map(|list| list.as_chunks().0);
    Ok(pieces.copied().map(TextId).collect())
}

pub fn get(sql: &Connection, id: TextId) -> rusqlite::Result<StoredText> {
    let row: Option<(Vec<u8>, bool)> = sql
        .prepare_cached(
            "SELECT zstd, is_list FROM texts JOIN contents ON id = content WHERE blake3 = ?",
        )?
        .query_row([id.0], |row| row.try_into())
        .optional()?;
    let Some((stored, is_list)) = row else {
        return Ok(StoredText::Pruned);
    };
    let Ok(mut text) = decompress(&stored) else {
        return Ok(StoredText::Damaged);
    };
    if is_list {
        for piece in std::mem::take(&mut text).as_chunks().0 {
            match get(sql, TextId(*piece))? {
                StoredText::Text(piece) => text.extend(piece),
                missing => return Ok(missing),
            }
        }
    }
    Ok(if TextId::of(&text) == id {
        StoredText::Text(text)
    } else {
        StoredText::Damaged
    })
}

/// Removes the texts that no entry after `entry` uses.
pub fn prune(sql: &Connection, entry: i64) -> rusqlite::Result<()> {
    for statement in [
        "DELETE FROM contents WHERE id IN (SELECT content FROM texts WHERE last_entry <= ?)",
        "DELETE FROM texts WHERE last_entry <= ?",
    ] {
        sql.prepare_cached(statement)?.execute([entry])?;
    }
    Ok(())
}

/// Removes all texts but these and their pieces.
pub fn keep_only(sql: &Connection, mut kept: HashSet<TextId>) -> rusqlite::Result<()> {
    let mut lists =
        sql.prepare("SELECT blake3, zstd FROM texts JOIN contents ON id = content WHERE is_list")?;
    for row in lists.query_map([], |row| {
        Ok((TextId(row.get(0)?), row.get::<_, Vec<u8>>(1)?))
    })? {
        let (id, list) = row?;
        if let (true, Ok(pieces)) = (kept.contains(&id), decompress(&list)) {
            kept.extend(pieces.as_chunks().0.iter().copied().map(TextId));
        }
    }
    let all: Vec<[u8; 32]> = (sql.prepare("SELECT blake3 FROM texts")?)
        .query_map([], |row| row.get(0))?
        .collect::<Result<_, _>>()?;
    for id in all.into_iter().filter(|id| !kept.contains(&TextId(*id))) {
        sql.prepare_cached("DELETE FROM texts WHERE blake3 = ?")?
            .execute([id])?;
    }
    sql.execute_batch("DELETE FROM contents WHERE id NOT IN (SELECT content FROM texts)")
}

fn compress(text: &[u8]) -> io::Result<Vec<u8>> {
    thread_local! {
        // Setting up a context costs about as much as compressing a small file.
        static COMPRESSOR: RefCell<zstd::bulk::Compressor<'static>> = RefCell::default();
    }
    COMPRESSOR.with_borrow_mut(|compressor| {
        compressor.set_compression_level(ZSTD_LEVEL)?;
        compressor.compress(text)
    })
}

fn decompress(stored: &[u8]) -> io::Result<Vec<u8>> {
    thread_local! {
        static CONTEXT: RefCell<DCtx<'static>> = RefCell::default();
    }
    CONTEXT.with_borrow_mut(|context| {
        // A damaged text leaves it in the middle of a frame.
        (context.reset(ResetDirective::SessionOnly)).map_err(|_| io::ErrorKind::InvalidData)?;
        let mut text = Vec::new();
        zstd::Decoder::with_context(stored, context).read_to_end(&mut text)?;
        Ok(text)
    })
}
