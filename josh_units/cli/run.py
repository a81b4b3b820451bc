"""run, rerun and stop."""

from pathlib import Path
from typing import TYPE_CHECKING, Optional

import typer

from josh_units.cli import options, terminal
from josh_units.errors import BadInput, JoshUnitsError, LockHeld
from josh_units.host.scope import Scope
from josh_units.model.run import RunMode
from josh_units.text.wording import listed, printable, quoted

if TYPE_CHECKING:
    from josh_units.commands.run import RunResult
    from josh_units.model.start import Request

DETACH = typer.Option(False, "--detach", help="Return once it has begun; it survives a logout.")
WAIT = typer.Option(False, "--wait", help="Wait for a held lock, in place of exiting 75.")
TIMEOUT = typer.Option(None, metavar="DURATION", help="End it after this long, or `none`.")
ARGS = typer.Argument(None, metavar="[-- ARGS...]", show_default=False)
DOWNSTREAM = typer.Option(
    False, "--downstream", help="Then run all that comes after it, for the same date."
)


def run(
    ctx: typer.Context,
    name: str = options.NAME,
    args: Optional[list[str]] = ARGS,
    detach: bool = DETACH,
    wait: bool = WAIT,
    timeout: Optional[str] = TIMEOUT,
    config: Optional[Path] = options.INSTALLED_CONFIG,
    root: Optional[Path] = options.ROOT,
    as_json: bool = options.JSON,
) -> None:
    """Run a source now, as its timer would.

    Ctrl-C stops the run. It exits 75 if another run holds the lock. A run with
    arguments may do only a part of the work, so it does not make the source up
    to date.

    \b
    Examples:
      josh-units run crs-reports
      josh-units run refunds -- acme
    """
    from josh_units.commands.backfill import require_use_of_arguments

    if args and len(args) > len(ctx.meta[options.AFTER_DASHES]):
        raise BadInput(
            f"run takes one source, and {quoted(args[0])} is a further word",
            "Arguments for the job go after `--`.",
        )
    options.require_installed_config(scope := options.scope_of(root), config)
    request = make_request("incremental", list(args or ()), timeout, wait)
    require_use_of_arguments(scope, name, request.args)
    run_and_report(request, name, detach, root, as_json)


def rerun(
    which: str = typer.Argument(..., metavar="ID|NAME", show_default=False),
    downstream: bool = DOWNSTREAM,
    detach: bool = DETACH,
    wait: bool = WAIT,
    timeout: Optional[str] = TIMEOUT,
    yes: bool = typer.Option(False, "--yes", help="Trust arguments that were not given here."),
    root: Optional[Path] = options.ROOT,
    as_json: bool = options.JSON,
) -> None:
    """Repeat a run with its tick, date, window and arguments.

    A source's name stands for its last failed run.

    \b
    Examples:
      josh-units rerun orders
      josh-units rerun 1234 --downstream
    """
    import shlex

    from josh_units.commands.backfill import require_use_of_arguments
    from josh_units.commands.rerun import as_rerun, find_run
    from josh_units.commands.run import are_arguments_trusted

    (scope := options.scope_of(root)).require_rights("rerun")
    earlier = find_run(scope, which)
    request = as_rerun(scope, earlier, make_request(earlier.mode, [], timeout, wait))
    name, words = earlier.source, printable(shlex.join(request.args))
    require_use_of_arguments(scope, name, request.args)
    if not (yes or are_arguments_trusted(scope, name, request.args)):
        raise BadInput(
            f"this host has no note that root gave run {earlier.id} its arguments: {words}",
            "Operators can change the records. If these are right, add --yes.",
        )
    with_words = f", with the arguments {words}" if words else ""
    terminal.inform(f"Repeating run {earlier.id} of {name}, for {request.local_date}{with_words}.")
    if earlier.files_given:
        terminal.inform(
            "It gets only the files that are pending now, and none if it is for an earlier date. "
            "To have a file loaded again, `touch` it."
        )
    request = request._replace(downstream=followers(scope, name) if downstream else ())
    run_and_report(request, name, detach, root, as_json)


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
    from josh_units.errors import OnlyWatched
    from josh_units.store import lookup

    scope = options.scope_of(root)
    try:
        lookup.refuse_watched(scope, lookup.source(scope, name).source, "stop")
    except OnlyWatched:
        raise
    except JoshUnitsError:
        pass  # a source that was removed in mid-run can still be stopped
    with terminal.progress() as progress:
        progress(f"Stopping {name}")
        was_running = stop_run(scope, name)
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


def followers(scope: Scope, name: str) -> tuple[str, ...]:
    """Name the sources that `--downstream` runs, and say which those are."""
    from josh_units.commands.rerun import followers_of

    in_order, paused = followers_of(scope, name)
    lines = [f"Downstream: {', '.join(in_order) or 'nothing'}."]
    if paused:
        lines.append(f"Paused, and so left out with what only they start: {', '.join(paused)}.")
    terminal.inform(" ".join(lines))
    return in_order


def _report_downstream(scope: Scope, run_id: int, names: tuple[str, ...], as_json: bool) -> None:
    """Wait for the sources that follow a run, and raise unless each has succeeded."""
    from josh_units.commands.follow import Output
    from josh_units.commands.rerun import follow_downstream

    runs = follow_downstream(scope, run_id, names, Output(job=2 if as_json else 1))
    for one in runs:
        terminal.inform(f"Run {one.id} of {one.source}: {one.status}")
    good = {one.source for one in runs if one.status == "success"}
    if missing := [name for name in names if name not in good]:
        hint = f"See `josh-units why {missing[0]}`."
        raise JoshUnitsError(f"downstream, there is no success of {listed(missing)}", hint)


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
        message = f"run {result.id} of {name}: {result.status}{printable(cause).removesuffix('.')}"
        raise JoshUnitsError(message, f"See `josh-units why {name}`.")
    if detach and not as_json:
        news = f"Started run {result.id} of {name}" if result.id else f"{name} has not begun yet"
        print(f"{news}. Follow it with `josh-units logs {name} -f`.")
    if request.downstream and result.id and not detach:
        _report_downstream(scope, result.id, request.downstream, as_json)
    return result
