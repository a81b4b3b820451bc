"""Make an environment with Ubuntu 24.04's Python and libraries, and a SQLite as old as RHEL 9's.

Python and SQLite come from conda-forge, through micromamba, and the libraries from PyPI.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.needs import PROJECT
from tests.packaging.wheels import METADATA, pip

# conda-forge built this Python for an old libc, so it also lacks `os.memfd_create` and its kin.
PYTHON, SQLITE = "3.12.3", "3.34.0"
LIBRARIES = {
    "apprise": "1.7.2",
    "click": "8.1.6",
    "flask": "3.0.2",
    "itsdangerous": "2.1.2",
    "jinja2": "3.1.2",
    "psycopg": "3.1.17",
    "python-dotenv": "1.0.1",
    "requests": "2.31.0",
    "rich": "13.7.1",
    "sdnotify": "0.3.1",
    "tomlkit": "0.12.4",
    "typer": "0.9.0",
    "urllib3": "2.0.7",
    "waitress": "2.1.2",
    "werkzeug": "3.0.1",
    # These two are not confirmed. They are of that time, between Debian 12's and Debian 13's.
    "croniter": "2.0.1",
    "sqlite-utils": "3.36",
}


def prepare(folder):
    """Make it unless it is up to date, install this tree in it, and check its SQLite."""
    extras = METADATA["project"]["optional-dependencies"]
    wanted = [f"{name}=={version}" for name, version in LIBRARIES.items()]
    wanted += [name for name in extras["dev"] if not name.startswith("josh-units")]
    stamp, contents = folder / "contents", repr([PYTHON, SQLITE, wanted])
    if not stamp.exists() or stamp.read_text() != contents:
        if stamp.exists():
            shutil.rmtree(folder)
        _create(folder, f"python={PYTHON}", "pip", "patchelf>=0.18")
        _create(folder / "sqlite", f"sqlite={SQLITE}")
        _link_old_sqlite(folder)
        # Ubuntu's Python reads the same zones as systemd, and conda's brings its own.
        shutil.rmtree(folder / "share/zoneinfo")
        (folder / "share/zoneinfo").symlink_to("/usr/share/zoneinfo")
        pip("--python", folder / "bin/python", "install", *wanted)
        stamp.write_text(contents)
    # Ubuntu's typer is below the bound for pip, which is only there because of PyPI's click.
    pip("--python", folder / "bin/python", "install", "--no-deps", "--editable", PROJECT)
    if (loaded := _loaded_sqlite(folder)) != SQLITE:
        sys.exit(f"{folder} loads SQLite {loaded}, not {SQLITE}. Delete it, and try again.")
    print(f"Python {PYTHON} with SQLite {loaded}: {folder}")


def _loaded_sqlite(folder):
    """With no variables, since not every process that the tests start inherits theirs."""
    command = [folder / "bin/python", "-c", "import sqlite3; print(sqlite3.sqlite_version)"]
    return subprocess.check_output(command, env={}, text=True).strip()


def _create(folder, *packages):
    if not shutil.which("micromamba"):
        sys.exit("This needs micromamba, to get Python and SQLite from conda-forge.")
    # Copied, since a file that is linked to micromamba's cache must not be changed.
    command = ["micromamba", "create", "--quiet", "--yes", "--always-copy", "--prefix", folder]
    subprocess.run([*command, "--override-channels", "-c", "conda-forge", *packages], check=True)


def _link_old_sqlite(folder):
    """Python's module also wants two functions that came later. Calling one of them aborts."""
    [module] = folder.glob("lib/python3.12/lib-dynload/_sqlite3.*.so")
    patchelf, library = folder / "bin/patchelf", "libsqlite3.so.0"
    with tempfile.NamedTemporaryFile("w") as names:
        names.write("sqlite3_serialize abort\nsqlite3_deserialize abort\n")
        names.flush()
        subprocess.run([patchelf, "--rename-dynamic-symbols", names.name, module], check=True)
    old = folder / "sqlite/lib" / library
    subprocess.run([patchelf, "--replace-needed", library, old, module], check=True)


if __name__ == "__main__":
    prepare(Path(sys.argv[1]).resolve())
