"""`add`, `edit` and `remove`: check a draft of one file, and only then write and install it."""

import os
import re
import shutil
from codecs import BOM_UTF8
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from josh_units.config import authoring, values
from josh_units.config.documents import Draft, read_document, read_documents
from josh_units.config.loader import as_installed, config_file, differences, load
from josh_units.config.text_files import read_text
from josh_units.errors import BadInput, JoshUnitsError
from josh_units.host import callers_shell, files, settings
from josh_units.host.accounts import caller, is_root, user_of
from josh_units.host.programs import DEFAULT_PATH
from josh_units.host.scope import Scope
from josh_units.install import checks, cluster, install, secret_files, token_scopes
from josh_units.install.apply import Progress
from josh_units.install.install import Result
from josh_units.install.uninstall import uninstall
from josh_units.model.paths import ACCOUNT, CONFIG_LOCK
from josh_units.text.wording import quoted, some_of

_COMMENTS = {
    "command": "It runs as it would from the shell in which it was added.",
    "writable": "The sandbox lets it write these paths too, beside the folder above.",
}


class ConfigChange:
    """A change to the configuration that is in use.

    `confirm` is called with whatever else the change would install, and raises to prevent that.
    """

    def __init__(self, scope: Scope, named: Path | None, confirm: Callable[[str], None]) -> None:
        checks.check_requirements(scope)
        self._scope, self._confirm = scope, confirm
        self.main = Path(os.path.abspath(config_file(scope, named, prefer_installed=True)))

    def file_of(self, name: str) -> Path:
        """Return the file that declares the source."""
        documents = read_documents(self.main)
        if file := documents.file_of.get(f"source {name}"):
            return file
        if name in documents.generated:
            return documents.generated[name].file
        if documents.unreadable == [self.main] and not os.path.lexists(self.main):
            raise BadInput(f"there is no source {quoted(name)}", self._scope.how_to_begin())
        if not documents.is_complete:  # it may be in the file that could not be read
            raise documents.mistakes[0]
        if documents.discoveries and name in settings.source_names(self._scope):
            hint = "Change the application's registry, or hold it with `josh-units pause`."
            raise BadInput(f"{name} is discovered, and stands in no file", hint)
        raise settings.unknown_source(name, documents.source_names)

    def file_to_edit(self, name: str | None) -> Path:
        """Return the source's file or the main one, or an unreadable one that may hide it."""
        documents = read_documents(self.main)
        broken = [file for file in documents.unreadable if os.path.lexists(file)]
        if broken and f"source {name}" not in documents.file_of and name not in documents.generated:
            return broken[0]
        return self.file_of(name) if name else self.main

    def new_file(self, stem: str, text: str) -> Draft:
        """Draft a file in conf.d, which must not exist."""
        file = self.main.parent / "conf.d" / f"{stem}.toml"
        if os.path.lexists(file):
            raise BadInput(f"{file} exists", "Change it with `josh-units edit`, or move it away.")
        return Draft(file, text)

    def addition(self, name: str, table: dict[str, Any]) -> Draft:
        """Draft the file of a new source."""
        is_known = values.source_name(name) in read_documents(self.main).source_names
        if is_known or name in settings.source_names(self._scope):
            hint = f"Change it with `josh-units edit {name}`, or pick another name."
            raise BadInput(f"there is a source {name} already", hint)
        return self.new_file(name, authoring.source_table(name, table, _COMMENTS))

    def crontab_import(self, names: Sequence[str], text: str) -> Draft:
        """Draft the file for the sources that were imported from a crontab."""
        if not names:
            raise BadInput("there is no job to import", "Check what you have named.")
        known = set(read_documents(self.main).source_names)
        if twice := [name for name in names if name in known]:
            hint = "Take their lines out of the crontab, and import what is left."
            raise BadInput(f"these are imported already: {some_of(twice)}", hint)
        stems = ("crontab", *(f"crontab-{number}" for number in range(2, len(known) + 3)))
        folder = self.main.parent / "conf.d"
        stem = next(
            (stem for stem in stems if not os.path.lexists(folder / f"{stem}.toml")), "crontab"
        )
        return self.new_file(stem, text)

    def _removal(self, name: str) -> Draft:
        file, documents = self.file_of(name), read_documents(self.main)
        if generated := documents.generated.get(name):
            raise BadInput(
                f"{name} is generated by {generated.template}",
                f"Take {generated.item} out of its for_each in {generated.file}, "
                "or hold it with `josh-units pause`.",
            )
        before = read_text(file)
        draft = Draft(file, authoring.without_source(before, name), before)
        gone, documents = set(documents.source_names), read_documents(self.main, draft)
        gone -= set(documents.source_names)  # more than one, if a template is removed
        if followers := [
            other
            for other, table in documents.source_tables
            for key in ("after", "depends_on")
            if isinstance(names := table.settings.get(key), tuple) and gone & set(names)
        ]:
            raise BadInput(
                f"{name} is named in the after or depends_on of {some_of(followers)}",
                f"Take it out there first, with `josh-units edit {followers[0]}`.",
            )
        if documents.discoveries and name in load(self._scope, self.main, draft=draft).sources:
            hint = "Change the application's registry, or hold it with `josh-units pause`."
            raise BadInput(f"{name} is discovered, and its table only adds to that", hint)
        return draft

    def check(self, draft: Draft, progress: Progress) -> Result | None:
        """Return what an install would do with the draft, or None if that leaves no source."""
        config = load(self._scope, self.main, import_classes=True, draft=draft)
        return install.preview(self._scope, self.main, config, progress) if config.sources else None

    def remove(self, name: str, progress: Progress) -> Result | None:
        """Take a source out of its file, as that is once it is our turn, and install that."""
        self.file_of(name)  # a wrong name is refused without a wait
        with self._lock(progress):
            return self._apply(self._removal(name), name, progress)

    def write_and_install(
        self, draft: Draft, name: str | None, progress: Progress
    ) -> Result | None:
        """Write and install a draft. `name` is the source whose own pending edit is no surprise."""
        with self._lock(progress):
            return self._apply(draft, name, progress)

    def _lock(self, progress: Progress) -> AbstractContextManager[bool]:
        """Make changes take turns. The install lock would hold up health passes while we ask."""
        self._scope.manager.enable_linger()
        self._scope.manager.require_running()
        lock = self._scope.at(CONFIG_LOCK)
        return files.exclusive(lock, lambda: progress("Waiting for another change"))

    def _apply(self, draft: Draft, name: str | None, progress: Progress) -> Result | None:
        scope = self._scope
        _require_unchanged(draft)
        preview = self.check(draft, progress)
        if side_effects := self._side_effects(draft, name, preview):
            self._confirm(", and ".join(side_effects))
        _require_unchanged(draft)
        declared = _names_in(draft.file, draft.before or "") | set(settings.source_names(scope))
        self._write(draft)
        if preview is None:
            uninstall(scope)
            token_scopes.drop_sources(scope, declared)
            return None
        # A token may still name one of the draft's new sources, from before an `uninstall`.
        warnings = token_scopes.drop_sources(scope, _names_in(draft.file, draft.text) - declared)
        try:
            result = install.install(scope, self.main, progress, dry_run=False)
        except JoshUnitsError as error:
            hint = f"{draft.file} is written; `josh-units install` completes the change."
            raise JoshUnitsError(str(error).rstrip("."), hint) from None
        is_new_here = draft.before is None and secret_files.is_ours(scope, draft.file)
        if is_new_here and not secret_files.holds_secret(draft.file):
            scope.share_with_operators(draft.file)
        return Result(result.plan, (*warnings, *result.warnings))

    def _side_effects(self, draft: Draft, name: str | None, preview: Result | None) -> list[str]:
        """Describe what the install would put into force beside the draft."""
        found = []
        if pending := [other for other in self._pending(draft, name) if other != name]:
            found.append(f"earlier changes that are not installed yet, to {some_of(pending)}")
        if preview and (overridden := cluster.overridden_sources(self._scope, preview.plan)):
            found.append(
                f"this host's settings for {some_of(overridden)} in the whole cluster, "
                "in place of those that another host has installed"
            )
        return found

    def _pending(self, draft: Draft, name: str | None) -> list[str]:
        """Name what differs between the files and what is installed, apart from the draft."""
        try:
            wanted = load(self._scope, self.main)
        except BadInput:  # there is no file yet, or the draft mends it
            wanted = load(self._scope, self.main, draft=draft)
        sources = settings.read_sources(self._scope, skip_damaged=True)
        found = (
            differences(as_installed(self._scope, sources), wanted) if sources else wanted.sources
        )
        # What a new file holds is no surprise, nor what stands in the editor at the first install.
        if draft.before is None or not (sources or name):
            own = f"{draft.file}: "
            return [key for key in found if not wanted.places.get(key, "").startswith(own)]
        return list(found)

    def _write(self, draft: Draft) -> None:
        if draft.before is None and not secret_files.is_ours(self._scope, draft.file):
            _create_in_checkout(draft)
        elif draft.before is None:
            files.ensure_folder(draft.file.parent)
            files.write_atomically(draft.file, draft.text, 0o600)
        elif not draft.text.strip() and draft.file != self.main:
            draft.file.unlink()
        elif draft.text != draft.before:
            files.replace_text(draft.file.resolve(), draft.text)  # it may be a link into a checkout


