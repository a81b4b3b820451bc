"""`renamed_from`: letting a source take over all that belonged to another name.

Each step can be done twice, so that the next install finishes a rename that was cut off.
"""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from difflib import get_close_matches

from josh_units.errors import BadInput, JoshUnitsError, StillRunning
from josh_units.host import files, tokens
from josh_units.host.scope import Scope
from josh_units.host.settings import range_file
from josh_units.install import folders
from josh_units.install.plan import Plan
from josh_units.model import paths
from josh_units.store import Store, databases
from josh_units.text.wording import did_you_mean, listed


def check(scope: Scope, plan: Plan) -> list[str]:
    """Refuse a rename that would lose something. Returns warnings, and changes nothing."""
    host, warnings = plan.existing.host, []
    if not (plan.renames and host and databases.has_records(scope, host.records)):
        return []
    with_files = {new for new in plan.renames if _has_files(scope, new)}  # only root can see that
    with Store(scope, host.records, any_version=True) as store:
        running, elsewhere = store.running_sources(), store.other_hosts_of([*plan.renames.values()])
        for new, old in plan.renames.items():
            place = f"{plan.config.places[new]}: renamed_from"
            if others := elsewhere.get(old):
                _require_shared(plan, new, old, others[0])
            if old in running:
                raise _is_running(old)
            if (found := store.read_renaming(old, new)).is_done:
                continue
            if old not in plan.existing.sources and not found.has_old_history:
                problem = f"{place}: nothing here is named {old}"
                # Once the new name had run, it would be too late to take the history over.
                removed = set(plan.removed) - set(plan.renames.values())
                if alike := get_close_matches(old.lower(), map(str.lower, removed)):
                    alike = sorted(name for name in removed if name.lower() in alike)
                    hint = did_you_mean(old, alike, f"Was it {listed(alike, 'or')}, which goes?")
                    raise BadInput(problem, f"{hint} If not, remove renamed_from.")
                warnings.append(problem)
            elif found.has_new_history or new in with_files:
                hint = "Remove renamed_from to keep the two apart, or pick a name that is new."
                raise BadInput(f"{place}: {new} has a history of its own", hint)
    return warnings


@contextmanager
def old_names_locked(scope: Scope, plan: Plan) -> Iterator[None]:
    """Keep the old names from running until their units are gone."""
    lock_dir = (plan.existing.host or plan.config.host).lock_dir
    with ExitStack() as held:
        for old in plan.renames.values():
            file = scope.at(paths.lock_file(lock_dir, old))
            if os.path.exists(file) and not held.enter_context(files.lock_if_free(file)):
                raise _is_running(old)
        yield


def apply_renames(scope: Scope, plan: Plan) -> None:
    """Give each renamed source the rows, folder, range and tokens of its old name."""
    host, before, wanted = plan.config.host, plan.existing.sources, plan.config.sources
    if plan.renames:
        with Store(scope, host.records) as store:
            store.rename([(old, before.get(old), wanted[new]) for new, old in plan.renames.items()])
    for new, old in plan.renames.items():
        if not _has_files(scope, new):
            _move(scope.at(paths.work_dir(old)), scope.at(paths.work_dir(new)))
        folders.repair(scope, folders.faults(scope, host, [plan.config.sources[new]]))
        _move(range_file(scope, old), range_file(scope, new))
        tokens.rename_in_scopes(scope, old, new)


def _require_shared(plan: Plan, new: str, old: str, host: str) -> None:
    if not (plan.config.sources[new].shared and old in plan.existing.sources):
        problem = f"{plan.config.places[new]}: renamed_from: {old} is a source of the host {host}"
        raise BadInput(problem, "Remove it there first, or remove renamed_from.")


def _move(old: str, new: str) -> None:
    with suppress(FileNotFoundError):
        os.rename(old, new)


def _has_files(scope: Scope, name: str) -> bool:
    try:
        return bool(os.listdir(scope.at(paths.work_dir(name))))
    except (FileNotFoundError, PermissionError):  # a dry run needs no root
        return False


def _is_running(old: str) -> JoshUnitsError:
    return StillRunning(f"{old} cannot be renamed while it is running", old)
