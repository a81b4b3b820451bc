"""What the tests of health share."""

import time

from josh_units.text.times import to_utc_text

MINUTE, HOUR, DAY = 60, 3600, 86400


def ago(seconds):
    return to_utc_text(time.time() - seconds)


def add_run(site, source, status="success", age=HOUR, **columns):
    times = {"started_at": ago(age), "finished_at": None if status == "running" else ago(age - 1)}
    row = {"source": source, "status": status, **times, **columns}
    marks = ", ".join("?" * len(row))
    site.sql(f"INSERT INTO ingestion_runs ({', '.join(row)}) VALUES ({marks})", *row.values())


def add_skip(site, source, reason, age):
    columns = "source, reason, scheduled_for, last_scheduled_for"
    site.sql(
        f"INSERT INTO ingestion_skips ({columns}) VALUES (?, ?, ?3, ?3)", source, reason, ago(age)
    )


def change(site, source, **columns):
    assignments = ", ".join(f"{column} = ?" for column in columns)
    site.sql(
        f"UPDATE ingestion_sources SET {assignments} WHERE name = ?", *columns.values(), source
    )
