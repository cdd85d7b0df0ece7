"""The arguments of a call, with its arrays cut into chunks that belong together."""

import math
from typing import Any, TypeAlias

import dask
import dask.array as da
import numpy as np
from dask.array.core import normalize_chunks
from dask.utils import parse_bytes

from .._arrays import Array, Shape, as_input, integers
from .._errors import InvalidError, UnsupportedError
from .._job import Operator
from .._table import TRAITS, Stage
from .._tensors import Tensor
from .._versions import is_published

Lazy: TypeAlias = Any
"""A Dask array."""

Chunks: TypeAlias = tuple[Shape, ...]

# Arguments that have a value for each element, for each row, and for each group or position.
_INPUTS = "x", "y", "dy", "table", "queries"
_EACH_ELEMENT = *_INPUTS, "where", "weights"
_EACH_ROW = "targets", "temperature"
LISTS = "labels", "offsets"

_REFUSED = {
    "out": "the result is a Dask array; write it with dask.array.store",
    "beta": "there is no old output to scale",
    "follows": "Dask chooses the order of the jobs",
    "whole_shape": "indices count through the whole Dask array",
}


def _as_array(role: str, given: Any) -> Lazy | Array:
    if not hasattr(type(given), "__dask_graph__"):
        return as_input(given)
    array = da.asanyarray(given)
    if math.isnan(sum(array.shape)):
        raise InvalidError(f"the chunks of {role} have unknown sizes; call compute_chunk_sizes()")
    as_input(da.utils.meta_from_array(array))  # refuses a mask, and an unknown type
    return array


def _with_rank(array: Lazy, rank: int) -> Lazy:
    return array[(None,) * (rank - array.ndim)] if array.ndim < rank else array


