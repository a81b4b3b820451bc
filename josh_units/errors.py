"""Errors that are expected: each is a cause, a fix and an exit code."""


class JoshUnitsError(Exception):
    """Something could not be done. `hint` says what to do about it."""

    exit_code = 1

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(message, hint)
        self.message = message
        self.hint = hint

    def __str__(self) -> str:
        return f"{self.message}. {self.hint}" if self.hint else self.message

    def within(self, place: str) -> "BadInput":
        """Return the same mistake, with the file, source or key where it was found in front."""
        return BadInput(f"{place}: {self.message}", self.hint)


class BadInput(JoshUnitsError):
    """The caller's arguments or files are wrong."""

    exit_code = 2


class Mistakes(BadInput):
    """Every mistake that one reading found, so that one edit can mend them all."""

    def __init__(self, mistakes: list[BadInput]) -> None:
        super().__init__("\n".join(map(str, mistakes)))
        self.mistakes = mistakes


class OnlyWatched(BadInput):
    """A verb is refused because its source is a timer that is not ours."""


class LockHeld(JoshUnitsError):
    """Another run of the source holds its lock."""

    exit_code = 75


class StillRunning(JoshUnitsError):
    """A command is refused because a run of that source is in its way."""

    def __init__(self, message: str, source: str) -> None:
        hint = f"Try again when it has ended, or end it with `josh-units stop {source}`."
        super().__init__(message, hint)


class Paused(JoshUnitsError):
    """A trigger is refused because its source is paused."""

    def __init__(self, name: str) -> None:
        super().__init__(
            f"{name} is paused, and so refuses triggers",
            f"Use `josh-units resume {name}`, or `josh-units run {name}` for one run.",
        )


class DatabaseUnusable(JoshUnitsError):
    """The records cannot be read or written."""


class DatabaseLost(DatabaseUnusable):
    """The database is missing, though sources are installed."""

    def __init__(self, message: str) -> None:
        super().__init__(
            message,
            "Restore it, or run `josh-units install --start-empty` "
            "to go on with no history, pauses or carried state.",
        )


class DatabaseDamaged(DatabaseUnusable):
    """The file is there, and is no sound database of ours."""


class DatabaseMoved(DatabaseUnusable):
    """An install has just put the records in another place."""


class DatabaseUnreachable(DatabaseUnusable):
    """The server does not answer now, and may in a moment."""


class NotAMember(DatabaseUnusable):
    """The cluster does not know this host as this very machine."""


class RunClosed(DatabaseUnusable):
    """Another host of the cluster has closed this runner's run."""

    def __init__(self, run_id: int) -> None:
        super().__init__(f"run {run_id} is no longer open in the cluster's database")
