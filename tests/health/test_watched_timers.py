"""A timer of the host as a source, with a stand-in for systemd's properties and its journal."""

import json
import subprocess
import sys
from datetime import datetime

import pytest

from josh_units.errors import BadInput, JoshUnitsError
from josh_units.health.snapshot import read_health
from josh_units.host import other_timers, watched_timers
from josh_units.host.manager import Service
from josh_units.host.other_timers import LastRuns, NewRuns
from josh_units.host.settings import read_host
from josh_units.library import run_source
from josh_units.model.timers import Timer
from josh_units.rules.unit_runs import Entry, Message, runs_from
from josh_units.services.health_pass import HealthPass
from josh_units.services.watched_timers import copy_runs
from josh_units.sql.postgres import PostgresConnection
from josh_units.store import Store, backups
from josh_units.text.times import DAY, HOUR, MINUTE, stored_time
from josh_units.web.app import create_app
from tests.fakes import NOON

pytestmark = pytest.mark.both_engines

CERTBOT = '[source.certbot]\ntimer = "certbot.timer"\n'
RELOAD = '[source.reload]\nafter = ["certbot"]\ncommand = "true"\n'


class OtherTimers:
    """Timers whose runs the test makes up. The real parser reads their entries."""

    def __init__(self, site, systemd, monkeypatch):
        self.site, self.systemd, self.clock = site, systemd, systemd.clock
        self.timers, self.entries, self.first, self.boot = {}, [], 0, "b1"
        self.lost_until, self.most, self.entries_read, self.started = 0, 5000, 0, 0
        self.change(next_at=NOON + HOUR)
        monkeypatch.setattr(watched_timers, "can_read", lambda _: True)
        monkeypatch.setattr(systemd.systemctl, "busy_units", lambda *_: self.starting)
        self.starting = []
        for name in ("read_timers", "read_runs", "read_last_runs"):
            monkeypatch.setattr(other_timers, name, getattr(self, name))

    def install(self, text=CERTBOT):
        alerts = f"[alerts]\ncommand = 'cat >> {self.site.folder}/alerts'\n"
        self.site.install(alerts + text)
        self.clock.sleep(1)

    def change(self, name="certbot", **values):
        usual = Timer(
            f"{name}.timer", f"{name}.service", file_state="enabled", active_state="active"
        )
        usual = usual._replace(sub_state="waiting", accuracy=MINUTE, armed_at=NOON - DAY)
        self.timers[usual.unit] = self.timers.get(usual.unit, usual)._replace(**values)

    def log(self, message, name="certbot", **values):
        invocation = f"{self.started:032x}"
        entry = Entry(f"{name}.service", message, self.clock.now, self.boot, invocation)
        self.entries.append(entry._replace(**values))

    def begin(self, name="certbot"):
        self.started += 1
        self.log(Message.STARTING, name)
        self.change(name, next_at=None, sub_state="running", service_active_state="activating")

    def end(self, code=0, name="certbot"):
        if code:
            self.log(Message.PROCESS_EXITED, name, exit_code=code)
        self.log(Message.FAILED if code else Message.SUCCEEDED, name, result="exit-code")
        next_at = self.clock.now + HOUR
        self.change(name, next_at=next_at, sub_state="waiting", service_active_state="inactive")

    def run(self, code=0, seconds=10, name="certbot"):
        self.begin(name)
        self.clock.sleep(seconds)
        self.end(code, name)
        self.clock.sleep(1)

    def skip(self):
        text = "Renewal was skipped because of an unmet condition check (ConditionACPower=true)."
        self.log(Message.START_DONE, invocation_id="", text=text)
        self.change(next_at=self.clock.now + HOUR)
        self.clock.sleep(2)

    def reboot(self, seconds=MINUTE, keeps_journal=True):
        if not keeps_journal:
            self.vacuum()
        self.clock.sleep(seconds)
        self.systemd.boot = self.boot = f"{self.boot}1"
        self.change(sub_state="waiting", service_active_state="inactive", armed_at=self.clock.now)

    def vacuum(self):
        self.first, self.lost_until = len(self.entries), self.clock.now

    def look(self):
        """Do a health pass, and give certbot's health."""
        this_pass = HealthPass(self.site.scope, lambda _: None)
        this_pass.run()
        assert this_pass.failures == []
        return self.systemd.health().get("certbot")

    def statuses(self):
        return [run["status"] for run in self.site.runs("certbot")]

    def skips(self):
        return self.site.sql("SELECT reason, count, detail FROM ingestion_skips ORDER BY id")

    def alerts(self):
        file = self.site.folder / "alerts"
        events = map(json.loads, file.read_text().splitlines() if file.exists() else [])
        return [(one["source"], one["kind"], one["state"]) for one in events]

    def read_timers(self, _scope, names):
        return {name: self.timers.get(name, Timer(name, load_state="not-found")) for name in names}

    def read_runs(self, _scope, services, cursor, since, open_runs):
        place = int(cursor.split("=")[2], 16) if cursor else None
        if is_complete := place is not None and self.first <= place and cursor.startswith(self._id):
            rest = list(range(place, len(self.entries)))
        else:
            rest = [n for n in range(self.first, len(self.entries)) if self.entries[n].at >= since]
            is_complete = self.lost_until <= since
        has_more, rest = len(rest) > self.most, rest[: self.most]
        self.entries_read += len(rest)
        entries = [self.entries[n] for n in rest if self.entries[n].service in services]
        runs = runs_from(entries, None if has_more else self.boot, open_runs)
        end = rest[-1] + 1 if has_more else len(self.entries)
        return NewRuns(runs, f"{self._id}i={end:x}", is_complete, has_more, self.boot)

    def read_last_runs(self, _scope, services, *_):
        runs = runs_from(self.entries[self.first :], self.boot)
        return LastRuns({one: [run for run in runs if run.service == one] for one in services}, 0)

    @property
    def _id(self):
        return f"s={int(self.lost_until):x};"


