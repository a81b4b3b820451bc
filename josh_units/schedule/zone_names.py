"""Which zone a name means, and which zone the host is in."""

import os
import zoneinfo
from functools import cache
from pathlib import Path

from josh_units.errors import BadInput
from josh_units.text.wording import did_you_mean, quoted

_NAMES_OF_UTC = {"utc", "etc/utc", "uct", "etc/uct", "zulu", "etc/zulu", "universal"}
_NOT_ZONES = {"localtime", "posixrules", "Factory"}

# Debian 13 moved these to tzdata-legacy, and systemd refuses a name that has no file.
_PRESENT_NAMES = {
    "us/eastern": "America/New_York",
    "us/central": "America/Chicago",
    "us/mountain": "America/Denver",
    "us/pacific": "America/Los_Angeles",
    "us/alaska": "America/Anchorage",
    "us/hawaii": "Pacific/Honolulu",
    "asia/calcutta": "Asia/Kolkata",
    "europe/kiev": "Europe/Kyiv",
}


@cache
def find_zone(name: str) -> str:
    """Return the name as its zone file spells it, since systemd reads only those files."""
    wanted = "_".join(name.split())
    if wanted.lower() in _NAMES_OF_UTC:
        return "UTC"
    if any(_is_zone_file(folder, wanted) for folder in zoneinfo.TZPATH):
        return wanted
    if found := _all_zones().get(wanted.lower()):
        return found
    raise BadInput(f"unknown time zone {quoted(name)}", _suggestion(wanted))


def host_zone(root: str = "") -> str:
    """Return the zone of `/etc/localtime`, under `root` if it is there, or else this host's."""
    localtime = Path(f"{root}/etc/localtime")
    if not os.path.lexists(localtime):
        return host_zone() if root else "UTC"
    if localtime.is_symlink() and "zoneinfo/" in (target := os.readlink(localtime)):
        return find_zone(target.rpartition("zoneinfo/")[2].removeprefix("posix/"))
    return _zone_with_content(localtime)


def _zone_with_content(localtime: Path) -> str:
    content = localtime.read_bytes()
    for folder in zoneinfo.TZPATH:
        for name in ("UTC", *sorted(_all_zones().values())):
            if (file := Path(folder, name)).is_file() and file.read_bytes() == content:
                return find_zone(name)
    raise BadInput(
        f"{localtime} is no zone that tzdata knows",
        'Name the zone, such as timezone = "America/New_York".',
    )


def _is_zone_file(folder: str, name: str) -> bool:
    parts = name.split("/")
    plain = all(part.replace("_", "").replace("-", "").replace("+", "").isalnum() for part in parts)
    if not (plain and name.isascii()) or name in _NOT_ZONES or parts[0] in ("posix", "right"):
        return False
    try:
        with open(os.path.join(folder, name), "rb") as file:
            return file.read(4) == b"TZif"
    except OSError:
        return False


@cache
def _all_zones() -> dict[str, str]:
    return {
        name.lower(): name
        for name in zoneinfo.available_timezones()
        if any(_is_zone_file(folder, name) for folder in zoneinfo.TZPATH)
    }


def _suggestion(name: str) -> str:
    if present := _PRESENT_NAMES.get(name.lower()):
        return f'Did you mean "{present}"?'
    zones = sorted(_all_zones().values())
    if cities := [zone for zone in zones if zone.lower().endswith("/" + name.lower())]:
        return f'Did you mean "{cities[0]}"?'
    return did_you_mean(name, zones, "`timedatectl list-timezones` lists the names.")
