"""Between PyTorch's tensors and NumPy's arrays, without a copy."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec, TypeAlias

import ml_dtypes  # noqa: F401  (so that NumPy knows its types by the names that PyTorch uses)
import numpy as np
import torch
from torch.autograd import forward_ad

from .. import _casting, _operators
from .._arrays import HOW_TO_SHARE, Shape, as_input
from .._dtypes import DType
from .._errors import UnsupportedError
from .._handover import Handover, number_type, reduced_axes, stand_in
from .._tensors import Tensor

P = ParamSpec("P")

Function: TypeAlias = Callable[..., Any]
Dim: TypeAlias = int | Sequence[int] | None

MODULE = __name__.rpartition(".")[0]

# PyTorch takes these keywords of NumPy too.
ALIASES = {"axis": "dim", "keepdims": "keepdim"}


def like_torch(name: str, ours: Callable[P, Any], home: str = "") -> Callable[P, Any]:
    """`home` is the submodule, of both packages, in which the function is."""
    path = f".{home}" if home else ""
    ours.__doc__ = f"As `torch{path}.{name}`, with the same bits on every machine."
    theirs = getattr(getattr(torch, home) if home else torch, name)
    return outside_graphs(stand_in(MODULE + path, name, ours, theirs, ALIASES))


def outside_graphs(function: Callable[P, Any]) -> Callable[P, Any]:
    """`torch.compile` cannot follow the function. Saying so at once would import the compiler."""

    @functools.wraps(function)
    def guarded(*args: P.args, **kwargs: P.kwargs) -> Any:
        chosen = torch.compiler.disable(function) if torch.compiler.is_compiling() else function
        return chosen(*args, **kwargs)

    return guarded


def is_traced() -> bool:
    """A tracer, or a transform of `torch.func`, would take our result for a constant."""
    has_modes = torch._C._len_torch_dispatch_stack() or torch._C._are_functorch_transforms_active()
    return bool(has_modes or torch._C._is_tracing())


def check_on_host(tensor: torch.Tensor) -> None:
    if tensor.device.type not in ("cpu", "meta"):
        raise UnsupportedError(f"the tensor is on {tensor.device}. {HOW_TO_SHARE}")


def check_no_gradient(name: str, tensor: torch.Tensor) -> None:
    is_recorded = tensor.requires_grad and torch.is_grad_enabled()
    if is_recorded or forward_ad.unpack_dual(tensor).tangent is not None:
        raise UnsupportedError(
            f"{MODULE}.{name} has no gradient, but its input needs one; only softmax and "
            "log_softmax have one. Pass x.detach(), call it under torch.no_grad(), or use "
            "PyTorch's own function."
        )


def numpy_type(dtype: torch.dtype) -> DType:
    if not isinstance(dtype, torch.dtype):  # it can be one of Python's, such as float
        dtype = torch.empty(0, dtype=dtype).dtype
    return number_type(str(dtype).removeprefix("torch."))


def _number_type(tensor: Any) -> DType:
    """Of a tensor that the kernels can read."""
    if isinstance(tensor, Tensor):
        return tensor.dtype
    if not isinstance(tensor, torch.Tensor):
        raise Handover("not a tensor")
    check_on_host(tensor)
    is_plain = type(tensor).__torch_dispatch__ is torch.Tensor.__torch_dispatch__
    if not is_plain or tensor.is_meta or tensor.is_nested or tensor.layout != torch.strided:
        raise Handover("not a dense tensor in memory")
    if is_traced():
        raise Handover("PyTorch is tracing")
    return numpy_type(tensor.dtype)


def as_array(tensor: Any) -> Any:
    return _memory(tensor, _number_type(tensor))


def _memory(tensor: Any, dtype: DType) -> Any:
    """A resident tensor stays what it is."""
    if isinstance(tensor, Tensor):
        return tensor
    if dtype.itemsize == 1 and not tensor.is_neg():  # older releases export no fp8
        return as_input(tensor.detach().view(torch.uint8)).view(dtype)
    return as_input(tensor.detach())


def as_tensor(result: Any) -> torch.Tensor:
    array = np.asarray(result)
    if array.dtype.isbuiltin == 1:
        return torch.from_numpy(array)
    return torch.from_numpy(array.view(f"i{array.itemsize}")).view(getattr(torch, array.dtype.name))


def deliver(result: Any, out: Any = None, named: Any = None) -> Any:
    """One result as a tensor, or several as the tuple `named`. They are copied to any `out`."""
    if isinstance(result, tuple):
        outs = [None] * len(result) if out is None else out
        if out is not None and (len(out) != len(result) or out[0] is out[1]):
            raise Handover("out does not suit the result")
        return (named or tuple)([deliver(*pair) for pair in zip(result, outs, strict=True)])
    tensor = as_tensor(result)
    if out is None:
        return tensor
    if not isinstance(out, torch.Tensor) or out.dtype != tensor.dtype or out.device.type != "cpu":
        raise Handover("out does not suit the result")
    if out.requires_grad and torch.is_grad_enabled():
        raise Handover("out needs a gradient")
    return (out if out.shape == tensor.shape else out.resize_(tensor.shape)).copy_(tensor)


class Rows:
    """The input of a reduction. An empty list of dimensions stands for all of them."""

    def __init__(
        self, name: str, given: Any, dim: Dim, keepdim: bool, *, has_gradient: bool = True
    ) -> None:
        self.dtype = _number_type(given)
        if has_gradient and isinstance(given, torch.Tensor):
            check_no_gradient(name, given)
        self.shape: Shape = tuple(given.shape)
        self.is_float = _casting.is_float(self.dtype)
        self.keepdim = bool(keepdim)
        dims = dim if isinstance(dim, Sequence | None) else [dim]
        is_scalar = not self.shape and list(dims or [0]) in ([0], [-1])
        self.axes = reduced_axes(self.shape, None if is_scalar else dims or None)
        self.x = _memory(given, self.dtype)

    def need_floats(self, dtype: DType | None = None) -> None:
        if not (self.is_float if dtype is None else _casting.is_float(dtype)):
            raise Handover("PyTorch refuses integers")

    def reduce(self, name: str, **options: Any) -> Any:
        options = {"axis": self.axes, "keepdims": self.keepdim, **options}
        return _casting.run(_operators, name, self.x, **options)


def one_dim(dim: Any) -> int | None:
    if isinstance(dim, Sequence | torch.Tensor):
        raise Handover("not a dimension")
    return dim  # type: ignore[no-any-return]
