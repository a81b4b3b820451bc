"""What an install does about a cluster: joining it, staying in step with it, and leaving it.

Nothing is deleted. The SQLite file of a host that joins stays as it was.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace

from josh_units.alerts import outbox
from josh_units.cluster.member import no_tables
from josh_units.config.loader import dependency_mistakes
from josh_units.errors import BadInput, DatabaseUnusable, JoshUnitsError, Mistakes
from josh_units.host import settings
from josh_units.host.scope import Scope
from josh_units.install import database
from josh_units.install.plan import Plan
from josh_units.install.range_files import write_range
from josh_units.store import databases, joining, ranges
from josh_units.store.session import Session, open_session
from josh_units.text.wording import some_of


def is_concerned(plan: Plan) -> bool:
    return _was_in_cluster(plan) or bool(plan.config.host.database_url_file)


def check(scope: Scope, plan: Plan) -> None:
    """Refuse what the cluster would, by doing it all and taking it back."""
    is_in_cluster = bool(plan.config.host.database_url_file)
    if plan.renames and plan.existing.host and is_in_cluster != _was_in_cluster(plan):
        hint = "Install the one first, and then the other."
        raise BadInput("[cluster] cannot change in the same install as a renamed_from", hint)
    if not is_in_cluster:
        return _check_leaving(scope, plan)
    with open_session(scope, plan.config.host.records, any_version=True) as db:
        if _was_in_cluster(plan) and not (db.sql.stored_version() or plan.may_start_empty):
            raise no_tables()
        with joining.rehearsing(db):
            if plan.is_refresh:
                db.cluster.membership.require_member()  # an upgrade must not revive a retired host
            joining.join(db)
            db.coordinator.publish(plan.sources, is_refresh=plan.is_refresh)
            _check_links(db, plan)
    return None


@contextmanager
def old_one_frozen(scope: Scope, plan: Plan) -> Iterator[None]:
    """Keep a SQLite file from being written between its copy and the new settings."""
    with ExitStack() as held:
        if old := _record_to_bring(scope, plan):
            databases.create_or_migrate(scope, old)
            database.refuse_move(held.enter_context(databases.frozen(scope, old)))
        yield


def prepare(scope: Scope, plan: Plan) -> list[str]:
    """Make the records ready where they are to be, and give the warnings."""
    if not plan.config.host.database_url_file:
        return _leave(scope, plan)
    old = _record_to_bring(scope, plan)
    with open_session(scope, plan.config.host.records, any_version=True) as db:
        if old is None:
            joining.join(db)
            return []
        # It is frozen, and has today's schema.
        with open_session(scope, old, any_version=True) as own:
            brought = joining.bring(own, db, plan.existing.sources)
    _renumber(scope, plan, brought.shift)
    return [
        f"the cluster has a source {name} already, whose state and pause stand; "
        f"`josh-units history {alias}` shows this host's earlier runs of it"
        for name, alias in sorted(brought.aliases.items())
    ]


def _was_in_cluster(plan: Plan) -> bool:
    return bool(plan.existing.host and plan.existing.host.database_url_file)


def _record_to_bring(scope: Scope, plan: Plan) -> str | None:
    path = (plan.existing.host or plan.config.host).database
    return path if not _was_in_cluster(plan) and databases.has_record(scope, path) else None


def _check_links(db: Session, plan: Plan) -> None:
    """Of other hosts' links, only those to a source that this install removes are its business."""
    everything = {name: one.source for name, one in db.cluster.published.settings().items()}
    relevant = everything.keys() | (set(plan.removed) - set(plan.renames.values()))
    places = {
        one.source: f"source {one.source} on {one.host}" for one in db.cluster.published.members()
    }
    for name in everything.keys() - plan.sources.keys():
        source = everything[name]
        everything[name] = source._replace(
            after=tuple(one for one in source.after if one in relevant),
            depends_on=tuple(one for one in source.depends_on if one in relevant),
        )
    mistakes = list(dependency_mistakes(everything, places | plan.config.places, True))
    if mistakes and not plan.is_refresh:
        raise Mistakes(mistakes)


def _check_leaving(scope: Scope, plan: Plan) -> None:
    assert plan.existing.host is not None
    try:
        with open_session(scope, plan.existing.host.records) as db:
            others = [one for one in db.cluster.published.members() if one.host != db.cluster.host]
    except JoshUnitsError as error:
        if plan.may_start_empty:
            return
        hint = "Mend that, or run `josh-units install --start-empty` to go on without its record."
        raise DatabaseUnusable(f"this host cannot leave, since {error.message}", hint) from None
    if doubled := [one for one in others if one.source in plan.sources]:
        raise BadInput(
            f"{some_of(sorted({one.source for one in doubled}))} would run both here and on "
            f"{doubled[0].host}",
            "Remove it from one of the two, or retire that host.",
        )


def _leave(scope: Scope, plan: Plan) -> list[str]:
    assert plan.existing.host is not None
    path, warnings = plan.config.host.database, []
    had_record = databases.has_record(scope, path)
    databases.create_or_migrate(scope, path)
    try:
        with open_session(scope, plan.existing.host.records) as db:
            # One that was uninstalled or retired has left, and its record has stayed behind.
            if not (is_member := db.cluster.membership.is_member()):
                with open_session(scope, path, any_version=True) as new:
                    if joining.is_copied_out(db, new, plan.sources):
                        return []  # by an install that was cut off
            asked = ranges.all_asked(db)
            if had_record:
                databases.keep_copy(scope, path, aside := database.dated_name(scope, path))
                warnings.append(f"the record from before the cluster is now {scope.at(aside)}")
            with open_session(scope, path, any_version=True) as new:
                (joining.take_out if is_member else joining.copy_out)(db, new)
    except JoshUnitsError as error:
        if not plan.may_start_empty:
            raise
        return [f"{error.message}, so this host goes on from {scope.at(path)}, as that was"]
    for one in (one for one in asked if one.source in plan.sources):
        write_range(scope, one)
    return warnings


def _renumber(scope: Scope, plan: Plan, shift: int) -> None:
    """Have the files that name a run follow its new id."""
    for name in plan.existing.sources if shift else ():
        with suppress(JoshUnitsError):
            if (asked := settings.read_range(scope, name)) and asked.after_run:
                write_range(scope, asked._replace(after_run=asked.after_run + shift))
    with suppress(outbox.DamagedOutbox):
        sent = outbox.read_outbox(scope)
        for name, told in sent.told.items():
            sent.told[name] = replace(told, outcome_run_id=(told.outcome_run_id or 0) + shift)
        outbox.write_outbox(scope, outbox.as_json(sent))
