"""Whether the verdict on a deadline is true, by the jobs' ledger and the reference's three rules.

No source with a deadline has a blackout, and no job reports a count, so none is `no_new_data`.
"""

import math
from itertools import product
from statistics import median
from typing import NamedTuple

from tests.soak.reasons import SLACK


class Success(NamedTuple):
    began: float
    ended: float
    is_by_hand: bool  # or by a trigger


_NEVER = Success(math.inf, math.inf, False)
_CLUSTERS_LEEWAY = 120
_OUTAGES = ("withheld database", "held write lock", "lost host")


def is_true(evidence, name, due, is_met):
    """A run lasts a little longer than its job, and a pause takes a moment to begin and to end.

    Where the verdict turns on one of those, or on how soon a result was stored, either is true.
    """
    leeway = _CLUSTERS_LEEWAY if evidence.is_of_cluster else 0
    times = [
        Reading(evidence, pause, successes, leeway).ready_at(name, due)
        for pause, successes in product(["pause", "pause in force"], [_as_jobs, _as_runs])
    ]
    return min(times) <= due if is_met else _stored_by(evidence, max(times)) > due


def _stored_by(evidence, ended):
    """The latest time at which the result of a run that ended then can reach the database."""
    stored = ended + SLACK
    for event in sorted(evidence.events, key=lambda event: event.began):
        if event.kind in _OUTAGES and event.began <= stored and event.ended + SLACK >= ended:
            stored = max(stored, event.ended + SLACK)
    return stored


class Reading:
    """The evidence, with one kind of event taken for a pause, and one way to time a success."""

    def __init__(self, evidence, pause, successes, leeway):
        self._evidence, self._pause, self._successes = evidence, pause, successes
        self._leeway = leeway  # by how long a chained run may begin before its input ends

    def ready_at(self, name, due):
        """When the source became up to date for the deadline, which is infinity if it never did."""
        if self._last_tick(name, due):
            return self._first_to_cover(name, due).ended
        since = due - 60 * self._evidence.sources[name].ready_every
        was_missed = (name, since, False, True) in self._evidence.verdicts
        if was_missed and (caught_up := self.ready_at(name, since)) <= due:
            since = max(since, caught_up)
        ends = (one.ended for one in self._successes(self._evidence, name))
        return min((end for end in ends if end > since), default=math.inf)

    def _first_to_cover(self, name, due):
        inputs = [self._first_to_cover(other, due) for other in self._ticking_inputs(name, due)]
        may_begin = max([self._own_tick(name, due), *map(self._followed_from, inputs)])
        tick, successes = self._last_tick(name, due), self._successes(self._evidence, name)
        covering = (s for s in successes if s.began >= (tick if s.is_by_hand else may_begin))
        return min(covering, default=_NEVER)

    def _followed_from(self, success):
        return max(success.began, success.ended - self._leeway)

    def _last_tick(self, name, due):
        """Its own or one upstream, or 0 if there is none."""
        upstream = [self._last_tick(other, due) for other in self._unpaused_inputs(name, due)]
        return max([self._own_tick(name, due), *upstream])

    def _own_tick(self, name, due):
        source = self._evidence.sources[name]
        return max(source.ticks(due - source.period, due - 1), default=0)

    def _ticking_inputs(self, name, due):
        return [other for other in self._unpaused_inputs(name, due) if self._last_tick(other, due)]

    def _unpaused_inputs(self, name, due):
        after = self._evidence.sources[name].after
        return [one for one in after if not self._evidence.during([self._pause], one, due, due)]


def _as_jobs(evidence, name):
    return [
        Success(job.began, job.last_seen, job.triggered_by != "scheduler")
        for job, _ in evidence.successes_of(name)
    ]


def _as_runs(evidence, name):
    """A row is believed only so far as it encloses its job, and closely."""
    return [
        Success(
            median([job.began - SLACK, run.began, job.began]),
            median([job.last_seen, run.ended, job.last_seen + SLACK]),
            job.triggered_by != "scheduler",
        )
        for job, run in evidence.successes_of(name)
    ]
