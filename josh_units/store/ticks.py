"""Accounting for ticks: claiming them, queueing them and skipping them, within a transaction."""

from josh_units.host.unrecorded import why_unrecorded
from josh_units.model.run import Cause
from josh_units.model.source import Installed, Source
from josh_units.model.start import QueueEntry, Skip, SkipReason
from josh_units.rules.admission import (
    Admission,
    TickHistory,
    admit_tick,
    unrun_ticks,
    why_overtaken,
)
from josh_units.rules.gates import missing_success
from josh_units.store import queue, ranges, runs, sources
from josh_units.store.session import Session
from josh_units.store.state import SKIP_COLUMNS, parse_skip
from josh_units.text.times import stored_time, to_utc_text

_STARTS: dict[Cause, str] = {
    Cause.TRIGGER: "a trigger",
    Cause.RETRY: "a retry",
    Cause.AFTER: "a chained run",
    Cause.WINDOW: "a window of a backfill",
    Cause.MANUAL: "a run by hand",
    Cause.BOOT: "the run at boot",
    Cause.FILES: "a run for new files",
    Cause.DOWNSTREAM: "a run of --downstream",
}


def history(db: Session, name: str) -> TickHistory:
    """Return what the source's row says of its past ticks."""
    return TickHistory.of(sources.require(db, name))


def has_unclaimed(db: Session, installed: Installed, now: float) -> bool:
    """Whether a tick has come that is not yet a run, a skip or in the queue."""
    settled = history(db, installed.source.name).settled_until(installed)
    schedule = installed.source.timer_schedule
    return schedule is not None and settled < now and schedule.next_after(settled) <= now


def claim(db: Session, name: str, tick: float) -> None:
    """Mark the ticks up to this one as taken care of, so that no fire takes them again."""
    sources.set_time(db, name, "last_tick_at", tick)


def admit_latest(
    db: Session, installed: Installed, fired_at: float, now: float, *, lock_held: bool = False
) -> Admission:
    """Record the skips up to now. The tick to run, if any, is claimed in place of a queued one."""
    source, before = installed.source, history(db, installed.source.name)
    skips, tick = admit_tick(installed, before, fired_at, now, lock_held=lock_held)
    skips = _record(db, source, skips, before.last_tick, fired_at)
    if tick:
        skips += _give_up_queued(db, source, now)
        claim(db, source.name, tick)
    return Admission(skips, tick)


def queue_latest(
    db: Session, installed: Installed, now: float, woke_at: float | None = None
) -> None:
    """Queue the latest tick for which no fire will come, if it may still run."""
    source, earlier = installed.source, queue.find(db, installed.source.name, Cause.TICK)
    if (tick := admit_latest(db, installed, now, now).tick) is None:
        return
    if queue.find(db, source.name, Cause.TICK):
        skip_claimed(db, source, tick, now, "lock_held")
    else:
        since = earlier.queued_at if earlier else now
        queue.add(
            db, QueueEntry(source.name, Cause.TICK, since, scheduled_for=tick, woke_at=woke_at)
        )


def record_unrun(
    db: Session, installed: Installed, until: float, why_missed: str | None = None
) -> list[Skip]:
    """Give up on the ticks up to `until` that have neither a run nor a skip."""
    name = installed.source.name
    if installed.source.timer_schedule is None:
        return []
    before = history(db, name)
    for run in runs.running(db, name):
        since = stored_time(run.scheduled_for or run.started_at)
        before = before._replace(busy_since=since, busy_until=until + 1)
    skips = unrun_ticks(installed.source, before, before.settled_until(installed), until)
    skips = [one._replace(detail=why_missed) if one.reason == "missed" else one for one in skips]
    return _record(db, installed.source, skips, before.last_tick)


def skip_claimed(
    db: Session,
    source: Source,
    tick: int,
    now: float,
    reason: SkipReason,
    detail: str | None = None,
    *,
    was_queued: bool = False,
) -> Skip:
    """Record that a tick which was admitted will not run after all."""
    skip = Skip(tick, tick, 1, reason, detail)
    follows = source.schedule.latest(tick - 1) if source.schedule else 0
    add_skip(db, source.name, skip, follows)
    allowed = source.max_overrun if was_queued else source.randomized_delay + source.grace
    # It would have run but for the blackout, which must neither make it late nor clear it.
    if reason == "blackout" and (allowed is None or now <= tick + allowed):
        row = sources.find(db, source.name)
        if row and stored_time(row.next_due_at) == tick:
            sources.set_next_due(db, source, now)
    return skip


