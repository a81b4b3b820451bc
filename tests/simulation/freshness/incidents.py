"""What the operator does, and what befalls the host. Each takes the world and an account."""

import math
from contextlib import suppress

from josh_units.commands import requests
from josh_units.commands.backfill import plan_range, start_range
from josh_units.errors import JoshUnitsError
from josh_units.host.settings import Range
from tests.simulation.freshness import sources
from tests.simulation.history import NEVER
from tests.simulation.scenario import HOUR, MINUTE


def trigger(world, account):
    if not world.judge.is_paused(account):
        requests.request_run(world.scope, account.name, "operator")
        account.owed.setdefault("trigger", world.machine.now())


def run_by_hand(world, account):
    """A start that is killed beside a run is left to the world `host`, which knows two rows."""
    if not (account.job and world.systemd.dooms_next_runner):
        world.systemd.start(account.name, "manual")


def expire_token(world, account):
    """All its jobs fail for a while."""
    account.fails_until = world.machine.now() + world.random.uniform(5 * MINUTE, HOUR)


def pause(world, account):
    end = int(world.machine.now() + world.random.uniform(10, HOUR)) + 0.5
    until = world.random.choice((None, end, end))
    requests.pause(world.scope, [account.name], "operator", None, until)
    account.paused_until = max(account.paused_until, until or math.inf)
    account.owed.pop("retry", None)


def resume(world, _account):
    requests.resume(world.scope, None)
    for account in world.judge.accounts.values():
        account.paused_until = NEVER


def backfill(world, account):
    year = 1971 + world.judge.counts["backfill"]
    wanted = Range(account.name, f"{year}-01-01", f"{year}-01-03", "1d", ())
    with suppress(JoshUnitsError):  # one is under way
        start_range(world.scope, plan_range(world.scope, wanted, again=False).asked, again=False)


def edit(world, account):
    world.install(sources.draw_edit(world.random, account.spec))


def kill(world, _account):
    if processes := list(world.machine.processes.values()):
        world.machine.kill(world.random.choice(processes))


def kill_in_mid_write(world, _account):
    world.systemd.dooms_next_runner = True


def power_cut(world, _account):
    def boot():
        world.judge.note_boot(down_since)
        world.systemd.boot()

    down_since = world.machine.now()
    world.systemd.lose_power()
    longest = world.random.choices((90, HOUR, 40 * HOUR), (5, 3, 1))[0]
    world.plan(world.random.uniform(5, longest), boot)


INCIDENTS = {
    trigger: 5,
    run_by_hand: 3,
    expire_token: 2,
    pause: 2,
    resume: 3,
    backfill: 2,
    edit: 3,
    kill: 2,
    kill_in_mid_write: 1,
    power_cut: 2,
}
