"""Runs with arguments, reruns, `--downstream`, and the date that a run is for."""

import json
import signal
from datetime import UTC, datetime, timedelta

import pytest

from josh_units.commands import backfill, rerun, run
from josh_units.commands.follow import Output
from josh_units.commands.why import explain
from josh_units.host.scope import Scope
from josh_units.host.settings import Range
from josh_units.model.start import Request
from josh_units.store import Store
from josh_units.text.times import DAY, HOUR, MINUTE, to_utc_text
from tests.fakes import NOON, with_commands
from tests.needs import wait_for

pytestmark = pytest.mark.both_engines

DEFAULTS = '[defaults]\ntimezone = "UTC"\nrandomized_delay = "0s"\n'
DAILY = '[source.a]\nschedule = "0 12 * * *"\n'
FOLLOWER = '[source.b]\nafter = "a"\n'
FRIDAY, SATURDAY = "2027-01-15", "2027-01-16"


@pytest.fixture
def install(site, systemd):
    return lambda text: site.install(DEFAULTS + with_commands(text))


@pytest.fixture
def end(systemd, clock):
    """Ends that source's run. Gives the source and the date of each that runs afterwards."""

    def end(name, status="success", **columns):
        clock.sleep(1)
        systemd.end(name, status, **columns)
        systemd.dispatch()
        return [(one.source, one.local_date) for one in systemd.open_runs.values()]

    return end


@pytest.fixture
def again(site, systemd):
    def start(which, **fields):
        earlier = rerun.find_run(site.scope, str(which))
        request = rerun.as_rerun(site.scope, earlier, Request(**fields))
        return systemd.fire(earlier.source, "by-hand", request)

    return start


def tick(systemd, day=0):
    systemd.clock.now = NOON + day * DAY
    return systemd.fire("a")


def test_a_chained_run_and_its_retry_keep_the_date_past_midnight(systemd, clock, install, end):
    install(DAILY + FOLLOWER + 'retry = "1d"\ntimezone = "Asia/Tokyo"\n[source.c]\nafter = "b"')
    tick(systemd)
    clock.sleep(13 * HOUR)
    assert end("a") == [("b", FRIDAY)]
    end("b", "failed")
    clock.sleep(DAY)
    systemd.dispatch()
    assert end("b") == [("c", FRIDAY)]


def test_a_run_with_arguments_does_not_make_it_up_to_date(systemd, clock, install, end):
    install(DAILY + 'ready_by = "13:00"\nretry = "5h"\n' + FOLLOWER)
    tick(systemd)
    end("a", "failed")
    clock.sleep(2 * HOUR)
    systemd.fire("a", "by-hand", Request(args=("acme",)))
    end("a")
    row = systemd.health()["a"]
    assert (row.state, row.last_success_at, row.attempt) == ("late", None, 2)


def test_a_run_with_arguments_starts_its_chain_and_lets_a_tick_wait(systemd, install, end):
    install(DAILY + FOLLOWER)
    systemd.fire("a", "by-hand", Request(args=("acme",)))
    assert not tick(systemd)
    assert end("a") == [("a", FRIDAY)]
    assert end("a") == [("b", FRIDAY)]


def test_it_waits_for_a_dependency_with_its_arguments_in_no_row(site, systemd, clock, install):
    install('[source.a]\n[source.b]\ndepends_on = "a"\nmode = "manual"')
    systemd.fire("a", "by-hand", Request())
    seen = []
    clock.at(clock.now + 5, lambda: seen.extend(site.sql("SELECT * FROM ingestion_queue")))
    clock.at(clock.now + 9, lambda: systemd.end("a"))
    assert systemd.fire("b", "by-hand", Request(args=("acme",))).args == '["acme"]'
    assert (seen, site.runs("a")[0]["status"]) == ([], "success")


def test_a_rerun_of_the_latest_tick_heals_the_source_and_its_chain(
    site, systemd, clock, install, end, again
):
    install(DAILY + FOLLOWER)
    failed = tick(systemd)
    end("a", "failed")
    clock.sleep(14 * HOUR)
    assert f"rerun {failed.id}` repeats it" in " ".join(explain(site.scope, "a").next_steps)
    repeated = again("a")
    assert (repeated.scheduled_for, repeated.rerun_of) == (to_utc_text(NOON), failed.id)
    assert end("a") == [("b", FRIDAY)]
    end("b")
    assert systemd.states() == {"a": "ok", "b": "ok"}


