"""What happens to a test whose program is missing."""

import subprocess
from contextlib import nullcontext

import pytest

from tests import needs


@pytest.fixture
def commands(monkeypatch):
    """The commands that are run, as root in CI, on a machine that has apt-get and no fish."""
    ran = []
    monkeypatch.setenv("CI", "true")
    monkeypatch.setattr(needs.os, "geteuid", lambda: 0)
    monkeypatch.setattr(needs, "one_at_a_time", lambda _: nullcontext())
    monkeypatch.setattr(needs.shutil, "which", lambda name, **_: {"apt-get": "/apt-get"}.get(name))
    monkeypatch.setattr(subprocess, "run", lambda command, **_: ran.append(command[1:]))
    return ran


def test_under_make_unit_it_is_skipped_and_nothing_is_installed(commands, monkeypatch):
    monkeypatch.setenv("JOSH_TESTS_INSTALL", "no")
    with pytest.raises(BaseException, match="it needs fish") as raised:
        needs.need_program("fish")
    assert (raised.type, commands) == (pytest.skip.Exception, [])


def test_otherwise_it_is_installed_and_ci_fails_if_that_does_not_help(commands, monkeypatch):
    monkeypatch.delenv("JOSH_TESTS_INSTALL", raising=False)
    with pytest.raises(BaseException, match="it needs fish") as raised:
        needs.need_program("fish")
    assert (raised.type, commands) == (pytest.fail.Exception, [["install", "fish"]])
