"""A token covers the sources that it was made for, and no later one of the same name."""

import pytest

from josh_units.host.tokens import read_tokens

A, B = (f'[source.{name}]\ncommand = "true"\n' for name in "ab")


def covered(site):
    return {
        one.label: [name for name in "ab" if one.covers(name)] for one in read_tokens(site.scope)
    }


@pytest.fixture(autouse=True)
def _tokens(site):
    site.install(A + B)
    site.cli("token", "create", "one", "--source", "a")
    site.cli("token", "create", "two", "--source", "a", "--source", "b")
    site.cli("token", "create", "all")


def test_an_install_that_removes_a_source_takes_it_out_of_the_tokens(site):
    assert "token one no longer covers a" in site.install(B)["warnings"][0]
    site.install(A + B)
    assert covered(site) == {"one": [], "two": ["b"], "all": ["a", "b"]}
    assert site.cli("token", "list").stdout.splitlines()[1].endswith("(none)")


def test_so_does_the_removal_of_the_last_source(site):
    for name in "ab":
        site.cli("remove", name)
    site.install(A + B)
    assert covered(site) == {"one": [], "two": [], "all": ["a", "b"]}


def test_after_an_uninstall_they_cover_what_was_still_configured(site):
    site.cli("uninstall", "--yes")
    site.write("config.toml", B)
    site.cli("add", "a", "--yes", "--", "true")
    assert covered(site) == {"one": [], "two": ["b"], "all": ["a", "b"]}


def test_a_restore_brings_back_no_cover_of_a_source_that_has_gone(site):
    site.cli("backup", site.folder / "backup")
    site.install(B)
    site.path("/var/lib/josh-units/tokens.json").unlink()
    site.cli("restore", site.folder / "backup")
    site.install(A + B)
    assert covered(site) == {"one": [], "two": ["b"], "all": ["a", "b"]}


def test_nor_do_they_cover_the_later_source_once_that_is_renamed(site):
    site.install(B)
    site.install(A + B)
    site.install(f'{B}[source.c]\ncommand = "true"\nrenamed_from = "a"')
    assert [token.sources for token in read_tokens(site.scope)] == [[], ["b"], None]
