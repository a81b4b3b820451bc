"""Ubuntu 24.04 has all that the package asks for."""

import re

import pytest
from packaging.version import Version

from tests.needs import PROJECT
from tests.packaging import ubuntu

VERSIONS = {
    **{f"python3-{name.removeprefix('python-')}": one for name, one in ubuntu.LIBRARIES.items()},
    "python3": "3.12.3",
    "sqlite-utils": ubuntu.LIBRARIES["sqlite-utils"],
    "systemd": "255.4",
    "passwd": "4.13",
    "tzdata": "2024",
}


def dependencies():
    field = re.search(r"^Depends:(.*?)^\S", (PROJECT / "debian/control").read_text(), re.M | re.S)
    return [one for one in re.findall(r"[^,\s][^,]*", field[1]) if not one.startswith("$")]


@pytest.mark.parametrize("dependency", dependencies())
def test_it_satisfies(dependency):
    name, bound = re.fullmatch(r"(\S+)(?: \(>= (.+)\))?", dependency).groups("0")
    assert name in VERSIONS, "look up Ubuntu 24.04's version, and add it"
    assert Version(VERSIONS[name]) >= Version(bound)
