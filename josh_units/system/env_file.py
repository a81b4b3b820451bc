"""The one reader of an `env_file`, for every kind of start. No message of its holds a value."""

import io
import json
import re
import sys
from collections.abc import Iterator, Mapping
from typing import NamedTuple, get_args

from josh_units.errors import BadInput, JoshUnitsError
from josh_units.system.env_syntax import Syntax
from josh_units.system.files import read_bytes

SYNTAXES: tuple[Syntax, ...] = get_args(Syntax)

# systemd passes on 1 MiB of credentials, and a run's request is one of them.
MAX_BYTES = 1_000_000

_STATEMENT = re.compile(
    r"""
      [#;] [^\n]*
    | (?: export [ \t]+ (?= [^\s=] ) )?
      (?P<name> [^ \t\n] [^=\n]*+ ) = (?P<gap> [ \t]*+ )
      (?P<quoted> (?: (?: '[^']*+' | "(?:[^"\\]|\\.)*+" ) [ \t]*+ )++ )?
      (?: (?(quoted) (?<= [ \t] ) \# [^\n]* | (?!) )  # a comment, but only after a quote
        | (?P<bare> (?:[^\\\n]|\\.?)*+ ) )
    | (?P<other> [^ \t\n] [^\n]* )
    """,
    re.VERBOSE | re.DOTALL,
)
_QUOTED = re.compile(r""" '([^']*)' | "((?:[^"\\]|\\.)*)" """, re.VERBOSE | re.DOTALL)
_NAME = re.compile("[A-Za-z_][A-Za-z0-9_]*")

_OFFER = 'Set env_syntax = "dotenv", or put the value in single quotes if that is meant.'
_ASSIGNS_NOTHING = BadInput("it assigns nothing, and is ignored", "Write NAME=value, or remove it.")
_BAD_QUOTE = BadInput(
    "a quote is not closed where the value ends", "Close it, and escape any quote inside."
)
_NOT_TEXT = BadInput("it is not UTF-8 text", "Save the file as UTF-8.")


class Reading(NamedTuple):
    """What a file gives. With an error no job may start, and `values` are those before it."""

    values: dict[str, str]
    warnings: list[BadInput]
    error: BadInput | None = None


class _Statement(NamedTuple):
    line: int
    name: str | None = None
    value: str = ""
    warning: BadInput | None = None
    error: BadInput | None = None


def read_env_file(
    path: str, syntax: Syntax, outer: Mapping[str, str], *, copy: str | None = None
) -> Reading:
    """Read the file, or its `copy`. Raises BadInput if it cannot be opened.

    `outer` holds the variables to which a dotenv file may refer, beside its own.
    """
    place = f"env_file {path}"
    try:
        # Opening /dev/stdin anew would need the right to read the file.
        is_open = copy == "/dev/stdin"
        data = sys.stdin.buffer.read(MAX_BYTES + 1) if is_open else read_bytes(copy or path)
    except OSError as error:
        raise BadInput(f"{place}: {error.strerror}", "Check the path and its mode.") from None
    except JoshUnitsError as error:
        raise error.within("env_file") from None
    values, warnings, mistake = parse_env_file(data, syntax, outer)
    return Reading(
        values, [one.within(place) for one in warnings], mistake.within(place) if mistake else None
    )


def parse_env_file(data: bytes, syntax: Syntax, outer: Mapping[str, str]) -> Reading:
    if len(data) > MAX_BYTES:
        return Reading({}, [], BadInput("it is larger than 1 MB", "Keep bulk data elsewhere."))
    try:
        # Bytes that are not UTF-8 do no harm in a comment.
        text = data.decode(json.detect_encoding(data), "surrogateescape").lstrip("\ufeff")
    except UnicodeDecodeError as error:
        line = error.object[: error.start].decode(error.encoding, "replace").count("\n") + 1
        return Reading({}, [], _NOT_TEXT.within(f"line {line}"))
    text = re.sub(r"(?<!\r)\r++\n", "\n", text).replace("\r", "\n")
    values: dict[str, str] = {}
    warnings: list[BadInput] = []
    for one in _as_dotenv(text, outer) if syntax == "dotenv" else _as_systemd(text):
        is_text = not re.search("[\0\ud800-\udfff]", f"{one.name}{one.value}")
        if mistake := one.error or (None if is_text else _NOT_TEXT):
            return Reading(values, warnings, mistake.within(f"line {one.line}"))
        if one.warning:
            warnings.append(one.warning.within(f"line {one.line}"))
        if one.name:
            values[one.name] = one.value
    return Reading(values, warnings)


