"""Sums, products, means and variances."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .._casting import is_float
from .._dtypes import DType
from .._handover import Handover, number_type
from ._rows import NUMPY, UNSET, Function, Rows, as_initial, is_lazy, like_numpy, side_input


def _asked_type(rows: Rows, dtype: Any, out: Any) -> DType | None:
    """That which the input is converted to. Without `dtype`, an `out` of floats can widen it."""
    if dtype is None and isinstance(out, np.ndarray) and out.dtype.kind == "f":
        dtype = np.result_type(rows.dtype, out.dtype)
    return None if dtype is None else number_type(np.dtype(dtype))


def _asked_float(rows: Rows, dtype: Any, out: Any) -> DType | None:
    asked = _asked_type(rows, dtype, out)
    if asked is not None and not is_float(asked):
        raise Handover("arithmetic in integers")
    return asked


def _total(name: str, operator: str, combine: np.ufunc) -> Function:
    def total(
        a: Any,
        axis: Any = None,
        dtype: DTypeLike | None = None,
        out: Any = None,
        keepdims: bool = UNSET,
        initial: Any = UNSET,
        where: Any = UNSET,
    ) -> Any:
        rows = Rows(a, axis, keepdims, where, omit=name != operator)
        asked = (_asked_float if rows.omit else _asked_type)(rows, dtype, out)
        result_type = rows.result_type(name, asked)
        result = rows.reduce(operator, cast=asked, dtype=result_type)
        if initial is not UNSET and initial is not None:
            result = combine(result, as_initial(initial, combine, result_type))
        return rows.deliver(result, out)

    return like_numpy(name, total)


def _mean(name: str) -> Function:
    def mean(
        a: Any,
        axis: Any = None,
        dtype: DTypeLike | None = None,
        out: Any = None,
        keepdims: bool = UNSET,
        *,
        where: Any = UNSET,
    ) -> Any:
        rows = Rows(a, axis, keepdims, where, omit=name != "mean")
        asked = _asked_float(rows, dtype, out)
        result = rows.reduce("mean", cast=asked, dtype=rows.result_type(name, asked))
        if rows.omit or rows.where is not None:
            rows.warn_if_short(result, 0, "Mean of empty slice")
        return rows.deliver(result, out)

    return like_numpy(name, mean)


def _about(rows: Rows, operator: str, centre: Any, ddof: float, dtype: DType) -> Any:
    """The variance, or its root, about a mean that the caller knows."""
    x = side_input(rows.x)[0]
    deviations = x - side_input(centre)[0].astype(np.float64)
    if deviations.shape != rows.shape:
        raise Handover("not a mean of this array")
    if rows.omit:
        deviations = np.where(np.isnan(x), 0, deviations)
    squares = rows.apply("norm", deviations, dtype=np.dtype(float), where=rows.where, no_root=True)
    with np.errstate(divide="ignore", invalid="ignore"):
        result = squares / np.maximum(rows.counts() - ddof, 0)
    return (np.sqrt(result) if operator == "std" else result).astype(dtype)


def _spread(name: str, operator: str) -> Function:
    def spread(
        a: Any,
        axis: Any = None,
        dtype: DTypeLike | None = None,
        out: Any = None,
        ddof: float = 0,
        keepdims: bool = UNSET,
        *,
        where: Any = UNSET,
        mean: Any = UNSET,
        correction: float = UNSET,
    ) -> Any:
        if correction is not UNSET and ddof:
            raise ValueError("ddof and correction can't be provided simultaneously.")
        ddof = ddof if correction is UNSET else correction
        rows = Rows(a, axis, keepdims, where, omit=name != operator)
        result_type = rows.result_type(name, _asked_float(rows, dtype, out))
        if mean is UNSET or mean is None:
            result = rows.reduce(operator, dtype=result_type, correction=ddof)
        else:
            result = _about(rows, operator, mean, ddof, result_type)
        rows.warn_if_short(result, ddof, "Degrees of freedom <= 0 for slice.")
        if rows.omit and ddof > 1 and (rows.is_lazy or np.isinf(result).any()):
            result = np.where(rows.counts() > ddof, result, result_type.type(np.nan))
        return rows.deliver(result, out, ddof=ddof)

    return like_numpy(name, spread)


def _along_axes(weights: Any, rows: Rows, axis: Any) -> Any:
    """Weights have the shape of the input, or that of the axes in the order that names them."""
    if weights.shape == rows.shape:
        return weights
    named = [each % len(rows.shape) for each in np.atleast_1d(() if axis is None else axis)]
    if axis is None or weights.shape != tuple(rows.shape[each] for each in named):
        raise Handover("the weights do not suit the array")
    index = tuple(slice(None) if each in named else None for each in range(len(rows.shape)))
    return weights.transpose(np.argsort(named).tolist())[index]


def _weighted_mean(rows: Rows, given: Any, axis: Any) -> tuple[Any, Any]:
    weights, hidden = side_input(given)
    weights = _along_axes(weights, rows, axis)
    rows.hide(_along_axes(hidden, rows, axis) if np.ndim(hidden) else hidden)
    rows.is_lazy |= is_lazy(weights)
    dtype = NUMPY["average"](np.ones(1, rows.dtype), weights=np.ones(1, weights.dtype)).dtype

    spread_out = weights if rows.where is None else np.broadcast_to(weights, rows.shape)
    totals = rows.apply("sum", spread_out, cast=dtype, dtype=dtype, where=rows.where)
    if not rows.is_lazy and not rows.is_masked and not totals.all():
        raise ZeroDivisionError("Weights sum to zero, can't be normalized")
    result = rows.reduce("mean", dtype=dtype, weights=weights)

    # To NumPy, a weight of 0 does not hide a NaN or an infinity.
    if is_float(rows.dtype) and (is_lazy(weights) or not rows.apply("all", weights).all()):
        is_finite = np.isfinite(rows.reduce("absmax", where=rows.narrowed(weights == 0)))
        result = np.where(is_finite, result, dtype.type(np.nan))
    return result, totals


def _average(
    a: Any,
    axis: Any = None,
    weights: Any = None,
    returned: bool = False,
    *,
    keepdims: bool = UNSET,
) -> Any:
    rows = Rows(a, tuple(axis) if np.ndim(axis) else axis, keepdims)
    if weights is None:
        result, totals = rows.reduce("mean", dtype=rows.result_type("mean")), rows.chosen()
    else:
        result, totals = _weighted_mean(rows, weights, axis)
    if not returned:
        return rows.deliver(result)
    totals = (np.zeros_like(result) + totals).astype(result.dtype)
    return rows.deliver(result), rows.deliver(totals)


sum, nansum = _total("sum", "sum", np.add), _total("nansum", "sum", np.add)
prod, nanprod = _total("prod", "prod", np.multiply), _total("nanprod", "prod", np.multiply)
mean, nanmean = _mean("mean"), _mean("nanmean")
var, nanvar = _spread("var", "var"), _spread("nanvar", "var")
std, nanstd = _spread("std", "std"), _spread("nanstd", "std")
average = like_numpy("average", _average)
