BEGIN TRANSACTION;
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
);
INSERT INTO "ingestion_runs" VALUES(1,'nightly','incremental','manual','root',NULL,'2026-12-25T11:34:44.514Z','2026-12-25T11:34:44.519Z','success',0,NULL,NULL,NULL,NULL,NULL,'run-43a9930a','21688:721083','fetched
');
INSERT INTO "ingestion_runs" VALUES(2,'broken','incremental','manual','root',NULL,'2026-12-25T11:34:44.948Z','2026-12-25T11:34:44.953Z','failed',3,'exited with status 3',NULL,NULL,NULL,NULL,'run-14c48cba','21691:721128',NULL);
CREATE TABLE "ingestion_schema" (
   "version" INTEGER PRIMARY KEY,
   "applied_at" TEXT
);
INSERT INTO "ingestion_schema" VALUES(1,'2026-12-25T11:34:44.124Z');
CREATE TABLE ingestion_skips (
    id INTEGER PRIMARY KEY,
    source TEXT NOT NULL,
    scheduled_for TEXT NOT NULL,
    last_scheduled_for TEXT,
    count INTEGER NOT NULL DEFAULT 1,
    reason TEXT NOT NULL CHECK (reason IN ('lock_held', 'missed', 'paused', 'blocked')),
    detail TEXT
);
INSERT INTO "ingestion_skips" VALUES(1,'resting','2026-12-25T11:34:45.339Z','2026-12-25T11:34:45.339Z',1,'paused',NULL);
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
);
INSERT INTO "ingestion_sources" VALUES('nightly','scheduled','2026-12-25T11:34:44.129Z','scheduled',NULL,NULL,NULL,NULL,NULL,1,'2026-12-26T07:30:00.000Z','2026-12-25T11:34:44.148Z',NULL,NULL,NULL,NULL,NULL,NULL,30,300,NULL,604800,1);
INSERT INTO "ingestion_sources" VALUES('resting','paused','2026-12-25T11:34:45.339Z','scheduled','scheduled','2026-12-25T11:34:44.129Z','root','upstream is down',NULL,1,'2026-12-25T11:45:00.000Z','2026-12-25T11:34:44.148Z',NULL,NULL,NULL,NULL,NULL,NULL,30,300,NULL,604800,1);
INSERT INTO "ingestion_sources" VALUES('broken','on-demand','2026-12-25T11:34:44.129Z','on-demand',NULL,NULL,NULL,NULL,NULL,0,NULL,'2026-12-25T11:34:44.148Z',NULL,NULL,NULL,NULL,NULL,NULL,0,300,NULL,604800,1);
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
CREATE TRIGGER ingestion_mode_changed AFTER UPDATE OF schedule_mode ON ingestion_sources
WHEN NEW.schedule_mode IS NOT OLD.schedule_mode
BEGIN
    UPDATE ingestion_sources SET
        mode_changed_at = CASE
            WHEN NEW.mode_changed_at IS NOT OLD.mode_changed_at THEN NEW.mode_changed_at
            WHEN julianday(OLD.paused_until) <= julianday('now') THEN OLD.paused_until
            ELSE strftime('%Y-%m-%dT%H:%M:%fZ', 'now')
        END,
        previous_mode = OLD.schedule_mode,
        previous_mode_since = OLD.mode_changed_at,
        next_due_at = CASE
            WHEN NEW.next_due_at IS NOT OLD.next_due_at
              OR julianday(NEW.next_due_at) > julianday('now') THEN NEW.next_due_at
        END,
        paused_by = CASE WHEN NEW.schedule_mode = 'paused' THEN NEW.paused_by END,
        pause_reason = CASE WHEN NEW.schedule_mode = 'paused' THEN NEW.pause_reason END,
        paused_until = CASE WHEN NEW.schedule_mode = 'paused' THEN NEW.paused_until END
    WHERE name = NEW.name;
