"""Runs in the application's interpreter, which has nothing of ours and may be as old as 3.8.

    driver.py run        drive one class through discover, fetch, parse and load
    driver.py inspect    import classes and call registries, for `install`

Inputs come as JSON on descriptor 3, and reports go as lines of JSON to descriptor 4, which leaves
the standard streams to the application. `progress.py` sends further kinds of line.
"""

from __future__ import annotations

import importlib
import json
import os
import sys
from types import ModuleType
from typing import Any

# Under their bare names, our modules would hide the application's own `pipeline` or `progress`.
PACKAGE = "_josh_units_guest"


def import_ours(name: str, folder: str) -> Any:
    """Import a module from beside this one, leaving no bytecode of this interpreter there."""
    sys.modules[PACKAGE] = ModuleType(PACKAGE)
    sys.modules[PACKAGE].__path__ = [folder]
    before, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    importlib.import_module(f"{PACKAGE}.secrets")  # which `masking` imports only when it is used
    module = importlib.import_module(f"{PACKAGE}.{name}")
    sys.dont_write_bytecode = before
    return module


def main(verb: str) -> int:
    """Carry out `run` or `inspect`, and return the exit code."""
    here = os.path.dirname(os.path.realpath(__file__))
    ours = import_ours("pipeline" if verb == "run" else "inspection", here)
    sys.path[:] = [os.getcwd(), *(entry for entry in sys.path if entry != here)]
    with open(3, encoding="utf-8") as file:
        inputs = json.load(file)
    os.set_inheritable(4, False)
    reports = open(4, "wb")  # noqa: SIM115 (the last report follows the application's `atexit`)

    def send(line: str) -> None:
        reports.write(f"{line}\n".encode())  # in one call, since any thread may checkpoint
        reports.flush()

    if verb == "run":
        return 0 if ours.Pipeline(inputs, send).run() else 1
    for kind, path in inputs:
        send(json.dumps(ours.inspect_target(kind, path), default=repr))
    os._exit(0)  # a thread that an import started must not keep `install` waiting


if __name__ == "__main__":
    sys.exit(main(sys.argv.pop()))
