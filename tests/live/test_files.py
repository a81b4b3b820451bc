"""Files that arrive. The health timer is off, so only the path unit and the alarm start a run."""

import os
import random
import threading
import time
from collections import defaultdict

import pytest

from tests.live import jobs
from tests.needs import wait_for

SETTLE = 4
# It notes each file that it is given, and whether that has its last line. Loading takes a while.
LOADER = """
    #!/usr/bin/python3
    import os, time

    with open(f"/srv/jobs/{os.environ['JOSH_SOURCE']}-{os.environ['JOSH_RUN_ID']}", "w", 1) as log:
        for path in open(os.environ["JOSH_FILES"]).read().splitlines():
            print(os.path.basename(path), open(path).read().endswith("end\\n"), file=log)
    time.sleep(1.5)
"""


@pytest.fixture(scope="module", params=["bookworm", "trixie", "trixie-user"])
def suite(request):
    return request.param


def watch(host, name):
    host.write("/srv/loader", LOADER, 0o755)
    host.path(jobs.FOLDER).mkdir(exist_ok=True)
    host.path(jobs.FOLDER).chmod(0o777)
    config = f"""
        [source.{name}]
        watch = "/srv/in 100%/{name}/*.csv"
        settle = "{SETTLE}s"
        command = ["/srv/loader"]
        writable = ["{jobs.FOLDER}"]
    """
    host.configure(config)
    assert not host.configure(config)["changed"]
    host.stop_health_timer()
    return host.path(f"/srv/in 100%/{name}")


def deliver(folder, numbers, stalled):
    """Write in place, in two halves, and give half of the files an old date after each half.

    `stalled` gets those over which a busy machine has kept us for too long to expect anything.
    """
    began = time.monotonic()
    for text in ("begin\n", "end\n"):
        for number in numbers:
            with (folder / f"{number}.csv").open("a") as file:
                file.write(text)
            if number % 2:
                os.utime(folder / f"{number}.csv", (1e9, 1e9))
        if text != "end\n":
            time.sleep(1.5)  # longer than it takes a scan to follow the event
    if time.monotonic() - began >= SETTLE:
        stalled.update(f"{number}.csv" for number in numbers)


def kill_the_runner(host, name):
    host.run(f"systemctl kill --signal=KILL josh-{name}@files.service", check=False)


def kill_the_dispatcher(host, _):
    host.run("systemctl kill --signal=KILL josh-units-trigger.service", check=False)


def cut_the_power(host, _):
    host.cut_power()
    host.boot()


def reboot(host, _):
    host.as_root("systemctl poweroff", check=False)
    host.wait_until_off()
    host.boot()


def done(host, name):
    query = f"SELECT count(*) AS n FROM ingestion_files WHERE source = '{name}' AND state = 'done'"
    return host.sql(query)[0]["n"]


def judge(host, name, count, stalled):
    """By the job's own notes, each file was whole, and in runs only until one of them succeeded."""
    statuses = defaultdict(list)
    for run in host.runs(name):
        notes = host.path(f"{jobs.FOLDER}/{name}-{run['id']}")
        for line in notes.read_text().splitlines() if notes.exists() else ():
            file, is_whole = line.split()
            assert is_whole == "True" or file in stalled, (run["id"], file)
            statuses[file].append(run["status"])
    assert statuses.keys() == {f"{number}.csv" for number in range(count)}
    for file, seen in statuses.items():
        assert seen[-1] == "success", (file, seen)
        assert seen.count("success") == 1 or file in stalled, (file, seen)
    assert len(stalled) <= count / 2


def go_through(host, name, count, troubles):
    """Deliver a share of the files before each trouble, and a further share during it."""
    folder, stalled = watch(host, name), set()
    folder.mkdir(parents=True)  # it was missing at the install
    shares = [range(at, count, 2 * len(troubles)) for at in range(2 * len(troubles))]
    for trouble in troubles:
        deliver(folder, shares.pop(), stalled)
        wait_for(lambda: host.runs(name, "status = 'running'"), 90, every=0.1)
        writer = threading.Thread(target=deliver, args=(folder, shares.pop(), stalled))
        writer.start()
        trouble(host, name)
        writer.join()
    wait_for(lambda: done(host, name) == count, 120)
    wait_for(lambda: not [line for line in jobs.our_processes(host) if "josh" in line])
    judge(host, name, count, stalled)
    ended = [run["status"] for run in host.runs(name)]
    print(f"{len(ended)} runs, {ended.count('interrupted')} interrupted, {len(stalled)} stalled")
    assert set(ended) == {"success", "interrupted"}
    assert jobs.status(host, name)["state"] == "ok"


def test_no_file_is_lost_to_a_kill_or_a_power_cut(host):
    go_through(host, "few", 40, [kill_the_runner, cut_the_power])
    assert "josh-few.path" not in host.out("josh-units doctor", check=False)


@pytest.mark.repeat
@pytest.mark.system
def test_of_ten_thousand_files_none_is_lost_or_handed_over_half_written(host):
    troubles = [kill_the_runner] * 4 + [kill_the_dispatcher, cut_the_power, reboot] * 2
    random.Random(1).shuffle(troubles)
    go_through(host, "many", 10_000, troubles)
