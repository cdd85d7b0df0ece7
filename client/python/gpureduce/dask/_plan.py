"""What the tasks of a graph do on a worker."""

import abc
import socket
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from dask.core import flatten

from .. import _native, _operators
from .._arrays import Array, Shape, as_input
from .._errors import InvalidError, UnsupportedError
from .._session import status
from ._call import LISTS, Call

Blocks: TypeAlias = dict[str, Array]
"""A chunk of each array of a call, by role."""

Results: TypeAlias = tuple[Array, ...]
"""What one job gives, with the reduced axes kept."""


class Place(NamedTuple):
    """Where a chunk lies along each axis."""

    numbers: Shape
    starts: Shape
    extents: Shape


class Plan:
    """Puts each row into one chunk, and runs the operator on that.

    A plan travels in every task, so it holds neither the arrays nor the list of their chunks.
    """

    def __init__(self, call: Call) -> None:
        self.numerics_version = _native.NUMERICS_VERSION
        self.name, self.options, self.axes = call.name, call.options, call.axes
        self.shape = call.shape
        self.dtypes = {role: array.dtype for role, array in call.arrays.items()}
        self.samples = self._try_out(call)
        call.cut(self.whole_axes())
        self.grid = tuple(map(len, call.chunks))
        self.split_axes = [axis for axis in self.axes if self.grid[axis] > 1]

    def whole_axes(self) -> Shape:
        return self.axes

    def _try_out(self, call: Call) -> Results:
        """Runs a tiny job of the same kind here. That finds mistakes, and the results' types."""
        shapes = {role: array.shape for role, array in call.arrays.items()}
        blocks = {
            role: np.zeros([min(extent, 2) for extent in shape], self.dtypes[role])
            for role, shape in shapes.items()
        }
        counts = {"k": 1} if "k" in self.options else {"groups": 1} if "labels" in blocks else {}
        try:
            return self.run(blocks, **counts, device="local")
        except InvalidError as error:
            if "shape" not in str(error):
                raise
            raise InvalidError(f"{error}, in a small sample of the shapes {shapes}") from None

    def run(self, blocks: Blocks, **changes: Any) -> Results:
        """One job. An option that is changed to None is left out."""
        options = self.options | changes
        options = {k: v for k, v in options.items() if v is not None or k == "axis"}
        arrays = {role: each.ravel() if role in LISTS else each for role, each in blocks.items()}
        inputs = [arrays.pop(role) for role in "xy" if role in arrays]
        results, report = getattr(_operators, self.name).with_report(*inputs, **arrays, **options)
        is_local = report.device == "local"
        found = _native.NUMERICS_VERSION if is_local else status().numerics_version
        if found != self.numerics_version:
            raise UnsupportedError(
                f"the {'package' if is_local else 'daemon'} on {socket.gethostname()} has the "
                f"numerics version {found}, but the graph was built with {self.numerics_version}; "
                "install the same release of gpureduce on the client and on every worker"
            )
        return tuple(map(np.asarray, results if isinstance(results, tuple) else [results]))

    def _checked(self, role: str, chunk: Any, info: dict[str, Any]) -> Array:
        """A chunk's strides can change when it moves, and over several axes they affect bits."""
        array = as_input(chunk)
        shape = tuple(stop - start for start, stop in info["array-location"])
        if array.shape != shape or not np.can_cast(array.dtype, self.dtypes[role]):
            raise InvalidError(
                f"a chunk of {role} is {array.dtype} {array.shape}, but its Dask array says "
                f"{self.dtypes[role]} {shape}; give map_blocks the right chunks and dtype"
            )
        return array.astype(self.dtypes[role], "C" if len(self.axes) > 1 else "K", copy=False)

    def on_chunk(self, *chunks: Any, block_info: Any = None) -> Any:
        blocks = {
            role: self._checked(role, chunks[number], block_info[number])
            for number, role in enumerate(self.dtypes)
        }
        ends = block_info[None]["array-location"]
        starts, extents = tuple(a for a, _ in ends), tuple(b - a for a, b in ends)
        return self.on_blocks(blocks, Place(block_info[None]["chunk-location"], starts, extents))

    def on_blocks(self, blocks: Blocks, place: Place) -> Any:
        return self.run(blocks)


class SplitPlan(Plan, abc.ABC):
    """Leaves rows in pieces. Each chunk gives a partial result, and a tree of tasks joins those."""

    def whole_axes(self) -> Shape:
        return () if 0 not in self.shape else self.axes

    @abc.abstractmethod
    def begin(self, blocks: Blocks, place: Place) -> Any:
        """The partial result of a chunk. It must not be a list, which Dask would look into."""

    @abc.abstractmethod
    def join(self, partials: list[Any]) -> Any: ...

    def end(self, partial: Any) -> Results:
        return tuple(partial)

    def on_blocks(self, blocks: Blocks, place: Place) -> Any:
        return self.begin(blocks, place) if self.split_axes else self.run(blocks)

    def on_branch(self, partials: Any, **_: object) -> Any:
        return self.join(list(flatten([partials])))

    def on_root(self, partials: Any, **_: object) -> Results:
        return self.end(self.on_branch(partials))

    def positions(self, place: Place) -> dict[str, Any]:
        """The options with which indices into a chunk count through the whole array."""
        offset, whole = 0, list(place.extents)
        for axis in self.axes:
            offset = offset * self.shape[axis] + place.starts[axis]
            whole[axis] = self.shape[axis]
        offset += self.options.get("index_offset", 0)
        return {"index_offset": offset, "whole_shape": tuple(whole)}


class Counts(SplitPlan):
    """The histograms of the chunks are added."""

    def begin(self, blocks: Blocks, place: Place) -> Results:
        return self.run(blocks)[:1]

    def join(self, partials: list[Results]) -> Results:
        return (np.sum([each[0] for each in partials], axis=0),)
