"""One seed's cluster, from its installs to a calm end. One host acts at a time."""

import heapq
import math
import os
from dataclasses import replace
from functools import cache, partial
from itertools import count
from random import Random

from josh_units.cluster import published
from josh_units.host import clock
from josh_units.install.install import install
from josh_units.model.run import Outcome, Progress
from josh_units.runner import fire
from josh_units.store.session import Database
from tests.fakes import NOON
from tests.simulation import scenario, wiring
from tests.simulation.cluster.deadlines import Deadlines
from tests.simulation.cluster.host import Host
from tests.simulation.cluster.incidents import INCIDENTS, draw_skew
from tests.simulation.cluster.judge import Judge
from tests.simulation.cluster.network import LinkedConnection, new_database
from tests.simulation.scenario import HOUR, MINUTE

# How often a cluster has each size. A tick costs as many fires as there are hosts.
SIZES = {2: 30, 3: 12, 5: 4, 10: 2, 20: 1, 50: 1}
_HOST_HOURS_OF_TROUBLE = 12
_MEAN_GAP = 3 * MINUTE
# Time for a clock that was ahead to be overtaken, and for all that was troubled to be mended.
_MENDING, _CALM = 35 * MINUTE, 5 * MINUTE
_TIME_TO_OBEY = 20  # the longest from SIGTERM to SIGKILL


