"""Arrays in this process: the caller's own, other libraries', and shared ones."""

import math
import operator
from collections import UserList, deque
from collections.abc import Sequence
from typing import Any, Protocol, SupportsIndex, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _native
from ._dtypes import NUMBERS, dtype_of, supported
from ._errors import InvalidError, UnsupportedError

Array: TypeAlias = NDArray[Any]
Shape: TypeAlias = tuple[int, ...]
ShapeLike: TypeAlias = SupportsIndex | Sequence[SupportsIndex]


class SupportsDLPack(Protocol):
    def __dlpack_device__(self) -> tuple[Any, int]: ...


_SCALARS = int, float, complex, str, np.generic
_NESTS = list, tuple, deque, UserList

# kDLCPU, and the pinned host memory of CUDA and ROCm.
_HOST_DEVICES = (1, 3, 11)

HOW_TO_SHARE = (
    "The daemon can use only GPU memory that it has allocated itself. To share some, make it with "
    "gpureduce.resident_zeros(shape, dtype, exportable=True), and map its ipc_handle. Otherwise "
    "copy the tensor to the host, as x.cpu() does."
)

# (code, bits, lanes)
_DLPACK_TYPES = {
    **{(0, bits, 1): f"i{bits}" for bits in (8, 16, 32, 64)},
    **{(1, bits, 1): f"u{bits}" for bits in (8, 16, 32, 64)},
    **{(2, bits, 1): f"f{bits}" for bits in (16, 32, 64)},
    (4, 16, 1): "bf16",
    (6, 8, 1): "bool",
    (10, 8, 1): "f8e4m3",
    (11, 8, 1): "f8e4m3fnuz",
    (12, 8, 1): "f8e5m2",
    (13, 8, 1): "f8e5m2fnuz",
    (14, 8, 1): "f8e8m0",
}


class _Borrowed:
    """The base of an array over another library's memory, which the capsule keeps alive."""

    def __init__(self, capsule: object) -> None:
        address, read_only, kind, shape, strides = _native.inspect_dlpack(capsule)
        if kind not in _DLPACK_TYPES:
            raise UnsupportedError(f"gpureduce has no type for DLPack's (code, bits, lanes) {kind}")
        if not address and 0 not in shape:
            raise UnsupportedError("the tensor has no memory that holds its values")
        self.capsule = capsule
        self.shape = shape
        self.dtype = dtype_of(_native.TYPES[_DLPACK_TYPES[kind]])
        item = self.dtype.itemsize
        self.__array_interface__ = {
            "version": 3,
            "typestr": f"=u{item}",
            "data": (address, read_only),
            "shape": shape,
            "strides": None if strides is None else tuple(stride * item for stride in strides),
        }


def _is_negated(tensor: Any) -> bool:
    """PyTorch can negate a tensor by a flag, of which DLPack says nothing."""
    return hasattr(type(tensor), "is_neg") and tensor.is_neg()


def _refuse_mask(given: object) -> None:
    """The arrays of numpy.ma and of Astropy have a `mask`, and those of torch.masked `get_mask`."""
    kind = type(given)
    if hasattr(kind, "mask" if isinstance(given, np.ndarray) else "get_mask"):
        raise UnsupportedError("the mask would be ignored; pass x.data and where=~x.mask")


def _from_dlpack(tensor: Any) -> Array:
    if _is_negated(tensor):
        raise UnsupportedError("the tensor's memory holds its negation; pass x.resolve_neg()")
    if tensor.__dlpack_device__()[0] not in _HOST_DEVICES:
        raise UnsupportedError(f"the tensor is not in host memory. {HOW_TO_SHARE}")
    try:
        capsule = tensor.__dlpack__(max_version=(1, 0))
    except TypeError:  # as the protocol says, for a producer from before DLPack 1.0
        capsule = tensor.__dlpack__()
    borrowed = _Borrowed(capsule)
    if 0 in borrowed.shape:  # such a tensor may have no address
        return np.empty(borrowed.shape, borrowed.dtype)
    return np.asarray(borrowed).view(borrowed.dtype)


def memory_of(given: object) -> Array | None:
    """A plain array over the memory of an array or a DLPack tensor; None for anything else."""
    _refuse_mask(given)
    if isinstance(given, np.ndarray):
        return np.asarray(given)
    return _from_dlpack(given) if hasattr(given, "__dlpack__") else None


def values_of(given: Any) -> Any:
    """Anything array-like, in a form from which `np.asarray` drops nothing."""
    if isinstance(given, _SCALARS):
        return given
    if isinstance(given, _NESTS):
        for kind in set(map(type, given)):
            if not issubclass(kind, _SCALARS):
                return [values_of(each) for each in given]
        return given
    if hasattr(type(given), "__dask_graph__"):  # Dask's own conversion drops a mask
        given = given.compute()
    _refuse_mask(given)
    array = memory_of(given.resolve_neg() if _is_negated(given) else given)
    return memory_of(np.asanyarray(given)) if array is None else array


def is_usable(array: Array) -> bool:
    """Whether the library can take the array as it lies. Fails for an unknown type."""
    dtype = array.dtype
    if (dtype not in NUMBERS and supported(dtype) != dtype) or not array.flags.aligned:
        return False
    return dtype.alignment == dtype.itemsize or not any(s % dtype.itemsize for s in array.strides)


def as_input(given: object) -> Array:
    """The values of anything array-like. Copies only what is byte-swapped or unaligned."""
    array = given if type(given) is np.ndarray else np.asarray(values_of(given))
    return array if is_usable(array) else array.astype(supported(array.dtype), order="K")


def as_output(given: object) -> Array:
    array = memory_of(given)
    if array is None:
        raise UnsupportedError(f"an output is an array or a tensor, not a {type(given).__name__}")
    if not array.flags.writeable:
        raise InvalidError("the output is read-only")
    return array


def without_repeats(array: Array) -> Array:
    """A view in which each axis that is broadcast has the extent 1."""
    return array[(*(slice(None) if stride else slice(1) for stride in array.strides), ...)]


def integers(given: ShapeLike) -> Shape:
    """One integer, or several, as a tuple."""
    if isinstance(given, Sequence) or np.ndim(given):  # type: ignore[arg-type]
        return tuple(map(operator.index, given))  # type: ignore[arg-type]
    return (operator.index(given),)


def as_shape(given: ShapeLike) -> Shape:
    shape = integers(given)
    if min(shape, default=0) < 0:
        raise InvalidError(f"the shape {shape} has a negative extent")
    return shape


def empty(shape: ShapeLike, dtype: DTypeLike = float) -> Array:
    """A new array of zeros in memory that the daemon maps, so no job copies it or its views.

    It needs no daemon until a job uses it, and outlives restarts. After `fork` parent and child
    share its contents. It holds one file descriptor.
    """
    shape, dtype = as_shape(shape), supported(dtype)
    region: Any = _native.Region(max(math.prod(shape) * dtype.itemsize, 1))
    return np.ndarray(shape, dtype, region)