def test_a_rerun_of_an_older_tick_counts_for_nothing(systemd, install, end, again):
    install(DAILY + FOLLOWER)
    older = tick(systemd)
    end("a", "failed"), tick(systemd, 1), end("a", "failed")
    assert again(older.id).local_date == FRIDAY
    assert end("a") == []
    row = systemd.health()["a"]
    assert (row.state, row.failures, row.last_success_at) == ("failed", 2, None)


def test_a_rerun_of_a_chained_run_is_past_once_a_later_date_has_run(systemd, install, end, again):
    install(DAILY + FOLLOWER)
    tick(systemd), end("a"), end("b", "failed")
    assert not again("b").is_past
    end("b", "failed"), tick(systemd, 1), end("a"), end("b")
    repeated = again("b")
    assert (repeated.is_past, repeated.local_date) == (True, FRIDAY)


def test_a_tick_waits_for_the_rerun_of_the_tick_before(systemd, clock, install, end, again):
    install(DAILY)
    tick(systemd), end("a", "failed")
    clock.now = NOON + DAY - MINUTE
    assert not again("a").is_past
    assert not tick(systemd, 1)
    assert end("a") == [("a", SATURDAY)]


def test_a_rerun_for_yesterday_meets_no_deadline_of_today(systemd, clock, install, end, again):
    install(DAILY + 'ready_by = "14:00"\n')
    clock.now = NOON + HOUR
    systemd.fire("a", "by-hand", Request()), end("a", "failed")
    clock.now = NOON + DAY + HOUR  # and nothing has fired for today's tick
    assert again("a").is_past
    end("a")
    clock.sleep(2 * HOUR)
    assert systemd.health()["a"].deadlines_met == 0


def test_nor_does_that_of_a_chained_run_once_its_input_has_moved_on(systemd, install, end, again):
    install(DAILY + FOLLOWER)
    tick(systemd), end("a"), end("b", "failed"), tick(systemd, 1), end("a", "failed")
    assert again("b").is_past
    end("b")
    assert systemd.health()["b"].last_success_at is None


def test_an_empty_part_makes_no_follower_fresh(site, systemd, install, end):
    install(
        f'{DAILY}{FOLLOWER}[source.c]\nafter = "a"\nafter_empty = true\n'
        '[source.d]\ndepends_on = "b"\nneeds_success_within = "1h"\n'
    )
    systemd.fire("a", "by-hand", Request(args=("acme",)))
    assert end("a", records_loaded=0) == [("c", FRIDAY)]
    with Store(site.scope) as store:
        store.trigger("d", "someone")
    assert end("c") == []
    assert systemd.states()["d"] == "blocked"


DIAMOND = DAILY + '[source.d]\nafter = ["a", "c"]\n[source.c]\nafter = "b"\n' + FOLLOWER


def test_downstream_of_an_older_tick_goes_in_order_and_leaves_health_alone(
    site, systemd, install, end, again
):
    install(DIAMOND)
    older = tick(systemd)
    end("a", "failed"), tick(systemd, 1), *map(end, "abcd")
    before = {name: row.last_success_at for name, row in systemd.health().items()}
    again(older.id, downstream=rerun.followers_of(site.scope, "a").in_order)
    assert [end(name, records_loaded=0) for name in "abcd"] == [
        *([(name, FRIDAY)] for name in "bcd"),
        [],
    ]
    assert {name: row.last_success_at for name, row in systemd.health().items()} == before


def test_downstream_of_the_latest_tick_runs_even_without_new_data(systemd, install, end, again):
    install(DIAMOND)
    first = tick(systemd)
    end("a", records_loaded=0)
    again(first.id, downstream=tuple("bcd"))
    assert [end(name, records_loaded=0) for name in "abc"] == [[(n, FRIDAY)] for n in "bcd"]


