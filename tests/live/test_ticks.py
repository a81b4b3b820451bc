"""At most once, and every tick accounted for. All of these share three turns of the minute."""

from datetime import datetime

import pytest

from josh_units.text.times import to_utc_text
from tests.live.clock import next_minute, run_of_tick, ticks_of, wait_until
from tests.needs import wait_for

CONFIG = """
[defaults]
randomized_delay = "0s"
[source.seventy]
schedule = "* * * * *"
command = "sleep 70"
[source.forty]
schedule = "* * * * *"
randomized_delay = "30s"
command = "sleep 40"
[source.held]
schedule = "* * * * *"
command = '[ $JOSH_MODE = incremental ] || until [ -e go ]; do sleep .5; done'
[source.steady]
schedule = "* * * * *"
command = "sleep 3"
[source.follower]
every = "1m"
depends_on = ["steady"]
needs_success_within = "1m"
command = "true"
[source.blocked]
schedule = "* * * * *"
depends_on = ["failing"]
needs_success_within = "1h"
command = "true"
[source.failing]
schedule = "* * * * *"
command = "false"
[source.hanging]
schedule = "* * * * *"
command = "sleep 1000"
[source.paused]
schedule = "* * * * *"
command = "true"
[source.edited]
schedule = "0 0 29 2 *"
command = "true"
"""


@pytest.fixture(scope="module")
def first(host):
    """The first tick. The schedules come last, and well before a minute turns."""
    host.configure(CONFIG.replace("* * * * *", "0 0 29 2 *").replace('"1m"', '"7000d"', 1))
    host.run("josh-units backfill held --detach")
    set_mode(host, "paused")
    wait_until(next_minute(30) - 59)
    host.configure(CONFIG)
    return next_minute()


def set_mode(host, mode):
    host.sql(f"UPDATE ingestion_sources SET schedule_mode = '{mode}' WHERE name = 'paused'")


def skips(host, source):
    return [(row["reason"], row["count"]) for row in host.skips(source)]


def test_a_tick_during_a_backfill_is_a_skip_and_no_failure(host, first):
    wait_until(first)
    assert wait_for(lambda: skips(host, "held")) == [("lock_held", 1)]
    wait_for(lambda: "LockHeld: run 1 (backfill, by root)" in host.journal("-u", "josh-held"))
    wait_for(lambda: host.show("josh-held.service", "ActiveState") == "inactive")
    assert host.json("josh-units status held --json")[0]["state"] == "running"
    host.run("touch /var/lib/josh-units/work/held/go")


def test_a_bare_update_pauses_and_resumes(host, first):
    assert wait_for(lambda: skips(host, "paused")) == [("paused", 1)]
    set_mode(host, "scheduled")


def test_restarts_reloads_and_an_edit_start_no_run(host, first):
    run_of_tick(host, "follower", first)
    host.run("""set -e
        systemctl restart josh-steady.timer josh-held.timer josh-paused.timer
        systemctl daemon-reload
        systemctl daemon-reexec
        systemctl stop josh-steady.timer
        systemctl start josh-steady.timer
    """)
    assert host.configure(CONFIG.replace("0 0 29 2 *", "* * * * *"))["updated"] == ["edited"]
    for source, expected in (("steady", [first]), ("held", []), ("paused", []), ("edited", [])):
        run_of_tick(host, source, first + 60)
        assert ticks_of(host.runs(source, "triggered_by = 'scheduler'")) == [*expected, first + 60]


def test_a_70_second_job_next_starts_at_minute_two(host, first):
    run_of_tick(host, "seventy", first + 120)
    assert ticks_of(host.runs("seventy")) == [first, first + 120]
    assert skips(host, "seventy") == [("lock_held", 1)]
    assert host.runs("seventy")[0]["status"] == "success"


def test_a_dependant_of_the_same_minute_goes_second(host, first):
    run_of_tick(host, "follower", first + 120)
    pairs = list(zip(host.runs("steady"), host.runs("follower"), strict=True))
    assert len(pairs) == 3
    assert all(steady["finished_at"] <= follower["started_at"] for steady, follower in pairs)


def test_one_sources_failure_or_hang_touches_only_what_depends_on_it(host, first):
    assert wait_for(lambda: skips(host, "blocked") == [("blocked", 3)])
    states = {row["source"]: row["state"] for row in host.json("josh-units status --json")}
    assert (states["failing"], states["blocked"], states["hanging"]) == (
        "failed",
        "blocked",
        "running",
    )
    for run in host.runs("edited"):
        started, tick = (
            datetime.fromisoformat(run[key]) for key in ("started_at", "scheduled_for")
        )
        assert tick <= started


def test_an_install_that_arms_a_stopped_timer_starts_no_run(host, first):
    host.run("systemctl stop josh-steady.timer")
    tick = ticks_of(host.runs("steady"))[-1]
    # As if the timer had been stopped before its last tick.
    host.sql(f"""UPDATE ingestion_sources SET last_tick_at = '{to_utc_text(tick - 60)}',
                 busy_until = NULL WHERE name = 'steady'""")
    assert host.json("josh-units install --json")["changed"] is True
    assert ticks_of(host.skips("steady")) == [tick]


def test_a_40_second_job_with_a_30_second_delay_loses_nothing(host, first):
    """Last, because its wait would take half of the minute that those above have to end in."""
    run_of_tick(host, "forty", first + 120)
    ticks = ticks_of(host.runs("forty"))
    assert ticks == [first, first + 60, first + 120, *range(first + 180, ticks[-1] + 1, 60)]
    assert skips(host, "forty") == []
