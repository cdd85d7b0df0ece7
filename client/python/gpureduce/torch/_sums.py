"""Sums, products, means, variances and norms."""

from typing import Any

import numpy as np
import torch

from .._dtypes import DType
from .._handover import Handover
from ._bridge import Dim, Function, Rows, deliver, like_torch, numpy_type

_OMIT = {"nan": "omit"}


def asked_type(dtype: torch.dtype | None, out: Any) -> DType | None:
    """Without `dtype`, PyTorch sums in the type of `out`."""
    dtype = dtype or getattr(out, "dtype", None)
    return None if dtype is None else numpy_type(dtype)


def _total(name: str, operator: str) -> Function:
    def total(
        input: torch.Tensor,
        dim: Dim = None,
        keepdim: bool = False,
        *,
        dtype: torch.dtype | None = None,
        out: torch.Tensor | None = None,
    ) -> Any:
        rows, asked = Rows(name, input, dim, keepdim), asked_type(dtype, out)
        omits = name != operator and rows.is_float
        if operator == "mean" or omits:
            rows.need_floats(asked)
        return deliver(
            rows.reduce(operator, cast=asked, dtype=asked, **_OMIT if omits else {}), out
        )

    return like_torch(name, total)


def _spread(name: str, operator: str) -> Function:
    def spread(
        input: torch.Tensor,
        dim: Dim = None,
        unbiased: bool | None = None,
        keepdim: bool = False,
        *,
        correction: float | None = None,
        out: torch.Tensor | None = None,
    ) -> Any:
        if isinstance(dim, bool):
            dim, unbiased = None, dim
        if unbiased is not None and correction is not None:
            raise Handover("both spellings of the correction")
        if correction is None:
            correction = unbiased is None or unbiased
        rows = Rows(name, input, dim, keepdim)
        rows.need_floats()
        result = rows.reduce(operator, correction=correction)
        return deliver(result if name == operator else (result, rows.reduce("mean")), out)

    return like_torch(name, spread)


def _logsumexp(
    input: torch.Tensor, dim: Dim, keepdim: bool = False, *, out: torch.Tensor | None = None
) -> Any:
    rows = Rows("logsumexp", input, dim, keepdim)
    dtype = None if rows.is_float else numpy_type(torch.get_default_dtype())
    return deliver(rows.reduce("logsumexp", dtype=dtype), out)


def vector_norm(rows: Rows, order: Any, dtype: torch.dtype | None) -> Any:
    rows.need_floats()
    asked = asked_type(dtype, None)
    if asked is not None and not np.can_cast(rows.dtype, asked):
        raise Handover("dtype narrows the input")
    if not isinstance(order, int | float) or not order >= 1:
        raise Handover("no kernel for the order")
    return rows.reduce("norm", dtype=asked, p=order)


def _norm(
    input: torch.Tensor,
    p: float | str | None = "fro",
    dim: Dim = None,
    keepdim: bool = False,
    out: torch.Tensor | None = None,
    dtype: torch.dtype | None = None,
) -> Any:
    order = 2 if p is None or p == "fro" else p
    return deliver(vector_norm(Rows("norm", input, dim, keepdim), order, dtype), out)


sum, nansum = _total("sum", "sum"), _total("nansum", "sum")
mean, nanmean = _total("mean", "mean"), _total("nanmean", "mean")
prod = _total("prod", "prod")
var, var_mean = _spread("var", "var"), _spread("var_mean", "var")
std, std_mean = _spread("std", "std"), _spread("std_mean", "std")
logsumexp = like_torch("logsumexp", _logsumexp)
norm = like_torch("norm", _norm)