@pytest.fixture
def start_range(site, systemd):
    def start():
        wanted = Range("a", "2027-01-01", "2027-01-04", "1d", (), downstream=("b",))
        asked = backfill.plan_range(site.scope, wanted, again=False).asked
        backfill.start_range(site.scope, asked, again=False)
        systemd.dispatch()
        return len(asked.todo)

    return start


def test_a_range_takes_its_followers_through_each_window(systemd, clock, install, end, start_range):
    install(DAILY + FOLLOWER + 'retry = "1m"')
    start_range()
    assert [end("a"), end("b")] == [[("b", "2027-01-01")], [("a", "2027-01-02")]]
    assert [end("a"), end("b", "failed")] == [[("b", "2027-01-02")], []]
    clock.sleep(MINUTE)
    systemd.dispatch()
    assert systemd.open_runs["b"].window_start == "2027-01-02T00:00:00.000Z"
    assert [end("b", "failed"), end("a"), end("b")][::2] == [[("a", "2027-01-03")], []]
    assert (systemd.health()["a"].range_succeeded, systemd.states()["b"]) == (2, "new")
    assert start_range() == 1
    assert [end("a"), end("b")] == [[("b", "2027-01-02")], []]
    assert systemd.health()["a"].range_windows is None


def test_a_range_ends_when_its_follower_is_removed_and_takes_it_along_when_cancelled(
    site, systemd, install, end, start_range
):
    install(DAILY + FOLLOWER)
    systemd.locked = {"b"}
    start_range(), end("a")
    with Store(site.scope) as store:
        store.cancel_range("a")
        assert store.queued_starts() == []
    start_range(), end("a")
    install(DAILY)
    assert systemd.health()["a"].range_ended_at


def test_ctrl_c_stops_all_downstream_and_tells_how_each_ended(
    site, systemd, clock, install, end, monkeypatch
):
    install(DAILY + FOLLOWER + '[source.c]\nafter = "b"')
    first = systemd.fire("a", "by-hand", Request("backfill", downstream=("b", "c")))
    end("a")
    endings = {"b": "success", "c": "interrupted"}  # b has ended by itself, and started c
    monkeypatch.setattr(rerun.stop, "stop", lambda _, name: end(name, endings[name]))
    clock.at(clock.now + 5, lambda: signal.raise_signal(signal.SIGINT))
    runs = rerun.follow_downstream(site.scope, first.id, ("b", "c"), Output())
    assert {one.source: one.status for one in runs} == endings


@pytest.mark.parametrize("is_running", [True, False])
def test_a_range_goes_on_if_its_source_is_renamed_in_a_followers_turn(
    systemd, install, end, start_range, is_running
):
    install(DAILY + FOLLOWER)
    systemd.locked = set() if is_running else {"b"}
    start_range(), end("a")
    install('[source.new]\nrenamed_from = "a"\n[source.b]\nafter = "new"')
    systemd.locked = set()
    systemd.dispatch()
    assert end("b") == [("new", "2027-01-02")]


def test_a_rerun_fills_the_hole_of_a_range(site, systemd, install, end, again):
    install(DAILY)
    wanted = Range("a", "2027-01-01", "2027-01-03", "1d", ("x",))
    backfill.start_range(
        site.scope, backfill.plan_range(site.scope, wanted, again=False).asked, again=False
    )
    systemd.dispatch()
    end("a", "failed"), end("a")
    repeated = again("a")
    assert (repeated.mode, repeated.args, repeated.local_date) == (
        "backfill",
        '["x"]',
        "2027-01-01",
    )
    end("a")
    assert systemd.health()["a"].range_windows is None


LEDGER = 'echo "$JOSH_SOURCE $JOSH_MODE $JOSH_LOCAL_DATE $*" >> {}/ledger; [ ! -e {}/$JOSH_SOURCE ]'


@pytest.fixture
def ledger(site):
    command = f"command = '{LEDGER.format(site.folder, site.folder)}'\n"
    site.install(
        f'{DEFAULTS}[source.a]\n{command}[source.b]\nafter = "a"\n{command}'
        f'[source.c]\nafter = "b"\n{command}'
    )

    def take():
        lines = (file := site.folder / "ledger").read_text().splitlines()
        file.unlink()
        return [line.strip() for line in lines]

    return take


