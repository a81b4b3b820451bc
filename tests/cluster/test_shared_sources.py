"""Ticks, leases and the queue across hosts, on a fake clock."""

import psycopg
import pytest

from josh_units.commands import backfill, backup, requests
from josh_units.commands.hosts import overview, retire
from josh_units.errors import BadInput, NotAMember, RunClosed
from josh_units.host.settings import Range
from josh_units.model.run import Progress
from josh_units.services.boot_pass import boot_pass
from josh_units.sql import postgres
from josh_units.sql.connection import Query
from josh_units.store import checkpoints, endings, starts
from josh_units.store.session import open_session
from josh_units.text.times import DAY, HOUR, MINUTE, from_utc_text
from tests.fakes import NOON, with_commands
from tests.needs import wait_for
from tests.steps import clean_up, record_pass

pytestmark = pytest.mark.slow

SHARED = """
    [defaults]
    timezone = "UTC"
    shared = true
    [source.feed]
    schedule = "0 * * * *"
    randomized_delay = "10s"
    retry = ["1m"]
"""


def fates(host, name="feed"):
    return [(run["host"], run["cause"], run["status"]) for run in host.site.runs(name)]


def skips(host):
    rows = host.site.sql("SELECT count, reason, detail FROM ingestion_skips ORDER BY id")
    return [tuple(row.values()) for row in rows]


def keep_lease(host, seconds):
    """Let that much time pass in the run, and give after how long its job was ended, if it was."""
    attempt, start = host.attempts["feed"], host.clock.now
    while host.clock.now < start + seconds and not attempt.signals.stop_at:
        host.clock.sleep(attempt.lease.keep())
    return attempt.signals.stop_at and attempt.signals.stop_at - start


def let_in(server, database, is_allowed):
    server.sql(f"ALTER DATABASE {database} ALLOW_CONNECTIONS {is_allowed}")
    ending = "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = ?"
    server.sql(ending, [database])


@pytest.mark.parametrize("has_ended", [False, True])
def test_a_tick_runs_once_and_a_fire_that_loses_it_records_nothing(hosts, clock, has_ended):
    a, b = hosts("ab", SHARED)
    clock.now = NOON
    a.fire("feed")
    if has_ended:
        a.end("feed")
    assert b.fire("feed") is None
    assert (len(fates(b)), skips(b), b.journal.lines) == (1, [], [])


def test_a_tick_stays_claimed_when_its_history_is_gone(hosts, clock):
    a, b = hosts("ab", SHARED)
    clock.now = NOON
    a.fire("feed")
    a.end("feed")
    a.site.sql("DELETE FROM ingestion_runs")
    assert b.fire("feed") is None


def test_a_run_that_is_renewed_keeps_the_other_hosts_out(hosts, clock):
    a, b = hosts("ab", SHARED)
    clock.now = NOON + HOUR - 200
    a.fire("feed", "manual")
    assert keep_lease(a, 200) is None
    assert b.fire("feed") is None
    assert (fates(b), skips(b)[-1][1]) == ([("a", "manual", "running")], "lock_held")


def test_a_run_outlasts_another_hosts_upgrade_of_the_schema(hosts, clock):
    [a] = hosts("a", SHARED)
    a.fire("feed", "manual")
    a.site.sql("INSERT INTO ingestion_schema VALUES (99, NULL)")
    assert keep_lease(a, 200) is None
    a.end("feed")
    assert a.site.runs("feed")[0]["status"] == "success"


def test_a_dead_hosts_run_is_closed_after_its_lease_and_retried_elsewhere(hosts, clock):
    a, b = hosts("ab", SHARED)
    clock.now = NOON
    run = a.fire("feed")
    with open_session(a.scope) as db:
        checkpoints.save_checkpoint(db, run, Progress('{"page": 1}'))
    for clock.now in (NOON + 119, NOON + 121, NOON + 182):
        b.dispatch()
    assert b.started == [(NOON + 182, "feed@retry")]
    assert "a did not renew its lease" in b.site.runs("feed")[0]["error"]
    # It was only frozen, and comes back.
    with open_session(a.scope) as db, pytest.raises(RunClosed):
        checkpoints.save_checkpoint(db, run, Progress('{"page": 2}'))
    assert (a.attempts["feed"].lease.has_run_out, keep_lease(a, 5)) == (True, 0)
    a.end("feed")
    assert fates(b) == [("a", "tick", "interrupted"), ("b", "retry", "running")]
    assert b.site.sql("SELECT state FROM ingestion_state") == [{"state": '{"page": 1}'}]


@pytest.mark.parametrize(("offset", "end"), [(0, 121), (-2, 120), (-50, 120), (-600, 121)])
def test_a_dead_hosts_run_is_not_dated_before_the_end_of_its_lease(hosts, clock, offset, end):
    a, b = hosts("ab", SHARED)
    clock.now = NOON
    a.fire("feed")
    clock.now, clock.offset = NOON + 121, offset
    with open_session(b.scope) as db:
        endings.close_dead_runs(db)
    ended_at = from_utc_text(b.site.runs("feed")[0]["finished_at"])
    assert ended_at - NOON == pytest.approx(end, abs=0.01)


