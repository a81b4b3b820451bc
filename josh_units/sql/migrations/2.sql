-- A runner of 0.1 may be in mid-run, so nothing that it reads or writes goes away. The new columns
-- of ingestion_runs have no CHECK and no index, either of which would read the whole table.
DROP VIEW ingestion_health;

ALTER TABLE ingestion_runs ADD COLUMN attempt INTEGER NOT NULL DEFAULT 1;
ALTER TABLE ingestion_runs ADD COLUMN cause TEXT;
ALTER TABLE ingestion_runs ADD COLUMN warning TEXT;
ALTER TABLE ingestion_runs ADD COLUMN args TEXT;
ALTER TABLE ingestion_runs ADD COLUMN window_start TEXT;
ALTER TABLE ingestion_runs ADD COLUMN window_end TEXT;
ALTER TABLE ingestion_runs ADD COLUMN cpu_seconds REAL;
ALTER TABLE ingestion_runs ADD COLUMN peak_memory_bytes INTEGER;
-- 1 if someone other than its runner closed it, without knowing why the runner had ended.
ALTER TABLE ingestion_runs ADD COLUMN found_dead INTEGER NOT NULL DEFAULT 0;
-- 1 once a further attempt has begun, so that this one is not the end of its series.
ALTER TABLE ingestion_runs ADD COLUMN retried INTEGER NOT NULL DEFAULT 0;
-- When the work began that led to it; see rules/chains.py.
ALTER TABLE ingestion_runs ADD COLUMN origin_at TEXT;
-- Its own timeout: 0 for none, and null for the source's.
ALTER TABLE ingestion_runs ADD COLUMN timeout_seconds INTEGER;

ALTER TABLE ingestion_sources ADD COLUMN timeout_seconds INTEGER DEFAULT 21600;
ALTER TABLE ingestion_sources ADD COLUMN max_overrun_seconds INTEGER DEFAULT 3600;
ALTER TABLE ingestion_sources ADD COLUMN is_max_overrun_set INTEGER NOT NULL DEFAULT 0;
ALTER TABLE ingestion_sources ADD COLUMN expect_records_seconds INTEGER;
-- When an incremental run last loaded a record, or failing that, when records were first expected.
ALTER TABLE ingestion_sources ADD COLUMN records_at TEXT;
ALTER TABLE ingestion_sources ADD COLUMN timer_changed_at TEXT;
ALTER TABLE ingestion_sources ADD COLUMN waiting_since TEXT;
ALTER TABLE ingestion_sources ADD COLUMN max_attempts INTEGER NOT NULL DEFAULT 1;
ALTER TABLE ingestion_sources ADD COLUMN pool TEXT;
ALTER TABLE ingestion_sources ADD COLUMN renamed_from TEXT;
-- The names in `after`, with spaces between, and when the last chained run began.
ALTER TABLE ingestion_sources ADD COLUMN upstream TEXT;
ALTER TABLE ingestion_sources ADD COLUMN chained_at TEXT;
-- The entries of `blackout`, since when it has had any, and the end of the last one that was seen.
ALTER TABLE ingestion_sources ADD COLUMN blackout TEXT;
ALTER TABLE ingestion_sources ADD COLUMN blackout_since TEXT;
ALTER TABLE ingestion_sources ADD COLUMN blackout_until TEXT;

CREATE TABLE ingestion_links (
    source TEXT NOT NULL,
    upstream TEXT NOT NULL,
    PRIMARY KEY (upstream, source)
);
CREATE INDEX ingestion_links_by_source ON ingestion_links (source);

-- When a source has had `seconds` outside its blackout, counted from `since`.
CREATE TABLE ingestion_extensions (
    source TEXT NOT NULL,
    since TEXT NOT NULL,
    seconds INTEGER NOT NULL,
    due_at TEXT,
    PRIMARY KEY (source, since, seconds)
);

-- The references that a class's next incremental run tries again, as JSON.
CREATE TABLE ingestion_failed_items (
    source TEXT NOT NULL,
    reference TEXT NOT NULL,
    error TEXT NOT NULL,
    attempts INTEGER NOT NULL DEFAULT 1,
    first_failed_at TEXT NOT NULL,
    last_failed_at TEXT NOT NULL,
    run_id INTEGER NOT NULL,
    PRIMARY KEY (source, reference)
);

-- The pauses of removed sources, for the rollback that brings one back.
CREATE TABLE ingestion_kept_pauses (
    name TEXT PRIMARY KEY NOT NULL,
    declared_mode TEXT,
    previous_mode TEXT,
    mode_changed_at TEXT,
    paused_by TEXT,
    pause_reason TEXT,
    paused_until TEXT
);

