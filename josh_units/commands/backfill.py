"""`backfill --from --to`: planning a range, starting it, and following it to its end."""

import re
import signal
import sys
from collections.abc import Callable
from typing import NamedTuple

from josh_units.commands import foreground, run
from josh_units.commands.follow import Follower, Output, forwarded_signals
from josh_units.errors import BadInput, JoshUnitsError
from josh_units.host import clock, files
from josh_units.host.manager import Service
from josh_units.host.scope import Scope
from josh_units.host.settings import Range
from josh_units.install.settings_files import write_range
from josh_units.model import paths
from josh_units.model.health import RangeProgress
from josh_units.model.run import Cause
from josh_units.schedule.windows import (
    Window,
    cut_into_windows,
    last_whole_step,
    read_bound,
    read_step,
    with_day_spelt_out,
)
from josh_units.shell.scripts import shell_text
from josh_units.store import Store, lookup
from josh_units.text.times import to_utc_text

_POLL = 0.5
# Every way in which a script may come by its arguments. A file that it sources shares them.
_MAY_READ_ARGUMENTS = re.compile(
    r"\A\s*#!|\$\{?[@*#!1-9]|BASH_ARG|\b(getopts|source|eval)\b|(^|[\s;&|({])\.\s"
    r"|\bfor\s+\w+[\s;]+do\b"
)


class RangePlan(NamedTuple):
    """A range that was asked for, cut into its windows."""

    asked: Range
    zone: str
    windows: list[Window]  # all of them, whether or not they are still to do

    @property
    def not_ended(self) -> list[Window]:
        """The windows that are left out, since data may still arrive for them."""
        return self.windows[self.asked.total :]


def require_use_of_arguments(scope: Scope, name: str, args: tuple[str, ...]) -> None:
    """Refuse a run whose arguments would be lost, so that it would load the wrong data."""
    source = lookup.source_here(scope, name).source if args else None
    command = source.command if source and not source.is_redacted else ()
    if (
        isinstance(command, str)
        and (script := shell_text(command))
        and not _MAY_READ_ARGUMENTS.search(script)
    ):
        raise BadInput(
            f"the command of {name} is a string that never reads its arguments",
            'Write "$@" in it where they belong, and run `josh-units install`.',
        )


def plan_range(scope: Scope, wanted: Range, *, again: bool) -> RangePlan:
    """Work out the windows, and which have not succeeded yet."""
    installed = lookup.source_here(scope, wanted.source)
    wanted = wanted._replace(args=run.conceal_secrets(scope, wanted.source, wanted.args))
    zone = installed.source.calendar_zone or scope.timezone()
    step, now = read_step(wanted.step), clock.now()
    # From here on they are dates, so that the same command still means the same tomorrow.
    start, end = (with_day_spelt_out(text, zone, now) for text in (wanted.start, wanted.end))
    end = end or last_whole_step(read_bound(start, zone), step, now)
    wanted = wanted._replace(start=start, end=end)
    windows = cut_into_windows(read_bound(start, zone), read_bound(end, zone), step)
    ended = tuple(window for window in windows if window[1] <= now)
    asked = wanted._replace(step=str(step), total=len(ended), todo=ended)
    with Store(scope) as store:
        earlier = store.range_status(wanted.source).asked
        if again:
            asked = asked._replace(
                after_run=max((run.id for run in store.recent_runs(wanted.source, 1)), default=0)
            )
        elif earlier and earlier.is_same_as(asked):
            asked = asked._replace(after_run=earlier.after_run)
        done = store.succeeded_windows(asked)
    todo = tuple(window for window in ended if window not in done)
    return RangePlan(asked._replace(todo=todo), zone, windows)


def start_range(scope: Scope, asked: Range, *, again: bool) -> None:
    """Queue its first window, unless the same range is under way already."""
    name = asked.source
    with files.exclusive(scope.at(paths.INSTALL_LOCK)), Store(scope) as store:
        earlier, progress, other_host = store.range_status(name)
        if earlier and progress and not progress.ended_at:
            if again or not earlier.is_same_as(asked):
                raise BadInput(
                    f"{name} has a range under way: `{earlier.command}`",
                    f"Wait for it, or cancel it with `josh-units stop {name}`.",
                )
        elif progress and not progress.ended_at and other_host:
            hint = f"Wait for it, or cancel it with `josh-units stop {name}`."
            raise BadInput(f"{name} has a range under way on {other_host}", hint)
        elif todo := _still_to_do(store, asked):
            asked = asked._replace(todo=todo, asked_at=to_utc_text(clock.now()))
            write_range(scope, asked)
            run.note_arguments(scope, name, asked.args)
            store.begin_range(asked)
        elif earlier and earlier.is_same_as(asked):
            store.cancel_range(name)
    scope.manager.wake(Service.DISPATCHER)


def follow_range(
    scope: Scope, name: str, output: Output, since: float, show: Callable[[RangeProgress], None]
) -> None:
    """Show the range's progress until it has ended. Under `--root` this also runs its windows."""
    unit = paths.instance_unit(name, Cause.WINDOW)
    follower = Follower(scope, unit, output, since, shows_status=False)
    received: list[int] = []
    with forwarded_signals(received.append):
        while not received and (progress := read_progress(scope, name)) and not progress.ended_at:
            show(progress)
            if not scope.is_trial:
                follower.catch_up()
            foreground.dispatch_in_foreground(
                scope,
                output,
                lambda entry: entry.cause != Cause.MANUAL,
                received.append,
                only_once=True,
            )
            if read_progress(scope, name) == progress:
                clock.sleep(_POLL)
    if signal.SIGINT in received:
        with Store(scope) as store:
            store.cancel_range(name)
        if not scope.is_trial:
            run.stop_unit(scope, unit, at_once=True)
    elif received:
        sys.exit(128 + signal.SIGTERM)  # as at a shutdown, which the range must outlast
    if not scope.is_trial:
        follower.finish(None)


def follow_in_background(scope: Scope, asked: Range) -> None:
    """Start a process that runs the windows, since under `--root` no dispatcher does."""
    run.run_in_background("backfill", "--root", scope.root, *asked.arguments)


def read_progress(scope: Scope, name: str) -> RangeProgress | None:
    """Read how far the source's range is, if it has one."""
    with Store(scope) as store:
        return store.range_status(name).progress


def sources_after(scope: Scope, name: str) -> tuple[list[str], list[str]]:
    """Name the sources that come straight after this one, and those further down its chains."""
    with Store(scope) as store:
        return store.sources_after(name)


def require_dispatcher(scope: Scope) -> None:
    """Refuse to go on if the dispatcher should listen, and does not."""
    if not scope.is_trial and not scope.manager.wake(Service.DISPATCHER):
        message = "josh-units-trigger.socket is not listening, so no window would start"
        raise JoshUnitsError(message, "Run `josh-units install`.")


def _still_to_do(store: Store, asked: Range) -> tuple[Window, ...]:
    """Return the windows left, since the same range may have run between the plan and now."""
    done = store.succeeded_windows(asked)
    return tuple(window for window in asked.todo if window not in done)
