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
import os
import signal
import sys
import traceback
from types import SimpleNamespace
from typing import Any, AsyncIterator

STAGES = ("discover", "fetch", "parse", "load")
DECLARATIONS = ("schedule", "timezone", "dialect", "depends_on", "schedule_mode")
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
    return await value if inspect.isawaitable(value) else value


async def iterate(values: Any) -> AsyncIterator[Any]:
    values = await resolve(values)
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
        self.must_stop = False
        signal.signal(signal.SIGUSR1, lambda *_: setattr(self, "must_stop", True))

    def report(self, stage: str, **more: Any) -> None:
        self.stage = stage
        print(json.dumps({"stage": stage, **self.counts, **more}), file=self.reports, flush=True)

    def run(self) -> bool:
        try:
            self.report("import")
            item = self.find()
            methods = [getattr(item, stage) for stage in STAGES]
            if any(map(is_async, methods + [inspect.unwrap(method) for method in methods])):
                import asyncio

                return asyncio.run(self.drive(item))
            # Plain code gets no event loop, so that it may start one of its own.
            self.drive(item).send(None)
            raise TypeError("a method returned an awaitable; declare it with `async def`")
        except StopIteration as finished:
            return bool(finished.value)
        except Exception as error:
            traceback.print_exc()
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
            **{key: self.orders[key] for key in ("mode", "args", "run_id", "last_success_at")},
            state=json.loads(self.orders["state"]),
        )
        self.report("discover")
        async for reference in iterate(source.discover(context)):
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
        self.report("done", state=state_text(context.state))
        return True

    async def ingest(self, source: Any, reference: Any) -> None:
        try:
            self.report("fetch")
            raw = await resolve(source.fetch(reference))
            self.report("parse")
            records = [record async for record in iterate(source.parse(raw))]
            self.report("load")
            loaded = await resolve(source.load(records))
            self.counts["loaded"] += loaded if type(loaded) is int else len(records)
        except Exception as error:
            failure = f"{self.stage} of {repr(reference)[:100]}: {last_line(error)}"
            print(f"Failed: {failure}", file=sys.stderr)
            traceback.print_exc()
            self.counts["failed"] += 1
            self.first_error = self.first_error or failure


def is_async(method: Any) -> bool:
    return inspect.iscoroutinefunction(method) or inspect.isasyncgenfunction(method)


def state_text(state: Any) -> str:
    if not isinstance(state, dict):
        raise TypeError("it must stay a dict")
    text = json.dumps(state)
    if len(text) > MAX_STATE_BYTES:
        raise ValueError("it is larger than 1 MiB as JSON; keep bulk data in a file")
    return text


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
