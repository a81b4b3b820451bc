"""Writing a source's table, and taking one out of a file. Pure."""

import re
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import tomlkit

from josh_units.config import keys
from josh_units.errors import BadInput
from josh_units.text.wording import quoted

_LINE_LENGTH = 100
_PATH_KEYS = ("working_directory", "env_file", "writable", "python", "ping_url_file")


def read_assignment(text: str, folder: Path) -> dict[str, Any]:
    """Read `KEY=VALUE`. The value is TOML where the key takes that, and otherwise plain text."""
    key, is_assignment, word = text.partition("=")
    key, _, inner = key.strip().partition(".")
    if not (key and is_assignment):
        raise BadInput(f"{quoted(text)} sets nothing", "Write it like timeout=10m.")
    if key not in keys.SOURCE:
        raise keys.unknown_key(key, word, keys.SOURCE)
    value: Any = word
    takes_text = keys.SOURCE[key].kind.schema.get("type") == "string"
    if not (takes_text or (key == "environment" and inner)):
        with suppress(tomllib.TOMLDecodeError, RecursionError):
            value = tomllib.loads(f"value = {word}")["value"]
    is_argv = key in ("command", "only_if") and isinstance(value, list)
    if (key in _PATH_KEYS or is_argv) and not inner:  # in the file they would count from conf.d
        value = keys.SOURCE[key].kind.read(value, folder)
    return {key: {inner: value} if inner else value}


def merged(settings: dict[str, Any], further: dict[str, Any]) -> dict[str, Any]:
    """Merge two tables of settings. `further` wins, but tables and writable paths add up."""
    result = settings | further
    for key in settings.keys() & further.keys():
        if isinstance(settings[key], dict) and isinstance(further[key], dict):
            result[key] = settings[key] | further[key]
        elif key == "writable":
            result[key] = list(dict.fromkeys([*settings[key], *further[key]]))
    return result


def source_table(name: str, settings: Mapping[str, Any], comments: Mapping[str, str]) -> str:
    """Return a source's TOML. Each comment is above its key, so that both are removed together."""
    text = f"[{_key('source', name)}]\n"
    for key, value in settings.items():
        text += f"# {comments[key]}\n" if key in comments else ""
        if isinstance(value, dict):
            text += "".join(_assignment(_key(key, inner), item) for inner, item in value.items())
        else:
            text += _assignment(_key(key), value)
    return text


def without_source(text: str, name: str) -> str:
    """Return the text without that source's lines and the comments among its keys.

    This drops whole statements, so every other byte stays. tomlkit's document would not do: it
    moves `[[discover]]` tables together, and on Debian 12 takes seconds to read 300 sources.
    """
    kept: list[str] = []
    comments: list[str] = []
    table: tuple[str, ...] = ()
    for statement in _statements(text):
        if not (path := _key_path(tomllib.loads(statement))):
            comments.append(statement)
            continue
        is_heading = statement.lstrip().startswith("[")
        table = path if is_heading else table
        is_ours = (table if is_heading else table + path)[:2] == ("source", name)
        if not is_ours or is_heading or len(table) < 2:
            kept += comments
        kept += [] if is_ours else [statement]
        comments = []
    rest = "".join([*kept, *comments])
    if _sources(rest) != {key: item for key, item in _sources(text).items() if key != name}:
        raise BadInput(f"{name} shares a line with other sources", "Use `josh-units edit`.")
    return rest


@lru_cache(maxsize=4096)  # an import repeats the same keys for thousands of jobs
def _key(*parts: str) -> str:
    return ".".join(tomlkit.key(part).as_string() for part in parts)


def _assignment(key: str, value: object) -> str:
    """Return `key = value` on one line, or with a line for each item of a long list."""
    if isinstance(value, str | int):
        return f"{key} = {tomlkit.item(value).as_string()}\n"
    array = tomlkit.array()  # within which tomlkit writes a table inline
    if isinstance(value, list | tuple):
        array.extend(value)
        text = array.as_string()
        if len(f"{key} = {text}") >= _LINE_LENGTH:
            text = array.multiline(True).as_string()
    else:
        array.append(value)
        text = array.as_string()[1:-1]
    return f"{key} = {text}\n"


def _statements(text: str) -> Iterator[str]:
    """Yield each heading, assignment, comment or empty line of valid TOML, with all its lines."""
    lines: list[str] = []
    for line in re.findall(r".*\n|.+", text):
        lines.append(line)
        if len(lines) == 1 or re.search(r"""\"{3}|'{3}|]""", line):  # which alone can end one
            with suppress(tomllib.TOMLDecodeError):
                tomllib.loads(statement := "".join(lines))
                lines = []
                yield statement


def _key_path(value: object) -> tuple[str, ...]:
    if not isinstance(value, dict) or len(value) != 1:
        return ()
    [(key, inner)] = value.items()
    return (key, *_key_path(inner))


def _sources(text: str) -> dict[str, Any]:
    return dict(tomllib.loads(text).get("source", {}))
