"""Reading health, after telling the database what SQL cannot find out for itself."""

from dataclasses import dataclass
from sqlite3 import Connection

from josh_units.errors import JoshUnitsError
from josh_units.health.blackouts import note_blackouts
from josh_units.health.clocks import HostClock
from josh_units.install.on_disk import unit_exists
from josh_units.source import Source
from josh_units.starts.dead_runs import close_dead_runs
from josh_units.store import modes, runs, settings, ticks
from josh_units.store import sources as source_rows
from josh_units.store.connection import open_database, transaction
from josh_units.store.health import Health, health_rows
from josh_units.store.settings import HostSettings, Installed
from josh_units.system import clock, systemctl
from josh_units.system import layout as paths
from josh_units.system.layout import Layout
from josh_units.text.times import stored_time


@dataclass(frozen=True)
class Snapshot:
    now: float
    host: HostSettings
    sources: dict[str, Installed]
    rows: list[Health]  # worst first

    @property
    def clock(self) -> HostClock:
        return HostClock(self.now)

    def next_fire(self, row: Health) -> int | None:
        """The next tick that will run: none in a blackout, or in a pause without an end."""
        source = self.sources[row.source].source
        if not row.timer_armed:
            return None
        if row.schedule_mode == "scheduled":
            return source.next_tick(self.now)
        return source.next_tick(stored_time(row.paused_until)) if row.paused_until else None

    def next_fire_time(self, row: Health) -> str | None:
        schedule, fire = self.sources[row.source].source.schedule, self.next_fire(row)
        return schedule.iso(fire) if schedule and fire else None


def read_health(layout: Layout, *names: str) -> Snapshot:
    """The health of the named sources, or of all."""
    host = settings.read_host(layout)
    named = settings.read_named_sources(layout, names)
    sources = {name: installed for name, installed in named.items() if installed}
    armed = _armed_timers(layout, list(sources))
    with open_database(layout, host.database) as db:
        now = clock.now()
        close_dead_runs(db, layout)
        if modes.pauses_that_are_over(db):
            with transaction(db):
                modes.end_timed_pauses(db)
        _refresh_rows(db, sources, armed, now)
        found = {row.source: row for row in health_rows(db) if row.source in named}
    broken = []
    for name, installed in named.items():
        if installed is None:
            row = found.pop(name, Health(name, "manual", "misconfigured"))
            broken.append(row._replace(state="misconfigured", has_damaged_settings=True))
            sources[name] = Installed(Source(name), host.database)
        elif name not in found:  # it can never run, and must not just vanish from sight
            broken.append(Health(name, installed.source.mode, "misconfigured"))
    return Snapshot(now, host, sources, [*broken, *found.values()])


def _armed_timers(layout: Layout, names: list[str]) -> dict[str, bool]:
    if not systemctl.is_running(layout):
        return {name: unit_exists(layout, paths.timer_unit(name)) for name in names}
    try:
        armed = systemctl.armed_units()
    except JoshUnitsError:
        return {}  # without D-Bus only root can ask; the last health pass has
    return {name: paths.timer_unit(name) in armed for name in names}


def _refresh_rows(
    db: Connection, sources: dict[str, Installed], armed: dict[str, bool], now: float
) -> None:
    """Note armed timers and next ticks. It writes only what differs, so it seldom waits."""
    rows = {name: row for name, row in source_rows.rows(db).items() if name in sources}
    wrong = {n: armed[n] for n, row in rows.items() if n in armed and armed[n] != row.timer_armed}
    counts_from = {
        name: row.mode_changed_at
        for name, row in rows.items()
        if row.schedule_mode == "scheduled" and row.next_due_at is None
    }
    for run in runs.all_running(db):
        # A runner of 0.1 moves the next tick on only when its run ends.
        is_of_0_1 = run.cause is None and run.mode == "incremental" and run.source in rows
        if is_of_0_1 and (rows[run.source].next_due_at or "") <= run.started_at:
            counts_from[run.source] = run.started_at
    next_ticks = {
        name: tick
        for name, since in counts_from.items()
        if (tick := sources[name].source.next_tick(stored_time(since)))
    }
    if wrong or next_ticks:
        with transaction(db):
            source_rows.set_timers_armed(db, wrong)
            for name, tick in next_ticks.items():
                ticks.set_next_due(db, name, tick)
    note_blackouts(db, sources, rows, now)
