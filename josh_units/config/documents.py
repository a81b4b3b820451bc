"""The configuration's files, read into tables of checked values that know where they stand."""

import os
import re
import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from josh_units.config import keys, templates, values
from josh_units.config.fingerprints import config_files
from josh_units.config.text_files import read_text
from josh_units.errors import BadInput
from josh_units.text.wording import did_you_mean, printable, quoted

_SOURCE_HEADING = re.compile(r'^\[source\.(?:[\w-]++|"[\w.-]++")\]', re.M)


@dataclass(frozen=True)
class Table:
    """The checked settings of one TOML table."""

    place: str  # for messages: the file, and the table in it
    settings: dict[str, Any]
    origins: dict[str, str] = field(default_factory=dict)  # of a discovered or generated source


@dataclass(frozen=True)
class Generated:
    """One of the sources of a template."""

    file: Path
    template: str  # the name in its heading
    item: str
    table: Table


@dataclass(frozen=True)
class Draft:
    """A new text for one file, to be checked before it is written."""

    file: Path
    text: str
    before: str | None = None  # None for a file that is not there yet


@dataclass
class Documents:
    """The tables of all configuration files, and the mistakes found in them."""

    tables: dict[str, dict[str, Any]] = field(
        default_factory=lambda: {name: {} for name in keys.TABLES}
    )
    sources: dict[str, Table] = field(default_factory=dict)
    generated: dict[str, Generated] = field(default_factory=dict)
    templates: list[str] = field(default_factory=list)  # the names in their headings
    pools: dict[str, Table] = field(default_factory=dict)
    discoveries: list[Table] = field(default_factory=list)
    mistakes: list[BadInput] = field(default_factory=list)
    is_complete: bool = True  # False if a file could not be read, so that names may be missing
    file_of: dict[str, Path] = field(default_factory=dict)
    unreadable: list[Path] = field(default_factory=list)
    _unread_sources: list[tuple[Path, str, object]] = field(default_factory=list)

    @property
    def source_names(self) -> list[str]:
        """The names that the files declare, by a table of their own or by a template."""
        return list(dict.fromkeys([*self.generated, *self.sources]))

    @property
    def source_tables(self) -> list[tuple[str, Table]]:
        """Each name with its table. A generated source may have a second, which changes it."""
        return [*((name, one.table) for name, one in self.generated.items()), *self.sources.items()]

    def read(self, texts: dict[Path, str | None]) -> "Documents":
        """Add the tables of these files, each from its text or else from the disk."""
        for file, text in texts.items():
            self._add_file(file, text)
        # Only now, since a table may change a source that a later file generates.
        for file, name, table in self._unread_sources:
            self._add_source(file, name, table)
        if len(self.source_names) > keys.MAX_SOURCES:
            raise too_many_sources(str(file))
        return self

    def _add_file(self, file: Path, text: str | None) -> None:
        try:
            document = _read_toml(file, read_text(file) if text is None else text)
        except BadInput as error:
            self.unreadable.append(file)
            self.mistakes.append(error)
            self.is_complete = False
            return
        for name, content in document.items():
            if name == "source":
                self._add_sources(file, content)
            elif name == "pool":
                self._add_pools(file, content)
            elif name == "discover":
                self._add_discoveries(file, content)
            elif name in keys.TABLES:
                self._add_table(file, name, content)
            else:
                self.mistakes.append(_unknown_table(name).within(str(file)))

    def _add_sources(self, file: Path, tables: object) -> None:
        if not isinstance(tables, dict):
            hint = "Head each one [source.NAME], in single brackets."
            self.mistakes.append(BadInput(f"{file}: sources need names", hint))
            return
        for name, table in tables.items():
            if templates.is_template(name, table):
                self._add_template(file, name, table)
            else:
                self._unread_sources.append((file, name, table))
        if len(self._unread_sources) > keys.MAX_SOURCES:
            raise too_many_sources(str(file))

    def _add_source(self, file: Path, name: str, table: object) -> None:
        place = f"{file}: source {printable(name[:70])}"
        try:
            values.source_name(name)
        except BadInput as error:
            self.mistakes.append(error.within(str(file)))
        if name in self.generated:
            table = templates.filled(table, self.generated[name].item)
        settings = keys.read_table(table, keys.SOURCE, file.parent, place, self.mistakes)
        if self._is_first(f"source {printable(name[:70])}", file) and isinstance(table, dict):
            self.sources[name] = Table(place, settings)

    def _add_template(self, file: Path, template: str, table: Any) -> None:
        what = f"source {printable(template[:70])}"
        place, mistakes = f"{file}: {what}", list[BadInput]()
        self.file_of.setdefault(what, file)
        self.templates.append(template)
        try:
            items = templates.items_by_name(template, table)
        except BadInput as error:
            self.mistakes.append(error.within(place))
            self.is_complete = False
            return
        if len(self.generated) + len(items) > keys.MAX_SOURCES:
            raise too_many_sources(f"{place}: for_each")
        for name, item in items.items():
            own = templates.table_for(name, item, table)
            settings = keys.read_table(own, keys.SOURCE, file.parent, place, mistakes)
            origins = dict.fromkeys(settings, "for_each")
            read = Table(f"{file}: source {name} (from {template})", settings, origins)
            first = self.generated.setdefault(name, Generated(file, template, item, read))
            if first.table is not read:
                problem = f"{place}: {name} is generated by {first.template} in {first.file} too"
                mistakes.append(BadInput(problem, "Take its item out of one for_each."))
        self.mistakes += {str(mistake): mistake for mistake in mistakes}.values()

    def _add_pools(self, file: Path, tables: object) -> None:
        if not isinstance(tables, dict) or not all(isinstance(t, dict) for t in tables.values()):
            hint = "Head each one [pool.NAME], and give a source pool = NAME in its own table."
            self.mistakes.append(BadInput(f"{file}: pools need names", hint))
            return
        for name, table in tables.items():
            what = f"pool {printable(name[:70])}"
            place = f"{file}: {what}"
            settings = keys.read_table(table, keys.POOL, file.parent, place, self.mistakes)
            if self._is_first(what, file):
                self.pools[name] = Table(place, settings)

    def _add_discoveries(self, file: Path, tables: object) -> None:
        for table in tables if isinstance(tables, list) else [tables]:
            place = f"{file}: [[discover]]"
            settings = keys.read_table(table, keys.DISCOVER, file.parent, place, self.mistakes)
            self.discoveries.append(Table(place, settings))

    def _add_table(self, file: Path, name: str, table: object) -> None:
        place = f"{file}: [{name}]"
        settings = keys.read_table(table, keys.TABLES[name], file.parent, place, self.mistakes)
        for key, value in settings.items():
            if self._is_first(f"[{name}] {key}", file):
                self.tables[name][key] = value

    def _is_first(self, what: str, file: Path) -> bool:
        first = self.file_of.setdefault(what, file)
        if first != file:
            message = f"{file}: {what} is declared twice, here and in {first}"
            self.mistakes.append(BadInput(message, "Keep one of them."))
        return first == file


