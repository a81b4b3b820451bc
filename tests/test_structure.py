"""Imports run one way, and the runner imports little."""

import ast
import subprocess
import sys

from tests.needs import PROJECT

PACKAGE = PROJECT / "josh_units"
# From the ground up. What shares a layer may not import its neighbours.
LAYERS = [
    {"record", "errors", "times", "wording", "status_line", "doorbell", "quick_json", "guest"},
    {"layout", "processes", "files", "schedule"},
    {"accounts", "source"},
    {"settings"},
    *({name} for name in ("store", "runner", "config", "units", "health", "launch")),
    {"library", "web"},
    {"cli"},
    {"__init__", "__main__"},
]
HEIGHT = {name: height for height, layer in enumerate(LAYERS) for name in layer}


def imports(file):
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_imports_run_one_way():
    upward = [
        f"{file.relative_to(PROJECT)} imports {name}"
        for file in PACKAGE.rglob("*.py")
        for part in [file.relative_to(PACKAGE).parts[0].removesuffix(".py")]
        for name in imports(file)
        if name.startswith("josh_units.") and name != "josh_units.__version__"
        if (other := name.split(".")[1]) != part and HEIGHT[other] >= HEIGHT[part]
    ]
    assert upward == []


def test_nothing_imports_click():
    assert [
        f for f in PACKAGE.rglob("*.py") if any(n.startswith("click") for n in imports(f))
    ] == []


def modules_after(code):
    script = f"import sys; before = set(sys.modules)\n{code}\nprint(*set(sys.modules) - before)"
    # Without `site`, whose hooks for editable installs import half of the standard library.
    path = f"import sys; sys.path[:0] = {[str(PROJECT), *sys.path]!r}\n"
    shown = subprocess.check_output([sys.executable, "-IS", "-c", path + script], text=True)
    return {name.partition(".")[0] for name in shown.splitlines()[-1].split()}


def test_the_runner_imports_only_sdnotify_and_the_cheap_part_of_the_standard_library():
    loaded = modules_after("import josh_units.runner.main, josh_units.runner.aftermath")
    assert loaded - sys.stdlib_module_names <= {"josh_units", "sdnotify"}
    assert "sqlite3" in loaded
    assert (
        loaded
        & {"typing", "dataclasses", "pathlib", "logging", "subprocess", "inspect", "re", "enum"}
        == set()
    )


def test_the_command_line_starts_without_the_heavy_libraries():
    loaded = modules_after("import josh_units.cli.main, josh_units.health.snapshot")
    assert "typer" in loaded
    assert loaded & {"jinja2", "croniter", "sqlite_utils", "flask", "waitress"} == set()
