"""Driving one class through discover, fetch, parse and load."""

from __future__ import annotations

import atexit
import gc
import inspect
import json
import numbers
import os
import signal
import sys
import threading
from collections.abc import Mapping
from typing import Any, AsyncIterator, Callable, Iterator

from .background import Background
from .inspection import STAGES, import_object, registered
from .masking import Mask
from .progress import Progress
from .tracebacks import (
    add_application_package,
    is_stdlib_file,
    last_line,
    print_traceback,
    thread_stacks,
)


class Pipeline:
    """One run of a class, which reports its stage and counts to the runner."""

    def __init__(self, inputs: dict[str, Any], send: Callable[[str], None]) -> None:
        self.inputs, self.send = inputs, send
        self.clean = Mask(inputs["variables"]).clean
        self.background = Background(inputs["grace"], self.clean)
        self.progress = Progress(inputs, send, self.clean, self.background.holds_checkpoints)
        self.counts = {"discovered": 0, "failed": 0, "loaded": 0}
        self.stage = "import"
        self.error = ""
        self.first_new_failure = ""
        self.has_new_success = self.has_fetched_none = self.has_data = False
        self.retried: dict[str, int] = {}  # the records of each, until `discover` yields it too
        self.has_loop = self.is_complete = self.must_stop = False
        signal.signal(signal.SIGUSR1, lambda *_: setattr(self, "must_stop", True))

    def report(self, stage: str, **more: Any) -> None:
        """Enter a stage, and send it to the runner with the counts."""
        self.stage = stage
        self.send(json.dumps({"stage": stage, **self.counts, **more}))

    def run(self) -> bool:
        """Run the class, and return whether all is well so far. The last report is sent at exit."""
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
        """Print an exception, and report it as the run's error."""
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
                self.progress.roll_back(cause)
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
        """Return the warnings of a run that has succeeded."""
        found = []
        if count := len(self.progress.remembered):
            found.append(
                f"{count} failed {'reference is' if count == 1 else 'references are'} remembered "
                f"for the next run; see `josh-units state {self.inputs['name']}`"
            )
        if self.background.ended:
            found.append(
                f"{min(self.background.ended)} outlived the class and was ended; "
                "end it in the last lines of discover, or any work that it had left is lost"
            )
        if self.background.library_warning:
            found.append(self.background.library_warning)
        if self.has_fetched_none and not self.has_data:
            found.append("fetch returned None for every reference; check that it has a `return`")
        return found

    def find(self) -> Any:
        """Import the source's class, or look it up in its registry."""
        if self.inputs["class"]:
            return import_object(self.inputs["class"])
        for name, item in registered(self.inputs["registry"]):
            if name == self.inputs["name"]:
                return item
        raise LookupError(f"{self.inputs['registry']} no longer gives {self.inputs['name']}")

    def start(self, item: Any) -> None:
        """Run `drive`, in an event loop only if one of the methods is async."""
        add_application_package((item if inspect.isclass(item) else type(item)).__module__)
        methods = [getattr(item, stage) for stage in STAGES]
        self.has_loop = any(map(is_async, methods + [inspect.unwrap(method) for method in methods]))
        if self.has_loop:
            import asyncio

            asyncio.run(self.drive(item))
        else:
            run_without_loop(self.drive(item))

    async def drive(self, item: Any) -> None:
        """Call `discover`, ingest its references, and wait for the background work."""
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
        """Ingest every reference. Return False if the run had to stop before the last."""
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
        """Try each reference that earlier runs have left. Return False if the run has to stop."""
        # State may already cover the reference that waits behind these.
        self.progress.may_checkpoint = False
        still_new = set(self.inputs["new_references"])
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
        """Count a reference, and return whether the run may still ingest it."""
        self.counts["discovered"] += 1
        return not self.must_stop and not self.background.failure

    def check_references(self) -> None:
        """Fail the run if a failed reference cannot be remembered, or no new one succeeded."""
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
        """Take one reference through its stages, and return how many records were loaded."""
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
        """Fetch, parse and load one reference. Return how many records were loaded."""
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


async def resolve(value: Any) -> Any:
    """Await a value until it is no longer awaitable, and return it."""
    while inspect.isawaitable(value):  # an async method may return another's call unawaited
        value = await value
    return value


def is_single(value: Any) -> bool:
    """Whether iterating would take one thing apart, into its letters, keys or fields."""
    is_named_tuple = isinstance(value, tuple) and hasattr(value, "_fields")
    return is_named_tuple or isinstance(value, (str, bytes, bytearray, Mapping))


