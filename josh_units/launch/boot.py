"""The boot pass. systemd replays nothing after a reboot, so this wakes what missed a tick."""

import time
from collections import defaultdict

from josh_units import doorbell, settings
from josh_units import layout as paths
from josh_units.health.observe import close_dead_runs
from josh_units.layout import Layout
from josh_units.runner.admission import WakeUp, admit
from josh_units.settings import Installed
from josh_units.store import modes, ticks
from josh_units.store import sources as source_rows
from josh_units.store.connection import Database, transaction
from josh_units.units import folders, systemctl


def boot_pass(layout: Layout) -> None:
    began = time.monotonic()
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
        time.sleep(max(began + delay - time.monotonic(), 0))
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
    due, now = [], time.time()
    with Database(layout, database) as db:
        close_dead_runs(db, now)
        with transaction(db):
            modes.end_timed_pauses(db)
            for name in sources.keys() & source_rows.rows(db).keys():
                standing = ticks.standing(db, name)
                admission = admit(sources[name], standing, WakeUp(now, now))
                ticks.record_skips(db, name, admission.skips, standing.last_tick)
                if admission.tick:
                    due.append(sources[name])
    return due