class Cluster:
    def __init__(self, seed, folder, say):
        self.random, self._folder, self._say = Random(seed), folder, say
        self.monotonic, self._began = 0.0, NOON + self.random.uniform(0, HOUR)
        self._specs = _with_deadlines(_draw_sources(self.random), Random(seed))
        self.judge, self._connection = Judge(self._specs), new_database(self.true_time)
        self.deadlines = Deadlines(self._specs, self.true_time, self.judge.counts)
        [size] = self.random.choices(list(SIZES), list(SIZES.values()))
        self.hosts = [self._new_host(f"host-{number}") for number in range(size)]
        self._acting = self.hosts[0]
        self._events, self._order = [], count()
        self._next_of = {}  # by host, the number of its own next event; its earlier ones are void
        self._attempts = {}  # by process
        self._calm_at = max(_HOST_HOURS_OF_TROUBLE * HOUR / size, 30 * MINUTE)

    def true_time(self):
        return self._began + self.monotonic

    def run(self, patches):
        self._wire(patches)
        for host in self.hosts:
            self._act(host, partial(self._install, host))
        for host in self.hosts:
            self.plan(0, host, partial(self.set_skew, host, draw_skew(self.random)))
            self.plan(self._calm_at, host, partial(self.set_skew, host, 0))
        self._plan_incident()
        end = self._calm_at + _MENDING + _CALM
        try:
            while self.monotonic < end + MINUTE:
                self._step()
        finally:
            for host in self.hosts:
                self._act(host, host.lose_power)
        ticks = (self._began, self._began + end - _CALM, self._began + end)
        self.judge.check_record(self._connection, *ticks)
        self.deadlines.check_record(self._connection, self._began + self._calm_at, ticks[-1])
        self._connection.close()
        self.judge.counts[f"clusters of {len(self.hosts)} hosts"] += 1
        return self.judge.counts

    def plan(self, seconds, host, action):
        heapq.heappush(self._events, (self.monotonic + seconds, next(self._order), host, action, 0))

    def set_skew(self, host, seconds):
        self._tell(f"{host.name} has its clock off by {seconds:.1f} s")
        host.hardware.offset = self._began + seconds
        if host.is_up:
            host.note_clock_step()

    def runners_with_jobs(self, host):
        return [one for one in host.hardware.processes.values() if one in self._attempts]

    def _new_host(self, name):
        root = str(self._folder / name / "root")
        return Host(name, root, self._specs, self._began, self.random, self._run_job)

    def _wire(self, patches):
        def connect(*_):
            return LinkedConnection(self._connection, self._acting.link)

        wiring.connect(patches, lambda: self._acting.hardware)
        patches.setattr(Database, "_connect", connect)
        patches.setattr(os, "urandom", self.random.randbytes)
        # These would only cost time: no outcome here depends on them.
        patches.setattr(published, "digest", cache(published.digest))
        patches.setattr(fire, "note_unrecorded", lambda *_: None)

    def _install(self, host):
        folder = self._folder / host.name
        folder.mkdir()
        (folder / "url").write_text("postgresql:///simulated")
        (folder / "url").chmod(0o600)
        own = f'[cluster]\ndatabase_url_file = "url"\nhost_name = "{host.name}"\n'
        text = f"{own}[defaults]\nshared = true\n{scenario.config_text(self._specs)}"
        (folder / "config.toml").write_text(text)
        self._tell(f"installs\n{text}")
        with wiring.installing():
            install(host.scope, folder / "config.toml", lambda _: None, dry_run=False)
        host.arm()

    def _step(self):
        at, number, host, action, is_its_own = heapq.heappop(self._events)
        if not is_its_own or self._next_of[host] == number:
            self.monotonic = max(self.monotonic, at)
            self._act(host, action)

    def _act(self, host, action):
        self._acting, host.hardware.monotonic = host, self.monotonic
        action()
        at, following = host.next_event()
        number = self._next_of[host] = next(self._order)
        heapq.heappush(self._events, (at, number, host, following, 1))

    def _plan_incident(self):
        """Half of them strike a host that has a job."""
        gap = self.random.expovariate(1 / self.random.choice((20, _MEAN_GAP, _MEAN_GAP)))
        if self.monotonic + gap < self._calm_at:
            self.plan(gap, self.hosts[0], self._incident)

    def _incident(self):
        awake = [one for one in self.hosts if one.is_up and one.asleep_until <= self.monotonic]
        busy = [one for one in awake if self.runners_with_jobs(one)]
        if choice := self.random.choice((awake, busy)) or awake:
            host = self.random.choice(choice)
            [incident] = self.random.choices(list(INCIDENTS), list(INCIDENTS.values()))
            self._tell(f"{incident.__name__} ({host.name})")
            self.judge.counts[incident.__name__] += 1
            self.plan(0, host, partial(incident, self, host))
        self._plan_incident()

    def _run_job(self, host, attempt):
        name, process = attempt.run.source, host.hardware.current
        job = self.judge.begin(attempt.run)
        self._tell(f"{name} begins {job} for {attempt.run.scheduled_for}")
        self._attempts[process], began = attempt, host.hardware.now()
        self._watch(host, process)
        try:
            job.status = self._work(attempt, job)
        finally:
            del self._attempts[process]
            self.judge.end(name, job)
            self._tell(f"{name} ends {job}")
        self.deadlines.enter(attempt.run, began, host.hardware.now(), job.status)
        if attempt.lease.loss:
            self.judge.counts["jobs ended for their lease"] += 1
        return Outcome(job.status), Progress()

    def _watch(self, host, process):
        """This is systemd's watchdog, which sleeps when its host does."""
        attempt = self._attempts.get(process)
        if limit := attempt and attempt.journal.watchdog_at:
            if (left := max(limit, host.asleep_until + 1) - self.monotonic) > 0:
                self.plan(left + 0.001, host, partial(self._watch, host, process))
            else:
                self.judge.counts["runners killed by the watchdog"] += 1
                host.hardware.kill(process)

    def _work(self, attempt, job):
        """Watch the job as the runner does. It takes as long as it may to obey a SIGTERM."""
        name, lease, signals = attempt.run.source, attempt.lease, attempt.signals
        seconds, status = scenario.draw_job(self.random, self.judge.accounts[name].spec)
        if self.monotonic > self._calm_at:
            seconds, status = 1, "success"
        end = self.monotonic + min(seconds, 10 * MINUTE)
        while not lease.has_run_out:
            self.judge.note_work(name, job)
            killed_at = signals.stop_at + _TIME_TO_OBEY if signals.stop_at else math.inf
            if self.monotonic >= min(end, killed_at):
                return "interrupted" if signals.stop_at else status
            pause = min(lease.keep() or 1, attempt.skip_passing_ticks())
            clock.sleep(min(pause, min(end, killed_at) - self.monotonic))
        return "interrupted"

    def _tell(self, what):
        if self._say:
            self._say(f"{self.true_time():.2f} {what}")


def _draw_sources(random):
    """Most tick every minute and seldom fail. What a host does for itself is left out."""
    return [
        replace(
            spec,
            period=spec.period and random.choices((MINUTE, spec.period), (5, 1))[0],
            failure_rate=spec.failure_rate / 5,
            timeout=30 * MINUTE,
            at_boot=False,
            has_condition=False,
        )
        for spec in scenario.draw_sources(random).values()
    ]


def _with_deadlines(specs, random):
    """Give half of them a deadline every twenty minutes."""
    firsts = [random.choice((None, random.randrange(20))) for _ in specs]
    return [
        spec if first is None else replace(spec, ready_by=tuple(range(first, 60, 20)))
        for spec, first in zip(specs, firsts, strict=True)
    ]
