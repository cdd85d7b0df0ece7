"""Reductions over an axis that is cut anywhere, with the bits of one job over all of it.

One job combines a row in a binary tree, whose nodes are the stretches that begin at a multiple of
their length, a power of two. So a chunk makes a partial state of each largest node that it holds,
and two states are merged only if they are siblings. For example, in an axis of 1000 elements:

    the chunk 0:500 gives      states of 0:256, 256:384, 384:448 and 448:480, and the data 480:500
    the chunk 500:1000 gives   the data 500:512, and a state of 512:1000

The ends that are shorter than the smallest node travel as data, until they meet their other part.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from .. import _operators
from .._arrays import Array
from .._dtypes import STATE
from ._call import Call
from ._plan import Blocks, Place, Results, SplitPlan

_LEAST_JOB_BYTES = 4096


class _Piece(NamedTuple):
    """A stretch of the axis: its data, its state, or if it is the whole axis its results."""

    start: int
    stop: int
    data: Blocks | None
    results: Results = ()

    @property
    def length(self) -> int:
        return self.stop - self.start


class States(SplitPlan):
    """Several axes count as one if they are neighbours and only the first of them is cut.

    Otherwise each chunk is a leaf of the tree, so the bits depend on the chunks.
    """

    def __init__(self, call: Call) -> None:
        super().__init__(call)
        reads_states = bool(self.options.get("state_source"))
        self.state = call.traits.state
        self.counts_indices = call.traits.counts_indices and not reads_states
        self.sources = {} if reads_states else self._sources()
        later = self.axes[1:]
        self.is_one_axis = all(a not in self.split_axes and a - 1 in self.axes for a in later)
        if self.is_one_axis:
            self.length = math.prod(self.shape[axis] for axis in self.axes)
            self.smallest = max(call.traits.shortest_piece, self._worth_a_state(call))
        else:
            self.length = math.prod(self.grid[axis] for axis in self.axes)

    def _worth_a_state(self, call: Call) -> int:
        """Fewer elements are hardly larger than their state, or too few for a job of their own."""
        rows = math.prod(max(own) for axis, own in enumerate(call.chunks) if axis not in self.axes)
        size = max(2 * STATE.itemsize, _LEAST_JOB_BYTES // max(rows, 1))
        return 1 << max((size // self.dtypes["x"].itemsize).bit_length() - 1, 0)

    def _sources(self) -> dict[str, Any]:
        """The options that tell a merging job what its states were made of."""
        source = self.dtypes["x"]
        if "y" in self.dtypes and self.state == STATE:
            x, y = (np.zeros(1, self.dtypes[role]) for role in "xy")
            source = _operators.vecdot(x, y, device="local").dtype  # names their arithmetic
            source = np.dtype(np.int8) if source.kind == "i" else source
        return {"state_source": source, "state_weights": self.dtypes.get("weights")}

    def _reduce(self, start: int, stop: int, blocks: Blocks, **changes: Any) -> _Piece:
        if stop - start < self.length:
            shape = np.broadcast(*blocks.values()).shape
            shape = tuple(1 if axis in self.axes else n for axis, n in enumerate(shape))
            # With `out` for `dtype`, these many small jobs take the operators' fast path.
            changes |= {"dtype": None, "out": np.empty(shape, self.state)}
            changes |= {"alpha": None, "indices": None}  # which only the last job has
        else:
            changes["dtype"] = self.samples[0].dtype
        return _Piece(start, stop, None, self.run(blocks, **changes))

    def _reduce_data(self, start: int, stop: int, blocks: Blocks) -> _Piece:
        offset = start + self.options.get("index_offset", 0) if self.counts_indices else None
        return self._reduce(start, stop, blocks, index_offset=offset)

    # ---- One chunk ----

    def begin(self, blocks: Blocks, place: Place) -> tuple[_Piece, ...]:
        if not self.is_one_axis:
            grid = [self.grid[axis] for axis in self.axes]
            leaf = int(np.ravel_multi_index([place.numbers[axis] for axis in self.axes], grid))
            positions = self.positions(place) if self.counts_indices else {}
            return (self._reduce(leaf, leaf + 1, blocks, **positions),)

        axis, inner = self.axes[0], math.prod(self.shape[each] for each in self.axes[1:])
        first = inner * place.starts[axis]
        end = first + inner * place.extents[axis]
        blocks = {role: self._as_one_axis(each, place) for role, each in blocks.items()}
        pieces, start = [], first
        while start < end:
            stop, is_node = self._next_stretch(start, end)
            index = (*[slice(None)] * axis, slice(start - first, stop - first))
            part = {role: each[index] for role, each in blocks.items()}
            if is_node:
                pieces.append(self._reduce_data(start, stop, part))
            else:  # a copy, so that the chunk can be freed
                pieces.append(_Piece(start, stop, {role: part[role].copy() for role in part}))
            start = stop
        return tuple(pieces)

    def _as_one_axis(self, block: Array, place: Place) -> Array:
        """A view with all its reduced elements along the first of the axes, if it can be one."""
        full, flat = list(block.shape), list(block.shape)
        for axis in self.axes:
            full[axis], flat[axis] = place.extents[axis], 1
        flat[self.axes[0]] = math.prod(full[axis] for axis in self.axes)
        return np.broadcast_to(block, full).reshape(flat)

    def _next_stretch(self, start: int, end: int) -> tuple[int, bool]:
        """The end of the largest node from `start` that `end` allows, or else of the data."""
        size = start & -start or self.smallest << self.length.bit_length()
        while size >= self.smallest:
            if (stop := min(start + size, self.length)) <= end:
                return stop, True
            size //= 2
        return min(start - start % self.smallest + self.smallest, end), False

    # ---- Several chunks ----

    def join(self, partials: list[tuple[_Piece, ...]]) -> tuple[_Piece, ...]:
        stack: list[_Piece] = []
        for piece in sorted((each for own in partials for each in own), key=lambda p: p.start):
            while stack and (parent := self._combine(stack[-1], piece)):
                stack.pop()
                piece = parent
            stack.append(piece)
        return tuple(stack)

    def _combine(self, left: _Piece, right: _Piece) -> _Piece | None:
        start, stop = left.start, right.stop
        if left.stop != right.start:
            return None
        if left.data and right.data and right.start % self.smallest:
            data = {
                role: np.concatenate([each, right.data[role]], self.axes[0])
                for role, each in left.data.items()
            }
            is_node = self._next_stretch(start, stop)[1]
            return self._reduce_data(start, stop, data) if is_node else _Piece(start, stop, data)
        are_siblings = start % (2 * left.length) == 0 and (
            right.length == left.length or (right.length < left.length and stop == self.length)
        )
        if left.data or right.data or not are_siblings:
            return None
        # NumPy copies bytes four times as fast as records.
        both = [each.results[0].view(f"V{each.results[0].itemsize}") for each in (left, right)]
        states = np.concatenate(both, self.axes[0]).view(left.results[0].dtype)
        return self._reduce(start, stop, {"x": states}, index_offset=None, **self.sources)

    def end(self, partial: tuple[_Piece, ...]) -> Results:
        (whole,) = partial
        return whole.results
