"""What stays in memory between runs, beside an APScheduler daemon with the same 100 jobs."""

import re
import subprocess
import sys
from pathlib import Path

from rows import measure as m

PAIRS = 1
SCHEDULES = [f"{number % 60} 3 29 2 *" for number in range(100)]
DAEMON = f"""
import sys
from apscheduler.schedulers.background import BackgroundScheduler
from apscheduler.triggers.cron import CronTrigger
scheduler = BackgroundScheduler(timezone="{m.ZONE}")
for text in {SCHEDULES}:
    scheduler.add_job(print, CronTrigger.from_crontab(text, "{m.ZONE}"))
scheduler.start()
print(flush=True)
sys.stdin.read()
"""


def run(pairs, shrink):
    m.install(m.configuration(SCHEDULES))
    m.sh("josh-units run s0")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", DAEMON], **pipes) as daemon:
        daemon.stdout.readline()
        resident = re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{daemon.pid}/status").read_text())[1]
    m.stop_health_timer()
    ours = len(m.sh("ps -eo unit= | grep ^josh- || true").split())
    m.print_line(
        "memory between runs",
        "APScheduler with the same 100 jobs",
        "",
        f"{ours} processes, {int(resident) // 1024} MB",
        "no process, **missed**" if ours else "no process",
    )
