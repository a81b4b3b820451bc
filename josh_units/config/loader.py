"""The whole configuration, or every mistake in it."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeVar

from josh_units.config import discovery, fingerprints, keys
from josh_units.config.documents import Documents, Draft, Table, read_documents, too_many_sources
from josh_units.config.links import PatternExpander
from josh_units.config.presets import expand_homes, preset_settings
from josh_units.config.resolve import (
    SourceBuilder,
    dependency_cycle,
    merge_layers,
    unknown_dependencies,
)
from josh_units.config.templates import ITEM
from josh_units.errors import BadInput, Mistakes
from josh_units.host import clock, settings
from josh_units.host.scope import Scope
from josh_units.host.settings import Alerts, HostSettings, NoAccess
from josh_units.model.paths import CONFIG_FILE, HOST_FILE, source_of_unit
from josh_units.model.source import Installed, Source
from josh_units.text.wording import NameSuggester

Finding = TypeVar("Finding", BadInput, str)

_ROOTS_SETTINGS = re.compile(
    r"Group|SupplementaryGroups|\w*Capabilit\w+|(Protect|Private)\w+|\w+Paths|TemporaryFileSystem"
    r"|IPAddress\w+|Device\w+"
)
_GENERATED_NAME = re.compile(r"(?<=: source )\S+ (?=\(from )")  # in a place


@dataclass(frozen=True)
class Config:
    """A checked configuration: the host's settings, the alerts and the sources."""

    host: HostSettings
    alerts: Alerts
    sources: dict[str, Source]
    places: dict[str, str]  # where each source is declared
    warnings: tuple[str, ...] = ()
    origins: dict[str, dict[str, str]] = field(default_factory=dict)  # of each key that is set
    fingerprint: str | None = None  # of the files, from before they were read
    # Schedules that do not do what they seem to say, which a new or changed source may not have.
    misleading: dict[str, list[BadInput]] = field(default_factory=dict)
    patterns: dict[str, list[str]] = field(default_factory=dict)  # as in `after` and `depends_on`


def load(
    scope: Scope,
    file: str | Path,
    *,
    import_classes: bool = False,
    draft: Draft | None = None,
    host_faults: list[BadInput] | None = None,
) -> Config:
    """Read `file` and the conf.d beside it. Raises `Mistakes` with all that is wrong.

    If there is a list `host_faults`, it gets what may be wrong on this machine only: a missing home
    or a failed import. The result may then lack sources, and is not fit to be installed.
    """
    path = Path(os.path.abspath(file))
    before_reading, origins = fingerprints.fingerprint(path), {}
    documents = read_documents(path, draft)
    mistakes = documents.mistakes
    host_faults = mistakes if host_faults is None else host_faults
    documents.tables["defaults"] = scope.source_defaults() | documents.tables["defaults"]
    discovered = _discovered(scope, documents, host_faults)
    declared = _declared(documents, discovered)
    # In a cluster a name may be another host's, which only `install` can find out.
    is_in_cluster = "database_url_file" in documents.tables["cluster"]
    expander = PatternExpander(discovered | declared, is_in_cluster)
    zone_of_host, now = cache(scope.timezone), clock.now()
    sources, places, warnings, is_valid, misleading = {}, {}, [], {}, {}
    for name in discovered | declared:
        own = declared.get(name) or Table(discovered[name].place, {})
        given, origins[name] = _settings_in_force(documents, own, discovered.get(name))
        given = expand_homes(given, name, own.place, host_faults)
        stated = documents.sources[name].settings if name in documents.sources else {}
        given, unmatched = expander.expand(name, given, stated)
        mistakes += (error.within(own.place) for error in _needs_root(given, scope.user))
        if pool := documents.pools.get(given.get("pool", "")):
            given["pool_slots"] = pool.settings.get("slots", 1)
        builder = SourceBuilder(name, given, own.settings, name in discovered, zone_of_host, now)
        sources[name], places[name] = builder.source(), own.place
        if given.get("missing"):
            builder.mistakes.append(discovery.lacks_methods(given["missing"]))
        if unmatched and documents.is_complete:
            builder.mistakes, builder.warnings = unmatched, []  # the rest may follow from those
        # The table may only override a source that a failed discovery would have given.
        if given.keys() & {"command", "class", "timer"}:
            mistakes += [mistake.within(own.place) for mistake in builder.mistakes]
        elif documents.is_complete:
            found = _lacking_item(documents, name) or builder.mistakes
            mistakes += [mistake.within(own.place) for mistake in found]
        warnings += [f"{own.place}: {warning}" for warning in builder.warnings]
        if builder.misleading:
            misleading[name] = [error.within(own.place) for error in builder.misleading]
        is_valid[name] = not builder.mistakes and keys.INVALID not in given.values()
    mistakes += dependency_mistakes(sources, places, documents.is_complete and not is_in_cluster)
    mistakes += _cluster_mistakes(documents, sources, places)
    mistakes += _rename_mistakes(sources, places)
    mistakes += _timer_mistakes(sources, places)
    mistakes += _alert_mistakes(documents)
    warnings += _pool_warnings(documents, sources, places)
    if import_classes:
        classes = [name for name, table in declared.items() if "class" in table.settings]
        checked = {places[name]: sources[name] for name in classes if is_valid[name]}
        host_faults += discovery.check_classes(scope, checked)
    of_root = expand_homes(
        documents.tables["alerts"] | {"user": scope.owner}, "", "[alerts]", host_faults
    )
    if mistakes:
        raise Mistakes(once_per_template(mistakes))
    alerts = Alerts(**{key: of_root[key] for key in documents.tables["alerts"]})
    host = _host(scope, path, documents.tables)
    told = tuple(once_per_template(warnings))
    return Config(
        host, alerts, sources, places, told, origins, before_reading, misleading, expander.used
    )


