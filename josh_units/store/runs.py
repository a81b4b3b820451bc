"""The rows of `ingestion_runs`."""

from collections import Counter
from collections.abc import Collection, Mapping

from josh_units.errors import DatabaseUnusable
from josh_units.model.rows import parse_rows
from josh_units.model.run import Outcome, Run
from josh_units.sql.connection import Query
from josh_units.store.session import Session
from josh_units.store.state import IS_REGULAR, SELECT_RUNS, Success
from josh_units.text.times import to_utc_text

_MAX_ID = (1 << 63) - 1
_MOST_OUTCOMES = 100


def insert(db: Session, run: Run) -> Run:
    """Add an open run, whatever id it has, and return it with its real one."""
    columns = [column for column in run._fields if column != "id"]
    query = f"""INSERT INTO ingestion_runs ({", ".join(columns)})
                VALUES ({", ".join(f":{column}" for column in columns)})"""
    newest = """SELECT max(id) FROM ingestion_runs
                WHERE source = ? AND status = 'running' AND started_at = ?"""
    _, [(run_id,)] = db.sql.query_all(
        Query(query, run._asdict()), Query(newest, [run.source, run.started_at])
    )
    if not isinstance(run_id, int):  # it becomes part of a path
        hint = "Use `josh-units restore`."
        raise DatabaseUnusable("the table ingestion_runs does not number its rows", hint)
    run = run._replace(id=run_id)
    db.cached_state(run.source).running.append(run)
    db.running_in_pools = None
    db.touched.add(run.source)
    return run


def append(db: Session, run: Run) -> None:
    """Add a run without waiting for its id. The caller must have its source read again."""
    values = {column: value for column, value in run._asdict().items() if column != "id"}
    query = f"""INSERT INTO ingestion_runs ({", ".join(values)})
                VALUES ({", ".join(f":{column}" for column in values)})"""
    db.sql.write(query, values)
    db.touched.add(run.source)


def delete(db: Session, run: Run) -> None:
    """Delete an open run that has turned out to be none."""
    db.sql.write("DELETE FROM ingestion_runs WHERE source = ? AND id = ?", [run.source, run.id])
    state = db.cached_state(run.source)
    state.running = [one for one in state.running if one.id != run.id]
    db.touched.add(run.source)


def set_unusual(db: Session, run: Run, unusual: str) -> None:
    """Store that an open run is far over its usual time. Its source must then be read again."""
    query = "UPDATE ingestion_runs SET unusual = ? WHERE id = ? AND status = 'running'"
    db.sql.write(query, [unusual, run.id])
    db.touched.add(run.source)


def close(db: Session, run: Run, outcome: Outcome, ended_at: float) -> None:
    """Store how the run ended."""
    finished_at = to_utc_text(ended_at)
    db.sql.write(
        """UPDATE ingestion_runs SET status = :status, exit_code = :exit_code, error = :error,
               items_discovered = :items_discovered, items_failed = :items_failed,
               records_loaded = :records_loaded, output = :output, warning = :warning,
               cpu_seconds = :cpu_seconds, peak_memory_bytes = :peak_memory_bytes,
               bytes_written = :bytes_written, unusual = :unusual,
               found_dead = :found_dead, finished_at = :finished_at
           WHERE id = :id""",
        outcome._asdict() | {"finished_at": finished_at, "id": run.id},
    )
    state = db.cached_state(run.source)
    state.running = [one for one in state.running if one.id != run.id]
    if outcome.status == "success" and run.is_regular:
        state.last_success = Success(run.started_at, finished_at, run.id)
    db.running_in_pools, db.has_new_data = None, {}
    db.touched.add(run.source)


def forget_output_of_last_success(db: Session, name: str) -> None:
    """Delete the output that is kept with the source's last success."""
    db.sql.write(
        """UPDATE ingestion_runs SET output = NULL WHERE id =
           (SELECT max(id) FROM ingestion_runs WHERE source = ? AND status = 'success')""",
        [name],
    )


def mark_retried(db: Session, name: str, run_id: int) -> None:
    """Store that a further attempt has followed the run, which therefore ends no series."""
    query = "UPDATE ingestion_runs SET retried = 1 WHERE source = ? AND id = ?"
    db.sql.write(query, [name, run_id])


def set_error(db: Session, run: Run, error: str) -> None:
    """Replace the error of a run that has ended."""
    db.sql.write("UPDATE ingestion_runs SET error = ? WHERE id = ?", [error, run.id])
    db.touched.add(run.source)