@pytest.fixture
def host(site, systemd, monkeypatch):
    return OtherTimers(site, systemd, monkeypatch)


def test_its_runs_become_history_alerts_and_health(host, site):
    host.install()
    assert (host.look().state, host.alerts()) == ("new", [])
    host.run()
    assert host.look().state == "ok"
    host.run(code=3)
    row = host.look()
    assert (row.state, row.last_error, row.last_duration_seconds) == ("failed", "exit status 3", 10)
    assert [run["exit_code"] for run in site.runs("certbot")] == [0, 3]
    assert site.sql("SELECT state FROM ingestion_health") == [{"state": "failed"}]
    host.run()
    host.look()
    assert host.alerts() == [("certbot", "change", "failed"), ("certbot", "change", "ok")]


def test_a_pass_reads_only_what_is_new(host):
    host.install()
    host.look()
    host.run()
    for _ in range(3):
        host.look()
    assert (host.entries_read, host.statuses()) == (2, ["success"])


def test_runs_from_before_the_install_start_no_chain_and_raise_no_alert(host, systemd):
    host.run(code=1)
    host.run()
    host.install(CERTBOT + RELOAD)
    assert host.look().state == "ok"
    systemd.dispatch()
    assert (host.statuses(), host.alerts(), systemd.started) == (["failed", "success"], [], [])


def test_a_failure_from_before_the_install_is_told_if_it_still_stands(host):
    host.run(code=1)
    host.install()
    host.look()
    assert host.alerts() == [("certbot", "change", "failed")]


def test_a_run_that_spans_the_install_counts(host, systemd):
    host.begin()
    host.clock.sleep(HOUR)
    host.install(CERTBOT + RELOAD)
    host.end()
    host.look()
    systemd.dispatch()
    assert (host.statuses(), list(systemd.open_runs)) == (["success"], ["reload"])


