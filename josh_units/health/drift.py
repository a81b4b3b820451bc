"""Finding timers whose lines are out of date: by a new zone, new tzdata, or their last date."""

from collections.abc import Iterable
from functools import cache
from zoneinfo import ZoneInfoNotFoundError

from josh_units.errors import BadInput
from josh_units.host.scope import Scope
from josh_units.model.source import Installed
from josh_units.schedule.calendar import zone_rules
from josh_units.schedule.ticks import date_of
from josh_units.text.times import YEAR

FIX = "Run `josh-units install`."


def find_drift(scope: Scope, sources: Iterable[Installed], now: float) -> dict[str, list[str]]:
    """Return each cause of drift, with the names of the sources that it touches."""

    @cache
    def zone_of_host() -> str:
        try:
            return scope.timezone()
        except BadInput:
            return "an unknown one"

    found: dict[str, list[str]] = {}
    for installed in sources:
        source, calendar = installed.source, installed.calendar
        if calendar is None:
            continue
        if source.follows_host_zone and zone_of_host() != source.timezone:
            cause = f"the host's zone has changed from {source.timezone} to {zone_of_host()}"
        elif _rules(source.timezone, calendar.made_at) != calendar.zone_rules:
            cause = f"tzdata has changed for {source.timezone}"
        elif calendar.good_until and calendar.good_until - now < YEAR:
            cause = f"dated timer lines end on {date_of(calendar.good_until)}"
        else:
            continue
        found.setdefault(cause, []).append(source.name)
    return found


def _rules(zone: str, made_at: int) -> str | None:
    try:
        return zone_rules(zone, made_at)
    except ZoneInfoNotFoundError:
        return None
