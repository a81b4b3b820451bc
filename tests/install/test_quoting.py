"""Any text of a user's arrives byte for byte, or is refused by name."""

import json
import re
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from josh_units.config.loader import load
from josh_units.errors import Mistakes
from josh_units.host.scope import SYSTEM
from josh_units.host.settings import HostSettings
from josh_units.install import render
from josh_units.model.source import Installed

pytestmark = pytest.mark.slow

PIECES = [
    "%",
    "%i",
    "%%",
    "$",
    "$HOME",
    "${x}",
    "'",
    '"',
    "\\",
    "\\n",
    ";",
    " ",
    "\n",
    "\r",
    "é",
    "#",
]
TEXT = st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=6).map("".join)
SHOW = """import json, os, sys
print(json.dumps([sys.argv[1:], os.environ["V"], sys.stdin.buffer.read().decode()]))"""


def toml(value):
    return '"' + "".join(f"\\U{ord(char):08x}" for char in value) + '"'


def as_systemd_reads_text(setting):
    """systemd.unit(5): `%%` is a percent sign, and any other `%` is a specifier."""
    assert "%" not in setting.replace("%%", "")
    return setting.replace("%%", "%")


def as_systemd_reads_word(setting):
    """systemd.syntax(7): one word, bare or in double quotes with backslash escapes."""
    match = re.fullmatch(r'''([^\s"'\\;]+)|"((?:[^"\\]|\\["\\])*)"''', setting)
    return as_systemd_reads_text(match[1] or re.sub(r"\\(.)", r"\1", match[2]))


@settings(max_examples=12)
@given(arguments=st.lists(TEXT, max_size=4), value=TEXT, stdin=TEXT)
def test_arguments_variables_and_input_reach_the_job(site, arguments, value, stdin):
    command = ", ".join(map(toml, [sys.executable, "-Xutf8", "-c", SHOW, *arguments]))
    text = (
        f"[source.a]\ncommand = [{command}]\nenvironment.V = {toml(value)}\nstdin = {toml(stdin)}"
    )
    if "\0" in "".join([*arguments, value, stdin]):
        assert re.search(r"source a: (command|environment|stdin): .*NUL", site.refusal(text))
        return
    site.install(text)
    assert json.loads(site.cli("run", "a").stdout) == [arguments, value, stdin]


@settings(max_examples=300)
@given(key=st.sampled_from(["description", "writable", "working_directory", "env_file"]), text=TEXT)
def test_what_goes_into_a_unit_reads_back_the_same(site, key, text):
    value = text if key == "description" else f"/srv/x{text.replace('/', '')}"
    file = site.write("config.toml", f'[source.a]\ncommand = "true"\n{key} = {toml(value)}')
    try:
        source = load(site.scope, file).sources["a"]
    except Mistakes as refusal:
        assert f"source a: {key}: " in str(refusal)
        return
    unit, _ = render.source_units(SYSTEM, Installed(source, "/db"), HostSettings()).values()
    assert not re.search(r"[\r\0]|\\\n| \n", unit)
    found = dict(line.split("=", 1) for line in unit.split("\n") if re.match(r"\w+=", line))
    if key == "description":
        expected = value or "josh-units source a"
        assert as_systemd_reads_text(found["Description"].removesuffix(" (%i)")) == expected
    elif key == "env_file":
        assert "/srv/x" not in unit
    else:
        writable = re.findall(r"^ReadWritePaths=([^\n]*)", unit, re.M)
        # In a checkout under /tmp, these two follow.
        *_, last = (path for path in writable if path not in ("/tmp", "/var/tmp"))
        assert as_systemd_reads_word(last) == value


def test_a_command_line_stops_dollars_too():
    assert render.command(["a\nb\\n"]) == r'"a\nb\\n"'
    assert render.command(["/a b/$x", "100%", ";", "-v"]) == '"/a b/$$x" "100%%" ";" -v'
