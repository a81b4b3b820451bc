"""Running a command under strace, and reading the order of its system calls."""

import os
import re
import subprocess

from tests.needs import need_program

_CALLS = "execve,write,pwrite64,fsync,fdatasync,?rename,?renameat,renameat2,?select,pselect6"
_UNFINISHED = " <unfinished ...>"


def trace(site, argv, **environment):
    """Give the calls of the command and its children, each as a line, in the order of their ends.

    A descriptor is followed by its path, as in `fsync(4</folder/file>) = 0`.
    """
    file = site.folder / "trace"
    strace = [need_program("strace"), "-f", "-y", "-s", "8192", "-e", f"trace={_CALLS}", "-o", file]
    subprocess.run([*strace, *argv], env=os.environ | environment, timeout=120, check=True)
    calls, begun = [], {}
    for line in file.read_text().splitlines():
        pid, call = line.split(maxsplit=1)
        if call.endswith(_UNFINISHED):
            begun[pid] = call.removesuffix(_UNFINISHED)
        elif call.startswith("<... "):
            calls.append(begun.pop(pid) + call.partition(" resumed>")[2])
        else:
            calls.append(call)
    return calls


def first(calls, pattern, after=-1):
    """The position of the first call that matches."""
    found = [at for at in positions(calls, pattern) if at > after]
    assert found, f"no call matches {pattern}"
    return found[0]


def positions(calls, pattern):
    return [at for at, call in enumerate(calls) if re.match(pattern, call)]


def write_to(path, text=""):
    """The pattern of a write to a file whose path ends so. Both arguments are patterns."""
    return rf"p?write(64)?\(\d+<[^>]*{path}>, .*{text}"


def sync_of(path):
    return rf"f(data)?sync\(\d+<[^>]*{path}>\) += 0"


def is_synced(calls, path):
    """Whether these calls wrote to the file, and left no write without a sync after it."""
    writes = positions(calls, write_to(path))
    return bool(writes) and bool(positions(calls[writes[-1] :], sync_of(path)))