def check_many(name: str, value: Any, noun: str) -> None:
    """Raise TypeError unless the method `name` has returned a collection of items."""
    kind = type(value).__name__
    if value is None:
        raise TypeError(
            f"{name} returned None, as if it lacked a `return` or a `yield`; "
            "where there is nothing, write `return []`"
        )
    if is_single(value):
        keys = ", or `return list(the_dict)` for its keys" if isinstance(value, Mapping) else ""
        raise TypeError(
            f"{name} returned one {kind}; write `yield {noun}` or `return [{noun}]`{keys}"
        )
    if kind == "DataFrame":
        raise TypeError(
            f"{name} returned a DataFrame, which yields columns; return a list of its rows"
        )


async def iterate(name: str, values: Any) -> AsyncIterator[Any]:
    """Yield the items of a plain or an async iterable."""
    if hasattr(values, "__aiter__"):
        async for value in values:
            yield value
    else:
        for value in _all_of(name, values) if inspect.isgenerator(values) else values:
            yield value


def _all_of(name: str, generator: Any) -> Iterator[Any]:
    lost = yield from generator
    if inspect.isgenerator(lost) or (isinstance(lost, list) and lost):
        raise TypeError(
            f"{name} has a `yield`, so Python drops what it returns; write `yield from` for that"
        )


async def count_loaded(result: Any, given: int, has_loop: bool) -> int:
    """Wait for any work that `load` has returned, and return how many records it has loaded."""
    result = await resolve(result)
    is_generator = inspect.isgenerator(result) and not _waiter(result)
    if is_generator or inspect.isasyncgen(result) or isinstance(result, map):
        raise TypeError(
            "load is a generator or returned one, so its work never ran; "
            "save the records in a plain loop, with no `yield`"
        )
    if isinstance(result, (list, tuple, set)):
        for item in list(result):
            if inspect.isawaitable(item) or _waiter(item):
                await count_loaded(item, given, has_loop)
        return given
    if wait := _waiter(result):
        if has_loop:  # the work may need the loop
            import asyncio

            outcome = await asyncio.get_running_loop().run_in_executor(None, wait)
        else:
            outcome = wait()
        return given if outcome is result else await count_loaded(outcome, given, has_loop)
    if type(result).__name__ in ("bool", "bool_"):  # NumPy's too
        if result:
            return given
        raise ValueError("load returned False; if it has not failed, return a count or None")
    if not isinstance(result, numbers.Integral):
        return given
    if result < 0:
        raise ValueError(f"load returned {result}; if it has not failed, return a count or None")
    return int(result)


def _waiter(work: Any) -> Callable[[], Any] | None:
    """Return what waits for this work and raises if it has failed, or None if it is no work."""

    def has(*methods: str) -> bool:
        return all(callable(getattr(type(work), method, None)) for method in methods)

    def check_exit(wait: Callable[[], Any], attribute: str) -> None:
        wait()
        if code := getattr(work, attribute):
            raise ChildProcessError(f"the process that load returned ended with status {code}")

    if inspect.isgenerator(work) and is_stdlib_file(work.gi_code.co_filename):
        return lambda: list(work)  # what an executor's `map` gives, or a pool's `imap` in chunks
    if type(work).__module__ == "multiprocessing.pool" and has("__next__"):
        return lambda: _drain_imap(work)
    if has("done", "result"):  # a Future, or a job of a client that imitates one
        return work.result  # type: ignore[no-any-return]
    if has("successful", "get"):  # what a pool of `multiprocessing` gives
        return work.get  # type: ignore[no-any-return]
    if isinstance(work, threading.Thread):
        return work.join
    if has("join", "terminate", "is_alive"):
        return lambda: check_exit(work.join, "exitcode")
    if has("wait", "poll", "communicate"):
        return lambda: check_exit(work.wait, "returncode")
    return work.check_returncode if has("check_returncode") else None


def _drain_imap(results: Any) -> None:
    """Take all results of a pool's `imap`, which never come if the pool has been terminated."""
    import multiprocessing.pool

    while True:
        is_served = any(
            multiprocessing.pool.__file__ in files for files in thread_stacks().values()
        )
        try:
            results.next(timeout=1)
        except StopIteration:
            return
        except multiprocessing.TimeoutError as error:
            if error.args or error.__cause__:  # a worker has raised it
                raise
            if not is_served:
                raise RuntimeError(
                    "load returned the results of a pool that it had ended; "
                    "take them inside its `with` block"
                ) from None


def run_without_loop(coroutine: Any) -> None:
    """Run plain code with no event loop, so that it may start one of its own."""
    try:
        coroutine.send(None)
    except StopIteration:
        return
    raise TypeError("a method returned an awaitable; declare it with `async def`")


def is_async(method: Any) -> bool:
    """Whether it is a coroutine function or an async generator function."""
    return inspect.iscoroutinefunction(method) or inspect.isasyncgenfunction(method)
