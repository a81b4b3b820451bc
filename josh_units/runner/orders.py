"""The inputs that a job gets: in variables, and for a class on the driver's descriptor."""

import json
import os
from typing import NamedTuple

from josh_units.errors import BadInput
from josh_units.host.scope import Scope
from josh_units.model.run import EarlierAttempts, Run
from josh_units.model.source import Source
from josh_units.model.start import Request
from josh_units.runner.checkpoints import References
from josh_units.runner.job_files import records_file
from josh_units.schedule.zones import local_time
from josh_units.store import Store
from josh_units.text.times import stored_time

_GRACE = 5  # how long the threads and tasks that a run does not wait for may outlive its class


class Orders(NamedTuple):
    """The inputs of a job: its run, its variables and what earlier runs have left."""

    run: Run
    request: Request
    last_success_at: str | None
    state: str
    earlier: EarlierAttempts
    failed_references: References
    variables: dict[str, str]  # those that may be secrets
    new_references: list[str]  # of the failed ones, those that no successful run has followed


def read_orders(
    store: Store, source: Source, run: Run, request: Request, variables: dict[str, str]
) -> Orders:
    """Read a run's inputs from the store, and update references whose placeholders changed."""
    good, earlier, (state, failed) = store.read_earlier_work(run, is_class=not source.command)
    references = References(variables, [item.reference for item in failed])
    if outdated := references.outdated:
        store.reword_references(source.name, outdated)
    good_until = stored_time(good.finished_at) if good else 0
    new = {
        outdated.get(item.reference, item.reference)
        for item in failed
        if stored_time(item.first_failed_at) > good_until
    }
    still_new = [text for text in references.remembered if references.stored(text) in new]
    last_success_at = good.started_at if good else None
    return Orders(run, request, last_success_at, state, earlier, references, variables, still_new)


def run_variables(scope: Scope, source: Source, orders: Orders) -> dict[str, str]:
    """Return the JOSH_* variables that describe a run to its job."""
    run = orders.run
    window = {"JOSH_WINDOW_START": run.window_start or "", "JOSH_WINDOW_END": run.window_end or ""}
    zone = source.calendar_zone or _zone_of_host(scope)
    moment = stored_time(run.window_start or run.scheduled_for or run.started_at)
    return {
        "JOSH_SOURCE": source.name,
        "JOSH_RUN_ID": str(run.id),
        "JOSH_ATTEMPT": str(run.attempt),
        "JOSH_MODE": run.mode,
        "JOSH_TRIGGERED_BY": run.triggered_by,
        "JOSH_SCHEDULED_FOR": run.scheduled_for or "",
        "JOSH_TIMEZONE": zone,
        "JOSH_LOCAL_DATE": local_time(zone, moment).date().isoformat(),
        "JOSH_LAST_SUCCESS_AT": orders.last_success_at or "",
        "JOSH_RECORDS_FILE": records_file(scope, run),
        **(window if run.window_start else {}),
    }


def _zone_of_host(scope: Scope) -> str:
    files = [
        file for file in (scope.at("/etc/localtime"), "/etc/localtime") if os.path.lexists(file)
    ]
    if not files or os.path.realpath(files[0]).endswith("/UTC"):
        return "UTC"
    try:
        return scope.timezone()
    except BadInput:  # a zone that has no name must not keep every job from running
        return "UTC"


def driver_input(source: Source, orders: Orders) -> str:
    """Return the JSON that the driver of a class reads."""
    run = orders.run
    return json.dumps(
        {
            "name": source.name,
            "class": source.class_path,
            "registry": source.registry,
            "mode": run.mode,
            "args": orders.request.args,
            "run_id": run.id,
            "attempt": run.attempt,
            "window_start": run.window_start,
            "window_end": run.window_end,
            "last_success_at": orders.last_success_at,
            "state": orders.state,
            "failed_references": orders.failed_references.remembered,
            "new_references": orders.new_references,
            "grace": min(_GRACE, run.timeout_seconds / 4) if run.timeout_seconds else _GRACE,
            "variables": orders.variables,
            "max_failed_items": source.max_failed_items,
        }
    )
