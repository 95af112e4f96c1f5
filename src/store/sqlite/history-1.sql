-- AUTOINCREMENT, since people type these ids and one must never come to mean another draft.
CREATE TABLE entries (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    at INTEGER NOT NULL,
    path BLOB NOT NULL,
    session TEXT NOT NULL,
    fate TEXT NOT NULL,
    text_before BLOB,
    text_after BLOB,
    note TEXT NOT NULL
) STRICT;
CREATE INDEX entries_by_path ON entries (path);
CREATE INDEX entries_by_session ON entries (session);
CREATE INDEX drafts ON entries (id) WHERE fate NOT IN ('saved', 'undone');

-- Entries are pruned oldest first, so a text can go with the newest entry that uses it.
CREATE TABLE texts (
    blake3 BLOB PRIMARY KEY,
    content INTEGER NOT NULL,
    last_entry INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
CREATE INDEX texts_by_last_entry ON texts (last_entry);

-- Apart from `texts`, so that using a text again does not rewrite it.
CREATE TABLE contents (id INTEGER PRIMARY KEY, zstd BLOB NOT NULL) STRICT;
