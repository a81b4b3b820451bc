import pytest

from tests.live.clock import next_minute, once_at, wait_until
from tests.live.host import Host
from tests.live.images import SUITES
from tests.needs import wait_for


@pytest.mark.alone
def test_200_sources_firing_in_the_same_second_lose_no_row():
    """Both Debians in one test, to share the wait."""
    with Host(SUITES[0]) as older, Host(SUITES[1]) as newer:
        for host in (older, newer):
            host.install_package()
        tick = next_minute(20)
        source = f'schedule = "{once_at(tick)}"\ncommand = "true"\nrandomized_delay = "0s"\n'
        for host in (older, newer):
            host.configure(
                "".join(f'[source.s{n}]\n{source}startup_delay = "0s"\n' for n in range(200))
            )
        wait_until(tick)
        count = "SELECT count(*) AS runs, count(DISTINCT source) AS sources FROM ingestion_runs"
        for host in (older, newer):
            wait_for(
                lambda h=host: h.sql(f"{count} WHERE status = 'success'")[0]["runs"] >= 200, 180, 2
            )
            assert host.sql(count) == [{"runs": 200, "sources": 200}]
            assert host.sql("SELECT * FROM ingestion_skips") == []
