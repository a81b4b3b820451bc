"""run, backfill, trigger and stop."""

from pathlib import Path
from typing import Optional

import typer

from josh_units.cli import options, terminal
from josh_units.errors import JoshUnitsError, LockHeld
from josh_units.store.kinds import RunMode
from josh_units.text.wording import printable

_DETACH = typer.Option(False, "--detach", help="Return once it has begun; it survives a logout.")
_TIMEOUT = typer.Option(None, metavar="DURATION", help="End it after this long, or `none`.")


def run(
    name: str = options.NAME,
    detach: bool = _DETACH,
    timeout: Optional[str] = _TIMEOUT,
    config: Optional[Path] = options.UNUSED_CONFIG,
    root: Optional[Path] = options.ROOT,
    as_json: bool = options.JSON,
) -> None:
    """Run a source now, as its timer would.

    Ctrl-C stops the run. It exits 75 if another run holds the lock.

    \b
    Example:
      josh-units run crs-reports
    """
    _run_by_hand("incremental", name, [], detach, timeout, root, as_json)


def backfill(
    name: str = options.NAME,
    args: Optional[list[str]] = typer.Argument(None, metavar="[-- ARGS...]", show_default=False),
    detach: bool = _DETACH,
    timeout: Optional[str] = _TIMEOUT,
    config: Optional[Path] = options.UNUSED_CONFIG,
    root: Optional[Path] = options.ROOT,
    as_json: bool = options.JSON,
) -> None:
    """Run a source with arguments, and no timeout.

    \b
    Example:
      josh-units backfill crs-reports --detach -- --since 2020-01-01
    """
    _run_by_hand("backfill", name, list(args or ()), detach, timeout, root, as_json)


def trigger(
    name: str = options.NAME,
    config: Optional[Path] = options.UNUSED_CONFIG,
    root: Optional[Path] = options.ROOT,
    as_json: bool = options.JSON,
) -> None:
    """Ask for a run, without root and without waiting.

    Triggers that arrive during a run become one more run after it.

    \b
    Example:
      josh-units trigger crs-reports
    """
    from josh_units.launch import foreground
    from josh_units.launch.output import Output
    from josh_units.starts.triggers import request_run
    from josh_units.system.accounts import caller

    layout = options.layout_of(root)
    is_heard = request_run(layout, name, caller())
    if as_json:
        terminal.print_json({"source": name, "accepted": True})
    else:
        print(f"Triggered {name}.", flush=True)
    if not layout.is_live:
        output = Output(job=2 if as_json else 1)
        if name in foreground.run_queued(layout, output):
            raise typer.Exit(1)
    elif not is_heard:
        terminal.warn("josh-units-trigger.socket is not listening; it runs after the next install")


def stop(
    name: str = options.NAME,
    config: Optional[Path] = options.UNUSED_CONFIG,
    root: Optional[Path] = options.ROOT,
    as_json: bool = options.JSON,
) -> None:
    """End a source's run, with all its processes.

    \b
    Example:
      josh-units stop crs-reports
    """
    from josh_units.launch.stop import stop as stop_run

    with terminal.progress() as progress:
        progress(f"Stopping {name}")
        was_running = stop_run(options.layout_of(root), name)
    if as_json:
        terminal.print_json({"source": name, "stopped": was_running})
    else:
        print(f"Stopped {name}." if was_running else f"{name} is not running.")


def _run_by_hand(
    mode: RunMode,
    name: str,
    args: list[str],
    detach: bool,
    timeout: str | None,
    root: Path | None,
    as_json: bool,
) -> None:
    from dataclasses import asdict

    from josh_units.config.values import limit
    from josh_units.launch import by_hand
    from josh_units.launch.output import Output
    from josh_units.starts.request import NO_TIMEOUT, Request
    from josh_units.system.accounts import caller, require_root

    layout = options.layout_of(root)
    seconds = None
    if timeout is not None:
        seconds = options.read_option("--timeout", limit, timeout) or NO_TIMEOUT
    if layout.is_live:
        require_root("backfill" if mode == "backfill" else "run")
    request = Request(mode, "manual", caller(), tuple(args), seconds)
    result = by_hand.run(layout, name, request, Output(job=2 if as_json else 1), detach=detach)
    if as_json:
        terminal.print_json(asdict(result))
    if result.status == "skipped":
        hint = f"Wait for it, or end it with `josh-units stop {name}`."
        raise LockHeld(f"{name} did not run: {result.error}", hint)
    if result.status != "success" and not (detach and result.status == "running"):
        # A runner has said why. A unit that could not start has had no chance to.
        cause = f", {result.error}" if result.exit_code is None and result.error else ""
        message = f"run {result.id} of {name}: {result.status}{printable(cause)}"
        raise JoshUnitsError(message, f"See `josh-units why {name}`.")
    if detach and not as_json:
        which = f"run {result.id} of {name}" if result.id else name
        print(f"Started {which}. Follow it with `josh-units logs {name} -f`.")
