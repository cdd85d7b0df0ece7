import pytest

from cli.support import Cli


@pytest.fixture
def cli(daemon, tmp_path):
    return Cli(daemon, tmp_path)
