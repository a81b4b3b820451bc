"""Who is held up by whom: by a failure, by work that is under way, or by a full pool. Pure."""

from collections import defaultdict
from collections.abc import Collection, Mapping

from josh_units.health.reasons import blockers_among
from josh_units.model.health import Health
from josh_units.model.source import Source

Links = dict[str, list[str]]


def named_in(text: str | None, names: Collection[str]) -> list[str]:
    """Those of the names that a stored text mentions. Nothing else in it is published."""
    return sorted({word for word in str(text or "").replace(",", " ").split() if word in names})


def direct_holders(
    row: Health, sources: Mapping[str, Source], awaited: Collection[str], running: Collection[str]
) -> list[str]:
    """The sources in its way: those that health names, the `awaited`, and those in its pool."""
    if row.schedule_mode == "paused" or row.last_status == "running":
        return []
    source = sources[row.source]
    found = {*blockers_among(source.after, row), *named_in(row.waiting_for, sources), *awaited}
    if row.queued_for == "pool" and source.pool:
        found.update(name for name in running if sources[name].pool == source.pool)
    return sorted(name for name in found if name in sources and name != row.source)


def with_first_causes(held_up_by: Links) -> Links:
    """Add the sources at the head of each chain, since those are the ones to mend or wait for."""
    holds_up = reverse(held_up_by)
    found = {name: set(holders) for name, holders in held_up_by.items()}
    for head in (name for name in held_up_by if not held_up_by[name]):
        reached, edge = set[str](), set(holds_up[head])
        while edge:
            reached |= edge
            edge = {further for name in edge for further in holds_up[name]} - reached
        for name in reached:
            found[name].add(head)
    return {name: sorted(holders) for name, holders in found.items()}


def reverse(links: Links) -> Links:
    found = defaultdict(list)
    for name in sorted(links):
        for other in links[name]:
            found[other].append(name)
    return {name: found[name] for name in links}
