"""Creating, listing and revoking tokens."""

import hashlib
import re
import subprocess

import pytest

from josh_units.errors import JoshUnitsError
from josh_units.model.paths import TOKENS_FILE
from josh_units.web import access
from tests.site import COMMAND

pytestmark = pytest.mark.slow


@pytest.fixture
def token(site, monkeypatch):
    site.install('[source.a]\ncommand = "true"\n[source.bills]\ncommand = "true"')
    monkeypatch.setenv("JOSH_UNITS_ROOT", str(site.root))

    def run(*arguments, code=0):
        done = subprocess.run([COMMAND, "token", *arguments], capture_output=True, text=True)
        assert done.returncode == code, done.stderr
        return done

    return run


def test_a_token_is_printed_alone_and_only_its_hash_is_kept(site, token):
    printed = token("create", "deploy", "--root", site.root).stdout
    assert re.fullmatch(r"josh_[\w-]{43}\n", printed)
    secret = printed.strip().encode()
    assert hashlib.sha256(secret).hexdigest() in site.path(TOKENS_FILE).read_text()
    assert not any(secret in f.read_bytes() for f in site.root.rglob("*") if f.is_file())
    assert site.path(TOKENS_FILE).stat().st_mode & 0o777 == 0o640


def test_the_list_shows_labels_and_scopes_but_no_hash(token):
    assert "No tokens" in token("list").stdout
    token("create", "all")
    assert '"token": "josh_' in token("create", "few", "--source", "bills", "--json").stdout
    assert re.search(r"all .* \(all\)\nfew .* bills\n", token("list").stdout)
    keys = re.findall(r'"(\w+)":', token("list", "--json").stdout)
    assert keys == ["label", "sources", "created_at"] * 2


def test_revoking_one_leaves_the_others(site, token):
    first, second = (token("create", label).stdout.strip() for label in ("first", "second"))
    token("revoke", "first")
    assert access.identify(site.scope, first) is None
    assert access.identify(site.scope, second).label == "second"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["create", "deploy"], 'there is a token "deploy" already'),
        (["create", "two words"], "cannot label a token"),
        (["create", "line\n"], "cannot label a token"),
        (["create", "x", "--source", "bils"], 'Did you mean "bills"?'),
        (["revoke", "deplyo"], 'Did you mean "deploy"?'),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(site, token, arguments, message):
    access.create(site.scope, "deploy", [])
    before = site.path(TOKENS_FILE).read_text()
    done = token(*arguments, code=2)
    assert (done.stdout, message in done.stderr) == ("", True)
    assert site.path(TOKENS_FILE).read_text() == before


def test_tokens_created_at_once_are_all_kept(site, token):
    commands = ([COMMAND, "token", "create", f"t{number}"] for number in range(6))
    processes = [subprocess.Popen(command, stdout=subprocess.PIPE) for command in commands]
    secrets = [process.communicate()[0].decode().strip() for process in processes]
    assert [access.identify(site.scope, s).label for s in secrets] == [f"t{n}" for n in range(6)]


@pytest.mark.parametrize("text", ["", "[]", '{"tokens": [{}]}', '{"tokens": [{"sources": "a"}]}'])
def test_a_damaged_file_is_named_and_not_overwritten(site, token, text):
    site.path(TOKENS_FILE).write_text(text)
    with pytest.raises(JoshUnitsError, match=r"tokens\.json is damaged"):
        access.create(site.scope, "deploy", [])
    assert site.path(TOKENS_FILE).read_text() == text
