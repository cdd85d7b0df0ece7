"""gpureduce.dask against one job on the whole array, bit for bit. test_cluster.py has a cluster."""

import cloudpickle
import dask
import dask.array as da
import gpureduce
import gpureduce.dask as gd
import ml_dtypes
import numpy as np
import pytest
import xarray as xr
from dask.sizeof import sizeof
from gpureduce._table import TRAITS

from ecosystem.support import assert_computes, random_chunks
from python.support import assert_same, values

WITH_STATES = [name for name, traits in TRAITS.items() if traits.state]
PAIRS = "vecdot", "squared_distance", "cosine", "kl", "compare"
PAIRS += "softmax_backward", "log_softmax_backward"
TYPES = np.float32, np.float64, np.float16, ml_dtypes.bfloat16, np.int8, np.int64, bool


def scattered(rng, *arguments, **keywords):
    """Each array gets chunks of its own, or stays NumPy's."""

    def lazy(given, always=False):
        if not isinstance(given, np.ndarray) or not (always or rng.integers(3)):
            return given
        return da.from_array(given, random_chunks(rng, given.shape))

    first, *others = arguments
    return [lazy(first, True), *map(lazy, others)], {k: lazy(v) for k, v in keywords.items()}


def check(rng, name, *arguments, **keywords):
    lazy_arguments, lazy_keywords = scattered(rng, *arguments, **keywords)
    expected = getattr(gpureduce, name)(*arguments, **keywords)
    assert_computes(getattr(gd, name)(*lazy_arguments, **lazy_keywords), expected)


def data(rng, shape, dtype=np.float32):
    """With ties, and in floats with a few NaNs."""
    x = (rng.standard_normal(shape) * 5).round(rng.choice([0, 7]))
    if np.dtype(dtype).kind not in "biu" and rng.integers(2):
        x[rng.random(shape) < 2 / max(*shape, 4)] = np.nan
    return x.astype(dtype)


def random_options(rng, name, shape):
    typed = getattr(gpureduce, name).__doc__.rpartition("Options:")[2]
    choices = {
        "where": rng.random([n if rng.integers(3) else 1 for n in shape][rng.integers(2) :]) < 0.8,
        "weights": rng.random([n if rng.integers(2) else 1 for n in shape], np.float32),
        "nan": "omit",
        "tie": "last",
        "nan_index": "last",
        "index_offset": 1000,
        "correction": 1,
        "p": 3,
        "eps": 0.5,
        "alpha": 0.3,
        "accumulate": "f64",
        "atol": 2,
    }
    taken = {word.strip(".,") for word in typed.split()}
    options = {k: v for k, v in choices.items() if k in taken and rng.integers(3) == 0}
    if name in ("min", "max", "absmax"):
        options["indices"] = bool(rng.integers(2))
    if TRAITS[name].state == gpureduce.STATE and not rng.integers(4) and "arg" not in name:
        options["dtype"] = np.float64
    return options | {"keepdims": bool(rng.integers(2))}


@pytest.mark.parametrize("name", WITH_STATES)
def test_one_axis_has_the_bits_of_one_machine(name):
    rng = np.random.default_rng(list(name.encode()))
    for _ in range(12):
        shape, axis = [int(rng.choice([2, 40]))] * 2, int(rng.integers(2))
        shape[axis] = int(rng.choice([1, 33, 256, 1000, 8192, 21_001][: 6 if shape[0] == 2 else 4]))
        inputs = [data(rng, shape, TYPES[rng.integers(len(TYPES))]) for _ in "xy"]
        options = random_options(rng, name, shape)
        check(rng, name, *inputs[: 1 + (name in PAIRS)], axis=axis, **options)


@pytest.mark.parametrize("size", [1, 7, 32, 100])
def test_many_small_chunks(size):
    x = values(300, 40)
    for name in "sum", "var", "argmax", "logsumexp":
        lazy = getattr(gd, name)(da.from_array(x, (size, 40)), 0)
        assert_computes(lazy, getattr(gpureduce, name)(x, 0))


