"""The benchmark runs and judges its figures rightly, whatever they are. An idle daemon sleeps."""

import os
import re
import subprocess
import time
from contextlib import ExitStack

import pytest

from harness import BIN, Daemon, require
from load import footprint
from service.wire import MIB, PATIENCE_SECONDS, Client, ones, pb

ROWS = ["round-trip", "pipelined", "neighbour", "slowest", "shares", "idle"]


def test_every_row_is_judged_by_its_figure_and_target():
    require(os.geteuid() == 0, "only root can be two users")
    command = [BIN / "latency", "--seconds", "0.01", "--large-mib", "1"]
    row, judged_rows = None, {}
    for line in subprocess.check_output(command, text=True, timeout=600).splitlines():
        row = row if line.startswith(" ") else line
        if judged := re.search(r"(\S+) \S+ +([<>]=) (\S+) +(\S+)$", line):
            value, bound, target, verdict = judged.groups()
            margin = (float(target) - float(value)) * (1 if bound == "<=" else -1)
            if margin:  # A figure that was rounded to its target may lie on either side.
                assert verdict == ("met" if margin > 0 else "MISSED"), line
            judged_rows[row] = True
    assert list(judged_rows) == ROWS


@pytest.mark.parametrize("simulator", [None, "hip64"], ids=["cpu", "gpu"])
def test_an_idle_daemon_does_not_wake(simulator):
    """It has no watchdog here. Timers that its last jobs started may run out first."""
    with Daemon(simulator=simulator) as daemon, ExitStack() as stack:
        for client in [stack.enter_context(Client(daemon)) for _ in range(10)]:
            client.assert_alive()
            assert client.run(pb.SUM, ones(MIB), device=pb.CPU) == MIB

        quiet_since, latest = time.monotonic(), None
        deadline = quiet_since + PATIENCE_SECONDS
        while time.monotonic() - quiet_since < 2.1:
            time.sleep(0.05)
            assert time.monotonic() < deadline, "the daemon keeps waking"
            earlier, latest = latest, footprint.switches(daemon)
            if not latest or latest != earlier:
                quiet_since = time.monotonic()
