"""add, edit, remove and `import-crontab --install`."""

import os
import pty
import re
import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest
import typer

from josh_units.cli.main import app
from josh_units.config.authoring import read_assignment
from josh_units.host import callers_shell, settings
from josh_units.model.paths import CONFIG_FILE

pytestmark = pytest.mark.slow

TWO = """# The jobs.
[source.a]
command = "true"

# It follows.
[source.b]
after = "a"
command = "true"
"""


@pytest.fixture
def main(site):
    site.config = site.path(CONFIG_FILE)
    site.config.parent.mkdir(parents=True)
    return site.config


@pytest.fixture
def two(site, main):
    main.write_text(TWO)
    site.install()


def editor(site, script):
    file = site.write("editor", f"#!/bin/sh\n{script}\n")
    file.chmod(0o755)
    return {"VISUAL": "", "EDITOR": str(file)}


def kept_edit(said):
    file = Path(re.search(r"kept in (\S+)\.$", said, re.M)[1])
    text = file.read_text()
    shutil.rmtree(file.parent)
    return text


def test_a_first_job_runs_as_it_would_from_the_shell(site, main, monkeypatch):
    site.write("bin/greet", '#!/bin/sh\necho "$PWD $1 $WHO"').chmod(0o755)
    monkeypatch.chdir(site.folder)
    monkeypatch.setenv("PATH", f"{site.folder}/bin:.:/usr/bin:/bin")
    options = ("--schedule", "0 2 * * *", "--timezone", "UTC", "--set", "environment.WHO=you")
    argv = site.argv("add", "hello", *options, "--", "greet", "--all")
    said = subprocess.check_output(argv, text=True)
    assert "At 02:00 every day, UTC" in said
    assert (said.count(" 02:00 +0000"), "josh-units run hello" in said) == (3, True)
    table = tomllib.loads((main.parent / "conf.d/hello.toml").read_text())["source"]["hello"]
    assert table["command"] == [f"{site.folder}/bin/greet", "--all"]
    assert table["environment"]["PATH"] == f"{site.folder}/bin:/usr/bin:/bin"
    assert site.cli("run", "hello").stdout == f"{site.folder} --all you\n"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("a", "--", "true"), "there is a source a already"),
        (("stray", "--", "true"), "stray.toml exists"),
        (("../c", "--", "true"), "cannot name a source"),
        (("c",), "nothing to run"),
        (("c", "--", "no-such-program"), "is not in"),
        (("c", "--", "LEVEL=debug", "true"), "--set environment.LEVEL=VALUE"),
        (("c", "--schedule", "", "--", "true"), "schedule"),
        (("c", "--every", "", "--", "true"), "every"),
        (("c", "--schedule", "61 * * * *", "--", "true"), "schedule"),
        (("c", "--after", "aa", "--", "true"), 'Did you mean "a"'),
        (("c", "--set", "timout=1m", "--", "true"), 'Did you mean "timeout"'),
    ],
)
def test_a_mistaken_add_writes_nothing(site, main, two, arguments, cause):
    stray = site.write(main.parent / "conf.d/stray.toml", "# mine")
    assert cause in site.cli("add", *arguments, code=2).stderr
    assert (list(stray.parent.iterdir()), stray.read_text()) == ([stray], "# mine")


def test_a_dry_run_shows_the_file_and_writes_nothing(site, main):
    said = site.cli("add", "c", "--every", "5m", "--dry-run", "--", "date | tee log").stdout
    assert 'command = "date | tee log"' in said
    assert [file for file in site.root.rglob("*") if file.is_file()] == []


@pytest.mark.parametrize("verb", [("add", "c", "--", "true"), ("remove", "b"), ("edit", "b")])
def test_none_installs_a_pending_edit_without_saying_so(site, main, two, verb):
    main.write_text(pending := TWO.replace('"true"', '"false"', 1))
    name, *rest = verb
    refusal = site.cli(name, *rest, code=2, env=editor(site, "true")).stderr
    assert "would also install earlier changes that are not installed yet, to a" in refusal
    assert (main.read_text(), site.cli("run", "a").returncode) == (pending, 0)
    assert "also installs" in site.cli(name, "--yes", *rest, env=editor(site, "true")).stderr
    site.cli("run", "a", code=1)


def test_remove_keeps_comments_and_history_and_refuses_a_source_that_is_named(site, main, two):
    site.cli("run", "a")
    assert "named in the after or depends_on of b" in site.cli("remove", "a", code=2).stderr
    main.chmod(0o604)
    assert site.json("remove", "b")["removed"] == ["b"]
    assert main.read_text() == TWO.partition("[source.b]")[0]
    assert (main.stat().st_mode & 0o777, site.json("remove", "a")["removed"]) == (0o604, ["a"])
    assert (list(site.units.glob("*.service")), len(site.json("history"))) == ([], 2)


