"""`run --detach` when the run does not begin at once."""

import os
from pathlib import Path

import pytest

from josh_units.cli.run import run_and_report
from josh_units.commands import run
from josh_units.commands.follow import Output
from josh_units.commands.run import ManualStart
from josh_units.host import journalctl
from josh_units.host.systemctl import Systemctl
from josh_units.model.start import Request
from tests.needs import wait_for

pytestmark = pytest.mark.both_engines


def test_it_shows_what_systemctl_said(site, tmp_path, monkeypatch, capfd):
    site.install('[source.a]\ncommand = "true"')
    program = tmp_path / "systemctl"
    program.write_text("#!/bin/sh\necho Connection timed out >&2; exit 1")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setattr(Systemctl, "busy_units", lambda *_: [])
    monkeypatch.setattr(journalctl, "wait_until_written", lambda: None)
    monkeypatch.setattr(journalctl, "entries", lambda _: [])
    ManualStart(site.scope, "a", "run-1").through_systemd(Request(), Output(), detach=True)
    assert "Connection timed out" in capfd.readouterr().err


def test_a_start_that_is_slow_to_be_refused_is_not_called_started(site, monkeypatch):
    site.install('[source.a]\ncommand = "true"\nonly_if = "sleep 0.3; false"')
    monkeypatch.setattr(run, "_DETACH_TIMEOUT", 0)
    assert run.run(site.scope, "a", Request(), Output(), detach=True).status == "skipped"


def test_a_start_that_waits_for_the_lock_is_left_waiting_and_said_to_be(site, monkeypatch, capfd):
    site.install('[source.a]\ncommand = "until [ -e go ]; do sleep .1; done"')
    assert "Started run 1 of a." in site.cli("run", "a", "--detach").stdout
    monkeypatch.setattr(run, "_DETACH_TIMEOUT", 0)
    run_and_report(Request(wait=True), "a", True, Path(site.scope.root), False)
    assert "a has not begun yet" in capfd.readouterr().out
    (site.work("a") / "go").touch()
    wait_for(lambda: len(site.runs("a", "status = 'success'")) == 2)
