"""`timers` on timers that are not ours, with nothing configured."""

import json

import pytest

from josh_units.rules.unit_runs import CUT_OFF, Message
from tests.needs import wait_for

YEARLY = "OnCalendar=*-02-29 03:00"
ONESHOT = "Type=oneshot\nExecStart="
# Each one's service, its timer, and the state that it has after a run.
UNITS = {
    "good": (f"{ONESHOT}sleep 0.2", YEARLY, "ok"),
    "bad": (f"{ONESHOT}sh -c 'exit 3'", YEARLY, "failed"),
    "simple": ("ExecStart=true", YEARLY, "ok"),
    "slow": (f"{ONESHOT}sleep 99\nTimeoutStartSec=0.2", YEARLY, "failed"),
    "quiet": (f"{ONESHOT}true\nLogLevelMax=notice", YEARLY, "ok"),
    "busy": (f"{ONESHOT}sleep 999", YEARLY, "running"),
    "skipping": (f"{ONESHOT}true\n[Unit]\nConditionPathExists=/nowhere", YEARLY, "blocked"),
    "remaining": (f"{ONESHOT}true\nRemainAfterExit=yes", YEARLY, "misconfigured"),
    "elapsed": (f"{ONESHOT}true", "OnCalendar=2001-01-01", "misconfigured"),
    "stopped": (f"{ONESHOT}true", YEARLY, "misconfigured"),
    "masked": (f"{ONESHOT}true", YEARLY, "misconfigured"),
    "disabled": (f"{ONESHOT}true", YEARLY, "paused"),
}


def timers(host, *options, **who):
    rows = host.json(["josh-units", "timers", "--json", *options], **who)
    return {row["timer"].removesuffix(".timer"): row for row in rows}


def states(host, *options, **who):
    return {name: row["state"] for name, row in timers(host, *options, **who).items()}


def is_users(host):
    return host.actor != "root"


def logged_seconds(host, service):
    """From systemd's first entry to its second. It logs a start only after it has forked."""
    match = f"{'USER_' if is_users(host) else ''}UNIT={service}"
    lines = host.as_root(f"journalctl --output=json {match}").stdout.splitlines()
    start, end, *_ = (int(json.loads(line)["__REALTIME_TIMESTAMP"]) for line in lines)
    return (end - start) / 1e6


def write_units(host, name, service, timer):
    folder = "/home/ann/.config/systemd/user" if is_users(host) else "/etc/systemd/system"
    enabled = "[Install]\nWantedBy=timers.target"
    host.run(f"mkdir -p {folder}; cat > {folder}/{name}.service", input=f"[Service]\n{service}\n")
    host.run(f"cat > {folder}/{name}.timer", input=f"[Timer]\n{timer}\n{enabled}\n")
    return f"{folder}/{name}.service"


def test_each_kind_of_trouble_is_found_and_a_failure_outlasts_a_reboot(host):
    files = {name: write_units(host, name, *unit[:2]) for name, unit in UNITS.items()}
    host.run(f"""set -e
        systemctl enable --quiet --now {" ".join(f"{name}.timer" for name in UNITS)}
        systemctl start --no-block {" ".join(UNITS)}
        systemctl stop stopped.timer; systemctl disable --quiet --now disabled.timer
        ln -sf /dev/null {files["masked"]}; systemctl daemon-reload
    """)
    expected = {name: unit[2] for name, unit in UNITS.items()}
    wait_for(lambda: expected.items() <= states(host).items())
    rows = timers(host)
    took = pytest.approx(logged_seconds(host, "good.service"), abs=0.001)
    assert rows["good"]["last_duration_seconds"] == took and rows["good"]["next_fire_time"]
    assert (rows["bad"]["last_error"], rows["slow"]["last_status"]) == ("exit status 3", "timeout")
    assert "ConditionPathExists=/nowhere" in rows["skipping"]["reason"]
    assert "RemainAfterExit" in rows["remaining"]["reason"]
    assert host.out("josh-units timers").splitlines()[1].split()[1] == "misconfigured"

    # An entry that only looks like systemd's own does not make the failure good.
    prefix = "USER_" if is_users(host) else ""
    fields = f"{prefix}UNIT=bad.service\n{prefix}INVOCATION_ID={'a' * 32}\nMESSAGE=Finished it.\n"
    host.run("logger --journald", input=f"{fields}MESSAGE_ID={Message.START_DONE}\n")
    host.as_root("journalctl --flush && journalctl --sync")
    host.cut_power()
    host.boot()
    rows = timers(host)
    assert (rows["bad"]["state"], rows["bad"]["last_error"]) == ("failed", "exit status 3")
    assert rows["busy"]["last_status"] == ("unknown" if is_users(host) else "interrupted")
    assert (rows["good"]["state"], rows["quiet"]["state"]) == ("ok", "new")
    if not is_users(host):
        assert rows["busy"]["last_error"] == CUT_OFF
        done = host.run("josh-units timers", user="daemon")
        assert "systemd-journal" in done.stderr and "cannot be read" in done.stdout