-- A CHECK cannot be altered. The table is not renamed, which would rewrite users' own views.
CREATE TABLE ingestion_skips_before AS SELECT * FROM ingestion_skips;
DROP TABLE ingestion_skips;
CREATE TABLE ingestion_skips (
    id INTEGER PRIMARY KEY,
    source TEXT NOT NULL,
    scheduled_for TEXT NOT NULL,
    last_scheduled_for TEXT,
    count INTEGER NOT NULL DEFAULT 1,
    reason TEXT NOT NULL CHECK (reason IN ('lock_held', 'missed', 'paused', 'blocked', 'blackout')),
    detail TEXT
);
INSERT INTO ingestion_skips
    SELECT id, source, scheduled_for, last_scheduled_for, count, reason, detail
    FROM ingestion_skips_before;
DROP TABLE ingestion_skips_before;
CREATE INDEX ingestion_skips_by_source ON ingestion_skips (source, id);
CREATE INDEX ingestion_skips_by_end ON ingestion_skips (last_scheduled_for);

-- Starts that wait. A source has at most one for each cause, so any number of triggers make one run.
CREATE TABLE ingestion_queue (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    source TEXT NOT NULL,
    cause TEXT NOT NULL CHECK (cause IN ('tick', 'trigger', 'retry', 'after', 'window')),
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
    UNIQUE (source, cause)
);

INSERT INTO ingestion_queue (source, cause, queued_at, actor)
    SELECT name, 'trigger', trigger_at, trigger_actor FROM ingestion_sources
    WHERE trigger_at IS NOT NULL;
UPDATE ingestion_sources SET trigger_at = NULL, trigger_actor = NULL;

-- How far a source's range of windows is. What the windows are is in a file of root's.
CREATE TABLE ingestion_ranges (
    source TEXT PRIMARY KEY NOT NULL,
    asked_at TEXT NOT NULL,
    total INTEGER NOT NULL CHECK (total BETWEEN 1 AND 1e6),
    planned INTEGER NOT NULL CHECK (planned BETWEEN 0 AND total),
    succeeded INTEGER NOT NULL CHECK (succeeded BETWEEN 0 AND total),
    position INTEGER NOT NULL CHECK (position BETWEEN 0 AND planned),
    failures_in_a_row INTEGER NOT NULL CHECK (failures_in_a_row BETWEEN 0 AND 1e6),
    run_id INTEGER,
    ended_at TEXT
);

-- Each health pass writes its time here, to find out whether the database can be written.
CREATE TABLE ingestion_last_pass (id INTEGER PRIMARY KEY, at TEXT NOT NULL);

-- A start by hand that found the lock held has no run. This tells whoever asked for it.
CREATE TABLE ingestion_refusals (
    instance TEXT PRIMARY KEY NOT NULL,
    refused_at TEXT NOT NULL,
    holder TEXT NOT NULL
);

-- All that a change of mode entails is here, so that a bare UPDATE does what `pause` does.
DROP TRIGGER ingestion_mode_changed;
CREATE TRIGGER ingestion_mode_changed AFTER UPDATE OF schedule_mode ON ingestion_sources
WHEN NEW.schedule_mode IS NOT OLD.schedule_mode
BEGIN
    UPDATE ingestion_sources SET
        mode_changed_at = CASE
            WHEN NEW.mode_changed_at IS NOT OLD.mode_changed_at THEN NEW.mode_changed_at
            WHEN julianday(OLD.paused_until) <= julianday() THEN OLD.paused_until
            ELSE strftime('%Y-%m-%dT%H:%M:%fZ', julianday())
        END,
        previous_mode = OLD.schedule_mode,
        previous_mode_since = OLD.mode_changed_at,
        next_due_at = CASE
            WHEN NEW.next_due_at IS NOT OLD.next_due_at
              OR julianday(NEW.next_due_at) > julianday() THEN NEW.next_due_at
        END,
        paused_by = CASE WHEN NEW.schedule_mode = 'paused' THEN NEW.paused_by END,
        pause_reason = CASE WHEN NEW.schedule_mode = 'paused' THEN NEW.pause_reason END,
        paused_until = CASE WHEN NEW.schedule_mode = 'paused' THEN NEW.paused_until END
    WHERE name = NEW.name;
    DELETE FROM ingestion_queue
    WHERE source = NEW.name AND cause = 'retry' AND NEW.schedule_mode = 'paused';
END;
