"""2, 20 and 200 hosts, each a process, that all claim the same tick of the same shared sources."""

import random
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from statistics import median
from tempfile import TemporaryDirectory

from rows import cluster
from rows import measure as m

from josh_units.host import settings
from josh_units.host.processes import this_process
from josh_units.host.scope import scope_under
from josh_units.model.run import Cause, Outcome, Progress
from josh_units.model.start import Fire, Skipped, Ticket
from josh_units.store import endings, starts
from josh_units.store.session import open_session

PAIRS, HOSTS, CLAIMS = 1, (2, 20, 200), 400


def join(folder, count, text):
    """Gives the sources, and the scope and locator of each host. Only the first has files."""
    cluster.install_under(f"{folder}/h0", text)
    first = scope_under(f"{folder}/h0")
    sources = {name: settings.find_source(first, name) for name in settings.source_names(first)}
    members = [
        (
            scope_under(f"{folder}/{name}"),
            settings.read_host(first)._replace(host_name=name).records,
        )
        for name in (f"h{number}" for number in range(count))
    ]
    for member in members[1:]:
        with open_session(*member) as db, db.transaction():
            db.cluster.membership.join()
            db.cluster.publish(sources)
    return list(sources.values()), members


def claim_all(member, sources):
    """Each claim has a connection of its own, as a runner has. One that wins ends its run."""
    process = this_process().identity
    for installed in random.Random(member[1]).sample(sources, len(sources)):
        with open_session(*member) as db:
            fire = Fire(Cause.TICK, time.time(), process=process)
            decision = starts.admit(db, installed, fire, lambda: True)
            if isinstance(decision, Ticket):
                endings.finish(db, decision.run, Outcome("success"), Progress(), time.time())
            else:
                assert decision == Skipped(), decision


def race(sources, members, tick):
    """Gives the claims a second, and the server's milliseconds of CPU for each."""
    with open_session(*members[0]) as db:
        cluster.reopen(db, tick)
        runs_before = cluster.good_runs(db)
    with ProcessPoolExecutor(len(members), get_context("fork")) as pool:
        pool.submit(int).result()  # which forks them all
        began, cpu_before = time.perf_counter(), cluster.server_cpu()
        list(pool.map(claim_all, members, [sources] * len(members)))
        took, cpu = time.perf_counter() - began, cluster.server_cpu() - cpu_before
    with open_session(*members[0]) as db:
        assert cluster.good_runs(db) - runs_before == len(sources)
    claims = len(members) * len(sources)
    return claims / took, cpu / claims


def run(pairs, shrink):
    cluster.start_server()
    tick = m.next_minute(-60)
    for count in (max(count // shrink, 2) for count in HOSTS):
        text = cluster.shared_sources(CLAIMS // shrink // count, tick)
        with TemporaryDirectory(dir="/var/tmp") as folder:
            name = folder.rpartition("/")[2]
            sources, members = join(folder, count, text + cluster.new_cluster(name))
            races = [race(sources, members, tick) for _ in range(pairs)]
        rate, cpu = map(median, zip(*races, strict=True))
        figures = f"{rate:.0f} a second, each {cpu:.0f} ms of the server's CPU"
        m.print_line(f"claims of {count} hosts", "", "", figures, "")