class Call:
    """`arrays` all have the same rank, and broadcast to `shape`. `options` are the rest."""

    def __init__(self, operator: Operator[...], args: Any, kwargs: dict[str, Any]) -> None:
        self.name, self.traits = operator.__name__, TRAITS[operator.__name__]
        self.options = options = operator._by_name(args, kwargs)
        for name, why in _REFUSED.items():
            if (given := options.pop(name, None)) is not None and (name == "out" or given):
                raise UnsupportedError(f"gpureduce.dask takes no {name}, since {why}")
        if not isinstance(options.get("indices") or False, bool):
            raise UnsupportedError("gpureduce.dask takes only True or False as indices")
        self.keepdims = options.get("keepdims", True)
        if not self.keepdims:
            options["keepdims"] = True

        self.arrays: dict[str, Lazy] = {}
        self._take(_EACH_ELEMENT)
        if self.traits.stage is Stage.MATCH:
            self._line_up_search()
        else:
            self._line_up_elements()
            self._line_up_rows()
            self._line_up_lists()

    @property
    def has_groups(self) -> bool:
        return any(role in self.arrays for role in LISTS)

    def _take(self, roles: tuple[str, ...]) -> dict[str, Lazy]:
        """Moves those of the roles that were given from the options to the arrays."""
        taken = {}
        for role in roles:
            given: Any = self.options.get(role)
            stays = role == "table" and is_published(given)
            stays |= role == "temperature" and not np.ndim(given) and not hasattr(given, "dask")
            if given is not None and not stays:
                taken[role] = _as_array(role, self.options.pop(role))
        self.arrays |= taken
        return taken

    def _find_shape(self) -> None:
        shapes = {role: array.shape for role, array in self.arrays.items()}
        try:
            self.shape: Shape = np.broadcast_shapes(*shapes.values())
        except ValueError:
            raise InvalidError(f"these shapes do not broadcast together: {shapes}") from None

    def _line_up_elements(self) -> None:
        self._find_shape()
        rank = max(array.ndim for role, array in self.arrays.items() if role in _INPUTS)
        self.arrays = {role: _with_rank(array, rank) for role, array in self.arrays.items()}
        axis = self.options["axis"]
        axes = range(rank) if axis is None else integers(axis)
        for each in axes:
            if not -rank <= each < rank:
                raise InvalidError(f"axis {each} is out of range for an input of rank {rank}")
        self.axes = tuple(sorted(each % rank for each in axes))

    def _line_up_rows(self) -> None:
        rank = len(self.shape)
        for role, array in self._take(_EACH_ROW).items():
            if array.ndim < rank:
                index = [None if axis in self.axes else slice(None) for axis in range(rank)]
                self.arrays[role] = _with_rank(array, rank - len(self.axes))[tuple(index)]
        self._find_shape()

    def _line_up_lists(self) -> None:
        """Sets `groups`, their number."""
        for role, array in self._take(LISTS).items():
            if array.ndim != 1 or len(self.axes) != 1:
                raise InvalidError(f"{role} is one list, which divides exactly one axis")
            if role == "offsets":
                self.groups = len(array) - 1
            else:
                self.groups = self.options["groups"] = self._count_labels(array)
            self.arrays[role] = _with_rank(array, len(self.shape))

    def _count_labels(self, labels: Lazy) -> int:
        if len(labels) != (extent := self.shape[self.axes[0]]):
            raise InvalidError(f"there are {len(labels)} labels for an axis of {extent}")
        if (groups := self.options.get("groups")) is not None:
            return int(groups)
        if not isinstance(labels, np.ndarray):
            raise InvalidError("labels in a Dask array need groups=, the number of groups")
        return int(labels.max()) + 1 if labels.size and labels.max() >= 0 else 0

    def _line_up_search(self) -> None:
        """The three axes are the queries, the rows of the table, and the features."""
        table: Any = self.arrays.get("table", self.options.get("table"))
        queries = self.arrays["queries"]
        if table.ndim != 2 or queries.ndim not in (1, 2) or table.shape[1] != queries.shape[-1]:
            raise InvalidError(
                f"the table has the shape {table.shape} and the queries {queries.shape}, "
                "but they must have (N, d), and (Q, d) or (d,)"
            )
        self.keepdims = queries.ndim == 2
        self.arrays["queries"] = _with_rank(queries, 2)[:, None]
        if not isinstance(table, Tensor):
            self.arrays["table"] = table[None]
        if "where" in self.arrays:
            self.arrays["where"] = _with_rank(self.arrays["where"], 2)[..., None]
        self._find_shape()
        self.axes = 1, 2

    def cut(self, whole: tuple[int, ...]) -> Chunks:
        """Gives the arrays common chunks, with the axes `whole` in one each, and returns those."""
        lazy = [each for role, each in self.arrays.items() if role not in LISTS]
        lazy = [each for each in lazy if isinstance(each, da.Array)]
        chunks = []
        for axis, extent in enumerate(self.shape):
            own = [each.chunks[axis] for each in lazy if each.shape[axis] == extent]
            chunks.append(tuple(filter(None, own[0])) if own and extent else (extent,))
        if any(len(chunks[axis]) > 1 for axis in whole):
            chunks = _with_whole(chunks, whole, max(each.itemsize for each in lazy))
        for role, array in self.arrays.items():
            fitted = tuple(
                common if extent == sum(common) and role not in LISTS else (extent,)
                for extent, common in zip(array.shape, chunks, strict=True)
            )
            if not array.size:  # Dask does not rechunk such an array
                array = np.empty(array.shape, array.dtype)
            is_lazy = isinstance(array, da.Array)
            self.arrays[role] = array.rechunk(fitted) if is_lazy else da.from_array(array, fitted)
        return tuple(chunks)


def _with_whole(chunks: list[Shape], whole: tuple[int, ...], itemsize: int) -> list[Shape]:
    """Where that would make chunks larger than Dask is set to, it cuts the other axes finer."""
    shape = tuple(map(sum, chunks))
    joined = [(shape[axis],) if axis in whole else own for axis, own in enumerate(chunks)]
    limit = max(parse_bytes(dask.config.get("array.chunk-size")) // itemsize, _largest(chunks))
    if _largest(joined) <= limit:
        return joined
    asked = tuple(-1 if axis in whole else "auto" for axis in range(len(shape)))
    return list(normalize_chunks(asked, shape, limit, np.dtype(np.uint8), tuple(joined)))


def _largest(chunks: list[Shape]) -> int:
    return math.prod(map(max, chunks))
