"""The installed settings: root's JSON files, from which every run and later verb works.

A key that a file lacks takes its default and an unknown one is passed over, so keys can be added.
Operators can read a source's file. If the source has secrets, that file is redacted, and names a
private file in which root finds the rest.
"""

import json
import os
import shlex
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

from josh_units.errors import BadInput, JoshUnitsError
from josh_units.host import old_formats
from josh_units.host.accounts import how_to_get_access
from josh_units.host.scope import Scope
from josh_units.model import paths
from josh_units.model.source import SETTINGS_FORMAT, Installed, Source
from josh_units.schedule.blackout import Blackout
from josh_units.schedule.ticks import Calendar, Days, Line, Schedule
from josh_units.schedule.windows import Window
from josh_units.shell.scripts import Command
from josh_units.text.times import DAY
from josh_units.text.wording import did_you_mean, quoted

_IN_CLUSTER = "postgresql:"


class Cluster(NamedTuple):
    """This host's name in a cluster, and the file that holds the database's URL."""

    host: str  # this host's name in it
    url_file: str


def cluster_of(records: str) -> Cluster | None:
    """Return the cluster that `HostSettings.records` names, or None for an SQLite file."""
    is_clusters = records.startswith(_IN_CLUSTER)
    return Cluster(*records.removeprefix(_IN_CLUSTER).split(":", 1)) if is_clusters else None


class HostSettings(NamedTuple):
    """The settings that hold for all sources."""

    config: str = paths.CONFIG_FILE
    database: str = paths.DATABASE
    lock_dir: str = paths.LOCK_DIR
    retention: int | None = 400 * DAY
    textfile: str | None = None
    listen: str | None = None
    dashboard_file: str | None = None
    dashboard_details: bool = False
    database_url_file: str | None = None
    host_name: str | None = None  # in its cluster

    @property
    def records(self) -> str:
        """Where the records are: the SQLite file, or the locator of a cluster."""
        if self.database_url_file:
            return f"{_IN_CLUSTER}{self.host_name}:{self.database_url_file}"
        return self.database


class Alerts(NamedTuple):
    """Where alerts go. URLs are secrets, so root alone can read this file."""

    command: Command = ()
    webhook_url: str | None = None
    webhook_url_file: str | None = None
    heartbeat_url: str | None = None
    heartbeat_url_file: str | None = None
    mail_to: tuple[str, ...] = ()
    mail_from: str | None = None
    sendmail: str = "/usr/sbin/sendmail"
    timeout: int = 30
    apprise_file: str | None = None
    remind_every: int | None = DAY
    mail_root: bool = True


class Range(NamedTuple):
    """What `backfill --from --to` has asked for."""

    source: str
    start: str  # as it was typed
    end: str
    step: str
    args: tuple[str, ...]
    total: int = 0  # the windows that had ended when it was asked for
    todo: tuple[Window, ...] = ()  # those that had not succeeded when it was asked for
    actor: str | None = None
    timeout: int | None = None
    after_run: int = 0  # successes up to this run do not count, since `--again`
    asked_at: str = ""  # ties the file to its row
    downstream: tuple[str, ...] = ()  # the sources that follow each window, in order

    def is_same_as(self, other: "Range") -> bool:
        """Whether both ask for the same windows of one source, with the same arguments."""
        return self[:5] == other[:5] and bool(self.downstream) == bool(other.downstream)

    @property
    def arguments(self) -> list[str]:
        """The arguments of `josh-units backfill` that go on with it."""
        timeout = ["--timeout", f"{self.timeout}s"] if self.timeout else []
        bounds = ["--from", self.start, "--to", self.end, "--step", self.step]
        bounds += ["--downstream"] if self.downstream else []
        return [self.source, *bounds, *timeout, *(["--", *self.args] if self.args else [])]

    @property
    def command(self) -> str:
        return shlex.join(["josh-units", "backfill", *self.arguments])


class NotInstalled(JoshUnitsError):
    """No install has been made in this scope."""

    def __init__(self, scope: Scope) -> None:
        super().__init__(f"nothing is installed{scope.location}", scope.how_to_begin())


class Damaged(JoshUnitsError):
    """A file of installed settings cannot be understood."""

    def __init__(self, path: str) -> None:
        super().__init__(f"{path} is damaged", "Delete it and run `josh-units install`.")


