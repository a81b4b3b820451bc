"""A class source. It imports nothing of josh-units, and picks up only what is new."""

from __future__ import annotations

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from datetime import datetime, timezone
from email import message_from_string
from pathlib import Path
from typing import Any

FOLDER = Path(os.environ.get("REPORTS_FOLDER", Path(__file__).parent / "data/reports"))
DATABASE = os.environ.get("REPORTS_DATABASE", "reports.db")

Section = tuple[str, int, str, str]


def modified_at(file: Path) -> str:
    """Return the time in the form of a window's bounds, in which times compare as text."""
    moment = datetime.fromtimestamp(file.stat().st_mtime, timezone.utc)  # noqa: UP017
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


class CrsReports:
    def discover(self, context: Any) -> Iterator[str]:
        # A reference is a name, since a Path is not JSON and could not be remembered if it failed.
        files = {file.name: modified_at(file) for file in sorted(FOLDER.glob("*.txt"))}
        if context.mode == "backfill":
            start, end = context.window_start, context.window_end
            yield from (name for name, at in files.items() if not start or start <= at < end)
            return
        seen = context.state.setdefault("modified", {})
        for name, at in files.items():
            if seen.get(name) != at:
                yield name
                # By now the document is loaded, or has failed and is remembered.
                seen[name] = at
                context.checkpoint()

    def fetch(self, name: str) -> str:
        return (FOLDER / name).read_text(encoding="utf-8")

    def parse(self, raw: str) -> Iterator[Section]:
        document = message_from_string(raw)
        if not document["Number"]:
            raise ValueError("the document has no Number")
        for position, text in enumerate(str(document.get_payload()).split("\n\n"), 1):
            yield document["Number"], position, document["Title"], " ".join(text.split())

    def load(self, sections: list[Section]) -> None:
        number, _, title, _ = sections[0]
        with closing(sqlite3.connect(DATABASE)) as db, db:
            db.execute("CREATE TABLE IF NOT EXISTS sections (number, position, title, text)")
            db.execute("DELETE FROM sections WHERE number = ?", [number])
            db.executemany("INSERT INTO sections VALUES (?, ?, ?, ?)", sections)
        print(f"{number}: {title}")