def _declared(documents: Documents, discovered: dict[str, Table]) -> dict[str, Table]:
    """Return each source's own table. That of a generated one lies on top of its template."""
    tables = dict(documents.sources)
    for name, generated in documents.generated.items():
        tables[name] = base = generated.table
        if name in discovered:
            hint = f"Take {generated.item} out of for_each. [source.{name}] can change it."
            documents.mistakes.append(BadInput(f"{base.place}: it is discovered too", hint))
        if own := documents.sources.get(name):
            tables[name] = Table(
                f"{base.place}, changed in {documents.file_of[f'source {name}']}",
                merge_layers(base.settings, own.settings),
                base.origins | dict.fromkeys(own.settings, "file"),
            )
    return tables


def _lacking_item(documents: Documents, name: str) -> list[BadInput]:
    """Return the error for a table that seems meant to change a source which no template gives."""
    headings = () if name in documents.generated else documents.templates
    for template in (one for one in headings if fnmatchcase(name, one.replace(ITEM, "*"))):
        problem = f"it has nothing to run, and the for_each of {template} does not give it"
        return [BadInput(problem, "Add its item there, or correct or remove this table.")]
    return []


def once_per_template(findings: Iterable[Finding]) -> list[Finding]:
    """Drop each error or warning that repeats one of another source of the same template."""
    first: dict[str, Finding] = {}
    for finding in findings:
        first.setdefault(_GENERATED_NAME.sub("", str(finding), count=1), finding)
    return list(first.values())


def _settings_in_force(
    documents: Documents, own: Table, found: Table | None
) -> tuple[dict[str, Any], dict[str, str]]:
    """Merge a source's layers of settings, and say for each key which layer it came from."""
    defaults = documents.tables["defaults"]
    stated = merge_layers(found.settings if found else {}, own.settings)
    if "timer" in stated:  # a default of max_overrun counts from a tick, and not from a run's start
        kept = set(keys.OF_A_WATCHED_TIMER) - {"max_overrun"}
        defaults = {key: value for key, value in defaults.items() if key in kept}
    preset = {} if "timer" in stated else preset_settings(merge_layers(defaults, stated))
    given = merge_layers(merge_layers(defaults, preset), stated)
    origins = dict.fromkeys(preset, "preset") | (found.origins if found else {})
    origins |= dict.fromkeys(own.settings, "file") | own.origins
    return given, {key: origins.get(key, "defaults") for key in given if key in keys.SOURCE}


