"""Names and descriptions."""

import pytest

from tests.importer.importing import imported, job


@pytest.mark.parametrize(
    ("command", "stem"),
    [
        ("/usr/local/bin/Backup_DB.sh --all > /var/log/x 2>&1", "backup-db"),
        ("cd /srv/app && LEVEL=2 nice -n 19 python3 manage.py clearsessions", "manage"),
        ("flock -n /run/lock/sync rsync -a a b", "rsync"),
        ("flock -n /tmp/a.lock -c '/srv/report --daily'", "report"),
        ("test -x /usr/sbin/anacron || { cd / && run-parts /etc/cron.daily; }", "cron-daily"),
        ("$HOME/bin/résumé", "resume"),
        ("/bin/units", "cron-units"),
        ("/bin/作业", "job"),
        ("/bin/" + "a" * 200, "a" * 48),
    ],
)
def test_a_name_says_what_runs(command, stem):
    assert job(command).source.name.rpartition("-")[0] == stem


def test_a_job_from_cron_d_is_named_after_its_file_too():
    source = imported("@daily root /bin/rotate\n", "/etc/cron.d/shop").source
    assert source.name.startswith("shop-rotate-")


def test_names_stay_when_lines_are_added_or_moved():
    def names(*lines):
        sources = imported("".join(f"{line}\n" for line in lines)).sources
        return {(source.schedule.text, source.command): source.name for source in sources}

    first, second = "0 1 * * * /bin/sync a", "0 2 * * * /bin/sync a"
    later = names("A=b", "0 1 * * * /bin/sync b", "# Note", second, "", first)
    assert names(first).items() < names(first, second).items() < later.items()


def test_lines_that_are_the_same_get_different_names():
    first, second = imported("@daily /a\n@daily /a\n").sources
    assert second.name == f"{first.name}-2"


@pytest.mark.parametrize(
    ("above", "description"),
    [
        ("# Clean /tmp/*\n", "Clean /tmp/*"),
        ("# The file\n#\n# Two\n#\tlines\n", "Two lines"),
        ("##########\n# --- Boxed ---\n#=========\n", "Boxed"),
        ("# 100% of C:\\\n", "100% of C:"),
        ("# " + "word " * 100 + "\n", ("word " * 39).strip() + "..."),
        ("# Of the file\n\n", None),
        ("# Of the variable\nA=b\n", None),
        ("# See crontab(5)\n# m h  dom mon dow   command\n", None),
        ("# Old\n#0 1 * * * /bin/old\n", None),
        ("# Log in with password=hunter2\n", None),
    ],
)
def test_the_comment_above_a_job_is_its_description(above, description):
    assert job("true", above).source.description == description


def test_a_comment_describes_one_job():
    sources = imported("# First\n@daily /a\n@daily /b\n").sources
    assert [source.description for source in sources] == ["First", None]
