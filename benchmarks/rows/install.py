"""1,000 zoned jobs from their file to armed timers, beside systemd-cron."""

from pathlib import Path

from rows import measure as m

SCHEDULES = [m.daily(number * 7 % 1440) for number in range(1000)]
CRONTAB = Path("/etc/cron.d/bench")
# What systemd-cron's own cron-update.service does when a crontab changes.
UPDATE = "systemctl daemon-reload; systemctl restart cron.target"


def armed(pattern):
    return len(m.sh(f"systemctl list-units --no-legend --state=active '{pattern}'").splitlines())


def ours():
    first, again = m.install(m.configuration(SCHEDULES)), m.seconds("josh-units install")
    assert armed("josh-s*.timer") == len(SCHEDULES)
    m.sh("josh-units uninstall --yes; rm -r /var/lib/josh-units/*/*")
    return first, again


def theirs():
    jobs = (f"{text} root /usr/bin/true {number}\n" for number, text in enumerate(SCHEDULES))
    CRONTAB.write_text(f"CRON_TZ={m.ZONE}\n{''.join(jobs)}")
    first, again = m.seconds(UPDATE), m.seconds(UPDATE)
    assert armed("cron-bench-*.timer") == len(SCHEDULES)
    assert m.ZONE in m.sh("cat /run/systemd/generator/cron-bench-*.timer")
    CRONTAB.unlink()
    m.sh("systemctl stop cron.target; systemctl daemon-reload")
    return first, again


m.sh("systemctl daemon-reload; systemctl mask --now cron-update.path")
rounds = [(ours(), theirs()) for _ in range(3)]
m.report("install of 1,000 sources / systemd-cron", [(a[0], b[0]) for a, b in rounds], 1.5)
m.report("the same with nothing changed", [(a[1], b[1]) for a, b in rounds], 0.4)
