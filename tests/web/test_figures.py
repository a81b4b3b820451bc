"""The line of durations."""

import pytest

from josh_units.store import Event
from josh_units.web.figures import SPARK_HEIGHT, spark


def runs(outcome, *durations):
    return [Event(0, False, outcome, 1, seconds, False) for seconds in durations]


@pytest.mark.parametrize("outlier", ["timeout", "success"])
@pytest.mark.parametrize("slow", [1, 5])
def test_one_long_run_hides_no_slowdown(outlier, slow):
    found = spark(runs(outlier, 21600) + runs("success", *[10] * 15, *[50] * slow))
    usual, latest = found.points[5][1], found.points[-1][1]
    assert usual - latest >= SPARK_HEIGHT / 4
    assert found.usual == 10
    assert len(found.failures) == (outlier == "timeout")
    assert len(found.off_scale) == (outlier == "success") + (slow == 1)


@pytest.mark.parametrize("outcome", ["success", "failed"])
@pytest.mark.parametrize("durations", [[0], [0, 0, 7], [3], [1, 900]])
def test_any_history_fits_the_figure(outcome, durations):
    found = spark(runs(outcome, *durations))
    heights = [y for _, y in found.points + found.failures]
    assert len(heights) == len(durations)
    assert all(0 < y < SPARK_HEIGHT for y in heights)
    assert (found.usual is None) == (outcome == "failed")
