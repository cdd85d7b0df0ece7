"""The CPU reads a large input in another order, and streams a large output past the caches.

Neither may change a bit. Tiny slices switch off the first, and a few rows alone the second.
"""

import numpy as np
import pytest

from harness import Daemon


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
