"""The verb itself."""

import re
import subprocess

import pytest

from josh_units.host.accounts import caller
from tests.needs import PROJECT


def test_what_it_prints_installs_and_runs(site):
    line = f"HOME={site.folder}\n@daily cat > \\%out; echo $0 >> \\%out%grüß\n"
    ascii_locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    done = site.cli("import-crontab", "-", input=line, env=ascii_locale)
    assert list(site.folder.iterdir()) == []
    assert f"crontab of {caller()}" in done.stderr
    assert done.stderr.endswith("run twice.\n1 job imported, 0 paused.\n")
    (name,) = site.install(done.stdout)["added"]
    site.cli("run", name)
    assert (site.folder / "%out").read_text() == "grüß\n/bin/sh\n"


def test_the_file_that_it_prints_to_is_closed_to_others(site):
    file = site.write("jobs.toml", "")
    file.chmod(0o664)
    with file.open("w") as output:
        command = site.argv("import-crontab", "-")
        subprocess.run(command, input=b"PGPASSWORD=hush\n@daily /a\n", stdout=output, check=True)
    assert ("hush" in file.read_text(), file.stat().st_mode & 0o777) == (True, 0o600)


def test_a_folder_is_read_file_by_file_and_each_file_once(site):
    for name in ("shop", "shop.dpkg-old", ".placeholder"):
        site.write(f"cron.d/{name}", "\n# Rotate\n@daily root /a\n")
    site.write("cron.d/README.md", "Jobs go here.\n")
    folder = site.folder / "cron.d"
    result = site.json("import-crontab", folder, folder / "shop")
    found = [(source["file"], source["line"], source["mode"]) for source in result["sources"]]
    assert found == [(f"{folder}/shop", 2, "scheduled"), (f"{folder}/shop.dpkg-old", 2, "paused")]
    (note,) = (note for note in result["notes"] if note["kind"] == "never-ran")
    assert (note["source"], note["line"]) == (result["sources"][1]["source"], 2)
    assert "a dot in its name" in note["message"]
    assert len(site.install(result["config"])["added"]) == 2


def test_a_crontab_without_jobs_is_no_mistake(site):
    assert "no job" in site.cli("import-crontab", "-", input="# Nothing yet\n").stderr


@pytest.mark.parametrize(
    ("arguments", "text", "cause"),
    [
        (["/no/such/file"], "", "/no/such/file: No such file"),
        (["-", "--system", "--user", "ann"], "", "contradict"),
        (["-", "--user", "a b"], "", "--user: "),
        (["-"], "@daily root /a\n", 'standard input: line 1: "root" could be a user'),
        (["-"], "no crontab for ann\n", "line 1: it is neither"),
        (["-"], "61 * * * * /a\n", "line 1: minute field: 61 is out of range"),
        (["-"], '[source.a]\ncommand = "true"\n', "a configuration, not a crontab"),
    ],
)
def test_bad_input_prints_no_configuration(site, arguments, text, cause):
    done = site.cli("import-crontab", *arguments, input=text, code=2)
    assert (done.stdout, cause in done.stderr) == ("", True), done.stderr


def test_the_guide_lists_every_kind_of_note():
    code = "".join(file.read_text() for file in PROJECT.glob("josh_units/importer/*.py"))
    kinds = set(re.findall(r'(?:Remark|Note|_remark)\(\s*"([a-z-]+)"', code))
    guide = (PROJECT / "docs/guides/moving-from-cron.md").read_text()
    assert len(kinds) > 10
    assert {kind for kind in kinds if f"`{kind}`" not in guide} == set()
