"""`validate` and dry runs check a configuration without root, and a checkout stays its owner's."""

import json
import os
import shutil

import pytest

from josh_units.config.loader import load
from josh_units.errors import Mistakes
from josh_units.host.scope import SYSTEM
from josh_units.install import preflight
from josh_units.install.secret_files import restrict_config_files
from tests.forked import run_forked
from tests.site import COMMAND

JOB = '[source.a]\ncommand = ["true"]\n'
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="it gives files to another user")


@pytest.fixture
def validate(site):
    def run(text, *options, file=site.config):
        site.write("config.toml", text)
        argv = [COMMAND, "validate", "--json", str(file), *options]
        done = run_forked(argv, dict(os.environ), "", 120)
        report = json.loads(done.stdout)
        assert done.returncode == (0 if report["valid"] else 2)
        return report

    return run


def test_a_sound_configuration_passes_and_nothing_is_written(site, validate):
    file = site.write("conf.d/b.toml", '[source.b]\ncommand = "cd /; true"\nafter = "a"')
    for named in (site.config, site.folder, file):
        report = validate(JOB, file=named)
        assert (report["sources"], report["mistakes"], report["warnings"]) == (["a", "b"], [], [])
    said = site.cli("validate", site.config).stdout
    assert "Not checked: the programs after the first word of a script, in b." in said
    assert said.endswith("2 sources, no mistakes, 0 warnings.\n")
    assert not site.root.exists()
    assert "does not exist" in site.cli("validate", site.folder / "confg.toml", code=2).stderr


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "declares no sources"),
        ("[source.a", "line 1"),
        (JOB + 'after = "b"', 'no source "b"'),
        (JOB + 'schedule = "*/90 * * * *"', "fires on the hour"),
        (JOB + 'only_if = "if true"', "cannot parse"),
        (JOB + 'service.Environment = "API_KEY=hunter2"', "looks like a secret"),
        ('[source.a]\ncommand = ["bin/exprot"]', 'Did you mean "export"?'),
        ('[source.a]\ncommand = ["bin/export"]', "is not an executable file"),
        ('[[discover]]\ntarget = "a:b"', "python is missing"),
    ],
)
def test_mistakes_on_any_host(site, validate, text, words):
    site.write("bin/export", "#!/bin/sh")
    [mistake] = validate(text)["mistakes"]
    assert words in mistake


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('[source.a]\ncommand = ["/usr/bin/pirntf"]', 'Did you mean "printf"?'),
        ('[source.a]\ncommand = ["pirntf"]', "pirntf was not found"),
        ('[source.a]\ncommand = [".venv/bin/python"]', "does not exist here"),
        (JOB + 'only_if = ["pirntf"]', "pirntf was not found"),
        (JOB + '[alerts]\ncommand = ["pirntf"]', "[alerts]: the program pirntf"),
        (JOB + 'user = "no-such"', "the user no-such does not exist"),
        (JOB + 'writable = "~no-such/x"', "there is no home"),
        (JOB + 'env_file = "/no/such.env"', "env_file /no/such.env does not exist"),
        (JOB + 'after = "b*"\n[[discover]]\ntarget = "a:b"\npython = "/no/python"', "/no/python"),
    ],
)
def test_what_this_machine_lacks_is_a_mistake_only_if_strict(validate, text, words):
    report = validate(text, "--root", "/no/root")
    [warning] = report["warnings"]
    assert report["valid"] and words in warning
    [mistake] = validate(text, "--root", "/no/root", "--strict")["mistakes"]
    assert words in mistake


@pytest.mark.parametrize(
    ("script", "is_doubted"),
    [("pirntf x | cat", True), ("f () { :; }; f", False), ("A=1 cat", False), ("./x", False)],
)
def test_the_first_word_of_a_script_gives_only_a_warning(validate, script, is_doubted):
    report = validate(f'[source.a]\ncommand = "{script}"', "--strict")
    assert (report["valid"], bool(report["warnings"])) == (True, is_doubted)


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="it needs systemd-analyze")
def test_a_service_table_is_verified(validate):
    assert validate(JOB + 'service.MemoryMax = "1G"')["valid"]
    assert "systemd refuses" in validate(JOB + 'service.MemoryMax = "lots"')["mistakes"][0]


def test_without_systemd_it_says_what_is_left_out(site):
    site.write("config.toml", JOB + 'service.MemoryMax = "lots"')
    assert "no systemd-analyze" in site.cli("validate", site.config, env={"PATH": "/no"}).stdout


def test_no_dry_run_passes_a_misspelt_program_in_silence(site, monkeypatch):
    site.write("config.toml", '[source.a]\ncommand = ["/usr/bin/pirntf"]')
    [warning] = site.json("install", "--dry-run", "--config", site.config)["warnings"]
    assert "pirntf does not exist" in warning
    monkeypatch.setattr(preflight, "is_root", lambda: False)
    monkeypatch.setattr(preflight, "find_undamaged_source", lambda *_: None)
    with pytest.raises(Mistakes, match="pirntf does not exist"):
        preflight.check(SYSTEM, load(SYSTEM, site.config))


@pytest.mark.parametrize("how", ["elsewhere", "linked", "cloned", "ours"])
def test_only_files_of_ours_and_secrets_are_closed(site, how):
    own = site.path("/etc/josh-units")
    folder = own if how in ("cloned", "ours") else site.folder / "checkout"
    plain = site.write(folder / "config.toml", JOB)
    secret = site.write(folder / "conf.d/b.toml", '[alerts]\nwebhook_url = "http://localhost/x"')
    for file in (plain, secret):
        file.chmod(0o644)
    own.parent.mkdir(parents=True, exist_ok=True)
    if how == "linked":
        own.symlink_to(folder)
    if how == "cloned":
        (own / ".git").mkdir()
    [said] = restrict_config_files(site.scope, own / plain.name if how == "linked" else plain)
    assert "b.toml holds a webhook_url" in said
    modes = [file.stat().st_mode & 0o777 for file in (plain, secret)]
    assert modes == [0o640 if how == "ours" else 0o644, 0o600]


@as_root
def test_a_new_file_in_a_checkout_belongs_to_its_owner(site):
    site.config = site.write("checkout/config.toml", JOB)
    site.config.parent.chmod(0o755)
    os.chown(site.config.parent, 4242, 4343)
    site.install()
    site.cli("import-crontab", "--install", "-", input="0 1 * * * true\n")
    site.cli("add", "b", "--", "true")
    found = {
        one.name: (one.stat().st_uid, one.stat().st_gid, one.stat().st_mode & 0o777)
        for one in site.config.parent.rglob("*")
        if one != site.config
    }
    modes = {"conf.d": 0o755, "crontab.toml": 0o600, "b.toml": 0o644}
    assert found == {name: (4242, 4343, mode) for name, mode in modes.items()}


def test_what_all_sources_of_a_template_lack_is_told_once(validate):
    report = validate('[source."a-{item}"]\nfor_each = [1, 2]\ncommand = ["pirntf"]')
    assert len(report["warnings"]) == 1
