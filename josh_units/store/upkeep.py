"""What the boot pass, the health pass and `install` write to keep the records true."""

from collections.abc import Callable, Collection, Iterable, Mapping
from typing import NamedTuple

from josh_units.host.accounts import own_rights
from josh_units.host.manager import Service
from josh_units.model.run import VANISHED, Cause
from josh_units.model.source import Installed, Source
from josh_units.model.start import QueueEntry
from josh_units.rules.admission import latest_fire
from josh_units.sql.connection import VERSION
from josh_units.store import planned, queue, runs, sources, ticks, verdicts
from josh_units.store.endings import close_all_dead, close_run
from josh_units.store.session import Session
from josh_units.store.writing import store_verdicts, sync_sources, sync_with_settings, writing
from josh_units.text.times import MINUTE, to_utc_text


class Renaming(NamedTuple):
    """What the records say of a source that is to take over another name."""

    is_done: bool
    has_old_history: bool
    has_new_history: bool


def record_boot(db: Session, armed: Collection[Installed]) -> None:
    """Close what the outage has left open, and queue the missed ticks that may still run."""
    with writing(db) as now:
        close_all_dead(db, now)
        for installed in _ours_to_start(db, armed):
            ticks.queue_latest(db, installed, now, woke_at=now)


def queue_at_boot(db: Session, names: Collection[str], claim_boot: Callable[[], bool]) -> None:
    """Queue the @reboot sources, unless this boot is claimed already. Of two askers, one wins."""
    with writing(db) as now:
        with own_rights():
            is_ours = claim_boot()
        db.load(names)
        for name in sorted(one for one in names if is_ours and sources.find(db, one)):
            queue.add(db, QueueEntry(name, Cause.BOOT, now))


def record_pass(
    db: Session,
    installed: Mapping[str, Installed],
    damaged: Collection[str],
    armed: Mapping[str, bool],
    uptime: float,
) -> None:
    """Store what no runner has: dead runs, armed timers, ticks with no fire, and verdicts."""
    with writing(db) as now:
        seen_at = verdicts.last_pass(db)
        # So that each pass finds out whether the database can be written.
        db.sql.upsert("ingestion_last_pass", "id", {"id": 1, "at": to_utc_text(now)})
        close_all_dead(db, now)
        planned.queue_those_due(db, now)  # so that they turn late if no dispatcher starts them
        # That is the last time at which they were as stored.
        sources.set_timers_armed(db, _of_own_timers(armed, installed), seen_at)
        for one in _ours_to_start(db, installed.values()):
            # After a blackout or a run by hand, a source that is not due can have a lost tick.
            if not ticks.has_unclaimed(db, one, now):
                continue
            _record_missed_ticks(db, one, now)
            is_armed = sources.require(db, one.source.name).timer_armed
            # Soon after a boot, catching up is for the boot pass.
            if is_armed and uptime > one.source.startup_delay + MINUTE:
                _catch_up(db, one, now)
        db.touched.update(installed)
        store_verdicts(db, now)
        # A shared source is as healthy as the other hosts keep it.
        verdicts.store_damaged(db, set(damaged) - db.coordinator.other_hosts_of(damaged).keys())
    if db.sql.value("SELECT 1 FROM ingestion_queue UNION SELECT 1 FROM ingestion_planned LIMIT 1"):
        db.to_wake.add(Service.DISPATCHER)
    if any(one.source.watch for one in installed.values()):
        db.to_wake.add(Service.DISPATCHER)  # which scans, so that no mount can hold up an alert


def compare_with_rows(db: Session, wanted: Collection[Source]) -> tuple[set[str], set[str]]:
    """Name those of these sources that are stored as they are, and all that are this host's."""
    fresh, with_rows = sources.with_fresh_copies(db, wanted)
    published = db.coordinator.published_as_is(wanted, with_rows)
    return fresh & published.unchanged, published.declared


def read_renaming(db: Session, old: str, new: str) -> Renaming:
    """Read what bears on a rename. It reads every version of the schema."""
    is_done = db.sql.stored_version() == VERSION and sources.is_renamed(db, old, new)
    return Renaming(is_done, sources.has_history(db, old), sources.has_history(db, new))


def prepare_install(db: Session, wanted: Iterable[Source], to_rearm: Collection[Installed]) -> None:
    """Add the rows that new units need, and skip what a stopped timer fires when it is armed."""
    with writing(db, follows_settings=False) as now:
        sources.add_missing(db, wanted, now)
        db.load([one.source.name for one in to_rearm])
        for installed in (one for one in to_rearm if not one.source.shared):
            ticks.record_unrun(db, installed, now)
        db.coordinator.note_settings_copied()  # or the next writer would take the rows for stale


def rename(db: Session, renames: Iterable[tuple[str, Installed | None, Source]]) -> None:
    """Give each source what is known of its old name, whose lock the caller holds."""
    with writing(db, follows_settings=False) as now:
        for old, installed, source in renames:
            if installed and sources.find(db, old):
                for run in (run for run in runs.running(db, old) if not run.is_watched):
                    close_run(db, run, VANISHED, now)
                ticks.record_unrun(db, installed, now)
            sources.rename(db, old, source, now)
            db.coordinator.rename(old, source.name)
        db.coordinator.note_settings_copied()


