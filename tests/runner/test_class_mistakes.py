"""Classes that would seem to work, and lose data."""

import sys

import pytest

pytestmark = pytest.mark.slow

SOUND = """
class Sound:
    def discover(self, context): return [1]
    def fetch(self, reference): return reference
    def parse(self, raw): return ["a", "b"]
    def load(self, records): pass

async def save(): return 7

class Feed(Sound):
    """


def run(site, method, later=""):
    site.write("app.py", SOUND + method)
    site.install(
        f'[source.a]\nclass = "app:Feed"\npython = "{sys.executable}"\nworking_directory = "."'
    )
    site.write("app.py", f"{SOUND}{method}\n{later}")
    site.cli("run", "a", code=None)
    return site.runs("a")[0]


@pytest.mark.parametrize(
    ("method", "words"),
    [
        ("def parse(self, raw): return {'id': 1}", "one dict; write `yield record`"),
        ("async def parse(self, raw): return 'text'", "one str"),
        ("def parse(self, raw): return b'text'", "one bytes"),
        ("def discover(self, context): return 'url'", "one str; write `yield reference`"),
        ("def load(self, records): yield", "with no `yield`"),
        ("async def load(self, records): yield", "with no `yield`"),
        ("def load(self, records): return map(print, records)", "never ran"),
        ("def discover(self, c): c.state['n'] = 1", "discover returned None"),
        ("def parse(self, raw): rows = [raw]", "write `return []`"),
        ("def parse(self, raw): return None", "write `return []`"),
        ("def parse(self, raw):\n        return [1]\n        yield", "write `yield from`"),
        ("def discover(self, c): return {'a': 1}", "`return list(the_dict)` for its keys"),
        ("def load(self, records): return False", "load returned False"),
        ("def load(self, records): return -1", "load returned -1"),
        ("def discover(self, c): c.state['n'] = [{42: 10}]; return []", "[0] has the key 42"),
        ("def discover(self, c): c.state['n'] = (1, 2); c.checkpoint()", "['n'] is a tuple"),
        ("async def fetch(self, reference): raise BaseException('odd')", "BaseException: odd"),
    ],
)
def test_a_mistake_fails_and_says_what_to_write(site, method, words):
    row = run(site, method)
    assert (row["status"], row["records_loaded"]) == ("failed", 0)
    assert words in row["error"]
    assert "driver.py" not in row["output"]
    assert "asyncio" not in row["output"]
    assert site.sql("SELECT * FROM ingestion_state") == []


@pytest.mark.parametrize(
    ("method", "loaded"),
    [
        ("def load(self, records): records.clear()", 2),
        ("async def load(self, records): return save()", 7),
        ("def fetch(self, reference): yield b'chunk'", 2),
        ("def fetch(self, reference): pass", 2),
    ],
)
def test_what_may_be_meant_succeeds(site, method, loaded):
    row = run(site, method)
    assert (row["status"], row["records_loaded"], row["warning"]) == ("success", loaded, None)


@pytest.mark.parametrize("body", ["return {1: 'a'}.get(r)", "raw = {1: 'a'}.get(r); return raw"])
@pytest.mark.parametrize("references", [[1, 2], [2]])
def test_fetch_may_return_none_and_gets_a_warning_if_it_always_does(site, body, references):
    row = run(
        site,
        f"def discover(self, context): return {references}\n"
        f"    def fetch(self, r): {body}\n"
        "    def parse(self, raw): return raw and [raw]",
    )
    assert (row["status"], row["records_loaded"]) == ("success", references.count(1))
    assert ("fetch returned None for every" in (row["warning"] or "")) == (1 not in references)


def test_a_stop_iteration_at_import_keeps_its_traceback(site):
    row = run(site, "pass", later="next(iter([]))")
    assert row["error"].startswith("import failed: StopIteration")
    [frame] = [line for line in row["output"].splitlines() if line.startswith("  File")]
    assert "app.py" in frame
