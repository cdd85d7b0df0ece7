"""A view of an ordinary array costs what its elements cost, and has the bits it has in place."""

import mmap
import os

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided, sliding_window_view

from python.support import assert_same

PARENT = (400, 50000)


@pytest.mark.parametrize(
    "index",
    [
        np.s_[:, ::10000],
        np.s_[:, ::10001],
        np.s_[::-1, ::-10001],
        np.s_[::7, 3::24999],
        np.s_[::133, ::9999],
    ],
    ids=str,
)
@pytest.mark.parametrize("turned", [False, True])
@pytest.mark.parametrize("rolling", [False, True])
def test_a_sparse_view_leaves_the_rest_of_its_parent_unread(gpureduce, index, turned, rolling):
    """A page of a memory file comes into being when it is first read."""
    with os.fdopen(os.memfd_create("parent"), "r+b") as file:
        file.truncate(4 * np.prod(PARENT))
        x = np.frombuffer(mmap.mmap(file.fileno(), 0), "f4").reshape(PARENT)[index]
        x = x.T if turned else x
        x[:] = 1
        x = sliding_window_view(x, 2, axis=0) if rolling else x
        blocks = os.fstat(file.fileno()).st_blocks
        assert gpureduce.sum(x) == x.size
        assert gpureduce.sum.submit(x, 0).result().sum() == x.size
        assert os.fstat(file.fileno()).st_blocks == blocks


def test_a_copied_view_has_the_bits_of_a_shared_one(gpureduce):
    """With small strides, axes interleave, overlap and continue each other in every way."""
    random = np.random.default_rng(13)
    shared = gpureduce.empty(1 << 14, np.float32)
    shared[:] = random.standard_normal(shared.size) * 10.0 ** random.integers(-3, 4, shared.size)
    plain = np.array(shared)
    for _ in range(1500):
        rank = random.integers(2, 5)
        shape = random.integers(1, 8, rank)
        strides = random.choice([0, 1, 2, 3, 4, 5, 6, 10, 12, 15, 30, 97], rank)
        strides *= random.choice([-4, 4, 4, 4], rank) * random.choice([1, 1, 3])
        axes = tuple(np.flatnonzero(random.random(rank) < 0.7).tolist())
        views = [as_strided(array[array.size // 2 :], shape, strides) for array in (plain, shared)]
        for operator in (gpureduce.sum, gpureduce.var):
            assert_same(*(operator(x, axes) for x in views))
