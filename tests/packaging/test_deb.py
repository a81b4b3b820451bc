"""The built package, without installing it."""

import re
import subprocess
import sys

import pytest

from josh_units import __version__
from tests.live import images
from tests.needs import PROJECT, can_install, lacking, need_program, need_root
from tests.packaging.wheels import METADATA, assert_writes_units


@pytest.fixture(scope="module")
def deb():
    need_root()
    need_program("dpkg-buildpackage")
    if not can_install():  # the build would install what it lacks
        check = subprocess.run(["dpkg-checkbuilddeps"], cwd=PROJECT, capture_output=True, text=True)
        if check.returncode != 0:
            lacking(check.stderr.strip())
    return images.package()


def test_there_is_one_version():
    latest = re.match(r"josh-units \((.*?)\)", (PROJECT / "debian/changelog").read_text())[1]
    assert latest == METADATA["project"]["version"] == __version__


@pytest.mark.slow
@pytest.mark.repeat  # of `make deb-proofs`, on this machine
def test_lintian_finds_no_error_or_warning_in_source_or_binary(deb):
    [changes] = deb.parent.glob("*.changes")
    assert ".dsc" in changes.read_text()
    command = [need_program("lintian"), "--fail-on", "error,warning", changes]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.slow
def test_the_packaged_code_finds_the_unit_templates(deb, tmp_path):
    subprocess.run(["dpkg-deb", "--extract", deb, tmp_path / "deb"], check=True)
    code = tmp_path / "deb/usr/lib/python3/dist-packages"
    assert_writes_units(sys.executable, tmp_path, code, PYTHONPATH=str(code))


@pytest.mark.slow
def test_it_ships_the_code_the_manual_and_the_examples(deb):
    def under(folder, *patterns):
        found = (path for pattern in patterns for path in PROJECT.glob(pattern))
        files = (path for path in found if path.is_file() and "__pycache__" not in path.parts)
        return {f"{folder}/{path.relative_to(PROJECT)}" for path in files}

    wanted = {
        *under("lib/python3/dist-packages", "josh_units/**/*"),
        *under("lib/python3/dist-packages/josh_units", "unit_templates/*"),
        *under("share/doc/josh-units", "README.md", "docs/**/*", "examples/**/*"),
        *(f"share/josh-units/{path.name}" for path in PROJECT.glob("packaging/*.yml")),
        "share/josh-units/josh-units.schema.json",
        "share/man/man1/josh-units.1.gz",
        "share/man/man5/josh-units.toml.5.gz",
        "share/bash-completion/completions/josh-units",
        "share/zsh/vendor-completions/_josh-units",
        "share/fish/vendor_completions.d/josh-units.fish",
    }
    listing = subprocess.check_output(["dpkg-deb", "--contents", deb], text=True)
    assert wanted - set(re.findall(r" \./usr/(\S+)", listing)) == set()