def _create_in_checkout(draft: Draft) -> None:
    """Write a new file into a folder that is not ours, for whoever works in that folder.

    That is the caller of sudo if they may write it, and otherwise its owner. Either can already
    choose what root installs, so neither gains by it.
    """
    folder = draft.file.parent
    nearest = next(one for one in draft.file.parents if one.is_dir())
    found, person = nearest.stat(), callers_shell.sudo_caller()
    owner, group = (found.st_uid, found.st_gid) if is_root() else (-1, -1)
    with callers_shell.as_caller():
        if person and os.access(nearest, os.W_OK, effective_ids=True):
            owner = person.uid
    if nearest != folder:
        files.make_folder(folder, found.st_mode & 0o2775, owner, group)
    is_private = secret_files.holds_secret(draft.file, draft.text)
    mode = 0o600 if is_private else found.st_mode & 0o644
    files.write_all_atomically(folder, {draft.file.name: draft.text}, mode, group, owner)


def _names_in(file: Path, text: str) -> set[str]:
    return set(read_document(file, text).source_names)


def _require_unchanged(draft: Draft) -> None:
    if (read_text(draft.file) if os.path.lexists(draft.file) else None) != draft.before:
        raise BadInput(f"{draft.file} has been changed meanwhile", "Try again.")


