"""Which records an install goes on from, when the database has moved or is lost.

Nothing is deleted, and whatever is not a plain copy comes with a warning.
"""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import count

from josh_units.errors import DatabaseDamaged, DatabaseLost, DatabaseUnusable, JoshUnitsError
from josh_units.host import clock
from josh_units.host.scope import Scope
from josh_units.install.plan import Plan
from josh_units.store import databases
from josh_units.text.wording import printable


@dataclass(frozen=True)
class Steps:
    """What an install must do to have the records at the configured path."""

    warning: str | None = None
    copy_from: str | None = None
    set_aside_as: str | None = None
    loss: str | None = None  # in words, if there are no records to go on from


def preview(scope: Scope, plan: Plan) -> Steps:
    """Return the steps, as far as they are known before the file's owner and mode are fixed."""
    path = plan.config.host.database
    is_faulty = any(f.entry.path in (path, os.path.dirname(path)) for f in plan.existing.faults)
    if is_faulty and not databases.is_blank(scope, path):
        return Steps()
    return _decide(scope, plan)


@contextmanager
def old_database_locked(scope: Scope, plan: Plan) -> Iterator[None]:
    """Keep a database that is moving from being written between its copy and the new settings."""
    old, new = plan.existing.host, plan.config.host
    with ExitStack() as held:
        if old and os.path.realpath(scope.at(old.database)) != os.path.realpath(
            scope.at(new.database)
        ):
            with suppress(DatabaseUnusable):  # which may be the very reason for the move
                if databases.has_records(scope, old.database):
                    databases.create_or_migrate(scope, old.database)
                    refuse_move(held.enter_context(databases.write_locked(scope, old.database)))
        yield


def refuse_move(running: set[str]) -> None:
    """Refuse to move the records while any of these sources is running."""
    if running:
        message = f"[paths] and [cluster] cannot change while {min(running)} is running"
        raise JoshUnitsError(message, "Install again when it has ended.")


def prepare(scope: Scope, plan: Plan) -> list[str]:
    """Make the database ready at its path, and return the warnings."""
    path, steps = plan.config.host.database, _decide(scope, plan)
    refuse_loss(plan, steps)
    if steps.set_aside_as:
        databases.copy_file(scope, path, steps.set_aside_as)
    if steps.copy_from:
        databases.copy(scope, steps.copy_from, path)
    databases.create_or_migrate(scope, path)
    return [steps.warning] if steps.warning else []


def refuse_loss(plan: Plan, steps: Steps) -> None:
    """Refuse to start an empty database in place of a lost one, unless that was asked for.

    It would end every pause, and have every class load all its data again.
    """
    if steps.loss and not plan.may_start_empty:
        raise DatabaseLost(steps.loss)


def _decide(scope: Scope, plan: Plan) -> Steps:
    if plan.existing.host is None:
        return Steps()
    old, new = plan.existing.host.database, plan.config.host.database
    has_new = databases.has_records(scope, new)
    if os.path.realpath(scope.at(old)) == os.path.realpath(scope.at(new)):
        return Steps() if has_new else _start_empty(scope, old, "is missing or empty")
    try:
        has_old, problem = databases.has_records(scope, old), "is missing or empty"
    except DatabaseDamaged:
        has_old, problem = False, "is damaged"
    if not has_new:
        return Steps(copy_from=old) if has_old else _start_empty(scope, old, problem)
    if not has_old:
        return _continue_from(scope, new, f"{scope.at(old)} {problem}")
    return _between_two_records(scope, old, new)


def _between_two_records(scope: Scope, old: str, new: str) -> Steps:
    if databases.have_same_records(scope, old, new):
        return Steps()
    if databases.continues(scope, new, old):
        return _continue_from(scope, new, f"{scope.at(old)} is behind, and stays as it is")
    aside = dated_name(scope, new)
    warning = (
        f"{scope.at(new)} holds another history, which is set aside as {scope.at(aside)}; "
        f"the history, pauses and carried state in use are carried over from {scope.at(old)}"
    )
    return Steps(warning, copy_from=old, set_aside_as=aside)


def _start_empty(scope: Scope, path: str, problem: str) -> Steps:
    loss = f"the database {scope.at(path)} {problem}"
    warning = (
        f"{loss}, so this install starts an empty one. The history, "
        "the pauses and the carried state are lost: sources that were paused with "
        "`josh-units pause` run again. If you have a backup, restore it and install again."
    )
    return Steps(warning, loss=loss)


def _continue_from(scope: Scope, path: str, cause: str) -> Steps:
    start = databases.last_run_start(scope, path)
    age = f"whose last run began at {printable(start)}" if start else "which has no runs"
    return Steps(
        f"{cause}, so the history, pauses and carried state are those of {scope.at(path)}, {age}"
    )


def dated_name(scope: Scope, path: str) -> str:
    """Return an unused name, with today's date, for a copy of the file."""
    dated = f"{path}.{datetime.fromtimestamp(clock.now(), UTC):%Y-%m-%d}"
    names = (dated if number == 1 else f"{dated}.{number}" for number in count(1))
    return next(name for name in names if not os.path.lexists(scope.at(name)))
