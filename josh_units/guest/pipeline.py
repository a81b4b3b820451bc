"""Driving one class through discover, fetch, parse and load."""

from __future__ import annotations

import inspect
import json
import numbers
import signal
import sys
from collections.abc import Mapping
from typing import Any, Callable

from .calling import check_many, is_async, iterate, resolve, run_without_loop
from .finding import STAGES, import_object, registered
from .masking import Mask
from .progress import Context, Progress
from .storable import json_change, state_text
from .tracebacks import last_line, print_traceback


class Pipeline:
    def __init__(self, orders: dict[str, Any], send: Callable[[str], None]) -> None:
        self.orders, self.send = orders, send
        self.progress = Progress(orders, send)
        self.clean = Mask(orders.get("variables", {})).clean
        self.counts = {"discovered": 0, "failed": 0, "loaded": 0}
        self.stage = "import"
        self.first_new_failure = ""
        self.has_new_success = False
        self.warnings: dict[str, str] = {}  # the latest of each stage
        self.must_stop = False
        signal.signal(signal.SIGUSR1, lambda *_: setattr(self, "must_stop", True))

    def report(self, stage: str, **more: Any) -> None:
        self.stage = stage
        more["warning"] = "; ".join(self.warnings.values())
        self.send(json.dumps({"stage": stage, **self.counts, **more}))

    def run(self) -> bool:
        try:
            self.report("import")
            item = self.find()
            methods = [getattr(item, stage) for stage in STAGES]
            if any(map(is_async, methods + [inspect.unwrap(method) for method in methods])):
                import asyncio

                return asyncio.run(self.drive(item))
            return run_without_loop(self.drive(item))
        except SystemExit:
            raise
        except BaseException as error:  # asyncio's CancelledError is no Exception
            print_traceback(error)
            self.report(self.stage, error=f"{self.stage} failed: {last_line(error, self.clean)}")
            return False

    def find(self) -> Any:
        if self.orders["class"]:
            return import_object(self.orders["class"])
        for name, item in registered(self.orders["registry"]):
            if name == self.orders["name"]:
                return item
        raise LookupError(f"{self.orders['registry']} no longer gives {self.orders['name']}")

    async def drive(self, item: Any) -> bool:
        source: Any = item() if inspect.isclass(item) else item
        self.stage = "reading context.state"
        context = self.progress.new_context()
        self.report("discover")
        references = await resolve(source.discover(context))
        if isinstance(references, Mapping):
            self.warnings["discover"] = (
                "discover returned a dict, so its keys were the references; "
                "return list(the_dict) if that is meant, or else [the_dict]"
            )
        else:
            check_many("discover", references, "reference")
        try:
            is_complete = await self.ingest_all(source, references)
        finally:
            # A `finally` of a `discover` that we abandon would save past its last reference.
            self.progress.may_checkpoint = False
        if is_complete:
            return self.finish(context)
        self.report("stopped")
        return False

    async def ingest_all(self, source: Any, references: Any) -> bool:
        """Give False if the run was asked to stop before the last reference."""
        retried, has_retried = set(self.progress.inherited), False
        async for reference in iterate(references):
            text, obstacle = self.progress.begin(reference)
            # Not before the first reference, since `discover` is where a class logs in.
            if not has_retried and not await self.retry(source):
                return False
            has_retried = True
            if text in retried:
                retried.remove(text)  # its retry stands for this one
                continue
            if not self.admit():
                return False
            failure = await self.ingest(source, reference, text, obstacle)
            self.first_new_failure = self.first_new_failure or failure
            self.has_new_success |= not failure
            self.report("discover")
        return has_retried or await self.retry(source)

    async def retry(self, source: Any) -> bool:
        """Try each reference that earlier runs have left. Give False if asked to stop."""
        # State may already cover the reference that waits behind these.
        self.progress.may_checkpoint = False
        for text in self.progress.inherited:
            if not self.admit():
                return False
            self.stage = "reading a remembered reference"
            await self.ingest(source, json.loads(text), text)
            self.report("discover")
        self.progress.may_checkpoint = True
        return True

    def admit(self) -> bool:
        self.counts["discovered"] += 1
        return not self.must_stop

    def finish(self, context: Context) -> bool:
        problem = self.progress.blocked_by
        if not problem and self.first_new_failure and not self.has_new_success:
            problem = f"no new one succeeded; the first, {self.first_new_failure}"
        if problem:
            share = "{failed} of {discovered} references failed".format(**self.counts)
            self.report("done", error=f"{share}; {problem}")
            return False
        self.stage = "saving context.state"
        state = state_text(context.state)
        change = json_change(context.state, "context.state", self.clean)
        if change and self.orders["mode"] == "incremental":
            self.warnings["state"] = change
        if warnings := self.progress.warnings():
            self.warnings["progress"] = "; ".join(warnings)
        self.report("done", state=state)
        return True

    async def ingest(
        self, source: Any, reference: Any, text: str | None, obstacle: str = ""
    ) -> str:
        """Take one reference through its stages. Give its failure, or "" if it was loaded."""
        try:
            self.report("fetch")
            raw = await resolve(source.fetch(reference))
            self.report("parse")
            parsed = await resolve(source.parse(raw))
            check_many("parse", parsed, "record")
            records = [record async for record in iterate(parsed)]
            self.report("load")
            given = len(records)  # load may empty the list
            self.counts["loaded"] += self.count(await resolve(source.load(records)), given)
        except Exception as error:
            cause = last_line(error, self.clean)
            failure = f"{self.stage} of {self.clean(repr(reference))[:100]}: {cause}"
            print(f"Failed: {failure}", file=sys.stderr)
            print_traceback(error)
            self.counts["failed"] += 1
            brief = f"{self.stage}: {cause}"
            self.progress.note_failed(text, obstacle, failure, brief)
            return failure
        self.progress.note_loaded(text)
        return ""

    def count(self, result: Any, given: int) -> int:
        """Return how many records were loaded, going by what `load` returned."""
        if inspect.isgenerator(result) or inspect.isasyncgen(result) or isinstance(result, map):
            raise TypeError(
                "load is a generator or returned one, so its work never ran; "
                "save the records in a plain loop, with no `yield`"
            )
        if result is True or not isinstance(result, numbers.Integral):
            return given
        if result is False or result < 0:
            self.warnings["load"] = (
                f"load returned {result}, which was counted as 0 records; "
                "raise an exception if it failed, or else return a count or None"
            )
            return 0
        return int(result)
