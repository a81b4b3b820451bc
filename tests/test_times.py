"""Times and durations as text."""

import pytest

from josh_units.text.times import DAY, HOUR, rough_duration, rough_wait


@pytest.mark.parametrize(
    ("seconds", "behind", "ahead"),
    [
        (-5, "0s", "0s"),
        (59.7, "59s", "1m"),
        (HOUR - 1, "59m", "1h"),
        (HOUR + 60, "1h", "1h"),
        (2 * HOUR - 1, "1h", "2h"),
        (DAY - 60, "23h", "1d"),
        (7 * DAY - 1, "6d", "7d"),
    ],
)
def test_an_age_is_rounded_down_and_a_wait_to_the_nearest(seconds, behind, ahead):
    assert (rough_duration(seconds), rough_wait(seconds)) == (behind, ahead)


def test_a_new_pause_has_all_of_its_time_to_go(site):
    site.install('[source.a]\nschedule = "@daily"\ncommand = "true"')
    site.cli("pause", "a", "--for", "2h")
    assert "2h to go" in site.cli("status").stdout
