"""Withdrawing a published status page whose details are no longer wanted there."""

import os

from josh_units.errors import JoshUnitsError
from josh_units.host import files
from josh_units.host.scope import Scope
from josh_units.host.settings import HostSettings

_PLACEHOLDER = """<!doctype html>
<meta http-equiv="refresh" content="60">
<title>josh-units</title>
<p>This status page was withdrawn when its settings changed.</p>
"""


def withdraw_details(scope: Scope, old: HostSettings | None, new: HostSettings) -> list[str]:
    """Replace the old page with a placeholder, as no health pass may. Returns warnings."""
    if not (old and old.dashboard_file and old.dashboard_details):
        return []
    file = scope.at(old.dashboard_file)
    is_still_wanted = new.dashboard_details and new.dashboard_file == old.dashboard_file
    if is_still_wanted or not os.path.isfile(file):
        return []
    try:
        files.replace_text(file, _PLACEHOLDER)
    except (OSError, JoshUnitsError) as error:
        return [f"{file} still shows the details, so delete it ({error})"]
    return []
