"""Whether each source could really start on this host. `install` and `doctor` both ask."""

import os
import pwd
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator

from josh_units.config.inspection import as_user, user_of
from josh_units.config.loader import Config
from josh_units.errors import BadInput
from josh_units.install.folders import is_ours_to_take
from josh_units.source import Source
from josh_units.system import layout as paths
from josh_units.system.accounts import acting_as, groups_of_job, is_root
from josh_units.system.programs import DEFAULT_PATH, FLOCK, find_program

_IMPORT_RUNNER = "import josh_units.runner.main"


def obstacles(config: Config) -> list[BadInput]:
    by_user: dict[str, list[Source]] = defaultdict(list)
    for source in config.sources.values():
        by_user[source.user].append(source)
    found = list(_for_root(config))
    for name, sources in by_user.items():
        try:
            user = user_of(name)
        except BadInput as error:
            found += [error.within(config.places[source.name]) for source in sources]
            continue
        if is_root():
            found += _for_user(config, name, user, sources)
    return found


def _for_root(config: Config) -> Iterator[BadInput]:
    if not os.path.exists(FLOCK):
        yield BadInput(f"{FLOCK} is missing", "Install util-linux.")
    for source in config.sources.values():
        place = config.places[source.name]
        if source.env_file and is_root() and not os.path.isfile(source.env_file):
            hint = "Create it; root alone needs to read it."
            yield BadInput(f"{place}: env_file {source.env_file} does not exist", hint)
        for path in source.writable if source.sandbox and is_root() else ():
            if not os.path.exists(path) and path != paths.work_dir(source.name):
                hint = f"Create it with `install -d -o {source.user} {path}`."
                yield BadInput(f"{place}: writable path {path} does not exist", hint)


def _for_user(
    config: Config, name: str, user: pwd.struct_passwd, sources: list[Source]
) -> list[BadInput]:
    found = []
    if cause := _why_runner_fails(name):
        found.append(
            BadInput(
                f"{config.places[sources[0].name]}: {name} cannot run josh-units from "
                f"{sys.prefix} ({cause})",
                "Install it where every user can read it: the .deb, or a virtualenv under /opt.",
            )
        )
    folder = os.path.dirname(config.host.database)
    is_chosen = folder != os.path.dirname(paths.DATABASE) and not is_ours_to_take(folder)
    with acting_as(user, groups_of_job(user)):
        for source in sources:
            found += [error.within(config.places[source.name]) for error in _for_source(source)]
        for path in (folder, config.host.database) if is_chosen else ():
            if os.path.exists(folder) == os.path.exists(path) and not _may(path, os.W_OK):
                found.append(
                    BadInput(
                        f"{config.host.config}: [paths] database: {name} cannot write {path}",
                        f"Name a new folder for it, or give this to the group {paths.ACCOUNT} "
                        "(mode 2770 for the folder, 660 for the file).",
                    )
                )
        if not _may(_nearest_existing(config.host.lock_dir), os.X_OK):
            message = f"{config.host.config}: [paths] lock_dir: {name} cannot enter it"
            found.append(BadInput(message, "Open the folders above it to all, or name another."))
    return found


def _for_source(source: Source) -> Iterator[BadInput]:
    directory = source.working_directory
    is_made_for_it = directory in (None, paths.work_dir(source.name))
    if (
        directory
        and not is_made_for_it
        and not (os.path.isdir(directory) and _may(directory, os.X_OK))
    ):
        yield BadInput(
            f"{source.user} cannot enter the working_directory {directory}",
            "Create it, or check the modes of the folders on the way.",
        )
    search_path = dict(source.environment).get("PATH", DEFAULT_PATH)
    try:
        program = find_program(source.program, search_path)
    except FileNotFoundError:
        if not source.env_file:  # which may set PATH
            yield BadInput(
                f"the program {source.program} is not in {search_path}", "Give its path."
            )
        return
    if not (os.path.isfile(program) and _may(program, os.X_OK)):
        yield BadInput(
            f"{source.user} cannot run {program}",
            "Check that it exists and is executable, and the modes of the folders on the way.",
        )


def _why_runner_fails(name: str) -> str | None:
    try:
        done = subprocess.run(
            [sys.executable, "-I", "-c", _IMPORT_RUNNER],
            cwd="/",
            env={},
            capture_output=True,
            text=True,
            check=False,
            **as_user(name),
        )
    except OSError as error:
        return error.strerror
    return (done.stderr.strip().rpartition("\n")[2] or "it fails") if done.returncode else None


def _nearest_existing(path: str) -> str:
    return path if os.path.exists(path) else _nearest_existing(os.path.dirname(path))


def _may(path: str, access: int) -> bool:
    return os.access(path, access, effective_ids=True)
