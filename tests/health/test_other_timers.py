"""Runs are made from systemd's entries as it really writes them, and any timer gets its state."""

import pytest

from josh_units.health.snapshot import HostClock
from josh_units.health.timers import row_of
from josh_units.host import journalctl, other_timers
from josh_units.host.other_timers import LastRuns, timer_from
from josh_units.host.scope import SYSTEM
from josh_units.model.timers import Timer, UnitRun
from josh_units.rules.unit_runs import CUT_OFF, STOPPED, Entry, Message, runs_from

NOW = 1_800_000_000
WORDS = {
    "starting": (Message.STARTING, {}),
    "started": (Message.START_DONE, {"text": "Started a job that skipped nothing."}),
    "finished": (Message.START_DONE, {"text": "Finished a job that skipped nothing."}),
    "well": (Message.SUCCEEDED, {}),
    "exit-3": (Message.PROCESS_EXITED, {"exit_code": 3}),
    "exit-203": (Message.PROCESS_EXITED, {"exit_code": 203}),
    "term": (Message.PROCESS_EXITED, {"exit_code": -15}),
    "not-started": (Message.START_FAILED, {"result": "failed"}),
    "dependency": (Message.START_FAILED, {"result": "dependency"}),
    "stopping": (Message.STOPPING, {}),
    "stopped": (Message.STOPPED, {}),
    "exec-condition": (Message.SKIPPED, {"result": "exec-condition"}),
    "checked": (Message.START_DONE, {"text": "Condition check resulted in a being skipped."}),
    "unmet-252": (
        Message.START_DONE,
        {"text": "a was skipped because of an unmet condition check (ConditionACPower=true)."},
    ),
    "unmet-257": (
        Message.START_DONE,
        {"text": "a skipped, unmet condition check ConditionPathExists=/\033[2J"},
    ),
}


def entries(story):
    """One a second. `+` begins another invocation, `|` another boot; other words are results."""
    found, invocation, boot = [], 0, 0
    for word in story.split():
        if word in "+|":
            invocation, boot = invocation + 1, boot + (word == "|")
        else:
            message, more = WORDS.get(word, (Message.FAILED, {"result": word}))
            found.append(Entry("a", message, len(found), str(boot), f"id{invocation}", **more))
    return found, str(boot)


STORIES = {
    "starting well finished": [("success", None, 1)],
    "started well": [("success", None, 1)],
    "starting started well": [("success", None, 2)],
    "starting started": [("running", None, None)],
    "starting exit-3 exit-code not-started": [("failed", "exit status 3", 2)],
    "starting exit-3 term exit-code": [("failed", "exit status 3", 3)],
    "started exit-203 exit-code": [
        ("failed", "exit status 203: its program could not be executed", 2)
    ],
    "starting term signal not-started": [("failed", "killed by SIGTERM", 2)],
    "starting term timeout": [("timeout", "it ran into the time limit of its unit", 2)],
    "starting term signal stopped": [("interrupted", STOPPED, 2)],
    "started stopping well stopped": [("interrupted", STOPPED, 1)],
    "starting finished stopping well stopped": [("success", None, 1)],  # RemainAfterExit=yes
    "starting |": [("interrupted", CUT_OFF, None)],
    "starting | starting well": [("interrupted", CUT_OFF, None), ("success", None, 1)],
    "exit-3 exit-code": [("failed", "exit status 3", None)],  # LogLevelMax=, or a rotation
    "starting exec-condition checked": [("skipped", "ExecCondition=", 1)],
    "starting finished unmet-252": [
        ("success", None, 1),
        ("skipped", "ConditionACPower=true", None),
    ],
    "unmet-257 unmet-257": [("skipped", "ConditionPathExists=/\\x1b[2J", None)] * 2,
    "starting well dependency": [
        ("success", None, 1),
        ("failed", "a unit that it requires failed", None),
    ],
    "started well start-limit-hit not-started": [
        ("success", None, 1),
        ("failed", "it was started too often, so systemd refused", None),
    ],
}


@pytest.mark.parametrize("story", STORIES)
def test_entries_become_runs(story):
    runs = runs_from(*entries(story))
    assert [(run.status, run.error, run.duration) for run in runs] == STORIES[story]


@pytest.mark.parametrize("story", [story for story in STORIES if "signal stopped" not in story])
def test_runs_are_the_same_wherever_one_reading_ends(story):
    told, boot = entries(story)
    for cut in range(len(told)):
        first = runs_from(told[:cut], None)
        ended = {run.invocation_id: run for run in first if run.status != "running"}
        still_open = [run for run in first if run.status == "running"]
        for run in runs_from(told[cut:], boot, still_open):
            ended.setdefault(run.invocation_id, run)
        assert list(ended.values()) == runs_from(told, boot)


@pytest.mark.parametrize(
    ("story", "of_system", "of_user"),
    [("started + started", "unknown", "success"), ("started |", "interrupted", "unknown")],
)
def test_a_users_manager_does_not_log_a_good_end(story, of_system, of_user):
    assert runs_from(*entries(story))[0].status == of_system
    assert runs_from(*entries(story), logs_success=False)[0].status == of_user


def ran(status, ago=100, **more):
    end = None if status == "running" else NOW - ago + 5
    return UnitRun("a.service", f"id{ago}", NOW - ago, end, status, **more)


