"""Variables of `environment` that have the name of one that the runner sets."""

import pytest

from josh_units.config.loader import load


@pytest.mark.parametrize("name", ["ATTEMPT", "RECORDS_FILE", "WINDOW_START", "WINDOW_END"])
def test_one_that_an_earlier_version_accepted_gets_a_warning(site, name):
    text = f'[source.a]\ncommand = "true"\nenvironment = {{ JOSH_{name} = "mine" }}'
    [warning] = load(site.layout, site.write("config.toml", text)).warnings
    assert f"the runner sets JOSH_{name}" in warning
