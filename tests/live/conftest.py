"""Each module gets a host of its own for each Debian. Its tests share it, in any order."""

import random

import pytest

from tests.live.host import Host
from tests.live.images import SUITES, package


def pytest_addoption(parser):
    parser.addoption("--shuffle", type=int, metavar="SEED", help="shuffle each module's live tests")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    if (seed := config.getoption("shuffle")) is not None:
        items.sort(key=lambda item: _lot(seed, item))
    items.sort(key=lambda item: (_rank(item), _group(item)))
    for item in items:
        if group := _group(item):
            item.add_marker(pytest.mark.xdist_group(group))


def _lot(seed, item):
    """By its name, so that a seed gives the same order whichever other tests are chosen."""
    return random.Random(f"{seed} {item.name}").random() if _group(item) else 0


def _group(item):
    suite = getattr(getattr(item, "callspec", None), "params", {}).get("suite", "any")
    return f"{item.path.stem}-{suite}" if "tests/live/" in item.nodeid else ""


def _rank(item):
    """Those that wait longest for the clock start first, and all else fills their waits."""
    if not _group(item):
        return 2
    return 0 if item.path.stem in ("test_ticks", "test_clock_changes", "test_boots") else 1


@pytest.fixture(scope="module", params=SUITES)
def suite(request):
    return request.param


@pytest.fixture(scope="module")
def bare_host(suite):
    with Host(suite) as booted:
        yield booted


@pytest.fixture(scope="module")
def host(bare_host):
    """With the package installed."""
    bare_host.dpkg("--install", package())
    return bare_host
