"""The operations that only read. Each sends a fixed number of statements for any set of sources."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from josh_units.cluster.coordinator import ClusterView
from josh_units.host import clock
from josh_units.host.settings import Range
from josh_units.model.health import Health, RangeProgress
from josh_units.model.rows import parse_rows
from josh_units.model.run import Cause, Run
from josh_units.model.source import Installed, Source
from josh_units.model.start import Planned, QueueEntry, Skip
from josh_units.rules import health as rules
from josh_units.sql.connection import Query
from josh_units.store import facts, planned, queue, ranges, runs, sources, ticks, verdicts
from josh_units.store.session import Session
from josh_units.store.state import SELECT_RUNS


class HealthReport(NamedTuple):
    """The health of some sources at one moment."""

    now: float
    rows: list[Health]
    cluster: ClusterView


class Details(NamedTuple):
    """What explains a source's health, beyond its row of `ingestion_health`."""

    decisive_run: Run | None  # the one whose outcome counts, with its output
    last_tick: float  # every tick up to here is a run, a skip or in the queue
    last_skip: Skip | None
    queue: Mapping[str, QueueEntry]  # by cause
    awaited: tuple[str, ...]  # the sources upstream that its chained run waits for
    stale_dependencies: tuple[str, ...]
    range: Range | None
    plans: list[Planned]


class StartStatus(NamedTuple):
    """What has become of a start by hand."""

    run: Run | None
    is_queued: bool
    refusal: str | None


class RangeStatus(NamedTuple):
    """A source's range of windows, if it has one."""

    asked: Range | None
    progress: RangeProgress | None
    other_host: str | None  # the one that runs it, if this host cannot


def read_health(
    db: Session,
    named: Mapping[str, Installed | None],
    own: Collection[str],
    armed: Mapping[str, bool],
) -> HealthReport:
    """Judge these sources. None stands for damaged settings, and `own` names this host's."""
    known = {name: one.source if one else Source(name) for name, one in named.items()}
    with db.transaction(to_write=False):
        view = db.coordinator.view([known[name] for name in own if named[name]], armed)
        now = clock.now()
        # A shared source's timer counts as armed while any host's is, which only the row knows.
        of_one_host = {name: one for name, one in armed.items() if not known[name].shared}
        found = verdicts.read_inputs(db, known, of_one_host, now)
        is_any_in_line = any(e.held_by == "pool" for one in found.values() for e in one.queue)
        query = "SELECT source, place FROM ingestion_line"
        places = dict(db.sql.query(query)) if is_any_in_line else {}
    rows = []
    for name, source in known.items():
        if inputs := found.get(name):
            inputs = inputs._replace(place_in_line=places.get(name))
        is_damaged, obstacle = named[name] is None, view.obstacles.get(name)
        rows.append(rules.health_on_host(source, inputs, now, is_damaged, obstacle))
    return HealthReport(now, rows, view)


def read_details(
    db: Session, known: Mapping[str, Source], rows: Collection[Health], now: float
) -> dict[str, Details]:
    """Read what explains these rows, by source."""
    wanted, found = [known[row.source] for row in rows], {}
    with db.transaction(to_write=False):
        db.load([name for source in wanted for name in (source.name, *source.inputs)])
        by_id = runs.by_ids(db, {row.last_outcome_run_id or 0 for row in rows} - {0})
        chains = verdicts.chains(db, {name for source in wanted for name in source.after})
        plans: dict[str, list[Planned]] = {}
        for plan in planned.plans(db) if any(row.has_plans for row in rows) else ():
            plans.setdefault(plan.source, []).append(plan)
        for row, source in zip(rows, wanted, strict=True):
            state = db.state(name := row.source)
            found[name] = Details(
                by_id.get(row.last_outcome_run_id or 0),
                ticks.history(db, name).last_tick if state.row else 0,
                state.last_skip,
                state.queue,
                chains.upstream_of(source.after, state.queue.get(Cause.AFTER))[1],
                facts.stale_inputs(db, source, now),
                ranges.find_asked(db, name) if state.range else None,
                plans.get(name, []),
            )
    return found


def published_sources(db: Session) -> dict[str, Installed]:
    """Read the settings of all that the hosts of a cluster declare."""
    return db.cluster.published.settings()


def other_hosts_of(db: Session, names: Collection[str]) -> dict[str, list[str]]:
    """Name the other hosts that declare each of these sources, if any do."""
    return db.coordinator.other_hosts_of(names)


def running_sources(db: Session, *, only_here: bool = False) -> set[str]:
    """Name the sources whose runner is alive. It reads every version of the schema."""
    return db.coordinator.running_sources(only_here=only_here)


def start_status(db: Session, name: str, instance: str, after_run: int) -> StartStatus:
    """Read what has become of that start by hand, which came after that run."""
    # Without the inner limit, PostgreSQL reads the source's whole history to find the instance.
    newest = f"{SELECT_RUNS} WHERE source = ? AND id > ? ORDER BY id DESC LIMIT 100"
    found, queued, refusals = db.sql.query_all(
        Query(
            f"SELECT * FROM ({newest}) AS newest WHERE instance = ? ORDER BY id DESC LIMIT 1",
            [name, after_run, instance],
        ),
        Query("SELECT 1 FROM ingestion_queue WHERE source = ? AND instance = ?", [name, instance]),
        Query("SELECT holder FROM ingestion_refusals WHERE instance = ?", [instance]),
    )
    run = next(iter(parse_rows(Run, found)), None)
    return StartStatus(run, bool(queued), str(refusals[0][0]) if refusals else None)


def range_status(db: Session, name: str) -> RangeStatus:
    """Read the source's range, and how far it is."""
    state = db.state(name)
    other_host = None if db.coordinator.is_this_host(state.range_host) else state.range_host
    return RangeStatus(ranges.find_asked(db, name), state.range, other_host)


def sources_after(db: Session, name: str) -> tuple[list[str], list[str]]:
    """Name the sources that come straight after this one, and those further down its chains."""
    direct = sources.followers(db, name)
    return direct, sources.downstream(db, [name])[len(direct) :]


def queued_starts(db: Session, name: str | None = None) -> list[QueueEntry]:
    """List the queued starts of one source, or of all."""
    return queue.entries_of(db, name) if name else queue.all_entries(db)
