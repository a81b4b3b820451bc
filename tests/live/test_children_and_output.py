"""A job's children, count and output, in the sandbox and with the real journal."""

import pytest

from tests.needs import wait_for

CONFIG = r"""
    [source.hides]
    command = "setsid env -i sleep 1234 >/dev/null 2>&1 &"
    wait_for_children = "2s"
    [source.late]
    command = "setsid sh -c 'sleep 1; echo 5 > $JOSH_RECORDS_FILE' >log 2>&1 &"
    min_records = 5
    [source.late-root]
    user = "root"
    command = "setsid sh -c 'sleep 1; echo 5 > $JOSH_RECORDS_FILE' >log 2>&1 &"
    min_records = 5
    [source.late-unseen]
    command = "setsid sh -c 'sleep 1; echo 5 > $JOSH_RECORDS_FILE' >log 2>&1 &"
    # As in a container, where /proc shows root no more than others.
    service.ProtectProc = "ptraceable"
    [source.piped]
    command = "(exit 24) | cat; sh -c 'exit 24'"
    service.SuccessExitStatus = 24
    [source.angles]
    command = "printf '<3>one\\n<'; sleep .2; printf '4>two '; sleep .2; echo '<5>'"
    [source.secretive]
    command = "PASSWORD=hunter2; until [ -e go ]; do sleep .31; done | cat"
    [source.secretive-line]
    preset = "cron"
    command = ["/bin/sh", "-c", "PASSWORD=hunter2; until [ -e go ]; do sleep .31; done | cat"]
    [source.counts-itself]
    preset = "cron"
    command = ["/bin/sh", "-c", "[ $(ps -eww -o args | grep loader | wc -l) -le 3 ] && echo loader"]
    [source.floods]
    command = "touch ready; until [ -e go ]; do sleep .1; done; yes \"$(printf %4000s x)\""
    timeout = "5s"
    [source.dump]
    command = "sh -c 'dd bs=$(cat size || echo 3000000) count=1 < /dev/zero > dump' 2>/dev/null"
    unusual = "fail"
    [source.upload]
    command = "true"
    after = "dump"
"""
WORK = "/var/lib/josh-units/work"


@pytest.fixture(scope="module", autouse=True)
def _configured(host):
    host.configure(CONFIG)


def run(host, name):
    host.run(f"josh-units run {name}")
    return host.runs(name)[-1]


def test_a_child_that_hides_is_killed_and_fails_the_run(host):
    host.run("! josh-units run hides")
    assert "sleep outlived the job" in host.runs("hides")[-1]["error"]


@pytest.mark.parametrize("name", ["late", "late-root", "late-unseen"])
def test_the_run_waits_for_the_jobs_own_children_and_takes_their_count(host, name):
    row = run(host, name)
    assert (row["status"], row["records_loaded"], row["warning"]) == ("success", 5, None)


@pytest.mark.parametrize("name", ["secretive", "secretive-line"])
def test_no_other_user_can_read_a_running_script(host, name):
    host.run(f"josh-units run {name} --detach")
    look = "runuser -u nobody -- ps axeww"
    seen = wait_for(lambda: "sleep .31" in (listed := host.out(look)) and listed)
    host.run(f"touch {WORK}/{name}/go")
    assert "hunter2" not in seen
    wait_for(lambda: host.runs(name, "status = 'success'"))


def test_a_line_that_counts_its_own_copies_finds_no_more_than_under_cron(host):
    assert run(host, "counts-itself")["output"] == "loader\n"


def test_a_pipes_failure_can_be_declared_a_success(host):
    row = run(host, "piped")
    assert (row["status"], row["exit_code"]) == ("success", 24)


def test_a_line_that_looks_like_a_priority_stays_whole(host):
    assert host.out("josh-units run angles") == "<3>one\n<4>two <5>"
    assert "\n<3>one\n<4>two <5>\n" in host.journal("--identifier=josh-angles")


def test_the_timeout_holds_while_journald_is_frozen(host):
    host.run("josh-units run floods --detach")
    wait_for(host.path(f"{WORK}/floods/ready").exists)
    journald = host.show("systemd-journald.service", "MainPID")
    assert int(journald) > 1
    host.run(f"kill -STOP {journald}; touch {WORK}/floods/go")
    try:
        wait_for(lambda: host.runs("floods", "status = 'timeout'"), 30)
    finally:
        host.run(f"kill -CONT {journald}")
    assert "x" in host.runs("floods")[0]["output"]


def test_a_dump_that_shrinks_fails_until_it_is_accepted(host):
    for _ in range(5):
        host.run("josh-units run dump")
    assert all(3_000_000 <= run["bytes_written"] < 3_001_000 for run in host.runs("dump"))
    host.run(f"echo 20 > {WORK}/dump/size; ! josh-units run dump")
    last = host.runs("dump")[-1]
    assert last["error"] == f"wrote {last['bytes_written']} bytes, usually 3 MB"
    host.run("josh-units accept dump")
    wait_for(lambda: any(run["started_at"] > last["finished_at"] for run in host.runs("upload")))
    host.run("josh-units run dump")
