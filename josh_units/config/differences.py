"""What a configuration says otherwise than is installed. Pure."""

from josh_units.config.loader import Config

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
