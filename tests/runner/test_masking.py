"""Secrets are in nothing that is stored, and what is no secret stays as it is."""

import json
import shlex
import sys
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given
from hypothesis import strategies as st

from josh_units.guest.masking import Mask, without_terminal_codes
from josh_units.guest.secrets import secrets_in_text
from josh_units.runner.checkpoints import References
from josh_units.runner.output import TAIL_BYTES, Output

KEY = "zq-s3cr3t-zq"
VARIABLES = {
    "KEY": KEY,
    "LONGER": f"{KEY}-more",
    "PEM": 'é"one\ntwo\\three',
    "SHORT": "1234567",
    "PIN": "42",
}
PIECES = [*VARIABLES.values(), "zq-", "z", " ", "\n", "\r", "${KEY}", "\\", "$"]
PIECES += ["\x1b[1;31m", "\x1b]0;title\a", "\x1b]8;;\x1b\\", "\x1b"]
TEXT = st.lists(st.sampled_from(PIECES)).map("".join)


@given(text=TEXT, size=st.integers(1, 30))
def test_the_size_of_the_reads_changes_nothing(text, size):
    data, mask = text.encode(), Mask(VARIABLES)
    output = Output(mask)
    relayed = b"".join(output.take(data[at : at + size]) for at in range(0, len(data), size))
    assert relayed + output.take(b"", is_last=True) == mask.hide(without_terminal_codes(data))
    if "\r" not in text:
        assert output.captured().tail == mask.clean(text)
    assert KEY not in output.captured().searched


def test_what_is_masked_and_what_is_removed():
    text = f"\x1b[31mzq-\x1b[0ms3cr3t-zq {KEY}-more {VARIABLES['PEM']!r} 1234567\r\n"
    assert Mask(VARIABLES).clean(text) == "${KEY} ${LONGER} '${PEM}' 1234567\n"
    assert Mask({"DB_PASSWORD": "PASSWORD"}).clean("${DB_PASSWORD}") == "${DB_PASSWORD}"


B64 = "Zx9+kq/7Lm@ab=="
URL = "postgres://app:p%40ss7@db.example.org:5432/app"


@pytest.mark.parametrize(
    ("name", "value", "printed", "shown"),
    [
        ("API_KEY", B64, f"?key={quote_plus(B64)}&", "?key=${API_KEY}&"),
        ("API_KEY", B64, quote(B64), "${API_KEY}"),
        ("API_KEY", B64, "Zx9%2bkq/7Lm@ab%3d%3d", "${API_KEY}"),
        ("DATABASE_URL", URL, URL, "${DATABASE_URL}"),
        ("DATABASE_URL", URL, "pg+x://app:p%40ss7@h", "pg+x://app:${DATABASE_URL.password}@h"),
        ("DATABASE_URL", URL, "p@ss7 of app", "${DATABASE_URL.password} of app"),
        ("CACHE", "redis://:letmein@localhost", "AUTH letmein", "AUTH ${CACHE.password}"),
        ("DSN", "host=db password=letmein", "bad letmein", "bad ${DSN.password}"),
        ("FEED", "https://a.org/feed?token=letmein", "'letmein'", "'${FEED.token}'"),
        ("PING", "https://a.org/p/5bf66975-d4c7", "POST /p/5bf66975-d4c7", "POST /p/${PING.4}"),
        ("AUTH", "Bearer a1b2c3d4e5", "bad a1b2c3d4e5", "bad ${AUTH.2}"),
        ("DB_PASSWORD", "hunter2", "xhunter2", "x${DB_PASSWORD}"),
        ("PGPASSWORD", "app", "app is happy", "${PGPASSWORD} is happy"),
        ("apiToken", "production", "production", "${apiToken}"),
        ("SMTPPASS", "letmein", "letmein", "${SMTPPASS}"),
        ("DB_PASS2", "letmein", "letmein", "${DB_PASS2}"),
        ("API_KEYS", "a7f3c9e2,b8e4d0f3", "b8e4d0f3", "${API_KEYS.2}"),
        ("CREDS", "bob:letmein", "letmein", "${CREDS.password}"),
        ("ODBC", "Server=h;Pwd=let me in;", "let me in", "${ODBC.password}"),
        ("ORA", "scott/letmein@db", "letmein", "${ORA.password}"),
        ("OPTIONS", "-v --password letmein", "letmein", "${OPTIONS.password}"),
        ("FEED", "https://a.org/?apikey=let%2Bme", "let+me", "${FEED.apikey}"),
        ("API_KEY", B64, quote_plus(quote_plus(B64)), "${API_KEY}"),
        ("API_KEY", "it's&mine", "it'\\''s&mine it's&amp;mine", "${API_KEY} ${API_KEY}"),
        ("PIN", "1234", "pin%3D1234 51234", "pin%3D${PIN} 51234"),
        ("DEBUG_AUTH", "0", "10.0.0.1", "10.0.0.1"),
        ("MYSTERY", "a7f3c9e2", "a7f3c9e2", "${MYSTERY}"),
        ("MYSTERY", "correct horse", "correct horse", "${MYSTERY}"),
    ],
)
def test_a_secret_is_masked_in_each_form(name, value, printed, shown):
    assert Mask({name: value}).clean(printed) == shown


