"""The entry point of the runner, which each source's unit starts."""

import gc
import sys

# What imports make lives until the exit. The collector would search it for garbage again and again,
# which is a good part of the cost of a short run.
gc.set_threshold(100_000)

from josh_units.host.programs import FAILED_ON_RECORD  # noqa: E402 (after the threshold is set)
from josh_units.runner.fire import main  # noqa: E402

exit_code = main(sys.argv[1:])
gc.freeze()  # or it would make one more search at the exit
sys.exit(FAILED_ON_RECORD if exit_code == 1 else exit_code)
