"""`run` and `backfill`: start the runner, wait, and read the outcome from the database."""

import os
from dataclasses import dataclass, fields
from typing import Literal

from josh_units.errors import JoshUnitsError
from josh_units.launch import foreground, through_systemd
from josh_units.launch.output import Output
from josh_units.starts.request import Request
from josh_units.store import refusals, runs, settings
from josh_units.store.connection import open_database
from josh_units.store.kinds import RunMode, RunStatus, TriggeredBy
from josh_units.store.runs import Run
from josh_units.store.settings import Installed
from josh_units.system import layout as paths
from josh_units.system import systemctl
from josh_units.system.accounts import find_user, is_root, require_root
from josh_units.system.layout import Layout


@dataclass(frozen=True)
class RunResult:
    """A row of `ingestion_runs`. With the status `skipped` there is none, and `error` says why."""

    source: str
    status: RunStatus | Literal["skipped"]
    id: int | None = None
    mode: RunMode | None = None
    triggered_by: TriggeredBy | None = None
    actor: str | None = None
    started_at: str | None = None
    finished_at: str | None = None
    exit_code: int | None = None
    error: str | None = None
    items_discovered: int | None = None
    items_failed: int | None = None
    records_loaded: int | None = None
    warning: str | None = None

    @classmethod
    def of(cls, run: Run) -> "RunResult":
        return cls(**{field.name: getattr(run, field.name) for field in fields(cls)})


def run(
    layout: Layout, name: str, request: Request, output: Output, *, detach: bool = False
) -> RunResult:
    """Run the source once. Detached, return when the run is on record or awaits a dependency."""
    installed = settings.read_source(layout, name)
    instance = paths.new_instance_of_command(request.mode == "backfill")
    with open_database(layout, installed.database) as db:
        last_id = runs.last_id(db)

    def find_run() -> Run | None:
        with open_database(layout, installed.database) as db:
            return runs.of_instance(db, name, instance, last_id)

    launch = _launcher(layout, installed)
    is_under_way = (lambda: find_run() is not None) if detach else None
    has_ended = launch(layout, installed, instance, request, output, is_under_way)
    if found := find_run():
        return RunResult.of(found)
    if not has_ended:
        return RunResult(name, "running")
    with open_database(layout, installed.database) as db:
        if holder := refusals.holder_of(db, instance):
            return RunResult(name, "skipped", error=f"LockHeld: {holder}")
    raise JoshUnitsError(
        f"{name} did not start",
        f"See `josh-units doctor` and `journalctl -t {paths.log_name(name)}`.",
    )


def _launcher(layout: Layout, installed: Installed) -> foreground.Launcher:
    user = find_user(installed.source.user)
    is_its_user = user is not None and user.pw_uid == os.geteuid() and not is_root()
    if not layout.is_live or is_its_user:
        return foreground.launch
    require_root("run")
    systemctl.require_running(layout)
    return through_systemd.launch