@pytest.mark.parametrize(
    "value",
    [
        *("database", "production", "ReadReplica", "eu-west-1", "my_bucket", "Europe/Berlin"),
        *("Zürich", "/srv/données", "*.csv", "/srv/k8s/out", "library/nginx@v2"),
        *("100000000", "0.25", "512MB", "2026-01-01", "2026-01-01T00:00:00+02:00", "20260101"),
        *("db01.example.org:5432", "192.0.2.1", "2001:db8::1", "ops@example.org"),
        *("https://example.org/api/v2?format=json", "s3://data-lake/raw", "/srv/My Data/in.csv"),
    ],
)
@pytest.mark.parametrize("name", ["SETTING", "PASSWORD_FILE", "TOKEN_URL", "SORT_KEY"])
def test_a_plain_value_is_left_alone(name, value):
    assert Mask({name: value}).clean(value) == value


def test_a_secret_in_the_environment_table_is_masked_and_a_setting_is_not(site):
    keys = 'environment = { PGPASSWORD = "letmein", BUILD = "a7f3c9e2" }'
    site.install(f'[source.a]\ncommand = "echo $PGPASSWORD $BUILD"\n{keys}')
    assert site.cli("run", "a").stdout == "${PGPASSWORD} a7f3c9e2\n"


def test_a_short_secret_is_masked_after_a_colour_code():
    assert Output(Mask({"PIN": "42"})).take(b"\x1b[1m42\n") == b"${PIN}\n"


def test_a_secret_with_a_colour_code_inside_is_not_passed_on():
    as_grep_prints = b"zq-\x1b[01;31m\x1b[Ks3cr3t\x1b[m\x1b[K-zq\n"
    assert Output(Mask(VARIABLES)).take(as_grep_prints) == b"${KEY}\n"


@given(st.lists(st.sampled_from([b"\x1b", b"]0;", b"[", b"m", b"\a", b"\\", b"("])).map(b"".join))
def test_no_escape_is_passed_on(data):
    assert b"\x1b" not in Output(Mask({})).take(data, is_last=True)


KEY_LINES = ["MIIEvQIBADANBgkqhkiG9w0BAQEFAASC/Kcw", "ggSjAgEAAoIBAQC7VJTUt9Us8cKj+MzE", "fYy="]
PEM = "\n".join(["-----BEGIN PRIVATE KEY-----", *KEY_LINES, "-----END PRIVATE KEY-----", ""])


@pytest.mark.parametrize(
    "variables",
    [
        {"SIGNER": PEM.replace("\n", "\\n")},
        {"ACCOUNT": json.dumps({"private_key": PEM, "token_uri": "https://example.org/token"})},
    ],
)
def test_a_key_whose_line_ends_were_decoded(variables):
    mask = Mask(variables)
    assert not [line for line in KEY_LINES if line in mask.clean(PEM)]
    assert KEY_LINES[1] not in mask.clean(f"bad line {KEY_LINES[1]}")


@pytest.mark.parametrize(
    ("command", "secret"),
    [
        ("PGPASSWORD=hunter2 pg_dump dw", "hunter2"),
        ("export SMTPPASS='let me in'; send", "let me in"),
        ('load --api-key="k3y 1" -v', "k3y 1"),
        ("mysqldump -u root -phunter2 dw | gzip", "hunter2"),
        ("curl -s -u bob:hunter2 https://example.org", "hunter2"),
        ("curl -H 'Authorization: Bearer a1b2c3' example.org", "a1b2c3"),
        ("curl 'https://example.org/?key=a1b2c3&page=2'", "a1b2c3"),
        ("psql postgres://app:hunter2@db/app", "hunter2"),
        ("post https://hooks.slack.com/services/T0/B0/a1b2c3", "T0/B0/a1b2c3"),
        ("true\n" * 2000 + "load --password hunter2", "hunter2"),
    ],
    ids=lambda text: text[-20:],
)
def test_a_secret_that_is_written_out_in_a_command(command, secret):
    assert {one.value for one in secrets_in_text(command)} == {secret}


