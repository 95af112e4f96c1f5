-- One row. Deletions up to the revision `floor` have been forgotten.
CREATE TABLE ledger (revision INTEGER NOT NULL, floor INTEGER NOT NULL) STRICT;
INSERT INTO ledger VALUES (0, 0);

-- A NULL value is a tombstone, which tells other daemons of a deletion.
CREATE TABLE records (
    kind TEXT NOT NULL,
    key TEXT NOT NULL,
    value TEXT,
    revision INTEGER NOT NULL,
    PRIMARY KEY (kind, key)
) STRICT, WITHOUT ROWID;
CREATE INDEX records_by_revision ON records (revision);

CREATE TABLE log (
    id INTEGER PRIMARY KEY,
    at INTEGER NOT NULL,
    figure INTEGER,
    contested TEXT,
    entry TEXT NOT NULL
) STRICT;
CREATE INDEX log_by_figure ON log (figure, at) WHERE figure IS NOT NULL;
CREATE INDEX log_by_contested ON log (contested, at) WHERE contested IS NOT NULL;

-- How many log entries count towards a figure in the minute that starts at `at`.
CREATE TABLE tallies (
    figure INTEGER NOT NULL,
    at INTEGER NOT NULL,
    entries INTEGER NOT NULL,
    PRIMARY KEY (figure, at)
) STRICT, WITHOUT ROWID;
CREATE TRIGGER tally AFTER INSERT ON log WHEN new.figure IS NOT NULL BEGIN
    INSERT INTO tallies VALUES (new.figure, new.at - new.at % 60000000000, 1)
    ON CONFLICT DO UPDATE SET entries = entries + 1;
END;
