"""What docs/reference/trust.md says, tried on a real host."""

import re
from contextlib import contextmanager
from textwrap import dedent, indent

import pytest

from tests.live.host import CONFIG_FILE, DATABASE
from tests.needs import wait_for

STATE = "/var/lib/josh-units"
SHELL = """command = ["sh", "-c", 'eval "$0"']"""
CONFIG = f"""
    [source.plain]
    {SHELL}
    [source.backup]
    {SHELL}
    user = "root"
    writable = ["/srv/theirs"]
    environment.RESTIC_REPOSITORY = "/root/restic"
    [source.moved]
    {SHELL}
    user = "one"
    [source.neighbour]
    {SHELL}
    env_file = "/etc/neighbour.env"
    [source."follower.of.the.neighbour.with.a.long.name"]
    {SHELL}
    depends_on = ["neighbour"]
    after = ["moved"]
    [source.loose]
    {SHELL}
    sandbox = false
    [source.imported]
    {SHELL}
    preset = "cron"
    user = "one"
    [source.refused]
    command = ["job"]
    [source.hook]
    mode = "on-demand"
    command = "true"
    [web]
    listen = "127.0.0.1:8787"
"""
FOLLOWER = "follower.of.the.neighbour.with.a.long.name"
WAIT = "touch ready; until [ -e go ]; do sleep .1; done; rm ready go"


@pytest.fixture(scope="module", autouse=True)
def _people(host):
    host.write("/etc/neighbour.env", "TOKEN=of-the-neighbour\n", 0o600)
    host.write("/usr/local/bin/job", "#!/bin/sh\n", 0o755)
    host.run(
        """set -e; useradd -m one; useradd -m two; chmod 700 /home/one
        install -d -o two -g two -m 750 /srv/theirs
        install -d -o one -g one -m 2750 /home/one/shared
        echo private > /home/one/shared/note; chown one:two /home/one/shared/note
        chmod 2750 /home/one/shared/note; touch -d @1000000000 /home/one/shared/note"""
    )


@pytest.fixture(autouse=True)
def _installed(host, _people):
    host.ensure_configured(CONFIG)


def as_job(host, source, script, **options):
    return host.out(["josh-units", "backfill", source, "--", script], **options)


def those_that_work(host, source, attempts):
    script = "".join(f"({one}) >/dev/null 2>&1 && echo {n}; " for n, one in enumerate(attempts))
    # What a program tells syslog is shown among the output.
    lines = as_job(host, source, script + "true").splitlines()
    return [attempts[int(line)] for line in lines if line.isdecimal()]


@contextmanager
def while_running(host, source, script="true"):
    """Gives the pids of the runner and of the job."""
    folder = host.path(f"{STATE}/work/{source}")
    script = f"echo $PPID $$ > pids; {script}; {WAIT}; touch done"
    host.run(["josh-units", "backfill", source, "--detach", "--", script])
    wait_for((folder / "ready").exists)
    try:
        yield (folder / "pids").read_text().split()
    finally:
        (folder / "go").touch()
        wait_for(lambda: not host.runs(source, "status = 'running'"))
    assert host.runs(source)[-1]["status"] == "success"
    host.run(f"flock {STATE}/locks/ingest-{source}.lock true")


def add_source(host, keys):
    host.ensure_configured(
        f"{CONFIG}    [source.extra]\n    {SHELL}\n{indent(dedent(keys), '    ')}"
    )


def refusal(host, keys):
    host.write(CONFIG_FILE, f"{CONFIG}    {keys}\n")
    done = host.run("josh-units install", check=False)
    assert done.returncode, done.stdout
    return done.stderr


def test_root_backs_up_a_private_home_into_a_folder_of_another_user(host):
    as_job(host, "backup", "tar -C /home -c one | tar -C /srv/theirs -xp; cp -a /home/one copy")
    listing = "find . -printf '%p %u %g %m %s %Ts\\n' | sort"
    original = host.out(f"cd /home/one; {listing}")
    assert "./shared/note one two 2750 8 1000000000" in original
    for copy in ("/srv/theirs/one", f"{STATE}/work/backup/copy"):
        assert host.out(f"cd {copy}; {listing}") == original


