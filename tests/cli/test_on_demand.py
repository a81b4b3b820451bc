"""The verbs that systemd starts all day long import little, and end as they do through typer."""

import os
import subprocess
import sys

import pytest

from josh_units.cli import on_demand
from josh_units.host.programs import module_command
from josh_units.model.paths import HOST_FILE, ROOT_VARIABLE
from tests.needs import PROJECT

pytestmark = pytest.mark.sqlite
SOURCES = '[source.a]\ncommand = "true"\nschedule = "0 3 29 2 *"\ntimezone = "Europe/Berlin"\n'


def as_its_unit(site, *arguments):
    environment = os.environ | {ROOT_VARIABLE: str(site.root)}
    argv = [*module_command("josh_units"), *arguments]
    return subprocess.run(argv, env=environment, capture_output=True, text=True)


def imported_by(site, verb):
    """Run the verb as its unit does, but with the site in place of the system."""
    # Without `site`, whose hooks for editable installs import half of the standard library.
    script = f"""if True:
        import atexit, runpy, sys
        sys.path[:0] = {[str(PROJECT), *sys.path]!r}
        from josh_units.host import scope
        scope.scope_of_caller = lambda _: scope.scope_under({str(site.root)!r})
        atexit.register(lambda: print(*filter(sys.modules.get, sys.modules)))
        runpy.run_module("josh_units", run_name="__main__")
    """
    shown = subprocess.check_output([sys.executable, "-IS", "-c", script, verb], text=True)
    return set(shown.splitlines()[-1].split())


@pytest.mark.parametrize("verb", on_demand.VERBS)
def test_with_nothing_to_do_it_imports_no_library(site, verb):
    site.install(SOURCES)
    loaded = imported_by(site, verb)
    assert "sqlite3" in loaded
    libraries = {name.partition(".")[0] for name in loaded} - sys.stdlib_module_names
    assert {name for name in libraries if not name.startswith("_")} == {"josh_units"}


def test_an_idle_pass_imports_nothing_that_only_an_alert_the_page_or_an_install_needs(site):
    site.install(f'[alerts]\nmail_to = ["root"]\n{SOURCES}')
    for_alerts = {"concurrent", "ctypes", "email", "html", "socket", "ssl", "traceback", "uuid"}
    ours = {"web", "config.loader", "schedule.parse", "store.databases"}
    unwanted = for_alerts | {f"josh_units.{name}" for name in ours}
    assert imported_by(site, "health-pass") & unwanted == set()


def test_the_pass_of_the_unit_publishes_the_page(site):
    site.install(f'[web]\ndashboard_file = "/srv/status.html"\n{SOURCES}')
    assert as_its_unit(site, "health-pass").returncode == 0
    assert "<html" in site.path("/srv/status.html").read_text()


@pytest.mark.parametrize("is_installed", [False, True])
def test_a_pass_that_fails_ends_as_it_does_through_the_parser(site, is_installed):
    if is_installed:
        site.install(SOURCES)
        site.path(HOST_FILE).write_text("{")
    direct = as_its_unit(site, "health-pass")
    parsed = as_its_unit(site, "health-pass", "--root", site.root)
    assert direct.returncode == parsed.returncode != 0
    assert direct.stderr == parsed.stderr
    assert direct.stdout.splitlines()[:1] == parsed.stdout.splitlines()[:1]


def test_a_short_verb_makes_no_search_for_garbage(site):
    site.install(SOURCES)
    script = """if True:
        import atexit, gc
        from josh_units.cli.main import main
        searches = []
        gc.collect()
        gc.callbacks.append(lambda phase, _: searches.append(phase))
        atexit.register(lambda: print(searches))
        main()
    """
    argv = [sys.executable, "-c", script, *site.argv("status")[1:]]
    assert subprocess.check_output(argv, text=True).endswith("[]\n")
