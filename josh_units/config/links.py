"""The patterns in `after` and `depends_on`, turned into names. Pure."""

from collections.abc import Collection, Iterable
from typing import Any

from josh_units.errors import BadInput
from josh_units.model import patterns
from josh_units.text.wording import quoted

LINK_KEYS = ("depends_on", "after")


class PatternExpander:
    """Replaces the patterns in sources' links with the names of one configuration.

    Other hosts' sources never match. Such a host could not remove one while we named it, and we
    would name it for as long as it was there.
    """

    def __init__(self, names: Iterable[str], is_in_cluster: bool) -> None:
        self._names = sorted(names)
        self._hint = "Check it against the names of the sources, or remove it here."
        if is_in_cluster:
            self._hint = "A pattern covers this host's sources; name those of other hosts in full."
        self._matches: dict[str, list[str]] = {}
        self.used: dict[str, list[str]] = {}  # the patterns of each source that has any

    def expand(
        self, name: str, settings: dict[str, Any], own_keys: Collection[str]
    ) -> tuple[dict[str, Any], list[BadInput]]:
        """Return the source's settings with names for patterns, and the mistakes in those.

        A pattern from outside its own table may match the source alone, being meant for others.
        """
        expanded, mistakes = {}, []
        for key in (key for key in LINK_KEYS if isinstance(settings.get(key), tuple)):
            names = []
            for word in settings[key]:
                if not patterns.is_pattern(word):
                    names.append(word)
                    continue
                self.used.setdefault(name, []).append(word)
                if word not in self._matches:
                    self._matches[word] = patterns.matches(word, self._names)
                found = self._matches[word]
                names += (other for other in found if other != name)
                if not found:
                    mistakes.append(patterns.no_match(word, self._hint).within(key))
                elif found == [name] and key in own_keys:
                    problem = f"{key}: {quoted(word)} matches only this source itself"
                    mistakes.append(BadInput(problem, self._hint))
            expanded[key] = tuple(dict.fromkeys(names))
        return settings | expanded, mistakes
