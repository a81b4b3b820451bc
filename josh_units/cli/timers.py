"""timers."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Optional

from josh_units.cli import options, terminal
from josh_units.host import clock
from josh_units.host.scope import Scope
from josh_units.model.paths import SCOPE_VARIABLE
from josh_units.text.times import duration_text, rough_duration, rough_wait, stored_time

if TYPE_CHECKING:
    from josh_units.health.timers import TimerRow


def timers(root: Optional[Path] = options.ROOT, as_json: bool = options.JSON) -> None:
    """List every systemd timer, ours or not, worst first.

    It shows each one's last result and cause, duration and next time. It needs no configuration,
    and changes nothing. --system lists the host's timers, and --user your own.

    \b
    Example:
      sudo josh-units timers
    """
    from josh_units.health.timers import read_report

    report = read_report(_scope(root))
    for warning in report.warnings:
        terminal.warn(warning)
    if as_json:
        terminal.print_json([row._asdict() for row in report.rows])
    elif report.rows:
        head = ["TIMER", "STATE", "LAST RUN", "RESULT", "TOOK", "NEXT", "REASON"]
        terminal.print_table(head, map(_cells, report.rows), state_column=1)
    else:
        print("There are no timers.")


def _scope(root: Optional[Path]) -> Scope:
    """Anyone may look at the system's timers, and one who has no systemd can mean no others."""
    scope = options.scope_of(root)
    if not scope.user or os.environ.get(SCOPE_VARIABLE):
        return scope
    if not scope.manager.is_running:
        os.environ[SCOPE_VARIABLE] = "system"  # so that an error's advice is for that scope too
        return options.scope_of(root)
    terminal.inform(f"These are the timers of {scope.user}. --system lists the host's.")
    return scope


def _cells(row: "TimerRow") -> list[str]:
    now, took = clock.now(), row.last_duration_seconds
    wait = stored_time(row.next_fire_time) - now
    return [
        row.timer,
        row.state,
        f"{rough_duration(now - stored_time(row.last_run_at))} ago" if row.last_run_at else "-",
        row.last_status or "-",
        "-" if took is None else duration_text(took),
        "-" if not row.next_fire_time else f"in {rough_wait(wait)}" if wait > 0 else "due",
        row.reason,
    ]
