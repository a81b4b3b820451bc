"""The file of the web server's tokens, which holds only their hashes. Root alone can write it."""

import json
from collections.abc import Callable, Collection
from dataclasses import asdict, dataclass, replace

from josh_units.errors import JoshUnitsError
from josh_units.host import files
from josh_units.host.scope import Scope
from josh_units.model import paths


@dataclass(frozen=True)
class Token:
    """A token as it is stored: its hash, and the sources that it may trigger."""

    label: str
    sources: list[str] | None  # None for all, later ones too
    created_at: str
    sha256: str
    removed_sources: tuple[str, ...] = ()  # not covered, unless `renamed_from` takes one over

    def covers(self, name: str) -> bool:
        """Whether it may trigger that source."""
        return self.sources is None or name in self.sources


def read_tokens(scope: Scope) -> list[Token]:
    """Read the stored tokens. Raises an error if the file is damaged."""
    path = scope.at(paths.TOKENS_FILE)
    try:
        with open(path, "rb") as file:
            return tokens_in(file.read())
    except FileNotFoundError:
        return []
    except (ValueError, KeyError, TypeError):
        raise JoshUnitsError(f"{path} is damaged", "Delete it and create new tokens.") from None


def tokens_in(text: str | bytes) -> list[Token]:
    """Parse the text of the tokens' file."""
    return [_token(stored) for stored in json.loads(text)["tokens"]]


def as_json(tokens: list[Token]) -> str:
    """Return the text of the tokens' file."""
    return json.dumps({"tokens": [asdict(token) for token in tokens]}, indent=2) + "\n"


def write_tokens(scope: Scope, tokens: list[Token]) -> None:
    """Store the tokens, so that the web server can read them."""
    group = scope.group_id(paths.WEB_ACCOUNT)
    files.write_atomically(scope.at(paths.TOKENS_FILE), as_json(tokens), 0o640, group)


def rename_in_scopes(scope: Scope, old: str, new: str) -> None:
    """Let each token that covered the old name cover the new one instead."""

    def renamed(token: Token) -> Token:
        if token.sources is None or old not in (*token.sources, *token.removed_sources):
            return token
        removed = tuple(name for name in token.removed_sources if name != old)
        sources = sorted({*token.sources, new} - {old})
        return replace(token, sources=sources, removed_sources=removed)

    _change_each(scope, renamed)


def narrow_scopes(scope: Scope, removed: Collection[str], reused: Collection[str]) -> None:
    """Let no token cover the `removed` sources, nor remember a name that is `reused`."""

    def narrowed(token: Token) -> Token:
        if token.sources is None:
            return token
        kept = [name for name in token.sources if name not in removed]
        former = {*token.sources, *token.removed_sources} - {*kept, *reused}
        return replace(token, sources=kept, removed_sources=tuple(sorted(former)))

    _change_each(scope, narrowed)


def _change_each(scope: Scope, change: Callable[[Token], Token]) -> None:
    with files.exclusive(scope.at(paths.TOKENS_LOCK)):
        tokens = read_tokens(scope)
        if (changed := list(map(change, tokens))) != tokens:
            write_tokens(scope, changed)


def _token(stored: dict[str, object]) -> Token:
    sources, removed = stored["sources"], stored.get("removed_sources", [])
    if not (sources is None or isinstance(sources, list)) or not isinstance(removed, list):
        raise TypeError(sources)  # `in` would match any part of a string
    label, created_at, sha256 = (str(stored[key]) for key in ("label", "created_at", "sha256"))
    return Token(label, sources, created_at, sha256, tuple(removed))
