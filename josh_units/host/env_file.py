"""The one reader of an `env_file`, for every kind of start. No message of its holds a value."""

import io
import json
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple, get_args

from josh_units.errors import BadInput, JoshUnitsError
from josh_units.host.files import read_bytes
from josh_units.model.source import Syntax
from josh_units.shell.scripts import MAX_ARGUMENT_BYTES

SYNTAXES: tuple[Syntax, ...] = get_args(Syntax)

MAX_BYTES = 1_000_000
SET_BY_SYSTEMD = ("PATH", "HOME", "USER", "LOGNAME", "SHELL", "LANG", "INVOCATION_ID")

_STATEMENT = re.compile(
    r"""
      [#;] [^\n]*
    | (?: export [ \t]+ (?= [^\s=] ) )?
      (?P<name> [^ \t\n] [^=\n]*+ ) = (?P<gap> [ \t]*+ )
      (?P<quoted> (?: (?: '[^']*+' | "(?:[^"\\]|\\.)*" ) [ \t]*+ )+ )?
      (?: (?(quoted) (?<= [ \t] ) \# [^\n]* | (?!) )  # a comment, but only after a quote
        | (?P<bare> (?:[^\\\n]|\\.?)* ) )
    | (?P<other> [^ \t\n] [^\n]* )
    """,
    re.VERBOSE | re.DOTALL,
)
_QUOTED = re.compile(r""" '([^']*)' | "((?:[^"\\]|\\.)*)" """, re.VERBOSE | re.DOTALL)
_NAME = re.compile("[A-Za-z_][A-Za-z0-9_]*")
_REFERENCE = re.compile(r"\$\{(\w+)")

_USUAL_NAMES = {"HOME", "PATH", "PWD", "USER"}
_HARMLESS = re.compile(r"(set [-+]a|set [-+]o allexport|export( +\w+)+)[ \t]*(#.*)?")
# What has a meaning within a value. Whatever else there is stays as it is.
_SPECIAL = re.compile(
    r"\\(?P<escaped>.?)|\$\{(?P<name>\w+)(?::-(?P<default>[^${}\\]*))?\}|\$(?P<bare_name>\w+)"
    r"|(?P<shell>\$[{(]|`[^`]*`)",
    re.DOTALL,
)
_AS_TYPED = "put the value in single quotes to keep it as typed."
_ASSIGNS_NOTHING = BadInput("it assigns nothing, and is ignored", "Write NAME=value, or remove it.")
_BAD_QUOTE = BadInput(
    "a quote is not closed where the value ends", "Close it, and escape any quote inside."
)
_TOO_LONG = BadInput("its value is larger than 128 KB", "Keep it in a file of its own.")
_GROWS_TOO_LARGE = BadInput("its ${...} fill in more than 1 MB", "Keep bulk data elsewhere.")
_NOT_TEXT = BadInput("it is not UTF-8 text", "Save the file as UTF-8.")


class UnsetVariable(BadInput):
    """A `${NAME}` that nothing sets, though the unit may when it runs."""

    def within(self, place: str) -> "UnsetVariable":
        return UnsetVariable(f"{place}: {self.message}", self.hint)


class Reading(NamedTuple):
    """The variables in a file. With an error no job may start, and `values` precede it."""

    values: dict[str, str]
    warnings: list[BadInput]
    error: BadInput | None = None


class _Statement(NamedTuple):
    line: int
    name: str | None = None
    value: str = ""
    warning: BadInput | None = None
    error: BadInput | None = None


def read_env_file(path: str, syntax: Syntax | None, outer: Mapping[str, str]) -> Reading:
    """Read the file. Raises BadInput if it cannot be opened.

    `outer` holds the variables to which the file may refer, beside its own.
    """
    place = f"env_file {path}"
    try:
        data = read_bytes(path, MAX_BYTES + 1)
    except FileNotFoundError:
        raise BadInput(f"{place} does not exist", "Create it, or check the path.") from None
    except OSError as error:
        raise BadInput(f"{place}: {error.strerror}", "Check the path and its mode.") from None
    except JoshUnitsError as error:
        raise error.within("env_file") from None
    values, warnings, mistake = parse_env_file(data, syntax, outer)
    return Reading(
        values, [one.within(place) for one in warnings], mistake.within(place) if mistake else None
    )


def parse_env_file(data: bytes, syntax: Syntax | None, outer: Mapping[str, str]) -> Reading:
    """Parse the content of an env_file, up to its first error."""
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
    for one in _as_dotenv(text, outer) if syntax == "dotenv" else _statements(text, syntax, outer):
        is_text = not re.search("[\0\ud800-\udfff]", f"{one.name}{one.value}")
        if mistake := one.error or (None if is_text else _NOT_TEXT):
            return Reading(values, warnings, mistake.within(f"line {one.line}"))
        if len(f"{one.name}={one.value}".encode()) > MAX_ARGUMENT_BYTES:
            return Reading(values, warnings, _TOO_LONG.within(f"line {one.line}"))
        if one.warning:
            warnings.append(one.warning.within(f"line {one.line}"))
        if one.name:
            values[one.name] = one.value
    return Reading(values, warnings)


