"""Telling a user's crontab from the system form."""

import pytest

from josh_units.errors import BadInput
from tests.importer.importing import imported


@pytest.mark.parametrize(
    ("path", "options", "user", "script"),
    [
        ("/etc/crontab", {}, "root", "/a"),
        ("/backup/etc/cron.d/x", {}, "root", "/a"),
        ("/var/spool/cron/crontabs/mail", {}, "mail", "root /a"),
        ("/tmp/x", {"is_system": True}, "root", "/a"),
        ("/etc/cron.d/x", {"user": "ann"}, "ann", "root /a"),
    ],
)
def test_the_path_tells_the_form_unless_a_flag_does(path, options, user, script):
    source = imported("@daily root /a\n", path, **options).source
    assert (source.user, source.command[2]) == (user, script)


@pytest.mark.parametrize(
    "text", ["@daily root /a\n", "@daily /a\n@daily root /b\n", "@daily deploy bin/a\n"]
)
def test_a_word_that_may_be_a_user_is_never_taken_for_a_command(text):
    with pytest.raises(BadInput, match=r"could be a user or a command.*--system.*--user"):
        imported(text, "/home/ann/crontab")


@pytest.mark.parametrize(
    "text",
    ["@daily echo a\n", "@daily mail -s a\n", "@daily cd /a\n", "@daily php a\n@daily /b\n"],
)
def test_a_crontab_that_names_no_user_is_the_callers_and_the_report_says_so(text):
    result = imported(text)
    assert {source.user for source in result.sources} == {"ann"}
    assert "crontab of ann" in result.said("user")[None]


def test_a_system_crontab_without_its_users_asks_for_the_flag():
    with pytest.raises(BadInput, match=r"line 1: .* where its user should.*--user"):
        imported("@daily /bin/job --all\n", "/tmp/cron.d/x")
