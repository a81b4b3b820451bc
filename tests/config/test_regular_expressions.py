"""Debian 12's Python 3.11.2 mismatches possessive and atomic groups, so the source has none."""

import ast
import re

import pytest

from tests.needs import PROJECT

# A possessive repeat of one character or class is compiled otherwise, and is sound.
UNSOUND = re.compile(r"(?<!\\)(\\\\)*(\)\s*([*+?]|\{[\d,]+\})\+|\(\?>)")


@pytest.mark.parametrize("pattern", ["(?:a|b)*+", "(a) ++", r"(\\)?+", "(a){2,}+", "(?>a)"])
def test_each_form_is_noticed(pattern):
    assert UNSOUND.search(pattern)


def test_no_pattern_has_a_possessive_or_atomic_group():
    found = [
        f"{file.relative_to(PROJECT)}:{node.lineno}"
        for file in (PROJECT / "josh_units").rglob("*.py")
        for node in ast.walk(ast.parse(file.read_text()))
        if isinstance(node, ast.Constant) and UNSOUND.search(str(node.value))
    ]
    assert found == []
