"""The report on every timer of a scope, ours or not. It changes nothing."""

from typing import NamedTuple

from josh_units.errors import JoshUnitsError
from josh_units.health.reasons import capitalized, full_reason
from josh_units.health.snapshot import Clock, HostClock, Snapshot, read_health
from josh_units.host import clock, other_timers, settings
from josh_units.host.other_timers import LastRuns
from josh_units.host.programs import FAILED_ON_RECORD
from josh_units.host.scope import Scope
from josh_units.model import paths
from josh_units.model.health import STATES, Health, State
from josh_units.model.timers import Timer, UnitStatus
from josh_units.rules.timers import Verdict, fires_once_a_boot, judge
from josh_units.text.times import rough_duration, to_utc_text
from josh_units.text.wording import counted, printable


class TimerRow(NamedTuple):
    """One timer, as `timers --json` shows it. Times are UTC text."""

    timer: str
    state: State
    reason: str
    service: str | None
    description: str
    enabled: bool
    armed: bool
    next_fire_time: str | None
    last_run_at: str | None = None
    last_status: UnitStatus | None = None
    last_duration_seconds: float | None = None
    last_exit_code: int | None = None
    last_error: str | None = None
    source: str | None = None  # whose health the state is


class TimerReport(NamedTuple):
    """The timers, worst first, and what could not be read."""

    rows: list[TimerRow]
    warnings: list[str]


def read_report(scope: Scope) -> TimerReport:
    """Read and judge every timer of the scope. Raises an error only if systemd cannot be asked."""
    timers = [one for one in other_timers.read_timers(scope).values() if _exists(one)]
    snapshot, records_warning = _read_own_sources(scope, timers)
    health = {paths.timer_unit(row.source): row for row in snapshot.rows} if snapshot else {}
    services = {one.service for one in timers if one.service and one.unit not in health}
    journal, journal_warning = _read_journal(scope, services)
    host_clock, rows = HostClock(clock.now()), []
    for timer in timers:
        row = row_of(timer, journal, host_clock)
        if snapshot and timer.unit in health:
            row = _with_health(row, health[timer.unit], snapshot)
        elif records_warning and _is_of_a_source(timer):
            row = _without_health(row)
        rows.append(row)
    rows.sort(key=lambda row: (STATES.index(row.state), row.timer))
    return TimerReport(rows, [text for text in (journal_warning, records_warning) if text])


def row_of(timer: Timer, journal: LastRuns, clock: Clock) -> TimerRow:
    """Return the row of a timer, from what systemd and the journal say. Pure."""
    verdict = judge(timer, journal.runs.get(timer.service, []), clock.now)
    will_fire = timer.next_at is not None and not verdict.fault
    row = TimerRow(
        timer=timer.unit,
        state=verdict.state,
        reason=capitalized("; ".join(_facts(timer, verdict, journal, clock))),
        service=timer.service or None,
        description=timer.description,
        enabled=timer.is_enabled,
        armed=timer.is_armed,
        next_fire_time=to_utc_text(timer.next_at or 0) if will_fire else None,
    )
    shows_skip = verdict.skips and verdict.state != "failed"
    run = verdict.skips[0] if shows_skip else verdict.last
    if run is None:
        return row
    return row._replace(
        last_run_at=to_utc_text(run.started_at),
        last_status=run.status,
        last_duration_seconds=None if run.duration is None else round(run.duration, 3),
        last_exit_code=run.exit_code,
        last_error=run.error,
    )


