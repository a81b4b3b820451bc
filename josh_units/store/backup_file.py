"""The format of a backup: a SQLite file with the record's own tables and two more, and a checksum.

`backup_manifest` has one row, with the format's version. `backup_files` holds the text of the
tokens, the outbox and each range. Neither depends on the engine that the record came from. The
file's last 32 bytes are the SHA-256 of all before them. Format 1 lacks those.
"""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

from josh_units import __version__
from josh_units.cluster.coordinator import SingleHost
from josh_units.errors import BadInput, JoshUnitsError
from josh_units.host import files
from josh_units.host.scope import Scope
from josh_units.sql import sqlite
from josh_units.sql.connection import VERSION
from josh_units.store.session import Session
from josh_units.text.times import to_utc_text

FORMAT = 2

_MARK, _MARK_AT = b"josh", 68  # SQLite's `application_id`, and its place in the file
_SMALLEST_PAGE = 512
_CHECKSUM_SIZE = 32


class Manifest(NamedTuple):
    format: int
    made_at: str
    version: str  # of josh-units


class WorkingCopy(NamedTuple):
    """A backup in a temporary file that has no name, so that not even a kill leaves it behind."""

    db: Session
    content: BinaryIO


class Lineage(NamedTuple):
    """What tells whether a record goes on from the one in a backup."""

    last_run: tuple[int, str] | None  # its id and start
    paused_or_with_state: set[str]


@contextmanager
def creating(scope: Scope) -> Iterator[WorkingCopy]:
    """Give a new backup with an empty record, to be filled and then passed to `save`."""
    with _working_copy(scope) as copy:
        db = copy.db
        db.sql.write(f"PRAGMA application_id = {int.from_bytes(_MARK)}")
        db.sql.migrate()
        db.sql.write("CREATE TABLE backup_manifest (format INTEGER, made_at TEXT, version TEXT)")
        db.sql.write("CREATE TABLE backup_files (name TEXT PRIMARY KEY, content TEXT NOT NULL)")
        yield copy


def save(copy: WorkingCopy, path: Path, made_at: float) -> None:
    """Add the manifest and the checksum to a new backup, and write it to `path` atomically."""
    manifest = Manifest(FORMAT, to_utc_text(made_at), __version__)
    copy.db.sql.insert_all("backup_manifest", Manifest._fields, [manifest])
    copy.content.write(_checksum(copy.content))
    files.copy_atomically(copy.content, path, 0o600)


@contextmanager
def reading(scope: Scope, path: Path) -> Iterator[Session]:
    """Give a copy of the backup, at today's schema. Raises BadInput if it is not sound."""
    hint = "Name a file that `josh-units backup` has written, and copy it whole."
    damaged = BadInput(f"{path} is damaged, or is no backup of josh-units", hint)
    if not has_its_mark(path):
        raise damaged
    with _working_copy(scope, path) as (db, content):
        try:
            with sqlite.errors_in_words(str(path)):
                manifest = manifest_of(db)
                is_newer = manifest.format > FORMAT or db.sql.stored_version() > VERSION
                is_whole = is_newer or _is_whole(db, content, manifest)
        except (JoshUnitsError, IndexError):
            raise damaged from None
        if not is_whole:
            raise damaged
        if is_newer:
            hint = f"Install josh-units {manifest.version} or later."
            raise BadInput(f"{path} is from a newer josh-units", hint)
        db.sql.migrate()
        yield db


def lineage_of(db: Session) -> Lineage:
    last = db.sql.query("SELECT id, started_at FROM ingestion_runs ORDER BY id DESC LIMIT 1")
    query = """SELECT name FROM ingestion_sources WHERE schedule_mode = 'paused'
               UNION SELECT source FROM ingestion_state"""
    return Lineage(last[0] if last else None, {name for (name,) in db.sql.query(query)})


def continues(db: Session, earlier: Lineage) -> bool:
    """Whether the record has the earlier one's last run, or has pruned it.

    Of one that had no runs, it must have the pauses and states.
    """
    if earlier.last_run is None:
        return earlier.paused_or_with_state <= lineage_of(db).paused_or_with_state
    query = "SELECT id, started_at FROM ingestion_runs WHERE id >= ? ORDER BY id LIMIT 1"
    found = next(iter(db.sql.query(query, earlier.last_run[:1])), None)
    return found is not None and (found == earlier.last_run or found[0] > earlier.last_run[0])


def has_its_mark(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(_MARK_AT + len(_MARK))[_MARK_AT:] == _MARK


def manifest_of(db: Session) -> Manifest:
    return Manifest(*db.sql.query("SELECT format, made_at, version FROM backup_manifest")[0])


def add_files(db: Session, texts: Mapping[str, str]) -> None:
    db.sql.insert_all("backup_files", ("name", "content"), texts.items())


def files_in(db: Session) -> dict[str, str]:
    return dict(db.sql.query("SELECT name, content FROM backup_files"))


def count_runs(db: Session) -> int:
    return int(db.sql.value("SELECT count(*) FROM ingestion_runs"))


def _is_whole(db: Session, content: BinaryIO, manifest: Manifest) -> bool:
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
def _working_copy(scope: Scope, original: Path | None = None) -> Iterator[WorkingCopy]:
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
            with suppress(JoshUnitsError), sqlite.errors_in_words(parent):  # `reading` reports it
                db.sql.stored_version()
        yield WorkingCopy(db, content)
