BEGIN TRANSACTION;
CREATE TABLE ingestion_extensions (
    source TEXT NOT NULL,
    since TEXT NOT NULL,
    seconds INTEGER NOT NULL,
    due_at TEXT,
    PRIMARY KEY (source, since, seconds)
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
, attempt INTEGER NOT NULL DEFAULT 1, cause TEXT, warning TEXT, args TEXT, window_start TEXT, window_end TEXT, cpu_seconds REAL, peak_memory_bytes INTEGER, found_dead INTEGER NOT NULL DEFAULT 0, retried INTEGER NOT NULL DEFAULT 0, origin_at TEXT, timeout_seconds INTEGER);
INSERT INTO "ingestion_runs" VALUES(1,'nightly','incremental','manual','root',NULL,'2026-12-26T11:03:43.587Z','2026-12-26T11:03:43.608Z','success',0,NULL,NULL,NULL,NULL,NULL,'run-596f12fa','23830:535547','fetched
',1,'manual',NULL,NULL,NULL,NULL,0.001,18980864,0,0,'2026-12-26T11:03:43.316Z',21600);
INSERT INTO "ingestion_runs" VALUES(2,'broken','incremental','manual','root',NULL,'2026-12-26T11:03:44.480Z','2026-12-26T11:03:44.494Z','failed',3,'exited with status 3',NULL,NULL,NULL,NULL,'run-3ffa1e72','23841:535638',NULL,1,'manual',NULL,NULL,NULL,NULL,0.001,18391040,0,0,'2026-12-26T11:03:44.226Z',21600);
CREATE TABLE ingestion_schema
               (version INTEGER PRIMARY KEY, applied_at TEXT);
INSERT INTO "ingestion_schema" VALUES(1,'2026-12-26T11:03:42.537Z');
INSERT INTO "ingestion_schema" VALUES(2,'2026-12-26T11:03:42.552Z');
CREATE TABLE ingestion_skips (
    id INTEGER PRIMARY KEY,
    source TEXT NOT NULL,
    scheduled_for TEXT NOT NULL,
    last_scheduled_for TEXT,
    count INTEGER NOT NULL DEFAULT 1,
    reason TEXT NOT NULL CHECK (reason IN ('lock_held', 'missed', 'paused', 'blocked', 'blackout')),
    detail TEXT
);
INSERT INTO "ingestion_skips" VALUES(1,'resting','2026-12-26T11:03:45.109Z','2026-12-26T11:03:45.109Z',1,'paused',NULL);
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
, timeout_seconds INTEGER DEFAULT 21600, max_overrun_seconds INTEGER DEFAULT 3600, is_max_overrun_set INTEGER NOT NULL DEFAULT 0, expect_records_seconds INTEGER, records_at TEXT, timer_changed_at TEXT, waiting_since TEXT, max_attempts INTEGER NOT NULL DEFAULT 1, pool TEXT, renamed_from TEXT, upstream TEXT, chained_at TEXT, blackout TEXT, blackout_since TEXT, blackout_until TEXT);
INSERT INTO "ingestion_sources" VALUES('nightly','scheduled','2026-12-26T11:03:42.595Z','scheduled',NULL,NULL,NULL,NULL,NULL,1,'2026-12-27T07:30:00.000Z','2026-12-26T11:03:42.729Z',NULL,NULL,NULL,NULL,NULL,NULL,30,300,NULL,604800,1,21600,3600,0,NULL,NULL,NULL,NULL,1,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "ingestion_sources" VALUES('resting','paused','2026-12-26T11:03:45.109Z','scheduled','scheduled','2026-12-26T11:03:42.595Z','root','upstream is down',NULL,1,'2026-12-26T11:15:00.000Z','2026-12-26T11:03:42.729Z',NULL,NULL,NULL,NULL,NULL,NULL,30,300,NULL,604800,1,21600,3600,0,NULL,NULL,NULL,NULL,1,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "ingestion_sources" VALUES('broken','on-demand','2026-12-26T11:03:42.595Z','on-demand',NULL,NULL,NULL,NULL,NULL,0,NULL,'2026-12-26T11:03:42.729Z',NULL,NULL,NULL,NULL,NULL,NULL,0,300,NULL,604800,1,21600,3600,0,NULL,NULL,NULL,NULL,1,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
CREATE TABLE ingestion_state (
    source TEXT PRIMARY KEY NOT NULL,
    state TEXT NOT NULL
);
CREATE INDEX ingestion_runs_by_source ON ingestion_runs (source, id);
CREATE INDEX ingestion_runs_succeeded ON ingestion_runs (source, id) WHERE status = 'success';
CREATE INDEX ingestion_runs_running ON ingestion_runs (source, id) WHERE status = 'running';
CREATE INDEX ingestion_runs_external ON ingestion_runs (source, id) WHERE triggered_by = 'external';
CREATE INDEX ingestion_runs_by_start ON ingestion_runs (started_at);
CREATE INDEX ingestion_links_by_source ON ingestion_links (source);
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
    DELETE FROM ingestion_queue
    WHERE source = NEW.name AND cause = 'retry' AND NEW.schedule_mode = 'paused';
END;
CREATE VIEW ingestion_present AS
SELECT s.*,
    CASE
        WHEN schedule_mode = 'paused' AND julianday(paused_until) <= julianday()
            THEN coalesce(previous_mode, 'manual')
        ELSE schedule_mode
    END AS mode,
    retry.attempt AS next_attempt, retry.not_before AS retry_at, retry.retry_of,
    (SELECT id FROM ingestion_runs WHERE source = name AND window_start IS NULL
     ORDER BY id DESC LIMIT 1) AS last_id,
    (SELECT max(id) FROM ingestion_runs WHERE source = name AND status = 'running') AS running_id,
    (SELECT id FROM ingestion_runs WHERE source = name AND status = 'success'
        AND window_start IS NULL ORDER BY id DESC LIMIT 1) AS good_id,
    (SELECT id FROM ingestion_runs WHERE source = name AND status != 'running'
        AND window_start IS NULL AND NOT retried AND id IS NOT retry.retry_of
     ORDER BY id DESC LIMIT 1) AS ended_id,
    (SELECT id FROM ingestion_runs WHERE source = name AND status != 'running'
        AND mode = 'incremental' AND NOT retried AND id IS NOT retry.retry_of
     ORDER BY id DESC LIMIT 1) AS incremental_id,
    -- When it last had a trigger or a chained run, or began to expect one.
    max(mode_changed_at, coalesce(chained_at, ''), coalesce((
        SELECT started_at FROM ingestion_runs WHERE source = name AND triggered_by = 'external'
        ORDER BY id DESC LIMIT 1
    ), '')) AS asked_at
FROM ingestion_sources AS s
LEFT JOIN ingestion_queue AS retry ON retry.source = name AND retry.cause = 'retry';
CREATE VIEW ingestion_standing AS
SELECT s.*, decisive.id AS decisive_id, decisive.status AS last_outcome,
    decisive.mode AS decisive_mode, coalesce(decisive.status != 'success', 0) AS is_failed,
    skip.reason AS last_skip_reason, skip.scheduled_for AS skipped_since,
    coalesce(skip.last_scheduled_for, skip.scheduled_for) AS last_skip_at,
    coalesce(s.mode = 'scheduled' AND skip.reason = 'blocked'
        AND coalesce(skip.last_scheduled_for, skip.scheduled_for) > coalesce(last.started_at, '')
        AND s.next_due_at <= coalesce(skip.last_scheduled_for, skip.scheduled_for), 0
    ) AS is_tick_blocked
FROM ingestion_present AS s
LEFT JOIN ingestion_runs AS last ON last.id = last_id
LEFT JOIN ingestion_runs AS ended ON ended.id = ended_id
-- A good backfill says nothing of the incremental runs of a source that is meant to have them.
LEFT JOIN ingestion_runs AS decisive ON decisive.id = coalesce(
    CASE WHEN ended.status = 'success' AND ended.mode = 'backfill' AND s.mode != 'manual'
        THEN incremental_id END, ended.id)
LEFT JOIN ingestion_skips AS skip ON skip.id =
    (SELECT max(id) FROM ingestion_skips WHERE source = s.name);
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
-- A queued start that nothing of ours is in the way of, once its time has come.
SELECT name, 'start',
    max(q.queued_at, mode_changed_at, coalesce(q.not_before, ''), coalesce(q.held_at, ''), coalesce((
        SELECT finished_at FROM ingestion_runs WHERE source = name ORDER BY id DESC LIMIT 1
    ), '')),
    grace_seconds + 60
FROM ingestion_queue AS q JOIN ingestion_present AS s ON name = q.source
WHERE schedule_mode != 'paused' AND running_id IS NULL AND waiting_for IS NULL
  AND q.cause != 'window' AND coalesce(q.held_by, '') NOT IN ('pool', 'upstream', 'blocked')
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
        coalesce((
            SELECT min(coalesce(not_before, queued_at)) FROM ingestion_queue
            WHERE source = name AND cause != 'window' AND held_by IS NOT 'blocked'
        ), 'never')
    ), 'never')),
    max_overrun_seconds
