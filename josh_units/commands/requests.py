"""What operators ask for without root: triggers, pauses, mutes, and a class's progress."""

import os
from collections.abc import Callable

from josh_units.host import settings
from josh_units.host.files import open_plain_file, try_to_lock
from josh_units.host.scope import Scope
from josh_units.model import paths
from josh_units.model.run import Progress
from josh_units.model.source import Source
from josh_units.store import Checkpoint, Store, lookup


def request_run(scope: Scope, name: str, actor: str) -> bool:
    """Queue a trigger, and return whether the dispatcher listens. If not, the trigger waits."""
    lookup.refuse_watched(scope, lookup.source(scope, name).source, "trigger")
    with Store(scope) as store:
        store.trigger(name, actor)
    return store.is_dispatcher_listening


def mute(scope: Scope, names: list[str] | None, actor: str, until: float) -> list[str]:
    """Mute the named sources, or all if `names` is None, and return their names."""
    with Store(scope) as store:
        chosen = list(_find_sources(store, names))
        store.mute(chosen, actor, until)
    return chosen


def unmute(scope: Scope, names: list[str] | None) -> list[str]:
    """Unmute the named sources, or all, and return the names of those that were muted."""
    with Store(scope) as store:
        chosen = _find_sources(store, names)
        return store.unmute(chosen)


def pause(
    scope: Scope, names: list[str] | None, actor: str, reason: str | None, until: float | None
) -> dict[Source, float | None]:
    """Pause the named sources, or all that are not paused yet. Return the end of each pause.

    A pause would not hold a watched timer, so one is passed over, or refused if it is asked for.
    """
    with Store(scope) as store:
        found = _find_sources(store, names)
        chosen = {name: source for name, source in found.items() if not source.timer}
        for name in (name for name in found if not chosen or name in (names or ())):
            lookup.refuse_watched(scope, found[name], "pause")
        ends = store.pause(chosen, actor, reason, until, spares_the_paused=not names)
    return {chosen[name]: end for name, end in ends.items()}


def resume(scope: Scope, names: list[str] | None) -> list[str]:
    """Resume the named sources, or all, and return the names of those that changed.

    A named source also returns to its declared mode.
    """
    with Store(scope) as store:
        chosen = _find_sources(store, names)
        return store.resume(chosen.values(), restores_modes=bool(names))


def edit_progress(scope: Scope, name: str, change: Callable[[Checkpoint], Progress]) -> None:
    """Change a class's checkpoint under the source's lock, or raise `LockHeld`."""
    path = scope.at(paths.lock_file(settings.read_host(scope).lock_dir, name))
    scope.create_lock_file(path)
    with open(open_plain_file(path, os.O_RDONLY), "rb") as lock, Store(scope) as store:
        store.edit_checkpoint(name, lambda: try_to_lock(lock.fileno()), change)


def _find_sources(store: Store, names: list[str] | None) -> dict[str, Source]:
    names = lookup.expand_patterns(store.scope, names or (), store.published_sources)
    chosen = lookup.sources(store.scope, names, store.published_sources)
    return {
        name: found.source if (found := chosen[name]) else Source(name) for name in sorted(chosen)
    }
