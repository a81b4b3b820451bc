"""One soak, from the boot of its hosts to the evidence in a folder."""

import json
import threading
import time
from contextlib import suppress
from subprocess import TimeoutExpired

from tests.needs import wait_for
from tests.soak import evidence, plan
from tests.soak.deliveries import delivering
from tests.soak.evidence import Event, seconds_of
from tests.soak.trouble import ClustersTrouble, Trouble

_BUSY = """SELECT source FROM ingestion_runs WHERE status = 'running'
           UNION SELECT source FROM ingestion_queue WHERE coalesce(held_by, '') != 'blocked'
           UNION SELECT source FROM ingestion_files WHERE state != 'done' AND run_id IS NULL"""
_UNJUDGED = """SELECT due_at FROM ingestion_deadlines WHERE ready_at IS NULL AND at_fault IS NULL"""


def soak(setup, minutes, seed, folder):
    with open(folder / evidence.EVENTS, "w", buffering=1) as events:
        one_at_a_time = threading.Lock()

        def note(event):
            with one_at_a_time:
                print(json.dumps(event), file=events)

        for host in setup.hosts:
            host.write(plan.JOB_FILE, plan.JOB, 0o755)
            host.write(plan.LEDGER_FILE, "", 0o666)
        watching = [source.name for source in plan.sources(setup.name).values() if source.watches]
        inboxes = [setup.inbox / name for name in watching]
        for inbox in inboxes:
            inbox.mkdir(parents=True)
        setup.install(0)
        began = time.time()
        last_tick = (began // 60 + minutes) * 60
        note(Event("soak", began, last_tick, found=setup.name))
        print(f"The last tick is at {time.strftime('%T', time.localtime(last_tick))}", flush=True)
        try:
            trouble = ClustersTrouble if setup.name == "cluster" else Trouble
            with delivering(inboxes, seed, note):
                trouble(setup, seed, note).go_on_until(last_tick)
            _settle(setup, last_tick)
        finally:
            _keep_evidence(setup, folder)


def _settle(setup, last_tick):
    """Let the last tick fire, stop the timers, and let all work end. The judge names what won't."""
    with suppress(AssertionError):
        wait_for(lambda: _has_reached(setup, last_tick), 150, every=2)
    timers = " ".join(f"josh-{one.name}.timer" for one in _scheduled(setup))
    for host in setup.hosts:
        host.run(f"systemctl stop {timers}")
    with suppress(AssertionError):
        wait_for(lambda: _has_judged(setup, last_tick), 60, every=2)
    with suppress(AssertionError):
        wait_for(lambda: all(map(_is_idle, setup.hosts)) and not setup.sql(_BUSY), 300, every=2)


def _scheduled(setup):
    return [source for source in plan.sources(setup.name).values() if source.minutes]


def _has_reached(setup, last_tick):
    rows = setup.sql("SELECT name, last_tick_at FROM ingestion_sources")
    reached = {row["name"]: seconds_of(row["last_tick_at"]) or 0 for row in rows}
    return all(reached[source.name] > last_tick - source.period for source in _scheduled(setup))


def _has_judged(setup, last_tick):
    return all(seconds_of(row["due_at"]) > last_tick for row in setup.sql(_UNJUDGED))


def _is_idle(host):
    listing = "systemctl list-units --plain --no-legend --state=active,activating 'josh-*.service'"
    return all("josh-units" in line for line in host.out(listing).splitlines())


def _keep_evidence(setup, folder):
    """With the power off, so that the ledgers and the database are of the same moment."""
    for number, host in enumerate(setup.hosts):
        with suppress(AssertionError, TimeoutExpired):  # the host may be dead
            (folder / f"journal-{number}").write_text(host.journal("--output=short-unix"))
    for host in setup.hosts:
        host.cut_power()
    ledgers = (host.path(plan.LEDGER_FILE).read_text() for host in setup.hosts)
    (folder / evidence.LEDGER).write_text("".join(ledgers))
    setup.copy_database(folder / evidence.DATABASE)
