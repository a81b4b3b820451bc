import pytest

pytestmark = pytest.mark.both_engines
ON_DEMAND = '[source.a]\nmode = "on-demand"\ncommand = "until [ -e go ]; do sleep .1; done"'


def test_triggers_during_a_run_become_exactly_one_more(site):
    site.install(ON_DEMAND)
    run = site.start("run", "a")
    for _ in range(3):
        site.cli("trigger", "a")
    (site.work("a") / "go").touch()
    run.communicate()
    assert [row["triggered_by"] for row in site.runs("a")] == ["manual", "external"]


def test_a_paused_source_refuses_a_trigger_and_allows_a_run(site):
    site.install(ON_DEMAND)
    (site.work("a") / "go").touch()
    site.cli("pause", "a")
    assert "josh-units resume a" in site.cli("trigger", "a", code=1).stderr
    site.cli("run", "a")
    assert [row["triggered_by"] for row in site.runs("a")] == ["manual"]
