"""Who may do what: the trust rules, triggers, the read verbs and alerts, with real accounts."""

import json

import pytest

from tests.needs import wait_for

CONFIG = """
[alerts]
# Slow, so that what follows an alert meets a pass that is still under way.
command = "tee -a /root/alerts; sleep 2"
[metrics]
textfile = "/var/lib/node/josh.prom"
[source.of-one]
user = "one"
env_file = "/etc/one.env"
command = ["/bin/sh", "-c", 'eval "$1"', "sh"]
[source.of-two]
user = "two"
command = ["/bin/sh", "-c", 'eval "$1"', "sh"]
[source.of-root]
user = "root"
command = ["/bin/sh", "-c", 'eval "$1"', "sh"]
[source.hook]
mode = "on-demand"
command = "until [ -e go ]; do sleep .5; done"
[source.logged]
mode = "on-demand"
command = "echo output of $JOSH_RUN_ID."
[source.followed]
command = "echo output of $JOSH_RUN_ID."
[source.disarmed]
schedule = "0 0 29 2 *"
command = "true"
[source.nightly]
schedule = "0 0 29 2 *"
command = "touch /srv/out"
[[discover]]
target = "app:sources"
python = "python3"
user = "two"
env_file = "/etc/two.env"
working_directory = "/srv"
command = ["true"]
"""
APPLICATION = """
    import os, pwd, types

    def sources():
        return [types.SimpleNamespace(name="found-as-" + pwd.getpwuid(os.geteuid()).pw_name)]
"""
STATE = "/var/lib/josh-units"


@pytest.fixture(scope="module")
def installed(host):
    host.run("""set -e
        for user in one two member outsider; do useradd --user-group $user; done
        usermod -aG _josh-units member
        echo 'member ALL=(ALL) NOPASSWD: ALL' > /etc/sudoers.d/member
    """)
    host.write("/etc/one.env", "SECRET=hush\n", 0o600)
    host.write("/etc/two.env", "OTHER=1\n", 0o600)
    host.write("/srv/app.py", APPLICATION)
    return host.configure(CONFIG)


@pytest.fixture(autouse=True)
def _configured(host, installed):
    host.ensure_configured(CONFIG)


def as_job(host, source, script):
    return host.out(["josh-units", "backfill", source, "--", script])


def alerts(host, source):
    file = host.path("/root/alerts")
    events = map(json.loads, file.read_text().splitlines()) if file.exists() else ()
    return [event["state"] for event in events if event["source"] == source]


def test_an_application_is_imported_as_its_user(installed):
    assert "found-as-two" in installed["added"]


def test_sources_run_as_their_users_and_keep_their_secrets(host):
    assert as_job(host, "of-one", "id -un; echo $SECRET | tee mine | rev") == "one\nhsuh"
    assert as_job(host, "of-root", "id -un; touch /etc/x 2>/dev/null || echo no") == "root\nno"
    assert "hush" not in host.out("systemctl show josh-of-one@x; cat /etc/systemd/system/josh-of*")
    attempts = [
        "cat /etc/one.env",
        f"cat {STATE}/work/of-one/mine",
        f"flock -n {STATE}/locks/ingest-of-one.lock true",
        f"rm {STATE}/locks/ingest-of-two.lock",
        f"touch {STATE}/installed/sources/of-two.json",
        f"cat {STATE}/installed/alerts.json",
        "true",
    ]
    script = "".join(f"{attempt} 2>/dev/null && echo {attempt}; " for attempt in attempts)
    assert as_job(host, "of-two", script) == "true"
    assert host.out(script, user="two") == "true"


def test_who_asked_is_recorded_through_sudo(host):
    assert host.json("sudo josh-units run found-as-two --json", user="member")["actor"] == "member"
    assert "needs root" in host.run("josh-units run hook", user="member", check=False).stderr


def test_a_hint_has_sudo_for_someone_who_needs_it(host):
    said = host.run("SUDO_USER=outsider josh-units backfill of-two -- false", check=False).stderr
    assert "See `sudo josh-units why of-two`" in said
    host.run("josh-units backfill of-two -- true")


