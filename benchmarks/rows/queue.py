"""A queue of 1,000 instant jobs through a pool of 2, beside a queue of 100."""

from rows import measure as m

PAIRS, LONG, SHORT = 1, 1000, 100
HEAD = """
[defaults]
mode = "on-demand"
[pool.two]
slots = 2
[source.head]
command = ["/usr/bin/true"]
"""
FOLLOWER = """
[source.s{}]
command = ["/usr/bin/true"]
after = ["head"]
pool = "two"
"""
# From the moment at which `head` queued them all to the end of the last.
SPAN = """
SELECT (julianday(max(finished_at)) - julianday(min(finished_at))) * 86400e3 FROM ingestion_runs
"""
MOST_AT_ONCE = """
SELECT max((
    SELECT count(*) FROM ingestion_runs
    WHERE started_at <= run.started_at AND finished_at > run.started_at
)) FROM ingestion_runs AS run
"""


def milliseconds_for_each(count):
    m.install(HEAD + "".join(map(FOLLOWER.format, range(count))))
    m.stop_health_timer()
    m.sh("josh-units run head")
    ended = "SELECT count(finished_at) FROM ingestion_runs"
    m.wait_for(lambda: m.sql(ended) > count, f"{count} runs", timeout=900, pause=1)
    assert m.sql("SELECT count(*) FROM ingestion_runs WHERE status = 'success'") == count + 1
    assert m.sql(MOST_AT_ONCE) <= 2
    took = m.sql(SPAN)
    m.wait_until_idle("josh-*.service")
    m.uninstall()
    return took / count


def run(pairs, shrink):
    long, short = LONG // shrink, SHORT // shrink
    times = [(milliseconds_for_each(long), milliseconds_for_each(short)) for _ in range(pairs)]
    what = f"a queue of {long:,} instant jobs through a pool of 2, time for each"
    m.report(what, f"a queue of {short}", times, 1.3, "ms")
