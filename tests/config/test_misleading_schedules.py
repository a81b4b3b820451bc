"""A schedule that would not do what it seems to say is refused, unless it is installed already."""

import sys

import pytest

from josh_units.install import install

STEP = '[source.a]\ncommand = "true"\nschedule = "{}"\n'
APPLICATION = """
    class Report:
        name = "a"
        schedule = "0 6 * * 0-4"
        def discover(self): return []
        def fetch(self, reference): return reference
        def parse(self, raw): return [raw]
        def load(self, records): return 0
    SOURCES = {"a": Report}
"""


@pytest.fixture(params=["step", "weekday"])
def case(request, site):
    """A configuration that ends in the table of `a`, and the fix that it should be told."""
    if request.param == "step":
        return STEP.format("*/90 * * * *"), 'every = "90m"'
    site.write("app.py", APPLICATION)
    keys = f'python = "{sys.executable}"\nworking_directory = "{site.folder}"'
    return f'[[discover]]\ntarget = "app:SOURCES"\n{keys}\n[source.a]\n', 'dialect = "cron"'


def test_a_new_one_is_refused_with_the_fix(site, case):
    text, fix = case
    assert fix in site.refusal(text)
    assert fix in site.cli("install", "--dry-run", "--config", site.config, code=2).stderr


def test_an_installed_one_only_warns_until_its_source_changes(site, case, monkeypatch):
    text, fix = case
    with monkeypatch.context() as as_before:
        as_before.setattr(install, "_refuse_misleading", lambda plan: None)
        site.install(text)
    site.cli("install", "--refresh")
    [warning] = site.install(f'{text}[source.b]\ncommand = "true"')["warnings"]
    assert fix in warning
    assert fix in site.refusal(f'{text}timeout = "1m"')


@pytest.mark.parametrize(
    "text",
    [
        STEP.format("*/90 * * * *") + 'preset = "cron"',
        STEP.format("*/60 * * * *"),
        STEP.format("*/90,30 * * * *"),
        STEP.format("0 6 * * 0-4"),
    ],
)
def test_what_can_be_meant_as_it_stands_is_installed(site, text):
    assert site.install(text)["added"] == ["a"]


@pytest.mark.parametrize("case", ["weekday"], indirect=True)
def test_a_dialect_chooses_between_the_two_readings(site, case):
    text, _ = case
    assert "but APScheduler" in site.refusal(text)
    assert site.install(f'{text}dialect = "apscheduler"')["warnings"] == []
    assert "OnCalendar=Mon..Fri " in (site.units / "josh-a.timer").read_text()
