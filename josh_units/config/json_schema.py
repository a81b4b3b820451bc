"""The configuration's JSON Schema, which gives editors completion."""

from collections.abc import Mapping
from typing import Any

from josh_units.config import keys, kinds


def json_schema() -> dict[str, Any]:
    """Return the configuration's JSON Schema, which gives editors completion."""
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "josh-units configuration",
        "type": "object",
        "additionalProperties": False,
        "properties": {
            "source": {
                "type": "object",
                "propertyNames": kinds.NAME.schema,
                "additionalProperties": _table(keys.SOURCE),
            },
            "pool": {"type": "object", "additionalProperties": _table(keys.POOL)},
            "discover": {
                "type": "array",
                "items": {**_table(keys.DISCOVER), "required": ["target"]},
            },
            **{name: _table(table) for name, table in keys.TABLES.items()},
        },
    }


def _table(table: Mapping[str, keys.Key]) -> dict[str, Any]:
    return {
        "type": "object",
        "additionalProperties": False,
        "properties": {
            name: {"description": key.meaning, **key.kind.schema} for name, key in table.items()
        },
    }
