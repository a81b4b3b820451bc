"""The boot pass. systemd replays nothing after a reboot, so this wakes what missed a tick."""

from collections import defaultdict

from josh_units.health.snapshot import close_dead_runs
from josh_units.install import folders
from josh_units.starts.admission import Fire, admit
from josh_units.store import modes, settings, ticks
from josh_units.store import sources as source_rows
from josh_units.store.connection import open_database, transaction
from josh_units.store.settings import Installed
from josh_units.system import clock, doorbell, systemctl
from josh_units.system import layout as paths
from josh_units.system.layout import Layout


def boot_pass(layout: Layout) -> None:
    began = clock.monotonic()
    host, sources = settings.read_host(layout), settings.read_sources(layout)
    # Locks may lie on a tmpfs, and in an image all is still root's. A database is never made.
    faults = folders.faults(layout, host, [entry.source for entry in sources.values()])
    folders.mend(
        layout, [f for f in faults if not (f.is_missing and f.entry.path == host.database)]
    )
    by_delay: dict[int, list[Installed]] = defaultdict(list)
    for installed in _with_tick_to_run(layout, host.database, sources):
        by_delay[installed.source.startup_delay].append(installed)
    doorbell.ring(paths.TRIGGER_BELL)
    for delay, due in sorted(by_delay.items()):
        clock.sleep(max(began + delay - clock.monotonic(), 0))
        armed = systemctl.armed_units()
        for name in (installed.source.name for installed in due):
            if paths.timer_unit(name) in armed:
                unit = paths.instance_unit(name, paths.BOOT_INSTANCE)
                systemctl.attempt("start", "--no-block", unit)
    doorbell.ring(paths.HEALTH_BELL)


def _with_tick_to_run(
    layout: Layout, database: str, sources: dict[str, Installed]
) -> list[Installed]:
    """The others' missed ticks are recorded here and now."""
    due, now = [], clock.now()
    with open_database(layout, database) as db:
        close_dead_runs(db, now)
        with transaction(db):
            modes.end_timed_pauses(db)
            for name in sources.keys() & source_rows.rows(db).keys():
                standing = ticks.standing(db, name)
                admission = admit(sources[name], standing, Fire(now, now))
                ticks.record_skips(db, name, admission.skips, standing.last_tick)
                if admission.tick:
                    due.append(sources[name])
    return due