END;
CREATE VIEW ingestion_health AS
SELECT
    s.name AS source,
    s.mode AS schedule_mode,
    CASE
        WHEN s.mode != 'paused' AND (s.mode = 'scheduled') != s.timer_armed THEN 'misconfigured'
        WHEN s.mode = 'paused'
         AND (julianday('now') - julianday(s.mode_changed_at)) * 86400 > s.max_pause_seconds
            THEN 'paused-too-long'
        WHEN s.mode = 'paused' THEN 'paused'
        WHEN decisive.status != 'success' THEN 'failed'
        WHEN last.status = 'running' OR s.waiting_for IS NOT NULL THEN 'running'
        WHEN s.mode = 'scheduled' AND skip.reason = 'blocked'
         AND coalesce(skip.last_scheduled_for, skip.scheduled_for) > coalesce(last.started_at, '')
         AND s.next_due_at <= coalesce(skip.last_scheduled_for, skip.scheduled_for) THEN 'blocked'
        WHEN julianday('now') > julianday(s.deadline_at) OR s.trigger_is_stuck THEN 'late'
        WHEN last.id IS NULL THEN 'new'
        ELSE 'ok'
    END AS state,
    last.started_at AS last_run_at,
    last.status AS last_status,
    coalesce(good.finished_at, good.started_at) AS last_success_at,
    last.id AS last_run_id,
    last.mode AS last_mode,
    last.triggered_by AS last_triggered_by,
    last.actor AS last_actor,
    decisive.status AS last_outcome,
    round((julianday(ended.finished_at) - julianday(ended.started_at)) * 86400, 3)
        AS last_duration_seconds,
    (SELECT count(*) FROM (
        SELECT 1 FROM ingestion_runs
        WHERE source = s.name AND status NOT IN ('success', 'running') AND id > coalesce((
            SELECT id FROM ingestion_runs WHERE source = s.name AND status = 'success'
               AND (mode = 'incremental' OR decisive.mode = 'backfill' OR s.mode = 'manual'
                    OR decisive.status = 'success')
            ORDER BY id DESC LIMIT 1
        ), 0) LIMIT 1000
    )) AS failures,
    s.alert_after_failures,
    s.next_due_at,
    s.deadline_at,
    coalesce(last.status IS NOT 'running' AND s.waiting_for IS NULL
        AND (julianday('now') > julianday(s.deadline_at) OR s.trigger_is_stuck), 0) AS overdue,
    s.trigger_at,
    skip.reason AS last_skip_reason,
    coalesce(skip.last_scheduled_for, skip.scheduled_for) AS last_skip_at,
    s.mode_changed_at,
    CASE WHEN s.mode = 'paused' THEN s.paused_by END AS paused_by,
    CASE WHEN s.mode = 'paused' THEN s.pause_reason END AS pause_reason,
    CASE WHEN s.mode = 'paused' THEN s.paused_until END AS paused_until,
    s.waiting_for,
    s.timer_armed
FROM (
    SELECT *,
        CASE
            WHEN schedule_mode = 'paused' AND julianday(paused_until) <= julianday('now')
                THEN coalesce(previous_mode, 'manual')
            ELSE schedule_mode
        END AS mode,
        CASE schedule_mode
            WHEN 'scheduled' THEN strftime(
                '%Y-%m-%dT%H:%M:%fZ', next_due_at, (delay_seconds + grace_seconds) || ' seconds')
            WHEN 'on-demand' THEN strftime(
                '%Y-%m-%dT%H:%M:%fZ',
                max(mode_changed_at, coalesce((
                    SELECT started_at FROM ingestion_runs
                    WHERE source = name AND triggered_by = 'external' ORDER BY id DESC LIMIT 1
                ), '')),
                expect_every_seconds || ' seconds')
        END AS deadline_at,
        CASE WHEN trigger_at IS NOT NULL AND schedule_mode != 'paused' THEN
            (julianday('now') - julianday(max(trigger_at, mode_changed_at, coalesce((
                SELECT finished_at FROM ingestion_runs WHERE source = name ORDER BY id DESC LIMIT 1
            ), '')))) * 86400 > grace_seconds + 60
        END AS trigger_is_stuck
    FROM ingestion_sources
) AS s
LEFT JOIN ingestion_runs AS last ON last.id =
    (SELECT max(id) FROM ingestion_runs WHERE source = s.name)
LEFT JOIN ingestion_runs AS ended ON ended.id =
    (SELECT id FROM ingestion_runs WHERE source = s.name AND status != 'running'
     ORDER BY id DESC LIMIT 1)
-- A good backfill says nothing about the incremental runs of a source that is meant to have them.
LEFT JOIN ingestion_runs AS decisive ON decisive.id = coalesce(
    CASE WHEN ended.status = 'success' AND ended.mode = 'backfill' AND s.mode != 'manual' THEN
        (SELECT id FROM ingestion_runs WHERE source = s.name AND mode = 'incremental' AND id < ended.id
         ORDER BY id DESC LIMIT 1)
    END, ended.id)
LEFT JOIN ingestion_runs AS good ON good.id =
    (SELECT max(id) FROM ingestion_runs WHERE source = s.name AND status = 'success')
LEFT JOIN ingestion_skips AS skip ON skip.id =
    (SELECT max(id) FROM ingestion_skips WHERE source = s.name);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('ingestion_runs',2);
COMMIT;
