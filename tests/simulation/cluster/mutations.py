"""Rules of a cluster to break on purpose, each with the promise that must then be found broken."""

import math

from josh_units.cluster import leases
from josh_units.cluster.member import ClusterMember
from josh_units.rules import deadlines
from josh_units.runner import lease
from josh_units.store import Store, ticks
from tests.fakes import KeptJournal
from tests.simulation.promises import Promise


def each_host_claims_for_itself(patches):
    patches.setattr(ticks, "claim", lambda *_: None)


def a_lease_is_shorter_than_its_runner_thinks(patches):
    patches.setattr(leases, "first_end", lambda _: "2000-01-01T00:00:00.000Z")


def a_job_outlives_its_lease(patches):
    patches.setattr(lease, "_END_JOB_AFTER", math.inf)
    patches.setattr(lease, "_WATCHDOG_AFTER", math.inf)
    patches.setattr(lease.Lease, "has_run_out", False)


def a_frozen_runner_has_no_watchdog(patches):
    patches.setattr(KeptJournal, "set_watchdog", lambda *_: None)


def only_its_own_host_closes_a_run(patches):
    has_ended = ClusterMember.has_ended
    patches.setattr(
        ClusterMember, "has_ended", lambda host, run: host.is_here(run) and has_ended(host, run)
    )


def a_start_in_doubt_goes_ahead(patches):
    patches.setattr(Store, "confirm", lambda _, ticket: ticket)


def skips_are_not_recorded(patches):
    patches.setattr(ticks, "add_skip", lambda *_, **__: None)


def every_deadline_is_met(patches):
    patches.setattr(deadlines.Judge, "_judge", lambda _, __, one, ___: one._replace(ready_at=1))


MUTATIONS = {
    every_deadline_is_met: Promise.ON_TIME,
    each_host_claims_for_itself: Promise.AT_MOST_ONCE,
    a_lease_is_shorter_than_its_runner_thinks: Promise.AT_MOST_ONCE,
    a_job_outlives_its_lease: Promise.AT_MOST_ONCE,
    a_frozen_runner_has_no_watchdog: Promise.AT_MOST_ONCE,
    only_its_own_host_closes_a_run: Promise.MENDS,
    a_start_in_doubt_goes_ahead: Promise.AT_MOST_ONCE,
    skips_are_not_recorded: Promise.ACCOUNTED_FOR,
}
