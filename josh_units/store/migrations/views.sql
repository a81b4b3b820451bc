-- The views of this release. Every migration ends by making them anew.
-- Each subquery is one step into an index, so the cost does not grow with the history.
-- `julianday()` is the present time.

DROP VIEW IF EXISTS ingestion_health;
DROP VIEW IF EXISTS ingestion_deadlines;
DROP VIEW IF EXISTS ingestion_allowances;
DROP VIEW IF EXISTS ingestion_present;

-- Each source, with the mode in force and the runs that its health rests on.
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

-- Every way in which a source can turn late: it has `seconds` from `since`.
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