@pytest.mark.parametrize("most", [5000, 3])
def test_a_backlog_starts_one_chained_run(host, systemd, most):
    host.install(CERTBOT + RELOAD)
    host.look()
    host.most = most
    for code in (0, 1, *[0] * 10):
        host.run(code)
    systemd.woken.clear()
    host.look()
    assert Service.DISPATCHER in systemd.woken
    systemd.dispatch()
    systemd.end("reload")
    systemd.dispatch()
    assert (len(host.statuses()), len(systemd.started)) == (12, 1)
    assert host.alerts() == [("certbot", "change", "failed"), ("certbot", "change", "ok")]


def test_a_backlog_beyond_one_pass_is_not_late_and_loses_nothing(host):
    host.install()
    host.look()
    host.most = 1
    for _ in range(8):
        host.run(seconds=MINUTE)
    assert host.look().state == "ok"
    host.look()
    assert host.statuses() == ["success"] * 8


def test_a_failure_blocks_what_comes_after(host, systemd):
    host.install(CERTBOT + RELOAD)
    host.run(code=1)
    assert host.look().holds_up == "reload"
    assert systemd.states()["reload"] == "blocked"


@pytest.mark.parametrize(
    "loss",
    [
        "journal_cursor = NULL",
        "journal_cursor = '--file=/etc/shadow'",
        "journal_cursor = NULL, journal_read_at = NULL",
        "journal_cursor = NULL, journal_read_at = NULL, watched_since = NULL",
    ],
)
def test_a_lost_cursor_records_nothing_twice(host, site, loss):
    host.install()
    for _ in range(60):
        host.run(seconds=0.1)
    host.skip()
    host.look()
    host.run(code=1)
    site.sql(f"UPDATE ingestion_sources SET {loss}")
    host.look()
    assert host.statuses() == ["success"] * 60 + ["failed"]
    assert [skip["count"] for skip in host.skips()] == [1]


def test_a_source_that_is_added_again_records_nothing_twice(host):
    host.install()
    host.run()
    host.begin()
    host.look()
    host.install('[source.other]\ncommand = "true"')
    assert host.statuses() == ["success"]
    host.end()
    host.clock.sleep(1)
    host.install()
    host.look()
    assert host.statuses() == ["success", "success"]


def test_a_run_after_the_clock_was_set_back_is_recorded(host):
    host.install()
    host.clock.sleep(10 * MINUTE)
    host.run()
    host.look()
    host.clock.now -= 2 * MINUTE
    host.run(code=1)
    assert host.look().state == "failed"


def test_a_vacuumed_journal_loses_only_what_was_not_read(host):
    host.install()
    host.run()
    host.begin()
    host.look()
    host.vacuum()
    host.clock.sleep(20)
    host.end()
    host.run(code=1)
    host.look()
    assert host.statuses() == ["success", "success", "failed"]


@pytest.mark.parametrize("keeps_journal", [True, False])
def test_only_the_journal_ends_a_run(host, site, systemd, keeps_journal):
    host.install()
    host.begin()
    host.look()
    systemd.boot = "another"  # as a cluster knows it
    with Store(site.scope) as store:
        store.close_dead_runs()
        assert store.running_sources() == set()
    systemd.dispatch()
    assert (host.statuses(), systemd.states()) == (["running"], {"certbot": "running"})
    host.reboot(keeps_journal=keeps_journal)
    assert host.look().last_error == "the host went down during the run"
    assert host.statuses() == ["interrupted"]


def test_a_restore_reads_on_and_starts_no_chain_again(host, site, systemd):
    host.install(CERTBOT + RELOAD)
    host.begin()
    host.look()
    backups.write(site.scope, site.folder / "backup", {})
    host.end()
    host.run()
    host.look()
    systemd.dispatch()
    systemd.end("reload")
    host.begin()
    host.look()
    with backups.read(site.scope, site.folder / "backup") as backup:
        backup.restore(read_host(site.scope).records, None, site.folder / "aside", {})
    host.look()
    systemd.dispatch()
    assert (host.statuses(), len(systemd.started)) == (["success", "success", "running"], 1)


