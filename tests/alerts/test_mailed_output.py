"""`mail_output`: who gets a run's output, how much of it, and how often."""

import pwd

import pytest

from josh_units.alerts import channels, notices
from josh_units.host.scope import SYSTEM, UserScope
from josh_units.host.settings import Alerts
from josh_units.model.source import Source
from tests.alerts.helpers import install
from tests.health.helpers import DAY, HOUR

pytestmark = [pytest.mark.both_engines, pytest.mark.slow]


def mailed(site, mailer, command="echo report", keys='mail_to = "own"'):
    source = f"[source.a]\nmail_output = true\ncommand = '{command}'\n{keys}\n"
    install(site, mailer.program, source)


def outputs(mailer):
    return [mail for mail in mailer.mails() if " output of " in mail["Subject"]]


@pytest.mark.parametrize(
    ("command", "ending", "text"),
    [
        ("echo one; echo . ; echo twö >&2", "run 1", "one\n.\ntwö\n"),
        ("echo half; exit 3", "run 1, which failed", "half\n"),
        (r'printf "\033[1mbold\033[0m \377\0"', "run 1", "bold \ufffd\ufffd\n"),
        ("echo key $API_KEY", "run 1", "key ${API_KEY}\n"),
    ],
)
def test_output_is_mailed_once_even_in_a_mute(site, mailer, one_pass, command, ending, text):
    site.write("env", "API_KEY=s3cret-s3cret\n").chmod(0o600)
    mailed(site, mailer, command, 'mail_to = "own"\nenv_file = "env"')
    site.cli("mute", "a")
    site.cli("run", "a", code=None)
    one_pass()
    one_pass()
    [mail] = mailer.mails()
    assert (mail["To"], mail.get_content()) == ("own", text)
    assert mail["Subject"].endswith(ending)


def test_silence_is_not_mailed(site, mailer, one_pass):
    mailed(site, mailer, "true")
    site.cli("run", "a")
    one_pass()
    assert mailer.mails() == []


@pytest.mark.parametrize("excess", [0, 1, 2_000_000])
def test_long_output_keeps_both_ends_and_says_where_it_was_cut(site, mailer, one_pass, excess):
    mailed(site, mailer, f"echo first; head -c {999_989 + excess} /dev/zero | tr -c x x; echo last")
    site.cli("run", "a")
    one_pass()
    [mail] = mailer.mails()
    note = f"\n[Cut here: josh-units left out {excess:,} byte{'s' * (excess > 1)}.]\n"
    halves = ["first\n" + "x" * 499_994, "x" * 499_995 + "last\n"]
    is_as_expected = mail.get_content() == (note if excess else "").join(halves)
    assert is_as_expected  # since a diff of so much would take minutes


@pytest.mark.parametrize(
    ("user", "keys", "shared", "readers"),
    [
        (None, {"mail_to": ("own",), "preset": "cron", "user": "ann"}, ("ops",), ["own"]),
        (None, {"preset": "cron", "user": "ann"}, ("ops",), ["ann"]),
        (None, {"preset": "cron"}, ("ops",), ["ops"]),
        (None, {"user": "ann"}, ("ops",), ["ops"]),
        (None, {"user": "ann"}, (), ["root"]),
        ("bob", {}, (), ["bob"]),
        ("bob", {"preset": "cron"}, ("ops",), ["bob"]),
    ],
)
def test_who_gets_it(user, keys, shared, readers):
    account = pwd.struct_passwd((user, "x", 1234, 1234, "", "/nonexistent", "/bin/sh"))
    scope, alerts = UserScope(account) if user else SYSTEM, Alerts(mail_to=shared)
    assert channels.output_recipients(scope, alerts, Source("a", **keys)) == readers


def test_it_waits_for_the_mailer_in_order(site, mailer, one_pass):
    mailed(site, mailer)
    mailer.exit_with(75)
    for _ in range(2):
        site.cli("run", "a")
        one_pass(DAY)
    assert "the output of a is not mailed" in site.cli("doctor", code=1).stdout
    mailer.exit_with(0)
    one_pass()
    one_pass()
    assert [mail["Subject"][-5:] for mail in outputs(mailer)] == ["run 1", "run 2"]
    site.cli("doctor")


def test_an_address_that_fails_makes_no_other_repeat_and_is_given_up(site, mailer, one_pass):
    mailed(site, mailer, keys='mail_to = ["nobody", "own"]')
    site.cli("run", "a")
    for _ in range(3):
        one_pass(2 * HOUR)
    assert "Gave up on 1 mail of the output of a" in one_pass(8 * DAY)
    assert [mail["To"] for mail in outputs(mailer)] == ["own"]
    assert site.sql("SELECT * FROM ingestion_notices") == []


def test_what_waits_is_bounded(site, mailer, one_pass, monkeypatch):
    monkeypatch.setattr(notices, "_MAX_MAIL_CHARACTERS", 2500)
    mailed(site, mailer)
    for _ in range(3):
        site.cli("run", "a")
    one_pass()
    assert [mail["Subject"][-5:] for mail in outputs(mailer)] == ["run 2", "run 3"]


@pytest.mark.sqlite
def test_nothing_is_sent_while_its_delivery_could_not_be_noted(site, mailer, one_pass):
    mailed(site, mailer)
    site.cli("run", "a")
    site.sql("""CREATE TRIGGER full BEFORE UPDATE ON ingestion_notices
                BEGIN SELECT raise(ABORT, 'full'); END""")
    one_pass()
    site.sql("DROP TRIGGER full")
    one_pass()
    assert len(outputs(mailer)) == 1
