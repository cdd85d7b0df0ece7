"""What NumPy's reductions have in common: the input, `axis`, `where`, `keepdims` and `out`."""

import contextlib
import functools
import importlib
import math
import sys
import warnings
from collections.abc import Callable
from typing import Any, ParamSpec, TypeAlias

import numpy as np

from .. import _casting, _operators
from .._arrays import Shape, values_of
from .._dtypes import DType
from .._errors import UnsupportedError
from .._handover import Handover, number_type, reduced_axes, stand_in
from .._tensors import Tensor

P = ParamSpec("P")

Function: TypeAlias = Callable[..., Any]

UNSET: Any = np._NoValue

NUMPY: dict[str, Any] = dict(vars(np))
"""Its own functions, even if a program replaces them with ours."""

MODULE = __name__.rpartition(".")[0]
_PLAIN = np.ndarray, np.memmap, np.ma.MaskedArray, type(np.ma.masked)


def like_numpy(name: str, ours: Callable[P, Any]) -> Callable[P, Any]:
    ours.__doc__ = f"As `numpy.{name}`, with the same bits on every machine."
    return stand_in(MODULE, name, ours, NUMPY[name])


def is_lazy(array: object) -> bool:
    return type(array).__module__.startswith("dask.array")


def _dask_array() -> Any:
    return importlib.import_module("dask.array")


def data_and_mask(given: Any) -> tuple[Any, Any]:
    """The mask is true where an element is hidden, and None unless this is a masked array.

    That of a masked array which has never had an element masked is a single False.
    """
    if isinstance(given, np.ma.MaskedArray) and type(given) in _PLAIN:
        data, mask = data_and_mask(given.data)[0], np.asarray(np.ma.getmask(given))
    elif is_lazy(given) and isinstance(given._meta, np.ma.MaskedArray):
        data, mask = _dask_array().ma.getdata(given), _dask_array().ma.getmaskarray(given)
    elif isinstance(given, Tensor) or (is_lazy(given) and type(given._meta) in _PLAIN):
        data, mask = given, None
    elif type(given) not in _PLAIN and hasattr(type(given), "__array_ufunc__"):
        raise Handover("a class with rules of its own")
    else:
        data, mask = np.asarray(given if type(given) in _PLAIN else _values(given)), None
    native = number_type(data.dtype)
    return data if native == data.dtype else data.astype(native), mask


def _values(given: Any) -> Any:
    """A list is read as NumPy reads it, and a tensor as the operators do."""
    try:
        return values_of(given) if hasattr(given, "__dlpack__") else given
    except UnsupportedError as error:
        raise Handover(str(error)) from None


def side_input(given: Any) -> tuple[Any, Any]:
    """`data_and_mask` of weights and the like. We compute with those, so a resident one is read."""
    return data_and_mask(np.asarray(given) if isinstance(given, Tensor) else given)


def as_initial(given: Any, combine: np.ufunc, dtype: DType) -> Any:
    """Converted, or refused, as NumPy does it."""
    return combine.reduce(np.empty(0, dtype), dtype=dtype, initial=given)


@functools.cache
def _result_type(name: str, dtype: DType, is_masked: bool, asked: DType | None) -> DType:
    sample: Any = np.ones((2, 1), dtype)
    sample = np.ma.masked_array(sample, [[False], [False]]) if is_masked else sample
    return number_type(NUMPY[name](sample, 0, **{} if asked is None else {"dtype": asked}).dtype)


