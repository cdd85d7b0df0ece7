"""The operators that PyTorch lacks, with tensors in and out, and with `dim` and `keepdim`."""

import collections
import functools
import inspect
from typing import Any

import numpy as np
import torch

from .. import _operators
from .._errors import UnsupportedError
from .._handover import Handover
from .._job import Operator
from .._misuse import check_call
from ._bridge import (
    ALIASES,
    MODULE,
    Function,
    as_tensor,
    check_no_gradient,
    check_on_host,
    is_traced,
    numpy_type,
    outside_graphs,
)

_RESTORED = {theirs: ours for ours, theirs in ALIASES.items()}


@functools.cache
def _named_tuple(name: str, fields: tuple[str, ...]) -> Any:
    make: Function = collections.namedtuple
    kind = make(name, fields, module=MODULE)
    kind.__reduce__ = lambda self: (_named, (name, fields, tuple(self)))
    return kind


def _named(name: str, fields: tuple[str, ...], values: Any) -> Any:
    return _named_tuple(name, fields)(*values)


def _argument(name: str, given: Any) -> Any:
    if isinstance(given, torch.dtype):
        try:
            return numpy_type(given)
        except Handover:
            raise UnsupportedError(f"gpureduce has no type {given}") from None
    if not isinstance(given, torch.Tensor):
        return given
    check_on_host(given)
    check_no_gradient(name, given)
    return given.detach() if given.requires_grad else given


def _result(name: str, result: Any) -> Any:
    """A record becomes a tuple of its fields. What was given as `out` stays as it is."""
    if isinstance(result, tuple):
        return _named(name, ("values", "indices"), [_result(name, each) for each in result])
    if not isinstance(result, np.ndarray | np.generic):
        if isinstance(result, torch.Tensor):
            torch.autograd.graph.increment_version(result)
        return result
    if fields := result.dtype.names:
        records: Any = np.asarray(result)
        return _named(name, fields, [as_tensor(records[each]) for each in fields])
    return as_tensor(result)


def with_tensors(name: str) -> Function:
    operator: Operator[...] = getattr(_operators, name)

    parameters = operator.__signature__.parameters.items()
    signature = inspect.Signature([each.replace(name=ALIASES.get(n, n)) for n, each in parameters])

    def function(*args: Any, **kwargs: Any) -> Any:
        check_call(f"torch.{name}", signature, operator._options, args, kwargs)
        if is_traced():
            raise UnsupportedError(f"{MODULE}.{name} cannot be traced, or used under torch.func")
        named = {_RESTORED.get(key, key): _argument(name, each) for key, each in kwargs.items()}
        return _result(name, operator(*(_argument(name, each) for each in args), **named))

    function.__signature__ = signature  # type: ignore[attr-defined]
    function.__module__, function.__name__, function.__qualname__ = MODULE, name, name
    function.__doc__ = operator.__doc__
    return outside_graphs(function)
