"""Rules to break on purpose, each with the promise that must then be found broken."""

from josh_units.install import folders
from josh_units.rules import admission, gates, health
from josh_units.schedule.blackout import Blackout
from josh_units.store import endings, planned, ticks
from tests.simulation.promises import Promise
from tests.simulation.systemd import Systemd


def ticks_are_not_claimed(patches):
    patches.setattr(ticks, "claim", lambda *_: None)


def pool_gate_is_off(patches):
    patches.setattr(gates, "GATES", tuple(g for g in gates.GATES if g is not gates.pool))


def blackout_gate_is_off(patches):
    patches.setattr(gates, "GATES", tuple(g for g in gates.GATES if g is not gates.blackout))
    # Or the dispatcher would wake without pause, for a queued tick that the gate no longer skips.
    patches.setattr(Blackout, "start_after", lambda *_: None)


def skips_are_not_recorded(patches):
    patches.setattr(ticks, "add_skip", lambda *_, **__: None)


def past_pauses_are_forgotten(patches):
    patches.setattr(admission, "_was_paused", lambda *_: False)


def retries_are_never_queued(patches):
    patches.setattr(endings, "retry_of", lambda *_: None)


def an_overrun_is_never_late(patches):
    judge = health.health
    patches.setattr(
        health, "health", lambda source, *rest: judge(source._replace(max_overrun=None), *rest)
    )


def the_dispatcher_never_exits(patches):
    patches.setattr(Systemd, "set_alarm", lambda _, at, __: at is None)


def a_boot_is_never_noted(patches):
    patches.setattr(folders, "claim_boot", lambda _: True)


def planned_runs_never_come(patches):
    patches.setattr(planned, "add", lambda *_: None)


def a_long_no_is_never_late(patches):
    judge = health.health
    patches.setattr(
        health, "health", lambda source, *rest: judge(source._replace(max_held_back=None), *rest)
    )


MUTATIONS = {
    a_boot_is_never_noted: Promise.AT_MOST_ONCE,
    planned_runs_never_come: Promise.MENDS,
    a_long_no_is_never_late: Promise.OK_MEANS_DONE,
    ticks_are_not_claimed: Promise.AT_MOST_ONCE,
    pool_gate_is_off: Promise.AT_MOST_ONCE,
    blackout_gate_is_off: Promise.EXACT,
    skips_are_not_recorded: Promise.ACCOUNTED_FOR,
    past_pauses_are_forgotten: Promise.ACCOUNTED_FOR,
    retries_are_never_queued: Promise.MENDS,
    an_overrun_is_never_late: Promise.OK_MEANS_DONE,
    the_dispatcher_never_exits: Promise.PLAIN_SYSTEMD,
}
