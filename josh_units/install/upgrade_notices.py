"""Naming the sources that an earlier version installed, and that now behave differently."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from josh_units.errors import BadInput
from josh_units.host import disks
from josh_units.host.env_file import SET_BY_SYSTEMD, read_env_file
from josh_units.host.scope import Scope
from josh_units.install import preflight
from josh_units.model.paths import ACCOUNT, OPERATORS, WORK_DIR
from josh_units.model.source import Installed, Source, Syntax
from josh_units.shell.scripts import interpreter_of, shell_text

_STEPS = "See the upgrade steps in /usr/share/doc/josh-units/changelog.gz."


def notices(scope: Scope, before: Iterable[Installed]) -> list[str]:
    """Return a warning for each change in behaviour, with the sources that it affects."""
    affected: dict[str, list[str]] = defaultdict(list)
    for installed in before:
        changes = [*_changes(scope, installed.source)] if installed.format == 1 else []
        changes += _changes_in_strings(installed.source) if installed.minor_format < 1 else ()
        for change in changes:
            affected[change].append(installed.source.name)
    lines = [f"{change}: {', '.join(names)}" for change, names in affected.items()]
    return (
        [*lines, f"the sources above behave differently in this version. {_STEPS}"] if lines else []
    )


def _changes_in_strings(source: Source) -> Iterator[str]:
    """Until 0.4, a string had the `echo` and the aliases of /bin/sh."""
    if not isinstance(source.command, str) or source.preset == "cron" or source.pipefail:
        return
    text = (shell_text(source.command) or "").replace("\\\n", "")
    if re.search(r"\becho\b", text) and "\\" in text:
        yield "echo now prints a backslash as it is, so write printf or echo -e for \\n and \\t"
    if re.search(r"\balias\s", text):
        yield "an alias is no longer expanded, so write a function"


def _changes(scope: Scope, source: Source) -> Iterator[str]:
    text = shell_text(source.command) or ""
    if isinstance(source.command, str) and interpreter_of(source.command):
        yield "the #! line now chooses the interpreter"
    elif source.preset == "cron" and "|" in text.replace("||", "") and source.pipefail is not False:
        yield "a failed pipe now fails the run"
    elif isinstance(source.command, str) and source.preset != "cron":
        yield "the command now runs under bash, and stops at its first failure"
    if source.wait_for_children != 0 and (
        source.wait_for_children != "next-tick" or re.search(r"(?<![&>|])&(?!&)|setsid|nohup", text)
    ):
        yield "a background process that fails or must be killed now fails the run"
    if not source.command:
        yield "a forgotten return, an uncaught exception or a state that JSON changes now fails"
    if source.max_failed_items and not source.command:
        yield "a failed reference now stays new until a run has succeeded"
    if source.min_records and source.retry:
        yield "records that a retry loads again no longer count twice towards min_records"
    if source.sandbox:
        yield "/tmp and /var/tmp are now the host's, and TMPDIR is private"
    if source.sandbox and source.user != ACCOUNT:
        yield "the cache moves to XDG_CACHE_HOME if the home is read-only"
    if scope.is_sandboxed(source) and any(map(disks.absent_disk, source.chosen_paths)):
        yield "runs now fail until the disk of a writable path is mounted"
    if scope.has_accounts:
        yield from _changes_in_rights(source)
    if source.env_file:
        yield from _changes_in_env_file(source, source.env_file, scope)
        yield "secrets are now masked by their names and looks, and not by their length"


def _changes_in_rights(source: Source) -> Iterator[str]:
    for error in preflight.objections(source):
        yield f"{error} Until then, runs fail"
    if source.user == "root":
        return
    words = [source.command] if isinstance(source.command, str) else source.command
    text = " ".join([*words, *dict(source.environment).values()])
    if re.search(r"\bjosh-units +[a-z]", text):
        yield "a job can no longer call josh-units, unless you make it an operator"
    named = set(re.findall(rf"(?:{WORK_DIR}|\.\.)/([\w.-]+)", text))
    if (
        source.sandbox
        and source.own_group
        and named - {source.name, *source.after, *source.depends_on}
    ):
        yield "another source's folder is now hidden, unless after or depends_on names it"
    for path in (*source.chosen_paths, source.program):
        if shared := preflight.shared_with_operators(path, source.user):
            yield f"{shared} is for the group {OPERATORS}, which jobs are no longer in"
            break


def _changes_in_env_file(source: Source, path: str, scope: Scope) -> Iterator[str]:
    outer = dict.fromkeys(SET_BY_SYSTEMD, "") | scope.environment_of(source)
    syntax: Syntax | None = "systemd" if source.env_syntax else None  # a named one reads as before
    try:
        old, new = read_env_file(path, "systemd", outer), read_env_file(path, syntax, outer)
    except BadInput as error:
        if os.path.exists(path):  # it is a link that root does not follow
            yield f"{error} Until then, runs fail"
        return
    changed = sorted(name for name, value in new.values.items() if old.values.get(name) != value)
    if new.error and not old.error:
        yield f"{new.error} Until then, runs fail"
    elif changed:
        yield f"env_file {path} now gives other values for {', '.join(changed)}"
