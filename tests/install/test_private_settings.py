"""A secret in the configuration is in no unit, and in no file that operators can read."""

import json

import pytest

from josh_units.host import settings
from josh_units.model import paths

CONFIG = '[source.a]\ncommand = "echo $DB_PASSWORD | rev"\nenvironment.DB_PASSWORD = "hunter2"'


def private_files(site):
    return sorted(site.path(paths.PRIVATE_DIR).iterdir())


def test_the_job_gets_its_secret_and_the_next_one(site):
    site.install(CONFIG)
    assert "hunter2" not in site.path(settings.source_file("a")).read_text()
    assert site.cli("run", "a").stdout == "2retnuh\n"
    assert site.install()["changed"] is site.json("install", "--refresh")["changed"] is False
    assert site.install(CONFIG.replace("hunter2", "hunter3"))["updated"] == ["a"]
    assert site.cli("run", "a").stdout == "3retnuh\n"
    assert len(private_files(site)) == 1
    site.install('[source.a]\ncommand = "true"')
    assert private_files(site) == []


def test_a_refresh_takes_the_secret_out_of_a_file_that_holds_it(site):
    site.install(CONFIG)
    whole = settings.read_source(site.scope, "a")._replace(private_id=None)
    site.path(settings.source_file("a")).write_text(settings.to_json(whole))
    private_files(site)[0].unlink()
    site.cli("install", "--refresh")
    assert "hunter2" not in site.path(settings.source_file("a")).read_text()
    assert site.cli("run", "a").stdout == "2retnuh\n"


def test_without_its_private_file_a_source_is_damaged_and_never_run_redacted(site):
    site.install(CONFIG)
    private_files(site)[0].unlink()
    assert "is damaged" in site.cli("run", "a", code=1).stderr
    site.install()
    assert site.cli("run", "a").stdout == "2retnuh\n"


def test_a_line_from_cron_is_for_root_alone(site):
    site.install('[source.a]\npreset = "cron"\ncommand = "echo 5bf66975"\ndescription = "5bf66975"')
    assert "5bf66975" not in site.path(settings.source_file("a")).read_text()
    assert site.json("show", "a")["settings"]["command"]["value"] == "echo 5bf66975"


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("service.Environment", "LEVEL=debug DB_PASSWORD=hunter2"),
        ("service.Environment", "DSN=postgres://app:hunter2@db/app"),
        ("service.SetCredential", "db-password:hunter2"),
        ("description", "Loads with --password hunter2"),
    ],
)
def test_a_secret_for_a_public_unit_is_refused(site, key, value):
    said = site.refusal(f'[source.a]\ncommand = "true"\n{key} = "{value}"')
    assert f"{key} holds what looks like a secret" in said
    assert "hunter2" not in said


def test_one_that_is_installed_only_makes_a_refresh_warn(site):
    site.install('[source.a]\ncommand = "true"\nservice.Environment = "LEVEL=hunter2"')
    file = site.path(settings.source_file("a"))
    file.write_text(file.read_text().replace("LEVEL", "DB_PASSWORD"))
    assert "service.Environment holds" in json.dumps(site.json("install", "--refresh")["warnings"])
    assert "service.Environment holds" in site.cli("doctor", code=1).stdout
    site.cli("run", "a")


def test_the_operators_group_is_no_primary_group(site):
    config = '[source.a]\ncommand = "true"\nservice.Group = "_josh-units"'
    assert "which jobs are kept out of" in site.refusal(config)
