"""run, backfill, trigger and stop."""

from pathlib import Path
from typing import TYPE_CHECKING, Optional

import typer

from josh_units.cli import options, terminal
from josh_units.errors import BadInput, JoshUnitsError, LockHeld
from josh_units.model.run import RunMode
from josh_units.text.wording import printable

if TYPE_CHECKING:
    from josh_units.model.start import Request

_DETACH = typer.Option(False, "--detach", help="Return once it has begun; it survives a logout.")
_WAIT = typer.Option(False, "--wait", help="Wait for a held lock, in place of exiting 75.")
_TIMEOUT = typer.Option(None, metavar="DURATION", help="End it after this long, or `none`.")


def run(
    name: str = options.NAME,
    detach: bool = _DETACH,
    wait: bool = _WAIT,
    timeout: Optional[str] = _TIMEOUT,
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
    _run_by_hand(_request("incremental", [], timeout, wait), name, detach, root, as_json)


def backfill(
    name: str = options.NAME,
    args: Optional[list[str]] = typer.Argument(None, metavar="[-- ARGS...]", show_default=False),
    start: Optional[str] = typer.Option(
        None, "--from", metavar="WHEN", help="Make one run for each window from this date or time."
    ),
    end: Optional[str] = typer.Option(
        None, "--to", metavar="WHEN", help="Up to this one, which is not included."
    ),
    step: Optional[str] = typer.Option(
        None, metavar="LENGTH", help="Of a window, like 6h, 2w or 1mo. Default: 1d."
    ),
    again: bool = typer.Option(False, "--again", help="Also run the windows that have succeeded."),
    dry_run: bool = typer.Option(False, "--dry-run", help="List the windows, and run none."),
    detach: bool = _DETACH,
    wait: bool = _WAIT,
    timeout: Optional[str] = _TIMEOUT,
    config: Optional[Path] = options.INSTALLED_CONFIG,
    root: Optional[Path] = options.ROOT,
    as_json: bool = options.JSON,
) -> None:
    """Run a source with arguments or by date, with no timeout.

    \b
    Examples:
      josh-units backfill crs-reports --detach -- --since 2020-01-01
      josh-units backfill crs-reports --from 2020-01-01 --to 2023-01-01 --step 1mo
    """
    from josh_units.commands.backfill import plan_range, require_use_of_arguments

    options.require_installed_config(options.scope_of(root), config)
    request = _request("backfill", list(args or ()), timeout, wait)
    require_use_of_arguments(options.scope_of(root), name, request.args)
    if start is None and end is None and not (step or again or dry_run):
        return _run_by_hand(request, name, detach, root, as_json)
    if start is None or end is None:
        raise BadInput("a range needs both its ends", "Give --from and --to.")

    from josh_units.cli import backfill
    from josh_units.host.settings import Range

    scope = options.scope_of(root)
    wanted = Range(
        name, start, end, step or "1d", request.args, actor=request.actor, timeout=request.timeout
    )
    options.warn_of_edits(scope)
    plan = plan_range(scope, wanted, again=again)
    if dry_run:
        return backfill.list_windows(plan, as_json)
    scope.require_rights("backfill")
    return backfill.run_range(scope, plan, again=again, detach=detach, as_json=as_json)


def trigger(
    name: str = options.NAME,
    when: Optional[str] = typer.Option(
        None, "--at", metavar="TIME", help="Run it once at this time in the source's zone."
    ),
    cancel: bool = typer.Option(
        False, "--cancel", help="Cancel the run that is planned --at that time, or all."
    ),
    root: Optional[Path] = options.ROOT,
    as_json: bool = options.JSON,
) -> None:
    """Ask for a run, without root and without waiting.

    Triggers that arrive during a run become one more run after it.

    \b
    Examples:
      josh-units trigger crs-reports
      josh-units trigger crs-reports --at '2030-01-05 09:00'
    """
    from josh_units.commands import foreground
    from josh_units.commands.follow import Output
    from josh_units.commands.requests import request_run
    from josh_units.host.accounts import caller

    scope = options.scope_of(root)
    if cancel or when is not None:
        from josh_units.cli import trigger

        return trigger.plan_or_cancel(scope, name, when, cancel=cancel, as_json=as_json)
    is_heard = request_run(scope, name, caller())
    if as_json:
        terminal.print_json({"source": name, "accepted": True})
    else:
        print(f"Triggered {name}.", flush=True)
    if scope.is_trial:
        output = Output(job=2 if as_json else 1)
        if name in foreground.stand_in_for_dispatcher(scope, output, foreground.is_anyones):
            raise typer.Exit(1)
    elif not is_heard:
        terminal.warn("josh-units-trigger.socket is not listening; it runs after the next install")
    return None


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


def _request(mode: RunMode, args: list[str], timeout: str | None, wait: bool) -> "Request":
    from josh_units.config.values import limit
    from josh_units.host.accounts import caller
    from josh_units.model.run import NO_TIMEOUT
    from josh_units.model.start import Request

    seconds = None
    if timeout is not None:
        seconds = options.read_option("--timeout", limit, timeout) or NO_TIMEOUT
    return Request(mode, "manual", caller(), tuple(args), seconds, wait)


def _run_by_hand(
    request: "Request", name: str, detach: bool, root: Path | None, as_json: bool
) -> None:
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
    if request.mode == "backfill":
        from josh_units.cli.backfill import tell_of_sources_after

        tell_of_sources_after(scope, name, is_finished=result.status == "success")
