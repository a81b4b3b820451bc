"""The files that arrive all through a soak. Each is written in place, in two halves."""

import itertools
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from tests.soak.evidence import Event
from tests.soak.plan import SETTLE


@contextmanager
def delivering(inboxes, seed, note):
    """Files arrive while the block lasts, whatever it does to the hosts."""
    is_over = threading.Event()
    with ThreadPoolExecutor(1) as thread:
        deliveries = thread.submit(_deliver, inboxes, random.Random(seed), note, is_over)
        try:
            yield
        finally:
            is_over.set()
    deliveries.result()


def _deliver(inboxes, chance, note, is_over):
    numbers = itertools.count()
    while not is_over.wait(chance.uniform(1, 10)):
        chosen = chance.sample(inboxes, len(inboxes) // 3) * chance.randint(1, 4)
        files, began = [inbox / f"{next(numbers)}.csv" for inbox in chosen], time.time()
        _append(files, "begin\n")
        time.sleep(0.7 * SETTLE)  # time enough for a job to get them, if nothing held it back
        _append(files, "end\n")
        ended = time.time()
        for file in files:
            note(Event("file", began, ended, file.parent.name, file.name))


def _append(files, text):
    for file in files:
        with file.open("a") as opened:
            opened.write(text)
