"""What `backfill` prints: of a range, and of the sources that come after."""

from josh_units.cli import terminal
from josh_units.commands import backfill as launcher
from josh_units.commands.backfill import RangePlan
from josh_units.commands.follow import SILENT, Output
from josh_units.errors import JoshUnitsError
from josh_units.host import clock
from josh_units.host.scope import Scope
from josh_units.host.status_line import StatusLine
from josh_units.model.health import RangeProgress
from josh_units.schedule.zones import local_time
from josh_units.text.times import rough_wait, to_utc_text
from josh_units.text.wording import counted, listed

_BAR_WIDTH = 24


def list_windows(plan: RangePlan, as_json: bool) -> None:
    marks = dict.fromkeys(plan.asked.todo, "") | dict.fromkeys(plan.not_ended, "  not ended")
    if as_json:
        keys, later = ("window_start", "window_end", "done", "ended"), set(plan.not_ended)
        rows = (
            (*map(to_utc_text, one), one not in marks, one not in later) for one in plan.windows
        )
        terminal.print_json([dict(zip(keys, row, strict=True)) for row in rows])
        return
    for window in plan.windows:
        start, end = (_local(plan, time) for time in window)
        print(f"{start}  {end}{marks.get(window, '  done')}")
    print(f"Dry run: {_to_run(plan)}")


def run_range(scope: Scope, plan: RangePlan, *, again: bool, detach: bool, as_json: bool) -> None:
    asked, name, windows = plan.asked, plan.asked.source, counted(len(plan.windows), "window")
    launcher.require_dispatcher(scope)
    asked_at = clock.now()
    launcher.start_range(scope, asked, again=again)
    terminal.tell(_to_run(plan))
    is_detached = detach and bool(asked.todo)
    if is_detached and scope.is_trial:
        launcher.follow_in_background(scope, asked)
    elif not is_detached:
        _follow(scope, name, asked_at, as_json)
    after = launcher.plan_range(scope, asked, again=False)
    holes = len(set(after.asked.todo) - set(plan.not_ended))
    missing = len(after.asked.todo) + len(after.not_ended)
    if as_json:
        terminal.print_json(_summary(plan, missing, is_detached))
    elif is_detached:
        print(f"Started. `josh-units status {name}` shows how far it is.")
    elif not missing:
        print(f"The range is whole: {windows}.")
    if is_detached or holes < asked.total:
        tell_of_sources_after(scope, name, is_finished=not is_detached)
    if holes and not is_detached:
        raise JoshUnitsError(
            f"the range has ended with {missing:,} of {windows} missing",
            f"See `josh-units history {name}`, and go on with: {asked.command}",
        )
    if missing and not is_detached:
        raise JoshUnitsError(
            f"the range reaches into the future, so it lacks {missing:,} of {windows}",
            f"After {_local(plan, plan.windows[-1][1])}, finish it with: {asked.command}",
        )


def tell_of_sources_after(scope: Scope, name: str, *, is_finished: bool) -> None:
    direct, further = launcher.sources_after(scope, name)
    if not direct:
        return
    lines = [
        f"A backfill does not start what comes after {name}: {listed(direct + further)}.",
        f"To bring {'them' if direct[1:] or further else 'it'} up to date"
        f"{'' if is_finished else ' once it has finished'}:",
        *(f"  {scope.sudo}josh-units run {one}" for one in direct),
        *([f"{listed(further)} will follow."] if further else []),
        "A source that loads only what is new needs a backfill of its own instead.",
    ]
    terminal.tell("\n".join(lines))


def _to_run(plan: RangePlan) -> str:
    text = f"{len(plan.asked.todo):,} of {counted(len(plan.windows), 'window')} to run"
    later = len(plan.not_ended)
    left_out = f" {later:,} {'has' if later == 1 else 'have'} not ended yet, and will not run."
    return f"{text}, in {plan.zone}.{left_out if later else ''}"


def _local(plan: RangePlan, time: int) -> str:
    return f"{local_time(plan.zone, time):%Y-%m-%d %H:%M %z}"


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


def _follow(scope: Scope, name: str, since: float, as_json: bool) -> None:
    """A terminal gets a progress bar, and a pipe the jobs' output."""
    line, began = StatusLine(), clock.monotonic()
    first = launcher.read_progress(scope, name)

    def show(progress: RangeProgress) -> None:
        line.show(progress_bar(progress, first.position if first else 0, clock.monotonic() - began))

    output = SILENT if line.is_visible else Output(job=2 if as_json else 1)
    try:
        launcher.follow_range(scope, name, output, since, show)
    finally:
        line.clear()


def _summary(plan: RangePlan, missing: int, is_detached: bool) -> dict[str, object]:
    asked, status = plan.asked, "failed" if missing else "success"
    return {
        "source": asked.source,
        "status": "running" if is_detached else status,
        "windows": len(plan.windows),
        "missing": missing,
        "not_ended": len(plan.not_ended),
        "command": asked.command,
    }
