"""Settings with which a job would seem to succeed or fail otherwise than its author thinks."""

import re
from collections.abc import Iterator
from typing import Any

from josh_units.source import script_of
from josh_units.system import exit_status
from josh_units.text.wording import quoted

# The parts of a script in which | and & are no operators.
_INERT = re.compile(
    r"""
      <<-?[ ]*['"\\]?(?P<end>\w+)['"]?(?P<rest_of_line>[^\n]*+)
        (?:\n(?!\t*(?P=end)$)[^\n]*+)*+                 # a here-document
    | \\. | '[^']*+' | "(?:[^"\\]|\\.)*+"
    | (?<![^\s;&|(])\#[^\n]*+                           # a comment
    | \$\(\([^()]*+\)\) | \$\{[^{}]*+\}
    | (?:\bin\s|;;)\s*+\(?[^\s()|;]++(?:\s*+\|\s*+[^\s()|;]++)++\s*+\)  # the patterns of a case
    """,
    re.VERBOSE | re.DOTALL | re.MULTILINE,
)
# The runner's other variables are refused. These are not, because version 0.1 accepted them.
_RUNNERS_VARIABLES = ("JOSH_ATTEMPT", "JOSH_RECORDS_FILE", "JOSH_WINDOW_START", "JOSH_WINDOW_END")
_PIPE = re.compile(r"(?<![|>])\|(?!\|)")


def job_warnings(given: dict[str, Any], own: dict[str, Any]) -> Iterator[str]:
    """`given` holds all of a source's valid settings, and `own` those of its own table."""
    script = script_of(given.get("command", ()))
    if script is None and own.get("pipefail") is True:
        yield "pipefail has no effect unless command is a string"
    operators = _INERT.sub(r"_\g<rest_of_line>", script or "")
    if _PIPE.search(operators) and "pipefail" not in given and "pipefail" not in operators:
        yield (
            "command has a pipe, which succeeds whenever its last part does; "
            "set pipefail = true, or false if that is meant"
        )
    if "&>" in operators and not given.get("pipefail"):
        yield (
            "command has &>, with which /bin/sh starts the job in the background and succeeds; "
            "write >FILE 2>&1, or set pipefail = true to get bash"
        )
    for word in exit_status.success_words(given.get("service", ())):
        if exit_status.code_of(word) is None:
            yield f"service.{exit_status.SETTING}: {quoted(word)} is ignored; use ok_exit_codes"
    for name, _ in given.get("environment", ()):
        if name in _RUNNERS_VARIABLES:
            yield f"environment: the runner sets {name}, and its value wins"
