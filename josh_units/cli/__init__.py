"""The command line, and the only place that prints for people.

Debian 12's typer sets the style: options are default values, since it ignores `Annotated`, and
`Optional` stands for `| None`. Each verb imports what it needs when it is called, to start quickly.
"""

import sys

# Debian's typer imports rich wherever it can, which takes longer than most verbs do, and then draws
# boxes around errors. None is Python's way to refuse an import.
sys.modules.setdefault("rich", None)  # type: ignore[arg-type]
