"""Each alert goes out once, whichever hosts see its cause."""

import json
from functools import partialmethod

import pytest

from josh_units.alerts import channels, pagerduty
from josh_units.alerts.events import Event
from josh_units.alerts.shared import SharedAlerts
from josh_units.commands import requests
from josh_units.services.health_pass import HealthPass
from josh_units.text.times import MINUTE
from tests.cluster.test_shared_sources import let_in
from tests.health.helpers import add_run, ago

pytestmark = pytest.mark.slow


@pytest.fixture
def pair(hosts, tmp_path):
    def config(name):
        deliver = f"test ! -e {tmp_path}/{name}-is-cut; (cat; echo) >> {tmp_path}/events"
        sources = f"[source.feed]\nshared = true\n[source.of-{name}]"
        return f'[alerts]\ncommand = "{deliver}"\n{sources}'

    return [hosts(name, config(name))[0] for name in "ab"]


@pytest.fixture
def told(tmp_path):
    def read(but_for="units"):
        file = tmp_path / "events"
        events = map(
            json.loads, filter(None, file.read_text().splitlines() if file.exists() else ())
        )
        return [(one["source"], one["state"]) for one in events if one["source"] != but_for]

    return read


def do_passes(*hosts):
    for host in hosts:
        HealthPass(host.scope, lambda _: None).run()


def run(host, name, status):
    host.fire(name, "manual")
    host.end(name, status)


def pass_minutes(minutes, *hosts):
    for _ in range(minutes):
        hosts[0].clock.now += MINUTE
        for host in hosts:
            host.dispatch()


def test_a_shared_source_is_told_of_once_and_any_other_by_its_own_host(pair, told):
    a, b = pair
    run(a, "feed", "failed")
    run(a, "of-a", "failed")
    do_passes(b)
    assert told() == [("feed", "failed")]
    do_passes(a, b)
    run(b, "feed", "success")
    do_passes(a, b, a)
    assert told() == [("feed", "failed"), ("of-a", "failed"), ("feed", "ok")]


def test_of_two_passes_at_once_only_one_tells(pair, told, monkeypatch):
    a, b = pair
    run(a, "feed", "failed")
    note = SharedAlerts.post_changes

    def note_after_the_other(shared, snapshot):
        monkeypatch.setattr(SharedAlerts, "post_changes", note)
        do_passes(b)
        note(shared, snapshot)

    monkeypatch.setattr(SharedAlerts, "post_changes", note_after_the_other)
    do_passes(a, a, b)
    assert told() == [("feed", "failed")]


def test_a_claim_that_is_ten_minutes_old_is_taken_over(pair, told, tmp_path):
    a, b = pair
    (tmp_path / "a-is-cut").touch()
    run(a, "feed", "failed")
    do_passes(a)
    pass_minutes(9, a, b)
    do_passes(b)
    assert told() == []
    pass_minutes(2, a, b)
    do_passes(b)
    (tmp_path / "a-is-cut").unlink()
    do_passes(a, b)
    assert told() == [("feed", "failed")]


def test_the_end_of_a_mute_is_told_once(pair, told):
    a, b = pair
    requests.mute(a.scope, ["feed"], "ann", a.clock.now + 2 * MINUTE)
    run(a, "feed", "failed")
    do_passes(a, b)
    assert told() == []
    pass_minutes(3, a, b)
    do_passes(b, a, b)
    assert told() == [("feed", "failed")]


def test_a_silent_host_is_told_of_once_and_so_is_its_return(pair, told, hosts):
    a, b = pair
    [c] = hosts("c", b.site.config.read_text().partition("[source.")[0] + "[source.of-c]")
    pass_minutes(6, b, c)
    do_passes(b, c, b)
    assert told() == [("host:a", "failed")]
    pass_minutes(1, a, b, c)
    do_passes(a, b, c)
    assert told() == [("host:a", "failed"), ("host:a", "ok")]


