"""Medians, quantiles and percentiles. They never overwrite the input."""

from typing import Any, get_args

import numpy as np

from .._casting import is_float
from .._errors import UnsupportedError
from .._handover import Handover, number_type
from .._operators import Method
from ._rows import NUMPY, Function, Rows, is_lazy, like_numpy


def _rows(name: str, a: Any, axis: Any, keepdims: bool) -> Rows:
    axis = tuple(axis) if np.ndim(axis) else axis
    return Rows(a, axis, keepdims, omit=name.startswith("nan"))


def _deliver(rows: Rows, result: Any, out: Any) -> Any:
    if rows.omit:
        rows.warn_if_short(result, 0, "All-NaN slice encountered")
    return rows.deliver(result, out)


def _mean_of_the_middle(rows: Rows) -> Any:
    """NumPy's median is (a + b) / 2, whose last bit in f64 can differ from a quantile's."""
    either_side = 0.5 + np.array([-1, 1]) * 2.0**-50
    lower, higher = rows.reduce("quantile", q=either_side, method="nearest")
    with np.errstate(over="ignore", invalid="ignore"):
        return np.where(lower == higher, lower, (lower + higher) / 2)


def _median(name: str) -> Function:
    def median(
        a: Any,
        axis: Any = None,
        out: Any = None,
        overwrite_input: bool = False,
        keepdims: bool = False,
    ) -> Any:
        rows = _rows(name, a, axis, keepdims)
        dtype = rows.dtype if is_float(rows.dtype) else np.dtype(np.float64)
        if rows.dtype == np.float64:
            return _deliver(rows, _mean_of_the_middle(rows), out)
        return _deliver(rows, rows.reduce("median", dtype=dtype), out)

    return like_numpy(name, median)


def _quantile(name: str, whole: int) -> Function:
    """`whole` is the q of the maximum."""

    def quantile(
        a: Any,
        q: Any,
        axis: Any = None,
        out: Any = None,
        overwrite_input: bool = False,
        method: str = "linear",
        keepdims: bool = False,
        *,
        weights: Any = None,
    ) -> Any:
        if weights is not None and is_lazy(a):  # Dask's own nanquantile would ignore them
            raise UnsupportedError("a quantile of a Dask array takes no weights")
        if weights is not None or method not in get_args(Method):
            raise Handover("no kernel for the method")
        rows = _rows(name, a, axis, keepdims)

        # This also checks q. NumPy does not interpolate integers if q is an integer too.
        sample = np.asarray(NUMPY[name](np.ones(2, rows.dtype), q, method=method))
        dtype = number_type(sample.dtype)
        if not sample.size:
            raise Handover("no elements")
        if method == "linear" and not is_float(dtype):
            method = "lower"

        shares = np.asarray(q, np.float64).ravel() / whole
        result = rows.reduce("quantile", dtype=dtype, q=shares, method=method)
        return _deliver(rows, result.reshape(sample.shape + result.shape[1:]), out)

    return like_numpy(name, quantile)


median, nanmedian = _median("median"), _median("nanmedian")
quantile, nanquantile = _quantile("quantile", 1), _quantile("nanquantile", 1)
percentile, nanpercentile = _quantile("percentile", 100), _quantile("nanpercentile", 100)
