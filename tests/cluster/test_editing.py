"""A change of the configuration on one host asks before it overrides another's shared settings."""

import pytest

from tests.cluster.test_joining import FEED, own

pytestmark = pytest.mark.slow

NEWER = FEED + 'timeout = "7m"\n'
ADD = ("add", "unrelated", "--", "true")


def publisher(site):
    query = "SELECT published_by FROM ingestion_settings WHERE source = 'feed'"
    return [row["published_by"] for row in site.sql(query)]


@pytest.fixture
def pair(join):
    return join("a", FEED), join("b", FEED + own("of-b"))


@pytest.mark.parametrize("verb", ["add", "edit", "remove", "import-crontab"])
def test_a_host_that_is_behind_asks_before_it_rolls_a_source_back(pair, verb):
    a, b = pair
    a.install(NEWER)
    arguments = {
        "add": ADD[1:],
        "edit": ["feed"],
        "remove": ["of-b"],
        "import-crontab": ["--install", b.write("crontab", "0 1 * * * true\n")],
    }[verb]
    editor = {"VISUAL": "sed -i s/fetched/got/"}
    said = b.cli(verb, *arguments, code=2, env=editor).stderr
    assert "settings for feed" in said
    assert (publisher(a), b.config.read_text()) == (["a"], FEED + own("of-b"))
    assert "settings for feed" in b.cli(verb, "--yes", *arguments, env=editor).stderr
    assert publisher(a) == ["b"]


def test_it_asks_before_it_brings_back_a_name_that_was_changed(pair):
    a, b = pair
    a.install(FEED.replace("feed", "news") + 'renamed_from = "feed"')
    assert "settings for feed" in b.cli(*ADD, code=2).stderr
    assert publisher(a) == []


def test_it_does_not_ask_a_host_that_is_up_to_date_or_catches_up(pair):
    a, b = pair
    a.cli("edit", "feed", env={"VISUAL": "sed -i s/fetched/got/"})
    b.cli("edit", "feed", env={"VISUAL": "sed -i s/fetched/got/"})
    a.cli(*ADD)
    assert a.states()["feed"] == b.states()["feed"] == "new"


def test_a_pattern_in_a_link_covers_one_host_and_in_a_verb_all(join):
    join("a", own("export-a"))
    b = join("b", own("export-b"))
    [warning] = b.install(own("export-b") + own("report", 'after = "export-*"'))["warnings"]
    assert "to include export-a, add each by name" in warning
    both = own("export-b") + own("report", 'after = ["export-*", "export-a"]')
    assert b.install(both)["warnings"] == []
    assert b.json("show", "report")["settings"]["after"]["value"] == ["export-b", "export-a"]
    assert b.json("pause", "export-*")["paused"] == ["export-a", "export-b"]
