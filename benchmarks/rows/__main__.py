"""python3 -m rows ROW PAIRS SHRINK, where 0 pairs stands for the row's usual number."""

import sys
from importlib import import_module

name, pairs, shrink = sys.argv[1:]
row = import_module(f"rows.{name}")
row.run(int(pairs) or row.PAIRS, int(shrink))
