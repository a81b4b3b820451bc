"""`ExecStopPost=`: what only systemd saw. flock found the lock held, or the runner was killed."""

import os
from sqlite3 import Connection

from josh_units.runner.journal import ERROR, WARNING, Journal
from josh_units.starts.admission import Fire
from josh_units.starts.request import is_tick
from josh_units.starts.skips import account, announce
from josh_units.store import runs, ticks
from josh_units.store.connection import transaction
from josh_units.store.settings import Installed
from josh_units.system import clock, doorbell
from josh_units.system.layout import HEALTH_BELL, Layout
from josh_units.system.processes import has_ended

_OUT_OF_MEMORY = "killed for want of memory (oom-kill)"


def record_held_lock(
    db: Connection, installed: Installed, instance: str | None, journal: Journal
) -> None:
    now, skips = clock.now(), []
    if is_tick(instance):
        with transaction(db):
            skips = account(db, installed, Fire(now, now, lock_held=True)).skips
    announce(journal, skips)
    journal.say(f"LockHeld: {holder(db, installed.source.name)}", WARNING)


def holder(db: Connection, name: str) -> str:
    for run in runs.running(db, name):
        if not has_ended(run["process"]):
            who = run["actor"] or run["triggered_by"]
            which = f"run {run['id']} ({run['mode']}, by {who})"
            return f"{which} has held the lock since {run['started_at']}"
    if name in ticks.waiting_processes(db):
        return "a run that waits for its dependencies holds the lock"
    return "another process holds the lock"


def close_dead_run(
    db: Connection, layout: Layout, name: str, instance: str | None, journal: Journal
) -> None:
    result, status = os.environ.get("SERVICE_RESULT"), os.environ.get("EXIT_STATUS")
    cause = f"the runner ended before it could close the run ({result}: {status})"
    with transaction(db):
        if has_ended(waiting := ticks.waiting_processes(db).get(name)):
            ticks.abandon_wait(db, name, waiting)
        # The lock is free by now, so the newest run may already be another unit's.
        for run in runs.recent(db, name, 5):
            if run["invocation_id"] != os.environ.get("INVOCATION_ID", ""):
                continue
            if run["status"] == "running" or run["error"] == runs.RUNNER_VANISHED:
                runs.interrupt(db, run["id"], cause, clock.now())
                journal.say(f"Run {run['id']} was interrupted: {cause}", ERROR)
                if instance is None:
                    ticks.set_busy_until(db, name, clock.now())
            if result == "oom-kill" and run["status"] != "success":
                runs.set_error(db, run["id"], _OUT_OF_MEMORY)
    doorbell.ring(layout.at(HEALTH_BELL))
