"""The way from a call of an operator to a request, and back to its results."""

import functools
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
    TypeVar,
    get_args,
)

import numpy as np

from . import _native, _placement
from ._arrays import Array, Shape, ShapeLike, as_input, as_output, integers, is_usable
from ._dtypes import DTYPES, NUMBERS, STATES, DType, dtype_of, real_type, supported
from ._errors import InvalidError, LostError
from ._futures import Finish, Future, Report, in_event_loop, memories_of, report_of
from ._misuse import KEYWORDS, check_call
from ._table import TRAITS
from ._tensors import Tensor
from ._versions import MAY_BE_OUTDATED, follows, is_published, may_retry, with_snapshots

if TYPE_CHECKING:
    from ._native import _Operand, _Report, _Request

P = ParamSpec("P")
T = TypeVar("T")

Result: TypeAlias = Array | Any
"""An array; a NumPy scalar in place of rank 0; `out` if one was given; a tuple of several."""


_STATE_NUMBERS = {NUMBERS[dtype] for dtype in STATES}
_TYPE_OPTIONS = [name for name, is_type in _native.OPTIONS.items() if is_type]


class Job:
    """Gathers operands by the names of their roles. Results come in the order of `output`s."""

    __slots__ = ("_operands", "_results", "_stand_ins", "inputs", "options", "request")

    def __init__(self, operator: int, axis: ShapeLike | None, options: Any) -> None:
        axes = (axis,) if type(axis) is int else None if axis is None else integers(axis)
        self._operands: dict[str, _Operand] = {}
        self._results: list[tuple[Any, bool]] = []  # and whether it is ours
        self._stand_ins: list[tuple[Array, Array]] = []
        self.inputs: dict[str, Array | Tensor] = {}
        self.options: dict[str, Any] = options
        self.request: _Request = (operator, axes, self._operands, options)
        for name in _TYPE_OPTIONS:
            if name in options:
                options[name] = _type_number(name, options[name])

    def input(self, role: str, x: Any) -> Array | Tensor:
        self.inputs[role] = operand = x if isinstance(x, Tensor) else as_input(x)
        self._add(role, operand)
        return operand

    def output(
        self, role: str, given: Any, shape: Shape, dtype: DType, last_first: bool = False
    ) -> None:
        """Adds `given`, or if that is None a new array of this shape and type.

        With `last_first`, the caller has first the axis that the library has last.
        """
        operand: Array | Tensor
        if given is None:
            if role == "out" and self.options.get("beta"):
                raise InvalidError("beta scales the old output, so it needs out=")
            operand = np.empty(shape[-1:] + shape[:-1] if last_first else shape, dtype)
            self._results.append((operand, True))
        else:
            operand = given if isinstance(given, Tensor) else self._usable_output(given)
            self._results.append((given, False))
        if last_first and given is not None:
            self._check_last_first(operand.shape)
        if last_first and operand.ndim > 1:
            operand = operand.transpose((*range(1, operand.ndim), 0))
        self._add(role, operand)

    def also_return(self, value: object) -> None:
        self._results.append((value, False))

    def default_output(self, keepdims: bool) -> tuple[DType, Shape]:
        """The type and shape that the library gives the result of a job that has its inputs.

        An invalid job is refused only when it is sent, so that one that follows it is skipped.
        """
        if self._operands["x"][1] in _STATE_NUMBERS and not self.options.get("state_source"):
            raise InvalidError("merging states needs state_source, the type of the original data")
        found = _native.default_output(self.request, keepdims)
        return (dtype_of(found[0]), found[1]) if found else (np.dtype(np.float32), ())

    def row_shape(self, keepdims: bool) -> Shape:
        """That of a tensor with a value for each row, as a sum has."""
        x = {"x": self._operands["x"]}
        request: _Request = (TRAITS["sum"].number, self.request[1], x, {})
        found = _native.default_output(request, keepdims)
        return found[1] if found else ()

    def _check_last_first(self, shape: Shape) -> None:
        """The library's own refusal would have the axes in its order."""
        found = (_native.default_output(self.request, keepdims) for keepdims in (False, True))
        allowed = [each[1][-1:] + each[1][:-1] for each in found if each]
        if allowed and shape not in allowed:
            wanted = " or ".join(map(str, dict.fromkeys(allowed)))
            raise InvalidError(f"the output has the shape {shape}, but must have {wanted}")

    def _add(self, role: str, operand: Array | Tensor) -> None:
        if isinstance(operand, Tensor):
            self._operands[role] = operand._operand()
        else:
            self._operands[role] = (operand, NUMBERS[operand.dtype])

    def _usable_output(self, given: object) -> Array:
        array = as_output(given)
        if is_usable(array):
            return array
        stand_in = as_input(array)
        self._stand_ins.append((array, stand_in))
        return stand_in

    def run(self) -> Result:
        return self.finish(_placement.run(self.request))

    def run_with_report(self) -> tuple[Result, Report]:
        report = _placement.run(self.request)
        return self.finish(report), report_of(report)

    def explain(self) -> "Explanation":
        return Explanation(*_placement.explain(self.request))

    def can_run_later(self) -> bool:
        """Whether it follows no other job, and none can write its operands or read its outputs."""
        operator, axes, operands, options = self.request
        others = {
            role: placed
            for role, placed in operands.items()
            if not is_published(self.inputs.get(role))
        }
        return not options.get("follows") and not memories_of((operator, axes, others, options))

    def finish(self, report: "_Report") -> Result:
        if report[4]:
            for operand in filter(follows, self.inputs.values()):
                operand._notice(*report[4:6])
        for array, stand_in in self._stand_ins:
            array[...] = stand_in
        if len(self._results) == 1:
            return _present(*self._results[0])
        return tuple(_present(*result) for result in self._results)