@pytest.mark.parametrize("name", ["sum", "var", "logsumexp", "argmin", "stats", "compare"])
def test_several_axes_have_those_bits_too_if_only_the_first_is_cut(name):
    x, where = values(2, 700, 5, 7), values(5, 1) > 0
    inputs = [x, x[::-1]][: 1 + (name in PAIRS)]
    lazy = [da.from_array(each, (1, 111, 5, 7)) for each in inputs]
    expected = getattr(gpureduce, name)(*inputs, axis=(1, 2, 3), where=where)
    assert_computes(getattr(gd, name)(*lazy, axis=(1, 2, 3), where=where), expected)


@pytest.mark.parametrize("axis", [None, (0, 2), (1, 2), ()])
def test_any_axes_cut_anywhere(axis):
    rng = np.random.default_rng(1)
    x = rng.integers(-9, 9, (9, 10, 11))
    for name in "sum", "argmax", "count_nonzero":
        check(rng, name, x, axis=axis)
    check(rng, "min", x, axis=axis, indices=True, tie="last", where=x > -9, keepdims=True)


def test_the_strides_of_a_chunk_change_no_bit():
    x = values(60, 70, 80)
    lazy = da.from_array(x, (25, 30, 35))
    moved = lazy.map_blocks(np.asfortranarray)
    assert_same(gd.sum(moved).compute(), gd.sum(lazy).compute())
    assert gd.sum(lazy).compute() == pytest.approx(x.sum(dtype=float), abs=1e-2)


@pytest.mark.parametrize("shape", [(), (0,), (0, 3), (3, 0)])
def test_arrays_with_no_axes_or_no_elements(shape):
    x = np.ones(shape, np.float32)
    for axis in [None, *range(len(shape))]:
        check(np.random.default_rng(0), "mean", x, axis=axis)


def test_states_of_ones_own():
    x = values(64, 128)
    states = gd.var(da.from_array(x, (10, 50)), 1, dtype=gpureduce.STATE)
    assert_computes(gd.var(states, state_source=x.dtype), gpureduce.var(x))


@pytest.mark.parametrize("name", ["mean", "argmax", "stats", "softmax", "median"])
def test_groups(name):
    rng = np.random.default_rng(2)
    x, labels = data(rng, (6, 90, 4)), rng.integers(-1, 12, 90)
    check(rng, name, x, axis=1, labels=labels, groups=13, where=x > -4)
    check(rng, name, x, axis=-2, offsets=np.array([3, 3, 40, 88]))
    check(rng, name, x, axis=1, labels=labels.tolist())


def test_a_whole_axis_does_not_make_chunks_too_large():
    x = da.zeros((10_000, 2_000, 50), chunks=(10, -1, -1), dtype=np.float32)
    with dask.config.set({"array.chunk-size": "16MiB"}):
        result = gd.softmax(x, 0)
    assert result.chunks[0] == (10_000,) and np.prod(result.chunksize) * 4 <= 16 << 20


def test_the_operators_that_take_whole_rows():
    rng = np.random.default_rng(3)
    x, y = data(rng, (4, 5, 60)), data(rng, (5, 60))
    temperatures = rng.random((4, 1)) + 0.5
    check(rng, "log_softmax", x, temperature=temperatures, where=y > -3)
    check(rng, "softmax", x, axis=(0, 1), temperature=2, dtype="bf16")
    check(rng, "entropy", x, axis=1)
    check(rng, "kl", x, y, temperature=temperatures[..., None])
    check(rng, "logprob", x, rng.integers(60, size=(4, 5)))
    check(rng, "logprob", x, rng.integers(5, size=(4, 60)), axis=1, keepdims=True)
    check(rng, "softmax_backward", x, x[::-1])
    check(rng, "quantile", x, [0.1, 0.5], axis=(0, 2), nan="omit")
    check(rng, "quantile", x, 0.3, axis=1, keepdims=True, method="lower")
    check(rng, "quantile", x, [0.3], axis=2, labels=[0, 1, 2] * 20)
    check(rng, "topk", x, 3, scores="probabilities")


