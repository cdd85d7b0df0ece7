"""Extrema, their positions, and the tests for values that are not zero."""

from typing import Any

import numpy as np

from .._handover import Handover
from ._rows import UNSET, Function, Rows, as_initial, like_numpy, warn

_ALL_NAN = "All-NaN slice encountered"


def _extremum(name: str, operator: str, combine: np.ufunc) -> Function:
    def extremum(
        a: Any,
        axis: Any = None,
        out: Any = None,
        keepdims: bool = UNSET,
        initial: Any = UNSET,
        where: Any = UNSET,
    ) -> Any:
        has_initial = initial is not UNSET and initial is not None
        if where is not UNSET and where is not True and not has_initial:
            raise Handover("where needs initial")
        rows = Rows(a, axis, keepdims, where, omit=name.startswith("nan"))
        result = rows.reduce(operator, dtype=rows.dtype)
        if has_initial:
            result = combine(result, as_initial(initial, combine, rows.dtype))
        if rows.omit and not rows.is_lazy and not rows.is_masked and np.isnan(result).any():
            warn(_ALL_NAN)
        return rows.deliver(result, out)

    return like_numpy(name, extremum)


def _refuse_all_nan(indices: Any) -> Any:
    if np.any(indices < 0):
        raise ValueError(_ALL_NAN)
    return indices


def _position(name: str, operator: str) -> Function:
    def position(a: Any, axis: Any = None, out: Any = None, *, keepdims: bool = UNSET) -> Any:
        if isinstance(axis, tuple):
            raise Handover("not an axis")
        rows = Rows(a, axis, keepdims, omit=name != operator)
        indices = rows.reduce(operator)
        if rows.is_masked:  # NumPy gives 0 for a row that is all masked
            indices = np.where(rows.chosen() > 0, indices, 0)
        if rows.omit and rows.is_lazy:
            indices = indices.map_blocks(_refuse_all_nan, meta=indices._meta)
        elif rows.omit:
            _refuse_all_nan(indices)
        return rows.deliver(indices, out, masks=False)

    return like_numpy(name, position)


def _ptp(a: Any, axis: Any = None, out: Any = None, keepdims: bool = UNSET) -> Any:
    rows = Rows(a, axis, keepdims)
    greatest, least = (rows.reduce(each, dtype=rows.dtype) for each in ("max", "min"))
    if isinstance(out, np.ndarray):
        greatest = greatest.astype(np.result_type(rows.dtype, out.dtype))
    with np.errstate(invalid="ignore"):
        return rows.deliver(np.subtract(greatest, least), out)


def _truth(name: str) -> Function:
    def truth(
        a: Any, axis: Any = None, out: Any = None, keepdims: bool = UNSET, *, where: Any = UNSET
    ) -> Any:
        rows = Rows(a, axis, keepdims, where)
        return rows.deliver(rows.reduce(name), out)

    return like_numpy(name, truth)


def _count_nonzero(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    rows = Rows(a, axis, keepdims)
    return rows.deliver(rows.reduce("count_nonzero"), masks=False)


min, amin = _extremum("min", "min", np.minimum), _extremum("amin", "min", np.minimum)
max, amax = _extremum("max", "max", np.maximum), _extremum("amax", "max", np.maximum)
nanmin, nanmax = _extremum("nanmin", "min", np.fmin), _extremum("nanmax", "max", np.fmax)
argmin, nanargmin = _position("argmin", "argmin"), _position("nanargmin", "argmin")
argmax, nanargmax = _position("argmax", "argmax"), _position("nanargmax", "argmax")
ptp = like_numpy("ptp", _ptp)
any, all = _truth("any"), _truth("all")
count_nonzero = like_numpy("count_nonzero", _count_nonzero)
