"""`preset = "cron"`, and files that were imported without it."""

import tomllib
from pathlib import Path

from tests.importer.importing import imported, job, loaded

SOURCE = '[source.a]\nschedule = "@daily"\ncommand = "true"\n'


def test_a_plain_job_takes_eight_keys():
    (table,) = tomllib.loads(job("/a", above="# Nightly\n").text)["source"].values()
    assert " ".join(table) == "description schedule command user preset timezone mode mail_output"


def test_it_wins_over_defaults_and_the_sources_keys_win_over_it():
    defaults = '[defaults]\ntimeout = "1m"\nsandbox = true\nenvironment = {PATH = "/x", A = "b"}'
    own = 'preset = "cron"\nuser = "ann"\ntimeout = "2m"\nenvironment = {SHELL = "/bin/zsh"}'
    source = loaded(SOURCE + own, defaults)["a"]
    assert (source.timeout, source.sandbox, source.wait_for_children) == (120, False, "next-tick")
    assert dict(source.environment) == {
        "A": "b",
        "PATH": "/usr/bin:/bin",
        "SHELL": "/bin/zsh",
        "HOME": "/home/ann",
        "LOGNAME": "ann",
    }


def test_it_may_stand_in_defaults_and_a_source_may_leave_it():
    defaults = '[defaults]\npreset = "cron"\ntimeout = "1m"'
    within, outside = (loaded(SOURCE + own, defaults)["a"] for own in ("", 'preset = "none"'))
    assert (within.timeout, within.sandbox, within.working_directory) == (None, False, None)
    assert (outside.timeout, outside.sandbox) == (60, True)


def test_what_0_1_0_imported_differs_from_a_new_import_only_in_its_preset_and_its_mail():
    (old,) = loaded(
        Path(__file__).with_name("data").joinpath("imported-by-0.1.0.toml").read_text()
    ).values()
    text = "MAILTO=ops@example.org\n# Nightly backup\n0 2 * * 1-5 /srv/backup +\\%F | gzip%yes\n"
    new = imported(f"CRON_TZ={old.timezone}\n{text}", user="root").source
    assert dict(new.environment) == dict(old.environment) | {"CRON_TZ": old.timezone}
    assert new._replace(environment=(), preset=None) == old._replace(
        environment=(), mail_output=True
    )
