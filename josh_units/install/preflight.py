"""Whether each source could really start on this host. `install` and `doctor` both ask."""

import os
import shlex
import stat
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from josh_units.config.inspection import as_user
from josh_units.config.loader import Config
from josh_units.errors import BadInput, Mistakes
from josh_units.host import disks, service_table
from josh_units.host.accounts import (
    Identity,
    acting_as,
    find_group,
    is_root,
    job_identity,
    service_account,
)
from josh_units.host.programs import DEFAULT_PATH, FLOCK, find_program
from josh_units.host.scope import Scope
from josh_units.host.service_table import Setting
from josh_units.host.settings import HostSettings, find_undamaged_source
from josh_units.install import presence
from josh_units.install.folders import can_adopt_folder
from josh_units.install.upgrade import is_owned_by_jobs_account
from josh_units.model import paths
from josh_units.model.source import Source

_IMPORT_RUNNER = "import josh_units.guest, sdnotify"


class _BadPath(NamedTuple):
    """A path that one source needs, and that is missing or closed to it."""

    source: Source
    path: str
    error: BadInput
    may_come_later: bool = False


def check(scope: Scope, config: Config) -> list[str]:
    """Raise what must stop an install, and return warnings of paths that are away for now."""
    mistakes, warnings = [], []
    for found in _find(scope, config):
        if isinstance(found, BadInput):
            mistakes.append(found)
        elif found.may_come_later or _is_installed_with(scope, found.source.name, found.path):
            warnings.append(f"{_with_place(config, found)} Until then, its runs fail.")
        else:
            mistakes.append(_with_place(config, found))
    if mistakes:
        raise Mistakes(mistakes)
    return warnings


def obstacles(scope: Scope, config: Config) -> list[BadInput]:
    """Return all that would keep a source from starting now."""
    return [
        one if isinstance(one, BadInput) else _with_place(config, one)
        for one in _find(scope, config)
    ]


def _with_place(config: Config, bad: _BadPath) -> BadInput:
    return bad.error.within(config.places[bad.source.name])


def _is_installed_with(scope: Scope, name: str, path: str) -> bool:
    old = find_undamaged_source(scope, name)
    return old is not None and path in (
        old.source.program,
        old.source.env_file,
        *old.source.chosen_paths,
    )


def _find(scope: Scope, config: Config) -> Iterator[BadInput | _BadPath]:
    """A source with `only_if` expects its disk to be away at times."""
    for found in _find_all(scope, config):
        if isinstance(found, BadInput) or not (found.may_come_later and found.source.only_if):
            yield found


def _find_all(scope: Scope, config: Config) -> Iterator[BadInput | _BadPath]:
    if not os.path.exists(FLOCK):
        yield BadInput(f"{FLOCK} is missing", "Install util-linux.")
    jobs = [source for source in config.sources.values() if not source.timer]
    if scope.user:
        for source in jobs:
            yield from (*_for_root(source), *_for_source(source))
        return
    alike: dict[tuple[str, tuple[Setting, ...]], list[Source]] = defaultdict(list)
    amended = service_table.with_drop_in_folders(unit for one in jobs for unit in _units(one))
    for source in jobs:
        is_plain = not source.service and amended.isdisjoint(_units(source))
        alike[source.user, () if is_plain else _group_settings(source)].append(source)
        for error in () if is_plain else objections(source):
            yield error.within(config.places[source.name])
        yield from _for_root(source) if is_root() else _without_root(source)
    for (name, settings), sources in alike.items():
        try:
            identity = job_identity(name, None, settings)
        except BadInput as error:
            yield from (error.within(config.places[source.name]) for source in sources)
            continue
        if is_root():
            yield from _for_user(config, identity, sources)
    yield from _for_database(config.host) if is_root() else ()


def objections(source: Source) -> list[BadInput]:
    """Return the errors for the source's unit settings that cannot act on its job alone."""
    found = [error for one in source.service if (error := service_table.objection(*one))]
    for unit in _units(source):
        found += service_table.objections_to_drop_ins(service_table.unit_settings(source), unit)
    return list({error.message: error for error in found}.values())