def job_of_caller(
    words: Sequence[str], user: str | None, stated_path: str | None, scope: Scope
) -> dict[str, Any]:
    """Return the keys that make a command run as it would from the caller's shell.

    Another user's job does not get the caller's PATH, whose folders the caller's jobs may write.
    """
    is_own, user = scope.user and not user, user or caller()
    search_path = stated_path or (callers_shell.search_path() if user == caller() else DEFAULT_PATH)
    table: dict[str, Any] = {"command": _command(words, search_path)} if words else {}
    table |= ({} if is_own else {"user": user}) | {"working_directory": os.getcwd()}
    home = user_of(user).pw_dir if scope.has_accounts or user == caller() else ""
    # The home of our own account holds the records, and each of its jobs has a folder anyway.
    if os.path.isdir(home) and home != "/" and user != ACCOUNT and not is_own:
        table["writable"] = [home]
    return table | ({} if search_path == DEFAULT_PATH else {"environment": {"PATH": search_path}})


def _command(words: Sequence[str], search_path: str) -> str | list[str]:
    program, *arguments = words
    with callers_shell.as_caller():
        is_here = os.path.lexists(program)
        if is_here and "/" in program:
            found: str | None = os.path.join(os.getcwd(), program.removeprefix("./"))
        else:
            found = shutil.which(program, path=search_path)
        if found:
            return [*_interpreter(found), found, *arguments]
    if not arguments and set(program) & set(" \n|;&<>$"):
        return program  # a script, in quotes
    if program.startswith("~"):
        return list(words)  # the home is that of the job's user
    if re.match(r"\w+=", program):
        hint = f"Give it as --set environment.{program.partition('=')[0]}=VALUE."
        raise BadInput("the command begins with a variable", hint)
    if "/" in program:
        raise BadInput(f"{quoted(program)} does not exist", "Check the path.")
    hint = f"Write {quoted(f'./{program}')} for the one here." if is_here else "Give its path."
    raise BadInput(f"the program {quoted(program)} is not in {search_path}", hint)


def _interpreter(program: str) -> list[str]:
    """Return bash for text with no #! line, which the kernel refuses and a shell runs itself."""
    if not (os.path.isfile(program) and os.access(program, os.R_OK | os.X_OK, effective_ids=True)):
        return []
    with open(program, "rb") as file:
        line = file.readline(256)
    if b"\0" in line or line.startswith(b"\x7fELF"):
        return []
    if line.startswith(BOM_UTF8) or line.endswith(b"\r\n"):
        raise BadInput(
            f"{quoted(program)} cannot run with a byte-order mark or CRLF line ends",
            "Save it as plain UTF-8 with LF, as dos2unix does.",
        )
    return [] if line.startswith(b"#!") else ["/bin/bash"]
