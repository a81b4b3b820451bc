"""A class source. It imports nothing of josh-units, and picks up only what is new."""

from __future__ import annotations

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from email import message_from_string
from pathlib import Path
from typing import Any

FOLDER = Path(os.environ.get("REPORTS_FOLDER", Path(__file__).parent / "data/reports"))
DATABASE = os.environ.get("REPORTS_DATABASE", "reports.db")

Section = tuple[str, int, str, str]


class CrsReports:
    def discover(self, context: Any) -> Iterator[Path]:
        # The state is kept only if the run succeeds, so a document that fails is tried again.
        seen = context.state.setdefault("modified", {})
        for file in sorted(FOLDER.glob("*.txt")):
            modified = file.stat().st_mtime_ns
            if context.mode == "backfill" or seen.get(file.name) != modified:
                seen[file.name] = modified
                yield file

    def fetch(self, file: Path) -> str:
        return file.read_text(encoding="utf-8")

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
