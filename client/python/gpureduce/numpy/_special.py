"""The functions that SciPy has in `scipy.special`."""

import importlib.util
from collections.abc import Callable
from typing import Any, ParamSpec

import numpy as np

from .._casting import is_float
from .._dtypes import DType
from .._errors import InvalidError
from .._handover import stand_in
from ._rows import MODULE, Function, Rows, is_lazy, side_input

P = ParamSpec("P")

_F64 = np.dtype(np.float64)


def _like_scipy(name: str, ours: Callable[P, Any]) -> Callable[P, Any]:
    def theirs(*args: Any, **kwargs: Any) -> Any:
        if not importlib.util.find_spec("scipy"):
            raise InvalidError(
                f"{name} needs valid axes, and an array of real numbers that is not empty; "
                "any other call goes to SciPy, which is not installed"
            )
        return getattr(importlib.import_module("scipy.special"), name)(*args, **kwargs)

    ours.__doc__ = f"As `scipy.special.{name}`, with the same bits on every machine."
    return stand_in(MODULE, name, ours, theirs)


def _softmax(name: str) -> Function:
    def softmax(x: Any, axis: Any = None) -> Any:
        rows = Rows(x, axis, keepdims=True)
        dtype = rows.dtype if is_float(rows.dtype) else np.result_type(rows.dtype, np.float16)
        result = rows.reduce(name, dtype=dtype)
        return rows.masked(result, ~rows.where) if rows.is_masked else result

    return _like_scipy(name, softmax)


def _scaled(rows: Rows, scales: Any, dtype: DType) -> tuple[Any, Any]:
    """ln |sum b exp(a)| and its sign, from sum b exp(a) = sum exp(a) * sum b softmax(a).

    An infinity is first made finite, so that those in a row share the probability.
    """
    where = rows.narrowed(scales != 0)
    bounded = np.minimum(rows.x.astype(_F64), np.finfo(_F64).max)
    shares = rows.apply("softmax", bounded, where=where, masked="zero")
    factors = rows.apply("sum", shares, weights=scales, where=where)
    logarithms = rows.apply("log_sum", abs(factors), axis=())
    with np.errstate(invalid="ignore"):
        result = rows.reduce("logsumexp", dtype=_F64, where=where) + logarithms
    return result.astype(dtype), np.sign(factors).astype(dtype)


def _with_scales(a: Any, b: Any, axis: Any, keepdims: bool) -> tuple[Rows, Any, DType]:
    (x, hidden), (scales, hidden_scales) = side_input(a), side_input(b)
    dtype = np.result_type(x.dtype, b if type(b) in (int, float) else scales.dtype)
    shape = np.broadcast_shapes(x.shape, scales.shape, (1,))
    rows = Rows(np.broadcast_to(x, shape), axis, keepdims)
    rows.hide(hidden)
    rows.hide(hidden_scales)
    rows.is_lazy |= is_lazy(scales)
    return rows, scales, dtype if is_float(dtype) else _F64


def _logsumexp(
    a: Any, axis: Any = None, b: Any = None, keepdims: bool = False, return_sign: bool = False
) -> Any:
    if b is None:
        rows = Rows(a if np.ndim(a) else np.atleast_1d(a), axis, keepdims)
        result = rows.reduce("logsumexp", dtype=rows.dtype if is_float(rows.dtype) else _F64)
        signs = (result > -np.inf).astype(result.dtype) if return_sign else None
    else:
        rows, scales, dtype = _with_scales(a, b, axis, keepdims)
        result, signs = _scaled(rows, scales, dtype)

    nan = result.dtype.type(np.nan)
    if return_sign:
        return rows.deliver(result), rows.deliver(np.where(np.isnan(result), nan, signs))
    return rows.deliver(result if signs is None else np.where(signs < 0, nan, result))


softmax, log_softmax = _softmax("softmax"), _softmax("log_softmax")
logsumexp = _like_scipy("logsumexp", _logsumexp)