class NoAccess(JoshUnitsError):
    """The caller may not read a file of installed settings."""

    def __init__(self, path: str) -> None:
        super().__init__(f"no permission to read {path}", how_to_get_access())


def to_json(settings: HostSettings | Alerts | Installed) -> str:
    """Return the text of a settings file."""
    return json.dumps(to_values(settings), indent=2) + "\n"


def to_values(settings: HostSettings | Alerts | Installed) -> dict[str, Any]:
    """Return the settings as JSON values, with the number of their format."""
    values = _plain(settings)
    return {"format": SETTINGS_FORMAT, **values.pop("source", {}), **values}


def source_file(name: str) -> str:
    """Return the path of a source's installed settings."""
    return f"{paths.SOURCES_DIR}/{name}.json"


def staged_file(name: str, revision: str) -> str:
    """Return the path at which that revision waits until its units are loaded."""
    return f"{paths.STAGED_DIR}/{name}.{revision}.json"


def private_file(name: str, private_id: str) -> str:
    """Return the path of the part of a source's settings that only root may read."""
    return f"{paths.PRIVATE_DIR}/{name}.{private_id}.json"


def range_file(scope: Scope, name: str) -> str:
    """Return the path, in this scope, of the file of a source's range."""
    return scope.at(f"{paths.RANGES_DIR}/{name}.json")


def range_to_json(asked: Range) -> str:
    """Return the text of a range's file."""
    return json.dumps({"format": SETTINGS_FORMAT, **asked._asdict()}) + "\n"


def read_range(scope: Scope, name: str) -> Range | None:
    """Read the source's range, or return None if it has none."""
    if not (paths.is_source_name(name) and (values := read_file(path := range_file(scope, name)))):
        return None
    try:
        return range_of(name, values)
    except TypeError:
        raise Damaged(path) from None


def range_of(name: str, values: dict[str, Any]) -> Range:
    """Build a source's range from the values in its file."""
    return Range(**known_fields(Range._fields, values | {"source": name}))


def revision(scope: Scope) -> int | None:
    """Return a number that changes whenever a source's settings do, or None if none exist."""
    try:
        return os.stat(scope.at(paths.SOURCES_DIR)).st_mtime_ns
    except OSError:
        return None


def read_host(scope: Scope) -> HostSettings:
    """Read the host's settings. Raises NotInstalled."""
    if (values := read_file(scope.at(paths.HOST_FILE))) is None:
        raise NotInstalled(scope)
    return HostSettings(**known_fields(HostSettings._fields, values))


def read_alerts(scope: Scope) -> Alerts:
    """Read the settings of [alerts], or return the defaults if none are installed."""
    values = read_file(scope.at(paths.ALERTS_FILE)) or {}
    if values.get("format") == 1:
        values = old_formats.alerts_of_format_1(values)
    return Alerts(**known_fields(Alerts._fields, values))


def find_source(scope: Scope, name: str, revision: str = "") -> Installed | None:
    """Read the source's settings, if any. They are redacted for whoever may not see secrets.

    In mid-install a unit gets the revision that it names.
    """
    if not paths.is_source_name(name):
        return None
    values = read_file(scope.at(staged_file(name, revision))) if revision else None
    values = values or read_file(scope.at(source_file(name)))
    if values and values.get("private_id"):
        values = _with_private_values(scope, name, values)
    try:
        if values and values["format"] == 1:
            values = old_formats.source_of_format_1(values, _origins_of(scope, name))
        return installed_of(values) if values else None
    except (KeyError, TypeError):
        raise Damaged(scope.at(source_file(name))) from None


def find_undamaged_source(scope: Scope, name: str) -> Installed | None:
    """Read them as `find_source` does, but return None if the file is damaged."""
    try:
        return find_source(scope, name)
    except Damaged:
        return None


def source_names(scope: Scope) -> list[str]:
    """Return the sorted names of the installed sources."""
    folder = scope.at(paths.SOURCES_DIR)
    try:
        files = os.listdir(folder)
    except FileNotFoundError:
        return []
    except PermissionError:
        raise NoAccess(folder) from None
    return sorted(file[:-5] for file in files if file.endswith(".json") and file[0] != ".")


