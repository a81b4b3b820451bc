"""`trigger --at` and `trigger --cancel`."""

from functools import partial

from josh_units.cli import options, terminal
from josh_units.commands import requests
from josh_units.errors import BadInput
from josh_units.host import clock
from josh_units.host.accounts import caller
from josh_units.host.scope import Scope
from josh_units.model.paths import NOTHING_FIRES
from josh_units.model.start import Planned
from josh_units.schedule.windows import read_moment
from josh_units.schedule.zones import local_time
from josh_units.text.times import rough_wait
from josh_units.text.wording import counted


def plan_or_cancel(
    scope: Scope, name: str, when: str | None, *, cancel: bool, as_json: bool
) -> None:
    zone, at = requests.zone_of(scope, name), None
    if when is not None:
        at = options.read_option("--at", partial(read_moment, zone=zone), when).timestamp()
    if cancel or at is None:
        _cancel(scope, name, at, zone, as_json)
    else:
        _plan(scope, name, at, zone, as_json)


def _plan(scope: Scope, name: str, at: float, zone: str, as_json: bool) -> None:
    time, now = local_time(zone, at).isoformat(), clock.now()
    if at <= now:
        hint = f"It is {local_time(zone, now):%Y-%m-%d %H:%M} in {zone}. Without --at it runs now."
        raise BadInput(f"--at: {time} has passed", hint)
    is_heard = requests.plan_run(scope, Planned(at, name, caller()))
    if as_json:
        terminal.print_json({"source": name, "accepted": True, "planned_at": time})
    else:
        print(f"Planned a run of {name} for {terminal.clock(time)}, in {rough_wait(at - now)}.")
    if scope.is_trial:
        terminal.tell(f"{NOTHING_FIRES}.")
    elif not is_heard:
        terminal.warn("josh-units-trigger.socket is not listening; run `josh-units install`")


def _cancel(scope: Scope, name: str, at: float | None, zone: str, as_json: bool) -> None:
    times = [local_time(zone, one.at).isoformat() for one in requests.cancel_plans(scope, name, at)]
    if at is not None and not times:
        hint = f"`josh-units schedule {name}` lists those that are."
        raise BadInput(f"no run of {name} is planned for {local_time(zone, at).isoformat()}", hint)
    if as_json:
        terminal.print_json({"source": name, "cancelled": times})
    elif times:
        print(f"Cancelled {counted(len(times), 'planned run')} of {name}.")
    else:
        print(f"{name} has no planned run.")
