"""`topk` and `search`, in which each chunk offers its best k, and the best of those are kept."""

import math
from typing import Any

import numpy as np

from .._arrays import Shape
from ._call import Call, Lazy
from ._plan import Blocks, Plan, Results


class _Candidates(Plan):
    """Candidates need their indices, even if the caller does not want them."""

    def __init__(self, call: Call) -> None:
        self.wants_indices = call.options["indices"]
        call.options["indices"] = True
        super().__init__(call)

    def unpack(self, call: Call, blocks: Lazy) -> tuple[Any, ...]:
        return super().unpack(call, blocks)[: 2 if self.wants_indices else 1]

    def _side_by_side(self, partials: list[Results], axis: int) -> Results:
        return tuple(np.concatenate(each, axis) for each in zip(*partials, strict=True))


class Topk(_Candidates):
    """Candidates keep the type of the data. Only the last job scales and converts them."""

    def whole_axes(self) -> tuple[int, ...]:
        return ()

    def begin(self, blocks: Blocks, place: Shape) -> Results:
        length = math.prod(blocks["x"].shape[axis] for axis in self.axes)
        k = min(self.options["k"], length)
        return self.run(blocks, k=k, dtype=None, alpha=None, **self.positions(blocks, place))

    def _best(self, candidates: Results, **changes: Any) -> Results:
        """In the order of their indices, they tie as they would in the whole row."""
        axis = self.axes[-1]
        order = np.argsort(candidates[1], axis)
        values, indices = (np.take_along_axis(each, order, axis) for each in candidates)
        changes |= {"k": min(self.options["k"], values.shape[axis]), "index_offset": None}
        best, places = self.run({"x": values, "where": indices >= 0}, **changes)
        return best, np.where(places < 0, -1, np.take_along_axis(indices, places, axis))

    def join(self, partials: list[Results]) -> Results:
        return self._best(self._side_by_side(partials, self.axes[-1]), dtype=None, alpha=None)

    def end(self, partial: Results) -> Results:
        return self._best(partial)


class Search(_Candidates):
    """Its arrays have three axes: the queries, the rows of the table, and the features."""

    def whole_axes(self) -> tuple[int, ...]:
        return (2,)

    def try_out(self, call: Call) -> Results:
        if "table" not in self.options:
            return super().try_out(call)

        # A published table stays in the options, and each worker opens it by its name.
        table = np.zeros((1, 1, 1), self.options["table"].dtype)
        blocks = {"table": table, "queries": table.astype(self.dtypes["queries"])}
        return self.run(blocks, **self.options_to_try(), table=None, device="local")

    def extents(self, call: Call) -> dict[int, int]:
        return {1: self.options["k"]}

    def unpack(self, call: Call, blocks: Lazy) -> tuple[Any, ...]:
        index = (slice(None) if call.keepdims else 0, slice(None), 0)
        call.keepdims = True
        return tuple(each[index] for each in super().unpack(call, blocks))

    def run(self, blocks: Blocks, **changes: Any) -> Results:
        added = {"table": 0, "queries": 1, "where": 2}
        plain = {role: each.squeeze(added[role]) for role, each in blocks.items()}
        return tuple(each[..., None] for each in super().run(plain, **changes))

    def begin(self, blocks: Blocks, place: Shape) -> Results:
        offset = self.starts[1][place[1]] + self.options.get("index_offset", 0)
        return self.run(blocks, index_offset=offset)

    def join(self, partials: list[Results]) -> Results:
        """NaN sorts last whatever its sign, and the places without a row after that."""
        scores, rows = self._side_by_side(partials, 1)
        worse = scores if self.options["metric"] == "l2" else -scores
        best = np.lexsort((rows, worse, rows < 0), axis=1)[:, : self.options["k"]]
        return np.take_along_axis(scores, best, 1), np.take_along_axis(rows, best, 1)
