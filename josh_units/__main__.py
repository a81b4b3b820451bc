"""The entry point of our own units. A verb that they start often is run without the parser."""

import sys

from josh_units.cli import on_demand

if len(sys.argv) == 2 and sys.argv[1] in on_demand.VERBS:
    on_demand.main(sys.argv[1])
else:
    from josh_units.cli.main import main

    main()
