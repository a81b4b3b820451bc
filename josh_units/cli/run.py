"""run and stop."""

from pathlib import Path
from typing import TYPE_CHECKING, Optional

import typer

from josh_units.cli import options, terminal
from josh_units.errors import JoshUnitsError, LockHeld
from josh_units.model.run import RunMode
from josh_units.text.wording import printable

if TYPE_CHECKING:
    from josh_units.commands.run import RunResult
    from josh_units.model.start import Request

DETACH = typer.Option(False, "--detach", help="Return once it has begun; it survives a logout.")
WAIT = typer.Option(False, "--wait", help="Wait for a held lock, in place of exiting 75.")
TIMEOUT = typer.Option(None, metavar="DURATION", help="End it after this long, or `none`.")


def run(
    name: str = options.NAME,
    detach: bool = DETACH,
    wait: bool = WAIT,
    timeout: Optional[str] = TIMEOUT,
    config: Optional[Path] = options.INSTALLED_CONFIG,
    root: Optional[Path] = options.ROOT,
    as_json: bool = options.JSON,
) -> None:
    """Run a source now, as its timer would.

    Ctrl-C stops the run. It exits 75 if another run holds the lock.

    \b
    Example:
      josh-units run crs-reports
    """
    options.require_installed_config(options.scope_of(root), config)
    run_and_report(make_request("incremental", [], timeout, wait), name, detach, root, as_json)


def stop(
    name: str = options.NAME,
    root: Optional[Path] = options.ROOT,
    as_json: bool = options.JSON,
) -> None:
    """End a source's run, its retries and its range of windows.

    \b
    Example:
      josh-units stop crs-reports
    """
    from josh_units.commands.stop import stop as stop_run

    with terminal.progress() as progress:
        progress(f"Stopping {name}")
        was_running = stop_run(options.scope_of(root), name)
    if as_json:
        terminal.print_json({"source": name, "stopped": was_running})
    else:
        print(f"Stopped {name}." if was_running else f"{name} is not running.")


def make_request(mode: RunMode, args: list[str], timeout: str | None, wait: bool) -> "Request":
    """Build the request for a run by hand from the verb's options."""
    from josh_units.config.values import limit
    from josh_units.host.accounts import caller
    from josh_units.model.run import NO_TIMEOUT
    from josh_units.model.start import Request

    seconds = None
    if timeout is not None:
        seconds = options.read_option("--timeout", limit, timeout) or NO_TIMEOUT
    return Request(mode, "manual", caller(), tuple(args), seconds, wait)


def run_and_report(
    request: "Request", name: str, detach: bool, root: Path | None, as_json: bool
) -> "RunResult":
    """Run the source once and print the result. Raise unless it succeeded or was detached."""
    from dataclasses import asdict

    from josh_units.commands import run
    from josh_units.commands.follow import Output
    from josh_units.model.start import HELD_BACK

    scope = options.scope_of(root)
    scope.require_rights("backfill" if request.mode == "backfill" else "run")
    options.warn_of_edits(scope)
    result = run.run(scope, name, request, Output(job=2 if as_json else 1), detach=detach)
    if as_json:
        terminal.print_json(asdict(result))
    if result.status == "skipped":
        hint = f"Add --wait, or end that run with `josh-units stop {name}`."
        if not str(result.error).startswith("LockHeld"):
            hint = f"See `josh-units why {name}`."
        if result.error == HELD_BACK:
            hint = f"`josh-units show {name}` shows what it asks for."
        raise LockHeld(f"{name} did not run: {result.error}", hint)
    if result.status != "success" and not (detach and result.status == "running"):
        # A runner has said why. A unit that could not start has had no chance to.
        cause = f", {result.error}" if result.exit_code is None and result.error else ""
        message = f"run {result.id} of {name}: {result.status}{printable(cause)}"
        raise JoshUnitsError(message, f"See `josh-units why {name}`.")
    if detach and not as_json:
        which = f"run {result.id} of {name}" if result.id else name
        print(f"Started {which}. Follow it with `josh-units logs {name} -f`.")
    return result
