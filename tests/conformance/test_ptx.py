"""The conformance suite on what the real NVRTC produces, with its PTX run by the simulator."""

import pytest

from conformance.suite import conforms
from harness import Daemon

ALL_BULK = "bulk-from=1,long-rows-from=1,row-block=256"


@pytest.mark.parametrize(
    ("tuning", "flags"),
    [
        # The tour itself fails unless it reaches every operator and every strategy.
        ("", "--size normal --group tour,grouped-tour,conversions"),
        pytest.param("", "--size small", marks=pytest.mark.slow),
        pytest.param("", "--size normal --group states", marks=pytest.mark.slow),
        pytest.param(
            ALL_BULK,
            "--size small --group strategies,answer-strategies,mask-strategies",
            marks=pytest.mark.slow,
        ),
    ],
    ids=["tour", "in-full", "states", "bulk"],
)
@pytest.mark.plain_build
def test_nvrtcs_ptx_conforms(tuning, flags):
    with Daemon(simulator="ptx", gpu_tuning=tuning, gpu_self_check="yes") as daemon:
        assert daemon.status()["gpu"]["compiler"].endswith(", for compute_90")
        conforms("--socket", daemon.socket, "--device", "gpu", *flags.split(), timeout=3600)
