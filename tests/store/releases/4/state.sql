BEGIN TRANSACTION;
CREATE TABLE ingestion_deadlines (
    source TEXT NOT NULL,
    due_at TEXT NOT NULL,
    tick_at TEXT,
    ready_at TEXT,
    at_fault TEXT,
    PRIMARY KEY (source, due_at)
);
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
CREATE TABLE ingestion_kept_pauses (
    name TEXT PRIMARY KEY NOT NULL,
    declared_mode TEXT,
    previous_mode TEXT,
    mode_changed_at TEXT,
    paused_by TEXT,
    pause_reason TEXT,
    paused_until TEXT
);
CREATE TABLE ingestion_last_pass (id INTEGER PRIMARY KEY, at TEXT NOT NULL);
CREATE TABLE ingestion_links (
    source TEXT NOT NULL,
    upstream TEXT NOT NULL,
    PRIMARY KEY (upstream, source)
);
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
CREATE TABLE ingestion_planned (
    source TEXT NOT NULL,
    run_at TEXT NOT NULL,
    actor TEXT,
    PRIMARY KEY (source, run_at)
);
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
    host TEXT, mode TEXT, local_date TEXT, window_start TEXT, window_end TEXT, downstream TEXT, range_of TEXT, is_needed BIGINT NOT NULL DEFAULT 0,
    UNIQUE (source, cause)
);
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
, asked TEXT, host TEXT);
CREATE TABLE ingestion_refusals (
    instance TEXT PRIMARY KEY NOT NULL,
    refused_at TEXT NOT NULL,
    holder TEXT NOT NULL
);
CREATE TABLE ingestion_revision (id INTEGER PRIMARY KEY, revision INTEGER);
INSERT INTO "ingestion_revision" VALUES(1,1798908511643114145);
CREATE TABLE ingestion_runs (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    source TEXT NOT NULL,
    mode TEXT NOT NULL DEFAULT 'incremental' CHECK (mode IN ('incremental', 'backfill')),
    triggered_by TEXT NOT NULL DEFAULT 'manual'
        CHECK (triggered_by IN ('manual', 'scheduler', 'external')),
    actor TEXT,
    scheduled_for TEXT,
    started_at TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%fZ', 'now')),
    finished_at TEXT,
    status TEXT NOT NULL DEFAULT 'running'
        CHECK (status IN ('running', 'success', 'failed', 'timeout', 'interrupted')),
    exit_code INTEGER,
    error TEXT,
    items_discovered INTEGER,
    items_failed INTEGER,
    records_loaded INTEGER,
    invocation_id TEXT,
    instance TEXT,
    process TEXT,
    output TEXT
, attempt INTEGER NOT NULL DEFAULT 1, cause TEXT, warning TEXT, args TEXT, window_start TEXT, window_end TEXT, cpu_seconds REAL, peak_memory_bytes INTEGER, found_dead INTEGER NOT NULL DEFAULT 0, retried INTEGER NOT NULL DEFAULT 0, origin_at TEXT, timeout_seconds INTEGER, records_kept INTEGER, pool TEXT, host TEXT, boot TEXT, lease_until TEXT, is_told_to_stop INTEGER, bytes_written BIGINT, unusual TEXT, accepted BIGINT NOT NULL DEFAULT 0, local_date TEXT, rerun_of BIGINT, is_past BIGINT NOT NULL DEFAULT 0, downstream TEXT, range_of TEXT, files_given BIGINT);
INSERT INTO "ingestion_runs" VALUES(1,'nightly','incremental','manual','root',NULL,'2027-01-02T16:48:32.194Z','2027-01-02T16:48:32.212Z','success',0,NULL,NULL,NULL,NULL,NULL,'run-9777c244','18141:1767827','fetched
',1,'manual',NULL,NULL,NULL,NULL,0.004,14917632,0,0,'2027-01-02T16:48:32.125Z',21600,NULL,NULL,NULL,NULL,NULL,NULL,8,NULL,0,'2027-01-02',NULL,0,NULL,NULL,NULL);
INSERT INTO "ingestion_runs" VALUES(2,'broken','incremental','manual','root',NULL,'2027-01-02T16:48:32.320Z','2027-01-02T16:48:32.331Z','failed',3,'exited with status 3',NULL,NULL,NULL,NULL,'run-d51102de','18145:1767840',NULL,1,'manual',NULL,NULL,NULL,NULL,0.004,14454784,0,0,'2027-01-02T16:48:32.255Z',21600,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,0,'2027-01-02',NULL,0,NULL,NULL,NULL);
CREATE TABLE ingestion_schema
               (version INTEGER PRIMARY KEY, applied_at TEXT);
INSERT INTO "ingestion_schema" VALUES(1,'2027-01-02T16:48:31.603Z');
INSERT INTO "ingestion_schema" VALUES(2,'2027-01-02T16:48:31.606Z');
INSERT INTO "ingestion_schema" VALUES(3,'2027-01-02T16:48:31.609Z');
INSERT INTO "ingestion_schema" VALUES(4,'2027-01-02T16:48:31.618Z');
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
INSERT INTO "ingestion_skips" VALUES(1,'resting','2027-01-02T16:48:32.383Z','2027-01-02T16:48:32.383Z',1,'paused',NULL);
CREATE TABLE ingestion_sources (
    name TEXT PRIMARY KEY NOT NULL,
    schedule_mode TEXT NOT NULL DEFAULT 'manual'
        CHECK (schedule_mode IN ('scheduled', 'manual', 'paused', 'on-demand')),
    mode_changed_at TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%fZ', 'now')),
    declared_mode TEXT,
    previous_mode TEXT,
    previous_mode_since TEXT,
    paused_by TEXT,
    pause_reason TEXT,
    paused_until TEXT,
    timer_armed INTEGER NOT NULL DEFAULT 0,
    next_due_at TEXT,
    last_tick_at TEXT,
    busy_until TEXT,
    waiting_for TEXT,
    waiting_tick TEXT,
    waiting_process TEXT,
    trigger_at TEXT,
    trigger_actor TEXT,
    delay_seconds INTEGER NOT NULL DEFAULT 0,
    grace_seconds INTEGER NOT NULL DEFAULT 300,
    expect_every_seconds INTEGER,
    max_pause_seconds INTEGER DEFAULT 604800,
    alert_after_failures INTEGER NOT NULL DEFAULT 1
, timeout_seconds INTEGER DEFAULT 21600, max_overrun_seconds INTEGER DEFAULT 3600, is_max_overrun_set INTEGER NOT NULL DEFAULT 0, expect_records_seconds INTEGER, records_at TEXT, timer_changed_at TEXT, waiting_since TEXT, max_attempts INTEGER NOT NULL DEFAULT 1, pool TEXT, renamed_from TEXT, upstream TEXT, chained_at TEXT, blackout TEXT, blackout_since TEXT, blackout_until TEXT, held_back_since TEXT, muted_by TEXT, muted_until TEXT, unchanged_at TEXT, ready_by_since TEXT, ready_by TEXT, needs TEXT, needs_seconds BIGINT, has_watch BIGINT NOT NULL DEFAULT 0, scan_number BIGINT NOT NULL DEFAULT 0, scan_digest TEXT, files_known BIGINT, files_pending BIGINT, files_settling BIGINT, files_problem TEXT, timer TEXT, watched_since TEXT, journal_cursor TEXT, journal_read_at TEXT, timer_fault TEXT, timer_next_at TEXT, timer_leeway BIGINT NOT NULL DEFAULT 0);
INSERT INTO "ingestion_sources" VALUES('nightly','scheduled','2027-01-02T16:48:31.622Z','scheduled',NULL,NULL,NULL,NULL,NULL,1,'2027-01-03T07:30:00.000Z','2027-01-02T16:48:31.643Z',NULL,NULL,NULL,NULL,NULL,NULL,0,300,NULL,604800,1,21600,3600,0,NULL,NULL,NULL,NULL,1,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0);
INSERT INTO "ingestion_sources" VALUES('resting','paused','2027-01-02T16:48:32.383Z','scheduled','scheduled','2027-01-02T16:48:31.622Z','root','upstream is down',NULL,1,'2027-01-02T17:00:00.000Z','2027-01-02T16:48:31.643Z',NULL,NULL,NULL,NULL,NULL,NULL,0,300,NULL,604800,1,21600,3600,0,NULL,NULL,NULL,NULL,1,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0);
INSERT INTO "ingestion_sources" VALUES('broken','on-demand','2027-01-02T16:48:31.622Z','on-demand',NULL,NULL,NULL,NULL,NULL,0,NULL,'2027-01-02T16:48:31.643Z',NULL,NULL,NULL,NULL,NULL,NULL,0,300,NULL,604800,1,21600,3600,0,NULL,NULL,NULL,NULL,1,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0);
CREATE TABLE ingestion_state (
    source TEXT PRIMARY KEY NOT NULL,
    state TEXT NOT NULL
);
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
, unusual TEXT, last_bytes_written BIGINT, holds_up TEXT, ready_by_at TEXT, at_risk TEXT, missed_at TEXT, at_fault TEXT, deadlines_met BIGINT, deadlines_judged BIGINT, review_at TEXT);
INSERT INTO "ingestion_verdicts" VALUES('nightly','ok',NULL,0,NULL,'2027-01-03T07:35:30.000Z','late','2027-01-03T07:35:30.000Z','tick','2027-01-02T16:48:31.622Z',NULL,0,0,1,'2027-01-02T16:48:32.194Z','success','incremental','manual','root','2027-01-02T16:48:32.212Z','success',1,NULL,0.018,0.004,14917632,NULL,NULL,NULL,NULL,0,1,NULL,1,NULL,'2027-01-03T07:35:30.000Z',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,8,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "ingestion_verdicts" VALUES('broken','failed','2027-01-02T16:48:32.331Z',0,NULL,NULL,'failed','2027-01-02T16:48:32.331Z',NULL,'2027-01-02T16:48:31.622Z','2027-01-02T16:48:32.331Z',0,0,2,'2027-01-02T16:48:32.320Z','failed','incremental','manual','root',NULL,'failed',2,'exited with status 3',0.011,0.004,14454784,NULL,NULL,NULL,NULL,1,1,NULL,1,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "ingestion_verdicts" VALUES('resting','new',NULL,0,NULL,NULL,'new',NULL,NULL,'2027-01-02T16:48:32.383Z',NULL,0,1,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,1,NULL,1,NULL,'2027-01-02T17:05:30.000Z',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
CREATE INDEX ingestion_runs_by_source ON ingestion_runs (source, id);
CREATE INDEX ingestion_runs_succeeded ON ingestion_runs (source, id) WHERE status = 'success';
CREATE INDEX ingestion_runs_running ON ingestion_runs (source, id) WHERE status = 'running';
CREATE INDEX ingestion_runs_external ON ingestion_runs (source, id) WHERE triggered_by = 'external';
CREATE INDEX ingestion_runs_by_start ON ingestion_runs (started_at);
CREATE INDEX ingestion_links_by_source ON ingestion_links (source);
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
CREATE TRIGGER ingestion_tick_has_run AFTER INSERT ON ingestion_runs
BEGIN
    DELETE FROM ingestion_queue
    WHERE source = NEW.source AND cause = 'tick' AND scheduled_for = NEW.scheduled_for;
END;
CREATE INDEX ingestion_sources_paused_until ON ingestion_sources (paused_until)
    WHERE schedule_mode = 'paused' AND paused_until IS NOT NULL;
CREATE INDEX ingestion_skips_by_source ON ingestion_skips (source, id);
CREATE INDEX ingestion_skips_by_end ON ingestion_skips (last_scheduled_for);
CREATE INDEX ingestion_queue_in_line ON ingestion_queue (held_detail, held_at, id) WHERE held_by = 'pool';
CREATE INDEX ingestion_files_open ON ingestion_files (source, state) WHERE state != 'done';
CREATE VIEW ingestion_line AS
SELECT source, min(place) AS place FROM (
    SELECT source, row_number() OVER (PARTITION BY held_detail ORDER BY held_at, id) AS place
    FROM ingestion_queue WHERE held_by = 'pool'
) AS in_line GROUP BY source;
CREATE VIEW ingestion_health AS
SELECT
    name AS source,
    mode AS schedule_mode,
    CASE
        -- Its settings are damaged, which no pause hides.
        WHEN state = 'misconfigured' AND for_mode_changed_at IS NULL THEN state
        WHEN is_paused_too_long THEN 'paused-too-long'
        WHEN mode = 'paused' THEN 'paused'
        WHEN state = 'retrying' AND has_lost_retry THEN 'failed'
        WHEN has_expired THEN later_state
        ELSE coalesce(state, 'new')
    END AS state,
    last_run_at, last_status, last_success_at, last_run_id, last_mode, last_triggered_by, last_actor,
    last_outcome, last_duration_seconds, failures, alert_after_failures, s.next_due_at,
    iif(mode = 'paused', NULL, deadline_at) AS deadline_at,
    iif(mode != 'paused' AND (has_expired OR overdue = 1), 1, 0) AS overdue,
    trigger_at, last_skip_reason, last_skip_at, mode_changed_at,
    iif(mode = 'paused', paused_by, NULL) AS paused_by,
    iif(mode = 'paused', pause_reason, NULL) AS pause_reason,
    iif(mode = 'paused', paused_until, NULL) AS paused_until,
    waiting_for, timer_armed,
    CASE
        WHEN is_paused_too_long
            THEN strftime('%Y-%m-%dT%H:%M:%fZ',
                julianday(mode_changed_at) + max_pause_seconds / 86400.0)
        WHEN mode != 'paused' THEN iif(has_expired, later_unhealthy_since, unhealthy_since)
    END AS unhealthy_since,
    CASE WHEN mode != 'paused' THEN iif(has_expired, later_overdue_for, overdue_for) END AS overdue_for,
    last_outcome_run_id, warning, last_records_loaded, iif(has_lost_retry, NULL, attempt) AS attempt,
    max_attempts, iif(has_lost_retry, NULL, retry_at) AS retry_at,
    queued_cause, queued_for,
    (SELECT held_detail FROM ingestion_queue AS q WHERE q.source = name AND cause = queued_cause)
        AS queued_detail,
    place AS place_in_line,
    blocked_by, paused_upstream,
    iif(julianday(blackout_until) > julianday(), blackout_until, NULL) AS blackout_until,
    last_error, last_cpu_seconds, last_peak_memory_bytes,
    range_windows, range_succeeded, range_ended_at, planned_at, held_back_since, last_host,
    iif(julianday(muted_until) > julianday(), muted_by, NULL) AS muted_by,
    iif(julianday(muted_until) > julianday(), muted_until, NULL) AS muted_until,
    unusual, last_bytes_written, holds_up, iif(mode = 'paused', NULL, ready_by_at) AS ready_by_at,
    iif(mode = 'paused', NULL, at_risk) AS at_risk, missed_at, at_fault, deadlines_met,
    deadlines_judged
FROM (
    SELECT name, mode, mode_changed_at, paused_by, pause_reason, paused_until, timer_armed,
        next_due_at, max_pause_seconds, muted_by, muted_until,
        mode = 'paused' AND (julianday() - julianday(mode_changed_at)) * 86400 > max_pause_seconds
            AS is_paused_too_long
    FROM (
        SELECT *, iif(schedule_mode = 'paused' AND julianday(paused_until) <= julianday(),
            coalesce(previous_mode, 'manual'), schedule_mode) AS mode
        FROM ingestion_sources) AS present
) AS s
LEFT JOIN (
    -- A deadline from before a pause does not hold after it.
    SELECT v.*, coalesce(julianday(expires_at) < julianday()
        AND for_mode_changed_at = (SELECT mode_changed_at FROM ingestion_sources WHERE name = source),
        FALSE)
        AS has_expired,
        -- A pause ends a series.
        retry_at IS NOT NULL AND NOT EXISTS (SELECT 1 FROM ingestion_queue AS q
            WHERE q.source = v.source AND cause = 'retry') AS has_lost_retry
    FROM ingestion_verdicts AS v
) AS verdict ON verdict.source = name
LEFT JOIN ingestion_line AS line ON line.source = name;
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('ingestion_queue',0);
INSERT INTO "sqlite_sequence" VALUES('ingestion_runs',2);
COMMIT;
