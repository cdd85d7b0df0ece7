"""PyTorch's reductions and softmax, and gpureduce's other operators, on tensors in host memory.

    >>> import gpureduce.torch as torch
    >>> torch.max(torch.tensor([[1, 5, 2]], dtype=torch.bfloat16), dim=1).indices
    tensor([1])

The functions in `__all__` run on gpureduce's kernels. Every other name is PyTorch's own.
"""

from typing import Any

import torch

from .._table import TRAITS
from . import linalg as linalg
from ._order import (
    all,
    amax,
    amin,
    aminmax,
    any,
    argmax,
    argmin,
    count_nonzero,
    max,
    median,
    min,
    nanmedian,
    nanquantile,
    quantile,
    topk,
)
from ._own import with_tensors
from ._softmax import log_softmax, softmax
from ._sums import logsumexp, mean, nanmean, nansum, norm, prod, std, std_mean, sum, var, var_mean

__all__ = [
    "all",
    "amax",
    "amin",
    "aminmax",
    "any",
    "argmax",
    "argmin",
    "count_nonzero",
    "log_softmax",
    "logsumexp",
    "max",
    "mean",
    "median",
    "min",
    "nanmean",
    "nanmedian",
    "nanquantile",
    "nansum",
    "norm",
    "prod",
    "quantile",
    "softmax",
    "std",
    "std_mean",
    "sum",
    "topk",
    "var",
    "var_mean",
]

# PyTorch has a `histogram` too, with other arguments.
_OWN = {name: with_tensors(name) for name in TRAITS if name not in (*__all__, "histogram")}
__all__ += _OWN


def __getattr__(name: str) -> Any:
    return _OWN.get(name) or getattr(torch, name)


def __dir__() -> list[str]:
    return [*__all__, "linalg"]
