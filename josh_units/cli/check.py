"""check, metrics, alert-test and doctor."""

import os
import sys
from collections.abc import Callable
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
    from josh_units.health import nagios
    from josh_units.health.drift import find_drift
    from josh_units.health.self_check import current_troubles
    from josh_units.health.snapshot import read_health

    scope = options.scope_of(root)
    snapshot = read_health(scope, *names or ())
    causes = find_drift(scope, snapshot.own_sources, snapshot.now)
    troubles = current_troubles(scope, snapshot.host, snapshot.cluster.silent_hosts)
    verdict = nagios.verdict(snapshot.rows, snapshot.now, causes, troubles)
    _print_verdict(verdict, as_json)
    raise _Checked(verdict.code)


def as_plugin(run_check: Callable[[], None]) -> int:
    """Run `check`, and return its exit code. An error is UNKNOWN, on stdout, where Nagios looks."""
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
