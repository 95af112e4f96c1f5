-- A long text is kept as a list of the ids of its pieces, so that an append stores only the last.
ALTER TABLE contents ADD COLUMN is_list INTEGER NOT NULL DEFAULT 0;

CREATE INDEX drafts_by_saver ON entries (session, path, at) WHERE fate NOT IN ('saved', 'undone');

-- The rest is the engine's last checkpoint. Entries after it are taken in again at a start.
CREATE TABLE work (path BLOB PRIMARY KEY, record TEXT NOT NULL) STRICT, WITHOUT ROWID;
CREATE TABLE reads (id INTEGER PRIMARY KEY, at INTEGER NOT NULL, batch BLOB NOT NULL) STRICT;
-- One row, once there has been a checkpoint.
CREATE TABLE progress (id INTEGER PRIMARY KEY CHECK (id = 1), record TEXT NOT NULL) STRICT;
