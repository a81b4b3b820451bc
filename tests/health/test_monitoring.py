"""`check` and `metrics`, as monitoring systems read them."""

import json
import re
import shutil
import subprocess
import time
from dataclasses import replace

import pytest

from josh_units.health.metrics import exposition
from josh_units.health.snapshot import read_health
from josh_units.model.paths import SOURCES_DIR
from tests.health.helpers import DAY, HOUR, add_run, ago, change
from tests.needs import PROJECT, can_install, lacking, one_at_a_time

pytestmark = [pytest.mark.both_engines, pytest.mark.slow]

CONFIG = """
    [source.a]
    schedule = "0 0 29 2 *"
    command = "true"
    [source.b]
    command = "true"
    [metrics]
    textfile = "/var/lib/node/josh.prom"
"""
# In one worker, so that it is fetched once.
with_promtool = pytest.mark.xdist_group("promtool")


@pytest.fixture(scope="module")
def promtool(tmp_path_factory):
    """Unpacked and not installed: on Debian 12 its package would start a Prometheus server."""
    if found := shutil.which("promtool"):
        return found
    folder = tmp_path_factory.mktemp("promtool")
    fetch = "(apt-get download promtool || apt-get download prometheus) && dpkg -x *.deb ."
    with one_at_a_time("apt"):
        refresh = "apt-get -qq update; " if can_install() else ""
        subprocess.run(refresh + fetch, shell=True, cwd=folder, capture_output=True)
    return shutil.which("promtool", path=folder / "usr/bin") or lacking("it needs promtool")


def test_check_speaks_nagios(site):
    site.install(CONFIG)
    assert re.fullmatch(
        r"JOSH-UNITS OK - 2 sources healthy \|( \w+=\d+;;;0)+\n", site.cli("check").stdout
    )
    change(site, "b", schedule_mode="paused", mode_changed_at=ago(9 * DAY))
    assert "b paused-too-long" in site.cli("check", code=1).stdout
    change(site, "a", next_due_at=ago(HOUR))
    assert "CRITICAL - 2 of 2 sources unhealthy: a late" in site.cli("check", code=2).stdout
    assert site.json("check", "b", code=1)["status"] == "WARNING"


@pytest.mark.parametrize("arguments", [["--nonsense"], ["nobody"], ["--root", "/nowhere"]])
def test_checks_own_errors_are_unknown(site, arguments):
    site.install(CONFIG)
    assert site.cli("check", *arguments, code=3).stdout.startswith("JOSH-UNITS UNKNOWN - ")
    assert site.json("check", *arguments, code=3)["status"] == "UNKNOWN"


@with_promtool
def test_metrics_hold_unix_times_and_pass_promtool(site, promtool):
    site.install(CONFIG)
    add_run(site, "a")
    site.cli("health-pass")
    for text in (site.cli("metrics").stdout, site.path("/var/lib/node/josh.prom").read_text()):
        samples = dict(line.split() for line in text.splitlines() if line[0] != "#")
        success = float(samples['josh_units_last_success_timestamp_seconds{source="a"}'])
        assert success == pytest.approx(time.time() - HOUR, abs=600)
        assert samples['josh_units_source_state{source="b",state="new"}'] == "1"
        assert 'josh_units_last_run_timestamp_seconds{source="b"}' not in samples
        subprocess.run([promtool, "check", "metrics"], input=text, text=True, check=True)


@with_promtool
def test_the_metrics_of_two_scopes_share_no_series(site, promtool):
    site.install(CONFIG)
    snapshot = read_health(site.scope)
    texts = [exposition(replace(snapshot, user=user)) for user in (None, 'A\\"ñ')]
    system, users = (set(re.findall(r"(?m)^(josh.*) ", text)) for text in texts)
    assert (len(system), system & users) == (len(users), set())
    assert r'josh_units_observed_timestamp_seconds{user="A\\\"ñ"}' in users
    subprocess.run([promtool, "check", "metrics"], input=texts[1].encode(), check=True)


