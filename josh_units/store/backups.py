"""Writing a backup of the records, and restoring one such that nothing is started a second time.

A backup is a SQLite file with the records' own tables and two more, whichever engine they came
from. `backup_manifest` has one row, with the format's version. `backup_files` holds the text of
the tokens, the outbox and each range. The file's last 32 bytes are the SHA-256 of all before them.
The backup of a cluster also has that cluster's own tables. Format 1 has neither.
"""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import BinaryIO, NamedTuple

from josh_units import __version__
from josh_units.cluster.coordinator import SingleHost
from josh_units.cluster.hosts import remember_id
from josh_units.errors import BadInput, JoshUnitsError, StillRunning
from josh_units.host import clock, files, settings
from josh_units.host.accounts import own_rights
from josh_units.host.scope import Scope
from josh_units.model.run import Cause, Outcome
from josh_units.model.source import Installed, Source
from josh_units.sql import sqlite
from josh_units.sql.connection import VERSION
from josh_units.store import databases, planned, queue, ranges, runs, sources, ticks, transfer
from josh_units.store.session import Session, open_session
from josh_units.store.writing import sync_with_settings, writing
from josh_units.text.times import stored_time, to_utc_text

FORMAT = 2
RANGE_PREFIX = "ranges/"  # of the name of a range's file in a backup

_APPLICATION_ID, _APPLICATION_ID_OFFSET = b"josh", 68  # in SQLite's header
_SMALLEST_PAGE = 512
_CHECKSUM_SIZE = 32

_WAS_RUNNING = Outcome("interrupted", error="it was running when the backup was made")
_LOST = "the records were restored from a backup that does not say what became of it"


class Written(NamedTuple):
    """What `write` has done."""

    runs: int
    set_aside: str | None  # the file that holds an earlier backup, of other records


class Dropped(NamedTuple):
    """A start that the backup had waiting, and that is not made."""

    source: str
    cause: str


class _Manifest(NamedTuple):
    format: int
    made_at: str
    version: str  # of josh-units


class _WorkingCopy(NamedTuple):
    """A backup in a temporary file that has no name, so that not even a kill leaves it behind."""

    db: Session
    content: BinaryIO


class _Lineage(NamedTuple):
    """What tells whether records go on from those in a backup."""

    last_run: tuple[int, str] | None  # its id and start
    paused_or_with_state: set[str]


class Backup:
    """A backup that has been checked, and can be restored. `read` gives one."""

    def __init__(self, copy: Session) -> None:
        self._copy = copy
        self.made_at = _read_manifest(copy).made_at
        self.runs = _count_runs(copy)
        self.files: dict[str, str] = dict(copy.sql.query("SELECT name, content FROM backup_files"))
        self.open_ranges = {each.source for each in ranges.all_progress(copy) if not each.ended_at}
        query = "SELECT 1 FROM sqlite_master WHERE name = ?"
        self.is_of_cluster = bool(copy.sql.value(query, transfer.CLUSTER_TABLES[0]))

    def restore(
        self,
        path: str,
        to_be_installed: Mapping[str, Source] | None,
        set_aside_as: Path,
        present_files: Mapping[str, str],
    ) -> list[Dropped]:
        """Replace the records at `path`, and return the starts that are dropped.

        Any present records are first saved as the backup `set_aside_as`, with `present_files`.
        Both are done under one write lock, so whatever others write is either in that file or in
        force. Before the first install, `to_be_installed` says which ticks have passed.

        If `path` is a cluster's empty database, the cluster is rebuilt in it.
        """
        scope = self._copy.scope
        dropped = _drop_unfinished_work(self._copy, stored_time(self.made_at), clock.now())
        is_lost = not databases.has_records(scope, path)
        with (
            _new_backup(scope) as replaced,
            open_session(scope, path, any_version=is_lost) as db,
            db.transaction(),
        ):
            if not db.sql.stored_version():
                self._rebuild_cluster(db)
            if running := db.coordinator.running_sources(only_here=False):
                name = min(running)
                raise StillRunning(f"nothing is restored while {name} is running", name)
            if transfer.source_names(db):
                _fill(replaced.db, db, present_files)
                with own_rights():
                    _save(replaced, set_aside_as, clock.now())
            _replace_records(self._copy, db, to_be_installed)
        return dropped

    def _rebuild_cluster(self, db: Session) -> None:
        """Create the tables, with the backup's hosts and their sources, and enter this host.

        The other hosts' sources stay in force, and so keep their records, until those join again.
        """
        membership = db.cluster.membership
        db.sql.migrate()
        membership.continue_remembered_cluster()
        if self.is_of_cluster:
            transfer.copy_cluster(self._copy, db)
            membership.await_all()
        membership.join()
        remember_id(db.scope, membership.cluster_id())
        if installed := settings.read_sources(db.scope, skip_damaged=True):
            db.coordinator.publish(installed, is_refresh=True)


