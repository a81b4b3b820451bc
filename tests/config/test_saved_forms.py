"""Configurations and crontabs as people save them, at their limits, and mangled at random."""

import codecs
import time
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from josh_units.config import keys
from josh_units.config.loader import load
from josh_units.config.text_files import MAX_FILE_BYTES
from josh_units.errors import BadInput
from josh_units.host.scope import scope_under
from josh_units.importer.importer import Importer
from josh_units.importer.inputs import read_files
from josh_units.text.wording import printable
from tests.importer.importing import MACHINE

TOML = """\
# Nightly
[source.bills]
schedule = "0 2 * * mon-fri"
timezone = "America/New_York"
command = ["/bin/echo", "café"]
timeout = "5m"
stdin = '''
two
lines'''

[source.votes]
mode = "on-demand"
command = "true"
"""
CRONTAB = """\
CRON_TZ=America/New_York
NAME = "café"

# Nightly
0 2 * * mon-fri /bin/echo +\\%F%input
@hourly /bin/job
"""
ENCODINGS = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "crlf-twice": lambda text: text.replace("\n", "\r\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "mixed": lambda text: text.replace("\n", "\r\n", 2).encode(),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    "utf-16-unmarked": lambda text: text.encode("utf-16-le"),
    "utf-16-be-unmarked": lambda text: text.encode("utf-16-be"),
    "utf-32": lambda text: text.encode("utf-32"),
    "bom-twice": lambda text: f"\ufeff{text}".encode("utf-8-sig"),
    "blank-lines": lambda text: f"\n \t\n{text}\n\n".encode(),
}
TYPED_IN_BOTH = [
    ("0 2 * * ", "0\t2  *\t* "),
    ("0 2 * * ", "0\u00a02\u202f*\u00a0*\u00a0"),
    ("mon-fri", "mon\u2013fri"),
    ("mon-fri", "MON-Fri"),
    ("America/New_York", "america/new_york"),
    (" = ", "\t=\t"),
]


@pytest.fixture
def file(tmp_path):
    return tmp_path / "config.toml"


def from_toml(file, data):
    file.write_bytes(data.encode() if isinstance(data, str) else data)
    sources = load(scope_under(str(file.parent)), file).sources
    return {
        name: source._replace(schedule=source.schedule and source.schedule._replace(text=""))
        for name, source in sources.items()
    }


def crontab_import(file, data, **options):
    crontab = file.with_name("tab")
    crontab.write_bytes(data.encode() if isinstance(data, str) else data)
    importer = Importer(MACHINE, time.time(), **options)
    return importer.configuration(read_files([str(crontab)])), importer


def from_crontab(file, data):
    sources = from_toml(file, crontab_import(file, data)[0])
    # CRON_TZ reaches the job as it was typed.
    return {
        name: source._replace(environment=dict(source.environment) | {"CRON_TZ": ""})
        for name, source in sources.items()
    }


@pytest.mark.parametrize("save", ENCODINGS.values(), ids=ENCODINGS)
@pytest.mark.parametrize(("read", "text"), [(from_toml, TOML), (from_crontab, CRONTAB)], ids="tc")
def test_however_a_file_is_saved_it_reads_the_same(file, read, text, save):
    assert len(clean := read(file, text)) == 2
    assert read(file, save(text)) == clean


@pytest.mark.parametrize(
    ("clean", "typed"),
    [
        *TYPED_IN_BOTH,
        ("on-demand", "On_Demand"),
        ("on-demand", "ｏｎ－ｄｅｍａｎｄ"),
        ("5m", "5 min"),
        ("5m", "5\u00a0Minutes"),
        ('"true"\n', '"true"'),
    ],
)
def test_however_toml_is_typed_it_reads_the_same(file, clean, typed):
    assert clean in TOML
    assert from_toml(file, TOML.replace(clean, typed)) == from_toml(file, TOML)


@pytest.mark.parametrize(
    ("clean", "typed"),
    [
        *TYPED_IN_BOTH,
        ("fri /", "fri\u00a0/"),
        (" = ", "\u00a0=\u00a0"),
        ("@hourly", "\ufeff\t@hourly"),
        ("job\n", "job  \n"),
    ],
)
def test_however_a_crontab_is_typed_it_reads_the_same(file, clean, typed):
    assert clean in CRONTAB
    assert from_crontab(file, CRONTAB.replace(clean, typed)) == from_crontab(file, CRONTAB)


