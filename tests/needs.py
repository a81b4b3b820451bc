"""What a test needs of the machine. On a laptop a lack is a skip; in CI it is a failure.

`make unit` sets JOSH_TESTS_INSTALL=no. Then nothing is installed, and a lack is a skip in CI too.
"""

import fcntl
import os
import shutil
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

PROJECT = Path(__file__).parent.parent
IN_MEMORY = "/dev/shm"

PACKAGE_OF = {
    **{name: name for name in ("bash", "chromium", "debootstrap", "fish", "git", "lintian", "zsh")},
    "dh_bash-completion": "bash-completion",
    "dpkg-buildpackage": "dpkg-dev",
    "man": "man-db",
    "openssl": "openssl",
    "pg_ctlcluster": "postgresql",
    "pgbouncer": "pgbouncer",
    "pgrep": "procps",
    "strace": "strace",
    "systemd-analyze": "systemd",
    "systemd-nspawn": "systemd-container",
    "zic": "libc-bin",
}


def lacking(reason):
    if os.environ.get("CI") == "true" and _may_install():
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)


def has_room_in_memory():
    """In a container, that folder is often tiny or may hold no programs."""
    if not os.access(IN_MEMORY, os.W_OK):
        return False
    may_run_programs = not os.statvfs(IN_MEMORY).f_flag & os.ST_NOEXEC
    return may_run_programs and shutil.disk_usage(IN_MEMORY).free > 4 * 2**30


def repeat(*values):
    """A test's parameters that are left to `make live`."""
    return pytest.param(*values, marks=pytest.mark.repeat)


def need_root():
    if os.geteuid() != 0:
        lacking("it needs root")


def need_program(program):
    """Gives its path, installing Debian's package if `can_install()`."""
    package = PACKAGE_OF[program]
    install_missing(program)
    return _find(program) or lacking(f"it needs {program}, from the package {package}")


def can_install():
    return _may_install() and os.geteuid() == 0 and shutil.which("apt-get") is not None


def _may_install():
    return os.environ.get("JOSH_TESTS_INSTALL") != "no"


def install_missing(*programs):
    if all(map(_find, programs)) or not can_install():
        return
    with one_at_a_time("apt"):
        if packages := [PACKAGE_OF[program] for program in programs if not _find(program)]:
            subprocess.run([PROJECT / "packaging/apt-get", "install", *packages], check=True)


def _find(program):
    return shutil.which(program, path=f"{os.environ['PATH']}:/usr/sbin:/sbin")


@contextmanager
def one_at_a_time(what):
    """Across the processes of one test run, and of any other."""
    with open(f"{tempfile.gettempdir()}/josh-units-tests-{os.geteuid()}-{what}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def wait_for(condition, seconds=60, every=None):
    """Gives the first true value of the condition."""
    start = time.monotonic()
    while not (value := condition()):
        waited = time.monotonic() - start
        assert waited < seconds, f"still not true after {seconds}s"
        # Most conditions start a process, so in a long wait they are asked less often.
        time.sleep(every or min(0.2 + waited / 5, 1))
    return value
