"""Which upstream sources a chained run is blocked by, and which it waits for. Pure.

All work carries the time at which it began, or at which the work began that led to it. A chained
run waits only for work whose origin is no later than its own queueing. So the end of a diamond runs
once, and an upstream source that is always busy cannot starve it.
"""

from collections.abc import Mapping

from josh_units.store.chains import Upstream


def blockers(after: tuple[str, ...], upstream: Mapping[str, Upstream]) -> list[str]:
    """Those of `after` that are failed or blocked, or have never run and are not about to."""
    found = []
    for name in (name for name in after if name in upstream):
        chain = _chain_to(name, upstream)
        is_idle = all(one.busy_since is None for one in chain)
        if any(one.is_broken for one in chain) or (is_idle and not upstream[name].has_run):
            found.append(name)
    return found


def awaited(
    after: tuple[str, ...], upstream: Mapping[str, Upstream], queued_at: float
) -> list[str]:
    """The sources with work to wait for, and those of `after` whose first run is on its way."""
    return sorted(
        name
        for name, one in upstream.items()
        if (one.busy_since is not None and one.busy_since <= queued_at)
        or (name in after and not one.has_run)
    )


def _chain_to(name: str, upstream: Mapping[str, Upstream]) -> list[Upstream]:
    """That source, and all that it comes after."""
    names, seen = [name], {name}
    for one in names:
        further = (set(upstream[one].after) & upstream.keys()) - seen
        names += further
        seen |= further
    return [upstream[one] for one in names]
