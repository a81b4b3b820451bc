"""Classes that would seem to work, and lose data."""

import sys

import pytest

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
        ("async def fetch(self, reference): raise BaseException('odd')", "BaseException: odd"),
    ],
)
def test_a_mistake_fails_and_says_what_to_write(site, method, words):
    row = run(site, method)
    assert (row["status"], row["records_loaded"]) == ("failed", 0)
    assert words in row["error"]
    assert "driver.py" not in row["output"]
    assert "asyncio" not in row["output"]


@pytest.mark.parametrize(
    ("method", "loaded", "words"),
    [
        ("def discover(self, c): c.state['n'] = [{42: 10}]", 0, "['n'][0] has the key 42"),
        ("def discover(self, c): c.state['n'] = (1, 2)", 0, "['n'] is a tuple"),
        ("def discover(self, c): return {'a': 1}", 2, "its keys were the references"),
        ("def load(self, records): return False", 0, "load returned False"),
        ("def load(self, records): return -1", 0, "load returned -1"),
        ("def load(self, records): records.clear()", 2, None),
        ("async def load(self, records): return save()", 7, None),
        ("def fetch(self, reference): yield b'chunk'", 2, None),
    ],
)
def test_what_may_be_meant_succeeds(site, method, loaded, words):
    row = run(site, method)
    assert (row["status"], row["records_loaded"]) == ("success", loaded)
    assert words in row["warning"] if words else row["warning"] is None


def test_a_stop_iteration_at_import_keeps_its_traceback(site):
    row = run(site, "pass", later="next(iter([]))")
    assert row["error"].startswith("import failed: StopIteration")
    [frame] = [line for line in row["output"].splitlines() if line.startswith("  File")]
    assert "app.py" in frame
