"""install, uninstall, schema and import-crontab."""

import os
import stat
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Optional

import typer

from josh_units.cli import options, terminal
from josh_units.errors import BadInput, JoshUnitsError
from josh_units.host import clock
from josh_units.text.wording import counted, some_of

if TYPE_CHECKING:
    from josh_units.commands.edit import ConfigChange
    from josh_units.host.scope import Scope
    from josh_units.importer.importer import Importer
    from josh_units.install.install import Result
    from josh_units.install.plan import Plan


def install(
    dry_run: bool = typer.Option(False, "--dry-run", help="Show the plan and a diff; do nothing."),
    refresh: bool = typer.Option(
        False, "--refresh", help="Write the units anew from what is installed, as an upgrade does."
    ),
    no_start: bool = typer.Option(
        False, "--no-start", help="With --refresh: start and restart no unit."
    ),
    start_empty: bool = typer.Option(
        False, "--start-empty", help="If the database is lost, go on with an empty one."
    ),
    config: Optional[Path] = options.CONFIG,
    root: Optional[Path] = options.ROOT,
    as_json: bool = options.JSON,
) -> None:
    """Make the timers match the configuration.

    \b
    Example:
      josh-units install --dry-run
    """
    from josh_units.host import settings
    from josh_units.install import install as installer
    from josh_units.install import upgrade
    from josh_units.install.apply import write_paths_for_purge

    scope = options.scope_of(root)
    if refresh and dry_run:
        raise BadInput(
            "--refresh has no --dry-run", "`josh-units doctor` shows what is out of date."
        )
    if refresh and start_empty:
        raise BadInput("--refresh has no --start-empty", "Leave --refresh out.")
    if no_start and not refresh:
        raise BadInput("--no-start needs --refresh", "`josh-units pause --all` holds every source.")
    if refresh:
        # An upgrade needs them even if there is nothing to refresh, or if that is refused below.
        with suppress(JoshUnitsError, OSError):
            write_paths_for_purge(scope, settings.read_host(scope))
    if refresh and not settings.source_names(scope):
        return _report(as_json, "Nothing is installed.", changed=upgrade.migrate_history(scope))
    with terminal.progress() as progress:
        if refresh:
            result = installer.refresh(scope, progress, may_start=not no_start)
        else:
            result = installer.install(
                scope, config, progress, dry_run=dry_run, start_empty=start_empty
            )
    return report_install(scope, result, as_json, dry_run=dry_run)


def begin_change(scope: "Scope", verb: str, config: Path | None, yes: bool) -> "ConfigChange":
    """Begin a change of the configuration, which asks before it takes pending edits along."""
    from josh_units.commands.edit import ConfigChange

    def confirm(pending: str) -> None:
        if yes:
            terminal.warn(f"this also installs {pending}")
        elif not sys.stdin.isatty():
            hint = "`josh-units install --dry-run` shows them. Add --yes to take them along."
            raise BadInput(f"this would also install {pending}", hint)
        else:
            typer.confirm(f"\nThis would also install {pending}. Go on?", abort=True, err=True)

    scope.require_rights(verb)
    return ConfigChange(scope, config, confirm)


def report_install(
    scope: "Scope",
    result: "Result | None",
    as_json: bool,
    *,
    dry_run: bool = False,
    gone: Sequence[str] = (),
) -> None:
    """Print what an install did. Without a result no source is left, and `gone` names the last."""
    from josh_units.alerts.readiness import destinations, usable

    if result is None:
        text = "No source is left, so no unit is either. The history stays."
        return _report(as_json, text, changed=True, removed=gone)
    for warning in result.warnings:
        terminal.warn(warning)
    plan = result.plan
    diff = list(plan.diff()) if dry_run else []
    channels = usable(scope, plan.config.alerts, destinations(scope, plan.config))
    notes = [f"Alerts go to: {some_of(channels)}" if channels else "Alerts go nowhere."]
    notes += scope.caveats
    lines = [*_plan_in_words(plan, scope.root, dry_run), *notes]
    return _report(
        as_json,
        "\n".join([*lines, *([""] if diff else []), *diff]),
        changed=plan.changed,
        added=plan.added,
        updated=plan.updated,
        removed=plan.removed,
        **({"renamed": plan.renames} if plan.renames else {}),
        warnings=result.warnings,
        alerts=channels,
        **({"changes": plan.changes, "diff": "\n".join(diff)} if dry_run else {}),
    )


def uninstall(
    yes: bool = typer.Option(False, "--yes", "-y", help="Do not ask."),
    keep_settings: bool = typer.Option(
        False, "--keep-settings", help="Let `install --refresh` bring the units back."
    ),
    no_stop: bool = typer.Option(False, "--no-stop", help="Stop no timer, and no web server."),
    root: Optional[Path] = options.ROOT,
    as_json: bool = options.JSON,
) -> None:
    """Remove every unit, and keep the history.

    \b
    Example:
      josh-units uninstall --yes
    """
    from josh_units.install import uninstall as uninstaller

    scope = options.scope_of(root)
    if (names := uninstaller.installed_names(scope)) and not yes:
        question = f"Remove the units of {counted(len(names), 'source')}"
        if not sys.stdin.isatty():
            raise BadInput("there is no terminal to ask on", f"{question} with --yes.")
        typer.confirm(f"{question}?", abort=True, err=True)
    with terminal.progress() as progress:
        progress("Removing units")
        changed, removed = uninstaller.uninstall(
            scope, keep_settings=keep_settings, may_stop=not no_stop
        )
    text = f"Removed {counted(len(removed), 'source')}. The history stays."
    _report(as_json, text if changed else "Nothing is installed.", changed=changed, removed=removed)


