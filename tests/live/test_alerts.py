"""Alerts from the real health service, by real mailers and Debian 12's Apprise, to mock servers."""

import json
import shutil
from contextlib import contextmanager
from email import message_from_string, policy
from pathlib import Path

import pytest

from tests.live import images
from tests.live.host import CONFIG_FILE
from tests.needs import one_at_a_time, wait_for

SERVICE = "josh-units-health.service"
COURIER = "josh-units-courier.service"
STATE = "/var/lib/josh-units"
MOCK = "127.0.0.1:8025"
HOOK = f'webhook_url = "http://{MOCK}/hook"\nheartbeat_url = "http://{MOCK}/beat"\n'
MAIL = 'mail_to = "ops@example.org"\nmail_from = "units@example.org"\n'
EXIM = """
    primary_hostname = box.example.org
    keep_environment =
    begin routers
    smarthost:
      driver = manualroute
      route_list = * 127.0.0.1::2525
      self = send
      transport = smtp
    begin transports
    smtp:
      driver = smtp
"""
# The host may be younger than the 15 minutes, and its clock is this machine's.
AN_HOUR_AFTER_BOOT = """
    #!/usr/bin/python3
    import runpy
    from josh_units.health import self_check
    self_check.seconds_since_boot = lambda: 3600
    runpy.run_module("josh_units", run_name="__main__")
"""


@pytest.fixture(scope="module", params=["bookworm"])
def suite(request):
    """The one with the oldest Apprise."""
    return request.param


@pytest.fixture(scope="module", autouse=True)
def _mailers_and_mocks(host):
    install_cached(host, "exim4-daemon-light", "msmtp", "apprise")
    host.run("systemctl stop exim4")  # whose queue runs would hide a lost delivery
    host.write("/etc/exim4/exim4.conf", EXIM)
    host.write("/etc/msmtprc", "account default\nhost 127.0.0.1\nport 2525\n")
    host.write("/root/mocks.py", Path(__file__).with_name("mock_servers.py").read_text())
    start_mocks(host)


def start_mocks(host):
    host.run("systemd-run --unit=mocks python3 /root/mocks.py")
    wait_for(lambda: host.run("test -d /run/mock", check=False).returncode == 0)


def install_cached(host, *packages):
    """They stay out of the image, since other tests want a host with no mailer."""
    cache = images.CACHE / "packages" / "-".join([images.image(host.suite).name, *packages])
    archives = host.path("/var/cache/apt/archives")
    with one_at_a_time("mailers"):
        if not cache.exists():
            host.apt_get("update")
            host.apt_get("--download-only", "install", *packages)
            shutil.copytree(archives, f"{cache}.draft", dirs_exist_ok=True)
            Path(f"{cache}.draft").rename(cache)
    shutil.copytree(cache, host.path("/root/debs"))
    host.run("DEBIAN_FRONTEND=noninteractive dpkg --install /root/debs/*.deb", timeout=400)


def begin(host, alerts, *names):
    """Each test has sources of its own, which fail until the file /run/NAME exists."""
    source = '[source.{0}]\ncommand = "echo no route; test -e /run/{0}"\n'
    source += 'schedule = "0 0 29 2 *"\n'
    host.configure("".join(map(source.format, names)) + f"[alerts]\n{alerts}")
    host.stop_health_timer()
    one_pass(host)
    host.run("rm -f /run/mock/*")


def one_pass(host):
    wait_for(lambda: host.show(SERVICE, "ActiveState") in ("inactive", "failed"), 120)
    host.run(f"systemctl start {SERVICE}", check=False)


def fail(host, name):
    assert host.run(f"josh-units run {name}", check=False).returncode == 1


def kept(host, name):
    return list(map(json.loads, host.out(f"cat /run/mock/{name}", check=False).splitlines()))


def bodies(host, path):
    return [one["body"] for one in kept(host, "requests") if one["path"] == path]


def states(host, source):
    events = map(json.loads, bodies(host, "/hook"))
    return [event["state"] for event in events if event["source"] == source]


def message(mail):
    return message_from_string(mail["text"], policy=policy.default)


def refusal(host):
    done = host.run("josh-units install", check=False)
    assert done.returncode == 2
    return done.stderr


