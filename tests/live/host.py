"""A throwaway Debian host with systemd as PID 1, no network, and this machine's clock."""

import json
import os
import re
import shutil
import signal
import subprocess
import textwrap
import uuid
from contextlib import suppress
from pathlib import Path

from tests.live import images
from tests.needs import need_program, need_root, wait_for

DATABASE = "/var/lib/josh-units/db/state.db"
CONFIG_FILE = "/etc/josh-units/config.toml"

_ENVIRONMENT = ["PATH=/usr/local/bin:/usr/sbin:/usr/bin", "HOME=/root", "LANG=C.UTF-8"]
_CGROUPS = Path("/sys/fs/cgroup")


def _file_text(text):
    return textwrap.dedent(text).lstrip("\n")


class Host:
    """`with Host("bookworm") as host:` boots it, and afterwards throws its disk away."""

    actor = "root"  # who runs the tests' commands

    def __init__(self, suite, shared_folders=None, *, has_package=False, syncs_disk=False):
        """`shared_folders` maps a path inside to the folder of this machine's that it shows.

        If it `has_package`, that is installed before the first boot, once for all such hosts.
        Unless it `syncs_disk`, a sync does nothing, which is too quick for a measurement.
        """
        need_root()
        self._shared_folders = shared_folders or {}
        self.suite, self._has_package, self._syncs_disk = suite, has_package, syncs_disk
        self.name = f"josh-{uuid.uuid4().hex[:8]}"
        self._folder = images.CACHE / "hosts" / self.name
        self.root = self._folder / "root"
        self._nspawn = self._init_pid = None

    def __enter__(self):
        need_program("systemd-nspawn")
        need_program("pgrep")
        package = f"{images.package_layer(self.suite)}:" if self._has_package else ""
        layers = {"lowerdir": f"{package}{images.image(self.suite)}"}
        layers |= {name: self._folder / name for name in ("upperdir", "workdir")}
        for folder in (self.root, layers["upperdir"], layers["workdir"]):
            folder.mkdir(parents=True)
        options = ",".join(f"{name}={path}" for name, path in layers.items())
        # A killed container keeps its page cache, so a sync would only cost time.
        options += "" if self._syncs_disk else ",volatile"
        subprocess.run(["mount", "-t", "overlay", "-o", options, "overlay", self.root], check=True)
        # Like most hosts it has a mailer. A real one takes this one's place when it is installed.
        self.write("/usr/sbin/sendmail", "#!/bin/sh\ncat >> /var/mail/root\n", 0o755)
        self.write("/etc/machine-id", f"{uuid.uuid4().hex}\n", 0o444)
        try:
            self.boot()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.cut_power()
        subprocess.run(["umount", "--recursive", self.root], check=True)
        shutil.rmtree(self._folder)

    def boot(self):
        command = ["systemd-nspawn", "--quiet", "--boot", f"--directory={self.root}"]
        command += [f"--machine={self.name}", "--register=no", "--private-network"]
        command += ["--drop-capability=CAP_SYS_TIME", "--link-journal=no", "--timezone=off"]
        # If nobody reads the console, the lines of a hundred timers fill it and PID 1 hangs.
        command += ["--console=read-only"]
        command += [f"--bind={outer}:{inner}" for inner, outer in self._shared_folders.items()]
        if cgroups := self._own_cgroups():
            enter = "".join(f"mkdir -p {c} && echo $$ > {c}/cgroup.procs && " for c in cgroups)
            command = ["sh", "-c", enter + 'exec "$@" --keep-unit', "sh", *command]
        if self.suite == images.TESTING:
            # Since 258, systemd refuses cgroup v1, which nspawn would pass on from this machine.
            command = ["env", "SYSTEMD_NSPAWN_UNIFIED_HIERARCHY=1", *command]
        # After Ctrl-C, xdist kills its workers before they have taken their hosts down.
        command = ["setpriv", "--pdeathsig=TERM", *command]
        self._init_pid = None
        with open(self._folder / "log", "w") as log:
            self._nspawn = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
            )
        wait_for(self._is_up, 120)

    def cut_power(self):
        if pid := self.init_pid():
            with suppress(ProcessLookupError):  # it has just powered off
                os.kill(pid, signal.SIGKILL)
        self.wait_until_off()

    def init_pid(self):
        if self._nspawn is None or self._nspawn.poll() is not None:
            return None
        if self._init_pid is None:
            pgrep = ["pgrep", "-xP", str(self._nspawn.pid), "systemd"]
            found = subprocess.run(pgrep, capture_output=True).stdout
            self._init_pid = int(found) if found else None  # never 0, which kill(2) takes for "us"
        return self._init_pid

    def argv(self, command, user=None):
        """The command line that runs a shell command, or an argv, inside."""
        inner = ["bash", "-c", command] if isinstance(command, str) else command
        switch = ["setpriv", f"--reuid={user}", f"--regid={user}", "--init-groups"] if user else []
        return [
            "nsenter",
            f"--target={self.init_pid()}",
            "--all",
            "env",
            "-i",
            *_ENVIRONMENT,
            *switch,
            *inner,
        ]

    def run(self, command, *, user=None, check=True, input=None, timeout=180):
        done = subprocess.run(
            self.argv(command, user),
            input=input or "",
            capture_output=True,
            text=True,
            errors="replace",
            timeout=timeout,
            start_new_session=True,  # a unit that has ended has MainPID=0, and `kill 0` means us
        )
        assert not (check and done.returncode), (
            f"{command}: {done.returncode}\n{done.stdout}{done.stderr}"
        )
        return done

    def as_root(self, command, **options):
        return self.run(command, user="root", **options)

    def out(self, command, **options):
        return self.run(command, **options).stdout.strip()

    def json(self, command, **options):
        return json.loads(self.out(command, **options))

    def path(self, inner):
        """Not for /run and /tmp, which are mounted inside."""
        return self.root / inner.lstrip("/")

    def write(self, inner, text, mode=0o644):
        self.path(inner).parent.mkdir(parents=True, exist_ok=True)
        self.path(inner).write_text(_file_text(text))
        self.path(inner).chmod(mode)

    def add_zones(self, rules):
        zic = [need_program("zic"), "-d", self.path("/usr/share/zoneinfo"), "-"]
        subprocess.run(zic, input=textwrap.dedent(rules), text=True, check=True)

    def apt_get(self, *arguments):
        images.apt_get(self.root, *arguments)

    def install_package(self, deb=None):
        deb = deb or images.package()
        shutil.copy(deb, self.path("/root"))
        install = "apt-get -qq -y --no-install-recommends install"  # the host has no network
        return self.as_root(f"DEBIAN_FRONTEND=noninteractive {install} /root/{deb.name}")

    def dpkg(self, action, deb):
        """Quicker than apt, which spends seconds to find that nothing else is needed."""
        shutil.copy(deb, self.path("/root"))
        return self.as_root(["dpkg", action, f"/root/{deb.name}"])

    def configure(self, text):
        """Write the configuration and install it. Gives what `install --json` says."""
        self.write(CONFIG_FILE, text)
        return self.json("josh-units install --json")

    def ensure_configured(self, text):
        """Configure it, unless that is the configuration which the last test left."""
        if self.path(CONFIG_FILE).read_text() != _file_text(text):
            self.configure(text)

    def stop_health_timer(self):
        """Or its pass, every five minutes, would now and then fall within a test."""
        self.run("systemctl stop josh-units-health.timer")
        idle = ("inactive", "failed")
        wait_for(lambda: self.show("josh-units-health.service", "ActiveState") in idle)

    def sql(self, query):
        command = ["sqlite3", "-json", "-cmd", ".timeout 60000", DATABASE, query]
        operator = ["setpriv", "--reuid=nobody", "--regid=_josh-units", "--clear-groups"]
        return json.loads(self.out([*operator, *command]) or "[]")

    def runs(self, source, where="1"):
        return self.sql(
            f"SELECT * FROM ingestion_runs WHERE source = '{source}' AND {where} ORDER BY id"
        )

    def skips(self, source):
        return self.sql(f"SELECT * FROM ingestion_skips WHERE source = '{source}' ORDER BY id")

    def journal(self, *arguments):
        self.as_root("journalctl --sync")
        return self.out(["journalctl", "--quiet", "--output=cat", *arguments])

    def last_words(self):
        """What it is doing, and the end of its journal."""
        script = """
            date; systemctl list-jobs; systemctl list-units --no-legend 'josh-units*' 'josh-*@*'
            journalctl --sync; journalctl --lines=60 --output=short-precise --no-hostname
        """
        return self.as_root(script, check=False).stdout

    def show(self, unit, name):
        return self.out(["systemctl", "show", "--value", f"--property={name}", unit])

    def _is_up(self):
        assert self._nspawn.poll() is None, (self._folder / "log").read_text()
        state = self.init_pid() and self._system_state()
        return state in ("running", "degraded")

    def _system_state(self):
        return self.as_root("systemctl is-system-running", check=False).stdout.strip()

    def wait_until_off(self):
        if self._nspawn:
            self._nspawn.wait(120)
        for cgroup in self._own_cgroups():
            for folder, _, _ in os.walk(cgroup, topdown=False):
                with suppress(OSError):
                    os.rmdir(folder)

    def _own_cgroups(self):
        """Two hosts must not share their units' cgroups. Where systemd runs, it sees to that.

        With a share of the CPU as a whole, a host that starts 200 jobs leaves the machine usable.
        """
        if Path("/run/systemd/system").is_dir():
            return []
        trees = (_CGROUPS / name for name in ("", "systemd", "unified", "cpu"))
        return [tree / self.name for tree in trees if os.access(tree / "cgroup.procs", os.W_OK)]


