"""Running a source that is a Python class."""

import os
import shutil
import signal
import sqlite3
import venv

import pytest

import josh_units
from josh_units.host.processes import pid_of
from tests.needs import PROJECT, wait_for

pytestmark = [pytest.mark.both_engines, pytest.mark.slow]

APPLICATION = """
    import asyncio, importlib.util, os, time

    class Plain:
        name, schedule = "plain", "0 3 * * mon"

        def discover(self, context):
            assert importlib.util.find_spec("josh_units") is None
            print(context.mode, context.args, context.state, bool(context.last_success_at))
            context.state["runs"] = context.state.get("runs", 0) + 1
            yield from open("references").read().split()

        def fetch(self, reference):
            while reference == "slow" and not os.path.exists("go"):
                open("fetching", "w").close()
                time.sleep(0.05)
            if reference == "exit":
                os._exit(0)
            return asyncio.run(asyncio.sleep(0, 2 if reference == "slow" else int(reference)))

        def parse(self, raw):
            yield from range(raw)

        def load(self, records):
            assert isinstance(records, list)

    class Async:
        name, schedule, depends_on = "async", None, ["plain"]

        async def discover(self, context):
            self.loop = asyncio.get_running_loop()
            for reference in (1, 2):
                yield reference

        async def fetch(self, reference):
            assert asyncio.get_running_loop() is self.loop
            return await asyncio.sleep(0.01, reference)

        async def parse(self, raw):
            return [raw] * 5

        def load(self, records):
            return 1

    def classes():
        print("noise on stdout")
        return [Plain, Async]

    def instances():
        return {"plain": Plain(), "async": Async()}

    def hangs():
        time.sleep(600)

    def raises():
        raise KeyError("DATABASE_URL")
"""


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    """An interpreter with nothing of ours."""
    folder = tmp_path_factory.mktemp("venv")
    venv.create(folder, symlinks=True)
    return folder / "bin/python"


@pytest.fixture
def app(site, python):
    site.write("app.py", APPLICATION)
    site.write("references", "1 2 3")
    return f'python = "{python}"\nworking_directory = "."\n'


def counts(result):
    return [result[key] for key in ("status", "items_discovered", "items_failed", "records_loaded")]


@pytest.mark.parametrize("target", ["classes", "instances"])
def test_discovered_sources_run_plain_or_async(site, app, target):
    result = site.install(f'[[discover]]\ntarget = "app:{target}"\n{app}')
    assert result["added"] == ["async", "plain"]
    assert [(row["mode"], row["depends_on"]) for row in site.json("schedule")] == [
        ("manual", ["plain"]),
        ("scheduled", []),
    ]
    assert counts(site.json("run", "plain")) == ["success", 3, 0, 6]
    assert counts(site.json("run", "async")) == ["success", 2, 0, 2]


def test_a_table_overrides_what_was_discovered(site, app):
    site.install(f"""
[[discover]]
target = "app:classes"
command = ["echo", "run", "{{name}}"]
{app}
[source.plain]
every = "2h"
""")
    assert site.json("schedule", "plain")[0]["schedule"] == "every 2h"
    assert site.cli("run", "plain").stdout == "run plain\n"


def test_state_is_carried_only_from_a_good_incremental_run(site, app):
    site.install(f'[source.a]\nclass = "app:Plain"\n{app}')
    assert site.cli("run", "a").stdout == "incremental [] {} False\n"
    assert site.cli("backfill", "a", "--", "x").stdout == "backfill ['x'] {'runs': 1} True\n"
    site.write("references", "1 bad 3")
    result = site.json("run", "a", code=1)
    assert counts(result) == ["failed", 3, 1, 4]
    assert "1 of 3 references failed; the first, fetch of 'bad': ValueError" in result["error"]
    site.write("references", "")
    assert site.cli("run", "a").stdout == "incremental [] {'runs': 1} True\n"


def test_a_class_that_exits_early_has_not_succeeded(site, app):
    site.install(f'[source.a]\nclass = "app:Plain"\n{app}')
    site.write("references", "exit 1")
    assert site.json("run", "a", code=1)["error"].startswith("exited before its pipeline")


