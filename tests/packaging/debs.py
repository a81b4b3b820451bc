"""Packages that stand in for releases that do not exist yet."""

import shutil
import subprocess
from pathlib import Path

from josh_units.sql.connection import VERSION
from tests.live import images

NEXT_RELEASE = "# Written by the next release."


def next_release(folder):
    """This package, with a higher version, a further migration and other units."""
    tree = folder / "next"
    subprocess.run(["dpkg-deb", "--raw-extract", images.package(), tree], check=True)
    code = tree / "usr/lib/python3/dist-packages/josh_units"
    _replace(tree / "DEBIAN/control", "\nVersion: ", "\nVersion: 1:")
    _replace(code / "sql/connection.py", f"VERSION = {VERSION}", f"VERSION = {VERSION + 1}")
    migration = code / f"sql/migrations/{VERSION + 1}.sql"
    migration.write_text("ALTER TABLE ingestion_runs ADD COLUMN novelty TEXT;\n")
    for kind in ("service", "timer"):
        _replace(code / f"unit_templates/source.{kind}.j2", "[Unit]", f"{NEXT_RELEASE}\n[Unit]")
    return _build(tree)


def zone_package(folder, version, rules_of):
    """Like tzdata, with the one zone Test/Town."""
    tree = folder / f"zones-{version}"
    for inner in ("DEBIAN", "usr/share/zoneinfo/Test"):
        (tree / inner).mkdir(parents=True)
    shutil.copy(Path("/usr/share/zoneinfo", rules_of), tree / "usr/share/zoneinfo/Test/Town")
    (tree / "DEBIAN/control").write_text(
        f"Package: test-zones\nVersion: {version}\nArchitecture: all\n"
        "Maintainer: tests <tests@example.org>\nDescription: one zone\n"
    )
    return _build(tree)


def _replace(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


def _build(tree):
    deb = tree.with_suffix(".deb")
    subprocess.run(["dpkg-deb", "-Znone", "--build", tree, deb], check=True, capture_output=True)
    return deb
