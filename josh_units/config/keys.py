"""Every key of the configuration, for the loader and for the JSON Schema."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from josh_units.config import kinds as v
from josh_units.config.kinds import LISTEN
from josh_units.config.presets import PRESETS
from josh_units.errors import BadInput
from josh_units.host.env_file import SYNTAXES
from josh_units.model.source import MODES, ON_UNUSUAL
from josh_units.schedule.parse import DIALECTS
from josh_units.text.wording import did_you_mean, quoted

MAX_SOURCES = 10_000
_ITEM = r"\{item\}"


@dataclass(frozen=True)
class Key:
    """A key's kind of value, and its meaning for the manual."""

    kind: v.Kind
    meaning: str


SOURCE = {
    "schedule": Key(v.SCHEDULES, "When it fires: cron's fields, @daily, @reboot, or a list."),
    "every": Key(v.DURATION, "In place of schedule: an interval of whole minutes, on a UTC grid."),
    "timezone": Key(v.ZONE, "The zone of the schedule. Default: the host's."),
    "dialect": Key(v.one_of(DIALECTS), "Whose reading of the day fields applies. Default: cron."),
    "mode": Key(v.one_of(MODES), "Default: scheduled (a schedule), on-demand (after) or manual."),
    "command": Key(v.COMMAND, "What runs. A list is an argv; a string is a bash script."),
    "class": Key(v.IMPORT_PATH, "In place of command: a Python class, as module:Class."),
    "python": Key(v.PROGRAM, "The interpreter that imports the class."),
    "timer": Key(v.TIMER, "In place of command: a timer of the host, whose runs are only watched."),
    "for_each": Key(v.ITEMS, "One source for each item, which {item} in its name stands for."),
    "preset": Key(v.one_of(PRESETS), "cron: what cron gives a job. It wins over [defaults]."),
    "randomized_delay": Key(v.DURATION, "The most that a fire is put off. Default: 30s at most."),
    "grace": Key(v.DURATION, "How late a tick may still run, after its delay. Default: 5m."),
    "catch_up": Key(v.FLAG, "Run the latest missed tick once, however old."),
    "startup_delay": Key(v.DURATION, "The wait before a missed tick is run. Default: 30s."),
    "timeout": Key(v.LIMIT, "When an incremental run is ended. Default: 6h."),
    "max_overrun": Key(v.LIMIT, "Late once a run has held a start back so long. Default: 1h."),
    "wait_for_children": Key(v.CHILDREN_WAIT, "How long children may outlive the job: next-tick."),
    "pipefail": Key(v.FLAG, "false: only the last part of a pipe counts. true: every status does."),
    "ok_exit_codes": Key(v.EXIT_CODES, "Further exit codes that are a success."),
    "min_records": Key(v.RECORD_COUNT, "An incremental run fails if it has loaded fewer."),
    "max_failed_items": Key(v.FAILED_ITEMS, "How many failed references of a class are kept."),
    "expect_records_every": Key(v.LIMIT, "It is late with no record loaded for this long."),
    "unusual": Key(v.one_of(ON_UNUSUAL), "What a run far from the usual leads to. Default: warn."),
    "ready_by": Key(v.DEADLINES, "It is late unless up to date by then: 07:00, or cron's fields."),
    "retry": Key(v.RETRY, "The pauses before further attempts of a run that fails."),
    "retry_exit_codes": Key(v.EXIT_CODES, "Retry only these exit codes. Default: any failure."),
    "after": Key(v.LINKS, "Run when these sources, or a pattern's, have new data."),
    "after_empty": Key(v.FLAG, "Run after them even if they have loaded 0 records."),
    "watch": Key(v.list_of(v.PATH), "Run when a file that matches is new or has changed."),
    "settle": Key(v.DURATION, "How long such a file must stay as it is. Default: 30s."),
    "pool": Key(v.POOL, "Share the slots of [pool.NAME], or one slot if it has no such table."),
    "blackout": Key(v.BLACKOUT, "Cron texts, dates and ranges in which nothing starts by itself."),
    "only_if": Key(v.CONDITION, "A command that is asked first. Exit 1 skips the run."),
    "max_held_back": Key(v.LIMIT, "Late once only_if has said no for so long. Default: 7d."),
    "shared": Key(v.FLAG, "In a cluster: any host that declares it may run it."),
    "renamed_from": Key(v.NAME, "Take over that name's history, state, pause and folder."),
    "depends_on": Key(v.LINKS, "Sources, or patterns, whose incremental runs it waits for."),
    "needs_success_within": Key(v.LIMIT, "Blocked unless all its inputs succeeded so lately."),
    "expect_every": Key(v.LIMIT, "Late with no trigger, chained run or new file for so long."),
    "alert_after_failures": Key(v.COUNT, "Failures in a row before an alert. Default: 1."),
    "max_pause": Key(v.LIMIT, "A longer pause is unhealthy. Default: 7d."),
    "mail_to": Key(v.list_of(v.ADDRESS), "Further addresses for this source's alerts."),
    "mail_output": Key(v.FLAG, "Mail a run's output when there is some, as cron does."),
    "ping_url_file": Key(v.PATH, "A file with the URL of a Healthchecks check for its runs."),
    "user": Key(v.USER, "Whom it runs as. Default: _josh-units."),
    "working_directory": Key(v.JOBS_PATH, "Where it runs. Default: /var/lib/josh-units/work/NAME."),
    "environment": Key(v.ENVIRONMENT, "Variables for the job."),
    "env_file": Key(v.ENV_FILE, "A file of NAME=value lines, which root alone need read."),
    "env_syntax": Key(v.one_of(SYNTAXES), "Read env_file exactly as systemd or dotenv does."),
    "stdin": Key(v.TEXT, "Text for the job's standard input."),
    "sandbox": Key(v.FLAG, "Whether the service is hardened. Default: true."),
    "writable": Key(v.list_of(v.JOBS_PATH), "Further paths that the sandbox may write."),
    "description": Key(v.LINE, "Shown by systemctl."),
    "service": Key(v.SERVICE, "Further [Service] settings, in systemd's own syntax."),
}
# All that a source with `timer` takes. The other keys would need our runner.
OF_A_WATCHED_TIMER = (
    *("timer", "for_each", "renamed_from", "description", "timezone", "dialect", "grace"),
    *("max_overrun", "max_held_back", "unusual", "ready_by", "alert_after_failures", "mail_to"),
)
_OF_ONE_SOURCE = ("class", "timer", "for_each", "renamed_from", "ping_url_file")
DEFAULTS = {
    name: key
    for name, key in SOURCE.items()
    if name not in ("schedule", "every", "command", "after", "watch", *_OF_ONE_SOURCE)
}
DISCOVER = {
    "target": Key(v.IMPORT_PATH, "The function that gives the sources, as module:function."),
    "discovery_timeout": Key(v.LIMIT, "How long that function may take. Default: 30s."),
    **{name: key for name, key in SOURCE.items() if name not in _OF_ONE_SOURCE},
}

