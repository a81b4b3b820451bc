"""Driving one class through discover, fetch, parse and load."""

from __future__ import annotations

import atexit
import gc
import inspect
import json
import os
import signal
import sys
from typing import Any, Callable

from .background import Background
from .calling import check_many, count_loaded, is_async, iterate, resolve, run_without_loop
from .finding import STAGES, import_object, registered
from .masking import Mask
from .progress import Progress
from .tracebacks import claim_package, last_line, print_traceback


class Pipeline:
    def __init__(self, orders: dict[str, Any], send: Callable[[str], None]) -> None:
        self.orders, self.send = orders, send
        self.clean = Mask(orders["variables"]).clean
        self.background = Background(orders["grace"], self.clean)
        self.progress = Progress(orders, send, self.clean, self.background.holds_checkpoints)
        self.counts = {"discovered": 0, "failed": 0, "loaded": 0}
        self.stage = "import"
        self.error = ""
        self.first_new_failure = ""
        self.has_new_success = self.has_fetched_none = self.has_data = False
        self.retried: dict[str, int] = {}  # the records of each, until `discover` yields it too
        self.has_loop = self.is_complete = self.must_stop = False
        signal.signal(signal.SIGUSR1, lambda *_: setattr(self, "must_stop", True))

    def report(self, stage: str, **more: Any) -> None:
        self.stage = stage
        self.send(json.dumps({"stage": stage, **self.counts, **more}))

    def run(self) -> bool:
        """Give whether all is well so far. The last report is made as Python exits."""
        atexit.register(self.conclude, os.getpid())  # the first to be registered is the last to run
        self.background.watch()
        try:
            self.report("import")
            self.start(self.find())
            self.check_references()
        except SystemExit:
            raise
        except BaseException as error:  # asyncio's CancelledError is no Exception
            self.fail(error)
        finally:
            self.background.note_unretrieved_exceptions()
            self.background.limit_exit(self.is_complete)
        return self.is_complete and not self.error and not self.background.failure

    def fail(self, error: BaseException) -> None:
        print_traceback(error)
        self.error = f"{self.stage} failed: {last_line(error, self.clean)}"
        self.report(self.stage, error=self.error)

    def conclude(self, pid: int) -> None:
        """Make the last report, now that no code of the application's is left to fail."""
        if os.getpid() != pid:  # a child that the application has forked
            return
        self.background.finish()
        gc.collect()  # a failure that nobody has asked for is told when its object goes
        self.background.note_unretrieved_exceptions()
        if cause := self.background.failure:
            self.error = f"{self.error}; {cause}" if self.error else cause
            if not self.background.checkpoints_are_safe:
                self.progress.take_back(cause)
        elif self.is_complete:
            self.progress.end_all(sum(self.retried.values()))
        if self.error:
            self.report(self.stage, error=self.error)
        elif self.is_complete:
            self.stage = "saving context.state"
            try:
                state = self.progress.state_text() if self.progress.is_kept else None
            except Exception as error:
                return self.fail(error)
            self.report("done", state=state, warning="; ".join(self.warnings()))

    def warnings(self) -> list[str]:
        found = []
        if count := len(self.progress.remembered):
            found.append(
                f"{count} failed {'reference is' if count == 1 else 'references are'} remembered "
                f"for the next run; see `josh-units state {self.orders['name']}`"
            )
        if self.background.ended:
            found.append(
                f"{min(self.background.ended)} outlived the class and was ended; "
                "end it in the last lines of discover, or any work that it had left is lost"
            )
        if self.background.noise:
            found.append(self.background.noise)
        if self.has_fetched_none and not self.has_data:
            found.append("fetch returned None for every reference; check that it has a `return`")
        return found

    def find(self) -> Any:
        if self.orders["class"]:
            return import_object(self.orders["class"])
        for name, item in registered(self.orders["registry"]):
            if name == self.orders["name"]:
                return item
        raise LookupError(f"{self.orders['registry']} no longer gives {self.orders['name']}")

    def start(self, item: Any) -> None:
        claim_package((item if inspect.isclass(item) else type(item)).__module__)
        methods = [getattr(item, stage) for stage in STAGES]
        self.has_loop = any(map(is_async, methods + [inspect.unwrap(one) for one in methods]))
        if self.has_loop:
            import asyncio

            asyncio.run(self.drive(item))
        else:
            run_without_loop(self.drive(item))

    async def drive(self, item: Any) -> None:
        if self.has_loop:
            import asyncio

            self.background.watch_loop(asyncio.get_running_loop())
        source: Any = item() if inspect.isclass(item) else item
        self.stage = "reading context.state"
        context = self.progress.new_context()
        self.report("discover")
        references = await resolve(source.discover(context))
        check_many("discover", references, "reference")
        self.progress.note_references(references)
        try:
            is_complete = await self.ingest_all(source, references)
        finally:
            # A `finally` of a `discover` that we abandon would save past its last reference.
            self.progress.may_checkpoint = False
        self.report("finishing" if is_complete or self.background.failure else "stopped")
        if self.has_loop:
            await self.background.wait_in_loop()
        else:
            self.background.wait()
        self.progress.release()
        self.is_complete = is_complete

    async def ingest_all(self, source: Any, references: Any) -> bool:
        """Give False if the run had to stop before the last reference."""
        has_retried = False
        async for reference in iterate("discover", references):
            text, obstacle = self.progress.begin(reference)
            # Not before the first reference, since `discover` is where a class logs in.
            if not has_retried and not await self.retry(source):
                return False
            has_retried = True
            if text in self.retried:
                self.progress.end(self.retried.pop(text))  # its retry stands for this one
                continue
            if not self.admit():
                return False
            self.progress.end(await self.ingest(source, reference, text, obstacle, is_new=True))
            self.report("discover")
        return has_retried or await self.retry(source)

    async def retry(self, source: Any) -> bool:
        """Try each reference that earlier runs have left. Give False if the run has to stop."""
        # State may already cover the reference that waits behind these.
        self.progress.may_checkpoint = False
        still_new = set(self.orders["new_references"])
        for text in self.progress.inherited:
            if not self.admit():
                return False
            self.stage = "reading a remembered reference"
            reference, is_new = json.loads(text), text in still_new
            self.retried[text] = await self.ingest(source, reference, text, "", is_new=is_new)
            self.report("discover")
        self.progress.may_checkpoint = True
        return True

    def admit(self) -> bool:
        self.counts["discovered"] += 1
        return not self.must_stop and not self.background.failure

    def check_references(self) -> None:
        problem = self.progress.blocked_by
        if not problem and self.first_new_failure and not self.has_new_success:
            problem = f"no new one succeeded; the first, {self.first_new_failure}"
        if problem and self.is_complete:
            self.error = "{failed} of {discovered} references failed; ".format(**self.counts)
            self.error += problem
            self.report("done", error=self.error)

    async def ingest(
        self, source: Any, reference: Any, text: str | None, obstacle: str, *, is_new: bool
    ) -> int:
        """Take one reference through its stages, and give how many records were loaded."""
        try:
            loaded = await self.run_stages(source, reference)
        except Exception as error:
            cause = last_line(error, self.clean)
            failure = f"{self.stage} of {self.clean(repr(reference))[:100]}: {cause}"
            print(f"Failed: {failure}", file=sys.stderr)
            print_traceback(error)
            self.counts["failed"] += 1
            self.progress.note_failed(text, obstacle, failure, f"{self.stage}: {cause}")
            if is_new:
                self.first_new_failure = self.first_new_failure or failure
            return 0
        self.counts["loaded"] += loaded
        self.has_new_success |= is_new
        self.progress.note_loaded(text)
        return loaded

    async def run_stages(self, source: Any, reference: Any) -> int:
        self.report("fetch")
        raw = await resolve(source.fetch(reference))
        self.report("parse")
        parsed = await resolve(source.parse(raw))
        parsed = [] if raw is None and parsed is None else parsed
        check_many("parse", parsed, "record")
        records = [record async for record in iterate("parse", parsed)]
        self.has_fetched_none |= raw is None
        self.has_data |= raw is not None or bool(records)
        self.report("load")
        given = len(records)  # load may empty the list
        with self.background.loading():
            return await count_loaded(source.load(records), given, self.has_loop)