def commit_install(
    db: Session,
    wanted: Mapping[str, Installed],
    new_schedules: Mapping[str, Installed | None],
    armed: Mapping[str, bool],
    put_settings_in_place: Callable[[], None],
    *,
    is_refresh: bool,
) -> None:
    """Bring the rows and the settings into force together, so that no writer sees half of either.

    `new_schedules` names the sources whose ticks count from now, each with the settings under
    which its earlier ticks are still to be accounted for.
    """
    with writing(db, follows_settings=False) as now:
        agreed = db.coordinator.agreed_time(now)
        new_schedules = _new_to_all_hosts(db, wanted, new_schedules, is_refresh)
        in_force = db.coordinator.publish(wanted, is_refresh=is_refresh)
        db.load(in_force)
        if missing := [one.source for name, one in wanted.items() if not sources.find(db, name)]:
            sources.add_missing(db, missing, agreed)
            db.load(in_force)
        for name, old in new_schedules.items():
            at = agreed if wanted[name].source.shared else now
            if old:
                ticks.record_unrun(db, old, at)
            # A clock that was set back frees no tick that has run.
            ticks.claim(db, name, max(at, ticks.history(db, name).last_tick))
            sources.set_next_due(db, wanted[name].source, at)
        sync_sources(db, in_force, (), agreed)
        sources.set_timers_armed(db, _of_own_timers(armed, wanted), now)
        with own_rights():
            put_settings_in_place()
        db.coordinator.note_settings_copied()
    if any(one.source.timer for one in wanted.values()):
        db.to_wake.add(Service.HEALTH_PASS)  # which reads the journal


def record_uninstall(db: Session, names: Collection[str], *, leaves: bool) -> None:
    """Store that these timers are gone. If the host `leaves`, it is taken out of any cluster."""
    with writing(db) as now:
        sources.set_timers_armed(db, dict.fromkeys(names, False), now)
        if leaves and db.coordinator.host:
            retire(db, db.coordinator.host)


def retire(db: Session, name: str) -> None:
    """Take a host out of its cluster, with the sources that only it has. Their history stays."""
    with writing(db) as now:
        its_runs = [run for run in runs.all_running(db) if run.host == name]
        its_entries = [entry for entry in queue.all_entries(db) if entry.host == name]
        db.load([*(run.source for run in its_runs), *(entry.source for entry in its_entries)])
        for run in its_runs:
            close_run(db, run, VANISHED._replace(error=f"{name} was retired"), now)
        for entry in its_entries:
            queue.remove(db, entry.source, entry.cause)
        db.cluster.published.withdraw(name)
        db.cluster.membership.mark_retired(name)
        sync_with_settings(db, db.coordinator.agreed_time(now))


def _of_own_timers(armed: Mapping[str, bool], known: Mapping[str, Installed]) -> dict[str, bool]:
    """Leave out the watched timers, which have no unit of ours to be armed."""
    return {n: one for n, one in armed.items() if not (n in known and known[n].source.timer)}


def _new_to_all_hosts(
    db: Session,
    wanted: Mapping[str, Installed],
    new_schedules: Mapping[str, Installed | None],
    is_refresh: bool,
) -> dict[str, Installed | None]:
    """The schedule of a source that other hosts declare too is new only if it is so to them."""
    found = dict(new_schedules)
    shared = db.coordinator.other_hosts_of().keys() & wanted.keys()
    for name, before in db.coordinator.settings_of(shared).items():
        if is_refresh or (before and before.source.ticks_like(wanted[name].source)):
            found.pop(name, None)
        else:
            found[name] = before
    return found


def _ours_to_start(db: Session, installed: Collection[Installed]) -> list[Installed]:
    """Pick those that have a row, and that nothing keeps this host from starting."""
    db.load([one.source.name for one in installed])
    obstacles = db.coordinator.obstacles([one.source for one in installed])
    return [
        db.coordinator.with_shared_ticks(one)
        for one in installed
        if one.source.name not in obstacles and sources.find(db, one.source.name)
    ]


def _record_missed_ticks(db: Session, installed: Installed, now: float) -> None:
    """Give up on the ticks that no fire could still run, the boot pass included."""
    source, schedule = installed.source, installed.source.timer_schedule
    until = now - source.randomized_delay - source.grace - source.startup_delay - MINUTE
    if schedule and source.catch_up:
        latest = schedule.latest(now)
        if not (source.blackout and source.blackout.covers(latest)):
            until = min(until, latest - 1)  # it may still be caught up
    ticks.record_unrun(db, installed, until)


def _catch_up(db: Session, installed: Installed, now: float) -> None:
    """Queue a tick whose fire is over and has left no record, as on a full disk."""
    source, schedule = installed.source, installed.source.timer_schedule
    if not (source.catch_up and schedule):
        return
    has_fired = now > latest_fire(source, schedule.latest(now))
    is_running = any(run.is_regular for run in runs.running(db, source.name))
    if has_fired and not is_running:
        ticks.queue_latest(db, installed, now)
