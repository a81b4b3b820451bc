"""Without the .deb: pip and pipx, from a wheel and from a git URL, each to a real fire.

A fire takes a minute, so each host tries two of the four pairs.
"""

import subprocess

import pytest

from josh_units import __version__
from tests.needs import need_program, wait_for
from tests.packaging.wheels import copy_project, pip

WHEEL = f"/srv/wheels/josh_units-{__version__}-py3-none-any.whl"
GIT_URL = "git+file:///srv/checkout"
ORIGINS = {"bookworm": (WHEEL, GIT_URL), "trixie": (GIT_URL, WHEEL)}
# A booted host has no network. Compiling every library would double the time.
OFFLINE = "export PIP_NO_INDEX=1 PIP_FIND_LINKS=/srv/libraries PIP_COMPILE=0; set -e;"
CONFIG = """
    [source.hello]
    schedule = "* * * * *"
    randomized_delay = "0"
    command = "id -un > who"
"""


@pytest.fixture(scope="module")
def host(bare_host):
    """With a wheel, a git repository, and the libraries for its own Python."""
    checkout = copy_project(bare_host.path("/srv/checkout"))
    git = [need_program("git", "git"), "-C", checkout, "-c", "user.name=t", "-c", "user.email=t@t"]
    for step in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message=All"]):
        subprocess.run([*git, *step], check=True, capture_output=True)
    wheels, libraries = bare_host.path("/srv/wheels"), bare_host.path("/srv/libraries")
    python = bare_host.out("python3 -V").split()[1]
    pip("wheel", "--wheel-dir", wheels, checkout)
    pip(
        *("download", "--dest", libraries, "--python-version", python, "--only-binary=:all:"),
        *("--find-links", wheels, bare_host.path(WHEEL), "pip", "setuptools", "wheel"),
    )
    next(libraries.glob("josh_units-*")).unlink()
    bare_host.apt_get("install", "git", "pipx")
    bare_host.write("/etc/josh-units/config.toml", CONFIG)
    return bare_host


def is_untouched(host):
    written = (
        "find /etc/systemd /var/lib /run -maxdepth 2 -name 'josh-*'; getent passwd _josh-units"
    )
    return host.out(written, check=False) == ""


def assert_fires(host, prefix):
    [run, *_] = wait_for(lambda: host.runs("hello", "status != 'running'"), 150, every=1)
    assert (run["status"], run["triggered_by"]) == ("success", "scheduler")
    assert host.path("/var/lib/josh-units/work/hello/who").read_text() == "_josh-units\n"
    assert f"{prefix}/bin/python3" in host.show("josh-hello.service", "ExecStart")


def test_a_virtualenv_under_root_is_refused_before_anything_is_written(host):
    host.run(
        f"{OFFLINE} python3 -m venv /opt/josh-units;"
        f"/opt/josh-units/bin/pip install {ORIGINS[host.suite][0]};"
        "cp -a /opt/josh-units /root/venv"
    )
    done = host.run("/root/venv/bin/python -m josh_units install", check=False)
    assert done.returncode == 2
    assert "_josh-units cannot run josh-units from /root/venv" in done.stderr
    assert is_untouched(host)


def test_after_pip_install_makes_the_account_and_a_timer_fires(host):
    assert host.json("sudo /opt/josh-units/bin/josh-units install --json")["added"] == ["hello"]
    # For the next test, while the minute turns.
    places = "PIPX_HOME=/opt/pipx PIPX_BIN_DIR=/usr/local/bin"
    host.run(f"{OFFLINE} {places} pipx install {ORIGINS[host.suite][1]}", timeout=600)
    assert_fires(host, "/opt/josh-units")


def test_after_pipx_install_makes_the_account_and_a_timer_fires(host):
    host.run("/opt/josh-units/bin/josh-units uninstall --yes")
    wait_for(lambda: not host.out("pgrep -u _josh-units", check=False))
    host.run("rm -r /opt/josh-units /var/lib/josh-units /run/josh-units && userdel _josh-units")
    assert is_untouched(host)
    assert host.json("sudo josh-units install --json")["added"] == ["hello"]
    assert_fires(host, "/opt/pipx/venvs/josh-units")
