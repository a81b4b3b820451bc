"""`backup` and `restore`: the record, with the tokens, the outbox and the ranges, as one file."""

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from josh_units.alerts import outbox
from josh_units.config.loader import config_file, load
from josh_units.errors import BadInput, DatabaseDamaged, JoshUnitsError
from josh_units.host import clock, files, settings, tokens
from josh_units.host.accounts import own_rights
from josh_units.host.manager import Service
from josh_units.host.scope import Scope
from josh_units.host.settings import HostSettings, Range
from josh_units.install import folders, token_scopes
from josh_units.install.install import install_lock
from josh_units.install.range_files import write_range
from josh_units.model import paths
from josh_units.model.run import Outcome
from josh_units.model.source import Source
from josh_units.store import backup_file, databases, ranges, restoring, runs, transfer
from josh_units.store.restoring import Dropped
from josh_units.store.session import Session, open_session
from josh_units.text.times import stored_time

_TOKENS, _OUTBOX, _RANGES = "tokens.json", "outbox.json", "ranges/"


@dataclass(frozen=True)
class BackedUp:
    runs: int
    set_aside: str | None  # the file that holds an earlier backup, of another record


@dataclass(frozen=True)
class Restored:
    made_at: str
    runs: int
    set_aside: str | None  # the file that holds what has been replaced
    dropped: list[Dropped]
    halted_ranges: list[Range]
    is_installed: bool
    tokens_restored: list[str]
    tokens_left_out: list[str]


def back_up(scope: Scope, file: Path) -> BackedUp:
    """Write a backup to the file. It waits for no job, and holds none up.

    An earlier backup there is set aside, unless the record goes on from the one that it holds.
    """
    scope.require_rights("backup")
    _require_replaceable(file)
    has_earlier = file.exists() and file.stat().st_size > 0
    earlier = _lineage(scope, file) if has_earlier else None
    # The outbox is read first, so that it has told of nothing that the record lacks.
    texts, made_at = _texts(scope, tokens.read_tokens(scope)), clock.now()
    with backup_file.creating(scope) as new:
        with open_session(scope) as db, db.transaction(to_write=False):
            _fill(new.db, db, texts)
        is_superseded = earlier is not None and backup_file.continues(new.db, earlier)
        done = BackedUp(
            backup_file.count_runs(new.db),
            _set_aside(file) if has_earlier and not is_superseded else None,
        )
        backup_file.save(new, file, made_at)
    return done


def restore(scope: Scope, file: Path, config: Path | None) -> Restored:
    """Replace the record with the backup's. Nothing changes until all of the file is checked."""
    scope.require_rights("restore")
    if not file.is_file():
        raise BadInput(f"there is no file {file}", "Name one that `josh-units backup` has written.")
    with backup_file.reading(scope, file) as backup:
        its_tokens, its_outbox, its_ranges = _files_of(backup, file)
        made_at = backup_file.manifest_of(backup).made_at
        under_way = {one.source for one in ranges.all_progress(backup) if not one.ended_at}
        dropped = restoring.settle(backup, stored_time(made_at), clock.now())
        # In the order in which the health pass takes them.
        with files.exclusive(scope.at(paths.HEALTH_LOCK)), install_lock(scope):
            is_installed = bool(settings.source_names(scope))
            host, to_be_installed = (
                (settings.read_host(scope), None) if is_installed else _to_be(scope, config)
            )
            if not is_installed:
                _forget_cluster(scope, host)
            damaged = _prepare_database(scope, host)
            replaced = _replace_record(scope, host, backup, to_be_installed)
            restored, left_out = _restore_tokens(scope, its_tokens)
            if is_installed:
                token_scopes.drop_removed_sources(scope)
            _write_files(scope, its_outbox, its_ranges)
        count = backup_file.count_runs(backup)
    scope.manager.wake(Service.DISPATCHER)
    scope.manager.wake(Service.HEALTH_PASS)
    halted = [one for one in its_ranges if one.source in under_way]
    # The arguments of another host's range never leave that host, so its command is not known.
    dropped += [Dropped(name, "range") for name in sorted(under_way - {r.source for r in halted})]
    set_aside = damaged or replaced
    return Restored(made_at, count, set_aside, dropped, halted, is_installed, restored, left_out)


def _texts(scope: Scope, its_tokens: list[tokens.Token]) -> dict[str, str]:
    return {_OUTBOX: outbox.as_json(_outbox_or_blank(scope)), _TOKENS: tokens.as_json(its_tokens)}


def _fill(backup: Session, db: Session, texts: Mapping[str, str]) -> None:
    """Copy the record, which must be in a transaction, and the texts into a new backup."""
    with backup.transaction():
        transfer.copy(db, backup)
        asked = {_RANGES + one.source: settings.range_to_json(one) for one in ranges.all_asked(db)}
        backup_file.add_files(backup, {**texts, **asked})
        _close_own_run(backup)


def _lineage(scope: Scope, file: Path) -> backup_file.Lineage | None:
    """Read an earlier backup's lineage, or None if it is damaged or from a newer release."""
    with suppress(BadInput), backup_file.reading(scope, file) as earlier:
        return backup_file.lineage_of(earlier)
    return None


def _set_aside(file: Path) -> str:
    """Copy it, so that `file` is a backup at every moment. A second try takes the same name."""
    aside = f"{file}.{_stamp(file.stat().st_mtime)}"
    with file.open("rb") as content:
        files.copy_atomically(content, aside, 0o600)
    return aside


def _stamp(time: float) -> str:
    return f"{datetime.fromtimestamp(time, UTC):%Y%m%dT%H%M%S.%f}Z"


