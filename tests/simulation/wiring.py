"""Every place at which the product meets the simulated host in place of the real one."""

import os
from functools import cache
from types import SimpleNamespace

from josh_units.health import housekeeping
from josh_units.install import install
from josh_units.runner import fire, main
from josh_units.runner.attempt import Attempt
from josh_units.starts import held_lock
from josh_units.store import settings
from josh_units.system import clock, doorbell, processes, systemctl
from josh_units.system.layout import ROOT_VARIABLE


class _SilentJournal:
    is_journald = True

    def _ignore(self, *_arguments, **_options):
        pass

    say = say_skipped = status = finish = _ignore


class _NoSignals:
    asked_to_end, stop_at = False, None

    def sleep(self, seconds):
        clock.sleep(seconds)
        return True


def connect(patches, machine, systemd, run_job):
    def this_process():
        process = machine.current
        os.environ["INVOCATION_ID"] = str(process.pid)  # which the runner reads next
        return SimpleNamespace(identity=f"{process.pid}:1", age=machine.monotonic - process.began)

    def find_process(pid):
        """A pid that has ended counts as taken by another, so that no real process is asked."""
        return processes.Process(pid, 1, 1, started=1 if machine.is_alive(pid) else 2)

    def has_command_line_ending(_module, *words):
        return any(process.arguments == list(words) for process in machine.processes.values())

    patches.setenv(ROOT_VARIABLE, systemd.layout.root)
    for variable in ("INVOCATION_ID", "MONITOR_INVOCATION_ID", "MONITOR_SERVICE_RESULT"):
        patches.setenv(variable, "")
    patches.delenv("CREDENTIALS_DIRECTORY", raising=False)
    for owner, name, stand_in in (
        (clock, "now", machine.now),
        (clock, "monotonic", lambda: machine.monotonic),
        (clock, "sleep", machine.sleep),
        (doorbell, "ring", systemd.ring),
        (doorbell, "answer", systemd.answer),
        (systemctl, "attempt", systemd.systemctl),
        (systemctl, "arm_timer", systemd.arm_timer),
        (systemctl, "armed_units", systemd.armed_units),
        (housekeeping, "systemctl", SimpleNamespace(is_running=lambda _: True)),
        (housekeeping, "seconds_since_boot", lambda: machine.monotonic - systemd.booted_at),
        (processes, "find_process", find_process),
        (held_lock, "has_command_line_ending", has_command_line_ending),
        (fire, "this_process", this_process),
        (main, "Journal", _SilentJournal),
        (main, "Signals", _NoSignals),
        (Attempt, "_run_job", lambda attempt, _orders, *rest: run_job(attempt.run, *rest)),
        (install, "verify", lambda *_: []),
        (settings, "find_source", cache(settings.find_source)),  # until the next install
        (os, "fsync", lambda _: None),
    ):
        patches.setattr(owner, name, stand_in)
