"""1,000 zoned jobs from their file to armed timers, beside systemd-cron."""

from pathlib import Path

from rows import measure as m

PAIRS, COUNT = 3, 1000
CRONTAB = Path("/etc/cron.d/bench")
# What systemd-cron's own cron-update.service does when a crontab changes.
UPDATE = "systemctl daemon-reload; systemctl restart cron.target"


def armed(pattern):
    return len(m.sh(f"systemctl list-units --no-legend --state=active '{pattern}'").splitlines())


def ours(schedules):
    first, again = m.install(m.configuration(schedules)), m.seconds("josh-units install")
    assert armed("josh-s*.timer") == len(schedules)
    m.uninstall()
    return first, again


def theirs(schedules):
    jobs = (f"{text} root /usr/bin/true {number}\n" for number, text in enumerate(schedules))
    CRONTAB.write_text(f"CRON_TZ={m.ZONE}\n{''.join(jobs)}")
    took = m.seconds(UPDATE)
    assert armed("cron-bench-*.timer") == len(schedules)
    assert m.ZONE in m.sh("cat /run/systemd/generator/cron-bench-*.timer")
    CRONTAB.unlink()
    m.sh("systemctl stop cron.target; systemctl daemon-reload")
    return took


def run(pairs, shrink):
    schedules = [m.daily(number * 7 % 1440) for number in range(COUNT // shrink)]
    m.sh("systemctl daemon-reload; systemctl mask --now cron-update.path")
    rounds = [(ours(schedules), theirs(schedules)) for _ in range(pairs)]
    what = f"{len(schedules):,} zoned sources, from file to armed timers"
    m.report(what, "systemd-cron", [(first, peer) for (first, _), peer in rounds], 1.4)
    unchanged = [(again, peer) for (_, again), peer in rounds]
    m.report("the same with nothing changed", "systemd-cron's first install", unchanged, 0.15)
