"""With pipx in place of the .deb: from a wheel on one host, and from a git URL on the other."""

import pytest

from tests.live.host import CONFIG_FILE
from tests.packaging import without_deb
from tests.packaging.without_deb import OFFLINE

ORIGINS = {"bookworm": without_deb.wheel, "trixie": without_deb.git_url, "forky": without_deb.wheel}


@pytest.mark.repeat  # of test_pip, with another installer
@pytest.mark.system
def test_install_makes_the_account_and_a_timer_fires(bare_host):
    without_deb.prepare(bare_host)
    bare_host.apt_get("install", "pipx")
    origin = ORIGINS[bare_host.suite](bare_host)
    places = "PIPX_HOME=/opt/pipx PIPX_BIN_DIR=/usr/local/bin"
    bare_host.run(f"{OFFLINE} {places} pipx install {origin}", timeout=600)
    without_deb.assert_installs_and_fires(bare_host, "/opt/pipx/venvs/josh-units")


@pytest.mark.repeat  # of the first job without root, with a command in place of the mail
@pytest.mark.user
def test_a_user_needs_no_root_and_hears_of_a_python_that_has_gone(bare_host):
    host = bare_host
    without_deb.prepare(host)
    host.apt_get("install", "pipx")
    wheel, at_home = without_deb.wheel(host), "export HOME=~ann; cd; PATH=~/.local/bin:$PATH;"
    host.write(CONFIG_FILE, '[alerts]\ncommand = "cat >> /home/ann/alerts"')
    host.run(f"{at_home} {OFFLINE} pipx install {wheel}", timeout=600)
    host.run(f"{at_home} josh-units add hello -- id -un")
    assert host.out(f"{at_home} josh-units run hello") == "ann"
    host.run(f"{at_home} find .local -path '*/josh-units/bin/python3' -delete")
    for _ in range(2):
        host.run("systemctl start josh-units-health", check=False)
    [alert] = host.out("cat /home/ann/alerts").splitlines()
    assert "pipx reinstall" in alert
