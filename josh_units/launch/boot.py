"""The boot pass. systemd replays nothing after a reboot, so this fires what missed a tick."""

from josh_units.install import folders
from josh_units.source import Source
from josh_units.starts.admission import Fire
from josh_units.starts.dead_runs import close_dead_runs
from josh_units.starts.skips import record_skips
from josh_units.store import queue, settings
from josh_units.store import sources as source_rows
from josh_units.store.connection import open_database, transaction
from josh_units.store.settings import Installed
from josh_units.system import clock, doorbell, systemctl
from josh_units.system import layout as paths
from josh_units.system.layout import Layout

_HEAD_START = 30  # of a tick that will run, over its source's retry or window


def boot_pass(layout: Layout) -> None:
    began = clock.monotonic()
    host, sources = settings.read_host(layout), settings.read_sources(layout, skip_damaged=True)
    # Locks may lie on a tmpfs, and in an image all is still root's. A database is never made.
    faults = folders.faults(layout, host, [entry.source for entry in sources.values()])
    folders.mend(
        layout, [f for f in faults if not (f.is_missing and f.entry.path == host.database)]
    )
    due = _record_missed_ticks(layout, host.database, sources)
    doorbell.ring(layout.at(paths.TRIGGER_BELL))
    for delay in sorted({source.startup_delay for source in due}):
        clock.sleep(max(began + delay - clock.monotonic(), 0))
        armed = systemctl.armed_units()
        for source in due:
            if source.startup_delay == delay and paths.timer_unit(source.name) in armed:
                unit = paths.instance_unit(source.name, paths.BOOT_INSTANCE)
                systemctl.attempt("start", "--no-block", unit)
    doorbell.ring(layout.at(paths.HEALTH_BELL))


def _record_missed_ticks(
    layout: Layout, database: str, sources: dict[str, Installed]
) -> list[Source]:
    """Give the sources whose latest tick may still run."""
    with open_database(layout, database) as db:
        close_dead_runs(db, layout)
        with transaction(db):
            now = clock.now()
            due = [
                sources[name].source
                for name in sorted(sources.keys() & source_rows.rows(db).keys())
                if record_skips(db, sources[name], Fire(now, now)).tick
            ]
            for source in due:
                queue.put_off(db, source.name, now + source.startup_delay + _HEAD_START)
    return due