def test_a_host_that_is_cut_off_ends_its_job_before_its_lease(hosts, clock, server, database):
    [a] = hosts("a", SHARED)
    clock.now = NOON
    a.fire("feed")
    let_in(server, database, False)
    assert 90 <= keep_lease(a, 120) <= 91
    let_in(server, database, True)
    a.end("feed", "interrupted", was_stopped=True)
    assert "lease could not be renewed" in a.site.runs("feed")[0]["error"]
    assert a.states() == {"feed": "retrying"}


@pytest.mark.parametrize(("shared", "outage"), [("true", 60), ("false", 600)])
def test_a_job_goes_on_through_an_outage(hosts, clock, server, database, shared, outage):
    [a] = hosts("a", SHARED.replace("shared = true", f"shared = {shared}"))
    clock.now = NOON
    a.fire("feed")
    let_in(server, database, False)
    clock.at(NOON + outage, lambda: let_in(server, database, True))
    assert keep_lease(a, outage + 100) is None
    a.end("feed")
    assert fates(a) == [("a", "tick", "success")]


def test_a_job_keeps_no_connection_beyond_its_first_second(hosts, clock, server, database):
    [a] = hosts("a", SHARED)
    clock.now = NOON
    a.fire("feed")
    query = "SELECT 1 FROM pg_stat_activity WHERE datname = ? AND usename = 'josh'"
    assert server.sql(query, [database])
    keep_lease(a, 2)
    wait_for(lambda: not server.sql(query, [database]), 10)


def test_an_outage_between_the_claim_and_the_job_ends_no_run(
    hosts, clock, server, database, monkeypatch
):
    [a] = hosts("a", SHARED)
    admit = starts.admit

    def admit_and_restart(*arguments):
        decision = admit(*arguments)
        let_in(server, database, False)
        clock.at(clock.now + 7, lambda: let_in(server, database, True))
        return decision

    monkeypatch.setattr(starts, "admit", admit_and_restart)
    clock.now = NOON
    assert a.fire("feed")
    a.end("feed")
    assert fates(a) == [("a", "tick", "success")]


@pytest.mark.parametrize(("outage", "runs"), [(4 * MINUTE, 1), (6 * MINUTE, 0)])
def test_a_tick_waits_for_the_database_through_its_grace(
    hosts, clock, server, database, outage, runs
):
    [a] = hosts("a", SHARED)
    let_in(server, database, False)
    clock.now = NOON
    clock.at(NOON + outage, lambda: let_in(server, database, True))
    a.fire("feed")
    clock.sleep(0 if runs else 10 * MINUTE)
    record_pass(a.scope)
    assert len(fates(a)) == runs
    assert ["the cluster's database" in detail for *_, detail in skips(a)] == [True] * (1 - runs)


@pytest.mark.parametrize("is_committed", [True, False])
@pytest.mark.parametrize("at_its_end", [False, True])
def test_a_commit_whose_reply_is_lost_is_made_once(
    hosts, clock, monkeypatch, is_committed, at_its_end
):
    [a] = hosts("a", SHARED)
    send, losses = postgres.PostgresConnection._send, [] if at_its_end else [1]

    def lose_a_reply(sql, queries):
        if queries[-1].sql == "COMMIT" and losses and losses.pop():
            send(sql, queries if is_committed else [Query("ROLLBACK")])
            raise psycopg.OperationalError("server closed the connection unexpectedly")
        return send(sql, queries)

    monkeypatch.setattr(postgres.PostgresConnection, "_send", lose_a_reply)
    clock.now = NOON
    assert a.fire("feed")
    losses += [1] * at_its_end
    a.end("feed", "failed")
    assert (fates(a), losses) == ([("a", "tick", "failed")], [])
    assert a.site.sql("SELECT attempt FROM ingestion_queue") == [{"attempt": 2}]


def test_a_run_that_a_failover_has_forgotten_is_ended_and_touches_no_other(hosts, clock):
    a, b = hosts("ab", SHARED)
    clock.now = NOON
    lost = a.fire("feed")
    a.site.sql("DELETE FROM ingestion_runs")
    a.site.sql(f"ALTER TABLE ingestion_runs ALTER id RESTART {lost.id}")
    assert b.fire("feed", "manual").id == lost.id
    assert keep_lease(a, 30) == 20
    a.end("feed", "interrupted")
    assert fates(b) == [("b", "manual", "running")]


def test_a_reboot_closes_the_hosts_own_runs_and_leaves_the_others_alone(join, clock, hosts):
    [a], [b] = (hosts(name, f"{SHARED}[source.of-{name}]\nshared = false") for name in "ab")
    for host, name in ((a, "of-a"), (b, "of-b"), (b, "feed")):
        host.fire(name, "manual")
    a.boot = "another"
    boot_pass(a.scope)
    assert a.states() == {"of-a": "failed", "of-b": "running", "feed": "running"}


