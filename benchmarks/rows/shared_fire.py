"""A real tick of a shared source, won and then lost, beside one of a host on SQLite."""

from rows import cluster, fire
from rows import measure as m

from josh_units.host.scope import SYSTEM
from josh_units.store.session import open_session

PAIRS = 11


def install(text, count):
    m.install(text)
    m.sh("systemctl stop 'josh-*.timer'")
    m.wait_until_idle("josh-units-*.service")
    fire.prepare_units(count)


def cpu_of_shared_start(unit):
    """That of the host without the server, which is seldom on it, and that of the server."""
    before = cluster.server_cpu()
    both = fire.cpu_of_start(unit)
    server = cluster.server_cpu() - before
    return both - server, server


def run(pairs, shrink):
    tick, units = m.next_minute(3), [f"josh-s{number}.service" for number in range(pairs)]
    install(m.configuration([fire.schedule_of(tick)] * pairs, cluster.KEYS), pairs)
    cluster.start_server()
    m.sleep_until(tick)
    local = [fire.cpu_of_start(unit) for unit in units]
    assert m.good_runs_of_tick(tick) == pairs
    m.uninstall()

    install(cluster.shared_sources(pairs, tick) + cluster.new_cluster("fires"), pairs)
    with open_session(SYSTEM) as db:
        cluster.reopen(db, tick)
    # A second fire finds its tick taken, just as another host's would.
    starts = [(cpu_of_shared_start(unit), cpu_of_shared_start(unit)) for unit in units]
    with open_session(SYSTEM) as db:
        assert cluster.good_runs(db) == pairs
    assert not m.sh("systemctl list-units --no-legend --failed 'josh-s*'")

    shared = [(won[0], one) for (won, _), one in zip(starts, local, strict=True)]
    m.report("CPU of a shared fire, less the server's", "a fire on SQLite", shared, 2, "ms")
    for side, whose in enumerate(("the host's", "the server's")):
        cpu = [(lost[side], won[side]) for won, lost in starts]
        m.report(f"{whose} CPU for a lost claim", "a shared fire that runs", cpu, 1, "ms")
