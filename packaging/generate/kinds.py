"""What a key's value is called in josh-units.toml(5)."""

from josh_units.config import values as v

_NAMED = (
    (v.DURATION, "duration"),
    (v.CHILDREN_WAIT, 'duration | "next-tick"'),
    (v.LIMIT, "limit"),
    (v.COMMAND, "command"),
    (v.PATH, "path"),
    (v.ENV_FILE, "path"),
    (v.PROGRAM, "program"),
    (v.ZONE, "zone"),
    (v.URL, "URL"),
)
_BY_TYPE = {"boolean": "true | false", "integer": "number", "object": "table"}


def kind_in_words(kind: v.Kind) -> str:
    if named := [word for known, word in _NAMED if known is kind]:
        return named[0]
    if "enum" in kind.schema:
        return " | ".join(f'"{choice}"' for choice in kind.schema["enum"])
    if any(one.get("type") == "array" for one in kind.schema.get("anyOf", ())):
        return "list"
    return _BY_TYPE.get(str(kind.schema.get("type")), "text")
