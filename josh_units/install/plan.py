"""What an install would change: the wanted files set against those that are there."""

import difflib
import json
import os
from collections.abc import Iterator
from dataclasses import dataclass, field

from josh_units.config import describe
from josh_units.config.loader import Config
from josh_units.host import settings
from josh_units.host.scope import Scope
from josh_units.host.settings import Alerts, Damaged, HostSettings, NoAccess
from josh_units.install import folders, render, settings_files
from josh_units.install.unit_files import UnitsOnDisk, read_units
from josh_units.model import paths
from josh_units.model.source import Installed, Source
from josh_units.schedule.calendar import calendar_for, is_current
from josh_units.store import Store, databases


@dataclass(frozen=True)
class ExistingInstall:
    """The units, settings, rows and files that are there now."""

    units: UnitsOnDisk
    sources: dict[str, Installed]
    host: HostSettings | None
    alerts: Alerts | None
    rows_in_step: set[str]
    has_stray_rows: bool
    faults: list[folders.Fault]
    armed: set[str] | None  # None without a systemd to ask
    is_unfinished: bool


@dataclass
class Plan:
    """The units and settings that are wanted, and how they differ from those that exist."""

    config: Config
    existing: ExistingInstall
    sources: dict[str, Installed]
    units: dict[str, str]
    arms: bool = True
    may_start_and_stop: bool = True  # units; a host's policy can forbid that to a package
    may_start_empty: bool = True  # a database, in place of one that is lost
    is_refresh: bool = False
    links: set[str] = field(init=False)
    units_to_write: dict[str, str] = field(init=False)
    units_to_remove: list[str] = field(init=False)
    sources_to_write: list[str] = field(init=False)

    def __post_init__(self) -> None:
        ours, before = self.existing.units.ours, self.existing.sources
        self.links = render.links(self.units)
        self.units_to_write = {n: text for n, text in self.units.items() if ours.get(n) != text}
        self.units_to_remove = sorted(ours.keys() - self.units.keys())
        self.sources_to_write = [n for n, new in self.sources.items() if before.get(n) != new]

    def leave_alone(self, units: set[str]) -> None:
        """Take these units out of the plan."""
        self.units = {name: text for name, text in self.units.items() if name not in units}
        self.__post_init__()

    @property
    def added(self) -> list[str]:
        return sorted(self.sources.keys() - self.existing.sources.keys())

    @property
    def renames(self) -> dict[str, str]:
        """The old name of each source whose `renamed_from` is not installed yet."""
        before = {name: one.source.renamed_from for name, one in self.existing.sources.items()}
        return {
            name: source.renamed_from
            for name, source in self.config.sources.items()
            if source.renamed_from and before.get(name) != source.renamed_from
        }

    @property
    def removed(self) -> list[str]:
        named = {paths.source_of_unit(unit) or "" for unit in self.units_to_remove}
        return sorted((named - {""} | self.existing.sources.keys()) - self.sources.keys())

    @property
    def updated(self) -> list[str]:
        units = [*self.units_to_write, *self.units_to_remove]
        touched = {*self.sources_to_write, *filter(None, map(paths.source_of_unit, units))}
        return sorted(touched.intersection(self.sources, self.existing.sources))

    @property
    def repairs(self) -> list[str]:
        """The names of what changes beside the sources."""
        existing, config = self.existing, self.config
        touched = {*self.added, *self.updated}
        theirs = {paths.lock_file(config.host.lock_dir, name) for name in touched}
        theirs.update(map(paths.work_dir, touched), map(paths.scratch_dir, touched))
        units = {*self.units_to_write, *self.units_to_remove, *self.unarmed}
        units.update(os.path.basename(link) for link in self.links ^ existing.units.links)
        if touched or self.removed:  # it comes and goes with the sources that need it
            units.discard(paths.FILES_SERVICE)
        gone_or_touched = {*touched, *self.removed}
        return [
            *(["the host's settings"] if existing.host != config.host else []),
            *(["[alerts]"] if existing.alerts != config.alerts else []),
            *(["an install that had not finished"] if existing.is_unfinished else []),
            *sorted(u for u in units if paths.source_of_unit(u) not in gone_or_touched),
            *(fault.entry.path for fault in existing.faults if fault.entry.path not in theirs),
        ]

    @property
    def units_to_arm(self) -> set[str]:
        return render.to_arm(self.units)

    @property
    def unarmed(self) -> set[str]:
        armed = self.existing.armed
        return self.units_to_arm - armed if self.arms and armed is not None else set()

    @property
    def needs_reload(self) -> bool:
        is_relinked = self.links != self.existing.units.links
        is_rewritten = bool(self.units_to_write or self.units_to_remove)
        return is_rewritten or is_relinked or self.existing.is_unfinished

    @property
    def changed(self) -> bool:
        existing, config = self.existing, self.config
        return any(
            (
                self.needs_reload,
                self.sources_to_write or self.removed or self.unarmed or existing.faults,
                (existing.host, existing.alerts) != (config.host, config.alerts),
                existing.rows_in_step != self.sources.keys() or existing.has_stray_rows,
            )
        )

    @property
    def changes(self) -> dict[str, list[str]]:
        """In words, what becomes of each source that is added or updated."""
        found, old_names = {}, self.renames
        for name in (*self.added, *self.updated):
            new = self.sources[name].source
            if old := self.existing.sources.get(old_names.get(name, name)):
                words = list(describe.changes(old.source, new))
                found[name] = words or ["its units are written anew, with the same settings"]
            else:
                found[name] = [f"new, {describe.starts_in_words(new) or new.mode}"]
        return dict(sorted(found.items()))

    def diff(self) -> Iterator[str]:
        """Yield the lines of a unified diff of the units and settings that change."""
        for name in sorted([*self.units_to_write, *self.units_to_remove]):
            old, new = self.existing.units.ours.get(name), self.units.get(name)
            yield from _diff(f"{paths.UNIT_DIR}/{name}", old, new)
        for name in sorted(set(self.sources_to_write) & self.existing.sources.keys()):
            before, after = self.existing.sources[name], self.sources[name]
            yield from _diff(settings.source_file(name), _key_lines(before), _key_lines(after))


