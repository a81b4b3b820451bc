"""Whether a run is far from its source's habit, in records, bytes written or duration.

Each earlier week predicts the run: it gives what the same weekday and time had then, scaled by how
the last few runs compare with theirs. The median of those predictions is usual. Until there are
enough weeks, earlier days serve, and until there are enough of those, the last few runs themselves.
The spread is by how much a run differs from the one before it. A run is unusual if it is far beyond
the spread, got there suddenly, and the source has no habit of such runs.

Sizes are compared as logarithms, so a difference between two of them is a ratio.
"""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

from josh_units.model.run import Outcome
from josh_units.schedule.zones import offset_at
from josh_units.text.times import DAY, HOUR, MINUTE, WEEK, duration_text
from josh_units.text.wording import size_text

RECENT_RUNS = 200  # that a habit is given
LEVEL_RUNS = 7  # whose median is the level, so that a new one has held after four
LEAST_OVERRUN = MINUTE

_PERIODS = 6  # the weeks, and the days, that are looked back on
_LEAST_PERIODS = 3
_LEAST_RUNS = 5
_LEAST_STEPS = 3
_LEAST_FALL = math.log(1 / 0.62)
_LEAST_RISE = math.log(3)
_NEAR = math.log(1.2)
_SPREADS = 1.7  # in a difference that is far
_DOUBT = 3  # a spread that rests on n steps counts 1 + _DOUBT / sqrt(n) times
_UNEXPLAINED = 0.6  # of a spread, which a rhythm leaves at most
_MOST = 0.7  # of a difference, which is enough to be about as far
_WIDEST_SPREAD = math.log(2)  # of a habit
_FIXED_SPREAD = math.log(1.03)  # of a source that no working week is likely to move
_LEAST_ROOT_GAP = 2.6  # between the square roots of two counts, which chance moves by 0.5
_PRECEDENTS = 2  # what has been told this often is a part of the habit,
_RUNS_PER_PRECEDENT = 40  # unless it is rarer than this
_RHYTHM_RUNS = 30  # that show how often a source runs now
_SHORTEST_GAP = 50  # runs that are usually closer than this have no rhythm to be early for


class Sample(NamedTuple):
    """A successful run, as a habit sees it."""

    at: float  # its tick, or else its start
    records: float | None = None
    bytes_written: float | None = None
    seconds: float | None = None
    is_by_hand: bool = False
    is_retry: bool = False
    was_unusual: bool = False
    is_accepted: bool = False


def _seconds_text(seconds: float) -> str:
    return duration_text(seconds if seconds < 2 * MINUTE else round(seconds / MINUTE) * MINUTE)


class _Measure(NamedTuple):
    of: Callable[[Sample], float | None]
    spell: Callable[[float], str]
    least_fall: float  # smaller differences are never told
    least_rise: float
    fall: float = _LEAST_FALL  # as a ratio

    def size(self, value: float) -> float:
        """Return the logarithm, in which values that are too small to matter lie close together."""
        return math.log(value + self.least_fall)

    def value(self, size: float) -> float:
        return max(round(math.exp(size) - self.least_fall, 3), 0)


_RECORDS = _Measure(lambda run: run.records, "{:,.0f}".format, 10, 100)
_BYTES = _Measure(lambda run: run.bytes_written, size_text, 50e3, 10e6)
# A job that is twice as quick is no news: caches and neighbours do that.
_SECONDS = _Measure(lambda run: run.seconds, _seconds_text, MINUTE, LEAST_OVERRUN, _LEAST_RISE)

_Row = list[
    Sample | None
]  # a run and those before it, newest first, or their like in a past period


class _Usual(NamedTuple):
    """What is usual in one measure."""

    middle: float
    text: str
    low: float  # what lies beyond these two is far
    high: float


def moments_like(at: float, zone: str) -> list[float]:
    """List the same local time on earlier days and weeks, around which a habit needs the runs."""
    local = at + offset_at(zone, at)
    earlier = (local - n * period for period in (DAY, WEEK) for n in range(1, _PERIODS + 1))
    return [one - offset_at(zone, one - offset_at(zone, one)) for one in earlier]