def _type_number(option: str, given: Any) -> int:
    if given is None:
        return 0
    return NUMBERS[real_type(supported(given)) if option == "state_weights" else supported(given)]


def _present(result: Any, ours: bool) -> Any:
    return result[()] if ours and not result.ndim and result.dtype not in STATES else result


def _when_readable(args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    """Describing a job converts some of its inputs, and looks into its labels."""
    return _placement.after_local_jobs((*args, *kwargs.values()), kwargs)


class Explanation(NamedTuple):
    """How a job would run."""

    device: str
    passes: int
    workspace_bytes: int
    plan: str


class Operator(_native.Shortcut, Generic[P]):
    """A function that can also be submitted without waiting, or explained without running."""

    def __init__(self, name: str, describe: Callable[Concatenate[int, P], Job]) -> None:
        self._number, self._describe = TRAITS[name].number, describe
        self.__name__ = self.__qualname__ = name
        self.__module__ = "gpureduce"
        (typed,) = get_args(describe.__annotations__["options"])
        self._options = [name for name in KEYWORDS if name in typed.__optional_keys__]
        listed = textwrap.fill(f"Options: {', '.join(self._options)}.", 96)
        paragraphs = TRAITS[name].summary, inspect.getdoc(describe), listed
        self.__doc__ = "\n\n".join(filter(None, paragraphs))
        self._enable_shortcut(self._number, NUMBERS, DTYPES, Tensor)

    if TYPE_CHECKING:

        def __call__(self, *args: P.args, **kwargs: P.kwargs) -> Result: ...

    def _attempt(
        self,
        action: Callable[[Job], T],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        may_wait: bool = True,
    ) -> T:
        """See _versions.py. With `follows`, a failed first attempt would skip the second."""
        if not (may_wait and kwargs.get("follows")):
            try:
                return action(self._job(args, kwargs))
            except MAY_BE_OUTDATED as failure:
                if not may_retry(type(failure), (*args, *kwargs.values())):
                    raise
        return action(self._on_snapshots(args, kwargs))

    def _job(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Job:
        describe: Callable[..., Job] = self._describe
        try:
            return describe(self._number, *args, **kwargs)
        except TypeError:
            self._check_call(args, kwargs)
            raise

    def _check_call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        check_call(self.__name__, self.__signature__, self._options, args, kwargs)

    def _by_name(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        """Every argument of a call, with the defaults of those that are not options."""
        self._check_call(args, kwargs)
        bound = self.__signature__.bind(*args, **kwargs)
        bound.apply_defaults()
        options: dict[str, Any] = bound.arguments.pop("options")
        return bound.arguments | options

    def _on_snapshots(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Job:
        return self._job(*with_snapshots(args, kwargs))

    def _call(self, /, *args: P.args, **kwargs: P.kwargs) -> Result:
        return self._attempt(Job.run, args, _when_readable(args, kwargs))

    def with_report(self, *args: P.args, **kwargs: P.kwargs) -> tuple[Result, Report]:
        """Runs the job, and also tells where, and on which version of a published tensor."""
        if done := self._shortcut_with_report(args, kwargs):
            return done[0], report_of(done[1])
        return self._attempt(Job.run_with_report, args, _when_readable(args, kwargs))

    def submit(self, *args: P.args, **kwargs: P.kwargs) -> Future[Result]:
        """Sends the job and does not wait. Leave its operands alone until it has ended."""

        def send(job: Job) -> Future[Result]:
            def retry() -> "tuple[_Request, Finish[Result]] | None":
                if not may_retry(LostError, job.inputs.values()):
                    return None
                again = self._on_snapshots(args, kwargs)
                return (again.request, again.finish) if job.can_run_later() else None

            second = retry if any(map(is_published, job.inputs.values())) else None
            return _placement.submit(job.request, job.finish, second)

        return self._attempt(send, args, kwargs, may_wait=not in_event_loop())

    def explain(self, *args: P.args, **kwargs: P.kwargs) -> Explanation:
        """Checks and plans the job without running it."""
        return self._attempt(Job.explain, args, kwargs)

    @functools.cached_property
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
