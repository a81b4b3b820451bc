"""What a soak leaves in its folder: the jobs' ledger, its own events, and the database."""

import json
import math
import sqlite3
from collections import defaultdict
from contextlib import closing
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from tests.soak import plan

LEDGER, EVENTS, DATABASE = "ledger", "events.jsonl", "state.db"
VERDICTS = "SELECT source, due_at, ready_at, at_fault FROM ingestion_deadlines"


class Event(NamedTuple):
    kind: str
    began: float
    ended: float
    source: str | None = None  # None if it bears on all
    found: object = None


@dataclass
class Job:
    """One execution, as the job tells it. It was surely alive from `began` to `last_seen`."""

    source: str
    run_id: int
    tick: float | None
    attempt: int
    triggered_by: str
    pid: int
    began: float
    last_seen: float
    outcome: str | None = None  # None if it was killed
    files: dict[str, bool] = field(default_factory=dict)  # whether each that it got was whole


class Run(NamedTuple):
    id: int
    source: str
    cause: str
    attempt: int
    status: str
    tick: float | None
    began: float
    ended: float


class Skip(NamedTuple):
    source: str
    reason: str
    detail: str | None
    count: int
    first: float
    last: float


class Verdict(NamedTuple):
    """A row of the deadlines. One that is neither met nor missed has not been judged."""

    source: str
    due: float
    is_met: bool
    is_missed: bool

    @classmethod
    def of_row(cls, source, due_at, ready_at, at_fault):
        due, ready = seconds_of(due_at), seconds_of(ready_at) or math.inf
        return cls(source, due, ready <= due, bool(at_fault))


@dataclass
class Evidence:
    sources: dict
    events: list[Event]
    jobs: list[Job]
    runs: list[Run]
    skips: list[Skip]
    waiting: list[tuple[str, str]]  # each source that still waits, and for what
    verdicts: list[Verdict]

    def __post_init__(self):
        self.jobs_of, self.runs_of = _by_source(self.jobs), _by_source(self.runs)

    @property
    def is_of_cluster(self):
        return self.events[0].found == "cluster"

    def all_of(self, kind):
        return [event for event in self.events if event.kind == kind]

    def successes_of(self, name):
        """Each job that says it succeeded and is on record so, with its run."""
        runs = {run.id: run for run in self.runs_of[name] if run.status == "success"}
        jobs = (job for job in self.jobs_of[name] if job.outcome == "success")
        return [(job, runs[job.run_id]) for job in jobs if job.run_id in runs]

    def during(self, kinds, source, first, last):
        """The events of these kinds that bore on the source at some time from first to last."""
        return [
            event
            for event in self.events
            if event.kind in kinds
            and event.source in (None, source)
            and event.began <= last
            and event.ended >= first
        ]


def read_evidence(folder):
    events = [Event(*json.loads(line)) for line in (folder / EVENTS).read_text().splitlines()]
    with closing(sqlite3.connect(f"file:{folder / DATABASE}?mode=rw", uri=True)) as db:
        query = """SELECT id, source, cause, attempt, status, scheduled_for, started_at, finished_at
                   FROM ingestion_runs ORDER BY id"""
        runs = [
            Run(*row, seconds_of(tick), seconds_of(began), seconds_of(ended) or math.inf)
            for *row, tick, began, ended in db.execute(query)
        ]
        query = """SELECT source, reason, detail, count, scheduled_for, last_scheduled_for
                   FROM ingestion_skips ORDER BY id"""
        skips = [Skip(*row, seconds_of(a), seconds_of(b)) for *row, a, b in db.execute(query)]
        waiting = db.execute("SELECT source, cause FROM ingestion_queue").fetchall()
        verdicts = [Verdict.of_row(*row) for row in db.execute(VERDICTS)]
    jobs = sorted(read_ledger(folder / LEDGER), key=lambda job: job.began)
    return Evidence(plan.sources(events[0].found), events, jobs, runs, skips, waiting, verdicts)


def read_ledger(path):
    jobs, latest = [], {}
    for line in path.read_text().split("\n")[:-1]:  # the last may be half written
        word, time, source, run_id, tick, attempt, triggered_by, pid, *file = line.split()
        if word == "start":
            about = (source, int(run_id), seconds_of(tick.strip("-")), int(attempt), triggered_by)
            jobs.append(Job(*about, int(pid), float(time), float(time)))
            latest[run_id, pid] = jobs[-1]
        job = latest[run_id, pid]
        job.last_seen = float(time)
        if word in ("success", "failed"):
            job.outcome = word
        if word == "given":
            job.files[file[0]] = file[1] == "whole"
    return jobs


def seconds_of(text):
    return datetime.fromisoformat(text).timestamp() if text else None


def _by_source(items):
    grouped = defaultdict(list)
    for item in items:
        grouped[item.source].append(item)
    return grouped
