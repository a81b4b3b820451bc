"""Timers that are not ours, as sources. The health timer is off, so each test says when to look."""

import json
import time

import pytest

from tests.live.clock import zone_turning_at
from tests.needs import wait_for

NEVER = "OnCalendar=2100-01-01"
CONFIG = """
    [alerts]
    command = "cat >> /tmp/alerts"
    [source.renew]
    timer = "renew.timer"
    [source.reload]
    after = "renew"
    command = "true"
    [source."{item}"]
    for_each = ["daemonic", "quiet", "picky", "long", "stuck"]
    timer = "{item}.timer"
    grace = "1s"
"""


@pytest.fixture(scope="module", params=["bookworm", "trixie-user"])
def suite(request):
    return request.param


def add_timer(host, name, service, timer=NEVER, unit=""):
    folder = "/etc/systemd/system" if host.actor == "root" else "/home/ann/.config/systemd/user"
    texts = {
        "service": f"[Unit]\n{unit}\n[Service]\n{service}\n",
        "timer": f"[Timer]\n{timer}\nAccuracySec=1s\n[Install]\nWantedBy=timers.target\n",
    }
    for kind, text in texts.items():
        host.run(f"mkdir -p {folder} && cat > {folder}/{name}.{kind}", input=text)
    host.run(f"systemctl daemon-reload && systemctl enable --now {name}.timer")


def look(host, name):
    """Have a pass read the journal, and give the source's health."""
    host.as_root("journalctl --sync")
    host.run("josh-units health-pass")
    return host.json(f"josh-units status {name} --json")[0]


def renew(host, code=0):
    host.run(f"echo {code} > /tmp/code; systemctl start renew.service", check=False)


def endings(host, name):
    return [(run["status"], run["exit_code"]) for run in host.runs(name)]


def alerts(host, name):
    events = map(json.loads, host.out("cat /tmp/alerts", check=False).splitlines())
    return [event["state"] for event in events if event["source"] == name]


@pytest.fixture(scope="module", autouse=True)
def installed(host):
    """Gives what was recorded of two runs from before the install."""
    oneshot = "Type=oneshot\nExecStart="
    add_timer(host, "renew", f"{oneshot}sh -c 'read c < /tmp/code; echo ends with $$c; exit $$c'")
    add_timer(host, "daemonic", "ExecStart=sleep 0.2")
    add_timer(host, "quiet", f"LogLevelMax=notice\n{oneshot}true")
    add_timer(host, "picky", f"{oneshot}true", unit="ConditionPathExists=/absent")
    add_timer(host, "long", f"{oneshot}sleep infinity")
    add_timer(host, "gate", f"{oneshot}sleep infinity")
    add_timer(host, "stuck", f"{oneshot}true", unit="Wants=gate.service\nAfter=gate.service")
    renew(host, 1)
    renew(host)
    assert host.configure(CONFIG)["warnings"] == []
    wait_for(lambda: len(host.runs("renew")) == 2)  # the install has woken a pass
    host.stop_health_timer()
    return endings(host, "renew"), host.runs("reload"), alerts(host, "renew")


def test_earlier_runs_are_history_and_nothing_more(host, installed):
    assert installed == ([("failed", 1), ("success", 0)], [], [])
    assert "renew" not in host.out("systemctl list-unit-files 'josh-*'")


def test_a_failure_is_told_and_a_backlog_starts_one_chained_run(host):
    before = len(host.runs("reload"))
    renew(host, 3)
    row = look(host, "renew")
    assert (row["state"], row["last_error"]) == ("failed", "exit status 3")
    assert alerts(host, "renew")[-1] == "failed"
    wait_for(lambda: "ends with 3" in host.out(f"josh-units logs renew --run {row['last_run_id']}"))
    for _ in range(2):
        renew(host)
    assert look(host, "renew")["state"] == "ok"
    wait_for(lambda: len(host.runs("reload", "status = 'success'")) == before + 1)
    assert host.sql("SELECT * FROM ingestion_queue") == []
    assert "ends with 0" in host.out("josh-units logs renew")


