"""The conffile, and the example that shows every key."""

import re
import sys
import tomllib
from hashlib import sha256

import jsonschema
import pytest

from josh_units.config import keys
from josh_units.config.keys import json_schema
from tests.needs import PROJECT

TEXT = (PROJECT / "packaging/config.toml").read_text()
EVERY_KEY = (PROJECT / "examples/every-key.toml").read_text()
CLASSES = """
    class CrsReports:
        discover = fetch = parse = load = print

    class Bills(CrsReports):
        name, schedule = "bills", "@daily"
"""


def uncommented(text):
    return re.sub(r"^#(?=[a-z[])", "", text, flags=re.M)


def test_the_conffile_stays_as_it_was_released():
    """Every user has edited it, so any change would stop their upgrade at dpkg's question."""
    assert sha256(TEXT.encode()).hexdigest()[:16] == "c7597f5a6cec0df3"


def test_it_declares_nothing_until_it_is_edited():
    assert tomllib.loads(TEXT) == {}


@pytest.mark.parametrize("example", [TEXT, EVERY_KEY], ids=["conffile", "every-key"])
def test_its_examples_install_when_uncommented(site, example):
    site.write("app/ingest/sources.py", CLASSES)
    site.write(
        "app/ingest/registry.py",
        "from ingest.sources import Bills\ndef discover_sources(): return [Bills]",
    )
    site.write("app/secrets.env", "")
    text = uncommented(example).replace("/srv/ingest/.venv/bin/python", sys.executable)
    result = site.install(text.replace("/srv/ingest", f"{site.folder}/app"))
    exports = ["export-house", "export-senate"] if example is EVERY_KEY else []
    watched = ["certbot"] if example is EVERY_KEY else []
    usual = ["bills", "crs-reports", "filings", "legislators", "votes"]
    assert result["added"] == sorted([*usual, *exports, *watched])
    assert ["no journal is read" in one for one in result["warnings"]] == [True] * len(watched)


def test_its_examples_fit_the_schema_and_show_every_key_of_a_source():
    document = tomllib.loads(uncommented(EVERY_KEY))
    jsonschema.validate(document, json_schema())
    assert set(document["defaults"]).union(*document["source"].values()) == set(keys.SOURCE)
