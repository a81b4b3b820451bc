"""One crontab's lines to its jobs, each with the variables above it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from josh_units.crontab.files import File
from josh_units.crontab.forms import USER_NAME
from josh_units.crontab.lines import Entry, Line, Variable, split_user
from josh_units.crontab.machine import Machine
from josh_units.crontab.notes import Note, Remark
from josh_units.crontab.scope import Scope
from josh_units.crontab.timing import Timing, read_timing
from josh_units.errors import BadInput
from josh_units.schedule.parse import check_length
from josh_units.text.wording import quoted

MAX_VARIABLES = 1000
MAX_BAD_LINES = 100

# Cron's own limits. It allows three more lines than it says, for the header of crontab(1).
_CRON_MAX_COMMAND_BYTES = 998
_CRON_MAX_LINES = 10_003


@dataclass(frozen=True)
class Job:
    entry: Entry
    timing: Timing
    user: str
    text: str  # the command, still with cron's escapes and its input
    scope: Scope


@dataclass
class Crontab:
    file: File
    owner: str | None  # None if each line names its user
    machine: Machine
    jobs: list[Job] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)
    bad_lines: list[tuple[int, str]] = field(default_factory=list)
    flaw: str | None = None  # why cron ran none of it

    def read(self, lines: Sequence[Line]) -> None:
        scope = Scope()
        for line in lines:
            if isinstance(line, Variable):
                self._note(line.number, *scope.assign(line))
            elif isinstance(line, Entry):
                self._add(line, replace(scope))
            else:
                self._leave_out(line.number, line.cause)
            if len(scope.variables) > MAX_VARIABLES:
                message = f"it sets more than {MAX_VARIABLES:,} variables"
                raise BadInput(message, "Move them to a file that the jobs read.")
        self.flaw = self.file.flaw or self._flaw_in_text(lines)

    def _add(self, entry: Entry, scope: Scope) -> None:
        try:
            check_length(entry.schedule)
        except BadInput as error:
            raise error.within(f"line {entry.number}") from None
        user, text = (self.owner, entry.rest) if self.owner else split_user(entry.rest)
        try:
            timing = None if entry.schedule.lower() == "@reboot" else read_timing(entry.schedule)
            self._check(user, text)
        except BadInput as error:
            self._leave_out(entry.number, str(error).rstrip("."))
            return
        if timing is None:
            message = "left out: @reboot is no schedule; keep it in cron, or write a plain service"
            self._note(entry.number, Remark("reboot", message))
            return
        if not USER_NAME.fullmatch(user) or not text.strip():
            cause = f"a unit cannot name the user {quoted(user)}" if text.strip() else "no command"
            self._note(entry.number, Remark("left-out", f"left out: {cause}"))
            return
        if timing.refusal:
            self._refused_by_cron(entry.number, timing.refusal)
        elif len(text.encode()) > _CRON_MAX_COMMAND_BYTES:
            self._refused_by_cron(
                entry.number, f"the command is over {_CRON_MAX_COMMAND_BYTES} bytes"
            )
        self.jobs.append(Job(entry, timing, user, text, scope))

    def _check(self, user: str, text: str) -> None:
        if (text if self.owner else user).startswith("*"):
            raise BadInput("it has a sixth time field", "Cron takes five.")
        if not self.owner and not text and not self.machine.home_of(user):
            raise BadInput("it needs both a user and a command after the five time fields")
        if self.machine.home_of(user) is None:
            if not USER_NAME.fullmatch(user):
                hint = "For a crontab whose lines name no user, add --user NAME."
                raise BadInput(f"{quoted(user)} stands where its user should", hint)
            if self.file.is_in_place:
                raise BadInput(f"there is no user {quoted(user)}")

    def _leave_out(self, number: int, cause: str) -> None:
        self._note(number, Remark("left-out", f"left out: {cause}"))
        self._refused_by_cron(number, cause)

    def _refused_by_cron(self, number: int, cause: str) -> None:
        self.bad_lines.append((number, cause))
        if len(self.bad_lines) - len(self.jobs) > MAX_BAD_LINES:
            raise self.not_a_crontab()

    def not_a_crontab(self) -> BadInput:
        number, cause = self.bad_lines[0]
        return BadInput(f"line {number}: {cause}", "Mend it, or check that this is a crontab.")

    def _flaw_in_text(self, lines: Sequence[Line]) -> str | None:
        newlines = self.file.text.count("\n")
        if self.bad_lines:
            number, cause = self.bad_lines[0]
            return f"it ignores a whole file for one bad line, here line {number} ({cause})"
        if lines and lines[-1].number > newlines:
            return "it ignores a file with no final newline"
        if newlines > _CRON_MAX_LINES:
            return "it ignores a file of more than 10,000 lines"
        return None

    def _note(self, number: int, *remarks: Remark) -> None:
        self.notes += [Note(*remark, self.file.label, number) for remark in remarks]
