"""The pieces of English that messages share."""

import pytest

from josh_units.text.wording import printable

SCOTLAND = "\U0001f3f4\U000e0067\U000e0062\U000e0073\U000e0063\U000e0074\U000e007f"


@pytest.mark.parametrize(
    "text",
    ["\U0001f469\u200d\U0001f4bb", "\U0001fae9", SCOTLAND, "1\xa02\u202f3\u3000", "a\u200cb"],
)
def test_ordinary_unicode_is_left_alone(text):
    assert printable(text) == text


def test_controls_and_bidi_overrides_are_spelled_out():
    for char in "\0\t\n\r\x1b\x7f\x85\x9b\u2028\u2029\u202a\u202d\u202e\u2066\u2069\udcff":
        assert printable(char) == ascii(char)[1:-1]
