"""From a call and its plan to Dask arrays.

Until the last step, the "elements" of a Dask array here are whatever the plan's tasks return.
"""

import operator
from typing import Any

import dask.array as da
import numpy as np

from .._table import Stage
from ._call import Call, Lazy
from ._plan import Plan, SplitPlan

# About this many chunks' results go into one task. It affects no bit.
_FAN_IN = 16


def _meta(rank: int, dtype: Any = object) -> Any:
    return np.empty((0,) * rank, dtype)


def _unchanged(partial: Any, **_: object) -> Any:
    return partial


def _joined(plan: SplitPlan, partials: Lazy) -> Lazy:
    for_each_axis = max(round(_FAN_IN ** (1 / len(plan.split_axes))), 2)
    return da.reduction(
        partials,
        _unchanged,
        plan.on_root,
        plan.axes,
        keepdims=True,
        dtype=object,
        split_every=dict.fromkeys(plan.axes, for_each_axis),
        combine=plan.on_branch,
        name=f"gpureduce-{plan.name}",
        concatenate=False,
        meta=partials._meta,
    )


def _unpacked(call: Call, results: Lazy, number: int, sample: Any) -> Lazy:
    """The axis of a list of quantiles comes first in a result, and that of bins last."""
    chunks = [
        (call.extents.get(axis, 1),) if axis in call.axes else own
        for axis, own in enumerate(call.chunks)
    ]
    index = [0 if axis in call.dropped else slice(None) for axis in range(len(chunks))]
    added = None
    if sample.ndim > len(chunks):
        added = 0 if call.traits.stage is Stage.ORDER else len(chunks)
        chunks.insert(added, (sample.shape[added],))
        index.insert(added, slice(None))
    meta = _meta(len(chunks), sample.dtype)
    pick = operator.itemgetter(number)
    return results.map_blocks(pick, chunks=tuple(chunks), new_axis=added, meta=meta)[tuple(index)]


def build(call: Call, plan: Plan) -> Lazy | tuple[Lazy, ...]:
    meta = _meta(len(call.shape))
    results = da.map_blocks(plan.on_chunk, *call.arrays.values(), chunks=call.chunks, meta=meta)
    if isinstance(plan, SplitPlan) and plan.split_axes:
        results = _joined(plan, results)
    values = _unpacked(call, results, 0, plan.samples[0])
    if call.traits.stage is Stage.TALLY:
        return values, plan.samples[1]  # the edges
    if call.wants_indices:
        return values, _unpacked(call, results, 1, plan.samples[1])
    return values