def write(scope: Scope, path: Path, texts: Mapping[str, str]) -> Written:
    """Write a backup of the records in use, and of these files' texts, to `path` atomically.

    An earlier backup there is set aside, unless the records go on from those that it holds.
    """
    has_earlier = path.exists() and path.stat().st_size > 0
    earlier, made_at = _lineage_of_file(scope, path) if has_earlier else None, clock.now()
    with _new_backup(scope) as new:
        with open_session(scope) as db, db.transaction(to_write=False):
            _fill(new.db, db, texts)
        is_superseded = earlier is not None and _continues(new.db, earlier)
        set_aside = _set_aside(path) if has_earlier and not is_superseded else None
        written = Written(_count_runs(new.db), set_aside)
        _save(new, path, made_at)
    return written


@contextmanager
def read(scope: Scope, path: Path) -> Iterator[Backup]:
    """Open the backup at `path` for a block. Raises BadInput if it is damaged or too new."""
    with _checked_copy(scope, path) as copy:
        yield Backup(copy)


def is_backup(path: Path) -> bool:
    """Whether the file begins as our backups do."""
    with path.open("rb") as file:
        file.seek(_APPLICATION_ID_OFFSET)
        return file.read(len(_APPLICATION_ID)) == _APPLICATION_ID


def timestamp(time: float) -> str:
    """Spell a time for the name of a file that is set aside."""
    return f"{datetime.fromtimestamp(time, UTC):%Y%m%dT%H%M%S.%f}Z"


# Writing


@contextmanager
def _new_backup(scope: Scope) -> Iterator[_WorkingCopy]:
    """Create a backup with no records, to be passed to `_fill` and then to `_save`."""
    with _working_copy(scope) as copy:
        sql = copy.db.sql
        sql.write(f"PRAGMA application_id = {int.from_bytes(_APPLICATION_ID)}")
        sql.migrate()
        sql.write("CREATE TABLE backup_manifest (format INTEGER, made_at TEXT, version TEXT)")
        sql.write("CREATE TABLE backup_files (name TEXT PRIMARY KEY, content TEXT NOT NULL)")
        yield copy


def _fill(backup: Session, db: Session, texts: Mapping[str, str]) -> None:
    """Copy the records, which must be in a transaction, and the texts into a new backup."""
    with backup.transaction():
        transfer.replace(db, backup)
        if db.coordinator.host:
            for table in transfer.CLUSTER_TABLES:
                backup.sql.write(f"CREATE TABLE {table} ({', '.join(db.sql.columns(table))})")
            transfer.copy_cluster(db, backup)
        range_texts = {
            RANGE_PREFIX + asked.source: settings.range_to_json(asked)
            for asked in ranges.all_asked(db)
        }
        backup.sql.insert_all("backup_files", ("name", "content"), {**texts, **range_texts}.items())
        _close_own_run(backup)


def _close_own_run(backup: Session) -> None:
    """Close the run that is making this backup as a success, which the file's existence proves."""
    name, run_id = os.environ.get("JOSH_SOURCE", ""), os.environ.get("JOSH_RUN_ID")
    for run in runs.running(backup, name):
        if str(run.id) == run_id:
            runs.close(backup, run, Outcome("success"), clock.now())


