-- `CREATE SCHEMA IF NOT EXISTS` needs the right to create schemas even when this one exists.
DO $$ BEGIN
    IF to_regnamespace('leasefs') IS NULL THEN CREATE SCHEMA leasefs; END IF;
END $$;

CREATE TABLE leasefs.format (version integer NOT NULL);
INSERT INTO leasefs.format VALUES (0);

-- Deletions up to the revision `floor` have been forgotten.
CREATE TABLE leasefs.fleets (
    id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name bytea NOT NULL UNIQUE,
    revision bigint NOT NULL DEFAULT 0,
    floor bigint NOT NULL DEFAULT 0,
    last_log_id bigint NOT NULL DEFAULT 0
);

-- Text is UTF-8 in bytea, which takes NUL and ignores the database's encoding. A key may be too
-- long for an index, so its digest stands in. A NULL value is a tombstone.
CREATE TABLE leasefs.records (
    fleet integer NOT NULL,
    digest bytea NOT NULL,
    kind bytea NOT NULL,
    key bytea NOT NULL,
    value bytea,
    revision bigint NOT NULL,
    PRIMARY KEY (digest, fleet)
);
CREATE INDEX records_by_revision ON leasefs.records (fleet, revision);

CREATE TABLE leasefs.log (
    fleet integer NOT NULL,
    id bigint NOT NULL,
    at bigint NOT NULL,
    figure smallint,
    contested bytea,
    entry bytea NOT NULL,
    PRIMARY KEY (fleet, id)
);
CREATE INDEX log_by_figure ON leasefs.log (fleet, figure, at, id) WHERE figure IS NOT NULL;
CREATE INDEX log_by_contested ON leasefs.log (fleet, at) INCLUDE (contested)
    WHERE contested IS NOT NULL;

-- How many log entries count towards a figure in the minute that starts at `at`.
CREATE TABLE leasefs.tallies (
    fleet integer NOT NULL,
    figure smallint NOT NULL,
    at bigint NOT NULL,
    entries integer NOT NULL,
    PRIMARY KEY (fleet, figure, at)
);
