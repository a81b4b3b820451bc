-- What differs between the engines in schema 4. `both-4.sql` follows it.

-- Only runners of 0.2 read this view.
DROP VIEW IF EXISTS ingestion_standing;

-- A CHECK cannot be altered. The table is not renamed, which would rewrite users' own views.
CREATE TABLE ingestion_skips_before AS SELECT * FROM ingestion_skips;
DROP TABLE ingestion_skips;
CREATE TABLE ingestion_skips (
    id INTEGER PRIMARY KEY,
    source TEXT NOT NULL,
    scheduled_for TEXT NOT NULL,
    last_scheduled_for TEXT,
    count INTEGER NOT NULL DEFAULT 1,
    reason TEXT NOT NULL CHECK (reason IN (
        'lock_held', 'missed', 'paused', 'blocked', 'blackout', 'condition', 'no_new_data')),
    detail TEXT
);
INSERT INTO ingestion_skips
    SELECT id, source, scheduled_for, last_scheduled_for, count, reason, detail
    FROM ingestion_skips_before;
DROP TABLE ingestion_skips_before;
CREATE INDEX ingestion_skips_by_source ON ingestion_skips (source, id);
CREATE INDEX ingestion_skips_by_end ON ingestion_skips (last_scheduled_for);
