"""Keep what this release writes, for later ones to open: python -m tests.store.keep_release

Run it once for each new schema version. What a published release wrote must never be changed.
"""

import gzip
import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from josh_units.model.paths import CONFIG_FILE, INSTALLED_DIR
from josh_units.sql.connection import VERSION as SCHEMA_VERSION
from tests.site import Site

RELEASES = Path(__file__).with_name("releases")
CONFIG = """
    [alerts]
    command = ["/bin/true"]

    [source.nightly]
    schedule = "30 2 * * *"
    timezone = "America/New_York"
    command = "echo fetched"
    environment = { REGION = "east" }
    service = { MemoryMax = "1G" }

    [source.resting]
    every = "15m"
    timezone = "UTC"
    command = ["/bin/true"]
    depends_on = ["nightly"]

    [source.broken]
    mode = "on-demand"
    timezone = "UTC"
    command = "exit 3"
"""
# For tests that open what was kept: its pause grows older each day, and would pass any limit.
AGELESS_CONFIG = CONFIG.replace("[source.resting]", '[source.resting]\nmax_pause = "none"')


def keep(site, folder):
    site.install(CONFIG)
    site.cli("run", "nightly")
    site.cli("run", "broken", code=1)
    site.cli("pause", "resting", "--reason", "upstream is down")
    site.sql(
        "INSERT INTO ingestion_skips (source, scheduled_for, last_scheduled_for, reason) "
        "SELECT name, mode_changed_at, mode_changed_at, 'paused' FROM ingestion_sources "
        "WHERE name = 'resting'"
    )
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(site.path(INSTALLED_DIR), folder / "installed")
    host = folder / "installed/host.json"
    host.write_text(host.read_text().replace(str(site.config), CONFIG_FILE))
    backup = site.folder / "backup"
    site.cli("backup", backup)
    (folder / "backup.gz").write_bytes(gzip.compress(backup.read_bytes()))
    with closing(sqlite3.connect(site.database)) as db:
        (folder / "state.sql").write_text("".join(f"{line}\n" for line in db.iterdump()))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        keep(Site(Path(scratch)), RELEASES / str(SCHEMA_VERSION))