def test_of_two_clones_the_later_boot_stays_and_ends_no_shared_run(hosts, clock):
    [a] = hosts("a", SHARED)
    clock.now = NOON
    a.fire("feed")
    a.boot = "the clone's"
    boot_pass(a.scope)
    assert fates(a) == [("a", "tick", "running")]
    a.boot = None
    with pytest.raises(NotAMember, match="another machine is in the cluster under the name a"):
        a.dispatch()


@pytest.mark.parametrize("offset", [-HOUR, 5 * DAY])
def test_a_host_with_a_wrong_clock_takes_no_shared_tick_and_harms_nothing(hosts, clock, offset):
    a, b = hosts("ab", SHARED + '[source.idle]\n[history]\nretention = "1d"')
    requests.pause(a.scope, ["idle"], "ann", None, NOON + DAY)
    for clock.now in (NOON, NOON + HOUR):
        a.fire("feed")
        a.end("feed")
    clock.offset = offset
    assert b.fire("feed") is None
    record_pass(b.scope)
    clean_up(b.scope)
    assert "the clock of b is" in b.reason("feed")
    clock.now, clock.offset = NOON + 2 * HOUR, 0
    assert a.fire("feed")
    assert (len(fates(a)), skips(a), a.states()["idle"]) == (3, [], "paused")


def test_the_latest_install_wins_and_a_refresh_is_none(hosts, clock):
    a, b = hosts("ab", SHARED)
    edited = with_commands(SHARED.replace("UTC", "Asia/Tokyo"))
    b.site.install(edited)
    a.site.cli("install", "--refresh")
    clock.now = NOON
    assert (a.fire("feed"), a.states(), skips(a)) == (None, {"feed": "misconfigured"}, [])
    assert "differ from those that b has installed" in a.reason("feed")
    clock.now += 5
    a.site.install(edited)  # in the tick's random delay, which must not lose it
    assert a.fire("feed")
    assert b.states() == {"feed": "running"}


def test_chains_and_pools_reach_across_hosts(hosts):
    own = '[defaults]\npool = "one"\n'
    [a] = hosts("a", own + "[source.fetch]\n[source.other]")
    [b] = hosts("b", own + '[source.load]\nafter = ["fetch"]')
    a.fire("fetch", "manual")
    a.fire("other", "manual")
    a.end("fetch")
    for host in (a, b):
        host.dispatch()
    assert (a.started + b.started, a.health()["load"].queued_for) == ([], "pool")
    a.end("other")
    for host in (a, b):
        host.dispatch()
    assert (a.started, fates(a, "load")) == ([], [("b", "after", "running")])


def test_a_dead_hosts_start_keeps_no_slot_and_the_host_can_be_retired(hosts, clock):
    own = '[defaults]\npool = "one"\n'
    [a], [b] = (hosts(name, f"{own}[source.of-{name}]") for name in "ab")
    a.fire("of-a", "manual")
    requests.request_run(a.scope, "of-b", "ann")
    b.dispatch()
    a.end("of-a")
    requests.request_run(a.scope, "of-a", "ann")
    with pytest.raises(BadInput, match="b was alive"):
        retire(a.scope, "b")
    for _ in range(7):
        clock.now += MINUTE
        a.dispatch()
    assert a.states() == {"of-a": "running", "of-b": "late"}
    assert [one.state for one in overview(a.scope)] == ["alive", "silent"]
    assert (retire(a.scope, "b"), a.states()) == (["of-b"], {"of-a": "running"})
    with pytest.raises(NotAMember, match="has been retired"):
        b.dispatch()


@pytest.mark.parametrize(("args", "second_host"), [((), "b"), (("--all",), "a")])
def test_a_range_moves_between_hosts_unless_it_has_arguments(hosts, args, second_host):
    a, b = hosts("ab", SHARED)
    wanted = Range("feed", "2020-01-01", "2020-01-03", "1d", args)
    backfill.start_range(
        a.scope, backfill.plan_range(a.scope, wanted, again=False).asked, again=False
    )
    a.dispatch()
    a.end("feed")
    for host in (b, a):
        host.dispatch()
    assert [host for host, *_ in fates(a)] == ["a", second_host]
    assert "--all" not in str(a.site.sql("SELECT * FROM ingestion_ranges"))


def test_a_restore_names_a_range_whose_arguments_are_on_another_host(hosts, tmp_path):
    a, b = hosts("ab", SHARED)
    wanted = Range("feed", "2020-01-01", "2020-01-03", "1d", ("--all",))
    asked = backfill.plan_range(a.scope, wanted, again=False).asked
    backfill.start_range(a.scope, asked, again=False)
    backup.back_up(b.scope, tmp_path / "backup")
    assert backup.restore(b.scope, tmp_path / "backup", None).dropped == [("feed", "range")]