def test_histograms():
    rng = np.random.default_rng(4)
    x = data(rng, (20, 30))
    check(rng, "histogram", x, 7, (-5, 5), outliers=True)
    check(rng, "histogram", x, [-1, 0, 4], axis=0, where=x != 0, keepdims=True)


def test_topk():
    rng = np.random.default_rng(5)
    for _ in range(60):
        x = data(rng, (6, 7, 40), TYPES[rng.integers(len(TYPES))])
        axis, k = [(-1, 9), (-1, 40), (0, 2), ((0, 2), 50)][rng.integers(4)]
        options = random_options(rng, "topk", x.shape)
        options |= {"largest": bool(rng.integers(2)), "indices": bool(rng.integers(4))}
        check(rng, "topk", x, k, axis, **options)


@pytest.mark.parametrize("metric", ["dot", "cosine", "l2"])
def test_search(metric):
    rng = np.random.default_rng(6)
    for _ in range(20):
        dtype = [np.float32, np.int8][rng.integers(2)]
        table, queries = (
            data(rng, (50, 3), dtype),
            data(rng, [(4, 3), (3,)][rng.integers(2)], dtype),
        )
        masks = None, rng.random(50) < 0.2, rng.random((*queries.shape[:-1], 50)) < 0.5
        options = {"where": masks[rng.integers(3)], "index_offset": int(rng.integers(2)) * 70}
        check(rng, "search", table, queries, int(rng.choice([1, 12, 60])), metric=metric, **options)


def test_a_task_does_not_grow_with_the_number_of_chunks():
    def task_bytes(chunks):
        graph = gd.sum(da.ones(chunks * 7, chunks=7)).__dask_graph__()
        return max(len(cloudpickle.dumps(task)) for task in dict(graph).values())

    assert task_bytes(1000) < task_bytes(100) + 200


def test_the_largest_array_decides_the_chunks():
    small, large = da.ones((1, 500), chunks=10), da.ones((20_000, 500), chunks=(2000, 500))
    assert len(gd.vecdot(small, large).dask) == len(gd.vecdot(large, small).dask) < 200


def test_a_broadcast_is_not_expanded():
    x, weights = da.ones((10**6, 10**6), chunks=10**5), np.broadcast_to(2.0, (10**6, 10**6))
    assert gd.mean(x, 0, weights=weights).shape == (10**6,)


def test_arguments_of_other_kinds():
    rng, x, q = np.random.default_rng(7), values(6, 4), [0.1]
    lazy = gd.quantile(da.from_array(x, 2), q, 0)
    q[0] = 0.9
    assert_computes(lazy, gpureduce.quantile(x, [0.1], 0))
    assert_computes(gd.sum([da.from_array(x, 2)] * 2, 0), x * 2)
    check(rng, "sum", x, axis=0, labels=xr.DataArray(np.arange(6) % 2))
    check(rng, "sum", x, axis=0, labels=[-1] * 6)


@pytest.mark.parametrize("name", ["sum", "var", "logsumexp", "topk", "search"])
def test_a_chunk_hands_on_little(name):
    """Every task but those that make the chunks could be on another worker."""
    x = da.random.default_rng(0).random((1_000_000, 2), np.float32, chunks=(300_001, 2)).persist()
    arguments = {"topk": (5, 0), "search": (np.ones(2, np.float32), 5)}.get(name, (0,))
    sizes = []

    def measure(key, result, *_):
        if isinstance(result, tuple):
            sizes.append(sizeof(result))

    with dask.callbacks.Callback(posttask=measure):
        dask.compute(
            getattr(gd, name)(x, *arguments), scheduler="synchronous", optimize_graph=False
        )
    assert len(sizes) >= 4 and max(sizes) < (70_000 if name == "logsumexp" else 20_000)


