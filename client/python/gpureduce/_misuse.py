"""Messages for calls that are spelled as another library would have them."""

import difflib
import inspect
from collections.abc import Collection
from typing import Any

from . import _native

KEYWORDS = "where", "weights", "offsets", "labels", *_native.OPTIONS
"""Those of any operator. The library refuses one that is another operator's."""

# Another library's keyword: ours, and the module that takes it as it is.
_SPELLINGS = {
    "dim": ("axis", "gpureduce.torch"),
    "keepdim": ("keepdims", "gpureduce.torch"),
    "input": ("x", "gpureduce.torch"),
    "unbiased": ("correction", "gpureduce.torch"),
    "interpolation": ("method", "gpureduce.torch"),
    "a": ("x", "gpureduce.numpy"),
    "ddof": ("correction", "gpureduce.numpy"),
    "initial": (None, "gpureduce.numpy"),
    "skipna": ("nan", None),
    "mask": ("where", None),
    "ord": ("p", None),
}

_NAN_VARIANTS = "sum prod mean var std min max argmin argmax median quantile percentile"
_IN_NUMPY = {"average", "percentile", "ptp", "amin", "amax"}
_IN_NUMPY |= {f"nan{name}" for name in _NAN_VARIANTS.split()}


def _advice(keyword: str, known: Collection[str]) -> str:
    ours, module = _SPELLINGS.get(keyword, (None, None))
    if ours and ours not in known:
        return ""
    if not ours and not module:
        ours = next(iter(difflib.get_close_matches(keyword, known, 1, 0.8)), None)
    ways = [f"write {ours}="] * bool(ours) + [f"use {module}"] * bool(module)
    return "; " + ", or ".join(ways) if ways else ""


def check_call(
    name: str,
    signature: inspect.Signature,
    options: Collection[str],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
) -> None:
    """Raises a TypeError in the operator's own name if the arguments do not fit its signature."""
    named = [each.name for each in signature.parameters.values() if each.kind != each.VAR_KEYWORD]
    known = [*named, *options]
    for keyword in kwargs:
        if keyword not in known and keyword not in KEYWORDS:
            advice = _advice(keyword, known)
            raise TypeError(f"gpureduce.{name}() has no argument {keyword!r}{advice}") from None
    try:
        signature.bind(*args, **kwargs)
    except TypeError as error:
        raise TypeError(f"gpureduce.{name}{signature}: {error}") from None


def missing_name(module: str, name: str) -> AttributeError:
    advice = f"; it is gpureduce.numpy.{name}" if name in _IN_NUMPY else ""
    return AttributeError(f"module {module!r} has no attribute {name!r}{advice}")
