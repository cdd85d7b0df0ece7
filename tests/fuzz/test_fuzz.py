"""A short seeded run of each target."""

import subprocess

import pytest

from fuzz.fuzzer import command
from fuzz.seeds import SEEDS

RUNS = 3000


@pytest.mark.parametrize("target", SEEDS)
def test_short_run(tmp_path, target):
    # Once a second libFuzzer would run its corpus again, and could then pass the count.
    flags = ["-seed=1", f"-runs={RUNS}", "-reload=0"]
    done = subprocess.run(
        command(target, tmp_path, *flags), capture_output=True, timeout=600, check=False
    )
    log = done.stderr.decode(errors="replace")
    assert done.returncode == 0 and f"Done {RUNS} runs" in log, log[-8000:]
