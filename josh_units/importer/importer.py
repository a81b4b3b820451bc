"""Crontabs to the text of a configuration, and the notes that go with it. Pure."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path

from josh_units.config import values
from josh_units.config.authoring import source_table
from josh_units.config.keys import MAX_SOURCES
from josh_units.config.presets import CRON_VARIABLES
from josh_units.config.text_files import MAX_FILE_BYTES
from josh_units.errors import BadInput
from josh_units.guest.secrets import secrets_in_text
from josh_units.host.programs import DEFAULT_PATH
from josh_units.importer import commands, jobs, other_crons
from josh_units.importer.commands import split_input
from josh_units.importer.entries import Entry, read_lines
from josh_units.importer.inputs import File, Machine
from josh_units.importer.job_names import name_for
from josh_units.importer.jobs import Crontab, Job
from josh_units.importer.notes import Kind, Note, Remark, never_ran
from josh_units.model.paths import ACCOUNT
from josh_units.schedule.calendar import shortest_gap
from josh_units.schedule.parse import AT_BOOT, every, parse
from josh_units.text.times import DAY, MINUTE, duration_text
from josh_units.text.wording import listed, quoted

_HEADER = "# Made by josh-units import-crontab. Remove the old lines, or the jobs will run twice.\n"
_FOR_EVERY_JOB = (
    Note(
        "output",
        "Output goes to the journal (josh-units logs NAME), and is mailed where cron mailed it. "
        "An exit code other than 0 is a failure, and raises an alert",
    ),
    Note("overlap", "A tick that comes while the job is still running is skipped"),
    Note("session", "Jobs get no PAM session, so limits.conf does not apply and the umask is 0022"),
    Note("remove", "Remove the old lines from cron when you install, or the jobs will run twice"),
)


@dataclass(frozen=True)
class Imported:
    """A source that was made, and the line that it came from."""

    source: str
    file: str
    line: int
    mode: str


@dataclass
class Importer:
    """Converts crontabs to one configuration, and collects notes on what will differ."""

    machine: Machine
    now: float
    is_system: bool = False
    user: str | None = None
    sources: list[Imported] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)
    _text: bytearray = field(default_factory=lambda: bytearray(_HEADER.encode()))
    _editors: dict[str, str] = field(default_factory=dict)  # how to change each file, by its label
    _name_counts: Counter[str] = field(default_factory=Counter)

    def configuration(self, files: Iterable[File]) -> str:
        """Return the TOML for these crontabs, and fill `sources` and `notes`."""
        for file in files:
            try:
                self._add_file(file)
            except BadInput as error:
                raise error.within(file.label) from None
        if self.sources:
            self.notes += _FOR_EVERY_JOB
        return self._text.decode()

    def removals(self) -> Iterator[str]:
        """Yield for each file a sentence on which lines to take out of cron, and how."""
        for label, imported in groupby(self.sources, lambda source: source.file):
            numbers = [source.line for source in imported]
            lines = f"line{'s' * (len(numbers) > 1)} {listed(numbers)}"
            yield f"Remove {lines} of {label} from cron{self._editors[label]}."

    def _add_file(self, file: File) -> None:
        is_anacrons = other_crons.is_anacrontab(file)
        lines = list(
            other_crons.read_anacrontab(file.text) if is_anacrons else read_lines(file.text)
        )
        entries = [line for line in lines if isinstance(line, Entry)]
        if len(self.sources) + len(entries) > MAX_SOURCES:
            message = f"there are more than {MAX_SOURCES:,} jobs"
            raise BadInput(message, "That is the limit for one host.")
        if is_anacrons:
            crontab = Crontab(file, self.user or "root", self.machine, "anacron")
        else:
            crontab = Crontab(file, self._owner(file, entries), self.machine)
        self._editors[file.label] = ""
        if crontab.owner and not is_anacrons:
            is_own = crontab.owner == self.machine.caller
            command = "crontab -e" if is_own else f"sudo crontab -u {crontab.owner} -e"
            self._editors[file.label] = f", with `{command}`"
        crontab.read(lines)
        # A stray file in cron.d, which cron ignores too, should not stop the others.
        if crontab.bad_lines and not (crontab.jobs or file.flaw or file.is_in_place):
            raise crontab.not_a_crontab()
        notes = [*self._about_file(crontab), *crontab.notes]
        for job in crontab.jobs:
            notes += self._add_job(job, crontab)
        self.notes += sorted(notes, key=lambda note: note.line or 0)

    def _owner(self, file: File, entries: list[Entry]) -> str | None:
        if self.user:
            return self.user
        if self.is_system or jobs.is_system_path(file.path):
            return None
        if owner := jobs.owner_by_path(file.path):
            return owner
        jobs.refuse_if_unclear(entries, self.machine)
        return self.machine.caller

    def _about_file(self, crontab: Crontab) -> Iterator[Note]:
        file = crontab.file
        if not crontab.jobs:
            yield Note("empty", "it has no job to import", file.label)
            return
        if crontab.origin == "anacron":
            message = f"read as an anacrontab of {crontab.owner}; its jobs may now run side by side"
            yield Note("anacron", message, file.label)
        elif crontab.owner and not (self.user or jobs.owner_by_path(file.path)):
            message = f"read as the crontab of {crontab.owner}; for another's, add --user NAME"
            yield Note("user", message, file.label)
        caution = "it is read as if it were plain, but cron may not have run it like this"
        if not file.is_plain:
            message = f"it has a byte-order mark, carriage returns or UTF-16; {caution}"
            yield Note("saved-form", message, file.label)
        for entry in (job.entry for job in crontab.jobs if job.entry.is_pasted):
            message = f"the schedule has a pasted space or dash; {caution}"
            yield Note("saved-form", message, file.label, entry.number)

    def _add_job(self, job: Job, crontab: Crontab) -> list[Note]:
        label, number, name = crontab.file.label, job.entry.number, self._name(job, crontab.file)
        translation = Translation(job, crontab, self.now)
        settings = translation.settings()
        reasons = [remark.message for remark in translation.remarks if remark.pauses]
        comments = "".join(f"# {line}\n" for line in (f"{label}, line {number}", *reasons))
        table = source_table(name, settings, {})
        self._text += f"\n{comments}{table}".encode()
        if len(self._text) > MAX_FILE_BYTES:
            message = f"its configuration would be larger than {MAX_FILE_BYTES >> 20} MB"
            raise BadInput(message, "Import fewer jobs at a time.")
        self.sources.append(Imported(name, label, number, str(settings["mode"])))
        return [Note(*remark, label, number, name) for remark in translation.remarks]

    def _name(self, job: Job, file: File) -> str:
        package = file.path.name if file.path and file.path.parent.name == "cron.d" else ""
        schedule = job.timing.schedule or str(job.timing.days or "")
        name = name_for(package, job.user, schedule, job.text.rstrip(" \t"))
        self._name_counts[name] += 1
        return name if self._name_counts[name] == 1 else f"{name}-{self._name_counts[name]}"


@dataclass
class Translation:
    """Converts one job to the keys of its source, leaving out what the preset gives."""

    job: Job
    crontab: Crontab
    now: float
    remarks: list[Remark] = field(default_factory=list)

    def settings(self) -> dict[str, object]:
        """Return the keys of the source's table, and add to `remarks` what will differ."""
        job, scope = self.job, self.job.scope
        if self.crontab.flaw:
            self.remarks.append(never_ran(self.crontab.flaw))
        self.remarks += (*job.remarks, *job.timing.remarks)
        if job.timing.schedule == AT_BOOT:
            message = "it runs from the next boot on; give a server a systemd service of its own"
            self._remark("reboot", message)
        is_anacrons = self.crontab.origin == "anacron"
        zone = scope.zone or self.crontab.machine.zone
        home = self._home()
        environment = self._environment(home)
        shell = self._shell(environment.get("SHELL", CRON_VARIABLES["SHELL"]))
        script, stdin = self._script(shell)
        directory = "/" if is_anacrons else self._directory(environment.get("HOME", home))
        is_paused = any(remark.pauses for remark in self.remarks)
        delay = self._delay(zone)
        settings = {
            "description": job.entry.description,
            "schedule": job.timing.schedule,
            "every": job.timing.days and f"{job.timing.days}d",
            "command": (shell, "-c", script),
            "stdin": stdin or None,
            "user": job.user,
            "preset": "cron",
            # The preset leaves these two to [defaults], which must not move or stop the job.
            "timezone": zone,
            "mode": "paused" if is_paused else _mode_of(job),
            "max_pause": "none" if is_paused else None,  # or it would raise an alert in a week
            "catch_up": is_anacrons or None,
            "startup_delay": duration_text(job.entry.delay * MINUTE) if job.entry.delay else None,
            "randomized_delay": duration_text(delay) if delay else None,
            "mail_to": scope.mail_to,
            "mail_output": job.is_mailed or None,
            "working_directory": None if directory == home and job.user != ACCOUNT else directory,
            "environment": environment or None,
        }
        return {key: value for key, value in settings.items() if value is not None}

    def _environment(self, home: str | None) -> dict[str, str]:
        """Return the job's variables, less those that the preset gives."""
        variables = self._path() | self.job.scope.variables
        given = CRON_VARIABLES | {"HOME": home}
        return {
            name: value
            for name, value in variables.items()
            if name != "LOGNAME" and value != given.get(name)
        }

    def _path(self) -> dict[str, str]:
        if "PATH" in self.job.scope.variables:
            return {}
        if self.crontab.origin == "anacron":  # which passes on the PATH that systemd gave it
            return {"PATH": DEFAULT_PATH}
        if self.crontab.origin == "cronie":
            return {"PATH": other_crons.CRONIES_PATH}
        if path := self.crontab.machine.cron_path:
            self._remark("path", "PATH is copied from /etc/environment, as Ubuntu's cron takes it")
            return {"PATH": path}
        return {}

    def _script(self, shell: str) -> tuple[str, str | None]:
        script, stdin, origin = self.job.text, None, self.crontab.origin
        if origin != "anacron":
            is_cronies = origin == "cronie" or self.crontab.machine.has_cronie
            script, stdin = split_input(script, is_cronies=is_cronies)
        if stdin is not None:
            self._remark(
                "percent",
                "a bare % ends the command, even inside quotes, and the rest is its input, "
                "as under cron; if a % sign was meant, mend command and stdin",
            )
        if secrets_in_text(self.job.text):
            self._remark("secret", "the command seems to hold a secret; move it to an env_file")
        self.remarks += commands.remarks_on(script)
        self.remarks += commands.remarks_on_redirection(script, shell)
        script, remarks = commands.without_trailing_ampersand(script)
        self.remarks += (*remarks, *commands.remarks_on_flow(script))
        return script, stdin

    def _shell(self, shell: str) -> str:
        if not shell.startswith("/"):
            self.remarks.append(never_ran(f"SHELL is {quoted(shell)}, not a full path"))
            return os.path.join("/bin", shell or "sh")
        if self.crontab.machine.lacks(shell):
            self._remark("host", f"install will refuse it until {quoted(shell)} exists")
        return shell

    def _home(self) -> str | None:
        user = self.job.user
        if (home := self.crontab.machine.home_of(user)) is None:
            self._remark("host", f"install will refuse it until the user {user} exists")
        return home

    def _directory(self, home: str | None) -> str | None:
        if home is None:
            return None
        machine = self.crontab.machine
        if _can_be_named(home):
            if not machine.lacks(home) or machine.home_of(self.job.user) is None:
                return home
            if home != machine.home_of(self.job.user) and not self.crontab.file.is_in_place:
                # The crontab may be another host's, which has it.
                self._remark("host", f"install will refuse it until {quoted(home)} exists")
                return home
        message = f"it runs in /, since HOME, {quoted(home)}, is no folder; cron used its spool"
        self._remark("directory", message)
        return "/"

    def _delay(self, zone: str) -> int:
        asked, timing = self.job.scope.delay, self.job.timing
        if asked and timing.days:
            schedule = every(timing.days * DAY)
        elif asked and timing.schedule and timing.schedule != AT_BOOT:
            schedule = parse(timing.schedule, zone).schedule
        else:
            return 0
        gap = shortest_gap(schedule, self.now, up_to=asked + 1)
        if asked < gap:
            return asked
        message = f"RANDOM_DELAY is cut to {duration_text(gap // 2)}, half the gap between fires"
        self._remark("delay", message)
        return gap // 2

    def _remark(self, kind: Kind, message: str) -> None:
        self.remarks.append(Remark(kind, message))


def _mode_of(job: Job) -> str:
    return "on-demand" if job.timing.schedule == AT_BOOT else "scheduled"


def _can_be_named(folder: str) -> bool:
    try:
        return folder.startswith("/") and bool(values.path(folder, Path("/")))
    except BadInput:
        return False