def test_each_host_tells_of_an_outage_and_then_blames_no_other(pair, told, server, database):
    a, b = pair
    let_in(server, database, False)
    do_passes(a, b)
    assert told(but_for=None) == [("units", "failed")] * 2
    a.clock.now += 20 * MINUTE
    let_in(server, database, True)
    pass_minutes(1, a)
    do_passes(a)
    assert told() == []


def test_a_host_that_a_deploy_never_reaches_tells_of_itself(pair, told):
    a, b = pair
    b.site.install(b.site.config.read_text().replace("shared = true", 'shared = true\npool = "p"'))
    do_passes(a, b)
    assert told(but_for=None) == []
    pass_minutes(16, a, b)
    do_passes(a, b)
    assert told(but_for=None) == [("units", "misconfigured")]


@pytest.fixture
def incidents(monkeypatch):
    """The keys of PagerDuty's open incidents. It ignores the resolving of any other."""
    keys = set()

    def enqueue(_url, body, _timeout):
        event = json.loads(body)
        (keys.add if event["event_action"] == "trigger" else keys.discard)(event["dedup_key"])

    monkeypatch.setattr(pagerduty.transport, "request", enqueue)
    return keys


@pytest.fixture
def paging(hosts, tmp_path):
    """Three hosts that alert by PagerDuty."""
    (urls := tmp_path / "urls").write_text("pagerduty://Routing@api\n")
    return hosts("abc", f'[alerts]\napprise_file = "{urls}"\n[source.feed]\nshared = true')


def pass_under_own_name(host, monkeypatch):
    """Do a pass whose events bear that host's name, as they would on a machine of its own."""
    init = partialmethod(Event.__init__, host=host.site.folder.name)
    with monkeypatch.context() as patches:
        patches.setattr(Event, "__init__", init)
        do_passes(host)


def test_any_host_resolves_the_incident_of_a_shared_source(paging, incidents, monkeypatch):
    a, b, _ = paging
    run(a, "feed", "failed")
    pass_under_own_name(a, monkeypatch)
    assert len(incidents) == 1
    incidents.add("josh-units/c/feed/state")  # opened while the source was that host's alone
    run(b, "feed", "success")
    pass_under_own_name(b, monkeypatch)
    assert incidents == set()


def test_any_host_resolves_the_incident_of_a_silent_host(paging, incidents, monkeypatch):
    a, b, c = paging
    pass_minutes(6, b, c)
    pass_under_own_name(b, monkeypatch)
    assert len(incidents) == 1
    pass_minutes(1, a, b, c)
    pass_under_own_name(c, monkeypatch)
    assert incidents == set()


@pytest.fixture
def posts(monkeypatch):
    """The path, the source and the state of what is posted to any webhook."""
    posted = []

    def post(url, body, _timeout):
        event = json.loads(body)
        posted.append((url.rpartition("/")[2], event["source"], event["state"]))

    monkeypatch.setattr(channels.transport, "request", post)
    return posted


def with_hook(path, sources):
    return f'[alerts]\nwebhook_url = "http://127.0.0.1/{path}"\n{sources}'


@pytest.mark.parametrize("first", [0, 1])
def test_a_shared_chain_alerts_once_whatever_channels_its_hosts_have(hosts, posts, first):
    chain = '[source.feed]\nshared = true\n[source.report]\nshared = true\nafter = ["feed"]'
    both = [hosts(name, with_hook(name, chain))[0] for name in "ab"]
    do_passes(*both)
    run(both[0], "feed", "failed")
    do_passes(both[first], *both)
    pass_minutes(15, *both)
    do_passes(*both)
    run(both[0], "feed", "success")
    both[1].dispatch()
    do_passes(*both)
    both[1].end("report")
    do_passes(*both)
    assert [post[1:] for post in posts] == [("feed", "failed"), ("feed", "ok")]


