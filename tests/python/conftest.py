"""The package is imported from the build tree. In a sanitized build only test_sanitized.py is
collected; it runs the rest again in a Python that has the sanitizer's runtime."""

import importlib.util
import os
import sys
from pathlib import Path

import pytest

from harness import BUILD, ROOT, require
from python.support import PACKAGE_PATH, PRELOAD, is_sanitized

if is_sanitized() and not PRELOAD:
    tests = {path.name for path in Path(__file__).parent.glob("test_*.py")}
    collect_ignore = sorted(tests - {"test_sanitized.py"})
sys.path.insert(0, str(PACKAGE_PATH))

# The daemon has a runtime of its own, and its leaks do count.
if PRELOAD:
    del os.environ["LD_PRELOAD"], os.environ["ASAN_OPTIONS"]


@pytest.fixture(autouse=True)
def through_the_daemon(monkeypatch):
    """Most tests are about the way there. test_local.py and every_way() cover the other one."""
    monkeypatch.setenv("GPUREDUCE_LOCAL_THREADS", "0")


@pytest.fixture
def gpureduce(daemon):
    """The package, connected to the daemon of this file."""
    require(
        any(BUILD.glob("python/gpureduce/_native*")), "there were no Python headers to build on"
    )
    import gpureduce

    gpureduce.connect(daemon.socket)
    yield gpureduce
    gpureduce.disconnect()


@pytest.fixture
def served(gpureduce, daemon):
    """The environment of another Python that uses the same daemon."""
    return {"GPUREDUCE_SOCKET": daemon.socket}


@pytest.fixture
def ml_dtypes():
    try:
        import ml_dtypes
    except ImportError:
        require(False, "ml_dtypes is not installed")
    return ml_dtypes


@pytest.fixture(scope="session")
def text_search():
    """The example of that name, as a module."""
    for module in ("gpureduce", "gunicorn", "torch", "transformers"):
        require(importlib.util.find_spec(module), f"{module} is not installed")
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(ROOT / "client/examples")
        return importlib.import_module("text_search")


@pytest.fixture(scope="session")
def embed(text_search):
    """Its model, which pools through whichever daemon the package is connected to."""
    return text_search.Embedder(text_search.MODEL)
