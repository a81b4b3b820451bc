-- How many of a class's records its saved progress keeps a further attempt from loading again.
ALTER TABLE ingestion_runs ADD COLUMN records_kept INTEGER;
-- The pool whose slot it took, which it keeps whatever becomes of its source.
ALTER TABLE ingestion_runs ADD COLUMN pool TEXT;
UPDATE ingestion_runs SET pool = (SELECT pool FROM ingestion_sources WHERE name = source)
    WHERE status = 'running';

-- These are for a cluster. SQLite has them so that one set of SQL serves both, and for backups.
ALTER TABLE ingestion_runs ADD COLUMN host TEXT;
ALTER TABLE ingestion_runs ADD COLUMN boot TEXT;
ALTER TABLE ingestion_runs ADD COLUMN lease_until TEXT;
ALTER TABLE ingestion_runs ADD COLUMN is_told_to_stop INTEGER;
ALTER TABLE ingestion_ranges ADD COLUMN asked TEXT;
ALTER TABLE ingestion_ranges ADD COLUMN host TEXT;

DROP VIEW IF EXISTS ingestion_health;
DROP VIEW IF EXISTS ingestion_deadlines;
DROP VIEW IF EXISTS ingestion_allowances;
DROP VIEW IF EXISTS ingestion_standing;
DROP VIEW IF EXISTS ingestion_present;
DROP TABLE ingestion_extensions;
DROP TRIGGER IF EXISTS ingestion_trigger_of_0_1;

