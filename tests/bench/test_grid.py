"""That the grid and the benchmark of ordinary arrays run and report; never how fast."""

import importlib.util
import json
import os
import statistics
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from harness import BUILD, ROOT, require

pytestmark = pytest.mark.plain_build


def run(script, *options):
    require(importlib.util.find_spec("ml_dtypes"), "ml_dtypes is not installed")
    path = BUILD / "python", ROOT / "tests", os.environ.get("PYTHONPATH", "")
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, path))}
    command = sys.executable, ROOT / "tests/bench" / script, "--peers", "NumPy", "--repeats", "1"
    return subprocess.check_output([*command, *options], env=environment, text=True)


def test_the_seed_draws_the_cases_and_the_summary_is_theirs(tmp_path):
    def drawn(seed):
        files = "--json", tmp_path / "times", "--chart", tmp_path / "chart"
        printed = run("grid.py", "--seed", seed, "--cases", "40", "--elements", "3000", *files)
        rows = json.loads((tmp_path / "times").read_text())
        ratios = [row["seconds"]["NumPy"][0] / row.pop("seconds")["gpureduce"][0] for row in rows]
        mean = float(printed.partition("by medians")[2].split()[1])
        assert mean == pytest.approx(statistics.geometric_mean(ratios), abs=0.006)
        return rows

    first, other, again = drawn("1"), drawn("2"), drawn("1")
    assert first == again != other and len({row["op"] for row in first}) > 10
    labels = {element.text for element in ElementTree.parse(tmp_path / "chart").getroot()}
    assert {row["op"] + ", nan omit" * row["omits"] for row in first} <= labels


def test_ordinary_arrays():
    lines = run("ordinary.py", "--mebibytes", "1").splitlines()
    assert [line.split()[0] for line in lines[1:9:2]] == ["sum", "mean", "argmax", "std"]
    assert lines[-2].startswith("geometric mean") and lines[-1].startswith("sum of 1,000")
