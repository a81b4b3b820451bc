"""state."""

import json
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Optional

import typer

from josh_units.cli import options, terminal
from josh_units.errors import BadInput
from josh_units.text.wording import counted, printable, quoted

if TYPE_CHECKING:
    from josh_units.store.progress import FailedItem
    from josh_units.store.settings import Installed
    from josh_units.system.layout import Layout

_STATE_HINT = """Give a JSON object of up to 1 MiB, like '{"page": 120}'."""


def state(
    name: str = options.NAME,
    new_state: Optional[str] = typer.Option(
        None, "--set", metavar="JSON", help="Replace the state. With -, read it from stdin."
    ),
    reset: bool = typer.Option(False, "--reset", help="Drop the state and all failed references."),
    forget: Optional[list[str]] = typer.Option(
        None, "--forget", metavar="REF", help="Stop trying this reference. May be repeated."
    ),
    config: Optional[Path] = options.UNUSED_CONFIG,
    root: Optional[Path] = options.ROOT,
    as_json: bool = options.JSON,
) -> None:
    """Show or change a class's state and its failed references.

    A change takes the source's lock, and exits 75 if a run holds it.

    \b
    Example:
      josh-units state crs-reports --set '{"page": 120}'
    """
    from josh_units.store import progress, settings
    from josh_units.store.connection import open_database

    layout = options.layout_of(root)
    installed = settings.read_source(layout, name)
    if installed.source.command:
        raise BadInput(f"{name} runs a command, which has no state", "Name a source with a class.")
    if reset and (new_state is not None or forget):
        raise BadInput("--reset leaves nothing to set or forget", "Give it alone.")
    if new_state is not None:
        new_state = options.read_option("--set", _read_state, new_state)
    if new_state or reset or forget:
        _change(layout, installed, new_state, reset, forget or [])
    with open_database(layout, installed.database) as db, db:
        db.execute("BEGIN")  # so that both are of the same checkpoint
        text, items = progress.read_state(db, name), progress.failed_items(db, name)
    if not isinstance(_parsed(text), dict):
        terminal.warn("the stored state is not a JSON object; mend it with --set or --reset")
    limit = installed.source.max_failed_items
    if as_json:
        failed = [item._asdict() | {"reference": _parsed(item.reference)} for item in items]
        terminal.print_json(
            {"source": name, "state": _parsed(text), "failed": failed, "max_failed_items": limit}
        )
    else:
        _print(text, items, limit)


def _read_state(text: str) -> str:
    from josh_units.guest.storable import state_text

    try:
        value = json.loads(sys.stdin.read() if text == "-" else text)
        if isinstance(value, dict):
            return state_text(value)
    except (RecursionError, ValueError) as error:
        raise BadInput(f"it cannot be the state: {error}", _STATE_HINT) from None
    raise BadInput("it is not a JSON object", _STATE_HINT)


def _change(
    layout: "Layout", installed: "Installed", new_state: str | None, reset: bool, forget: list[str]
) -> None:
    """Make every change or none, and tell what was dropped, so that a slip can be undone."""
    from josh_units.starts.idle import while_idle
    from josh_units.store import progress

    name = installed.source.name
    with while_idle(layout, installed) as db:
        before = progress.read_state(db, name)
        known = [item.reference for item in progress.failed_items(db, name)]
        dropped = known if reset else [_reference(name, word, known) for word in forget]
        for reference in dropped:
            progress.forget(db, name, reference)
        if reset or new_state:
            progress.write_state(db, name, new_state or "{}")
    if reset or new_state:
        terminal.tell(f"The state was: {printable(before)}")
    for reference in dropped:
        terminal.tell(f"Forgot {printable(reference)}")


def _reference(name: str, word: str, known: list[str]) -> str:
    """Find the reference that is meant, by its JSON, or for a string by its bare text."""
    from josh_units.guest.storable import reference_text

    readings = [word]
    with suppress(RecursionError, ValueError):
        readings.append(reference_text(json.loads(word)))
    for text in (*readings, json.dumps(word)):
        if text in known:
            return text
    hint = f"`josh-units state {name}` lists those that are."
    raise BadInput(f"--forget: {quoted(word)} is not remembered", hint)


def _parsed(text: str) -> Any:
    """Return the value, or the text itself if SQL has left something there that is not JSON."""
    try:
        return json.loads(text)
    except ValueError:
        return text


def _print(text: str, items: list["FailedItem"], limit: int) -> None:
    terminal.print_json(_parsed(text))
    if items or limit:
        print(f"\n{counted(len(items), 'failed reference')}; max_failed_items is {limit}.")
    for item in items:
        print(f"\n{printable(item.reference)}\n  {printable(item.error)}")
        tries = counted(item.attempts, "attempt")
        print(f"  {tries} since {item.first_failed_at}, the last in run {item.run_id}")
