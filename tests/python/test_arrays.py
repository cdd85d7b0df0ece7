"""Memory of every kind as an operand."""

import gc
import os
import sys
import weakref

import numpy as np
import pytest

from harness import Daemon
from python.support import assert_same, eventually, values

VIEWS = {
    "transposed": lambda x: x.transpose(2, 0, 1),
    "stepped": lambda x: x[::2, 1:, ::3],
    "reversed": lambda x: x[::-1, :, ::-1],
    "broadcast": lambda x: np.broadcast_to(x[:, :1], x.shape),
    "windows": lambda x: np.lib.stride_tricks.sliding_window_view(x[0], 3, 1),
}


def swapped(x):
    return x.astype(x.dtype.newbyteorder())


def unaligned(x):
    copy = np.ndarray(x.shape, x.dtype, bytearray(x.nbytes + 1), 1)
    copy[...] = x
    return copy


def field(x):
    records = np.zeros(x.shape, [("value", x.dtype), ("flag", "u1")])
    records["value"] = x
    return records["value"]


class Foreign:
    """Offers DLPack, and nothing else."""

    def __init__(self, array, device=1):
        self.__dlpack__ = array.__dlpack__
        self.__dlpack_device__ = lambda: (device, 0)


def shared_bytes(gpureduce):
    return gpureduce.status().counters["your_shared_bytes"]


@pytest.mark.parametrize("columns", [7, 7000])  # in the message, and through shared memory
@pytest.mark.parametrize("name", VIEWS)
def test_any_strides(gpureduce, name, columns):
    x = values(5, 6, columns)
    shared = gpureduce.empty(x.shape, x.dtype)
    shared[...] = x
    expected = gpureduce.sum(VIEWS[name](x).copy(), 1)
    for memory in x, shared:
        assert_same(gpureduce.sum(VIEWS[name](memory), 1), expected)


def test_the_gaps_of_an_output_are_left_alone(gpureduce):
    x = values(4, 3)
    for out in np.zeros(8, np.float32), gpureduce.empty(8, np.float32):
        out[:] = 7
        gpureduce.max(x, 1, out=out[::-2])
        assert list(out[::2]) == [7] * 4 and list(out[::-2]) == list(x.max(1))


@pytest.mark.parametrize("awkward", [swapped, unaligned, field])
def test_arrays_that_the_library_cannot_take(gpureduce, awkward):
    x = values(4, 6)
    assert_same(gpureduce.softmax(awkward(x)), gpureduce.softmax(x))
    assert_same(gpureduce.resident(awkward(x)).numpy(), x)
    for run in gpureduce.max, lambda *a, **k: gpureduce.max.submit(*a, **k).result():
        out = awkward(np.ones(4, np.float32))
        assert run(x, 1, out=out, beta=1) is out
        assert list(out) == list(x.max(1) + 1)
    in_place = awkward(x)
    gpureduce.softmax(in_place, out=in_place)
    assert_same(in_place.astype(np.float32), gpureduce.softmax(x))


def test_whatever_numpy_makes_an_array_of(gpureduce):
    assert_same(gpureduce.sum([[1, 2], [3, 4]], 0), np.int64([4, 6]))
    assert gpureduce.max(memoryview(b"abc")) == ord("c")
    assert gpureduce.sum(np.longlong([1, 2])) == gpureduce.sum(3.0) == 3
    assert gpureduce.count_nonzero(np.ones(3).view(np.recarray)) == 3
    for refused in np.uint64([1]), ["text"], [None], np.ma.masked_array([1, 2], [0, 1]):
        with pytest.raises(gpureduce.UnsupportedError):
            gpureduce.sum(refused)


def test_dlpack(gpureduce):
    for dtype in "f2", "f4", "f8", "i1", "u2", "i8":
        x = abs(values(5, 6)).astype(dtype)[::-1, ::2]
        assert_same(gpureduce.max(Foreign(x), 0), x.max(0))
    out = np.zeros((6, 2))
    foreign = Foreign(out[:, 1])
    assert gpureduce.sum(np.ones((5, 6)), 0, out=foreign) is foreign
    assert out.tolist() == [[0, 5]] * 6
    assert gpureduce.sum(Foreign(np.empty((0, 2)))) == 0
    with pytest.raises(gpureduce.UnsupportedError, match="not in host memory"):
        gpureduce.sum(Foreign(out, device=2))
    with pytest.raises(gpureduce.UnsupportedError, match=r"\(5, 64, 1\)"):
        gpureduce.sum(Foreign(np.zeros(2, np.complex64)))


