"""These tests need the libraries of requirements.txt, so tests/run-ecosystem runs them."""

import sys

import pytest

from python.support import PACKAGE_PATH

sys.path.insert(0, str(PACKAGE_PATH))


@pytest.fixture
def handovers(monkeypatch):
    """The reason for each call that goes to NumPy, SciPy or PyTorch instead of the kernels."""
    from ecosystem.support import record_handovers

    return record_handovers(monkeypatch)


@pytest.fixture
def on_the_kernels(handovers):
    """Without it, a comparison with the other library could compare that with itself."""
    yield
    assert handovers == []


@pytest.fixture
def connected(daemon, monkeypatch):
    """Afterwards, the package forgets that a socket was named."""
    import gpureduce

    monkeypatch.setattr(gpureduce._session, "_named_socket", None)
    gpureduce.connect(daemon.socket)
    yield
    gpureduce.disconnect()
