"""With pipx in place of the .deb: from a wheel on one host, and from a git URL on the other."""

from tests.packaging import without_deb
from tests.packaging.without_deb import OFFLINE

ORIGINS = {"bookworm": without_deb.wheel, "trixie": without_deb.git_url}


def test_install_makes_the_account_and_a_timer_fires(bare_host):
    without_deb.prepare(bare_host)
    bare_host.apt_get("install", "pipx")
    origin = ORIGINS[bare_host.suite](bare_host)
    places = "PIPX_HOME=/opt/pipx PIPX_BIN_DIR=/usr/local/bin"
    bare_host.run(f"{OFFLINE} {places} pipx install {origin}", timeout=600)
    without_deb.assert_installs_and_fires(bare_host, "/opt/pipx/venvs/josh-units")
