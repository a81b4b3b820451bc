"""What an install does about a cluster: joining it, publishing to it, and leaving it.

Nothing is deleted. The SQLite file of a host that joins stays as it was.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace

from josh_units.alerts import outbox
from josh_units.config.loader import dependency_mistakes
from josh_units.errors import BadInput, DatabaseUnusable, JoshUnitsError, Mistakes
from josh_units.host import settings
from josh_units.host.scope import Scope
from josh_units.install import database
from josh_units.install.plan import Plan
from josh_units.install.settings_files import write_range
from josh_units.model.patterns import matches
from josh_units.store import databases, joining
from josh_units.text.wording import some_of


def is_involved(plan: Plan) -> bool:
    """Whether the host is in a cluster before the install, or after it."""
    return _was_in_cluster(plan) or bool(plan.config.host.database_url_file)


def check(scope: Scope, plan: Plan) -> list[str]:
    """Raise whatever the cluster would refuse, return warnings, and change nothing."""
    is_in_cluster = bool(plan.config.host.database_url_file)
    if plan.renames and plan.existing.host and is_in_cluster != _was_in_cluster(plan):
        hint = "Install the one first, and then the other."
        raise BadInput("[cluster] cannot change in the same install as a renamed_from", hint)
    if not is_in_cluster:
        _check_leaving(scope, plan)
        return []
    preview = joining.preview(
        scope,
        plan.config.host.records,
        plan.sources,
        must_be_own=_was_in_cluster(plan) and not plan.may_start_empty,
        is_refresh=plan.is_refresh,
    )
    _check_links(preview, plan)
    return list(_pattern_warnings(preview, plan))


def overridden_sources(scope: Scope, plan: Plan) -> list[str]:
    """Name the shared sources for which the install would undo another host's."""
    host = plan.config.host
    if not host.database_url_file:
        return []
    return joining.overridden_sources(
        scope, host.records, plan.config.sources, plan.existing.sources
    )


@contextmanager
def old_database_locked(scope: Scope, plan: Plan) -> Iterator[None]:
    """Keep a SQLite file from being written between its copy and the new settings."""
    with ExitStack() as held:
        if old := _file_to_bring(scope, plan):
            databases.create_or_migrate(scope, old)
            database.refuse_move(held.enter_context(databases.write_locked(scope, old)))
        yield


def prepare(scope: Scope, plan: Plan) -> list[str]:
    """Join or leave the cluster, with the records, and return the warnings."""
    if not plan.config.host.database_url_file:
        warnings = _leave(scope, plan)
        joining.forget_cluster(scope)
        return warnings
    path = _file_to_bring(scope, plan)
    # After a restore nothing is installed yet, and the records are of the sources to come.
    joined = joining.join(
        scope, plan.config.host.records, path, plan.existing.sources or plan.sources
    )
    if joined.has_changed_cluster:
        return ["this host is now in another cluster, without the records of its former one"]
    if path:
        _renumber(scope, plan, joined.run_id_offset)
    return [
        f"the cluster has a source {name} already, whose state and pause stand; "
        f"`josh-units history {alias}` shows this host's earlier runs of it"
        for name, alias in sorted(joined.aliases.items())
    ]


def _was_in_cluster(plan: Plan) -> bool:
    return bool(plan.existing.host and plan.existing.host.database_url_file)


def _file_to_bring(scope: Scope, plan: Plan) -> str | None:
    """Return the SQLite file whose records the host brings into the cluster, if any."""
    path = (plan.existing.host or plan.config.host).database
    return path if not _was_in_cluster(plan) and databases.has_records(scope, path) else None


def _check_links(preview: joining.Preview, plan: Plan) -> None:
    """Refuse broken `after` and `depends_on`: of other hosts, those that this install breaks."""
    everything = dict(preview.sources)
    relevant = everything.keys() | (set(plan.removed) - set(plan.renames.values()))
    places = {name: f"source {name} on {host}" for name, host in preview.host_of.items()}
    for name in everything.keys() - plan.sources.keys():
        source = everything[name]
        everything[name] = source._replace(
            after=tuple(other for other in source.after if other in relevant),
            depends_on=tuple(other for other in source.depends_on if other in relevant),
        )
    mistakes = list(dependency_mistakes(everything, places | plan.config.places, True))
    if mistakes and not plan.is_refresh:
        raise Mistakes(mistakes)


def _pattern_warnings(preview: joining.Preview, plan: Plan) -> Iterator[str]:
    """Yield a warning for each pattern that looks as if it covered other hosts' sources."""
    config, others = plan.config, sorted(preview.sources.keys() - plan.sources.keys())
    for name, used in config.patterns.items():
        for pattern in used:
            if left_out := sorted(set(matches(pattern, others)) - set(config.sources[name].inputs)):
                yield (
                    f'{config.places[name]}: "{pattern}" covers only the sources of this host; '
                    f"to include {some_of(left_out)}, add each by name"
                )


def _check_leaving(scope: Scope, plan: Plan) -> None:
    assert plan.existing.host is not None
    try:
        others = joining.other_hosts(scope, plan.existing.host.records)
    except JoshUnitsError as error:
        if plan.may_start_empty:
            return
        hint = "Mend that, or run `josh-units install --start-empty` to go on without its record."
        raise DatabaseUnusable(f"this host cannot leave, since {error.message}", hint) from None
    if doubled := sorted(others.keys() & plan.sources.keys()):
        raise BadInput(
            f"{some_of(doubled)} would run both here and on {others[doubled[0]][0]}",
            "Remove it from one of the two, or retire that host.",
        )


def _leave(scope: Scope, plan: Plan) -> list[str]:
    assert plan.existing.host is not None
    path = plan.config.host.database
    aside = database.dated_name(scope, path)
    had_records = databases.has_records(scope, path)
    databases.create_or_migrate(scope, path)
    try:
        left = joining.leave(
            scope, plan.existing.host.records, path, plan.sources, aside if had_records else None
        )
    except JoshUnitsError as error:
        if not plan.may_start_empty:
            raise
        return [f"{error.message}, so this host goes on from {scope.at(path)}, as that was"]
    for asked in left.ranges:
        if asked.source in plan.sources:
            write_range(scope, asked)
    if left.has_set_aside:
        return [f"the record from before the cluster is now {scope.at(aside)}"]
    return []


def _renumber(scope: Scope, plan: Plan, offset: int) -> None:
    """Add the offset to the ids of runs in the ranges' files and the outbox."""
    for name in plan.existing.sources if offset else ():
        with suppress(JoshUnitsError):
            if (asked := settings.read_range(scope, name)) and asked.after_run:
                write_range(scope, asked._replace(after_run=asked.after_run + offset))
    with suppress(outbox.DamagedOutbox):
        state = outbox.read_outbox(scope)
        for name, told in state.source_states.items():
            state.source_states[name] = replace(
                told, outcome_run_id=(told.outcome_run_id or 0) + offset
            )
        outbox.write_outbox(scope, outbox.as_json(state))
