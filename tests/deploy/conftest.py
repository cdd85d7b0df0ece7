import pytest

pytest.register_assert_rewrite("deploy.support", "service.wire")

from deploy.support import install  # noqa: E402


@pytest.fixture(scope="session")
def prefix(tmp_path_factory):
    """An installation, made for another prefix than the build was."""
    folder = tmp_path_factory.mktemp("prefix")
    install(folder)
    return folder
