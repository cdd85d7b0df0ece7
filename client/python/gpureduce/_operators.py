"""The operators: a function for each signature, which describes a job, and then their table.

An option's name is that of the member of `gred_job`, and the library checks that the operator takes
it. The builtins that the table hides (sum, min, max, any, all) must not be used in this file.
"""

import functools
import operator
from typing import Literal, TypeAlias, TypedDict, Unpack

import numpy as np
from numpy.typing import DTypeLike

from ._arrays import Array, Shape, ShapeLike, SupportsDLPack
from ._dtypes import index, real, same, summary, total, truth
from ._job import Job, Operator, Row, with_shortcut
from ._native import MAX_K
from ._tensors import Input, Tensor

Output: TypeAlias = Array | SupportsDLPack | Tensor
Axis: TypeAlias = ShapeLike | None


class RunOptions(TypedDict, total=False):
    device: Literal["auto", "cpu", "gpu"]
    deadline: float | None
    follows: bool


class IndexOptions(TypedDict, total=False):
    tie: Literal["first", "last"]
    index_offset: int
    whole_shape: Shape


class Options(RunOptions, total=False):
    """What every operator but `stats` takes."""

    alpha: float
    beta: float
    nan: Literal["propagate", "omit", "zero"]
    accumulate: DTypeLike | None
    round: Literal["nearest", "trunc"]


class ReductionOptions(Options, total=False):
    state_source: DTypeLike | None


class TieOptions(ReductionOptions, IndexOptions, total=False):
    nan_index: Literal["first", "last"]


class NormOptions(ReductionOptions, total=False):
    p: float
    eps: float
    eps_mode: Literal["add", "max"]
    no_root: bool


class SpreadOptions(ReductionOptions, total=False):
    correction: float


class SoftmaxOptions(Options, total=False):
    temperature: float
    masked: Literal["nan", "zero"]


class StatsOptions(RunOptions, IndexOptions, total=False):
    correction: float
    state_source: DTypeLike | None


class TopkOptions(SoftmaxOptions, IndexOptions, total=False):
    nan_index: Literal["first", "last"]
    scores: Literal["values", "probabilities", "log-probabilities"]


@functools.lru_cache(maxsize=1024)
def _reduced(shape: Shape, axes: Shape | None, keepdims: bool, k: int | None = None) -> Shape:
    """`k` takes the place of the last reduced axis. Wrong axes are for the library to refuse."""
    rank = len(shape)
    kept = [axes is not None and not {axis, axis - rank} & set(axes) for axis in range(rank)]
    extents = [shape[axis] if kept[axis] else 1 if keepdims else None for axis in range(rank)]
    if k is not None and False in kept:
        extents[rank - 1 - kept[::-1].index(False)] = k
    return tuple(extent for extent in extents if extent is not None)


def _add_indices(job: Job, indices: Output | bool | None, shape: Shape) -> None:
    if indices is not None and indices is not False:
        job.output("indices", None if indices is True else indices, shape, np.dtype(np.int64))


def _reduce(
    row: Row,
    x: Input,
    axis: Axis,
    dtype: DTypeLike | None,
    out: Output | None,
    keepdims: bool,
    options: RunOptions,
    indices: Output | bool | None = None,
) -> Job:
    job = Job(row, axis, options)
    data = job.input("x", x)
    shape = _reduced(data.shape, job.axes, keepdims)
    job.output("out", out, shape, job.result_type(row, data, dtype, out))
    _add_indices(job, indices, shape)
    return job


@with_shortcut
def _plain(
    row: Row,
    x: Input,
    axis: Axis = None,
    *,
    dtype: DTypeLike | None = None,
    out: Output | None = None,
    keepdims: bool = False,
    **options: Unpack[ReductionOptions],
) -> Job:
    """Options: alpha, beta, nan, accumulate, round, device, deadline, follows, state_source."""
    return _reduce(row, x, axis, dtype, out, keepdims, options)


@with_shortcut
def _extremum(
    row: Row,
    x: Input,
    axis: Axis = None,
    *,
    dtype: DTypeLike | None = None,
    out: Output | None = None,
    keepdims: bool = False,
    indices: Output | bool | None = None,
    **options: Unpack[TieOptions],
) -> Job:
    """With `indices` true, or an output for them, the result is (values, indices).

    Options: tie, nan_index, index_offset, and those of `sum`.
    """
    return _reduce(row, x, axis, dtype, out, keepdims, options, indices)


@with_shortcut
def _position(
    row: Row,
    x: Input,
    axis: Axis = None,
    *,
    dtype: DTypeLike | None = None,
    out: Output | None = None,
    keepdims: bool = False,
    **options: Unpack[TieOptions],
) -> Job:
    """It counts row-major over the axes. Options: tie, nan_index, index_offset, those of `sum`."""
    return _reduce(row, x, axis, dtype, out, keepdims, options)


@with_shortcut
def _norm(
    row: Row,
    x: Input,
    axis: Axis = None,
    *,
    dtype: DTypeLike | None = None,
    out: Output | None = None,
    keepdims: bool = False,
    **options: Unpack[NormOptions],
) -> Job:
    """Options: p (2), eps (0), eps_mode, no_root, and those of `sum`."""
    return _reduce(row, x, axis, dtype, out, keepdims, options)


@with_shortcut
def _spread(
    row: Row,
    x: Input,
    axis: Axis = None,
    *,
    dtype: DTypeLike | None = None,
    out: Output | None = None,
    keepdims: bool = False,
    **options: Unpack[SpreadOptions],
) -> Job:
    """Options: correction (0; NumPy's ddof), and those of `sum`."""
    return _reduce(row, x, axis, dtype, out, keepdims, options)


