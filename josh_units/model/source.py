"""`Source`: one job with every setting decided. Durations are seconds, and None is no limit."""

from typing import Literal, NamedTuple, get_args

from josh_units.model import exit_status
from josh_units.model.paths import ACCOUNT, group_of_source
from josh_units.schedule.blackout import Blackout
from josh_units.schedule.ticks import Calendar, Schedule
from josh_units.shell.scripts import BASH, Command, ShellOptions, program_of
from josh_units.text.times import HOUR, MINUTE, WEEK

# A runner refuses a file of a higher format, and so does one that an upgrade finds in mid-run. A
# release that only adds keys therefore raises the minor format alone.
SETTINGS_FORMAT, SETTINGS_MINOR_FORMAT = 2, 1

Syntax = Literal["systemd", "dotenv"]  # of an env_file
Mode = Literal["scheduled", "manual", "paused", "on-demand"]
MODES: tuple[Mode, ...] = get_args(Mode)
OnUnusual = Literal["warn", "fail", "ignore"]  # what a run that is far from the usual leads to
ON_UNUSUAL: tuple[OnUnusual, ...] = get_args(OnUnusual)

TIMER_PATTERN = r"[A-Za-z0-9_:][A-Za-z0-9_:.@\\-]{0,248}\.timer"

_SETTINGS_FOR_A_CONDITION = (
    *("Environment", "EnvironmentFile", "PassEnvironment", "UnsetEnvironment"),
    *("Group", "SupplementaryGroups"),
)


