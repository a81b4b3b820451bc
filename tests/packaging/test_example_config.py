"""The conffile."""

import re
import sys
import tomllib

import jsonschema

from josh_units.config import keys
from josh_units.config.json_schema import json_schema
from tests.needs import PROJECT

TEXT = (PROJECT / "packaging/config.toml").read_text()
UNCOMMENTED = re.sub(r"^#(?=[a-z[])", "", TEXT, flags=re.M)
CLASSES = """
    class CrsReports:
        discover = fetch = parse = load = print

    class Bills(CrsReports):
        name, schedule = "bills", "@daily"
"""


def test_it_declares_nothing_until_it_is_edited():
    assert tomllib.loads(TEXT) == {}


def test_its_examples_install_when_uncommented(site):
    site.write("app/ingest/sources.py", CLASSES)
    site.write(
        "app/ingest/registry.py",
        "from ingest.sources import Bills\ndef discover_sources(): return [Bills]",
    )
    site.write("app/secrets.env", "")
    text = UNCOMMENTED.replace("/srv/ingest/.venv/bin/python", sys.executable)
    result = site.install(text.replace("/srv/ingest", f"{site.folder}/app"))
    assert result["added"] == ["bills", "crs-reports", "filings", "legislators", "votes"]
    assert result["warnings"] == []


def test_its_examples_fit_the_schema_and_show_every_key_of_a_source():
    document = tomllib.loads(UNCOMMENTED)
    jsonschema.validate(document, json_schema())
    assert set(document["defaults"]).union(*document["source"].values()) == set(keys.SOURCE)