def _needs_root(given: dict[str, Any], user: str | None) -> Iterator[BadInput]:
    """Yield an error for each key that a user's own systemd would refuse or ignore."""
    if user is None or "timer" in given:
        return
    service = given.get("service", ())
    for key in (
        *(["user"] if given["user"] not in (user, keys.INVALID) else []),
        *(["sandbox"] if given["sandbox"] is True else []),
        *(
            f"service.{name}"
            for name, _ in (service if service is not keys.INVALID else ())
            if _ROOTS_SETTINGS.fullmatch(name)
        ),
    ):
        yield BadInput(f"{key} needs root", "Leave it out, or install the source with sudo.")


def as_installed(scope: Scope, sources: dict[str, Installed] | None = None) -> Config:
    """Return what was installed last, whatever was edited since. `sources` narrows it."""
    entries = settings.read_sources(scope) if sources is None else sources
    try:
        alerts = settings.read_alerts(scope)
    except NoAccess:
        alerts = Alerts()  # root's alone, and of no use to anyone else
    return Config(
        settings.read_host(scope),
        alerts,
        {name: entry.source for name, entry in entries.items()},
        {name: f"source {name}" for name in entries},
    )


def config_file(scope: Scope, named: str | Path | None, *, prefer_installed: bool) -> str:
    """Choose the file to read: the named one, else the usual or the last installed one."""
    if named:
        return str(named)
    usual = scope.at(CONFIG_FILE)
    is_installed = os.path.exists(scope.at(HOST_FILE))
    if is_installed and (prefer_installed or not os.path.exists(usual)):
        return settings.read_host(scope).config
    return usual


def current_sources(scope: Scope, named: str | Path | None) -> Config:
    """Load the named file, else the installed sources, else the usual file."""
    if not named and settings.source_names(scope):
        return as_installed(scope)
    return load(scope, config_file(scope, named, prefer_installed=False))


def _host(scope: Scope, path: Path, tables: dict[str, dict[str, Any]]) -> HostSettings:
    given = tables["paths"] | tables["metrics"] | tables["history"] | tables["web"]
    if "database_url_file" in tables["cluster"]:
        given |= {"host_name": scope.default_host_name()} | tables["cluster"]
    return HostSettings(str(path), **given)


def _discovered(
    scope: Scope, documents: Documents, host_faults: list[BadInput]
) -> dict[str, Table]:
    found: dict[str, Table] = {}
    defaults, mistakes = documents.tables["defaults"], documents.mistakes
    for table in documents.discoveries:
        if keys.INVALID in merge_layers(defaults, table.settings).values():
            documents.is_complete = False
            continue
        try:
            for name, source in discovery.discover(scope, table, defaults, mistakes, host_faults):
                if found.setdefault(name, source) is not source:
                    mistakes.append(BadInput(f"{source.place} is discovered twice", "Rename one."))
        except BadInput as error:
            is_whole = {"target", "python"} <= defaults.keys() | table.settings.keys()
            (host_faults if is_whole else mistakes).append(error.within(table.place))
            documents.is_complete = False
    if len(found.keys() | documents.source_names) > keys.MAX_SOURCES:
        raise too_many_sources("[[discover]]")
    return found


def dependency_mistakes(
    sources: dict[str, Source], places: dict[str, str], is_complete: bool
) -> Iterator[BadInput]:
    """Yield an error for each unknown name in `after` or `depends_on`, and for a cycle."""
    if is_complete:  # or a name may be declared in a file that could not be read
        for name, error in unknown_dependencies(sources):
            yield error.within(places[name])
    if cycle := dependency_cycle(sources):
        is_chained = any(other in sources[name].after for name, other in pairwise(cycle))
        keys_at_fault = "after and depends_on make" if is_chained else "depends_on makes"
        message = f"{places[cycle[0]]}: {keys_at_fault} a cycle: {_cycle_in_words(cycle)}"
        yield BadInput(message, "Remove one link.")


