"""What `dashboard` and the health pass publish."""

import json

import pytest

from josh_units.health.snapshot import read_health
from josh_units.store import Store
from josh_units.web import page
from josh_units.web.app import create_app
from tests.health.helpers import add_run

pytestmark = pytest.mark.both_engines

PRIVATE = """
[source.a]
schedule = "0 2 * * *"
command = "echo secret-output; exit 3 # secret-command"
description = "secret-description"
user = "secret-user"
only_if = "true # secret-condition"
environment = { KEY = "secret-variable" }
"""


@pytest.fixture
def private(site):
    site.install(PRIVATE)
    site.cli("run", "a", code=1)
    site.cli("pause", "a", "--reason", "secret-reason")
    site.sql("UPDATE ingestion_runs SET actor = 'secret-actor', error = 'secret-error'")
    site.sql("UPDATE ingestion_runs SET warning = 'secret-warning'")
    partial = {"args": '["secret-argument"]', "is_past": 1, "local_date": "secret-day"}
    add_run(site, "a", "failed", error="secret-error", actor="secret-actor", **partial)
    site.cli("mute", "a", "--for", "2d")
    site.sql("UPDATE ingestion_sources SET paused_by = 'secret-person', muted_by = 'secret-muter'")
    return site


def served(site):
    client = create_app(site.scope).test_client()
    answers = [client.get(path) for path in ("/", "/api/sources", "/metrics")]
    assert [answer.status_code for answer in answers] == [200] * 3
    return [answer.text for answer in answers]


def test_nothing_private_is_published_by_default(private):
    printed = [private.cli("dashboard", *options).stdout for options in ([], ["--json"])]
    for text in (*printed, *served(private)):
        assert "secret" not in text
        assert str(private.folder) not in text
    assert "Its last run left a warning" in printed[0]
    assert json.loads(printed[1])[0]["has_warning"] is True


def test_details_come_on_request_but_never_variables_or_output(private):
    private.install(PRIVATE + "[web]\ndashboard_details = true")
    for text in (private.cli("dashboard", "--details").stdout, *served(private)[:2]):
        for kind in ("command", "description", "user", "reason", "person", "actor", "error"):
            assert f"secret-{kind}" in text
        for kind in ("warning", "condition", "muter"):
            assert f"secret-{kind}" in text
        assert "secret-variable" not in text
        assert text.count("secret-output") == 1  # in the command
    assert "secret" not in private.cli("dashboard").stdout


@pytest.mark.parametrize("junk", ["secret", "0001-01-01", "9999-12-31T23:59:59Z", b"\xffsecret"])
@pytest.mark.sqlite
def test_what_a_job_wrote_in_place_of_times_and_counts_is_not_published(private, junk):
    private.sql("UPDATE ingestion_runs SET started_at = ?1, status = 'success'", junk)
    private.sql("INSERT INTO ingestion_runs (source, finished_at) VALUES ('a', ?)", junk)
    private.sql(
        """INSERT INTO ingestion_skips (source, scheduled_for, count, reason, detail)
           VALUES ('a', ?1, 1, 'missed', ?1), ('a', '2020-01-01', ?1, 'missed', ?1)""",
        junk,
    )
    assert not any("secret" in text for text in served(private))
    private.install(PRIVATE + 'watch = "/srv/*.csv"')
    private.sql("UPDATE ingestion_sources SET files_pending = ?1, files_settling = ?1", junk)
    private.sql("UPDATE ingestion_runs SET attempt = ?, retried = 1", junk)
    assert not any("secret" in text for text in served(private))


def test_the_api_agrees_with_status(site):
    site.install('[source.a]\ncommand = "true"\nevery = "7d"\n[source.b]\ncommand = "false"')
    site.cli("run", "a")
    site.cli("run", "b", code=1)
    rows = json.loads(served(site)[1])
    assert [row["source"] for row in rows] == ["b", "a"]
    for row, status in zip(rows, site.json("status"), strict=True):
        # The one counts the seconds, and the other is a list here.
        shared = row.keys() & status.keys() - {"reason", "holds_up"}
        assert len(shared) >= 9
        assert {key: row[key] for key in shared} == {key: status[key] for key in shared}