def read_documents(main: Path, draft: Draft | None = None) -> Documents:
    """Read the main file and conf.d. A draft replaces the text of its file."""
    texts: dict[Path, str | None] = {}
    for file in config_files(main, draft.file if draft else None):
        if draft and draft.file == file:
            texts[file] = draft.text
        elif file == main or os.path.lexists(file):  # or `remove` has just deleted it
            texts[file] = None
    return Documents().read(texts)


def read_document(file: Path, text: str | None = None) -> Documents:
    """Read one file alone, or `text` in its place."""
    return Documents().read({file: text})


def too_many_sources(place: str) -> BadInput:
    """Return the error for more sources than a host may have."""
    message = f"{place}: there are more than {keys.MAX_SOURCES:,} sources"
    return BadInput(message, "That is the limit for one host.")


def _read_toml(file: Path, text: str) -> dict[str, Any]:
    # Parsing the largest file takes many seconds, and counting takes none.
    if len(_SOURCE_HEADING.findall(text)) > keys.MAX_SOURCES:
        raise too_many_sources(str(file))
    return parse_toml(file, text)


def _unknown_table(name: str) -> BadInput:
    if name in keys.SOURCE:
        return BadInput(
            f"{name} stands outside any table", "Put it under [source.NAME] or [defaults]."
        )
    hint = did_you_mean(
        name, ["source", "pool", "discover", *keys.TABLES], "A job goes in [source.NAME]."
    )
    return BadInput(f"unknown table {quoted(name)}", hint)


