"""Each module gets a host of its own for each Debian, and its tests run there in order."""

import shutil

import pytest

from tests.live.host import Host
from tests.live.images import SUITES, package


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: (_rank(item), _group(item)))
    for item in items:
        if group := _group(item):
            item.add_marker(pytest.mark.xdist_group(group))


def _group(item):
    suite = getattr(getattr(item, "callspec", None), "params", {}).get("bare_host", "any")
    return f"{item.path.stem}-{suite}" if "tests/live/" in item.nodeid else ""


def _rank(item):
    """Those that wait longest for the clock start first, and all else fills their waits."""
    if not _group(item):
        return 2
    return 0 if item.path.stem in ("test_ticks", "test_clock_changes", "test_boots") else 1


@pytest.fixture(scope="module", params=SUITES)
def bare_host(request):
    with Host(request.param) as booted:
        yield booted


@pytest.fixture(scope="module")
def host(bare_host):
    """With the package installed. apt would spend seconds to find that nothing else is needed."""
    shutil.copy(package(), bare_host.path("/root"))
    bare_host.run("dpkg --install /root/josh-units_*.deb")
    return bare_host
