import os
import sys

try:
    from josh_units.runner.main import main

    sys.exit(main(sys.argv[1:]))
except Exception as error:
    # Python would exit 1, which tells `OnFailure=` that the failure is on record already.
    sys.excepthook(type(error), error, error.__traceback__)
    sys.exit(os.EX_SOFTWARE)
