"""Debian root file systems with the package's dependencies, and the package itself. Both cached."""

import hashlib
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from tests.needs import PROJECT, need_program, one_at_a_time

CACHE = Path(os.environ.get("JOSH_UNITS_TEST_CACHE", "/var/cache/josh-units-tests"))
SUITES = ("bookworm", "trixie")  # systemd 252 and 257
# With the Rust coreutils and sudo, it stands in for Ubuntu 26.04. Only `make live` uses it.
TESTING = "forky"
ALL_SUITES = (*SUITES, TESTING)
RELEASES = {"0.1.0": "ada505a", "0.2.0": "0b01587", "0.3.0": "eff26bb"}  # and their commits

# What a package's scripts mount or start ends with them, and they see no process of this machine.
APART = ("unshare", "--mount", "--pid", "--fork", "--kill-child")

_PACKAGES = (
    *("systemd", "systemd-sysv", "dbus", "tzdata", "procps", "sudo", "sqlite3", "curl"),
    *("ca-certificates", "python3", "python3-venv", "python3-croniter", "python3-flask"),
    *("python3-jinja2", "python3-sdnotify", "python3-tomlkit", "python3-typer"),
    *("python3-waitress", "sqlite-utils", "python3-dotenv", "python3-requests"),
    "python3-psycopg",
    "python3-tomli-w",  # for the older releases from which the tests upgrade
)
_ON_TESTING = ("rust-coreutils", "sudo-rs", "bsdextrautils")  # which is where `rev` has moved
_PACKAGED = (
    *("josh_units", "unit_templates", "debian", "packaging", "docs", "examples"),
    *("pyproject.toml", "README.md"),
)
_INSTALL_INTO_LAYER = """
    cd "$3"; mkdir upper work root
    mount -t overlay -o "lowerdir=$1,upperdir=upper,workdir=work" overlay root
    mount -t tmpfs tmpfs root/tmp; cp "$2" root/tmp/package.deb
    chroot root dpkg --install /tmp/package.deb
"""


def image(suite):
    packages = _PACKAGES + _ON_TESTING if suite == TESTING else _PACKAGES
    folder = CACHE / f"{suite}-{_digest(packages)}"
    with one_at_a_time(suite):
        if not folder.exists():
            _bootstrap(suite, packages, folder)
    return folder


def apt_get(root, *arguments):
    """In that root, but on this machine's network: a booted host has none."""
    _run(*APART, "chroot", root, "apt-get", "-qq", "-y", "--no-install-recommends", *arguments)


def package():
    """The .deb of the working tree as it is now."""
    files = [file for name in _PACKAGED for file in [PROJECT / name, *(PROJECT / name).rglob("*")]]
    sources = sorted(f for f in files if f.is_file() and "__pycache__" not in f.parts)
    folder = CACHE / "packages" / _digest([(f.name, f.read_bytes()) for f in sources])
    with one_at_a_time("apt"):
        if not list(folder.glob("*.deb")):
            _run(PROJECT / "packaging/build-deb", folder)
    return next(folder.glob("*.deb"))


def package_layer(suite):
    """What installing the package adds to that image, as a layer for an overlay."""
    deb, base = package(), image(suite)
    layer = deb.with_name(base.name)
    with one_at_a_time(suite), tempfile.TemporaryDirectory(dir=deb.parent) as draft:
        if not layer.exists():
            _run(*APART, "sh", "-ec", _INSTALL_INTO_LAYER, "sh", base, deb, draft)
            Path(draft, "upper").rename(layer)
    return layer


def has_commit(commit):
    """A tarball or a shallow clone has no history."""
    command = [need_program("git"), "-C", PROJECT, "cat-file", "-e", f"{commit}^{{commit}}"]
    return subprocess.run(command, capture_output=True).returncode == 0


def released_package(commit):
    """The .deb of that commit, built by that commit's own script."""
    folder = CACHE / "packages" / commit
    git = need_program("git")
    with one_at_a_time("apt"), tempfile.TemporaryDirectory() as tree:
        if not list(folder.glob("*.deb")):
            archive = subprocess.check_output([git, "-C", PROJECT, "archive", commit])
            subprocess.run(["tar", "-C", tree, "-x"], input=archive, check=True)
            _run(f"{tree}/packaging/build-deb", folder)
    return next(folder.glob("*.deb"))


def _bootstrap(suite, packages, folder):
    draft = folder.with_suffix(".draft")
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir(parents=True)
    # Every Debian's script is sid's, and an older debootstrap has no link to it for a newer suite.
    _run(*APART, need_program("debootstrap"), "--variant=minbase", suite, draft, _mirror(), "sid")
    (draft / "etc/hosts").write_text("127.0.0.1 localhost\n")
    (draft / "etc/dpkg/dpkg.cfg.d/throwaway").write_text("force-unsafe-io\n")
    (draft / "etc/apt/apt.conf.d/50mirror").write_text(_settings_for_mirror())
    apt_get(draft, "update")
    apt_get(draft, "install", *packages)
    apt_get(draft, "clean")
    _run(*APART, "chroot", draft, "apt-cache", "gencaches")  # or each host's first apt-get would
    if suite == TESTING:
        _run(*APART, "chroot", draft, "bash", "-c", (PROJECT / "tests/live/rust-tools").read_text())
    draft.rename(folder)


def _mirror():
    """This machine's, if it has one for Debian; otherwise Debian's own."""
    for file in (Path("/etc/apt/sources.list.d/debian.sources"), Path("/etc/apt/sources.list")):
        if file.exists() and (
            found := re.search(r"^[^#]*?(http\S+/debian)\s", file.read_text(), re.M)
        ):
            return found[1]
    return "http://deb.debian.org/debian"


def _settings_for_mirror():
    """A machine whose mirror is a snapshot accepts its expired indexes, and its hosts follow it."""
    if not shutil.which("apt-config"):
        return ""
    return subprocess.check_output(["apt-config", "dump", "Acquire::Check-Valid-Until"], text=True)


def _digest(value):
    return hashlib.sha256(repr(value).encode()).hexdigest()[:10]


def _run(*command):
    environment = {**os.environ, "DEBIAN_FRONTEND": "noninteractive", "LC_ALL": "C.UTF-8"}
    environment["PATH"] = "/usr/sbin:/usr/bin:/sbin:/bin"
    environment.pop("TMPDIR", None)
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, f"{command} failed:\n{done.stdout[-3000:]}{done.stderr[-3000:]}"
