"""The sandbox of a source as systemd's settings, for its units and for the import at `install`."""

import re
from collections.abc import Callable, Sequence

from josh_units.host.service_table import Setting, sandbox_capabilities
from josh_units.model import paths
from josh_units.model.source import Source

Quote = Callable[[str], str]  # writes a path as one word of a setting's value

# The web server's unit has these too.
HARDENING: tuple[Setting, ...] = (
    ("NoNewPrivileges", "yes"),
    ("PrivateDevices", "yes"),
    ("ProtectClock", "yes"),
    ("ProtectControlGroups", "yes"),
    ("ProtectHostname", "yes"),
    ("ProtectKernelLogs", "yes"),
    ("ProtectKernelModules", "yes"),
    ("ProtectKernelTunables", "yes"),
    ("LockPersonality", "yes"),
    ("RestrictNamespaces", "yes"),
    ("RestrictRealtime", "yes"),
    ("SystemCallArchitectures", "native"),
    ("SystemCallFilter", "@system-service"),
    ("SystemCallErrorNumber", "EPERM"),
)
# What a job gains if one of these is turned off.
GAINS = {
    "ProtectSystem": "write wherever its user may",
    "ProtectHome": "write to its user's home",
    "ProtectProc": "see other users' processes",
    "PrivateDevices": "open the devices that its user may",
    "NoNewPrivileges": "gain privileges through set-uid programs",
}
TEMPORARY_FOLDERS = ("/tmp", "/var/tmp")
SOURCES_FOLDERS = (paths.WORK_DIR, paths.SCRATCH_DIR)
_HOMES = ("/home", "/root", "/run/user")  # what `ProtectHome=` covers


def sandbox_settings(
    source: Source, quote: Quote, *, also_writable: Sequence[str] = (), optional: Sequence[str] = ()
) -> list[Setting]:
    """Return the settings of the whole sandbox. It starts even if `optional` paths are missing."""
    writable = [*also_writable, *_writable(source), *TEMPORARY_FOLDERS]
    scratch = paths.scratch_dir(source.name)
    settings = [("ProtectSystem", "strict")]
    if set(_HOMES) & set(writable):  # over which `ProtectHome=` would win
        settings += [("ReadOnlyPaths", f"-{path}") for path in _HOMES if path not in writable]
    else:
        settings.append(("ProtectHome", "read-only"))
    settings += _hiding(source, quote)
    for path in dict.fromkeys([*writable, scratch]):
        name = "BindPaths" if _is_hidden(source, path) else "ReadWritePaths"
        settings.append((name, ("-" if path in (*optional, scratch) else "") + quote(path)))
    settings.append(("CapabilityBoundingSet", sandbox_capabilities(source.user)))
    if source.user != "root":
        settings.append(("ProtectProc", "invisible"))
    # Netlink is how a program lists the host's interfaces and addresses.
    settings.append(("RestrictAddressFamilies", "AF_UNIX AF_INET AF_INET6 AF_NETLINK"))
    return [*settings, *HARDENING]


def condition_settings(source: Source, quote: Quote) -> list[Setting]:
    """Return the part that applies to `only_if`, which must see the host's real mounts."""
    own = sorted({path for path in _writable(source) if _is_hidden(source, path)})
    return [*_hiding(source, quote), *(("BindPaths", f"-{quote(path)}") for path in own)]


def _writable(source: Source) -> list[str]:
    return [paths.work_dir(source.name), *source.chosen_paths]


def _hiding(source: Source, quote: Quote) -> list[Setting]:
    """Return what hides the folders of other sources, but for those that its settings name."""
    if not _hides_other_sources(source):
        return []
    named = (*source.chosen_paths, source.program, source.env_file or "", *source.watch)
    folders = {*map(paths.work_dir, source.after + source.depends_on), *map(_folder_around, named)}
    readable = sorted(folders - {"", paths.scratch_dir(source.name), *_writable(source)})
    return [
        *(("TemporaryFileSystem", f"{folder}:ro") for folder in SOURCES_FOLDERS),
        *(("BindReadOnlyPaths", f"-{quote(path)}") for path in readable),
    ]


def _hides_other_sources(source: Source) -> bool:
    """The default user is shared, so the modes of the folders do not keep its sources apart."""
    return source.user == paths.ACCOUNT and not set(SOURCES_FOLDERS) & set(source.chosen_paths)


def _is_hidden(source: Source, path: str) -> bool:
    return _hides_other_sources(source) and _folder_around(path) == path


def _folder_around(path: str) -> str:
    """Return the folder of a source in which the path lies, or "" if there is none."""
    found = re.match(f"({paths.WORK_DIR}|{paths.SCRATCH_DIR})/[A-Za-z0-9_.-]+(?=/|$)", path)
    return found[0] if found else ""