def with_verdict(outcome: Outcome, unusual: str | None, *, fails: bool) -> Outcome:
    """Return a successful outcome with what is unusual about it, as a warning or as its error."""
    if unusual is None:
        return outcome
    if fails:
        return outcome._replace(status="failed", error=unusual, unusual=unusual)
    warning = "; ".join(filter(None, (outcome.warning, unusual)))
    return outcome._replace(warning=warning, unusual=unusual)


class Habit:
    """What is usual for a source's run at the moment `at`, going by these earlier runs."""

    def __init__(self, earlier: Iterable[Sample], at: float, zone: str) -> None:
        runs = sorted(earlier, key=lambda run: run.at)
        self._latest = runs[::-1][:RECENT_RUNS]
        if sum(not run.is_by_hand for run in self._latest[:_RHYTHM_RUNS]) >= _LEAST_RUNS:
            # Runs by hand come at odd times, and say little of those that have a rhythm.
            runs = [run for run in runs if not run.is_by_hand or _stood_out(run)]
        self._at, self._zone, self._runs = at, zone, runs
        self._times = [self._local(run.at) for run in runs]
        self._recent = [run for run in runs[::-1][:RECENT_RUNS] if run.at >= self._latest[-1].at]
        gaps = [later.at - run.at for later, run in pairwise(self._recent[:_RHYTHM_RUNS])]
        self._gap = _median(gaps) if gaps else 0
        last = self._recent[:LEVEL_RUNS]
        # No run before an accepted one says anything of the level.
        self._level_runs = next((n for n, run in enumerate(last, 1) if run.is_accepted), len(last))
        moments = [self._local(moment) for moment in (at, *(run.at for run in last))]
        mean_gap = sum(gaps) / len(gaps) if gaps else math.inf
        self._found: dict[_Measure, _Usual | None] = {}
        self._weeks = self._rows(moments, WEEK) if mean_gap < 0.75 * WEEK else []
        self._days = self._rows(moments, DAY) if mean_gap < 0.75 * DAY else []

    def difference(self, run: Sample) -> str | None:
        """Say how a run that has ended is far from the habit, or return None if it is not."""
        if self._mostly_loads_nothing():
            return None
        found = []
        if usual := self._if_far(_RECORDS, run):
            noun = "record" if run.records == 1 else "records"
            found.append(f"loaded {_RECORDS.spell(run.records or 0)} {noun}, usually {usual}")
        if usual := self._if_far(_BYTES, run):
            found.append(f"wrote {size_text(run.bytes_written or 0)}, usually {usual}")
        if usual := self._if_far(_SECONDS, run):
            found.append(f"took {_seconds_text(run.seconds or 0)}, usually {usual}")
        return "; ".join(found) or None

    def longest(self) -> float:
        """Return the seconds up to which no run is far over its usual time."""
        usual = None if self._mostly_loads_nothing() else self._usual(_SECONDS)
        return usual.high if usual else math.inf

    def overrun(self, seconds: float) -> str | None:
        """Say that a run which is still going is far over its usual time, if it is."""
        if seconds > self.longest() and (
            usual := self._if_far(_SECONDS, Sample(0, seconds=seconds))
        ):
            return f"has run for over {_seconds_text(seconds)}, usually {usual}"
        return None

    def _local(self, moment: float) -> float:
        return moment + offset_at(self._zone, moment)

    def _rows(self, moments: list[float], period: int) -> list[_Row]:
        """Find the runs at these local times in each earlier period that has one for the first."""
        rows = ([self._run_near(at - n * period) for at in moments] for n in range(1, _PERIODS + 1))
        return [row for row in rows if row[0]]

    def _run_near(self, local: float) -> Sample | None:
        times, index = self._times, bisect_left(self._times, local)
        best, found = max(self._gap, HOUR), None
        for near in range(max(index - 1, 0), min(index + 1, len(times))):
            distance = abs(times[near] - local)
            if distance < best and (distance < HOUR or times[near] // DAY == local // DAY):
                best, found = distance, self._runs[near]
        return found

    def _slots(self, measure: _Measure) -> list[_Row]:
        """Return the rows of the longest period of which there are enough, if there is one."""
        for rows in (self._weeks, self._days):
            known = [row for row in rows if row[0] and measure.of(row[0]) is not None]
            if len(known) >= _LEAST_PERIODS:
                return known
        return []

    def _mostly_loads_nothing(self) -> bool:
        """Whether its usual run has nothing to do, so that any real work would stand out."""
        like = [row[0] for row in self._slots(_RECORDS)] or self._recent[:LEVEL_RUNS]
        counts = [run.records for run in like if run and run.records is not None]
        return bool(counts) and _median(counts) == 0

    def _share(self, *, since_ordinary: bool = True) -> float:
        """Return the time since the last run, as a multiple of what that usually is."""
        rows = self._slots(_SECONDS)
        gaps = [row[0].at - row[1].at for row in rows if row[0] and row[1]]
        gap = _median(gaps) if gaps else self._gap
        last = next((run for run in self._latest if not (since_ordinary and run.was_unusual)), None)
        if last is None or gap < _SHORTEST_GAP:
            return 1
        return max(self._at - last.at, 0) / gap

    def _if_far(self, measure: _Measure, run: Sample) -> str | None:
        """Return the words for what is usual, if the run is far from it."""
        value = measure.of(run)
        if value is None or (usual := self._usual(measure)) is None:
            return None
        if usual.low <= value <= usual.high:
            return None
        if value < usual.low and self._may_be_low(measure, run, value, usual.middle):
            return None
        if _count_near(measure.size(value), self._settled(measure)):
            return None
        return None if self._has_precedents(measure, value, usual.middle) else usual.text

    def _may_be_low(self, measure: _Measure, run: Sample, value: float, middle: float) -> bool:
        """Whether an earlier attempt, or a run just before it, may have done most of the work."""
        if run.is_retry and measure is not _RECORDS:
            return True
        if (share := self._share()) >= 0.5:
            return False
        return measure is _SECONDS or value <= 2 * share * middle + measure.least_fall

    def _has_precedents(self, measure: _Measure, value: float, middle: float) -> bool:
        """Whether runs have often jumped about as far, other than by the rhythm of the week."""
        runs, far = self._recent, measure.size(value) - measure.size(middle)
        if runs[0].was_unusual:  # what follows a fault is more likely the same fault
            return False

        def is_as_far(size: float, others: Sequence[Sample]) -> bool:
            sizes = _sizes(measure, others)
            return bool(sizes) and (size - (_median(sizes) if value else max(sizes))) / far > _MOST

        found = []
        for place, (run, before) in enumerate(pairwise(runs)):
            then = measure.of(run)
            # That a source is empty at times does not excuse a run that loads only a part.
            if then is None or (then == 0) != (value == 0) or run.is_retry or before.was_unusual:
                continue
            size, around = measure.size(then), runs[max(place - 3, 0) : place + 4]
            is_jump = is_as_far(size, [before]) and is_as_far(size, around)
            if is_jump and is_as_far(size, self._like(run) or around):
                found.append(run)
        least = _PRECEDENTS if value and all(run.was_unusual for run in found) else 1
        return len(found) >= max(least, round(len(runs) / _RUNS_PER_PRECEDENT))

    def _like(self, run: Sample) -> list[Sample]:
        """List the runs at the same time as an earlier one, in the weeks or days around it."""
        period = WEEK if self._gap * RECENT_RUNS > _LEAST_PERIODS * WEEK else DAY
        at = self._local(run.at)
        found = (self._run_near(at + n * period) for n in (-3, -2, -1, 1, 2, 3))
        return [other for other in found if other]

    def _usual(self, measure: _Measure) -> _Usual | None:
        """Return None if the source has no habit in this measure."""
        if measure not in self._found:
            is_known = len(_sizes(measure, self._runs)) >= _LEAST_RUNS
            self._found[measure] = self._find_usual(measure) if is_known else None
        return self._found[measure]

    def _find_usual(self, measure: _Measure) -> _Usual | None:
        rows, last = self._slots(measure), self._recent[: self._level_runs]
        spread, far = self._spread(measure, rows)
        if spread > (_FIXED_SPREAD if self._is_new_kind_of_day() else _WIDEST_SPREAD):
            return None
        if not (predicted := self._predictions(measure, rows, range(len(last)), spread)):
            return None
        middle = _median(predicted)
        if not (close := [one for one in predicted if abs(one - middle) <= max(far / 2, _NEAR)]):
            return None
        ends = dict.fromkeys(measure.spell(measure.value(end(close))) for end in (min, max))
        ordinary = [n for n, run in enumerate(last) if run.records != 0 and not run.was_unusual]
        drift = _median(self._predictions(measure, rows, ordinary[:1], 0) or [middle]) - middle
        low, high = self._limits(measure, middle, far, drift)
        return _Usual(measure.value(middle), " to ".join(ends), low, high)

    def _spread(self, measure: _Measure, rows: list[_Row]) -> tuple[float, float]:
        """Return the spread, and the difference that is far beyond it.

        All the recent steps give the surer figure, unless a rhythm explains much of it.
        """
        steps = _steps(measure, pairwise(self._recent))
        in_slots = _steps_in_slots(measure, [[None, *self._recent[:LEVEL_RUNS]], *rows])
        if _most_within(in_slots) < _UNEXPLAINED * _most_within(steps):
            steps = in_slots
        spread = _most_within(steps)
        doubt = (1 + spread) * (1 + _DOUBT / math.sqrt(len(steps) or 1))  # if loose, or from few
        return spread, _SPREADS * spread * doubt

    def _limits(
        self, measure: _Measure, middle: float, far: float, drift: float
    ) -> tuple[float, float]:
        """Return the values beyond which a run is far. `drift` is how far the last one was off."""
        usual, share = measure.value(middle), self._share()
        fall = usual * math.exp(-_if_sudden(measure.fall, -drift))
        rise = usual * math.exp(_if_sudden(_LEAST_RISE, drift))
        low = measure.value(middle - _if_sudden(far, -drift)) or 0.5
        low = min(low, fall, usual - measure.least_fall + 0.5)
        high = max(measure.value(middle + _if_sudden(far, drift)), rise, usual + measure.least_rise)
        if measure is _RECORDS:
            low = min(low, max(math.sqrt(usual) - _LEAST_ROOT_GAP, 0) ** 2)
        if measure is not _SECONDS and usual < measure.least_fall:
            high = math.inf
        for size in _sizes(measure, self._hints()):
            low = min(low, measure.value(size) * math.exp(-measure.fall))
            high = max(high, measure.value(size) * math.exp(_LEAST_RISE))
        # A run that is early may find less to do, and one that follows an outage more.
        low *= share if 0.5 <= share < 0.9 else 1
        return low, high * max(self._share(since_ordinary=False), 1)

    def _hints(self) -> list[Sample | None]:
        """List the runs that may show a pattern for which there is not yet enough history."""
        if len(self._weeks) >= _LEAST_PERIODS:
            return []
        has_no_days = len(self._days) < _LEAST_PERIODS
        return [row[0] for row in self._weeks + (self._days if has_no_days else [])]

    def _predictions(
        self, measure: _Measure, rows: list[_Row], places: Sequence[int], noise: float
    ) -> list[float]:
        """Scale what each period had in this slot by how some recent runs compare with its own.

        `places` says which of them. A change of level within `noise` is taken for chance.
        """
        found, last = [], [self._recent[place] for place in places]
        if not rows or not last:
            return _sizes(measure, last)
        for first, *others in rows:
            ratios = sorted(
                measure.size(now) - measure.size(then)
                for run, other in zip(last, (others[place] for place in places), strict=True)
                if other and (then := measure.of(other) or 0) >= measure.least_fall
                if (now := measure.of(run)) is not None
            )
            is_known = 2 * len(ratios) > len(last)
            if first and first.records != 0 and (is_known or not last[-1].is_accepted):
                # Not a mean of two, which would lie halfway between empty runs and full ones.
                ratio = ratios[len(ratios) // 2] if is_known else 0
                found += [s + ratio * (abs(ratio) > noise) for s in _sizes(measure, [first])]
        return found

    def _settled(self, measure: _Measure) -> list[float]:
        """List the sizes of accepted runs, and of a level that has held from day to day."""
        days, last = [row[0] for row in self._days], self._recent[:LEVEL_RUNS]
        like = [*days, *(row[0] for row in self._weeks), *last]
        found = _sizes(measure, (run for run in like if run and run.is_accepted))
        # After a night with nothing to do, the last runs cannot show that the level has changed.
        if 2 * sum((measure.of(run) or 0) < measure.least_fall for run in last) > len(last):
            sizes = _sizes(measure, days)
            found += [size for size in sizes if _count_near(size, sizes) >= _LEAST_PERIODS]
        return found

    def _is_new_kind_of_day(self) -> bool:
        """Whether this is the first weekend of a source, or the first working day after one."""
        if self._weeks or self._at - self._runs[0].at > WEEK:
            return False
        is_weekend = _is_weekend(self._local(self._at))
        others = [_is_weekend(at) != is_weekend for at in self._times]
        if is_weekend:
            return any(others)
        return 2 * sum(others) > len(others) or (bool(self._days) and any(others[-LEVEL_RUNS:]))


def _count_near(size: float, sizes: list[float]) -> int:
    return sum(abs(size - other) < _NEAR for other in sizes)


def _is_weekend(local: float) -> bool:
    return (local // DAY + 3) % 7 >= 5  # 1970 began on a Thursday


def _stood_out(run: Sample) -> bool:
    return run.was_unusual or run.is_accepted


def _median(values: Sequence[float]) -> float:
    """Return the middle value. Importing `statistics` would cost a fire more than all of this."""
    ordered = sorted(values)
    return (ordered[len(ordered) // 2] + ordered[(len(ordered) - 1) // 2]) / 2


def _sizes(measure: _Measure, runs: Iterable[Sample | None]) -> list[float]:
    return [measure.size(value) for run in runs if run and (value := measure.of(run)) is not None]


def _most_within(steps: list[float]) -> float:
    """Return what four steps in five stay within, which too few of them cannot show."""
    if len(steps) < _LEAST_STEPS:
        return math.inf
    return sorted(map(abs, steps))[int(0.8 * (len(steps) - 1))]


def _if_sudden(limit: float, drift: float) -> float:
    """Widen a limit, to twice at most, so that a run has to cross most of it in one step."""
    return min(max(_MOST * limit + drift, limit), 2 * limit)


def _steps(measure: _Measure, pairs: Iterable[Sequence[Sample | None]]) -> list[float]:
    """List the changes within these pairs of runs, unless either stood out or loaded nothing."""
    return [
        measure.size(value) - measure.size(earlier)
        for run, before in pairs
        if run and before and run is not before and not (_stood_out(run) or _stood_out(before))
        if (value := measure.of(run)) is not None and (earlier := measure.of(before)) is not None
        if measure is not _RECORDS or (value and earlier)
    ]


def _steps_in_slots(measure: _Measure, rows: list[_Row]) -> list[float]:
    """Return the steps within each row, less what is usual between the same two slots."""
    found = []
    for slot in range(len(rows[0]) - 1):
        if len(steps := _steps(measure, (row[slot : slot + 2] for row in rows))) >= _LEAST_PERIODS:
            usual = _median(steps)
            if len(steps) % 2:
                steps.remove(usual)  # its own median would make the spread look narrow
            found += [step - usual for step in steps]
    return found
