"""Rules to break on purpose, each with the promise that must then be found broken."""

from josh_units.alerts import changes
from josh_units.rules import gates, health
from josh_units.store import Store, backups, endings, retention
from tests.simulation.promises import Promise


def dependencies_are_not_awaited(patches):
    patches.setattr(gates, "GATES", tuple(g for g in gates.GATES if g is not gates.dependencies))


def a_range_stays_at_its_window(patches):
    patches.setattr(endings, "after_window", lambda progress, *_: progress)


def a_stop_leaves_the_range(patches):
    patches.setattr(Store, "cancel_range", lambda *_: False)


def a_restore_keeps_what_was_waiting(patches):
    patches.setattr(backups, "_drop_unfinished_work", lambda *_: [])


def a_restore_skips_no_ticks(patches):
    replace_records = backups._replace_records

    def silently(*arguments):
        with patches.context() as briefly:
            briefly.setattr(backups.ticks, "record_unrun", lambda *_: [])
            replace_records(*arguments)

    patches.setattr(backups, "_replace_records", silently)


def pruning_spares_nothing(patches):
    query = "SELECT id FROM ingestion_runs WHERE source = :name AND id <= :last"
    patches.setattr(retention, "_needless_runs", lambda: f"{query} AND {retention._IS_OLD}")


def a_start_may_wait_for_ever(patches):
    judge = health.health
    patches.setattr(
        health, "health", lambda source, *rest: judge(source._replace(max_overrun=None), *rest)
    )


def every_pass_alerts_anew(patches):
    patches.setattr(changes, "is_news", lambda _, after: after == "failed")


def only_failures_are_told(patches):
    is_news = changes.is_news
    patches.setattr(changes, "is_news", lambda *both: "late" not in both and is_news(*both))


def every_source_is_told_as_late(patches):
    patches.setattr(changes, "settled_state", lambda *_: "late")


MUTATIONS = {
    dependencies_are_not_awaited: Promise.EXACT,
    a_range_stays_at_its_window: Promise.AT_MOST_ONCE,
    a_stop_leaves_the_range: Promise.AT_MOST_ONCE,
    a_restore_keeps_what_was_waiting: Promise.AT_MOST_ONCE,
    a_restore_skips_no_ticks: Promise.ACCOUNTED_FOR,
    pruning_spares_nothing: Promise.OK_MEANS_DONE,
    a_start_may_wait_for_ever: Promise.OK_MEANS_DONE,
    every_pass_alerts_anew: Promise.TELLS,
    only_failures_are_told: Promise.TELLS,
    every_source_is_told_as_late: Promise.TELLS,
}
