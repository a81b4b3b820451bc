"""What befalls a cluster. Each takes the world and one of its hosts, which is up and awake."""

from functools import partial

from josh_units.commands import requests
from tests.simulation.scenario import MINUTE


def draw_skew(random):
    """Mostly what a host with a poor time server has, and sometimes too much to take ticks."""
    return random.uniform(-1, 1) * random.choices((0.1, 5, 55, 15 * MINUTE), (6, 4, 3, 1))[0]


def power_cut(world, host):
    host.lose_power()
    world.plan(_draw_length(world), host, host.boot)


def partition(world, host):
    _cut(world, [host])


def split(world, host):
    _cut(world, [one for one in world.hosts if one is host or world.random.random() < 0.5])


def outage(world, _host):
    _cut(world, world.hosts)


def lose_commits(world, _host):
    for host in world.hosts:
        host.link.commits_to_spoil = [world.random.random() < 0.7 for _ in range(3)]


def step_clock(world, host):
    world.set_skew(host, draw_skew(world.random))


def suspend(world, host):
    host.asleep_until = world.monotonic + _draw_length(world)
    world.judge.note_suspend(host.name)


def freeze_runner(world, host):
    """Its job works on. Only systemd's watchdog can end that before the runner thaws."""
    for process in world.runners_with_jobs(host)[:1]:
        process.wake_at = world.monotonic + _draw_length(world)


def kill(world, host):
    for process in world.runners_with_jobs(host)[:1]:
        host.hardware.kill(process)


def kill_in_mid_write(_world, host):
    host.dooms_next_runner = True


def trigger(world, host):
    if not host.link.cuts and not host.link.commits_to_spoil:
        requests.request_run(
            host.scope, world.random.choice(list(world.judge.accounts)), "operator"
        )


def _cut(world, hosts):
    seconds, swallows = _draw_length(world), world.random.random() < 0.5
    for host in hosts:
        host.link.cuts.append(swallows)
        world.plan(seconds, host, partial(host.link.cuts.remove, swallows))


def _draw_length(world):
    """Shorter than a lease, about as long, or far longer."""
    return world.random.uniform(1, world.random.choice((MINUTE, 3 * MINUTE, 10 * MINUTE)))


INCIDENTS = {
    power_cut: 4,
    partition: 5,
    split: 2,
    outage: 2,
    lose_commits: 3,
    step_clock: 4,
    suspend: 3,
    freeze_runner: 4,
    kill: 2,
    kill_in_mid_write: 2,
    trigger: 4,
}
