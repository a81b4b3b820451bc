BEGIN TRANSACTION;
CREATE TABLE ingestion_kept_pauses (
    name TEXT PRIMARY KEY NOT NULL,
    declared_mode TEXT,
    previous_mode TEXT,
    mode_changed_at TEXT,
    paused_by TEXT,
    pause_reason TEXT,
    paused_until TEXT
);
CREATE TABLE ingestion_queue (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    source TEXT NOT NULL,
    cause TEXT NOT NULL CHECK (cause IN ('tick', 'trigger', 'retry', 'after', 'window')),
    queued_at TEXT NOT NULL,
    actor TEXT,
    scheduled_for TEXT,
    held_by TEXT,
    held_detail TEXT,
    UNIQUE (source, cause)
);
CREATE TABLE ingestion_refusals (
    instance TEXT PRIMARY KEY NOT NULL,
    refused_at TEXT NOT NULL,
    holder TEXT NOT NULL
);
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
, attempt INTEGER NOT NULL DEFAULT 1, cause TEXT, warning TEXT, args TEXT, window_start TEXT, window_end TEXT, cpu_seconds REAL, peak_memory_bytes INTEGER, found_dead INTEGER NOT NULL DEFAULT 0, timeout_seconds INTEGER);
INSERT INTO "ingestion_runs" VALUES(1,'nightly','incremental','manual','root',NULL,'2026-12-26T10:07:14.207Z','2026-12-26T10:07:14.214Z','success',0,NULL,NULL,NULL,NULL,NULL,'run-caa98291','12632:196627','fetched
',1,'manual',NULL,NULL,NULL,NULL,NULL,NULL,0,21600);
INSERT INTO "ingestion_runs" VALUES(2,'broken','incremental','manual','root',NULL,'2026-12-26T10:07:14.546Z','2026-12-26T10:07:14.550Z','failed',3,'exited with status 3',NULL,NULL,NULL,NULL,'run-94f94dfb','12636:196663',NULL,1,'manual',NULL,NULL,NULL,NULL,NULL,NULL,0,21600);
CREATE TABLE ingestion_schema
               (version INTEGER PRIMARY KEY, applied_at TEXT);
INSERT INTO "ingestion_schema" VALUES(1,'2026-12-26T10:07:13.839Z');
INSERT INTO "ingestion_schema" VALUES(2,'2026-12-26T10:07:13.843Z');
CREATE TABLE ingestion_skips (
    id INTEGER PRIMARY KEY,
    source TEXT NOT NULL,
    scheduled_for TEXT NOT NULL,
    last_scheduled_for TEXT,
    count INTEGER NOT NULL DEFAULT 1,
    reason TEXT NOT NULL CHECK (reason IN ('lock_held', 'missed', 'paused', 'blocked', 'blackout')),
    detail TEXT
);
INSERT INTO "ingestion_skips" VALUES(1,'resting','2026-12-26T10:07:14.837Z','2026-12-26T10:07:14.837Z',1,'paused',NULL);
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
, timeout_seconds INTEGER DEFAULT 21600, max_overrun_seconds INTEGER DEFAULT 3600, is_max_overrun_set INTEGER NOT NULL DEFAULT 0, expect_records_seconds INTEGER, records_at TEXT, timer_changed_at TEXT);
INSERT INTO "ingestion_sources" VALUES('nightly','scheduled','2026-12-26T10:07:13.848Z','scheduled',NULL,NULL,NULL,NULL,NULL,1,'2026-12-27T07:30:00.000Z','2026-12-26T10:07:13.862Z',NULL,NULL,NULL,NULL,NULL,NULL,30,300,NULL,604800,1,21600,3600,0,NULL,NULL,NULL);
INSERT INTO "ingestion_sources" VALUES('resting','paused','2026-12-26T10:07:14.837Z','scheduled','scheduled','2026-12-26T10:07:13.848Z','root','upstream is down',NULL,1,'2026-12-26T10:15:00.000Z','2026-12-26T10:07:13.862Z',NULL,NULL,NULL,NULL,NULL,NULL,30,300,NULL,604800,1,21600,3600,0,NULL,NULL,NULL);
INSERT INTO "ingestion_sources" VALUES('broken','on-demand','2026-12-26T10:07:13.848Z','on-demand',NULL,NULL,NULL,NULL,NULL,0,NULL,'2026-12-26T10:07:13.862Z',NULL,NULL,NULL,NULL,NULL,NULL,0,300,NULL,604800,1,21600,3600,0,NULL,NULL,NULL);
CREATE TABLE ingestion_state (
    source TEXT PRIMARY KEY NOT NULL,
    state TEXT NOT NULL
);
CREATE INDEX ingestion_runs_by_source ON ingestion_runs (source, id);
CREATE INDEX ingestion_runs_succeeded ON ingestion_runs (source, id) WHERE status = 'success';
CREATE INDEX ingestion_runs_running ON ingestion_runs (source, id) WHERE status = 'running';
CREATE INDEX ingestion_runs_external ON ingestion_runs (source, id) WHERE triggered_by = 'external';
CREATE INDEX ingestion_runs_by_start ON ingestion_runs (started_at);
CREATE INDEX ingestion_skips_by_source ON ingestion_skips (source, id);
CREATE INDEX ingestion_skips_by_end ON ingestion_skips (last_scheduled_for);
CREATE TRIGGER ingestion_trigger_of_0_1 AFTER UPDATE OF trigger_at ON ingestion_sources
WHEN NEW.trigger_at IS NOT NULL
BEGIN
    INSERT OR IGNORE INTO ingestion_queue (source, cause, queued_at, actor)
        VALUES (NEW.name, 'trigger', NEW.trigger_at, NEW.trigger_actor);
    UPDATE ingestion_sources SET trigger_at = NULL, trigger_actor = NULL WHERE name = NEW.name;
