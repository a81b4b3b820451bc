"""What a run has achieved: its checkpoints, and the failed references that are remembered.

Each change goes to the runner at once, as one line:

    state {...}                   a checkpoint
    failed ["REFERENCE", "..."]   a reference to remember, as JSON text, and its error
    loaded "REFERENCE"            one to forget

A failure is thus sent before any state that has moved past it, wherever the run is cut off.
"""

from __future__ import annotations

import json
from types import SimpleNamespace
from typing import Any, Callable

from .storable import reference_text, state_text

_EARLY_CHECKPOINT = (
    "context.checkpoint() saved a new state before the first reference and was not called after "
    "the last, so a run that is cut off may skip references; call it after `yield`"
)


class Context(SimpleNamespace):
    """What `discover` is given. Its `vars`, copies and pickles are plain data."""

    __slots__ = ("_progress",)
    _progress: Progress

    def checkpoint(self) -> None:
        """Save `state`, which says that every reference that it covers has been dealt with."""
        self._progress.checkpoint(self.state)

    def __reduce__(self) -> tuple[Any, ...]:
        return SimpleNamespace, (), vars(self)


class Progress:
    def __init__(self, orders: dict[str, Any], send: Callable[[str], None]) -> None:
        self._orders, self._send = orders, send
        # A runner of 0.1 names no failed references, and would not understand our lines.
        self._is_kept = orders["mode"] == "incremental" and "failed_references" in orders
        self._limit: int = orders["max_failed_items"] if self._is_kept else 0
        self.inherited: list[str] = orders["failed_references"] if self._is_kept else []
        self.remembered = set(self.inherited)
        self.may_checkpoint = True
        self.blocked_by = ""  # the first failure that is not remembered
        self._saved_state: str = orders["state"]
        self._has_begun = self._saved_early = self._saved_since_reference = False

    def new_context(self) -> Context:
        orders = self._orders
        try:
            state = json.loads(orders["state"])
        except ValueError:
            state = None
        if not isinstance(state, dict):
            raise ValueError(
                "the stored state is not a JSON object; "
                f"mend it with `josh-units state {orders['name']} --set` or `--reset`"
            )
        context = Context(
            **{key: orders[key] for key in ("mode", "args", "run_id", "last_success_at")},
            attempt=orders.get("attempt", 1),
            window_start=orders.get("window_start"),
            window_end=orders.get("window_end"),
            state=state,
        )
        context._progress = self
        return context

    def checkpoint(self, state: Any) -> None:
        if not self._is_kept or self.blocked_by or not self.may_checkpoint:
            return
        try:
            text = state_text(state)
        except (TypeError, ValueError) as error:
            raise ValueError(f"cannot save context.state: {error}") from None
        self._saved_since_reference = True
        if text != self._saved_state:
            self._saved_early |= not self._has_begun
            self._saved_state = text
            self._send(f"state {text}")

    def begin(self, reference: Any) -> tuple[str | None, str]:
        """Note that `discover` has yielded. Give the reference's text, or why it has none.

        The text is taken now, because `fetch` may change the reference.
        """
        self._has_begun, self._saved_since_reference = True, False
        if not self._limit and not self.inherited:
            return None, ""
        try:
            return reference_text(reference), ""
        except ValueError as error:
            return None, str(error)

    def note_loaded(self, text: str | None) -> None:
        if text in self.remembered:
            self.remembered.remove(text)
            self._send(f"loaded {json.dumps(text)}")

    def note_failed(self, text: str | None, obstacle: str, failure: str, error: str) -> None:
        """Remember the reference, or else stop the state where it is."""
        has_room = len(self.remembered) < self._limit and not self.blocked_by
        if text is not None and (has_room or text in self.remembered):
            self.remembered.add(text)
            self._send(f"failed {json.dumps([text, error])}")
        elif not self._limit:
            self.blocked_by = self.blocked_by or f"the first, {failure}"
        elif not self.blocked_by:
            why = obstacle or (
                f"max_failed_items is {self._limit}, and that is reached; "
                f"see `josh-units state {self._orders['name']}`"
            )
            self.blocked_by = f"one cannot be remembered ({why}): {failure}"

    def warnings(self) -> list[str]:
        """Return what is to be said of a run that has succeeded."""
        found = []
        if self.remembered:
            count = len(self.remembered)
            found.append(
                f"{count} failed {'reference is' if count == 1 else 'references are'} remembered "
                f"for the next run; see `josh-units state {self._orders['name']}`"
            )
        if self._saved_early and self._has_begun and not self._saved_since_reference:
            found.append(_EARLY_CHECKPOINT)
        return found
