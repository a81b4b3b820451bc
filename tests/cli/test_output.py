"""`--output`, and output of any length."""

import json
import os
import subprocess
import sys

import pytest

from josh_units.cli.terminal import print_table
from tests.needs import need_root

pytestmark = [pytest.mark.both_engines, pytest.mark.slow]


@pytest.fixture(autouse=True)
def _installed(site):
    site.install('[source.a]\ncommand = "true"\n')


@pytest.mark.parametrize("verb", ["metrics", "dashboard"])
def test_a_dash_a_fifo_and_a_link(site, verb, monkeypatch):
    monkeypatch.chdir(site.folder)
    start = site.cli(verb).stdout[:20]
    for name in ("-", "/dev/stdout"):
        assert site.cli(verb, "--output", name).stdout[:20] == start
    fifo, link, target = site.folder / "fifo", site.folder / "link", site.folder / "target"
    os.mkfifo(fifo)
    with open(os.open(fifo, os.O_RDONLY | os.O_NONBLOCK)) as reader:
        site.cli(verb, "--output", fifo)
        assert reader.read()[:20] == start
    link.symlink_to("target")
    site.cli(verb, "--output", link)
    assert (fifo.is_fifo(), link.is_symlink(), target.read_text()[:20]) == (True, True, start)


def test_a_device_is_written_into(site):
    terminal, device = os.openpty()
    site.cli("metrics", "--output", os.ttyname(device))
    assert os.read(terminal, 6) == b"# HELP"
    os.close(terminal)
    os.close(device)


def test_root_follows_no_link_that_another_could_have_made(site):
    need_root()
    precious, link = site.write("precious", "kept"), site.folder / "open/link"
    link.parent.mkdir()
    link.parent.chmod(0o1777)
    link.symlink_to(precious)
    os.lchown(link, 1, 1)
    assert "others can write" in site.cli("metrics", "--output", link, code=1).stderr
    assert precious.read_text() == "kept"
    os.lchown(link, 0, 0)
    site.cli("metrics", "--output", link)
    assert precious.read_text().startswith("# HELP")


def add_history(site, count):
    """Runs and skips by turns, a second apart."""
    at = "strftime('%Y-%m-%dT%H:%M:%fZ', 1e9 + i, 'unixepoch')"
    if site.is_in_cluster:
        at = "strftime('', (1e9 + i) / 86400 + 2440587.5)"
    numbers = f"""WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {count}),
        t(i, at) AS (SELECT i, {at} FROM n)"""
    site.sql(
        f"""{numbers} INSERT INTO ingestion_runs (source, status, started_at, error)
            SELECT 'a', 'failed', at, '{"x" * 40}' FROM t WHERE i % 2 = 1"""
    )
    site.sql(
        f"""{numbers} INSERT INTO ingestion_skips (source, reason, scheduled_for)
            SELECT 'a', 'missed', at FROM t WHERE i % 2 = 0"""
    )


def test_history_is_one_list_newest_first(site):
    assert site.cli("history", "--json").stdout == "[]\n"
    add_history(site, 6)
    text = site.cli("history", "--json", "--limit", 0).stdout
    entries = json.loads(text)
    assert text == json.dumps(entries, indent=2) + "\n"
    assert [entry["at"][18] for entry in entries] == list("654321")
    assert site.json("history", "a", "--limit", 0) == entries
    assert site.json("history", "a", "--limit", 3) == entries[:3]


@pytest.mark.parametrize("options", [["--json"], []], ids=["json", "table"])
def test_a_long_history_takes_no_more_memory(site, options):
    def peak_megabytes(limit):
        script = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""
        argv = site.argv("history", "--limit", limit, *options)
        return int(subprocess.check_output([sys.executable, "-c", script, *argv])) / 1024

    add_history(site, 40_000)
    assert peak_megabytes(0) < peak_megabytes(10_000) + 8


def test_a_reader_that_has_gone_gets_no_complaint(site, monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer) as pipe:
        done = subprocess.run(site.argv("show", "a"), stdout=pipe, stderr=subprocess.PIPE)
    assert done.stderr == b""


def test_an_empty_last_cell_takes_no_line_in_a_table_that_is_too_wide(monkeypatch, capsys):
    monkeypatch.setenv("COLUMNS", "20")
    a, b = "a" * 30, "b" * 30
    print_table(["NAME", "NOTE"], [[a, ""], [b, "moved"]])
    assert capsys.readouterr().out.splitlines() == ["NAME", a, b, "  moved"]


@pytest.mark.parametrize("verb", ["metrics", "dashboard"])
def test_a_file_that_is_replaced_keeps_its_mode_and_owner(site, verb):
    file = site.write("private", "old")
    file.chmod(0o600)
    owner = (1, 2) if os.geteuid() == 0 else (os.geteuid(), os.getegid())
    os.chown(file, *owner)
    site.cli(verb, "--output", file)
    found = file.stat()
    assert (found.st_mode & 0o777, found.st_uid, found.st_gid) == (0o600, *owner)
    assert file.read_text() != "old"
