"""Storing a class's checkpoints and failed references while it runs.

`guest/progress.py` describes the lines that it sends. A reference is stored with a placeholder for
each secret in it, so a new key repairs the references that failed with an old one.
"""

import json
import math
import re
from collections.abc import Collection, Mapping
from contextlib import suppress

from josh_units.errors import JoshUnitsError
from josh_units.guest.masking import PINNED_PLACEHOLDER, Mask, placeholder, placeholders
from josh_units.guest.storable import MAX_REFERENCE_BYTES, MAX_STATE_BYTES
from josh_units.host import clock
from josh_units.model.run import Failure, Progress, Run
from josh_units.runner.journal import WARNING, Journal
from josh_units.store import Store

_JSON_STRING = r'"(?:[^"\\]|\\.)*"'
# JSON reads this as "$", so a reference's own "${NAME}" is stored unchanged but is not filled in.
_DOLLAR = "\\u0024"


class References:
    """Translates between a reference's JSON text as the job knows it and as it is stored."""

    def __init__(self, variables: Mapping[str, str], remembered: Collection[str]) -> None:
        self._to_stored = {"${": _DOLLAR + "{"}
        self._to_real = {_DOLLAR + "{": "${"}
        self._to_real |= {_in_json(placeholder(n)): _in_json(v) for n, v in variables.items()}
        for shown, text in placeholders(variables):
            self._to_stored.setdefault(_in_json(text), _in_json(shown))
            self._to_real[_in_json(shown)] = _in_json(text)
        self._rows: dict[str, str] = {}
        self.changed_variables: set[str] = set()  # without whose old values some cannot be tried
        for text in remembered:
            lost = [
                match[1]
                for match in re.finditer(PINNED_PLACEHOLDER, text)
                if match[0] not in self._to_real
            ]
            self.changed_variables.update(lost)
            if not lost:
                self._rows[_translated(text, self._to_real)] = text
        # The new text of each row that would be stored otherwise today, by its old text.
        texts = {old: self.stored(real) for real, old in self._rows.items()}
        self.outdated = {old: new for old, new in texts.items() if old != new}
        self.on_record = {self.outdated.get(text, text) for text in remembered}

    @property
    def remembered(self) -> list[str]:
        return list(self._rows)

    def stored(self, reference: str) -> str:
        """Return a reference's JSON text with placeholders for its secrets."""
        return _translated(reference, self._to_stored)


def _in_json(text: str) -> str:
    return json.dumps(text)[1:-1]


def _translated(text: str, table: dict[str, str]) -> str:
    """Replace within the strings of a JSON text, and never from the middle of an escape."""
    found = sorted((key for key in table if key in text), key=len, reverse=True)
    if not found:
        return text
    pattern = re.compile("|".join([*map(re.escape, found), r"\\u....|\\."]))
    return re.sub(
        _JSON_STRING,
        lambda string: (
            f'"{pattern.sub(lambda match: table.get(match[0], match[0]), string[0][1:-1])}"'
        ),
        text,
    )


_INTERVAL = 0.25  # all that comes within it shares one sync
_LOCK_TIMEOUT = 0.05  # nobody watches the job while a write waits for the database
_WARN_AFTER = 1
# The driver may add the largest `max_failed_items` to as many inherited ones, if it takes back.
_MOST_REFERENCES = 20_000
_LONGEST_ERROR = 1000


class Checkpoints:
    """Holds what the driver has sent until it is written, however long the database is locked.

    The application can send lines too, so the driver's limits are applied here again.
    """

    def __init__(
        self, run: Run, store: Store, journal: Journal, mask: Mask, references: References
    ) -> None:
        self._run, self._store, self._journal = run, store, journal
        self._clean, self._stored = mask.clean, references.stored
        self._state: bytes | None = None
        self._kept: int | None = None
        self._references: dict[str, Failure | None] = {}  # None for one to forget
        self._inherited = references.on_record
        self._added: set[str] = set()  # the others that are on record, or held
        self.refusal: str | None = None  # why the state has stopped where it is
        self._due = 0.0
        self._warn_at: float | None = None

    def take(self, line: bytes) -> None:
        """Hold one line of the driver's progress for the next write. Ignore a malformed one."""
        if not self._run.is_regular:
            return
        kind, _, body = line.partition(b" ")
        with suppress(RecursionError, TypeError, ValueError):
            if kind == b"state" and len(body) > MAX_STATE_BYTES:
                self.refusal = "it sent a state of more than 1 MiB; keep bulk data in a file"
            elif kind == b"state" and not self.refusal:
                self._state = body
            elif kind == b"kept":
                self._kept = abs(int(body[:16]))  # so that SQLite can add those of all attempts
            elif kind == b"failed":
                reference, error = json.loads(body)
                self._remember(self._as_stored(reference), str(error))
            elif kind == b"loaded" and self._is_known(text := self._as_stored(json.loads(body))):
                self._references[text] = None

    def flush(self) -> float:
        """Write what is held, if it is time. Return the monotonic time at which to call again."""
        if self._state is None and self._kept is None and not self._references:
            return math.inf
        if clock.monotonic() < self._due:
            return self._due
        self._due = clock.monotonic() + _INTERVAL
        try:
            with self._store.lock_timeout(_LOCK_TIMEOUT):
                self._store.save_checkpoint(self._run, self.held)
        except JoshUnitsError as error:
            self._warn_of_wait(error)
            return self._due
        self._added -= {text for text, failure in self._references.items() if failure is None}
        self._state, self._kept, self._references, self._warn_at = None, None, {}, None
        return math.inf

    @property
    def held(self) -> Progress:
        """What is not yet written."""
        state = self._state.decode() if self._state and _is_object(self._state) else None
        return Progress(state, self._kept, tuple(self._references.items()))

    def _as_stored(self, reference: str) -> str:
        """Raises TypeError or ValueError unless it is a JSON text that the driver could send."""
        if len(reference) > MAX_REFERENCE_BYTES:
            raise ValueError("the reference is too long")
        json.loads(reference)
        return self._stored(reference.encode(errors="replace").decode())

    def _is_known(self, text: str) -> bool:
        return text in self._inherited or text in self._added

    def _remember(self, text: str, error: str) -> None:
        if not self._is_known(text):
            if len(self._inherited) + len(self._added) >= _MOST_REFERENCES:
                self.refusal = (
                    f"it has more than {_MOST_REFERENCES:,} failed references; "
                    f"see `josh-units state {self._run.source}`"
                )
                return
            self._added.add(text)
        self._references[text] = Failure(self._clean(error)[:_LONGEST_ERROR], clock.now())

    def _warn_of_wait(self, error: JoshUnitsError) -> None:
        self._warn_at = self._warn_at or clock.monotonic() + _WARN_AFTER
        if clock.monotonic() >= self._warn_at:
            self._journal.log(f"Keeping the checkpoint until it can be written: {error}", WARNING)
            self._warn_at = math.inf


def _is_object(data: bytes) -> bool:
    try:
        return isinstance(json.loads(data.decode()), dict)
    except (RecursionError, ValueError):
        return False
