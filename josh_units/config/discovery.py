"""`[[discover]]` to the settings of the sources that it finds, and the import check for `class`."""

import shutil
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from josh_units.config import keys, values
from josh_units.config.documents import Table, too_many_sources
from josh_units.config.inspection import inspect, is_sandboxed, with_drop_ins
from josh_units.config.presets import expand_homes, preset_settings
from josh_units.config.resolve import merge_layers
from josh_units.errors import BadInput
from josh_units.host.scope import Scope
from josh_units.model.source import Source
from josh_units.text.wording import listed, printable

_HOW_IT_RUNS = (
    *("python", "user", "working_directory", "environment", "env_file", "env_syntax"),
    *("sandbox", "writable", "service"),
)
_NO_SOURCE = "units"  # a reserved name, so it has no folder and no group
_KEY_OF_ATTRIBUTE = {
    "schedule": "schedule",
    "timezone": "timezone",
    "dialect": "dialect",
    "depends_on": "depends_on",
    "schedule_mode": "mode",
}
DEFAULT_TIMEOUT = 30


def discover(
    scope: Scope,
    table: Table,
    defaults: dict[str, Any],
    mistakes: list[BadInput],
    host_faults: list[BadInput],
) -> Iterator[tuple[str, Table]]:
    """Yield each discovered name with its settings: the table's too, but not `[defaults]`."""
    shared = merge_layers(defaults, table.settings)
    for key in ("target", "python"):
        if key not in shared:
            raise BadInput(f"{key} is missing", keys.DISCOVER[key].meaning)
    target, timeout = shared.pop("target"), shared.pop("discovery_timeout", DEFAULT_TIMEOUT)
    preset = preset_settings(shared)
    in_force = merge_layers(merge_layers(defaults, preset), table.settings)
    how = {key: in_force[key] for key in _HOW_IT_RUNS if key in in_force}
    how["writable"] = expand_homes(how, _NO_SOURCE, table.place, []).get("writable", ())
    probe = with_drop_ins(Source(_NO_SOURCE, **expand_homes(how, None, table.place, host_faults)))
    [answer] = inspect(scope, probe, [("registry", target)], timeout)
    if "error" in answer:
        raise _failed_import(scope, probe, target, answer["error"])
    if not answer["sources"]:
        raise BadInput(f"{target} gave no sources", "Mend it, or remove this table.")
    if len(answer["sources"]) > keys.MAX_SOURCES:
        raise too_many_sources(target)
    for found in answer["sources"]:
        try:
            name = _name(found)
        except BadInput as error:
            mistakes.append(error.within(f"{table.place}: {found['class'] or target}"))
            continue
        place = f"{table.place}: source {name}"
        declared = {
            key: found[attribute]
            for attribute, key in _KEY_OF_ATTRIBUTE.items()
            if found[attribute] not in (None, "")
        }
        settings = merge_layers(
            table.settings, keys.read_table(declared, keys.SOURCE, Path("/"), place, mistakes)
        )
        origins = dict.fromkeys([*table.settings, "class"], "discover")
        origins |= dict.fromkeys(declared, "class")
        yield name, Table(place, settings | _what_runs(name, found, target, shared), origins)


def check_classes(scope: Scope, sources: dict[str, Source]) -> Iterator[BadInput]:
    """Import the class of each source, keyed by its place, and yield what is wrong.

    Sources that run alike share one interpreter, which sees the folders of none of them.
    """
    alike: dict[Source, dict[str, Source]] = defaultdict(dict)
    for place, source in sources.items():
        if not scope.is_trial or shutil.which(source.program):
            own = with_drop_ins(source)
            probe = Source(_NO_SOURCE, **{key: getattr(own, key) for key in _HOW_IT_RUNS})
            alike[probe][place] = own
    for probe, group in alike.items():
        try:
            answers = _import_classes(scope, probe, list(group.values()))
        except BadInput as error:
            yield error.within(next(iter(group)))
            continue
        for (place, source), answer in zip(group.items(), answers, strict=True):
            if "error" in answer:
                path = source.class_path or ""
                yield _failed_import(scope, source, path, answer["error"]).within(place)
            elif answer["missing"]:
                yield lacks_methods(answer["missing"]).within(place)


def _import_classes(scope: Scope, probe: Source, sources: list[Source]) -> list[dict[str, Any]]:
    """Import them together, and then alone each that has failed, as it may need its own folder."""

    def ask(runs_as: Source, about: list[Source]) -> list[dict[str, Any]]:
        orders = [("class", source.class_path or "") for source in about]
        return inspect(scope, runs_as, orders, DEFAULT_TIMEOUT * 2)

    if len(sources) == 1:
        return ask(sources[0], sources)
    answers, confirmed = ask(probe, sources), []
    for index, answer in enumerate(answers):
        if "error" in answer and answer not in confirmed:
            [answers[index]] = ask(sources[index], [sources[index]])
            if answers[index] == answer:  # a broken module may fail hundreds of them
                confirmed.append(answer)
    return answers


def lacks_methods(missing: list[str]) -> BadInput:
    """Return the error for a class that lacks these methods."""
    return BadInput(
        f"its class has no {listed(missing, 'or')} method",
        "Give it discover, fetch, parse and load, or set command.",
    )


def _name(found: dict[str, Any]) -> str:
    if found["name"] is None:
        raise BadInput("it has no name", "Give it a `name` attribute.")
    return values.source_name(found["name"])


def _what_runs(
    name: str, found: dict[str, Any], target: str, shared: dict[str, Any]
) -> dict[str, Any]:
    if "command" in shared:
        if isinstance(command := shared["command"], str):
            return {"command": command.replace("{name}", name)}
        return {"command": tuple(word.replace("{name}", name) for word in command)}
    registry = None if found["class"] else target
    return {"class": found["class"], "registry": registry, "missing": found["missing"]}


def _failed_import(scope: Scope, source: Source, path: str, error: str) -> BadInput:
    hint = "Mend it; imports come from working_directory and the interpreter's packages."
    if is_sandboxed(scope, source):
        hint += " It is imported in its sandbox, which `writable` and `depends_on` can widen."
    return BadInput(f"{path} failed: {printable(error)}", hint)