def test_no_operand_is_kept_or_released_twice(gpureduce):
    x, out = values(3, 4), np.empty(4, np.float32)
    watched = x, out
    gpureduce.sum(x, 0)
    before = [sys.getrefcount(each) for each in watched]
    for _ in range(20):
        for operand in x, Foreign(x):
            gpureduce.sum(operand, 0)
            gpureduce.sum(operand, 0, out=out)
            for mistake in {"axis": 5}, {"nan": 0}, {"device": "gpu"}:
                with pytest.raises(gpureduce.Error):
                    gpureduce.sum(operand, out=out, **{"axis": 0} | mistake)
    del operand
    gc.collect()
    assert [sys.getrefcount(each) for each in watched] == before


def open_memfds():
    """Not all descriptors, since the sockets of earlier tests' threads may close at any time."""
    paths = (os.path.realpath(f"/proc/self/fd/{fd}") for fd in os.listdir("/proc/self/fd"))
    return sum("memfd:" in path for path in paths)


def test_empty_is_not_copied_and_is_given_back(gpureduce):
    eventually(lambda: shared_bytes(gpureduce) == 0)  # of earlier tests
    descriptors = open_memfds()
    x = gpureduce.empty((256, 1024), np.float32)
    assert open_memfds() == descriptors + 1
    assert not x.any() and shared_bytes(gpureduce) == 0
    gpureduce.softmax(x, out=x)
    gpureduce.sum(Foreign(x[::-1, 1:]), 0)

    # A copy of this size would have gone through further shared memory.
    assert shared_bytes(gpureduce) == x.nbytes and (x == 1 / 1024).all()
    view, gone = x[3], weakref.ref(x)
    del x
    assert gpureduce.sum(view) == 1
    del view
    assert gone() is None and shared_bytes(gpureduce) == 0
    assert open_memfds() == descriptors


def test_empty_refuses_what_cannot_be(gpureduce):
    assert gpureduce.empty(()).shape == () and gpureduce.empty(3).dtype == np.float64
    with pytest.raises(gpureduce.InvalidError, match="negative"):
        gpureduce.empty((-2, -2))
    with pytest.raises(gpureduce.UnsupportedError):
        gpureduce.empty(2, object)
    with pytest.raises(MemoryError, match="shared memory"):
        gpureduce.empty(1 << 59)
    with Daemon(shared_bytes_per_user="1M") as small:
        gpureduce.connect(small.socket)
        with pytest.raises(gpureduce.LimitError, match="shared-bytes"):
            gpureduce.sum(gpureduce.empty(1 << 20))


def test_blocked_layouts(gpureduce):
    x = values(2, 20, 3, 3)
    storage = np.full((2, 2, 3, 3, 16), np.nan, np.float32)
    for channel in range(20):
        storage[:, channel // 16, :, :, channel % 16] = x[:, channel]
    tensor = gpureduce.blocked(storage, x.shape, "nChw16c")
    assert_same(tensor.numpy(), x)
    assert_same(gpureduce.sum(tensor, 1), gpureduce.sum(x, 1))
    gpureduce.softmax(tensor, 1, out=tensor)
    assert_same(storage[:, 1, :, :, 3], gpureduce.softmax(x, 1)[:, 19])
    assert not storage[:, 1, :, :, 4:].any()
    for wrong, message in (storage[:1], "takes 2304 bytes"), (storage.T, "contiguous"):
        with pytest.raises(gpureduce.InvalidError, match=message):
            gpureduce.blocked(wrong, x.shape, "nChw16c")
    with pytest.raises(gpureduce.InvalidError, match="nonsense"):
        gpureduce.blocked(storage, x.shape, "nonsense")


@pytest.mark.slow
def test_pytorch(gpureduce, ml_dtypes):
    import torch

    x = torch.from_numpy(values(6, 50))
    torch.testing.assert_close(torch.from_numpy(gpureduce.softmax(x.T, 0)), x.softmax(1).T)
    for name in "float16", "bfloat16", "float8_e4m3fn", "float8_e5m2", "int32", "bool":
        narrow = x.to(getattr(torch, name))
        assert_same(gpureduce.max(narrow[:, 1::2], 1, dtype="f4"), narrow.float()[:, 1::2].amax(1))
    assert gpureduce.max(x.bfloat16()).dtype == ml_dtypes.bfloat16
    assert gpureduce.sum(torch.empty(0, 3)) == 0 and gpureduce.sum(torch.tensor(2.0)) == 2

    out = torch.zeros(6, 50, dtype=torch.bfloat16)
    assert gpureduce.log_softmax(x, out=out) is out
    torch.testing.assert_close(out, x.log_softmax(1).bfloat16())
    with pytest.raises(BufferError, match="detach"):
        gpureduce.sum(x.clone().requires_grad_())

    shared = torch.from_numpy(gpureduce.empty(1 << 18, np.float32))
    gpureduce.softmax(shared, out=shared)
    assert shared_bytes(gpureduce) == 1 << 20 and shared.sum() == 1