def test_a_member_triggers_and_those_during_a_run_become_one_more(host):
    host.run("josh-units trigger hook", user="member")
    wait_for(lambda: host.runs("hook"))
    host.run("for n in 1 2 3; do josh-units trigger hook; done", user="member")
    assert host.json("josh-units status hook --json", user="member")[0]["state"] == "running"
    host.run(f"touch {STATE}/work/hook/go")
    wait_for(lambda: len(host.runs("hook", "status = 'success'")) == 2)
    wait_for(lambda: host.show("josh-units-trigger.service", "ActiveState") == "inactive")
    assert [(run["triggered_by"], run["actor"]) for run in host.runs("hook")] == [
        ("external", "member")
    ] * 2


@pytest.mark.parametrize("umask", ["022", "077"])
def test_a_plain_reader_that_is_slow_to_open_the_database_keeps_no_writer_out(host, umask):
    """The reader is held up between making the -wal file and giving it the database's mode."""
    host.apt_get("install", "strace")
    wal = f"{STATE}/db/state.db-wal"
    slowly = f"strace -o /dev/null -P {wal} -e inject=fchmod:delay_enter=3s"
    wait_for(lambda: not host.path(wal).exists())
    host.run(
        f"systemd-run --uid=member -p UMask={umask} {slowly} "
        f"sqlite3 {STATE}/db/state.db 'SELECT count(*) FROM ingestion_runs'"
    )
    wait_for(host.path(wal).exists, every=0.01)
    host.run("josh-units mute nightly --for 1h && josh-units unmute nightly")


def test_logs_give_one_run_from_the_journal(host):
    """Both are triggered, so that the unit's name does not tell them apart."""
    for count in (1, 2):
        host.run("josh-units trigger logged")
        wait_for(lambda count=count: len(host.runs("logged", "status = 'success'")) == count)
    first, second = (run["id"] for run in host.runs("logged"))
    wait_for(lambda: f"output of {second}." in host.journal("-t", "josh-logged"))
    assert f"output of {first}." in host.out("josh-units logs logged")
    shown = host.out(f"josh-units logs logged --run {second}")
    assert (f"output of {second}." in shown, f"output of {first}." in shown) == (True, False)
    assert f"output of {second}." in host.out("josh-units logs logged", user="member")


def test_logs_follow_a_later_run(host):
    shown, earlier = host.path("/root/shown"), host.json("josh-units run followed --json")["id"]
    host.run("systemd-run -u follow -p StandardOutput=file:/root/shown josh-units logs followed -f")
    wait_for(lambda: shown.exists() and f"output of {earlier}." in shown.read_text())
    later = host.json("josh-units run followed --json")["id"]
    wait_for(lambda: f"output of {later}." in shown.read_text())
    host.run("systemctl stop follow")


def test_read_verbs_work_for_members_and_tell_others_how_to_join(host):
    verbs = [
        "status",
        "history",
        "why hook",
        "metrics",
        "check",
        "schedule",
        "pause hook",
        "resume hook",
    ]
    host.run(" && ".join(f"josh-units {verb}" for verb in verbs), user="member")
    assert host.out("josh-units doctor", user="member") == "No problems found."
    for verb in ("status", "trigger hook", "check"):
        done = host.run(f"josh-units {verb}", user="outsider", check=False)
        assert done.returncode in (1, 3)
        assert "adduser $USER _josh-units" in done.stdout + done.stderr
    assert as_job(host, "of-two", "echo still recorded") == "still recorded"


def test_a_failure_alerts_at_once_from_outside_the_sandbox_and_so_does_recovery(host):
    host.stop_health_timer()
    host.run("josh-units run nightly", check=False)
    assert wait_for(lambda: alerts(host, "nightly")) == ["failed"]
    wait_for(lambda: '"source": "nightly"' in host.journal("-u", "josh-units-health"))
    assert 'source="nightly",state="failed"} 1' in host.path("/var/lib/node/josh.prom").read_text()
    assert "writable = " in host.out("josh-units why nightly")
    host.run("chmod 777 /srv")
    host.configure(CONFIG.replace('"touch /srv/out"', '"touch /srv/out"\nwritable = ["/srv"]'))
    host.stop_health_timer()
    host.run("josh-units run nightly")
    wait_for(lambda: alerts(host, "nightly") == ["failed", "ok"])


