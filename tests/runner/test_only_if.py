"""Asking a real `only_if`, under --root."""

import sys

import pytest

from josh_units.model.source import Installed, Source
from josh_units.model.start import Reply
from josh_units.runner import condition
from josh_units.runner.signals import Signals
from tests.forked import in_a_child

pytestmark = [pytest.mark.both_engines, pytest.mark.slow]


def install(site, only_if, further=""):
    site.install(f'[source.a]\ncommand = "touch ran"\nonly_if = {only_if}\n{further}')


@pytest.mark.parametrize("only_if", ['"echo x | grep -q x"', '["true"]', '"none"', '"sleep 99 &"'])
def test_yes_lets_it_run(site, only_if):
    install(site, only_if)
    site.cli("run", "a")
    assert (site.work("a") / "ran").exists()


@pytest.mark.parametrize("only_if", ['"mountpoint -q /nowhere"', '"mountpoint -q ."', '["false"]'])
def test_no_refuses_a_run_by_hand(site, only_if):
    install(site, only_if)
    assert "its only_if said no" in site.cli("run", "a", code=75).stderr
    assert "its only_if said no: a run by hand" in site.cli("why", "a").stdout
    assert (site.runs("a"), site.states()) == ([], {"a": "new"})
    assert "condition: a run by hand" in site.cli("history").stdout


def test_its_script_is_not_among_its_arguments(site):
    install(site, """'tr -d "\\\\0" < /proc/$$/cmdline > seen; : hunter2'""")
    site.cli("run", "a")
    seen = (site.work("a") / "seen").read_text()
    assert "bash" in seen and "hunter2" not in seen


def test_a_no_keeps_its_last_line(site):
    install(site, '"echo checking; echo no new file; false"')
    site.cli("run", "a", code=75)
    assert site.json("history")[0]["detail"] == "a run by hand; it wrote: no new file"
    assert site.json("status")[0]["warning"] is None


def test_one_that_crashes_with_1_is_a_warning_until_it_says_yes(site):
    site.write("ask.py", "import os\nif not os.path.exists('mended'):\n    {}['disk']")
    install(site, f'["{sys.executable}", "{site.folder}/ask.py"]')
    assert "KeyError: 'disk'" in site.cli("run", "a", code=75).stderr
    site.cli("trigger", "a")
    warning = "its only_if may have crashed, since it wrote to stderr: KeyError: 'disk'"
    assert site.sql("SELECT warning FROM ingestion_health") == [{"warning": warning}]
    assert warning in site.cli("check", code=1).stdout
    assert "Mend its only_if" in site.cli("why", "a").stdout
    (site.work("a") / "mended").touch()
    site.cli("run", "a")
    site.cli("check")


@pytest.mark.parametrize(
    ("only_if", "words"),
    [
        ('"mountpont -q /mnt"', "mountpont: command not found"),
        ('["nosuch"]', "cannot start nosuch"),
        ('"echo $API_KEY; exit 2"', "where 0 means yes and 1 means no: ${API_KEY}"),
        ('"kill -9 $$"', "killed by signal 9"),
    ],
)
def test_a_broken_one_is_a_failure_that_names_its_cause(site, only_if, words):
    install(site, only_if, 'environment = { API_KEY = "s3cret-value" }')
    site.cli("run", "a", code=1)
    assert words in site.runs("a")[0]["error"]
    assert not (site.work("a") / "ran").exists()
    assert "Mend its only_if" in site.cli("why", "a").stdout


def test_one_that_floods_its_output_and_never_ends_is_given_up_on(site, monkeypatch):
    monkeypatch.setattr(condition, "TIME_LIMIT", 0.2)
    source = Installed(Source("a", only_if=("yes",)), "")
    reply = in_a_child(lambda: condition.ask(site.scope, source, Signals()))
    assert reply == Reply(error="only_if did not answer within 0.2s: y")


def test_a_range_ends_where_it_is_held_back_and_goes_on_when_it_is_given_again(site):
    install(site, '"! test -e ran"')
    dates = ("--from", "2020-01-01", "--to", "2020-01-03")
    site.cli("backfill", "a", *dates, code=1)
    (site.work("a") / "ran").unlink()
    site.cli("backfill", "a", *dates)
    assert [run["window_start"][:10] for run in site.runs("a")] == ["2020-01-01", "2020-01-02"]


def test_an_error_that_ends_with_a_full_stop_gets_no_second_one(site):
    install(site, '"echo Try later. >&2; exit 3"')
    assert "Try later. See `josh-units why a`." in site.cli("run", "a", code=1).stderr
