"""Cron schedules as exact systemd timers, with every run on record.

The library face is `discover_sources` and `run_source`. They load on first use, because the runner
imports this package at every fire.
"""

from typing import TYPE_CHECKING

__version__ = "0.4.0"
__all__ = ["JoshUnitsError", "RunResult", "Source", "discover_sources", "run_source"]

if TYPE_CHECKING:
    from josh_units.commands.run import RunResult
    from josh_units.errors import JoshUnitsError
    from josh_units.library import discover_sources, run_source
    from josh_units.model.source import Source
else:

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from josh_units import library

        return getattr(library, name)
