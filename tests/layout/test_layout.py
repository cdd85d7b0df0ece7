"""The product's folders stay small, and includes go only downwards."""

import subprocess

import pytest

from harness import ROOT, require
from layout import rules

pytestmark = pytest.mark.plain_build

# Every folder of C files, from the top down. A file may include only from its own folder and from
# those after it.
LAYERS = [
    "client/examples",
    "client/python/native",
    "client/cli",
    "client/cli/commands",
    "client/cli/bench",
    "client/cli/doctor",
    "client/cli/logs",
    "client/cli/output",
    "client/cli/jobs",
    "client/cli/session",
    "client/cli/arguments",
    "client/cli/formats",
    "client/cli/util",
    "client/library",
    "client/library/include",
    "server",
    "server/transport",
    "server/telemetry",
    "server/jobs",
    "server/devices/cpu",
    "server/devices/gpu",
    "server/devices",
    "server/schedule",
    "server/memory",
    "server/base",
    "kernels/gpu/passes",
    "kernels/gpu/kernel",
    "kernels/gpu",
    "kernels/cpu/order",
    "kernels/cpu/pairs",
    "kernels/cpu",
    "kernels/cpu/simd/extremes",
    "kernels/cpu/simd/fast",
    "kernels/cpu/simd/order",
    "kernels/cpu/simd/pairs",
    "kernels/cpu/simd",
    "kernels/math/operators",
    "kernels/math",
    "proto",
    "lib",
    "lib/include/gpureduce",
]

# The headers that the build writes, and the files that each stands for.
GENERATED = {
    "all_operators.h": "kernels/math/operators/*.h",
    "gpureduce.pb-c.h": "proto/gpureduce.proto",
    "variants.h": "",
}


@pytest.fixture(scope="module")
def paths():
    """The product's files, including those that have not been added to git yet."""
    require((ROOT / ".git").exists(), "this is not a git checkout")
    command = ["git", "ls-files", "--cached", "--others", "--exclude-standard", ":!tests", ":!docs"]
    listed = subprocess.check_output(command, cwd=ROOT, text=True).splitlines()
    return {path for path in listed if (ROOT / path).exists()}


@pytest.fixture(scope="module")
def graph(paths):
    return rules.include_graph(ROOT, paths, GENERATED)


def test_no_folder_is_crowded(paths):
    assert rules.crowded_folders(paths) == []


def test_no_cycle_of_includes_crosses_folders(graph):
    assert rules.cycles_across_folders(graph) == []


def test_includes_go_only_downwards(graph):
    assert rules.upward_includes(graph, LAYERS) == []