@pytest.mark.parametrize("data", [ENCODINGS["crlf"](CRONTAB), CRONTAB.replace("n-f", "n\u2013f")])
def test_the_report_says_that_cron_is_less_forgiving(file, data):
    assert "saved-form" in [note.kind for note in crontab_import(file, data)[1].notes]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (TOML.replace('"5m"', "“5m”"), "line 6: curly quotes"),
        (TOML.replace("timeout ", "timeout\u00a0"), "line 6: a no-break space"),
        (CRONTAB, "this is a crontab, not TOML.*import-crontab"),
        (f"```toml\n{TOML}```\n", "line 1: a Markdown code fence"),
        (f"<<<<<<< HEAD\n{TOML}", "line 1: the mark of a merge conflict"),
        (f"{TOML}\ufeff[source.more]\n", "line 14: a byte-order mark"),
        (TOML + TOML, r"\[source.bills\] is declared twice"),
        (TOML.encode("latin-1"), "line 5 is not UTF-8"),
        (TOML.encode("utf-16")[:-1], "line 13 is not UTF-16"),
        (codecs.BOM_UTF8 + b"#\n\xe9\n", "line 2 is not UTF-8"),
        ("{\\rtf1\\ansi", "rich text"),
    ],
    ids=range(11),
)
def test_a_file_that_cannot_be_read_gets_its_cause_named(file, data, cause):
    with pytest.raises(BadInput, match=cause):
        from_toml(file, data)


def test_a_source_in_two_files_names_both(file, site):
    site.write("conf.d/more.toml", '[source.votes]\ncommand = "true"')
    with pytest.raises(BadInput, match=r"more.toml: source votes is declared twice.*config.toml"):
        from_toml(file, TOML)


def test_leftovers_in_conf_d_are_ignored_and_capitals_are_not(file, site):
    endings = ("~", ".bak", ".swp", ".orig", ".dpkg-old", ".dpkg-dist", ".dpkg-new", ".ucf-old")
    for name in ("#a.toml#", ".#a.toml", "._a.toml", *(f"a.toml{end}" for end in endings)):
        site.write(f"conf.d/{name}", "not TOML")
    site.write("conf.d/MORE.TOML", '[source.more]\ncommand = "true"')
    assert from_toml(file, TOML).keys() == {"bills", "votes", "more"}


BEYOND_A_LIMIT = {
    "toml size": (from_toml, lambda: b"#" * (MAX_FILE_BYTES + 1), "larger than 16 MB"),
    "toml sources": (
        from_toml,
        lambda: "".join(f"[source.s{number}]\n" for number in range(keys.MAX_SOURCES + 1)),
        "more than 10,000 sources",
    ),
    "toml schedule": (from_toml, lambda: TOML.replace("0 2", "0," * 600 + "0 2"), "is 1,024"),
    "toml array": (from_toml, lambda: "a = " + "[" * 5000, "too deeply nested"),
    "toml key": (from_toml, lambda: "[source.a]\nuser" + ".a" * 50_000 + "=1", "too deeply nested"),
    "toml table": (from_toml, lambda: "[source]\na={user" + ".a" * 2000 + "=1}", "too deeply"),
    "toml number": (from_toml, lambda: "[source.a]\nuser = 0x" + "f" * 5000, "too long"),
    "crontab size": (crontab_import, lambda: b"#" * (MAX_FILE_BYTES + 1), "larger than 16 MB"),
    "crontab jobs": (crontab_import, lambda: "@daily /a\n" * 10_001, "more than 10,000 jobs"),
    "crontab schedule": (
        crontab_import,
        lambda: "0," * 600 + "0 2 * * * /a\n",
        "line 1: .*is 1,024",
    ),
    "crontab lines": (crontab_import, lambda: "\n" * 100_001, "more than 100,000 lines"),
    "crontab line": (
        crontab_import,
        lambda: "@daily /" + "a" * 70_000,
        "line 1 is longer than 65,536",
    ),
    "crontab variables": (
        crontab_import,
        lambda: "".join(f"A{number}=b\n" for number in range(1001)),
        "more than 1,000 variables",
    ),
    "crontab output": (
        crontab_import,
        lambda: f"A={'b' * 60_000}\n" + "@daily /a\n" * 300,
        "would be larger than 16 MB",
    ),
    "crontab bad lines": (
        crontab_import,
        lambda: "@daily /a\n" + "text\n" * 200,
        "line 2: .*crontab",
    ),
}


