"""What `backfill --from --to` prints."""

from josh_units.cli import terminal
from josh_units.errors import JoshUnitsError
from josh_units.launch import ranges as launcher
from josh_units.launch.output import SILENT, Output
from josh_units.launch.ranges import RangePlan
from josh_units.schedule.zones import local_time
from josh_units.store.ranges import Range, RangeProgress, window_as_text
from josh_units.system import clock
from josh_units.system.layout import Layout
from josh_units.system.status_line import StatusLine
from josh_units.text.times import rough_wait
from josh_units.text.wording import counted

_BAR_WIDTH = 24


def list_windows(plan: RangePlan, as_json: bool) -> None:
    todo = set(plan.asked.todo)
    if as_json:
        keys = ("window_start", "window_end", "done")
        rows = ((*window_as_text(window), window not in todo) for window in plan.windows)
        terminal.print_json([dict(zip(keys, row, strict=True)) for row in rows])
        return
    for window in plan.windows:
        start, end = (f"{local_time(plan.zone, time):%Y-%m-%d %H:%M %z}" for time in window)
        print(f"{start}  {end}" + ("" if window in todo else "  done"))
    print(
        f"Dry run: {len(todo):,} of {counted(len(plan.windows), 'window')} to run, in {plan.zone}."
    )


def run_range(layout: Layout, plan: RangePlan, *, again: bool, detach: bool, as_json: bool) -> None:
    asked, name = plan.asked, plan.asked.source
    launcher.require_dispatcher(layout)
    launcher.start_range(layout, asked, again=again)
    terminal.tell(
        f"{len(asked.todo):,} of {counted(asked.total, 'window')} to run, in {plan.zone}."
    )
    is_detached = detach and bool(asked.todo)
    if is_detached and not layout.is_live:
        launcher.follow_in_background(layout, asked)
    elif not is_detached:
        _follow(layout, name, as_json)
    missing = len(launcher.plan_range(layout, asked, again=False).asked.todo)
    if as_json:
        terminal.print_json(_summary(asked, missing, is_detached))
    elif is_detached:
        print(f"Started. `josh-units status {name}` shows how far it is.")
    elif not missing:
        print(f"The range is whole: {counted(asked.total, 'window')}.")
    if missing and not is_detached:
        raise JoshUnitsError(
            f"the range has ended with {missing:,} of {counted(asked.total, 'window')} missing",
            f"See `josh-units history {name}`, and go on with: {asked.command}",
        )


def progress_bar(progress: RangeProgress, first_position: int, seconds: float) -> str:
    """`seconds` have passed since it was at `first_position`."""
    left = progress.planned - progress.position
    passed = progress.total - left
    filled = _BAR_WIDTH * passed // progress.total
    text = f"[{'#' * filled}{'-' * (_BAR_WIDTH - filled)}] {passed:,}/{progress.total:,}"
    if passed > progress.succeeded:
        text += f", {passed - progress.succeeded:,} failed"
    if progress.position > first_position:
        text += f", about {rough_wait(left * seconds / (progress.position - first_position))} left"
    return text


def _follow(layout: Layout, name: str, as_json: bool) -> None:
    """A terminal gets a progress bar, and a pipe the jobs' output."""
    line, began = StatusLine(), clock.monotonic()
    first = launcher.read_progress(layout, name)

    def show(progress: RangeProgress) -> None:
        line.show(progress_bar(progress, first.position if first else 0, clock.monotonic() - began))

    output = SILENT if line.is_visible else Output(job=2 if as_json else 1)
    try:
        launcher.follow_range(layout, name, output, show)
    finally:
        line.clear()


def _summary(asked: Range, missing: int, is_detached: bool) -> dict[str, object]:
    status = "failed" if missing else "success"
    return {
        "source": asked.source,
        "status": "running" if is_detached else status,
        "windows": asked.total,
        "missing": missing,
        "command": asked.command,
    }