def _as_systemd(text: str) -> Iterator[_Statement]:
    """Read as `EnvironmentFile=` does, but for `export` and a comment after a closing quote."""
    line, counted_to = 1, 0
    names = {"HOME", "PATH", "PWD", "USER"}
    for match in _STATEMENT.finditer(text):
        line += text.count("\n", counted_to, match.start())
        counted_to = match.start()
        if match["other"]:
            yield _Statement(line, warning=_ASSIGNS_NOTHING)
        if not match["name"]:
            continue
        name, quoted, bare = match["name"].rstrip(" \t"), match["quoted"] or "", match["bare"] or ""
        # A quote that was left open ends at the next one, on some later line.
        if bare.startswith(("'", '"')) or (bare and "\n" in quoted):
            yield _Statement(line, error=_BAD_QUOTE)
        elif not _NAME.fullmatch(name):
            yield _Statement(line, warning=_ASSIGNS_NOTHING)
        else:
            parts = _QUOTED.findall(quoted)
            value = "".join(single + _in_double_quotes(double) for single, double in parts)
            in_double_quotes = "".join(double for _, double in parts)
            warning = _surprise(match["gap"] + bare, in_double_quotes, names)
            names.add(name)
            yield _Statement(line, name, value + _without_quotes(bare), warning)


def _in_double_quotes(text: str) -> str:
    return re.sub(r'\\(?:\n|(["\\`$]))', r"\1", text)


def _without_quotes(text: str) -> str:
    """Drop the backslashes, with a line's end that follows one, and the blanks at the end."""
    return re.sub(r"\\\n|\\(.?)|([ \t]++)(?!\Z)|[ \t]+", r"\1\2", text)


def _surprise(bare: str, in_double_quotes: str, names: set[str]) -> BadInput | None:
    """Return a warning if the value's author may well have expected another reading."""
    unescaped = re.sub(r"(?s)\\.", "_", f"{bare}\n{in_double_quotes}")
    if re.search(r"[ \t]#", re.sub(r"(?s)\\.", "_", bare)):
        return BadInput("the # and what follows are part of the value", _OFFER)
    if "${" in unescaped:
        return BadInput("${...} is not expanded", _OFFER)
    if names.intersection(re.findall(r"\$(\w+)", unescaped)):
        return BadInput("$NAME is not expanded, and dotenv needs it written as ${NAME}", _OFFER)
    if set(re.findall(r"(?s)\\(.)", bare)) - set("\n \t\"'`$#"):
        return BadInput("a backslash is dropped", _OFFER)
    if "n" in re.findall(r"(?s)\\(.)", in_double_quotes):
        return BadInput("\\n stays two characters", _OFFER)
    return None


def _as_dotenv(text: str, outer: Mapping[str, str]) -> Iterator[_Statement]:
    # `dotenv_values` would pass over a bad line, and expand from this process's environment.
    from dotenv.parser import parse_stream
    from dotenv.variables import parse_variables

    known = dict(outer)
    for name, value, original, is_bad in parse_stream(io.StringIO(text)):
        written = original.string.lstrip()
        line = original.line + original.string.removesuffix(written).count("\n")
        if is_bad and re.match(r"(export\s+)?[^\s=]+[ \t]*=", written):
            yield _Statement(line, error=_BAD_QUOTE)
        elif name and value is not None and "=" not in name:
            known[name] = "".join(part.resolve(known) for part in parse_variables(value))
            yield _Statement(line, name, known[name])
        elif name or is_bad:
            yield _Statement(line, warning=_ASSIGNS_NOTHING)
