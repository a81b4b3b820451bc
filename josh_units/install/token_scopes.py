"""Taking a removed source out of the tokens, so that none covers a later source of its name."""

from collections.abc import Collection
from contextlib import suppress

from josh_units.errors import JoshUnitsError
from josh_units.host import settings, tokens
from josh_units.host.scope import Scope
from josh_units.store import lookup
from josh_units.text.wording import some_of


def drop_removed_sources(scope: Scope) -> list[str]:
    """Take each name that no host has out of the tokens. Returns warnings."""
    named = {name for token in _scoped_tokens(scope) for name in token.sources or ()}
    unknown = named - set(settings.source_names(scope))
    return drop_sources(scope, unknown - lookup.published(scope).keys() if unknown else ())


def drop_sources(scope: Scope, names: Collection[str]) -> list[str]:
    """Take these names out of the tokens. Returns warnings."""
    if scoped := _scoped_tokens(scope):
        tokens.narrow_scopes(scope, names, reused=settings.source_names(scope))
    return [
        f"the token {token.label} no longer covers {some_of(lost)}"
        for token in scoped
        if (lost := [name for name in token.sources or () if name in names])
    ]


def _scoped_tokens(scope: Scope) -> list[tokens.Token]:
    with suppress(JoshUnitsError):  # a damaged file admits nobody, and is no reason to stop
        return [token for token in tokens.read_tokens(scope) if token.sources is not None]
    return []
