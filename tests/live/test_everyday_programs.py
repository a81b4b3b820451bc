"""Jobs with no key set that use real disks, agents, caches and mailers."""

import json

import pytest

from tests.live.host import CONFIG_FILE


@pytest.fixture(scope="module", autouse=True)
def _programs(host):
    programs = ("restic", "gpg", "gpg-agent", "ssh", "exim4-daemon-light", "bsd-mailx")
    host.apt_get("install", *programs)
    host.run("systemd-tmpfiles --create --prefix /var/log/exim4")  # which a newer Exim relies on
    host.run("systemctl daemon-reload; useradd -m ann; install -d -o ann /usb /srv/data /srv/disk")


def install(host, **keys):
    lines = "".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items())
    return host.configure(f'[alerts]\nmail_root = false\n[source.a]\nuser = "ann"\n{lines}')


def run(host, **keys):
    if keys:
        install(host, **keys)
    host.run("josh-units run a", check=False)
    return host.runs("a")[-1]


@pytest.mark.parametrize(
    ("folder", "is_mounted_at"), [("/mnt/usb", None), ("/disk-a", "install"), ("/disk-b", "run")]
)
def test_an_empty_folder_is_known_for_a_mount_point(host, folder, is_mounted_at):
    mount, command = f"mount -t tmpfs -o mode=777 usb {folder}", f"touch {folder}/copy"
    host.run(f"install -d -o ann {folder}")
    if is_mounted_at == "install":
        host.run(mount)
    install(host, command=command, writable=[folder])
    if is_mounted_at == "run":
        host.run(mount)
        assert (run(host)["status"], host.out(f"ls {folder}")) == ("success", "copy")
    if is_mounted_at:
        host.run(f"umount {folder}")
    assert run(host)["error"].startswith(f"no disk is mounted on {folder}, so the job was not")
    assert host.out(f"ls {folder}") == ""
    host.run(f"touch {folder}/.keep")
    assert run(host)["status"] == "success"


def test_a_disk_in_fstab_needs_no_guard_and_an_ordinary_folder_no_disk(host):
    host.write("/etc/fstab", "LABEL=gone /srv/disk ext4 noauto 0 0\n")
    said = install(host, command="touch /srv/disk/copy", writable=["/srv/disk"])
    assert "no disk is mounted on /srv/disk" in str(said["warnings"])
    assert (run(host)["status"], host.out("ls /srv/disk")) == ("failed", "")
    command = "findmnt -T /srv/data && touch /srv/data/copy"
    assert run(host, command=command, writable=["/srv/data"])["status"] == "success"


def test_a_path_that_is_away_blocks_no_install_and_no_hint_would_make_it(host):
    install(host, command="true", working_directory="/srv/data")
    host.run("mv /srv/data /srv/away")
    more = '[source.b]\ncommand = "true"\nwritable = ["/usb/daily", "/mnt/other"]\n'
    try:
        said = host.configure(host.path(CONFIG_FILE).read_text() + more)
        advice = host.out("josh-units run b; josh-units why b; josh-units doctor", check=False)
    finally:
        host.run("mv /srv/away /srv/data")
    assert said["added"] == ["b"]
    for path in ("/srv/data", "/usb/daily", "/mnt/other"):
        assert path in str(said["warnings"]) and path in advice
    assert "install -d" not in str(said["warnings"]) + advice


def test_restic_has_a_cache_though_the_home_is_read_only(host):
    command = "export RESTIC_PASSWORD=x; restic -r repo init; restic -r repo backup /etc/hosts"
    row = run(host, command=command)
    assert (row["status"], "unable to open cache" in row["output"]) == ("success", False)
    assert host.out("ls /var/cache/josh-units/a/cache") == "restic"


def test_gpgs_agent_and_sshs_master_are_dismissed(host):
    keys = (
        "ssh-keygen -qN '' -f ~/.ssh/id_ed25519 -t ed25519; cp ~/.ssh/*.pub ~/.ssh/authorized_keys"
    )
    host.run(f'systemctl start ssh; runuser -l ann -c "{keys}"')
    ssh = "ssh -o StrictHostKeyChecking=no -o ControlMaster=auto -o ControlPersist=1h -S $TMPDIR/s"
    script = f"""
        gpg --homedir $TMPDIR --batch --passphrase x -c < /etc/hosts > hosts.gpg
        {ssh} localhost true
        gpg-connect-agent --homedir $TMPDIR --no-autostart 'getinfo pid' /bye | grep ^D
        {ssh} -O check localhost
    """
    row = run(host, command=script, timeout="1m")
    assert (row["status"], row["warning"]) == ("success", None), row["error"]
    assert host.out("pgrep -x 'gpg-agent|ssh'", check=False) == ""


@pytest.mark.parametrize("command", ["echo hello | mail root", "echo hello | sendmail root"])
def test_why_names_the_sandbox_when_the_mailer_fails(host, command):
    assert run(host, command=command)["status"] == "failed"
    assert "sandbox = false" in host.json("josh-units why a --json")["next_steps"][0]
    assert run(host, command=command, sandbox=False)["status"] == "success"


@pytest.mark.parametrize(
    "text",
    [
        '[alerts]\nwebhook_url = "http://127.0.0.1:9/zq-hush-zq"',
        '[source.b]\npreset = "cron"\ncommand = "true"\nenvironment.ANY = "zq-hush-zq"',
    ],
)
def test_a_private_file_of_the_configuration_is_closed_to_others(host, text):
    host.write(CONFIG_FILE, '[source.a]\ncommand = "true"')
    host.write("/etc/josh-units/conf.d/more.toml", text, 0o644)
    try:
        assert "more.toml" in host.run("josh-units install").stderr
        found = host.out(
            "grep -rls zq-hush-zq /etc /var/lib /var/cache /run", user="ann", check=False
        )
    finally:
        host.run("rm /etc/josh-units/conf.d/more.toml")
    assert found == ""
