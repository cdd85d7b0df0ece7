"""The arguments of a call, with its arrays cut into chunks that belong together."""

import copy
import math
import operator
from typing import Any, TypeAlias

import dask
import dask.array as da
import numpy as np
from dask.array.core import normalize_chunks
from dask.base import unpack_collections
from dask.utils import parse_bytes

from .. import _native
from .._arrays import Array, Shape, as_input, integers, without_repeats
from .._errors import InvalidError, UnsupportedError
from .._job import Operator
from .._table import TRAITS, Stage

Lazy: TypeAlias = Any
"""A Dask array."""

# Arguments that have a value for each element, for each row, and for each group or position.
_INPUTS = "x", "y", "dy", "table", "queries"
_EACH_ELEMENT = *_INPUTS, "where", "weights"
_EACH_ROW = "targets", "temperature"
LISTS = "labels", "offsets"
_BROADCASTING = "where", "weights", "temperature"

_REFUSED = {
    "out": "the result is a Dask array; write it with dask.array.store",
    "beta": "there is no old output to scale",
    "follows": "Dask chooses the order of the jobs",
    "whole_shape": "indices count through the whole Dask array",
}


def _holds_lazy(given: Any) -> bool:
    return bool(unpack_collections(given)[0])


def _as_array(role: str, given: Any) -> Lazy | Array:
    if not _holds_lazy(given):
        array = as_input(given)
        # Dask would copy every element of a broadcast.
        return without_repeats(array) if role in _BROADCASTING else array
    lazy = da.asanyarray(given)
    if math.isnan(sum(lazy.shape)):
        raise InvalidError(f"the chunks of {role} have unknown sizes; call compute_chunk_sizes()")
    as_input(da.utils.meta_from_array(lazy))  # refuses a mask, and an unknown type
    return lazy


def _count(name: str, given: Any, least: int, most: int) -> int:
    if not least <= (count := operator.index(given)) <= most:
        raise InvalidError(f"{name} is {count}, but must be from {least} to {most}")
    return count


def _with_rank(array: Lazy, rank: int) -> Lazy:
    return array[(None,) * (rank - array.ndim)] if array.ndim < rank else array


class Call:
    """`arrays` all have the same rank, and broadcast to `shape`. `options` are the rest.

    Jobs keep the reduced `axes`. In the result, those in `extents` have that length, and those in
    `dropped` are gone.
    """

    def __init__(self, function: Operator[...], args: Any, kwargs: dict[str, Any]) -> None:
        self.name, self.traits = function.__name__, TRAITS[function.__name__]
        self.options = options = function._by_name(args, kwargs)
        for name, why in _REFUSED.items():
            if (given := options.pop(name, None)) is not None and (name == "out" or given):
                raise UnsupportedError(f"gpureduce.dask takes no {name}, since {why}")
        if not isinstance(options.get("indices"), bool | None):
            raise UnsupportedError("gpureduce.dask takes only True or False as indices")
        self.wants_indices = bool(options.get("indices"))

        self.arrays: dict[str, Lazy] = {}
        self.extents: dict[int, int] = {}
        self.dropped: set[int] = set()
        self._take(_EACH_ELEMENT)
        if self.traits.stage is Stage.MATCH:
            self._line_up_search()
        else:
            self._line_up_elements()
            self._line_up_rows()
            self._line_up_lists()
            self._shape_the_result()
        self._settle_options()

    @property
    def has_groups(self) -> bool:
        return any(role in self.arrays for role in LISTS)

    def _take(self, roles: tuple[str, ...]) -> dict[str, Lazy]:
        """Moves those of the roles that were given from the options to the arrays."""
        taken = {}
        for role in roles:
            given: Any = self.options.get(role)
            is_option = role == "temperature" and not _holds_lazy(given) and not np.ndim(given)
            if given is not None and not is_option:
                taken[role] = _as_array(role, self.options.pop(role))
        self.arrays |= taken
        return taken

    def _settle_options(self) -> None:
        """The caller may change a list before the graph runs."""
        for name, given in self.options.items():
            if _holds_lazy(given):
                raise InvalidError(f"{name} must be known when the graph is built; compute it")
        self.options = options = copy.deepcopy(self.options)
        if "bins" in options and options["range"] is None and not np.ndim(options["bins"]):
            raise InvalidError("a histogram of a Dask array needs range=, or edges as its bins")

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
        for role, array in self._take(LISTS).items():
            if array.ndim != 1 or len(self.axes) != 1:
                raise InvalidError(f"{role} is one list, which divides exactly one axis")
            if role == "labels":
                self.options["groups"] = self._count_labels(array)
            groups = self.options["groups"] if role == "labels" else len(array) - 1
            self.extents[self.axes[0]] = groups
            self.arrays[role] = _with_rank(array, len(self.shape))

    def _count_labels(self, labels: Lazy) -> int:
        if len(labels) != (extent := self.shape[self.axes[0]]):
            raise InvalidError(f"there are {len(labels)} labels for an axis of {extent}")
        groups = self.options.get("groups")
        if groups is None and not isinstance(labels, np.ndarray):
            raise InvalidError("labels in a Dask array need groups=, the number of groups")
        if groups is None:
            groups = max(int(labels.max()) + 1, 0) if labels.size else 0
        return _count("groups", groups, 0, _native.MAX_GROUPS)

    def _shape_the_result(self) -> None:
        if self.traits.stage is Stage.APPLY:
            self.extents = {axis: self.shape[axis] for axis in self.axes}
            return
        if self.traits.stage is Stage.SELECT:
            length = math.prod(self.shape[axis] for axis in self.axes)
            if (k := _count("k", self.options["k"], 1, _native.MAX_K)) > length:
                raise InvalidError(f"k is {k}, but a row has only {length} elements")
            self.extents = dict.fromkeys(self.axes[-1:], k)
        if not self.options["keepdims"]:
            self.dropped = set(self.axes) - self.extents.keys()
        self.options["keepdims"] = True

    def _line_up_search(self) -> None:
        """The three axes are the queries, the rows of the table, and the features."""
        table, queries = self.arrays["table"], self.arrays["queries"]
        if table.ndim != 2 or queries.ndim not in (1, 2) or table.shape[1] != queries.shape[-1]:
            raise InvalidError(
                f"the table has the shape {table.shape} and the queries {queries.shape}, "
                "but they must have (N, d), and (Q, d) or (d,)"
            )
        self.arrays |= {"table": table[None], "queries": _with_rank(queries, 2)[:, None]}
        if "where" in self.arrays:
            self.arrays["where"] = _with_rank(self.arrays["where"], 2)[..., None]
        self._find_shape()
        self.axes = 1, 2
        self.extents = {1: _count("k", self.options["k"], 1, _native.MAX_K)}
        self.dropped = {2} if queries.ndim == 2 else {0, 2}

    def cut(self, whole: Shape) -> None:
        """Gives all the arrays the `chunks` of the largest, with the axes `whole` in one each."""
        lazy = [each for role, each in self.arrays.items() if role not in LISTS]
        lazy = sorted(
            (each for each in lazy if isinstance(each, da.Array)), key=lambda a: -a.nbytes
        )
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
        self.chunks = tuple(chunks)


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
