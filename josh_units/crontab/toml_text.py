"""Writing the little TOML that an import needs. The standard library only reads it."""

import json
import re
from collections.abc import Mapping

Value = str | bool | tuple[str, ...] | Mapping[str, "Value"]


def source_table(name: str, settings: Mapping[str, Value | None]) -> str:
    """Keys whose value is None are left out."""
    pairs = [_pair(key, value) for key, value in settings.items() if value is not None]
    return "\n".join([f"[source.{_key(name)}]", *pairs, ""])


def _pair(key: str, value: Value) -> str:
    return f"{_key(key)} = {_value(value)}"


def _key(name: str) -> str:
    return name if re.fullmatch("[A-Za-z0-9_-]+", name) else _string(name)


def _value(value: Value) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, str):
        return _string(value)
    if isinstance(value, tuple):
        return f"[{', '.join(map(_string, value))}]"
    return f"{{ {', '.join(_pair(*item) for item in value.items())} }}"


def _string(text: str) -> str:
    if text.isprintable() and "'" not in text and ('"' in text or "\\" in text):
        return f"'{text}'"  # a shell command stays readable
    escaped = json.dumps(text, ensure_ascii=False)  # JSON's escapes are all TOML's too
    if escaped.isprintable():
        return escaped
    return "".join(char if char.isprintable() else _escape(char) for char in escaped)


def _escape(char: str) -> str:
    return f"\\u{ord(char):04x}" if ord(char) <= 0xFFFF else f"\\U{ord(char):08x}"