def count_running_in_pool(db: Session, pool: str) -> int:
    """Count the slots in use. A run keeps its slot, and takes one in a pool its source joins."""
    if db.running_in_pools is None:
        query = """SELECT run.pool, s.pool FROM ingestion_runs AS run
                   LEFT JOIN ingestion_sources AS s ON name = source WHERE status = 'running'"""
        db.running_in_pools = Counter(one for both in db.sql.query(query) for one in set(both))
    return db.running_in_pools.get(pool, 0)


def running(db: Session, name: str) -> list[Run]:
    """List the source's open runs, oldest first."""
    return list(db.state(name).running)


def live_run(db: Session, name: str) -> Run | None:
    """Return the source's open run whose runner is alive, if it has one."""
    return next((run for run in running(db, name) if not db.coordinator.has_ended(run)), None)


def lock_holder(db: Session, name: str) -> str:
    """Say who holds the source's lock, as a sentence."""
    if (run := live_run(db, name)) is None:
        return "another process holds the lock"
    which = f"run {run.id} ({run.mode}, by {run.actor or run.triggered_by})"
    which += f" on {run.host}" if run.host else ""
    return f"{which} has held the lock since {run.started_at}"


def all_running(db: Session) -> list[Run]:
    """Read the open runs of all sources."""
    return _select(db, "status = 'running'")


def recent(db: Session, name: str, count: int) -> list[Run]:
    """Read the source's last runs, newest first."""
    return _select(db, "source = ? ORDER BY id DESC LIMIT ?", name, count)


def find(db: Session, name: str, run_id: int) -> Run | None:
    """Read the source's run with that id, if it has one."""
    found = _select(db, "source = ? AND id = ?", name, run_id) if 0 < run_id <= _MAX_ID else []
    return found[0] if found else None


def by_id(db: Session, run_id: int) -> Run | None:
    """Read the run with that id, whatever its source."""
    return by_ids(db, [run_id] if 0 < run_id <= _MAX_ID else []).get(run_id)


def last_failed(db: Session, name: str) -> Run | None:
    """Read the source's last run that did not succeed, and that no further attempt has followed."""
    failed = "status NOT IN ('success', 'running') AND retried = 0"
    return next(iter(_select(db, f"source = ? AND {failed} ORDER BY id DESC LIMIT 1", name)), None)


def successful_rerun(db: Session, run: Run) -> int | None:
    """Read the id of a later success that has repeated this run, or the one that this repeats."""
    query = """SELECT min(id) FROM ingestion_runs
               WHERE source = ? AND id > ? AND status = 'success' AND rerun_of IN (?, ?)"""
    found = db.sql.value(query, run.source, run.id, run.id, run.rerun_of or run.id)
    return found if isinstance(found, int) else None


def last_date(db: Session, names: Collection[str]) -> str:
    """Read the latest date among the last regular runs of these sources, or "" if none has one."""
    everyone = dict.fromkeys(names, 0)
    query = db.sql.newest_rows("ingestion_runs", "source, local_date", everyone, IS_REGULAR, 1)
    return max((str(date or "") for _, date in db.sql.query(*query)), default="")


def by_ids(db: Session, ids: Collection[int], *, with_output: bool = True) -> dict[int, Run]:
    """Read these runs, by id."""
    select = SELECT_RUNS if with_output else SELECT_RUNS.replace("output", "NULL")
    listed = ",".join(str(one) for one in ids if isinstance(one, int))
    rows = db.sql.query(f"{select} WHERE id IN ({listed})") if listed else []
    return {run.id: run for run in parse_rows(Run, rows)}


def outcomes_after(
    db: Session, last_seen: Mapping[str, int], started_since: float = 0
) -> dict[str, list[Run]]:
    """Read each source's last hundred runs after that id which count for its health, in order."""
    found: dict[str, list[Run]] = {name: [] for name in last_seen}
    condition = f"""id > asked.bound AND status != 'running' AND window_start IS NULL
                    AND retried = 0 AND started_at >= '{to_utc_text(started_since)}'"""
    columns = ", ".join(Run._fields)
    query = db.sql.newest_rows("ingestion_runs", columns, last_seen, condition, _MOST_OUTCOMES)
    for run in sorted(parse_rows(Run, db.sql.query(*query) if last_seen else [])):
        found[run.source].append(run)
    return found


def _select(db: Session, condition: str, *values: object) -> list[Run]:
    return parse_rows(Run, db.sql.query(f"{SELECT_RUNS} WHERE {condition}", values))