ARMED = Timer("a.timer", "a.service", file_state="enabled", active_state="active")._replace(
    sub_state="waiting", next_at=NOW + 60, triggers=frozenset({"OnCalendar"})
)
OFF = {"active_state": "inactive", "sub_state": "dead", "next_at": None}
ELAPSED = {"sub_state": "elapsed", "next_at": None}
BUSY = {"sub_state": "running", "service_active_state": "activating", "last_run": ran("running", 9)}
GOOD, BAD = ran("success"), ran("failed", error="exit status 3")
SKIPS = [ran("skipped", ago, error="ConditionACPower=true") for ago in (30, 20, 10)]


@pytest.mark.parametrize(
    ("changes", "logged", "state", "reason"),
    [
        ({}, [], "new", "No run is known: the journal goes back to"),
        ({"last_run": GOOD}, [], "ok", ""),
        ({}, [BAD], "failed", "Exit status 3"),
        ({"last_run": GOOD}, [BAD], "failed", "Exit status 3"),  # after reset-failed
        ({"last_run": ran("success", 50)}, [BAD], "ok", ""),  # LogLevelMax=
        ({"last_trigger_at": NOW - 50}, [BAD], "new", "The journal cannot tell"),
        ({"last_trigger_at": NOW - 100}, [BAD], "failed", "Exit status 3"),
        ({}, [ran("running")], "new", "The journal cannot tell"),
        (BUSY, [GOOD], "running", "Running for 9s"),
        (BUSY, [BAD], "failed", "Exit status 3; running for 9s"),
        ({"sub_state": "running", "last_trigger_at": NOW}, [GOOD], "running", "It has fired"),
        ({}, [GOOD, *SKIPS[:2]], "ok", "ConditionACPower=true skipped its last 2 starts"),
        ({}, [GOOD, *SKIPS], "blocked", "ConditionACPower=true skipped its last 3 starts"),
        ({"refusal": ran("skipped")}, [], "blocked", "A condition skipped its last start; no run"),
        ({}, [BAD, *SKIPS], "failed", "Exit status 3; Condition"),
        ({"next_at": NOW - 400}, [GOOD], "late", "It was due at"),
        ({"next_at": NOW - 400, "accuracy": 3600}, [GOOD], "ok", ""),
        (OFF, [BAD], "misconfigured", "It is enabled, but not armed; last run: exit status 3"),
        (OFF | {"file_state": "static", "is_wanted": True}, [], "misconfigured", "It is enabled"),
        (OFF | {"file_state": "disabled"}, [BAD], "paused", "It is not enabled or armed"),
        (OFF | {"load_state": "masked", "active_state": "failed"}, [], "paused", "It is masked"),
        (OFF | {"load_state": "bad-setting"}, [], "misconfigured", "It has a unit file that"),
        (OFF | {"unmet_at": NOW}, [], "blocked", "It is not armed: a condition"),
        ({"file_state": "disabled"}, [GOOD], "ok", "It is not enabled, so a reboot"),
        ({"service_load_state": "not-found"}, [], "misconfigured", "It can never fire: a.service"),
        ({"remains_after_exit": True}, [GOOD], "misconfigured", "It can never fire again: a.ser"),
        (ELAPSED, [GOOD], "misconfigured", "It can never fire again: it has no time"),
        (ELAPSED | {"triggers": {"OnUnitActiveSec"}}, [], "misconfigured", "It can never fire: it"),
        (ELAPSED | {"triggers": {"OnBootSec"}}, [GOOD], "ok", "It fires once after each boot"),
    ],
)
def test_the_state_of_a_timer(changes, logged, state, reason):
    row = row_of(ARMED._replace(**changes), LastRuns({"a.service": logged}, 0), HostClock(NOW))
    assert (row.state, row.reason[: len(reason) or None]) == (state, reason)


def test_properties_are_read_as_systemctl_prints_them():
    shown = {"Id": "a.timer", "LoadState": "loaded", "ActiveState": "active", "SubState": "waiting"}
    shown |= {"AccuracyUSec": "100ms", "RandomizedDelayUSec": "1h 1min 30s", "Description": "\033"}
    shown["TimersMonotonic"] = "{ OnBootUSec=1h ; next_elapse=5h }{ OnUnitActiveUSec=1d ; next"
    timer = timer_from(shown, {}, {"next": NOW * 10**6, "last": 0})
    assert (timer.accuracy, timer.random_delay, timer.description) == (0.1, 3690, "\\x1b")
    assert (timer.next_at, timer.last_trigger_at) == (NOW, None)
    assert timer.triggers == {"OnBootSec", "OnUnitActiveSec"}


def test_the_journal_is_read_a_bounded_number_of_times_and_what_lies_beyond_is_named(monkeypatch):
    asked = []

    def endless_journal(arguments, fields, most):
        """The first service that is asked for fills each reading."""
        unit = next((word[5:] for word in arguments if word.startswith("UNIT=")), "")
        asked.append(most)
        row = {"UNIT": unit, "MESSAGE_ID": Message.SUCCEEDED, "_BOOT_ID": "b"}
        return [row | {"__CURSOR": f"{unit}{n}", "__REALTIME_TIMESTAMP": "1"} for n in range(most)]

    monkeypatch.setattr(journalctl, "fields_of", endless_journal)
    monkeypatch.setattr(other_timers, "MOST_ENTRIES", 20)
    found = other_timers.read_last_runs(SYSTEM, list("abcdefghij"))
    assert (sorted(found.runs), found.unread) == (list("abcdefgh"), {"i", "j"})
    assert asked == [1, 1, *[20] * 8]


def test_there_are_no_timers_to_list_under_root(site):
    assert "Leave out --root" in site.cli("timers", code=1).stderr
