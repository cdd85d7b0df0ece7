"""The operators' signatures. Their operands, options, shapes and types are the library's.

The classes of options are for type checkers and help(). The builtins that the operators hide
(sum, min, max, any, all) must not be used in this file.
"""

import operator
from typing import Any, Literal, SupportsIndex, TypeAlias, TypedDict, Unpack

import numpy as np
from numpy.typing import DTypeLike

from ._arrays import Array, Shape, ShapeLike, SupportsDLPack, as_output
from ._dtypes import DType, supported
from ._errors import InvalidError
from ._job import Job, Operator
from ._operands import as_f64, edges_for, take_choices
from ._tensors import Input, Tensor

Output: TypeAlias = Array | SupportsDLPack | Tensor
Axis: TypeAlias = ShapeLike | None
Method: TypeAlias = Literal["linear", "lower", "higher", "nearest", "midpoint"]
Metric: TypeAlias = Literal["dot", "cosine", "l2"]


class RunOptions(TypedDict, total=False):
    device: Literal["auto", "cpu", "gpu", "local"]
    deadline: float | None
    follows: bool


class IndexOptions(TypedDict, total=False):
    tie: Literal["first", "last"]
    index_offset: int
    whole_shape: Shape


class MaskOptions(RunOptions, total=False):
    where: "Input | None"


class GroupOptions(MaskOptions, total=False):
    offsets: "Input | None"
    labels: "Input | None"
    groups: int | None


class Options(RunOptions, total=False):
    """What every operator but `stats`, `histogram`, `search` and `compare` takes."""

    alpha: float
    beta: float
    nan: Literal["propagate", "omit", "zero"]
    accumulate: DTypeLike | None
    round: Literal["nearest", "trunc"]


class OrderOptions(Options, GroupOptions, total=False):
    pass


class ReductionOptions(Options, GroupOptions, total=False):
    state_source: DTypeLike | None


class WeightedOptions(ReductionOptions, total=False):
    weights: "Input | None"
    state_weights: DTypeLike | None


class TieOptions(ReductionOptions, IndexOptions, total=False):
    nan_index: Literal["first", "last"]


class NormOptions(ReductionOptions, total=False):
    p: float
    eps: float
    eps_mode: Literal["add", "max"]
    no_root: bool


class SpreadOptions(WeightedOptions, total=False):
    correction: float


class LogitOptions(Options, MaskOptions, total=False):
    temperature: Input
    masked: Literal["nan", "zero"]


class SoftmaxOptions(LogitOptions, GroupOptions, total=False):
    pass


class HistogramOptions(MaskOptions, total=False):
    outliers: bool


class StatsOptions(GroupOptions, IndexOptions, total=False):
    correction: float
    state_source: DTypeLike | None


class TopkOptions(LogitOptions, IndexOptions, total=False):
    nan_index: Literal["first", "last"]
    scores: Literal["values", "probabilities", "log-probabilities"]


class PairOptions(Options, MaskOptions, total=False):
    state_source: DTypeLike | None


class DivergenceOptions(Options, MaskOptions, total=False):
    temperature: Input


class CompareOptions(MaskOptions, IndexOptions, total=False):
    rtol: float
    atol: float
    state_source: DTypeLike | None


class SearchOptions(MaskOptions, total=False):
    index_offset: int
    accumulate: DTypeLike | None


def _describe(
    op: int,
    x: Input,
    axis: Axis,
    dtype: DTypeLike | None,
    out: Output | None,
    options: RunOptions,
    keepdims: bool = False,
    indices: Output | bool | None = None,
    **others: Input,
) -> Job:
    """`others` are the inputs besides x, by role."""
    job = Job(op, axis, options)
    job.input("x", x)
    for role, given in others.items():
        job.input(role, given)
    if options:
        take_choices(job)
    default_type, shape = job.default_output(keepdims)
    chosen_type = default_type if dtype is None else _named_type(dtype, out)
    job.output("out", out, shape, chosen_type, "q" in others and job.inputs["q"].ndim > 0)
    if indices is not None and indices is not False:
        job.output("indices", None if indices is True else indices, shape, np.dtype(np.int64))
    return job


def _named_type(dtype: DTypeLike, out: Output | None) -> DType:
    chosen = supported(dtype)
    if out is not None:
        actual = supported((out if isinstance(out, Tensor) else as_output(out)).dtype)
        if actual != chosen:
            raise InvalidError(f"dtype is {chosen}, but out has the type {actual}")
    return chosen


def _plain(
    op: int,
    x: Input,
    axis: Axis = None,
    *,
    dtype: DTypeLike | None = None,
    out: Output | None = None,
    keepdims: bool = False,
    **options: Unpack[ReductionOptions],
) -> Job:
    return _describe(op, x, axis, dtype, out, options, keepdims)


