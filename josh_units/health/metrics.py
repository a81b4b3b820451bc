"""Health as Prometheus text. Times are Unix times: an age would stand still in a stale file."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import TypeGuard

from josh_units.health.freshness import held_up
from josh_units.health.reasons import has_no_new_data
from josh_units.health.snapshot import Snapshot
from josh_units.model.health import STATES, Health
from josh_units.model.source import MODES
from josh_units.text.times import stored_time

Sample = tuple[dict[str, str], float]

_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})


@dataclass(frozen=True)
class Metric:
    """One gauge, with a sample for each set of labels."""

    name: str
    help: str
    samples: list[Sample]


def metrics(snapshot: Snapshot) -> list[Metric]:
    """List all metrics. A user's have the label `user`, since node_exporter joins all files."""
    scope = {"user": snapshot.user} if snapshot.user else {}
    return [
        replace(metric, samples=[(labels | scope, value) for labels, value in metric.samples])
        for metric in _gauges(snapshot)
    ]


def _gauges(snapshot: Snapshot) -> list[Metric]:
    rows = sorted(snapshot.rows)

    def each(name: str, meaning: str, value: Callable[[Health], float | None]) -> Metric:
        values = ((row.source, value(row)) for row in rows)
        samples = [({"source": source}, v) for source, v in values if _is_number(v)]
        return Metric(f"josh_units_{name}", meaning, samples)

    def one_of(label: str, choices: tuple[str, ...], chosen: Callable[[Health], str]) -> Metric:
        samples: list[Sample] = [
            ({"source": row.source, label: choice}, chosen(row) == choice)
            for row in rows
            for choice in choices
        ]
        return Metric(f"josh_units_source_{label}", f"1 for the {label} that it is in.", samples)

    return [
        Metric(
            "josh_units_observed_timestamp_seconds", "When this was read.", [({}, snapshot.now)]
        ),
        one_of("state", STATES, lambda row: row.state),
        one_of("mode", MODES, lambda row: row.schedule_mode),
        each("source_healthy", "0 if it needs attention.", lambda r: not r.needs_attention),
        each("consecutive_failures", "Failed runs since the last success.", lambda r: r.failures),
        each(
            "last_run_timestamp_seconds", "When its last run began.", lambda r: _time(r.last_run_at)
        ),
        each(
            "last_success_timestamp_seconds",
            "When its last successful run ended.",
            lambda row: _time(row.last_success_at),
        ),
        each(
            "last_run_duration_seconds",
            "How long its last finished run took.",
            lambda row: row.last_duration_seconds,
        ),
        each(
            "last_records_loaded",
            "The records that its last incremental run loaded.",
            lambda row: row.last_records_loaded,
        ),
        each(
            "last_run_written_bytes",
            "What its last incremental run wrote.",
            lambda row: row.last_bytes_written,
        ),
        each("source_warning", "1 if it has a warning of any kind.", lambda r: bool(r.warning)),
        each("source_unusual", "1 if its run is far from the usual.", lambda r: bool(r.unusual)),
        each("source_no_new_data", "1 if it was last skipped for that.", has_no_new_data),
        each("sources_held_up", "How many its failure blocks.", lambda r: len(held_up(r))),
        each("last_run_cpu_seconds", "The CPU time of its last run.", lambda r: r.last_cpu_seconds),
        each(
            "last_run_peak_memory_bytes",
            "The most memory that its last run held.",
            lambda row: row.last_peak_memory_bytes,
        ),
        each(
            "unhealthy_since_timestamp_seconds", "Since when.", lambda r: _time(r.unhealthy_since)
        ),
        each("attempt", "The attempt that runs or waits, after the first.", lambda r: r.attempt),
        each("retry_timestamp_seconds", "When it is tried again.", lambda r: _time(r.retry_at)),
        each("place_in_line", "Its place in the line for its pool.", lambda r: r.place_in_line),
        each(
            "blackout_end_timestamp_seconds",
            "When the blackout that it is in ends.",
            lambda row: _time(row.blackout_until),
        ),
        each("mute_end_timestamp_seconds", "When its mute ends.", lambda r: _time(r.muted_until)),
        each("planned_timestamp_seconds", "Its next planned run.", lambda r: _time(r.planned_at)),
        each(
            "held_back_since_timestamp_seconds",
            "Since when its only_if has said no.",
            lambda row: _time(row.held_back_since),
        ),
        each("source_queued", "1 if a start waits in the queue.", lambda r: bool(r.queued_cause)),
        each("next_fire_timestamp_seconds", "Its next tick.", snapshot.next_fire),
        each(
            "deadline_timestamp_seconds",
            "When it turns late unless a run begins.",
            lambda row: _time(row.deadline_at),
        ),
        each("ready_by_timestamp_seconds", "Its next deadline.", lambda r: _time(r.ready_by_at)),
        each(
            "ready_by_at_risk",
            "1 if that deadline is out of reach.",
            lambda row: bool(row.at_risk) if row.ready_by_at else None,
        ),
        each(
            "ready_by_missed_timestamp_seconds",
            "The latest deadline that it missed.",
            lambda row: _time(row.missed_at),
        ),
        each("ready_by_judged", "Its past deadlines, up to 90.", lambda r: r.deadlines_judged),
        each("ready_by_met", "How many of those it met.", lambda r: r.deadlines_met),
        *(_cluster_gauges(snapshot) if snapshot.cluster.hosts else ()),
    ]


def _cluster_gauges(snapshot: Snapshot) -> Iterator[Metric]:
    last_host = {row.source: row.last_host for row in snapshot.rows}
    declared: list[Sample] = [
        ({"source": name, "host": host}, host == last_host[name])
        for name in sorted(last_host)
        for host in snapshot.cluster.hosts.get(name, ())
    ]
    yield Metric("josh_units_source_host", "1 for the host that ran it last.", declared)
    names = sorted({host for hosts in snapshot.cluster.hosts.values() for host in hosts})
    alive: list[Sample] = [
        ({"host": name}, name not in snapshot.cluster.silent_hosts) for name in names
    ]
    yield Metric("josh_units_host_alive", "0 if it gives no sign of life.", alive)


def exposition(snapshot: Snapshot) -> str:
    """Return all metrics in Prometheus's text format."""
    return "".join(line + "\n" for metric in metrics(snapshot) for line in _lines(metric))


def _lines(metric: Metric) -> Iterator[str]:
    yield f"# HELP {metric.name} {metric.help}"
    yield f"# TYPE {metric.name} gauge"
    for labels, value in metric.samples:
        inside = ",".join(f'{name}="{text.translate(_ESCAPES)}"' for name, text in labels.items())
        number = f"{value:.3f}".removesuffix(".000")
        yield f"{metric.name}{{{inside}}} {number}" if inside else f"{metric.name} {number}"


def _is_number(value: object) -> TypeGuard[float]:
    """Whether the value is a number. SQL by hand can put text in any column."""
    return isinstance(value, int | float)


def _time(stored: str | None) -> float | None:
    return stored_time(stored) or None
