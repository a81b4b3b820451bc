"""Whether a source is up to date at the deadlines of its `ready_by`, and who is at fault if not."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping, Sequence
from math import inf
from statistics import median
from typing import NamedTuple

from josh_units.model.health import DEADLINES_ON_RECORD, Readiness, SourceRow
from josh_units.model.run import Cause, Run
from josh_units.model.source import Source
from josh_units.model.start import QueueEntry
from josh_units.rules.gates import UNDER_WAY
from josh_units.rules.retries import retry_time
from josh_units.schedule.blackout import HORIZON
from josh_units.schedule.ticks import Schedule
from josh_units.schedule.zones import local_time
from josh_units.text.times import MINUTE, rough_wait, stored_time

# A warning that is due later than this before its deadline would only double the alert of the miss.
_LEAST_NOTICE = 10
_LONGEST_WAIT_FOR_JOURNAL = 15 * MINUTE  # of a timer upstream, whose host may be down
_WAITS = {"pool": "waits for its pool", "blackout": "is in a blackout", "fault": "cannot start"}


class Deadline(NamedTuple):
    """One deadline of a source, and what became of it."""

    due_at: float
    tick_at: float | None = None  # the latest tick that it had to cover, if there was one
    ready_at: float | None = None  # when the source became up to date for it
    at_fault: str | None = None  # set once it has been missed

    @property
    def is_met(self) -> bool:
        return self.ready_at is not None and self.ready_at <= self.due_at


class Success(NamedTuple):
    """A run that has brought its source up to date."""

    id: int
    started_at: float
    finished_at: float
    is_by_hand: bool = False  # or by a trigger


class Stage(NamedTuple):
    """What the records say of one source on the way to a deadline."""

    source: Source
    row: SourceRow
    successes: tuple[Success, ...] = ()  # the last few
    skipped_at: tuple[float, ...] = ()  # its last few skips for want of new data
    running: Run | None = None  # an incremental run
    queue: tuple[QueueEntry, ...] = ()  # its incremental starts
    has_failed: bool = False
    stale_inputs: tuple[str, ...] = ()

    @property
    def is_paused(self) -> bool:
        return self.row.schedule_mode == "paused"

    @property
    def is_busy(self) -> bool:
        return bool(self.running or self.queue) and not self.is_paused

    def is_in_the_way_at(self, moment: float) -> bool:
        """Whether it has work from before then that a source which depends on it waits for."""
        since = [entry.queued_at for entry in self.queue if entry.held_by in UNDER_WAY]
        since += [stored_time(self.running.started_at)] if self.running else []
        return any(at < moment for at in since)

    @property
    def usual_seconds(self) -> float:
        """The median length of its last successes, or 0 if it has had none."""
        lengths = [max(run.finished_at - run.started_at, 0) for run in self.successes]
        return median(lengths) if lengths else 0

    @property
    def retry(self) -> tuple[int, float] | None:
        """The number and the time of the attempt that is waiting, if one is."""
        entry = next((entry for entry in self.queue if entry.cause == Cause.RETRY), None)
        due = entry and retry_time(self.source, entry)
        return (entry.attempt, due) if entry and due else None

    def earliest_start(self, moment: float) -> float:
        """Return that moment, or the time of the attempt that is waiting if that is later."""
        retry = self.retry
        return max(moment, retry[1]) if retry else moment


class _Need(NamedTuple):
    """What a run must begin after, to bring its source up to date for one deadline."""

    tick: int | None  # the latest before the deadline, its own or one upstream
    own_tick: int | None
    # Since when all ticking sources upstream are up to date: None if one is not, 0 with none.
    fed_at: float | None
    fed_by_run: int  # the last to begin among the runs that `fed_at` rests on
    clock_tolerance: float

    def is_covered_by(self, run_id: int, started_at: float, is_by_hand: bool) -> bool:
        """Whether that run meets the need, if it succeeds."""
        if is_by_hand:  # whoever starts it vouches for its inputs
            return started_at >= (self.tick or 0)
        if self.fed_at is None:
            return False
        # Clocks may differ, but the ids tell which of two runs began first.
        leeway = self.clock_tolerance if run_id > self.fed_by_run else 0
        return started_at >= max(self.own_tick or 0, self.fed_at - leeway)

    def met(self, stage: Stage) -> tuple[float | None, int]:
        """Return when a success or a skip for want of new data first met it, and by which run."""
        runs = stage.successes
        covering = [r for r in runs if self.is_covered_by(r.id, r.started_at, r.is_by_hand)]
        ends = [run.finished_at for run in covering]
        run_id = min((run.id for run in covering), default=self.fed_by_run)
        since = self.fed_at - self.clock_tolerance if self.fed_at else inf
        if skipped_at := min((at for at in stage.skipped_at if at >= since), default=None):
            run_id = self.fed_by_run
            if self.own_tick:  # a skip does not stand in for the run of its own tick
                own = (run for run in runs if run.started_at >= self.own_tick)
                ends += (max(run.finished_at, skipped_at) for run in own)
            else:
                ends.append(skipped_at)
        return min(ends, default=None) if self.tick else None, run_id


class _Outlook(NamedTuple):
    """How one source stands for one deadline, together with all that is upstream of it."""

    tick: int | None = None  # the latest before the deadline, its own or one upstream
    ready_at: float | None = None  # since when it has covered every such tick
    ready_by_run: int = 0  # the last to begin among the runs that `ready_at` rests on
    expected_at: float = 0  # when it would end, if all that is left took its usual time
    not_begun: float = 0  # the seconds of that work which begin no sooner than now
    resumed_at: float = 0  # the end of the latest pause, its own or one upstream
    is_broken: bool = False  # it has failed, or one that it comes after has, near or far
    waits_for: str | None = None  # the input that must go first, and has the most left to do


class Judge:
    """Judges deadlines at one moment. `stages` holds their sources and all that is upstream.

    Times that two hosts have written may differ by `clock_tolerance` and still be the same.
    """

    def __init__(self, stages: Mapping[str, Stage], now: float, clock_tolerance: float = 0) -> None:
        self._stages, self._now, self._tolerance = stages, now, clock_tolerance
        self._outlooks: dict[float, dict[str, _Outlook]] = {}  # by deadline, then by source

    def deadlines(self, name: str, stored: Sequence[Deadline]) -> list[Deadline]:
        """Bring the source's last deadlines up to date. The next one is added, unless it is paused.

        Both lists are oldest first.
        """
        stage, now = self._stages[name], self._now
        known = {one.due_at: one for one in stored if not _is_paused_at(stage.row, one.due_at)}
        passed = [due for due in known if due <= now]
        if stage.is_paused or (schedule := stage.source.ready_by) is None:
            # The pause may be the first to see that the last one has passed.
            kept = (known[due] for due in passed)
            kept = (one for one in kept if one.at_fault or not _is_blacked_out(stage.source, one))
            return [self._with_blame(name, one) for one in kept]
        # The next one is always stored, so any before it that has no row was not to be judged.
        since = _judged_since(stage.row)
        passed += _last_deadlines(schedule, max([since, *known]), now)
        found: list[Deadline] = []
        for due in [*passed, schedule.next_after(now)]:
            deadline = known.get(due, Deadline(due))
            # The last row was stored ahead of its time. A miss is final once another has passed.
            is_settled = deadline.ready_at and (due < max(known) or due <= since)
            if due <= now and (is_settled or (deadline.at_fault and due < passed[-1])):
                found.append(deadline)
                continue
            judged = self._judge(name, deadline, found[-1] if found else None)
            if due > now or deadline.at_fault or not _is_blacked_out(stage.source, judged):
                found.append(judged)
        return found

    def readiness(self, name: str, deadlines: Sequence[Deadline]) -> Readiness:
        """Sum up what `deadlines` has returned, and say whether the next one is out of reach."""
        stage, now = self._stages[name], self._now
        passed = [one for one in deadlines if one.due_at <= now][-DEADLINES_ON_RECORD:]
        miss = next((one for one in reversed(passed) if not one.is_met), None)
        record = Readiness(
            missed_at=miss.due_at if miss else None,
            at_fault=miss.at_fault if miss else None,
            met=sum(one.is_met for one in passed),
            judged=len(passed),
        )
        if stage.is_paused or (schedule := stage.source.ready_by) is None:
            return record
        due = schedule.next_after(now)
        record = record._replace(next_at=due, review_at=due + 1)
        if late_since := _late_since(passed, _judged_since(stage.row)):
            return record._replace(late_at=late_since)
        unmet = (one for one in deadlines if one.due_at == due and one.ready_at is None)
        if all(_is_blacked_out(stage.source, one) for one in unmet):
            return record
        outlook, record = self._outlook(name, due), record._replace(late_at=due)
        if outlook.expected_at > due:
            return record._replace(at_risk=self._risk_in_words(name, due, schedule.zone))
        if outlook.not_begun >= _LEAST_NOTICE:
            return record._replace(review_at=due - outlook.not_begun + 1)
        return record

    def _judge(self, name: str, deadline: Deadline, previous: Deadline | None) -> Deadline:
        due, stage = deadline.due_at, self._stages[name]
        outlook = self._outlook(name, due)
        tick, ready_at = outlook.tick, outlook.ready_at
        if deadline.at_fault and deadline.tick_at is None:
            tick = None  # the pause upstream that left it without one may be off the record by now
        if tick is None and stage.source.ready_by:
            since = stage.source.ready_by.latest(due - 1)
            # The success that has made up for the previous deadline does not count twice.
            used = previous.ready_at if previous and previous.due_at == since else None
            ends = [*(run.finished_at for run in stage.successes), *stage.skipped_at]
            ready_at = min((end for end in ends if end > since and end != used), default=None)
        # The run that covered it may be past the last few by now. But what was enough during a
        # pause upstream may not be enough after it.
        is_unchanged = deadline.ready_at and not deadline.ready_at < outlook.resumed_at <= due
        if tick == deadline.tick_at and is_unchanged:
            ready_at = deadline.ready_at
        if deadline.at_fault and ready_at and ready_at <= due:
            ready_at = self._now  # other settings may end a miss, and never undo it
        if due > self._now:
            return Deadline(due, tick, ready_at)
        return self._with_blame(name, Deadline(due, tick, ready_at, deadline.at_fault))

    def _with_blame(self, name: str, passed: Deadline) -> Deadline:
        if passed.is_met or passed.at_fault:
            return passed
        return passed._replace(at_fault=self._at_fault(name, passed.due_at))

    def _outlook(self, name: str, due: float) -> _Outlook:
        known = self._outlooks.setdefault(due, {})
        for one in _upstream_first(name, lambda one: self._inputs_of(one, due), known):
            known[one] = self._work_out(self._stages[one], due, known)
        return known[name]

    def _inputs_of(self, name: str, due: float) -> list[str]:
        stage = self._stages[name]
        inputs = () if _is_paused_at(stage.row, due) else stage.source.inputs
        return [one for one in inputs if one in self._stages]

    def _work_out(self, stage: Stage, due: float, known: Mapping[str, _Outlook]) -> _Outlook:
        """Work out the source's outlook, once those of its inputs are known."""
        if _is_paused_at(stage.row, due):
            return _Outlook(expected_at=self._now)
        inputs = {name: known[name] for name in stage.source.inputs if name in known}
        before = [one for name, one in inputs.items() if name in stage.source.after]
        need = self._need(stage, due, before)
        is_broken = stage.has_failed or any(one.is_broken for one in before)
        outlook = _Outlook(
            need.tick,
            *need.met(stage),
            resumed_at=max([_resumed_at(stage.row), *(one.resumed_at for one in before)]),
            is_broken=is_broken and not stage.is_paused,
        )
        usual, free_at = stage.usual_seconds, self._now
        if run := stage.running:
            started_at = stored_time(run.started_at)
            free_at = max(started_at + usual, self._now)
            if need.is_covered_by(run.id, started_at, is_by_hand=run.triggered_by != "scheduler"):
                return outlook._replace(expected_at=free_at)
        awaited = {
            name: one
            for name, one in inputs.items()
            if self._is_awaited(stage, name, one, need.tick, due)
        }
        fed_at = max((one.expected_at for one in awaited.values()), default=0)
        # A source that still lacks its data does not wait for its dependencies yet.
        first = [name for name in awaited if name in stage.source.after] or list(awaited)
        return outlook._replace(
            expected_at=max(stage.earliest_start(free_at), fed_at) + usual,
            not_begun=max((one.not_begun for one in awaited.values()), default=0) + usual,
            waits_for=max(first, key=lambda name: awaited[name].expected_at, default=None),
        )

    def _need(self, stage: Stage, due: float, before: Sequence[_Outlook]) -> _Need:
        ticking = [one for one in before if one.tick]
        own_tick = _tick_before(stage, due)
        tick = max(filter(None, [own_tick, *(one.tick for one in ticking)]), default=None)
        fed_at = _latest([one.ready_at for one in ticking])
        fed_by_run = max((one.ready_by_run for one in ticking), default=0)
        return _Need(tick, own_tick, fed_at, fed_by_run, self._tolerance)

    def _is_awaited(
        self, stage: Stage, name: str, outlook: _Outlook, tick: int | None, due: float
    ) -> bool:
        """Whether that input has to run before the source can become up to date."""
        other = self._stages[name]
        if name in stage.stale_inputs:
            return True
        if name not in stage.source.after:
            will_start = bool(tick or stage.queue or stage.source.after)
            return will_start and other.is_in_the_way_at(due)
        if outlook.is_broken:
            return True
        if tick:
            return bool(outlook.tick) and outlook.ready_at is None
        # With no tick to go by, it needs new data unless it has some to work on.
        was_at_work = any(run.started_at < due < run.finished_at for run in stage.successes)
        return not stage.has_failed and (other.is_busy or not (stage.is_busy or was_at_work))

    def _longest_path(self, name: str, due: float) -> Iterator[str]:
        """Yield the source, and then those that it waits for, up to the one that must go first."""
        next_name: str | None = name
        while next_name:
            yield next_name
            next_name = self._outlook(next_name, due).waits_for

    def _at_fault(self, name: str, due: float) -> str:
        """Name the source that has not delivered, or else one that left too little time."""
        *waiting, name = self._longest_path(name, due)
        limit = due - sum(self._stages[one].usual_seconds for one in waiting)
        blamed = {name}
        while True:
            stage = self._stages[name]
            limit -= stage.usual_seconds
            after = (one for one in self._inputs_of(name, due) if one in stage.source.after)
            ends = {one: self._outlook(one, due).ready_at or 0 for one in after}
            slowest = max(ends, key=ends.__getitem__, default=name)
            # More time would not have saved one that fails, but it must have had its data.
            if slowest in blamed or ends[slowest] <= (due if stage.has_failed else limit):
                return name
            blamed.add(name := slowest)

    def _risk_in_words(self, name: str, due: float, zone: str) -> str:
        *_, first = self._longest_path(name, due)
        stage = self._stages[first]
        rest = self._outlook(name, due).expected_at - stage.earliest_start(self._now)
        text = f"will miss {_clock(zone, due)}: {first} {_activity(stage, zone)}"
        return f"{text}, and the rest usually takes {rough_wait(rest)}" if rest >= 1 else text