@contextmanager
def no_mailer(host):
    host.run("mv /usr/sbin/sendmail /usr/sbin/sendmail.away")
    try:
        yield
    finally:
        host.run("mv /usr/sbin/sendmail.away /usr/sbin/sendmail")


@contextmanager
def service_with(host, *settings):
    file = f"/etc/systemd/system/{SERVICE}.d/test.conf"
    host.write(file, "\n".join(["[Service]", *settings, ""]))
    host.run("systemctl daemon-reload")
    try:
        yield
    finally:
        host.run(f"rm -r {Path(file).parent}; systemctl daemon-reload")


def test_exim_delivers_to_a_smarthost_that_answers_after_the_pass_has_ended(host):
    begin(host, MAIL, "lost", "slow")
    host.run("touch /run/mock/slow")
    with service_with(host, "KillMode=control-group"):  # systemd's default
        fail(host, "lost")
        one_pass(host)
    fail(host, "slow")
    one_pass(host)
    assert (host.out("exim -bpc"), kept(host, "mails")) == ("2", [])
    host.run("rm /run/mock/slow")
    wait_for(lambda: host.run("pgrep exim", check=False).returncode)
    [mail] = kept(host, "mails")
    assert message(mail)["Subject"].startswith("[josh-units] slow on ")
    assert mail["sender"] == "units@example.org"
    assert host.out("exim -bpc") == "1"


def test_msmtp_delivers_with_the_envelope_sender(host):
    begin(host, MAIL + 'sendmail = "/usr/bin/msmtp"', "other")
    fail(host, "other")
    [mail] = wait_for(lambda: kept(host, "mails"))
    assert mail["sender"] == message(mail)["From"] == "units@example.org"
    assert "  no route" in message(mail).get_content()


def test_install_refuses_a_channel_that_cannot_deliver_unless_it_is_installed(host):
    begin(host, MAIL, "a")
    config = host.path(CONFIG_FILE).read_text()
    with no_mailer(host):
        assert "mail_to needs /usr/sbin/sendmail" in host.run("josh-units install").stderr
        host.write(CONFIG_FILE, config + 'webhook_url_file = "/nowhere"')
        assert "/nowhere" in refusal(host)
        begin(host, "", "a")
        host.write(CONFIG_FILE, config)
        assert "mail_to needs /usr/sbin/sendmail" in refusal(host)


def test_with_no_alerts_table_root_is_mailed_once_there_is_a_mailer(host):
    host.run("mv /etc/exim4/exim4.conf /root; rm -f /var/mail/*")  # back to Debian's own setup
    try:
        with no_mailer(host):
            begin(host, "", "unheard")
            done = host.run("josh-units install")
            assert "Alerts go nowhere" in done.stdout
            assert "alerts can go nowhere" in done.stderr
            assert "alerts can go nowhere" in host.out("josh-units doctor", check=False)
            fail(host, "unheard")
            one_pass(host)
            assert host.json(f"cat {STATE}/outbox.json")["pending"] == []
        assert "Alerts go to: mail root" in host.out("josh-units install")
        assert host.out("josh-units doctor") == "No problems found."
        one_pass(host)
        mailbox = wait_for(lambda: host.out("grep -h ^Subject: /var/mail/*", check=False))
        assert mailbox.startswith("Subject: [josh-units] unheard on ")
    finally:
        host.run("mv /root/exim4.conf /etc/exim4")


def test_debians_apprise_delivers(host):
    host.write("/etc/josh-units/apprise", f"json://{MOCK}/json\nntfy://{MOCK}/topic\n", 0o600)
    begin(host, 'apprise_file = "apprise"', "chat")
    fail(host, "chat")
    requests = wait_for(lambda: len(found := kept(host, "requests")) == 2 and found)
    assert ["Next: sudo josh-units why chat" in one["body"] for one in requests] == [True, True]


def test_install_says_that_debians_apprise_cannot_reach_teams(host):
    begin(host, HOOK, "teams")
    host.write("/etc/josh-units/teams", "workflows://teams.invalid:443/1/s3cret\n", 0o600)
    host.write(CONFIG_FILE, '[source.a]\ncommand = "true"\n[alerts]\napprise_file = "teams"')
    assert "Apprise 1.2.0 cannot reach Teams" in refusal(host)