@pytest.mark.parametrize("source", ["plain", "backup"])
def test_a_job_can_do_just_what_the_manual_says(host, source):
    host.run("touch /tmp/of-the-host /var/tmp/of-the-host; install -d -m 777 /srv/open /run/open")
    allowed = [
        "python3 -c 'import socket; assert socket.if_nameindex()'",
        "python3 -c 'from socket import *; [socket(f) for f in (AF_UNIX, AF_INET)]'",
        "python3 -c 'import multiprocessing; multiprocessing.Pool(1).map(abs, [1])'",
        "mkdir -p group && chmod 2775 group && test -g group",
        "nice ionice -c3 true",
        *(f"touch {folder}/{source}" for folder in (".", "/tmp", "/var/tmp", "/dev/shm")),
        f"touch /run/open/{source}",
        "echo > /dev/stdout; echo > /dev/stderr",
        "head -c1 /dev/urandom > /dev/null",
        "ls /tmp/of-the-host /var/tmp/of-the-host",
        f"touch $TMPDIR/{source}",
    ]
    refused = [
        *(f"touch {folder}/x" for folder in ("/etc", "/srv/open", "/home/one", STATE)),
        "hostname other",
        "unshare --user true",
        "mount -t tmpfs none /mnt",
        "mknod disk b 7 0",
        "find /dev -type b | grep .",
        "test -w /proc/sys/kernel/domainname",
        "python3 -c 'from socket import *; socket(AF_PACKET, SOCK_RAW)'",
        "grep 'NoNewPrivs:.0' /proc/self/status",
    ]
    for_root = ["ls /proc/1", "ls /home/one", f"cat {STATE}/installed/alerts.json"]
    for_root.append(f"ls {STATE}/work/neighbour")
    works = those_that_work(host, source, allowed + refused + for_root)
    assert works == allowed + (for_root if source == "backup" else [])
    host.run(f"ls /dev/shm/{source} /tmp/{source} /var/tmp/{source}")
    assert host.out(f"ls -A /var/cache/josh-units/{source} | grep -v cache", check=False) == ""


def test_the_scores(host):
    def score(unit):
        return float(re.findall(r": (\d+\.\d) ", host.out(f"systemd-analyze security {unit}"))[-1])

    assert score("josh-units-web.service") < score("josh-plain@x.service") <= 2.5
    assert host.show("josh-units-web.service", "RestrictSUIDSGID") == "yes"
    assert "NETLINK" not in host.show("josh-units-web.service", "RestrictAddressFamilies")


@pytest.mark.parametrize(
    ("script", "key"),
    [
        ("touch /var/x", "writable"),
        ("unshare --user true", "SystemCallFilter"),
        ("sudo true", "sandbox = false"),
        (f"ls {STATE}/work/neighbour", "depends_on"),
        ("python3 -c 'from socket import *; socket(AF_PACKET)'", "RestrictAddressFamilies"),
    ],
)
def test_why_names_the_sandbox_and_the_key(host, script, key):
    host.write("/usr/local/bin/job", f"#!/bin/sh\n{script}\n", 0o755)
    assert host.run("josh-units run refused", check=False).returncode == 1
    step = host.json("josh-units why refused --json")["next_steps"][0]
    assert "sandbox" in step
    assert key in step


def test_owners_and_modes(host):
    host.run("josh-units token create someone")
    expected = {
        ".": "root root 755",
        "installed": "root _josh-units 750",
        "installed/alerts.json": "root root 600",
        "db": "root _josh-units 2770",
        "db/state.db": "root _josh-units 660",
        "locks": "root root 755",
        "locks/ingest-moved.lock": "root _josh-units 640",
        "work/moved": "one root 700",
        "tokens.json": "root _josh-units-web 640",
    }
    found = host.out(f"cd {STATE}; stat -c '%U %G %a' {' '.join(expected)}").splitlines()
    assert dict(zip(expected, found, strict=True)) == expected


def test_root_is_the_service_account_for_as_long_as_it_uses_the_database(host):
    """`history` reads as it prints, so a reader that stalls holds it in mid-query."""
    host.sql(
        """WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 2000)
           INSERT INTO ingestion_runs (source, status) SELECT 'gone', 'success' FROM n"""
    )
    script = """
import subprocess
verb = subprocess.Popen("josh-units history --json --limit 0".split(), stdout=subprocess.PIPE)
verb.stdout.read(1)
subprocess.run(f"grep -E '^(Uid|Gid|Groups|CapEff)' /proc/{verb.pid}/status; ls -l /proc/{verb.pid}/fd", shell=True)
verb.communicate()"""  # noqa: E501
    shown = " ".join(host.out(["python3", "-c", script]).split())
    uid = host.out("id -u _josh-units-db")
    gid = host.out("getent group _josh-units").split(":")[2]
    assert f"{STATE}/db/state.db" in shown
    assert shown.startswith(
        f"Uid: 0 {uid} 0 {uid} Gid: 0 {gid} 0 {gid} Groups: 0 CapEff: {'0' * 16}"
    )


