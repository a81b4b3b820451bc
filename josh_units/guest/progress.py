"""What a run has achieved: its checkpoints, and the failed references that are remembered.

Each change goes to the runner as soon as it counts, as one line:

    state {...}                   a checkpoint
    kept 120                      how many of the run's records a further attempt will not load
    failed ["REFERENCE", "..."]   a reference to remember, as JSON text, and its error
    loaded "REFERENCE"            one to forget

A failure is thus sent before any state that has moved past it, wherever the run is cut off.

A checkpoint counts once all that it may cover is done. That is at once if `discover` calls it
after a `yield`, and at the end of the reference if a later stage calls it. One that is ahead of its
references counts when the state moves on again, or when `discover` has ended. None counts while
the application has work going on in the background.
"""

from __future__ import annotations

import json
import os
import threading
from types import SimpleNamespace
from typing import Any, Callable, NamedTuple

from .storable import reference_text, state_text


class Context(SimpleNamespace):
    """What `discover` is given. Its `vars`, copies and pickles are plain data."""

    __slots__ = ("_progress",)
    _progress: Progress

    def checkpoint(self) -> None:
        """Save `state`, once the references that it covers have been dealt with."""
        self._progress.checkpoint(self.state)

    def __reduce__(self) -> tuple[Any, ...]:
        return SimpleNamespace, (), vars(self)


class _Checkpoint(NamedTuple):
    state: str
    references: int  # how many were done when it was made
    records: int  # and theirs alone, since the state may mean "go on from here"


