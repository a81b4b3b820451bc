"""Adding to a script the checks that the shell's own options cannot make.

`errexit` passes over a failure on the left of `&&`, in the background and in a substitution, and
`pipefail` fails a part whose reader has left. Debian 12's /bin/sh has no `pipefail` at all. So each
such place gets a call of a function in `checks.sh`. No line is added, so line numbers stay true.

The lists of names in this module are frozen: a script that they misjudge says what it means.
"""

import re
from collections.abc import Iterator
from itertools import zip_longest
from typing import NamedTuple

from josh_units.shell.grammar import (
    Block,
    Command,
    Pipeline,
    Script,
    Statement,
    commands_in,
    line_at,
    parse,
)

# The patterns are compiled at their first use, since a fire pays for each and needs few.

# Their exit status is an answer: on the left of && a "no" is not a failure.
_QUESTIONS = (
    r"(?s)(\[\[?|\(\(|test|[efz]?grep|rg|pgrep|pidof|cmp|diff|which|type|hash|getent|read|let"
    r"|mountpoint|findmnt|command -[vV]|kill -0|systemctl( -\S+)* is-\S+"
    r"|(is|has|can|should|needs)_\w+)( .*)?"
)
# With status 1 they have done their work, and have found nothing or a difference.
_FILTERS = ("grep", "egrep", "fgrep", "zgrep", "rg", "pgrep", "diff")
# SIGPIPE, and the codes of programs that ignore it: most of them, curl, Python and xargs.
_AFTER_FAILED_WRITE = (141, 1, 23, 120, 125)
_STOPPED_CODES = (129, 130, 141, 143)  # by HUP, INT, PIPE or TERM
_KILLED = 137
_READS_STATUS = (
    r"((local|export|if|case|test|\[\[?|\(\()\s[^\n;&|]*|\w+=[^\s;&|]*)\$\{?(\?|PIPESTATUS)"
)
_PASSES_STATUS_ON = r"(exit|return)[ \t]*($|[\n;)])|[^\n;&|]*\$\?"
_MANAGES_ITS_JOBS = (
    r"\$\{?!|(^|[\n;&|(`])[ \t]*jobs(?![\w/.=-])|\b(kill|wait)\b[^\n;]{0,80}(%|\s-n\b)"
)
# A subshell around one of these would hide from the runner that it is an agent.
_STARTS_AGENT = (
    r"\b(Xvfb|ssh-agent|gpg-agent|dbus-daemon|pulseaudio)\b|ssh\b.{0,500} -[a-zA-Z]*[NW]"
)
# Commands whose status 1 is a part of their result, such as a count of 0.
_GIVES_RESULT = r"(expr|read|[efz]?grep( -\S+)* -[a-zA-Z]*[cv])\b|(let|\(\()[^\n]*(\+\+|--|[-+]=)"
_WRITES_FILE = r"[^>2]>>?[ \t]*+(?!/dev/null)[^>&]"
_STOPS_READING = (
    r"head\b|sed\b.*[\d/ ;{][qQ]\b|[efz]?grep\b.* (-\w*m|--max-count)|[gm]?awk\b.*\bexit\b"
)
_ONE_VARIABLE = r'"?\$(\w+|\{\w+(:?[-=]\w*)?\})"?'
LOOPS = ("for", "while", "until")


class Edit(NamedTuple):
    """A text to insert into a script, in place of some of its characters or of none."""

    at: int
    text: str
    replaces: int = 0  # so many characters


class Checks(NamedTuple):
    """Which checks a script gets."""

    is_bash: bool
    stops: bool  # at a failure; otherwise the flow stays as it is, and a failure is noted
    of_pipes: bool
    filters_may_find_nothing: bool
    ok_codes: tuple[int, ...]


def with_checks(script: str, checks: Checks) -> str:
    """Return the script with its checks. One that cannot be parsed is left as it is."""
    if (len(script) - len(script.rstrip("\\"))) % 2:
        script += "\\"  # a last backslash stands for itself, and must not escape what we add
    editor = _Editor(parse(script, is_bash=checks.is_bash), checks)
    pieces, done = [], 0
    # Edits come outside in, so a stable sort keeps those at one place nested.
    for edit in sorted(editor.edits(), key=lambda edit: edit.at):
        pieces += [script[done : edit.at], edit.text]
        done = edit.at + edit.replaces
    return "".join(pieces) + script[done:]


class _Place(NamedTuple):
    """What the text around a statement says of it."""

    is_tested: bool = False  # the script looks at how it ends
    is_excused: bool = False  # by `|| true`
    is_status_used: bool = True  # its status is passed on, as the whole script's or to an `&&`
    is_captured: bool = False  # its output is substituted into a word
    bare_command: Command | None = None  # which `$!` must name, so that nothing may enclose it