@pytest.mark.parametrize("source", ["plain", "loose", "moved", "imported"])
def test_no_job_reaches_the_records_the_settings_or_another_sources_start(host, source):
    attempts = [
        f"head -c1 {DATABASE}",
        f"touch {STATE}/db/x",
        f"cat {STATE}/installed/sources/backup.json",
        f"cat {CONFIG_FILE}",
        "systemctl cat josh-backup@ | grep RESTIC",
        "cat /etc/neighbour.env",
        f"flock -n {STATE}/locks/ingest-hook.lock true",
        "test -w /run/josh-units/trigger",
        "josh-units pause backup",
        "josh-units trigger hook",
        "systemctl --no-ask-password start josh-hook@x",
        "id -Gn | tr ' ' '\\n' | grep -x -e _josh-units -e root",
        f"sg _josh-units -c 'head -c1 {DATABASE}' </dev/null",
        "kill -0 $PPID",
        "cat /proc/$PPID/environ",
        "ls -l /proc/$$/fd | grep -e /locks/ -e /db/",
        "grep -E '^Cap(Inh|Prm|Eff|Amb):.*[1-9a-f]' /proc/self/status",
        "grep -E '^[UG]id:.*\\b0\\b' /proc/self/status",
    ]
    assert those_that_work(host, source, [*attempts, "true"]) == ["true"]


def test_a_job_that_triggers_is_told_how_to_be_allowed_and_that_works(host):
    add_source(host, "")
    said = host.run("josh-units backfill extra -- 'josh-units trigger hook'", check=False).stdout
    add_source(host, re.search('service.SupplementaryGroups = ".*?"', said)[0])
    before = len(host.runs("hook"))
    as_job(host, "extra", "josh-units trigger hook")
    wait_for(lambda: len(host.runs("hook", "status = 'success'")) > before)


def test_sandboxed_sources_of_the_default_user_are_apart(host):
    with while_running(host, "neighbour", "echo mine | tee data $TMPDIR/data") as (runner, job):
        assert "of-the-neighbour" in host.out(f"cat /proc/{job}/environ")
        assert "of-the-neighbour" not in host.out(f"cat /proc/{runner}/environ")
        data = f"{STATE}/work/neighbour/data"
        attempts = [
            f"cat {data}",
            f"echo >> {data}",
            "cat /var/cache/josh-units/neighbour/tmp/data",
            *(f"cat /proc/{job}/{file}" for file in ("environ", "cmdline", "cwd/data")),
            f"cat /proc/{job}/root{data}",
            "ls /run/credentials/josh-neighbour*/*",
            f"kill -0 {job}",  # which the manual owns up to
        ]
        assert those_that_work(host, "plain", attempts) == attempts[-1:]
        assert those_that_work(host, FOLLOWER, attempts) == [attempts[0], attempts[-1]]
        assert those_that_work(host, "loose", attempts[3:4]) == []


SEEING_CLASS = f"""
    import os, subprocess

    def works(script):
        return not subprocess.run(script, shell=True, capture_output=True).returncode

    ATTEMPTS = {{
        "neighbour": "cat {STATE}/work/neighbour/note",
        "own": "cat ~/note",
        "records": "head -c1 {DATABASE}",
        "capability": "grep -E '^Cap(Inh|Prm|Eff|Amb):.*[1-9a-f]' /proc/self/status",
        "closed": "touch /srv/closed-to-imports/x",
        "writable": "touch '/srv/100% open/x'",
        "public": "systemctl show 'josh-units-import-*' | grep hunter2",
    }}
    SEEN = [name for name, script in ATTEMPTS.items() if works(script)]
    with open("/tmp/imports", "a") as log:
        print(os.environ.get("TOKEN") == "hunter2 '$x", *SEEN, file=log)

    class Any:
        name, schedule = "found", None
        discover = fetch = parse = load = lambda self, _: []

    def __getattr__(name):
        open(os.path.expanduser("~/note")).close()
        return Any

    every = [Any]
"""
SEEING_KEYS = """
    python = "/usr/bin/python3"
    working_directory = "/srv/seeing"
    writable = ["/srv/100% open"]
    environment.TOKEN = "hunter2 '$x"
"""


