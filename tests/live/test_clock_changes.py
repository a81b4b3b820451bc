"""A live gap and a live repeated hour, in zones made with zic; and a suspend."""

import os
import signal
import time

import pytest

from josh_units.text.times import from_utc_text
from tests.live.clock import next_minute, once_at, run_of_tick, ticks_of, wait_until


def cron(wall, minute="%M"):
    return time.strftime(f"{minute} %H * * *", time.gmtime(wall))


@pytest.fixture(scope="module")
def change(host):
    """The moment at which the zones change."""
    at = next_minute(20) + 60
    until = time.strftime("%Y %b %d %H:%Mu", time.gmtime(at))
    rules = f"""
        Zone Test/Gap    0    - OLD {until}
                         1    - NEW
        Zone Test/Repeat 1    - OLD {until}
                         0    - NEW
        Zone Test/Brief  0:01 - OLD {until}
                         0    - NEW
    """
    host.add_zones(rules)
    schedules = {
        "fixed-in-gap": f"TZ=Test/Gap {cron(at + 600)}",
        "wild-in-gap": f"TZ=Test/Gap {cron(at, '*')}",
        "wild-in-repeat": f"TZ=Test/Repeat {cron(at, '*')}",
        "fixed-in-repeat": f"TZ=Test/Brief {cron(at)}",
        "asleep": once_at(at + 60),
    }
    tables = (
        f'[source.{name}]\nschedule = "{text}"\ncommand = "true"\n'
        for name, text in schedules.items()
    )
    host.configure('[defaults]\nrandomized_delay = "0s"\nstartup_delay = "4s"\n' + "".join(tables))
    return at


@pytest.fixture(scope="module", autouse=True)
def woken_at(host, change):
    """Live through the change, and sleep through the next tick. Gives the end of the sleep."""
    run_of_tick(host, "fixed-in-gap", change, 200)
    run_of_tick(host, "wild-in-repeat", change)
    host.run("systemctl restart josh-fixed-in-repeat.timer")
    wait_until(change + 20)
    # To a timer, a systemd that stands still while the clock goes on is a suspend.
    init = host.init_pid()
    os.kill(init, signal.SIGSTOP)
    try:
        wait_until(change + 60 + 17)
        return time.time()
    finally:
        os.kill(init, signal.SIGCONT)


def test_a_time_in_the_gap_runs_once_when_the_gap_ends(host, change):
    assert ticks_of(host.runs("fixed-in-gap")) == [change]


def test_a_wildcard_runs_through_the_repeated_hour_and_not_in_the_gap(host, change):
    assert change in ticks_of(host.runs("wild-in-repeat"))
    assert change not in ticks_of(host.runs("wild-in-gap") + host.skips("wild-in-gap"))


def test_a_fixed_time_runs_on_the_first_pass_only(host, change):
    assert ticks_of(host.runs("fixed-in-repeat")) == [change - 60]
    assert host.skips("fixed-in-repeat") == []


def test_a_tick_slept_through_runs_once_after_the_startup_delay(host, change, woken_at):
    assert from_utc_text(run_of_tick(host, "asleep", change + 60)["started_at"]) >= woken_at + 4
    assert len(host.runs("asleep")) == 1


def test_the_first_pass_is_written_out_where_no_dst_flag_tells_the_two_apart(host, change):
    timer = host.path("/etc/systemd/system/josh-fixed-in-repeat.timer").read_text()
    assert time.strftime("OnCalendar=%Y-%m-%d %H:%M:00 UTC", time.gmtime(change - 60)) in timer
