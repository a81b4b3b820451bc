import os
import sys

from josh_units.runner.main import main

exit_code = main(sys.argv[1:])
# All is written and closed, and tearing the interpreter down would add a fifth to a fire.
os._exit(exit_code)
