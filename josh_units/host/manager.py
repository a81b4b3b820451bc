"""The service manager: who starts units, wakes our services, and knows which timers are armed.

systemd listens on a wake-up FIFO for each service, so that any operator can start one of root's. A
wake-up carries nothing: the news is in the database. One that comes while the service is busy stays
in the FIFO and starts it again, where a second `systemctl start` would merge with the first.
"""

import fcntl
import os
import select
from collections.abc import Collection
from contextlib import suppress
from enum import StrEnum
from typing import NamedTuple

from josh_units.errors import JoshUnitsError
from josh_units.host import clock, processes
from josh_units.host.accounts import own_rights
from josh_units.host.systemctl import Systemctl
from josh_units.model import paths
from josh_units.text.times import YEAR

# A timer that elapses before the dispatcher has exited starts nothing.
_TOO_NEAR_FOR_A_TIMER = 2
_TIME_TO_START = 20


class Service(StrEnum):
    """A service that is woken on demand. Its value is the path of its wake-up FIFO."""

    COURIER = paths.COURIER_FIFO
    DISPATCHER = paths.DISPATCHER_FIFO
    HEALTH_PASS = paths.HEALTH_FIFO


class Machine(NamedTuple):
    """The identity of a host in a cluster, and of its present boot."""

    id: str
    boot: str


class Manager:
    """The manager of a folder, where nothing fires, and the base of the real ones."""

    def __init__(self, root: str = "", places: paths.Places = ()) -> None:
        self._root, self._places, self.systemctl = root.rstrip("/"), places, Systemctl()

    def _at(self, path: str) -> str:
        return self._root + paths.moved(path, self._places)

    @property
    def is_running(self) -> bool:
        """Whether there is a systemd to talk to."""
        return False

    def require_running(self) -> None:
        """Raise an error if it should start units, and is not there to do so."""

    def enable_linger(self) -> None:
        """Make it run while nobody is logged in, where that is allowed."""

    def linger_warning(self) -> JoshUnitsError | None:
        """Return a warning if the timers stop at the user's last logout."""
        return None

    def start(self, name: str, instance: str) -> str | None:
        """Start an instance of the source's unit. Returns the reason if that is refused."""
        return "nothing starts units here"

    def set_alarm(self, at: float | None, name: str) -> bool:
        """Have the dispatcher woken then, or never. Returns False if it must wait by itself."""
        return True

    def await_start(self, seconds: float) -> bool:
        """Wait that long for what has been started to begin. Returns whether a wake-up came."""
        return self.drain(Service.DISPATCHER, seconds)

    def armed_timers(self, names: Collection[str]) -> dict[str, bool]:
        """Whether each source's timer is armed, as far as that can be found out."""
        folder = self._at(paths.UNIT_DIR)
        return {name: os.path.isfile(f"{folder}/{paths.timer_unit(name)}") for name in names}

    def uptime(self) -> float:
        """Return the seconds since it started, or 0 if it is not running."""
        return 0

    def boot_id(self) -> str | None:
        """Return what tells this boot from every other, or None where there are no boots."""
        return None

    def machine(self) -> Machine:
        """Return how a cluster knows this host. Each folder under --root is a machine."""
        return Machine(f"{_machine_id()} {self._root}".strip(), _boot_of_machine())

    def wake(self, service: Service) -> bool:
        """Have the service started, or look again if it is busy. Returns whether it listens."""
        try:
            fifo = os.open(self._at(service), os.O_WRONLY | os.O_NONBLOCK | os.O_NOFOLLOW)
        except OSError:
            return False
        with suppress(BlockingIOError):  # full of earlier wake-ups
            os.write(fifo, b"\n")
        os.close(fifo)
        return True

    def drain(self, service: Service, wait: float = 0) -> bool:
        """Take the service's wake-ups, waiting that long for one. Returns whether any came."""
        try:
            fifo = os.open(self._at(service), os.O_RDWR | os.O_NONBLOCK | os.O_NOFOLLOW)
        except FileNotFoundError:
            clock.sleep(wait)
            return False
        try:
            return bool(select.select([fifo], [], [], wait)[0] and os.read(fifo, 1 << 20))
        finally:
            os.close(fifo)

    def is_alive(self, process: str | None) -> bool:
        """Whether the process of that identity can be seen to run."""
        return processes.is_alive(process)

    def has_ended(self, process: str | None) -> bool:
        """Whether the process of that identity is known to be gone."""
        return processes.has_ended(process)

    def is_locked(self, path: str) -> bool:
        """Whether the lock is held. A runner that meets it in the instant of this test waits."""
        with own_rights(), suppress(FileNotFoundError, PermissionError), open(path, "rb") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
        return False


