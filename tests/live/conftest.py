"""Each module gets a host of its own for each Debian. Its tests share it, in any order."""

import random

import pytest

from tests.live.host import Host, UsersHost
from tests.live.images import ALL_SUITES, SUITES, TESTING

# These run in a user's scope too, but for tests that are marked `system` or `user`.
_WITHOUT_ROOT = (
    "test_ticks",
    "test_retries",
    "test_chains_and_pools",
    "test_ranges",
    "test_progress",
    "test_pipx",
    "test_everyday_jobs",
    "test_other_timers",
    "test_systemds_tools",
)
# The first live tests mostly wait for the clock, so one worker computes these in the meantime.
_COMPUTING = (
    "tests/config/",
    "tests/health/",
    "tests/schedule/",
    "tests/shell/",
    "tests/simulation/",
)


def pytest_generate_tests(metafunc):
    if "suite" not in metafunc.fixturenames or hasattr(metafunc.module, "suite"):
        return
    module, users = metafunc.definition.path.stem, [f"{suite}-user" for suite in ALL_SUITES]
    suites = [*ALL_SUITES, *users] if module in _WITHOUT_ROOT else ALL_SUITES
    chosen = users if module == "test_without_root" else suites
    metafunc.parametrize("suite", chosen, indirect=True, scope="module")


def pytest_addoption(parser):
    parser.addoption("--shuffle", type=int, metavar="SEED", help="shuffle each module's live tests")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    items[:] = filter(_is_for_its_scope, items)
    if (seed := config.getoption("shuffle")) is not None:
        items.sort(key=lambda item: _lot(seed, item))
    items.sort(key=lambda item: (_rank(item), _group(item)))
    for item in items:
        if group := _group(item):
            item.add_marker(pytest.mark.xdist_group(group))
            if _is_repeat(item):
                item.add_marker(pytest.mark.repeat)
        elif item.nodeid.startswith(_COMPUTING):
            item.add_marker(pytest.mark.xdist_group("computing"))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """A host is thrown away with its journal, so a test that fails shows the end of that."""
    report = yield
    if report.failed and call.when == "call":
        for host in {one for one in item.funcargs.values() if isinstance(one, Host)}:
            if host.init_pid():
                report.sections.append((f"The state of {host.name}", host.last_words()))
    return report


def _is_for_its_scope(item):
    return not item.get_closest_marker("system" if _suite(item).endswith("-user") else "user")


def _is_repeat(item):
    """`make test` runs each test in one place, but those of ticks on Debian 13 too.

    Debian testing changes every day, so it never decides whether `make test` passes.
    """
    module, suite = item.path.stem, _suite(item)
    if suite.endswith("-user"):
        is_only_there = module == "test_without_root" or item.get_closest_marker("user")
        return not (suite.startswith(SUITES[0]) and is_only_there)
    return suite == TESTING or (suite in SUITES[1:] and module != "test_ticks")


def _lot(seed, item):
    """By its name, so that a seed gives the same order whichever other tests are chosen."""
    return random.Random(f"{seed} {item.name}").random() if _group(item) else 0


def _suite(item):
    return getattr(getattr(item, "callspec", None), "params", {}).get("suite", "any")


def _group(item):
    return f"{item.path.stem}-{_suite(item)}" if "tests/live/" in item.nodeid else ""


def _rank(item):
    """Those that wait longest for the clock start first, and all else fills their waits."""
    if not _group(item):
        return 0 if item.nodeid.startswith(_COMPUTING) else 2
    return 0 if item.path.stem in ("test_ticks", "test_clock_changes", "test_boots") else 1


@pytest.fixture(scope="module")
def suite(request):
    return request.param


@pytest.fixture(scope="module")
def bare_host(suite):
    with _host_for(suite) as booted:
        yield booted


@pytest.fixture(scope="module")
def host(suite):
    """With the package installed."""
    with _host_for(suite, has_package=True) as booted:
        yield booted


def _host_for(suite, **options):
    debian, _, is_users = suite.partition("-")
    return (UsersHost if is_users else Host)(debian, **options)