class Rows:
    """The input of one call. Its methods keep the reduced axes, until `deliver`."""

    def __init__(
        self, a: Any, axis: Any, keepdims: Any = False, where: Any = UNSET, *, omit: bool = False
    ) -> None:
        self.x, hidden = data_and_mask(a)
        self.shape: Shape = self.x.shape
        self.dtype: DType = self.x.dtype
        self.axes = reduced_axes(self.shape, axis if isinstance(axis, tuple | None) else [axis])
        self.keepdims = keepdims is not UNSET and bool(keepdims)
        self.omit = omit and _casting.is_float(self.dtype)
        self.is_lazy = is_lazy(self.x)
        self.is_masked = False
        self._has_full_mask = hidden is not None and hidden.shape == self.shape
        self.where: Any = None
        if where is not UNSET and where is not True:
            self.choose(self._as_mask(where))
        self.hide(hidden)

    def _as_mask(self, given: Any) -> Any:
        is_array = hasattr(given, "dtype")
        mask = side_input(given if is_array else np.asarray(given, bool))[0]
        with contextlib.suppress(ValueError):
            if mask.dtype == bool and np.broadcast_shapes(mask.shape, self.shape) == self.shape:
                return mask
        raise Handover("not a mask for this array")

    def narrowed(self, mask: Any) -> Any:
        """The mask, less what is left out already."""
        return mask if self.where is None else self.where & mask

    def choose(self, mask: Any) -> None:
        self.where = self.narrowed(mask)
        self.is_lazy |= is_lazy(mask)

    def hide(self, mask: Any) -> None:
        if mask is not None:
            self.choose(~mask)
            self.is_masked = True

    def result_type(self, name: str, asked: DType | None = None) -> DType:
        """Whatever the installed NumPy gives."""
        return _result_type(name, self.dtype, self._has_full_mask, asked)

    def apply(self, name: str, x: Any, **options: Any) -> Any:
        """Runs an operator on any array, with the options of `_casting.run`."""
        operators = importlib.import_module("..dask", MODULE) if self.is_lazy else _operators
        if "softmax" not in name:
            options["keepdims"] = True
        options.setdefault("axis", self.axes)
        return _casting.run(operators, name, x, **options)

    def reduce(self, name: str, **options: Any) -> Any:
        if self.omit:
            options["nan"] = "omit"
        return self.apply(name, self.x, **{"where": self.where} | options)

    # ---- Rows with too few elements ----

    def chosen(self) -> Any:
        """How many elements of each row the masks leave."""
        if self.where is None:
            return math.prod(self.shape[axis] for axis in self.axes)
        where = self.where[(None,) * (len(self.shape) - self.where.ndim)]
        repeats = math.prod(self.shape[axis] // where.shape[axis] for axis in self.axes)
        return self.apply("count_nonzero", where) * repeats

    def counts(self) -> Any:
        """The same, less the NaNs that are left out."""
        if not self.omit:
            return self.chosen()
        with_nans = self.apply("count_nonzero", self.x, where=self.where)
        return self.chosen() - with_nans + self.reduce("count_nonzero")

    def warn_if_short(self, result: Any, most: float, message: str) -> None:
        """If a row has at most so many elements. Its result is then not finite."""
        if self.is_lazy or self.is_masked or (finite := np.isfinite(result)).all():
            return
        if self._is_short(np.argmin(finite), most) or np.any(self.counts() <= most):
            warn(message)

    def _is_short(self, number: Any, most: float) -> bool:
        """Of the row of one result. Counting all rows would take longer than the job did."""
        if not isinstance(self.x, np.ndarray) or not self.shape:
            return False
        kept = [1 if axis in self.axes else extent for axis, extent in enumerate(self.shape)]
        place = np.unravel_index(number % math.prod(kept), kept)
        index = tuple(slice(None) if a in self.axes else at for a, at in enumerate(place))
        where = UNSET if self.where is None else np.broadcast_to(self.where, self.shape)[index]
        return bool(Rows(self.x[index], None, False, where, omit=self.omit).counts() <= most)

    # ---- The result ----

    def deliver(self, result: Any, out: Any = None, *, ddof: float = 0, masks: bool = True) -> Any:
        """The last axes of `result` are those of the input. Few elements mask a row's result."""
        if self.is_masked and masks:
            result = self.masked(result, self.chosen() <= max(ddof, 0))
        if not self.keepdims:
            index = [0 if axis in self.axes else slice(None) for axis in range(len(self.shape))]
            result = result[(*[slice(None)] * (result.ndim - len(index)), *index)]
        elif not self.is_lazy:
            result = result[()]
        return result if out is None else self._write(result, out)

    def masked(self, result: Any, mask: Any) -> Any:
        if self.is_lazy:
            return _dask_array().ma.masked_array(result, np.broadcast_to(mask, result.shape))
        return np.ma.masked_array(result, np.broadcast_to(mask, result.shape).copy())

    def _write(self, result: Any, out: Any) -> Any:
        if self.is_lazy:
            raise UnsupportedError("the result is a Dask array, so it cannot be written to out")
        kind = np.ma.MaskedArray if np.ma.is_masked(result) else np.ndarray
        fits = isinstance(out, kind) and out.shape == result.shape
        if not fits or not np.can_cast(result.dtype, number_type(out.dtype), "same_kind"):
            raise Handover("out does not suit the result")
        out[...] = result
        return out


def warn(message: str) -> None:
    """In the name of the line that has called the package."""
    level, frame = 1, sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("gpureduce."):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, RuntimeWarning, stacklevel=level)