def test_a_rename_keeps_its_place_and_its_open_run(host, site):
    host.install()
    host.begin()
    host.look()
    host.install('[source.tls]\ntimer = "certbot.timer"\nrenamed_from = "certbot"')
    host.end()
    host.look()
    assert [run["status"] for run in site.runs("tls")] == ["success"]


def test_it_is_late_once_a_pass_has_seen_that_no_run_came(host, systemd):
    host.change(random_delay=10 * MINUTE)
    host.install()
    host.look()
    host.clock.now = NOON + HOUR + (1 + 10 + 5) * MINUTE - 1
    host.change(next_at=NOON + 2 * HOUR)
    assert host.look().state == "new"
    host.clock.sleep(2)
    assert systemd.states() == {"certbot": "new"}
    assert (host.look().state, host.look().overdue_for) == ("late", "tick")
    assert [skip["reason"] for skip in host.skips()] == ["missed"]
    assert read_health(host.site.scope).next_fire(host.look()) == NOON + 2 * HOUR
    host.run()
    assert host.look().state == "ok"


def test_it_is_not_shown_healthy_for_ever_while_no_pass_looks(host, systemd):
    host.install()
    host.run()
    host.look()
    host.clock.sleep(2 * HOUR)
    assert systemd.reason("certbot").endswith("OK; the journal was last read 2h ago")
    host.clock.sleep(10 * MINUTE)
    assert systemd.states() == {"certbot": "late"}


@pytest.mark.parametrize(("next_in", "state"), [(20 * MINUTE, "new"), (DAY, "late")])
def test_a_time_missed_in_an_outage_is_late_unless_systemd_makes_up_for_it(host, next_in, state):
    host.change(random_delay=30 * MINUTE)
    host.install()
    host.look()
    host.reboot(5 * HOUR)
    host.change(next_at=host.clock.now + next_in)
    assert host.look().state == state


def test_a_run_that_a_volatile_journal_has_lost_is_not_called_late(host):
    host.install()
    host.look()
    host.clock.now = NOON + HOUR
    host.change(last_trigger_at=host.clock.now)
    host.run()
    host.reboot(20 * MINUTE, keeps_journal=False)
    assert host.look().state == "new"
    assert [one["detail"] for one in host.skips()] == [
        "the journal does not say whether its service ran"
    ]


def test_a_run_that_hangs_is_late(host):
    host.install('[defaults]\nmax_overrun = "1m"\n' + CERTBOT)
    host.begin()
    host.clock.sleep(6 * HOUR - 1)
    assert host.look().state == "running"
    host.clock.sleep(2)
    assert host.look().overdue_for == "overrun"


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ({"load_state": "not-found", "service": ""}, "does not exist"),
        ({"active_state": "inactive"}, "not armed"),
        ({"sub_state": "elapsed"}, "never fire again"),
        ({"remains_after_exit": True}, "RemainAfterExit"),
    ],
)
def test_a_timer_that_will_not_fire_is_misconfigured(host, site, fault, words):
    host.install()
    host.look()
    sound = dict(host.timers)
    host.change(next_at=None, **fault)
    assert words in host.systemd.health()["certbot"].last_error  # before any pass
    assert words in host.look().last_error
    host.install()
    assert site.sql("SELECT state FROM ingestion_health") == [{"state": "misconfigured"}]
    [finding] = [one for one in site.json("doctor", code=1) if words in one["problem"]]
    assert "systemctl status certbot.timer" in finding["fix"]
    host.clock.sleep(DAY)
    host.timers = sound
    host.change(next_at=host.clock.now + HOUR)
    assert host.systemd.states() == {"certbot": "new"}
    assert host.look().state == "new"
    assert [state for *_, state in host.alerts()] == ["misconfigured", "new"]