def test_install_imports_classes_and_discovers_them_in_their_sandbox(host):
    def imports(*tables, verb="install"):
        """Give what each interpreter could do."""
        host.write(CONFIG_FILE, CONFIG + "".join(f"    {one}{SEEING_KEYS}" for one in tables))
        host.run(f"rm -f /tmp/imports; josh-units {verb}")
        return host.out("cat /tmp/imports").splitlines()

    def table(name, keys="", item="Any"):
        return f'[source.{name}]\n    class = "seeing:{item}"\n    {keys}'

    host.write("/srv/seeing/seeing.py", SEEING_CLASS)
    host.run("install -d -m 777 /srv/closed-to-imports '/srv/100% open'")
    as_job(host, "neighbour", "touch note")
    assert imports(table("a"), verb="install --dry-run") == ["True writable"]
    discovery = '[[discover]]\n    target = "seeing:every"'
    together = (discovery, table("a"), table("b"))
    assert imports(*together, verb="install --dry-run") == ["True writable"] * 2
    # An install that has waited for the health pass reads everything again, so nothing is counted.
    assert set(imports(*together)) == {"True writable"}
    host.run(f"touch {STATE}/work/b/note")
    alone = imports(table("a"), table("b", 'depends_on = ["neighbour"]', "NeedsItsFolder"))
    assert alone[-2:] == ["True writable", "True neighbour own writable"]
    widened = table("a", 'service.ReadWritePaths = "/srv/closed-to-imports"')
    assert imports(widened, table("c", "sandbox = false"), verb="install --dry-run") == [
        "True closed writable",
        "True neighbour closed writable",
    ]
    host.run(f"useradd -G _josh-units operating; test -e {DATABASE}")
    operator = table("a", 'user = "operating"\n    service.SystemCallFilter = "~@privileged"')
    host.run("rm '/srv/100% open/x'")
    assert imports(operator, verb="install --dry-run") == ["True writable"]
    as_root = imports(table("a", 'user = "root"'), verb="install --dry-run")
    assert {"neighbour", "capability", "closed"} & set(as_root[0].split()) == {
        "neighbour",
        "capability",
    }
    host.write("/srv/seeing/slow.py", "import time; time.sleep(600)")
    slow = f'[[discover]]\n    target = "slow:every"\n    discovery_timeout = "1s"{SEEING_KEYS}'
    assert "slow:every timed out after 1s" in refusal(host, slow)
    left = "systemctl list-units --all --no-legend 'josh-units-import-*'; ls -d /run/josh-units-*"
    assert host.out(left, check=False) == ""


def test_a_source_reads_the_folder_of_another_user_as_its_mode_allows(host):
    attempts = [f"ls {STATE}/work/moved"]
    assert those_that_work(host, FOLLOWER, attempts) == []
    host.run(f"chmod 755 {STATE}/work/moved")
    works = [those_that_work(host, source, attempts) for source in (FOLLOWER, "plain")]
    host.run(f"chmod 700 {STATE}/work/moved")
    assert works == [attempts, []]


def test_a_source_writes_where_it_is_told_to_in_the_folder_of_another(host):
    as_job(host, "neighbour", "mkdir -p inbox")
    add_source(host, f'writable = ["{STATE}/work/neighbour/inbox", "{STATE}/work/plain"]')
    attempts = [f"touch ../{folder}/x" for folder in ("neighbour/inbox", "plain", "neighbour")]
    assert those_that_work(host, "extra", attempts) == attempts[:2]


def test_a_sources_group_has_a_name_and_outlasts_its_removal(host):
    add_source(host, "")
    first = as_job(host, "extra", "id -g; id -Gn")
    assert first.split()[1:] == ["_josh-extra", "_josh-units-jobs"]
    host.configure(CONFIG)
    add_source(host, "")
    assert as_job(host, "extra", "id -g; id -Gn") == first


