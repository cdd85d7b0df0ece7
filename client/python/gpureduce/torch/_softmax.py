"""Softmax and log-softmax, whose gradients come from the backward operators."""

from typing import Any, TypeGuard

import torch

from .. import _casting, _operators
from .._arrays import Shape
from .._dtypes import DType
from .._errors import UnsupportedError
from .._handover import Handover
from ._bridge import (
    MODULE,
    Function,
    Rows,
    as_array,
    as_tensor,
    deliver,
    like_torch,
    numpy_type,
    one_dim,
)


def _forward(name: str, rows: Rows, dtype: DType | None, **options: Any) -> Any:
    return _casting.run(
        _operators, name, rows.x, cast=dtype, dtype=dtype, axis=rows.axes, **options
    )


def _suits(out: Any, rows: Rows, asked: DType | None) -> TypeGuard[torch.Tensor]:
    """Whether the job can write to it directly."""
    if not isinstance(out, torch.Tensor) or out.is_neg() or out.requires_grad:
        return False
    dtype = rows.dtype if asked is None else asked
    return out.shape == rows.shape and as_array(out).dtype == dtype and dtype.itemsize > 1


class Softmax(torch.autograd.Function):
    @staticmethod
    def forward(_input: torch.Tensor, name: str, rows: Rows, dtype: DType | None) -> torch.Tensor:
        """`rows` has the memory of the input, which is here for autograd to see."""
        return as_tensor(_forward(name, rows, dtype))

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: torch.Tensor) -> None:
        ctx.name, ctx.axes = inputs[1], inputs[2].axes
        ctx.save_for_backward(output)

    @staticmethod
    def backward(ctx: Any, *dy: torch.Tensor) -> Any:
        """Autograd converts the gradient to the type of the input."""
        return SoftmaxGradient.apply(*ctx.saved_tensors, *dy, ctx.name, ctx.axes), None, None, None


class SoftmaxGradient(torch.autograd.Function):
    """A function of its own, so that a second derivative is refused and not taken for 0."""

    @staticmethod
    def forward(y: torch.Tensor, dy: torch.Tensor, name: str, axes: Shape) -> torch.Tensor:
        return as_tensor(getattr(_operators, f"{name}_backward")(as_array(y), as_array(dy), axes))

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: torch.Tensor) -> None:
        ctx.name = inputs[2]

    @staticmethod
    def backward(ctx: Any, *_: torch.Tensor) -> Any:
        raise UnsupportedError(f"{MODULE}.{ctx.name} has no second derivative; use PyTorch's own")


def _softmax(name: str) -> Function:
    def softmax(
        input: torch.Tensor,
        dim: int,
        dtype: torch.dtype | None = None,
        *,
        out: torch.Tensor | None = None,
    ) -> Any:
        if one_dim(dim) is None:
            raise Handover("not a dimension")
        rows = Rows(name, input, dim, True, has_gradient=out is not None)
        asked = None if dtype is None else numpy_type(dtype)
        rows.need_floats(asked)
        if out is None and isinstance(input, torch.Tensor):
            return Softmax.apply(input, name, rows, asked)
        if not _suits(out, rows, asked):
            return deliver(_forward(name, rows, asked), out)
        _forward(name, rows, asked, out=as_array(out))
        torch.autograd.graph.increment_version(out)
        return out

    return like_torch(name, softmax)


softmax, log_softmax = _softmax("softmax"), _softmax("log_softmax")
