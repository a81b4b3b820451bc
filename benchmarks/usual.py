"""Measures how often the rule for unusual runs warns falsely, and how many falls it catches.

Standard output is the table, in Markdown. It needs neither root nor a database.
"""

import argparse
import csv
import math
import random
import time
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable
from datetime import UTC, date, datetime
from typing import NamedTuple

from josh_units.rules.usual import LEVEL_RUNS, RECENT_RUNS, Habit, Sample, moments_like
from josh_units.text.times import DAY, HOUR, MINUTE

START = datetime(2025, 1, 6, 6, tzinfo=UTC).timestamp()
TRIED_FROM = 8  # the run from which on falls are tried
HEADING = (
    "| history | days | false warnings a year | falls to a tenth caught | halvings caught |\n"
    "|---|---|---|---|---|"
)
TAXI_EVENTS = [
    *("2014-11-01", "2014-11-27", "2014-12-25", "2015-01-01", "2015-01-27"),  # labelled in NAB
    *("2014-07-04", "2014-09-01", "2014-10-13", "2014-11-11", "2015-01-19"),  # federal holidays
]


def noisy(draw, level, spread):
    return round(level * draw.lognormvariate(0, spread))


def poisson(draw, mean):
    count, total = 0, draw.expovariate(1)
    while total < mean:
        count, total = count + 1, total + draw.expovariate(1)
    return count


def week(at):
    """Weekends have 30% of a working day, and the night has a fifth of the afternoon."""
    moment = datetime.fromtimestamp(at, UTC)
    hour = 0.6 - 0.4 * math.cos((moment.hour - 3) / 24 * math.tau)
    return (1.1, 1, 1, 1, 0.9, 0.3, 0.3)[moment.weekday()] * hour


KINDS = {
    "steady, 3% noise": lambda draw, at: noisy(draw, 1000, 0.03),
    "steady, 10% noise": lambda draw, at: noisy(draw, 1000, 0.1),
    "weekly, 7% noise": lambda draw, at: noisy(draw, 20_000 * week(at), 0.07),
    "growing 1% a day, 5% noise": lambda draw, at: noisy(
        draw, 1000 * 1.01 ** ((at - START) / DAY), 0.05
    ),
    "loose, 25% noise": lambda draw, at: noisy(draw, 1000, 0.25),
    "sparse, 80% empty": lambda draw, at: noisy(draw, 500, 0.5) * (draw.random() < 0.2),
    "sparse, 40% empty": lambda draw, at: noisy(draw, 500, 0.1) * (draw.random() < 0.6),
    "steady, but 10% empty": lambda draw, at: noisy(draw, 500, 0.1) * (draw.random() < 0.9),
    "wild, 100% noise": lambda draw, at: noisy(draw, 1000, 1),
    "small, about 4": lambda draw, at: poisson(draw, 4),
    "small, about 20": lambda draw, at: poisson(draw, 20),
}


def at_month_end(at):
    return datetime.fromtimestamp(at + DAY, UTC).day == 1


def heavy_tailed(draw):
    """Student's t with three degrees of freedom."""
    return draw.gauss() / math.sqrt(draw.gammavariate(1.5, 2) / 3)


class Other(NamedTuple):
    """A history with a rhythm or a measure of its own. A value of None means that nothing ran."""

    gap: int
    value: Callable
    measure: str = "records"


OTHERS = {
    "every 5 minutes, weekly, 7% noise": Other(5 * MINUTE, KINDS["weekly, 7% noise"]),
    "weekdays only, 5% noise": Other(
        DAY, lambda draw, at: None if time.gmtime(at).tm_wday > 4 else noisy(draw, 1000, 0.05)
    ),
    "daily, five times as much at a month's end": Other(
        DAY, lambda draw, at: noisy(draw, 5000 if at_month_end(at) else 1000, 0.05)
    ),
    "daily, doubling for good in July": Other(
        DAY, lambda draw, at: noisy(draw, 2000 if at > START + 180 * DAY else 1000, 0.05)
    ),
    "daily, 30 MB, 5% noise": Other(DAY, lambda draw, at: noisy(draw, 30e6, 0.05), "bytes_written"),
    "daily, 30m, heavy tails": Other(
        DAY, lambda draw, at: round(1800 * math.exp(0.05 * heavy_tailed(draw))), "seconds"
    ),
    "hourly, 10m, heavy tails": Other(
        HOUR, lambda draw, at: round(600 * math.exp(0.05 * heavy_tailed(draw))), "seconds"
    ),
}


class Result(NamedTuple):
    """What the rule made of one history."""

    days: float
    warned_on: list[date]
    tried: int
    tenths: int
    halves: int


