"""A newcomer's first job, by the README's own lines, typed over ssh on a host with nothing."""

import re
import shutil

import pytest

from tests.live import images
from tests.live.host import Host
from tests.live.logins import greeting, over_ssh, start_sshd
from tests.needs import PROJECT, wait_for
from tests.packaging import without_deb
from tests.packaging.wheels import copy_project

SCRIPT = """
    #!/bin/sh
    echo "$(id -un) $PWD $1 $(helper)" > ~/seen
    test ! -e broken
"""
FILE = "/etc/josh-units/conf.d/backup.toml"
CLONE = "/home/ann/josh-units"
WITH_APT, WITH_SUDO, WITH_PIPX, WITHOUT_SUDO, *_ = re.findall(
    r"```sh\n(.*?)```", (PROJECT / "README.md").read_text(), re.S
)


def as_ann(host, lines, folder="~/project", **options):
    # Line by line, since `set -e` overlooks a failure on the left of &&.
    checked = "".join(f"{{ {line}\n}} || exit\n" for line in lines.splitlines())
    return over_ssh(host, "ann", f". ~/.profile; cd {folder}\n{checked}", **options)


def give_ann_a_clone_and_a_script(host):
    host.apt_get("update")
    start_sshd(host)
    host.run("useradd --create-home --shell /bin/bash ann && chmod 700 /home/ann")
    copy_project(host.path(CLONE))
    host.write("/home/ann/project/backup.sh", SCRIPT, 0o700)
    host.write("/home/ann/bin/helper", "#!/bin/sh\necho helped", 0o700)
    host.run("chown -R ann: /home/ann")


def prepare_for_apt(host):
    """Leave it no mailer. Fetch what apt will want, to whose questions ann answers yes."""
    host.path("/usr/sbin/sendmail").unlink()
    give_ann_a_clone_and_a_script(host)
    host.write("/etc/sudoers.d/ann", "ann ALL=(ALL) NOPASSWD: ALL\n", 0o440)
    deb = shutil.copy(images.package(), host.path("/srv/wanted.deb"))
    host.apt_get("--download-only", "--install-recommends", "install", "make", "/srv/wanted.deb")
    deb.unlink()
    host.write("/etc/apt/apt.conf.d/test", 'APT::Get::Assume-Yes "1"; Acquire::Retries "0";\n')


@pytest.fixture(scope="module")
def host(bare_host):
    """With the package built in her clone, and not yet installed."""
    prepare_for_apt(bare_host)
    bare_host.path(f"{CLONE}/dist").mkdir()
    shutil.copy(images.package(), bare_host.path(f"{CLONE}/dist"))
    return bare_host


@pytest.fixture(scope="module")
def said(host):
    as_ann(host, WITH_APT.replace("make deb && ", ""), CLONE, timeout=1200)
    return as_ann(host, WITH_SUDO).stdout


@pytest.mark.repeat  # of the build on this machine, whose package the other tests install
def test_she_can_build_the_package_herself(suite):
    with Host(suite) as host:
        prepare_for_apt(host)
        host.apt_get("--download-only", "build-dep", CLONE)
        as_ann(host, WITH_APT, CLONE, timeout=1200)
        as_ann(host, WITH_SUDO)
        assert host.out("cat /home/ann/seen") == "ann /home/ann/project --all helped"


def test_it_runs_as_it_would_from_the_callers_shell(host, said):
    as_ann(host, "sudo josh-units run backup")
    assert host.out("cat /home/ann/seen") == "ann /home/ann/project --all helped"
    assert ("At 02:00 every day" in said, "sudo josh-units run backup" in said) == (True, True)
    assert host.show("josh-backup.timer", "ActiveState") == "active"
    assert host.out(f"stat -c '%U %G %a' {FILE}") == "root _josh-units 640"


@pytest.mark.usefixtures("said")
def test_its_failure_reaches_her_with_commands_that_she_can_run(host):
    as_ann(host, "touch broken; sudo josh-units run backup", check=False)
    wait_for(lambda: "why backup" in as_ann(host, "cat /var/mail/ann", check=False).stdout)
    wait_for(lambda: re.search(r"josh-units: 1 of .* unhealthy", greeting(host, "ann")))
    commands = re.findall("`(.*?)`", as_ann(host, "sudo josh-units why backup").stdout)
    assert "sudo josh-units run backup" in commands
    as_ann(host, "\n".join(["rm broken", *commands]))


def test_without_root_it_takes_pipx_and_one_command_of_roots(suite):
    with Host(suite) as host:
        give_ann_a_clone_and_a_script(host)
        host.apt_get("install", "pipx")
        without_deb.give_libraries(host)
        host.run("chmod 1777 /var/mail")  # for the stand-in mailer
        lines = f"{without_deb.OFFLINE} true\n{WITH_PIPX}cd ~/project\n{WITHOUT_SUDO}"
        done = as_ann(host, lines, CLONE, timeout=600)
        assert host.out("cat /home/ann/seen") == "ann /home/ann/project --all helped"
        [command] = set(re.findall("Have root run `(.*?)`", done.stderr))
        over_ssh(host, "root", command)
        wait_for(lambda: as_ann(host, "josh-units doctor", check=False).returncode == 0)
        as_ann(host, "touch broken; josh-units run backup", check=False)
        wait_for(lambda: "why backup" in host.out("cat /var/mail/root", check=False))
        assert "To: ann" in host.out("cat /var/mail/root")
        as_ann(host, "find ~/.local -path '*/josh-units/bin/python3' -delete")
        for _ in range(2):
            as_ann(host, "systemctl --user start josh-units-health", check=False)
        assert host.out("cat /var/mail/root").count("pipx reinstall") == 1


