-- The part of schema 4 that is the same on both engines.

-- What a run is compared with the usual by, and what came of that.
ALTER TABLE ingestion_runs ADD COLUMN bytes_written BIGINT;
ALTER TABLE ingestion_runs ADD COLUMN unusual TEXT;
ALTER TABLE ingestion_runs ADD COLUMN accepted BIGINT NOT NULL DEFAULT 0;

ALTER TABLE ingestion_runs ADD COLUMN local_date TEXT;
ALTER TABLE ingestion_runs ADD COLUMN rerun_of BIGINT;
ALTER TABLE ingestion_runs ADD COLUMN is_past BIGINT NOT NULL DEFAULT 0;
-- For `--downstream`: the sources that are still to follow, and the one whose range this is for.
ALTER TABLE ingestion_runs ADD COLUMN downstream TEXT;
ALTER TABLE ingestion_runs ADD COLUMN range_of TEXT;

-- What a queued start takes over from the run that has led to it.
ALTER TABLE ingestion_queue ADD COLUMN mode TEXT;
ALTER TABLE ingestion_queue ADD COLUMN local_date TEXT;
ALTER TABLE ingestion_queue ADD COLUMN window_start TEXT;
ALTER TABLE ingestion_queue ADD COLUMN window_end TEXT;
ALTER TABLE ingestion_queue ADD COLUMN downstream TEXT;
ALTER TABLE ingestion_queue ADD COLUMN range_of TEXT;
-- Of a chained run: what queued it may have loaded something, so it is not to be skipped.
ALTER TABLE ingestion_queue ADD COLUMN is_needed BIGINT NOT NULL DEFAULT 0;

ALTER TABLE ingestion_sources ADD COLUMN unchanged_at TEXT;
ALTER TABLE ingestion_sources ADD COLUMN ready_by_since TEXT;
-- Further copies of settings. `needs` names the inputs that `needs_success_within` covers.
ALTER TABLE ingestion_sources ADD COLUMN ready_by TEXT;
ALTER TABLE ingestion_sources ADD COLUMN needs TEXT;
ALTER TABLE ingestion_sources ADD COLUMN needs_seconds BIGINT;

-- The deadlines of `ready_by` that have been judged, and the next one.
CREATE TABLE ingestion_deadlines (
    source TEXT NOT NULL,
    due_at TEXT NOT NULL,
    tick_at TEXT,
    ready_at TEXT,
    at_fault TEXT,
    PRIMARY KEY (source, due_at)
);

ALTER TABLE ingestion_verdicts ADD COLUMN unusual TEXT;
ALTER TABLE ingestion_verdicts ADD COLUMN last_bytes_written BIGINT;
ALTER TABLE ingestion_verdicts ADD COLUMN holds_up TEXT;
ALTER TABLE ingestion_verdicts ADD COLUMN ready_by_at TEXT;
ALTER TABLE ingestion_verdicts ADD COLUMN at_risk TEXT;
ALTER TABLE ingestion_verdicts ADD COLUMN missed_at TEXT;
ALTER TABLE ingestion_verdicts ADD COLUMN at_fault TEXT;
ALTER TABLE ingestion_verdicts ADD COLUMN deadlines_met BIGINT;
ALTER TABLE ingestion_verdicts ADD COLUMN deadlines_judged BIGINT;
-- When the dispatcher is to judge its deadlines again.
ALTER TABLE ingestion_verdicts ADD COLUMN review_at TEXT;

-- The files that match a source's `watch`.
CREATE TABLE ingestion_files (
    source TEXT NOT NULL,
    path TEXT NOT NULL,
    version TEXT NOT NULL,
    folder_inode TEXT NOT NULL,
    state TEXT NOT NULL CHECK (state IN ('settling', 'pending', 'done')),
    changed_at TEXT NOT NULL,
    missing_since TEXT,
    run_id BIGINT,
    PRIMARY KEY (source, path)
);
CREATE INDEX ingestion_files_open ON ingestion_files (source, state) WHERE state != 'done';

ALTER TABLE ingestion_runs ADD COLUMN files_given BIGINT;
-- A copy of the setting, so that the dispatcher need not read every source's.
ALTER TABLE ingestion_sources ADD COLUMN has_watch BIGINT NOT NULL DEFAULT 0;
-- What the last scan found. One that finds the same digest need not read the rows.
ALTER TABLE ingestion_sources ADD COLUMN scan_number BIGINT NOT NULL DEFAULT 0;
ALTER TABLE ingestion_sources ADD COLUMN scan_digest TEXT;
ALTER TABLE ingestion_sources ADD COLUMN files_known BIGINT;
ALTER TABLE ingestion_sources ADD COLUMN files_pending BIGINT;
ALTER TABLE ingestion_sources ADD COLUMN files_settling BIGINT;
ALTER TABLE ingestion_sources ADD COLUMN files_problem TEXT;

-- A copy of the setting `timer`, how far the journal has been read, and what systemd said then.
ALTER TABLE ingestion_sources ADD COLUMN timer TEXT;
ALTER TABLE ingestion_sources ADD COLUMN watched_since TEXT;
ALTER TABLE ingestion_sources ADD COLUMN journal_cursor TEXT;
ALTER TABLE ingestion_sources ADD COLUMN journal_read_at TEXT;
ALTER TABLE ingestion_sources ADD COLUMN timer_fault TEXT;
ALTER TABLE ingestion_sources ADD COLUMN timer_next_at TEXT;
ALTER TABLE ingestion_sources ADD COLUMN timer_leeway BIGINT NOT NULL DEFAULT 0;
