"""Templates: the tables with `for_each`, which declare one source for each item. Pure."""

import re
from typing import Any

from josh_units.config import values
from josh_units.errors import BadInput
from josh_units.text.wording import quoted

ITEM = "{item}"
_PLACEHOLDER = re.compile(r"(?<!\$)\{item\}")  # ${item} is a script's own variable


def is_template(name: str, table: object) -> bool:
    """Whether a source's table is meant to declare several."""
    return ITEM in name or (isinstance(table, dict) and "for_each" in table)


def items_by_name(template: str, table: object) -> dict[str, str]:
    """Return the name of each source that the template declares, with its item."""
    if ITEM not in template:
        hint = f"Head the table like [source.{quoted(f'{template}-{ITEM}', 80)}]."
        raise BadInput(f"it has for_each, but no {ITEM} in its name", hint)
    if not isinstance(table, dict) or "for_each" not in table:
        hint = 'List the items, like for_each = ["acme", "globex"].'
        raise BadInput(f"it has {ITEM} in its name, but no for_each", hint)
    try:
        items = values.items(table["for_each"])
        return {values.source_name(filled(template, item)): item for item in items}
    except BadInput as error:
        raise error.within("for_each") from None


def filled(value: Any, item: str) -> Any:
    """Return a TOML value with the item in all its text, the keys of its tables included."""
    if isinstance(value, dict):
        return {filled(key, item): filled(inner, item) for key, inner in value.items()}
    if isinstance(value, list):
        return [filled(inner, item) for inner in value]
    return _PLACEHOLDER.sub(item, value) if isinstance(value, str) else value


def table_for(name: str, item: str, template: dict[str, Any]) -> dict[str, Any]:
    """Return the table of one of a template's sources.

    The template may name one of its own sources for the others to follow, which does not tie that
    one to itself.
    """
    table = {key: value for key, value in template.items() if key != "for_each"}
    for key in table.keys() & {"after", "depends_on"}:
        names = table[key] if isinstance(table[key], list) else [table[key]]
        table[key] = [other for other in names if other != name]
    return dict(filled(table, item))
