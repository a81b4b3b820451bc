"""What `status` and `why` say of a source's watched files."""

import pytest

from josh_units.text.times import HOUR
from tests.starts.test_files import inbox  # noqa: F401 (a fixture)

# ruff: noqa: F811


def steps(site):
    return " ".join(site.json("why", "a")["next_steps"])


def test_it_tells_of_the_files_that_are_not_done(site, systemd, inbox):
    inbox.install()
    assert f"It runs when a file matches {inbox.folder}/*.csv" in steps(site)
    inbox.put("x.csv", "y.csv")
    inbox.settled()
    systemd.end("a", "failed")
    inbox.put("z.csv")
    inbox.after()
    assert systemd.reason("a").endswith("failed; 2 files pending, 1 file settling")
    assert "wait for another file, or for you" in steps(site)


def test_who_paused_it_is_said_of_the_pause_and_not_of_the_files(site, inbox):
    inbox.install()
    site.cli("pause", "a", "--reason", "month end")
    inbox.put("x.csv")
    inbox.settled()
    assert site.json("why", "a")["reason"].endswith(": month end; 1 file pending")


def test_a_folder_that_cannot_be_listed_is_a_warning_while_that_lasts(site, systemd, inbox):
    inbox.install(pattern="vendor/*")
    inbox.after()
    problem = f"cannot list {inbox.folder}/vendor (No such file or directory)"
    assert site.sql("SELECT warning FROM ingestion_health") == [{"warning": problem}]
    assert problem in steps(site)
    (inbox.folder / "vendor").mkdir()
    inbox.after()
    assert systemd.health()["a"].warning is None


@pytest.mark.parametrize("keys", ["", 'schedule = "0 0 1 1 *"'])
def test_expect_every_tells_of_a_vendor_who_has_gone_quiet(site, systemd, inbox, clock, keys):
    inbox.install(f'expect_every = "2h"\n{keys}')
    clock.sleep(HOUR)
    inbox.load("x.csv")
    inbox.after(1.5 * HOUR)
    assert systemd.states() == {"a": "ok"}
    inbox.after(HOUR)
    assert systemd.states() == {"a": "late"}
    assert "a file was expected 30m ago" in systemd.reason("a")
    inbox.load("y.csv")
    assert systemd.states() == {"a": "ok"}


def test_the_page_has_the_counts_and_keeps_the_paths_for_its_details(site, inbox):
    inbox.install()
    inbox.put("x.csv", "two\nlines.csv")
    inbox.after()
    public, detailed = (site.cli("dashboard", *more).stdout for more in ([], ["--details"]))
    assert "1 file settling" in public
    assert str(inbox.folder) not in public
    assert "has a line break in its name" in detailed
