"""What each health pass tidies: ticks that had no fire, the queue, and old history."""

from josh_units.health.snapshot import Snapshot
from josh_units.starts.queued_ticks import queue_lost_tick
from josh_units.starts.skips import record_missed_ticks
from josh_units.store import queue, retention
from josh_units.store.connection import open_database, transaction
from josh_units.system import clock, doorbell, systemctl
from josh_units.system.layout import TRIGGER_BELL, Layout
from josh_units.system.processes import seconds_since_boot
from josh_units.text.times import MINUTE, stored_time


def keep_house(layout: Layout, snapshot: Snapshot) -> None:
    uptime = seconds_since_boot() if systemctl.is_running(layout) else 0
    with open_database(layout, snapshot.host.database) as db:
        for row in snapshot.rows:
            installed = snapshot.sources[row.source]
            is_due = stored_time(row.next_due_at) < snapshot.now
            # A tick in a blackout is never due, and its fire can be lost all the same.
            if not (row.mode_changed_at and (is_due or installed.source.blackout)):
                continue
            with transaction(db):
                record_missed_ticks(db, installed, clock.now())
                # Soon after a boot, catching up is for the boot pass.
                is_booted = uptime > installed.source.startup_delay + MINUTE
                if is_due and row.timer_armed and is_booted:
                    queue_lost_tick(db, installed, clock.now())
        if not queue.is_empty(db):
            doorbell.ring(layout.at(TRIGGER_BELL))
        if snapshot.host.retention:
            retention.prune(db, snapshot.now - snapshot.host.retention)
