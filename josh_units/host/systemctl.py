"""Talking to systemd."""

import math
import os
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from josh_units.errors import JoshUnitsError
from josh_units.model.paths import TARGET

if TYPE_CHECKING:
    from subprocess import CompletedProcess

_ARMED = ("waiting", "running", "listening", "active")


class Systemctl:
    """A client of the system's systemd or, given a runtime folder, of a user's."""

    def __init__(self, runtime_folder: str | None = None) -> None:
        self._runtime_folder = runtime_folder
        self.kind = "user" if runtime_folder else "system"
        self.options = ["--user"] if runtime_folder else []

    @property
    def environment(self) -> dict[str, str]:
        """The variables with which a program reaches this systemd, with no login session."""
        if self._runtime_folder is None:
            return dict(os.environ)
        # After su, this would be the bus of whoever called it.
        own = {name: one for name, one in os.environ.items() if name != "DBUS_SESSION_BUS_ADDRESS"}
        return own | {"XDG_RUNTIME_DIR": self._runtime_folder}

    def call(self, *arguments: str) -> str:
        """Run systemctl and return its output. A failure raises an error."""
        return _output_of(f"systemctl {arguments[0]}", self.attempt(*arguments))

    def attempt(self, *arguments: str) -> "CompletedProcess[str]":
        """Run systemctl and return the result, whether or not it fails."""
        return self.run("systemctl", *arguments)

    def arm_timer(self, timer: str, at: float, description: str) -> None:
        """Arm a transient timer, which starts the service of the same name once."""
        when = datetime.fromtimestamp(math.ceil(at), UTC).strftime("%Y-%m-%d %H:%M:%S UTC")
        options = [f"--unit={timer}", f"--on-calendar={when}", f"--description={description}"]
        for setting in ("AccuracySec=100ms", f"PartOf={TARGET}"):
            options.append(f"--timer-property={setting}")
        _output_of("systemd-run", self.run("systemd-run", *options))

    def stop(self, units: Iterable[str]) -> None:
        """Stop these units, and wait until they have stopped."""
        if names := sorted(units):
            self.call("stop", *names)

    def states(self, *patterns: str) -> dict[str, str]:
        """Return the sub-state of each unit that is not inactive. `show` takes 9 s for 1,000."""
        return {row[0]: row[3] for row in self._listed(patterns) if row[2] != "inactive"}

    def armed_units(self) -> set[str]:
        """Return the names of our timers, paths, sockets and target that are active."""
        found = self.states(
            "josh-*.timer", "josh-*.path", "josh-units*.socket", "josh-units.target"
        )
        return {unit for unit, state in found.items() if state in _ARMED}

    def busy_units(self, *patterns: str) -> list[str]:
        """Return the units that are running, or waiting to start."""
        return [row[0] for row in self._listed(patterns) if row[2] != "failed"]

    def show(self, unit: str, *properties: str) -> dict[str, str]:
        """Return these properties of the unit, by name."""
        rows = self.call("show", f"--property={','.join(properties)}", unit).splitlines()
        return {name: value for name, _, value in (row.partition("=") for row in rows)}

    def _listed(self, patterns: Iterable[str]) -> list[list[str]]:
        """The name, load state, state and sub-state of each unit in use, failed or with a job."""
        lines = self.call("list-units", "--plain", "--no-legend", "--full", *patterns).splitlines()
        return [line.split()[:4] for line in lines if line.strip()]

    def run(self, program: str, *arguments: str) -> "CompletedProcess[str]":
        """Run one of systemd's programs against this systemd, and return the result."""
        import subprocess  # here, since a fire asks systemd nothing

        return subprocess.run(
            [program, *self.options, "--no-ask-password", *arguments],
            env=self.environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            check=False,
            start_new_session=True,  # a Ctrl-C that `run` passes on must not end it
        )


def _output_of(command: str, done: "CompletedProcess[str]") -> str:
    if done.returncode:
        raise JoshUnitsError(
            f"`{command}` failed: {' '.join(done.stderr.split()).rstrip('.')}",
            "`journalctl -b -p warning` may say more.",
        )
    return done.stdout
