"""Finding the settings of a unit that would cut its runner off from the cluster's database.

The runner shares its unit with the job, so what confines the job confines the runner too.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from ipaddress import ip_address, ip_network
from pathlib import PurePath

from josh_units.config.loader import Config
from josh_units.errors import BadInput, JoshUnitsError
from josh_units.host.sandbox import sandbox_settings
from josh_units.host.scope import Scope
from josh_units.host.service_table import Setting, drop_ins, is_on, values_of, words_of
from josh_units.model import paths
from josh_units.store import server_addresses

# The names that IPAddressAllow= and IPAddressDeny= know, from systemd.resource-control(5).
_NETWORKS = {
    "any": ("0.0.0.0/0", "::/0"),
    "localhost": ("127.0.0.0/8", "::1/128"),
    "link-local": ("169.254.0.0/16", "fe80::/64"),
    "multicast": ("224.0.0.0/4", "ff00::/8"),
}
_HIDDEN_BY = {"ProtectHome": ("/home", "/root", "/run/user"), "PrivateTmp": ("/tmp", "/var/tmp")}
_DENIES_SOCKETS = re.compile(r"~(.*\s)?(@network-io|socket|connect)(\s|:|$)")
_HINTS = {"IPAddressDeny": "Add the server's and the resolver's addresses to IPAddressAllow."}


def cut_off_runners(scope: Scope, config: Config) -> Iterator[BadInput]:
    """Yield an error for each setting, of a `service` table or a drop-in, that does so."""
    if not (url_file := config.host.database_url_file):
        return

    @cache
    def servers() -> list[list[str]]:
        with suppress(JoshUnitsError):  # which whoever connects will report
            return server_addresses(url_file)
        return []

    for name, source in config.sources.items():
        found: set[str] = set()
        for unit in (paths.service_unit(name), paths.instance_unit(name)):
            added = drop_ins(unit) if scope.has_accounts else []
            if own := [*source.service, *added]:
                settings = [*(sandbox_settings(source, str) if source.sandbox else ()), *own]
                found.update(_network_blockers(settings, servers()), _hiders(settings, url_file))
        for setting in sorted(found):
            problem = f"service.{setting} would cut its runner off from the cluster's database"
            yield BadInput(f"{config.places[name]}: {problem}", _HINTS.get(setting, "Remove it."))


def _network_blockers(settings: Sequence[Setting], servers: list[list[str]]) -> Iterator[str]:
    """Name the settings that take the network away, or block every address of some server."""
    if is_on(dict(settings).get("PrivateNetwork", "")):
        yield "PrivateNetwork"
    if any(map(_DENIES_SOCKETS.match, values_of(settings, "SystemCallFilter"))):
        yield "SystemCallFilter"
    denied, allowed = words_of(settings, "IPAddressDeny"), words_of(settings, "IPAddressAllow")
    if "any" in denied and not allowed:
        yield "IPAddressDeny"
    for addresses in servers:
        if all(_is_among(one, denied) and not _is_among(one, allowed) for one in addresses):
            yield "IPAddressDeny"
        if not any(_allows(settings, "RestrictAddressFamilies", _family(a)) for a in addresses):
            yield "RestrictAddressFamilies"
        is_remote = not any(not one or ip_address(one).is_loopback for one in addresses)
        if is_remote and set(words_of(settings, "RestrictNetworkInterfaces")) == {"lo"}:
            yield "RestrictNetworkInterfaces"


def _hiders(settings: Sequence[Setting], file: str) -> Iterator[str]:
    """Name the settings that hide the file from the unit."""

    def covers(name: str) -> bool:
        folders = (word.lstrip("-+").partition(":")[0] for word in words_of(settings, name))
        return any(map(PurePath(file).is_relative_to, filter(None, folders)))

    if covers("InaccessiblePaths"):
        yield "InaccessiblePaths"
    if covers("BindPaths") or covers("BindReadOnlyPaths"):
        return
    if covers("TemporaryFileSystem"):
        yield "TemporaryFileSystem"
    for name, folders in _HIDDEN_BY.items():
        value = dict(settings).get(name, "")
        if (
            is_on(value)
            and value != "read-only"
            and any(map(PurePath(file).is_relative_to, folders))
        ):
            yield name


def _allows(settings: Sequence[Setting], name: str, wanted: str) -> bool:
    """Whether a list that `~` inverts lets that word through. Its first line sets the default."""
    lines = values_of(settings, name)
    is_allowed = not lines or lines[0].startswith("~")
    for line in lines:
        if line == "none" or wanted in line.removeprefix("~").split():
            is_allowed = line != "none" and not line.startswith("~")
    return is_allowed


def _family(address: str) -> str:
    return "AF_INET6" if ":" in address else "AF_INET" if address else "AF_UNIX"


def _is_among(address: str, words: list[str]) -> bool:
    for network in (one for word in words for one in _NETWORKS.get(word, [word])):
        with suppress(ValueError):  # a Unix socket, or a word that systemd ignores too
            if ip_address(address) in ip_network(network, strict=False):
                return True
    return False
