"""Prints how many test workers, each with a host, this machine can carry."""

import os
import re
from pathlib import Path

_HOSTS_PER_CORE = 4  # a host mostly waits for the clock
_BYTES_PER_HOST = 2**30  # with its worker, and what a test runs there
_MOST = 24  # about one for each module and Debian; more would have nothing to do


def hosts_for(cores, memory):
    return max(1, min(cores * _HOSTS_PER_CORE, memory // _BYTES_PER_HOST, _MOST))


def available_memory():
    """In bytes. In a container, /proc/meminfo tells of the whole machine."""
    kilobytes = re.search(r"MemAvailable: +(\d+)", Path("/proc/meminfo").read_text())[1]
    files = (
        Path("/sys/fs/cgroup", name) for name in ("memory.max", "memory/memory.limit_in_bytes")
    )
    limits = (file.read_text().strip() for file in files if file.exists())
    return min([int(kilobytes) * 1024, *(int(limit) for limit in limits if limit != "max")])


if __name__ == "__main__":
    print(hosts_for(len(os.sched_getaffinity(0)), available_memory()))