def test_a_timer_that_a_boot_has_yet_to_arm_is_sound(host):
    host.install()
    host.change(active_state="inactive", next_at=None)
    host.starting = ["certbot.timer"]
    assert host.look().state == "new"


def test_a_condition_is_a_skip_and_late_if_it_always_says_no(host, systemd):
    host.install(CERTBOT + 'max_held_back = "90m"\n')
    host.run()
    for state in ("ok", "ok", "late"):
        host.clock.sleep(HOUR)
        host.skip()
        assert host.look().state == state
    detail = "a condition of its service was not met: ConditionACPower=true"
    assert host.skips() == [{"reason": "condition", "count": 3, "detail": detail}]
    assert "a condition has skipped it since" in systemd.reason("certbot")
    host.run()
    assert host.look().state == "ok"


def test_an_exec_condition_leaves_no_run_behind(host):
    host.install()
    host.begin()
    host.look()
    host.log(Message.SKIPPED, result="exec-condition")
    host.look()
    assert (host.statuses(), [skip["reason"] for skip in host.skips()]) == ([], ["condition"])


def test_a_duration_is_compared_with_the_usual(host, site):
    for _ in range(8):
        host.run(seconds=5 * MINUTE)
        host.clock.sleep(55 * MINUTE)
    host.install()
    host.look()
    host.begin()
    host.clock.sleep(HOUR)
    assert host.look().unusual == "has run for over 1h, usually 5m"
    host.end()
    assert host.look().unusual == "took 1h, usually 5m"
    assert host.alerts() == [("certbot", "warning", "running")]
    with Store(site.scope) as store:
        store.accept("certbot")
    assert host.look().unusual is None


@pytest.mark.parametrize("has_run", [True, False])
def test_a_deadline_is_judged_only_once_the_journal_is_read(host, site, systemd, has_run):
    host.change(next_at=NOON + DAY)
    host.install(CERTBOT + 'ready_by = "12:30"\ntimezone = "UTC"\n')
    host.look()
    systemd.dispatch()
    host.clock.now = NOON + 29 * MINUTE
    if has_run:
        host.run()
    host.clock.now = systemd.wake_at
    systemd.woken.clear()
    systemd.dispatch()
    systemd.dispatch()
    assert systemd.woken == [Service.HEALTH_PASS]
    row = systemd.health()["certbot"]
    assert (row.state, row.deadlines_judged) == ("new", 0)
    row = host.look()
    assert (row.state, row.deadlines_judged) == ("ok" if has_run else "late", 1)
    assert row.deadlines_met == has_run
    systemd.dispatch()
    assert NOON + 23 * HOUR < systemd.wake_at <= NOON + DAY + 30 * MINUTE + 1


def test_a_followers_miss_is_blamed_once_the_journal_is_read(host, systemd):
    host.install(CERTBOT + RELOAD + 'ready_by = "12:30"\ntimezone = "UTC"\n')
    host.look()
    host.clock.now = NOON + 29 * MINUTE
    host.run(code=1)
    host.clock.now = NOON + 30 * MINUTE + 1
    systemd.dispatch()
    assert systemd.health()["reload"].missed_at is None
    host.look()
    assert systemd.health()["reload"].at_fault == "certbot"


def test_a_tick_that_depends_on_it_waits_for_a_run_that_no_pass_has_seen(host, systemd):
    later = 'schedule = "0 13 * * *"\ntimezone = "UTC"\ndepends_on = "certbot"\ncommand = "true"'
    host.install(f"{CERTBOT}[source.later]\n{later}")
    host.look()
    host.clock.now = NOON + HOUR
    host.begin()
    host.clock.sleep(5)
    systemd.woken.clear()
    assert systemd.fire("later") is None
    assert Service.HEALTH_PASS in systemd.woken
    host.look()
    host.clock.sleep(10 * MINUTE)
    systemd.dispatch()
    assert systemd.started == []
    host.end()
    host.look()
    systemd.dispatch()
    assert list(systemd.open_runs) == ["later"]


