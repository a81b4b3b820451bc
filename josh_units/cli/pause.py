"""pause, resume, mute, unmute, accept and state, which change what becomes of later runs."""

import json
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Optional

import typer

from josh_units.cli import options, terminal
from josh_units.errors import BadInput
from josh_units.host import clock
from josh_units.host.manager import Service
from josh_units.text.times import YEAR, duration_text, to_utc_text
from josh_units.text.wording import counted, printable, quoted, some_of

if TYPE_CHECKING:
    from josh_units.host.scope import Scope
    from josh_units.model.source import Installed
    from josh_units.store import FailedItem

_STATE_HINT = """Give a JSON object of up to 1 MiB, like '{"page": 120}'."""


def pause(
    names: Optional[list[str]] = options.NAMES,
    every_source: bool = typer.Option(False, "--all", help="Every source that is not yet paused."),
    length: Optional[str] = typer.Option(
        None, "--for", metavar="DURATION", help="Resume by itself after this long."
    ),
    reason: Optional[str] = typer.Option(None, metavar="TEXT", help="Shown by status."),
    root: Optional[Path] = options.ROOT,
    as_json: bool = options.JSON,
) -> None:
    """Skip a source's ticks until it is resumed.

    A run in progress goes on. The pause holds through installs and upgrades.

    \b
    Example:
      josh-units pause crs-reports --for 2h --reason 'upstream maintenance'
    """
    from josh_units.commands import requests
    from josh_units.config.values import limit, text
    from josh_units.host.accounts import caller

    scope = options.scope_of(root)
    seconds = None if length is None else options.read_option("--for", limit, length)
    reason = reason and options.read_option("--reason", text, reason)
    until = clock.now() + seconds if seconds else None
    paused = requests.pause(scope, _chosen(names, every_source), caller(), reason, until)
    scope.manager.wake(Service.HEALTH_PASS)
    # The database keeps a time to the millisecond.
    longer = {s: end for s, end in paused.items() if until and (end is None or end > until + 1)}
    for source, end in longer.items():
        stays = f"until {to_utc_text(end)}" if end else "with no end"
        terminal.warn(f"{source.name} stays paused {stays}; only `resume` shortens a pause")
    for source in paused:
        if seconds and source.max_pause and seconds > source.max_pause:
            most = duration_text(source.max_pause)
            terminal.warn(f"{source.name} turns unhealthy after its max_pause of {most}")
    done = [source.name for source in paused]
    if longer:
        until = None if None in paused.values() else max(filter(None, paused.values()))
    if as_json:
        terminal.print_json({"paused": done, "until": until and to_utc_text(until)})
    elif done and seconds and not longer:
        print(f"Paused {some_of(done)} for {duration_text(seconds)}.")
    else:
        print(f"Paused {some_of(done)}." if done else "Every source is paused already.")


def resume(
    names: Optional[list[str]] = options.NAMES,
    every_source: bool = typer.Option(False, "--all", help="Every paused source."),
    root: Optional[Path] = options.ROOT,
    as_json: bool = options.JSON,
) -> None:
    """End a pause. Skipped ticks are not replayed.

    \b
    Example:
      josh-units resume crs-reports
    """
    from josh_units.commands import requests

    scope = options.scope_of(root)
    resumed = requests.resume(scope, _chosen(names, every_source))
    scope.manager.wake(Service.HEALTH_PASS)
    if as_json:
        terminal.print_json({"resumed": resumed})
    else:
        print(f"Resumed {some_of(resumed)}." if resumed else "Nothing was paused.")


def mute(
    names: Optional[list[str]] = options.NAMES,
    every_source: bool = typer.Option(False, "--all", help="Every source."),
    length: str = typer.Option("1d", "--for", metavar="DURATION", help="How long; a year at most."),
    root: Optional[Path] = options.ROOT,
    as_json: bool = options.JSON,
) -> None:
    """Send no alerts of a source for a while.

    It keeps running. What is still broken when the mute ends is told then.

    \b
    Example:
      josh-units mute crs-reports --for 2d
    """
    from josh_units.commands import requests
    from josh_units.config.values import limit
    from josh_units.host.accounts import caller

    scope, seconds = options.scope_of(root), options.read_option("--for", limit, length)
    if seconds is None or seconds > YEAR:
        raise BadInput("--for: a mute always ends", 'Give up to a year, like "2d".')
    until = clock.now() + seconds
    muted = requests.mute(scope, _chosen(names, every_source), caller(), until)
    scope.manager.wake(Service.HEALTH_PASS)
    if as_json:
        terminal.print_json({"muted": muted, "until": to_utc_text(until)})
    else:
        print(f"Muted {some_of(muted)} for {duration_text(seconds)}.")


