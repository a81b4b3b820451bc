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

-- The same for the causes of a queued start. No column goes, since a user's view may name it.
CREATE TABLE ingestion_queue_before AS SELECT * FROM ingestion_queue;
DROP TABLE ingestion_queue;
CREATE TABLE ingestion_queue (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    source TEXT NOT NULL,
    cause TEXT NOT NULL CHECK (cause IN (
        'tick', 'trigger', 'retry', 'after', 'window', 'manual', 'boot', 'downstream', 'files')),
    queued_at TEXT NOT NULL,
    actor TEXT,
    triggered_by TEXT,
    attempt INTEGER NOT NULL DEFAULT 1,
    retry_of INTEGER,
    scheduled_for TEXT,
    not_before TEXT,
    origin_at TEXT,
    held_by TEXT,
    held_detail TEXT,
    held_at TEXT,
    woke_at TEXT,
    instance TEXT,
    timeout_seconds INTEGER,
    host TEXT,
    UNIQUE (source, cause)
);
INSERT INTO ingestion_queue SELECT * FROM ingestion_queue_before;
DROP TABLE ingestion_queue_before;
CREATE INDEX ingestion_queue_in_line ON ingestion_queue (held_detail, held_at, id) WHERE held_by = 'pool';
