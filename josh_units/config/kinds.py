"""The kinds of value that a key can have: how each is read, and its JSON Schema."""

import ipaddress
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date, time
from pathlib import Path
from typing import Any

from josh_units.config import values
from josh_units.config.values import (
    ITEM_PATTERN,
    argument,
    choice,
    duration,
    limit,
    name_or_pattern,
    normalize_keyword,
    one_line,
    path,
    pool_name,
    source_name,
    text,
    url,
)
from josh_units.errors import BadInput
from josh_units.host.service_table import objection
from josh_units.model.paths import NAME_PATTERN
from josh_units.model.patterns import PATTERN
from josh_units.model.source import TIMER_PATTERN
from josh_units.schedule.zone_names import find_zone
from josh_units.shell.scripts import Command
from josh_units.text.wording import quoted

MAX_RETRIES = 100
MAX_SCHEDULES = 100

_RESERVED_VARIABLES = re.compile(
    "JOSH_(SOURCE|RUN_ID|MODE|TRIGGERED_BY|SCHEDULED_FOR|LAST_SUCCESS_AT|LOCK_HELD|UNITS_RUNNER"
    "|ATTEMPT|RECORDS_FILE|WINDOW_START|WINDOW_END|TIMEZONE|LOCAL_DATE|FILES)"
)
_RESERVED_SETTINGS = re.compile(
    "Type|Exec.*|User|DynamicUser|WorkingDirectory|KillMode|KillSignal|Restart|RemainAfterExit"
)
_ADDRESS_HINT = 'Write an IP address and a port, like "127.0.0.1:8787" or "[::1]:8787".'


@dataclass(frozen=True)
class Kind:
    """A type of value: the function that checks and converts it, and its JSON Schema."""

    read: Callable[[Any, Path], Any]  # the value, and the folder that its paths count from
    schema: dict[str, Any]


def _flag(value: object, _: Path) -> bool:
    if not isinstance(value, bool):
        raise BadInput(f"{quoted(str(value))} is not a boolean", "Write true or false, unquoted.")
    return value


def _retry_pauses(value: object) -> tuple[int, ...]:
    if normalize_keyword(str(value)) == "none":
        return ()
    items = value if isinstance(value, list) else [value]
    if any(type(item) is int and item for item in items) or isinstance(value, bool):
        raise BadInput("it takes pauses, not a count", 'Write it like ["1m", "10m", "1h"].')
    if len(items) > MAX_RETRIES:
        raise BadInput(f"it has more than {MAX_RETRIES} pauses", "Use fewer and longer ones.")
    pauses = tuple(map(duration, items))
    if 0 in pauses:
        raise BadInput('a pause of "0s" gives the fault no time to pass', 'Use "1s" or more.')
    return pauses


def _schedules(value: object) -> tuple[str, ...]:
    items = value if isinstance(value, list) else [value]
    if not items:
        raise BadInput("the list is empty", "Give it a cron text, or leave the key out.")
    if len(items) > MAX_SCHEDULES:
        raise BadInput(f"it has more than {MAX_SCHEDULES} entries", "Join them with commas.")
    return tuple(map(text, items))


def _deadlines(value: object) -> tuple[str, ...]:
    """Read `ready_by`, where TOML may have read a time, and "none" undoes a default."""
    if value == "none":
        return ()
    items = value if isinstance(value, list) else [value]
    return _schedules([item.isoformat() if isinstance(item, time) else item for item in items])


def _blackout_entry(value: object) -> str:
    """Return an entry as text, also where TOML has read it as a date."""
    return value.isoformat() if isinstance(value, date) else text(value)


def _wait_for_children(value: object) -> int | str:
    if re.fullmatch(r"next[ _-]?tick", normalize_keyword(str(value))):
        return "next-tick"
    try:
        return duration(value)
    except BadInput as error:
        raise BadInput(error.message, 'Write it like "10s" or "0s", or "next-tick".') from None


def _program(value: object, base: Path) -> str:
    name = argument(value)
    if not name:
        raise BadInput("the program's name is empty", "Name what should run.")
    # Not resolved: a virtualenv's python is a link, and works only under its own name.
    is_relative = "/" in name and not name.startswith("~")
    return os.path.join(base, name.removeprefix("./")) if is_relative else name


def _job_path(value: object, base: Path) -> str:
    """Read a path, but leave `~` until the job's user is known."""
    return one_line(value) if text(value).startswith("~") else path(value, base)


