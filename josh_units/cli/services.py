"""health-pass, and the hidden verbs that only our own units and processes run."""

from contextlib import suppress
from pathlib import Path
from typing import Optional

import typer

from josh_units.cli import options
from josh_units.errors import JoshUnitsError


def health_pass(root: Optional[Path] = options.ROOT) -> None:
    """Alert, publish and prune, as the timer does.

    \b
    Example:
      josh-units health-pass
    """
    from josh_units.commands.follow import Output
    from josh_units.commands.foreground import dispatch_in_foreground
    from josh_units.host import settings
    from josh_units.services.health_pass import HealthPass
    from josh_units.web.page import publish

    scope = options.scope_of(root)
    scope.require_rights("health-pass")
    with suppress(settings.Damaged):  # which the pass must report
        settings.read_host(scope)
    with suppress(JoshUnitsError, OSError):  # the pass itself says what is wrong
        dispatch_in_foreground(scope, Output(), lambda _: True)
    this_pass = HealthPass(scope, _log)
    this_pass.run(publish)
    if this_pass.failures:
        raise typer.Exit(1)


def boot_pass() -> None:
    """Queue the ticks that were missed while the host was down."""
    from josh_units.services import boot_pass as service

    scope = options.scope_of(None)
    scope.require_rights("boot-pass")
    service.boot_pass(scope)


def dispatch() -> None:
    """Start what the queue has ready."""
    from josh_units.services.dispatcher import Dispatcher

    scope = options.scope_of(None)
    scope.require_rights("dispatch")
    Dispatcher(scope, _log).serve()


def courier() -> None:
    """Send the pings of runs, and mail their output."""
    from josh_units.services.courier import deliver_notices

    scope = options.scope_of(None)
    scope.require_rights("courier")
    deliver_notices(scope, _log)


def wait_for_turn(name: str, instance: str, root: Optional[Path] = options.ROOT) -> None:
    """Under --root, wait for a detached start's turn in the queue, and run it."""
    from josh_units.commands.follow import SILENT
    from josh_units.commands.run import ManualStart

    ManualStart(options.scope_of(root), name, instance).wait_for_turn(SILENT)


def unit_failed(unit: str) -> None:
    """Record why a source's unit failed."""
    from josh_units.services.failed_unit import ending_in_environment, record_failure

    scope = options.scope_of(None)
    scope.require_rights("unit-failed")
    record_failure(scope, unit, ending_in_environment(), _log)


def send_fallback_alert() -> None:
    """Alert that the Python of the units is broken. Another Python runs this."""
    from josh_units.alerts import readiness

    if not readiness.send_fallback_alert(options.scope_of(None)):
        raise typer.Exit(1)


def _log(line: str) -> None:
    print(line, flush=True)