def test_a_journal_that_cannot_be_read_fails_the_pass_and_makes_nothing_late(host, monkeypatch):
    def fail(*_):
        raise JoshUnitsError("journalctl failed")

    host.install()
    host.look()
    monkeypatch.setattr(other_timers, "read_runs", fail)
    host.clock.sleep(HOUR + 10 * MINUTE)
    (this_pass := HealthPass(host.site.scope, lambda _: None)).run()
    assert this_pass.failures == ["Reading the watched timers failed: journalctl failed"]
    assert host.systemd.states() == {"certbot": "new"}


def test_a_source_changes_between_a_job_and_a_timer(host, site, systemd):
    job = '[source.certbot]\nschedule = "0 * * * *"\ncommand = "true"\n'
    host.install(job)
    with Store(site.scope) as store:
        store.trigger("certbot", "ann")
    host.install()
    assert (site.sql("SELECT * FROM ingestion_queue"), [*site.units.glob("*certbot*")]) == ([], [])
    host.begin()
    assert host.look().state == "running"
    host.install(job)
    row = host.look()
    assert (row.state, row.timer, stored_time(row.next_due_at)) == ("new", None, NOON)


@pytest.mark.slow
@pytest.mark.sqlite  # which only says that the test chooses its engine itself
@pytest.mark.parametrize("engine", ["postgres"], indirect=True)
def test_the_round_trips_do_not_grow_with_the_timers_or_their_runs(host, site, monkeypatch):
    sent, send, costs = [], PostgresConnection._send, []
    monkeypatch.setattr(PostgresConnection, "_send", lambda *one: sent.append(1) or send(*one))
    for count in (2, 6):
        names = [f"of{count}-{n}" for n in range(count)]
        table = '[source.{0}]\ntimer = "{0}.timer"\nunusual = "ignore"\n'
        follower = '[source.after-{0}]\nafter = "{0}"\ncommand = "true"\n'
        host.install("".join((table + follower).format(name) for name in names))
        for name in names * count:
            host.run(name=name)
        watching = [one.source for one in read_health(site.scope).own_sources if one.source.timer]
        sent.clear()
        with Store(site.scope) as store:
            copy_runs(store, watching)
        costs.append(len(sent))
        assert len(site.sql("SELECT * FROM ingestion_queue")) == count
    assert costs[0] == costs[1]


def test_every_face_shows_it(host, site):
    host.install()
    host.run(code=2)
    host.change(next_at=4_102_444_800)
    host.look()
    for verb in ("status", "schedule"):
        [row] = site.json(verb)
        assert row["timer"] == "certbot.timer"
        assert datetime.fromisoformat(row["next_fire_time"]).timestamp() == 4_102_444_800
    why = site.cli("why", "certbot").stdout
    assert "it became run" in why
    assert "josh-units run" not in why
    assert "exit status 2" in site.cli("logs", "certbot").stdout
    assert "certbot" in site.cli("check", code=2).stdout
    assert 'source="certbot"} 4102444800' in site.cli("metrics").stdout
    shown = site.json("show", "certbot")
    assert (shown["units"], "command" in shown["settings"]) == ([], False)
    client = create_app(site.scope).test_client()
    assert "<code>certbot.timer</code>" in client.get("/").text
    assert client.get("/api/sources").json[0]["timer"] == "certbot.timer"


