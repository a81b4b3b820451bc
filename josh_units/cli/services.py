"""health-pass, and the hidden verbs that only our own units and processes run."""

from pathlib import Path
from typing import Optional

import typer

from josh_units.cli import on_demand, options


def health_pass(root: Optional[Path] = options.ROOT) -> None:
    """Alert, publish and prune, as the timer does.

    \b
    Example:
      josh-units health-pass
    """
    on_demand.health_pass(str(root or ""))


def boot_pass() -> None:
    """Queue the ticks that were missed while the host was down."""
    from josh_units.services import boot_pass as service

    scope = options.scope_of(None)
    scope.require_rights("boot-pass")
    service.boot_pass(scope)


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
    record_failure(scope, unit, ending_in_environment(), on_demand.log)


def send_fallback_alert() -> None:
    """Alert that the Python of the units is broken. Another Python runs this."""
    from josh_units.alerts import readiness

    if not readiness.send_fallback_alert(options.scope_of(None)):
        raise typer.Exit(1)