def _weighted(
    op: int,
    x: Input,
    axis: Axis = None,
    *,
    dtype: DTypeLike | None = None,
    out: Output | None = None,
    keepdims: bool = False,
    **options: Unpack[WeightedOptions],
) -> Job:
    return _describe(op, x, axis, dtype, out, options, keepdims)


def _extremum(
    op: int,
    x: Input,
    axis: Axis = None,
    *,
    dtype: DTypeLike | None = None,
    out: Output | None = None,
    keepdims: bool = False,
    indices: Output | bool | None = None,
    **options: Unpack[TieOptions],
) -> Job:
    """With `indices` true, or an output for them, the result is (values, indices)."""
    return _describe(op, x, axis, dtype, out, options, keepdims, indices)


def _position(
    op: int,
    x: Input,
    axis: Axis = None,
    *,
    dtype: DTypeLike | None = None,
    out: Output | None = None,
    keepdims: bool = False,
    **options: Unpack[TieOptions],
) -> Job:
    """It counts row-major over the axes."""
    return _describe(op, x, axis, dtype, out, options, keepdims)


def _norm(
    op: int,
    x: Input,
    axis: Axis = None,
    *,
    dtype: DTypeLike | None = None,
    out: Output | None = None,
    keepdims: bool = False,
    **options: Unpack[NormOptions],
) -> Job:
    """By default p is 2 and eps is 0."""
    return _describe(op, x, axis, dtype, out, options, keepdims)


def _spread(
    op: int,
    x: Input,
    axis: Axis = None,
    *,
    dtype: DTypeLike | None = None,
    out: Output | None = None,
    keepdims: bool = False,
    **options: Unpack[SpreadOptions],
) -> Job:
    """`correction` is NumPy's ddof, and 0 by default."""
    return _describe(op, x, axis, dtype, out, options, keepdims)


def _softmax(
    op: int,
    x: Input,
    axis: Axis = -1,
    *,
    dtype: DTypeLike | None = None,
    out: Output | None = None,
    **options: Unpack[SoftmaxOptions],
) -> Job:
    """`out` may be `x`."""
    return _describe(op, x, axis, dtype, out, options)


def _backward(
    op: int,
    y: Input,
    dy: Input,
    axis: Axis = -1,
    *,
    dtype: DTypeLike | None = None,
    out: Output | None = None,
    **options: Unpack[Options],
) -> Job:
    """`y` is the forward result."""
    return _describe(op, y, axis, dtype, out, options, dy=dy)


def _stats(
    op: int,
    x: Input,
    axis: Axis = None,
    *,
    dtype: DTypeLike | None = None,
    out: Output | None = None,
    keepdims: bool = False,
    **options: Unpack[StatsOptions],
) -> Job:
    """The result has the structured type SUMMARY."""
    return _describe(op, x, axis, dtype, out, options, keepdims)


def _topk(
    op: int,
    x: Input,
    k: int,
    axis: Axis = -1,
    *,
    dtype: DTypeLike | None = None,
    out: Output | None = None,
    keepdims: bool = False,
    indices: Output | bool | None = True,
    largest: bool = True,
    **options: Unpack[TopkOptions],
) -> Job:
    """The result is (values, indices), with k in the place of the last of the axes.

    With `scores` the values are the whole row's "probabilities" or "log-probabilities", and the
    options of `softmax` apply. With `largest` false, the smallest come first and NaN last.
    """
    with_k: Any = {**options, "k": operator.index(k)}
    if not largest:
        with_k["smallest"] = True
    return _describe(op, x, axis, dtype, out, with_k, keepdims, indices)


def _logprob(
    op: int,
    x: Input,
    targets: Input,
    axis: Axis = -1,
    *,
    dtype: DTypeLike | None = None,
    out: Output | None = None,
    keepdims: bool = False,
    **options: Unpack[LogitOptions],
) -> Job:
    """`targets` has an int64 or int32 index for each result; one out of range gives NaN."""
    return _describe(op, x, axis, dtype, out, options, keepdims, targets=targets)


def _entropy(
    op: int,
    x: Input,
    axis: Axis = -1,
    *,
    dtype: DTypeLike | None = None,
    out: Output | None = None,
    keepdims: bool = False,
    **options: Unpack[LogitOptions],
) -> Job:
    return _describe(op, x, axis, dtype, out, options, keepdims)


def _quantile(
    op: int,
    x: Input,
    q: Input,
    axis: Axis = None,
    *,
    method: Method = "linear",
    dtype: DTypeLike | None = None,
    out: Output | None = None,
    keepdims: bool = False,
    **options: Unpack[OrderOptions],
) -> Job:
    """`q` is a number from 0 to 1, or a list of them, whose axis then comes first in the result."""
    with_method: Any = {**options, "method": method}
    return _describe(op, x, axis, dtype, out, with_method, keepdims, q=as_f64(q))


