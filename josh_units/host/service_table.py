"""What a source's `service` table and drop-ins mean, given that they act on a runner of root's.

Most settings pass from the runner to its job by themselves. This module knows the exceptions.
"""

import os
import re
import shlex
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import product

from josh_units.errors import BadInput
from josh_units.model import paths
from josh_units.model.source import Source

Setting = tuple[str, str]

# These act on a program before its first line, so the unit unsets them for the runner.
LOADER_VARIABLES = (
    *("LD_PRELOAD", "LD_LIBRARY_PATH", "LD_AUDIT", "LD_ORIGIN_PATH", "LD_DEBUG", "LD_DEBUG_OUTPUT"),
    *("LD_PROFILE", "LD_PROFILE_OUTPUT", "LD_DYNAMIC_WEAK", "LD_HWCAP_MASK", "LD_SHOW_AUXV"),
    *("LD_TRACE_LOADED_OBJECTS", "GLIBC_TUNABLES", "GCONV_PATH", "LOCPATH"),
)
# With their numbers. The runner reads the env_file, signals the job, and takes these from the job.
RUNNERS_CAPABILITIES = {
    "CAP_DAC_READ_SEARCH": 2,
    "CAP_KILL": 5,
    "CAP_SETGID": 6,
    "CAP_SETUID": 7,
    "CAP_SETPCAP": 8,
}
# Root reads any file, restores owners and modes, and has children that run as others.
_ROOTS_CAPABILITIES = (
    "CAP_DAC_OVERRIDE CAP_DAC_READ_SEARCH CAP_CHOWN CAP_FOWNER CAP_FSETID CAP_SETFCAP "
    "CAP_KILL CAP_SETUID CAP_SETGID"
)
_UNIT_FOLDERS = (  # a later one's file hides an earlier one's of the same name
    *("/usr/lib/systemd/system", "/usr/local/lib/systemd/system"),
    *(paths.RUNTIME_UNIT_DIR, paths.UNIT_DIR),
)
_RUNNERS_PATHS = (
    *("/bin", "/lib", "/lib64", "/usr/bin", "/usr/lib", "/usr/lib64", "/usr/local/lib", "/proc"),
    *("/etc/ld.so.preload", "/etc/ld.so.cache", "/etc/nsswitch.conf", "/etc/passwd", "/etc/group"),
    *("/etc/python3", f"/etc/python3.{sys.version_info.minor}", "/etc/systemd", "/run/systemd"),
    *("/run/credentials", paths.RUNTIME_DIR, paths.INSTALLED_DIR, paths.LOCK_DIR),
    os.path.dirname(paths.DATABASE),
    os.path.dirname(os.path.dirname(__file__)),
    *(f"{prefix}/{part}" for prefix in (sys.prefix, sys.base_prefix) for part in ("bin", "lib")),
    f"{sys.prefix}/pyvenv.cfg",
)
_IN_COMMAND = "Remove it, and have the command do that, as with `bwrap` or `runuser`."
_CANNOT_ACT = {
    "PAMName": "would open no session for the job",
    "PrivateUsers": "would keep the runner from becoming the job's user",
    "SecureBits": "would keep the runner from becoming the job's user",
    "RootDirectory": "would choose the code of the runner, which is root",
    "RootImage": "would choose the code of the runner, which is root",
    "ExtensionImages": "would choose the code of the runner, which is root",
    "ExtensionDirectories": "would choose the code of the runner, which is root",
}


def is_on(value: str) -> bool:
    """Whether a setting's value is anything but one of systemd's ways to say no."""
    return value.lower() not in ("", "no", "n", "false", "f", "off", "0")


def objection(name: str, value: str) -> BadInput | None:
    """Return an error if the setting cannot act on the job alone."""
    if name in _CANNOT_ACT and is_on(value):
        return BadInput(f"{name} {_CANNOT_ACT[name]}", _IN_COMMAND)
    for word in _words(value) if name.endswith(("Paths", "Images", "Directory", "ment")) else ():
        first, _, rest = word.lstrip("-").partition(":")
        target = rest.partition(":")[0]
        is_mount = name in ("BindPaths", "BindReadOnlyPaths", "MountImages")
        if is_mount and target not in ("", first) and _is_runners(target):
            problem = f"{name} would replace {target} for the runner too, which is root"
            return BadInput(problem, "Mount it at another path, and write that path out.")
        if re.fullmatch("(State|Cache|Runtime)Directory", name) and re.match(
            r"(\./)*josh-units(/|$)", first
        ):
            return BadInput(f"{name} would give josh-units' own folder to the job", "Name another.")
        variable, _, text = word.partition("=")
        is_lost = name == "PassEnvironment" or (
            name == "Environment" and "%" in text.replace("%%", "")
        )
        if is_lost and variable in LOADER_VARIABLES:
            problem = f"{name} cannot bring {variable} past the runner in this way"
            return BadInput(problem, "Write its value out under environment.")
    return None


def objections_to_drop_ins(before: Sequence[Setting], unit: str) -> Iterator[BadInput]:
    """Yield an error for each setting of a drop-in that cannot act on the job alone.

    `before` holds the unit's own settings. A drop-in follows even those for the runner.
    """
    settings = [*before, *settings_for_runner(before)]
    for file, name, value in _drop_ins(unit):
        settings.append((name, value))
        forbids_switch = name == "SystemCallFilter" and re.match(
            r"~.*(@privileged|@setuid|capset|set(res)?[ug]id|setgroups)", value
        )
        if error := objection(name, value):
            yield error.within(file)
        elif forbids_switch or (name == "CapabilityBoundingSet" and missing_capabilities(settings)):
            problem = f"{file}: {name} takes from the runner what it needs to become the job's user"
            yield BadInput(problem, "Move the setting to the source's service table.")