def _statements(text: str, syntax: Syntax | None, outer: Mapping[str, str]) -> Iterator[_Statement]:
    """Cut the text up as `EnvironmentFile=` does, but for `export` and a comment after a quote."""
    line, counted_to, filled_in = 1, 0, 0
    known = dict(outer)
    for match in _STATEMENT.finditer(text):
        line += text.count("\n", counted_to, match.start())
        counted_to = match.start()
        if not (match["name"] or match["other"]):
            continue
        name = (match["name"] or "").rstrip(" \t")
        quoted, bare = match["quoted"] or "", match["bare"] or ""
        # A quote that was left open ends at the next one, on some later line.
        if bare.startswith(("'", '"')) or (bare and "\n" in quoted):
            yield _Statement(line, error=_BAD_QUOTE)
        elif not _NAME.fullmatch(name) and syntax:
            yield _Statement(line, warning=_ASSIGNS_NOTHING)
        elif not _NAME.fullmatch(name):
            yield _Statement(line, error=_no_assignment(match[0]))
        elif syntax:
            parts = (
                single + _in_double_quotes(double) for single, double in _QUOTED.findall(quoted)
            )
            yield _Statement(line, name, "".join(parts) + _without_quotes(bare))
        else:
            filled_in += sum(len(known.get(one, "")) for one in _REFERENCE.findall(match[0]))
            if filled_in > MAX_BYTES:
                yield _Statement(line, error=_GROWS_TOO_LARGE)
                return
            try:
                known[name] = _value(quoted, bare if quoted else match["gap"] + bare, known)
            except BadInput as error:
                yield _Statement(line, error=error)
            else:
                yield _Statement(line, name, known[name])


def _no_assignment(line: str) -> BadInput | None:
    if _HARMLESS.fullmatch(line):
        return None
    if re.match(r"(\.|source)\s", line):
        return BadInput(
            "it reads another file, as only a shell can", "Copy that file's lines here."
        )
    hint = "Write NAME=value, with only letters, digits and _ in the name, or remove the line."
    return BadInput("it assigns nothing", hint)


def _value(quoted: str, bare: str, known: Mapping[str, str]) -> str:
    """Read a value as sh and dotenv both do. Raises BadInput where they would differ."""
    parts = [
        single + _expanded(double, known, is_quoted=True)
        for single, double in _QUOTED.findall(quoted)
    ]
    bare = re.split(r"(?<!\\)[ \t]#", bare)[0].lstrip(" \t")
    bare = re.sub(r"(?<![\\ \t])[ \t]+\Z", "", bare)
    if bare.startswith("~/") and not quoted:
        raise BadInput("only a shell expands ~", f"Write ${{HOME}}, or {_AS_TYPED}")
    if re.match(r"[^\s=]*;?[ \t]+(export )?[A-Z_][A-Z0-9_]*=", bare):
        raise BadInput("it seems to set two variables", f"Give each a line, or {_AS_TYPED}")
    if re.search(r"\\(\Z|\n[ \t]*(\Z|#|(export )?\w+=))", bare.replace("\\\\", "")):
        raise BadInput("its last backslash would join the next line", _AS_TYPED.capitalize())
    return "".join(parts) + _expanded(bare, known, is_quoted=False)


def _expanded(text: str, known: Mapping[str, str], *, is_quoted: bool) -> str:
    def meaning(match: re.Match[str]) -> str:
        if match["escaped"] is not None:
            return _escaped(match["escaped"], is_quoted=is_quoted)
        if match["shell"]:
            hint = f"Write the value out, or ${{NAME}} or ${{NAME:-default}}, or {_AS_TYPED}"
            raise BadInput("it has an expansion that only a shell can make", hint)
        if match["bare_name"] in known or match["bare_name"] in _USUAL_NAMES:
            raise BadInput("only a shell expands $NAME", f"Write ${{NAME}}, or {_AS_TYPED}")
        if match["bare_name"]:
            return match[0]  # as in a password
        if match["default"] is None and match["name"] not in known:
            raise UnsetVariable(
                "its ${...} names no variable", f"Set that one above it, or {_AS_TYPED}"
            )
        return known.get(match["name"]) or match["default"] or ""

    return _SPECIAL.sub(meaning, text)


def _escaped(char: str, *, is_quoted: bool) -> str:
    """Return what a backslash and this character stand for."""
    if char == "\n":
        return ""
    if char in ('"\\`$' if is_quoted else " \t\"'`$#"):
        return char
    if is_quoted and char not in "abfnrtv'":
        return f"\\{char}"
    hint = f'{_AS_TYPED.capitalize()} For \\n as a new line, set env_syntax = "dotenv".'
    raise BadInput("a shell and dotenv read its backslash differently", hint)


def _in_double_quotes(text: str) -> str:
    return re.sub(r'\\(?:\n|(["\\`$]))', r"\1", text)


def _without_quotes(text: str) -> str:
    """Drop the backslashes, with a line's end that follows one, and the blanks at the end."""
    return re.sub(r"\\\n|\\(.?)|([ \t]++)(?!\Z)|[ \t]+", r"\1\2", text)


def _as_dotenv(text: str, outer: Mapping[str, str]) -> Iterator[_Statement]:
    # `dotenv_values` would pass over a bad line, and expand from this process's environment.
    from dotenv.parser import parse_stream
    from dotenv.variables import Variable, parse_variables

    known, filled_in = dict(outer), 0
    for name, value, original, is_bad in parse_stream(io.StringIO(text)):
        written = original.string.lstrip()
        line = original.line + original.string.removesuffix(written).count("\n")
        if is_bad and re.match(r"(export\s+)?[^\s=]+[ \t]*=", written):
            yield _Statement(line, error=_BAD_QUOTE)
        elif name and value is not None and "=" not in name:
            parts = list(parse_variables(value))
            filled_in += sum(len(one.resolve(known)) for one in parts if isinstance(one, Variable))
            if filled_in > MAX_BYTES:
                yield _Statement(line, error=_GROWS_TOO_LARGE)
                return
            known[name] = "".join(part.resolve(known) for part in parts)
            yield _Statement(line, name, known[name])
        elif name or is_bad:
            yield _Statement(line, warning=_ASSIGNS_NOTHING)
