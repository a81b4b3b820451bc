import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.live.clock import wait_until, zone_turning_at
from tests.live.host import Host
from tests.live.images import SUITES
from tests.needs import wait_for

COUNT = "SELECT count(*) AS runs, count(DISTINCT source) AS sources FROM ingestion_runs"


def arm(host, tick):
    offset = zone_turning_at(host, "Test/Soon", tick)
    schedule = time.strftime("TZ=Test/Soon %M %H * * *", time.gmtime(tick + offset))
    tables = (f'[source.s{n}]\nschedule = "{schedule}"\ncommand = "true"\n' for n in range(200))
    host.configure('[defaults]\nrandomized_delay = "0s"\nstartup_delay = "0s"\n' + "".join(tables))
    assert time.time() < tick


def rows_after_the_burst(host):
    wait_for(lambda: host.sql(f"{COUNT} WHERE status = 'success'")[0]["runs"] >= 200, 180, 2)
    return host.sql(COUNT), host.sql("SELECT * FROM ingestion_skips")


@pytest.mark.alone
def test_200_sources_firing_in_the_same_second_lose_no_row():
    """Both Debians in one test, to share the wait."""
    with Host(SUITES[0]) as older, Host(SUITES[1]) as newer, ThreadPoolExecutor() as pool:
        hosts = (older, newer)
        list(pool.map(Host.install_package, hosts))
        tick = int(time.time()) + 15
        list(pool.map(arm, hosts, (tick, tick)))
        wait_until(tick)
        for host in hosts:
            assert rows_after_the_burst(host) == ([{"runs": 200, "sources": 200}], [])