def read_sources(scope: Scope, *, skip_damaged: bool = False) -> dict[str, Installed]:
    """Read the settings of all installed sources, by name."""
    find = find_undamaged_source if skip_damaged else find_source
    found = ((name, find(scope, name)) for name in source_names(scope))
    return {name: installed for name, installed in found if installed}


def read_source(scope: Scope, name: str) -> Installed:
    """Read the settings of a source that a user has named, or raise BadInput with a guess."""
    names = source_names(scope)
    if name in names and (installed := find_source(scope, name)):
        return installed
    if not names:
        raise NotInstalled(scope)
    raise unknown_source(name, names)


def unknown_source(name: str, names: list[str]) -> BadInput:
    """Return the error for a name that is not among these."""
    hint = did_you_mean(name, names, "`josh-units schedule` lists the sources.")
    return BadInput(f"there is no source {quoted(name)}", hint)


def read_file(path: str) -> dict[str, Any] | None:
    """Read the values in one of root's files, or return None if it does not exist."""
    try:
        with open(path, "rb", buffering=0) as file:
            values: dict[str, Any] = json.load(file)
        version = values["format"]
    except (FileNotFoundError, NotADirectoryError):
        return None
    except PermissionError:
        raise NoAccess(path) from None
    except (ValueError, KeyError, TypeError):
        raise Damaged(path) from None
    if version > SETTINGS_FORMAT:
        raise JoshUnitsError(f"{path} is from a newer josh-units", "Install that version again.")
    return values


def _with_private_values(scope: Scope, name: str, values: dict[str, Any]) -> dict[str, Any] | None:
    try:
        private = read_file(scope.at(private_file(name, values["private_id"])))
    except NoAccess:
        return values
    if private:
        return values | private
    # An install may have replaced both files since we read the first.
    if (newer := read_file(scope.at(source_file(name)))) == values:
        raise Damaged(scope.at(source_file(name)))
    return _with_private_values(scope, name, newer) if newer and newer.get("private_id") else newer


def _origins_of(scope: Scope, name: str) -> dict[str, str]:
    with suppress(Damaged, FileNotFoundError):
        path = scope.at(paths.ORIGINS_FILE)
        return _read_origins(path, os.stat(path).st_mtime_ns).get(name) or {}
    return {}


@lru_cache(maxsize=1)
def _read_origins(path: str, _modified_at: int) -> dict[str, dict[str, str]]:
    """Read the file once for all sources, since it holds them all."""
    return dict((read_file(path) or {}).get("origins", {}))


def installed_of(values: dict[str, Any]) -> Installed:
    """Build a source's installed settings from the values in its file."""
    source, calendar = known_fields(Source._fields, values), values.get("calendar")
    source |= {key: _schedule(source[key]) for key in ("schedule", "ready_by") if source.get(key)}
    if blackout := source.get("blackout"):
        patterns = tuple(map(_schedule, blackout["patterns"]))
        source["blackout"] = Blackout(**known_fields(Blackout._fields, blackout))._replace(
            patterns=patterns
        )
    if calendar:
        lines = tuple(Line(**known_fields(Line._fields, line)) for line in calendar["lines"])
        calendar = Calendar(**{**known_fields(Calendar._fields, calendar), "lines": lines})
    return Installed(
        Source(**source),
        values["database"],
        calendar,
        values["since"],
        values["format"],
        values.get("minor_format", 0),
        values.get("private_id"),
    )


def _schedule(values: dict[str, Any]) -> Schedule:
    days = tuple(Days(**known_fields(Days._fields, days)) for days in values["days"])
    parts = tuple(map(_schedule, values.get("parts", ())))
    return Schedule(**known_fields(Schedule._fields, values | {"days": days, "parts": parts}))


def known_fields(names: tuple[str, ...], values: dict[str, Any]) -> dict[str, Any]:
    """Return the values that have these names, with their lists as tuples."""
    return {
        name: _as_tuple(values[name]) if isinstance(values[name], list) else values[name]
        for name in names
        if name in values
    }


def _as_tuple(items: list[Any]) -> tuple[Any, ...]:
    if not items:
        return ()
    return tuple([_as_tuple(one) if isinstance(one, list) else one for one in items])


def _plain(value: Any) -> Any:
    if hasattr(value, "_fields"):
        return dict(zip(value._fields, map(_plain, value), strict=True))
    return [_plain(item) for item in value] if isinstance(value, tuple) else value