class Source(NamedTuple):
    """One job with every setting decided."""

    name: str
    mode: Mode = "manual"
    schedule: Schedule | None = None
    timezone: str = "UTC"
    follows_host_zone: bool = False
    command: Command = ()
    class_path: str | None = None  # "module:Class"
    registry: str | None = None  # "module:function", for a discovered object with no import path
    python: str | None = None
    randomized_delay: int = 30
    grace: int = 5 * MINUTE
    catch_up: bool = False
    startup_delay: int = 30
    timeout: int | None = 6 * HOUR
    depends_on: tuple[str, ...] = ()
    needs_success_within: int | None = None
    expect_every: int | None = None
    alert_after_failures: int = 1
    max_pause: int | None = WEEK
    mail_to: tuple[str, ...] = ()
    user: str = ACCOUNT
    working_directory: str | None = None
    environment: tuple[tuple[str, str], ...] = ()
    env_file: str | None = None
    stdin: str | None = None
    sandbox: bool = True
    writable: tuple[str, ...] = ()
    description: str | None = None
    service: tuple[tuple[str, str], ...] = ()
    max_overrun: int | None = HOUR
    is_max_overrun_set: bool = False  # unset, it spares an incremental run that has a timeout
    wait_for_children: int | Literal["next-tick"] = "next-tick"
    pipefail: bool | None = None
    ok_exit_codes: tuple[int, ...] = ()
    min_records: int | None = None
    expect_records_every: int | None = None
    retry: tuple[int, ...] = ()  # the pauses before further attempts
    retry_exit_codes: tuple[int, ...] = ()  # empty for any failure
    after: tuple[str, ...] = ()
    pool: str | None = None
    pool_slots: int = 1
    blackout: Blackout | None = None
    renamed_from: str | None = None
    stated_zone: str | None = None  # the `timezone` key, where the field of that name hides it
    max_failed_items: int = 0
    env_syntax: Syntax | None = None
    preset: Literal["cron"] | None = None
    at_boot: bool = False  # its schedule has @reboot
    only_if: Command = ()
    max_held_back: int | None = WEEK
    mail_output: bool = False
    ping_url_file: str | None = None
    shared: bool = False
    is_redacted: bool = False  # what only root may read is left out, so it cannot be run
    unusual: OnUnusual = "warn"
    after_empty: bool = False
    ready_by: Schedule | None = None  # its ticks are the deadlines
    watch: tuple[str, ...] = ()  # patterns of files
    settle: int = 30
    timer: str | None = None  # a unit that is not ours, whose runs are copied from the journal

    @property
    def inputs(self) -> tuple[str, ...]:
        """The sources in `depends_on` and in `after`, each once."""
        return tuple(dict.fromkeys((*self.depends_on, *self.after)))

    @property
    def texts(self) -> dict[str, str]:
        """The settings in which a secret may be written out, each as one text."""
        stated = {"command": self.command, "only_if": self.only_if, "stdin": self.stdin}
        return {k: v if isinstance(v, str) else " ".join(v) for k, v in stated.items() if v}

    @property
    def schedule_texts(self) -> tuple[str, ...]:
        """Its cron expressions as they were written, with any `@reboot` last."""
        texts = [member.text for member in self.schedule.members] if self.schedule else []
        return (*texts, "@reboot") if self.at_boot else tuple(texts)

    @property
    def schedule_text(self) -> str | None:
        """The same as one text, or None if it has no schedule."""
        return "; ".join(self.schedule_texts) or None

    @property
    def starts_at_boot(self) -> bool:
        """Whether it runs at each boot. A mode that turns its schedule off turns that off too."""
        usual = "scheduled" if self.schedule else "on-demand"
        return self.at_boot and self.unpaused_mode == usual

    @property
    def starts_for_files(self) -> bool:
        """Whether a new file starts it. A manual source gets its files only when it is run."""
        return bool(self.watch) and self.mode != "manual"

    @property
    def timer_schedule(self) -> Schedule | None:
        """The schedule, if a timer follows it. A paused source keeps its timer."""
        return self.schedule if self.mode in ("scheduled", "paused") else None

    @property
    def has_timer(self) -> bool:
        """Whether a timer is meant to start it, be that ours or one that it watches."""
        return bool(self.timer_schedule or self.timer)

    @property
    def has_condition(self) -> bool:
        """Whether a condition may skip its runs: its `only_if`, or one of a watched service."""
        return bool(self.only_if or self.timer)

    @property
    def unpaused_mode(self) -> Mode:
        """The mode that it has when it is not paused."""
        if self.mode != "paused":
            return self.mode
        if self.schedule:
            return "scheduled"
        is_started = self.expect_every or self.after or self.at_boot or self.watch
        return "on-demand" if is_started else "manual"

    @property
    def program(self) -> str:
        """The program that its job starts: the command's, or a class's interpreter."""
        return program_of(self.command) if self.command else self.python or ""

    @property
    def success_codes(self) -> set[int]:
        """The exit codes that are a success, with signals as negative ones."""
        return {0, *self.ok_exit_codes, *exit_status.success_codes(self.service)}

    @property
    def shell_style(self) -> ShellOptions:
        """How failures are found in its script."""
        codes = sorted(code if code > 0 else 128 - code for code in self.success_codes if code)
        return ShellOptions(self.preset == "cron", self.pipefail, tuple(codes))

    @property
    def chosen_paths(self) -> tuple[str, ...]:
        """The paths beside its own folders that the sandbox lets it write."""
        folder = [] if self.working_directory in (None, "/") else [str(self.working_directory)]
        return tuple(dict.fromkeys([*self.writable, *folder]))

    @property
    def own_group(self) -> str | None:
        """The group that keeps it from the processes of the default user's other sources."""
        return group_of_source(self.name) if self.user == ACCOUNT and not self.timer else None

    @property
    def calendar_zone(self) -> str | None:
        """The zone whose days a range follows, or None for the host's."""
        if self.schedule and not self.schedule.interval:
            return self.schedule.zone
        return self.stated_zone or (None if self.timezone == "UTC" else self.timezone)

    @property
    def condition(self) -> "Source":
        """Its `only_if` as a job of its own, with its user and variables but no sandbox."""
        argv = (BASH, "-c", self.only_if) if isinstance(self.only_if, str) else self.only_if
        service = tuple(pair for pair in self.service if pair[0] in _SETTINGS_FOR_A_CONDITION)
        return self._replace(command=argv, sandbox=False, service=service)

    def ticks_like(self, other: "Source") -> bool:
        """Whether both have the same ticks, however their schedules are spelled."""
        first, second = self.timer_schedule, other.timer_schedule
        return first.has_same_ticks(second) if first and second else first == second

    def next_tick(self, after: float) -> int | None:
        """Return the first later tick of its timer that no blackout covers, if there is one."""
        if (schedule := self.timer_schedule) is None:
            return None
        if self.blackout:
            return self.blackout.next_tick(schedule, after)
        return schedule.next_after(after)


class Installed(NamedTuple):
    """A source as the runner needs it."""

    source: Source
    database: str  # as `HostSettings.records` names it
    calendar: Calendar | None = None
    since: float = 0  # when this schedule was installed; earlier ticks do not count
    format: int = SETTINGS_FORMAT  # of the file that it was read from
    minor_format: int = SETTINGS_MINOR_FORMAT
    private_id: str | None = None  # names the file with what only root may read, if there is any
