"""A job to the keys of its source. What the preset gives is left to the preset."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from josh_units.config import values
from josh_units.config.presets import CRON_VARIABLES
from josh_units.errors import BadInput
from josh_units.guest.secrets import secrets_in_text
from josh_units.host.programs import DEFAULT_PATH
from josh_units.importer import commands, other_crons
from josh_units.importer.commands import split_input
from josh_units.importer.jobs import Crontab, Job
from josh_units.importer.notes import Kind, Remark, never_ran
from josh_units.model.paths import ACCOUNT
from josh_units.schedule.calendar import shortest_gap
from josh_units.schedule.parse import AT_BOOT, every, parse
from josh_units.text.times import DAY, MINUTE, duration_text
from josh_units.text.wording import quoted


@dataclass
class Translation:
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
        """The job's variables, less those that the preset gives."""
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
