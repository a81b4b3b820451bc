"""Reading what earlier versions stored, in today's terms. Pure.

Each function takes the values in an old file, and returns those that today's file would hold. Old
databases are not read but migrated, by `sql/`.
"""

from typing import Any

_DEFAULTS = {"pipefail": False, "wait_for_children": 10, "env_syntax": "systemd"}
_ITSELF = "units"  # under this name the outbox kept the state of the tool itself
_SHELLS = (["/bin/sh", "-c"], ["/bin/bash", "-o", "pipefail", "-c"])


def source_of_format_1(values: dict[str, Any], origins: dict[str, str]) -> dict[str, Any]:
    """Convert a source's settings as 0.1 and 0.2 wrote them.

    They hold each key's value, whether it was set or was that version's default. A default is left
    out here, so that today's applies. In `origins`, 0.2 noted the layer of each key that was set.
    """
    unset = {
        key
        for key, default in _DEFAULTS.items()
        if values.get(key) == default and origins.get(key) in (None, "preset")
    }
    return {key: value for key, value in values.items() if key not in unset} | {
        "command": _command(values["command"]),
        "preset": "cron" if "preset" in origins.values() else None,
    }


def alerts_of_format_1(values: dict[str, Any]) -> dict[str, Any]:
    """Convert the settings of [alerts] as 0.1 and 0.2 wrote them."""
    return values | {"command": _command(values.get("command", []))}


def outbox(values: dict[str, Any], written_at: float) -> dict[str, Any]:
    """Convert an outbox of any version.

    0.1 wrote only `states`, `pending` and `stuck`. 0.2 wrote only whether there was a warning, and
    not to which channels it had gone.
    """
    states, of_itself = dict(values["states"]), dict(values.get("told_of_itself", {}))
    if _ITSELF in states:
        of_itself[""] = {"state": states.pop(_ITSELF), "at": written_at}
    sent = {name: dict(values.get("told", {}).get(name, {"at": written_at})) for name in states}
    for entry in sent.values():
        if entry.pop("has_warning", False):
            entry["warnings"] = None
    stuck = {name: {"since": written_at, "error": "it failed"} for name in values.get("stuck", ())}
    failing = stuck | values.get("failing", {})
    return values | {
        "states": states,
        "told": sent,
        "told_of_itself": of_itself,
        "failing": failing,
    }


def is_same_fingerprint(stored: str, present: str) -> bool:
    """Whether a configuration still has the stored fingerprint, of which 0.2 kept only half."""
    return present.startswith(stored)


def _command(argv: list[str]) -> str | list[str]:
    """A string was stored as the argv that ran it."""
    return argv[-2] if argv[:-2] in _SHELLS and argv[-1] == "sh" else argv
