"""Putting skipped ticks on record and in the journal."""

from sqlite3 import Connection

from josh_units.runner.journal import NOTICE, WARNING, Journal
from josh_units.starts.admission import Admission, Fire, admit, unrun_ticks
from josh_units.store import modes, runs, ticks
from josh_units.store.settings import Installed
from josh_units.store.ticks import Skip
from josh_units.text.times import to_utc_text

SKIP_CAUSES = {
    "lock_held": "another run held the lock (LockHeld)",
    "missed": "nothing woke the runner within the grace",
    "paused": "the source was paused",
    "blocked": "blocked by a dependency",
}


def account(db: Connection, installed: Installed, wake: Fire) -> Admission:
    """Within a transaction: decide, and record the skips. The tick to run is not yet claimed."""
    name = installed.source.name
    modes.end_timed_pauses(db, name)
    standing = ticks.standing(db, name)
    admission = admit(installed, standing, wake)
    ticks.record_skips(db, name, admission.skips, standing.last_tick)
    return admission


def account_up_to(db: Connection, installed: Installed, until: float) -> None:
    """Within a transaction: give up on the ticks so far that have neither a run nor a skip."""
    name, schedule = installed.source.name, installed.source.timer_schedule
    if schedule:
        standing = ticks.standing(db, name)
        if runs.running(db, name) or name in ticks.waiting_processes(db):
            standing = standing._replace(busy_until=until + 1)
        skips = unrun_ticks(schedule, standing, max(standing.last_tick, installed.since), until)
        ticks.record_skips(db, name, skips, standing.last_tick)


def announce(journal: Journal, skips: list[Skip]) -> None:
    for skip in skips:
        which = f"the tick of {to_utc_text(skip.first)}"
        if skip.ticks > 1:
            which = f"{skip.ticks} ticks from {to_utc_text(skip.first)} to {to_utc_text(skip.last)}"
        text = f"Skipped {which}: {SKIP_CAUSES[skip.reason]}"
        level = NOTICE if skip.reason == "paused" else WARNING
        journal.say(f"{text}: {skip.detail}" if skip.detail else text, level)