@pytest.mark.parametrize(("read", "data", "cause"), BEYOND_A_LIMIT.values(), ids=BEYOND_A_LIMIT)
def test_what_is_beyond_a_limit_is_refused_and_the_limit_named(file, read, data, cause):
    with pytest.raises(BadInput, match=cause):
        read(file, data())


AWKWARD = st.sampled_from(
    [*"\"'\\%#=&*,-/[]{}.@ \t\n\r\0\x1b\x7f\x85\u00a0\u2028\ufeff\uffff²“", ""]
)
TEXT = st.lists(AWKWARD | st.text(max_size=3), max_size=6).map("".join)


@st.composite
def mangled(draw, text):
    for _ in range(draw(st.integers(1, 4))):
        start = draw(st.integers(0, len(text)))
        text = text[:start] + draw(TEXT) + text[start + draw(st.integers(0, 6)) :]
    return text.encode(draw(st.sampled_from(["utf-8", "utf-8", "utf-16", "latin-1"])), "replace")


TOML_VALUES = st.sampled_from(
    [
        *("1", "-1", "1.5", "nan", "inf", "true", "2027-01-01", "02:00:00", "[]", "{}", "[[]]"),
        *('""', '"a"', '"5m"', '"none"', '"@daily"', '"\\u0000"', '"/a\\n"', '["a", 1]', '[""]'),
        *("{ a = 1 }", "{ A = [{}] }", '{ "" = "" }', "[{ a = 1 }]", '"paused"', '"UTC"'),
    ]
)


@st.composite
def tables_with_any_values(draw):
    heading, known = draw(st.sampled_from([("source.a", keys.SOURCE), *keys.TABLES.items()]))
    pairs = draw(st.dictionaries(st.sampled_from(list(known)), TOML_VALUES, max_size=5))
    lines = "".join(f"{key} = {value}\n" for key, value in pairs.items())
    return f'[{heading}]\n{lines}[source.b]\ncommand = "true"\nschedule = "@daily"\n'


@settings(max_examples=400)
@given(mangled(TOML) | tables_with_any_values() | st.binary(max_size=40))
def test_any_configuration_is_loaded_or_refused_with_its_file_named(file, data):
    try:
        from_toml(file, data)
    except BadInput as error:
        assert str(file) in str(error)


FIELDS = st.sampled_from(
    [*"****12", "*/7", "1-5", "5-1", "1,9-2", "31", "0/5", "L", "mon", "5#2", "?", "0" * 12, "1,"]
)
SCHEDULES = st.tuples(*[FIELDS] * 5).map(" ".join) | st.sampled_from(["@daily", "@reboot"])
COMMANDS = st.sampled_from(["/a", "root /a", "gone a", "units", "sh -c 'a b'", "a &", "%"])
NAMES = st.sampled_from(["SHELL", "HOME", "CRON_TZ", "RANDOM_DELAY", "MAILTO", "JOSH_MODE"]) | TEXT
VALUES = st.sampled_from(["5", "99999", "/a", "/a\\", "~", "Europe/Dublin", "a@b,c"]) | TEXT
LINES = st.one_of(
    st.builds("{} {}{}".format, SCHEDULES, COMMANDS, TEXT),
    st.builds("{}={}".format, NAMES, VALUES),
    st.builds("#{}".format, TEXT),
)
# The last line is a job in either form, so that most of these get as far as a configuration.
CRONTABS = st.lists(LINES, max_size=6).map(lambda lines: "\n".join([*lines, "@daily ann /z\n"]))


@settings(max_examples=400)
@given(
    CRONTABS | mangled(CRONTAB) | st.binary(max_size=40),
    st.sampled_from([{"user": "ann"}, {"is_system": True}, {}]),
)
def test_any_crontab_is_refused_or_gives_a_configuration_that_loads(file, data, options):
    text = None
    with suppress(BadInput):
        text, importer = crontab_import(file, data, **options)
    if text is not None:
        assert list(from_toml(file, text)) == [one.source for one in importer.sources]
        assert all(printable(str(note)) == str(note) for note in importer.notes)