POOL = {"slots": Key(v.SLOTS, "How many of its sources may run at once. Default: 1.")}

# The tables of which there is one, whichever files hold its keys.
TABLES = {
    "defaults": DEFAULTS,
    "paths": {
        "database": Key(v.PATH, "Default: /var/lib/josh-units/db/state.db."),
        "lock_dir": Key(v.PATH, "Default: /var/lib/josh-units/locks."),
    },
    "cluster": {
        "database_url_file": Key(v.PATH, "A file with the URL of the PostgreSQL database."),
        "host_name": Key(v.HOST_NAME, "This host's name in the cluster. Default: its hostname."),
    },
    "alerts": {
        "command": Key(v.COMMAND, "Run as root for each event, with it as JSON on stdin."),
        "webhook_url": Key(v.URL, "Gets each event as a JSON POST."),
        "webhook_url_file": Key(v.PATH, "A file that holds the webhook's URL."),
        "heartbeat_url": Key(v.URL, "Gets a ping from each health pass."),
        "heartbeat_url_file": Key(v.PATH, "A file that holds the heartbeat's URL."),
        "apprise_file": Key(v.PATH, "A file of Apprise URLs, for ntfy, Discord, Teams and others."),
        "remind_every": Key(v.LIMIT, "Remind by mail and Apprise of what is broken. Default: 24h."),
        "mail_to": Key(v.list_of(v.ADDRESS), "Addresses that get each event."),
        "mail_root": Key(v.FLAG, "With no channel set, mail root as cron does. Default: true."),
        "mail_from": Key(v.ADDRESS, "The sender. Default: sendmail's."),
        "sendmail": Key(v.PROGRAM, "Default: /usr/sbin/sendmail."),
        "timeout": Key(v.DURATION, "How long one delivery may take. Default: 30s."),
    },
    "metrics": {
        "textfile": Key(v.PATH, "A .prom file that each health pass writes for node_exporter."),
    },
    "history": {
        "retention": Key(v.LIMIT, "Older runs and skips are pruned. Default: 400d."),
    },
    "web": {
        "listen": Key(LISTEN, "Serve the page and the API here, such as 127.0.0.1:8787."),
        "dashboard_file": Key(v.PATH, "An HTML file that each health pass writes."),
        "dashboard_details": Key(v.FLAG, "Also publish commands, errors and names of people."),
    },
}

