"""The long values of an `env_file` are in nothing that is stored."""

import json
import sys

from hypothesis import given
from hypothesis import strategies as st

from josh_units.guest.masking import Mask
from josh_units.runner.output import TAIL_BYTES, Output
from josh_units.runner.references import References

KEY = "zq-s3cr3t-zq"
VARIABLES = {"KEY": KEY, "LONGER": f"{KEY}-more", "PEM": 'é"one\ntwo\\three', "SHORT": "1234567"}
PIECES = [*VARIABLES.values(), "zq-", "z", " ", "\n", "\r", "\x1b[1;31m", "${KEY}", "\\", "$"]
TEXT = st.lists(st.sampled_from(PIECES)).map("".join)


@given(text=TEXT, size=st.integers(1, 30))
def test_the_size_of_the_reads_changes_nothing(text, size):
    data, mask = text.encode(), Mask(VARIABLES)
    output = Output(mask)
    relayed = b"".join(output.take(data[at : at + size]) for at in range(0, len(data), size))
    assert relayed + output.take(b"", is_last=True) == mask.hide(data)
    assert output.tail.decode() == mask.clean(text)
    assert KEY.encode() not in output.tail


def test_what_is_masked_and_what_is_removed():
    text = f"\x1b[31mzq-\x1b[0ms3cr3t-zq {KEY}-more {VARIABLES['PEM']!r} 1234567\r\n"
    assert Mask(VARIABLES).clean(text) == "${KEY} ${LONGER} '${PEM}' 1234567\n"
    assert Mask({"DB_PASSWORD": "PASSWORD"}).clean("${DB_PASSWORD}") == "${DB_PASSWORD}"


def test_the_start_of_the_tail_holds_no_end_of_a_secret():
    output = Output(Mask(VARIABLES))
    output.take(KEY.encode() + b"." * (TAIL_BYTES - 4), is_last=True)
    assert output.tail.rstrip(b".") == b"KEY}"


@given(text=TEXT)
def test_a_stored_reference_comes_back_as_it_was(text):
    reference = json.dumps({"url": text, text: [1234567]})
    stored = References(VARIABLES, []).stored(reference)
    assert KEY not in stored and json.loads(stored)
    assert References(VARIABLES, [stored]).remembered == [reference]


def test_a_reference_from_before_a_value_was_secret_can_be_forgotten():
    assert References(VARIABLES, [f'"{KEY}"']).stored(f'"{KEY}"') == f'"{KEY}"'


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
