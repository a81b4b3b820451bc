"""A limit on the memory of a running unit."""

import os
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.needs import lacking, wait_for


@contextmanager
def little_memory(host, unit):
    """A container gets no memory controller of its own on cgroup v1, so set one from outside."""
    if "memory" in host.out("cat /sys/fs/cgroup/cgroup.controllers", check=False):
        host.run(f"systemctl set-property --runtime {unit} MemoryMax=60M MemorySwapMax=0")
        yield
        return
    cgroup = Path("/sys/fs/cgroup/memory") / host.name
    if not os.access(cgroup.parent, os.W_OK):
        lacking("it needs a memory controller that it may write to")
    cgroup.mkdir()
    (cgroup / "memory.limit_in_bytes").write_text("60M")
    (cgroup / "memory.swappiness").write_text("0")
    own = os.readlink(f"/proc/{host.init_pid()}/ns/pid")  # another host may have such a unit too
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if os.readlink(process / "ns/pid") == own and unit in (process / "cgroup").read_text():
                (cgroup / "cgroup.procs").write_text(process.name)
    try:
        yield
    finally:
        wait_for(lambda: not (cgroup / "cgroup.procs").read_text())
        cgroup.rmdir()
