"""The layout holds, imports run one way, and the runner imports little."""

import ast
import re
import subprocess
import sys

from tests.needs import PROJECT

PACKAGE = PROJECT / "josh_units"
# From the ground up. What shares a layer may not import its neighbours.
LAYERS = [
    {"errors", "text", "guest", "shell"},
    {"schedule"},
    {"model"},
    {"rules"},
    {"host"},
    {"sql"},
    {"cluster"},
    {"store", "config"},
    {"runner", "health", "importer"},
    {"alerts"},
    {"install"},
    {"services"},
    {"commands"},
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


def files_that_import(module):
    return {
        str(file.relative_to(PACKAGE))
        for file in PACKAGE.rglob("*.py")
        if any(f"{name}.".startswith(f"{module}.") for name in imports(file))
    }


def test_the_top_of_the_package_is_its_public_face_and_the_rest_are_the_layers():
    modules = {file.stem for file in PACKAGE.glob("*.py")}
    assert modules == {"__init__", "__main__", "library", "errors"}
    assert {file.parent.name for file in PACKAGE.glob("*/__init__.py")} == HEIGHT.keys() - modules
    assert (PROJECT / "unit_templates/source.service.j2").exists()


def test_nothing_imports_the_runner():
    assert {file.partition("/")[0] for file in files_that_import("josh_units.runner")} == {"runner"}


def test_only_the_records_know_sql():
    assert files_that_import("sqlite3") == {"sql/sqlite.py"}
    asks = re.compile(r"db\.(execute|value|connection)\b")
    ours = {file.parent.name for file in PACKAGE.rglob("*.py") if asks.search(file.read_text())}
    assert ours == {"records"}


def test_time_comes_from_one_clock():
    asks_the_time = re.compile(r"time\.(time|monotonic|sleep)\(|datetime\.now\(|date\.today\(")
    ours = [file for file in PACKAGE.rglob("*.py") if file.parent.name != "guest"]
    assert [file.name for file in ours if asks_the_time.search(file.read_text())] == ["clock.py"]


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
    assert files_that_import("click") == set()


def modules_after(code):
    script = f"import sys; before = set(sys.modules)\n{code}\nprint(*set(sys.modules) - before)"
    # Without `site`, whose hooks for editable installs import half of the standard library.
    path = f"import sys; sys.path[:0] = {[str(PROJECT), *sys.path]!r}\n"
    shown = subprocess.check_output([sys.executable, "-IS", "-c", path + script], text=True)
    return {name.partition(".")[0] for name in shown.splitlines()[-1].split()}


def test_the_runner_imports_only_sdnotify_and_the_standard_library():
    loaded = modules_after("import josh_units.runner.fire")
    assert loaded - sys.stdlib_module_names <= {"josh_units", "sdnotify"}
    assert "sqlite3" in loaded


def test_the_runner_starts_without_the_costly_parts_of_the_standard_library():
    loaded = modules_after("import josh_units.runner.fire")
    costly = {"calendar", "dataclasses", "difflib", "inspect", "pathlib", "subprocess", "urllib"}
    assert loaded & costly == set()


def test_the_command_line_starts_without_the_heavy_libraries():
    loaded = modules_after("import josh_units.cli.main, josh_units.health.snapshot")
    assert "typer" in loaded
    assert loaded & {"jinja2", "croniter", "sqlite_utils", "flask", "waitress"} == set()
