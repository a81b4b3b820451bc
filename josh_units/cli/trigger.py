"""trigger: asking for a run now or at a set time, and cancelling planned runs."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Optional

import typer

from josh_units.cli import options, terminal
from josh_units.errors import BadInput
from josh_units.host import clock
from josh_units.host.accounts import caller
from josh_units.host.scope import Scope
from josh_units.model.start import Planned
from josh_units.schedule.zones import local_time
from josh_units.text.times import rough_wait
from josh_units.text.wording import counted

if TYPE_CHECKING:
    from josh_units.store import Store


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

    scope = options.scope_of(root)
    if cancel or when is not None:
        return _plan_or_cancel(scope, name, when, cancel=cancel, as_json=as_json)
    is_listening = request_run(scope, name, caller())
    if as_json:
        terminal.print_json({"source": name, "accepted": True})
    else:
        print(f"Triggered {name}.", flush=True)
    if scope.is_trial:
        output = Output(job=2 if as_json else 1)
        if name in foreground.dispatch_in_foreground(scope, output, foreground.is_unattended):
            raise typer.Exit(1)
    elif not is_listening:
        terminal.warn("josh-units-trigger.socket is not listening; it runs after the next install")
    return None


def _plan_or_cancel(
    scope: Scope, name: str, when: str | None, *, cancel: bool, as_json: bool
) -> None:
    from josh_units.schedule.windows import read_moment
    from josh_units.store import Store, lookup

    source = lookup.source(scope, name).source
    lookup.refuse_watched(scope, source, "trigger")
    zone, at = source.calendar_zone or scope.timezone(), None
    if when is not None:
        at = options.read_option("--at", partial(read_moment, zone=zone), when).timestamp()
    with Store(scope) as store:
        if cancel or at is None:
            _cancel(store, name, at, zone, as_json)
        else:
            _plan(store, name, at, zone, as_json)


def _plan(store: "Store", name: str, at: float, zone: str, as_json: bool) -> None:
    time, now = local_time(zone, at).isoformat(), clock.now()
    if at <= now:
        hint = f"It is {local_time(zone, now):%Y-%m-%d %H:%M} in {zone}. Without --at it runs now."
        raise BadInput(f"--at: {time} has passed", hint)
    store.plan_run(Planned(at, name, caller()))
    if as_json:
        terminal.print_json({"source": name, "accepted": True, "planned_at": time})
    else:
        print(f"Planned a run of {name} for {terminal.clock(time)}, in {rough_wait(at - now)}.")
    _tell_of_delay(store, name, at, zone)
    if store.scope.is_trial:
        terminal.inform("\n".join(store.scope.caveats))
    elif not store.is_dispatcher_listening:
        terminal.warn("josh-units-trigger.socket is not listening; run `josh-units install`")


def _tell_of_delay(store: "Store", name: str, at: float, zone: str) -> None:
    """Say so if a pause or a blackout will hold the run that is planned for that time."""
    from josh_units.health.snapshot import read_snapshot
    from josh_units.rules.health import start_of_plan

    snapshot = read_snapshot(store, name)
    start = start_of_plan(snapshot.sources[name].source, snapshot.rows[0], at)
    if start is None:
        terminal.inform("It will wait, since the source is in a pause or a blackout with no end.")
    elif start > at:
        time = terminal.clock(local_time(zone, start).isoformat())
        terminal.inform(f"A pause or a blackout will hold it until {time}.")


def _cancel(store: "Store", name: str, at: float | None, zone: str, as_json: bool) -> None:
    times = [local_time(zone, plan.at).isoformat() for plan in store.cancel_plans(name, at)]
    if at is not None and not times:
        hint = f"`josh-units schedule {name}` lists those that are."
        raise BadInput(f"no run of {name} is planned for {local_time(zone, at).isoformat()}", hint)
    if as_json:
        terminal.print_json({"source": name, "cancelled": times})
    elif times:
        print(f"Cancelled {counted(len(times), 'planned run')} of {name}.")
    else:
        print(f"{name} has no planned run.")
