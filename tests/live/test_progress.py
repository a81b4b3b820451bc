"""A class's progress in the sandbox, and `state` under the lock of a real unit."""

from tests.needs import wait_for

APPLICATION = """
import time

class Feed:
    def discover(self, context):
        for number in range(context.state.get("next", 0), 4):
            yield number
            context.state["next"] = number + 1
            context.checkpoint()
        time.sleep(600)

    def fetch(self, number): return 1 / number
    def parse(self, raw): return [raw]
    def load(self, records): pass
"""
CONFIG = """
    [source.feed]
    class = "feed:Feed"
    python = "/usr/bin/python3"
    working_directory = "/opt"
    max_failed_items = 5
"""


def test_progress_outlives_a_killed_unit_and_is_changed_only_between_runs(host):
    host.path("/opt/feed.py").write_text(APPLICATION)
    host.configure(CONFIG)
    host.out("josh-units run feed --detach")
    wait_for(lambda: host.json("josh-units state feed --json")["state"] == {"next": 4})
    assert host.run("josh-units state feed --reset", check=False).returncode == 75
    host.out("systemctl kill --signal=KILL 'josh-feed@*'")
    wait_for(lambda: host.runs("feed")[-1]["status"] != "running")
    shown = host.json("josh-units state feed --json")
    assert (shown["state"], [item["reference"] for item in shown["failed"]]) == ({"next": 4}, [0])
    assert host.json("josh-units state feed --json --forget 0")["failed"] == []
