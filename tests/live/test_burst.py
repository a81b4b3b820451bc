"""Many sources that are due in the same second."""

import time
from itertools import accumulate

import pytest

from josh_units.text.times import to_utc_text
from tests.live import jobs
from tests.live.clock import wait_until, zone_turning_at
from tests.needs import wait_for

SIZES = [24, pytest.param(200, marks=[pytest.mark.alone, pytest.mark.repeat])]


def burst(host, names):
    """Install the sources and wait for their tick, which is given."""
    tick, zone = int(time.time()) + 30, "Test/Soon"
    wall = time.gmtime(tick + zone_turning_at(host, zone, tick))
    table = {"schedule": time.strftime(f"TZ={zone} %M %H * * *", wall), "pool": "heavy"}
    jobs.set_up(host, dict.fromkeys(names, table), "[pool.heavy]\nslots = 4\n")
    assert time.time() < tick
    wait_until(tick)
    return tick


def assert_each_ran_once(host, names, tick):
    query = f"SELECT source, status FROM ingestion_runs WHERE scheduled_for = '{to_utc_text(tick)}'"
    wait_for(lambda: len(host.sql(f"{query} AND status = 'success'")) >= len(names), 180, 2)
    assert sorted(run["source"] for run in host.sql(query)) == sorted(names)
    assert host.sql("SELECT * FROM ingestion_skips") == []


def line_behind_the_first_four(host, names):
    """In the order of arrival, once all have come and only those four have processes."""
    query = "SELECT source FROM ingestion_queue ORDER BY id"
    expected = (len(names) - 4, 4)
    wait_for(lambda: (len(host.sql(query)), len(jobs.ledger(host, *names))) == expected, 180, 2)
    wait_for(lambda: sum("/srv/job" not in line for line in jobs.our_processes(host)) == 4, every=1)
    return [entry["source"] for entry in host.sql(query)]


@pytest.mark.parametrize("size", SIZES)
def test_none_is_lost_and_they_wait_for_a_pool_of_4_in_order_with_no_process(host, size):
    names = [f"s{n}-of-{size}" for n in range(size)]
    host.write(f"{jobs.FOLDER}/hold", "")
    tick = burst(host, names)
    line = line_behind_the_first_four(host, names)
    jobs.unmark(host, "hold")
    assert_each_ran_once(host, names, tick)
    ledger = [entry.split() for entry in jobs.ledger(host, *names)]
    assert max(accumulate(1 if event == "start" else -1 for event, _ in ledger)) == 4
    # Four may be starting at once, so a job can write its line before three that were ahead.
    started = [name for event, name in ledger if event == "start"][4:]
    assert sorted(started) == sorted(line)
    assert max(line.index(name) - place for place, name in enumerate(started)) <= 3