def test_the_verbs_with_real_jobs(site, ledger):
    (broken := site.folder / "a").touch()
    site.cli("run", "a", "--", "acme", "two words", code=1)
    [first] = ledger()
    broken.unlink()
    site.sql("UPDATE ingestion_runs SET local_date = '2020-02-29'")
    said = site.cli("rerun", "a", "--downstream").stderr
    assert "for 2020-02-29, with the arguments acme 'two words'" in said
    assert ledger() == [
        "a incremental 2020-02-29 acme two words",
        *(f"{name} incremental 2020-02-29" for name in "bc"),
    ]
    assert first.endswith("acme two words")
    assert json.loads(site.runs("a")[-1]["args"]) == ["acme", "two words"]
    assert "rerun of 1 for 2020-02-29" in site.cli("history", "a").stdout


def test_a_name_does_not_repeat_what_has_been_made_good(site, ledger):
    (broken := site.folder / "c").touch()
    site.cli("run", "c", "--", "acme", code=1)
    site.cli("rerun", "c", code=1)
    broken.unlink()
    site.cli("rerun", "1")
    assert "run 3 has already made good" in site.cli("rerun", "c", code=2).stderr
    assert len(ledger()) == 3


def test_no_rerun_goes_ahead_without_its_arguments(site, ledger):
    site.cli("backfill", "c", "--", "acme")
    site.install('[source.c]\ncommand = "echo all of them"')
    assert "never reads its arguments" in site.cli("rerun", "1", code=2).stderr
    site.sql("UPDATE ingestion_runs SET cause = NULL, args = NULL")  # as 0.1 wrote it
    assert "are not on record" in site.cli("rerun", "1", code=2).stderr
    assert len(site.runs("c")) == 1


def test_downstream_stops_at_a_failure_and_says_so(site, ledger):
    (site.folder / "b").touch()
    said = site.cli("backfill", "a", "--downstream", code=1).stderr
    assert "there is no success of b and c" in said
    assert [line.split()[:2] for line in ledger()] == [["a", "backfill"], ["b", "backfill"]]


def test_downstream_goes_on_after_a_detached_start(site, ledger):
    site.cli("backfill", "a", "--downstream", "--detach")
    wait_for(lambda: site.runs("c", "status = 'success'"))
    assert [line[0] for line in ledger()] == ["a", "b", "c"]


def test_a_range_from_yesterday_needs_no_end(site, ledger):
    def yesterday():
        return (datetime.now(UTC) - timedelta(1)).date().isoformat()

    days = {yesterday()}
    result = site.json("backfill", "a", "--from", "yesterday", "--downstream")
    day = (lines := ledger())[0].split()[-1]
    assert day in days | {yesterday()}
    assert lines[:3] == [f"{name} backfill {day}" for name in "abc"]
    assert f"--from {day} --to " in result["command"] and "--downstream" in result["command"]


@pytest.mark.sqlite
@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["run", "a", "b"], "run takes one source"),
        (["run", "a", "b", "--", "acme"], "run takes one source"),
        (["rerun", "a"], "a has no failed run"),
        (["rerun", "9" * 40], "there is no run 99"),
        (["rerun", "aa"], 'Did you mean "a"'),
        (["backfill", "a", "--to", "today"], "a range needs a start"),
        (["backfill", "a", "--from", "tomorrow"], "has not ended yet"),
    ],
)
def test_mistakes_are_named(site, ledger, arguments, said):
    assert said in site.cli(*arguments, code=2).stderr


@pytest.mark.sqlite
def test_root_trusts_only_the_arguments_that_it_has_given(site, monkeypatch):
    site.install('[source.a]\ncommand = ["true"]')
    monkeypatch.setattr(Scope, "can_switch_user", True)
    run.note_arguments(site.scope, "a", ("acme",))
    asked = [("a", ("acme",)), ("a", ("--delete",)), ("b", ("acme",)), ("b", ())]
    assert [run.are_arguments_trusted(site.scope, *one) for one in asked] == [
        True,
        False,
        False,
        True,
    ]
