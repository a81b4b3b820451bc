"""A list of schedules, and @reboot, on a fake clock."""

import pytest

from josh_units.commands import requests
from josh_units.host.manager import Manager
from josh_units.services.boot_pass import boot_pass
from josh_units.text.times import HOUR, MINUTE
from tests.fakes import NOON
from tests.steps import record_pass

pytestmark = pytest.mark.both_engines

SOURCE = '[source.a]\ncommand = "true"\ntimezone = "UTC"\n'


def test_a_moment_that_two_schedules_name_is_one_tick(site, systemd, clock):
    site.install(SOURCE + 'schedule = ["0 12 * * *", "0,30 12 * * fri"]')
    for clock.now in (NOON, NOON + 5, NOON + 30 * MINUTE):
        if systemd.fire("a"):
            systemd.end("a")
    assert [run["scheduled_for"][11:16] for run in site.runs("a")] == ["12:00", "12:30"]
    assert site.sql("SELECT * FROM ingestion_skips") == []


def test_they_share_one_timer_and_are_shown_as_written(site):
    site.install(SOURCE + 'schedule = ["0 8 * * 1-5", "@reboot", "30 12 * * 0"]')
    timer = (site.units / "josh-a.timer").read_text().splitlines()
    assert [line for line in timer if line.startswith("OnCalendar")] == [
        "OnCalendar=Mon..Fri *-*-* 08:00:00 UTC",
        "OnCalendar=Sun *-*-* 12:30:00 UTC",
    ]
    texts = ["0 8 * * 1-5", "30 12 * * 0", "@reboot"]
    assert site.json("show", "a")["settings"]["schedule"]["value"] == texts
    assert site.json("schedule")[0]["schedule"] == "; ".join(texts)


def test_another_order_loses_no_tick(site, systemd, clock):
    site.install(SOURCE + 'schedule = ["0 12 * * *", "0 13 * * *"]')
    clock.now = NOON + 1
    site.install(SOURCE + 'schedule = ["0 13 * * *", "0 12 * * *"]')
    assert systemd.fire("a")


def test_a_blackout_leaves_the_ticks_of_the_other_schedule(site, systemd):
    site.install(SOURCE + 'schedule = ["0 12 * * *", "0 18 * * *"]\nblackout = "* 9-16 * * *"')
    assert systemd.health()["a"].next_due_at == "2027-01-15T18:00:00.000Z"


def test_add_takes_several(site):
    options = ["--config", site.write("config.toml", ""), "--timezone", "UTC"]
    options += ["--schedule", "0 8 * * 1-5", "--schedule", "30 12 * * 0", "--schedule", "@reboot"]
    assert site.json("add", "a", *options, "--", "true")["description"] == (
        "At 08:00 on Monday to Friday; and at 12:30 on Sunday, UTC. At each boot"
    )


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ("schedule = []", "the list is empty"),
        ('schedule = ["@daily", "61 * * * *"]', "61 is out of range"),
        ('schedule = ["@daily", "@rebot"]', 'Did you mean "@reboot"?'),
        ('schedule = ["TZ=Asia/Tokyo 0 8 * * *", "TZ=UTC 0 9 * * *"]', "A source has one zone"),
        ('schedule = ["59 23 * * *", "@daily"]\nrandomized_delay = "2m"', "two fires, 1m"),
    ],
)
def test_mistakes(site, keys, words):
    assert words in site.refusal(f'[source.a]\ncommand = "true"\n{keys}')


def boot(systemd, which):
    systemd.boot = which
    boot_pass(systemd.scope)
    systemd.dispatch()
    for name in list(systemd.attempts):
        systemd.end(name)


@pytest.mark.parametrize("schedule", ['"@reboot"', '" @REBOOT"', '["@reboot", "0 3 1 1 *"]'])
def test_reboot_runs_once_for_each_boot(site, systemd, schedule):
    site.install(f"{SOURCE}schedule = {schedule}")
    assert systemd.states() == {"a": "new"}
    for which in ("first", "first", "second"):
        boot(systemd, which)
    assert [(run["cause"], run["triggered_by"]) for run in site.runs("a")] == [
        ("boot", "scheduler")
    ] * 2
    assert systemd.states() == {"a": "ok"}


def test_the_health_pass_makes_up_for_a_boot_pass_that_has_failed(site, systemd, monkeypatch):
    site.install(SOURCE + 'schedule = "@reboot"')
    systemd.boot = "first"
    monkeypatch.setattr(Manager, "uptime", lambda _: 5 * MINUTE)
    record_pass(systemd.scope)
    systemd.dispatch()
    systemd.end("a")
    boot(systemd, "first")
    assert len(site.runs("a")) == 1


def test_a_pause_skips_the_run_at_boot(site, systemd):
    site.install(SOURCE + 'schedule = "@reboot"')
    requests.pause(systemd.scope, ["a"], "ann", None, None)
    boot(systemd, "first")
    requests.resume(systemd.scope, ["a"])
    systemd.dispatch()
    assert site.runs("a") == []
    assert site.sql("SELECT count, reason, detail FROM ingestion_skips") == [
        {"count": 0, "reason": "paused", "detail": "the run at boot"}
    ]


def test_a_blackout_holds_it_and_a_manual_source_has_none(site, systemd, clock):
    other = '[source.b]\ncommand = "true"\nschedule = "@reboot"\nmode = "manual"'
    site.install(f'{SOURCE}schedule = "@reboot"\nblackout = "* 11-12 * * *"\n{other}')
    boot(systemd, "first")
    assert (systemd.started, systemd.wake_at) == ([], NOON + HOUR)
    clock.now = systemd.wake_at
    systemd.dispatch()
    assert systemd.started == [(NOON + HOUR, "a@boot")]