def _save(copy: _WorkingCopy, path: Path, made_at: float) -> None:
    """Add the manifest and the checksum to a new backup, and write it to `path` atomically."""
    manifest = _Manifest(FORMAT, to_utc_text(made_at), __version__)
    copy.db.sql.insert_all("backup_manifest", _Manifest._fields, [manifest])
    copy.content.write(_checksum(copy.content))
    files.copy_atomically(copy.content, path, 0o600)


def _set_aside(path: Path) -> str:
    """Copy the file, so that `path` is always a backup. A second try takes the same name."""
    aside = f"{path}.{timestamp(path.stat().st_mtime)}"
    with path.open("rb") as content:
        files.copy_atomically(content, aside, 0o600)
    return aside


def _lineage_of_file(scope: Scope, path: Path) -> _Lineage | None:
    """Read an earlier backup's lineage, or None if it is damaged or from a newer release."""
    with suppress(BadInput), _checked_copy(scope, path) as earlier:
        return _lineage(earlier)
    return None


def _lineage(db: Session) -> _Lineage:
    last = db.sql.query("SELECT id, started_at FROM ingestion_runs ORDER BY id DESC LIMIT 1")
    query = """SELECT name FROM ingestion_sources WHERE schedule_mode = 'paused'
               UNION SELECT source FROM ingestion_state"""
    return _Lineage(last[0] if last else None, {name for (name,) in db.sql.query(query)})


def _continues(db: Session, earlier: _Lineage) -> bool:
    """Whether the records have the earlier ones' last run, or have pruned it.

    If those had no runs, they must have their pauses and states.
    """
    if earlier.last_run is None:
        return earlier.paused_or_with_state <= _lineage(db).paused_or_with_state
    query = "SELECT id, started_at FROM ingestion_runs WHERE id >= ? ORDER BY id LIMIT 1"
    found = next(iter(db.sql.query(query, earlier.last_run[:1])), None)
    return found is not None and (found == earlier.last_run or found[0] > earlier.last_run[0])


# Restoring


def _drop_unfinished_work(backup: Session, made_at: float, now: float) -> list[Dropped]:
    """Close the backup's runs, empty its queue and halt its ranges.

    Whatever was under way or waiting may have been done since, by the host that made the backup.
    """
    with backup.transaction():
        for run in (run for run in runs.all_running(backup) if not run.is_watched):
            runs.close(backup, run, _WAS_RUNNING, made_at)
        overdue = [plan for plan in planned.plans(backup) if plan.at <= now]
        for plan in overdue:
            planned.remove(backup, plan)
        entries = queue.all_entries(backup)
        for entry in entries:
            queue.remove(backup, entry.source, entry.cause)
            if entry.cause == Cause.TICK and entry.tick:
                ticks.skip_claimed(backup, Source(entry.source), entry.tick, now, "missed", _LOST)
        for progress in ranges.all_progress(backup):
            if not progress.ended_at:
                ranges.save_progress(backup, progress._replace(ended_at=to_utc_text(now)))
    waiting = [
        Dropped(entry.source, entry.cause)
        for entry in entries
        if entry.cause != Cause.WINDOW and not entry.range_of
    ]
    return sorted([*waiting, *(Dropped(plan.source, "planned") for plan in overdue)])