def seeded(kind, seed, gap, days):
    """Make a history of (time, value), which begins on a weekday that the seed chooses."""
    draw = random.Random(f"{kind} {seed} {gap}")
    first = START + seed % 7 * DAY
    value = KINDS.get(kind) or OTHERS[kind].value
    made = ((at, value(draw, at)) for at in range(int(first), int(first + days * DAY), gap))
    return [run for run in made if run[1] is not None]


def habit_at(runs, times, at):
    """Give the habit of those runs that the store would read."""
    chosen = set(range(max(len(runs) - RECENT_RUNS, 0), len(runs)))
    for moment in moments_like(at, "UTC"):
        index = bisect_right(times, moment)
        chosen.update(range(max(index - LEVEL_RUNS - 1, 0), min(index + 1, len(runs))))
    return Habit([runs[index] for index in chosen], at, "UTC")


def replay(history, try_every=1, measure="records"):
    """Judge each run by those before it, and also as if it had loaded a tenth and a half."""
    runs, times, warned_on, caught = [], [], set(), Counter()
    for number, (at, value) in enumerate(history):
        habit, run = habit_at(runs, times, at), Sample(at, **{measure: value})
        if warning := habit.difference(run):
            warned_on.add(datetime.fromtimestamp(at, UTC).date())
        if number >= TRIED_FROM and number % try_every == 0 and value:
            caught[1] += 1
            for part in (10, 2):
                caught[part] += bool(habit.difference(Sample(at, **{measure: value // part})))
        runs.append(run._replace(seconds=run.seconds or 1, was_unusual=bool(warning)))
        times.append(at)
    days = (history[-1][0] - history[0][0]) / DAY
    return Result(days, sorted(warned_on), caught[1], caught[10], caught[2])


def row(name, results):
    days, tried = sum(one.days for one in results), sum(one.tried for one in results)
    false = sum(len(one.warned_on) for one in results) / days * 365
    tenths, halves = sum(one.tenths for one in results), sum(one.halves for one in results)
    return f"| {name} | {days:,.0f} | {false:.1f} | {tenths / tried:.1%} | {halves / tried:.1%} |"


def taxi_rows(path):
    """The file's times are New York's, and are read as UTC so that its clock stays as it is."""
    with open(path, newline="") as file:
        counts = [
            (datetime.fromisoformat(line["timestamp"] + "Z").timestamp(), int(line["value"]))
            for line in csv.DictReader(file)
        ]
    events = [*map(date.fromisoformat, TAXI_EVENTS)]
    for name, gap in (("day", DAY), ("hour", HOUR)):
        totals = Counter()
        for at, count in counts:
            totals[at // gap * gap] += count
        result = replay(sorted(totals.items()))
        others = [d for d in result.warned_on if all(abs((d - e).days) > 1 for e in events)]
        yield row(f"taxis by the {name}", [result._replace(warned_on=others)]), result.warned_on


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.usual", description=__doc__)
    parser.add_argument("csv", nargs="?", metavar="CSV", help="NAB's nyc_taxi.csv")
    parser.add_argument("--first-seed", type=int, default=500, help="lower ones tuned the rule")
    parser.add_argument("--daily", type=int, default=14, metavar="N", help="years of daily runs")
    parser.add_argument("--hourly", type=int, default=2, metavar="N", help="years of hourly runs")
    arguments = parser.parse_args()
    print(HEADING)
    taxis = list(taxi_rows(arguments.csv)) if arguments.csv else []
    for line, _ in taxis:
        print(line, flush=True)
    for name, gap, years in (("daily", DAY, arguments.daily), ("hourly", HOUR, arguments.hourly)):
        seeds = range(arguments.first_seed, arguments.first_seed + years)
        for kind in KINDS if years else ():
            results = [replay(seeded(kind, s, gap, 365), 5 if gap == DAY else 11) for s in seeds]
            print(row(f"{name}, {kind}", results), flush=True)
    for kind, (gap, _, measure) in OTHERS.items():
        count = arguments.daily if gap == DAY else arguments.hourly
        seeds = range(arguments.first_seed, arguments.first_seed + count)
        histories = (seeded(kind, seed, gap, 365 if gap >= HOUR else 30) for seed in seeds)
        if results := [replay(one, 3 if gap == DAY else 11, measure) for one in histories]:
            print(row(kind, results), flush=True)
    for line, days in taxis:
        print(f"\nAll warnings for {line.split('|')[1].strip()}: {', '.join(map(str, days))}")


if __name__ == "__main__":
    main()
