"""Bearer tokens. Only their hashes are kept, in a file that root alone can write.

A token is 256 random bits, so there is nothing for a slow hash to protect.
"""

import hmac
import json
import re
import secrets
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from hashlib import sha256

from josh_units.errors import BadInput, JoshUnitsError
from josh_units.install import web_host
from josh_units.store import settings
from josh_units.system import clock, files
from josh_units.system import layout as paths
from josh_units.system.accounts import find_user
from josh_units.system.layout import Layout
from josh_units.text.times import to_utc_text
from josh_units.text.wording import did_you_mean, quoted

_PREFIX = "josh_"  # lets a secret scanner know one
_LABEL = r"[A-Za-z0-9][A-Za-z0-9_.@-]{0,63}"


@dataclass(frozen=True)
class Token:
    label: str
    sources: list[str] | None  # None for all, later ones too
    created_at: str
    sha256: str

    def covers(self, name: str) -> bool:
        return self.sources is None or name in self.sources


def create(layout: Layout, label: str, sources: Sequence[str]) -> str:
    """Store a new token and return its secret, which cannot be had again."""
    if not re.fullmatch(_LABEL, label):
        raise BadInput(
            f"{quoted(label)} cannot label a token",
            "Use 1 to 64 of A-Z a-z 0-9 _ . @ - and start with a letter or digit.",
        )
    settings.read_host(layout)
    for name in sources:
        settings.read_source(layout, name)
    secret = _PREFIX + secrets.token_urlsafe(32)
    token = Token(label, sorted(set(sources)) or None, to_utc_text(clock.now()), _hash(secret))
    with files.exclusive(layout.at(paths.TOKENS_LOCK)):
        others = read_tokens(layout)
        if any(other.label == label for other in others):
            hint = f"Pick another label, or first run `josh-units token revoke {label}`."
            raise BadInput(f"there is a token {quoted(label)} already", hint)
        _write(layout, [*others, token])
    return secret


def revoke(layout: Layout, label: str) -> None:
    settings.read_host(layout)
    with files.exclusive(layout.at(paths.TOKENS_LOCK)):
        tokens = read_tokens(layout)
        if label not in (labels := [token.label for token in tokens]):
            hint = did_you_mean(label, labels, "`josh-units token list` shows the labels.")
            raise BadInput(f"there is no token {quoted(label)}", hint)
        _write(layout, [token for token in tokens if token.label != label])


def identify(layout: Layout, secret: str) -> Token | None:
    """Return the token with this secret. Every hash is compared, each in constant time."""
    offered = _hash(secret).encode()
    matches = [t for t in read_tokens(layout) if hmac.compare_digest(t.sha256.encode(), offered)]
    return matches[0] if matches else None


def read_tokens(layout: Layout) -> list[Token]:
    path = layout.at(paths.TOKENS_FILE)
    try:
        with open(path, "rb") as file:
            return [_token(stored) for stored in json.load(file)["tokens"]]
    except FileNotFoundError:
        return []
    except (ValueError, KeyError, TypeError):
        raise JoshUnitsError(f"{path} is damaged", "Delete it and create new tokens.") from None


def _token(stored: dict[str, object]) -> Token:
    sources = stored["sources"]
    if not (sources is None or isinstance(sources, list)):
        raise TypeError(sources)  # `in` would match any part of a string
    return Token(str(stored["label"]), sources, str(stored["created_at"]), str(stored["sha256"]))


def _write(layout: Layout, tokens: list[Token]) -> None:
    if layout.is_live:
        web_host.create_account()
    reader = find_user(paths.WEB_ACCOUNT) if layout.is_live else None
    text = json.dumps({"tokens": [asdict(token) for token in tokens]}, indent=2) + "\n"
    group = reader.pw_gid if reader else -1
    files.write_atomically(layout.at(paths.TOKENS_FILE), text, 0o640, group)


def _hash(secret: str) -> str:
    return sha256(secret.encode(errors="replace")).hexdigest()
