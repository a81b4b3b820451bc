"""The sources of a soak, and its own arithmetic of their ticks, deadlines and blackouts."""

import json
import math
from typing import NamedTuple

FOLDER = "/srv/soak"
JOB_FILE = f"{FOLDER}/job"
LEDGER_FILE = f"{FOLDER}/ledger"
INBOX = f"{FOLDER}/inbox"
POOLS = {"one": 1, "three": 3}
DELAY = 40
GRACE = 90
SETTLE = 10
ROUND_TRIP = 0.03  # what is added between a cluster's hosts and its database

# Its arguments are the seconds that it takes and how many of its runs in a hundred fail. A job
# that is killed writes no end, so it says each second that it is still alive. A file is whole
# if its last line is "end".
JOB = f"""
    #!/bin/bash
    say() {{
        echo "$1 $EPOCHREALTIME $JOSH_SOURCE $JOSH_RUN_ID ${{JOSH_SCHEDULED_FOR:--}}" \\
            "$JOSH_ATTEMPT $JOSH_TRIGGERED_BY $$" "${{@:2}}" >> {LEDGER_FILE}
    }}
    say start
    while read -r file; do
        if [[ $(< "$file") == *end ]]; then state=whole; else state=half; fi
        say given "${{file##*/}}" $state
    done < "${{JOSH_FILES:-/dev/null}}"
    while ((SECONDS < $1)); do sleep 1; say alive; done
    RANDOM=$JOSH_RUN_ID
    if ((RANDOM % 100 < $2)); then say failed; exit 1; fi
    say success
"""


class Source(NamedTuple):
    name: str
    minutes: int = 1  # between ticks, or 0 for no schedule
    seconds: int = 0
    failures_in_100: int = 0
    retries: int = 0
    pool: str | None = None
    after: tuple[str, ...] = ()
    depends_on: tuple[str, ...] = ()
    has_blackout: bool = False
    catch_up: bool = False
    sandbox: bool = False
    ready_every: int = 0  # the minutes between deadlines, or 0 for none
    watches: bool = False

    @property
    def period(self):
        return self.minutes * 60

    def ticks(self, first, last):
        """Its ticks from one time to another, both included."""
        return _multiples(self.period, first, last)

    def deadlines(self, first, last):
        return _multiples(self.ready_every * 60, first, last)

    def is_blacked_out(self, time):
        return self.has_blackout and time // 60 % 4 == 0


def _multiples(period, first, last):
    return range(-int(-first // period) * period, int(last) + 1, period) if period else range(0)


def sources(setup):
    """Those of the named setup. A cluster has fewer, since each tick takes a second of its lock."""
    share = 40 if setup == "cluster" else 1

    def several(count, prefix, at_least=1, **keys):
        numbers = range(max(math.ceil(count / share), at_least))
        return [Source(f"{prefix}-{number}", **keys) for number in numbers]

    listed = [
        *several(215, "plain"),
        *several(10, "sandboxed", sandbox=setup != "user"),
        *several(20, "catching-up", catch_up=True),
        *several(6, "two-minutes", minutes=2, catch_up=True),
        *several(4, "three-minutes", minutes=3),
        *several(12, "slow", at_least=2, seconds=20),
        *several(12, "overrunning", seconds=70),
        *several(12, "flaky", seconds=1, failures_in_100=35, retries=2),
        *several(12, "dark", has_blackout=True),
        *several(2, "dark-flaky", has_blackout=True, failures_in_100=35, retries=2),
        *several(3, "dependent", depends_on=("slow-0", "slow-1")),
        *several(3, "asked", minutes=0, seconds=4),
        *several(4, "single-file", at_least=2, seconds=10, pool="one"),
        *several(8, "pooled", at_least=4, seconds=12, pool="three", failures_in_100=10, retries=1),
        *several(4, "punctual", minutes=2, ready_every=2),
        *several(4, "tight", seconds=35, ready_every=1),
        *several(2, "loading", minutes=0, seconds=3, watches=True, ready_every=1),
        *several(2, "shaky-loading", minutes=0, failures_in_100=35, retries=1, watches=True),
        *several(2, "ticking-loading", minutes=2, seconds=15, watches=True),
        Source("broken", minutes=2, failures_in_100=100, ready_every=2),
        Source("behind-broken", minutes=0, after=("broken",), ready_every=2),
        Source("fickle", failures_in_100=50, ready_every=1),
        Source("behind-fickle", minutes=0, seconds=15, after=("fickle",), ready_every=1),
        Source("head", seconds=2),
        Source("left", minutes=0, seconds=3, after=("head",)),
        Source("right", minutes=0, seconds=3, after=("head",), pool="three"),
        Source("tail", minutes=0, after=("left", "right"), ready_every=1),
    ]
    return {source.name: source for source in listed}


def configuration(setup, revision):
    """The TOML. Each revision describes a tenth of the sources anew, which rewrites their units."""
    defaults = {"randomized_delay": f"{DELAY}s", "grace": f"{GRACE}s", "startup_delay": "2s"}
    defaults["shared"] = setup == "cluster"
    tables = {"defaults": defaults | {"timezone": "UTC"}}
    tables |= {f"pool.{name}": {"slots": slots} for name, slots in POOLS.items()}
    for index, source in enumerate(sources(setup).values()):
        description = f"Revision {(revision + index) // 10}"
        tables[f"source.{source.name}"] = _keys(source) | {"description": description}
    return "".join(
        f"[{name}]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items())
        for name, keys in tables.items()
    )


def _keys(source):
    optional = {
        "retry": ["5s"] * source.retries,
        "pool": source.pool,
        "after": source.after,
        "depends_on": source.depends_on,
        "blackout": source.has_blackout and ["*/4 * * * *"],
        "writable": source.sandbox and [FOLDER],
        "ready_by": source.ready_every and f"*/{source.ready_every} * * * *",
        "watch": source.watches and f"{INBOX}/{source.name}/*.csv",
        "settle": source.watches and f"{SETTLE}s",
    }
    keys = {key: value for key, value in optional.items() if value}
    keys["command"] = [JOB_FILE, str(source.seconds), str(source.failures_in_100)]
    keys["sandbox"] = source.sandbox
    if source.catch_up:
        keys["every"] = f"{source.minutes}m"
    elif source.minutes:
        keys["schedule"] = f"*/{source.minutes} * * * *"
    elif not source.after:
        keys["mode"] = "on-demand"
    return keys
