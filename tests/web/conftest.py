"""The fixtures of the page's tests."""

import pytest

from tests.web.browser import Browser


@pytest.fixture(scope="session")
def browser():
    with Browser() as started:
        yield started
