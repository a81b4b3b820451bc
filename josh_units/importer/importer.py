"""Crontabs to the text of a configuration, and the notes that go with it. Pure."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby

from josh_units.config.authoring import source_table
from josh_units.config.keys import MAX_SOURCES
from josh_units.config.text import MAX_FILE_BYTES
from josh_units.errors import BadInput
from josh_units.importer import jobs, other_crons
from josh_units.importer.entries import Entry, read_lines
from josh_units.importer.inputs import File, Machine
from josh_units.importer.job_names import name_for
from josh_units.importer.jobs import Crontab, Job
from josh_units.importer.notes import Note
from josh_units.importer.translation import Translation
from josh_units.text.wording import listed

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
    source: str
    file: str
    line: int
    mode: str


@dataclass
class Importer:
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
        """For each file, a sentence on which lines to take out of cron, and how."""
        for label, imported in groupby(self.sources, lambda one: one.file):
            numbers = [one.line for one in imported]
            lines = f"line{'s' * (len(numbers) > 1)} {listed(numbers)}"
            yield f"Remove the {lines} of {label} from cron{self._editors[label]}."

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
