-- The views of this release, for both engines. Every migration ends by making them anew.
-- `julianday()` is the present time.
DROP VIEW IF EXISTS ingestion_health;
DROP VIEW IF EXISTS ingestion_line;

CREATE VIEW ingestion_line AS
SELECT source, min(place) AS place FROM (
    SELECT source, row_number() OVER (PARTITION BY held_detail ORDER BY held_at, id) AS place
    FROM ingestion_queue WHERE held_by = 'pool'
) AS in_line GROUP BY source;

-- The stored verdicts. It adds what can change with no writer of ours: a pause, a mute, the time.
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
