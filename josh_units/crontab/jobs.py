"""One crontab's lines to its jobs, each with the variables above it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from josh_units.crontab import anacron, cronie
from josh_units.crontab.files import File
from josh_units.crontab.forms import USER_NAME
from josh_units.crontab.lines import Entry, Line, Variable, split_user
from josh_units.crontab.machine import Machine
from josh_units.crontab.notes import Note, Remark, never_ran
from josh_units.crontab.quartz import read_quartz
from josh_units.crontab.scope import Scope
from josh_units.crontab.timing import Timing, read_quartz_timing, read_timing
from josh_units.errors import BadInput
from josh_units.schedule.parse import check_length, without_pasted_characters
from josh_units.text.wording import quoted

# The program that ran a file. "cronie" stands for the BSDs' crons too.
Origin = Literal["debian", "cronie", "anacron"]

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
    remarks: tuple[Remark, ...] = ()


@dataclass
class Crontab:
    file: File
    owner: str | None  # None if each line names its user
    machine: Machine
    origin: Origin = "debian"
    jobs: list[Job] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)
    bad_lines: list[tuple[int, str]] = field(default_factory=list)
    flaw: str | None = None  # why cron ran none of it

    def read(self, lines: Sequence[Line]) -> None:
        self._find_origin(lines)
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
        if self.origin == "debian":
            self.flaw = self.file.flaw or self._flaw_in_text(lines)
        elif self.origin == "cronie" and self.file.is_leftover:
            self.flaw = "it ignores a backup that a package or an editor left in cron.d"

    def _find_origin(self, lines: Sequence[Line]) -> None:
        """Take the file for cronie's if it has cronie's forms, unless Debian's cron reads it."""
        if self.origin != "debian" or (self.file.is_in_place and not self.machine.has_cronie):
            return
        for entry in (line for line in lines if isinstance(line, Entry)):
            if self.file.is_in_place or self._is_cronies(entry):
                self.origin = "cronie"
                message = (
                    "this file is taken for cronie's or a BSD cron's, and its jobs are imported "
                    "as they ran there; Debian's cron reads no ~, -n, -q or leading -"
                )
                self._note(entry.number, Remark("cronie", message))
                return

    def _is_cronies(self, entry: Entry) -> bool:
        flags, _ = cronie.split_flags(self._user_and_command(entry.rest)[1])
        is_unlogged = re.match("-[0-9*~@]", entry.schedule)
        return bool(flags or is_unlogged or cronie.has_random_field(entry.schedule))

    def _user_and_command(self, rest: str) -> tuple[str, str]:
        return (self.owner, rest) if self.owner else split_user(rest)

    def _add(self, entry: Entry, scope: Scope) -> None:
        try:
            check_length(entry.schedule)
        except BadInput as error:
            raise error.within(f"line {entry.number}") from None
        try:
            job = self._job(entry, scope)
        except BadInput as error:
            self._leave_out(entry.number, str(error).rstrip("."))
            return
        if job is None:
            message = "left out: @reboot is no schedule; keep it in cron, or write a plain service"
            self._note(entry.number, Remark("reboot", message))
            return
        user, text = job.user, job.text
        if not USER_NAME.fullmatch(user) or not text.strip():
            cause = f"a unit cannot name the user {quoted(user)}" if text.strip() else "no command"
            self._note(entry.number, Remark("left-out", f"left out: {cause}"))
            return
        if job.timing.refusal and self.origin == "cronie":  # which skips only that line
            job = replace(job, remarks=(*job.remarks, never_ran(job.timing.refusal)))
        elif job.timing.refusal:
            self._refused_by_cron(entry.number, job.timing.refusal)
        elif len(text.encode()) > _CRON_MAX_COMMAND_BYTES and self.origin == "debian":
            self._refused_by_cron(
                entry.number, f"the command is over {_CRON_MAX_COMMAND_BYTES} bytes"
            )
        self.jobs.append(job)

    def _job(self, entry: Entry, scope: Scope) -> Job | None:
        """Read an entry, which gives no job if it is for @reboot."""
        if self.origin == "anacron":
            timing = anacron.read_period(entry, scope.variables)
            return Job(entry, timing, *self._user_and_command(entry.rest), scope)
        quartz = read_quartz(f"{entry.schedule} {entry.rest}")
        user, command = self._user_and_command(quartz.rest if quartz else entry.rest)
        flags, text = cronie.split_flags(command)
        if entry.schedule.lower().removeprefix("-") == "@reboot":
            self._check(user, text)
            return None
        if quartz:
            timing = read_quartz_timing(quartz.schedule, entry.schedule, names_user=not self.owner)
        else:
            timing = self._timing(entry.schedule, f"{user} {text.rstrip()}")
        self._check(user, text)
        remarks = [quartz.remark] if quartz else []
        if flags and self.origin == "debian":
            remarks.append(never_ran(f"Debian's cron knows no {quoted(flags)} before a command"))
        elif flags:
            message = f"{quoted(flags)} is dropped; output goes to the journal, and failures alert"
            remarks.append(Remark("cronie", message))
        return Job(entry, timing, user, text, scope, tuple(remarks))

    def _timing(self, written: str, job: str) -> Timing:
        plain = without_pasted_characters(written)
        schedule = plain.removeprefix("-")
        is_random = cronie.has_random_field(schedule)
        if self.origin == "debian" and not re.search("^-[0-9*~@]|(^|[ ,])~", plain):
            return read_timing(written)  # Debian's cron reads 0~30 as 0
        if is_random:
            schedule = cronie.with_values_picked(schedule, job)
        timing = read_timing(schedule)
        if self.origin == "debian":
            return replace(timing, refusal=f"only cronie reads {quoted(plain)}")
        if is_random:
            message = f"cronie picked values for {quoted(plain)}; here it is {quoted(schedule)}"
            return replace(timing, remarks=(*timing.remarks, Remark("cronie", message)))
        return timing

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
