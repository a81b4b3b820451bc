"""Work that a class leaves to threads, futures, tasks and `atexit`. The driver runs alone here."""

import json
import os
import subprocess
import sys

import pytest

from josh_units.guest import DRIVER
from tests.runner.test_progress import Feed

pytestmark = pytest.mark.slow

# Set it to try the driver on another Python, such as 3.8.
PYTHON = os.environ.get("JOSH_TESTS_GUEST_PYTHON", sys.executable)
LIBRARY = """
import asyncio, os, threading

def linger():
    threading.Thread(target=threading.Event().wait, name="monitor").start()

def poll():
    threading.Thread(target=lambda: os.read(os.pipe()[0], 1), daemon=True).start()

class Archive:
    def __del__(self):
        raise ValueError("I/O operation on closed file")

class Client:
    async def close(self):
        raise RuntimeError("Event loop is closed")
    def __del__(self):
        asyncio.ensure_future(self.close())

def keep_alive():
    asyncio.ensure_future(asyncio.sleep(600))

def call(function, *args):
    threading.Thread(target=function, args=args).start()
"""
APPLICATION = """
import asyncio, atexit, dataclasses, multiprocessing, os, queue, sys, threading, time, weakref
from concurrent.futures import Future, ThreadPoolExecutor
from threading import Thread
import library

pool, jobs, kept = ThreadPoolExecutor(1), queue.Queue(), []
fork = multiprocessing.get_context("fork")
log = open("log", "a", buffering=1)

def store(records):
    if records == [int(os.environ["BAD"])]:
        raise OSError("refused")
    print(*records, file=log)

def save(records):
    time.sleep(0.1)  # the last to finish outlasts the grace period
    store(records)

async def save_later(records):
    await asyncio.sleep(0.1)
    store(records)

def write_batches():
    batch = list(iter(jobs.get, None))
    for records in batch:
        save(records)

def write_at_exit():
    threading.main_thread().join()
    while kept:
        save(kept.pop(0))

def save_through_executor(records):
    time.sleep(0.2)
    with ThreadPoolExecutor() as executor:
        executor.submit(store, records).result()

def poll():
    while True:
        time.sleep(0.01)

async def poll_in_loop():
    while True:
        await asyncio.sleep(0.01)

class Base:
    def discover(self, context):
        for number in range(3):
            yield number
            context.state["next"] = number + 1
            context.checkpoint()
    def fetch(self, number): return number
    def parse(self, number): return [number]
    def load(self, records): store(records)

class Feed(Base):
"""
WRITER = (
    "def load(self, r): jobs.put(r)\ndef __init__(self): Thread(target=write_batches).start()\n"
)
POLLER = "def __init__(self): Thread(target=poll, name='poller', daemon=True).start()\n"
POOL = "def __init__(self): self.pool = fork.Pool(1)\n"
WAYS = {
    "thread": "def load(self, r): Thread(target=save, args=[r]).start()",
    "thread with an executor": (
        "def load(self, r): Thread(target=save_through_executor, args=[r]).start()"
    ),
    "thread of a library": "def load(self, r): library.call(save, r)",
    "returned future": "def load(self, r): return pool.submit(save, r)",
    "returned futures": "async def load(self, r): return [pool.submit(save, r)]",
    "dropped future": "def load(self, r): pool.submit(save, r)",
    "future in the loop": (
        "async def load(self, r): asyncio.get_running_loop().run_in_executor(None, save, r)"
    ),
    "dropped task": "async def load(self, r): asyncio.create_task(save_later(r))",
    "kept task": "async def load(self, r): kept.append(asyncio.create_task(save_later(r)))",
    "task in its own loop": (
        "def load(self, r):\n"
        "    async def main(): asyncio.create_task(save_later(r)); await asyncio.sleep(0.15)\n"
        "    asyncio.run(main())"
    ),
    "writer with a sentinel": (
        f"{WRITER}def discover(self, context): yield from super().discover(context); jobs.put(None)"
    ),
    "writer with a sentinel from __del__": f"{WRITER}def __del__(self): jobs.put(None)",
    "daemon with a sentinel from atexit": (
        "def load(self, r): jobs.put(r)\n"
        "def __init__(self):\n"
        "    writer = Thread(target=write_batches, daemon=True); writer.start()\n"
        "    atexit.register(lambda: jobs.put(None) or writer.join())"
    ),
    "writer that waits for the main thread": (
        "def load(self, r): kept.append(r)\n"
        "def __init__(self): Thread(target=write_at_exit).start()"
    ),
    "returned map": "def load(self, r): return pool.map(save, [r])",
    "returned apply_async": f"{POOL}def load(self, r): return self.pool.apply_async(save, [r])",
    "returned imap": f"{POOL}def load(self, r): return self.pool.imap_unordered(save, [r])",
    "returned imap in chunks": f"{POOL}def load(self, r): return self.pool.imap(save, [r], 2)",
    "atexit": "def load(self, r): atexit.register(store, r)",
    "finalize": "def load(self, r): weakref.finalize(jobs, store, r)",
    "__del__": "def load(self, r): kept.append(r)\ndef __del__(self): list(map(store, kept))",
    "returned process": (
        "def load(self, r):\n"
        "    child = fork.Process(target=store, args=[r])\n"
        "    return child.start() or child"
    ),
}


