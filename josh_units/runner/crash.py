"""Telling of an exception that the runner did not expect."""

import os
import traceback
from collections.abc import Callable

from josh_units.errors import JoshUnitsError
from josh_units.runner.journal import ERROR, Journal

_LONGEST_QUOTE = 500


def report(error: Exception, journal: Journal, clean: Callable[[str], str] = str) -> str:
    """Log the traceback, and return the error for the run. `clean` takes secrets out of both."""
    if isinstance(error, JoshUnitsError):
        return clean(str(error))
    journal.log(clean("".join(traceback.format_exception(error))), ERROR)
    frame = traceback.extract_tb(error.__traceback__)[-1]
    what = clean(traceback.format_exception_only(error)[0]).strip()[:_LONGEST_QUOTE]
    return f"the runner crashed: {what} ({os.path.basename(frame.filename)}:{frame.lineno})"
