"""The host that stands in for Ubuntu 26.04 really runs on the Rust coreutils and sudo."""

import pytest

from tests.live.images import TESTING


@pytest.fixture(scope="module", params=[TESTING])
def suite(request):
    return request.param


def test_jobs_and_people_get_the_rust_tools(host):
    host.configure("""
        [source.tools]
        command = "env --version; /bin/cat --version; date --version; sudo --version"
        sandbox = false
    """)
    said = host.out("sudo josh-units run tools")
    assert (said.count("uutils"), said.count("sudo-rs")) == (3, 1)
    assert host.out("sudo --version").startswith("sudo-rs")
