"""Loading a configuration, and the errors for its mistakes."""

import tomllib

import jsonschema
import pytest

from josh_units.config.keys import json_schema
from josh_units.config.loader import load
from josh_units.errors import Mistakes
from josh_units.host.scope import SYSTEM
from josh_units.schedule.zone_names import host_zone
from tests.needs import PROJECT


@pytest.fixture
def read(site):
    return lambda text: load(site.scope, site.write("config.toml", text))


def test_a_source_gets_the_documented_defaults(read):
    source = read('[source.a]\nschedule = "0 2 * * *"\ncommand = ["true"]').sources["a"]
    assert (source.mode, source.user, source.sandbox) == ("scheduled", "_josh-units", True)
    assert (source.randomized_delay, source.grace, source.startup_delay) == (30, 300, 30)
    assert (source.timeout, source.max_pause, source.catch_up) == (6 * 3600, 7 * 86400, False)
    assert (source.timezone, source.follows_host_zone) == (host_zone(), True)


@pytest.mark.parametrize(
    ("keys", "field", "value"),
    [
        ("", "mode", "manual"),
        ('schedule = "* * * * *"', "randomized_delay", 15),
        ('every = "1h"', "catch_up", True),
        ('every = "1h"\ncatch_up = false', "catch_up", False),
        ('retry = ["1m", "1m"]', "retry", (60, 60)),
        ('pool = "p"\n[pool.p]\nslots = 4', "pool_slots", 4),
        ('after = "b"\n[source.b]\ncommand = "true"', "mode", "on-demand"),
        ('timeout = "none"', "timeout", None),
        ('timeout = "1h30m"', "timeout", 5400),
        ('schedule = "TZ=Asia/Tokyo @daily"', "timezone", "Asia/Tokyo"),
    ],
)
def test_one_key_decides_another(read, keys, field, value):
    assert getattr(read(f'[source.a]\ncommand = "true"\n{keys}').sources["a"], field) == value


def test_defaults_apply_across_files_and_tables_add_up(read, site):
    site.write(
        "conf.d/more.toml",
        """
        [source.b]
        command = ["bin/job", "data/x"]
        writable = ["../out"]
        environment = { B = "own" }
        service = { Nice = 5 }
        """,
    )
    config = read("""
        [defaults]
        timeout = "1h"
        environment = { A = "shared", B = "shared" }
        service = { MemoryMax = "1G", PrivateNetwork = true }
    """)
    source = config.sources["b"]
    assert source.timeout == 3600
    assert source.command == (f"{site.folder}/conf.d/bin/job", "data/x")
    assert source.writable == (f"{site.folder}/out",)
    assert dict(source.environment) == {"A": "shared", "B": "own"}
    assert dict(source.service) == {"MemoryMax": "1G", "PrivateNetwork": "yes", "Nice": "5"}


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ('shedule = "@daily"', 'unknown key "shedule". Did you mean "schedule"?'),
        ('env = { A = "b" }', 'Did you mean "environment"?'),
        ('timezone = "America/New_Yrok"', 'Did you mean "America/New_York"?'),
        ('timezone = "Berlin"', 'Did you mean "Europe/Berlin"?'),
        ('depends_on = ["legislator"]', 'Did you mean "legislators"?'),
        ('depends_on = ["a"]', "cycle: a -> a"),
        ('after = ["legislator"]', 'after: there is no source "legislator". Did you mean'),
        ('after = "a"', "cycle: a -> a"),
        ('retry = ["1m", "0s"]', 'retry: a pause of "0s"'),
        ("retry = 3", "it takes pauses, not a count"),
        ("retry_exit_codes = [75]", "retry_exit_codes needs retry"),
        ('pool = "a b"', "cannot name a pool"),
        ('blackout = "2027-03-02..2027-03-01"', "Put the earlier time first"),
        ('blackout = "2027-02-30"', "is no date and no range"),
        ('blackout = "25.12.2027"', 'Write "2027-12-25"'),
        ('blackout = "22:00..06:00"', '"22:00" is not a date or a time'),
        ('blackout = "* 25 * * *"', "blackout: "),
        ('mode = "pasued"', 'Did you mean "paused"?'),
        ('mode = "scheduled"', "with no schedule"),
        ('schedule = "@daily"\nevery = "1d"', "both schedule and every"),
        ('class = "a:B"\npython = "python3"', "both command and class"),
        ('schedule = "*/5 * * * *"\nrandomized_delay = "5m"', "shortest gap between two fires, 5m"),
        ('schedule = "TZ=UTC @daily"\ntimezone = "Asia/Tokyo"', "names UTC"),
        ('every = "90s"', "whole number of minutes"),
        ("timeout = 30", '"30" has no unit'),
        ('timeout = "0s"', '"none"'),
        ('catch_up = "yes"', "true or false"),
        ('needs_success_within = "1d"', "needs depends_on"),
        ('service = { ExecStartPre = "/bin/true" }', "ExecStartPre is the runner's"),
        ('service = { Nice = "1\\nUser=root" }', "cannot hold the character '\\n'"),
        ('description = "ends in \\\\"', "backslash"),
        ('environment = { JOSH_RUN_ID = "1" }', "cannot be set"),
        ('environment = { A = "\\u0000" }', "NUL"),
        ('env_file = "/etc/*.env"', "pattern"),
        ('user = "1000"', "not a number"),
    ],
)
def test_a_mistake_names_its_file_source_cause_and_fix(read, site, keys, words):
    with pytest.raises(Mistakes) as refusal:
        read(f'[source.legislators]\ncommand = "true"\n[source.a]\ncommand = "true"\n{keys}')
    [mistake] = refusal.value.mistakes
    assert str(mistake).startswith(f"{site.config}: source a: ")
    assert words in str(mistake)
    assert mistake.hint


