"""`SuccessExitStatus=`, as systemd reads it. Pure."""

import re
import signal
from collections.abc import Iterable

SETTING = "SuccessExitStatus"

# As `systemd-analyze exit-status` lists them, less those for systemd's own failures.
_FROM_0 = (
    "SUCCESS FAILURE INVALIDARGUMENT NOTIMPLEMENTED NOPERMISSION NOTINSTALLED NOTCONFIGURED "
    "NOTRUNNING"
)
_FROM_64 = (
    "USAGE DATAERR NOINPUT NOUSER NOHOST UNAVAILABLE SOFTWARE OSERR OSFILE CANTCREAT IOERR "
    "TEMPFAIL PROTOCOL NOPERM CONFIG"
)
_NAMES = {
    name: code
    for first, names in ((0, _FROM_0), (64, _FROM_64))
    for code, name in enumerate(names.split(), first)
}


def success_words(service: Iterable[tuple[str, str]]) -> list[str]:
    """Return the words of the setting in a service table. An empty value drops those before it."""
    words: list[str] = []
    for name, value in service:
        if name == SETTING:
            words = words + value.split() if value else []
    return words


def code_of(word: str) -> int | None:
    """Return the exit code that a word names, negative for a signal, or None if it names none."""
    if re.fullmatch("[0-9]{1,3}", word):
        return int(word) if int(word) <= 255 else None
    if number := signal.Signals.__members__.get("SIG" + word.removeprefix("SIG")):
        return -number
    return _NAMES.get(word)


def success_codes(service: Iterable[tuple[str, str]]) -> set[int]:
    """Return the exit codes that a service table counts as a success."""
    return {code for code in map(code_of, success_words(service)) if code is not None}
