"""Extrema, top-k, medians, quantiles, and the tests for values that are not zero."""

from collections.abc import Sequence
from typing import Any, get_args

import numpy as np
import torch

from .. import _native, _operators
from .._handover import Handover
from .._operators import Method
from ._bridge import Dim, Function, Rows, as_array, check_no_gradient, deliver, like_torch, one_dim


def _extremum(name: str) -> Function:
    def extremum(
        input: torch.Tensor,
        dim: int | None = None,
        keepdim: bool = False,
        *,
        other: torch.Tensor | None = None,
        out: Any = None,
    ) -> Any:
        if other is not None:
            raise Handover("not a reduction")
        dim = one_dim(dim)
        rows = Rows(name, input, dim, keepdim)
        result = rows.reduce(name, dtype=rows.dtype, indices=dim is not None)
        return deliver(result, out, getattr(torch.return_types, name))

    return like_torch(name, extremum)


def _extreme_value(name: str) -> Function:
    def extreme_value(
        input: torch.Tensor,
        dim: Dim = (),
        keepdim: bool = False,
        *,
        out: torch.Tensor | None = None,
    ) -> Any:
        rows = Rows(name, input, dim, keepdim)
        return deliver(rows.reduce(name[1:], dtype=rows.dtype), out)

    return like_torch(name, extreme_value)


def _aminmax(
    input: torch.Tensor, *, dim: int | None = None, keepdim: bool = False, out: Any = None
) -> Any:
    rows = Rows("aminmax", input, one_dim(dim), keepdim)
    both = tuple(rows.reduce(name, dtype=rows.dtype) for name in ("min", "max"))
    return deliver(both, out, torch.return_types.aminmax)


def _position(name: str) -> Function:
    def position(
        input: torch.Tensor,
        dim: int | None = None,
        keepdim: bool = False,
        *,
        out: torch.Tensor | None = None,
    ) -> Any:
        rows = Rows(name, input, one_dim(dim), keepdim, has_gradient=False)
        return deliver(rows.reduce(name), out)

    return like_torch(name, position)


def _topk(
    input: torch.Tensor,
    k: int,
    dim: int = -1,
    largest: bool = True,
    sorted: bool = True,
    *,
    out: Any = None,
) -> Any:
    rows = Rows("topk", input, one_dim(dim), True)
    if len(rows.axes) != 1 or not 0 < k <= _native.MAX_K or k > rows.shape[rows.axes[0]]:
        raise Handover("no kernel for this k")
    result = rows.reduce("topk", dtype=rows.dtype, k=k, largest=largest)
    return deliver(result, out, torch.return_types.topk)


def _first_place_of(rows: Rows, values: Any) -> Any:
    x = np.asarray(rows.x)
    values = np.asarray(values) if rows.keepdim else np.expand_dims(values, rows.axes)
    matches = x == values
    if (is_nan := values != values).any():
        matches |= is_nan & (x != x)
    return _operators.argmax(matches, rows.axes, keepdims=rows.keepdim)


def _median(name: str, nan: str) -> Function:
    def median(
        input: torch.Tensor, dim: int | None = None, keepdim: bool = False, *, out: Any = None
    ) -> Any:
        rows = Rows(name, input, one_dim(dim), keepdim)
        values = rows.reduce("median", dtype=rows.dtype, method="lower", nan=nan)
        result = values if dim is None else (values, _first_place_of(rows, values))
        return deliver(result, out, getattr(torch.return_types, name))

    return like_torch(name, median)


def _quantile(name: str, nan: str) -> Function:
    def quantile(
        input: torch.Tensor,
        q: float | torch.Tensor,
        dim: int | None = None,
        keepdim: bool = False,
        *,
        interpolation: str = "linear",
        out: torch.Tensor | None = None,
    ) -> Any:
        rows = Rows(name, input, one_dim(dim), keepdim)
        rows.need_floats()
        if isinstance(q, torch.Tensor):
            check_no_gradient(name, q)
        shares = np.asarray(as_array(q) if isinstance(q, torch.Tensor) else q, np.float64)
        are_shares = shares.ndim < 2 and shares.size and ((shares >= 0) & (shares <= 1)).all()
        if not are_shares or interpolation not in get_args(Method):
            raise Handover("PyTorch refuses these")
        return deliver(rows.reduce("quantile", q=shares, method=interpolation, nan=nan), out)

    return like_torch(name, quantile)


def _truth(name: str) -> Function:
    def truth(
        input: torch.Tensor,
        dim: Dim = None,
        keepdim: bool = False,
        *,
        out: torch.Tensor | None = None,
    ) -> Any:
        rows = Rows(name, input, dim, keepdim, has_gradient=False)
        axes = () if isinstance(dim, Sequence) and not dim else rows.axes  # unlike the others
        dtype = rows.dtype if rows.dtype == np.uint8 else None
        return deliver(rows.reduce(name, dtype=dtype, axis=axes), out)

    return like_torch(name, truth)


def _count_nonzero(input: torch.Tensor, dim: Dim = None) -> Any:
    rows = Rows("count_nonzero", input, dim, False, has_gradient=False)
    return deliver(rows.reduce("count_nonzero"))


min, amin, argmin = _extremum("min"), _extreme_value("amin"), _position("argmin")
max, amax, argmax = _extremum("max"), _extreme_value("amax"), _position("argmax")
aminmax = like_torch("aminmax", _aminmax)
topk = like_torch("topk", _topk)
median, nanmedian = _median("median", "propagate"), _median("nanmedian", "omit")
quantile, nanquantile = _quantile("quantile", "propagate"), _quantile("nanquantile", "omit")
any, all = _truth("any"), _truth("all")
count_nonzero = like_torch("count_nonzero", _count_nonzero)