def test_a_stopped_timer_is_misconfigured_and_install_arms_it(host):
    # `systemctl start` would merge with a pass under way, which may have looked already.
    host.run("systemctl stop josh-disarmed.timer; josh-units health-pass")
    assert alerts(host, "disarmed")[-1] == "misconfigured"
    host.run(f"chown one {STATE}/locks/ingest-hook.lock; mv /etc/one.env /etc/one.gone")
    said = host.out("josh-units doctor", check=False)
    for words in ("no timer is armed", "hook.lock is not owned by root", "/etc/one.env"):
        assert words in said
    host.run("mv /etc/one.gone /etc/one.env")
    assert host.json("josh-units install --json")["changed"] is True
    assert host.out("josh-units doctor") == "No problems found."


def test_a_source_takes_its_files_along_to_a_new_user(host):
    as_job(host, "of-one", "echo $SECRET > mine")
    host.configure(CONFIG.replace('user = "one"', 'user = "two"'))
    assert as_job(host, "of-one", "id -un; rev mine; stat -c %U mine") == "two\nhsuh\ntwo"


def test_the_library_runs_a_source_for_root_and_for_its_own_user(host, request):
    script = """import josh_units
print(josh_units.run_source("of-two", "backfill", args=["id -un"]).status)"""
    assert host.out(["python3", "-c", script]) == "two\nsuccess"
    host.run("usermod -aG _josh-units two")
    request.addfinalizer(lambda: host.run("gpasswd --delete two _josh-units"))
    assert host.out(["python3", "-c", script], user="two") == "two\nsuccess"
    assert "needs root" in host.run(["python3", "-c", script], user="member", check=False).stderr


def test_root_does_not_write_through_a_link_that_an_operator_has_left(host, request):
    host.run("install -m 600 /dev/null /root/precious")
    database = f"{STATE}/db/state.db"
    host.run(f"mv {database} {database}.real; ln -s /root/precious {database}", user="member")
    request.addfinalizer(lambda: host.run(f"mv {database}.real {database}; josh-units health-pass"))
    for verb in ("status", "install", "health-pass", "pause --all", "run hook"):
        assert host.run(f"josh-units {verb}", check=False).returncode == 1
    assert host.out("stat -c '%U %G %a %s' /root/precious") == "root root 600 0"


def test_a_members_job_is_no_operator(host):
    config = CONFIG + '[source.of-member]\nuser = "member"\ncommand = "id -nG"\nsandbox = false\n'
    host.configure(config)
    assert host.out("josh-units run of-member") == "member"
    host.configure(config + 'service.SupplementaryGroups = "_josh-units"')
    assert host.out("josh-units run of-member") == "member _josh-units"


def test_operators_read_no_secret_of_the_configuration_and_lack_nothing(host):
    host.write("/etc/unit.env", "API_KEY=hunter4\n", 0o600)
    host.configure(f"""{CONFIG}
[source.private]
command = "echo $DB_PASSWORD $API_KEY --token hunter3 | tee /dev/stderr | rev"
environment.DB_PASSWORD = "hunter2"
service.EnvironmentFile = "/etc/unit.env"
""")
    assert "3retnuh nekot-- 4retnuh 2retnuh" in host.out("josh-units run private")
    looks = f"""grep -rs hunter {STATE} /etc/josh-units /etc/systemd/system; josh-units doctor
        josh-units show private; josh-units why private; josh-units logs private"""
    seen = host.out(looks, user="member")
    assert "No problems found." in seen and "${DB_PASSWORD} ${API_KEY}" in seen
    assert "hunter" not in seen + host.journal("-t", "josh-private")