def _outbox_or_blank(scope: Scope) -> outbox.Outbox:
    """The next health pass would begin a damaged one anew, too."""
    with suppress(outbox.DamagedOutbox):
        return outbox.read_outbox(scope)
    return outbox.Outbox()


def _present_tokens(scope: Scope) -> list[tokens.Token] | None:
    """This host's tokens, or None if it never had any or their file is damaged."""
    if os.path.exists(scope.at(paths.TOKENS_FILE)):
        with suppress(JoshUnitsError):
            return tokens.read_tokens(scope)
    return None


def _require_replaceable(file: Path) -> None:
    if not file.parent.is_dir():
        raise BadInput(f"there is no folder {file.parent}", "Create it, or name another file.")
    if os.path.lexists(file) and (file.is_symlink() or not _may_be_backup(file)):
        raise BadInput(f"{file} is there, and is no backup", "Name a new file, or an old backup.")


def _may_be_backup(file: Path) -> bool:
    return file.is_file() and (not file.stat().st_size or backup_file.has_its_mark(file))


def _close_own_run(backup: Session) -> None:
    """If a source is making this backup, the file's being there shows that its run did its work."""
    name, run_id = os.environ.get("JOSH_SOURCE", ""), os.environ.get("JOSH_RUN_ID")
    for run in (one for one in runs.running(backup, name) if str(one.id) == run_id):
        runs.close(backup, run, Outcome("success"), clock.now())


def _files_of(backup: Session, file: Path) -> tuple[list[tokens.Token], outbox.Outbox, list[Range]]:
    texts = backup_file.files_in(backup)
    try:
        asked = [
            settings.range_of(os.path.basename(name), json.loads(text))
            for name, text in texts.items()
            if name.startswith(_RANGES)
        ]
        told = outbox.outbox_of(json.loads(texts[_OUTBOX]), clock.now())
        return tokens.tokens_in(texts[_TOKENS]), told, asked
    except (AttributeError, KeyError, TypeError, ValueError):
        raise BadInput(f"{file} is damaged", "Restore another backup.") from None


def _to_be(scope: Scope, config: Path | None) -> tuple[HostSettings, Mapping[str, Source]]:
    """Before the first install the record goes to SQLite, from where a cluster would take it."""
    file = Path(config_file(scope, config, prefer_installed=False))
    if not (config or file.exists()):
        return HostSettings(), {}
    loaded = load(scope, file)
    return loaded.host._replace(database_url_file=None, host_name=None), loaded.sources


def _forget_cluster(scope: Scope, host: HostSettings) -> None:
    """A host that was uninstalled must join anew, or it would not bring the restored record."""
    file = scope.at(paths.HOST_FILE)
    if os.path.exists(file) and settings.read_host(scope).database_url_file:
        files.write_atomically(file, settings.to_json(host), 0o640)


def _prepare_database(scope: Scope, host: HostSettings) -> str | None:
    """Have a sound database there, and give the new name of one that was damaged."""
    folders.mend(scope, folders.faults(scope, host, []))
    set_aside = None
    try:
        if databases.has_record(scope, host.records):
            databases.check_integrity(scope, host.records)
    except DatabaseDamaged:
        set_aside = f"{scope.at(host.database)}.damaged-{_stamp(clock.now())}"
        for ending in ("", "-wal", "-shm"):
            with suppress(FileNotFoundError):
                os.rename(scope.at(host.database) + ending, set_aside + ending)
        folders.mend(scope, folders.faults(scope, host, []))
    if not host.database_url_file:
        databases.create_or_migrate(scope, host.database)
    return set_aside


def _replace_record(
    scope: Scope, host: HostSettings, backup: Session, to_be_installed: Mapping[str, Source] | None
) -> str | None:
    """Put the backup's record in place, and give the file that holds the one before, if any.

    Both are done under one write lock, so whatever others write is either in that file or in force.
    """
    texts, set_aside = _texts(scope, _present_tokens(scope) or []), None
    with (
        backup_file.creating(scope) as replaced,
        open_session(scope, host.records) as db,
        db.transaction(),
    ):
        restoring.require_idle(db)
        if transfer.names_in(db):
            now = clock.now()
            set_aside = scope.at(f"{paths.STATE_DIR}/replaced-{_stamp(now)}.backup")
            _fill(replaced.db, db, texts)
            with own_rights():
                backup_file.save(replaced, Path(set_aside), now)
        restoring.put_in_place(backup, db, to_be_installed)
    return set_aside


def _restore_tokens(scope: Scope, backed_up: list[tokens.Token]) -> tuple[list[str], list[str]]:
    """Give the labels of the tokens that are restored, and of those that are left out.

    A host that has a file of tokens keeps it, since only that knows which have been revoked.
    """
    with files.exclusive(scope.at(paths.TOKENS_LOCK)):
        if (present := _present_tokens(scope)) is not None:
            hashes = {token.sha256 for token in present}
            return [], [token.label for token in backed_up if token.sha256 not in hashes]
        if backed_up:
            tokens.write_tokens(scope, backed_up)
        else:
            Path(scope.at(paths.TOKENS_FILE)).unlink(missing_ok=True)
    return [token.label for token in backed_up], []


def _write_files(scope: Scope, its_outbox: outbox.Outbox, asked: list[Range]) -> None:
    its_outbox.failing.clear()  # that was how the old host's channels were doing
    outbox.write_outbox(scope, outbox.as_json(its_outbox))
    for one in asked:
        write_range(scope, one)
