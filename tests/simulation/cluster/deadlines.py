"""The cluster's record of deadlines, held against the jobs of all its hosts."""

from tests.simulation import deadlines
from tests.simulation.history import History, Job
from tests.simulation.promises import Broken, Promise
from tests.simulation.scenario import MINUTE

_TIME_TO_SETTLE = 20 * MINUTE  # for the longest job, and for a clock that was ahead


class Deadlines:
    """A job's times are those of its host's clock, since the cluster can know no better."""

    def __init__(self, specs, now, counts):
        self._history, self._counts = History(specs, now), counts

    def enter(self, run, began, ended, status):
        is_asked_for = run.triggered_by != "scheduler"
        job = Job(run.id, run.cause, began, run.attempt, is_asked_for, ended, status)
        self._history.accounts[run.source].jobs.append(job)

    def check_record(self, connection, calm_from, last):
        """Each deadline is judged, and none is met untruly. In the calm, none is missed untruly.

        Before that, a success may come to the database too late to count.
        """
        history = self._history
        list(history.new_minutes())
        for account in history.accounts.values():
            record = deadlines.read_record(
                lambda sql, *ids: connection.execute(sql, ids), account, last
            )
            for deadline in (one for one in deadlines.judged(account) if one.at < last):
                is_met, _ = record.get(deadline.at, (None, None))
                if deadline.at > calm_from + _TIME_TO_SETTLE:
                    is_true = is_met == (not history.is_missed(account, deadline))
                else:
                    is_true = is_met is False or (is_met and _has_run_for(account, deadline))
                if not is_true:
                    raise Broken(Promise.ON_TIME, account, f"has met={is_met} for {deadline}")
                self._counts["deadlines met" if is_met else "deadlines missed"] += 1


def _has_run_for(account, deadline):
    """Hosts may disagree by a minute on whether a chained run came after its input."""
    own = deadline.ticks.get(account.name, 0)
    since = max(own, max(deadline.ticks.values()) - 2 * MINUTE)
    return any(since <= job.began and job.ended <= deadline.at + 0.001 for job in account.successes)
