"""backup, restore and hosts."""

from pathlib import Path
from typing import Optional

import typer

from josh_units.cli import options, terminal
from josh_units.text.wording import counted, printable, some_of

_FILE = typer.Argument(..., metavar="FILE", show_default=False)


def backup(
    file: Path = _FILE,
    root: Optional[Path] = options.ROOT,
    as_json: bool = options.JSON,
) -> None:
    """Write the records to one private file, while jobs run.

    \b
    Example:
      josh-units backup /var/backups/josh-units.backup
    """
    from josh_units.commands.backup import back_up

    with terminal.progress() as progress:
        progress("Copying the records")
        done = back_up(options.scope_of(root), file := file.absolute())
    if done.set_aside:
        terminal.warn(
            "the records do not go on from the backup that was there, "
            f"so that one is kept as {done.set_aside}"
        )
    if as_json:
        terminal.print_json({"file": str(file), "runs": done.runs, "set_aside": done.set_aside})
    else:
        print(f"Wrote {file}, with {counted(done.runs, 'run')}.")


def restore(
    file: Path = _FILE,
    config: Optional[Path] = options.CONFIG,
    root: Optional[Path] = options.ROOT,
    as_json: bool = options.JSON,
) -> None:
    """Bring a backup back, and set aside what it replaces.

    \b
    Example:
      josh-units restore /var/backups/josh-units.backup
    """
    from josh_units.commands import backup

    scope = options.scope_of(root)
    with terminal.progress() as progress:
        progress("Checking and restoring the backup")
        done = backup.restore(scope, file, config)
    commands = [asked.command for asked in done.halted_ranges]
    if as_json:
        facts = {"made_at": done.made_at, "runs": done.runs, "set_aside": done.set_aside}
        dropped = [start._asdict() for start in done.dropped]
        labels = {"tokens_restored": done.tokens_restored, "tokens_left_out": done.tokens_left_out}
        return terminal.print_json(facts | {"dropped": dropped, "ranges": commands} | labels)
    print(f"Restored {counted(done.runs, 'run')}, from the backup of {printable(done.made_at)}.")
    if done.set_aside:
        print(f"What it has replaced is in {done.set_aside}.")
    if names := printable(", ".join(done.tokens_restored)):
        print(f"These tokens are valid again, even if they were revoked since: {names}.")
    if names := printable(", ".join(done.tokens_left_out)):
        print(f"This host keeps its own tokens, so these of the backup are left out: {names}.")
    if starts := [printable(f"{source} ({cause})") for source, cause in done.dropped]:
        print(f"These starts may have been made since, and so are dropped: {some_of(starts, 20)}.")
    steps = [
        f"A range is halted for the same reason. `{printable(command)}` goes on with it."
        for command in commands
    ]
    for step in steps + ([] if done.is_installed else ["Now run `josh-units install`."]):
        print(scope.as_typed(scope.with_sudo(step)))
    return None


def hosts(
    retire: Optional[str] = typer.Option(
        None, metavar="NAME", help="Take a host that is gone for good out of the cluster."
    ),
    root: Optional[Path] = options.ROOT,
    as_json: bool = options.JSON,
) -> None:
    """List the cluster's hosts, or retire one.

    \b
    Example:
      josh-units hosts
    """
    from dataclasses import asdict

    from josh_units.commands import hosts
    from josh_units.text.times import rough_duration

    scope = options.scope_of(root)
    if retire is not None:
        gone = hosts.retire(scope, retire)
        if as_json:
            return terminal.print_json({"retired": retire, "removed": gone})
        removed = f" Removed {some_of(gone)}, which only it had; the history stays." * bool(gone)
        return print(f"Retired {retire}.{removed}")
    found = hosts.overview(scope)
    if as_json:
        return terminal.print_json([asdict(host) for host in found])
    rows = [
        [
            host.host,
            host.state,
            f"{rough_duration(host.silent_seconds)} ago",
            host.version,
            str(host.sources),
            str(host.runs_last_day),
            "; ".join(filter(None, [some_of(host.running), host.note])),
        ]
        for host in found
    ]
    head = ["HOST", "STATE", "SEEN", "VERSION", "SOURCES", "RUNS IN 24H", "RUNNING"]
    return terminal.print_table(head, [list(map(printable, row)) for row in rows])