class _Editor:
    def __init__(self, script: Script, checks: Checks) -> None:
        self._body, self._script, self._checks = script.body, script.code, checks
        self._manages_its_jobs = bool(re.search(_MANAGES_ITS_JOBS, script.code))
        self._functions: list[Command] = []
        self._asking_functions: set[str] = set()
        self._checked_programs: set[str] = set()

    def edits(self) -> Iterator[Edit]:
        calls = [command.call for command in commands_in(self._body)]
        if self._checks.stops and any(call[:1] == ["trap"] and "ERR" in call for call in calls):
            # The script's own trap replaces ours, and would run again in each subshell that we add.
            yield Edit(0, "set +o errtrace; ")
        yield from self._block(self._body, _Place())
        last = self._body.statements[-1:]
        if self._checks.stops and last and last[0].ampersand_at is None:
            yield Edit(last[0].end, "; exit")  # or the ERR trap runs for the `eval` around it
        if any(re.match(r"(export|declare|typeset) -\w*f", " ".join(call)) for call in calls):
            return  # the functions go to another shell, which lacks ours
        while self._functions:  # last, since the calls tell whether a function's status counts
            function = self._functions.pop()
            for block in function.blocks:
                is_status_used = function.words[1] in self._checked_programs
                yield from self._block(block, _Place(is_status_used=is_status_used))

    def _block(self, block: Block, outer: _Place) -> Iterator[Edit]:
        outer = outer._replace(
            is_tested=outer.is_tested or block.is_condition,
            is_captured=outer.is_captured or bool(block.substituted_by),
        )
        previous = None
        for statement, following in zip_longest(block.statements, block.statements[1:]):
            place = outer
            if following:
                is_status_used = bool(self._at_start(following, _PASSES_STATUS_ON))
                place = outer._replace(is_status_used=is_status_used)
            if statement.ampersand_at is not None:
                yield from self._in_background(statement, statement.ampersand_at, place)
            elif following and (reading := self._at_start(following, _READS_STATUS)):
                yield from self._with_status_read(statement, place, reading[0])
            elif (
                previous and not place.is_status_used and _reaps_what_is_killed(previous, statement)
            ):
                yield Edit(statement.end, " || :" if self._checks.stops else "")
            else:
                yield from self._statement(statement, place, ends_block=not following)
            previous = statement

    def _with_status_read(
        self, statement: Statement, place: _Place, reading: str
    ) -> Iterator[Edit]:
        """Let a script go on that asks for the status itself, as in `job; status=$?`."""
        is_spared = self._checks.stops
        # Either form keeps errexit away. The first keeps PIPESTATUS too, and the second `$?`.
        is_of_parts = reading.endswith("PIPESTATUS") and len(statement.pipelines) == 1
        yield Edit(statement.start, "! " if is_spared and is_of_parts else "")
        yield from self._statement(statement, place._replace(is_tested=True))
        yield Edit(statement.end, " && :" if is_spared and not is_of_parts else "")

    def _in_background(
        self, statement: Statement, ampersand_at: int, place: _Place
    ) -> Iterator[Edit]:
        """Note its failure, which the shell keeps to itself even in a bare `wait`."""
        last, place = statement.pipelines[-1].commands[-1], place._replace(is_status_used=False)
        # A subshell around it would be what `$!` names.
        if self._manages_its_jobs or re.search(_STARTS_AGENT, " ".join(last.words)):
            yield from self._statement(statement, place._replace(bare_command=last))
            excused = _words((*_STOPPED_CODES, _KILLED))
        else:
            watch = self._watch("background", last, (*_STOPPED_CODES, *self._ok_codes(last)))
            yield Edit(statement.start, f" ( {watch}")
            yield from self._statement(statement, place, ends_block=True)
            yield Edit(statement.end, " & _josh_await )")
            excused = "-"
        if self._checks.stops:
            yield Edit(ampersand_at, f"& {_quietly(f'_josh_started {excused}')}; ", len("&"))

    def _statement(
        self, statement: Statement, place: _Place, *, ends_block: bool = False
    ) -> Iterator[Edit]:
        pipelines, closings = statement.pipelines, []
        last_or = max((n for n, item in enumerate(pipelines) if item.operator == "||"), default=-1)
        is_excused = last_or >= 0 and _is_true(pipelines[-1])
        is_condition = _only_steers(pipelines[-1])
        # A "no" would become the status of the loop, subshell or function around it.
        drops_no = ends_block and not (place.is_status_used or self._is_question(pipelines[-1]))
        for number, pipeline in enumerate(pipelines):
            is_asked = bool(pipeline.operator) and (is_condition or self._is_question(pipeline))
            inner = place._replace(
                is_tested=place.is_tested or number <= last_or or is_asked,
                is_excused=place.is_excused or is_excused,
                is_status_used=place.is_status_used or bool(pipeline.operator),
            )
            opening = operator = ""
            if pipeline.operator == "&&" and last_or < 0 and not place.is_tested:
                if is_asked and drops_no and not is_condition:
                    opening, operator = "if ", "; then "
                    closings.append("; fi")
                elif not is_asked:
                    opening, operator, closing = self._around_and(pipeline, drops_no)
                    closings.append(closing)
            yield Edit(pipeline.start, opening)
            yield from self._pipeline(pipeline, inner)
            if operator:
                yield Edit(pipeline.operator_at, operator, len("&&"))
        yield Edit(statement.end, "".join(reversed(closings)))

    def _around_and(self, left: Pipeline, drops_no: bool) -> tuple[str, str, str]:
        """Return the text before the left of an `&&`, in place of the `&&`, and after its right."""
        last = left.commands[-1]
        opening = operator = closing = ""
        if self._checks.stops:
            # As a command of its own, it is subject to errexit, and so is all within it. But a
            # file that is sourced was not written for errexit, so only its status counts.
            spared = "&& :" if last.program in (".", "source") else ""
            opening, operator = "{ ", f"{spared}; case $? in (0) "
            closing = f" ;; (*) _josh_fail {_name(last)} ;; esac; }}"
        if len(left.commands) == 1 and re.fullmatch(_ONE_VARIABLE, word := self._text(last)):
            # Only its value tells whether it is an answer or a program.
            opening = f"case {word} in (false) {':' if drops_no else '! :'} ;; (*) {opening}"
            closing += " ;; esac"
        return opening, operator, closing

    def _pipeline(self, pipeline: Pipeline, place: _Place) -> Iterator[Edit]:
        commands = pipeline.commands
        place = place._replace(is_tested=place.is_tested or pipeline.is_negated)
        for number, command in enumerate(commands):
            is_last = command is commands[-1]
            opening, closing = self._around_part(commands, number, place)
            if command.program == "coproc" and self._checks.stops:
                opening, closing = "{ ", f"; _josh_started {_words((*_STOPPED_CODES, _KILLED))}; }}"
            if is_last and self._may_answer_no(command, place):
                opening, closing = f"{{ {opening}", f"{closing} || _josh_answer; }}"
            is_status_used = place.is_status_used and (is_last or command.program not in LOOPS)
            yield Edit(command.start, opening)
            yield from self._within(command, place._replace(is_status_used=is_status_used))
            yield Edit(command.end, closing)

    def _within(self, command: Command, place: _Place) -> Iterator[Edit]:
        if command.program == "function" and command.blocks:
            self._functions.append(command)
            if self._only_asks(command.blocks[0]):
                self._asking_functions.add(command.words[1])
            return
        if place.is_status_used or place.is_tested:
            self._checked_programs.add(command.program)
        for block in command.blocks:
            # The shell drops the status of a substitution, except of an assignment's last.
            if not block.substituted_by or (block is command.blocks[-1] and not command.call):
                yield from self._block(block, place)
                continue
            if block.statements and self._checks.stops and not place.is_tested:
                yield Edit(block.statements[0].start, self._watch_substitution(block))
            yield from self._block(block, place._replace(is_status_used=False))

    def _watch_substitution(self, block: Block) -> str:
        first, *others = commands_in(block)
        if not (first.words or others) or first.program == "trap":
            return ""  # `$(<file)` and `$(trap)` work only as they are
        named = first._replace(words=[]) if others else first
        return self._watch("substitution", named, self._ok_codes(first))

    def _around_part(self, parts: list[Command], number: int, place: _Place) -> tuple[str, str]:
        """Return the text before and after a command, if it is a part of a pipe."""
        part, has_later, stops = parts[number], number < len(parts) - 1, self._checks.stops
        # In a subshell of its own, `jobs` would list nothing.
        if len(parts) == 1 or not self._checks.of_pipes or part.program == "jobs":
            return "", ""
        if _is_quiet_grep(parts[-1]):  # its answer is all that is asked of the pipe
            return ("{ ", " || :; }") if has_later and stops else ("", "")
        if place.is_excused and not stops:
            return "", ""
        linger = "_josh_linger drain" if re.match(_STOPS_READING, _call(part)) else "_josh_linger"
        lingers = f"; {_quietly(linger)}" if number else ""
        if not has_later and (stops or place.is_tested):
            return ("", "") if part is place.bare_command else ("{ ", f"{lingers}; }}")
        watch = self._watch("part" if stops else "pipe", part, self._ok_codes(part))
        # One subshell judges, and one is for the command. The space keeps `(` from becoming `((`.
        return f" ( {watch}( ", f" ){lingers} )"

    def _watch(self, kind: str, command: Command, ok: tuple[int, ...]) -> str:
        """Return what has a subshell judge its own end."""
        line = line_at(self._script, command.start)
        if_cut_off = _words(() if kind == "background" else _AFTER_FAILED_WRITE)
        call = f"_josh_watch {kind} {line} {_name(command)} {_words(ok)} {if_cut_off}"
        return f"{_quietly(call)}; "

    def _ok_codes(self, command: Command) -> tuple[int, ...]:
        found_nothing = [1] if command.program in _FILTERS else []
        if command.program == "ls" and re.search("2> ?/dev/null", self._text(command)):
            found_nothing = [2]
        may = self._checks.filters_may_find_nothing
        return (*self._checks.ok_codes, *(found_nothing if may else []))

    def _may_answer_no(self, command: Command, place: _Place) -> bool:
        """Whether its result is what the script is after, so that status 1 is no failure."""
        if (
            place.is_status_used
            or place.is_tested
            or not self._checks.stops
            or _is_quiet_grep(command)
        ):
            return False
        call = self._text(command) if command.program == "((" else _call(command)
        if re.match(_GIVES_RESULT, call):
            return True
        if command.program in _FILTERS:
            is_kept = place.is_captured or bool(re.search(_WRITES_FILE, self._text(command)))
            return is_kept and self._checks.filters_may_find_nothing
        return place.is_captured and call.startswith(("command -v", "which ", "pidof ", "type "))

    def _is_question(self, pipeline: Pipeline) -> bool:
        return pipeline.commands[-1].program in self._asking_functions or is_question(pipeline)

    def _only_asks(self, body: Block) -> bool:
        every = [pipeline for statement in body.statements for pipeline in statement.pipelines]
        work = [
            pipeline
            for pipeline in every
            if pipeline.commands[-1].program not in ("", "local", "return")
        ]
        return bool(work) and all(map(self._is_question, work))

    def _at_start(self, statement: Statement, pattern: str) -> re.Match[str] | None:
        return re.compile(pattern).match(self._script, statement.start)

    def _text(self, command: Command) -> str:
        return self._script[command.start : command.end]


