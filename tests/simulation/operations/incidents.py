"""What the operator does, and what befalls the host. Each takes the world and an account."""

from contextlib import suppress
from dataclasses import replace

from josh_units.commands import backup, requests
from josh_units.commands import stop as stopping
from josh_units.commands.backfill import plan_range, start_range
from josh_units.errors import JoshUnitsError
from josh_units.host.settings import Range
from josh_units.store import retention
from josh_units.store.session import open_session
from josh_units.text.times import to_utc_text
from tests.simulation import scenario
from tests.simulation.promises import Broken, Promise
from tests.simulation.scenario import HOUR, MINUTE, POOLS


def trigger(world, account):
    if not account.is_paused:
        requests.request_run(world.scope, account.spec.name, "operator")


def run_by_hand(world, account):
    world.systemd.start(account.spec.name, "manual")


def pause(world, account):
    requests.pause(world.scope, [account.spec.name], "operator", None, None)
    account.is_paused = True


def resume(world, _account):
    requests.resume(world.scope, None)
    for account in world.judge.accounts.values():
        account.is_paused &= not account.is_installed  # a removed source keeps its pause


def backfill(world, account):
    """It asks for days that no earlier range has had."""
    year, days = 1971 + world.judge.counts["backfill"], world.random.randint(2, 6)
    wanted = Range(account.spec.name, f"{year}-01-01", f"{year}-01-{1 + days:02}", "1d", ())
    asked = plan_range(world.scope, wanted, again=False).asked
    with suppress(JoshUnitsError):  # one is under way
        start_range(world.scope, asked, again=False)
        account.windows = {to_utc_text(start) for start, _ in asked.todo}
        account.has_told_of_holes = False


def stop(world, account):
    def command():
        account.windows = set()
        stopping.stop(world.scope, account.spec.name)
        account.is_stopped = not account.job

    world.machine.spawn("stop", command)


def edit(world, account):
    spec, choose = account.spec, world.random.choice
    earlier = [name for name in world.judge.accounts if name < spec.name]
    changes = [
        {"period": spec.period and choose(scenario.PERIODS) * MINUTE},
        {"retry": choose(((), (20,), (60, 400)))},
        {"pool": choose((None, *POOLS))},
        {"depends_on": tuple(world.random.sample(earlier, min(len(earlier), 1)))},
    ]
    world.install(replace(spec, **choose(changes)))


def remove_or_add(world, _account):
    """Nothing depends on the last source."""
    account = list(world.judge.accounts.values())[-1]
    if not account.job:
        account.is_installed = not account.is_installed
        account.open_ticks, account.windows = set(), set()
        world.install(account.spec)


def back_up(world, _account):
    backup.back_up(world.scope, world.folder / "backup")
    paused = {name for name, one in world.judge.accounts.items() if one.is_paused}
    world.backed_up = world.judge.pasts(), paused, world.machine.now()


def restore(world, _account):
    judge = world.judge
    if not world.backed_up or world.is_any_run_open():
        return
    backup.restore(world.scope, world.folder / "backup", None)
    (pasts, paused, made_at), world.backed_up = world.backed_up, None
    for name, account in judge.accounts.items():
        account.past, account.is_paused = pasts[name], name in paused
        account.windows, account.has_told_of_holes = set(), False
        if account.edited_at < made_at:  # the ticks since then must now be on record as missed
            account.open_ticks |= {tick for tick in account.ticks_run if tick > made_at}
        else:  # neither the backup nor the settings know the schedules that came between them
            account.open_ticks -= set(range(int(made_at) + 1, int(account.edited_at) + 1))
        for job in (job for job in account.past.jobs.values() if job.status == "running"):
            job.status = "interrupted"
    judge.troubled_at = world.machine.now()
    judge.counts["restores"] += 1
    world.db.read_runs_anew()


def prune(world, _account):
    before = world.verdicts()
    with open_session(world.scope) as db:
        deleted = retention.prune(db, world.machine.now() - world.random.uniform(0, HOUR))
    world.judge.counts["rows pruned"] += deleted
    for name, verdict in world.verdicts().items():
        if verdict != before[name]:
            what = f"was {before[name]}, and after pruning is {verdict}"
            raise Broken(Promise.OK_MEANS_DONE, world.judge.accounts[name], what)


def kill(world, _account):
    if processes := list(world.machine.processes.values()):
        world.judge.troubled_at = world.machine.now()
        world.machine.kill(world.random.choice(processes))


def power_cut(world, _account):
    world.systemd.lose_power()
    world.plan(world.random.uniform(5, world.random.choice((90, HOUR))), world.systemd.boot)


INCIDENTS = {
    trigger: 4,
    run_by_hand: 2,
    pause: 2,
    resume: 4,
    backfill: 5,
    stop: 4,
    edit: 4,
    remove_or_add: 2,
    back_up: 3,
    restore: 4,
    prune: 3,
    kill: 2,
    power_cut: 1,
}
