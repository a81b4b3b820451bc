"""`rerun`: repeating a run as it was. And `--downstream`, which a backfill takes too."""

import json
import signal
from collections.abc import Sequence
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from josh_units.commands import foreground, stop
from josh_units.commands.follow import Output, forwarded_signals
from josh_units.config.values import argument
from josh_units.errors import BadInput
from josh_units.host import clock
from josh_units.host.scope import Scope
from josh_units.model.arguments import Arguments
from josh_units.model.run import Run
from josh_units.model.start import Request, checked_date
from josh_units.store import Store, lookup
from josh_units.text.times import clamp_time, stored_time
from josh_units.text.wording import listed

_POLL = 0.25


class Followers(NamedTuple):
    """All that comes after a source, at any distance."""

    in_order: tuple[str, ...]  # each after its inputs
    paused: tuple[str, ...]  # which are left out


def find_run(scope: Scope, which: str) -> Run:
    """Read the last failed run of the source with that name, or else the run with that id."""
    with Store(scope) as store:
        if which.isdecimal() and which not in lookup.sources(scope, (), store.published_sources):
            if (found := store.run_by_id(int(which[:30]))) is None:
                raise BadInput(f"there is no run {which}", "`josh-units history` lists the runs.")
        else:
            lookup.source_here(scope, which, "rerun")
            if (found := store.last_failed_run(which)) is None:
                hint = f"Give the id of a run, as `josh-units history {which}` lists them."
                raise BadInput(f"{which} has no failed run", hint)
            if later := store.successful_rerun(found):
                raise BadInput(
                    f"run {later} has already made good the last failed run of {which}",
                    f"`josh-units rerun {found.id}` repeats it once more.",
                )
    if found.status == "running":
        hint = f"Wait for it, or end it with `josh-units stop {found.source}`."
        raise BadInput(f"run {found.id} has not ended", hint)
    return found


def as_rerun(scope: Scope, earlier: Run, request: Request) -> Request:
    """Give a request by hand the mode, tick, date, window and arguments of an earlier run."""
    source = lookup.source_here(scope, earlier.source, "rerun").source
    tick, start, end = (
        int(clamp_time(stored_time(at)))
        for at in (earlier.scheduled_for, earlier.window_start, earlier.window_end)
    )
    # A run of an older release has no stored date.
    moment = start or tick or clamp_time(stored_time(earlier.started_at))
    return request._replace(
        mode=earlier.mode,
        args=_arguments_of(earlier),
        tick=tick or None,
        window=(start, end) if start else None,
        local_date=checked_date(earlier.local_date) or scope.local_date(source, moment),
        rerun_of=earlier.id,
    )


def followers_of(scope: Scope, name: str) -> Followers:
    """Find the sources that `--downstream` runs after this one."""
    with Store(scope) as store:
        direct, further = store.sources_after(name)
        known = lookup.sources(scope, (), store.published_sources)
        named = {one: known[one] for one in (*direct, *further) if one in known}
        rows = store.read_health(named, (), {}).rows
    paused = tuple(row.source for row in rows if row.schedule_mode == "paused")
    inputs = {one: installed.source.inputs if installed else () for one, installed in named.items()}
    try:
        order = list(TopologicalSorter(inputs).static_order())
    except CycleError as error:  # which the hosts of a cluster can make between them
        raise BadInput(f"{listed(error.args[1][1:])} wait for each other", "Mend that.") from None
    reached = [name]
    for one in order:
        installed = named.get(one)
        if installed and one not in paused and not set(installed.source.after).isdisjoint(reached):
            reached.append(one)
    return Followers(tuple(reached[1:]), paused)


def follow_downstream(scope: Scope, run_id: int, names: Sequence[str], output: Output) -> list[Run]:
    """Wait for the runs that follow from that one, and return them. Ctrl-C stops them."""
    received: list[int] = []
    with forwarded_signals(received.append):
        while True:
            foreground.dispatch_in_foreground(
                scope, output, foreground.is_unattended, received.append
            )
            with Store(scope) as store:
                runs, pending = store.downstream_status(run_id, names)
            if not pending or received:
                break
            clock.sleep(_POLL)
    stopped: set[str] = set()
    # One may end by itself just before it is stopped, and so start the next.
    while signal.SIGINT in received and (to_stop := set(pending) - stopped):
        for name in sorted(to_stop):
            stop.stop(scope, name)
        stopped |= to_stop
        with Store(scope) as store:
            runs, pending = store.downstream_status(run_id, names)
    return runs


def _arguments_of(earlier: Run) -> Arguments:
    are_on_record = earlier.cause or earlier.mode != "backfill"  # 0.1 stored neither
    with suppress(ValueError, BadInput, RecursionError):
        if are_on_record and isinstance(words := json.loads(earlier.args or "[]"), list):
            return tuple(map(argument, words))
    hint = f"Start it anew with `josh-units run {earlier.source}` or `backfill`."
    raise BadInput(f"the arguments of run {earlier.id} are not on record, or cannot be read", hint)
