"""What a seed stands for: the sources of a host, their jobs, and the things that befall them.

Schedules and blackouts are kept so plain that arithmetic says when they apply.
"""

from dataclasses import dataclass, replace
from itertools import count

MINUTE, HOUR = 60, 3600
POOLS = {"narrow": 1, "wide": 2}
STARTUP_DELAY = 30
MAX_HELD_BACK = 10 * MINUTE
PERIODS = (1, 1, 2, 3, 5, 10, 15)  # minutes, which divide an hour

# How often each thing happens, against the others.
INCIDENTS = {
    "trigger": 6,
    "run_by_hand": 4,
    "pause": 4,
    "resume": 6,
    "kill": 4,
    "kill_in_mid_write": 4,
    "power_cut": 3,
    "step_clock": 2,
    "lock_database": 3,
    "hold_lock": 2,
    "restart_timer": 3,
    "reinstall": 2,
    "plan": 3,
    "mute": 1,
    "unplug": 4,
}


@dataclass(frozen=True)
class Spec:
    """A source, as its owner means it. Times are in seconds."""

    name: str
    period: int | None
    delay: int
    grace: int
    catch_up: bool
    timeout: int
    max_overrun: int
    retry: tuple[int, ...]
    after: tuple[str, ...]
    pool: str | None
    blackout: range  # minutes of each hour
    failure_rate: float
    also_at: int | None  # the minute of each hour that a second schedule names
    at_boot: bool
    has_condition: bool
    depends_on: tuple[str, ...] = ()
    needs_success_within: int | None = None
    ready_by: tuple[int, ...] = ()  # minutes of each hour
    after_empty: bool = False
    expect_every: int | None = None
    unusual: str | None = None
    mail_to: str | None = None

    @property
    def inputs(self):
        return (*self.depends_on, *self.after)

    def has_deadline(self, minute):
        return minute // MINUTE % 60 in self.ready_by

    def has_tick(self, moment):
        is_second = moment // MINUTE % 60 == self.also_at
        return bool(self.period) and (moment % self.period == 0 or is_second)

    def tick_after(self, moment):
        minutes = count((int(moment) // MINUTE + 1) * MINUTE, MINUTE)
        return next(filter(self.has_tick, minutes))

    def is_blacked_out(self, moment):
        return int(moment) // MINUTE % 60 in self.blackout

    def toml(self):
        keys = {
            "command": '"true"',
            "timezone": '"UTC"',
            "timeout": f'"{self.timeout}s"',
            "max_overrun": f'"{self.max_overrun}s"',
            "retry": self.retry and [f"{pause}s" for pause in self.retry],
            "after": list(self.after),
            "pool": self.pool and f'"{self.pool}"',
            "blackout": self.blackout and [f"{self.blackout[0]}-{self.blackout[-1]} * * * *"],
            "depends_on": list(self.depends_on),
            "ready_by": [f"{minute} * * * *" for minute in self.ready_by],
            "after_empty": self.after and self.after_empty and "true",
            "expect_every": self.expect_every and f'"{self.expect_every}s"',
            "unusual": self.unusual and f'"{self.unusual}"',
            "mail_to": self.mail_to and [self.mail_to],
            "mode": not (self.period or self.after) and '"on-demand"',
        }
        if self.inputs and self.needs_success_within:
            keys["needs_success_within"] = f'"{self.needs_success_within}s"'
        if self.has_condition:
            keys |= {"only_if": '"true"', "max_held_back": f'"{MAX_HELD_BACK}s"'}
        keys["schedule"] = ["@reboot"] * self.at_boot
        if self.period:
            minutes = [f"*/{self.period // MINUTE}", self.also_at]
            keys["schedule"] += [f"{one} * * * *" for one in minutes if one is not None]
            keys |= {
                "randomized_delay": f'"{self.delay}s"',
                "grace": f'"{self.grace}s"',
                "startup_delay": f'"{STARTUP_DELAY}s"',
                "catch_up": str(self.catch_up).lower(),
            }
        lines = [f"{key} = {value}\n" for key, value in keys.items() if value]
        return f"[source.{self.name}]\n{''.join(lines)}"


def config_text(specs):
    used = sorted({spec.pool for spec in specs if spec.pool})
    pools = [f"[pool.{name}]\nslots = {POOLS[name]}\n" for name in used]
    return "\n".join([*pools, *(spec.toml() for spec in specs)])


def draw_sources(random):
    specs = {}
    for name in "abcdef"[: random.randint(3, 6)]:
        is_chained = bool(specs) and random.random() < 0.35
        after = random.sample(list(specs), min(random.randint(1, 2), len(specs)))
        has_schedule = not is_chained or random.random() < 0.3
        first = random.randrange(45)
        specs[name] = Spec(
            name,
            period=random.choice(PERIODS) * MINUTE if has_schedule else None,
            delay=random.choice((0, 10, 40)),
            grace=random.choice((30, 300)),
            catch_up=random.random() < 0.3,
            timeout=random.choice((5, 30)) * MINUTE,
            max_overrun=random.choice((5, 15)) * MINUTE,
            retry=random.choice(((), (), (20,), (60, 400))),
            after=tuple(after) if is_chained else (),
            pool=random.choice((None, None, *POOLS)),
            blackout=range(first, first + random.choice((0, 0, 5, 15))),
            failure_rate=random.choice((0, 0.05, 0.3)),
            also_at=random.choice((None, None, random.randrange(60))),
            at_boot=random.random() < 0.25,
            has_condition=random.random() < 0.3,
        )
    return specs


def draw_edit(random, spec):
    """The source as a reinstall leaves it, which may be unchanged."""
    if spec.period is None:
        return spec
    period, delay = random.choice(PERIODS) * MINUTE, random.choice((0, 10, 40))
    return random.choice((spec, replace(spec, period=period), replace(spec, delay=delay)))


def draw_job(random, spec):
    """How long a job would take, and how it would end."""
    longest = random.choices((10, 200, 2400), (85, 12, 3))[0]
    status = "failed" if random.random() < spec.failure_rate else "success"
    return random.uniform(0.1, longest), status


def draw_incident(random):
    return random.choices(list(INCIDENTS), list(INCIDENTS.values()))[0]


def draw_outage(random):
    return random.uniform(5, random.choices((90, HOUR, 48 * HOUR), (5, 3, 2))[0])
