"""Which settings can act on a job alone, and what a unit keeps for the runner."""

import re

import pytest

from josh_units.host import service_table
from josh_units.host.scope import SYSTEM
from josh_units.host.service_table import RUNNERS_CAPABILITIES, missing_capabilities, objection
from josh_units.host.settings import HostSettings
from josh_units.install import render
from josh_units.model.paths import group_of_source
from josh_units.model.source import Installed, Source


@pytest.mark.parametrize(
    "setting",
    [
        *("PAMName=login", "PrivateUsers=yes", "SecureBits=noroot", "RootDirectory=/srv/root"),
        *("WorkingDirectory=/srv", "BindPaths=/srv/a:/srv/b -/srv/c:/usr", "BindPaths=/srv:%E"),
        *("BindReadOnlyPaths=/srv/a:/etc/ld.so.preload", "BindPaths=/srv/a://usr/lib/x:rbind"),
        *("StateDirectory=mine josh-units/db", "PassEnvironment=LANG LD_PRELOAD"),
        "Environment=A=1 LD_LIBRARY_PATH=%S/lib",
    ],
)
def test_a_setting_that_cannot_act_on_the_job_alone_is_refused_by_name(site, setting):
    name, _, value = setting.partition("=")
    said = site.refusal(f'[source.a]\ncommand = "true"\nservice.{name} = "{value}"')
    assert f"source a: service: {name} " in said


@pytest.mark.parametrize(
    "setting",
    [
        *("PrivateUsers=no", "PAMName=", "BindPaths=/usr/lib", "BindPaths=/srv/a:/usr/share/a"),
        *("BindReadOnlyPaths=/srv/a:/etc/resolv.conf", "StateDirectory=josh-units-mine"),
        *("Environment=LD_PRELOAD=/a%%b A=%S", "PassEnvironment=LANG", "Environment='open"),
    ],
)
def test_its_harmless_neighbours_are_not(setting):
    assert objection(*setting.split("=", 1)) is None


def test_a_unit_leaves_out_such_a_setting_of_an_earlier_version():
    source = Source("a", command="true", service=(("RootDirectory", "/srv"), ("Nice", "5")))
    unit, _ = render.source_units(SYSTEM, Installed(source, "/db/a"), HostSettings()).values()
    assert ("RootDirectory" in unit, "\nNice=5\n" in unit) == (False, True)


@pytest.mark.parametrize(
    ("values", "kept"),
    [
        ([], set(RUNNERS_CAPABILITIES)),
        ([""], set()),
        (["", "~"], set(RUNNERS_CAPABILITIES)),
        (["CAP_NET_RAW"], set()),
        (["", "cap_kill", "CAP_SETUID CAP_SETGID", "~CAP_SETGID"], {"CAP_KILL", "CAP_SETUID"}),
        (["~CAP_KILL"], set(RUNNERS_CAPABILITIES) - {"CAP_KILL"}),
    ],
)
def test_the_runner_is_lent_the_capabilities_that_the_job_may_not_have(values, kept):
    lent = missing_capabilities(("CapabilityBoundingSet", value) for value in values)
    assert set(lent) == set(RUNNERS_CAPABILITIES) - kept


def test_drop_ins_are_read_in_systemds_order(tmp_path, monkeypatch):
    monkeypatch.setattr(service_table, "_UNIT_FOLDERS", (tmp_path / "run", tmp_path / "etc"))
    files = {
        "etc/service.d/3.conf": "[Unit]\nGroup=unit\n[Service]\n# Group=no\n Group = c \\\nd\n",
        "run/josh-a@.service.d/1.conf": "[Service]\nGroup=hidden",
        "etc/josh-a@.service.d/1.conf": "[Service]\nGroup=a",
        "run/josh-.service.d/2.conf": "[Service]\nGroup=b",
        "etc/josh-a@.service.d/4.conf~": "[Service]\nGroup=leftover",
        "etc/josh-a.service.d/5.conf": "[Service]\nGroup=of-the-timer",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    found = service_table.drop_ins("josh-a@retry.service")
    assert service_table.words_of(found, "Group") == ["a", "b", "c", "d"]


def test_each_source_has_a_group_of_its_own_that_systemd_accepts():
    names = ["a", "A", "a.b", "a_b", "x" * 25, "x" * 26, "x" * 64, "x" * 63 + "y"]
    groups = set(map(group_of_source, names))
    assert len(groups) == len(names)
    assert all(re.fullmatch("_[A-Za-z0-9_-]{1,30}", group) for group in groups)
    assert group_of_source("a.b") == "_josh_a_b-2e7336dc8eba"  # files carry it, so it must stay