@pytest.mark.parametrize(
    "name", ["units", "units-health", "-a", "a b", "a/b", "a@b", "é", "x" * 65]
)
def test_names_that_cannot_be_units_are_refused(read, name):
    with pytest.raises(Mistakes, match=r"cannot name a source|is reserved"):
        read(f'[source."{name}"]\ncommand = "true"')


def test_every_mistake_is_reported_at_once_and_nothing_changes(site):
    site.write("conf.d/broken.toml", "[source.z\n")
    said = site.refusal("""
        [alert]
        [paths]
        lock_dirs = "/x"
        [source.a]
        schedule = "61 * * * *"
        timeout = "soon"
        command = "true"
        [source.b]
        command = []
    """)
    for words in (
        '"alerts"',
        '"lock_dir"',
        "minute field",
        '"soon"',
        "source b",
        "broken.toml, line 1",
    ):
        assert words in said
    assert "6 mistakes" in said
    assert not site.root.exists()


def test_the_zone_of_a_root_is_its_own(read, site):
    site.path("/etc").mkdir(parents=True)
    site.path("/etc/localtime").symlink_to("/usr/share/zoneinfo/Asia/Tokyo")
    assert (
        read('[source.a]\nschedule = "@daily"\ncommand = "true"').sources["a"].timezone
        == "Asia/Tokyo"
    )


def test_the_json_schema_agrees_with_the_loader():
    example = PROJECT / "examples/ingest/config.toml"
    assert load(SYSTEM, example).sources.keys() == {"legislators", "crs-reports"}
    jsonschema.validate(tomllib.loads(example.read_text()), json_schema())
    for wrong in ('shedule = "@daily"', 'mode = "off"', "sandbox = 1"):
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate(tomllib.loads(f"[source.a]\n{wrong}"), json_schema())


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ('depends_on = "b"', "use after"),
        ('pool = "haevy"\n[pool.heavy]', 'Did you mean "heavy"?'),
        ('blackout = "0 9-16 * * *"', "covers only 1m at a time"),
        ('schedule = "0 2 * * *"\nblackout = "* 0-5 * * *"', "covers every tick"),
    ],
)
def test_a_wait_that_is_probably_not_meant_gets_a_warning(read, keys, words):
    config = read(f'[source.b]\ncommand = "true"\n[source.a]\ncommand = "true"\n{keys}')
    assert words in config.warnings[0]


def test_a_cycle_is_sought_in_after_and_depends_on_together(read):
    tables = '[source.a]\ncommand = "true"\nafter = "b"\n[source.b]\ncommand = "true"\n'
    with pytest.raises(Mistakes, match="after and depends_on make a cycle"):
        read(tables + 'depends_on = "a"')


def test_a_blackout_takes_a_bare_date_and_the_zone_of_an_unscheduled_source(read):
    keys = 'command = "true"\nevery = "1h"\ntimezone = "Asia/Tokyo"\nblackout = [2027-12-25]'
    blackout = read(f"[source.a]\n{keys}").sources["a"].blackout
    assert (blackout.zone, blackout.texts) == ("Asia/Tokyo", ("2027-12-25",))


def test_a_long_cycle_gets_a_short_message(site):
    table = '[source.s{}]\ncommand = "true"\ndepends_on = ["s{}"]\n'
    said = site.refusal("".join(table.format(n, (n + 1) % 5000) for n in range(5000)))
    assert "s0 -> s1 -> s2 -> s3 -> (4,994 more) -> s4998 -> s4999 -> s0. Remove" in said
    assert len(said) < 400