def is_question(pipeline: Pipeline) -> bool:
    """Whether its exit status is an answer, as that of `test` or `grep` is, and no failure."""
    last = pipeline.commands[-1]
    # An assignment has the status of the command that is substituted into it.
    if last.program in ("{", "(", "") and last.blocks and (body := last.blocks[0].statements):
        return is_question(body[-1].pipelines[-1])
    return pipeline.is_negated or bool(re.fullmatch(_QUESTIONS, _call(last)))


def _quietly(call: str) -> str:
    """Keep a call that passes `$?` on from errexit, and from the trace of `set -x`."""
    return f"{{ {call} && :; }} 2>/dev/null"


def _words(codes: tuple[int, ...]) -> str:
    return ",".join(map(str, codes)) or "-"


def _name(command: Command) -> str:
    """Return a simple command's program as a word that needs no quotes, or else `-`."""
    is_compound = any(not block.substituted_by for block in command.blocks)
    is_plain = re.fullmatch(r"[\w.][\w.+-]*", command.program)
    return command.program if is_plain and not is_compound else "-"


def _call(command: Command) -> str:
    return " ".join([command.program, *command.call[1:]])


def _only_steers(pipeline: Pipeline) -> bool:
    """Whether it makes a condition of what is on its left, as in `fetch && break`."""
    last = pipeline.commands[-1]
    is_flag = bool(re.fullmatch(r"\w+=(0|1|true|false|yes|no)", " ".join(last.words)))
    if last.program == "{" and (body := last.blocks[0].statements):
        last = body[-1].pipelines[0].commands[0]
    return is_flag or last.program in ("break", "continue", "return", "exit")


def _reaps_what_is_killed(first: Statement, second: Statement) -> bool:
    kill, wait = (statement.pipelines[0].commands[0].call for statement in (first, second))
    is_pair = kill[:1] == ["kill"] and wait == ["wait", kill[-1]]
    return is_pair and "-0" not in kill and len(second.pipelines) == 1


def _is_true(pipeline: Pipeline) -> bool:
    last = pipeline.commands[-1]
    return last.program in ("true", ":") or last.call == ["exit", "0"]


def _is_quiet_grep(command: Command) -> bool:
    is_quiet = any(re.fullmatch(r"-(?=\w*q)\w+|--quiet|--silent", word) for word in command.call)
    return command.program.endswith("grep") and is_quiet