def _median(
    op: int,
    x: Input,
    axis: Axis = None,
    *,
    method: Method = "linear",
    dtype: DTypeLike | None = None,
    out: Output | None = None,
    keepdims: bool = False,
    **options: Unpack[OrderOptions],
) -> Job:
    with_method: Any = {**options, "method": method}
    return _describe(op, x, axis, dtype, out, with_method, keepdims)


def _histogram(
    op: int,
    x: Input,
    bins: Input = 10,
    range: tuple[float, float] | None = None,
    axis: Axis = None,
    *,
    out: Output | None = None,
    keepdims: bool = False,
    **options: Unpack[HistogramOptions],
) -> Job:
    """The result is (counts, edges), with the counts along a new last axis.

    `bins` is a list of edges, or a number of equal bins in `range`. That is by default from the
    least to the greatest finite value. `outliers` appends the counts below, above and of NaN.
    """
    job = Job(op, axis, options)
    job.input("x", x)
    take_choices(job)
    edges = job.input("edges", edges_for(job, bins, range))
    dtype, shape = job.default_output(keepdims)
    job.output("out", out, shape, dtype)
    job.also_return(edges)
    return job


def _pairs(
    op: int,
    x: Input,
    y: "Input | None" = None,
    axis: SupportsIndex = -1,
    *,
    dtype: DTypeLike | None = None,
    out: Output | None = None,
    keepdims: bool = False,
    **options: Unpack[PairOptions],
) -> Job:
    """`x` and `y` broadcast together, and `axis` counts in the shape of both.

    Only a call that merges partial states has no `y`.
    """
    others = {} if y is None else {"y": y}
    return _describe(op, x, axis, dtype, out, options, keepdims, None, **others)


def _kl(
    op: int,
    x: Input,
    y: Input,
    axis: Axis = -1,
    *,
    dtype: DTypeLike | None = None,
    out: Output | None = None,
    keepdims: bool = False,
    **options: Unpack[DivergenceOptions],
) -> Job:
    """sum p (ln p - ln q), where p and q are the softmaxes of the logits `x` and `y`."""
    return _describe(op, x, axis, dtype, out, options, keepdims, y=y)


def _compare(
    op: int,
    x: Input,
    y: "Input | None" = None,
    axis: Axis = None,
    *,
    dtype: DTypeLike | None = None,
    out: Output | None = None,
    keepdims: bool = False,
    **options: Unpack[CompareOptions],
) -> Job:
    """The result has the structured type COMPARISON.

    Two elements match if both are NaN, if they are equal, or if both are finite and
    |x - y| <= atol + rtol |y|. Only a call that merges partial states has no `y`.
    """
    others = {} if y is None else {"y": y}
    return _describe(op, x, axis, dtype, out, options, keepdims, None, **others)


def _search(
    op: int,
    table: Input,
    queries: Input,
    k: int,
    *,
    metric: Metric = "dot",
    dtype: DTypeLike | None = None,
    out: Output | None = None,
    indices: Output | bool | None = True,
    **options: Unpack[SearchOptions],
) -> Job:
    """The result is (scores, indices), best first, for a table of the shape (N, d).

    Both have the shape (Q, k) for queries of the shape (Q, d), and (k,) for one query of (d,).
    "l2" is the squared distance, so its smallest comes first. `where` has the shape (N,) or
    (Q, N). If fewer than k rows take part, the places that are left over have the index -1.
    """
    chosen: Any = {**options, "k": operator.index(k), "metric": metric}
    return _describe(op, table, -1, dtype, out, chosen, False, indices, queries=queries)


sum = Operator("sum", _weighted)
mean = Operator("mean", _weighted)
prod = Operator("prod", _plain)
prod_nonzero = Operator("prod_nonzero", _plain)
any = Operator("any", _plain)
all = Operator("all", _plain)
count_nonzero = Operator("count_nonzero", _plain)
logsumexp = Operator("logsumexp", _plain)
log_sum = Operator("log_sum", _plain)
min = Operator("min", _extremum)
max = Operator("max", _extremum)
absmax = Operator("absmax", _extremum)
argmin = Operator("argmin", _position)
argmax = Operator("argmax", _position)
norm = Operator("norm", _norm)
var = Operator("var", _spread)
std = Operator("std", _spread)
softmax = Operator("softmax", _softmax)
log_softmax = Operator("log_softmax", _softmax)
softmax_backward = Operator("softmax_backward", _backward)
log_softmax_backward = Operator("log_softmax_backward", _backward)
stats = Operator("stats", _stats)
topk = Operator("topk", _topk)
logprob = Operator("logprob", _logprob)
entropy = Operator("entropy", _entropy)
quantile = Operator("quantile", _quantile)
median = Operator("median", _median)
histogram = Operator("histogram", _histogram)
vecdot = Operator("vecdot", _pairs)
squared_distance = Operator("squared_distance", _pairs)
cosine = Operator("cosine", _pairs)
search = Operator("search", _search)
kl = Operator("kl", _kl)
compare = Operator("compare", _compare)