def unmute(
    names: Optional[list[str]] = options.NAMES,
    every_source: bool = typer.Option(False, "--all", help="Every muted source."),
    root: Optional[Path] = options.ROOT,
    as_json: bool = options.JSON,
) -> None:
    """End a mute, and tell what is still broken.

    \b
    Example:
      josh-units unmute crs-reports
    """
    from josh_units.commands import requests

    scope = options.scope_of(root)
    unmuted = requests.unmute(scope, _chosen(names, every_source))
    scope.manager.wake(Service.HEALTH_PASS)
    if as_json:
        terminal.print_json({"unmuted": unmuted})
    else:
        print(f"Unmuted {some_of(unmuted)}." if unmuted else "Nothing was muted.")


def accept(
    name: str = options.NAME, root: Optional[Path] = options.ROOT, as_json: bool = options.JSON
) -> None:
    """Take a source's last run as the new usual.

    That ends its warning. A run that failed only for being unusual becomes a success, and the
    sources after it run.

    \b
    Example:
      josh-units accept crs-reports
    """
    from josh_units.commands import foreground
    from josh_units.commands.follow import Output
    from josh_units.store import Store, lookup

    scope = options.scope_of(root)
    lookup.source(scope, name)
    with Store(scope) as store:
        run = store.accept(name)
    had_failed = run.status != "success"
    if as_json:
        terminal.print_json(
            {"source": name, "run_id": run.id, "unusual": run.unusual, "had_failed": had_failed}
        )
    else:
        lines = [f"Accepted run {run.id} as the new usual of {name}."]
        if run.unusual:
            now_good = " It now counts as a success." if had_failed else ""
            lines.append(f"It {printable(run.unusual)}.{now_good}")
        print("\n".join(lines), flush=True)
    if had_failed:
        output = Output(job=2 if as_json else 1)
        foreground.dispatch_in_foreground(scope, output, foreground.is_unattended)


def _chosen(names: list[str] | None, every_source: bool) -> list[str] | None:
    """Return the names, or None for `--all`. Exactly one of the two must be given."""
    if bool(names) == every_source:
        raise BadInput("it is not clear which sources are meant", "Name them, or give --all.")
    return list(names) if names else None


def state(
    name: str = options.NAME,
    new_state: Optional[str] = typer.Option(
        None, "--set", metavar="JSON", help="Replace the state. With -, read it from stdin."
    ),
    reset: bool = typer.Option(False, "--reset", help="Drop the state and all failed references."),
    forget: Optional[list[str]] = typer.Option(
        None, "--forget", metavar="REF", help="Stop trying this reference. May be repeated."
    ),
    root: Optional[Path] = options.ROOT,
    as_json: bool = options.JSON,
) -> None:
    """Show or change a class's state and its failed references.

    A change takes the source's lock, and exits 75 if a run holds it.

    \b
    Example:
      josh-units state crs-reports --set '{"page": 120}'
    """
    from josh_units.store import Store, lookup

    scope = options.scope_of(root)
    installed = lookup.source(scope, name)
    lookup.refuse_watched(scope, installed.source, "state")
    if installed.source.command:
        raise BadInput(f"{name} runs a command, which has no state", "Name a source with a class.")
    if reset and (new_state is not None or forget):
        raise BadInput("--reset leaves nothing to set or forget", "Give it alone.")
    if new_state is not None:
        new_state = options.read_option("--set", _read_state, new_state)
    if new_state or reset or forget:
        _change(scope, lookup.source_here(scope, name), new_state, reset, forget or [])
    with Store(scope) as store:
        text, items = store.read_checkpoint(name)
    if not isinstance(_parsed(text), dict):
        terminal.warn("the stored state is not a JSON object; mend it with --set or --reset")
    limit = installed.source.max_failed_items
    if as_json:
        failed = [item._asdict() | {"reference": _parsed(item.reference)} for item in items]
        terminal.print_json(
            {"source": name, "state": _parsed(text), "failed": failed, "max_failed_items": limit}
        )
    else:
        _print(text, list(items), limit)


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
    scope: "Scope", installed: "Installed", new_state: str | None, reset: bool, forget: list[str]
) -> None:
    """Make every change or none, and print what was dropped, so that a slip can be undone."""
    from josh_units.commands.requests import edit_progress
    from josh_units.model.run import Progress
    from josh_units.store import Checkpoint

    name, state = installed.source.name, new_state or ("{}" if reset else None)
    messages: list[str] = []

    def change(before: Checkpoint) -> Progress:
        known = [item.reference for item in before.failed]
        dropped = known if reset else [_reference(name, word, known) for word in forget]
        messages.extend([f"The state was: {before.state}"] if state else [])
        messages.extend(f"Forgot {reference}" for reference in dropped)
        return Progress(state, references=tuple((reference, None) for reference in dropped))

    edit_progress(scope, name, change)
    for line in messages:
        terminal.inform(printable(line))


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
