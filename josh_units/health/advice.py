"""Advice that is safe to follow on this host."""

import shlex

from josh_units.store.settings import HostSettings
from josh_units.system.layout import CONFIG_FILE, Layout


def naming_config(layout: Layout, host: HostSettings, advice: str) -> str:
    """The advice, with `--config` wherever it is needed.

    A bare `install` reads the usual file, and would remove the sources of any other.
    """
    if host.config == layout.at(CONFIG_FILE):
        return advice
    command = f"`josh-units install --config {shlex.quote(host.config)}`"
    return advice.replace("`josh-units install`", command)
