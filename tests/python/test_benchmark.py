"""That the benchmark of masks, groups and quantiles runs and reports; never how fast."""

import os
import re
import subprocess
import sys

import pytest

from harness import ROOT
from python.support import PACKAGE_PATH


@pytest.mark.plain_build
def test_every_part_reports(gpureduce, ml_dtypes):
    path = os.pathsep.join([str(PACKAGE_PATH), str(ROOT / "tests"), *sys.path])
    table = subprocess.check_output(
        [sys.executable, ROOT / "tests/bench/choices.py", "--size", "0.003", "--repeats", "1"],
        env=os.environ | {"PYTHONPATH": path},
        text=True,
    )
    plain, peers, data, scaling = table.strip().split("\n\n")
    assert len(re.findall(r"\d%$", plain, re.MULTILINE)) == 49
    assert len(re.findall(r"^    numpy", peers, re.MULTILINE)) == 7
    assert len(re.findall(r"\dx$", data, re.MULTILINE)) == 8
    assert len(re.findall(r"\dx +[\d.]+%$", scaling, re.MULTILINE)) == 7