-- A CHECK cannot be altered. The table is not renamed, which would rewrite the trigger that names it.
-- `not_before` is no longer read, but a runner of 0.2 that is in mid-run writes it.
CREATE TABLE ingestion_queue_before AS SELECT * FROM ingestion_queue;
DROP TABLE ingestion_queue;
CREATE TABLE ingestion_queue (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    source TEXT NOT NULL,
    cause TEXT NOT NULL
        CHECK (cause IN ('tick', 'trigger', 'retry', 'after', 'window', 'manual', 'boot')),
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
INSERT INTO ingestion_queue SELECT *, NULL, NULL, NULL, NULL FROM ingestion_queue_before;
DROP TABLE ingestion_queue_before;
CREATE INDEX ingestion_queue_in_line ON ingestion_queue (held_detail, held_at, id) WHERE held_by = 'pool';

-- A tick that waited for its dependencies did so in its runner.
INSERT OR IGNORE INTO ingestion_queue (source, cause, queued_at, scheduled_for, held_by, held_detail)
    SELECT name, 'tick', waiting_tick, waiting_tick, 'dependency', waiting_for
    FROM ingestion_sources WHERE waiting_for IS NOT NULL AND waiting_tick IS NOT NULL;
UPDATE ingestion_sources SET waiting_for = NULL, waiting_tick = NULL, waiting_process = NULL;

-- That runner may still run it, and a tick that has a run is not queued.
CREATE TRIGGER ingestion_tick_has_run AFTER INSERT ON ingestion_runs
BEGIN
    DELETE FROM ingestion_queue
    WHERE source = NEW.source AND cause = 'tick' AND scheduled_for = NEW.scheduled_for;
END;

CREATE TABLE ingestion_skips_before AS SELECT * FROM ingestion_skips;
DROP TABLE ingestion_skips;
CREATE TABLE ingestion_skips (
    id INTEGER PRIMARY KEY,
    source TEXT NOT NULL,
    scheduled_for TEXT NOT NULL,
    last_scheduled_for TEXT,
    count INTEGER NOT NULL DEFAULT 1,
    reason TEXT NOT NULL
        CHECK (reason IN ('lock_held', 'missed', 'paused', 'blocked', 'blackout', 'condition')),
    detail TEXT
);
INSERT INTO ingestion_skips
    SELECT id, source, scheduled_for, last_scheduled_for, count, reason, detail
    FROM ingestion_skips_before;
DROP TABLE ingestion_skips_before;
CREATE INDEX ingestion_skips_by_source ON ingestion_skips (source, id);
CREATE INDEX ingestion_skips_by_end ON ingestion_skips (last_scheduled_for);

-- The runs that `trigger --at` has asked for. Each becomes a trigger when its time has come.
CREATE TABLE ingestion_planned (
    source TEXT NOT NULL,
    run_at TEXT NOT NULL,
    actor TEXT,
    PRIMARY KEY (source, run_at)
);

-- The pings of runs and the mails of their output, until the courier has delivered them.
CREATE TABLE ingestion_notices (
    run_id INTEGER NOT NULL,
    kind TEXT NOT NULL CHECK (kind IN ('start', 'end', 'output')),
    source TEXT NOT NULL,
    started_at TEXT NOT NULL,
    written_at TEXT NOT NULL,
    status TEXT NOT NULL,
    exit_code INTEGER,
    size INTEGER NOT NULL,
    sent_to TEXT NOT NULL DEFAULT '',
    tries INTEGER NOT NULL DEFAULT 0,
    error TEXT,
    failing_since TEXT,
    not_before TEXT,
    output TEXT,
    host TEXT,
    PRIMARY KEY (run_id, kind)
);

ALTER TABLE ingestion_sources ADD COLUMN held_back_since TEXT;
ALTER TABLE ingestion_sources ADD COLUMN muted_by TEXT;
ALTER TABLE ingestion_sources ADD COLUMN muted_until TEXT;

CREATE INDEX ingestion_sources_paused_until ON ingestion_sources (paused_until)
    WHERE schedule_mode = 'paused' AND paused_until IS NOT NULL;

-- The revision of the installed settings from which the copies of them here were made.
CREATE TABLE ingestion_revision (id INTEGER PRIMARY KEY, revision INTEGER);

-- Each source's health as it was last worked out, and as if it were not paused.
CREATE TABLE ingestion_verdicts (
    source TEXT PRIMARY KEY NOT NULL,
    state TEXT NOT NULL,
    unhealthy_since TEXT,
    overdue INTEGER,
    overdue_for TEXT,
    -- What those become at `expires_at`, unless something happens first.
    expires_at TEXT,
    later_state TEXT,
    later_unhealthy_since TEXT,
    later_overdue_for TEXT,
    for_mode_changed_at TEXT,
    -- What the sources that come after it go by.
    broken_since TEXT,
    is_tolerated INTEGER,
    was_paused INTEGER,
    -- The rest of ingestion_health.
    last_run_id INTEGER,
    last_run_at TEXT,
    last_status TEXT,
    last_mode TEXT,
    last_triggered_by TEXT,
    last_actor TEXT,
    last_success_at TEXT,
    last_outcome TEXT,
    last_outcome_run_id INTEGER,
    last_error TEXT,
    last_duration_seconds REAL,
    last_cpu_seconds REAL,
    last_peak_memory_bytes INTEGER,
    last_records_loaded INTEGER,
    last_skip_reason TEXT,
    last_skip_at TEXT,
    warning TEXT,
    failures INTEGER,
    alert_after_failures INTEGER,
    attempt INTEGER,
    max_attempts INTEGER,
    retry_at TEXT,
    deadline_at TEXT,
    trigger_at TEXT,
    waiting_for TEXT,
    queued_cause TEXT,
    queued_for TEXT,
    blocked_by TEXT,
    paused_upstream TEXT,
    blackout_until TEXT,
    range_windows INTEGER,
    range_succeeded INTEGER,
    range_ended_at TEXT,
    planned_at TEXT,
    held_back_since TEXT,
    last_host TEXT
);

-- A runner of 0.2 whose chained run waits for a dependency reads this.
CREATE VIEW ingestion_standing AS
SELECT name, upstream, schedule_mode AS mode, broken_since IS NOT NULL AS is_failed,
    0 AS is_tick_blocked, waiting_since, s.waiting_for
FROM ingestion_sources AS s LEFT JOIN ingestion_verdicts ON source = name;