def test_a_source_can_be_added_again_after_its_removal(site, main):
    for _ in range(2):
        site.cli("add", "c", "--", "true")
        site.cli("run", "c")
        site.cli("remove", "c")
    assert (list(main.parent.glob("conf.d/*")), len(site.runs("c"))) == ([], 2)


def test_edit_opens_the_sources_file_and_installs_it(site, main, two):
    site.cli("add", "c", "--", "echo", "old")
    assert site.json("edit", "c", env=editor(site, 'sed -i s/old/new/ "$1"'))["updated"] == ["c"]
    assert (site.cli("run", "c").stdout, main.read_text()) == ("new\n", TWO)


@pytest.mark.parametrize(
    ("script", "code", "cause"),
    [
        ('echo "mine = [" >> "$1"', 2, "line 9"),
        ('echo "# mine" >> "$1"; exit 1', 1, "the editor has failed"),
        ('echo "# mine" >> "$1"; echo "# theirs" >> MAIN', 2, "has been changed meanwhile"),
    ],
)
def test_an_edit_that_fails_is_neither_installed_nor_lost(site, main, two, script, code, cause):
    said = site.cli("edit", code=code, env=editor(site, script.replace("MAIN", str(main)))).stderr
    assert (cause in said, "mine" in kept_edit(said)) == (True, True)
    assert "mine" not in main.read_text()


def test_on_a_terminal_it_offers_to_edit_again(site, main, two):
    script = (
        '''grep -q timout "$1" && sed -i s/timout/timeout/ "$1" || echo 'timout = "1m"' >> "$1"'''
    )
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"y\n")
    environment = os.environ | editor(site, script)
    done = subprocess.run(
        site.argv("edit"), stdin=terminal, capture_output=True, text=True, env=environment
    )
    os.close(keyboard), os.close(terminal)
    assert (done.returncode, 'Did you mean "timeout"' in done.stderr) == (0, True)
    assert ("Updated: b" in done.stdout, main.read_text()) == (True, f'{TWO}timeout = "1m"\n')


def test_edit_opens_a_file_that_is_too_broken_to_name_its_source(site, main, two):
    main.write_text(TWO + "[")
    site.cli("edit", "b", env=editor(site, "sed -i '$d' \"$1\""))
    assert main.read_text() == TWO


def test_an_import_is_installed_once_and_names_the_step_that_is_left(site, main):
    crontab = "# mine\n0 2 * * * echo one\n0 3 * * * echo two\n"
    said = site.cli("import-crontab", "--install", "-", input=crontab).stderr
    assert "Remove lines 2 and 3 of standard input from cron, with `crontab -e`." in said
    assert len(site.states()) == 2
    assert (main.parent / "conf.d/crontab.toml").stat().st_mode & 0o777 == 0o600
    again = site.cli("import-crontab", "--install", "-", input=crontab, code=2)
    assert "imported already" in again.stderr
    site.cli("import-crontab", "--install", "-", input="0 4 * * * echo three\n")
    assert len(site.states()) == 3


@pytest.mark.parametrize("options", [("--as", "nobody"), ("--system", "--as", "nobody")])
def test_as_names_the_jobs_user(site, main, options):
    shown = site.json("add", "c", *options, "--dry-run", "--", "true")["config"]
    assert tomllib.loads(shown)["source"]["c"]["user"] == "nobody"


def test_no_two_parameters_of_a_verb_share_a_value():
    for verb in typer.main.get_command(app).commands.values():
        names = [parameter.name for parameter in verb.params]
        assert len(names) == len(set(names)), verb.name


def test_a_script_with_no_first_line_runs_as_the_shell_would_run_it(site, main, monkeypatch):
    site.write("job", 'echo "ran $1"').chmod(0o755)
    monkeypatch.chdir(site.folder)
    refusal = subprocess.run(site.argv("add", "c", "--", "job"), capture_output=True, text=True)
    assert 'Write "./job" for the one here' in refusal.stderr
    subprocess.run(site.argv("add", "c", "--", "./job", "once"), check=True)
    assert site.cli("run", "c").stdout == "ran once\n"


def test_a_quoted_tilde_is_the_home_of_the_jobs_user(site, main):
    site.cli("add", "c", "--as", "root", "--", "~/bin/x", "--all")
    assert settings.read_source(site.scope, "c").source.command == ("/root/bin/x", "--all")


@pytest.mark.parametrize("verb", [("edit", "c"), ("remove", "c"), ("doctor",), ("status",)])
def test_before_the_first_job_each_verb_points_to_add(site, verb):
    done = site.cli(*verb, code=None, env=editor(site, "exit 1"))
    said = done.stdout + done.stderr
    assert (done.returncode > 0, "`josh-units add`" in said) == (True, True)
    assert "No such file" not in said