def test_services_that_log_little_and_a_condition(host):
    host.run("systemctl start daemonic quiet picky")
    wait_for(lambda: look(host, "daemonic")["state"] == "ok")
    assert "a condition has skipped it" in look(host, "picky")["reason"]
    assert endings(host, "daemonic") == endings(host, "quiet") == [("success", 0)]
    assert [(skip["reason"], skip["count"]) for skip in host.skips("picky")] == [("condition", 1)]


def test_a_timer_that_fires_and_starts_nothing_is_late_and_a_stopped_one_misconfigured(host):
    host.run("systemctl stop stuck.timer")
    assert look(host, "stuck")["state"] == "misconfigured"
    assert "not armed" in host.out("josh-units doctor", check=False)
    unit = "Wants=gate.service\nAfter=gate.service"
    add_timer(host, "stuck", "Type=oneshot\nExecStart=true", f"OnActiveSec=10\n{NEVER}", unit)
    assert look(host, "stuck")["next_fire_time"]
    wait_for(lambda: look(host, "stuck")["state"] == "late", every=2)
    host.run("systemctl stop gate.service")
    wait_for(lambda: look(host, "stuck")["state"] == "ok")


def test_each_run_is_recorded_once_across_a_vacuum_and_a_power_cut(host):
    look(host, "renew")
    before = endings(host, "renew")
    host.as_root("journalctl --rotate; sleep 1.1; journalctl --vacuum-time=1s")
    assert "renew" not in host.out("journalctl --quiet --unit=renew.service")
    host.run("systemctl reset-failed; systemctl start --no-block long.service")
    renew(host, 4)
    assert look(host, "long")["state"] == "running"
    renew(host)
    host.as_root("journalctl --sync; sync")
    host.cut_power()
    host.boot()
    host.stop_health_timer()
    assert look(host, "long")["state"] == "failed"
    assert endings(host, "long") == [("interrupted", None)]
    assert endings(host, "renew") == [*before, ("failed", 4), ("success", 0)]
    wait_for(lambda: host.sql("SELECT * FROM ingestion_queue") == [])


@pytest.mark.system
def test_a_deadline_has_the_journal_read_before_it_is_judged(host):
    add_timer(host, "early", "Type=oneshot\nExecStart=true")
    due = int(time.time()) + 20
    wall = time.strftime("%H:%M", time.gmtime(due + zone_turning_at(host, "Test/Due", due)))
    host.run(f"josh-units add early --timer early.timer --timezone Test/Due --set ready_by={wall}")
    read_at = "SELECT 1 FROM ingestion_sources WHERE name = 'early' AND journal_read_at IS NOT NULL"
    wait_for(lambda: host.sql(read_at))
    host.stop_health_timer()
    host.run("systemctl start early.service")
    judged = "SELECT deadlines_met FROM ingestion_health WHERE deadlines_judged = 1"
    assert wait_for(lambda: host.sql(judged)) == [{"deadlines_met": 1}]
    assert alerts(host, "early") == []


@pytest.mark.system
def test_one_of_debians_own_timers(host):
    unit = "dpkg-db-backup"
    before = host.out(f"systemctl start {unit}.timer; systemctl cat {unit}.timer {unit}.service")
    assert "there is no timer" in host.run("josh-units add a --timer a.timer", check=False).stderr
    host.run(f"josh-units add dpkg --timer {unit}.timer && systemctl start {unit}.service")
    row = look(host, "dpkg")
    assert (row["state"], row["next_fire_time"][11:19]) == ("ok", "00:00:00")
    host.run("josh-units remove dpkg")
    assert host.out(f"systemctl cat {unit}.timer {unit}.service") == before
    assert host.show(f"{unit}.timer", "ActiveState") == "active"