_CRONTAB_LINE = re.compile(
    r"^[ \t]*(@[a-z]+|[0-9*][^\s=]*([^\S\n]+[^\s=]+){4})[^\S\n]+[^\s=]", re.M
)
_MAX_DEPTH = 20
# tomllib's time and memory grow with the square of a key's parts.
_ENDLESS_KEY = re.compile(r"^[ \t\[]*+(?:[\w\"'-]++ *+\. *+){200}", re.M)


def parse_toml(path: Path, text: str) -> dict[str, Any]:
    """Parse a file's text. Raises `BadInput` with the line and the likely cause."""
    too_much = BadInput(f"{path}: a value is too deeply nested or too long", "Remove it.")
    if _ENDLESS_KEY.search(text):
        raise too_much
    try:
        document = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise _explained(path, text, str(error)) from None
    except (RecursionError, ValueError):
        raise too_much from None
    if not _is_within_limits(document, _MAX_DEPTH):
        raise too_much
    return document


def _is_within_limits(value: object, depth: int) -> bool:
    """Whether a value is shallow and small enough for Python to print in a message."""
    if isinstance(value, dict | list):
        items = value.values() if isinstance(value, dict) else value
        return depth > 0 and all(_is_within_limits(item, depth - 1) for item in items)
    return not isinstance(value, int) or value.bit_length() <= 1024


def _explained(path: Path, text: str, message: str) -> BadInput:
    place = re.search(r" \(at line (\d+), column \d+\)$", message)
    lines = text.rstrip("\n").split("\n")
    number = min(int(place[1]), len(lines)) if place else len(lines)
    line = lines[number - 1]
    cause, hint = message.partition(" (at ")[0], "The file must be TOML."
    if _CRONTAB_LINE.search(text[:65536]) and not re.search(r"^[ \t]*\[", text, re.M):
        cause = "this is a crontab, not TOML"
        hint = f"Convert it with `josh-units import-crontab {path}`."
    elif line.lstrip().startswith(("```", "~~~")):
        cause, hint = "a Markdown code fence", "Remove it, and the one that closes it."
    elif line.startswith(("<<<<<<<", "=======", ">>>>>>>")):
        cause, hint = "the mark of a merge conflict", "Finish the merge."
    elif "\ufeff" in line:
        cause, hint = "a byte-order mark, as where two files were joined", "Retype the line."
    elif re.search("[\u2018-\u201f]", line):
        cause, hint = "curly quotes", 'Type straight ones: ".'
    elif re.search("[\u00a0\u2007\u202f\u200b]", line):
        cause, hint = "a no-break space outside quotes", "Type a plain space."
    elif cause.startswith("Cannot declare"):
        cause, hint = f"{line.strip()[:80]} is declared twice", "Keep one, or rename the other."
    elif cause == "Invalid value":
        hint = "Put text and durations in double quotes; true and false are lower case."
    elif "\\" in cause:
        hint = "Double the backslash, or use 'single quotes'."
    return BadInput(f"{path}, line {number}: {cause}", hint)
