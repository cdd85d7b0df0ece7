"""The jobs that choices.py times. `size` is a factor on the first axis of each input."""

import functools
import importlib
import math
import os
from collections import namedtuple

import gpureduce
import ml_dtypes
import numpy as np

Job = namedtuple("Job", "operator x arguments options")
PEERS = "numpy", "torch", "pandas", "numbagg", "flox", "bottleneck"
QUANTILES = [0.1, 0.5, 0.9]

random = np.random.default_rng(1)


def job(operator, x, *arguments, **options):
    return Job(operator, x, arguments, options)


def shared(array, dtype=None):
    copy = gpureduce.empty(np.shape(array), dtype or array.dtype)
    copy[...] = array
    return copy


def scaled(size, length):
    return max(round(size * length), 1)


def normal(*shape):
    x = gpureduce.empty(shape, np.float32)
    return random.standard_normal(dtype=np.float32, out=x)


def padding(rows, length):
    """A mask for rows that have lost up to half their length."""
    return shared(np.arange(length) < random.integers(length // 2, length + 1, (rows, 1)))


def offsets_of(lengths):
    return shared(np.concatenate([[0], np.cumsum(lengths)]))


def offsets_over(count, shortest, longest):
    ends = np.cumsum(random.integers(shortest, longest + 1, count // shortest + 1))
    return shared(np.concatenate([[0], ends[ends < count], [count]]))


def months(days):
    return shared(np.arange(days) % 365 * 12 // 365)


def import_peers(threads):
    os.environ["NUMBA_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = str(threads)
    missing = [name for name in PEERS if not importlib.util.find_spec(name)]
    return {name: importlib.import_module(name) for name in PEERS if name not in missing}, missing


# ---- Pairs of jobs: a name, the usual job, and the one that is compared with it ----


def choices_for(x, weighs):
    """The shape of each case, its axis and its options. Its plain twin may have another shape."""
    n = x.size // 2**16
    yield "mask (1024,) on rows", (-1, 1024), 1, {"where": shared(random.random(1024) < 0.75)}
    yield "mask (64,) on rows", (-1, 64), 1, {"where": shared(random.random(64) < 0.75)}
    yield "causal mask", (-1, 256, 256), 2, {"where": shared(np.tri(256, dtype=bool))}
    yield "padding on a middle axis", (n, 64, 1024), 1, {"where": padding(n, 64)[..., None]}
    if weighs:
        weights = random.random(1024, np.float32)
        yield "weights (1024,) on rows", (-1, 1024), 1, {"weights": shared(weights)}
        yield "the same weights as f64", (-1, 1024), 1, {"weights": shared(weights, np.float64)}
        yield "weights on a middle axis", (n, 64, 1024), 1, {"weights": shared(weights[:64, None])}
    yield "months on the first axis", (-1, 2**14), 0, {"labels": months(4 * n), "groups": 12}
    for shortest, longest in (64, 64), (64, 192), (1024, 3072):
        options = {"offsets": offsets_over(x.size, shortest, longest)}
        yield f"segments of {shortest} to {longest}", (-1, (shortest + longest) // 2), 1, options


def beside_plain(size):
    data = normal(scaled(size, 1024) * 2**16)
    halves = shared(data, ml_dtypes.bfloat16)
    for name, x in (
        ("mean", data),
        ("max", data),
        ("var", data),
        ("softmax", data),
        ("mean", halves),
    ):
        operator = getattr(gpureduce, name)
        for case, shape, axis, options in choices_for(x, name in ("mean", "var")):
            twin = job(operator, x.reshape(shape), axis)
            own = job(operator, x, 0) if "offsets" in options else twin
            yield f"{name} {x.dtype}, {case}", twin, own._replace(options=options)


def awkward_data(size):
    groups = scaled(size, 10**6)
    x = normal(64 * groups)
    even, tiny = offsets_of(np.full(groups, 64)), random.integers(1, 4, groups)
    uneven = offsets_of(np.insert(tiny, groups // 2, x.size - tiny.sum()))
    for name in "mean", "softmax":
        operator = getattr(gpureduce, name)
        pair = job(operator, x, offsets=even), job(operator, x, offsets=uneven)
        yield f"{name}, one huge segment and a million tiny", *pair

    x = normal(scaled(size, 3650), 27400)
    kinds = {
        "sorted": lambda: np.linspace(-3, 3, x.size, dtype=np.float32).reshape(x.shape),
        "constant": lambda: np.ones_like(x),
        "bunched": lambda: 1 + x * np.float32(1e-6),
    }
    for kind, make in kinds.items():
        other = shared(make())
        yield f"median of all, {kind}", job(gpureduce.median, x), job(gpureduce.median, other)
        pair = (job(gpureduce.quantile, one, QUANTILES, 0) for one in (x, other))
        yield f"quantiles along the first axis, {kind}", *pair


# ---- Contests: our job, and the rivals. Each takes its module, and returns a call to time. ----


def in_torch(function, *arrays):
    return lambda torch: functools.partial(function, torch, *map(torch.from_numpy, arrays))


def call(function):
    return lambda module: functools.partial(function, module)


def pooling(size):
    """masked mean pooling, 64x512x768"""
    x = normal(scaled(size, 64), 512, 768)
    mask = padding(len(x), 512)[..., None]
    factors = mask.astype(np.float32)
    return job(gpureduce.mean, x, 1, where=mask), {
        "numpy (x * mask).sum": call(lambda np: (x * factors).sum(1) / factors.sum(1)),
        "numpy mean(where=)": call(lambda np: x.mean(1, where=mask)),
        "torch (x * mask).sum": in_torch(lambda _, x, m: (x * m).sum(1) / m.sum(1), x, factors),
        "torch bmm": in_torch(lambda _, x, m: (m.mT @ x)[:, 0] / m.sum(1), x, factors),
    }


def monthly_means(size):
    """monthly means, 3650x180x360"""
    x = normal(3650, scaled(size, 180), 360)
    labels = months(len(x))
    days, last = np.bincount(labels).astype(np.float32)[:, None, None], np.moveaxis(x, 0, -1)

    def index_add(torch, x, labels, days):
        return torch.zeros(12, *x.shape[1:]).index_add_(0, labels, x) / days

    return job(gpureduce.mean, x, 0, labels=labels, groups=12), {
        "numpy a month at a time": call(lambda np: [x[labels == m].mean(0) for m in range(12)]),
        "torch index_add": in_torch(index_add, x, labels, days),
        "flox": call(
            lambda flox: np.moveaxis(flox.groupby_reduce(last, labels, func="mean")[0], -1, 0)
        ),
        "numbagg": call(lambda nb: np.moveaxis(nb.group_nanmean(last, labels, axis=-1), -1, 0)),
    }


def causal_softmax(size):
    """causal softmax, 64x1024x1024"""
    x, mask = normal(scaled(size, 64), 1024, 1024), shared(np.tri(1024, dtype=bool))
    bias = np.where(mask, np.float32(0), -np.inf)

    def add_bias(torch, x, bias, out):
        return torch.softmax(torch.add(x, bias, out=out), 2, out=out)

    def fill(torch, x, hidden):
        return x.masked_fill(hidden, -math.inf).softmax(2)

    return job(gpureduce.softmax, x, where=mask), {
        "torch masked_fill": in_torch(fill, x, ~mask),
        "torch add a bias, preallocated": in_torch(add_bias, x, bias, np.empty_like(x)),
    }


def segment_softmax(size):
    """softmax over a million segments of 1 to 19"""
    lengths = random.integers(1, 20, scaled(size, 10**6))
    x, offsets = normal(lengths.sum()), offsets_of(lengths)
    owners = np.repeat(np.arange(len(lengths)), lengths)

    def reduceat(np):
        terms = np.exp(x - np.repeat(np.maximum.reduceat(x, offsets[:-1]), lengths))
        return terms / np.repeat(np.add.reduceat(terms, offsets[:-1]), lengths)

    def segment_reduce(torch, x, offsets, owners):
        peaks = torch.segment_reduce(x, "max", offsets=offsets)
        terms = (x - peaks.index_select(0, owners)).exp_()
        sums = torch.segment_reduce(terms, "sum", offsets=offsets)
        return terms.div_(sums.index_select(0, owners))

    def scatter(torch, x, owners):
        peaks = torch.full([len(lengths)], -math.inf).scatter_reduce_(0, owners, x, "amax")
        terms = (x - peaks.index_select(0, owners)).exp_()
        sums = torch.zeros(len(lengths)).scatter_add_(0, owners, terms)
        return terms.div_(sums.index_select(0, owners))

    return job(gpureduce.softmax, x, offsets=offsets), {
        "numpy reduceat": call(reduceat),
        "torch segment_reduce": in_torch(segment_reduce, x, offsets, owners),
        "torch scatter": in_torch(scatter, x, owners),
    }


def group_means(size):
    """means of 10^7 values in 1,000 groups"""
    x = normal(scaled(size, 10**7))
    labels = shared(random.permutation(len(x)) % 1000)

    def groupby(pandas, keys):
        series = pandas.Series(x)
        return lambda: series.groupby(keys, observed=False).mean()

    return job(gpureduce.mean, x, labels=labels, groups=1000), {
        "pandas groupby": lambda pandas: groupby(pandas, labels),
        "pandas groupby, categorical": lambda pandas: groupby(pandas, pandas.Categorical(labels)),
        "numpy bincount": call(lambda np: np.bincount(labels, x) / np.bincount(labels)),
        "flox": call(lambda flox: flox.groupby_reduce(x, labels, func="mean")[0]),
        "numbagg": call(lambda numbagg: numbagg.group_nanmean(x, labels, num_labels=1000)),
    }


def median(size):
    """median of 10^8 values"""
    x = normal(scaled(size, 10**8) | 1)  # of an even count, PyTorch gives the lower middle value
    return job(gpureduce.median, x), {
        "numpy": call(lambda np: np.median(x)),
        "torch": in_torch(lambda _, x: x.median(), x),
        "pandas": call(lambda pandas: pandas.Series(x, copy=False).median()),
        "numbagg": call(lambda numbagg: numbagg.nanquantile(x, 0.5)),
        "bottleneck": call(lambda bottleneck: bottleneck.median(x)),
    }


def quantiles(size):
    """three quantiles along 3650x180x360, omitting NaN"""
    x = normal(3650, scaled(size, 180), 360)
    x[x > 2] = np.nan
    levels = np.array(QUANTILES, np.float32)
    return job(gpureduce.quantile, x, QUANTILES, 0, nan="omit"), {
        "numpy": call(lambda np: np.nanquantile(x, QUANTILES, 0)),
        "torch in strips": in_torch(
            lambda torch, x, q: torch.cat([one.nanquantile(q, 0) for one in x.split(8, 1)], 1),
            x,
            levels,
        ),
        "numbagg": call(lambda numbagg: numbagg.nanquantile(x, QUANTILES, axis=0)),
    }


CONTESTS = pooling, monthly_means, causal_softmax, segment_softmax, group_means, median, quantiles
