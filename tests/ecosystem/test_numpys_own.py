"""NumPy's own tests, read from the installed package, on gpureduce.numpy. -s prints the counts."""

import collections
import json
import os
import re
import subprocess
import sys

import gpureduce.numpy
import pytest

from harness import ROOT
from python.support import PACKAGE_PATH

NAN_FUNCTIONS = [name for name in gpureduce.numpy.__all__ if name.startswith("nan")]
OTHERS = ["average", "median", "percentile", "ptp", "quantile"]

# module: (the functions that are replaced, the tests that are run)
SUITES = {
    "test_nanfunctions": (NAN_FUNCTIONS, ""),
    "test_function_base": (OTHERS, " or ".join(f"Test{name.title()}" for name in OTHERS)),
}

# The tests that match one of these must fail, and all others must pass.
EXCLUSIONS = {
    r"NumberTypes::test_nanfunc_ddof\[nanstd-1d-f\]": (
        "It wants the last bit of np.std in f32. Ours is computed in f64, and rounded once."
    ),
    r"Median::test_allnans\[[efd]-[01]\]": (
        "It counts a warning for each row that is all NaN. We warn once for each call."
    ),
}


def reason_to_exclude(test):
    return next((why for pattern, why in EXCLUSIONS.items() if re.search(pattern, test)), None)


@pytest.mark.parametrize("suite", SUITES)
def test_they_pass(suite, tmp_path):
    replaced, selection = SUITES[suite]
    environment = {
        "PYTHONPATH": f"{PACKAGE_PATH}:{ROOT / 'tests'}",
        "GRED_REPLACED": " ".join(replaced),
        "GRED_OUTCOMES": str(tmp_path / "outcomes.json"),
    }
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-W", "error", "-k", selection]
    command += ["-p", "ecosystem.numpys_own", "--pyargs", f"numpy.lib.tests.{suite}"]
    done = subprocess.run(
        command, cwd=tmp_path, env=os.environ | environment, capture_output=True, text=True
    )
    assert done.returncode in (0, 1), done.stdout + done.stderr
    outcomes = json.loads((tmp_path / "outcomes.json").read_text())

    counts = collections.Counter((outcome, ran) for outcome, ran, _ in outcomes.values())
    print(
        f"\n{suite}: {len(outcomes)} tests; {counts['passed', True]} pass on the kernels, "
        f"{counts['passed', False]} pass without a job, "
        f"{counts['skipped', True] + counts['skipped', False]} are skipped by NumPy"
    )
    failures = {name: text for name, (outcome, _, text) in outcomes.items() if outcome == "failed"}
    for name, text in failures.items():
        print(f"{name}: {reason_to_exclude(name) or text}")
    assert set(failures) == set(filter(reason_to_exclude, outcomes))
    assert counts["passed", True] > 200, "the tests have not reached our functions"