@pytest.mark.parametrize(
    "command",
    [
        *("PGPASSWORD=$PW pg_dump", 'load --token "$TOKEN"', "TOKEN=$(cat t) load", "mysql -p dw"),
        *("sort --key=2,2n", "load --password-file=pw.txt", "API_KEY=/etc/key load", "mkdir -pv a"),
        *("DEBUG_AUTH=0 load", "psql postgres://app:$PW@db/app", "load --password --verbose"),
    ],
)
def test_a_command_that_only_says_where_its_secret_is(command):
    assert secrets_in_text(command) == []


SLACK = "https://hooks.slack.com/services/T0AAAA/B0BBBB/zq0s3cr3t"


@pytest.mark.parametrize(
    "keys",
    [
        f'command = "echo $HOOK; exit 1"\nenvironment.HOOK = "{SLACK}"',
        'command = ["sh", "-xc", "PGPASSWORD=zq0s3cr3t false"]',
        'command = "cat; exit 1"\nstdin = "password=zq0s3cr3t"',
        'command = "true"\nonly_if = "echo --token zq0s3cr3t; exit 2"',
    ],
)
def test_what_show_hides_is_masked_and_is_in_no_file_but_roots(site, keys):
    site.install(f"[source.a]\n{keys}")
    done = site.cli("run", "a", code=1)
    assert "${" in site.runs("a")[0]["error"]
    shown = site.cli("show", "a").stdout + site.cli("dashboard", "--details").stdout
    assert "zq0s3cr3t" not in stored(site) + done.stdout + done.stderr + shown
    [file] = files_with(site, "zq0s3cr3t")
    assert (file.parent.stat().st_mode & 0o777, file.stat().st_mode & 0o777) == (0o700, 0o600)


def test_a_secret_of_an_environment_file_is_masked(site):
    file = site.write("unit.env", f"KEY={KEY}\n")
    site.install(f'[source.a]\ncommand = "echo $KEY"\nservice.EnvironmentFile = "{file}"')
    assert site.cli("run", "a", env={"KEY": KEY}).stdout == "${KEY}\n"


@pytest.mark.parametrize("dates", [(), ("--from", "2020-01-01", "--to", "2020-01-03")])
def test_a_secret_in_a_backfills_arguments_reaches_only_the_job(site, dates):
    site.write("a.env", f"KEY={KEY}\nBATCH=a7f3c9e2\n")
    got = site.folder / "got"
    site.install(f"""[source.a]\ncommand = 'echo "$@" > {got}'\nenv_file = "a.env\"""")
    site.cli("backfill", "a", *dates, "--", f"--key={KEY}", "a7f3c9e2", "${HOME}")
    assert got.read_text() == f"--key={KEY} a7f3c9e2 ${{HOME}}\n"
    assert json.loads(site.runs("a")[0]["args"])[0] == "--key=${KEY}"
    assert files_with(site, KEY) == files_with(site, "a7f3c9e2") == []


def test_the_command_that_goes_on_with_a_range_has_placeholders_and_works(site):
    site.write("a.env", f"KEY={KEY}\n")
    check = """test "$1" = $KEY; test -e first || test $JOSH_LOCAL_DATE = 2020-01-01"""
    site.install(f"[source.a]\ncommand = '{check}'\nenv_file = 'a.env'")
    dates = ("--from", "2020-01-01", "--to", "2020-01-03")
    command = site.json("backfill", "a", *dates, "--", KEY, code=1)["command"]
    assert command.endswith("-- '${KEY}'")
    (site.work("a") / "first").touch()
    site.cli(*shlex.split(command)[1:])
    assert [run["status"] for run in site.runs("a")] == ["success", "failed", "success"]


def files_with(site, text):
    files = (file for file in site.root.rglob("*") if file.is_file())
    return [file for file in files if text.encode() in file.read_bytes()]


def test_a_flood_with_thousands_of_secrets():
    output = Output(Mask({f"KEY_{n}": f"{n * 7919:x}-secret" for n in range(3000)}))
    line = b"a line of output that holds no more than a count, 12345\n"
    assert output.take(line * 5000 + b"1eef-secret\n") == line * 5000 + b"${KEY_1}\n"


