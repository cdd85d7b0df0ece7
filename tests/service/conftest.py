import pytest

pytest.register_assert_rewrite("service.wire")

from service.wire import Client  # noqa: E402


@pytest.fixture
def client(daemon):
    """A fresh connection to the daemon of this file."""
    with Client(daemon) as connected:
        yield connected
