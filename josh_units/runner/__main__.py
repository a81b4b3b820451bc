import sys

from josh_units.runner.main import main

sys.exit(main(sys.argv[1:]))
