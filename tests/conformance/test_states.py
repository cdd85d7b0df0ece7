"""A partial state does not depend on which NaN it met."""

import numpy as np
import pytest

from service.wire import Client, job, pb, succeeded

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