def skip_start(
    db: Session,
    name: str,
    cause: Cause,
    now: float,
    reason: SkipReason,
    detail: str | None = None,
) -> Skip:
    """Record that a start which is no tick will not run."""
    skip = Skip(int(now), int(now), 0, reason, "; ".join(filter(None, [_STARTS[cause], detail])))
    # The row keeps the milliseconds, by which a deadline tells what came before the skip.
    _insert(db, name, skip, now, now)
    return skip


def call_off(db: Session, source: Source, entry: QueueEntry, now: float, when: str) -> None:
    """Take an entry out of the queue. A tick becomes a skip that says what it was waiting for."""
    queue.remove(db, source.name, entry.cause)
    if entry.range_of:
        ranges.give_up(db, entry, now)
    if entry.cause != Cause.TICK or not entry.tick:
        return
    if entry.held_by in ("dependency", "stale"):
        skip_claimed(
            db, source, entry.tick, now, "blocked", f"gave up waiting for {entry.held_detail}"
        )
    else:
        what = f"pool {entry.held_detail}" if entry.held_by == "pool" else "its turn"
        skip_claimed(db, source, entry.tick, now, "lock_held", f"waiting for {what} when {when}")


def skip_of(db: Session, name: str, tick: int) -> Skip | None:
    """Read the stretch that holds this tick, if it was skipped."""
    query = f"""SELECT {", ".join(SKIP_COLUMNS)} FROM ingestion_skips WHERE source = ? AND count > 0
                AND ? BETWEEN scheduled_for AND last_scheduled_for ORDER BY id DESC LIMIT 1"""
    return next(map(parse_skip, db.sql.query(query, [name, to_utc_text(tick)])), None)


def _give_up_queued(db: Session, source: Source, now: float) -> list[Skip]:
    """Skip the queued tick, because a later one has come. One that waits its turn stays."""
    entry = queue.find(db, source.name, Cause.TICK)
    if entry is None or entry.held_by in ("pool", "dependency"):
        return []
    queue.remove(db, source.name, Cause.TICK)
    if entry.held_by == "stale" and entry.tick:
        why = missing_success(source, entry.held_detail)
        return [skip_claimed(db, source, entry.tick, now, "blocked", why)]
    # One that nothing of ours has held was queued because its own fire never came.
    is_held = entry.held_by in ("lock", "fault") or (entry.held_at and not entry.woke_at)
    reason: SkipReason = "lock_held" if is_held else "missed"
    return [skip_claimed(db, source, entry.tick, now, reason)] if entry.tick else []


def _record(
    db: Session, source: Source, skips: list[Skip], last_tick: float, fired_at: float = 0
) -> list[Skip]:
    """Add the skips that follow `last_tick`, and claim their ticks."""
    name, recorded = source.name, []
    for skip in skips:
        if skip.reason == "missed" and source.schedule and not skip.detail:
            until = source.schedule.next_after(skip.last)
            why = why_unrecorded(db.scope, name, skip.first, until)
            skip = skip._replace(detail=why or why_overtaken(source, skip.first, fired_at))
        add_skip(db, name, skip, follows=last_tick)
        recorded.append(skip)
        last_tick = skip.last
    if skips:
        claim(db, name, last_tick)
    return recorded


def add_skip(db: Session, name: str, skip: Skip, follows: float) -> None:
    """Add a row, or lengthen the last one if it ends at `follows` and has the same reason."""
    state = db.state(name)
    before = state.last_skip
    if before and (before.last, before.reason, before.detail or None) == (
        follows,
        skip.reason,
        skip.detail or None,
    ):
        db.sql.write(
            """UPDATE ingestion_skips SET last_scheduled_for = ?, count = count + ?
               WHERE id = (SELECT max(id) FROM ingestion_skips WHERE source = ?)""",
            [to_utc_text(skip.last), skip.ticks, name],
        )
        state.last_skip = before._replace(last=skip.last, ticks=before.ticks + skip.ticks)
        db.touched.add(name)
    else:
        _insert(db, name, skip, skip.first, skip.last)


def _insert(db: Session, name: str, skip: Skip, first: float, last: float) -> None:
    state = db.state(name)
    db.sql.write(
        f"INSERT INTO ingestion_skips (source, {', '.join(SKIP_COLUMNS)}) "
        "VALUES (?, ?, ?, ?, ?, ?)",
        [name, to_utc_text(first), to_utc_text(last), skip.ticks, skip.reason, skip.detail],
    )
    state.last_skip = skip
    db.touched.add(name)
