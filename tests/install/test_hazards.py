import pytest

from josh_units.config.loader import load
from josh_units.install import hazards
from josh_units.units import render


@pytest.mark.parametrize(
    ("keys", "path"),
    [
        ('command = "job >/tmp/x; true"', "/tmp/x"),
        ('command = "cd /var/tmp && job"', "/var/tmp"),
        ('command = ["job", "--out=/tmp/x"]', "/tmp/x"),
        ('command = "job"\nenvironment = { OUT = "/tmp/x" }', "/tmp/x"),
        ('command = "job /srv/tmp/x /tmpfs ~/tmp ./tmp ${A}/tmp"', None),
        ('command = ["job", "/tmp/x"]', None),
        ('command = "job /tmp/x"\nwritable = ["/tmp"]', None),
        ('command = "job /tmp/x"\nsandbox = false', None),
        ('command = "job"\nenvironment = { TMPDIR = "/tmp" }', None),
    ],
)
def test_a_path_in_a_private_tmp(site, monkeypatch, keys, path):
    # A checkout in /tmp would share it with every source.
    monkeypatch.setattr(render, "__file__", "/opt/render.py")
    monkeypatch.setattr(render, "module_command", lambda _: ["/opt/python"])
    config = load(site.layout, site.write("config.toml", f"[source.a]\n{keys}"))
    assert [text.split('"')[1] for text in hazards.private_tmp(config)] == ([path] if path else [])
