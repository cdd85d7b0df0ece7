"""The CPU reads a large input in another order, streams a large output past the caches, and
squares 16-bit floats without converting them.

None may change a bit. Tiny slices switch off the first, and a few rows alone the second.
"""

import numpy as np
import pytest

from harness import Daemon
from service.wire import Client, inline, pb


@pytest.fixture(scope="module")
def finely_sliced():
    with Daemon("--device", "cpu", cpu_slice_elements=1024) as daemon:
        yield daemon


@pytest.fixture
def compute(tmp_path):
    def run(daemon, op, x, axes):
        np.save(tmp_path / "x.npy", x)
        daemon.cli(op, tmp_path / "x.npy", "--axis", axes, "-o", tmp_path / "out.npy")
        return np.load(tmp_path / "out.npy").tobytes()

    return run


def values(shape, dtype):
    """With many ties, zeros of both signs, and one NaN."""
    x = (np.random.default_rng(6).standard_normal(shape, np.float32) * 2).round(1).astype(dtype)
    x.flat[x.size - 5] = np.nan
    return x


@pytest.mark.parametrize(
    "op, dtype, shape, axes",
    [
        ("sum", np.float16, (7001, 203), "1"),  # each lane has its own part of a band
        ("var", np.float32, (7001, 203), "1"),
        ("argmax", np.float32, (7001, 203), "1"),
        ("argmin", np.float16, (2, 700001), "1"),  # pieces of one row fill the lanes
        ("norm", np.float16, (2, 700001), "1"),
        ("var", np.float16, (301, 4099), "0"),  # many sweeps over long lines
        ("argmin", np.float32, (301, 4099), "0"),
        ("mean", np.float32, (37, 9, 43, 100), "0,2"),  # short lines, fetched ahead
    ],
)
def test_the_order_of_reading_changes_no_bit(
    daemon, finely_sliced, compute, op, dtype, shape, axes
):
    x = values(shape, dtype)
    assert compute(daemon, op, x, axes) == compute(finely_sliced, op, x, axes)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_a_streamed_output_has_the_bits_of_a_cached_one(daemon, compute, dtype):
    few = values((33, 4099), dtype)
    copies = (16 << 20) // few.nbytes + 1
    whole = compute(daemon, "softmax", np.tile(few, (copies, 1)), "1")
    assert whole == compute(daemon, "softmax", few, "1") * copies


@pytest.mark.parametrize("dtype", ["F16", "BF16"])
def test_the_squares_of_every_16_bit_float_are_exact(daemon, dtype):
    """Each value is alone in a row, and then among its neighbours."""
    every = np.arange(1 << 16, dtype=np.uint16)
    alone = np.zeros((every.size, 64), np.uint16)
    alone[every, every % 64] = every
    bits = np.concatenate([alone, every.reshape(-1, 64)])
    with np.errstate(invalid="ignore"):
        floats = bits.view("f2") if dtype == "F16" else (bits.astype("u4") << 16).view("f4")
        sums = floats.astype("f8") ** 2
    while sums.shape[1] > 1:
        sums = sums[:, ::2] + sums[:, 1::2]
    x, out = inline(bits.view("f2"), dtype=getattr(pb, dtype)), inline(np.zeros(len(bits)))
    with Client(daemon) as client:
        np.testing.assert_array_equal(
            client.run(pb.NORM, x, out, axes=[1], no_root=True), sums[:, 0]
        )
