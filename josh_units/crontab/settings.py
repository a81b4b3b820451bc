"""A job to the keys of its source. Each is stated, so that no [defaults] can change the job."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from josh_units.config import values
from josh_units.crontab import habits, secrets
from josh_units.crontab.jobs import Crontab, Job
from josh_units.crontab.notes import Kind, Remark, never_ran
from josh_units.crontab.percent import split_input
from josh_units.errors import BadInput
from josh_units.schedule.gaps import shortest_gap
from josh_units.schedule.parse import parse
from josh_units.text.times import duration_text
from josh_units.text.wording import quoted

_SHELL, _PATH = "/bin/sh", "/usr/bin:/bin"
# Cron reads these through PAM at each run. As there, the crontab's own variables win.
_HOST_VARIABLES = ("-/etc/environment", "-/etc/default/locale")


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
        self.remarks += job.timing.remarks
        zone = scope.zone or self.crontab.machine.zone
        environment = {"SHELL": _SHELL, "PATH": _PATH, "HOME": self._home()}
        environment |= scope.variables | {"LOGNAME": job.user}
        script, stdin = self._script()
        command = (self._shell(environment["SHELL"]), "-c", script)
        is_paused = any(remark.pauses for remark in self.remarks)
        settings = {
            "description": job.entry.description,
            "schedule": job.timing.schedule,
            "command": command,
            "stdin": stdin or "",
            "user": job.user,
            "mode": "paused" if is_paused else "scheduled",
            "max_pause": "none" if is_paused else None,  # or it would raise an alert in a week
            "mail_to": scope.mail_to,
            "working_directory": self._directory(environment["HOME"]),
            "environment": environment,
            "service": {"EnvironmentFile": _HOST_VARIABLES},
            "timezone": zone,
            "dialect": "cron",
            "randomized_delay": duration_text(self._delay(zone)),
            "timeout": "none",
            "grace": "5m",
            "catch_up": False,
            "sandbox": False,
            "depends_on": (),
        }
        return {key: value for key, value in settings.items() if value is not None}

    def _script(self) -> tuple[str, str | None]:
        script, stdin = split_input(self.job.text)
        if stdin is not None:
            self._remark(
                "percent",
                "a bare % ends the command, even inside quotes, and the rest is its input, "
                "as under cron; if a % sign was meant, mend command and stdin",
            )
        if secrets.is_in_text(self.job.text):
            self._remark("secret", "the command seems to hold a secret; move it to an env_file")
        self.remarks += habits.remarks_on(script)
        script, remarks = habits.in_foreground(script)
        self.remarks += remarks
        return script, stdin

    def _shell(self, shell: str) -> str:
        if not shell.startswith("/"):
            self.remarks.append(never_ran(f"SHELL is {quoted(shell)}, not a full path"))
            return os.path.join("/bin", shell or "sh")
        if self.crontab.machine.lacks(shell):
            self._remark("host", f"install will refuse it until {quoted(shell)} exists")
        return shell

    def _home(self) -> str:
        user = self.job.user
        if (home := self.crontab.machine.home_of(user)) is not None:
            return home
        guess = "" if "HOME" in self.job.scope.variables else f"; /home/{user} is a guess"
        self._remark("host", f"install will refuse it until the user {user} exists{guess}")
        return f"/home/{user}"

    def _directory(self, home: str) -> str:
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
        asked, schedule = self.job.scope.delay, self.job.timing.schedule
        if not (asked and schedule):
            return 0
        gap = shortest_gap(parse(schedule, zone).schedule, self.now, up_to=asked + 1)
        if asked < gap:
            return asked
        message = f"RANDOM_DELAY is cut to {duration_text(gap // 2)}, half the gap between fires"
        self._remark("delay", message)
        return gap // 2

    def _remark(self, kind: Kind, message: str) -> None:
        self.remarks.append(Remark(kind, message))


def _can_be_named(folder: str) -> bool:
    try:
        return folder.startswith("/") and bool(values.path(folder, Path("/")))
    except BadInput:
        return False
