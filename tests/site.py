"""An installation under `--root`, driven through the real command line."""

import json
import os
import sqlite3
import subprocess
import sys
import textwrap
from contextlib import closing
from pathlib import Path

from typer.testing import CliRunner

from josh_units.cli.main import app
from josh_units.host.scope import scope_under
from josh_units.model.paths import DATABASE, UNIT_DIR
from tests.forked import run_forked
from tests.needs import wait_for

# Ubuntu 24.04's click mixes stderr into stdout, unless it is told not to.
_RUNNER = CliRunner(mix_stderr=False) if hasattr(CliRunner(), "mix_stderr") else CliRunner()
COMMAND = str(Path(sys.executable).with_name("josh-units"))
_PATIENCE = 120
_READ_AS_PYTHON_STARTS = ("LC_", "LANG", "PYTHON")


class Site:
    def __init__(self, folder):
        self.folder = folder
        self.root = folder / "root"
        self.config = folder / "config.toml"
        self.scope = scope_under(str(self.root))
        self.database = self.path(DATABASE)
        self.units = self.path(UNIT_DIR)
        self._cluster = None

    def join(self, server, database, name):
        """Have the next install put it into the cluster of that database."""
        self._cluster = server, database
        self.write("cluster.url", server.url(database))
        keys = f'database_url_file = "../cluster.url"\nhost_name = "{name}"'
        self.write("conf.d/cluster.toml", f"[cluster]\n{keys}\n")

    @property
    def is_in_cluster(self):
        return self._cluster is not None

    def leave(self):
        self._cluster = None
        (self.folder / "conf.d/cluster.toml").unlink()

    def path(self, inner):
        return self.root / inner.lstrip("/")

    def write(self, name, text):
        file = self.folder / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(textwrap.dedent(text).lstrip("\n"))
        return file

    def install(self, text=None):
        if text is not None:
            self.write("config.toml", text)
        # In this process: nearly every test begins so, and most of the cost would be imports.
        done = _RUNNER.invoke(app, self.argv("install", "--json", "--config", self.config)[1:])
        assert done.exit_code == 0, done.exception
        return json.loads(done.stdout)

    def refusal(self, text, code=2):
        """What `install` says against this configuration."""
        self.write("config.toml", text)
        return self.cli("install", "--config", self.config, code=code).stderr

    def argv(self, verb, *arguments):
        if verb == "token":  # whose own verb comes first
            return [COMMAND, verb, *map(str, arguments), "--root", str(self.root)]
        return [COMMAND, verb, "--root", str(self.root), *map(str, arguments)]

    def cli(self, verb, *arguments, code=0, env=None, input=""):
        """`code` is the exit code that it must have, or None for any."""
        argv = self.argv(verb, *arguments)
        environment = os.environ | (env or {})
        if not any(name.startswith(_READ_AS_PYTHON_STARTS) for name in env or ()):
            done = run_forked(argv, environment, input, _PATIENCE)
        else:
            done = subprocess.run(
                argv,
                input=input,
                capture_output=True,
                text=True,
                errors="replace",
                env=environment,
                timeout=_PATIENCE,
            )
        assert code in (None, done.returncode), f"{done.returncode}\n{done.stdout}{done.stderr}"
        assert "josh_units/cli/" not in done.stderr, done.stderr  # a traceback of ours
        return done

    def json(self, verb, *arguments, **options):
        at = int(verb == "token")
        return json.loads(
            self.cli(verb, *arguments[:at], "--json", *arguments[at:], **options).stdout
        )

    def start(self, verb, name, *arguments):
        """Start a run in the background, and wait until it is on record."""
        pipe = subprocess.PIPE
        process = subprocess.Popen(self.argv(verb, name, *arguments), stdout=pipe, stderr=pipe)
        wait_for(lambda: self.runs(name, "status = 'running'"), every=0.05)
        return process

    def sql(self, query, *values):
        if self._cluster:
            return self._cluster[0].sql(query, values, self._cluster[1])
        with closing(sqlite3.connect(self.database, timeout=60, isolation_level=None)) as db:
            db.row_factory = sqlite3.Row
            return [dict(row) for row in db.execute(query, values)]

    def runs(self, name, where="TRUE"):
        return self.sql(
            f"SELECT * FROM ingestion_runs WHERE source = ? AND {where} ORDER BY id", name
        )

    def bring_retries_forward(self):
        """Date each failure so far back that its retry is due."""
        self.sql("UPDATE ingestion_queue SET queued_at = '2001-01-01T00:00:00.000Z'")

    def states(self):
        return {row["source"]: row["state"] for row in self.json("status")}

    def work(self, name):
        return self.path(f"/var/lib/josh-units/work/{name}")
