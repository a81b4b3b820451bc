"""Linux's constants that a Python lacks if it was built for an old system, as conda's may be.

The numbers are those of every processor that Debian releases for.
"""

import os
import time

O_PATH: int = getattr(os, "O_PATH", 0o10000000)
O_TMPFILE: int = getattr(os, "O_TMPFILE", 0o20000000 | os.O_DIRECTORY)
CLOCK_BOOTTIME: int = getattr(time, "CLOCK_BOOTTIME", 7)