END;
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
END;
CREATE VIEW ingestion_present AS
SELECT s.*,
    CASE
        WHEN schedule_mode = 'paused' AND julianday(paused_until) <= julianday()
            THEN coalesce(previous_mode, 'manual')
        ELSE schedule_mode
    END AS mode,
    (SELECT max(id) FROM ingestion_runs WHERE source = name) AS last_id,
    (SELECT max(id) FROM ingestion_runs WHERE source = name AND status = 'running') AS running_id,
    (SELECT max(id) FROM ingestion_runs WHERE source = name AND status = 'success') AS good_id,
    (SELECT id FROM ingestion_runs WHERE source = name AND status != 'running'
     ORDER BY id DESC LIMIT 1) AS ended_id,
    (SELECT id FROM ingestion_runs WHERE source = name AND status != 'running'
        AND mode = 'incremental' ORDER BY id DESC LIMIT 1) AS incremental_id,
    -- When it last had a trigger, or began to expect one.
    max(mode_changed_at, coalesce((
        SELECT started_at FROM ingestion_runs WHERE source = name AND triggered_by = 'external'
        ORDER BY id DESC LIMIT 1
    ), '')) AS asked_at
FROM ingestion_sources AS s;
CREATE VIEW ingestion_allowances AS
SELECT name AS source, 'tick' AS kind, next_due_at AS since, delay_seconds + grace_seconds AS seconds
FROM ingestion_sources WHERE schedule_mode = 'scheduled'
UNION ALL
SELECT name, 'trigger', asked_at, expect_every_seconds
FROM ingestion_present WHERE schedule_mode = 'on-demand'
UNION ALL
SELECT name, 'records', max(mode_changed_at, coalesce(records_at, '')), expect_records_seconds
FROM ingestion_sources WHERE schedule_mode != 'paused'
UNION ALL
-- A queued start that nothing of ours is in the way of.
SELECT name, 'start',
    max(q.queued_at, mode_changed_at, coalesce(last.finished_at, '')), grace_seconds + 60
FROM ingestion_queue AS q JOIN ingestion_present AS s ON name = q.source
LEFT JOIN ingestion_runs AS last ON last.id = last_id
WHERE schedule_mode != 'paused' AND running_id IS NULL AND waiting_for IS NULL
UNION ALL
-- A run or a wait, from the first start that it held back, or would have had there been one.
SELECT name, 'overrun',
    max(mode_changed_at, nullif(min(
        coalesce(CASE schedule_mode
            WHEN 'scheduled' THEN next_due_at
            WHEN 'on-demand'
                THEN strftime('%Y-%m-%dT%H:%M:%fZ', asked_at, expect_every_seconds || ' seconds')
        END, 'never'),
        coalesce(strftime('%Y-%m-%dT%H:%M:%fZ', records_at, expect_records_seconds || ' seconds'),
            'never'),
        coalesce((SELECT min(queued_at) FROM ingestion_queue WHERE source = name), 'never')
    ), 'never')),
    max_overrun_seconds
