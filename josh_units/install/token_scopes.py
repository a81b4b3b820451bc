"""Taking a removed source out of the tokens, so that none covers a later source of its name."""

from collections.abc import Collection
from contextlib import suppress

from josh_units.errors import JoshUnitsError
from josh_units.host import settings, tokens
from josh_units.host.scope import Scope
from josh_units.records import known
from josh_units.text.wording import some_of


def drop_removed_sources(scope: Scope) -> list[str]:
    """Take out each name that neither this host nor its cluster has. Gives warnings."""
    if unknown := _named_sources(scope) - set(settings.source_names(scope)):
        return drop_sources(scope, unknown - known.others(scope).keys())
    return []


def drop_sources(scope: Scope, names: Collection[str]) -> list[str]:
    """Take out these names. Gives warnings."""
    if _named_sources(scope).isdisjoint(names):
        return []
    lost = tokens.narrow_scopes(scope, lambda name: name not in names)
    return [f"the token {label} no longer covers {some_of(gone)}" for label, gone in lost.items()]


def _named_sources(scope: Scope) -> set[str]:
    with suppress(JoshUnitsError):  # a damaged file admits nobody, and is no reason to stop
        return {name for token in tokens.read_tokens(scope) for name in token.sources or ()}
    return set()
