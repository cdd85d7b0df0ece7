"""Types as NumPy and PyTorch treat them, in terms of those that the kernels have.

In those libraries `dtype` converts the input, and integers wrap. Most of that needs no copy here.
Arrays may be NumPy's or Dask's, with the operators of the module that suits them.
"""

from types import ModuleType
from typing import Any

import numpy as np

from . import _native
from ._dtypes import DType

_F32, _F64, _I64, _U64 = map(np.dtype, ("float32", "float64", "int64", "uint64"))
_SIGN = np.uint64(1 << 63)

_WRAPPING = "sum", "prod"
_PICKING = "min", "max", "topk"
_PICKING_METHODS = "lower", "higher", "nearest"
_READ_BY_ALL = "float8_e4m3fn", "float8_e5m2"


def is_float(dtype: DType) -> bool:
    """The kind of most types of ml_dtypes is not "f"."""
    return dtype.kind not in "biu"


def _is_tiny_float(dtype: DType) -> bool:
    return dtype.itemsize == 1 and is_float(dtype)


def _as(x: Any, dtype: DType) -> Any:
    """`x` may be a resident tensor, which has to be read for it."""
    if x.dtype == dtype:
        return x
    if isinstance(x, np.ndarray) and {x.dtype, dtype} == {_I64, _U64}:
        return x.view(dtype)
    return (x if hasattr(x, "astype") else np.asarray(x)).astype(dtype)


def _needs_no_copy(name: str, source: DType, target: DType) -> bool:
    """Whether the kernel for `source` is at least as exact as one for `target` would be."""
    if is_float(source):
        return is_float(target) and target.itemsize > source.itemsize
    if not is_float(target):
        return name in _WRAPPING and target.kind != "b"
    return name != "prod" and (name != "sum" or source.itemsize < _I64.itemsize)


def _flipped(x: Any) -> Any:
    """Between uint64 and the int64 that has the same place in the order."""
    return _as(_as(x, _U64) ^ _SIGN, _I64 if x.dtype == _U64 else _U64)


def _readable(name: str, x: Any, picks: bool) -> Any:
    """`x` in a type that the operator reads. One that `picks` elements needs only their order."""
    if x.dtype == _U64 and (picks or name in ("argmin", "argmax")):
        return _flipped(x)
    if x.dtype == _U64:
        return _as(x, _I64 if name in (*_WRAPPING, "any", "all", "count_nonzero") else _F64)
    return _as(x, _F32) if _is_tiny_float(x.dtype) and x.dtype.name not in _READ_BY_ALL else x


def run(
    operators: ModuleType,
    name: str,
    x: Any,
    *,
    cast: DType | None = None,
    dtype: DType | None = None,
    **options: Any,
) -> Any:
    """The operator on `x.astype(cast)`. Its result has the type `dtype`, or else its default."""
    if cast is not None and not _needs_no_copy(name, x.dtype, cast):
        x = _as(x, cast)
    picks = name in _PICKING or options.get("method") in _PICKING_METHODS
    is_flipped = picks and x.dtype == _U64
    x = _readable(name, x, picks)

    # The kernels would saturate an integer, and they write no float of one byte.
    is_written = dtype is not None and is_float(dtype) and not _is_tiny_float(dtype)
    if is_written and not is_flipped and (dtype != x.dtype or "y" in options):
        options["dtype"] = dtype
        if dtype == _F64 and is_float(x.dtype):
            options["accumulate"] = _F64

    found = _in_batches(getattr(operators, name), x, options)
    values, *indices = found if isinstance(found, tuple) else [found]
    values = _flipped(values) if is_flipped else values
    values = values if dtype is None else _as(values, dtype)
    return (values, *indices) if indices else values


def _in_batches(operator: Any, x: Any, options: dict[str, Any]) -> Any:
    """One job finds only so many quantiles."""
    q, most = options.get("q"), _native.MAX_QUANTILES
    if q is None or q.size <= most:
        return operator(x, **options)
    batches = (q[at : at + most] for at in range(0, q.size, most))
    return np.concatenate([operator(x, **options | {"q": each}) for each in batches])
