"""convert and schedule."""

import sys
from collections.abc import Iterator
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Optional

import typer

from josh_units.cli import options, terminal
from josh_units.host import clock
from josh_units.text.wording import listed, printable, some_of

if TYPE_CHECKING:
    from josh_units.host.scope import Scope
    from josh_units.model.health import Health
    from josh_units.model.source import Source
    from josh_units.schedule.ticks import Schedule


def convert(
    expression: str = typer.Argument(..., metavar="EXPR", show_default=False),
    timezone: Optional[str] = typer.Option(None, metavar="ZONE", help="Default: the host's."),
    dialect: str = typer.Option("cron", metavar="NAME", help="cron, croniter or apscheduler."),
    count: int = typer.Option(5, min=1, max=10_000, metavar="N", help="How many fires to show."),
    root: Optional[Path] = options.ROOT,
    as_json: bool = options.JSON,
) -> None:
    """Show a cron schedule as OnCalendar lines.

    \b
    Example:
      josh-units convert '0 2 * * *' --timezone America/New_York
    """
    from josh_units.config import values
    from josh_units.schedule import words
    from josh_units.schedule.calendar import calendar_for
    from josh_units.schedule.parse import DIALECTS, parse, zone_of
    from josh_units.schedule.ticks import date_of
    from josh_units.schedule.zone_names import find_zone

    dialect = options.read_option("--dialect", lambda text: values.choice(text, DIALECTS), dialect)
    stated = options.read_option("--timezone", find_zone, timezone) if timezone else None
    zone = zone_of(expression, stated) or options.scope_of(root).timezone()
    reading, now = parse(expression, zone, dialect), clock.now()
    calendar = calendar_for(reading.schedule, now)
    fires = _next_fires(reading.schedule, now, count)
    changes = words.clock_changes_in_words(reading.schedule, now)
    good_until = calendar.good_until and date_of(calendar.good_until).isoformat()
    if as_json:
        return terminal.print_json(
            {
                "schedule": reading.schedule.text,
                "timezone": zone,
                "description": words.in_words(reading.schedule),
                "on_calendar": [line.text for line in calendar.lines],
                "good_until": good_until,
                "next": fires[0],
                "next_fires": fires,
                "clock_changes": changes,
                "warnings": reading.warnings,
            }
        )
    for line in calendar.lines:
        print(f"# {line.comment}\n" * bool(line.comment) + f"OnCalendar={line.text}")
    print()
    terminal.print_fields(
        [
            ("Means", [words.in_words(reading.schedule)]),
            ("Next", [terminal.clock(fire) for fire in fires]),
            ("Clock changes", changes or ["none in the coming year"]),
            ("Good until", [f"{good_until}; an install renews the dated lines"] * bool(good_until)),
        ]
    )
    for warning in reading.warnings:
        terminal.warn(warning)
    return None


def schedule(
    name: Optional[str] = options.ANY_NAME,
    count: int = typer.Option(1, min=1, max=10_000, metavar="N", help="How many fires to show."),
    config: Optional[Path] = options.CONFIG,
    root: Optional[Path] = options.ROOT,
    as_json: bool = options.JSON,
) -> None:
    """List each source's schedule and next fire.

    It shows what is installed, or with --config what a file would install.

    \b
    Example:
      josh-units schedule crs-reports --count 5
    """
    from josh_units.config.loader import current_sources
    from josh_units.health.reasons import wait_in_words
    from josh_units.health.snapshot import HostClock
    from josh_units.host.settings import unknown_source

    scope, now = options.scope_of(root), clock.now()
    with terminal.progress() as progress:
        progress("Reading the sources")
        loaded = current_sources(scope, config)
    if name is not None and name not in loaded.sources:
        raise unknown_source(name, list(loaded.sources))
    for warning in loaded.warnings:
        terminal.warn(warning)
    health, plans, watched = ({}, {}, {}) if config else _read_health_and_plans(scope)
    entries, rows = [], []
    for source in (loaded.sources[key] for key in ([name] if name else sorted(loaded.sources))):
        row = health.get(source.name)
        mode = row.schedule_mode if row else source.mode
        waiting = wait_in_words(row, HostClock(now)) if row else None
        fires = next_ticks(source, now, count) if mode == "scheduled" else []
        fires += [watched[source.name]] if source.name in watched else []
        text, its_plans = source.schedule_text, plans.get(source.name, [])
        entries.append(
            {
                "source": source.name,
                "schedule": text,
                "timer": source.timer,
                "timezone": source.timezone,
                "depends_on": source.depends_on,
                "mode": mode,
                "next_fire_time": fires[0] if fires else None,
                "next_fire_times": fires,
                "after": source.after,
                "retry": source.retry,
                "pool": source.pool,
                "blackout": source.blackout.texts if source.blackout else (),
                "ready_by": [one.text for one in source.ready_by.members]
                if source.ready_by
                else [],
                "waiting": waiting,
                "planned": its_plans,
            }
        )
        zone = scope.zone_of(source) if source.timer else source.calendar_zone or source.timezone
        no_fire = "(not known)" if source.timer else f"({mode})"
        first, *further = [_on_clock_of(zone, fire) for fire in fires] or [no_fire]
        notes = "; ".join(filter(None, [*_conditions(source), waiting]))
        has_times = source.schedule or source.timer or its_plans
        rows.append(
            [source.name, text or source.timer or "-", zone if has_times else "-", first, notes]
        )
        rows += [["", "", "", fire, ""] for fire in further]
        rows += [["", "", "", *_plan_cells(source, row, zone, at)] for at in its_plans]
    if as_json:
        terminal.print_json(entries)
    else:
        terminal.print_table(["SOURCE", "SCHEDULE", "ZONE", "NEXT FIRE", ""], rows)
    if not config and any(entry["next_fire_time"] for entry in entries):
        for caveat in scope.caveats:
            print(caveat, file=sys.stderr)