FROM ingestion_present AS s LEFT JOIN ingestion_runs AS run ON run.id = running_id
WHERE schedule_mode != 'paused'
  AND (running_id IS NOT NULL OR waiting_for IS NOT NULL OR EXISTS (
    SELECT 1 FROM ingestion_queue
    WHERE source = name AND cause != 'window' AND held_by IN ('pool', 'upstream')))
  AND NOT coalesce(
    NOT is_max_overrun_set AND run.mode = 'incremental'
    -- The minute is for ending a job that has run into its timeout.
    AND (julianday() - julianday(run.started_at)) * 86400
        <= nullif(coalesce(run.timeout_seconds, s.timeout_seconds), 0) + 60, 0);
CREATE VIEW ingestion_deadlines AS
SELECT source, kind,
    coalesce(due_at, strftime('%Y-%m-%dT%H:%M:%fZ', since, seconds || ' seconds')) AS due_at
FROM ingestion_allowances LEFT JOIN ingestion_extensions USING (source, since, seconds)
WHERE since IS NOT NULL AND seconds IS NOT NULL;
CREATE VIEW ingestion_health AS
WITH RECURSIVE deadline AS MATERIALIZED (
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
), line AS MATERIALIZED (
    SELECT id, row_number() OVER (PARTITION BY held_detail ORDER BY held_at, id) AS place
    FROM ingestion_queue WHERE held_by = 'pool'
), known AS MATERIALIZED (
    SELECT s.*, due.*, run.attempt AS running_attempt,
        stuck_at IS NULL AND retry_at IS NOT NULL OR run.cause = 'retry' AND run.mode = 'incremental'
            AS is_retrying,
        run.id IS NOT NULL AND run.window_start IS NULL OR waiting_for IS NOT NULL
            OR stuck_at IS NULL AND EXISTS (
                SELECT 1 FROM ingestion_queue WHERE source = name AND cause != 'window' AND (
                    held_by IN ('pool', 'upstream')
                    OR cause IN ('tick', 'after') AND coalesce(held_by, 'lock') = 'lock')
            ) AS is_under_way,
        -- A source that is nearly always running must not hide that its runs load nothing.
        coalesce(overrun_at, CASE WHEN no_records_at < (
            SELECT finished_at FROM ingestion_runs WHERE id = incremental_id
        ) THEN no_records_at END) AS late_even_so_at,
        -- The success that the failures in a row are counted from.
        coalesce((
            SELECT id FROM ingestion_runs
            WHERE source = s.name AND status = 'success' AND window_start IS NULL
              AND (mode = 'incremental' OR decisive_mode = 'backfill' OR s.mode = 'manual'
                   OR last_outcome = 'success')
            ORDER BY id DESC LIMIT 1
        ), 0) AS clean_id
    FROM ingestion_standing AS s
    LEFT JOIN due ON due.source = s.name
    LEFT JOIN ingestion_runs AS run ON run.id = running_id
), broken (name, since) AS (
    -- What is failed or blocked, and all that comes after it. A pause ends the chain.
    SELECT name, iif(is_failed, (
        SELECT coalesce(finished_at, started_at) FROM ingestion_runs
        WHERE source = name AND id > clean_id AND status NOT IN ('success', 'running')
          AND window_start IS NULL AND NOT retried ORDER BY id LIMIT 1
    ), skipped_since) FROM known WHERE mode != 'paused' AND (is_failed OR is_tick_blocked)
    UNION
    SELECT source, held_at FROM ingestion_queue WHERE held_by = 'blocked'
    UNION
    SELECT link.source, since FROM broken
    JOIN ingestion_links AS link ON link.upstream = broken.name
    JOIN ingestion_sources AS next ON next.name = link.source AND next.schedule_mode != 'paused'
), blocker AS MATERIALIZED (
    SELECT source, group_concat(upstream, ', ') AS names, min(since) AS since FROM (
        SELECT link.source, link.upstream, min(since) AS since
        FROM broken JOIN ingestion_links AS link ON link.upstream = broken.name GROUP BY 1, 2
    ) GROUP BY source
), judged AS MATERIALIZED (
    SELECT s.*, coalesce(blocker.names, owed.held_detail) AS blocked_by,
        coalesce(blocker.since, owed.held_at, skipped_since) AS blocked_since,
        CASE
            WHEN s.mode != 'paused' AND (s.mode = 'scheduled') != s.timer_armed THEN 'misconfigured'
            WHEN s.mode = 'paused'
             AND (julianday() - julianday(s.mode_changed_at)) * 86400 > s.max_pause_seconds
                THEN 'paused-too-long'
            WHEN s.mode = 'paused' THEN 'paused'
            WHEN is_failed THEN 'failed'
            WHEN late_even_so_at IS NOT NULL THEN 'late'
            WHEN is_retrying THEN 'retrying'
            WHEN is_under_way THEN 'running'
            WHEN is_tick_blocked OR blocker.names IS NOT NULL OR owed.id IS NOT NULL THEN 'blocked'
            WHEN late_at IS NOT NULL THEN 'late'
            WHEN last_id IS NULL THEN 'new'
            ELSE 'ok'
        END AS state,
        late_even_so_at IS NOT NULL
            OR late_at IS NOT NULL AND NOT is_under_way AND is_retrying IS NOT 1 AS overdue,
        -- Of its queued starts, the one that says most.
        (SELECT id FROM ingestion_queue WHERE source = s.name
         ORDER BY cause = 'window', held_by IS NOT 'pool', held_by IS NULL, id LIMIT 1) AS queued_id
    FROM known AS s
    LEFT JOIN blocker ON blocker.source = s.name
    LEFT JOIN ingestion_queue AS owed
        ON owed.source = s.name AND owed.cause = 'after' AND owed.held_by = 'blocked'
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
        WHERE source = s.name AND id > clean_id AND status NOT IN ('success', 'running')
          AND window_start IS NULL AND NOT retried AND id IS NOT s.retry_of LIMIT 1000
    )) AS failures,
    s.alert_after_failures,
    s.next_due_at,
    s.deadline_at,
    s.overdue,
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
              AND window_start IS NULL AND NOT retried ORDER BY id LIMIT 1)
        WHEN 'blocked' THEN s.blocked_since
        WHEN 'late' THEN coalesce(late_even_so_at, late_at)
    END AS unhealthy_since,
    CASE
        WHEN overrun_at IS NOT NULL THEN 'overrun'
        WHEN late_even_so_at IS NOT NULL THEN 'records'
        WHEN NOT s.overdue THEN NULL
        WHEN stuck_at IS NOT NULL THEN 'start'
        WHEN no_trigger_at IS NOT NULL THEN 'trigger'
        WHEN late_at = no_records_at THEN 'records'
        ELSE 'tick'
    END AS overdue_for,
    decisive_id AS last_outcome_run_id,
    incremental.warning,
    incremental.records_loaded AS last_records_loaded,
    CAST(coalesce(s.next_attempt, nullif(s.running_attempt, 1)) AS INTEGER) AS attempt,
    CAST(s.max_attempts AS INTEGER) AS max_attempts,
    s.retry_at,
    queued.cause AS queued_cause,
    queued.held_by AS queued_for,
    queued.held_detail AS queued_detail,
    line.place AS place_in_line,
    s.blocked_by,
    (SELECT group_concat(link.upstream, ', ') FROM ingestion_links AS link
     JOIN ingestion_sources AS up ON up.name = link.upstream
     WHERE link.source = s.name AND up.schedule_mode = 'paused') AS paused_upstream,
    CASE WHEN julianday(s.blackout_until) > julianday() THEN s.blackout_until END AS blackout_until,
    (SELECT error FROM ingestion_runs WHERE id = CASE s.state
        WHEN 'failed' THEN decisive_id WHEN 'retrying' THEN s.retry_of END) AS last_error,
    ended.cpu_seconds AS last_cpu_seconds,
    ended.peak_memory_bytes AS last_peak_memory_bytes,
    ranges.total AS range_windows,
    ranges.succeeded AS range_succeeded,
    ranges.ended_at AS range_ended_at
FROM judged AS s
LEFT JOIN ingestion_queue AS queued ON queued.id = queued_id
LEFT JOIN ingestion_ranges AS ranges ON ranges.source = s.name
LEFT JOIN line ON line.id = queued_id
LEFT JOIN ingestion_runs AS last ON last.id = last_id
LEFT JOIN ingestion_runs AS ended ON ended.id = ended_id
LEFT JOIN ingestion_runs AS good ON good.id = good_id
LEFT JOIN ingestion_runs AS incremental ON incremental.id = incremental_id;
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('ingestion_queue',0);
INSERT INTO "sqlite_sequence" VALUES('ingestion_runs',2);
COMMIT;
