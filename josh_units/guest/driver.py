"""Runs in the application's interpreter, which has nothing of ours and may be as old as 3.8.

    driver.py run        drive one class through discover, fetch, parse and load
    driver.py inspect    import classes and call registries, for `install`

Orders come as JSON on descriptor 3, and reports go as lines of JSON to descriptor 4, which leaves
the standard streams to the application.
"""

from __future__ import annotations

import importlib
import inspect
import json
import numbers
import os
import signal
import sys
import traceback
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any, AsyncIterator

STAGES = ("discover", "fetch", "parse", "load")
DECLARATIONS = ("schedule", "timezone", "dialect", "depends_on", "schedule_mode")
CONTEXT = ("mode", "args", "run_id", "attempt", "last_success_at")
MAX_STATE_BYTES = 1 << 20


def import_object(path: str) -> Any:
    module, _, attributes = path.partition(":")
    found = importlib.import_module(module)
    for attribute in attributes.split("."):
        found = getattr(found, attribute)
    return found


def registered(target: str) -> list[tuple[Any, Any]]:
    """The names and objects that a registry gives."""
    found = import_object(target)
    found = found() if callable(found) else found
    if inspect.iscoroutine(found):
        import asyncio

        found = asyncio.run(found)
    pairs = found.items() if hasattr(found, "items") else ((None, item) for item in found)
    return [(declared(item, "name") or key, item) for key, item in pairs]


def declared(item: Any, attribute: str) -> Any:
    value = getattr(item, attribute, None)
    if isinstance(value, property):
        value = getattr(item(), attribute)
    value = getattr(value, "value", getattr(value, "key", value))  # an Enum, or a ZoneInfo
    return sorted(value, key=str) if isinstance(value, (set, frozenset)) else value


def import_path(item: Any) -> str | None:
    """Return `module:Class` for a class that can be imported by it, or None.

    A run then imports this class alone, and another's broken module cannot touch it.
    """
    try:
        path = f"{item.__module__}:{item.__qualname__}"
        return path if inspect.isclass(item) and import_object(path) is item else None
    except (AttributeError, ImportError):
        return None


def missing_stages(item: Any) -> list[str]:
    return [stage for stage in STAGES if not callable(getattr(item, stage, None))]


