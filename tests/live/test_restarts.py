"""What is on record is what happened, through restarts and power cuts."""

import pytest

from tests.live.clock import ended_run, next_minute, once_at, run_of_tick
from tests.needs import wait_for

GATED = "touch ready; until [ -e go ]; do sleep .5; done"
CONFIG = f"""
    [defaults]
    randomized_delay = "0s"
    startup_delay = "0s"
    [source.behind]
    schedule = "ONCE"
    catch_up = true
    command = '[ $JOSH_MODE = incremental ] || {{ {GATED}; }}'
    [source.cut]
    schedule = "* * * * *"
    command = "sleep 1000"
    [source.restarted]
    command = 'sleep 1000 "$@"'
    [source.unlocked]
    user = "root"
    command = "{GATED}"
"""
WORK = "/var/lib/josh-units/work"


@pytest.fixture(scope="module", autouse=True)
def tick(host):
    tick = next_minute(10)
    host.configure(CONFIG.replace("ONCE", once_at(tick)))
    host.run("josh-units backfill behind --detach")
    wait_for(lambda: host.sql("SELECT * FROM ingestion_queue WHERE cause = 'tick'"), 120, 1)
    host.run(f"touch {WORK}/behind/go")
    run_of_tick(host, "behind", tick)
    return tick


def test_a_catch_up_tick_behind_a_backfill_has_a_run_and_no_skip(host):
    assert [run["cause"] for run in host.runs("behind")] == ["manual", "tick"]
    assert host.skips("behind") == []


def test_a_restarted_backfill_makes_no_run(host):
    host.run("josh-units backfill restarted --detach -- 2020")
    unit = f"josh-restarted@{host.runs('restarted')[0]['instance']}"
    host.run(f"systemctl kill --kill-whom=main --signal=INT {unit}; systemctl restart {unit}")
    wait_for(lambda: "Refused" in host.journal("-t", "josh-restarted"))
    assert [run["mode"] for run in host.runs("restarted")] == ["backfill"]


def test_an_open_run_keeps_a_second_out_though_its_lock_file_is_new(host):
    host.run("josh-units run unlocked --detach")
    host.run("rm /var/lib/josh-units/locks/ingest-unlocked.lock; josh-units install")
    assert host.run("josh-units run unlocked", check=False).returncode == 75
    host.run(f"touch {WORK}/unlocked/go")
    assert (ended_run(host, "unlocked")["status"], len(host.runs("unlocked"))) == ("success", 1)


def test_a_tick_within_a_run_is_lock_held_even_after_a_power_cut(host):
    wait_for(lambda: host.skips("cut"), 150, 1)
    host.cut_power()
    host.boot()
    assert ended_run(host, "cut")["status"] == "interrupted"
    assert host.skips("cut")[0]["reason"] == "lock_held"
