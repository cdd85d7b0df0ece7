import os

import pytest

from harness import ROOT, Daemon

os.environ["LSAN_OPTIONS"] = f"suppressions={ROOT}/tests/leaks.supp:print_suppressions=0"


@pytest.fixture(scope="module")
def daemon():
    """A daemon on the CPU with default settings, shared by the tests of one file."""
    with Daemon() as running:
        yield running


def pytest_collection_modifyitems(items):
    """The files that take longest go first, so that no worker is left alone with one at the end."""
    longest = {"conformance", "compilers", "gpu", "test_sanitized.py"}
    items.sort(key=lambda item: not longest & {item.path.parent.name, item.path.name})
