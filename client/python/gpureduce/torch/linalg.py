"""`vector_norm` and `vecdot`. Every other name is that of `torch.linalg`."""

from typing import Any

import torch

from .._handover import Handover
from . import _sums
from ._bridge import Dim, Rows, deliver, like_torch, one_dim

__all__ = ["vecdot", "vector_norm"]


def _vector_norm(
    x: torch.Tensor,
    ord: float = 2,
    dim: Dim = None,
    keepdim: bool = False,
    *,
    dtype: torch.dtype | None = None,
    out: torch.Tensor | None = None,
) -> Any:
    return deliver(_sums.vector_norm(Rows("linalg.vector_norm", x, dim, keepdim), ord, dtype), out)


def _vecdot(
    x: torch.Tensor, y: torch.Tensor, *, dim: int = -1, out: torch.Tensor | None = None
) -> Any:
    if not isinstance(x, torch.Tensor) or not isinstance(y, torch.Tensor):
        raise Handover("not a tensor")
    rows, others = (
        Rows("linalg.vecdot", each, one_dim(dim), False) for each in torch.broadcast_tensors(x, y)
    )
    rows.need_floats()
    if rows.dtype != others.dtype or len(rows.axes) != 1:
        raise Handover("PyTorch refuses these")
    dtype = rows.dtype if rows.dtype.itemsize > 1 else None
    return deliver(rows.reduce("vecdot", dtype=dtype, y=others.x), out)


vector_norm = like_torch("vector_norm", _vector_norm, "linalg")
vecdot = like_torch("vecdot", _vecdot, "linalg")


def __getattr__(name: str) -> Any:
    return getattr(torch.linalg, name)