@with_shortcut
def _softmax(
    row: Row,
    x: Input,
    axis: Axis = -1,
    *,
    dtype: DTypeLike | None = None,
    out: Output | None = None,
    **options: Unpack[SoftmaxOptions],
) -> Job:
    """`out` may be `x`. Options: temperature, masked, and those of `sum` but state_source."""
    job = Job(row, axis, options)
    data = job.input("x", x)
    job.output("out", out, data.shape, job.result_type(row, data, dtype, out))
    return job


@with_shortcut
def _backward(
    row: Row,
    y: Input,
    dy: Input,
    axis: Axis = -1,
    *,
    dtype: DTypeLike | None = None,
    out: Output | None = None,
    **options: Unpack[Options],
) -> Job:
    """`y` is the forward result. Options: those of `sum` but state_source."""
    job = Job(row, axis, options)
    data = job.input("x", y)
    job.input("dy", dy)
    job.output("out", out, data.shape, job.result_type(row, data, dtype, out))
    return job


def _stats(
    row: Row,
    x: Input,
    axis: Axis = None,
    *,
    dtype: DTypeLike | None = None,
    out: Output | None = None,
    keepdims: bool = False,
    **options: Unpack[StatsOptions],
) -> Job:
    """The result has the structured type SUMMARY. Options: correction, tie, index_offset."""
    return _reduce(row, x, axis, dtype, out, keepdims, options)


def _topk(
    row: Row,
    x: Input,
    k: int,
    axis: Axis = -1,
    *,
    dtype: DTypeLike | None = None,
    out: Output | None = None,
    keepdims: bool = False,
    indices: Output | bool | None = True,
    **options: Unpack[TopkOptions],
) -> Job:
    """The result is (values, indices), with k in the place of the last of the axes.

    With `scores` the values are the whole row's "probabilities" or "log-probabilities", and the
    options of `softmax` apply. Further options: those of `argmax` but state_source.
    """
    k = operator.index(k)
    job = Job(row, axis, {**options, "k": k})
    data = job.input("x", x)
    shape = _reduced(data.shape, job.axes, keepdims, k if 0 < k <= MAX_K else 0)
    chosen = job.result_type(row, data, dtype, out)
    if dtype is None and options.get("scores", "values") != "values":
        chosen = real(data.dtype)
    job.output("out", out, shape, chosen)
    _add_indices(job, indices, shape)
    return job


def _logprob(
    row: Row,
    x: Input,
    targets: Input,
    axis: Axis = -1,
    *,
    dtype: DTypeLike | None = None,
    out: Output | None = None,
    keepdims: bool = False,
    **options: Unpack[SoftmaxOptions],
) -> Job:
    """`targets` has an int64 or int32 index for each result; one out of range gives NaN.

    Options: those of `softmax`.
    """
    job = _reduce(row, x, axis, dtype, out, keepdims, options)
    job.input("targets", targets)
    return job


def _entropy(
    row: Row,
    x: Input,
    axis: Axis = -1,
    *,
    dtype: DTypeLike | None = None,
    out: Output | None = None,
    keepdims: bool = False,
    **options: Unpack[SoftmaxOptions],
) -> Job:
    """Options: those of `softmax`."""
    return _reduce(row, x, axis, dtype, out, keepdims, options)


sum = Operator("sum", _plain, total, "The sum, added pairwise in one fixed order.")
mean = Operator("mean", _plain, real, "The sum over the count.")
prod = Operator("prod", _plain, total, "The product; no partial product overflows.")
prod_nonzero = Operator("prod-nonzero", _plain, total, "The product of the non-zero values.")
any = Operator("any", _plain, truth, "Whether any value is not zero.")
all = Operator("all", _plain, truth, "Whether no value is zero.")
count_nonzero = Operator("count-nonzero", _plain, index, "How many values are not zero.")
logsumexp = Operator("logsumexp", _plain, real, "ln sum exp(x), without overflow.")
log_sum = Operator("log-sum", _plain, real, "ln sum x.")
min = Operator("min", _extremum, same, "The smallest value.")
max = Operator("max", _extremum, same, "The largest value.")
absmax = Operator("absmax", _extremum, same, "The largest absolute value.")
argmin = Operator("argmin", _position, index, "The index of the smallest value.")
argmax = Operator("argmax", _position, index, "The index of the largest value.")
norm = Operator("norm", _norm, real, "(eps + sum |x|^p)^(1/p), also over several axes.")
var = Operator("var", _spread, real, "sum (x - mean)^2 / (N - correction).")
std = Operator("std", _spread, real, "The square root of `var`.")
softmax = Operator("softmax", _softmax, real, "exp(x / T) / sum exp(x / T).")
log_softmax = Operator("log-softmax", _softmax, real, "x / T - ln sum exp(x / T).")
softmax_backward = Operator("softmax-backward", _backward, real, "y * (dy - sum(dy * y)).")
log_softmax_backward = Operator("log-softmax-backward", _backward, real, "dy - exp(y) * sum(dy).")
stats = Operator("stats", _stats, summary, "Counts, extrema, mean, std and norm, in one read.")
topk = Operator("topk", _topk, same, "The k <= 1024 largest values, in order.")
logprob = Operator("logprob", _logprob, real, "log_softmax at one index of each row.")
entropy = Operator("entropy", _entropy, real, "The entropy of softmax(x), in nats.")
