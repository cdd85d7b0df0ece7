"""The operators of gpureduce on Dask arrays.

    >>> import dask.array as da, gpureduce.dask
    >>> gpureduce.dask.sum(da.arange(10, chunks=3)).compute()
    np.int64(45)

Each has the name and the arguments that it has in `gpureduce`, except `out`, and returns Dask
arrays. Over one axis, a result has the bits that one machine gives for the whole array.
"""

from typing import Any

from .. import _operators
from .._job import Operator
from .._misuse import missing_name
from .._table import TRAITS, Stage
from ._call import Call
from ._candidates import Search, Topk
from ._graph import build
from ._plan import Counts, Plan
from ._states import States

__all__ = sorted(TRAITS)


def _plan_for(call: Call) -> type[Plan]:
    stage = call.traits.stage
    if stage is Stage.MATCH:
        return Search
    if stage is Stage.TALLY:
        return Counts
    if stage is Stage.SELECT and call.options.get("scores", "values") == "values":
        return Topk
    return States if call.traits.state and not call.has_groups else Plan


class LazyOperator:
    """Builds the graph of an operator. Mistakes in its arguments are raised at once."""

    def __init__(self, operator: Operator[...]) -> None:
        self._operator = operator
        self.__name__ = self.__qualname__ = operator.__name__
        self.__doc__ = operator.__doc__
        signature = operator.__signature__
        kept = [each for each in signature.parameters.values() if each.name != "out"]
        self.__signature__ = signature.replace(parameters=kept)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        call = Call(self._operator, args, kwargs)
        return build(call, _plan_for(call)(call))

    def __reduce__(self) -> str:
        return self.__name__

    def __repr__(self) -> str:
        return f"<operator gpureduce.dask.{self.__name__}>"


_OPERATORS = {name: LazyOperator(getattr(_operators, name)) for name in __all__}


def __getattr__(name: str) -> LazyOperator:
    if name not in _OPERATORS:
        raise missing_name(__name__, name)
    return _OPERATORS[name]


def __dir__() -> list[str]:
    return __all__
