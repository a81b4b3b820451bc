"""The rows of `ingestion_files`: from the scan that finds a file to the run that succeeds with it.

A file is `settling`, then `pending`, and then `done`. A pending one names the last run that was
given it, and only one that names none starts its source.
"""

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, NamedTuple

from josh_units.host.manager import Service
from josh_units.model.files import FileRow, path_text
from josh_units.model.rows import parse_rows
from josh_units.model.run import Cause, Outcome, Run
from josh_units.model.source import Source
from josh_units.model.start import QueueEntry
from josh_units.rules import files as rules
from josh_units.sql.connection import Query, marks
from josh_units.store import queue, runs, sources
from josh_units.store.session import Session
from josh_units.store.writing import writing
from josh_units.text.times import MINUTE, stored_time, to_utc_text

if TYPE_CHECKING:
    from josh_units.host.listing import Listing

_MAX_INTERRUPTIONS = 10  # in a row; the job itself may be what brings the host down
_BATCH = 5000

_SELECT = f"SELECT {', '.join(FileRow._fields)} FROM ingestion_files WHERE source = ?"
_OPEN = "state != 'done' AND missing_since IS NULL"  # which an index holds
_PENDING = f"{_OPEN} AND state = 'pending'"
_SETTLING = f"{_OPEN} AND state = 'settling'"
_UNTRIED = (
    f"SELECT 1 FROM ingestion_files WHERE source = ? AND {_PENDING} AND run_id IS NULL LIMIT 1"
)
_COUNT = "(SELECT count(*) FROM ingestion_files WHERE source = name AND {})"


class ScanResult(NamedTuple):
    """What a scan leaves to do."""

    settles_at: float | None = None  # when the next file will have, if it stays as it is
    is_outdated: bool = False  # a later scan may have been recorded first, so this one was not


class Offer(NamedTuple):
    """The files that a run would be given now."""

    paths: tuple[str, ...] = ()
    left_out: tuple[str, ...] = ()  # pending rows that the runner's own listing does not bear out
    has_untried: bool = False
    obstacle: str | None = None  # why the runner cannot see the folder of an untried file


def scan_number(db: Session, name: str) -> int:
    """Read how many scans have changed the source's record. Ask before a scan begins."""
    number = db.sql.value("SELECT scan_number FROM ingestion_sources WHERE name = ?", name)
    return number if isinstance(number, int) else 0


def record_scan(
    db: Session, source: Source, listing: "Listing", number: int, *, queues: bool = True
) -> ScanResult:
    """Bring the record in step with a listing. If it `queues`, new files start the source.

    The comparison is made before the write lock is taken, and only a change takes that.
    """
    name, seen = source.name, rules.Sighting(listing.began_at, listing.ended_at, source.settle)
    # With the number of rows, so that a file whose row someone has deleted is new again.
    query = f"""SELECT scan_digest, files_known = {_COUNT.format("TRUE")}, files_problem
                FROM ingestion_sources WHERE name = ?"""
    last, settling, untried = db.sql.query_all(
        Query(query, [name]), Query(f"{_SELECT} AND {_SETTLING}", [name]), Query(_UNTRIED, [name])
    )
    if not last or db.coordinator.obstacles([source]):
        return ScanResult()
    [(digest, has_same_rows, problem)], new_digest = last, listing.digest
    is_comparable = has_same_rows and problem == listing.problem
    if is_same := is_comparable and digest == new_digest:
        changes = rules.compare_added([], parse_rows(FileRow, settling), {}, seen, False)
    elif is_comparable and (added := listing.added_since(str(digest))) is not None:
        # Only a file that has been missing can have a row already.
        missing = db.sql.query(f"{_SELECT} AND missing_since IS NOT NULL", [name])
        rows = parse_rows(FileRow, missing), parse_rows(FileRow, settling)
        changes = rules.compare_added(*rows, added, seen, problem is None)
    else:
        changes = _compare_all(db, name, listing, seen)
    is_queued = queue.find(db, name, Cause.FILES) is not None
    is_due = bool(untried) and _may_start(db, source, False, seen.ended_at)
    if not is_same or any(changes) or (queues and is_queued != is_due):
        with writing(db) as now:
            if scan_number(db, name) != number:
                return ScanResult(is_outdated=True)
            _apply(db, name, changes, now)
            db.sql.write(
                f"""UPDATE ingestion_sources SET scan_number = ?, scan_digest = ?,
                        files_problem = ?, files_known = {_COUNT.format("TRUE")} WHERE name = ?""",
                [number + 1, new_digest, listing.problem, name],
            )
            _recount(db, name)
            if changes.has_arrivals:
                sources.set_time(db, name, "chained_at", now)
            _set_start(db, source, changes.has_arrivals, queues, now)
        if problem != listing.problem:
            db.to_wake.add(Service.HEALTH_PASS)
        if not queues:
            db.to_wake.add(Service.DISPATCHER)
    query = f"SELECT min(changed_at) FROM ingestion_files WHERE source = ? AND {_SETTLING}"
    earliest = db.sql.value(query, name) if settling or any(changes) else None
    return ScanResult(stored_time(earliest) + source.settle + 0.001 if earliest else None)


def find_offer(db: Session, name: str, listing: "Listing") -> Offer:
    """Find the pending files that the runner's own listing shows unchanged."""
    query = f"SELECT path, version, run_id FROM ingestion_files WHERE source = ? AND {_PENDING}"
    if not (rows := db.sql.query(query, [name])):
        return Offer()
    folders, versions = listing.folders(), {str(path): version for path, version, _ in rows}
    paths = tuple(sorted(rules.as_listed(versions, folders)))
    left_out = versions.keys() - set(map(path_text, paths))
    untried = {str(path) for path, _, run_id in rows if run_id is None}
    unseen = set(map(rules.folder_of, untried)) - set(map(path_text, folders))
    has_untried = bool(untried - left_out)
    if unseen and listing.problem and not has_untried:
        return Offer(obstacle=listing.problem)
    return Offer(paths, tuple(left_out), has_untried)


