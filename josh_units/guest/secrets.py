"""Which values are secrets, and the ways in which a program may spell one. Pure.

This is the one definition. Masking, hiding and the closing of files all rest on it.
"""

from __future__ import annotations

import itertools
import json
import re
from collections.abc import Mapping
from typing import Iterator, NamedTuple
from urllib.parse import quote, unquote

_SECRET_NAME = re.compile(
    r"PASS(W(OR)?D|PHRASE|CODE)|SECRET|TOKEN(?!S|IZ)|CREDENTIAL|WEBHOOK|^PWD_|_PWD\d*(_|$)"
    r"|(API|ACCESS|PRIVATE|AUTH|LICEN[CS]E|APP|MASTER)KEY|(API|ACCESS|AUTH)_(KEY|TOKEN)S"
    r"|(^|_)([A-Z]{0,12}(?<!BY)(?<!COM)PASS|KEY|PW|PIN|AUTH|PAT|SALT|PEPPER|COOKIE|SIG|SIGNATURE|CREDS)"
    r"\d*(_|$)"
)
# Such a name is that of a setting, whatever the setting is about.
_SETTING_NAME = re.compile(
    r"^(USE|ENABLE|DISABLE|REQUIRE|SKIP|MAX|MIN|SORT|PRIMARY|FOREIGN|PARTITION)_"
    r"|_(FILE|PATH|DIR|SOCK|COMMAND|HOST|PORT|NAME|USER|USERNAME|TYPE|METHOD|MODE|PREFIX|COLUMN"
    r"|FIELD|ENABLED|TTL|TIMEOUT|LENGTH|REGION|STORE|BACKEND|EXPIRY|LIFETIME|REQUIRED)$"
    r"|(?<!WEBHOOK)_(URL|URI|ENDPOINT)$"
)
# As in `DEBUG_AUTH=0`. They tell nothing, and masking them would ruin counts and addresses.
_SWITCHES = ("0", "1", "true", "false", "yes", "no", "on", "off", "none", "null")
_SHORTEST_UNNAMED = 4
_LONGEST_IN_URLS = 512

_WORD = r"(?:[A-ZÀ-Þ]?[a-zß-ÿ]{1,20}|[A-Z]{1,20}|(?:[A-Z]?[a-z]{2,12}){2,4})"
_NUMBER = r"[-+]?[0-9]{1,14}(?:[.,][0-9]{1,9})?(?:%|[a-zA-Z]{1,3})?"
_DATE = r"[0-9]{4}-[0-9]{2}-[0-9]{2}[T ][0-9:.]+(?:Z|[-+][0-9:]+)?"
_IPV6 = r"\[?(?:[0-9a-f]{0,4}:){2,7}[0-9a-f]{0,4}\]?(?::[0-9]+)?"
_PLAIN = re.compile(f"{_WORD}|{_NUMBER}|{_DATE}|{_IPV6}")
_SEPARATORS = re.compile(r"[-_.,:/@~?=&]+|\*(?=[./]|$)")
_PLAIN_PART = re.compile(f"|{_WORD}[0-9]{{0,4}}|[0-9]{{1,14}}[a-zA-Z]{{0,2}}")
_ABBREVIATION = re.compile(r"(?<=[-_./])(k8s|e2e|i18n|l10n|v[0-9](alpha|beta)[0-9])\b")

_LOGIN = re.compile(r"(?:://|^)(?P<user>[^\s:/@]*)(?::(?!//)(?P<password>\S+))?@(?=[^\s@]*(\s|$))")
_FIELD = re.compile(
    r"""([A-Za-z][\w-]{0,40})["']?(?:=|:(?!/) ?)(?:"((?:[^"\\]|\\.)+)"|'([^']+)'|([^\s&;,"']+))"""
)
# Oracle's user/password@database, an option of a command, and ODBC's values with spaces.
_OTHER_PASSWORD = re.compile(
    r"""^\w+/([^\s/@]+)@(?!sha256|v\d|main|master)[\w/]|--password[ =]["']?([^\s"']+)"""
    r"|(?i:\b(?:pwd|password))=\{?([^;{}]{1,200})(?:\}|;|$)"
)
# In a command, a value that begins with `$`, a backquote or `/` only says where the secret is.
_VALUE = r"""(?:"([^"$`/][^"]{0,500})"|'([^'$/][^']{0,500})'|([^\s"'$`/-][^\s"'&;|)]{0,500}))"""
_ASSIGNMENT = re.compile(rf"([?&]?)(?<!\w)([A-Za-z][\w-]{{0,60}})=(?={_VALUE})")
# A name in lower case may be that of any option, such as sort's `--key`, so it must be clearer.
_SECRET_OPTION = re.compile(r"(?i)(passw(or)?d|secret|token|api[_-]?key|_key|_pass|_pwd)$")
_IN_COMMANDS = (
    ("password", re.compile(r"://[^\s/:@]{0,200}:([^\s/@$]{1,500})@")),
    ("password", re.compile(rf"(?i:--password) {_VALUE}")),
    ("password", re.compile(rf"\b(?:mysql|mariadb)[^|;&\n]{{0,300}}? -p{_VALUE}")),
    ("password", re.compile(rf"\bcurl[^|;&\n]{{0,300}}? (?:-u|--user) ?[^\s:]{{1,99}}:{_VALUE}")),
    ("token", re.compile(rf"(?i:--token|\bbearer|authorization: basic|api-key:) {_VALUE}")),
    ("token", re.compile(r"(?:hooks\.slack\.com/services|discord\w*\.com/api/webhooks)/([\w/-]+)")),
    ("token", re.compile(r"\b(AKIA[A-Z0-9]{16}|(?:gh[pousr]_|xox[abp]-|sk_live_)[\w-]+)")),
)
# An encoder leaves or encodes each of these groups as a whole, and encodes all else.
_URL_GROUPS = ("/", "+", "=", "@:", "*", "!'()", "$&,;?#[]%")


