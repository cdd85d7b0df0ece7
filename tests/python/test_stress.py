import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from python.support import PRELOAD, sanitizer_environment

SIDE_BY_SIDE = 4  # a round spends most of its time waiting


@pytest.mark.parametrize("rounds", [16, pytest.param(1000, marks=pytest.mark.slow)])
def test_no_round_hangs_or_goes_wrong(gpureduce, rounds):
    share = rounds // SIDE_BY_SIDE
    environment = os.environ | (sanitizer_environment(PRELOAD) if PRELOAD else {})

    def run(first):
        command = [sys.executable, Path(__file__).with_name("stress.py"), str(first), str(share)]
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (0, ""), done.stderr

    with ThreadPoolExecutor(SIDE_BY_SIDE) as pool:
        list(pool.map(run, range(0, rounds, share)))
