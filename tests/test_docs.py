"""The manual is whole, and its examples work."""

import re

import pytest
import typer

from josh_units.cli.main import app
from josh_units.config import keys
from josh_units.config.documents import read_documents
from josh_units.config.loader import load
from josh_units.model.health import HEALTH_COLUMNS, STATES
from tests.needs import PROJECT

PAGES = [*sorted(PROJECT.glob("*.md")), *sorted((PROJECT / "docs").rglob("*.md"))]


def page(name):
    return (PROJECT / "docs" / name).read_text()


def examples(language):
    return [
        pytest.param(text, id=f"{file.stem}-{number}")
        for file in PAGES
        for number, text in enumerate(
            re.findall(rf"```{language}\n(.*?)```", file.read_text(), re.S)
        )
    ]


def test_every_verb_and_option_is_in_the_reference():
    reference = page("reference/commands.md")
    common = reference.partition("\n## ")[0]
    missing = []
    for name, command in typer.main.get_command(app).commands.items():
        rows = [row for row in reference.splitlines() if re.match(rf"\|[^|]*`{name}[ `]", row)]
        if not rows and not command.hidden:
            missing.append(name)
        for row in rows:
            guides = [page(guide) for guide in re.findall(r"ee \[.*?]\(\.\./(guides/.*?md)\)", row)]
            commands = [command, *getattr(command, "commands", {}).values()]
            options = [opt for c in commands for p in c.params for opt in p.opts if opt[:2] == "--"]
            missing += [
                f"{name} {opt}" for opt in options if opt not in "".join([common, row, *guides])
            ]
    assert missing == []


@pytest.mark.parametrize(
    "table", ["source.NAME", "[discover]", *sorted(keys.TABLES.keys() - {"defaults"})]
)
def test_every_key_is_in_the_reference(table):
    own = {"source.NAME": keys.SOURCE, "[discover]": keys.DISCOVER.keys() - keys.SOURCE.keys()}
    sections = page("reference/configuration.md").split("\n## ")
    [section] = [text for text in sections if f"`[{table}]`" in text.partition("\n")[0]]
    first_cells = "".join(re.findall(r"^\|[^|]*", section, re.M))
    assert [
        key for key in own.get(table) or keys.TABLES[table] if f"`{key}`" not in first_cells
    ] == []


def test_every_state_column_and_metric_is_in_the_reference(site):
    site.install('[source.a]\ncommand = "true"')
    metrics = re.findall(r"# TYPE (\w+)", site.cli("metrics").stdout)
    names = [*STATES, *HEALTH_COLUMNS, *metrics]
    assert [name for name in names if f"`{name}`" not in page("reference/database.md")] == []


@pytest.mark.parametrize("option", ["--json", "--root"])
def test_the_reference_names_the_verbs_that_lack_a_common_option(option):
    [row] = re.findall(rf"^\| `{option}\b.*", page("reference/commands.md"), re.M)
    commands = typer.main.get_command(app).commands
    lacking = {
        name
        for name, command in commands.items()
        for one in getattr(command, "commands", {name: command}).values()
        if not command.hidden and not any(option in param.opts for param in one.params)
    }
    assert set(re.findall(r"`([a-z][a-z-]*)`", row)) == lacking


def test_every_field_of_status_and_of_the_api_is_in_the_reference(site):
    site.install('[source.a]\ncommand = "true"')
    [status], [published] = site.json("status"), site.json("dashboard", "--details")
    entry = page("reference/commands.md").partition("\n- `status`:")[2].partition("\n- ")[0]
    assert [key for key in status if key not in HEALTH_COLUMNS and f"`{key}`" not in entry] == []
    assert [key for key in published if f"`{key}`" not in page("reference/http.md")] == []


@pytest.mark.parametrize("text", examples("toml"))
def test_each_configuration_loads(site, text):
    file = site.write("config.toml", text)
    if "[[discover]]" in text:  # its application is not here to ask
        assert read_documents(file).mistakes == []
    else:
        assert load(site.scope, file).warnings == ()


@pytest.mark.both_engines
@pytest.mark.parametrize("text", examples("sql"))
def test_each_query_runs(site, text):
    site.install('[source.bills]\ncommand = "true"')
    assert site.sql(text) or site.states() == {"bills": "paused"}


def test_each_link_leads_somewhere():
    broken = []
    for file in PAGES:
        for path, _, anchor in re.findall(r"]\((?!http)([^)#]*)(#([^)]*))?\)", file.read_text()):
            target = file.parent / path if path else file
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M) if anchor else []
            anchors = [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]
            if not target.exists() or (anchor and anchor not in anchors):
                broken.append(f"{file.name}: {path}#{anchor}")
    assert broken == []


def test_each_guide_begins_with_a_command_and_is_listed_in_the_readme():
    readme = (PROJECT / "README.md").read_text()
    for guide in (PROJECT / "docs/guides").glob("*.md"):
        assert "```sh" in guide.read_text().splitlines()[:8], guide.name
        assert f"(docs/guides/{guide.name})" in readme


@pytest.mark.parametrize("name", ["CONTRIBUTING.md", "docs/architecture.md"])
def test_each_module_that_is_named_exists(name):
    named = re.findall(r"`(\w+/[\w/]+\.py)`", (PROJECT / name).read_text())
    folders = (PROJECT, PROJECT / "josh_units")
    assert named
    assert [path for path in named if not any((top / path).exists() for top in folders)] == []