def test_a_good_backfill_hides_neither_the_error_nor_since_when(site):
    site.install('[source.a]\ncommand = "true"\nevery = "7d"')
    site.sql(
        """INSERT INTO ingestion_runs (source, mode, status, error, finished_at) VALUES
           ('a', 'incremental', 'failed', 'first', '2020-01-01T00:00:00.000Z'),
           ('a', 'incremental', 'failed', 'second', '2020-01-02T00:00:00.000Z'),
           ('a', 'backfill', 'success', NULL, '2020-01-03T00:00:00.000Z')"""
    )
    (row,) = site.json("dashboard", "--details")
    assert (row["state"], row["last_error"]) == ("failed", "second")
    assert row["unhealthy_since"] == "2020-01-01T00:00:00.000Z"


def test_the_file_is_replaced_whole(private):
    file = private.write("www/status.html", "old")
    with file.open() as reader:
        assert private.cli("dashboard", "--output", file).stdout == ""
        assert reader.read() == "old"
    assert file.read_text().endswith("</html>\n")
    assert list(file.parent.iterdir()) == [file]


def test_an_output_that_cannot_be_a_file_is_refused(private):
    for path, cause in ((".", "is not a file"), ("no/such.html", "there is no folder")):
        assert cause in private.cli("dashboard", "--output", private.folder / path, code=2).stderr


def test_the_health_pass_refreshes_the_configured_file(site):
    site.install('[source.a]\ncommand = "true"\n[web]\ndashboard_file = "/srv/www/index.html"')
    site.cli("health-pass")
    assert "Manual, never run" in site.path("/srv/www/index.html").read_text()
    site.cli("run", "a")
    site.cli("health-pass")
    assert "ago, OK" in site.path("/srv/www/index.html").read_text()


PUBLISHED = '[source.a]\ncommand = "echo hush"\n[web]\n'
WITH_DETAILS = f'{PUBLISHED}dashboard_file = "/srv/a.html"\ndashboard_details = true'


@pytest.mark.parametrize(
    "keys", ["", 'dashboard_file = "/srv/a.html"', 'dashboard_file = "/srv/b.html"']
)
def test_details_that_are_turned_off_leave_the_published_file(site, keys):
    site.install(WITH_DETAILS)
    site.cli("health-pass")
    file, earlier = site.path("/srv/a.html"), read_health(site.scope)
    assert "hush" in file.read_text()
    site.install(PUBLISHED + keys)
    assert "hush" not in file.read_text()
    with Store(site.scope) as store:
        page.publish(store, earlier)  # as a pass does that began before the install
    assert "hush" not in file.read_text()


def test_a_published_file_that_was_closed_stays_closed(site):
    site.install(WITH_DETAILS)
    site.cli("health-pass")
    site.path("/srv/a.html").chmod(0o640)
    site.cli("health-pass")
    assert site.path("/srv/a.html").stat().st_mode & 0o777 == 0o640


def test_watched_files_are_counted_but_their_paths_are_details(site):
    site.install(
        '[source.a]\ncommand = "true"\nwatch = "/secret/*.csv"\n[source.b]\ncommand = "true"'
    )
    site.sql(
        """UPDATE ingestion_sources SET files_pending = 2, files_settling = 1,
           files_problem = 'cannot list /secret' WHERE name = 'a'"""
    )
    html, api, metrics = served(site)
    assert "secret" not in html + api + metrics
    assert "2 files pending, 1 file settling" in html
    assert "Not all of its watched files can be listed" in html
    assert (html.count(">watches files<"), "left a warning" in html) == (1, False)
    counts = [(row["files_pending"], row["files_settling"]) for row in json.loads(api)]
    assert counts == [(2, 1), (None, None)]
    detailed = site.cli("dashboard", "--details").stdout
    assert "<dd>/secret/*.csv</dd>" in detailed
    assert "cannot list /secret" in detailed