# Other tools' words for the same thing, which no likeness of spelling would find.
_KNOWN_AS = {
    "cron": "schedule",
    "retries": "retry",
    "size": "slots",
    "concurrency": "slots",
    "interval": "every",
    "tz": "timezone",
    "cmd": "command",
    "env": "environment",
    "cwd": "working_directory",
    "jitter": "randomized_delay",
    "schedule_mode": "mode",
    "enabled": "mode",
    "schedules": "schedule",
    "condition": "only_if",
    "precondition": "only_if",
    "ping_url": "ping_url_file",
    "persistent": "catch_up",
    "deadline": "ready_by",
    "matrix": "for_each",
    "items": "for_each",
    "with_items": "for_each",
    "sla": "ready_by",
    "misfire_grace_time": "grace",
}


def read_table(
    table: object, keys: Mapping[str, Key], base: Path, place: str, mistakes: list[BadInput]
) -> dict[str, Any]:
    """Check a table's values. A bad one is added to `mistakes` and returned as `INVALID`."""
    if not isinstance(table, dict):
        mistakes.append(BadInput(f"{place}: it must be a table", "Give it a [heading] and keys."))
        return {}
    settings = {}
    for name, value in table.items():
        if name not in keys:
            mistakes.append(unknown_key(name, value, keys).within(place))
            continue
        try:
            settings[name] = keys[name].kind.read(value, base)
        except BadInput as error:
            mistakes.append(error.within(f"{place}: {name}"))
            settings[name] = INVALID
    return settings


# Stands for a value that was given but refused, so that its absence is not reported as well.
INVALID: Any = object()


def unknown_key(name: str, value: object, keys: Mapping[str, Key]) -> BadInput:
    """Return the error for an unknown key, with a hint at the intended one."""
    if name in SOURCE and keys is DEFAULTS:
        return BadInput(f"{name} cannot have a default", "Put it in each [source.NAME].")
    if re.fullmatch("on_?(fail|error|success).*|notif.*|alerts?", name.lower()):
        hint = "Failures go to [alerts] and to mail_to. What should follow a success needs after."
        return BadInput(f"unknown key {quoted(name)}", hint)
    otherwise = "See josh-units.toml(5) for the keys."
    if isinstance(value, dict) and keys is SOURCE:
        otherwise = 'A name with a dot needs quotes, as in [source."a.b"].'
    hint = did_you_mean(_KNOWN_AS.get(name.lower(), name), keys, otherwise)
    return BadInput(f"unknown key {quoted(name)}", hint)


def json_schema() -> dict[str, Any]:
    """Return the configuration's JSON Schema, which gives editors completion."""
    source = _allowing_item(_table(SOURCE))
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "josh-units configuration",
        "type": "object",
        "additionalProperties": False,
        "properties": {
            "source": {
                "type": "object",
                "propertyNames": _allowing_item(v.NAME.schema),
                "patternProperties": {_ITEM: {**source, "required": ["for_each"]}},
                "additionalProperties": {**source, "not": {"required": ["for_each"]}},
            },
            "pool": {"type": "object", "additionalProperties": _table(POOL)},
            "discover": {
                "type": "array",
                "items": {**_table(DISCOVER), "required": ["target"]},
            },
            **{name: _table(table) for name, table in TABLES.items()},
        },
    }


def _table(table: Mapping[str, Key]) -> dict[str, Any]:
    return {
        "type": "object",
        "additionalProperties": False,
        "properties": {
            name: {"description": key.meaning, **key.kind.schema} for name, key in table.items()
        },
    }


def _allowing_item(schema: Any) -> Any:
    """Return the schema with each pattern widened to text that has an item still to fill in."""
    if isinstance(schema, list):
        return list(map(_allowing_item, schema))
    if not isinstance(schema, dict):
        return schema
    return {
        key: f"{inner}|{_ITEM}" if key == "pattern" else _allowing_item(inner)
        for key, inner in schema.items()
    }
