"""`renamed_from`: a source takes over what belonged to its old name."""

import pytest

from josh_units.host import tokens
from josh_units.install import apply, install, renames
from josh_units.store.sources import NAME_COLUMNS
from josh_units.web.access import create as create_token
from tests.fakes import NOON

pytestmark = pytest.mark.both_engines

OLD = '[source.old]\nevery = "1h"\ncommand = "echo ran >> log; cat log"\n'
NEW = OLD.replace("source.old", "source.new") + 'renamed_from = "old"\n'


@pytest.fixture
def used(site):
    site.install(OLD)
    site.cli("run", "old")
    site.sql("INSERT INTO ingestion_state VALUES ('old', '{\"page\": 3}')")
    site.cli("pause", "old", "--reason", "upstream is down")
    create_token(site.scope, "hook", ["old"])
    return site


def assert_taken_over(site):
    [row] = site.json("status")
    assert (row["source"], row["pause_reason"], row["last_run_id"]) == (
        "new",
        "upstream is down",
        1,
    )
    assert site.sql("SELECT * FROM ingestion_state") == [{"source": "new", "state": '{"page": 3}'}]
    assert [token.sources for token in tokens.read_tokens(site.scope)] == [["new"]]
    assert site.cli("run", "new").stdout == "ran\nran\n"
    assert site.install()["changed"] is False


def test_the_new_name_takes_over_history_state_pause_folder_and_tokens(used):
    used.write("config.toml", NEW)
    assert (
        "Would rename: old to new\n"
        in used.cli("install", "--dry-run", "--config", used.config).stdout
    )
    assert used.install()["renamed"] == {"new": "old"}
    assert_taken_over(used)


def test_it_may_have_been_removed_by_an_earlier_deploy(used):
    used.install('[source.new]\ncommand = "true"')
    used.install(NEW)
    assert_taken_over(used)


@pytest.mark.parametrize(
    ("module", "step"),
    [
        (renames, "_move"),
        (tokens, "write_tokens"),
        (apply, "_write_units"),
        (apply, "_commit_settings"),
    ],
)
def test_one_that_is_cut_off_is_finished_by_the_next_install(used, monkeypatch, module, step):
    used.write("config.toml", NEW)
    with monkeypatch.context() as patched, pytest.raises(ZeroDivisionError):
        patched.setattr(module, step, lambda *_: 1 / 0)
        install.install(used.scope, used.config, print, dry_run=False)
    used.install()
    assert_taken_over(used)


def test_it_repeats_no_tick_and_loses_none(site, systemd, clock):
    site.install(OLD)
    clock.now = NOON
    systemd.fire("old")
    systemd.end("old")
    site.install(NEW)
    assert systemd.fire("new") is None
    clock.sleep(3600)
    assert systemd.fire("new").id == 2
    assert site.sql("SELECT * FROM ingestion_skips") == []


def test_it_is_refused_if_something_would_be_lost(site):
    slow = OLD.replace("echo ran", "until [ -e go ]; do sleep .1; done; echo ran")
    site.install(slow + '[source.new]\ncommand = "true"')
    run = site.start("run", "old")
    assert "old is still configured" in site.refusal(OLD + NEW)
    assert "while it is running" in site.refusal(NEW, code=1)
    (site.work("old") / "go").touch()
    run.communicate()
    site.cli("run", "new")
    assert "new has a history of its own" in site.refusal(NEW)
    assert site.states() == {"old": "ok", "new": "ok"}


def test_a_mistyped_name_is_refused_and_one_that_this_host_never_had_is_not(site):
    site.install(OLD)
    assert 'named olde. Did you mean "old"?' in site.refusal(NEW.replace('"old"', '"olde"'))
    [warning] = site.install(NEW.replace('"old"', '"other"'))["warnings"]
    assert warning.endswith("nothing here is named other")


@pytest.mark.sqlite
def test_every_table_that_holds_a_name_is_renamed(site):
    site.install(OLD)
    found = site.sql("""
        SELECT m.name AS tbl, c.name FROM sqlite_master AS m, pragma_table_info(m.name) AS c
        WHERE m.type = 'table' AND m.name LIKE 'ingestion%' AND c.name IN ('source', 'name')""")
    assert {(row["tbl"], row["name"]) for row in found} <= set(NAME_COLUMNS)