def known_until(name: str, stages: Mapping[str, Stage], now: float) -> float:
    """Return the moment at which to judge the source: the last for which all its facts are in.

    The runs of a watched timer, its own or one upstream, are known only as far as they are read.
    """
    found, seen = now, dict[str, None]()
    for one in _upstream_first(
        name, lambda n: [i for i in stages[n].source.inputs if i in stages], seen
    ):
        seen[one], stage = None, stages[one]
        if stage.source.timer:
            read_at = stored_time(stage.row.journal_read_at or stage.row.watched_since)
            found = min(found, max(read_at, 0 if one == name else now - _LONGEST_WAIT_FOR_JOURNAL))
    # A deadline that has been installed since then is still the next one.
    return min(max(found, _judged_since(stages[name].row)), now)


def _activity(stage: Stage, zone: str) -> str:
    """Say what the source is doing, in words that hold no text from a row."""
    if stage.is_paused:
        return "is paused"
    if run := stage.running:
        return f"is on attempt {run.attempt}" if run.attempt > 1 else "is still running"
    if retry := stage.retry:
        return f"waits for attempt {retry[0]} at {_clock(zone, retry[1])}"
    if stage.queue:
        return _WAITS.get(stage.queue[0].held_by or "", "waits to start")
    return "has failed" if stage.has_failed else "has not started"


