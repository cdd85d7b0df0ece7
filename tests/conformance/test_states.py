"""A partial state does not depend on which NaN it met, and those of the release still merge."""

import json
from pathlib import Path

import numpy as np
import pytest

from harness import Daemon
from service.wire import Client, job, pb, succeeded

# Written by the release fa3ea92, from the two halves of three rows of f16. The first row has a NaN
# of each sign, which that release kept apart. Each state is cut after its last byte that is not 0.
RELEASED = json.loads(Path(__file__).with_name("released_states.json").read_text())

REDUCTIONS = "SUM MEAN PROD MIN MAX ABSMAX ARGMIN ARGMAX NORM VAR LOGSUMEXP COUNT_NONZERO STATS"
NANS = {
    pb.F16: ("u2", 0x3C00, [0x7FFF, 0xFE00, 0x7C01]),
    pb.BF16: ("u2", 0x3F80, [0x7FFF, 0xFFC0, 0x7F81]),
    pb.F32: ("u4", 0x3F800000, [0x7FFFFFFF, 0xFFC00000, 0x7F800001]),
    pb.F64: ("u8", 0x3FF << 52, [(1 << 63) - 1, 0xFFF8 << 48, (0x7FF << 52) + 1]),
    pb.F8E4M3: ("u1", 0x38, [0x7F, 0xFF]),
    pb.F8E5M2: ("u1", 0x3C, [0x7F, 0xFE, 0x7D]),
}


@pytest.mark.parametrize("nan", [pb.NAN_PROPAGATE, pb.NAN_OMIT], ids=["propagate", "omit"])
@pytest.mark.parametrize("name", REDUCTIONS.split())
def test_every_nan_gives_the_same_state(daemon, name, nan):
    kind, size = (pb.SUMMARY_STATE, 128) if name == "STATS" else (pb.STATE, 64)
    options = {} if name == "STATS" else {"nan": nan}
    with Client(daemon) as client:
        for dtype, (bits, one, nans) in NANS.items():
            for beside in (one, None):
                rows = np.array([[beside or each, each] * 2 for each in nans], bits)
                x = pb.Tensor(dtype=dtype, shape=rows.shape, data=rows.tobytes())
                out = pb.Tensor(dtype=kind, shape=[len(rows)], data=bytes(size * len(rows)))
                reply = succeeded(client.ask(job(getattr(pb, name), x, out, axes=[1], **options)))
                states = reply.outputs[0].tensor.data
                assert states == states[:size] * len(rows), pb.DataType.Name(dtype)


@pytest.mark.parametrize("simulator", [None, "hip64"], ids=["cpu", "gpu"])
def test_states_of_the_release_merge_to_its_results(simulator):
    with Daemon(simulator=simulator) as daemon, Client(daemon) as client:
        for case in RELEASED:
            states = b"".join(bytes.fromhex(one).ljust(64, b"\0") for one in case["states"])
            x = pb.Tensor(dtype=pb.STATE, shape=[2, 3], data=states)
            request = job(getattr(pb, case["op"]), x, axes=[0], state_source=pb.F16)
            assert succeeded(client.ask(request)).outputs[0].tensor.data.hex() == case["result"]
