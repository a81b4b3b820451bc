"""Where a source's output is: in the journal, or failing that in the tails kept with its runs."""

import grp
import os
from glob import glob

from josh_units.errors import JoshUnitsError
from josh_units.host import journalctl
from josh_units.host.accounts import is_root
from josh_units.host.processes import pid_of
from josh_units.host.scope import Scope
from josh_units.model import paths
from josh_units.model.run import Run
from josh_units.model.source import Source
from josh_units.text.times import MINUTE, stored_time

JOURNAL_GROUPS = ("systemd-journal", "adm")

_LINES_OF_A_SOURCE = 1000
# The seconds by which a service's output may come before and after systemd's own entries of it.
_FIRST_WORDS, _LAST_WORDS = 0.1, 0.5


def can_read_journal(scope: Scope) -> bool:
    """Whether the caller may read the journal that holds the sources' output."""
    ours = {os.getegid(), *os.getgroups()}
    is_member = any(g.gr_gid in ours and g.gr_name in JOURNAL_GROUPS for g in grp.getgrall())
    # journald gives a user a journal of their own only on a disk.
    has_own = scope.user and glob(f"/var/log/journal/*/user-{os.geteuid()}.journal")
    return bool(has_own) or (scope.manager.is_running and (is_root() or is_member))


def journal_arguments(scope: Scope, name: str, run: Run | None, lines: int | None) -> list[str]:
    """Build the arguments that make journalctl show the last lines of a source, or of one run.

    Any program can write under a source's tag, so the lines must also come from a runner's user and
    by its standard output, which journald vouches for. A run is found by its runner's pid, since
    the journal drops the invocation id from last lines.
    """
    matches = [*scope.manager.systemctl.options, f"--identifier={paths.log_name(name)}"]
    matches += [f"_UID={scope.owner_uid}", "_TRANSPORT=stdout"]
    if scope.user:  # whose instances send entries, and whose jobs are the runner's user anyway
        matches.append("_TRANSPORT=journal")
    if run is None:
        count = _LINES_OF_A_SOURCE if lines is None else lines
        return [*scope.journal_options, *matches, f"--lines={count}"]
    if run.finished_at:
        matches.append(f"--until=@{int(stored_time(run.finished_at)) + MINUTE}")
    matches.append(f"_PID={pid_of(run.process) or 0}")
    return _last_lines(matches, int(stored_time(run.started_at)) - 1, lines)


def journal_arguments_of_timer(
    scope: Scope, source: Source, run: Run | None, lines: int | None
) -> list[str]:
    """Build the same for the service of a watched timer. A run is found by its times."""
    from josh_units.host import watched_timers  # here, since most sources are our own

    try:
        service = watched_timers.timers_of(scope, [source])[source.name].service
    except JoshUnitsError:  # without D-Bus only root can ask
        service = watched_timers.usual_service(str(source.timer))
    matches = [f"--{'user-' if scope.user else ''}unit={service}"]
    if run is None:
        return [*matches, f"--lines={_LINES_OF_A_SOURCE if lines is None else lines}"]
    if run.finished_at and not run.found_dead:  # or nobody knows when it ended
        matches.append(f"--until=@{stored_time(run.finished_at) + _LAST_WORDS:.3f}")
    return _last_lines(matches, stored_time(run.started_at) - _FIRST_WORDS, lines)


def _last_lines(matches: list[str], since: float, lines: int | None) -> list[str]:
    if lines == 0:
        return [*matches, "--lines=0"]
    start = f"--since=@{max(round(since, 3), 0)}"
    # Before systemd 254, --lines counts forwards from --since, unless the order is reversed.
    if lines:
        for entry in journalctl.entries([*matches, start, "--reverse", f"--lines={lines}"]):
            start = f"--cursor={entry.cursor}"
    return [*matches, start, "--lines=all"]
