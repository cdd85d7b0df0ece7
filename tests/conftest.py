import pytest

from harness import Daemon


@pytest.fixture(scope="module")
def daemon():
    """A daemon on the CPU with default settings, shared by the tests of one file."""
    with Daemon() as running:
        yield running
