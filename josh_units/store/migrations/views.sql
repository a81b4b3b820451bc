-- The views of this release. Every migration ends by making them anew.
-- Each subquery is one step into an index, so the cost does not grow with the history.
-- `julianday()` is the present time.

DROP VIEW IF EXISTS ingestion_health;
DROP VIEW IF EXISTS ingestion_deadlines;
DROP VIEW IF EXISTS ingestion_allowances;
DROP VIEW IF EXISTS ingestion_standing;
DROP VIEW IF EXISTS ingestion_present;

-- Each source, with the mode in force and the runs that its health rests on. The windows of a range
-- are not among those, and nor, where an outcome counts, is an attempt that is tried again.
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

-- The same, with whether it is failed or blocked in its own right. The chains' gate asks too.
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