def test_nothing_is_computed_until_it_is_asked_for():
    def fail(_):
        raise AssertionError("computed")

    x = da.ones((4, 6), chunks=2).map_blocks(fail, meta=np.empty((0, 0)))
    others = {"topk": [1], "search": [x, 1], "quantile": [0.5], "histogram": [[0, 1]]}
    others |= {"logprob": [x[:, 0].astype(int)]} | {name: [x] for name in PAIRS}
    operators = [name for name in gpureduce.__all__ if name in TRAITS]
    assert operators == gd.__all__
    for name in operators:
        lazy = getattr(gd, name)(x, *others.get(name, []))
        with pytest.raises(AssertionError, match="computed"):
            dask.compute(lazy)


def test_the_same_call_makes_the_same_keys():
    x = da.ones(100, chunks=7)
    assert gd.var(x).name == gd.var(x).name != gd.var(x, correction=1).name
    assert gd.var(x).name != gd.std(x).name


X = da.ones((4, 6), chunks=2)


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: gd.sum(X, 2), "axis 2 is out of range"),
        (lambda: gd.sum(X, (0, 0)), "repeated"),
        (lambda: gd.sum(X, dim=0), "write axis="),
        (lambda: gd.sum(X, nan="skip"), "nan must be"),
        (lambda: gd.sum(X, p=3), "no option p"),
        (lambda: gd.sum(X, out=np.zeros(())), "takes no out"),
        (lambda: gd.sum(X, where=np.ones(5, bool)), "do not broadcast"),
        (lambda: gd.sum(X, where=np.ones((3, 4, 6), bool)), "mask"),
        (lambda: gd.sum(X.astype(complex)), "no type complex128"),
        (lambda: gd.sum(da.ma.masked_equal(X, 0)), "mask would be ignored"),
        (lambda: gd.sum(X[X > 0]), "compute_chunk_sizes"),
        (lambda: gd.sum(X, 0, labels=[0, 1]), "2 labels for an axis of 4"),
        (lambda: gd.sum(X, 0, labels=da.arange(4)), "need groups="),
        (lambda: gd.sum(X, labels=[0, 1]), "exactly one axis"),
        (lambda: gd.topk(X, 7), "a row has only 6"),
        (lambda: gd.topk(X, 0), "from 1 to 1024"),
        (lambda: gd.search(X, np.ones(5), 1), r"\(4, 6\) and the queries \(5,\)"),
        (lambda: gd.histogram(X), "needs range="),
        (lambda: gd.histogram(X, 3, (X.min(), X.max())), "range must be known"),
        (lambda: gd.sum(X, 0, labels=[0] * 4, groups=-1), "groups is -1"),
        (lambda: gd.logprob(X, np.zeros((4, 6), int)), r"'targets': \(4, 6\)"),
    ],
)
def test_mistakes_are_raised_at_once(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def test_a_chunk_that_is_not_what_dask_says():
    x = da.arange(100, chunks=7, dtype=np.float32)
    assert gd.sum(x.map_blocks(np.copy, meta=np.empty(0))).compute() == 4950
    with pytest.raises(
        ValueError, match=r"is float32 \(1,\), but its Dask array says float32 \(\d,\)"
    ):
        gd.sum(x.map_blocks(lambda chunk: chunk[:1])).compute()
    with pytest.raises(ValueError, match=r"float32.*int8"):
        gd.sum(x.map_blocks(np.copy, meta=np.empty(0, np.int8))).compute()
    with pytest.raises(gpureduce.UnsupportedError, match="mask"):
        gd.sum(x.map_blocks(np.ma.masked_equal, 3, meta=x._meta)).compute()