def drive(site, methods, bad=-1, grace=0.05):
    """Give the last report, the saved cursor and the records that have arrived."""
    site.write("site-packages/library.py", LIBRARY)
    site.write("app.py", APPLICATION + "".join(f"    {line}\n" for line in methods.splitlines()))
    orders = dict.fromkeys(["registry", "last_success_at", "window_start", "window_end"])
    orders |= {"name": "a", "class": "app:Feed", "mode": "incremental", "args": [], "run_id": 1}
    orders |= {"attempt": 1, "state": "{}", "variables": {}, "max_failed_items": 0, "grace": grace}
    site.write("orders", json.dumps(orders | {"failed_references": [], "new_references": []}))
    variables = {"JOSH_TIMEZONE": "", "JOSH_LOCAL_DATE": "", "BAD": str(bad)}
    lines = subprocess.run(
        ["sh", "-c", 'exec "$@" 3<orders 4>&1', "sh", PYTHON, DRIVER, "run"],
        cwd=site.folder,
        env=os.environ | variables | {"PYTHONPATH": str(site.folder / "site-packages")},
        stdout=subprocess.PIPE,
        text=True,
        timeout=60,
    ).stdout.splitlines()
    report = json.loads([line for line in lines if line.startswith("{")][-1])
    states = ["{}", *(line[6:] for line in lines if line.startswith("state "))]
    cursor = json.loads(report.get("state") or states[-1]).get("next", 0)
    return report, cursor, sorted(map(int, (site.folder / "log").read_text().split()))


@pytest.mark.parametrize("way", WAYS)
def test_it_is_waited_for(site, way):
    report, cursor, arrived = drive(site, WAYS[way])
    assert (report["stage"], report.get("error"), cursor, arrived) == ("done", None, 3, [0, 1, 2])


@pytest.mark.parametrize("way", WAYS)
def test_its_failure_fails_the_run_and_the_state_passes_nothing_that_is_lost(site, way):
    if way == "atexit" and subprocess.run([PYTHON, "-c", "import sys; sys.orig_argv"]).returncode:
        pytest.skip("before Python 3.10, no hook hears of an exception in an atexit function")
    report, cursor, arrived = drive(site, WAYS[way], bad=1)
    assert ("status 1" if "process" in way else "OSError: refused") in report["error"]
    assert set(range(cursor)) <= set(arrived)


@pytest.mark.parametrize(
    "methods",
    [
        "def load(self, r): kept.append(pool.submit(int, 'x')); kept[-1].exception()",
        "async def load(self, r):\n"
        "    try: await asyncio.create_task(save_later([-1]))\n"
        "    except OSError: pass",
        "async def load(self, r): await asyncio.gather(save_later([-1]), return_exceptions=True)",
        "def load(self, r): atexit.unregister(atexit.register(int, 'x'))",
        "def load(self, r):\n"
        "    try: list(pool.map(store, [[-1], [-1]]))\n"
        "    except OSError: pass",
        "def load(self, r): Thread(target=sys.exit).start()",
        "def __init__(self): kept.append(Future())",
        "def load(self, r): Thread(target=asyncio.new_event_loop().run_forever, daemon=1).start()",
        "@dataclasses.dataclass\n"
        "class Jobs(queue.Queue):\n"
        "    name: str\n"
        "    def __post_init__(self): super().__init__()\n"
        "def load(self, r): jobs = self.Jobs('a'); jobs.put(r); store(jobs.get())",
    ],
)
def test_what_the_class_has_dealt_with_is_no_failure(site, methods):
    report, cursor, _ = drive(site, methods)
    assert (report.get("error"), report["warning"], cursor) == (None, "", 3)


@pytest.mark.parametrize(
    ("methods", "warning"),
    [
        ("def load(self, r): library.linger()", ""),
        ("def load(self, r): library.poll()", ""),
        ("async def load(self, r): library.keep_alive()", ""),
        ("def load(self, r): library.Archive()", "a finalizer of a library failed: ValueError"),
        (
            "async def load(self, r): library.Client()",
            "a task or a callback of a library failed: RuntimeError",
        ),
    ],
)
def test_what_a_library_leaves_behind_fails_no_run(site, methods, warning):
    late = "def __init__(self): kept.append(open('log', 'a')); atexit.register(kept[0].write, '7')"
    report, cursor, arrived = drive(site, f"{methods}\n{late}")
    assert (report["stage"], cursor, arrived) == ("done", 3, [7])
    assert report["warning"].rpartition(": ")[0] == warning