def give(db: Session, run: Run, left_out: Collection[str] = ()) -> None:
    """Store that a run has the pending files but for these, which uses up the start for them."""
    if run.args:  # it may do only a part of the work
        return
    query = f"UPDATE ingestion_files SET run_id = ? WHERE source = ? AND {_PENDING}"
    db.sql.write(query, [run.id, run.source])
    _change(db, run.source, "UPDATE ingestion_files SET run_id = NULL", [], [*left_out])
    queue.remove(db, run.source, Cause.FILES)


def close(db: Session, run: Run, outcome: Outcome, is_retried: bool) -> None:
    """After a success the run's files are done. After an interruption they start it again."""
    given = "source = ? AND state != 'done' AND run_id = ?"
    if outcome.status == "success":
        query = f"UPDATE ingestion_files SET state = 'done' WHERE {given}"
        db.sql.write(query, [run.source, run.id])
        _recount(db, run.source)
    elif outcome.status == "interrupted" and not (outcome.was_stopped or is_retried):
        recent = runs.recent(db, run.source, _MAX_INTERRUPTIONS)
        if sum(one.status == "interrupted" for one in recent) < _MAX_INTERRUPTIONS:
            query = f"UPDATE ingestion_files SET run_id = NULL WHERE {given}"
            db.sql.write(query, [run.source, run.id])
    db.to_wake.add(Service.DISPATCHER)  # to scan for what has come or changed in the meantime


def _compare_all(db: Session, name: str, listing: "Listing", seen: rules.Sighting) -> rules.Changes:
    is_done = "state = 'done' AND missing_since IS NULL"
    query = f"""SELECT path || '\n' || version || '\n' || folder_inode FROM ingestion_files
                WHERE source = ? AND {is_done}"""
    with db.transaction(to_write=False):  # or a run that ends in between would hide its files
        done, others = db.sql.query_all(
            Query(query, [name]), Query(f"{_SELECT} AND NOT ({is_done})", [name])
        )
    rows, folders = rules.without_done({key for (key,) in done if key}, listing.folders())
    rows += parse_rows(FileRow, others)
    return rules.compare(rows, folders, seen, listing.problem is None)


def _may_start(db: Session, source: Source, has_arrivals: bool, now: float) -> bool:
    """An only_if that has just said no is asked again for a new file, or else by a later pass."""
    state = db.state(source.name)
    if state.row is None or not source.starts_for_files or state.row.schedule_mode == "manual":
        return False
    skip = state.last_skip
    was_held_back = skip and skip.reason == "condition" and 0 <= now - skip.last < MINUTE
    return has_arrivals or not was_held_back or Cause.FILES in state.queue


def _set_start(db: Session, source: Source, has_arrivals: bool, queues: bool, now: float) -> None:
    name = source.name
    if not (db.sql.value(_UNTRIED, name) and _may_start(db, source, has_arrivals, now)):
        queue.remove(db, name, Cause.FILES)
    elif queues:
        queue.add(db, QueueEntry(name, Cause.FILES, now))


def _apply(db: Session, name: str, changes: rules.Changes, now: float) -> None:
    replaced = [row.path for row in changes.replaced]
    _change(db, name, "DELETE FROM ingestion_files", [], changes.forgotten + replaced)
    insert = f"INSERT INTO ingestion_files (source, {', '.join(FileRow._fields)}) VALUES "
    one_row, step = f"(?, {marks(FileRow._fields)})", _BATCH // len(FileRow._fields)
    for at in range(0, len(changes.replaced), step):
        batch = changes.replaced[at : at + step]
        values = [value for row in batch for value in (name, *row)]
        db.sql.write(insert + ", ".join([one_row] * len(batch)), values)
    update = "UPDATE ingestion_files SET"
    _change(db, name, f"{update} state = 'pending'", [], changes.settled)
    _change(db, name, f"{update} missing_since = ?", [to_utc_text(now)], changes.missing)
    for path, version in changes.versions.items():
        _change(db, name, f"{update} version = ?", [version], [path])
    for inode, paths in changes.moved.items():
        _change(db, name, f"{update} folder_inode = ?", [inode], paths)
    # A run may have failed only because they had gone, so those that are back start another.
    is_kept = """state = 'done' OR run_id IN
        (SELECT id FROM ingestion_runs WHERE source = ? AND status = 'running')"""
    back = f"{update} missing_since = NULL, run_id = CASE WHEN {is_kept} THEN run_id END"
    _change(db, name, back, [name], changes.returned)


def _change(
    db: Session, name: str, statement: str, values: Sequence[object], paths: Sequence[str]
) -> None:
    """Run an UPDATE or a DELETE on the source's rows with these paths."""
    for at in range(0, len(paths), _BATCH):
        batch = paths[at : at + _BATCH]
        condition = f"source = ? AND path IN ({marks(batch)})"
        db.sql.write(f"{statement} WHERE {condition}", [*values, name, *batch])


def _recount(db: Session, name: str) -> None:
    """Store the counts with the source's row, from which health has them at no further cost."""
    query = f"""UPDATE ingestion_sources SET files_pending = {_COUNT.format(_PENDING)},
                    files_settling = {_COUNT.format(_SETTLING)} WHERE name = ?"""
    db.sql.write(query, [name])
    db.forget([name])
    db.touched.add(name)
