"""Cron's `%`, which ends the command and begins its input. Cron knows nothing of quotes."""

import re

_COMMAND = re.compile(r"(?:[^\\%]|\\.?)*")


def split_input(text: str) -> tuple[str, str | None]:
    """The command as the shell gets it, and its input if there is a bare `%`."""
    found = _COMMAND.match(text)
    end = found.end() if found else 0
    command = re.sub(r"\\([\\%])", r"\1", text[:end])
    if end < len(text):
        return command, _input(text[end + 1 :])
    trimmed = command.rstrip(" \t")
    return (command if trimmed.endswith("\\") else trimmed), None


def _input(text: str) -> str:
    r"""Unlike in the command, `\\` stays two, and its second backslash still escapes a `%`."""
    lines = re.sub(r"\\?%", lambda match: "\n" if match[0] == "%" else "%", text)
    # Cron adds a newline after the last character that is no backslash, unless that is one.
    return lines + "\n" if lines.rstrip("\\")[-1:] not in ("", "\n") else lines
