"""`run --detach` when systemd cannot be asked."""

import os

from josh_units.launch import through_systemd
from josh_units.launch.output import Output
from josh_units.starts.request import Request
from josh_units.store import settings
from josh_units.system import journalctl, layout, systemctl


def test_it_shows_what_systemctl_said(site, tmp_path, monkeypatch, capfd):
    site.install('[source.a]\ncommand = "true"')
    program = tmp_path / "systemctl"
    program.write_text("#!/bin/sh\necho Connection timed out >&2; exit 1")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setattr(layout, "REQUEST_DIR", str(tmp_path / "requests"))
    monkeypatch.setattr(systemctl, "busy_units", lambda *_: [])
    monkeypatch.setattr(journalctl, "wait_until_written", lambda: None)
    monkeypatch.setattr(journalctl, "entries", lambda _: [])
    installed = settings.read_source(site.layout, "a")
    through_systemd.launch(site.layout, installed, "run-1", Request(), Output(), lambda: False)
    assert "Connection timed out" in capfd.readouterr().err
