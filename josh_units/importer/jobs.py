"""One crontab's lines to its jobs, each with its user and the variables above it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from josh_units.config import kinds
from josh_units.errors import BadInput
from josh_units.importer import commands, other_crons
from josh_units.importer.entries import Entry, Line, Variable, split_user
from josh_units.importer.inputs import File, Machine
from josh_units.importer.notes import LEFT_OUT, Note, Remark, never_ran
from josh_units.importer.timing import Timing, read_quartz, read_quartz_timing, read_timing
from josh_units.schedule.parse import check_length, without_pasted_characters
from josh_units.text.times import MINUTE
from josh_units.text.wording import listed, quoted

USER_NAME = re.compile(kinds.USER_NAME)

_SHELL_WORDS = ("cd", "command", "eval", "exec", "export", "for", "if", "set", "source", "umask")

_CRON_MAX_VARIABLE_BYTES = 998  # bytes of NAME=value
_NOT_DEBIANS = "though Debian's cron ignores it"

# The program that ran a file. "cronie" stands for the BSDs' crons too.
Origin = Literal["debian", "cronie", "anacron"]

MAX_VARIABLES = 1000
MAX_BAD_LINES = 100

# Cron's own limits. It allows three more lines than it says, for the header of crontab(1).
_CRON_MAX_COMMAND_BYTES = 998
_CRON_MAX_LINES = 10_003


def is_system_path(path: Path | None) -> bool:
    """Whether a crontab at this path names a user on each line."""
    return path is not None and (path.parent.name == "cron.d" or path.match("etc/crontab"))


def owner_by_path(path: Path | None) -> str | None:
    """Return the user whose crontab lies at this path in cron's spool, if it does."""
    if path and (path.match("cron/crontabs/*") or path.match("spool/cron/*")):
        return path.name
    return None


def refuse_if_unclear(entries: Sequence[Entry], machine: Machine) -> None:
    """Raise if the lines might name users, in a file whose path does not tell its form."""
    words = [(entry, word) for entry in entries if (word := _possible_user(entry))]
    ambiguous = [(entry, word) for entry, word in words if machine.home_of(word) is not None]
    if not ambiguous and len(words) == len(entries):
        # It may come from a host with other users.
        ambiguous = [(entry, word) for entry, word in words if not machine.has_program(word)]
    if ambiguous:
        entry, word = ambiguous[0]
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


@dataclass
class Environment:
    """The variables in force at a line of a crontab, and the settings that they imply."""

    variables: dict[str, str] = field(default_factory=dict)
    zone: str | None = None
    delay: int = 0
    mail_to: tuple[str, ...] | None = None

    def assign(self, variable: Variable) -> list[Remark]:
        """Set a variable for the lines below, and return remarks on it."""
        name, value = variable.name, variable.value
        try:
            kinds.ENVIRONMENT.read({name: value}, Path())
        except BadInput as error:
            return [Remark("variable", LEFT_OUT + error.message)]
        # A new dict, since the jobs above keep the old one.
        self.variables = self.variables | {name: value}
        return [*self._as_setting(name, value), *_remarks_on(variable)]

    def _as_setting(self, name: str, value: str) -> Iterator[Remark]:
        if name == "CRON_TZ":
            yield Remark("timezone", self._set_zone(value))
        elif name == "RANDOM_DELAY":
            yield Remark("delay", self._set_delay(value))
        elif name == "MAILTO":
            yield Remark("mail", self._set_addresses(value))
        elif name == "MAILFROM":
            yield Remark("mail", "MAILFROM names no sender now; set mail_from under [alerts]")
        elif name == "TZ":
            yield Remark("timezone", "TZ reaches the jobs and does not move them, as under cron")

    def _set_zone(self, value: str) -> str:
        self.zone = None
        try:
            self.zone = kinds.ZONE.read(value, Path()) if value else None
        except BadInput as error:
            return f"CRON_TZ: {error} The jobs below keep the host's zone"
        if self.zone is None:
            return "CRON_TZ is empty, so the jobs below follow the host's zone"
        return f"CRON_TZ puts the jobs below in {self.zone}, {_NOT_DEBIANS}"

    def _set_delay(self, value: str) -> str:
        if not re.fullmatch("[0-9]{1,5}", value):
            self.delay = 0
            return f"RANDOM_DELAY: {quoted(value)} is no number of minutes, so there is no delay"
        self.delay = int(value) * MINUTE
        return f"RANDOM_DELAY puts the jobs below off by up to {int(value)}m, {_NOT_DEBIANS}"

    def _set_addresses(self, value: str) -> str:
        items = [item.strip() for item in value.split(",") if item.strip()]
        self.mail_to = tuple(filter(_is_address, items))
        wrong = [quoted(item) for item in items if not _is_address(item)]
        dropped = f"; {wrong[0]} is no address, and is left out" if wrong else ""
        if self.mail_to:
            return f"MAILTO sends output and alerts to {listed(self.mail_to)}{dropped}"
        return f"MAILTO names nobody, so no output is mailed; a failure is still an alert{dropped}"