def _clock(zone: str, moment: float) -> str:
    return local_time(zone, moment).strftime("%H:%M")


def _upstream_first(
    name: str, inputs_of: Callable[[str], list[str]], done: Mapping[str, object]
) -> Iterator[str]:
    """Yield the sources that are not yet done, each after its inputs. A chain may be very long."""
    stack, entered = [name], set()
    while stack:
        if (top := stack[-1]) in done:
            stack.pop()
        elif top in entered:
            yield stack.pop()
        else:
            entered.add(top)
            stack += [one for one in inputs_of(top) if one not in entered]


def _latest(times: Sequence[float | None]) -> float | None:
    """Return the latest of these times, which is None while any is, and 0 if there are none."""
    return None if None in times else max(filter(None, times), default=0)


def _tick_before(stage: Stage, due: float) -> int | None:
    """Return its latest tick before the deadline that no blackout covers, if it has one."""
    source, schedule = stage.source, stage.source.timer_schedule
    mode = stage.row.previous_mode if stage.is_paused else stage.row.schedule_mode
    if schedule is None or mode != "scheduled":
        return None
    tick = schedule.latest(due - 1)
    if not (source.blackout and source.blackout.covers(tick)):
        return tick
    minutes = range(tick - HORIZON, tick + 1, MINUTE)
    index = bisect_left(minutes, due, key=lambda minute: source.next_tick(minute - 1) or due)
    return minutes[index - 1] if index else None