class Systemd(Manager):
    """The system's systemd."""

    @property
    def is_running(self) -> bool:
        """Whether it runs, and we are not in a chroot that sees the /run of its host."""
        if not os.path.isdir(paths.RUNTIME_UNIT_DIR):
            return False
        try:
            return os.path.samefile("/", "/proc/1/root")
        except OSError:
            return True

    def require_running(self) -> None:
        if not self.is_running:
            raise JoshUnitsError(
                "systemd is not running here",
                "Use a host booted with it, or --root DIR to write the units under DIR.",
            )

    def start(self, name: str, instance: str) -> str | None:
        done = self.systemctl.attempt("start", "--no-block", paths.instance_unit(name, instance))
        return done.stderr.strip() or "systemctl failed" if done.returncode else None

    def set_alarm(self, at: float | None, name: str) -> bool:
        self.systemctl.attempt("stop", paths.QUEUE_TIMER)
        if at is not None and at > clock.now() + _TOO_NEAR_FOR_A_TIMER:
            # Both come from the database, and systemd knows no year after 2199.
            whose = f"the josh-units source {name}" if paths.is_source_name(name) else "josh-units"
            soon_enough = min(at, clock.now() + 100 * YEAR)
            self.systemctl.arm_timer(
                paths.QUEUE_TIMER, soon_enough, f"The end of a wait of {whose}"
            )
        return at is None or at > clock.now() + _TOO_NEAR_FOR_A_TIMER

    def armed_timers(self, names: Collection[str]) -> dict[str, bool]:
        if not self.is_running:
            return super().armed_timers(names)
        try:
            armed = self.systemctl.armed_units()
        except JoshUnitsError:
            return {}  # without D-Bus only root can ask; the last health pass has
        return {name: paths.timer_unit(name) in armed for name in names}

    def uptime(self) -> float:
        return processes.seconds_since_boot() if self.is_running else 0

    def boot_id(self) -> str | None:
        return processes.boot_id() if self.is_running else None


class UsersSystemd(Systemd):
    """A user's own manager. It ends at the user's last logout, unless the user lingers."""

    def __init__(self, user: str, runtime_folder: str, places: paths.Places) -> None:
        super().__init__("", places)
        self._user, self._socket = user, f"{runtime_folder}/systemd/private"
        self.systemctl = Systemctl(runtime_folder)

    @property
    def is_running(self) -> bool:
        return os.path.exists(self._socket)

    def require_running(self) -> None:
        if self.is_running:
            return
        if not Systemd().is_running:
            super().require_running()
        hint = f"See `systemctl status user@{os.geteuid()}`. It needs the package libpam-systemd."
        raise self.linger_warning() or JoshUnitsError(
            f"the systemd of {self._user} is not running", hint
        )

    def machine(self) -> Machine:
        return Machine(f"{_machine_id()} {self._user}", _boot_of_machine())

    def enable_linger(self) -> None:
        if self.linger_warning():
            with suppress(OSError):
                Systemctl().run("loginctl", "enable-linger", self._user)
        limit = clock.monotonic() + _TIME_TO_START
        while not (self.is_running or self.linger_warning() or clock.monotonic() > limit):
            clock.sleep(0.1)

    def linger_warning(self) -> JoshUnitsError | None:
        if os.path.exists(f"/var/lib/systemd/linger/{self._user}"):
            return None
        return JoshUnitsError(
            f"the timers of {self._user} run only while that user is logged in",
            f"Have root run `loginctl enable-linger {self._user}`.",
        )


def _machine_id() -> str:
    with suppress(FileNotFoundError), open("/etc/machine-id", encoding="ascii") as file:
        return file.read().strip()
    return ""  # as in a container without systemd


def _boot_of_machine() -> str:
    """Units name it, since systemd 252's sandbox shows a container the boot id of its host."""
    return os.environ.get(paths.BOOT_VARIABLE) or processes.kernels_boot_id().replace("-", "")
