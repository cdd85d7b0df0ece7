"""Python programs of a release keep working. The package has its own copy of the C library."""

import importlib.util
import json
import re
import sys

import pytest

from harness import ROOT, require
from release.jobs import assert_same_results
from release.versions import run

pytestmark = pytest.mark.plain_build

REQUIRED = "<class 'inspect._empty'>"
POSITIONAL = "POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD"


def ask(version, daemon, question, local_threads="0"):
    """With no local threads, today's package sends every job to the daemon, as the release did."""
    environment = version.environment(daemon) | {"GPUREDUCE_LOCAL_THREADS": local_threads}
    command = sys.executable, "-m", "release.python_client", question
    answer = json.loads(run(*command, env=environment, cwd=ROOT / "tests"))
    assert answer["package"].startswith(str(version.build / "python"))
    return answer["report"]


@pytest.fixture(scope="module")
def released_results(release, released_daemon):
    return ask(release, released_daemon, "jobs")


def test_every_job_gives_the_same_bits(released_results, pairing):
    assert_same_results(ask(*pairing, "jobs"), released_results)


def test_so_does_every_job_in_the_callers_process(released_results, today, daemon):
    assert_same_results(ask(today, daemon, "jobs", local_threads=""), released_results)


def test_mistakes_raise_the_same_exceptions(release, today, released_daemon, daemon):
    expected = ask(release, released_daemon, "failures")
    assert all(name.endswith("Error") for name in expected.values())
    assert ask(release, daemon, "failures") == expected
    assert ask(today, daemon, "failures") == expected
    assert ask(today, daemon, "failures", local_threads="") == expected


def accepts_the_same_calls(old, new):
    """Parameters keep their names, places and defaults, and new ones are optional."""
    positional = [each for each in old if each[1] in POSITIONAL]
    named = [each for each in old if not each[1].startswith("VAR_")]
    added = [each for each in new if each not in old and not each[1].startswith("VAR_")]
    return (
        new[: len(positional)] == positional
        and all(each in new for each in named)
        and all(default != REQUIRED for _, _, default in added)
    )


def is_compatible(old, new):
    if new is None or old.keys() != new.keys():
        return False
    if "bases" in old:
        # A named tuple with a further field would break programs that unpack it.
        return set(old["bases"]) <= set(new["bases"]) and old["fields"] == new["fields"]
    if old.get("parameters") is not None:
        return accepts_the_same_calls(old["parameters"], new["parameters"] or [])
    return "parameters" in old or old == new


def test_every_public_name_signature_and_default_remains(release, today, daemon):
    old, new = ask(release, daemon, "interface"), ask(today, daemon, "interface")
    assert len(old) > 100
    changed = {name: (was, new.get(name)) for name, was in old.items()}
    assert {name: pair for name, pair in changed.items() if not is_compatible(*pair)} == {}


def test_the_samples_in_the_manual_of_the_release(release, today, daemon):
    """They run as one program. A comment after a print() says what it prints."""
    require(importlib.util.find_spec("ml_dtypes"), "ml_dtypes is not installed")
    manual = (release.source / "docs/python.md").read_text()
    source = "".join(re.findall(r"```python\n(.*?)```", manual, re.S))
    promised = re.findall(r"print\(.*\)  # (.*)", source)
    assert len(promised) > 10
    for package in release, today:
        printed = run(sys.executable, "-c", source, env=package.environment(daemon))
        assert printed.splitlines() == promised


def test_a_daemon_of_the_release_refuses_a_search_as_unsupported(today, released_daemon):
    source = """
import gpureduce
try:
    gpureduce.search(gpureduce.publish("table", [[1.0]]), [1.0], 1)
except gpureduce.UnsupportedError:
    print(gpureduce.sum(gpureduce.open_published("table")))
gpureduce.unpublish("table")
"""
    assert run(sys.executable, "-c", source, env=today.environment(released_daemon)) == "1.0\n"
