#!/usr/bin/env python3
"""A command source: any program that exits 0. It loads a CSV file into SQLite."""

import csv
import sqlite3
from contextlib import closing
from pathlib import Path


def main() -> None:
    with (Path(__file__).parent / "data/legislators.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    # A job starts in a folder of its own, which it may write.
    with closing(sqlite3.connect("legislators.db")) as db, db:
        db.execute(
            "CREATE TABLE IF NOT EXISTS legislators (name PRIMARY KEY, state, chamber, year)"
        )
        db.executemany("REPLACE INTO legislators VALUES (:name, :state, :chamber, :year)", rows)
    print(f"Loaded {len(rows)} legislators")


if __name__ == "__main__":
    main()