def shared_with_operators(path: str, user: str, access: int = 0o7) -> str | None:
    """Return the path, or a folder above it, if the user needs the operators' group there."""
    for one in (Path(path), *Path(path).parents) if os.path.isabs(path) else ():
        with suppress(OSError, KeyError):
            found, wanted = one.stat(), access if one == Path(path) else os.X_OK
            is_for_group = (found.st_mode >> 3) & ~found.st_mode & wanted
            if found.st_gid == find_group(paths.OPERATORS) and is_for_group and one.owner() != user:
                return str(one)
    return None


def _units(source: Source) -> tuple[str, str]:
    return paths.service_unit(source.name), paths.instance_unit(source.name)


def _group_settings(source: Source) -> tuple[Setting, ...]:
    settings = (*source.service, *service_table.drop_ins(paths.instance_unit(source.name)))
    return tuple(one for one in settings if one[0] in ("Group", "SupplementaryGroups"))


def _for_root(source: Source) -> Iterator[_BadPath]:
    if source.env_file and not os.path.isfile(source.env_file):
        problem = f"env_file {source.env_file} does not exist"
        yield _bad_path(source, source.env_file, problem, "Create it; root alone needs to read it.")
    for path in source.writable if source.sandbox else ():
        if not os.path.exists(path) and path != paths.work_dir(source.name):
            hint = f"Create it with `install -d -o {source.user} {shlex.quote(path)}`."
            bad = _bad_path(source, path, f"writable path {path} does not exist", hint)
            yield bad._replace(may_come_later=True)
    for path in filter(os.path.exists, source.chosen_paths if source.sandbox else ()):
        if error := disks.absent_disk(path, disks.seen_mount_points()):
            yield _BadPath(source, path, error, may_come_later=True)


def _without_root(source: Source) -> Iterator[_BadPath]:
    """Yield what root would surely refuse too."""
    for absence in presence.of_source(source):
        if absence.is_certain:
            yield _BadPath(source, absence.path, absence.error, _may_come_later(absence.path))


def _may_come_later(path: str) -> bool:
    return os.path.isabs(path) and not os.path.lexists(path) and disks.is_on_absent_disk(path)


def _bad_path(source: Source, path: str, problem: str, hint: str) -> _BadPath:
    if not os.path.lexists(path) and disks.may_be_on_absent_disk(path):
        hint = "If it lies on a disk that is not mounted, mount that; otherwise check the path."
        return _BadPath(source, path, BadInput(problem, hint), disks.is_on_absent_disk(path))
    return _BadPath(source, path, BadInput(problem, hint))


def _for_user(
    config: Config, identity: Identity, sources: list[Source]
) -> list[BadInput | _BadPath]:
    found: list[BadInput | _BadPath] = []
    name, host = sources[0].user, config.host
    # A job loads the driver and the shell's checks from where the runner is.
    if cause := _why_runner_fails(identity):
        found.append(
            BadInput(
                f"{config.places[sources[0].name]}: {name} cannot run josh-units from "
                f"{sys.prefix} ({cause})",
                "Install it where every user can read it: the .deb, or a virtualenv under /opt.",
            )
        )
    with identity.acting():
        suspects = [source for source in sources if any(_for_source(source))]
    for source in suspects:  # whose own group may have been given what the user lacks
        own = find_group(source.own_group) if source.own_group else None
        with identity._replace(groups=(*identity.groups, *filter(None, [own]))).acting():
            found += _for_source(source)
    for key, path in () if identity.is_operator else _paths_open_to_job(host, identity):
        problem = f"{host.config}: [paths] {key}: the jobs of {name} could use {path}"
        found.append(BadInput(problem, "Name a new folder, in one that only root can write."))
    return found


