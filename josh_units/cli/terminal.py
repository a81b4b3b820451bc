"""Printing: colour on a terminal, plain text in a pipe or with NO_COLOR, and `--output`."""

import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from itertools import chain, islice
from pathlib import Path

from josh_units.errors import BadInput
from josh_units.host import files
from josh_units.host.status_line import StatusLine

_ROWS_MEASURED = 10_000
_RED, _GREEN, _YELLOW, _CYAN, _DIM, _BOLD = "1;31", "32", "33", "36", "2", "1"
_COLOURS = {
    **dict.fromkeys(("misconfigured", "failed", "late", "timeout", "interrupted"), _RED),
    **dict.fromkeys(("blocked", "paused-too-long", "skipped"), _YELLOW),
    **dict.fromkeys(("ok", "success"), _GREEN),
    **dict.fromkeys(("paused", "new"), _DIM),
    **dict.fromkeys(("running", "retrying"), _CYAN),
}


def print_json(value: object) -> None:
    """Print a value as indented JSON."""
    print(json.dumps(value, indent=2))


def print_json_list(items: Iterable[object]) -> None:
    """Print what `print_json` would of the list, but one item at a time."""
    is_empty = True
    for item in items:
        sys.stdout.write("[" if is_empty else ",")
        sys.stdout.write(json.dumps([item], indent=2).removeprefix("[").removesuffix("\n]"))
        is_empty = False
    print("[]" if is_empty else "\n]")


def inform(text: str) -> None:
    """Print to stderr what is not the verb's result."""
    sys.stdout.flush()
    print(text, file=sys.stderr)


def warn(text: str) -> None:
    """Print a warning to stderr."""
    inform(f"warning: {text}")


def in_colour(text: str, state: str) -> str:
    """Return the text in the colour of that state, if colour is wanted."""
    return _styled(text, _COLOURS.get(state))


def print_table(head: Sequence[str], rows: Iterable[Sequence[str]], state_column: int = -1) -> None:
    """Print a table. Its last column is free text, on lines of its own where it does not fit.

    Further lines of it are notes, which a terminal gets cut to its width. A pipe gets all text
    unbroken. The first rows set the columns' widths, so that a table of any length streams.
    """
    import shutil
    import textwrap

    width, is_terminal = max(shutil.get_terminal_size().columns, 20), sys.stdout.isatty()
    rest = iter(rows)
    first = [head, *islice(rest, _ROWS_MEASURED)]
    sizes = [max(len(row[column]) for row in first) for column in range(len(head) - 1)]
    indent = sum(sizes) + 2 * len(sizes)
    for row in chain(first, rest):
        cells = [cell.ljust(size) for cell, size in zip(row, sizes, strict=False)]
        if state_column >= 0:
            cells[state_column] = in_colour(cells[state_column], row[state_column])
        text, *notes = row[-1].split("\n")
        fits = indent + len(text) <= width
        line = "  ".join([*cells, text if fits else ""]).rstrip()
        print(_styled(line, _BOLD) if row is head else line)
        if text and not fits and row is not head:
            print(textwrap.indent(textwrap.fill(text, width - 2) if is_terminal else text, "  "))
        for note in notes:
            is_cut = is_terminal and len(note) > width - 2
            print(f"  {note[: width - 5]}..." if is_cut else f"  {note}")


def print_fields(fields: Sequence[tuple[str, Sequence[str]]]) -> None:
    """Print each label with its lines beside it."""
    size = max(len(label) for label, _ in fields)
    for label, lines in fields:
        for index, line in enumerate(lines):
            print(_styled(("" if index else label).ljust(size), _BOLD), line, sep="  ")


def clock(iso: str) -> str:
    """Format an ISO time for people, with its weekday and its offset."""
    return datetime.fromisoformat(iso).strftime("%a %Y-%m-%d %H:%M %z")


@contextmanager
def progress() -> Iterator[Callable[[str], None]]:
    """Yield a function that shows the present step on a terminal's status line."""
    line = StatusLine()
    try:
        yield lambda step: line.show(f"{step}...")
    finally:
        line.clear()


def _styled(text: str, code: str | None) -> str:
    is_wanted = not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    return f"\033[{code}m{text}\033[0m" if code and is_wanted and sys.stdout.isatty() else text


def write_document(output: Path | None, text: str) -> None:
    """Write the text to the file of `--output`, or else to standard output."""
    if output is None or str(output) == "-":
        sys.stdout.buffer.write(text.encode(errors="replace"))  # UTF-8 whatever the locale
    elif output.is_dir():
        raise BadInput(f"--output: {output} is not a file", "Name one, or leave it out to print.")
    elif not output.parent.is_dir():
        raise BadInput(f"--output: there is no folder {output.parent}", "Create it first.")
    else:
        files.write_output(output, text)