def test_root_writes_no_database_that_an_operator_has_linked_to(host):
    begin(host, HOOK, "linked")
    database, other = f"{STATE}/db/state.db", "/srv/other/state.db"
    host.run(f"install -d -m 775 /srv/other; install -m 664 {database} {other}")
    before = host.out(f"sha256sum {other}")
    operator = "setpriv --reuid=nobody --regid=_josh-units --clear-groups"
    host.run(f"{operator} sh -c 'mv {database} {database}.real; ln -s {other} {database}'")
    done = host.run("josh-units pause linked", check=False)
    host.run(f"mv {database}.real {database}")
    assert host.out(f"sha256sum {other}") == before
    assert "is a link" in done.stderr


def test_on_a_full_disk_an_alert_is_sent_once_and_its_recovery_comes(host):
    begin(host, HOOK, "full")
    host.run(f"cp -a {STATE} /root/state; mount -t tmpfs -o size=8M,mode=755 small {STATE}")
    try:
        host.run(f"cp -a /root/state/. {STATE}; rm -r /root/state")
        with service_with(host, "ExecStart=", "ExecStart=/bin/true"):
            fail(host, "full")
            one_pass(host)
        host.run(f"cat /dev/zero > {STATE}/filler", check=False)
        for _ in range(4):
            one_pass(host)
        assert states(host, "units") == ["failed"]
        assert bodies(host, "/beat") == []
        assert host.run("josh-units check", check=False).returncode in (2, 3)
        host.run(f"rm {STATE}/filler")
        one_pass(host)
        host.run("touch /run/full; josh-units run full")
        one_pass(host)
        assert states(host, "units") == states(host, "full") == ["failed", "ok"]
        assert bodies(host, "/beat")
        host.run("test ! -e /run/josh-units/outbox.json")
    finally:
        host.run(f"umount --lazy {STATE}")


def test_a_pass_that_crashes_does_not_loop_and_is_noticed(host):
    def said(verb):
        done = host.run(f"/root/later {verb}", check=False)
        return "no health pass has finished" in done.stdout + done.stderr

    begin(host, HOOK, "unwatched")
    host.write("/root/later", AN_HOUR_AFTER_BOOT, 0o755)
    host.run(f"touch -d '-16 min' {STATE}/installed/host.json")
    assert not said("check")
    host.write("/opt/crash", "#!/bin/sh\necho >> /run/mock/starts; exit 1\n", 0o755)
    with service_with(host, "BindReadOnlyPaths=/opt/crash:/usr/bin/python3"):
        host.run("rm /run/josh-units/health.json; echo > /run/josh-units/health")
        wait_for(lambda: host.show(SERVICE, "ActiveState") == "failed")
        assert [said(verb) for verb in ("check", "status", "doctor")] == [True] * 3
        assert host.out("wc -l < /run/mock/starts") == "1"
    host.run("josh-units install")
    assert not said("check")


def test_fifty_sources_that_fail_together_make_one_mail(host):
    names = [f"many-{number}" for number in range(50)]
    keys = 'after = "first"\ncommand = "until test -e /run/go; do sleep 1; done; false"\n'
    chained = "".join(f"[source.{name}]\n{keys}" for name in names)
    begin(host, MAIL + HOOK + 'sendmail = "/usr/bin/msmtp"\n' + chained, "first")
    host.run("touch /run/first; josh-units run first")
    running = "SELECT id FROM ingestion_runs WHERE status = 'running'"
    wait_for(lambda: len(host.sql(running)) == 50, 240, every=1)
    host.run("touch /run/go")
    wait_for(lambda: len(bodies(host, "/hook")) == 50, 240, every=1)
    one_pass(host)
    [mail] = kept(host, "mails")
    assert message(mail)["Subject"].endswith(": 50 failed")
    assert [name for name in names if f"{name} on " not in message(mail).get_content()] == []


def courier_rests(host):
    wait_for(lambda: host.show(COURIER, "ActiveState") == "inactive")


def notices(host):
    return host.sql("SELECT kind, error FROM ingestion_notices")


