"""What the boot pass, the health pass and `install` write to keep the records true."""

from collections.abc import Callable, Collection, Iterable, Mapping

from josh_units.host.accounts import own_rights
from josh_units.model.run import VANISHED
from josh_units.model.source import Installed, Source
from josh_units.model.start import Entry
from josh_units.records import catalog, claims, hosts, planned, queue, runs, sources, verdicts
from josh_units.records.endings import close_run, close_the_dead
from josh_units.records.engine import Records
from josh_units.records.writing import (
    bring_into_step,
    follow_what_is_in_force,
    note_revision,
    store_verdicts,
    writing,
)
from josh_units.rules.admission import latest_fire
from josh_units.text.times import MINUTE, stored_time, to_utc_text


def note_boot(db: Records, armed: Iterable[Installed]) -> None:
    """Close what the outage has left open, and queue the missed ticks that may still run."""
    with writing(db) as now:
        close_the_dead(db, now)
        known = sources.names(db)
        for installed in _ours_to_start(db, (one for one in armed if one.source.name in known)):
            claims.queue_latest(db, installed, now, woke_at=now)


def queue_at_boot(db: Records, names: Iterable[str], claim_boot: Callable[[], bool]) -> None:
    """Queue the @reboot sources, unless this boot is claimed already. Of two askers, one wins."""
    with writing(db) as now:
        with own_rights():
            is_ours = claim_boot()
        for name in sorted(sources.names(db).intersection(names)) if is_ours else ():
            queue.add(db, Entry(name, "boot", now))


def note_pass(
    db: Records,
    installed: Mapping[str, Installed],
    damaged: Iterable[str],
    armed: Mapping[str, bool],
    uptime: float,
) -> None:
    """Write down what no runner has: dead runs, armed timers, ticks with no fire, and verdicts."""
    with writing(db) as now:
        # So that each pass finds out whether the database can be written.
        db.upsert("ingestion_last_pass", "id", {"id": 1, "at": to_utc_text(now)})
        close_the_dead(db, now)
        planned.queue_those_due(db, now)  # so that they turn late if no dispatcher starts them
        sources.set_timers_armed(db, armed, now)
        for one in _ours_to_start(db, installed.values()):
            row = sources.find(db, one.source.name)
            is_due = row is not None and stored_time(row.next_due_at) < now
            # A tick in a blackout is never due, and its fire can be lost all the same.
            if row and (is_due or one.source.blackout):
                _record_missed_ticks(db, one, now)
            # Soon after a boot, catching up is for the boot pass.
            if row and is_due and row.timer_armed and uptime > one.source.startup_delay + MINUTE:
                _catch_up(db, one, now)
        db.touched.update(installed)
        store_verdicts(db, now)
        # A shared source is as healthy as the other hosts keep it.
        verdicts.store_damaged(db, (name for name in damaged if len(catalog.members(db, name)) < 2))


def prepare_install(db: Records, wanted: Iterable[Source], to_rearm: Iterable[Installed]) -> None:
    """Add the rows that new units need, and skip what a stopped timer fires when it is armed."""
    with writing(db, follows_settings=False) as now:
        sources.add_missing(db, wanted, now)
        for installed in (one for one in to_rearm if not one.source.shared):
            claims.record_unrun(db, installed, now)
        note_revision(db)  # or the next writer would take the new rows for stale ones


def rename(db: Records, renames: Iterable[tuple[str, Installed | None, Source]]) -> None:
    """Give each source what is known of its old name, whose lock the caller holds."""
    with writing(db, follows_settings=False) as now:
        for old, installed, source in renames:
            if installed and sources.find(db, old):
                for run in runs.running(db, old):
                    close_run(db, run, VANISHED, now)
                claims.record_unrun(db, installed, now)
            sources.rename(db, old, source, now)
            if db.host:
                catalog.rename(db, old, source.name)
        note_revision(db)


def commit_install(
    db: Records,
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
        if db.host:
            new_schedules = _publish(db, wanted, new_schedules, now, is_refresh)
        for name, old in new_schedules.items():
            at = hosts.agreed_time(db, now) if wanted[name].source.shared else now
            if old:
                claims.record_unrun(db, old, at)
            # A clock that was set back frees no tick that has run.
            claims.claim(db, name, max(at, claims.history(db, name).last_tick))
            sources.set_next_due(db, wanted[name].source, at)
        if db.host:
            follow_what_is_in_force(db, hosts.agreed_time(db, now))
        else:
            bring_into_step(db, {name: one.source for name, one in wanted.items()}, (), now)
        sources.set_timers_armed(db, armed, now)
        with own_rights():
            put_settings_in_place()
        note_revision(db)


def _publish(
    db: Records,
    wanted: Mapping[str, Installed],
    new_schedules: Mapping[str, Installed | None],
    now: float,
    is_refresh: bool,
) -> dict[str, Installed | None]:
    """Give the new schedules. That of a shared source is new only if it is so to the cluster."""
    before, found = catalog.published(db), dict(new_schedules)
    elsewhere = {one.source for one in catalog.members(db) if one.host != db.host}
    catalog.publish(db, wanted, is_refresh=is_refresh)
    sources.add_missing(db, (one.source for one in wanted.values()), hosts.agreed_time(db, now))
    for name in elsewhere & wanted.keys() & before.keys():
        if is_refresh or before[name].source.ticks_like(wanted[name].source):
            found.pop(name, None)
        else:
            found[name] = before[name]
    return found


def retire(db: Records, name: str) -> None:
    """Take a host out of its cluster, with the sources that only it has. Their history stays."""
    with writing(db) as now:
        for run in (one for one in runs.all_running(db) if one.host == name):
            close_run(db, run, VANISHED._replace(error=f"{name} was retired"), now)
        for entry in (one for one in queue.entries(db) if one.host == name):
            queue.remove(db, entry.source, entry.cause)
        catalog.withdraw(db, name)
        hosts.mark_retired(db, name)
        follow_what_is_in_force(db, hosts.agreed_time(db, now))


def note_disarmed(db: Records, names: Collection[str]) -> None:
    with writing(db) as now:
        sources.set_timers_armed(db, dict.fromkeys(names, False), now)


def _ours_to_start(db: Records, installed: Iterable[Installed]) -> list[Installed]:
    ours = (one for one in installed if not catalog.obstacle(db, one.source))
    return [catalog.counted_for_all(db, one) for one in ours]


def _record_missed_ticks(db: Records, installed: Installed, now: float) -> None:
    """Give up on the ticks that no fire could still run, the boot pass included."""
    source, schedule = installed.source, installed.source.timer_schedule
    until = now - source.randomized_delay - source.grace - source.startup_delay - MINUTE
    if schedule and source.catch_up:
        latest = schedule.latest(now)
        if not (source.blackout and source.blackout.covers(latest)):
            until = min(until, latest - 1)  # it may still be caught up
    claims.record_unrun(db, installed, until)


def _catch_up(db: Records, installed: Installed, now: float) -> None:
    """Queue a tick whose fire is over and has left no record, as on a full disk."""
    source, schedule = installed.source, installed.source.timer_schedule
    has_fired = schedule and now > latest_fire(source, schedule.latest(now))
    is_running = any(run.mode == "incremental" for run in runs.running(db, source.name))
    if has_fired and source.catch_up and not is_running:
        claims.queue_latest(db, installed, now)
