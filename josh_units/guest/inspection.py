"""Importing classes, calling registries, and reading what they declare."""

from __future__ import annotations

import importlib
import inspect
import traceback
from typing import Any

from .tracebacks import is_guest_file

STAGES = ("discover", "fetch", "parse", "load")
DECLARATIONS = ("schedule", "timezone", "dialect", "depends_on", "schedule_mode")


def import_object(path: str) -> Any:
    """Import and return the object at `module:attribute`."""
    module, _, attributes = path.partition(":")
    found = importlib.import_module(module)
    for attribute in attributes.split("."):
        found = getattr(found, attribute)
    return found


def registered(target: str) -> list[tuple[Any, Any]]:
    """Return the names and objects that a registry gives."""
    found = import_object(target)
    found = found() if callable(found) else found
    if inspect.iscoroutine(found):
        import asyncio

        found = asyncio.run(found)
    pairs = found.items() if hasattr(found, "items") else ((None, item) for item in found)
    return [(declared(item, "name") or key, item) for key, item in pairs]


def declared(item: Any, attribute: str) -> Any:
    """Return an attribute of a class or an instance as plain data, or None if it has none."""
    value = getattr(item, attribute, None)
    if isinstance(value, property):
        value = getattr(item(), attribute)
    value = getattr(value, "value", getattr(value, "key", value))  # an Enum, or a ZoneInfo
    return sorted(value, key=str) if isinstance(value, (set, frozenset)) else value


def import_path(item: Any) -> str | None:
    """Return `module:Class` for a class that can be imported by it, or None.

    A run then imports this class alone, and another's broken module cannot touch it.
    """
    try:
        path = f"{item.__module__}:{item.__qualname__}"
        return path if inspect.isclass(item) and import_object(path) is item else None
    except (AttributeError, ImportError):
        return None


def missing_stages(item: Any) -> list[str]:
    """Return the names of the four methods that it lacks."""
    return [stage for stage in STAGES if not callable(getattr(item, stage, None))]


def inspect_target(kind: str, path: str) -> dict[str, Any]:
    """Describe a class or a registry for `install`, or the error that its import raised."""
    try:
        if kind == "class":
            return {"missing": missing_stages(import_object(path))}
        return {
            "sources": [
                {
                    "name": name,
                    "class": import_path(item),
                    "missing": missing_stages(item),
                    **{attribute: declared(item, attribute) for attribute in DECLARATIONS},
                }
                for name, item in registered(path)
            ]
        }
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        own = [f for f in frames if not is_guest_file(f.filename) and "importlib" not in f.filename]
        where = f" ({own[-1].filename}, line {own[-1].lineno})" if own else ""
        # Whole, since `install` must mask its secrets before it can shorten it.
        return {"error": f"{type(error).__name__}: {error}", "where": where}
