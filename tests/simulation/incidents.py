"""What operators and bad luck do to the host. Each takes the world and a source's account."""

import math

from josh_units.commands import requests
from josh_units.model.start import Planned
from tests.simulation import scenario
from tests.simulation.ledger import NEVER
from tests.simulation.scenario import HOUR, MINUTE
from tests.steps import plan_run, record_pass


def trigger(world, account):
    if not world.ledger.is_paused(account):
        requests.request_run(world.scope, account.spec.name, "operator")
        account.owed.setdefault("trigger", world.machine.monotonic)


def plan(world, account):
    at = int(world.machine.now() + world.random.uniform(2, 30 * MINUTE))
    plan_run(world.scope, Planned(at, account.spec.name, "operator"))
    account.plans.add(at)


def mute(world, account):
    requests.mute(world.scope, [account.spec.name], "operator", world.machine.now() + HOUR)


def unplug(world, _account):
    """Every condition changes its reply."""
    world.ledger.is_unplugged = not world.ledger.is_unplugged


def run_by_hand(world, account):
    world.systemd.start(account.spec.name, "manual")


def pause(world, account):
    end = int(world.machine.now() + world.random.uniform(10, HOUR)) + 0.5
    until = world.random.choice((None, end, end))
    requests.pause(world.scope, [account.spec.name], "operator", None, until)
    world.ledger.pause(account, until or math.inf)


def resume(world, _account):
    requests.resume(world.scope, None)
    for account in world.ledger.accounts.values():
        account.paused_until = NEVER


def kill(world, _account):
    if processes := list(world.machine.processes.values()):
        victim = world.random.choice(processes)
        if not victim.unit.endswith(".service"):
            world.ledger.troubled_at = world.machine.monotonic
        world.machine.kill(victim)


def kill_in_mid_write(world, _account):
    world.systemd.dooms_next_runner = True


def power_cut(world, _account):
    world.db.unlock()
    world.systemd.lose_power()
    world.plan(scenario.draw_outage(world.random), world.systemd.boot)


def step_clock(world, _account):
    # Whether a pause that has just run out is over would otherwise depend on who had looked.
    record_pass(world.scope)
    machine, ledger = world.machine, world.ledger
    for account in ledger.accounts.values():
        if not ledger.is_paused(account):
            account.paused_until = NEVER
    step = world.random.choice((-1, 1)) * world.random.choice((5, 100, 20 * MINUTE))
    # Beyond three hours the product believes the new time, and repeats ticks, as cron does.
    if machine.now() + step > ledger.latest_time - 2 * HOUR:
        machine.offset += step
        ledger.is_troubled, ledger.clock_stepped_at = True, machine.monotonic
        world.systemd.note_clock_step()


def lock_database(world, _account):
    world.db.lock()
    world.plan(world.random.uniform(1, world.random.choice((50, 600))), world.db.unlock)


def hold_lock(world, account):
    """Another program takes the source's lock for a while."""
    name, seconds = account.spec.name, world.random.uniform(1, 400)

    def hold():
        if world.ledger.take_lock(name, world.machine.current):
            account.locked_out_at = world.machine.monotonic + seconds
            world.machine.sleep(seconds)

    world.machine.spawn(f"flock-{name}", hold, lambda one: world.ledger.note_exit(name, one))


def restart_timer(world, account):
    world.systemd.restart_timer(account.spec.name)


def reinstall(world, account):
    edited = scenario.draw_edit(world.random, account.spec)
    # The ledger enters each minute once, so it has no second schedule for minutes that repeat.
    if world.machine.now() >= world.ledger.latest_time:
        world.ledger.reinstall(edited)
    world.install()


# The commands among the others would only wait for the database, or fail.
WHILE_LOCKED = ("run_by_hand", "kill", "kill_in_mid_write", "power_cut", "restart_timer")
