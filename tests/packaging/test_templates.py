"""`unit_templates/` lies outside the package's folder, yet every kind of install must find it."""

import os
import subprocess
import sys
import sysconfig
import venv

import pytest

from tests.needs import PROJECT, repeat
from tests.packaging.wheels import METADATA, assert_writes_units, copy_project, make_repository, pip

BUILD_SDIST = "import sys, setuptools.build_meta as backend; backend.build_sdist(sys.argv[1])"


def files_in(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder) for path in files if "__pycache__" not in path.parts}


def project_files():
    """Every file that an install needs, relative to the package's folder."""
    templates = {"unit_templates" / file for file in files_in(PROJECT / "unit_templates")}
    return files_in(PROJECT / "josh_units") | templates


def test_pyproject_lists_every_package_and_data_folder():
    folders = {".".join(("josh_units", *file.parent.parts)) for file in project_files()}
    assert METADATA["tool"]["setuptools"]["packages"] == sorted(folders)


@pytest.fixture
def python(tmp_path):
    """An interpreter that has our libraries, and not the project."""
    venv.create(tmp_path / "venv", symlinks=True)
    # The .pth files of a folder that is added this way are not read, so ours stays out.
    (site_packages(tmp_path) / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    return tmp_path / "venv/bin/python"


def install(python, *arguments):
    # Among the libraries pip would see this checkout's own record, and do nothing.
    pip("--python", python, "install", "--ignore-installed", "--no-deps", *arguments)


def site_packages(tmp_path):
    return next(tmp_path.glob("venv/lib/*/site-packages"))


def test_a_plain_checkout_finds_the_templates(python, tmp_path):
    tree = copy_project(tmp_path / "tree")
    assert_writes_units(python, tmp_path, tree, PYTHONPATH=str(tree))


@pytest.mark.slow
@pytest.mark.repeat  # the tests themselves run from an editable install
def test_an_editable_install_finds_the_templates(python, tmp_path):
    tree = copy_project(tmp_path / "tree")
    install(python, "--editable", tree)
    assert_writes_units(python, tmp_path, tree)


def wheel(tmp_path):
    pip("wheel", "--no-deps", "--wheel-dir", tmp_path, copy_project(tmp_path / "tree"))
    return next(tmp_path.glob("*.whl"))


def sdist(tmp_path):
    pip("install", "--target", tmp_path / "backend", *METADATA["build-system"]["requires"])
    subprocess.run(
        [sys.executable, "-S", "-c", BUILD_SDIST, tmp_path],
        cwd=copy_project(tmp_path / "tree"),
        env={**os.environ, "PYTHONPATH": str(tmp_path / "backend")},
        check=True,
    )
    return next(tmp_path.glob("*.tar.gz"))


def git_url(tmp_path):
    return f"git+{make_repository(tmp_path / 'tree').as_uri()}"


@pytest.mark.slow
@pytest.mark.parametrize("origin", [wheel, *map(repeat, (sdist, git_url))])
def test_an_install_by_pip_has_every_file_and_finds_the_templates(python, tmp_path, origin):
    install(python, origin(tmp_path))
    assert files_in(site_packages(tmp_path) / "josh_units") == project_files()
    assert_writes_units(python, tmp_path, site_packages(tmp_path))
