"""What a source's settings take from its user's account: `~`, and a preset's layer.

That layer lies between `[defaults]` and a source's own keys.
"""

import os
from typing import Any

from josh_units.errors import BadInput
from josh_units.host.accounts import find_user
from josh_units.model.paths import ACCOUNT, work_dir
from josh_units.text.times import MINUTE

PRESETS = ("cron", "none")

_PATH_KEYS = ("working_directory", "env_file", "python")

CRON_VARIABLES = {"SHELL": "/bin/sh", "PATH": "/usr/bin:/bin"}
# Cron reads these through PAM at each run. As there, the job's own variables win.
_HOST_VARIABLES = ("-/etc/environment", "-/etc/default/locale")


def preset_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """Return what the preset named in a source's `settings` gives that source."""
    return _cron(settings) if settings.get("preset") == "cron" else {}


def expand_homes(
    settings: dict[str, Any], name: str | None, place: str, mistakes: list[BadInput]
) -> dict[str, Any]:
    """Fill in `~` and `~USER` in the paths of a source, whose name may not be known yet."""

    def expanded(path: Any) -> Any:
        if not (isinstance(path, str) and path.startswith("~")):
            return path
        owner, _, rest = path[1:].partition("/")
        user = owner or settings.get("user", ACCOUNT)
        if user == ACCOUNT and name:
            return os.path.normpath(os.path.join(work_dir(name), rest))
        if user != ACCOUNT and isinstance(user, str) and (account := find_user(user)):
            return os.path.normpath(os.path.join(account.pw_dir, rest))
        hint = "Set user to one that exists, or write the path in full."
        mistakes.append(BadInput(f"{place}: there is no home for {path}", hint))
        return path

    found = {key: expanded(settings[key]) for key in _PATH_KEYS if key in settings}
    for key in ("command", "only_if"):
        if isinstance(argv := settings.get(key), tuple) and argv:
            found[key] = (expanded(argv[0]), *argv[1:])
    if isinstance(writable := settings.get("writable"), tuple):
        found["writable"] = tuple(map(expanded, writable))
    return settings | found


def _cron(settings: dict[str, Any]) -> dict[str, Any]:
    user = settings.get("user", ACCOUNT)
    variables = CRON_VARIABLES | {"LOGNAME": user}
    preset: dict[str, Any] = {
        "service": tuple(("EnvironmentFile", file) for file in _HOST_VARIABLES),
        "wait_for_children": "next-tick",
        "sandbox": False,
        "randomized_delay": 0,
        "timeout": None,
        "retry": (),
        "pool": None,
        "blackout": (),
        "min_records": None,
        "pipefail": None,
        # These are the usual values, which a default would otherwise change.
        "dialect": "cron",
        "stdin": "",
        "grace": 5 * MINUTE,
        "catch_up": "every" in settings,
        "depends_on": (),
        "only_if": (),
        "mail_output": False,
    }
    # Our own account has a home for each source. A user whom the host lacks stops the install.
    if isinstance(user, str) and user != ACCOUNT and (account := find_user(user)):
        variables["HOME"] = preset["working_directory"] = account.pw_dir
    return preset | {"environment": tuple(variables.items())}
