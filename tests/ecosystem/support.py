import numpy as np
from gpureduce._handover import Handover

from python.support import assert_same


def record_handovers(monkeypatch):
    reasons = []
    monkeypatch.setattr(Handover, "__init__", lambda _, reason: reasons.append(reason))
    return reasons


def random_chunks(rng, shape, most=5):
    """They are uneven, and some may be empty."""
    cuts = (np.sort(rng.integers(0, n + 1, rng.integers(most))) for n in shape)
    return tuple(tuple(np.diff([0, *at, n]).tolist()) for at, n in zip(cuts, shape, strict=True))


def assert_computes(lazy, expected):
    """Each Dask array has the bits of its counterpart, and has said truly what it would hold."""
    lazy, expected = (each if isinstance(each, tuple) else (each,) for each in (lazy, expected))
    for array, wanted in zip(lazy, expected, strict=True):
        assert (array.shape, array.dtype) == (wanted.shape, wanted.dtype)
        if hasattr(array, "dask"):
            assert [tuple(map(sum, array.chunks))] == [array.shape]
            array = array.compute(scheduler="synchronous")
        assert_same(array, wanted)