def test_the_start_of_the_tail_holds_no_end_of_a_secret():
    output = Output(Mask(VARIABLES))
    output.take(KEY.encode() + b"." * (TAIL_BYTES - 4), is_last=True)
    assert output.captured().tail.rstrip(".") == "KEY}"


@given(text=TEXT)
def test_a_stored_reference_comes_back_as_it_was(text):
    reference = json.dumps({"url": text, text: [1234567]})
    stored = References(VARIABLES, []).stored(reference)
    assert KEY not in stored and json.loads(stored)
    assert References(VARIABLES, [stored]).remembered == [reference]


@pytest.mark.parametrize(
    ("name", "old", "new", "comes_back"),
    [
        ("START_DATE", "2026-01-01", "2026-02-01", "sales/2026-01-01.csv"),
        ("API_KEY", "old+k3y/9", "new+k3y/9", "sales/new+k3y/9.csv"),
        ("BATCH", "a7f3c9e2", "b8e4d0f3", None),
        ("PIN", "2026", "2027", None),
    ],
)
def test_an_edit_never_turns_a_stored_reference_into_another(name, old, new, comes_back):
    stored = References({name: old}, []).stored(f'"sales/{old}.csv"')
    assert References({name: old}, [stored]).remembered == [f'"sales/{old}.csv"']
    edited = References({name: new}, [stored])
    assert edited.remembered == ([f'"{comes_back}"'] if comes_back else [])
    assert edited.changed_variables == (set() if comes_back else {name})


def test_an_encoded_key_in_a_reference_follows_a_new_key():
    stored = References({"KEY": B64}, []).stored(f'"?k={quote_plus(B64)}"')
    assert References({"KEY": "n3w+k3y"}, [stored]).remembered == ['"?k=n3w%2Bk3y"']


def test_a_row_that_an_earlier_version_masked_otherwise_gets_a_new_text():
    references = References({"DAY": "2026-01-01", "KEY": KEY}, ['"${DAY}"', f'"{KEY}"', '"x"'])
    assert references.outdated == {'"${DAY}"': '"2026-01-01"', f'"{KEY}"': '"${KEY}"'}


def stored(site):
    return str([site.runs("a"), site.sql("SELECT * FROM ingestion_failed_items")])


def test_a_command(site):
    site.write("a.env", f"KEY={KEY}\n")
    script = 'printf "%055d$KEY" 0 >$JOSH_RECORDS_FILE; printf "\\033[1m%0473d$KEY\\r\\n" 0; exit 3'
    site.install(f'[source.a]\ncommand = {json.dumps(script)}\nenv_file = "a.env"')
    done = site.cli("run", "a", code=1)
    assert site.runs("a")[0]["output"] == "0" * 473 + "${KEY}\n"
    assert "zq-" not in stored(site) + done.stdout + done.stderr


def test_a_class_whose_failed_reference_is_retried_with_the_new_key(site):
    site.write("a.env", f"KEY={KEY}\n")
    site.write(
        "app.py",
        """
        import os
        class A:
            def discover(self, context):
                return ["." * 94 + os.environ["KEY"]] if context.run_id == 1 else []
            def fetch(self, url):
                if not url.endswith("the-new-key"):
                    raise ValueError("." * 383 + os.environ["KEY"])
            def parse(self, raw): return [1]
            def load(self, records): pass
        """,
    )
    site.install(
        f'[source.a]\nclass = "app:A"\npython = "{sys.executable}"\nworking_directory = "."\n'
        'env_file = "a.env"\nmax_failed_items = 5'
    )
    done = site.cli("run", "a", code=1)
    assert '.${KEY}"' in stored(site)
    assert "zq-" not in stored(site) + done.stdout + done.stderr
    site.write("a.env", "KEY=the-new-key\n")
    site.cli("run", "a")
    assert site.runs("a")[1]["records_loaded"] == 1
    assert site.sql("SELECT * FROM ingestion_failed_items") == []


def test_an_import_error_is_masked_before_install_shortens_it(site):
    site.write("a.env", f"KEY={KEY}\n")
    site.write("app.py", 'import os\nraise ValueError("." * 382 + os.environ["KEY"])')
    said = site.refusal(
        f'[source.a]\nclass = "app:A"\npython = "{sys.executable}"\nworking_directory = "."\n'
        'env_file = "a.env"'
    )
    assert "..${KEY}" in said
    assert "zq-" not in said
