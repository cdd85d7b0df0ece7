"""Functions that stand in for another library's, and hand it the calls that are not for us.

Those are the calls for which there is no kernel, as on complex numbers; those with nothing to
compute; and mistakes, which then raise the very exception that the caller knows.
"""

import functools
import inspect
import logging
import math
from collections.abc import Callable, Iterable
from typing import Any, ParamSpec

from numpy.typing import DTypeLike

from . import _native
from ._arrays import Shape
from ._dtypes import DType, supported
from ._errors import UnsupportedError

P = ParamSpec("P")

_LOG = logging.getLogger("gpureduce")


class Handover(Exception):
    """Never reaches the caller. Its text is the reason."""


def stand_in(
    module: str,
    name: str,
    ours: Callable[P, Any],
    theirs: Callable[..., Any],
    aliases: dict[str, str] | None = None,
) -> Callable[P, Any]:
    """Gives `ours` its public name. `aliases` are other spellings of its keywords."""
    ours.__module__, ours.__name__, ours.__qualname__ = module, name, name

    @functools.wraps(ours)
    def function(*args: P.args, **kwargs: P.kwargs) -> Any:
        for alias, keyword in (aliases or {}).items():
            if alias in kwargs and keyword not in kwargs:
                kwargs[keyword] = kwargs.pop(alias)
        try:
            return ours(*args, **kwargs)
        except Handover as reason:
            _LOG.debug("%s.%s hands a call over: %s", module, name, reason)
        return theirs(*args, **kwargs)

    signature = inspect.signature(ours)
    bare = [each.replace(annotation=each.empty) for each in signature.parameters.values()]
    function.__signature__ = inspect.Signature(bare)  # type: ignore[attr-defined]
    return function


def number_type(given: DTypeLike) -> DType:
    try:
        dtype = supported(given)
    except (UnsupportedError, TypeError):
        raise Handover("no kernel for the type") from None
    if dtype.names:
        raise Handover("no kernel for the type")
    return dtype


def reduced_axes(shape: Shape, axes: Iterable[Any] | None) -> Shape:
    """From 0 and in order. None stands for all of them."""
    rank = len(shape)
    if 0 in shape:
        raise Handover("no elements")
    if math.isnan(sum(shape)):
        raise Handover("chunks of unknown sizes")
    if rank > _native.MAX_RANK:
        raise Handover("too many axes")
    if axes is None:
        return tuple(range(rank))
    found = set()
    for axis in axes:
        is_integer = hasattr(axis, "__index__") and not isinstance(axis, bool)
        if not is_integer or not -rank <= axis < rank or int(axis) % rank in found:
            raise Handover("not an axis")
        found.add(int(axis) % rank)
    return tuple(sorted(found))
