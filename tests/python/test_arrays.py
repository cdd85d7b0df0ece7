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
    assert gone() is None
    eventually(lambda: shared_bytes(gpureduce) == 0)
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


class Negated:
    """Like PyTorch's x.conj().imag, whose memory holds -x and whose capsule does not say so."""

    def __init__(self, memory):
        self.__dlpack__, self.__dlpack_device__ = memory.__dlpack__, memory.__dlpack_device__
        self.memory = memory

    def is_neg(self):
        return True

    def resolve_neg(self):
        return -self.memory


def check_negated(gpureduce, x):
    """`x` is [-2.0, -4.0]."""
    tensor = gpureduce.resident_zeros(2)
    tensor[:] = x
    for operand in x, gpureduce.resident(x), tensor, [x]:
        assert gpureduce.sum(operand) == gpureduce.sum.submit(operand).result() == -6
    with pytest.raises(gpureduce.UnsupportedError, match="resolve_neg"):
        gpureduce.softmax(np.ones(2), out=x)
    with pytest.raises(gpureduce.UnsupportedError, match="resolve_neg"):
        gpureduce.blocked(x, 2, "a")


def test_a_tensor_that_is_negated_by_a_flag(gpureduce):
    check_negated(gpureduce, Negated(np.array([2.0, 4.0])))


MASKED = np.ma.array([1.0, 100.0], mask=[False, True])


class Converted:
    """Like a variable of netCDF4."""

    def __init__(self, array):
        self.array = array

    def __array__(self, dtype=None, copy=None):
        return self.array


class Computed(Converted):
    """Like an array of Dask's."""

    def __dask_graph__(self):
        return {}

    def compute(self):
        return self.array

    def __array__(self, dtype=None, copy=None):
        return np.asarray(self.array)


def check_mask_is_refused(gpureduce, x):
    for use in gpureduce.mean, gpureduce.mean.submit, gpureduce.resident:
        with pytest.raises(gpureduce.UnsupportedError, match="mask"):
            use(x)
    with pytest.raises(gpureduce.UnsupportedError, match="mask"):
        gpureduce.resident_zeros((1, 1, 2))[...] = x


@pytest.mark.parametrize(
    "wrap", [Converted, Computed, lambda x: [x], lambda x: ([Computed(x)],), list]
)
def test_a_mask_is_not_lost_in_a_conversion(gpureduce, wrap):
    check_mask_is_refused(gpureduce, wrap(MASKED))
    assert gpureduce.mean(wrap(MASKED.data)) == 50.5


@pytest.mark.slow
def test_dask(gpureduce):
    import dask.array

    x = dask.array.from_array(MASKED.data, chunks=1)
    assert gpureduce.mean(x) == 50.5
    check_mask_is_refused(gpureduce, dask.array.ma.masked_greater(x, 50))
    check_mask_is_refused(gpureduce, x.map_blocks(np.ma.masked_greater, 50, meta=np.empty(0)))


def test_types_by_the_names_of_the_manual(gpureduce, ml_dtypes):
    names = {"f16": np.float16, "f32": np.float32, "f64": np.float64, "bf16": ml_dtypes.bfloat16}
    names |= {"i16": np.int16, "u16": np.uint16, "i32": np.int32, "u32": np.uint32}
    names |= {"i64": np.int64, "bool": np.bool_}
    for name, dtype in names.items():
        x = np.ones(3, dtype)
        assert_same(gpureduce.max(x, dtype=name), x[0])
        state = gpureduce.sum(x, dtype="state")
        assert gpureduce.sum(state, state_source=name) == 3
    names |= {"f8e4m3": ml_dtypes.float8_e4m3fn, "f8e5m2": ml_dtypes.float8_e5m2}
    names |= {"summary": gpureduce.SUMMARY, "summary-state": gpureduce.SUMMARY_STATE}
    for name, dtype in names.items():
        assert gpureduce.empty(1, name).dtype == gpureduce.resident_zeros(1, name).dtype == dtype

    x = np.float32([1, 2**-30])
    assert gpureduce.sum(x, accumulate="f64", dtype="f64") == 1 + 2**-30
    assert gpureduce.sum(x, accumulate="f32", dtype="f64") == 1

    # NumPy has these two names for other types.
    assert gpureduce.empty(1, "i8").dtype == np.int64
    with pytest.raises(gpureduce.UnsupportedError, match="write 'uint8'"):
        gpureduce.empty(1, "u8")


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*MaskedTensor")
def test_pytorchs_flags(gpureduce):
    import torch

    z = torch.tensor([1 + 2j, 3 + 4j], dtype=torch.complex128).conj()
    check_negated(gpureduce, z.imag)
    assert gpureduce.sum(z.real) == 4
    check_mask_is_refused(gpureduce, torch.masked.masked_tensor(z.real, z.real < 2))
    for lazy in z, torch._efficientzerotensor(3), torch.ones(3).to_sparse():
        with pytest.raises((gpureduce.UnsupportedError, BufferError)):
            gpureduce.sum(lazy)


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
