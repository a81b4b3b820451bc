"""An `env_file` read as systemd would read it, for the starts that systemd does not make."""

import re

from josh_units.errors import BadInput, JoshUnitsError
from josh_units.system.files import read_bytes

_ASSIGNMENT = re.compile(
    r"""
    [ \t\n]* (?: [#;] [^\n]*
      | (?P<name> [^=\n]* ) = [ \t]*
        (?P<quoted> (?: (?: '[^']*' | "(?:[^"\\]|\\.)*" ) [ \t]* )* )
        (?P<bare> (?:[^\\\n]|\\.)* )
      | [^\n]* )
    """,
    re.VERBOSE | re.DOTALL,
)
_QUOTED = re.compile(r""" '([^']*)' | "((?:[^"\\]|\\.)*)" """, re.VERBOSE | re.DOTALL)


def read_env_file(path: str) -> dict[str, str]:
    try:
        data = read_bytes(path)
    except OSError as error:
        raise BadInput(
            f"env_file {path}: {error.strerror}", "Check the path and its mode."
        ) from None
    except JoshUnitsError as error:
        raise error.within("env_file") from None
    return parse_env_file(data.decode(errors="surrogateescape"))


def parse_env_file(text: str) -> dict[str, str]:
    variables = {}
    for match in _ASSIGNMENT.finditer(re.sub(r"\r\n?", "\n", text).replace("\0", "")):
        name = (match["name"] or "").strip()
        if re.fullmatch("[A-Za-z_][A-Za-z0-9_]*", name):
            quoted = "".join(
                single + _unescaped(double, r'["\\`$\n]')
                for single, double in _QUOTED.findall(match["quoted"])
            )
            variables[name] = quoted + _unescaped(re.sub(r"(?<!\\)[ \t]+$", "", match["bare"]), ".")
    return variables


def _unescaped(text: str, escapable: str) -> str:
    return re.sub(rf"\\({escapable})", lambda match: match[1].strip("\n"), text, flags=re.DOTALL)
