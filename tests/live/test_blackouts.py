"""Blackouts over midnight, a gap and a repeated time, in zones made with zic."""

import time
from typing import NamedTuple

import pytest

from josh_units.text.times import DAY, HOUR, from_utc_text
from tests.live import jobs
from tests.live.clock import ended_run, ticks_of, wait_until
from tests.needs import wait_for

KINDS = ("midnight", "gap", "repeat")


class Night(NamedTuple):
    tick: int  # within each blackout
    end: int  # of each blackout, and the next tick
    installed: dict
    rows_within: dict


def offset_for(moment, wall):
    """The offset at which the clock then shows so many seconds past midnight."""
    return (wall - moment + 12 * HOUR) % DAY - 12 * HOUR


def add_zone(host, name, before, change, after):
    old, new = ("-" * (s < 0) + time.strftime("%T", time.gmtime(abs(s))) for s in (before, after))
    until = time.strftime("%Y %b %d %Tu", time.gmtime(change))
    host.add_zones(f"Zone Test/{name} {old} - OLD {until}\n {new} - NEW\n")


def blackouts(host, tick, end):
    midnight, gap, repeat = offset_for(tick, 0), offset_for(end, 2 * HOUR), offset_for(tick, HOUR)
    add_zone(host, "midnight", midnight, end + DAY, midnight)
    add_zone(host, "gap", gap, end, gap + HOUR)  # from 02:00 to 03:00
    add_zone(host, "repeat", repeat, tick, repeat - 60)  # from 01:00 back to 00:59
    day = time.strftime("%F", time.gmtime(end + gap))
    return {
        "midnight": ["* 23 * * *", "0 0 * * *"],
        "gap": [f"{day}T01:00..{day}T02:30"],
        "repeat": ["59 0 * * *"],
    }


@pytest.fixture(scope="module")
def night(host):
    tick = int(time.time()) + 20
    end, sources = tick + 60, {"never": {"schedule": "0 2 * * *", "blackout": ["* 1-3 * * *"]}}
    for kind, entries in blackouts(host, tick, end).items():
        keys = {"timezone": f"Test/{kind}", "blackout": entries}
        sources[f"{kind}-ticks"] = keys | {"schedule": "* * * * *", "grace": "10s"}
        sources[f"{kind}-hook"] = keys | {"mode": "on-demand"}
    sources["silent"] = sources["midnight-ticks"]
    host.write("/etc/systemd/system/josh-silent.service.d/off.conf", "[Unit]\nConditionHost=no\n")
    installed = jobs.set_up(host, sources)
    host.run(" && ".join(f"josh-units trigger {kind}-hook" for kind in KINDS))
    assert time.time() < tick
    wait_until(tick + 20)
    rows = {row["source"]: row for row in host.json("josh-units status --json")}
    for kind in KINDS:
        jobs.wait_for_line(host, f"end {kind}-ticks", seconds=90)
    return Night(tick, end, installed, rows)


@pytest.mark.parametrize("kind", KINDS)
def test_a_tick_within_is_skipped_and_the_first_one_after_runs(host, night, kind):
    skips = host.skips(f"{kind}-ticks")
    assert ([skip["reason"] for skip in skips], ticks_of(skips)) == (["blackout"], [night.tick])
    assert ticks_of(host.runs(f"{kind}-ticks"))[0] == night.end


@pytest.mark.parametrize("kind", KINDS)
def test_a_trigger_waits_for_the_end(host, night, kind):
    assert "waits for the end of its blackout" in night.rows_within[f"{kind}-hook"]["reason"]
    assert from_utc_text(ended_run(host, f"{kind}-hook")["started_at"]) >= night.end
    assert len(host.runs(f"{kind}-hook")) == 1


def test_nothing_is_late_within_but_a_source_that_stays_silent_afterwards_is(host, night):
    assert {row["state"] for row in night.rows_within.values()} == {"new"}
    wait_for(lambda: jobs.status(host, "silent")["state"] == "late", every=2)
    host.run("josh-units health-pass")
    assert jobs.alerts(host, "silent") == ["late"]
    assert [jobs.alerts(host, f"{kind}-ticks") for kind in KINDS] == [[], [], []]


def test_install_warns_of_a_blackout_that_covers_every_tick(night):
    [warning] = [text for text in night.installed["warnings"] if "covers every tick" in text]
    assert "source never:" in warning
