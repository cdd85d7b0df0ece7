import pytest

from python.support import is_sanitized
from release.versions import RELEASES, build_release, install_today


@pytest.fixture(scope="session", params=RELEASES)
def release(request):
    if is_sanitized():
        pytest.skip("a release's programs cannot load a library that was built with a sanitizer")
    return build_release(request.param)


@pytest.fixture(scope="session")
def today(release, tmp_path_factory):
    return install_today(tmp_path_factory.mktemp("today"))


@pytest.fixture(scope="module")
def released_daemon(release):
    with release.daemon() as running:
        yield running


@pytest.fixture(params=["old-client", "old-daemon", "both-new"])
def pairing(request, release, today, released_daemon, daemon):
    """A client's version and a daemon. Tests compare them with the release's client and daemon."""
    return {
        "old-client": (release, daemon),
        "old-daemon": (today, released_daemon),
        "both-new": (today, daemon),
    }[request.param]