def test_the_units_variables_reach_the_job_and_not_the_runner(host, request):
    folder = "/etc/systemd/system/josh-extra@.service.d"
    request.addfinalizer(lambda: host.run(f"rm -r {folder}"))
    host.write(f"{folder}/a.conf", "[Service]\nEnvironment=LD_LIBRARY_PATH=/srv/lib DROP=in\n")
    host.write("/srv/hook", "id -u >> /tmp/sourced\n")
    expected = {
        "LD_DEBUG": "libs",  # so that each program which it reaches leaves a file
        "LD_DEBUG_OUTPUT": "/tmp/loader",
        **dict.fromkeys(("ENV", "BASH_ENV"), "/srv/hook"),
        **dict.fromkeys(("PYTHONHOME", "PYTHONEXECUTABLE", "JOSH_UNITS_ROOT"), "/none"),
        **dict.fromkeys(("TMPDIR", "SQLITE_TMPDIR", "PATH", "LC_ALL"), "/none"),
        "TZ": "Asia/Tokyo",
        "LONG": "x" * 100_000,
    }
    host.write("/srv/unit.env", "".join(f"{name}={value}\n" for name, value in expected.items()))
    add_source(
        host,
        """
        service.EnvironmentFile = "/srv/unit.env"
        service.Environment = ["'LD_PRELOAD=libm.so.6 libz.so.1'", "UNIT=%p GONE=1 LD_AUDIT=x"]
        service.UnsetEnvironment = ["", "GONE LD_AUDIT"]
        environment.PATH = "/usr/bin"
        """,
    )
    with while_running(host, "extra") as pids:
        runners, jobs = (
            dict(one.split("=", 1) for one in host.out(f"cat /proc/{pid}/environ").split("\0")[:-1])
            for pid in pids
        )
    expected |= {"LD_PRELOAD": "libm.so.6 libz.so.1", "LD_LIBRARY_PATH": "/srv/lib", "DROP": "in"}
    expected |= {"UNIT": "josh-extra", "PATH": "/usr/bin", "GONE": None, "LD_AUDIT": None}
    assert {name: jobs.get(name) for name in expected} == expected
    assert runners.keys() & expected.keys() == set()
    assert set(host.out("stat -c %U /tmp/loader.*").split()) == {"_josh-units"}
    host.run("test ! -e /tmp/sourced")


@pytest.mark.parametrize("sandbox", ["true", "false"])
def test_the_service_table_acts_on_the_job(host, sandbox):
    add_source(
        host,
        f"""
        sandbox = {sandbox}
        [source.extra.service]
        Group = "two"
        SupplementaryGroups = "one 4"
        CapabilityBoundingSet = "CAP_NET_BIND_SERVICE"
        AmbientCapabilities = "CAP_NET_BIND_SERVICE"
        SystemCallFilter = "~@privileged"
        LoadCredential = "key:/etc/neighbour.env"
        StateDirectory = "extra"
        BindReadOnlyPaths = "/etc/passwd:/etc/issue"
        UMask = "0027"
        LimitNOFILE = 99
        Nice = 7
        """,
    )
    script = """set -e; id -gn; id -Gn | tr ' ' '\\n' | sort | xargs; umask; ulimit -n; nice
        cut -c1-5 $CREDENTIALS_DIRECTORY/key; touch $STATE_DIRECTORY/x; cmp /etc/passwd /etc/issue
        grep ^Cap /proc/self/status | cut -f2 | uniq"""
    assert as_job(host, "extra", script).splitlines() == [
        *("two", "_josh-units-jobs adm one two", "0027", "99", "7", "TOKEN"),
        f"{1 << 10:016x}",
    ]


def test_a_job_of_roots_has_no_capability_that_was_lent_to_its_runner(host):
    add_source(host, 'user = "root"\nservice.CapabilityBoundingSet = ["", "CAP_CHOWN"]')
    shown = as_job(host, "extra", "grep -E '^Cap(Prm|Eff|Bnd)' /proc/self/status | cut -f2")
    assert shown.split() == [f"{1:016x}"] * 3


def test_a_drop_in_acts_on_the_job_or_is_refused_by_name(host, request):
    file = "/etc/systemd/system/josh-plain@.service.d/a.conf"
    request.addfinalizer(lambda: host.run(f"rm {file}; systemctl daemon-reload"))
    host.write(file, "[Service]\nSupplementaryGroups=two\n")
    host.run("systemctl daemon-reload")
    assert "two" in as_job(host, "plain", "id -Gn").split()
    for setting in ("PAMName=runuser", "CapabilityBoundingSet="):
        host.write(file, f"[Service]\n{setting}\n")
        host.run("systemctl daemon-reload; ! josh-units backfill plain -- true")
        name = setting.partition("=")[0]
        assert name in host.runs("plain")[-1]["error"]
        assert f"{file}: {name}" in refusal(host, "")


