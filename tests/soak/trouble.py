"""What the soak does to its hosts. Each deed is written down with the time that it took."""

import itertools
import random
import time

from tests.live.images import package
from tests.soak import plan
from tests.soak.evidence import VERDICTS, Event, Verdict, read_ledger


class Trouble:
    def __init__(self, setup, seed, note):
        self.setup, self.note, self.sources = setup, note, plan.sources(setup.name)
        self.host = setup.hosts[0]  # the one that the present deed strikes
        self.random = random.Random(seed)
        self.deb = package()
        self.revisions = itertools.count(1)
        self.paused = {}

    def go_on_until(self, end):
        for deed in self._deeds():
            time.sleep(self.random.uniform(1, 5))
            if time.time() >= end:
                break
            began, self.host = time.time(), self.random.choice(self.setup.hosts)
            try:
                deed()
            except AssertionError as error:  # a command failed, which is for the judge to report
                self._note("error", began, found=str(error))
        self.resume()

    def _deeds(self):
        """Every kind once, and then rounds in which the mild kinds come more often."""
        rare = [*self._outages(), self.reinstall_package, self.reexec, self.hold_lock]
        usual = [self.withhold_database, self.reload, self.reinstall, self.pause, self.resume]
        often = [self.kill_runners, self.kill_job, self.trigger, self.run_by_hand, self.look]
        deck = rare + usual + often
        while True:
            yield from self.random.sample(deck, len(deck))
            deck = rare + usual * 2 + often * 6

    def _outages(self):
        return [self.cut_power]

    def cut_power(self):
        began = time.time()
        self.host.cut_power()
        time.sleep(self.random.choice([1, 15, 65]))
        self.host.boot()
        self._note("power cut", began)

    def withhold_database(self):
        began = time.time()
        self.setup.withhold_database(self.random.randint(2, 15))
        self._note("withheld database", began)

    def reload(self):
        self._do("reload", "systemctl daemon-reload")

    def reexec(self):
        self._do("reexec", "systemctl daemon-reexec")

    def reinstall(self):
        began = time.time()
        self.setup.install(next(self.revisions))
        self._note("reinstall", began)

    def reinstall_package(self):
        began = time.time()
        self.host.dpkg("--install", self.deb)
        self._note("package", began)

    def kill_runners(self):
        """Kill two, in whatever phase they are."""
        listing = "systemctl list-units --plain --no-legend --state=active,activating 'josh-*'"
        units = [line.split()[0] for line in self.host.out(listing).splitlines()]
        ours = [u for u in units if u.endswith(".service") and not u.startswith("josh-units")]
        for unit in self.random.sample(ours, min(2, len(ours))):
            name = unit.removeprefix("josh-").removesuffix(".service").partition("@")[0]
            kill = f"systemctl kill --kill-whom=main --signal=KILL {unit}"
            self._do("killed runner", kill, name, check=False)

    def kill_job(self):
        jobs = read_ledger(self.host.path(plan.LEDGER_FILE))
        if alive := [job for job in jobs if not job.outcome and job.last_seen > time.time() - 2]:
            job = self.random.choice(alive)
            is_ours = f"grep -qzx JOSH_RUN_ID={job.run_id} /proc/{job.pid}/environ"
            self._do("killed job", f"{is_ours} && kill -9 {job.pid}", job.source, check=False)

    def hold_lock(self):
        """Keep a source from its work, as another program may, until it must be shown late."""
        name = self.random.choice([name for name in self.sources if name.startswith("plain")])
        seconds, began = 270, time.time()
        lock = f"/var/lib/josh-units/locks/ingest-{name}.lock"
        self.host.run(f"systemd-run --quiet flock {lock} sleep {seconds}")
        self.note(Event("held lock", began, time.time() + seconds, name))

    def pause(self):
        names = [name for name in self._some(6) if name not in self.paused]
        if names := [name for name in names if self.sources[name].minutes]:
            began = time.time()
            self.host.run(["josh-units", "pause", *names])
            self.paused |= dict.fromkeys(names, (began, time.time()))

    def resume(self):
        resuming = time.time()
        self.host.run("josh-units resume --all")
        for name, (began, in_force) in self.paused.items():
            self._note("pause", began, name)
            self.note(Event("pause in force", in_force, resuming, name))
        self.paused = {}

    def trigger(self):
        for name in self._some(2):
            if name not in self.paused:
                self._do("trigger", f"josh-units trigger {name}", name)

    def run_by_hand(self):
        [name], began = self._some(1), time.time()
        done = self.host.run(f"josh-units run {name} --detach", check=False)
        # A job that fails at once has done so before `--detach` can return.
        codes = (0, 1, 75) if self.sources[name].failures_in_100 else (0, 75)
        assert done.returncode in codes, f"run {name}: {done.stderr}"
        self._note("refused by hand" if done.returncode == 75 else "run by hand", began, name)

    def look(self):
        began = time.time()
        rows = self.host.json("josh-units status --json")
        columns = ("source", "state", "last_run_id", "queued_cause")
        self._note("look", began, found=[{key: row[key] for key in columns} for row in rows])
        began = time.time()
        verdicts = [Verdict.of_row(**row) for row in self.setup.sql(VERDICTS)]
        recent = [verdict for verdict in verdicts if began - 600 < verdict.due < began]
        self._note("verdicts", began, found=recent)

    def _some(self, count):
        """Sources of different kinds, so that the many plain ones do not take all the trouble."""
        kinds = {}
        for name in self.sources:
            kinds.setdefault(name.rstrip("0123456789"), []).append(name)
        chosen = self.random.sample(list(kinds.values()), count)
        return [self.random.choice(names) for names in chosen]

    def _do(self, kind, command, source=None, *, check=True):
        began = time.time()
        if self.host.run(command, check=check).returncode == 0:
            self._note(kind, began, source)

    def _note(self, kind, began, source=None, found=None):
        self.note(Event(kind, began, time.time(), source, found))


class ClustersTrouble(Trouble):
    """The loss of one host excuses no missed tick. The longer ones outlast a lease."""

    def go_on_until(self, end):
        self.measure_delay()
        super().go_on_until(end)
        self.measure_delay()

    def _outages(self):
        return [self.cut_power, self.cut_off, self.hold_write_lock]

    def look(self):
        super().look()
        self.measure_delay()

    def measure_delay(self):
        began = time.time()
        self._note("round trips", began, found=self.setup.time_round_trips(self.host))

    def hold_write_lock(self):
        """For longer than the minute after which a writer gives up, and past a deadline."""
        began = time.time()
        waiting = self.setup.hold_write_lock(70)
        self._note("held write lock", began, found=waiting)

    def cut_power(self):
        began = time.time()
        self.host.cut_power()
        time.sleep(self.random.choice([1, 15, 130]))
        self.host.boot()
        self._note("lost host", began)

    def cut_off(self):
        began = time.time()
        self.host.run("mount -t tmpfs nothing /run/postgresql")
        time.sleep(self.random.choice([15, 130]))
        self.host.run("umount /run/postgresql")
        self._note("lost host", began)
