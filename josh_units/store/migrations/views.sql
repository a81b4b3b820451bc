-- The views of this release. Every migration ends by making them anew.

DROP VIEW IF EXISTS ingestion_health;

-- Each subquery is one step into an index, so the cost does not grow with the history.
CREATE VIEW ingestion_health AS
SELECT
    s.name AS source,
    s.mode AS schedule_mode,
    CASE
        WHEN s.mode != 'paused' AND (s.mode = 'scheduled') != s.timer_armed THEN 'misconfigured'
        WHEN s.mode = 'paused'
         AND (julianday() - julianday(s.mode_changed_at)) * 86400 > s.max_pause_seconds
            THEN 'paused-too-long'
        WHEN s.mode = 'paused' THEN 'paused'
        WHEN decisive.status != 'success' THEN 'failed'
        WHEN last.status = 'running' OR s.waiting_for IS NOT NULL THEN 'running'
        WHEN s.mode = 'scheduled' AND skip.reason = 'blocked'
         AND coalesce(skip.last_scheduled_for, skip.scheduled_for) > coalesce(last.started_at, '')
         AND s.next_due_at <= coalesce(skip.last_scheduled_for, skip.scheduled_for) THEN 'blocked'
        WHEN julianday() > julianday(s.deadline_at) OR s.trigger_is_stuck THEN 'late'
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
        AND (julianday() > julianday(s.deadline_at) OR s.trigger_is_stuck), 0) AS overdue,
    s.triggered_at AS trigger_at,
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
            WHEN schedule_mode = 'paused' AND julianday(paused_until) <= julianday()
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
        CASE WHEN triggered_at IS NOT NULL AND schedule_mode != 'paused' THEN
            (julianday() - julianday(max(triggered_at, mode_changed_at, coalesce((
                SELECT finished_at FROM ingestion_runs WHERE source = name ORDER BY id DESC LIMIT 1
            ), '')))) * 86400 > grace_seconds + 60
        END AS trigger_is_stuck
    FROM ingestion_sources LEFT JOIN (
        SELECT source AS name, queued_at AS triggered_at FROM ingestion_queue WHERE cause = 'trigger'
    ) USING (name)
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
