import gc
import os

import pytest
from hypothesis import HealthCheck, settings

import josh_units.cli  # noqa: F401 (before typer, as in the program)
from tests import postgres
from tests.fakes import FakeClock, FakeSystemd
from tests.needs import IN_MEMORY, has_room_in_memory
from tests.site import Site

# Seeded, and with no limit in time: a busy machine must not fail a test.
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")

# `make test` runs these on both engines. The others' turn on PostgreSQL is left to `make live`.
_ALWAYS_ON_POSTGRES = ("tests/cluster/", "tests/store/test_backups.py::test_all_that_is_kept")

# Or each of the many starts of the command line would compile it anew.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

# The tests sync thousands of small files, which is far cheaper in memory.
if has_room_in_memory():
    os.environ.setdefault("PYTEST_DEBUG_TEMPROOT", IN_MEMORY)


@pytest.fixture(autouse=True)
def _plain_environment(monkeypatch):
    for name in (
        "JOSH_UNITS_ROOT",
        "JOSH_UNITS_CONFIG",
        "JOSH_UNITS_SCOPE",
        "JOSH_UNITS_TEST_CACHE",
        "SUDO_USER",
        "NO_COLOR",
        "COLUMNS",
    ):
        monkeypatch.delenv(name, raising=False)


def pytest_collection_finish():
    """Spare the garbage collector its rounds through the thousands of collected tests."""
    gc.freeze()
    gc.set_threshold(10_000)


def pytest_generate_tests(metafunc):
    node = metafunc.definition
    is_chosen = node.get_closest_marker("both_engines") and not node.get_closest_marker("sqlite")
    if is_chosen and "site" in metafunc.fixturenames:
        is_repeat = not node.nodeid.startswith(_ALWAYS_ON_POSTGRES)
        marks = [pytest.mark.slow, *([pytest.mark.repeat] if is_repeat else [])]
        engines = ["sqlite", pytest.param("postgres", marks=marks)]
        metafunc.parametrize("engine", engines, indirect=True)


@pytest.fixture
def engine(request):
    return getattr(request, "param", "sqlite")


@pytest.fixture(scope="session")
def server():
    with postgres.Server() as started:
        yield started


@pytest.fixture
def database(request, server, monkeypatch):
    """The name of an empty database of that server."""
    if "clock" in request.fixturenames:
        postgres.follow_fake_clock(monkeypatch)
    yield (name := server.new_database())
    server.sql(f"DROP DATABASE IF EXISTS {name} (FORCE)")


@pytest.fixture
def site(request, tmp_path, engine):
    site = Site(tmp_path)
    if engine == "postgres":
        site.join(*map(request.getfixturevalue, ("server", "database")), "here")
    return site


@pytest.fixture
def clock(monkeypatch):
    return FakeClock(monkeypatch)


@pytest.fixture
def systemd(site, clock):
    return FakeSystemd(site, clock)
