"""Counting records, and `min_records`."""

import os
import subprocess

import pytest

from josh_units.guest.masking import Mask
from josh_units.model.run import EarlierAttempts
from josh_units.runner.job_files import take_count
from tests.runner.test_outcomes import judged, run

pytestmark = [pytest.mark.both_engines, pytest.mark.slow]


@pytest.mark.parametrize(
    ("given", "error"),
    [
        ({"count": 5}, None),
        ({"count": 4}, "min_records is 5, but it loaded 4"),
        ({}, "min_records is 5, but no count is in JOSH_RECORDS_FILE"),
        ({"count": 4, "earlier": EarlierAttempts(most=3)}, "min_records is 5, but it loaded 4"),
        ({"count": 0, "earlier": EarlierAttempts(most=5)}, None),
        ({"earlier": EarlierAttempts(most=3)}, "min_records is 5, but its attempts loaded 3"),
        ({"mode": "backfill"}, None),
        ({"code": 2}, "exited with status 2"),
    ],
)
def test_min_records_takes_the_best_attempt_of_a_command(given, error):
    outcome = judged(min_records=5, **given)
    assert (outcome.status, outcome.error) == ("failed" if error else "success", error)


@pytest.mark.parametrize(
    ("make", "words"),
    [
        ("echo 12 votes.csv >", "holds '12 votes.csv'"),
        ("echo -1 >", "holds '-1'"),
        ("echo 99999999999999999999 >", "holds '999"),
        ("printf '1%99s2' >", "holds '1'"),
        ("touch", "holds ''"),
        ("mkfifo", "not a regular file"),
        ("mkdir", "not a regular file"),
        ("echo 7 > other; ln -s other", "is a link"),
    ],
)
def test_anything_but_a_number_is_no_count(tmp_path, make, words):
    subprocess.run(f"{make} count", shell=True, cwd=tmp_path, check=True)
    count = take_count(str(tmp_path / "count"), Mask({}))
    assert count.records is None
    assert words in count.problem


def test_a_bad_count_is_a_warning_and_its_file_is_removed(site):
    row = run(site, "echo many > $JOSH_RECORDS_FILE")
    assert (row["status"], row["records_loaded"]) == ("success", None)
    assert "holds 'many'" in row["warning"]
    assert os.listdir(site.work("a")) == []
