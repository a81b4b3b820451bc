"""Whether a crontab's lines name their users, and whose crontab it is if they do not."""

import re
from collections.abc import Sequence
from pathlib import Path

from josh_units.crontab.lines import Entry, split_user
from josh_units.crontab.machine import Machine
from josh_units.crontab.quartz import read_quartz
from josh_units.errors import BadInput
from josh_units.text.wording import quoted

USER_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_.-]{0,31}")

_SHELL_WORDS = ("cd", "command", "eval", "exec", "export", "for", "if", "set", "source", "umask")


def is_system_path(path: Path | None) -> bool:
    return path is not None and (path.parent.name == "cron.d" or path.match("etc/crontab"))


def owner_by_path(path: Path | None) -> str | None:
    if path and (path.match("cron/crontabs/*") or path.match("spool/cron/*")):
        return path.name
    return None


def refuse_if_unclear(entries: Sequence[Entry], machine: Machine) -> None:
    """Raise if the lines might name users, in a file whose path does not tell its form."""
    words = [(entry, word) for entry in entries if (word := _possible_user(entry))]
    doubts = [(entry, word) for entry, word in words if machine.home_of(word) is not None]
    if not doubts and len(words) == len(entries):
        # It may come from a host with other users.
        doubts = [(entry, word) for entry, word in words if not machine.has_program(word)]
    if doubts:
        entry, word = doubts[0]
        raise BadInput(
            f"line {entry.number}: {quoted(word)} could be a user or a command",
            "Add --system if each line names its user, or --user NAME if this is NAME's crontab.",
        )


def _possible_user(entry: Entry) -> str | None:
    quartz = read_quartz(f"{entry.schedule} {entry.rest}")
    word, command = split_user(quartz.rest if quartz else entry.rest)
    could_be_command = command and (command[0] not in "-&|;<>%#" or re.match("-[nq] /", command))
    is_possible = could_be_command and USER_NAME.fullmatch(word) and word not in _SHELL_WORDS
    return word if is_possible else None
