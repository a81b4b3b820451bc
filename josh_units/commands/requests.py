"""What operators ask for without root: triggers, pauses, mutes, and a class's progress."""

import os
from collections.abc import Callable

from josh_units.host import settings
from josh_units.host.files import open_plain_file, try_to_lock
from josh_units.host.scope import Scope
from josh_units.model import paths
from josh_units.model.run import Progress
from josh_units.model.source import Source
from josh_units.model.start import Planned
from josh_units.store import Checkpoint, Store, lookup


def request_run(scope: Scope, name: str, actor: str) -> bool:
    """Queue a trigger. Gives whether the dispatcher was told; if not, it keeps until it is."""
    lookup.source(scope, name)
    with Store(scope) as store:
        store.trigger(name, actor)
    return store.is_dispatcher_listening


def zone_of(scope: Scope, name: str) -> str:
    """The zone in which a time for that source is read."""
    return lookup.source(scope, name).source.calendar_zone or scope.timezone()


def plan_run(scope: Scope, plan: Planned) -> bool:
    """Have it triggered at that time. Gives whether the dispatcher was told."""
    with Store(scope) as store:
        store.plan_run(plan)
    return store.is_dispatcher_listening


def cancel_plans(scope: Scope, name: str, at: float | None) -> list[Planned]:
    with Store(scope) as store:
        return store.cancel_plans(name, at)


def mute(scope: Scope, names: list[str] | None, actor: str, until: float) -> list[str]:
    """Mute the named sources, or all if `names` is None, and return their names."""
    with Store(scope) as store:
        chosen = list(_chosen(store, names))
        store.mute(chosen, actor, until)
    return chosen


def unmute(scope: Scope, names: list[str] | None) -> list[str]:
    with Store(scope) as store:
        chosen = _chosen(store, names)
        return store.unmute(chosen)


def pause(
    scope: Scope, names: list[str] | None, actor: str, reason: str | None, until: float | None
) -> dict[Source, float | None]:
    """Give the end of each pause that it set. None names all, and leaves earlier pauses alone."""
    with Store(scope) as store:
        chosen = _chosen(store, names)
        ends = store.pause(chosen, actor, reason, until, spares_the_paused=not names)
    return {chosen[name]: end for name, end in ends.items()}


def resume(scope: Scope, names: list[str] | None) -> list[str]:
    """Give the names that it resumed. A named source also returns to its declared mode."""
    with Store(scope) as store:
        chosen = _chosen(store, names)
        return store.resume(chosen.values(), restores_modes=bool(names))


def edit_progress(scope: Scope, name: str, change: Callable[[Checkpoint], Progress]) -> None:
    """Do so under the source's lock, or raise `LockHeld`."""
    path = scope.at(paths.lock_file(settings.read_host(scope).lock_dir, name))
    scope.create_lock_file(path)
    with open(open_plain_file(path, os.O_RDONLY), "rb") as lock, Store(scope) as store:
        store.edit_checkpoint(name, lambda: try_to_lock(lock.fileno()), change)


def _chosen(store: Store, names: list[str] | None) -> dict[str, Source]:
    chosen = lookup.sources(store.scope, names or (), store.published_sources)
    return {name: one.source if (one := chosen[name]) else Source(name) for name in sorted(chosen)}
