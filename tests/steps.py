"""Single steps of the health pass and of verbs, each on a store of its own."""

from josh_units.services import health_pass
from josh_units.store import Store


def record_pass(scope):
    with Store(scope) as store:
        health_pass.record_pass(store)


def clean_up(scope):
    with Store(scope) as store:
        health_pass.clean_up(store)


def plan_run(scope, plan):
    with Store(scope) as store:
        store.plan_run(plan)