def test_the_runner_touches_a_jobs_files_with_the_jobs_rights(host):
    """Root could read the file, enter the folder and run the program, and the job cannot."""
    host.run(
        "install -d -m 777 /srv/swap; install -d -m 700 /srv/closed; mkdir -m 755 /srv/swap/in"
    )
    host.run("mkdir -p /srv/closed/in; echo 7 > /var/tmp/count; chmod 600 /var/tmp/count")
    with while_running(host, "loose", "echo $JOSH_RECORDS_FILE > where"):
        host.run(f"cp -p /var/tmp/count $(cat {STATE}/work/loose/where)")
    assert "cannot be read (Permission denied)" in host.runs("loose")[-1]["warning"]
    as_job(host, "plain", "rmdir $TMPDIR; ln -s /srv/closed $TMPDIR")
    assert host.out("stat -c %a /srv/closed /srv/closed/in").split() == ["700", "755"]
    add_source(host, 'working_directory = "/srv/swap/in"\nsandbox = false')
    host.run("rmdir /srv/swap/in; ln -s /srv/closed/in /srv/swap/in", user="two")
    host.run("! josh-units backfill extra -- true")
    assert host.runs("extra")[-1]["error"] == "cannot enter /srv/swap/in: Permission denied"


def test_a_job_that_takes_its_own_output_and_leaves_orphans_still_times_out(host):
    script = "exec 7</proc/self/fd/1; cat <&7 >/dev/null & while :; do (echo x &); done"
    keys = f'[source.greedy]\n    command = ["sh", "-c", "{script}"]\n    timeout = "2s"'
    host.ensure_configured(f"{CONFIG}    {keys}\n")
    host.run("timeout 60 josh-units run greedy >/dev/null", check=False)
    assert host.runs("greedy")[-1]["status"] == "timeout"


def test_the_configuration_is_for_operators_and_with_a_secret_for_its_owner(host):
    plain = f"[source.plain]\n{SHELL}\n"
    files = [CONFIG_FILE, f"{CONFIG_FILE}~"]
    host.write(files[1], plain)
    host.configure(plain)
    assert those_that_work(host, "plain", [f"cat {file}" for file in files]) == []
    host.run(f"useradd -G _josh-units member; echo 'timeout = \"1h\"' >> {CONFIG_FILE}")
    host.run("josh-units status && josh-units schedule", user="member")
    assert "not yet installed" in host.out("josh-units doctor", user="member", check=False)
    host.configure(plain + 'environment.RESTIC_PASSWORD = "hunter22"')
    assert host.out(f"stat -c %a {CONFIG_FILE}") == "600"


def test_a_folder_of_the_operators_group_is_refused_with_a_fix_that_works(host):
    host.run("install -d -g _josh-units -m 2775 /srv/common")
    keys = f'[source.common]\n    {SHELL}\n    writable = ["/srv/common"]'
    host.run(re.search("`(chgrp .*?)`", refusal(host, keys))[1])
    host.run("josh-units install; josh-units backfill common -- 'touch /srv/common/x'")


@pytest.mark.parametrize("line", ['database = "/home/one/db/a.db"', 'lock_dir = "/home/one"'])
def test_records_and_locks_are_refused_where_a_job_could_replace_them(host, line):
    assert "the jobs of one could use /home/one" in refusal(host, f"[paths]\n    {line}")


def test_a_running_job_keeps_its_folder_when_its_user_is_changed(host):
    with while_running(host, "moved"):
        host.write(CONFIG_FILE, CONFIG.replace('user = "one"', 'user = "two"'))
        done = host.run("josh-units install", check=False)
        assert (done.returncode, "moved cannot get a new user while" in done.stderr) == (1, True)
    assert as_job(host, "moved", "id -un; stat -c %U done") == "one\none"


def test_a_new_user_gets_no_file_that_has_a_name_elsewhere(host):
    work = f"{STATE}/work/moved"
    host.run(
        f"""set -e; cd {work}; mkdir day; touch own twice /home/one/outside; ln twice day/twice
        ln /home/one/outside linked; ln -s /home/one/outside pointer; chmod 4755 own""",
        user="one",
    )
    host.configure(CONFIG.replace('user = "one"', 'user = "two"'))
    owners = host.out(f"cd {work}; stat -c %U . day own twice pointer linked /home/one/outside")
    assert owners.split() == ["two"] * 5 + ["one"] * 2
    assert host.out(f"stat -c %a {work}/own") == "755"