def _command(value: object, base: Path) -> Command:
    if isinstance(value, str) and value.strip():
        return argument(value)
    if not isinstance(value, list) or not value:
        raise BadInput(
            "it names nothing to run", 'Give a list like ["/bin/job", "-v"], or a string.'
        )
    return (_program(value[0], base), *map(argument, value[1:]))


def _condition(value: object, base: Path) -> Command:
    """Read `only_if`, where "none" undoes a default."""
    return () if value == "none" else _command(value, base)


def _table(value: object) -> dict[str, object]:
    if not isinstance(value, dict):
        raise BadInput("it must be a table", 'Write it like { NAME = "value" }.')
    return value


def _environment(value: object, _: Path) -> tuple[tuple[str, str], ...]:
    pairs = []
    for name, content in _table(value).items():
        if not text(name) or "=" in name or _RESERVED_VARIABLES.fullmatch(name):
            raise BadInput(f"{quoted(name)} cannot be set", "Pick another name for the variable.")
        try:
            pairs.append((name, str(content) if type(content) is int else text(content)))
            argument("=".join(pairs[-1]))
        except BadInput as error:
            raise error.within(quoted(name)) from None
    return tuple(pairs)


def _service(value: object, _: Path) -> tuple[tuple[str, str], ...]:
    pairs = []
    for name, content in _table(value).items():
        if not re.fullmatch("[A-Z][A-Za-z0-9]*", name):
            raise BadInput(f"{quoted(name)} is no systemd setting", "They look like MemoryMax.")
        if _RESERVED_SETTINGS.fullmatch(name):
            raise BadInput(f"{name} is the runner's to set", "Use the source's own keys.")
        for item in content if isinstance(content, list) else [content]:
            try:
                pairs.append((name, _service_value(item)))
            except BadInput as error:
                raise error.within(name) from None
            if refusal := objection(*pairs[-1]):
                raise refusal
    return tuple(pairs)


