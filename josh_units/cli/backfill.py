"""backfill: one run with arguments, or one for each window of a range."""

from pathlib import Path
from typing import TYPE_CHECKING, Optional

import typer

from josh_units.cli import options, terminal
from josh_units.cli.run import (
    ARGS,
    DETACH,
    DOWNSTREAM,
    TIMEOUT,
    WAIT,
    followers,
    make_request,
    run_and_report,
)
from josh_units.errors import BadInput, JoshUnitsError
from josh_units.host import clock
from josh_units.host.scope import Scope
from josh_units.host.status_line import StatusLine
from josh_units.text.times import rough_wait, to_utc_text
from josh_units.text.wording import counted, listed

if TYPE_CHECKING:
    from josh_units.commands.backfill import RangePlan
    from josh_units.model.health import RangeProgress

_BAR_WIDTH = 24


def backfill(
    name: str = options.NAME,
    args: Optional[list[str]] = ARGS,
    start: Optional[str] = typer.Option(
        None,
        "--from",
        metavar="WHEN",
        help="Make one run for each window from this date, time or `yesterday`.",
    ),
    end: Optional[str] = typer.Option(
        None,
        "--to",
        metavar="WHEN",
        help="Up to this one, which is not included. Default: all that have ended.",
    ),
    step: Optional[str] = typer.Option(
        None, metavar="LENGTH", help="Of a window, like 6h, 2w or 1mo. Default: 1d."
    ),
    again: bool = typer.Option(False, "--again", help="Also run the windows that have succeeded."),
    dry_run: bool = typer.Option(False, "--dry-run", help="List the windows, and run none."),
    downstream: bool = DOWNSTREAM,
    detach: bool = DETACH,
    wait: bool = WAIT,
    timeout: Optional[str] = TIMEOUT,
    config: Optional[Path] = options.INSTALLED_CONFIG,
    root: Optional[Path] = options.ROOT,
    as_json: bool = options.JSON,
) -> None:
    """Run a source with arguments or by date, with no timeout.

    \b
    Examples:
      josh-units backfill crs-reports --detach -- --since 2020-01-01
      josh-units backfill crs-reports --from 2020-01-01 --to 2023-01-01 --step 1mo
      josh-units backfill crs-reports --from yesterday --downstream
    """
    from josh_units.commands.backfill import plan_range, require_use_of_arguments
    from josh_units.host.settings import Range
    from josh_units.store import lookup

    scope = options.scope_of(root)
    options.require_installed_config(scope, config)
    lookup.source_here(scope, name, "backfill")
    request = make_request("backfill", list(args or ()), timeout, wait)
    require_use_of_arguments(scope, name, request.args)
    request = request._replace(downstream=followers(scope, name) if downstream else ())
    if start is None and end is None and not (step or again or dry_run):
        result = run_and_report(request, name, detach, root, as_json)
        if not downstream:
            _mention_sources_after(scope, name, is_finished=result.status == "success")
        return None
    if start is None:
        raise BadInput("a range needs a start", "Give --from, such as --from yesterday.")
    wanted = Range(name, start, end or "", step or "1d", request.args)._replace(
        actor=request.actor, timeout=request.timeout, downstream=request.downstream
    )
    options.warn_of_edits(scope)
    plan = plan_range(scope, wanted, again=again)
    if dry_run:
        return _list_windows(plan, as_json)
    scope.require_rights("backfill")
    return _run_range(scope, plan, again=again, detach=detach, as_json=as_json)


def _list_windows(plan: "RangePlan", as_json: bool) -> None:
    marks = dict.fromkeys(plan.asked.todo, "") | dict.fromkeys(plan.not_ended, "  not ended")
    if as_json:
        keys, later = ("window_start", "window_end", "done", "ended"), set(plan.not_ended)
        rows = (
            (*map(to_utc_text, window), window not in marks, window not in later)
            for window in plan.windows
        )
        terminal.print_json([dict(zip(keys, row, strict=True)) for row in rows])
        return
    for window in plan.windows:
        start, end = (_local(plan, time) for time in window)
        print(f"{start}  {end}{marks.get(window, '  done')}")
    print(f"Dry run: {_to_run(plan)}")