def test_a_sandboxed_runs_pings_wait_for_no_job_and_reach_no_job(host):
    def words():
        paths = (one["path"] for one in kept(host, "requests"))
        return [path.partition("?")[0].removeprefix("/s3cret/") for path in paths]

    job = "env; cat /etc/*/url || :; until test -e /run/end; do sleep 0.1; done; exit 3"
    keys = f'mail_root = false\n[source.pinged]\ncommand = "{job}"\nping_url_file = "url"'
    begin(host, keys)
    assert "/etc/josh-units/url: No such file" in host.out("josh-units doctor", check=False)
    host.write("/etc/josh-units/url", f"http://{MOCK}/s3cret\n")
    assert "only its owner can read it" in host.run("josh-units install").stderr
    host.run("josh-units run pinged --detach")
    wait_for(lambda: words() == ["start"])
    host.run("touch /run/end")
    wait_for(lambda: words() == ["start", "3"])
    host.run("rm /run/end; josh-units run pinged --detach")
    wait_for(lambda: len(words()) == 3)
    host.run("systemctl kill --signal=KILL 'josh-pinged@*'", check=False)
    wait_for(lambda: words()[2:] == ["start", "fail"])
    courier_rests(host)
    with frozen_mocks(host):
        host.run("touch /run/end")
        fail(host, "pinged")
        assert [one["kind"] for one in notices(host)] == ["start", "end"]
    wait_for(lambda: one_pass(host) or not notices(host))
    assert words()[-1] == "3"
    assert "s3cret" not in host.journal()
    assert host.out(f"grep -rl s3cret {STATE} /etc/systemd/system", check=False) == ""


@contextmanager
def frozen_mocks(host):
    host.run("systemctl kill --signal=STOP mocks")
    try:
        yield
    finally:
        host.run("systemctl kill --signal=CONT mocks")


def test_alert_test_has_the_variables_of_the_health_pass_and_not_the_callers(host):
    def paths(variables=""):
        host.run(f"rm -f /run/mock/requests; {variables} josh-units alert-test")
        return [one["path"] for one in kept(host, "requests")]

    # The mock is its own proxy, and a request to a proxy holds the whole URL.
    proxy, by_proxy = f"http_proxy=http://{MOCK}", [f"http://{MOCK}/hook", f"http://{MOCK}/beat"]
    begin(host, HOOK, "proxied")
    assert paths(proxy) == ["/hook", "/beat"]
    host.write("/etc/our proxy", proxy)
    for setting in (f'Environment="A=b c" {proxy}', "EnvironmentFile=/etc/our proxy"):
        with service_with(host, setting):
            assert paths() == by_proxy
    host.run(f"systemctl set-environment {proxy}")
    try:
        assert paths() == by_proxy
    finally:
        host.run("systemctl unset-environment http_proxy")


def test_exim_brings_a_cron_jobs_output_to_its_user(host):
    keys = 'preset = "cron"\nuser = "reader"\ncommand = "echo the report"\nmail_output = true'
    host.run("useradd --create-home reader; mv /etc/exim4/exim4.conf /root")
    try:
        with no_mailer(host):
            begin(host, f"mail_root = false\n[source.report]\n{keys}")
            assert "the mail_output of report needs" in host.run("josh-units install").stderr
        host.run("josh-units run report")
        wait_for(lambda: "\nthe report" in host.out("cat /var/mail/reader", check=False))
    finally:
        host.run("mv /root/exim4.conf /etc/exim4")


def test_output_outlasts_a_relay_that_is_down_and_a_power_cut(host):
    keys = 'command = "echo the figures"\nmail_output = true'
    begin(host, f'{MAIL}sendmail = "/usr/bin/msmtp"\n[source.figures]\n{keys}')
    host.run("systemctl stop mocks; josh-units run figures")
    wait_for(lambda: notices(host)[0]["error"])
    host.cut_power()
    host.boot()
    host.run("systemctl stop exim4")
    start_mocks(host)
    wait_for(lambda: one_pass(host) or not notices(host))
    one_pass(host)
    courier_rests(host)
    [mail] = map(message, kept(host, "mails"))
    assert (mail["To"], mail.get_content().strip()) == ("ops@example.org", "the figures")
