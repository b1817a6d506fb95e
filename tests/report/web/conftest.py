import contextlib

import pytest

from support.viewer import Browser


@pytest.fixture(scope="session")
def chromium():
    with contextlib.closing(Browser()) as running:
        yield running


@pytest.fixture
def browser(chromium):
    """A test fails if its page logs an error, raises an alert or fetches from another host."""
    chromium.complaints.clear()
    yield chromium
    chromium.evaluate("() => 0")
    assert chromium.complaints == []
