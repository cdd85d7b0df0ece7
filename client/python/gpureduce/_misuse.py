"""Messages for calls that are spelled as another library would have them."""

import importlib
import inspect
from collections.abc import Collection
from typing import Any

from . import _native

KEYWORDS = "where", "weights", "offsets", "labels", *_native.OPTIONS
"""Those of any operator. The library refuses one that is another operator's."""

# From another library's keyword to ours. The last two are for gpureduce.torch.
_SPELLINGS = {
    "dim": "axis",
    "keepdim": "keepdims",
    "input": "x",
    "a": "x",
    "ddof": "correction",
    "unbiased": "correction",
    "interpolation": "method",
    "skipna": "nan",
    "mask": "where",
    "ord": "p",
    "axis": "dim",
    "keepdims": "keepdim",
}


def _numpy_parameters(name: str) -> Collection[str]:
    """Of that function of gpureduce.numpy, if there is one."""
    module = importlib.import_module("gpureduce.numpy")
    return inspect.signature(getattr(module, name)).parameters if name in module.__all__ else ()


def _advice(name: str, keyword: str, known: Collection[str]) -> str:
    import difflib  # only a mistake needs it

    ours = _SPELLINGS.get(keyword) or "".join(difflib.get_close_matches(keyword, known, 1, 0.8))
    ways = [f"write {ours}="] if ours in known else []
    if keyword in _numpy_parameters(name):
        ways.append(f"use gpureduce.numpy.{name}")
    elif ways and keyword in ("dim", "keepdim") and name != "histogram":  # which is PyTorch's there
        ways.append(f"use gpureduce.torch.{name}")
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
            advice = _advice(name, keyword, known)
            raise TypeError(f"gpureduce.{name}() has no argument {keyword!r}{advice}") from None
    try:
        signature.bind(*args, **kwargs)
    except TypeError as error:
        raise TypeError(f"gpureduce.{name}{signature}: {error}") from None


def missing_name(module: str, name: str) -> AttributeError:
    is_in_numpy = not name.startswith("_") and _numpy_parameters(name)
    advice = f"; it is gpureduce.numpy.{name}" if is_in_numpy else ""
    return AttributeError(f"module {module!r} has no attribute {name!r}{advice}")
