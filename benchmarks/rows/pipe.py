"""One real tick of a string with a pipe, beside one of an argv."""

from rows import fire
from rows import measure as m

PAIRS = 30
COMMANDS = ('"/usr/bin/true | /usr/bin/true"', '["/usr/bin/true"]')


def run(pairs, shrink):
    tick = m.next_minute(5)
    tables = (
        f'[source.s{number}]\nschedule = "{fire.schedule_of(tick)}"\ncommand = {command}\n'
        for number, command in enumerate(COMMANDS * pairs)
    )
    m.install(m.configuration([]) + "".join(tables))
    m.stop_health_timer()
    m.sh("systemctl stop 'josh-s*.timer'")
    fire.prepare_units(2 * pairs)
    m.sleep_until(tick)

    cpu = [fire.cpu_of_start(f"josh-s{number}.service") for number in range(2 * pairs)]
    assert m.good_runs_of_tick(tick) == 2 * pairs
    both = list(zip(cpu[::2], cpu[1::2], strict=True))
    m.report("CPU of a fire of a string with a pipe", "a fire of an argv", both, 1.03, "ms")
