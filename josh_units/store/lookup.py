"""Finding the sources that a user names: this host's, and in a cluster those of the others."""

import shlex
from collections.abc import Callable, Collection

from josh_units.errors import BadInput, OnlyWatched
from josh_units.host import settings
from josh_units.host.scope import Scope
from josh_units.model import patterns
from josh_units.model.source import Installed, Source
from josh_units.store.operations import Store
from josh_units.text.wording import listed, quoted


def sources(
    scope: Scope,
    names: Collection[str] = (),
    read_published: Callable[[], dict[str, Installed]] | None = None,
) -> dict[str, Installed | None]:
    """Read the settings of these sources, or of all if there are no names. None is for damage.

    A caller that has a store open gives its `published_sources`, which saves a connection.
    """
    own, others = set(settings.source_names(scope)), {}
    if not (names and set(names) <= own):
        others = read_published() if read_published else published(scope)
    if not (own or others):
        raise settings.NotInstalled(scope)
    for name in set(names) - {*own, *others}:
        if patterns.is_pattern(name):
            hint = f"Name one source. `josh-units status {name!r}` lists its matches."
            raise BadInput(f"{quoted(name)} is a pattern, which this verb does not take", hint)
        raise settings.unknown_source(name, sorted({*own, *others}))
    return {
        name: settings.find_undamaged_source(scope, name) if name in own else others[name]
        for name in names or sorted({*own, *others})
    }


def expand_patterns(
    scope: Scope,
    words: Collection[str],
    read_published: Callable[[], dict[str, Installed]] | None = None,
) -> list[str]:
    """Return the names with each pattern's matches in its place. Raises if a pattern has none."""
    found = {word: [word] for word in words}
    if wanted := list(filter(patterns.is_pattern, words)):
        others = read_published() if read_published else published(scope)
        if not (known := sorted({*settings.source_names(scope), *others})):
            raise settings.NotInstalled(scope)
        for pattern in wanted:
            found[pattern] = patterns.matches(pattern, known)
            if not found[pattern]:
                raise patterns.no_match(pattern, "`josh-units status` lists the sources.")
    return list(dict.fromkeys(name for names in found.values() for name in names))


def source(scope: Scope, name: str) -> Installed:
    """Read one source's settings. Raises if there is no such source, or they are damaged."""
    return sources(scope, [name])[name] or settings.read_source(scope, name)


def source_here(scope: Scope, name: str, verb: str = "run") -> Installed:
    """Read the same, for a verb that needs this host's runner. A watched timer has none."""
    refuse_watched(scope, source(scope, name).source, verb)
    return declared_here(scope, name)


def refuse_watched(scope: Scope, wanted: Source, verb: str) -> None:
    """Raise `OnlyWatched` if the source is a timer that is not ours, which the verb would steer."""
    if wanted.timer:
        timer = shlex.quote(wanted.timer)
        hint = f"Use systemctl on its service, which `systemctl status {timer}` names."
        if verb == "pause":
            mute = f"`josh-units mute {wanted.name}`"
            hint = f"`systemctl stop {timer}` holds the timer, and {mute} its alerts."
        problem = f"`{verb}` does not apply to {wanted.name}, which only watches {wanted.timer}"
        raise OnlyWatched(problem, scope.as_typed(hint))


def declared_here(scope: Scope, name: str) -> Installed:
    """Read one source's settings, for what only a host that declares it can do."""
    if name not in settings.source_names(scope) and source(scope, name):
        with Store(scope) as store:
            hosts = listed(store.other_hosts_of([name]).get(name, ["other hosts"]))
        hint = f"Do this there. `josh-units trigger {name}` works from any host."
        raise BadInput(f"{name} is installed only on {hosts}", hint)
    return settings.read_source(scope, name)


def published(scope: Scope) -> dict[str, Installed]:
    """Read all that the hosts of its cluster have published, if this host is in one."""
    with Store(scope) as store:
        return store.published_sources()