@pytest.mark.system
def test_debians_own_timers(host):
    host.apt_get("install", "logrotate", "man-db")
    names = ("logrotate", "man-db", "apt-daily", "dpkg-db-backup")
    host.run(f"""set -e; systemctl daemon-reload
        systemctl start fstrim.timer {" ".join(f"{name}.timer" for name in names)}
        systemctl start {" ".join(names)}
    """)
    rows = timers(host)
    assert [(rows[name]["state"], rows[name]["armed"]) for name in names] == [("ok", True)] * 4
    assert rows["fstrim"]["state"] == "blocked"  # by ConditionVirtualization=!container
    host.run("systemctl mask --now man-db.timer")
    assert states(host)["man-db"] == "paused"


@pytest.mark.system
def test_a_busy_timer_does_not_hide_a_rare_one_and_no_run_is_read_twice(host):
    write_units(host, "rare", f"{ONESHOT}false", YEARLY)
    write_units(host, "chatty", f"{ONESHOT}true\n[Unit]\nStartLimitIntervalSec=0", YEARLY)
    host.run("""systemctl enable --quiet --now rare.timer chatty.timer
        systemctl start rare; systemctl reset-failed rare
        for n in $(seq 30); do systemctl start chatty; done; journalctl --sync
    """)
    script = """if True:
        import json, subprocess
        from josh_units.host import other_timers as reader
        from josh_units.host.scope import SYSTEM
        reader.MOST_ENTRIES = 20
        both, ended = ["rare.service", "chatty.service"], {}
        rare = reader.read_last_runs(SYSTEM, both).runs["rare.service"]
        new = reader.NewRuns([], None, True, has_more=True)
        while new.has_more:
            still_open = [run for run in new.runs if run.status == "running"]
            new = reader.read_runs(SYSTEM, both, new.cursor, open_runs=still_open)
            for run in new.runs:
                if run.status != "running":
                    ended.setdefault(run.invocation_id, run.duration is not None)
        idle = reader.read_runs(SYSTEM, both, new.cursor)
        rotate = "journalctl --rotate --vacuum-size=1; systemctl start chatty; journalctl --sync"
        subprocess.run(rotate, shell=True, capture_output=True)
        after = reader.read_runs(SYSTEM, both, idle.cursor)
        counts = [[len(one.runs), one.is_complete] for one in (idle, after)]
        print(json.dumps([rare[-1].status, sum(ended.values()), *counts]))
    """
    assert host.json(["python3", "-c", script]) == ["failed", 31, [0, True], [1, False]]


@pytest.mark.system
def test_the_timer_of_a_source_has_the_sources_health(host):
    host.configure('[source.own]\nschedule = "0 3 29 2 *"\ncommand = "echo broken >&2; exit 4"')
    host.run("josh-units run own", check=False)
    row = timers(host)["josh-own"]
    assert (row["state"], row["source"], row["last_status"]) == ("failed", "own", "failed")
    assert "only its records tell" in timers(host, user="daemon")["josh-own"]["reason"]