def make_plan(scope: Scope, config: Config, now: float) -> Plan:
    """Compare what the configuration asks for with what is installed. It changes nothing."""
    existing = _read_existing(scope, config)
    sources = {}
    for name, source in config.sources.items():
        before = existing.sources.get(name)
        new = _as_installed(source, config.host, before, now)
        sources[name] = settings_files.with_private_id(new, before)
    units = render.own_units(scope, config.host)
    for installed in sources.values():
        units |= render.source_units(scope, installed, config.host)
    return Plan(config, existing, sources, units)


def _as_installed(
    source: Source, host: HostSettings, before: Installed | None, now: float
) -> Installed:
    schedule = source.timer_schedule
    if schedule is None:
        return Installed(source, host.records)
    if not (before and before.calendar and before.source.ticks_like(source)):
        return Installed(source, host.records, calendar_for(schedule, now), now)
    is_kept = is_current(schedule, before.calendar, now)
    calendar = before.calendar if is_kept else calendar_for(schedule, now)
    return Installed(source, host.records, calendar, before.since)


def _read_existing(scope: Scope, config: Config) -> ExistingInstall:
    has_host = os.path.exists(scope.at(paths.HOST_FILE))
    sources = settings.read_sources(scope, skip_damaged=True)
    try:
        alerts = settings.read_alerts(scope)
    except NoAccess:
        alerts = config.alerts
    except Damaged:
        alerts = None
    faults = folders.faults(scope, config.host, config.sources.values())
    in_step, named = _rows(scope, config, faults)
    return ExistingInstall(
        units=read_units(scope),
        sources=sources,
        host=settings.read_host(scope) if has_host else None,
        alerts=alerts,
        rows_in_step=in_step,
        has_stray_rows=bool(named - config.sources.keys()),
        faults=faults,
        armed=scope.manager.systemctl.armed_units() if scope.manager.is_running else None,
        is_unfinished=os.path.exists(scope.at(paths.UNFINISHED_FILE)),
    )


def _rows(scope: Scope, config: Config, faults: list[folders.Fault]) -> tuple[set[str], set[str]]:
    """The sources whose rows are in step, and all that have one. It migrates nothing."""
    path = config.host.records
    is_faulty = any(fault.entry.path in (path, os.path.dirname(path)) for fault in faults)
    if is_faulty or not databases.is_current(scope, path):
        return set(), set()
    with Store(scope, path) as store:
        return store.compare_with_rows(config.sources.values())


def _diff(path: str, old: str | None, new: str | None) -> Iterator[str]:
    return difflib.unified_diff(
        (old or "").splitlines(),
        (new or "").splitlines(),
        path if old else os.devnull,
        path if new else os.devnull,
        lineterm="",
    )


def _key_lines(installed: Installed) -> str:
    """A line for each key, so that a diff names the key that has changed."""
    values = settings.to_values(installed._replace(calendar=None, since=0, private_id=None))
    return "".join(f'  "{key}": {json.dumps(value)},\n' for key, value in values.items())