@pytest.mark.parametrize(
    ("methods", "name"),
    [
        (POLLER, "the thread poller"),
        (
            "def load(self, r): store(r); Thread(target=poll, name='poller', daemon=True).start()",
            "the thread poller",
        ),
        (
            "def __init__(self): kept.append(asyncio.create_task(poll_in_loop()))\n"
            "async def load(self, r): store(r)",
            "the task poll_in_loop",
        ),
    ],
)
def test_a_poller_is_ended_with_a_warning(site, methods, name):
    report, cursor, arrived = drive(site, methods)
    assert (report["stage"], report.get("error"), cursor, arrived) == ("done", None, 3, [0, 1, 2])
    assert report["warning"].startswith(f"{name} outlived the class")


def test_a_daemon_that_ends_within_the_grace_period_gets_no_warning(site):
    methods = "def load(self, r): Thread(target=save, args=[r], daemon=True).start()"
    report, cursor, arrived = drive(site, methods, grace=30)
    assert (report["warning"], cursor, arrived) == ("", 3, [0, 1, 2])


@pytest.mark.parametrize(
    ("start", "cursor"), [(POLLER, 0), ("def __init__(s): library.poll()\n", 2)]
)
def test_checkpoints_wait_for_a_thread_of_the_application_and_for_no_other(site, start, cursor):
    fetch = "def fetch(self, n): time.sleep(0.05); return os._exit(1) if n == 2 else n"
    assert drive(site, start + fetch)[1] == cursor


def test_a_run_that_has_failed_does_not_wait_for_a_sentinel(site):
    discover = "def discover(self, context): yield from super().discover(context); 1 / 0"
    report, cursor, arrived = drive(site, WRITER + discover)
    assert report["error"].startswith("discover failed: ZeroDivisionError")
    assert (cursor, arrived) == (0, [])


def test_the_results_of_a_pool_that_was_ended_fail_the_run(site):
    methods = (
        "def discover(self, context): return [0]\n"
        "def load(self, r):\n"
        "    with fork.Pool(1) as pool: return pool.imap_unordered(time.sleep, [600])"
    )
    assert "take them inside its `with` block" in drive(site, methods)[0]["error"]


def test_nothing_of_the_standard_library_is_replaced_but_methods_of_future(site):
    methods = """async def load(self, r):
    import multiprocessing.pool
    for name, module in list(sys.modules.items()):
        if name.startswith(("_josh_units", "__")): continue
        for owner in [module, *(one for one in vars(module).values() if isinstance(one, type))]:
            for key, value in list(vars(owner).items()):
                file = getattr(getattr(value, "__code__", None), "co_filename", "")
                if "/guest/" in str(file):
                    kept.append(f"{owner.__name__}.{key}")
    raise ValueError(" ".join(sorted(set(kept))))"""
    assert drive(site, methods)[0]["error"].rpartition(": ")[2].split() == [
        *("Future.__init__", "Future.cancel", "Future.exception", "Future.result"),
        *("sys.excepthook", "sys.unraisablehook", "threading.excepthook"),
    ]


def test_a_writer_that_gets_no_sentinel_is_cut_off_with_the_state_kept_back(site):
    methods = (
        "    import queue; jobs = queue.Queue()\n"
        "    def write(self): note(f'load {list(iter(self.jobs.get, None))}')\n"
        "    def load(self, records): self.jobs.put(records)\n"
        "    def discover(self, context):\n"
        "        import threading; threading.Thread(target=self.write, name='writer').start()\n"
        "        yield from super().discover(context)"
    )
    feed = Feed(site, methods=methods, keys='timeout = "3s"')
    row = feed.run(end=3)
    assert (row["status"], feed.log(), feed.saved()) == ("timeout", [], (0, []))
    assert "the run waits for the thread writer" in row["output"]


def test_a_reference_that_loads_at_last_is_forgotten_in_spite_of_a_daemon(site):
    methods = (
        "    import threading\n"
        "    threading.Thread(target=lambda: time.sleep(600), daemon=True).start()"
    )
    feed = Feed(site, methods=methods, keys='timeout = "8s"')
    feed.run(end=2, bad=[0])
    assert (feed.run(end=3)["status"], feed.saved()) == ("success", (3, []))


def test_a_checkpoint_counts_as_soon_as_the_work_before_it_is_done(site):
    methods = (
        "def load(self, r): kept.append(Thread(target=store, args=[r])); kept[-1].start()\n"
        "def discover(self, context):\n"
        "    for number in range(3):\n"
        "        yield number\n"
        "        kept[-1].join(); context.state['next'] = number + 1; context.checkpoint()"
    )
    assert drive(site, methods, bad=2)[1:] == (2, [0, 1])


def test_a_failure_at_exit_takes_back_the_checkpoints_and_what_was_forgotten(site):
    load = (
        "    def load(self, records):\n"
        "        import atexit; atexit.register(int, self.plan.get('flushed', 0))"
    )
    feed = Feed(site, methods=load)
    feed.run(end=2, bad=[0])
    row = feed.run(end=4, flushed="no")
    assert (row["status"], feed.saved()) == ("failed", (2, [0]))
    assert row["error"].startswith("an atexit function failed: ValueError")
