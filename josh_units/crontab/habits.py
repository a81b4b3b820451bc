"""Things that commands do for cron's sake, and that mean something else under systemd."""

import re
from collections.abc import Iterator

from josh_units.crontab import shell
from josh_units.crontab.notes import Remark

_SYSTEMD_MARK = "/run/systemd/system"
_SYSTEMD_TEST = re.compile(
    rf"(?P<negations>(?:! (?:test |\[\[? )?)*)-[de] {_SYSTEMD_MARK}/?(?= )[^;&|]*+"
    r"(?P<operator>&&|\|\||; then) (?P<rest>.*)"
)
_DOES_NOTHING = re.compile(r"(\{ )?(exit( [0-9]+)?|true|:)( ;|$)")


def in_foreground(command: str) -> tuple[str, list[Remark]]:
    """Return the command without a trailing `&`, and remarks on what it leaves running.

    With that `&`, the run would succeed however the job ended.
    """
    tokens = shell.tokens(command)
    ampersands = [token for token in tokens if token.is_operator and token.text == "&"]
    cause = "what is in the background cannot fail the run, and is ended before the next tick"
    if ampersands and ampersands[-1] is tokens[-1] and len(command) <= shell.MAX_READ:
        before, after = command[: tokens[-1].start], command[tokens[-1].start + 1 :]
        if len(ampersands) == 1:
            remark = Remark("background", f"the trailing & is dropped, since {cause}")
            return (before.rstrip(" \t") + after), [remark]
        remark = Remark("background", f"wait is added after the trailing &, since {cause}")
        return f"{before}& wait{after}", [remark]
    words = {_basename(token.text) for token in tokens}
    if words & {"setsid", "screen", "tmux", "daemonize"} or (ampersands and "wait" not in words):
        message = f"it may leave a process behind, and {cause}; keep it in the foreground"
        return command, [Remark("background", message)]
    return command, []


def remarks_on(command: str) -> Iterator[Remark]:
    words = [token.text for token in shell.tokens(command)]
    if _idles_under_systemd(" ".join(words)):
        yield Remark(
            "idle-under-systemd",
            f"imported paused, since it does nothing when {_SYSTEMD_MARK} exists: it would "
            "succeed while idle, or without that test double its package's own timer",
        )
    elif _SYSTEMD_MARK in command:
        yield Remark("systemd-test", f"it looks at {_SYSTEMD_MARK}; check that it does any work")
    if "flock" in map(_basename, words):
        yield Remark(
            "flock",
            "it keeps its own flock, though runs no longer overlap, and a flock that gives up "
            "counts as a failed run; remove it unless another job shares that lock",
        )
    yield from remarks_on_typography(command)


def remarks_on_redirection(command: str, shell_path: str) -> Iterator[Remark]:
    if _basename(shell_path) in ("sh", "dash") and shell.has_bash_redirection(command):
        yield Remark(
            "redirection",
            "under Debian's /bin/sh, &> and &>> put the job in the background and redirect "
            "nothing, so the run succeeds even if the job fails; write >FILE 2>&1 or >>FILE 2>&1",
        )


def remarks_on_typography(text: str) -> Iterator[Remark]:
    """Point out pasted quotes, spaces and dashes. They are kept, since they may be meant."""
    for pattern, what in (
        ("(^|[ =])[\u2018-\u201f]", "curly quotes, which do not quote"),
        ("[\u00a0\u2007\u202f]", "a no-break space, which does not separate words"),
        (" [\u2010-\u2015\u2212]+[A-Za-z]", "a typographic dash, which starts no option"),
    ):
        if re.search(pattern, text):
            yield Remark("typography", f"it has {what}; retype it if it was pasted")


def _idles_under_systemd(spaced_words: str) -> bool:
    if not (test := _SYSTEMD_TEST.search(spaced_words)):
        return False
    is_true = test["negations"].count("!") % 2 == 0
    if is_true == (test["operator"] != "||"):  # what follows the test is run
        return _DOES_NOTHING.match(test["rest"]) is not None
    return test["operator"] == "||" or not re.search("; (else|elif) ", f"; {test['rest']}")


def _basename(word: str) -> str:
    return word.rpartition("/")[2]
