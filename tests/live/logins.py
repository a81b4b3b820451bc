"""Real logins, through a host's own sshd on its own loopback."""

import shlex

_SSH = "ssh -i /root/key -o BatchMode=yes -o StrictHostKeyChecking=no -o LogLevel=ERROR"
_SSH += " -o KexAlgorithms=curve25519-sha256"  # the default, a post-quantum one, costs more CPU


def start_sshd(host):
    """Root's key then opens every account."""
    host.apt_get("install", "openssh-client", "openssh-server", "libpam-systemd")
    host.write("/etc/ssh/sshd_config.d/test.conf", "AuthorizedKeysFile /etc/ssh/everyone\n")
    host.as_root("""set -e
        ssh-keygen -q -t ed25519 -N '' -f /root/key && cp /root/key.pub /etc/ssh/everyone
        systemctl daemon-reload && systemctl restart ssh
    """)


def over_ssh(host, user, command, **options):
    return host.as_root(f"{_SSH} {user}@127.0.0.1 {shlex.quote(command)}", **options)


def greeting(host, user):
    """What a login on a terminal shows."""
    return host.as_root(f"{_SSH} -tt {user}@127.0.0.1", input="exit\n").stdout