def _last_deadlines(schedule: Schedule, since: float, now: float) -> list[int]:
    """List the deadlines after `since` and up to now, but no more than are counted."""
    found: list[int] = []
    if schedule.next_after(since) <= now:  # looking ahead is quicker than looking back
        while len(found) < DEADLINES_ON_RECORD and (due := schedule.latest(now)) > since:
            found.append(due)
            now = due - 1
    return found[::-1]


def _judged_since(row: SourceRow) -> float:
    """Return the time of the install of its deadlines, or of the end of a later pause."""
    return max(stored_time(row.ready_by_since or row.mode_changed_at), _resumed_at(row))


def _resumed_at(row: SourceRow) -> float:
    return stored_time(row.mode_changed_at) if row.previous_mode == "paused" else 0


def _is_paused_at(row: SourceRow, moment: float) -> bool:
    if moment >= stored_time(row.mode_changed_at):
        return row.at(moment).schedule_mode == "paused"
    return row.previous_mode == "paused" and moment >= stored_time(row.previous_mode_since)


def _is_blacked_out(source: Source, deadline: Deadline) -> bool:
    """Whether the source's blackout has left it no moment in which to run for the deadline."""
    if not (source.blackout and source.ready_by):
        return False
    since = deadline.tick_at or source.ready_by.latest(deadline.due_at - 1)
    return source.blackout.end_after(since) >= deadline.due_at


def _late_since(passed: Sequence[Deadline], judged_since: float) -> float | None:
    """Return the first of the misses in a row that have not been made up for."""
    since = None
    for deadline in reversed(passed):
        if deadline.ready_at or deadline.due_at <= judged_since:
            break
        since = deadline.due_at
    return since
