"""What can be seen in a job's command: cron's `%`, and habits.

A habit is something that a command does for cron's sake, and that means something else under
systemd.
"""

import re
from collections.abc import Iterator

from josh_units.importer.notes import Remark
from josh_units.shell.checks import LOOPS, is_question
from josh_units.shell.grammar import Block, Command, Statement, commands_in, parse, statements_in

_COMMAND = re.compile(r"(?:[^\\%]|\\.?)*")

# Cron runs no longer command, so no more is worth a look.
MAX_READ = 1000

_ANACRON = "/usr/sbin/anacron"
_SYSTEMD_MARK = "/run/systemd/system"
_SYSTEMD_TEST = re.compile(
    rf"(?P<negations>(?:! (?:test |\[\[? )?)*)-[de] {_SYSTEMD_MARK}/?(?= )[^;&|]*+"
    r"(?P<operator>&&|\|\||; then) (?P<rest>.*)"
)
_DETACHERS = {"setsid", "screen", "tmux", "daemonize"}
_PREPARATIONS = ("", ".", "source", "export", "set", "umask", "ulimit", "sleep", "echo", "date")
_DOES_NOTHING = re.compile(r"(\{ )?(exit( [0-9]+)?|true|:)( ;|$)")


def split_input(text: str, *, is_cronies: bool = False) -> tuple[str, str | None]:
    """Return the command as the shell gets it, and its input if there is a bare `%`.

    Debian's cron makes one backslash of two, and cronie leaves them.
    """
    found = _COMMAND.match(text)
    end = found.end() if found else 0
    escapes = {r"\%": "%"} if is_cronies else {r"\%": "%", "\\\\": "\\"}
    command = re.sub(r"\\.", lambda pair: escapes.get(pair[0], pair[0]), text[:end])
    if end < len(text):
        return command, _input(text[end + 1 :])
    trimmed = command.rstrip(" \t")
    return (command if trimmed.endswith("\\") else trimmed), None


def _input(text: str) -> str:
    r"""Unlike in the command, `\\` stays two, and its second backslash still escapes a `%`."""
    lines = re.sub(r"\\?%", lambda match: "\n" if match[0] == "%" else "%", text)
    # Cron adds a newline after the last character that is no backslash, unless that is one.
    return lines + "\n" if lines.rstrip("\\")[-1:] not in ("", "\n") else lines


def words_of(command: str) -> list[str]:
    """Return its words without their quotes. Comments and redirections are left out."""
    script = parse(command, is_bash=True)
    if script.unknown_at is not None:
        return _unquoted(command).split()
    return [_unquoted(word) for call in commands_in(script.body) for word in call.words]


def _unquoted(text: str) -> str:
    return re.sub(r"""["'\\]""", "", text)


def _body(command: str, *, is_bash: bool = True) -> Block:
    return parse(command[:MAX_READ], is_bash=is_bash).body


def _ampersands(body: Block) -> list[int]:
    return [
        statement.ampersand_at
        for statement in statements_in(body)
        if statement.ampersand_at is not None
    ]


def without_trailing_ampersand(command: str) -> tuple[str, list[Remark]]:
    """Put a job in the foreground that is wholly in the background, and say so."""
    body = _body(command)
    at = body.statements[-1].ampersand_at if body.statements else None
    if len(command) > MAX_READ or at is None or _ampersands(body) != [at]:
        return command, []
    remark = Remark("background", "the trailing & is dropped, since the run waits for the job")
    return command[:at].rstrip(" \t") + command[at + 1 :], [remark]


def remarks_on_flow(command: str) -> Iterator[Remark]:
    """Point out what the run will wait for, and what its status will not show."""
    body, words = _body(command), set(map(_basename, words_of(command[:MAX_READ])))
    if words & _DETACHERS or (_ampersands(body) and "wait" not in words):
        yield Remark(
            "background",
            "the run waits for what it leaves in the background, and fails if that is still there "
            "at the next tick; to keep a server running, give it a systemd service of its own",
        )
    code = parse(command[:MAX_READ], is_bash=True).code
    checks_status = "$?" in code or re.search(r"\bset -[a-z]*e", code)
    if any(map(_handles_failure, body.statements)) and not re.search(
        r"\b(exit [1-9$]|false\b)", code
    ):
        yield Remark(
            "hidden-failure",
            "after || a failure of the job shows as ok; remove that part, since a failure now "
            "raises an alert, or write job || { handler; exit 1; }",
        )
    elif not checks_status and any(map(_loses_failed_pass, commands_in(body))):
        yield Remark(
            "hidden-failure",
            "only the last pass of a loop decides the run, so a failure in an earlier one shows "
            "as ok; write job || exit 1 in the loop",
        )
    elif not checks_status and any(map(_is_work, body.statements[:-1])):
        yield Remark(
            "hidden-failure",
            "only the last command decides the run, so a failure before a ; shows as ok; "
            "write && in its place",
        )


def _loses_failed_pass(command: Command) -> bool:
    bodies = [node for node in command.blocks if not (node.is_condition or node.substituted_by)]
    return command.program in LOOPS and any(
        _is_work(node) and not _handles_failure(node) for body in bodies for node in body.statements
    )


def _handles_failure(statement: Statement) -> bool:
    return any(
        pipeline.operator == "||" and not is_question(pipeline) for pipeline in statement.pipelines
    )


def _is_work(statement: Statement) -> bool:
    last = statement.pipelines[-1]
    is_work = not is_question(last) and last.commands[-1].program not in _PREPARATIONS
    return is_work and statement.ampersand_at is None


def remarks_on(command: str) -> Iterator[Remark]:
    """Yield remarks on a command's tests for systemd or anacron, its flock and odd characters."""
    code = _unquoted(parse(command[:MAX_READ], is_bash=True).code)
    code = re.sub(r"[0-9&]?>[>&]?\s*[^\s;&|()]*", "", code)  # where output goes does not matter
    if _idles_under_systemd(" ".join(re.sub(r"&&|\|\||[;()]", r" \g<0> ", code).split())):
        yield Remark(
            "idle-under-systemd",
            f"imported paused, since it does nothing when {_SYSTEMD_MARK} exists: it would "
            "succeed while idle, or without that test double its package's own timer",
        )
    elif _SYSTEMD_MARK in command:
        yield Remark("systemd-test", f"it looks at {_SYSTEMD_MARK}; check that it does any work")
    if _ANACRON in command:
        yield Remark(
            "anacron",
            f"it looks at {_ANACRON}, and may succeed with no work done while that is installed; "
            "if so, delete this source and import /etc/anacrontab",
        )
    if "flock" in map(_basename, words_of(command[:MAX_READ])):
        yield Remark(
            "flock",
            "it keeps its own flock, though runs no longer overlap, and a flock that gives up "
            "counts as a failed run; remove it unless another job shares that lock",
        )
    yield from remarks_on_typography(command)


def remarks_on_redirection(command: str, shell_path: str) -> Iterator[Remark]:
    """Yield a remark if the command uses `&>` under a shell that lacks it."""
    ampersands = _ampersands(_body(command, is_bash=False))
    if _basename(shell_path) in ("sh", "dash") and any(
        command.startswith("&>", at) for at in ampersands
    ):
        yield Remark(
            "redirection",
            "under Debian's /bin/sh, &> and &>> put the job in the background and redirect "
            "nothing, as under cron; write >FILE 2>&1 or >>FILE 2>&1",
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
