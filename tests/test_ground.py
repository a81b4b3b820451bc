"""The two stand-ins that keep a fire cheap behave as what they stand in for."""

import json
import pickle

import pytest
from hypothesis import given
from hypothesis import strategies as st

from josh_units import quick_json
from josh_units.record import Record


class Point(Record):
    x: int
    y: int = 2


def test_a_record_is_a_named_tuple():
    assert Point(1) == Point(y=2, x=1) == Point._make([1, 2]) == (1, 2)
    assert Point(1)._replace(y=3)._asdict() == {"x": 1, "y": 3}
    assert repr(pickle.loads(pickle.dumps(Point(1)))) == "Point(x=1, y=2)"
    with pytest.raises(AttributeError):
        Point(1).x = 5


@pytest.mark.parametrize(
    ("values", "named"), [((), {}), ((1, 2, 3), {}), ((1,), {"x": 1}), ((1,), {"z": 1})]
)
def test_a_record_refuses_wrong_arguments(values, named):
    with pytest.raises(TypeError, match="Point takes x, y"):
        Point(*values, **named)


SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text()


@given(st.recursive(SCALARS, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner)))
def test_quick_json_reads_what_json_writes(value):
    assert quick_json.loads(json.dumps(value, indent=1)) == value


@pytest.mark.parametrize("text", ["", "{", "{} x", '{"a": }'])
def test_quick_json_refuses_what_json_refuses(text):
    with pytest.raises(json.JSONDecodeError):
        quick_json.loads(text)