class UsersHost(Host):
    """One on which ann, who has no session and no root, does what the tests ask in her own scope.

    The tests' paths and their calls of systemctl and journalctl are turned into hers.
    """

    actor = "ann"
    _PLACES = (
        ("/var/lib/josh-units", "/home/ann/.local/state/josh-units"),
        ("/etc/josh-units", "/home/ann/.config/josh-units"),
        ("/root/pid", "/home/ann/pid"),
    )
    _OF_SESSION = ("env", "XDG_RUNTIME_DIR=/run/user/1000")

    def __enter__(self):
        super().__enter__()
        self.apt_get("install", "libpam-systemd")
        self.as_root("""set -e
            useradd --create-home --user-group --uid 1000 ann
            install -d -o ann /home/ann/.config /home/ann/.config/josh-units /srv/jobs
            chmod 1777 /var/mail && journalctl --flush
        """)
        self.let_linger("ann")
        self._wait_for_her_manager()
        return self

    def let_linger(self, user):
        """From a unit, since logind must find its caller's cgroup, and ours lies outside."""
        self.as_root(f"systemd-run --quiet --wait --pipe loginctl enable-linger {user}")

    def boot(self):
        super().boot()
        if self.path("/var/lib/systemd/linger/ann").exists():
            self._wait_for_her_manager()

    def argv(self, command, user=None):
        if user:
            return super().argv(command, user)
        if isinstance(command, str):
            prefix = " ".join(self._OF_SESSION)
            command = re.sub(
                r"\b(systemctl|journalctl|systemd-run)\b", rf"{prefix} \1 --user", command
            )
            return super().argv(self._hers(command), "ann")
        if command[0] in ("systemctl", "journalctl"):
            command = [*self._OF_SESSION, command[0], "--user", *command[1:]]
        return super().argv([self._hers(word) for word in command], "ann")

    def path(self, inner):
        return super().path(self._hers(inner))

    def sql(self, query):
        command = ["sqlite3", "-json", "-cmd", ".timeout 60000", DATABASE, query]
        return json.loads(self.out(command) or "[]")

    def _hers(self, text):
        for usual, hers in self._PLACES:
            text = text.replace(usual, hers)
        return text

    def _wait_for_her_manager(self):
        up = ("running", "degraded")
        wait_for(lambda: self.out("systemctl is-system-running", check=False) in up)