@pytest.mark.usefixtures("said")
def test_edit_uses_the_callers_editor_with_the_callers_rights(host):
    as_ann(host, "sudo josh-units add other --every 1h -- helper")
    host.write("/usr/local/bin/change", '#!/bin/sh\nid -un > ~/editor; sed -i s/1h/2h/ "$1"', 0o755)
    said = as_ann(host, "EDITOR=/usr/local/bin/change sudo josh-units edit other").stdout
    assert ("Updated: other" in said, host.out("cat /home/ann/editor")) == (True, "ann")
    as_ann(host, "sudo josh-units run other && sudo josh-units remove other")
    assert host.out("ls /etc/josh-units/conf.d") == "backup.toml"


@pytest.mark.usefixtures("said")
def test_a_job_of_roots_can_write_roots_home_and_no_other(host):
    script = "touch ~/written; ! touch /home/ann/written"
    as_ann(host, f"sudo josh-units add roots --as root -- '{script}'", "/tmp")
    as_ann(host, "sudo josh-units run roots && sudo josh-units remove roots")
    assert host.out("find /root /home -name written") == "/root/written"


@pytest.mark.usefixtures("said")
def test_as_another_user_it_opens_no_records_and_says_what_is_in_the_way(host):
    add = "sudo josh-units add c --as _josh-units --dry-run -- true"
    assert "writable" not in as_ann(host, add, "/tmp").stdout
    assert "set user" in as_ann(host, add, check=False).stderr


# It notes each way by which it could read or change the draft, or run with the editor's group.
SPY = """
    #!/bin/sh
    read -r draft editor < ~/draft
    echo "ran as $(id -un)" > ~/reached
    for way in "$draft" /proc/$editor/root$draft /proc/$editor/cwd/${draft##*/} /proc/$editor/fd/3
    do
        if grep -q hush "$way"; then echo "read $way"; fi
        if (echo 'description = "planted"' >> "$way"); then echo "wrote $way"; fi
    done >> ~/reached
    if sg _josh-units-edit true < /dev/null; then echo joined >> ~/reached; fi
"""
EDITOR = """
    #!/bin/sh -e
    cd "$(dirname "$1")"; exec 3<>"$1"; echo "$1 $$" > ~/draft
    sudo josh-units run spy
    sed -i s/1h/2h/ "$1"
"""


@pytest.mark.usefixtures("said")
@pytest.mark.parametrize("sandbox", ["true", "false"])
def test_a_job_of_the_callers_cannot_reach_the_draft_of_an_edit(host, sandbox):
    host.write("/usr/local/bin/spy", SPY, 0o755)
    host.write("/usr/local/bin/watched", EDITOR, 0o755)
    as_ann(host, f"sudo josh-units add spy --set sandbox={sandbox} -- spy")
    as_ann(host, "sudo josh-units add private --as root --every 1h -- echo hush", "/tmp")
    as_ann(host, "EDITOR=watched sudo josh-units edit private", check=False)
    text = host.out("cat /etc/josh-units/conf.d/private.toml")
    as_ann(host, "sudo josh-units remove private && sudo josh-units remove spy")
    assert host.out("cat /home/ann/reached") == "ran as ann"
    assert ('"2h"' in text, "planted" in text) == (True, False)
    assert host.out("find /var/tmp -name 'josh-units-*'") == ""


@pytest.mark.usefixtures("said")
def test_a_job_of_roots_runs_nothing_from_the_callers_path(host):
    host.write("/home/ann/bin/uname", "#!/bin/sh\necho planted", 0o755)
    as_ann(host, "sudo josh-units add kernel --as root -- 'uname -s; echo $PATH'", "/tmp")
    said = as_ann(host, "sudo josh-units run kernel && sudo josh-units remove kernel").stdout
    host.path("/home/ann/bin/uname").unlink()
    assert ("Linux" in said, "/home/ann" in said) == (True, False)


@pytest.mark.usefixtures("said")
def test_a_nightly_backup_in_the_sandbox_can_be_restored(host):
    backup = "--as root --set writable=/var/backups -- josh-units backup /var/backups/nightly"
    as_ann(host, f"sudo josh-units add nightly {backup}", "/tmp")
    for _ in range(2):
        as_ann(host, "sudo josh-units run nightly")
    as_ann(host, "sudo josh-units pause nightly")
    replaced = host.json("josh-units restore --json /var/backups/nightly")["set_aside"]
    assert host.json("josh-units status --json nightly")[0]["state"] == "ok"
    host.run(f"josh-units restore {replaced}")
    assert host.json("josh-units status --json nightly")[0]["state"] == "paused"
    as_ann(host, "sudo josh-units remove nightly")
    assert host.out("ls -A /var/backups | grep nightly") == "nightly"
    assert host.out(f"stat -c '%U %a' {replaced}") == "root 600"