@pytest.mark.parametrize("text", ["#!/bin/sh\r\ntrue\r\n", "\ufeff#!/bin/sh\ntrue\n"])
def test_a_script_that_was_saved_on_windows_is_refused_with_the_cause(site, main, text):
    script = site.folder / "job"
    script.write_bytes(text.encode())
    script.chmod(0o755)
    assert "byte-order mark or CRLF" in site.cli("add", "c", "--", script, code=2).stderr


@pytest.mark.parametrize(
    ("given_to_sudo", "in_the_shell", "used"),
    [
        ("EDITOR", None, "sudo"),
        ("EDITOR", "VISUAL", "sudo"),
        ("VISUAL", "VISUAL", "sudo"),
        (None, "EDITOR", "shell"),
    ],
)
def test_an_editor_given_to_sudo_wins_over_the_shells(
    tmp_path, monkeypatch, given_to_sudo, in_the_shell, used
):
    shells = {in_the_shell: "echo shell >"} if in_the_shell else {}
    monkeypatch.setattr(callers_shell, "_environment", lambda: shells)
    monkeypatch.setattr(shutil, "which", lambda _: "echo default >")
    for name in ("VISUAL", "EDITOR"):
        monkeypatch.setenv(name, "echo sudo >" if name == given_to_sudo else "")
    assert callers_shell.open_in_editor(tmp_path / "file", None)
    assert (tmp_path / "file").read_text() == f"{used}\n"


@pytest.mark.parametrize("setting", ['only_if=["./x"]', 'command=["./x"]', "ping_url_file=x"])
def test_a_relative_path_counts_from_the_callers_folder(tmp_path, setting):
    assert f"'{tmp_path}/x'" in str(read_assignment(setting, tmp_path))


def test_add_names_the_recipients_of_the_new_source_alone(site):
    site.install('[source.a]\ncommand = "true"\nmail_to = "ann"')
    added = site.json("add", "b", "--set", "mail_to=bob", "--config", site.config, "--", "true")
    assert added["alerts"] == ["mail bob"]


def test_a_job_of_another_user_gets_nothing_of_the_callers_path(site, main, monkeypatch):
    site.write("bin/greet", "#!/bin/sh\n").chmod(0o755)
    monkeypatch.setenv("PATH", f"{site.folder}/bin:/usr/bin:/bin")
    as_other = ("add", "c", "--as", "nobody", "--dry-run")
    assert "PATH" not in site.json(*as_other, "--", "true")["config"]
    assert "Give its path" in site.cli(*as_other, "--", "greet", code=2).stderr
    stated = site.json(*as_other, "--set", f"environment.PATH={site.folder}/bin", "--", "greet")
    assert f'["{site.folder}/bin/greet"]' in stated["config"]


def test_changes_that_are_made_at_once_all_take_effect(site, main):
    main.write_text("".join(f'[source.{name}]\ncommand = "true"\nevery = "1h"\n' for name in "abc"))
    site.install()
    for name in "de":
        site.cli("add", name, "--every", "1h", "--", "true")
    verbs = [("remove", "a"), ("remove", "b"), ("remove", "d"), ("install",), ("edit", "e")]
    verbs += [("add", name, "--every", "1h", "--", "true") for name in "fg"]
    environment = os.environ | editor(site, 'sed -i s/1h/2h/ "$1"')
    started = [subprocess.Popen(site.argv(*verb), env=environment) for verb in verbs]
    assert [process.wait() for process in started] == [0] * len(verbs)
    assert [name for name in "abcdefg" if (site.units / f"josh-{name}.timer").exists()] == [*"cefg"]
    assert settings.read_source(site.scope, "e").source.schedule.interval == 7200
    assert not site.install()["changed"]


def test_an_install_does_not_undo_a_removal_that_overtook_it(site, main, two, monkeypatch):
    monkeypatch.setattr(
        type(site.scope.manager), "enable_linger", lambda _: site.cli("remove", "b")
    )
    site.install()
    assert settings.source_names(site.scope) == ["a"]


@pytest.mark.parametrize(
    "verb", [("install",), ("remove", "b"), ("add", "d", "--yes", "--", "true")]
)
def test_a_link_to_conf_d_that_leads_nowhere_uninstalls_nothing(site, main, two, verb):
    checkout = site.write("checkout/c.toml", '[source.c]\ncommand = "true"').parent
    (main.parent / "conf.d").symlink_to(checkout)
    site.install()
    checkout.rename(site.folder / "moved")
    assert f"conf.d is a link to {checkout}" in site.cli(*verb, code=2).stderr
    assert settings.source_names(site.scope) == ["a", "b", "c"]
    assert f"conf.d is a link to {checkout}" in site.cli("doctor", code=1).stdout
