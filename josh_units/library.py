"""The Python API, which uses the same sources, lock and rows as the command line."""

import os
from collections.abc import Sequence
from pathlib import Path

from josh_units.commands import run
from josh_units.commands.follow import Output
from josh_units.commands.run import RunResult
from josh_units.config import values
from josh_units.config.loader import current_sources
from josh_units.errors import BadInput, JoshUnitsError
from josh_units.host.accounts import caller
from josh_units.host.scope import Scope, scope_of_caller
from josh_units.model.paths import CONFIG_VARIABLE, ROOT_VARIABLE
from josh_units.model.run import RUN_MODES, TRIGGERED_BY
from josh_units.model.source import Source
from josh_units.model.start import Request

__all__ = ["JoshUnitsError", "RunResult", "Source", "discover_sources", "run_source"]


def discover_sources(
    config: str | Path | None = None, *, root: str | Path | None = None
) -> list[Source]:
    """List the sources of `config`, discovered ones included, or without it the installed ones."""
    named = config or os.environ.get(CONFIG_VARIABLE)
    return list(current_sources(_scope(root), named).sources.values())


def run_source(
    source: Source | str,
    mode: str = "incremental",
    triggered_by: str = "manual",
    *,
    args: Sequence[str] = (),
    root: str | Path | None = None,
    wait: bool = False,
) -> RunResult:
    """Run an installed source once, to its end. A held lock gives `skipped`, unless we `wait`."""
    run_mode = values.choice(mode, RUN_MODES)
    origin = values.choice(triggered_by, TRIGGERED_BY)
    if run_mode == "backfill" and origin == "scheduler":
        raise BadInput("the scheduler only ever runs incremental", 'Use triggered_by="manual".')
    if isinstance(args, str):
        raise BadInput("args is a list", 'Pass args=["..."].')
    name = source if isinstance(source, str) else source.name
    request = Request(run_mode, origin, caller(), tuple(map(values.argument, args)), wait=wait)
    return run.run(_scope(root), name, request, Output())


def _scope(root: str | Path | None) -> Scope:
    return scope_of_caller(str(root or os.environ.get(ROOT_VARIABLE, "")))