@pytest.mark.sqlite
def test_under_root_it_installs_no_unit_and_says_that_nothing_is_read(site):
    defaults = '[defaults]\nuser = "absent"\nretry = "1m"\npreset = "cron"\ngrace = "9m"\n'
    [warning] = site.install(defaults + CERTBOT)["warnings"]
    assert "no journal is read" in warning
    assert [*site.root.rglob("*certbot*")] == [
        site.path("/var/lib/josh-units/installed/sources/certbot.json")
    ]
    assert site.json("show", "certbot")["settings"]["grace"] == {"value": "9m", "from": "defaults"}
    site.cli("health-pass")
    assert "the journal has not been read" in site.json("status")[0]["reason"]
    assert site.install()["changed"] is False


@pytest.mark.sqlite
def test_add_writes_only_the_timer(site):
    added = site.json("add", "certbot", "--timer", "certbot.timer")
    assert (added["config"], added["description"]) == (CERTBOT, "When certbot.timer fires")
    refusal = site.cli("add", "b", "--timer", "b.timer", "--", "true", code=2).stderr
    assert "command does not apply" in refusal


@pytest.mark.sqlite
@pytest.mark.parametrize(
    ("text", "words"),
    [
        (CERTBOT + 'retry = "1m"', "retry does not apply"),
        (CERTBOT + 'schedule = "@daily"', "schedule does not apply"),
        (CERTBOT + "shared = true", "shared does not apply"),
        (CERTBOT + 'mode = "paused"', "mode does not apply"),
        (CERTBOT + '[source.b]\ntimer = "certbot.timer"', "certbot watches certbot.timer too"),
        ('[source.a]\ntimer = "certbot"', "not the name of a timer"),
        ('[source.a]\ntimer = "--all.timer"', "not the name of a timer"),
        ('[source.a]\ntimer = "cert*.timer"', "not the name of a timer"),
        ('[source.a]\ntimer = "dump@.timer"', "is a template"),
        ('[source.a]\ntimer = "josh-units-health.timer"', "josh-units' own"),
        ('[source.a]\ntimer = "josh-b.timer"\n[source.b]\ncommand = "true"', "josh-units' own"),
        ('[defaults]\ntimer = "a.timer"\n' + CERTBOT, "cannot have a default"),
    ],
)
def test_what_does_not_fit_is_refused_by_name(site, text, words):
    assert words in site.refusal(text)


@pytest.mark.sqlite
def test_verbs_that_need_a_runner_are_refused_by_name(host, site, systemd):
    host.install(CERTBOT + RELOAD)
    for verb, *more in (
        *(["run"], ["rerun"], ["backfill", "--from", "yesterday"], ["stop"], ["pause"]),
        *(["trigger"], ["trigger", "--at", "2099-01-01"], ["state"]),
    ):
        refusal = site.cli(verb, "certbot", *more, code=2).stderr
        assert f"`{verb}` does not apply to certbot" in refusal
    with pytest.raises(BadInput, match="only watches"):
        run_source("certbot", root=site.root)
    assert site.json("pause", "--all")["paused"] == ["reload"]
    assert site.json("mute", "certbot")["muted"] == ["certbot"]
    token = {"Authorization": f"Bearer {site.json('token', 'create', 'ci')['token']}"}
    reply = create_app(site.scope).test_client().post("/api/sources/certbot/run", headers=token)
    assert (reply.status_code, "only watches" in reply.text) == (409, True)
    with Store(site.scope) as store:
        store.trigger("certbot", "by SQL")
    systemd.dispatch()
    assert (systemd.started, site.sql("SELECT * FROM ingestion_queue")) == ([], [])


@pytest.mark.sqlite
def test_a_host_that_watches_no_timer_imports_nothing_for_that(site):
    site.install('[source.a]\ncommand = "true"\nready_by = "07:00"')
    script = f"""if True:
        import sys
        from josh_units.host.scope import scope_under
        from josh_units.services.health_pass import HealthPass
        HealthPass(scope_under({str(site.root)!r}), print).run()
        print([name for name in sys.modules if name.endswith(("timers", "unit_runs"))])
    """
    assert subprocess.check_output([sys.executable, "-c", script], text=True).endswith("[]\n")
