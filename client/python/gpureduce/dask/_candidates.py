"""`topk` and `search`, in which each chunk offers its best k, and the best of those are kept."""

import math
from typing import Any

import numpy as np

from .._arrays import Shape
from ._plan import Blocks, Place, Results, SplitPlan


def _side_by_side(partials: list[Results], axis: int) -> Results:
    return tuple(np.concatenate(each, axis) for each in zip(*partials, strict=True))


class Topk(SplitPlan):
    """Candidates keep the type of the data. Only the last job scales and converts them."""

    def begin(self, blocks: Blocks, place: Place) -> Results:
        k = min(self.options["k"], math.prod(place.extents[axis] for axis in self.axes))
        return self.run(blocks, k=k, indices=True, dtype=None, alpha=None, **self.positions(place))

    def _best(self, candidates: Results, **changes: Any) -> Results:
        """In the order of their indices, they tie as they would in the whole row."""
        axis = self.axes[-1]
        order = np.argsort(candidates[1], axis)
        values, indices = (np.take_along_axis(each, order, axis) for each in candidates)
        changes |= {"k": min(self.options["k"], values.shape[axis]), "index_offset": None}
        best, places = self.run({"x": values, "where": indices >= 0}, indices=True, **changes)
        return best, np.where(places < 0, -1, np.take_along_axis(indices, places, axis))

    def join(self, partials: list[Results]) -> Results:
        return self._best(_side_by_side(partials, self.axes[-1]), dtype=None, alpha=None)

    def end(self, partial: Results) -> Results:
        return self._best(partial)


class Search(SplitPlan):
    """Its arrays have three axes: the queries, the rows of the table, and the features."""

    def whole_axes(self) -> Shape:
        return (2,)

    def run(self, blocks: Blocks, **changes: Any) -> Results:
        added = {"table": 0, "queries": 1, "where": 2}
        plain = {role: each.squeeze(added[role]) for role, each in blocks.items()}
        return tuple(each[..., None] for each in super().run(plain, **changes))

    def begin(self, blocks: Blocks, place: Place) -> Results:
        offset = place.starts[1] + self.options.get("index_offset", 0)
        return self.run(blocks, indices=True, index_offset=offset)

    def join(self, partials: list[Results]) -> Results:
        """NaN sorts last whatever its sign, and the places without a row after that."""
        scores, rows = _side_by_side(partials, 1)
        worse = scores if self.options["metric"] == "l2" else -scores
        best = np.lexsort((rows, worse, rows < 0), axis=1)[:, : self.options["k"]]
        return np.take_along_axis(scores, best, 1), np.take_along_axis(rows, best, 1)
