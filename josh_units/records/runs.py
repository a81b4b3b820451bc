"""The rows of `ingestion_runs`."""

from josh_units.model.run import EarlierAttempts, Outcome, Run
from josh_units.records import hosts
from josh_units.records.engine import DatabaseUnusable, Records
from josh_units.records.rows import parse_rows
from josh_units.text.times import clamp_time, stored_time, to_utc_text

_MAX_ID = (1 << 63) - 1
_COLUMNS = ", ".join(Run._fields)
_WITHOUT_OUTPUT = _COLUMNS.replace("output", "NULL")


def insert(db: Records, run: Run) -> Run:
    """Add the run, whatever id it has, and give it back with its real one."""
    columns = [column for column in run._fields if column != "id"]
    query = f"""INSERT INTO ingestion_runs ({", ".join(columns)})
                VALUES ({", ".join(f":{column}" for column in columns)}) RETURNING id"""
    [(run_id,)] = db.execute(query, run._asdict()).fetchall()
    if not isinstance(run_id, int):  # it becomes part of a path
        hint = "Use `josh-units restore`."
        raise DatabaseUnusable("the table ingestion_runs does not number its rows", hint)
    db.touched.add(run.source)
    return run._replace(id=run_id)


def is_here(db: Records, run: Run) -> bool:
    """Whether this host can look for the run's process."""
    return not db.host or (run.host, run.boot) == (db.host, db.scope.manager.machine().boot)


def has_ended(db: Records, run: Run) -> bool:
    """Whether the runner of an open run is gone; False when in doubt."""
    if is_here(db, run):
        return db.scope.manager.has_ended(run.process)
    if run.lease_until:  # even under this host's name, which a clone may have too
        return stored_time(run.lease_until) < hosts.database_time(db)
    return run.host == db.host


def close(db: Records, run: Run, outcome: Outcome, ended_at: float) -> None:
    db.execute(
        """UPDATE ingestion_runs SET status = :status, exit_code = :exit_code, error = :error,
               items_discovered = :items_discovered, items_failed = :items_failed,
               records_loaded = :records_loaded, output = :output, warning = :warning,
               cpu_seconds = :cpu_seconds, peak_memory_bytes = :peak_memory_bytes,
               found_dead = :found_dead, finished_at = :finished_at
           WHERE id = :id""",
        outcome._asdict() | {"finished_at": to_utc_text(ended_at), "id": run.id},
    )
    db.touched.add(run.source)


def forget_output_of_last_success(db: Records, name: str) -> None:
    db.execute(
        """UPDATE ingestion_runs SET output = NULL WHERE id =
           (SELECT max(id) FROM ingestion_runs WHERE source = ? AND status = 'success')""",
        [name],
    )


def mark_retried(db: Records, name: str, run_id: int) -> None:
    db.execute("UPDATE ingestion_runs SET retried = 1 WHERE source = ? AND id = ?", [name, run_id])


def set_error(db: Records, run: Run, error: str) -> None:
    db.execute("UPDATE ingestion_runs SET error = ? WHERE id = ?", [error, run.id])
    db.touched.add(run.source)


def earlier_attempts(db: Records, run: Run) -> EarlierAttempts:
    query = """SELECT coalesce(records_kept, 0), coalesce(records_loaded, 0) FROM ingestion_runs
               WHERE source = ? AND id < ? AND mode = 'incremental' ORDER BY id DESC LIMIT ?"""
    rows = db.execute(query, [run.source, run.id, run.attempt - 1]).fetchall()
    each = parse_rows(EarlierAttempts, rows)
    return EarlierAttempts(sum(e.kept for e in each), max((e.most for e in each), default=0))


def count_running_in_pool(db: Records, pool: str) -> int:
    """A run keeps the slot that it took, and takes one in any pool that its source has joined."""
    query = """SELECT count(*) FROM ingestion_runs AS run
               LEFT JOIN ingestion_sources AS s ON name = source
               WHERE status = 'running' AND ? IN (run.pool, s.pool)"""
    return int(db.value(query, pool))


def running(db: Records, name: str) -> list[Run]:
    return _select(db, "source = ? AND status = 'running' ORDER BY id", name)


def all_running(db: Records) -> list[Run]:
    return _select(db, "status = 'running'")


def sources_running(db: Records) -> set[str]:
    """Those with a run whose runner is alive. It reads every version of the schema."""
    if db.host:
        return {run.source for run in all_running(db) if not has_ended(db, run)}
    rows = db.execute("SELECT source, process FROM ingestion_runs WHERE status = 'running'")
    return {name for name, process in rows if not db.scope.manager.has_ended(process)}


def sources_running_here(db: Records) -> set[str]:
    if not db.host:
        return sources_running(db)
    return {run.source for run in all_running(db) if is_here(db, run) and not has_ended(db, run)}


def count_by_host(db: Records, since: float) -> dict[str, int]:
    query = "SELECT host, count(*) FROM ingestion_runs WHERE started_at >= ? GROUP BY host"
    return dict(db.execute(query, [to_utc_text(since)]).fetchall())


def recent(db: Records, name: str, count: int) -> list[Run]:
    """The source's last runs, newest first."""
    return _select(db, "source = ? ORDER BY id DESC LIMIT ?", name, count)


def outcomes_after(db: Records, name: str, run_id: int) -> list[Run]:
    """The last hundred later runs whose outcomes count for the source's health, oldest first."""
    condition = """source = ? AND id > ? AND status != 'running' AND window_start IS NULL
                   AND retried = 0 ORDER BY id DESC LIMIT 100"""
    return _select(db, condition, name, run_id)[::-1]


def last_id(db: Records, name: str) -> int:
    return int(db.value("SELECT coalesce(max(id), 0) FROM ingestion_runs WHERE source = ?", name))


def by_id(db: Records, name: str, run_id: int) -> Run | None:
    return _newest(db, "source = ? AND id = ?", name, run_id) if 0 < run_id <= _MAX_ID else None


def without_output(db: Records, ids: set[int]) -> dict[int, Run]:
    query = f"SELECT {_WITHOUT_OUTPUT} FROM ingestion_runs WHERE id IN ({','.join('?' * len(ids))})"
    return {run.id: run for run in parse_rows(Run, db.execute(query, list(ids)))} if ids else {}


def of_instance(db: Records, name: str, instance: str, after_id: int) -> Run | None:
    return _newest(db, "source = ? AND id > ? AND instance = ?", name, after_id, instance)


def last_good_incremental(db: Records, name: str) -> Run | None:
    """The source's last success. Its start reaches the job, so it is never other than a time."""
    run = _newest(db, "source = ? AND status = 'success' AND mode = 'incremental'", name)
    return run and run._replace(started_at=to_utc_text(clamp_time(stored_time(run.started_at))))


def _newest(db: Records, condition: str, *values: object) -> Run | None:
    found = _select(db, f"{condition} ORDER BY id DESC LIMIT 1", *values)
    return found[0] if found else None


def _select(db: Records, condition: str, *values: object) -> list[Run]:
    query = f"SELECT {_COLUMNS} FROM ingestion_runs WHERE {condition}"
    return parse_rows(Run, db.execute(query, values))
