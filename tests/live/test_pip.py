"""With pip in place of the .deb: from a git URL on one host, and from a wheel on the other."""

from tests.packaging import without_deb
from tests.packaging.without_deb import OFFLINE

ORIGINS = {"bookworm": without_deb.git_url, "trixie": without_deb.wheel, "forky": without_deb.wheel}


def test_a_virtualenv_is_refused_under_root_and_from_opt_installs_and_fires(bare_host):
    without_deb.prepare(bare_host)
    bare_host.run(
        f"{OFFLINE} python3 -m venv /opt/josh-units;"
        f"/opt/josh-units/bin/pip install {ORIGINS[bare_host.suite](bare_host)};"
        "cp -a /opt/josh-units /root/venv",
        timeout=600,
    )
    done = bare_host.run("/root/venv/bin/python -m josh_units install", check=False)
    assert done.returncode == 2
    assert "_josh-units cannot run josh-units from /root/venv" in done.stderr
    without_deb.assert_nothing_is_written(bare_host)

    bare_host.run("ln -s /opt/josh-units/bin/josh-units /usr/local/bin/")
    without_deb.assert_installs_and_fires(bare_host, "/opt/josh-units")