def _on_clock_of(zone: str, iso: str) -> str:
    from josh_units.schedule.zones import local_time

    return f"{local_time(zone, datetime.fromisoformat(iso).timestamp()):%a %Y-%m-%d %H:%M}"


def _next_fires(schedule: "Schedule", now: float, count: int) -> list[str]:
    """List the next fires. A rare schedule may reach the end of the calendar first."""
    from josh_units.text.times import YEAR

    return [schedule.iso(tick) for tick in islice(schedule.between(now, now + 1000 * YEAR), count)]


def next_ticks(source: "Source", now: float, count: int) -> list[str]:
    """List the source's next fires, without those that a blackout covers."""
    if source.timer_schedule is None:
        return []
    if source.blackout is None:
        return _next_fires(source.timer_schedule, now, count)
    fires: list[str] = []
    while len(fires) < count and (tick := source.next_tick(now)):
        fires.append(source.timer_schedule.iso(now := tick))
    return fires


def _conditions(source: "Source") -> Iterator[str]:
    if source.after:
        event = "succeeds" if source.after_empty else "has new data"
        yield f"when {listed(source.after, 'or')} {event}"
    if source.depends_on:
        yield f"after {', '.join(source.depends_on)}"
    if source.pool:
        yield f"in pool {source.pool}"
    if source.only_if:
        yield "if its only_if says yes"
    if source.blackout:
        yield f"not during {printable(some_of(source.blackout.texts, 3))}"
    if source.ready_by:
        yield f"ready by {listed([one.text for one in source.ready_by.members])}"


def _plan_cells(source: "Source", row: "Health | None", zone: str, time: str) -> list[str]:
    """Return when a planned run will start, and a note with the time that was asked for."""
    from josh_units.rules.health import start_of_plan
    from josh_units.schedule.zones import local_time

    asked, at = _on_clock_of(zone, time), datetime.fromisoformat(time).timestamp()
    start = start_of_plan(source, row, at) if row else at
    if start == at:
        return [asked, "planned, once"]
    when = _on_clock_of(zone, local_time(zone, start).isoformat()) if start else "(held)"
    return [when, f"planned for {asked}, in a pause or a blackout"]


def _read_health_and_plans(
    scope: "Scope",
) -> tuple[dict[str, "Health"], dict[str, list[str]], dict[str, str]]:
    """Read each source's health, the times of its planned runs, and a watched timer's next."""
    from josh_units.errors import DatabaseUnusable
    from josh_units.health.snapshot import read_snapshot
    from josh_units.host import settings
    from josh_units.schedule.zones import local_time
    from josh_units.store import Store

    try:
        with Store(scope) as store:
            snapshot = read_snapshot(store)
            plans = store.plans() if any(row.has_plans for row in snapshot.rows) else []
    except settings.NotInstalled:
        return {}, {}, {}
    except DatabaseUnusable as error:
        terminal.warn(f"pauses are not shown: {error}")
        return {}, {}, {}
    times: dict[str, list[str]] = {}
    for plan in plans:
        if installed := snapshot.sources.get(plan.source):
            zone = installed.source.calendar_zone or scope.timezone()
            times.setdefault(plan.source, []).append(local_time(zone, plan.at).isoformat())
    watched = {
        r.source: at for r in snapshot.rows if r.timer and (at := snapshot.next_fire_time(r))
    }
    return {row.source: row for row in snapshot.rows if row.mode_changed_at}, times, watched