@pytest.mark.parametrize(
    ("references", "expected"),
    [("slow 1", ["interrupted", 2, 0, 2]), ("slow", ["success", 1, 0, 2])],
)
def test_on_sigterm_a_class_finishes_its_reference(site, app, references, expected):
    site.install(f'[source.a]\nclass = "app:Plain"\n{app}')
    site.write("references", references)
    run = site.start("run", "a")
    wait_for((site.folder / "fetching").exists)
    os.kill(pid_of(site.runs("a")[0]["process"]), signal.SIGTERM)
    assert any(b"Asked to stop" in line for line in run.stderr)
    site.write("go", "")
    run.communicate()
    assert counts(site.runs("a")[0]) == expected


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ('[[discover]]\ntarget = "app:raises"', "KeyError: 'DATABASE_URL' ("),
        ('[[discover]]\ntarget = "gone:all"', "ModuleNotFoundError: No module named 'gone'"),
        ('[[discover]]\ntarget = "app:hangs"\ndiscovery_timeout = "1s"', "timed out after 1s"),
        ('[source.b]\nclass = "app:Gone"', "has no attribute 'Gone'"),
        ('[source.b]\nclass = "app:hangs"', "no discover, fetch, parse or load method"),
    ],
)
def test_a_broken_application_fails_install_and_changes_nothing(site, app, table, words):
    site.install('[source.a]\ncommand = "true"')
    assert words in site.refusal(f"{table}\n{app}")
    assert site.states() == {"a": "new"}


def test_an_import_that_breaks_later_fails_only_its_own_source(site, app):
    site.write("other.py", "from app import Async\nclass Other(Async):\n    name = 'other'")
    site.write("registry.py", "import app, other\nall = [app.Plain, other.Other]")
    site.install(f'[[discover]]\ntarget = "registry:all"\n{app}')
    site.write("other.py", "import gone")
    assert "No module named 'gone'" in site.json("run", "other", code=1)["error"]
    assert site.json("run", "plain")["status"] == "success"


@pytest.mark.sqlite
def test_the_example_picks_up_only_what_is_new(site):
    example = shutil.copytree(PROJECT / "examples/ingest", site.folder / "ingest")
    site.cli("install", "--config", example / "config.toml")
    assert site.cli("run", "legislators").stdout.startswith("Loaded 6 legislators\n")
    assert counts(site.runs("crs-reports")[0]) == ["success", 3, 0, 7]
    site.write("ingest/data/reports/new.txt", "Number: NEW\nTitle: New\n\nOne section.")
    assert counts(site.json("run", "crs-reports")) == ["success", 1, 0, 1]
    with sqlite3.connect(example / "reports.db") as db:
        assert db.execute("SELECT count(*) FROM sections").fetchall() == [(8,)]
    site.write("ingest/data/reports/bad.txt", "Title: No number")
    old = site.write("ingest/data/reports/old.txt", "Number: OLD\nTitle: Old\n\nOne.\n\nTwo.")
    os.utime(old, (0, 1710090000))  # 10 March 2024
    assert counts(site.json("run", "crs-reports")) == ["success", 2, 1, 2]
    assert [item["reference"] for item in site.json("state", "crs-reports")["failed"]] == [
        "bad.txt"
    ]
    site.cli("backfill", "crs-reports", "--from", "2024-03-10", "--to", "2024-03-12")
    assert [run["records_loaded"] for run in site.runs("crs-reports", "window_start > ''")] == [
        2,
        0,
    ]


def test_the_library_takes_the_same_lock_and_writes_the_same_rows(site, app, monkeypatch):
    site.install(f'[[discover]]\ntarget = "app:classes"\n{app}')
    monkeypatch.setenv("JOSH_UNITS_ROOT", str(site.root))
    sources = {source.name: source for source in josh_units.discover_sources()}
    assert sources == {source.name: source for source in josh_units.discover_sources(site.config)}
    result = josh_units.run_source(sources["plain"], triggered_by="external")
    assert (result.status, result.records_loaded) == ("success", 6)
    assert site.runs("plain", f"id = {result.id}")[0]["triggered_by"] == "external"
    site.write("references", "slow")
    holder = site.start("backfill", "plain")
    assert josh_units.run_source("plain").status == "skipped"
    site.write("go", "")
    holder.communicate()
    with pytest.raises(josh_units.JoshUnitsError, match="only ever runs incremental"):
        josh_units.run_source("plain", "backfill", "scheduler")
