"""The sources that a seed stands for, and what their jobs load."""

from dataclasses import replace
from typing import NamedTuple

from tests.simulation.scenario import HOUR, MINUTE, Spec

_PERIODS = (5, 10, 15, 20, 30)


class Habit(NamedTuple):
    """How a source's jobs go. Only those that are `fitful` or `sparse` are ever odd."""

    kind: str
    seconds: int

    @property
    def is_steady(self):
        return self.kind in ("steady", "uncounted")


def draw_sources(random):
    specs = {}
    for name in "abcdef"[: random.randint(3, 6)]:
        is_chained = bool(specs) and random.random() < 0.7
        after = random.sample(list(specs), min(random.choice((1, 1, 2)), len(specs)))
        after = tuple(after) if is_chained else ()
        has_schedule = random.random() < (0.2 if is_chained else 0.85)
        first = random.randrange(45)
        specs[name] = Spec(
            name,
            period=random.choice(_PERIODS) * MINUTE if has_schedule else None,
            delay=random.choice((0, 10, 40)),
            grace=300,
            catch_up=random.random() < 0.5,
            timeout=30 * MINUTE,
            max_overrun=HOUR,
            retry=random.choice(((), (), (20,), (60, 300))),
            after=after,
            pool=None,
            blackout=range(first, first + random.choice((0, 0, 0, 0, 5, 15))),
            failure_rate=random.choice((0, 0.05, 0.25)),
            also_at=None,
            at_boot=False,
            has_condition=False,
            depends_on=tuple(one for one in specs if one not in after and random.random() < 0.25),
            needs_success_within=random.choice((None, 8 * MINUTE, 20 * MINUTE, 40 * MINUTE)),
            ready_by=draw_deadlines(random),
            after_empty=random.random() < 0.2,
            expect_every=None if has_schedule else random.choice((None, 35 * MINUTE)),
            unusual=random.choice((None, None, None, "fail", "ignore")),
            mail_to=random.choice((None, None, None, f"{name}@example.org")),
        )
    return list(specs.values())


def draw_deadlines(random):
    """Some fall on a tick."""
    minutes = random.choice((range(60), range(0, 60, 5)))
    return tuple(sorted(random.sample(minutes, random.choice((0, 1, 2, 3)))))


def draw_habit(random):
    kind = random.choice(("steady", "uncounted", "fitful", "fitful", "sparse", "sparse"))
    return Habit(kind, random.choice((3, 3, 80, 200)))


def draw_edit(random, spec):
    changes = [
        {"period": spec.period and random.choice(_PERIODS) * MINUTE},
        {"ready_by": draw_deadlines(random)},
        {"needs_success_within": random.choice((None, 8 * MINUTE, 20 * MINUTE))},
        {"after_empty": not spec.after_empty},
        {},
    ]
    return replace(spec, **random.choice(changes))


def draw_job(random, habit):
    """How long a job would take, what it would load, and whether that is odd for it."""
    seconds = habit.seconds * random.uniform(0.97, 1.03)
    records = None if habit.kind == "uncounted" else random.randint(990, 1010)
    if habit.kind == "sparse":
        return seconds, random.choice((0, 0, records)), True
    if habit.kind == "fitful" and random.random() < 0.12:
        return *random.choice(((seconds, 100), (seconds, 0), (25 * MINUTE, records))), True
    return seconds, records, False
