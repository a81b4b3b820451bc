"""Text as roff."""

import re

_SPECIAL = {"\\": r"\e", "-": r"\-", "'": r"\(aq", "`": r"\(ga", "~": r"\(ti", "^": r"\(ha"}


def literal(text: str) -> str:
    """So that it can be pasted from the page into a shell."""
    escaped = "".join(_SPECIAL.get(char, char) for char in text)
    escaped = re.sub(r"[^\0-\x7f]", lambda found: rf"\[u{ord(found[0]):04X}]", escaped)
    return re.sub(r"^\.", r"\\&.", escaped, flags=re.M)


def prose(text: str) -> str:
    """What stands between backticks is set in bold."""
    parts = map(literal, text.split("`"))
    return "".join(rf"\fB{part}\fR" if index % 2 else part for index, part in enumerate(parts))


FILTERS = {"literal": literal, "prose": prose}
