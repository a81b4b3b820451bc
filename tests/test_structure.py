"""The layout holds, imports run one way, and the runner imports little."""

import ast
import re
import subprocess
import sys
from functools import cache

from josh_units import store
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


@cache
def imports(file):
    return list(_imports(file))


def _imports(file):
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


def test_only_its_engine_imports_a_driver():
    assert files_that_import("sqlite3") == {"sql/sqlite.py"}
    assert files_that_import("psycopg") == {"sql/postgres.py", "sql/postgres_client.py"}


def outside_the_store():
    return [
        file
        for file in PACKAGE.rglob("*.py")
        if file.parent.name not in ("store", "cluster", "sql")
    ]


def test_nothing_outside_the_store_imports_its_parts():
    public = {*store.__all__, "lookup", "databases", "backups", "joining"}
    strays = [
        f"{file.relative_to(PACKAGE)} imports {name}"
        for file in outside_the_store()
        for name in imports(file)
        if (part := re.match(r"josh_units\.(store|cluster|sql)\b\.?(\w*)", name))
        if part[1] != "store" or part[2] not in public
    ]
    assert strays == []


def test_nothing_outside_the_store_opens_a_transaction_or_knows_sql():
    uses = re.compile(r"\.transaction\(|\.sql\.|\.coordinator\b|\b(FROM|INTO|UPDATE) ingestion_")
    assert [file.name for file in outside_the_store() if uses.search(file.read_text())] == []


def test_no_operation_on_runs_asks_which_coordinator_it_has():
    asks = re.compile(r"isinstance\([\w.]*coordinator|\b(if|and|or|not) [\w.]*coordinator\.host\b")
    askers = {file.stem for file in PACKAGE.glob("store/*.py") if asks.search(file.read_text())}
    # These open, check, copy or leave a database as a whole.
    assert askers == {"session", "databases", "backups", "transfer", "upkeep"}


def test_only_the_store_wakes_a_service_for_what_it_has_written():
    wakes = [file.name for file in PACKAGE.glob("store/*.py") if ".wake(" in file.read_text()]
    assert wakes == ["operations.py"]


def test_each_public_function_has_a_docstring():
    bare = [
        f"{file.relative_to(PACKAGE)}: {node.name}"
        for file in PACKAGE.rglob("*.py")
        for node in ast.parse(file.read_text()).body
        if isinstance(node, ast.FunctionDef) and not node.name.startswith("_")
        if not ast.get_docstring(node)
    ]
    assert bare == []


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


def test_the_runner_compiles_no_pattern_that_a_fire_may_not_need():
    script = """if True:
        import re, sys, josh_units.runner.fire, josh_units.shell.checks
        print(*{
            name
            for name, module in sys.modules.items() if name.startswith("josh_units")
            if any(isinstance(value, re.Pattern) for value in vars(module).values())
        })
    """
    shown = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert shown.split() == ["josh_units.shell.grammar"]  # which tries nearly all on any script


def test_the_command_line_starts_without_the_heavy_libraries():
    loaded = modules_after("import josh_units.cli.main, josh_units.health.snapshot")
    assert "typer" in loaded
    assert loaded & {"jinja2", "croniter", "sqlite_utils", "flask", "waitress"} == set()