def _is_address(text: str) -> bool:
    try:
        return bool(kinds.ADDRESS.read(text, Path()))
    except BadInput:
        return False


def _remarks_on(variable: Variable) -> Iterator[Remark]:
    name, value = quoted(variable.name), variable.value
    if variable.is_bare:
        yield Remark(
            "variable",
            f"{name} is read as empty, as on Debian 13. Debian 12's cron ignores a whole file for "
            "a line with nothing after its =, so there these jobs never ran",
        )
    if len(f"{variable.name}={value}".encode()) > _CRON_MAX_VARIABLE_BYTES:
        yield Remark(
            "variable", f"{name} is kept whole; cron cut it at {_CRON_MAX_VARIABLE_BYTES} bytes"
        )
    yield from commands.remarks_on_typography(value)


@dataclass(frozen=True)
class Job:
    """An entry that can be imported, with its user, timing and variables."""

    entry: Entry
    timing: Timing
    user: str
    text: str  # the command, still with cron's escapes and its input
    scope: Environment
    remarks: tuple[Remark, ...] = ()
    is_mailed: bool = True  # its output, also when it succeeds


@dataclass
class Crontab:
    """One file's jobs, and the notes and bad lines found in reading it."""

    file: File
    owner: str | None  # None if each line names its user
    machine: Machine
    origin: Origin = "debian"
    jobs: list[Job] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)
    bad_lines: list[tuple[int, str]] = field(default_factory=list)
    flaw: str | None = None  # why cron ran none of it

    def read(self, lines: Sequence[Line]) -> None:
        """Fill `jobs`, `notes`, `bad_lines` and `flaw` from the file's lines."""
        self._find_origin(lines)
        scope = Environment()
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
        flags, _ = other_crons.split_flags(self._user_and_command(entry.rest)[1])
        is_unlogged = re.match("-[0-9*~@]", entry.schedule)
        return bool(flags or is_unlogged or other_crons.has_random_field(entry.schedule))

    def _user_and_command(self, rest: str) -> tuple[str, str]:
        return (self.owner, rest) if self.owner else split_user(rest)

    def _add(self, entry: Entry, scope: Environment) -> None:
        try:
            check_length(entry.schedule)
        except BadInput as error:
            raise error.within(f"line {entry.number}") from None
        try:
            job = self._job(entry, scope)
        except BadInput as error:
            self._leave_out(entry.number, str(error).rstrip("."))
            return
        user, text = job.user, job.text
        if not USER_NAME.fullmatch(user) or not text.strip():
            cause = f"a unit cannot name the user {quoted(user)}" if text.strip() else "no command"
            self._note(entry.number, Remark("left-out", LEFT_OUT + cause))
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

    def _job(self, entry: Entry, scope: Environment) -> Job:
        if self.origin == "anacron":
            timing = other_crons.read_period(entry, scope.variables)
            user, text = self._user_and_command(entry.rest)
            return Job(entry, timing, user, text, scope, is_mailed=scope.mail_to != ())
        quartz = read_quartz(f"{entry.schedule} {entry.rest}")
        user, command = self._user_and_command(quartz.rest if quartz else entry.rest)
        flags, text = other_crons.split_flags(command)
        if quartz:
            timing = read_quartz_timing(quartz.schedule, entry.schedule, names_user=not self.owner)
        else:
            timing = self._timing(entry.schedule, f"{user} {text.rstrip()}")
        self._check(user, text)
        remarks = [quartz.remark] if quartz else []
        if flags and self.origin == "debian":
            remarks.append(never_ran(f"Debian's cron knows no {quoted(flags)} before a command"))
        elif flags:
            message = f"{quoted(flags)} is dropped; every run is logged, and failures alert"
            remarks.append(Remark("cronie", message))
        is_mailed = scope.mail_to != () and "-n" not in flags.split()
        return Job(entry, timing, user, text, scope, tuple(remarks), is_mailed)

    def _timing(self, written: str, job: str) -> Timing:
        plain = without_pasted_characters(written)
        schedule = plain.removeprefix("-")
        is_random = other_crons.has_random_field(schedule)
        if self.origin == "debian" and not re.search("^-[0-9*~@]|(^|[ ,])~", plain):
            return read_timing(written)  # Debian's cron reads 0~30 as 0
        if is_random:
            schedule = other_crons.with_values_picked(schedule, job)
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
        self._note(number, Remark("left-out", LEFT_OUT + cause))
        self._refused_by_cron(number, cause)

    def _refused_by_cron(self, number: int, cause: str) -> None:
        self.bad_lines.append((number, cause))
        if len(self.bad_lines) - len(self.jobs) > MAX_BAD_LINES:
            raise self.not_a_crontab()

    def not_a_crontab(self) -> BadInput:
        """Return the error that refuses the whole file for its first bad line."""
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
