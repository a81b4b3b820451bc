"""Rules to break on purpose, each with the promise that must then be found broken."""

from josh_units.alerts import changes, channels
from josh_units.alerts.causes import Causes
from josh_units.rules import deadlines, gates, health, usual
from josh_units.store import chains, dispatch
from tests.simulation.promises import Promise


def _without_gate(patches, gate):
    patches.setattr(gates, "GATES", tuple(one for one in gates.GATES if one is not gate))


def an_empty_run_starts_its_chain(patches):
    _without_gate(patches, gates.new_data)


def only_successes_have_new_data(patches):
    query = chains._WITH_NEW_DATA.replace("status != 'running'", "status = 'success'")
    patches.setattr(chains, "_WITH_NEW_DATA", query)


def old_inputs_hold_nothing_back(patches):
    _without_gate(patches, gates.fresh_inputs)


def a_held_start_looks_healthy(patches):
    patches.setattr(health, "lacks_inputs", health.is_tick_blocked)


def a_held_start_is_dropped(patches):
    def drop(request, *rest):
        is_held = request.cause != "tick" and gates.fresh_inputs(request, *rest)
        return gates.Drop("missed") if is_held else None

    patches.setattr(gates, "GATES", (drop, *gates.GATES))


def a_deadline_makes_nothing_late(patches):
    listed = health.deadlines
    patches.setattr(
        health, "deadlines", lambda *both: [d for d in listed(*both) if d.kind != "ready_by"]
    )


def no_alarm_rings_at_a_deadline(patches):
    patches.setattr(dispatch, "_REVIEW_TIMES", f"{dispatch._REVIEW_TIMES} LIMIT 0")


def a_late_success_meets_the_deadline(patches):
    patches.setattr(deadlines.Deadline, "is_met", property(lambda one: one.ready_at is not None))


def every_source_blames_itself(patches):
    patches.setattr(deadlines.Judge, "_at_fault", lambda _, name, __: name)


def a_miss_is_told_only_as_a_change(patches):
    patches.setattr(changes._SourceChanges, "_post_miss", lambda _: None)


def each_pass_warns_of_the_deadline(patches):
    post = changes._SourceChanges._post_risk

    def and_forget(source):
        post(source)
        source._next.at_risk_of = None

    patches.setattr(changes._SourceChanges, "_post_risk", and_forget)


def no_deadline_is_warned_of(patches):
    patches.setattr(changes._SourceChanges, "_post_risk", lambda _: None)


def blocked_sources_tell_everyone(patches):
    patches.setattr(channels, "gets_every_event", lambda _: True)


def a_command_hears_only_of_causes(patches):
    patches.setattr(channels, "gets_every_event", lambda _: False)


def a_block_needs_no_cause(patches):
    patches.setattr(Causes, "is_explained_to", lambda *_: True)


def every_unusual_run_is_told(patches):
    patches.setattr(changes, "_BETWEEN_UNUSUAL_RUNS", 0)


def every_run_is_unusual(patches):
    patches.setattr(usual.Habit, "difference", lambda *_: "is not like the last")


MUTATIONS = {
    an_empty_run_starts_its_chain: Promise.NEW_DATA,
    only_successes_have_new_data: Promise.NEW_DATA,
    old_inputs_hold_nothing_back: Promise.FRESH_INPUTS,
    a_held_start_looks_healthy: Promise.FRESH_INPUTS,
    a_held_start_is_dropped: Promise.MENDS,
    a_deadline_makes_nothing_late: Promise.ON_TIME,
    no_alarm_rings_at_a_deadline: Promise.TELLS_OF_MISSES,
    a_late_success_meets_the_deadline: Promise.ON_TIME,
    every_source_blames_itself: Promise.TELLS_OF_MISSES,
    a_miss_is_told_only_as_a_change: Promise.TELLS_OF_MISSES,
    each_pass_warns_of_the_deadline: Promise.TELLS_OF_MISSES,
    no_deadline_is_warned_of: Promise.TELLS_OF_MISSES,
    blocked_sources_tell_everyone: Promise.ONE_ALERT,
    a_command_hears_only_of_causes: Promise.TELLS,
    a_block_needs_no_cause: Promise.TELLS,
    every_unusual_run_is_told: Promise.USUAL,
    every_run_is_unusual: Promise.USUAL,
}
