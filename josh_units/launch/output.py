"""Where the output of a run that was started by hand goes."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Output:
    """Descriptors, or None to show nothing."""

    job: int | None = 1
    runner: int | None = 2


SILENT = Output(None, None)
