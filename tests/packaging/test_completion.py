"""Each real shell, on a terminal, is typed a line and a tab."""

import os
import pty
import select
import subprocess

import pytest

from tests.needs import need_program, wait_for

pytestmark = pytest.mark.slow

# In each, Ctrl-T appends the line to a file and clears it.
STARTUP = {
    "bash": """
        source /usr/share/bash-completion/bash_completion
        source {generated}/bash/josh-units
        bind -x '"\\C-t": echo "<<$READLINE_LINE>>" >> {out}; READLINE_LINE='
        PS1=ready
    """,
    "zsh": """
        fpath=({generated}/zsh $fpath)
        autoload compinit; compinit -uD
        report() {{ print -r "<<$BUFFER>>" >> {out}; BUFFER= }}
        zle -N report; bindkey -e; bindkey '^T' report
        PS1=ready
    """,
    "fish": """
        source {generated}/fish/josh-units.fish
        bind \\ct 'echo "<<"(commandline)">>" >> {out}; commandline ""'
        function fish_prompt; echo ready; end
    """,
}
CASES = {
    "unin": "uninstall",
    "--vers": "--version",
    "boot-": "boot-",
    "install --dry": "install --dry-run",
    "status --dry": "status --dry",
    "run leg": "run legislators",
    "run v1": "run v1.2_x",
    "run her": "run hers",
    "run units": "run units",
    "run legislators cr": "run legislators cr",
    "run --timeout 5m cr": "run --timeout 5m crs-reports",
    "run --timeout cr": "run --timeout cr",
    "run --root elsewhere fa": "run --root elsewhere far-away",
    "run --root=elsewhere fa": "run --root=elsewhere far-away",
    "pause legislators cr": "pause legislators crs-reports",
    "backfill legislators -- cr": "backfill legislators -- cr",
    "convert --dialect aps": "convert --dialect apscheduler",
    "convert --timezone Europe/Lisb": "convert --timezone Europe/Lisbon",
    "install --config some": "install --config some.toml",
    "install --root else": "install --root elsewhere/",
    "read-file some": "read-file some.toml",
    "badge with": "badge withdraw",
    "badge withdraw leg": "badge withdraw leg",
    "badge withdraw --source leg": "badge withdraw --source legislators",
}


def argv(shell, startup):
    program = need_program(shell)
    if shell == "bash":
        need_program("dh_bash-completion")
    return {
        "bash": [program, "--rcfile", startup],
        "zsh": [program, "--no-globalrcs"],
        "fish": [program, "--no-config", "--init-command", f"source {startup}"],
    }[shell]


class Terminal:
    def __init__(self, command, folder, **environment):
        self._ours, theirs = pty.openpty()
        self.process = subprocess.Popen(
            ["setsid", "--ctty", *command],
            stdin=theirs,
            stdout=theirs,
            stderr=theirs,
            cwd=folder,
            env={"PATH": os.environ["PATH"], "HOME": str(folder), "TERM": "vt100", **environment},
        )
        os.close(theirs)
        self._seen = b""

    def screen(self):
        while select.select([self._ours], [], [], 0)[0]:
            self._seen += os.read(self._ours, 4096)
        return self._seen.decode(errors="replace")

    def type(self, text):
        os.write(self._ours, text.encode())

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self._ours)


@pytest.mark.parametrize("shell", STARTUP)
def test_a_tab_completes_verbs_options_and_values(shell, generated, site):
    names = ("legislators", "crs-reports", '"v1.2_x"')
    site.install("".join(f'[source.{name}]\ncommand = "true"\n' for name in names))
    site.write("elsewhere/etc/systemd/system/josh-far-away@.service", "")
    site.write("elsewhere/etc/systemd/system/josh-units-failed@.service", "")
    site.write("root/.config/systemd/user/josh-hers@.service", "")
    site.write("some.toml", "")
    # fish completes only what is on the path. Completion must not need to run it.
    site.write("bin/josh-units", "#!/bin/false\n").chmod(0o755)
    out = site.write("lines", "")
    startup = site.write(".zshrc", STARTUP[shell].format(generated=generated, out=out))
    path = f"{site.folder}/bin:/usr/bin:/bin"
    terminal = Terminal(
        argv(shell, startup), site.folder, JOSH_UNITS_ROOT=str(site.root), PATH=path
    )
    try:
        wait_for(lambda: "ready" in terminal.screen())
        for count, typed in enumerate(CASES, 1):
            terminal.type(f"josh-units {typed}\t\x14")
            wait_for(
                lambda n=count: terminal.screen() and out.read_text().count(">>") == n, 60, 0.02
            )
    finally:
        terminal.close()
    lines = [line[len("<<josh-units ") : -2].rstrip(" =") for line in out.read_text().splitlines()]
    assert dict(zip(CASES, lines, strict=True)) == CASES