def _run_range(
    scope: Scope, plan: "RangePlan", *, again: bool, detach: bool, as_json: bool
) -> None:
    from josh_units.commands import backfill as ranges

    asked, name, windows = plan.asked, plan.asked.source, counted(len(plan.windows), "window")
    ranges.require_dispatcher(scope)
    asked_at = clock.now()
    ranges.start_range(scope, asked, again=again)
    terminal.inform(_to_run(plan))
    is_detached = detach and bool(asked.todo)
    if is_detached and scope.is_trial:
        ranges.follow_in_background(scope, asked)
    elif not is_detached:
        _follow(scope, name, asked_at, as_json)
    after = ranges.plan_range(scope, asked, again=False)
    holes = len(set(after.asked.todo) - set(plan.not_ended))
    missing = len(after.asked.todo) + len(after.not_ended)
    if as_json:
        terminal.print_json(_summary(plan, missing, is_detached))
    elif is_detached:
        print(f"Started. `josh-units status {name}` shows how far it is.")
    elif not missing:
        print(f"The range is whole: {windows}.")
    if (is_detached or holes < asked.total) and not asked.downstream:
        _mention_sources_after(scope, name, is_finished=not is_detached)
    if holes and not is_detached:
        raise JoshUnitsError(
            f"the range has ended with {missing:,} of {windows} missing",
            f"See `josh-units history {name}`, and go on with `{asked.command}`.",
        )
    if missing and not is_detached:
        raise JoshUnitsError(
            f"the range reaches into the future, so it lacks {missing:,} of {windows}",
            f"After {_local(plan, plan.windows[-1][1])}, finish it with `{asked.command}`.",
        )


def _mention_sources_after(scope: Scope, name: str, *, is_finished: bool) -> None:
    from josh_units.commands import backfill as ranges

    direct, further = ranges.sources_after(scope, name)
    if not direct:
        return
    lines = [
        f"A backfill does not start what comes after {name}: {listed(direct + further)}.",
        f"To bring {'them' if direct[1:] or further else 'it'} up to date"
        f"{'' if is_finished else ' once it has finished'}:",
        *(f"  {scope.sudo}josh-units run {source}" for source in direct),
        *([f"{listed(further)} will follow."] if further else []),
        "A source that loads only what is new needs the same dates: add --downstream.",
    ]
    terminal.inform("\n".join(lines))


def _to_run(plan: "RangePlan") -> str:
    text = f"{len(plan.asked.todo):,} of {counted(len(plan.windows), 'window')} to run"
    later = len(plan.not_ended)
    left_out = f" {later:,} {'has' if later == 1 else 'have'} not ended yet, and will not run."
    return f"{text}, in {plan.zone}.{left_out if later else ''}"


def _local(plan: "RangePlan", time: int) -> str:
    from josh_units.schedule.zones import local_time

    return f"{local_time(plan.zone, time):%Y-%m-%d %H:%M %z}"


def progress_bar(progress: "RangeProgress", first_position: int, seconds: float) -> str:
    """Draw the progress of a range, which was at `first_position` so many `seconds` ago."""
    left = progress.planned - progress.position
    passed = progress.total - left
    filled = _BAR_WIDTH * passed // progress.total
    text = f"[{'#' * filled}{'-' * (_BAR_WIDTH - filled)}] {passed:,}/{progress.total:,}"
    if passed > progress.succeeded:
        text += f", {passed - progress.succeeded:,} failed"
    if progress.position > first_position:
        text += f", about {rough_wait(left * seconds / (progress.position - first_position))} left"
    return text


def _follow(scope: Scope, name: str, since: float, as_json: bool) -> None:
    """Follow the range. A terminal gets a progress bar, and a pipe the jobs' output."""
    from josh_units.commands import backfill as ranges
    from josh_units.commands.follow import SILENT, Output

    line, began = StatusLine(), clock.monotonic()
    first = ranges.read_progress(scope, name)

    def show(progress: "RangeProgress") -> None:
        line.show(progress_bar(progress, first.position if first else 0, clock.monotonic() - began))

    output = SILENT if line.is_visible else Output(job=2 if as_json else 1)
    try:
        ranges.follow_range(scope, name, output, since, show)
    finally:
        line.clear()


def _summary(plan: "RangePlan", missing: int, is_detached: bool) -> dict[str, object]:
    asked, status = plan.asked, "failed" if missing else "success"
    return {
        "source": asked.source,
        "status": "running" if is_detached else status,
        "windows": len(plan.windows),
        "missing": missing,
        "not_ended": len(plan.not_ended),
        "command": asked.command,
    }