def test_a_backfill_is_never_the_last_success(site):
    def last_successes():
        site.cli("health-pass")
        [row] = site.sql("SELECT last_success_at FROM ingestion_health WHERE source = 'b'")
        gauges = [one["value"] for one in site.json("metrics") if "last_success" in one["name"]]
        return site.json("status", "b")[0]["last_success_at"], row["last_success_at"], gauges

    site.install(CONFIG.replace('"true"', '["true"]'))
    site.cli("backfill", "b", "--", "--since", "2019")
    assert last_successes() == (None, None, [])
    add_run(site, "b", age=DAY)
    before, ended_at = last_successes(), site.runs("b")[1]["finished_at"]
    site.cli("backfill", "b", "--", "--since", "2019")
    assert last_successes() == before == (ended_at, ended_at, [before[2][0]])


def test_the_view_shows_damaged_settings_until_they_are_mended(site):
    def states():
        site.cli("health-pass")
        rows = site.sql("SELECT source, state FROM ingestion_health")
        assert {row["source"]: row["state"] for row in rows} == site.states()
        return site.states()

    site.install(CONFIG)
    add_run(site, "a")
    text = (file := site.path(f"{SOURCES_DIR}/a.json")).read_text()
    file.write_text("{")
    assert states() == {"a": "misconfigured", "b": "new"}
    file.write_text(text)
    assert states() == {"a": "ok", "b": "new"}
    site.cli("pause", "a")
    file.write_text("{")
    assert states() == {"a": "misconfigured", "b": "new"}


@with_promtool
def test_the_alert_rules_fire_on_our_own_metrics(site, promtool):
    site.install(CONFIG)
    add_run(site, "a", "failed")
    add_run(site, "b", "failed")
    change(site, "a", muted_until=ago(-HOUR))
    expected = {
        "5m": ['alertname="JoshUnitsSourceUnhealthy",source="b",state="failed"'],
        "20m": [
            'alertname="JoshUnitsSourceUnhealthy",source="b",state="failed"',
            'alertname="JoshUnitsMetricsStale"',
        ],
        "60m": ['alertname="JoshUnitsMetricsGone"'],
    }
    check_alerts(site, promtool, expected)


@with_promtool
def test_the_alert_rules_warn_of_an_unusual_run_and_of_a_deadline_at_risk(site, promtool):
    in_an_hour = time.strftime("%H:%M", time.gmtime(time.time() + HOUR))
    site.install(
        f'{CONFIG}[source.c]\ncommand = "true"\ntimezone = "UTC"\nready_by = "{in_an_hour}"'
    )
    add_run(site, "b", unusual="took 1s, usually 1h")
    add_run(site, "c", age=3 * DAY, finished_at=ago(2 * DAY))
    alerts = [
        'alertname="JoshUnitsRunUnusual",source="b"',
        'alertname="JoshUnitsDeadlineAtRisk",source="c"',
    ]
    check_alerts(site, promtool, {"5m": alerts})


def check_alerts(site, promtool, expected):
    """Have promtool say whether just these alerts fire at these times, on the site's metrics."""
    series = [
        {
            "series": row["name"]
            + "{"
            + "".join(f'{k}="{v}",' for k, v in row["labels"].items())
            + 'instance="box"}',
            "values": "0x30" if "observed" in row["name"] else f"{row['value']}x30",
        }
        for row in site.json("metrics")
    ]
    checks = [
        {
            "expr": 'sum by (alertname, source, state) (ALERTS{alertstate="firing"})',
            "eval_time": when,
            "exp_samples": [{"labels": f"{{{labels}}}", "value": 1} for labels in alerts],
        }
        for when, alerts in expected.items()
    ]
    test = {
        "rule_files": [str(PROJECT / "packaging/prometheus-rules.yml")],
        "tests": [{"interval": "1m", "input_series": series, "promql_expr_test": checks}],
    }
    file = site.write("rules-test.yml", json.dumps(test))
    subprocess.run([promtool, "test", "rules", file], check=True)