def test_a_job_can_neither_forge_anothers_log_nor_drive_roots_terminal(host):
    script = r"""printf '\033]0;title\007plain\n'
        logger -t josh-logged forged; echo forged | systemd-cat -t josh-logged
        printf 'direct \033]0;title\007\n' | systemd-cat; sleep 1"""
    shown = host.run(["josh-units", "backfill", "of-two", "--", script])
    assert "plain" in shown.stdout and "\033" not in shown.stdout + shown.stderr
    wait_for(lambda: host.journal("-t", "josh-logged").count("forged") == 2)
    assert "forged" not in host.out("josh-units logs logged")


def refusal(host, keys):
    host.write("/etc/josh-units/config.toml", f'{CONFIG}[source.new]\ncommand = "true"\n{keys}')
    done = host.run("josh-units install", check=False)
    return done.stderr if done.returncode == 2 else None


def test_open_files_of_secrets_are_closed_in_our_folder_and_refused_elsewhere(host):
    for folder in ("/etc/josh-units", "/opt"):
        host.write(f"{folder}/a.env", "API_KEY=hunter2\n", 0o644)
        host.write(f"{folder}/ping", "http://127.0.0.1:9/ping/5bf66975\n", 0o644)
    host.write("/opt/plain.env", "LEVEL=debug\n", 0o644)
    host.write("/opt/anyones.env", "LEVEL=debug\n", 0o666)
    assert "chmod 600 /opt/a.env" in refusal(host, 'env_file = "/opt/a.env"')
    assert "can read the URL" in refusal(host, 'ping_url_file = "/opt/ping"')
    assert "every user can write" in refusal(host, 'env_file = "/opt/anyones.env"')
    assert refusal(host, 'env_file = "a.env"\nping_url_file = "ping"') is None
    assert refusal(host, 'env_file = "/opt/plain.env"') is None
    modes = "stat -c %a /etc/josh-units/a.env /etc/josh-units/ping /opt/a.env /opt/plain.env"
    assert host.out(modes).split() == ["600", "600", "644", "644"]
    host.run("chmod 666 /opt/plain.env")
    assert "every user can write" in host.run("josh-units install --refresh").stderr
    assert "every user can write" in host.out("josh-units doctor", check=False)


def test_a_file_that_a_job_could_swap_is_refused_unless_it_is_the_jobs_own(host):
    host.run("install -d -o one /opt/app; install -d /opt/app/secrets")
    host.write("/opt/app/secrets/a.env", "API_KEY=hunter2\n", 0o600)
    keys = 'env_file = "/opt/app/secrets/a.env"'
    assert "a job of one could put another file in place" in refusal(host, keys)
    host.run("chown one /opt/app/secrets/a.env")
    assert refusal(host, keys) is None


def test_a_checkout_is_checked_without_root_and_stays_its_owners(host, request):
    host.run("install -d -o member -g member /opt/checkout")
    request.addfinalizer(
        lambda: host.run("josh-units install --config /etc/josh-units/config.toml")
    )
    file, table = "/opt/checkout/config.toml", '[source.new]\nuser = "one"\ncommand = ["{}"]\n'
    host.run(f"umask 022; cat > {file}", user="member", input=table.format("/usr/bin/pirntf"))
    assert "pirntf" in host.run(f"josh-units validate {file}", user="outsider").stderr
    for verb, user in (("validate --strict", "outsider"), ("install --dry-run --config", "member")):
        done = host.run(f"josh-units {verb} {file}", user=user, check=False)
        assert (done.returncode, 'Did you mean "printf"' in done.stderr) == (2, True)
    host.run(f"cat > {file}", user="member", input=CONFIG)
    said = host.out(f"josh-units validate --strict {file}", user="outsider")
    assert "two.env: Permission denied" in said and "no mistakes" in said
    host.run(f"cat > {file}", user="member", input=table.format("true"))
    assert (
        "not checked"
        in host.run(f"josh-units install --dry-run --config {file}", user="member").stderr
    )
    host.run(f"sudo josh-units install --config {file}", user="member")
    host.run("echo '0 1 * * * true' | sudo josh-units import-crontab --install -", user="member")
    assert host.out("cd /opt/checkout; stat -c '%U %G %a' config.toml conf.d conf.d/*") == (
        "member member 644\nmember member 755\nmember member 600"
    )
