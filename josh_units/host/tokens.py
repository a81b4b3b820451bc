"""The file of the web server's tokens, which holds only their hashes. Root alone can write it."""

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace

from josh_units.errors import JoshUnitsError
from josh_units.host import files
from josh_units.host.accounts import find_user
from josh_units.host.scope import Scope
from josh_units.model import paths


@dataclass(frozen=True)
class Token:
    label: str
    sources: list[str] | None  # None for all, later ones too
    created_at: str
    sha256: str

    def covers(self, name: str) -> bool:
        return self.sources is None or name in self.sources


def read_tokens(scope: Scope) -> list[Token]:
    path = scope.at(paths.TOKENS_FILE)
    try:
        with open(path, "rb") as file:
            return tokens_in(file.read())
    except FileNotFoundError:
        return []
    except (ValueError, KeyError, TypeError):
        raise JoshUnitsError(f"{path} is damaged", "Delete it and create new tokens.") from None


def tokens_in(text: str | bytes) -> list[Token]:
    return [_token(stored) for stored in json.loads(text)["tokens"]]


def as_json(tokens: list[Token]) -> str:
    return json.dumps({"tokens": [asdict(token) for token in tokens]}, indent=2) + "\n"


def write_tokens(scope: Scope, tokens: list[Token]) -> None:
    reader = find_user(paths.WEB_ACCOUNT) if scope.has_accounts else None
    group = reader.pw_gid if reader else -1
    files.write_atomically(scope.at(paths.TOKENS_FILE), as_json(tokens), 0o640, group)


def rename_in_scopes(scope: Scope, old: str, new: str) -> None:
    with files.exclusive(scope.at(paths.TOKENS_LOCK)):
        tokens = read_tokens(scope)
        renamed = [
            replace(token, sources=sorted({*token.sources, new} - {old}))
            if token.sources and old in token.sources
            else token
            for token in tokens
        ]
        if renamed != tokens:
            write_tokens(scope, renamed)


def narrow_scopes(scope: Scope, is_kept: Callable[[str], bool]) -> dict[str, list[str]]:
    """Take the other sources out of every token. Gives the names that each label has lost."""
    with files.exclusive(scope.at(paths.TOKENS_LOCK)):
        narrowed, lost = [], {}
        for token in read_tokens(scope):
            kept = token.sources and list(filter(is_kept, token.sources))
            narrowed.append(replace(token, sources=kept))
            if kept != token.sources:
                lost[token.label] = sorted(set(token.sources or ()) - set(kept or ()))
        if lost:
            write_tokens(scope, narrowed)
    return lost


def _token(stored: dict[str, object]) -> Token:
    sources = stored["sources"]
    if not (sources is None or isinstance(sources, list)):
        raise TypeError(sources)  # `in` would match any part of a string
    return Token(str(stored["label"]), sources, str(stored["created_at"]), str(stored["sha256"]))
