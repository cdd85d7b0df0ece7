"""The way from a call of an operator to a request, and back to its results."""

import inspect
import textwrap
from collections.abc import Callable
from typing import (
    TYPE_CHECKING,
    Any,
    Concatenate,
    Generic,
    NamedTuple,
    ParamSpec,
    TypeAlias,
    get_args,
)

import numpy as np

from . import _native
from ._arrays import Array, Shape, ShapeLike, as_input, as_output, integers, is_usable
from ._dtypes import DTYPES, NUMBERS, STATES, DType, dtype_of, supported
from ._errors import InvalidError
from ._futures import Future
from ._session import Session, call
from ._tensors import Tensor

if TYPE_CHECKING:
    from ._native import _Operand, _Request

P = ParamSpec("P")

Result: TypeAlias = Array | Any
"""An array; a NumPy scalar in place of rank 0; `out` if one was given; a tuple of several."""


_STATE_NUMBERS = {NUMBERS[dtype] for dtype in STATES}
_TYPE_OPTIONS = [name for name, is_type in _native.OPTIONS.items() if is_type]


class Job:
    """Gathers operands by the names of their roles. Results come in the order of `output`s."""

    __slots__ = ("_operands", "_options", "_results", "_stand_ins", "request")

    def __init__(self, operator: int, axis: ShapeLike | None, options: Any) -> None:
        axes = (axis,) if type(axis) is int else None if axis is None else integers(axis)
        self._operands: dict[str, _Operand] = {}
        self._options: dict[str, Any] = options
        self._results: list[tuple[Any, bool]] = []  # and whether it is ours
        self._stand_ins: list[tuple[Array, Array]] = []
        self.request: _Request = (operator, axes, self._operands, options)
        for name in _TYPE_OPTIONS:
            if name in options:
                options[name] = 0 if options[name] is None else NUMBERS[supported(options[name])]

    def input(self, role: str, x: Any) -> Array | Tensor:
        return self._add(role, x if isinstance(x, Tensor) else as_input(x))

    def output(self, role: str, given: Any, shape: Shape, dtype: DType) -> None:
        """Adds `given`, or if that is None a new array of this shape and type."""
        if given is None:
            if role == "out" and self._options.get("beta"):
                raise InvalidError("beta scales the old output, so it needs out=")
            array = np.empty(shape, dtype)
            self._operands[role] = (array, NUMBERS[dtype])
            self._results.append((array, True))
            return
        self._results.append((given, False))
        self._add(role, given if isinstance(given, Tensor) else self._usable_output(given))

    def default_output(self, x: Array | Tensor, keepdims: bool) -> tuple[DType, Shape]:
        """The type and shape that the library gives the result."""
        number = NUMBERS[x.dtype]
        if number in _STATE_NUMBERS and not self._options.get("state_source"):
            raise InvalidError("merging states needs state_source, the type of the original data")
        operator, axes, _, options = self.request
        number, shape = _native.default_output(operator, axes, options, number, x.shape, keepdims)
        return dtype_of(number), shape

    def _add(self, role: str, operand: Array | Tensor) -> Array | Tensor:
        if isinstance(operand, Tensor):
            self._operands[role] = operand._placed()
        else:
            self._operands[role] = (operand, NUMBERS[operand.dtype])
        return operand

    def _usable_output(self, given: object) -> Array:
        array = as_output(given)
        if is_usable(array):
            return array
        stand_in = as_input(array)
        self._stand_ins.append((array, stand_in))
        return stand_in

    def finish(self) -> Result:
        for array, stand_in in self._stand_ins:
            array[...] = stand_in
        if len(self._results) == 1:
            return _present(*self._results[0])
        return tuple(_present(*result) for result in self._results)


def _present(result: Any, ours: bool) -> Any:
    return result[()] if ours and not result.ndim and result.dtype not in STATES else result


class Explanation(NamedTuple):
    """How the daemon would run a job."""

    device: str
    passes: int
    workspace_bytes: int
    plan: str


class Operator(_native.Shortcut, Generic[P]):
    """A function that can also be submitted without waiting, or explained without running."""

    def __init__(self, name: str, describe: Callable[Concatenate[int, P], Job]) -> None:
        self._number, summary = _native.OPERATORS[name]
        self._describe = describe
        self.__name__ = self.__qualname__ = name.replace("-", "_")
        self.__module__ = "gpureduce"
        (typed,) = get_args(describe.__annotations__["options"])
        options = ", ".join(name for name in _native.OPTIONS if name in typed.__optional_keys__)
        paragraphs = summary, inspect.getdoc(describe), textwrap.fill(f"Options: {options}.", 96)
        self.__doc__ = "\n\n".join(filter(None, paragraphs))
        self._enable_shortcut(self._number, NUMBERS, DTYPES)

    if TYPE_CHECKING:

        def __call__(self, *args: P.args, **kwargs: P.kwargs) -> Result: ...

    def _call(self, *args: P.args, **kwargs: P.kwargs) -> Result:
        job = self._describe(self._number, *args, **kwargs)
        call(Session.run, job.request)
        return job.finish()

    def submit(self, *args: P.args, **kwargs: P.kwargs) -> Future[Result]:
        """Sends the job and does not wait. Leave its operands alone until it has ended."""
        job = self._describe(self._number, *args, **kwargs)
        return call(lambda session: session.collector.submit(job.request, job.finish))

    def explain(self, *args: P.args, **kwargs: P.kwargs) -> Explanation:
        """Checks and plans the job without running it."""
        job = self._describe(self._number, *args, **kwargs)
        return Explanation(*call(lambda session: session.common.explain(job.request)))

    @property
    def __signature__(self) -> inspect.Signature:
        parameters = list(inspect.signature(self._describe).parameters.values())
        return inspect.Signature([each.replace(annotation=each.empty) for each in parameters[1:]])

    def __get__(self, _instance: object, _owner: object = None) -> "Operator[P]":
        """Makes help() show it as a function."""
        return self

    def __reduce__(self) -> str:
        return self.__name__

    def __repr__(self) -> str:
        return f"<operator gpureduce.{self.__name__}>"
