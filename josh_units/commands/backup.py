"""`backup` and `restore`: the record, with the tokens, the outbox and the ranges, as one file."""

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from josh_units.alerts import outbox
from josh_units.config.loader import config_file, load
from josh_units.errors import BadInput, DatabaseDamaged, JoshUnitsError
from josh_units.host import clock, files, settings, tokens
from josh_units.host.manager import Service
from josh_units.host.scope import Scope
from josh_units.host.settings import HostSettings, Range
from josh_units.install import folders, token_scopes
from josh_units.install.install import install_lock
from josh_units.install.settings_files import write_range
from josh_units.model import paths
from josh_units.model.source import Source
from josh_units.store import backups, databases

_TOKENS, _OUTBOX = "tokens.json", "outbox.json"


@dataclass(frozen=True)
class Restored:
    """What `restore` has done."""

    made_at: str
    runs: int
    set_aside: str | None  # the file that holds what has been replaced
    dropped: list[backups.Dropped]
    halted_ranges: list[Range]
    is_installed: bool
    tokens_restored: list[str]
    tokens_left_out: list[str]


def back_up(scope: Scope, file: Path) -> backups.Written:
    """Write a backup to the file. It waits for no job, and holds none up.

    An earlier backup there is set aside, unless the record goes on from the one that it holds.
    """
    scope.require_rights("backup")
    _require_replaceable(file)
    # The outbox is read first, so that it has alerted of nothing that the records lack.
    return backups.write(scope, file, _texts(scope, tokens.read_tokens(scope)))


def restore(scope: Scope, file: Path, config: Path | None) -> Restored:
    """Replace the record with the backup's. Nothing changes until all of the file is checked."""
    scope.require_rights("restore")
    if not file.is_file():
        raise BadInput(f"there is no file {file}", "Name one that `josh-units backup` has written.")
    with backups.read(scope, file) as backup:
        its_tokens, its_outbox, its_ranges = _parse_files(backup.files, file)
        # In the order in which the health pass takes them.
        with files.exclusive(scope.at(paths.HEALTH_LOCK)), install_lock(scope):
            is_installed = bool(settings.source_names(scope))
            if is_installed:
                host, to_be_installed = settings.read_host(scope), None
            else:
                host, to_be_installed = _planned_install(scope, config, backup)
            damaged = _prepare_database(scope, host)
            stamp, texts = (
                backups.timestamp(clock.now()),
                _texts(scope, _present_tokens(scope) or []),
            )
            replaced = Path(scope.at(f"{paths.STATE_DIR}/replaced-{stamp}.backup"))
            dropped = backup.restore(host.records, to_be_installed, replaced, texts)
            if not is_installed:
                _note_where_records_are(scope, host)
            restored, left_out = _restore_tokens(scope, its_tokens)
            if is_installed:
                token_scopes.drop_removed_sources(scope)
            _write_files(scope, its_outbox, its_ranges)
    scope.manager.wake(Service.DISPATCHER)
    scope.manager.wake(Service.HEALTH_PASS)
    halted = [asked for asked in its_ranges if asked.source in backup.open_ranges]
    # The arguments of another host's range never leave that host, so its command is not known.
    elsewhere = backup.open_ranges - {asked.source for asked in halted}
    dropped += [backups.Dropped(name, "range") for name in sorted(elsewhere)]
    set_aside = damaged or (str(replaced) if replaced.exists() else None)
    return Restored(
        backup.made_at, backup.runs, set_aside, dropped, halted, is_installed, restored, left_out
    )


def _texts(scope: Scope, its_tokens: list[tokens.Token]) -> dict[str, str]:
    return {_OUTBOX: outbox.as_json(_outbox_or_blank(scope)), _TOKENS: tokens.as_json(its_tokens)}


def _outbox_or_blank(scope: Scope) -> outbox.Outbox:
    """Read the outbox. A damaged one counts as empty, as it does for the next health pass."""
    with suppress(outbox.DamagedOutbox):
        return outbox.read_outbox(scope)
    return outbox.Outbox()


def _present_tokens(scope: Scope) -> list[tokens.Token] | None:
    """Read this host's tokens, or None if it never had any or their file is damaged."""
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
    return file.is_file() and (not file.stat().st_size or backups.is_backup(file))


def _parse_files(
    texts: Mapping[str, str], file: Path
) -> tuple[list[tokens.Token], outbox.Outbox, list[Range]]:
    try:
        asked = [
            settings.range_of(os.path.basename(name), json.loads(text))
            for name, text in texts.items()
            if name.startswith(backups.RANGE_PREFIX)
        ]
        its_outbox = outbox.parse_outbox(json.loads(texts[_OUTBOX]), clock.now())
        return tokens.tokens_in(texts[_TOKENS]), its_outbox, asked
    except (AttributeError, KeyError, TypeError, ValueError):
        raise BadInput(f"{file} is damaged", "Restore another backup.") from None


def _planned_install(
    scope: Scope, config: Path | None, backup: backups.Backup
) -> tuple[HostSettings, Mapping[str, Source]]:
    """Return where the records go before the first install, and the sources that it will have.

    A cluster's backup goes to a cluster's database that is empty. Otherwise the records go to
    SQLite, from where the install takes them into any cluster.
    """
    file = Path(config_file(scope, config, prefer_installed=False))
    if not (config or file.exists()):
        return HostSettings(), {}
    loaded = load(scope, file)
    host = loaded.host
    if (
        backup.is_of_cluster
        and host.database_url_file
        and not databases.has_records(scope, host.records)
    ):
        return host, loaded.sources
    return host._replace(database_url_file=None, host_name=None), loaded.sources


def _note_where_records_are(scope: Scope, host: HostSettings) -> None:
    """Tell the next install whether the records are in a cluster, or are yet to be taken there."""
    file = scope.at(paths.HOST_FILE)
    was_in_cluster = os.path.exists(file) and settings.read_host(scope).database_url_file
    if was_in_cluster or host.database_url_file:
        files.write_atomically(file, settings.to_json(host), 0o640)


def _prepare_database(scope: Scope, host: HostSettings) -> str | None:
    """Make sure of a sound database, and return the new name of one that was damaged."""
    folders.repair(scope, folders.faults(scope, host, []))
    set_aside = None
    try:
        if databases.has_records(scope, host.records):
            databases.check_integrity(scope, host.records)
    except DatabaseDamaged:
        set_aside = f"{scope.at(host.database)}.damaged-{backups.timestamp(clock.now())}"
        for ending in ("", "-wal", "-shm"):
            with suppress(FileNotFoundError):
                os.rename(scope.at(host.database) + ending, set_aside + ending)
        folders.repair(scope, folders.faults(scope, host, []))
    if not host.database_url_file:
        databases.create_or_migrate(scope, host.database)
    return set_aside


def _restore_tokens(scope: Scope, backed_up: list[tokens.Token]) -> tuple[list[str], list[str]]:
    """Restore the tokens, and return the labels of those restored and of those left out.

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


def _write_files(scope: Scope, its_outbox: outbox.Outbox, ranges: list[Range]) -> None:
    its_outbox.failing.clear()  # that was how the old host's channels were doing
    outbox.write_outbox(scope, outbox.as_json(its_outbox))
    for asked in ranges:
        write_range(scope, asked)