def _cluster_mistakes(
    documents: Documents, sources: dict[str, Source], places: dict[str, str]
) -> Iterator[BadInput]:
    cluster = documents.tables["cluster"]
    has_url = "database_url_file" in cluster or not documents.is_complete
    if "host_name" in cluster and not has_url:
        problem = f"{documents.file_of['[cluster] host_name']}: [cluster] has no database_url_file"
        yield BadInput(problem, "Name the file, or remove the table.")
    for name in (name for name, source in sources.items() if source.shared):
        if not has_url:
            hint = "Set [cluster] database_url_file, or each host would run it."
            yield BadInput(f"{places[name]}: shared needs a cluster", hint)
        if sources[name].at_boot:
            hint = "Give each host a source of its own for that."
            yield BadInput(f"{places[name]}: a source with @reboot cannot be shared", hint)


def _rename_mistakes(sources: dict[str, Source], places: dict[str, str]) -> Iterator[BadInput]:
    renamed_to: dict[str, str] = {}
    for name, source in sources.items():
        old, place = source.renamed_from, f"{places[name]}: renamed_from"
        if old in sources:
            yield BadInput(f"{place}: {old} is still configured", "Remove its table, or this key.")
        elif old and renamed_to.setdefault(old, name) != name:
            yield BadInput(f"{place}: {renamed_to[old]} is renamed from {old} too", "Keep one.")


def _timer_mistakes(sources: dict[str, Source], places: dict[str, str]) -> Iterator[BadInput]:
    watched_by: dict[str, str] = {}
    for name, timer in ((name, source.timer) for name, source in sources.items() if source.timer):
        if timer.startswith("josh-") and source_of_unit(timer) in (None, *sources):
            problem = f"{places[name]}: timer: {timer} is a name of josh-units' own"
            yield BadInput(problem, "Name a timer that josh-units does not write.")
        elif watched_by.setdefault(timer, name) != name:
            problem = f"{places[name]}: timer: {watched_by[timer]} watches {timer} too"
            yield BadInput(problem, "Keep one.")


def _pool_warnings(
    documents: Documents, sources: dict[str, Source], places: dict[str, str]
) -> Iterator[str]:
    """Yield warnings of unused pools, and of names that look like a mistyped pool's."""
    first_member = {source.pool: name for name, source in reversed(sources.items()) if source.pool}
    suggester = NameSuggester(documents.pools)
    for pool, name in first_member.items():
        if pool not in documents.pools and (hint := suggester.did_you_mean(pool)):
            yield f"{places[name]}: there is no [pool.{pool}], so that pool has one slot. {hint}"
    for pool, table in documents.pools.items():
        if pool not in first_member:
            yield f"{table.place}: no source is in it; give those that should be the key pool"


def _cycle_in_words(cycle: list[str]) -> str:
    """Join a cycle's names with arrows. Of a long one, only both ends are shown."""
    if len(cycle) > 10:
        cycle = [*cycle[:4], f"({len(cycle) - 7:,} more)", *cycle[-3:]]
    return " -> ".join(cycle)


def _alert_mistakes(documents: Documents) -> Iterator[BadInput]:
    alerts = documents.tables["alerts"]
    for key in ("webhook_url", "heartbeat_url"):
        if key in alerts and f"{key}_file" in alerts:
            place = f"{documents.file_of[f'[alerts] {key}']}: [alerts]"
            yield BadInput(f"{place}: it has both {key} and {key}_file", "Keep one.")
    if alerts.get("timeout") == 0:
        place = f"{documents.file_of['[alerts] timeout']}: [alerts]"
        yield BadInput(f"{place}: timeout: no delivery can be made in 0s", 'Try "30s".')


ALERTS = "[alerts]"


def differences(installed: Config, wanted: Config) -> list[str]:
    """Return the names of the sources that differ, and of the other parts that do."""
    names = sorted(installed.sources.keys() | wanted.sources.keys())
    found = [name for name in names if installed.sources.get(name) != wanted.sources.get(name)]
    if installed.host._replace(config="") != wanted.host._replace(config=""):
        found.append("the host's settings")
    if installed.alerts != wanted.alerts:
        found.append(ALERTS)
    return found