FROM ingestion_present AS s LEFT JOIN ingestion_runs AS run ON run.id = running_id
WHERE schedule_mode != 'paused' AND (running_id IS NOT NULL OR waiting_for IS NOT NULL)
  AND NOT coalesce(
    NOT is_max_overrun_set AND run.mode = 'incremental'
    -- The minute is for ending a job that has run into its timeout.
    AND (julianday() - julianday(run.started_at)) * 86400
        <= nullif(coalesce(run.timeout_seconds, s.timeout_seconds), 0) + 60, 0);
CREATE VIEW ingestion_deadlines AS
SELECT source, kind, strftime('%Y-%m-%dT%H:%M:%fZ', since, seconds || ' seconds') AS due_at
FROM ingestion_allowances WHERE since IS NOT NULL AND seconds IS NOT NULL;
CREATE VIEW ingestion_health AS
WITH deadline AS MATERIALIZED (
    SELECT *, julianday(due_at) < julianday() AS has_passed FROM ingestion_deadlines
), due AS MATERIALIZED (
    SELECT source,
        min(due_at) FILTER (WHERE kind IN ('tick', 'trigger', 'records')) AS deadline_at,
        min(due_at) FILTER (WHERE has_passed AND kind = 'overrun') AS overrun_at,
        min(due_at) FILTER (WHERE has_passed AND kind = 'records') AS no_records_at,
        min(due_at) FILTER (WHERE has_passed AND kind = 'start') AS stuck_at,
        min(due_at) FILTER (WHERE has_passed AND kind = 'trigger') AS no_trigger_at,
        min(due_at) FILTER (WHERE has_passed) AS late_at
    FROM deadline GROUP BY source
), known AS MATERIALIZED (
    SELECT s.*, due.*,
        -- A good backfill says nothing of the incremental runs of a source that is meant to have them.
        CASE WHEN ended.status = 'success' AND ended.mode = 'backfill' AND s.mode != 'manual'
            THEN coalesce(incremental_id, ended_id) ELSE ended_id
        END AS decisive_id,
        running_id IS NOT NULL OR waiting_for IS NOT NULL OR (stuck_at IS NULL AND EXISTS (
            SELECT 1 FROM ingestion_queue WHERE source = name AND cause = 'tick'
        )) AS is_under_way,
        -- A source that is nearly always running must not hide that its runs load nothing.
        coalesce(overrun_at, CASE WHEN no_records_at < (
            SELECT finished_at FROM ingestion_runs WHERE id = incremental_id
        ) THEN no_records_at END) AS late_even_so_at
    FROM ingestion_present AS s
    LEFT JOIN due ON due.source = s.name
    LEFT JOIN ingestion_runs AS ended ON ended.id = ended_id
), judged AS MATERIALIZED (
    SELECT s.*, decisive.status AS last_outcome, skip.reason AS last_skip_reason,
        coalesce(skip.last_scheduled_for, skip.scheduled_for) AS last_skip_at,
        skip.scheduled_for AS skipped_since,
        CASE
            WHEN s.mode != 'paused' AND (s.mode = 'scheduled') != s.timer_armed THEN 'misconfigured'
            WHEN s.mode = 'paused'
             AND (julianday() - julianday(s.mode_changed_at)) * 86400 > s.max_pause_seconds
                THEN 'paused-too-long'
            WHEN s.mode = 'paused' THEN 'paused'
            WHEN decisive.status != 'success' THEN 'failed'
            WHEN late_even_so_at IS NOT NULL THEN 'late'
            WHEN is_under_way THEN 'running'
            WHEN s.mode = 'scheduled' AND skip.reason = 'blocked'
             AND coalesce(skip.last_scheduled_for, skip.scheduled_for) > coalesce(last.started_at, '')
             AND s.next_due_at <= coalesce(skip.last_scheduled_for, skip.scheduled_for) THEN 'blocked'
            WHEN late_at IS NOT NULL THEN 'late'
            WHEN last_id IS NULL THEN 'new'
            ELSE 'ok'
        END AS state,
        -- The success that the failures in a row are counted from.
        coalesce((
            SELECT id FROM ingestion_runs WHERE source = s.name AND status = 'success'
               AND (mode = 'incremental' OR decisive.mode = 'backfill' OR s.mode = 'manual'
                    OR decisive.status = 'success')
            ORDER BY id DESC LIMIT 1
        ), 0) AS clean_id
    FROM known AS s
    LEFT JOIN ingestion_runs AS last ON last.id = last_id
    LEFT JOIN ingestion_runs AS decisive ON decisive.id = decisive_id
    LEFT JOIN ingestion_skips AS skip ON skip.id =
        (SELECT max(id) FROM ingestion_skips WHERE source = s.name)
)
SELECT
    s.name AS source,
    s.mode AS schedule_mode,
    s.state,
    last.started_at AS last_run_at,
    last.status AS last_status,
    coalesce(good.finished_at, good.started_at) AS last_success_at,
    last.id AS last_run_id,
    last.mode AS last_mode,
    last.triggered_by AS last_triggered_by,
    last.actor AS last_actor,
    s.last_outcome,
    round((julianday(ended.finished_at) - julianday(ended.started_at)) * 86400, 3)
        AS last_duration_seconds,
    (SELECT count(*) FROM (
        SELECT 1 FROM ingestion_runs
        WHERE source = s.name AND id > clean_id AND status NOT IN ('success', 'running') LIMIT 1000
    )) AS failures,
    s.alert_after_failures,
    s.next_due_at,
    s.deadline_at,
    late_even_so_at IS NOT NULL OR (late_at IS NOT NULL AND NOT is_under_way) AS overdue,
    (SELECT queued_at FROM ingestion_queue WHERE source = s.name AND cause = 'trigger') AS trigger_at,
    s.last_skip_reason,
    s.last_skip_at,
    s.mode_changed_at,
    CASE WHEN s.mode = 'paused' THEN s.paused_by END AS paused_by,
    CASE WHEN s.mode = 'paused' THEN s.pause_reason END AS pause_reason,
    CASE WHEN s.mode = 'paused' THEN s.paused_until END AS paused_until,
    s.waiting_for,
    s.timer_armed,
    CASE s.state
        WHEN 'misconfigured' THEN max(s.mode_changed_at, coalesce(s.timer_changed_at, ''))
        WHEN 'paused-too-long'
            THEN strftime('%Y-%m-%dT%H:%M:%fZ', s.mode_changed_at, s.max_pause_seconds || ' seconds')
        WHEN 'failed' THEN (
            SELECT coalesce(finished_at, started_at) FROM ingestion_runs
            WHERE source = s.name AND id > clean_id AND status NOT IN ('success', 'running')
            ORDER BY id LIMIT 1)
        WHEN 'blocked' THEN s.skipped_since
        WHEN 'late' THEN coalesce(late_even_so_at, late_at)
    END AS unhealthy_since,
    CASE
        WHEN overrun_at IS NOT NULL THEN 'overrun'
        WHEN late_even_so_at IS NOT NULL THEN 'records'
        WHEN late_at IS NULL OR is_under_way THEN NULL
        WHEN stuck_at IS NOT NULL THEN 'start'
        WHEN no_trigger_at IS NOT NULL THEN 'trigger'
        WHEN late_at = no_records_at THEN 'records'
        ELSE 'tick'
    END AS overdue_for,
    decisive_id AS last_outcome_run_id,
    incremental.warning,
    incremental.records_loaded AS last_records_loaded
FROM judged AS s
LEFT JOIN ingestion_runs AS last ON last.id = last_id
LEFT JOIN ingestion_runs AS ended ON ended.id = ended_id
LEFT JOIN ingestion_runs AS good ON good.id = good_id
LEFT JOIN ingestion_runs AS incremental ON incremental.id = incremental_id;
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('ingestion_queue',0);
INSERT INTO "sqlite_sequence" VALUES('ingestion_runs',2);
COMMIT;
