"""check, metrics, alert-test and doctor, and the verbs that the tool's own units run."""

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Optional

import typer

from josh_units.cli import options, terminal
from josh_units.errors import JoshUnitsError
from josh_units.host.status_line import StatusLine
from josh_units.model.paths import UNIT_DIR
from josh_units.text.wording import counted

if TYPE_CHECKING:
    from josh_units.health.nagios import Verdict


class _Checked(Exception):
    """Carries the verdict past typer, whose own exit code 2 for usage would read as CRITICAL."""


def check(
    names: Optional[list[str]] = options.NAMES,
    root: Optional[Path] = options.ROOT,
    as_json: bool = options.JSON,
) -> None:
    """Be a Nagios plugin: 0 OK, 1 WARNING, 2 CRITICAL, 3 UNKNOWN.

    \b
    Example:
      josh-units check
    """
    from josh_units.alerts.watch import of_hosts, on_network, read_troubles
    from josh_units.health import nagios
    from josh_units.health.snapshot import read_health
    from josh_units.services.drift import drift

    scope = options.scope_of(root)
    snapshot = read_health(scope, *names or ())
    causes = drift(scope, snapshot.own_sources, snapshot.now)
    troubles = (
        read_troubles(scope)
        + on_network(scope, snapshot.host)
        + of_hosts(snapshot.cluster.silent_hosts)
    )
    verdict = nagios.verdict(snapshot.rows, snapshot.now, causes, troubles)
    _print_verdict(verdict, as_json)
    raise _Checked(verdict.code)


def as_plugin(run_check: Callable[[], None]) -> int:
    """Whatever goes wrong is UNKNOWN, on stdout, where Nagios looks."""
    from josh_units.health import nagios

    try:
        run_check()
    except _Checked as checked:
        return int(checked.args[0])
    except SystemExit as ending:
        if not ending.code:
            return nagios.OK  # --help
        problem = "bad usage; see `josh-units check --help`"
    except Exception as error:
        problem = str(error) if isinstance(error, JoshUnitsError) else repr(error)
    _print_verdict(nagios.Verdict(nagios.UNKNOWN, problem, {}), "--json" in sys.argv)
    return nagios.UNKNOWN


def _print_verdict(verdict: "Verdict", as_json: bool) -> None:
    if as_json:
        terminal.print_json({"status": verdict.label, **vars(verdict)})
    else:
        print(verdict.line)


def metrics(
    output: Optional[Path] = options.OUTPUT,
    root: Optional[Path] = options.ROOT,
    as_json: bool = options.JSON,
) -> None:
    """Print Prometheus metrics.

    \b
    Example:
      josh-units metrics
    """
    import json

    from josh_units.health import metrics as gauges
    from josh_units.health.snapshot import read_health

    snapshot = read_health(options.scope_of(root))
    if as_json:
        samples = [
            {"name": metric.name, "labels": labels, "value": float(value)}
            for metric in gauges.metrics(snapshot)
            for labels, value in metric.samples
        ]
        text = json.dumps(samples, indent=2) + "\n"
    else:
        text = gauges.exposition(snapshot)
    terminal.write_document(output, text)


def alert_test(
    root: Optional[Path] = options.ROOT,
    as_json: bool = options.JSON,
) -> None:
    """Send a test alert by every channel, and try every ping URL.

    \b
    Example:
      josh-units alert-test
    """
    from josh_units.alerts.readiness import try_channels

    scope, line = options.scope_of(root), StatusLine()
    scope.require_rights("alert-test")
    errors = {}
    for channel, error in try_channels(
        scope, lambda name: line.show(f"Sending by {name}..."), output=2 if as_json else None
    ):
        line.clear()
        errors[channel] = error
        if not as_json:
            print(f"{channel}: {error or 'delivered'}", flush=True)
    if as_json:
        terminal.print_json(
            [{"channel": c, "delivered": not e, "error": e} for c, e in errors.items()]
        )
    if failed := [channel for channel, error in errors.items() if error]:
        hint = "Check [alerts] and the files of URLs, and install."
        if scope.manager.is_running and any(name.lower().endswith("_proxy") for name in os.environ):
            units = scope.at(f"{UNIT_DIR}/josh-units-.service.d")
            hint += f" Alerts use no proxy of your shell's, only one set in a drop-in in {units}."
        raise JoshUnitsError(f"no delivery by {', '.join(failed)}", hint)


def doctor(
    config: Optional[Path] = options.CONFIG,
    root: Optional[Path] = options.ROOT,
    as_json: bool = options.JSON,
) -> None:
    """Find where configuration, database and systemd disagree.

    It exits 1 if they do, with the fix for each.

    \b
    Example:
      josh-units doctor
    """
    from josh_units.commands.doctor import examine
    from josh_units.config.loader import config_file

    scope = options.scope_of(root)
    if scope.needs_sudo:
        terminal.warn("without sudo, what only root can read or try is not checked")
    with terminal.progress() as progress:
        progress("Examining")
        findings = examine(scope, config_file(scope, config, prefer_installed=True))
    if as_json:
        terminal.print_json([vars(finding) for finding in findings])
    else:
        for finding in findings:
            print(f"{finding.problem}\n  Fix: {finding.fix}")
        count = counted(len(findings), "problem") if findings else "No problems"
        print(f"{count} found{' in the files' if scope.is_trial else ''}.")
    for caveat in scope.caveats:
        print(caveat, file=sys.stderr if as_json else sys.stdout)
    if findings:
        raise typer.Exit(1)


def health_pass(root: Optional[Path] = options.ROOT) -> None:
    """Alert, publish and prune, as the timer does.

    \b
    Example:
      josh-units health-pass
    """
    from josh_units.commands.follow import Output
    from josh_units.commands.foreground import stand_in_for_dispatcher
    from josh_units.host import settings
    from josh_units.services.health_pass import HealthPass
    from josh_units.web.page import publish

    scope = options.scope_of(root)
    scope.require_rights("health-pass")
    with suppress(settings.Damaged):  # of which the pass must tell
        settings.read_host(scope)
    with suppress(JoshUnitsError, OSError):  # the pass itself says what is wrong
        stand_in_for_dispatcher(scope, Output(), lambda _: True)
    this_pass = HealthPass(scope, _log)
    this_pass.run(publish)
    if this_pass.failures:
        raise typer.Exit(1)


def boot_pass() -> None:
    """Queue the ticks that were missed while the host was down."""
    from josh_units.services import housekeeping

    scope = options.scope_of(None)
    scope.require_rights("boot-pass")
    housekeeping.boot_pass(scope)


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


def see_through(name: str, instance: str, root: Optional[Path] = options.ROOT) -> None:
    """Under --root, wait for a detached start's turn in the queue, and run it."""
    from josh_units.commands.follow import SILENT
    from josh_units.commands.run import StartByHand

    StartByHand(options.scope_of(root), name, instance).see_through(SILENT)


def unit_failed(unit: str) -> None:
    """Record why a source's unit failed."""
    from josh_units.services.failed_unit import ending_in_environment, record_failure

    scope = options.scope_of(None)
    scope.require_rights("unit-failed")
    record_failure(scope, unit, ending_in_environment(), _log)


def tell_of_its_end() -> None:
    """Alert that the Python of the units is broken. Another Python runs this."""
    from josh_units.alerts import readiness

    if not readiness.tell_of_its_end(options.scope_of(None)):
        raise typer.Exit(1)


def _log(line: str) -> None:
    print(line, flush=True)
