"""`timers` on 200 timers, with a journal of 1 GB and with next to none."""

import itertools
import json
import subprocess
from pathlib import Path

from rows import measure as m

PAIRS = 5
TIMERS, JOURNAL_BYTES, CHATTY_STARTS = 200, 2**30, 2000
UNITS, JOURNAL = Path("/run/systemd/system"), Path("/var/log/journal")
JOURNALD = "[Journal]\nStorage=persistent\nRateLimitIntervalSec=0\nSystemMaxUse=4G\n"
SERVICE = "[Unit]\nStartLimitIntervalSec=0\n[Service]\nType=oneshot\nExecStart={}\n"
NOISE = "line {} of some other service, which is about as long as the lines of a web server are\n"
OURS = ["josh-units", "timers", "--json"]
SYSTEMDS = "systemctl list-timers --all; systemctl status 'peer*.service' --all --lines=3"


def journal_bytes():
    return sum(file.stat().st_blocks * 512 for file in JOURNAL.rglob("*.journal"))


def fill_journal(size, starts):
    """With other services' lines, and among them the runs of one timer's service."""
    chatty = f"for n in $(seq {starts}); do systemctl start peer1.service; done"
    lines = map(NOISE.format, itertools.count())
    # One stream, since each would buffer 8 MB and so run far ahead of journald.
    with (
        subprocess.Popen(chatty, shell=True),
        subprocess.Popen(["systemd-cat"], stdin=subprocess.PIPE, text=True) as noise,
    ):
        while journal_bytes() < size:
            noise.stdin.writelines(itertools.islice(lines, 10_000))
    m.sh("journalctl --sync")


def check(count):
    """The rare failure is now known to the journal alone, and is its oldest run."""
    rows = {row["timer"]: row for row in json.loads(m.sh(OURS))}
    states = [rows[f"peer{number}.timer"]["state"] for number in range(count)]
    if states != ["failed", *["ok"] * (count - 1)]:
        raise RuntimeError(f"`timers` is wrong: {states}")


def run(pairs, shrink):
    count, settings = TIMERS // shrink, Path("/run/systemd/journald.conf.d/bench.conf")
    settings.parent.mkdir(exist_ok=True)
    settings.write_text(JOURNALD)
    for number in range(count):
        (UNITS / f"peer{number}.service").write_text(SERVICE.format("true" if number else "false"))
        (UNITS / f"peer{number}.timer").write_text("[Timer]\nOnCalendar=*-02-29 03:00\n")
    names = " ".join(f"peer{number}" for number in range(count))
    m.sh("systemctl restart systemd-journald && journalctl --flush && systemctl daemon-reload")
    m.sh(f"systemctl start {names.replace(' ', '.timer ')}.timer")
    m.call(f"systemctl start {names}", ok=(1,))
    m.sh("systemctl reset-failed && journalctl --sync")
    try:
        before = [m.seconds(OURS) for _ in range(pairs)]
        fill_journal(JOURNAL_BYTES // shrink, CHATTY_STARTS // shrink)
        check(count)
        after = [(m.seconds(OURS), m.seconds(SYSTEMDS, ok=(0, 3))) for _ in range(pairs)]
        what = f"`timers`, {count} timers and a journal of {journal_bytes() / 2**30:.1f} GB"
        growth = [(ours, small) for (ours, _), small in zip(after, before, strict=True)]
        m.report(what, "with one run of each in the journal", growth, 2)
        m.report(what, "`systemctl list-timers`, and `status` of their services", after, 1)
    finally:
        settings.unlink()
        m.sh("systemctl restart systemd-journald && journalctl --rotate --vacuum-size=1")
