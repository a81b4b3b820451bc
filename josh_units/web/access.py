"""Making, revoking and checking bearer tokens.

A token is 256 random bits, so there is nothing for a slow hash to protect.
"""

import hmac
import re
import secrets
from collections.abc import Sequence
from hashlib import sha256

from josh_units.errors import BadInput
from josh_units.host import clock, files, settings
from josh_units.host.scope import Scope
from josh_units.host.tokens import Token, read_tokens, write_tokens
from josh_units.model import paths
from josh_units.store import lookup
from josh_units.text.times import to_utc_text
from josh_units.text.wording import did_you_mean, quoted

_PREFIX = "josh_"  # lets a secret scanner know one
_LABEL = r"[A-Za-z0-9][A-Za-z0-9_.@-]{0,63}"


def create(scope: Scope, label: str, sources: Sequence[str]) -> str:
    """Store a new token and return its secret, which cannot be had again."""
    if not re.fullmatch(_LABEL, label):
        raise BadInput(
            f"{quoted(label)} cannot label a token",
            "Use 1 to 64 of A-Z a-z 0-9 _ . @ - and start with a letter or digit.",
        )
    settings.read_host(scope)
    for name in sources:
        lookup.refuse_watched(scope, lookup.source(scope, name).source, "token")
    secret = _PREFIX + secrets.token_urlsafe(32)
    token = Token(label, sorted(set(sources)) or None, to_utc_text(clock.now()), _hash(secret))
    with files.exclusive(scope.at(paths.TOKENS_LOCK)):
        scope.create_account(paths.WEB_ACCOUNT)
        others = read_tokens(scope)
        if any(other.label == label for other in others):
            hint = f"Pick another label, or first run `josh-units token revoke {label}`."
            raise BadInput(f"there is a token {quoted(label)} already", hint)
        write_tokens(scope, [*others, token])
    return secret


def revoke(scope: Scope, label: str) -> None:
    """Delete the token with that label, or raise `BadInput` if there is none."""
    settings.read_host(scope)
    with files.exclusive(scope.at(paths.TOKENS_LOCK)):
        tokens = read_tokens(scope)
        if label not in (labels := [token.label for token in tokens]):
            hint = did_you_mean(label, labels, "`josh-units token list` shows the labels.")
            raise BadInput(f"there is no token {quoted(label)}", hint)
        write_tokens(scope, [token for token in tokens if token.label != label])


def identify(scope: Scope, secret: str) -> Token | None:
    """Return the token with this secret. Every hash is compared, each in constant time."""
    offered = _hash(secret).encode()
    matches = [t for t in read_tokens(scope) if hmac.compare_digest(t.sha256.encode(), offered)]
    return matches[0] if matches else None


def _hash(secret: str) -> str:
    return sha256(secret.encode(errors="replace")).hexdigest()
