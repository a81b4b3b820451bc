"""A backfill's arguments, with placeholders for its source's secrets until the job starts. Pure."""

import re
from collections.abc import Mapping

from josh_units.errors import BadInput
from josh_units.guest.masking import PINNED_PLACEHOLDER, placeholders

Arguments = tuple[str, ...]


def conceal(args: Arguments, variables: Mapping[str, str]) -> Arguments:
    """Replace each of the variables' secrets with its placeholder."""
    pairs = list(placeholders(variables))
    kept = {shown: shown for shown, _ in pairs}  # so that doing it twice changes nothing
    return _replace(args, {text: shown for shown, text in reversed(pairs)} | kept)


def reveal(args: Arguments, variables: Mapping[str, str]) -> Arguments:
    """Fill the placeholders in. Raises BadInput if one stands for a value that has changed."""
    values = dict(placeholders(variables))
    for pinned in re.finditer(PINNED_PLACEHOLDER, " ".join(args)):
        if pinned[0] not in values:
            problem = f"its arguments hold an earlier value of {pinned[1]}"
            raise BadInput(problem, "Restore that value, or give the backfill its arguments anew.")
    return _replace(args, values)


def _replace(args: Arguments, table: dict[str, str]) -> Arguments:
    found = sorted((old for old in table if any(old in arg for arg in args)), key=len, reverse=True)
    if not found:
        return args
    pattern = re.compile("|".join(map(re.escape, found)))
    return tuple(pattern.sub(lambda match: table[match[0]], arg) for arg in args)