def _paths_open_to_job(host: HostSettings, identity: Identity) -> list[tuple[str, str]]:
    """Where the job could get at the records or the locks, once `folders` has repaired its part."""
    folder = Path(host.database).parent
    is_chosen = _is_in_chosen_folder(host.database)
    is_file_kept = is_chosen and not is_owned_by_jobs_account(host.database)
    above = [("database", one) for one in folder.parents]
    above += [("lock_dir", one) for one in (Path(host.lock_dir), *Path(host.lock_dir).parents)]
    with identity.acting():
        found = [
            (key, str(one))
            for key, one in above
            if not one.is_relative_to(paths.STATE_DIR)
            and _may(str(one), os.W_OK)
            and not one.stat().st_mode & stat.S_ISVTX
        ]
        if is_chosen and _may(str(folder), os.W_OK):
            found.append(("database", str(folder)))
        elif is_file_kept and _may(host.database, os.R_OK):
            found.append(("database", host.database))
    return found


def _for_database(host: HostSettings) -> list[BadInput]:
    if not (_is_in_chosen_folder(host.database) and find_group(paths.OPERATORS)):
        return []
    paths_kept = [
        path
        for path in (os.path.dirname(host.database), host.database)
        if os.path.exists(path) and not is_owned_by_jobs_account(path)
    ]
    with acting_as(service_account()):
        closed = [path for path in paths_kept if not _may(path, os.W_OK)]
    hint = "Name a new folder for it, or give this to that group (mode 2770, or 660 for the file)."
    place = f"{host.config}: [paths] database"
    return [
        BadInput(f"{place}: the group {paths.OPERATORS} cannot write {p}", hint) for p in closed
    ]


def _is_in_chosen_folder(database: str) -> bool:
    is_usual = os.path.dirname(database) == os.path.dirname(paths.DATABASE)
    return not is_usual and not can_adopt_folder(database)


def _for_source(source: Source) -> Iterator[_BadPath]:
    for path in source.writable if source.sandbox else ():
        if not _may(path, os.W_OK) and (
            shared := shared_with_operators(path, source.user, os.W_OK)
        ):
            group = paths.JOBS_GROUP if source.user == paths.ACCOUNT else f"$(id -gn {source.user})"
            error = BadInput(
                f"{shared} is for the group {paths.OPERATORS}, which jobs are not in",
                f"Run `chgrp -R {group} {shlex.quote(shared)}`.",
            )
            yield _BadPath(source, path, error)
    directory = source.working_directory
    is_made_for_it = directory in (None, paths.work_dir(source.name))
    if (
        directory
        and not is_made_for_it
        and not (os.path.isdir(directory) and _may(directory, os.X_OK))
    ):
        yield _bad_path(
            source,
            directory,
            f"{source.user} cannot enter the working_directory {directory}",
            "Create it, check the modes of the folders on the way, or set user.",
        )
    yield from _for_program(source)
    yield from _for_program(source.condition) if source.only_if else ()


def _for_program(source: Source) -> Iterator[_BadPath]:
    search_path = dict(source.environment).get("PATH", DEFAULT_PATH)
    try:
        program = find_program(source.program, search_path)
    except FileNotFoundError:
        if not source.env_file:  # which may set PATH
            problem = f"the program {source.program} is not in {search_path}"
            yield _BadPath(source, source.program, BadInput(problem, "Give its path."))
        return
    if not (os.path.isfile(program) and _may(program, os.X_OK)):
        yield _bad_path(
            source,
            source.program,
            f"{source.user} cannot run {program}",
            "Check that it exists and is executable. If only its owner may, set user.",
        )


def _why_runner_fails(identity: Identity) -> str | None:
    try:
        done = subprocess.run(
            [sys.executable, "-I", "-c", _IMPORT_RUNNER],
            cwd="/",
            env={},
            capture_output=True,
            text=True,
            check=False,
            **as_user(identity),
        )
    except OSError as error:
        return error.strerror
    return (done.stderr.strip().rpartition("\n")[2] or "it fails") if done.returncode else None


def _may(path: str, access: int) -> bool:
    return os.access(path, access, effective_ids=True)
