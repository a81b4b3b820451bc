"""A FIFO on which systemd listens, so that anyone in the group can wake a service of root's.

A ring carries nothing: the news is in the database. One that comes while the service is busy stays
in the FIFO and starts it again, where a second `systemctl start` would merge with the first.
"""

import os
import select

from josh_units.system import clock


def ring(path: str) -> bool:
    """Wake the service. Gives whether anything is listening."""
    try:
        bell = os.open(path, os.O_WRONLY | os.O_NONBLOCK | os.O_NOFOLLOW)
    except OSError:
        return False
    try:
        os.write(bell, b"\n")
    except BlockingIOError:
        pass  # full of earlier rings
    finally:
        os.close(bell)
    return True


def answer(path: str, wait: float = 0) -> bool:
    """Take every ring so far, after waiting that long for one. Gives whether there was any."""
    try:
        bell = os.open(path, os.O_RDWR | os.O_NONBLOCK | os.O_NOFOLLOW)
    except FileNotFoundError:
        clock.sleep(wait)
        return False
    try:
        return bool(select.select([bell], [], [], wait)[0] and os.read(bell, 1 << 20))
    finally:
        os.close(bell)