def _facts(timer: Timer, verdict: Verdict, journal: LastRuns, clock: Clock) -> list[str]:
    facts, last = [verdict.fault], verdict.last
    if last and last.status == "unknown":
        facts.append(
            f"the journal cannot tell how its last run went: {_gap(timer, journal, clock)}"
        )
    elif last and last.error:
        facts.append(f"last run: {last.error}" if verdict.fault else last.error)
    elif not (last or verdict.running or verdict.skips or verdict.fault):
        facts.append(f"no run is known: {_gap(timer, journal, clock)}")
    if verdict.running:
        facts.append(f"running for {rough_duration(clock.now - verdict.running.started_at)}")
    elif verdict.state == "running":
        facts.append("it has fired, and its service waits to start")
    if skips := verdict.skips:
        starts = "start" if len(skips) == 1 else counted(len(skips), "start")
        facts.append(f"{skips[0].error or 'a condition'} skipped its last {starts}")
        facts.append(None if last else "no run is known")
    if verdict.state == "late":
        facts.append(f"it was due at {clock(timer.next_at or 0)}")
    if not verdict.fault and fires_once_a_boot(timer):
        facts.append("it fires once after each boot")
    if not verdict.fault and timer.file_state == "disabled" and not timer.is_enabled:
        facts.append("it is not enabled, so a reboot disarms it")
    return [fact for fact in facts if fact]


def _gap(timer: Timer, journal: LastRuns, clock: Clock) -> str:
    """Say how far the journal could be searched for the timer's runs."""
    if journal.reaches_back_to is None:
        return "the journal cannot be read"
    if timer.service in journal.unread:
        return "the journal is too long to search to its beginning"
    return f"the journal goes back to {clock(journal.reaches_back_to)}"


def _exists(timer: Timer) -> bool:
    """systemd also lists a name that some unit merely mentions."""
    return timer.load_state != "not-found" or timer.active_state != "inactive"


def _is_of_a_source(timer: Timer) -> bool:
    name = paths.source_of_unit(timer.unit)
    return name is not None and timer.unit == paths.timer_unit(name)


def _read_own_sources(scope: Scope, timers: list[Timer]) -> tuple[Snapshot | None, str | None]:
    names = {paths.source_of_unit(one.unit) for one in timers if _is_of_a_source(one)}
    try:
        own = [name for name in settings.source_names(scope) if name in names] if names else []
        return read_health(scope, *own) if own else None, None
    except (JoshUnitsError, OSError) as error:
        return None, f"the timers of josh-units are judged without their records: {error}"


def _read_journal(scope: Scope, services: set[str]) -> tuple[LastRuns, str | None]:
    try:
        journal = other_timers.read_last_runs(scope, services)
        cause = "the journal shows you no entry of systemd's"
    except JoshUnitsError as error:
        journal, cause = LastRuns({}, None), error.message
    if journal.reaches_back_to is not None or not services:
        return journal, None
    hint = " Use sudo, or join the group systemd-journal." if scope.needs_sudo else ""
    return journal, f"{cause}. Only the last run since the boot is known.{hint}"


def _with_health(row: TimerRow, health: Health, snapshot: Snapshot) -> TimerRow:
    """The unit of a source succeeds when it skips a tick, and knows nothing of other starts."""
    error = printable(" ".join(health.last_error.split())) if health.last_error else None
    return row._replace(
        state=health.state,
        reason="; ".join(filter(None, [full_reason(health, snapshot.clock), error])),
        next_fire_time=row.next_fire_time and _next_run(row.next_fire_time, health, snapshot),
        last_run_at=health.last_run_at,
        last_status=health.last_status,
        last_duration_seconds=health.last_duration_seconds,
        last_exit_code=None,
        last_error=error,
        source=health.source,
    )


def _next_run(timers_next: str, health: Health, snapshot: Snapshot) -> str | None:
    """The timer goes on firing through a pause or a blackout."""
    tick = snapshot.next_fire(health)
    return None if tick is None else max(timers_next, to_utc_text(tick))


def _without_health(row: TimerRow) -> TimerRow:
    if row.last_exit_code == FAILED_ON_RECORD:
        row = row._replace(last_exit_code=None, last_error="its job failed")
        row = row._replace(reason="Its job failed")
    caveat = "only its records tell of pauses, skips, retries and runs by hand"
    return row._replace(reason=capitalized("; ".join(filter(None, [row.reason, caveat]))))
