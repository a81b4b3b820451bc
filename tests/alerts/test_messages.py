"""An alert says enough, and not too much."""

import pytest

from josh_units.alerts.events import Event, chat_body, headline
from tests.alerts.helpers import install, source
from tests.health.helpers import DAY, HOUR, add_run, add_skip, ago, change

pytestmark = pytest.mark.both_engines


def test_an_alert_says_what_happened_and_what_to_type(site, web, mailer, one_pass):
    install(site, web.hook + mailer.to_ops)
    add_run(site, "a", age=DAY)
    output = "".join(f"line {number}\n" for number in range(100))
    add_run(site, "a", "failed", error="exited with status 3", output=output)
    one_pass()
    [event], [mail], success = web.events(), mailer.mails(), site.runs("a")[0]
    assert (event["run_id"], event["next_command"]) == (2, "sudo josh-units why a")
    assert event["last_success_at"] in (success["started_at"], success["finished_at"])
    assert event["output"].splitlines() == output.splitlines()[-10:]
    parts = ["a on ", "status 3", "Run: 2", event["last_success_at"], "line 99", "units why a"]
    for text in (event["text"], mail.get_content()):
        assert [part for part in parts if part not in text] == []


def test_a_test_alert_says_so_in_its_subject(site, mailer):
    install(site, mailer.to_ops)
    site.cli("alert-test")
    [mail] = mailer.mails()
    assert "a test alert from josh-units on " in mail["Subject"]


def test_a_blocked_source_names_its_dependency(site, web, one_pass):
    keys = 'depends_on = ["a", "b"]\nneeds_success_within = "1h"'
    install(site, web.hook, source("a"), source("b"), source("c", keys))
    add_run(site, "a", age=60)
    change(site, "c", next_due_at=ago(30))
    add_skip(site, "c", "blocked", 20)
    one_pass()
    [event] = web.events()
    assert (event["state"], event["blocked_by"]) == ("blocked", ["b"])
    assert event["text"].endswith("Next: sudo josh-units why b")


def test_output_in_text_pings_nobody(site, web, one_pass):
    install(site, web.hook)
    said = "<!channel> <@U1> @here & me@example.org"
    add_run(site, "a", "failed", error=said, output=said)
    one_pass()
    [event] = web.events()
    assert event["text"].count("&lt;!channel&gt; &lt;@\u200bU1&gt; @\u200bhere &amp; me@ex") == 2
    assert event["error"] == event["output"] == said


def test_people_get_one_message_and_programs_single_events(site, web, mailer, one_pass):
    names = [f"s{number}" for number in range(50)]
    install(site, web.hook + mailer.to_ops, *map(source, names))
    for name in names:
        add_run(site, name, "failed")
    one_pass()
    [mail] = mailer.mails()
    assert mail["Subject"].endswith(": 50 failed")
    assert [name for name in names if f"{name} on " not in mail.get_content()] == []
    assert sorted(web.states()) == sorted((name, "failed") for name in names)


def test_only_people_are_reminded_and_only_of_what_stays_broken(site, web, mailer, one_pass):
    site.write("urls", f"json://{web.address}/chat")
    others = f'apprise_file = "urls"\ncommand = "cat >> {site.folder}/events"\n'
    install(site, web.hook + mailer.to_ops + others + 'remind_every = "2h"')
    add_run(site, "a", "failed")
    add_run(site, "b", "failed")
    for hours, mails in [(0, 1), (1, 1), (1, 2), (1, 2), (1, 3)]:
        one_pass(hours * HOUR)
        assert len(mailer.mails()) == len(web.bodies("/chat")) == mails
    assert mailer.subjects()[-1].endswith(": 2 still failing")
    assert len(web.events()) == len((site.folder / "events").read_text().splitlines()) == 2
    add_run(site, "a")
    add_run(site, "b")
    one_pass()
    one_pass(DAY)
    assert [subject.split(": ")[-1] for subject in mailer.subjects()[3:]] == ["2 ok"]


def test_reminders_can_be_turned_off(site, mailer, one_pass):
    install(site, mailer.to_ops + 'remind_every = "none"')
    add_run(site, "a", "failed")
    one_pass()
    one_pass(3 * DAY)
    assert len(mailer.mails()) == 1


def test_a_shortened_alert_with_no_command_names_none():
    event = Event("a", "paused", "failed", "Paused " * 50, "2027-01-15T12:00:00.000Z")
    assert "Next" not in chat_body([event], 160)


@pytest.mark.parametrize(
    ("state", "more", "said"),
    [
        ("failed", {}, "a on vm has failed"),
        ("failed", {"kind": "reminder"}, "a on vm is still failing"),
        ("failed", {"missed_at": "x"}, "a on vm has failed, and missed its deadline"),
        ("failed", {"missed_at": "x", "kind": "deadline"}, "a on vm has missed its deadline"),
        ("late", {}, "a on vm is late"),
        ("paused-too-long", {}, "a on vm has been paused for too long"),
        ("ok", {"warning": "x"}, "a on vm is OK again, with a warning"),
        ("ok", {"kind": "warning"}, "a on vm has a warning"),
        ("ok", {"kind": "warning", "ready_by_at": "x"}, "a on vm will miss its deadline"),
        ("failed", {"source": "host:b"}, "the host b has gone silent"),
    ],
)
def test_a_headline_is_a_sentence(state, more, said):
    fields = {"source": "a", "state": state, "previous_state": "ok", "reason": "", "at": ""}
    assert headline(Event(**fields | more, host="vm")) == said
