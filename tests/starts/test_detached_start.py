"""`run --detach` when systemd cannot be asked."""

import os

import pytest

from josh_units.commands.follow import Output
from josh_units.commands.run import ManualStart
from josh_units.host import journalctl
from josh_units.host.systemctl import Systemctl
from josh_units.model.start import Request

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