@pytest.mark.parametrize("is_shared", [True, False])
@pytest.mark.parametrize(("path", "more"), [("a", []), ("b", [("b", "report", "blocked")])])
def test_another_hosts_alert_speaks_only_to_its_own_channels(hosts, posts, is_shared, path, more):
    [a] = hosts("a", with_hook("a", f"[source.feed]\nshared = {json.dumps(is_shared)}"))
    [b] = hosts("b", with_hook(path, '[source.report]\nafter = ["feed"]'))
    do_passes(a, b)
    run(a, "feed", "failed")
    do_passes(b, a, b)
    pass_minutes(15, a, b)
    do_passes(a, b)
    assert posts == [("a", "feed", "failed"), *more]


def test_a_follower_tells_if_the_host_of_its_cause_does_not(hosts, posts):
    [a] = hosts("a", with_hook("a", "[source.feed]"))
    [b] = hosts("b", with_hook("a", '[source.report]\nafter = ["feed"]'))
    run(a, "feed", "failed")
    do_passes(b)
    pass_minutes(11, a, b)
    do_passes(b)
    assert posts == [("a", "report", "blocked")]


def test_an_unusual_run_and_a_miss_of_a_shared_source_are_told_once(hosts, posts):
    a, b = hosts("ab", with_hook("a", '[source.feed]\nshared = true\nready_by = "5 * * * *"'))
    do_passes(a, b)
    pass_minutes(7, a, b)
    do_passes(b, a, b)
    run(a, "feed", "success")
    a.site.sql("UPDATE ingestion_runs SET warning = 'slow', unusual = 'slow'")
    do_passes(a, b, a)
    assert [state for *_, state in posts] == ["late", "ok", "ok"]


def publish(host, name, *, as_member=False, **keys):
    """Do by SQL what an operator can: add settings like those of `feed`."""
    [row] = host.site.sql("SELECT * FROM ingestion_settings WHERE source = 'feed'")
    text = json.dumps(json.loads(row["settings"]) | {"name": name, "shared": False} | keys)
    query = "INSERT INTO ingestion_settings VALUES (?, ?, '', 0, 'a', ?)"
    host.site.sql(query, name, text, row["published_at"])
    host.site.sql("INSERT INTO ingestion_sources (name) VALUES (?)", name)
    if as_member:
        host.site.sql("INSERT INTO ingestion_members VALUES (?, 'a', '', 0)", name)


@pytest.mark.parametrize("as_member", [False, True])
@pytest.mark.parametrize("name", ["planted", "units-failed", "../planted"])
def test_settings_in_the_database_alone_get_no_mail_and_no_unit(pair, monkeypatch, name, as_member):
    a, mailed = pair[0], []
    monkeypatch.setattr(channels, "send_mail", lambda _, to, *__, **___: mailed.append(to))
    publish(a, name, as_member=as_member, mail_to=["planted@example.org"])
    add_run(a.site, name, "failed")
    query = "INSERT INTO ingestion_queue (source, cause, queued_at) VALUES (?, 'trigger', ?)"
    for one in (name, "of-a"):
        a.site.sql(query, one, ago(0))
    a.dispatch()
    do_passes(a)
    assert (mailed, [unit for _, unit in a.started]) == ([], ["of-a@trigger"])


def test_spoiled_rows_keep_no_alert_from_going(pair, told):
    a = pair[0]
    do_passes(a)
    schedule = {"text": "", "zone": "../../etc/passwd", "days": [{}], "minutes": [0], "hours": [0]}
    publish(a, "zoned", mode="scheduled", schedule=schedule)
    publish(a, "typed", retry=5, after=[[]], alert_after_failures="many")
    a.site.sql("UPDATE ingestion_told SET told = 'rubbish' WHERE subject = 'host:b'")
    a.site.sql("UPDATE ingestion_told SET told = ? WHERE subject = 'feed'", '[{"failures": []}, 0]')
    run(a, "feed", "failed")
    do_passes(a)
    assert told(but_for=None) == [("feed", "failed")]
