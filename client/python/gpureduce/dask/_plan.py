"""From a call to a graph, and what the tasks of that graph do on a worker."""

import itertools
import math
import operator
import socket
from typing import Any, TypeAlias

import dask.array as da
import numpy as np
from dask.core import flatten

from .. import _native, _operators
from .._arrays import Array, Shape, as_input
from .._errors import InvalidError, UnsupportedError
from .._session import status
from .._table import Stage
from ._call import LISTS, Call, Chunks, Lazy

Blocks: TypeAlias = dict[str, Array]
"""A chunk of each array of a call, by role."""

Results: TypeAlias = tuple[Array, ...]
"""What one job gives, with the reduced axes kept."""

# This many chunks' results go into one task. It affects no bit.
_FAN_IN = 16


class Plan:
    """Puts each row into one chunk, and runs the operator on that.

    A subclass leaves rows in pieces, and overrides `begin`, `join` and `end`. Plans travel to the
    workers in the tasks, so they hold none of the arrays.
    """

    def __init__(self, call: Call) -> None:
        self.numerics_version = _native.NUMERICS_VERSION
        self.name, self.options, self.axes = call.name, call.options, call.axes
        self.shape = call.shape
        self.dtypes = {role: array.dtype for role, array in call.arrays.items()}
        self.samples = self.try_out(call)
        self.chunks = call.cut(self.whole_axes())
        self.split_axes = [axis for axis in self.axes if len(self.chunks[axis]) > 1]
        self.starts = [[0, *itertools.accumulate(each)] for each in self.chunks]

    def whole_axes(self) -> tuple[int, ...]:
        return self.axes

    # ---- Building the graph ----

    def try_out(self, call: Call) -> Results:
        """Runs a tiny job of the same kind here. That finds mistakes, and the results' types."""
        blocks = {
            role: np.zeros([min(extent, 2) for extent in array.shape], array.dtype)
            for role, array in call.arrays.items()
        }
        return self.run(blocks, **self.options_to_try(), device="local")

    def options_to_try(self) -> dict[str, Any]:
        if not 0 < (k := operator.index(self.options.get("k", 1))) <= _native.MAX_K:
            raise InvalidError(f"k is {k}, but must be from 1 to {_native.MAX_K}")
        return {name: 1 for name in ("k", "groups") if self.options.get(name)}

    @classmethod
    def build(cls, call: Call) -> Lazy | tuple[Lazy, ...]:
        plan = cls(call)
        meta = np.empty((0,) * len(call.shape), object)
        blocks = da.map_blocks(plan.on_chunk, *call.arrays.values(), chunks=plan.chunks, meta=meta)
        if plan.split_axes:
            blocks = da.reduction(
                blocks,
                _unchanged,
                plan.on_root,
                plan.axes,
                keepdims=True,
                dtype=object,
                split_every=plan.fan_in(),
                combine=plan.on_branch,
                name=f"gpureduce-{plan.name}",
                concatenate=False,
                meta=meta,
            )
        results = plan.unpack(call, blocks)
        return results[0] if len(results) == 1 else results

    def fan_in(self) -> dict[int, int]:
        """For each reduced axis. Dask would give a share even to those that are whole."""
        each = max(round(_FAN_IN ** (1 / len(self.split_axes))), 2)
        return dict.fromkeys(self.axes, each)

    def extents(self, call: Call) -> dict[int, int]:
        """Those of the result along the reduced axes, where something takes their place."""
        if call.traits.stage is Stage.APPLY:
            return {axis: self.shape[axis] for axis in self.axes}
        if call.traits.stage is Stage.SELECT:
            length = math.prod(self.shape[axis] for axis in self.axes)
            if (k := self.options["k"]) > length:
                raise InvalidError(f"k is {k}, but a row has only {length} elements")
            return dict.fromkeys(self.axes[-1:], k)
        return {self.axes[0]: call.groups} if call.has_groups else {}

    def unpack(self, call: Call, blocks: Lazy) -> tuple[Any, ...]:
        """The axis of a list of quantiles comes first in a result, and that of bins last."""
        extents = self.extents(call)
        chunks: Chunks = tuple(
            (extents.get(axis, 1),) if axis in self.axes else own
            for axis, own in enumerate(self.chunks)
        )
        index: tuple[Any, ...] = tuple(
            slice(None) if call.keepdims or axis not in self.axes or axis in extents else 0
            for axis in range(len(chunks))
        )
        added = []
        if self.samples[0].ndim > len(chunks) and call.traits.stage is Stage.ORDER:
            added, chunks, index = [0], (self.samples[0].shape[:1], *chunks), (slice(None), *index)
        elif self.samples[0].ndim > len(chunks):
            added, chunks = [len(chunks)], (*chunks, self.samples[0].shape[-1:])

        def result(number: int, sample: Array) -> Lazy:
            meta = np.empty((0,) * len(chunks), sample.dtype)
            pick = operator.itemgetter(number)
            return blocks.map_blocks(pick, chunks=chunks, new_axis=added or None, meta=meta)[index]

        return tuple(itertools.starmap(result, enumerate(self.samples)))

    # ---- On a worker ----

    def run(self, blocks: Blocks, **changes: Any) -> Results:
        """One job. An option that is changed to None is left out."""
        options = {
            k: v for k, v in (self.options | changes).items() if v is not None or k == "axis"
        }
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

    def on_chunk(self, *arrays: Array, block_id: Shape = ()) -> Any:
        """A chunk's strides can change when it moves, and over several axes they affect bits."""
        order: Any = "C" if len(self.axes) > 1 else "K"
        blocks = {
            role: as_input(array).astype(dtype, order, casting="safe", copy=False)
            for (role, dtype), array in zip(self.dtypes.items(), arrays, strict=True)
        }
        return self.begin(blocks, block_id) if self.split_axes else self.run(blocks)

    def on_branch(self, partials: Any, **_: object) -> Any:
        return self.join(list(flatten([partials])))

    def on_root(self, partials: Any, **_: object) -> Results:
        return self.end(self.on_branch(partials))

    def begin(self, blocks: Blocks, place: Shape) -> Any:
        """What a chunk contributes to its rows. It must not be a list, which Dask looks into."""
        return self.run(blocks)

    def join(self, partials: list[Any]) -> Any:
        raise NotImplementedError

    def end(self, partial: Any) -> Results:
        results: Results = partial
        return results

    def positions(self, blocks: Blocks, place: Shape) -> dict[str, Any]:
        """The options with which indices into this chunk count through the whole array."""
        offset = 0
        for axis in self.axes:
            offset = offset * self.shape[axis] + self.starts[axis][place[axis]]
        own = np.broadcast_shapes(*(each.shape for each in blocks.values()))
        whole = tuple(self.shape[axis] if axis in self.axes else n for axis, n in enumerate(own))
        return {"index_offset": offset + self.options.get("index_offset", 0), "whole_shape": whole}


def _unchanged(partial: Any, **_: object) -> Any:
    return partial


class Counts(Plan):
    """The histograms of the chunks are added."""

    def try_out(self, call: Call) -> Results:
        if self.options["range"] is None and not np.ndim(self.options["bins"]):
            raise InvalidError("a histogram of a Dask array needs range=, or edges as its bins")
        counts, self.edges = super().try_out(call)
        return (counts,)

    def whole_axes(self) -> tuple[int, ...]:
        return ()

    def unpack(self, call: Call, blocks: Lazy) -> tuple[Any, ...]:
        return *super().unpack(call, blocks), self.edges

    def join(self, partials: list[Results]) -> Results:
        return (np.sum([each[0] for each in partials], axis=0),)