def schema() -> None:
    """Print the configuration's JSON Schema, for editors.

    \b
    Example:
      josh-units schema > josh-units.schema.json
    """
    from josh_units.config.keys import json_schema

    terminal.print_json(json_schema())


def _report(as_json: bool, text: str, **facts: object) -> None:
    if as_json:
        terminal.print_json({"changed": False, "added": [], "updated": [], "removed": [], **facts})
    else:
        print(text)


def _plan_in_words(plan: "Plan", root: str, dry_run: bool) -> list[str]:
    timers = sum(entry.calendar is not None for entry in plan.sources.values())
    counts = f"{counted(len(plan.sources), 'source')}, {counted(timers, 'timer')}"
    counts += f" under {root}" if root else ""
    if not plan.changed:
        return [f"No changes: {counts}, all up to date."]
    renewed = [] if plan.existing.host is None else plan.repairs
    renames = {new: old for new, old in plan.renames.items() if old in plan.existing.sources}
    changes = (
        ("Would rename", "Renamed", [f"{old} to {new}" for new, old in renames.items()]),
        ("Would add", "Added", [name for name in plan.added if name not in renames]),
        ("Would update", "Updated", plan.updated),
        ("Would remove", "Removed", sorted(set(plan.removed) - set(renames.values()))),
        ("Would renew", "Renewed", renewed),
    )
    most = len(plan.sources) + len(plan.removed) if dry_run else 20
    lines = [
        f"{would if dry_run else did}: {some_of(names, max(most, 20))}"
        for would, did, names in changes
        if names
    ]
    if dry_run:
        words = [f"{name}: {'; '.join(changes)}" for name, changes in plan.changes.items()]
        return [
            f"Dry run of {counts}: nothing was changed.",
            *lines,
            *([""] if words else []),
            *words,
        ]
    is_armed = plan.arms and plan.existing.armed is not None
    return [*lines, f"Installed {counts}{' armed' if is_armed else ''}."]


def import_crontab(
    files: list[str] = typer.Argument(..., metavar="FILE...", show_default=False),
    system: bool = typer.Option(
        False, "--system", help="Each line names its user, as in /etc/crontab and cron.d."
    ),
    user: Optional[str] = typer.Option(
        None, metavar="NAME", help="The lines name no user, and the jobs are NAME's."
    ),
    then_install: bool = typer.Option(
        False, "--install", help="Write it to conf.d and install it, in place of printing it."
    ),
    yes: bool = options.WITH_PENDING,
    config: Optional[Path] = options.CONFIG,
    root: Optional[Path] = options.ROOT,
    as_json: bool = options.JSON,
) -> None:
    """Print a configuration that does what crontabs do.

    FILE is a crontab or an anacrontab, a folder of them, or - for standard input. What will
    differ from cron is reported on stderr. Without --install, nothing on the host is changed.

    \b
    Example:
      crontab -l | sudo josh-units import-crontab --install -
    """
    from dataclasses import asdict

    from josh_units.config import kinds
    from josh_units.importer.importer import Importer
    from josh_units.importer.inputs import read_files, this_machine

    if user is not None:
        if system:
            raise BadInput("--system and --user contradict each other", "Keep one.")
        options.read_option("--user", lambda name: kinds.USER.read(name, Path()), user)
    scope = options.scope_of(root)
    change = begin_change(scope, "import-crontab --install", config, yes) if then_install else None
    importer = Importer(this_machine(scope.root), clock.now(), system, user)
    text = importer.configuration(read_files(files))
    if change:
        return _install_import(scope, change, importer, text, as_json)
    _keep_output_private()
    if as_json:
        return terminal.print_json(
            {
                "config": text,
                "sources": list(map(asdict, importer.sources)),
                "notes": list(map(asdict, importer.notes)),
            }
        )
    sys.stdout.buffer.write(text.encode())  # TOML is UTF-8, whatever the locale
    for note in importer.notes:
        terminal.inform(f"{note}.")
    paused = sum(source.mode == "paused" for source in importer.sources)
    return terminal.inform(f"{counted(len(importer.sources), 'job')} imported, {paused:,} paused.")


def _install_import(
    scope: "Scope", change: "ConfigChange", importer: "Importer", text: str, as_json: bool
) -> None:
    for note in importer.notes:
        if note.kind != "remove":
            terminal.inform(f"{note}.")
    draft = change.crontab_import([job.source for job in importer.sources], text)
    with terminal.progress() as progress:
        result = change.write_and_install(draft, None, progress)
    report_install(scope, result, as_json)
    terminal.inform(f"The jobs are in {draft.file}. One step is left, or they will run twice:")
    for step in importer.removals():
        terminal.inform(f"  {step}")
    if left_out := [
        f"{note.file}, line {note.line}" for note in importer.notes if note.is_left_out
    ]:
        raise JoshUnitsError(
            f"the import left out {counted(len(left_out), 'line')}: {some_of(left_out)}",
            "The rest is installed. Keep what was left out in cron until you have mended it.",
        )


def _keep_output_private() -> None:
    """Close a file that stdout was redirected to. Only its owner could read the crontab."""
    with suppress(OSError):
        found = os.fstat(sys.stdout.fileno())
        if stat.S_ISREG(found.st_mode):
            os.fchmod(sys.stdout.fileno(), stat.S_IMODE(found.st_mode) & 0o700)