def _replace_records(
    backup: Session, db: Session, to_be_installed: Mapping[str, Source] | None
) -> None:
    """Replace the records with the backup's, such that no tick up to now runs afterwards."""
    with writing(db, follows_settings=False) as now:
        db.load(names := sources.names(db))
        claimed = {name: ticks.history(db, name).last_tick for name in names}
        armed = {name: bool(sources.require(db, name).timer_armed) for name in claimed}
        transfer.replace(backup, db)
        backed_up = sources.names(db)
        if to_be_installed is None:
            sync_with_settings(db, now)
            sources.set_timers_armed(db, armed, now)
        db.load(names := sources.names(db))
        for name in names:
            installed = db.coordinator.find_settings(name)
            if installed and installed.since and name not in backed_up:
                ticks.claim(db, name, installed.since)  # and not now, as a new row would have it
            if source := installed.source if installed else (to_be_installed or {}).get(name):
                ticks.record_unrun(db, Installed(source, "", since=0), now, _LOST)
            last_tick = ticks.history(db, name).last_tick
            ticks.claim(db, name, max(now, last_tick, claimed.get(name, 0)))
            if sources.require(db, name).timer:  # the runs since the backup have had their effects
                sources.set_columns(db, name, watched_since=to_utc_text(now))


# The file


@contextmanager
def _checked_copy(scope: Scope, path: Path) -> Iterator[Session]:
    """Open a copy of the backup, at today's schema. Raises BadInput if it is not sound."""
    hint = "Name a file that `josh-units backup` has written, and copy it whole."
    damaged = BadInput(f"{path} is damaged, or is no backup of josh-units", hint)
    if not is_backup(path):
        raise damaged
    with _working_copy(scope, path) as (db, content):
        try:
            with sqlite.errors_in_words(str(path)):
                manifest = _read_manifest(db)
                is_newer = manifest.format > FORMAT or db.sql.stored_version() > VERSION
                is_intact = is_newer or _is_intact(db, content, manifest)
        except (JoshUnitsError, IndexError):
            raise damaged from None
        if not is_intact:
            raise damaged
        if is_newer:
            hint = f"Install josh-units {manifest.version} or later."
            raise BadInput(f"{path} is from a newer josh-units", hint)
        db.sql.migrate()
        yield db


def _read_manifest(db: Session) -> _Manifest:
    return _Manifest(*db.sql.query("SELECT format, made_at, version FROM backup_manifest")[0])


def _count_runs(db: Session) -> int:
    return int(db.sql.value("SELECT count(*) FROM ingestion_runs"))


def _is_intact(db: Session, content: BinaryIO, manifest: _Manifest) -> bool:
    size = content.seek(0, os.SEEK_END)
    if manifest.format == 1 and size % _SMALLEST_PAGE == 0:
        return bool(db.sql.value("PRAGMA integrity_check(1)") == "ok")
    content.seek(size - _CHECKSUM_SIZE)
    stored = content.read()
    content.truncate(size - _CHECKSUM_SIZE)
    return stored == _checksum(content)


def _checksum(content: BinaryIO) -> bytes:
    """Hash the whole file, and leave its position at the end."""
    content.seek(0)
    digest = hashlib.sha256()
    while block := content.read(1 << 20):
        digest.update(block)
    return digest.digest()


@contextmanager
def _working_copy(scope: Scope, original: Path | None = None) -> Iterator[_WorkingCopy]:
    """Open an empty database, or a copy of `original`, in a file without a name."""
    parent = os.environ.get("TMPDIR") or "/var/tmp"  # /tmp may lie in memory, and be too small
    with ExitStack() as opened:
        opened.enter_context(sqlite.errors_in_words(parent))
        # SQLite opens files only by name, and looks for a journal beside them until it keeps its
        # lock. So the folder stays ours until then.
        with tempfile.TemporaryDirectory(dir=parent) as folder:
            path = f"{folder}/backup"
            content = opened.enter_context(open(path, "x+b"))
            sql = opened.enter_context(closing(sqlite.open_private(path)))
            db = Session(scope, path, SingleHost(scope, sql))
            db.sql.query("PRAGMA journal_mode = MEMORY")
            os.unlink(path)
            if original:
                with original.open("rb") as file:
                    shutil.copyfileobj(file, content)
                content.flush()
            db.sql.query("PRAGMA locking_mode = EXCLUSIVE")
            with suppress(JoshUnitsError), sqlite.errors_in_words(parent):  # damage shows later
                db.sql.stored_version()
        yield _WorkingCopy(db, content)
