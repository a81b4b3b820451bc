"""The upgrade from releases whose runner was the job's user, and whose jobs were all operators."""

import pytest

from tests.live import images
from tests.live.host import CONFIG_FILE, Host
from tests.needs import need_root, repeat

STATE = "/var/lib/josh-units"
WRITES = 'command = "echo more >> kept"'
WRITERS = ("of-default", "of-one", "of-root")
CONFIG = f"""
[source.of-default]
{WRITES}
[source.of-one]
{WRITES}
user = "one"
[source.of-root]
{WRITES}
user = "root"
[source.who]
command = "id -Gn > groups"
[source.with-file]
command = ["printenv", "LIMIT"]
env_file = "/etc/a.env"
[source.caller]
command = "josh-units trigger who"
[source.sharing]
command = "touch /srv/common/x"
writable = ["/srv/common"]
[source.session]
command = "true"
sandbox = false
service.PAMName = "runuser"
"""


@pytest.mark.parametrize("release", ["0.1.0", repeat("0.2.0")])
def test_jobs_keep_their_files_and_lose_the_operators_rights(suite, release):
    if not images.has_commit(images.RELEASES[release]):
        pytest.skip("it needs the git history")
    need_root()
    old, new = images.released_package(images.RELEASES[release]), images.package()
    with Host(suite) as host:
        host.dpkg("--install", old)
        host.run("useradd one; install -d -g _josh-units -m 2775 /srv/common")
        host.write("/etc/a.env", "LIMIT=5\n", 0o600)
        host.configure(CONFIG)
        for name in WRITERS:
            host.run(f"josh-units run {name}")

        said = host.dpkg("--install", new).stderr

        assert "not refreshed" not in said, said
        for words, name in (("call josh-units", "caller"), ("/srv/common", "sharing")):
            assert [line.split()[-1] for line in said.splitlines() if words in line] == [name]
        assert "PAMName" in said
        for name in WRITERS:
            host.run(f"josh-units run {name}")
            assert [run["status"] for run in host.runs(name)] == ["success"] * 2
        assert host.out("josh-units run with-file") == "5"
        host.run("josh-units run who && ! josh-units run caller && ! josh-units run session")
        assert host.out(f"cat {STATE}/work/who/groups") == "_josh-who _josh-units-jobs"
        assert host.out("id -Gn _josh-units") == "_josh-units-jobs"
        assert host.out(f"find {STATE} -name work -prune -o -user _josh-units -print") == ""
        assert host.out(f"find {STATE} -name work -prune -o -group _josh-units-jobs -print") == ""
        assert host.out(f"stat -c '%G %a' {CONFIG_FILE}") == "_josh-units 640"
        assert "SupplementaryGroups" in host.out("josh-units why caller")
        host.run("chgrp -R _josh-units-jobs /srv/common; josh-units run sharing")


def test_a_chosen_database_folder_of_the_default_user_goes_to_root(suite):
    if not images.has_commit(images.RELEASES["0.2.0"]):
        pytest.skip("it needs the git history")
    need_root()
    old, new = images.released_package(images.RELEASES["0.2.0"]), images.package()
    with Host(suite) as host:
        host.dpkg("--install", old)
        host.run("install -d -o _josh-units -m 700 /srv/records")
        host.configure('[paths]\ndatabase = "/srv/records/a.db"\n[source.a]\ncommand = "true"')
        host.run("josh-units run a")
        assert "not refreshed" not in host.dpkg("--install", new).stderr
        host.run("josh-units run a")
        assert len(host.json("josh-units history a --json")) == 2
        owners = host.out("stat -c '%U %G %a' /srv/records /srv/records/a.db").splitlines()
        assert owners == ["root _josh-units 2770", "root _josh-units 660"]
        assert host.out("josh-units doctor") == "No problems found."