def drop_ins(unit: str) -> list[Setting]:
    """Return the `[Service]` settings of the unit's drop-ins, in systemd's order."""
    return [(name, value) for _, name, value in _drop_ins(unit)]


def with_drop_in_folders(units: Iterable[str]) -> set[str]:
    """Return those of the units that may have drop-ins. It is quicker than asking for each."""
    present: set[str] = set()
    for folder in _UNIT_FOLDERS:
        with suppress(OSError):
            present.update(os.listdir(folder))
    return {unit for unit in units if not present.isdisjoint(_folder_names(unit))}


def undone_for_all_services(own: Sequence[Setting], unit: str) -> dict[str, list[Setting]]:
    """Return the drop-ins for every service that turn the unit's own settings off, and how."""
    last = {name: (file, value) for file, name, value in _drop_ins(unit)}
    found: dict[str, list[Setting]] = {}
    for name, wanted in dict(own).items():
        file, value = last.get(name, ("", wanted))
        is_for_all = os.path.basename(os.path.dirname(file)) == "service.d"
        if is_for_all and _is_in_force(wanted) and not _is_in_force(value):
            found.setdefault(file, []).append((name, value))
    return found


def _is_in_force(value: str) -> bool:
    return is_on(value) and value not in ("default", "all")  # as `ProtectProc=` and `ProcSubset=`


def unit_settings(source: Source) -> list[Setting]:
    """Return the source's `service` table, after the capabilities that its sandbox leaves."""
    limit = [("CapabilityBoundingSet", sandbox_capabilities(source.user))] if source.sandbox else []
    return [*limit, *source.service]


def sandbox_capabilities(user: str) -> str:
    """Return the capabilities that the sandbox leaves to a job of that user."""
    return _ROOTS_CAPABILITIES if user == "root" else ""


def missing_capabilities(settings: Iterable[Setting]) -> list[str]:
    """Return the runner's capabilities that these settings leave out of the bounding set."""
    kept: set[str] | None = None  # for all
    for value in (value for name, value in settings if name == "CapabilityBoundingSet"):
        named = set(value.removeprefix("~").upper().split())
        if not value.startswith("~"):
            kept = named | (kept or set()) if named else set()
        else:
            kept = (set(RUNNERS_CAPABILITIES) if kept is None else kept) - named if named else None
    return [] if kept is None else [name for name in RUNNERS_CAPABILITIES if name not in kept]


def settings_for_runner(settings: Sequence[Setting]) -> list[Setting]:
    """Return the settings that must follow these in a unit, for the runner to do its work."""
    lent = [("UnsetEnvironment", " ".join(LOADER_VARIABLES))]
    if capabilities := missing_capabilities(settings):
        lent.append(("CapabilityBoundingSet", " ".join(capabilities)))
    if words_of(settings, "SystemCallFilter"):
        lent.append(("SystemCallFilter", "@setuid capset"))
    return lent


def values_of(settings: Iterable[Setting], wanted: str) -> list[str]:
    """Return the values of a setting that may be repeated, and that an empty one resets."""
    values: list[str] = []
    for value in (value for name, value in settings if name == wanted):
        values = [*values, value] if value else []
    return values


def words_of(settings: Iterable[Setting], wanted: str) -> list[str]:
    """Return the words in the values of such a setting."""
    return [word for value in values_of(settings, wanted) for word in _words(value)]


def _words(value: str) -> list[str]:
    try:
        return shlex.split(value)
    except ValueError:  # systemd refuses or ignores such a line
        return []


def _is_runners(target: str) -> bool:
    if not target.startswith("/"):  # a specifier, which may stand for any path
        return True
    path = os.path.join(os.path.normpath("/" + target.lstrip("/")), "")
    return any(f"{own}/".startswith(path) or path.startswith(f"{own}/") for own in _RUNNERS_PATHS)


def _folder_names(unit: str) -> list[str]:
    """Name the folders whose drop-ins apply to the unit, the most specific last."""
    stem = unit.partition("@")[0].removesuffix(".service")
    prefixes = [f"{stem[: at + 1]}.service" for at, char in enumerate(stem) if char == "-"]
    template = [f"{stem}@.service"] if "@" in unit else []
    return [f"{name}.d" for name in ("service", *prefixes, *template, unit)]


def _drop_ins(unit: str) -> Iterator[tuple[str, str, str]]:
    """The file, name and value of each `[Service]` setting, in the order of systemd.unit(5)."""
    files: dict[str, str] = {}
    for folder, name in product(_UNIT_FOLDERS, _folder_names(unit)):
        with suppress(OSError):
            files |= {one.name: one.path for one in os.scandir(f"{folder}/{name}")}
    for path in (files[name] for name in sorted(files) if name.endswith(".conf")):
        with suppress(OSError), open(path, encoding="utf-8", errors="surrogateescape") as file:
            text, section = re.sub(r"(?m)^[ \t]*[#;].*\n?", "", file.read()), ""
            for line in map(str.strip, text.replace("\\\n", " ").split("\n")):
                name, is_setting, value = line.partition("=")
                if line.startswith("["):
                    section = line
                elif is_setting and section == "[Service]":
                    yield path, name.rstrip(), value.lstrip()