def last_line(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"[:400]


def inspect_target(kind: str, path: str) -> dict[str, Any]:
    try:
        if kind == "class":
            return {"missing": missing_stages(import_object(path))}
        return {
            "sources": [
                {
                    "name": name,
                    "class": import_path(item),
                    "missing": missing_stages(item),
                    **{attribute: declared(item, attribute) for attribute in DECLARATIONS},
                }
                for name, item in registered(path)
            ]
        }
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        own = [f for f in frames if f.filename != __file__ and "importlib" not in f.filename]
        where = f" ({own[-1].filename}, line {own[-1].lineno})" if own else ""
        return {"error": last_line(error) + where}


async def resolve(value: Any) -> Any:
    while inspect.isawaitable(value):  # an async method may return another's call unawaited
        value = await value
    return value


def is_single(value: Any) -> bool:
    """Whether iterating would take one thing apart, into its letters, keys or fields."""
    is_named_tuple = isinstance(value, tuple) and hasattr(value, "_fields")
    return is_named_tuple or isinstance(value, (str, bytes, bytearray, Mapping))


def check_many(method: str, value: Any, noun: str) -> None:
    kind = type(value).__name__
    if is_single(value):
        raise TypeError(f"{method} returned one {kind}; write `yield {noun}` or `return [{noun}]`")
    if kind == "DataFrame":
        raise TypeError(
            f"{method} returned a DataFrame, which yields columns; return a list of its rows"
        )


def print_traceback(error: BaseException) -> None:
    """Print it with the application's frames alone."""
    whole = traceback.TracebackException.from_exception(error)
    parts = [whole]
    for part in parts:
        files = [frame.filename for frame in part.stack]
        # The event loop's frames lie between our first and our last.
        ours = [index for index, file in enumerate(files) if file == __file__]
        theirs = part.stack[ours[-1] + 1 :] if ours else part.stack
        part.stack[:] = [frame for frame in theirs if not is_importlib(frame.filename)]
        linked = [part.__cause__, part.__context__, *(getattr(part, "exceptions", None) or ())]
        parts += filter(None, linked)
    print("".join(whole.format()), end="", file=sys.stderr)


def is_importlib(file: str) -> bool:
    return file == importlib.__file__ or file.startswith("<frozen importlib")


async def iterate(values: Any) -> AsyncIterator[Any]:
    if hasattr(values, "__aiter__"):
        async for value in values:
            yield value
    elif values is not None:
        for value in values:
            yield value


class Pipeline:
    def __init__(self, orders: dict[str, Any], reports: Any) -> None:
        self.orders, self.reports = orders, reports
        self.counts = {"discovered": 0, "failed": 0, "loaded": 0}
        self.stage = "import"
        self.first_error = ""
        self.warnings: dict[str, str] = {}  # the latest of each stage
        self.must_stop = False
        signal.signal(signal.SIGUSR1, lambda *_: setattr(self, "must_stop", True))

    def report(self, stage: str, **more: Any) -> None:
        self.stage = stage
        more["warning"] = "; ".join(self.warnings.values())
        print(json.dumps({"stage": stage, **self.counts, **more}), file=self.reports, flush=True)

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
            self.report(self.stage, error=f"{self.stage} failed: {last_line(error)}")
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
        context = SimpleNamespace(
            **{key: self.orders[key] for key in CONTEXT},
            state=json.loads(self.orders["state"]),
        )
        self.report("discover")
        references = await resolve(source.discover(context))
        if isinstance(references, Mapping):
            self.warnings["discover"] = (
                "discover returned a dict, so its keys were the references; "
                "return list(the_dict) if that is meant, or else [the_dict]"
            )
        else:
            check_many("discover", references, "reference")
        async for reference in iterate(references):
            self.counts["discovered"] += 1
            if self.must_stop:
                self.report("stopped")
                return False
            await self.ingest(source, reference)
            self.report("discover")
        if self.first_error:
            share = "{failed} of {discovered} references failed".format(**self.counts)
            self.report("done", error=f"{share}; the first, {self.first_error}")
            return False
        self.stage = "saving context.state"
        state = state_text(context.state)
        change = json_change(context.state, "context.state")
        if change and self.orders["mode"] == "incremental":
            self.warnings["state"] = change
        self.report("done", state=state)
        return True

    async def ingest(self, source: Any, reference: Any) -> None:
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
            failure = f"{self.stage} of {repr(reference)[:100]}: {last_line(error)}"
            print(f"Failed: {failure}", file=sys.stderr)
            print_traceback(error)
            self.counts["failed"] += 1
            self.first_error = self.first_error or failure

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


def run_without_loop(coroutine: Any) -> bool:
    """Run plain code with no event loop, so that it may start one of its own."""
    try:
        coroutine.send(None)
    except StopIteration as finished:
        return bool(finished.value)
    raise TypeError("a method returned an awaitable; declare it with `async def`")


def is_async(method: Any) -> bool:
    return inspect.iscoroutinefunction(method) or inspect.isasyncgenfunction(method)


def state_text(state: Any) -> str:
    if not isinstance(state, dict):
        raise TypeError("it must stay a dict")
    text = json.dumps(state)
    if len(text) > MAX_STATE_BYTES:
        raise ValueError("it is larger than 1 MiB as JSON; keep bulk data in a file")
    return text


def json_change(value: Any, place: str) -> str | None:
    """Describe the first thing in the value that JSON gives back changed, if there is one."""
    if isinstance(value, tuple):
        return f"{place} is a tuple, and the next run gets a list; store a list"
    if not isinstance(value, (dict, list)):
        return None
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        if isinstance(value, dict) and not isinstance(key, str):
            return (
                f"{place} has the key {key!r}, which the next run gets as "
                f'"{json.dumps(key)}"; use strings as keys'
            )
        change = json_change(item, f"{place}[{key!r:.40}]")
        if change:
            return change
    return None


def main(verb: str) -> int:
    here = os.path.dirname(os.path.realpath(__file__))
    sys.path[:] = [os.getcwd(), *(entry for entry in sys.path if entry != here)]
    with open(3, encoding="utf-8") as file:
        orders = json.load(file)
    os.set_inheritable(4, False)
    with open(4, "w", encoding="utf-8") as reports:
        if verb == "run":
            return 0 if Pipeline(orders, reports).run() else 1
        for kind, path in orders:
            print(json.dumps(inspect_target(kind, path), default=repr), file=reports, flush=True)
    os._exit(0)  # a thread that an import started must not keep `install` waiting


if __name__ == "__main__":
    sys.exit(main(sys.argv.pop()))
