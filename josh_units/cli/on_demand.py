"""The verbs that systemd starts all day long. They need no typer, which costs more than they do."""

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, NoReturn

from josh_units.cli import process
from josh_units.errors import JoshUnitsError
from josh_units.host.scope import scope_of_caller
from josh_units.model.paths import ROOT_VARIABLE

if TYPE_CHECKING:
    from josh_units.health.snapshot import Snapshot
    from josh_units.store import Store


def health_pass(root: str) -> None:
    """Do a health pass, and exit with 1 if a step fails. An empty `root` is the real system."""
    from josh_units.host import settings
    from josh_units.services.health_pass import HealthPass

    scope = scope_of_caller(root)
    scope.require_rights("health-pass")
    with suppress(settings.Damaged):  # which the pass must report
        settings.read_host(scope)
    if scope.is_trial:
        from josh_units.commands.follow import Output
        from josh_units.commands.foreground import dispatch_in_foreground

        with suppress(JoshUnitsError, OSError):  # the pass itself says what is wrong
            dispatch_in_foreground(scope, Output(), lambda _: True)
    this_pass = HealthPass(scope, log)
    this_pass.run(_publish_page)
    if this_pass.failures:
        sys.exit(1)


def _publish_page(store: "Store", snapshot: "Snapshot") -> None:
    if snapshot.host.dashboard_file:
        from josh_units.web.page import publish  # here, since most hosts publish none

        publish(store, snapshot)


def dispatch() -> None:
    """Start what the queue has ready."""
    from josh_units.services.dispatcher import Dispatcher

    scope = scope_of_caller("")
    scope.require_rights("dispatch")
    Dispatcher(scope, log).serve()


def courier() -> None:
    """Send the pings of runs, and mail their output."""
    from josh_units.services.courier import deliver_notices

    scope = scope_of_caller("")
    scope.require_rights("courier")
    deliver_notices(scope, log)


def log(line: str) -> None:
    """Write a line to a service's journal."""
    print(line, flush=True)


VERBS: dict[str, Callable[[], None]] = {
    "health-pass": lambda: health_pass(os.environ.get(ROOT_VARIABLE, "")),
    "dispatch": dispatch,
    "courier": courier,
}


def main(name: str) -> NoReturn:
    """Run one of `VERBS`, and exit."""
    process.ensure_utf8()
    process.collect_garbage_seldom()
    sys.exit(process.exit_code(VERBS[name]))
