"""A database on a disk that fills up during a run, and stays full across a tick."""

from tests.live.clock import ended_run, next_minute, once_at, run_of_tick, wait_until
from tests.needs import wait_for

CONFIG = """
    [defaults]
    randomized_delay = "0s"
    startup_delay = "0s"
    [source.due]
    schedule = "ONCE"
    catch_up = true
    command = "true"
    [source.under-way]
    user = "root"
    command = "until [ -e go ]; do sleep .5; done"
"""
STATE, CACHE = "/var/lib/josh-units", "/var/cache/josh-units"


def test_a_full_disk_loses_neither_an_outcome_nor_a_catch_up_tick(host):
    host.run(f"mount -t tmpfs -o size=2M,mode=755 tmpfs {STATE}/db")
    tick = next_minute(62)  # so soon after a boot, catching up is left to the boot pass
    host.configure(CONFIG.replace("ONCE", once_at(tick)))
    host.stop_health_timer()
    host.run("josh-units run under-way --detach")
    host.sql("PRAGMA wal_checkpoint(TRUNCATE)")
    host.run(f"cat /dev/zero > {STATE}/db/ballast; touch {STATE}/work/under-way/go")
    wait_for(lambda: "Keeping the outcome" in host.journal("-t", "josh-under-way"))
    wait_until(tick + 2)
    wait_for(lambda: "is full" in host.journal("-t", "josh-due"))
    host.run(f"rm {STATE}/db/ballast; josh-units health-pass")
    assert ended_run(host, "under-way")["status"] == "success"
    run_of_tick(host, "due", tick)
    assert host.skips("due") == []


DUMPS = """
    [source.background]
    command = "head -c 10M /dev/urandom > dump & wait"
    [source.substitution]
    command = 'echo "$(head -c 10M /dev/urandom > dump)"'
    [source.imported]
    preset = "cron"
    user = "root"
    working_directory = "/var/lib/josh-units/work"
    command = ["/bin/sh", "-c", "head -c 10M /dev/urandom | gzip > dump.gz; echo done"]
    [source.late]
    command = "rm gone | cat"
"""


def test_a_script_that_fills_the_disk_of_its_own_folder_fails(host):
    host.run(f"mount -t tmpfs -o size=2M,nr_inodes=64,mode=755 tmpfs {STATE}/work")
    host.run(f"mount --mkdir -t tmpfs -o size=4k,nr_inodes=64,mode=755 tmpfs {CACHE}")
    host.configure(DUMPS)
    host.run(f"! cat /dev/zero > {CACHE}/ballast")
    for name, place in ("background",) * 2, ("substitution",) * 2, ("imported", "pipe"):
        host.run(f"! josh-units run {name}")
        assert f"{place}, exited with status 1 at line 1" in host.runs(name)[-1]["error"]
    # With no room even for a name, a script still starts and is judged, since it may make room.
    host.run(f"cd {CACHE}; touch $(seq 64); cd {STATE}/work; ! touch $(seq 64)")
    host.run("! josh-units run late")
    assert host.runs("late")[-1]["error"].startswith("rm, in a pipe, exited with status 1")