class Secret(NamedTuple):
    """A secret value, with the label that its placeholder shows."""

    label: str  # the variable's name, and for a part of its value a dot and that part's name
    value: str
    is_named: bool  # its name or its place says what it is, and not only its looks


def is_secret_name(name: str) -> bool:
    """Whether a variable or a field of this name holds a secret."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|-", "_", name).upper()
    return bool(_SECRET_NAME.search(words)) and not _SETTING_NAME.search(words)


def is_plain(value: str) -> bool:
    """Whether it is a word, a number, a date, an address or a path, with nothing random in it."""
    value = _ABBREVIATION.sub("a", value)
    parts = _SEPARATORS.split(value.replace(" ", "_") if value.startswith("/") else value)
    if len(value) > 500 or len(parts) == 1 or _PLAIN.fullmatch(value):
        return len(value) <= 500 and bool(_PLAIN.fullmatch(value))
    return all(map(_PLAIN_PART.fullmatch, parts))


def secrets_among(variables: Mapping[str, str]) -> list[Secret]:
    """Return the secret values, and then the secrets within them, which may be printed alone."""
    wholes, parts = [], []
    for name, value in variables.items():
        own_parts = [part._replace(label=f"{name}.{part.label}") for part in _parts(name, value)]
        is_named = is_secret_name(name) or any(part.is_named for part in own_parts)
        if value.lower() in _SWITCHES and "PASS" not in name.upper():
            continue
        if value.strip() and (
            is_named or (len(value) >= _SHORTEST_UNNAMED and not is_plain(value))
        ):
            wholes.append(Secret(name, value, is_named))
            parts += own_parts
    return [*wholes, *parts]


def named_secrets(variables: Mapping[str, str]) -> dict[str, str]:
    """Return those of the variables that are secrets by their names, or hold a password."""
    labels = {secret.label for secret in secrets_among(variables) if secret.is_named}
    return {name: value for name, value in variables.items() if name in labels}


def secrets_in_text(text: str) -> list[Secret]:
    """Return the passwords and tokens that are written out in a command, or in any other text."""
    found = [
        (name, "".join(quotings))
        for in_query, name, *quotings in _ASSIGNMENT.findall(text)
        if is_secret_name(name) and (in_query or name.isupper() or _SECRET_OPTION.search(name))
    ]
    for label, pattern in _IN_COMMANDS:
        found += [(label, "".join(match.groups(""))) for match in pattern.finditer(text)]
    return [Secret(label, value, True) for label, value in found if value.lower() not in _SWITCHES]


def spellings(value: str) -> set[str]:
    """The value as it is, with its `\\n` decoded, and as Python, JSON, HTML, URLs and `set -x`
    write it."""
    in_json = json.dumps(value)[1:-1]
    found = {value, value.strip(), repr(value)[1:-1], in_json, in_json.replace("/", "\\/")}
    found.add(value.replace("\\n", "\n").strip())
    found.add(repr(value.encode(errors="replace"))[2:-1])
    in_html = value.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    found |= {in_html, value.replace("'", "'\\''")}
    found.add(quote(quote(value, "", errors="replace")))  # in a URL within a URL
    groups = [group for group in _URL_GROUPS if set(group) & set(value)]
    choices = itertools.product(*(("", group) for group in groups))
    for safe in choices if len(value) <= _LONGEST_IN_URLS else [()]:
        encoded = quote(value, "".join(safe), errors="replace")
        in_lower_case = re.sub("%..", lambda code: code[0].lower(), encoded)
        found |= {encoded, in_lower_case, encoded.replace("%20", "+"), encoded.replace("~", "%7E")}
    return found


def _parts(name: str, value: str) -> Iterator[Secret]:
    """Yield each secret within a value."""
    for login in _LOGIN.finditer(value[:_LONGEST_IN_URLS]):
        if login["password"]:
            yield Secret("password", login["password"], True)
            yield Secret("password", unquote(login["password"]), True)
        elif "://" in login[0] and not is_plain(login["user"]) and len(login["user"]) > 15:
            yield Secret("token", login["user"], True)
    for key, in_double_quotes, in_single_quotes, bare in _FIELD.findall(value):
        if is_secret_name(key):
            yield Secret(key, in_double_quotes or in_single_quotes or bare, True)
            if "%" in bare:
                yield Secret(key, unquote(bare), True)
    for forms in _OTHER_PASSWORD.findall(value):
        yield Secret("password", "".join(forms), True)
    if is_secret_name(name) and (pair := re.fullmatch(r"[\w.@-]+:(?!//)(\S{4,})", value)):
        yield Secret("password", pair[1], True)
    if "://" in value or "\n" in value or is_secret_name(name):
        # A URL's path, a key's line, one key of a list, or what follows `Bearer `.
        pieces = re.split(r"[\s/?&:]+" if "://" in value else r"[\s:,]+", value)
        for number, piece in enumerate(pieces if len(pieces) > 1 else (), 1):
            if len(piece) >= 8 and "@" not in piece and not is_plain(piece.strip('",')):
                yield Secret(str(number), piece, is_secret_name(name))
    yield from secrets_in_text(value)
    # A key's lines, which a program may print singly once it has decoded the `\n` between them.
    for number, line in enumerate(value.split("\\n") if "\\n" in value else (), 1):
        if len(line) >= 16 and re.fullmatch(r"[\w+/=-]+", line) and not is_plain(line):
            yield Secret(f"line{number}", line, is_secret_name(name))
