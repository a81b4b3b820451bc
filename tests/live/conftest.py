"""Each module gets a host of its own for each Debian, and its tests run there in order."""

import pytest

from tests.live.host import Host
from tests.live.images import SUITES


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "tests/live/" in item.nodeid:
            suite = getattr(getattr(item, "callspec", None), "params", {}).get("bare_host", "any")
            item.add_marker(pytest.mark.xdist_group(f"{item.path.stem}-{suite}"))


@pytest.fixture(scope="module", params=SUITES)
def bare_host(request):
    with Host(request.param) as booted:
        yield booted


@pytest.fixture(scope="module")
def host(bare_host):
    """With the package installed."""
    bare_host.install_package()
    return bare_host