def _service_value(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return str(value) if isinstance(value, int) else one_line(value)


def _env_file(value: object, base: Path) -> str:
    if re.search(r"[*?[\\]", name := _job_path(value, base)):
        raise BadInput(f"systemd would read {quoted(name)} as a pattern", "Avoid * ? [ and \\.")
    return name


def _timer(value: object) -> str:
    if not re.fullmatch(TIMER_PATTERN, name := text(value)):
        hint = 'Write it like "certbot.timer". `josh-units timers` lists them.'
        raise BadInput(f"{quoted(name)} is not the name of a timer", hint)
    if name.endswith("@.timer"):
        raise BadInput(f"{quoted(name)} is a template", "Name an instance, after the @.")
    return name


def _matching(pattern: str, what: str, hint: str) -> Kind:
    def read(value: object, _: Path) -> str:
        if not re.fullmatch(pattern, text(value)):
            raise BadInput(f"{quoted(text(value))} is not {what}", hint)
        return text(value)

    return Kind(read, {"type": "string", "pattern": f"^(?:{pattern})$"})


def plain(read: Callable[[Any], Any], **schema: Any) -> Kind:
    """Return the kind for a value that needs no base folder. Its schema defaults to a string."""
    return Kind(lambda value, _: read(value), schema or {"type": "string"})


def number(what: str, least: int, most: int) -> Kind:
    """Return the kind for a whole number within these bounds."""

    def read(value: object) -> int:
        if type(value) is not int or not least <= value <= most:
            hint = f"Use {least} to {most}, unquoted."
            raise BadInput(f"{quoted(str(value))} is not {what}", hint)
        return value

    return plain(read, type="integer", minimum=least, maximum=most)


def one_of(choices: Sequence[str]) -> Kind:
    """Return the kind for one of these words."""
    return plain(lambda value: choice(value, choices), enum=list(choices))


def list_of(kind: Kind) -> Kind:
    """Return the kind for a list of `kind`, in which a lone value counts as a list of one."""

    def read(value: object, base: Path) -> tuple[Any, ...]:
        items = value if isinstance(value, list) else [value]
        return tuple(dict.fromkeys(kind.read(item, base) for item in items))

    return Kind(read, {"anyOf": [{"type": "array", "items": kind.schema}, kind.schema]})


TEXT = plain(text)
LINE = plain(one_line)
ZONE = plain(lambda value: find_zone(text(value)[:200].strip()))
TIMER = plain(_timer, type="string", pattern=f"^{TIMER_PATTERN}$", examples=["certbot.timer"])
URL = plain(url, type="string", pattern="^https?://")
NAME = plain(source_name, type="string", pattern=f"^{NAME_PATTERN}$")
LINKS = list_of(plain(name_or_pattern, type="string", pattern=f"^{PATTERN}$"))
_ITEM = {"type": ["string", "integer"], "pattern": f"^{ITEM_PATTERN}$"}
ITEMS = plain(
    values.items,
    anyOf=[{"type": "array", "items": _ITEM, "minItems": 1, "uniqueItems": True}, _ITEM],
)
DURATION = plain(duration, anyOf=[{"type": "string"}, {"const": 0}], examples=["90s", "5m", "7d"])
LIMIT = plain(limit, type="string", examples=["6h", "7d", "none"])
FLAG = Kind(_flag, {"type": "boolean"})
COUNT = number("a count", 1, 1000)
RECORD_COUNT = number("a count", 0, 10**15)
FAILED_ITEMS = number("a count", 0, 10_000)
EXIT_CODES = list_of(number("an exit code", 0, 255))
RETRY = plain(_retry_pauses, anyOf=[{"type": "array", "items": TEXT.schema}, TEXT.schema])
SCHEDULES = plain(_schedules, **RETRY.schema)
DEADLINES = plain(_deadlines, **RETRY.schema, examples=["07:00", "0 7 * * mon-fri"])
POOL = plain(lambda value: None if value == "none" else pool_name(value))
SLOTS = number("a number of slots", 1, 10_000)
BLACKOUT = list_of(plain(_blackout_entry))
CHILDREN_WAIT = plain(_wait_for_children, **DURATION.schema | {"examples": ["10s", "next-tick"]})
PATH = Kind(path, {"type": "string"})
JOBS_PATH = Kind(_job_path, {"type": "string"})
ENV_FILE = Kind(_env_file, {"type": "string"})
PROGRAM = Kind(_program, {"type": "string"})
COMMAND = Kind(_command, {"type": ["string", "array"], "items": {"type": "string"}, "minItems": 1})
CONDITION = Kind(_condition, COMMAND.schema)
ENVIRONMENT = Kind(
    _environment, {"type": "object", "additionalProperties": {"type": ["string", "integer"]}}
)
SERVICE = Kind(_service, {"type": "object"})
USER_NAME = r"[A-Za-z_][A-Za-z0-9_.-]{0,31}"
USER = _matching(USER_NAME, "a user's name", "Give a name, not a number.")
HOST_NAME = _matching(
    r"[A-Za-z0-9_][A-Za-z0-9_.@-]{0,99}", "a host's name", "Use letters, digits and _ . @ -."
)
IMPORT_PATH = _matching(r"[\w.]+:[\w.]+", "an import path", 'Write it like "ingest.sources:Bills".')
ADDRESS = _matching(
    r"[A-Za-z0-9_][A-Za-z0-9_.+=%'-]{0,63}(@[A-Za-z0-9_-]{1,63}(\.[A-Za-z0-9_-]{1,63}){0,10})?",
    "a mail address",
    "Give one bare address to an item.",
)


@dataclass(frozen=True)
class Address:
    """An IP address and a port."""

    ip: str
    port: int

    @property
    def is_ipv6(self) -> bool:
        return ":" in self.ip

    def __str__(self) -> str:
        return f"[{self.ip}]:{self.port}" if self.is_ipv6 else f"{self.ip}:{self.port}"


def read_address(value: object, *, lowest_port: int = 1) -> Address:
    """Read an IP address with a port.

    Both are needed: systemd looks up no names, and opens a bare port to the whole network.
    """
    text = str(value).strip()
    found = re.fullmatch(r"(?:\[([0-9A-Fa-f:.]+)\]|([0-9.]+|localhost)):([0-9]{1,9})", text)
    refusal = BadInput(f"{quoted(text)} is not an address to listen on", _ADDRESS_HINT)
    if not found:
        raise refusal
    try:
        ip = ipaddress.ip_address(found[1] or found[2].replace("localhost", "127.0.0.1"))
    except ValueError:
        raise refusal from None
    if not lowest_port <= (port := int(found[3])) <= 65535:
        raise BadInput(f"there is no port {port}", "Use 1 to 65535.")
    return Address(str(ip), port)


LISTEN = plain(lambda value: str(read_address(value)), type="string", examples=["127.0.0.1:8787"])