class Progress:
    """Decides when checkpoints and failed references count, and sends them to the runner."""

    def __init__(
        self,
        inputs: dict[str, Any],
        send: Callable[[str], None],
        clean: Callable[[str], str],
        is_held: Callable[[], bool],
    ) -> None:
        self._inputs, self._send, self._clean, self._is_held = inputs, send, clean, is_held
        self._calendar = {
            key: os.environ[f"JOSH_{key.upper()}"] for key in ("timezone", "local_date")
        }
        self.is_kept = inputs["mode"] == "incremental" and not inputs.get("is_partial")
        self._limit: int = inputs["max_failed_items"] if self.is_kept else 0
        self.inherited: list[str] = inputs["failed_references"] if self.is_kept else []
        self.remembered = set(self.inherited)
        self.may_checkpoint = True
        self.blocked_by = ""  # the first failure that is not remembered
        self._lock = threading.RLock()  # any thread may checkpoint
        self._saved = self._first = _Checkpoint("{}", 0, 0)
        self._references = self._records = 0
        self._ahead: _Checkpoint | None = None
        self._in_reference: str | None = None
        self._ready: _Checkpoint | None = None
        self._to_forget: list[str] = []
        self._generator: Any = None
        self._line_of_yield = 0
        self._has_begun = self._is_in_reference = False
        self._moves_first = self._is_ahead = self._covers_all = False

    def new_context(self) -> Context:
        """Build the argument of `discover`. Raises ValueError if the stored state is no object."""
        inputs = self._inputs
        try:
            state = json.loads(inputs["state"])
        except ValueError:
            state = None
        if not isinstance(state, dict):
            raise ValueError(
                "the stored state is not a JSON object; "
                f"mend it with `josh-units state {inputs['name']} --set` or `--reset`"
            )
        keys = (
            "mode",
            "args",
            "run_id",
            "attempt",
            "last_success_at",
            "window_start",
            "window_end",
        )
        self._context = Context(**{key: inputs[key] for key in keys}, **self._calendar, state=state)
        self._context.files = inputs.get("files", [])  # which a runner of 0.3 does not send
        self._context._progress = self
        self._saved = self._first = _Checkpoint(json.dumps(state), 0, 0)
        return self._context

    def state_text(self) -> str:
        """Return the context's present state as JSON."""
        return state_text(self._context.state, self._clean)

    def checkpoint(self, state: Any) -> None:
        """Take a snapshot of the state, and send it once the references that it covers are done."""
        if not self.is_kept or self.blocked_by or not self.may_checkpoint:
            return
        try:
            made = _Checkpoint(state_text(state, self._clean), self._references, self._records)
        except (TypeError, ValueError) as error:
            raise ValueError(f"cannot save context.state: {error}") from None
        with self._lock:
            self._is_ahead = self._is_ahead or self._is_before_its_references(made.state)
            if self._is_ahead:
                self._hold(made)
            elif self._is_in_reference:
                self._in_reference = made.state
            else:
                self._ready = made
            self.release()

    def note_references(self, references: Any) -> None:
        """Note what the call of `discover` has returned. A generator has run none of its code."""
        self._generator = references
        self._is_ahead = self._covers_all = self._is_ahead or self._has_moved()

    def begin(self, reference: Any) -> tuple[str | None, str]:
        """Note that `discover` has yielded. Return the reference's text, or why it has none.

        The text is taken now, because `fetch` may change the reference.
        """
        if not self._has_begun:
            self._moves_first = self._has_moved()
        self._has_begun = self._is_in_reference = True
        self._line_of_yield = self._line_of_discover()
        if not self._limit and not self.inherited:
            return None, ""
        try:
            return reference_text(reference), ""
        except ValueError as error:
            return None, str(error)

    def end(self, records: int) -> None:
        """Note that the reference which `discover` last yielded has been dealt with."""
        with self._lock:
            self._references, self._records = self._references + 1, self._records + records
            if self._in_reference and not self.blocked_by:
                self._ready = _Checkpoint(self._in_reference, self._references, self._records)
            self._is_in_reference, self._in_reference = False, None
            self.release()

    def end_all(self, records_of_retries: int) -> None:
        """Note that all is dealt with. The records are of references that were not yielded."""
        with self._lock:
            if self._ahead and not self.blocked_by:
                self._ready = self._ahead
            self.release()
            if records_of_retries and not self._is_held():
                self._send(f"kept {self._saved.records + records_of_retries}")

    def release(self) -> None:
        """Send what has waited for the work in the background, if that is done."""
        with self._lock:
            if not (self._ready or self._to_forget) or self._is_held():
                return
            while self._to_forget:
                self._send(f"loaded {json.dumps(self._to_forget.pop())}")
            if self._ready and self._ready.state != self._saved.state:
                self._saved = self._ready
                self._send(f"state {self._saved.state}\nkept {self._saved.records}")

    def roll_back(self, error: str) -> None:
        """Undo the run's progress, since any of its references may not have arrived."""
        if not self.is_kept:
            return
        with self._lock:
            for text in self.inherited:
                if text not in self.remembered:
                    self._send(f"failed {json.dumps([text, error])}")
            self._send("kept 0")
            if self._saved is not self._first:
                self._send(f"state {self._first.state}")

    def note_loaded(self, text: str | None) -> None:
        """Forget a remembered reference, now that it has been loaded."""
        with self._lock:
            if text is not None and text in self.remembered:
                self.remembered.remove(text)
                self._to_forget.append(text)
                self.release()

    def note_failed(self, text: str | None, obstacle: str, failure: str, error: str) -> None:
        """Remember the reference, or else stop the state where it is."""
        has_room = len(self.remembered) < self._limit and not self.blocked_by
        if text is not None and (has_room or text in self.remembered):
            with self._lock:
                self.remembered.add(text)
                self._to_forget = [other for other in self._to_forget if other != text]
                self._send(f"failed {json.dumps([text, error])}")
        elif not self._limit:
            self.blocked_by = self.blocked_by or f"the first, {failure}"
        elif not self.blocked_by:
            why = obstacle or (
                f"max_failed_items is {self._limit}, and that is reached; "
                f"see `josh-units state {self._inputs['name']}`"
            )
            self.blocked_by = f"one cannot be remembered ({why}): {failure}"

    def _is_before_its_references(self, state: str) -> bool:
        if not self._has_begun:
            return state != self._saved.state
        line = self._line_of_discover()
        # On the line of its `yield`, discover is suspended or has passed the work to a helper.
        return self._moves_first if line == self._line_of_yield else line < self._line_of_yield

    def _hold(self, made: _Checkpoint) -> None:
        earlier = self._ahead
        if earlier and earlier.state == made.state:
            return
        if earlier and earlier.references < made.references and not self._covers_all:
            self._ready = earlier
        self._ahead = made

    def _has_moved(self) -> bool:
        """Whether the state differs from the stored one by more than empty defaults."""
        stored, state = json.loads(self._first.state), self._context.state
        try:
            now = json.loads(json.dumps(state))
            return bool({key: now[key] for key in now if now[key] or key in stored} != stored)
        except (TypeError, ValueError):
            return True

    def _line_of_discover(self) -> int:
        generator = self._generator
        frame = getattr(generator, "gi_frame", None) or getattr(generator, "ag_frame", None)
        return frame.f_lineno if frame else 0
