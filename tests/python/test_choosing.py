"""Masks, weights, groups and a temperature for each row, against NumPy."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from python.support import assert_same, every_way, values

NAN, INF = np.nan, np.inf


def logsumexp(x, axis, where):
    return np.log(np.exp(x).sum(axis, where=where))


MASKED = {
    **{name: getattr(np, name) for name in ["sum", "mean", "prod", "var", "std", "any", "all"]},
    "min": lambda x, axis, where: x.min(axis, where=where, initial=INF),
    "max": lambda x, axis, where: x.max(axis, where=where, initial=-INF),
    "count_nonzero": lambda x, axis, where: (x != 0).sum(axis, where=where),
    "norm": lambda x, axis, where: np.sqrt((x * x).sum(axis, where=where)),
    "logsumexp": logsumexp,
}
BROADCASTS = [(4, 5, 6), (5, 6), (6,), (4, 1, 6), (4, 5, 1), (5, 1), ()]


def coins(shape, seed=0):
    return np.random.default_rng(seed).random(shape) < np.array(0.7)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # NumPy's, of rows with nothing chosen
@pytest.mark.parametrize("name", MASKED)
def test_masks_broadcast(gpureduce, name):
    for seed, shape in enumerate(BROADCASTS):
        where = np.asarray(coins(shape, seed))
        x = np.where(where, values(4, 5, 6, dtype=np.float64).round(), NAN)
        for axis in None, 0, -1, (0, 2):
            got = every_way(getattr(gpureduce, name), x, axis, where=where)
            assert_allclose(got, MASKED[name](x, axis=axis, where=where), 1e-12, 1e-13)


def test_a_mask_with_indices_and_logits(gpureduce):
    x, where = values(3, 40), coins((3, 40))
    where[2] = False
    hidden = np.where(where, x, -INF)
    assert_same(gpureduce.argmax(x, 1, where=where), [*hidden[:2].argmax(1), -1])
    assert gpureduce.stats(x, where=where)["count"] == where.sum()
    for name in "softmax", "log_softmax", "entropy":
        operator = getattr(gpureduce, name)
        assert_same(every_way(operator, x, where=where)[:2], operator(hidden[:2]))
    assert_same(gpureduce.softmax(x, where=where, masked="zero")[2], np.zeros(40, np.float32))
    targets = where.argmax(1)
    assert_same(
        gpureduce.logprob(x, targets, where=where)[:2], gpureduce.logprob(hidden, targets)[:2]
    )


def test_the_smallest(gpureduce):
    x, where = values(3, 300), coins(300)
    smallest, places = every_way(gpureduce.topk, x, 7, largest=False, where=where)
    assert_same(places, np.where(where, x, INF).argsort(1)[:, :7])
    assert_same(smallest, np.take_along_axis(x, places, 1))
    assert_array_equal(gpureduce.topk([2, NAN, 1], 3, largest=False), [[1, 2, NAN], [2, 0, 1]])
    assert_array_equal(gpureduce.topk([2.0, 1], 2, where=[False, True]), [[1, NAN], [1, -1]])


def test_weights_broadcast(gpureduce):
    x = values(4, 5, 6, dtype=np.float64)
    for seed, shape in enumerate(BROADCASTS):
        weights = np.asarray(np.random.default_rng(seed).uniform(1, 3, shape))
        full = np.broadcast_to(weights, x.shape)
        for axis in None, 0, -1, (0, 2):
            total = full.sum(axis, keepdims=True)
            mean = (full * x).sum(axis, keepdims=True) / total
            variance = (full * (x - mean) ** 2).sum(axis, keepdims=True) / (total - 1)
            how = {"weights": weights, "keepdims": True}
            assert_allclose(every_way(gpureduce.sum, x, axis, **how), mean * total, 1e-12, 1e-13)
            assert_allclose(every_way(gpureduce.mean, x, axis, **how), mean, 1e-12, 1e-13)
            assert_allclose(gpureduce.var(x, axis, correction=1, **how), variance, 1e-12)
            assert_allclose(gpureduce.std(x, axis, correction=1, **how), variance**0.5, 1e-12)


def test_weights_may_be_counts(gpureduce):
    x, counts = np.float32([1, NAN, 5]), [3, 0, 1]
    out = np.empty((), np.float32)
    for weights in counts, *(np.array(counts, t) for t in ["u1", "i8", "u8", ">i2", ">f4", "f2"]):
        assert_same(every_way(gpureduce.mean, x, weights=weights), np.float32(2))
        assert gpureduce.var(x, weights=weights, out=out) == 3
    assert gpureduce.sum(x, weights=~np.isnan(x)) == 6


@pytest.mark.parametrize("name", ["sum", "mean", "var"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int16, np.int64])
def test_partial_states_with_weights_and_a_mask(gpureduce, name, dtype):
    operator, x = getattr(gpureduce, name), values(1000)
    weights, where = abs(values(1000, seed=1)).astype(dtype), coins(1000)
    pieces = [slice(at, at + 256) for at in range(0, 1000, 256)]
    states = [
        operator(x[each], weights=weights[each], where=where[each], dtype=gpureduce.STATE)
        for each in pieces
    ]
    merged = operator(np.stack(states), state_source=x.dtype, state_weights=dtype)
    assert_same(merged, operator(x, weights=weights, where=where))


def by_group(function, x, axis, labels, groups):
    """What `DataFrame.groupby(labels).agg(function)` computes."""
    return np.stack([function(x.compress(labels == g, axis), axis) for g in range(groups)], axis)


@pytest.mark.parametrize("name", ["sum", "mean", "var", "min", "max", "count_nonzero"])
def test_groups(gpureduce, name):
    operator, x = getattr(gpureduce, name), values(60, 50, 3, dtype=np.float64)
    for axis in 0, -2:
        labels = np.random.default_rng(0).permutation(x.shape[axis]) % 6 - 1
        got = every_way(operator, x, axis, labels=labels)
        assert_allclose(got, by_group(getattr(np, name), x, axis, labels, 5), 1e-12, 1e-13)
        assert_same(got, by_group(operator, x, axis, labels, 5))
        assert_same(every_way(operator, x, axis, labels=labels, groups=5, keepdims=True), got)

        order = labels.argsort(kind="stable")
        offsets = np.searchsorted(labels[order], range(6))
        assert_same(every_way(operator, x.take(order, axis), axis, offsets=offsets), got)


def test_groups_with_the_rest(gpureduce):
    x, labels = np.float32([4, 9, 1, 7, NAN, 2]), [2, 0, 2, 0, 0, -1]
    assert_array_equal(gpureduce.mean(x, labels=labels, nan="omit"), [8, NAN, 2.5])
    assert_array_equal(gpureduce.sum(x, labels=labels, where=x > 1, weights=2), [32, 0, 8])
    largest, places = gpureduce.max(x, labels=labels, where=x == x, indices=True)
    assert_array_equal([largest, places], [[9, -INF, 4], [1, -1, 0]])
    assert_array_equal(gpureduce.stats(x, labels=labels)["count"], [3, 0, 2])
    shares = every_way(gpureduce.softmax, x, offsets=[1, 3, 4])
    assert_same(shares, np.float32([0, *gpureduce.softmax(x[1:3]), 1, 0, 0]))
    assert gpureduce.sum(x, labels=[-1] * 6).shape == gpureduce.sum([], labels=[]).shape == (0,)
    assert_same(gpureduce.sum([], labels=[], groups=2), np.zeros(2))
    assert_same(gpureduce.sum([], where=[]), 0.0)


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", ">i4", ">u8"])
def test_lists_of_any_integer_type(gpureduce, dtype):
    x = np.float32([1, 2, 4, 8])
    labels = np.array([1, 9, 0, 9, 2, 9, 1, 9], dtype)[::2]
    assert_array_equal(every_way(gpureduce.sum, x, labels=labels), [2, 9, 4])
    assert_array_equal(
        every_way(gpureduce.sum, x, offsets=np.array([4, 1, 0], dtype)[::-1]), [1, 14]
    )


def test_a_temperature_for_each_row(gpureduce):
    x, each = values(2, 3, 50), np.float32([[0.5, 1, 2], [3, 0.25, 0.75]])
    for name in "softmax", "log_softmax", "entropy":
        operator = getattr(gpureduce, name)
        alone = [[operator(x[i, j], temperature=each[i, j]) for j in range(3)] for i in range(2)]
        for temperature in each, each[..., None], each.tolist(), gpureduce.resident(each):
            assert_same(every_way(operator, x, temperature=temperature), alone)

    for shape in (3,), (2, 1), (2, 1, 1), (1,), ():
        some = np.arange(2, 2 + np.prod(shape, dtype=int)).reshape(shape)
        full = np.broadcast_to(some.reshape(shape[:2]), (2, 3)).astype(np.float32)
        expected = gpureduce.softmax(x, temperature=full)
        for temperature in some, some.astype("f4"), gpureduce.resident(some.astype("f4")):
            assert_same(gpureduce.softmax(x, temperature=temperature, out=x.copy()), expected)

    best, _ = gpureduce.topk(x, 1, scores="probabilities", temperature=each)
    assert_allclose(best[..., 0], gpureduce.softmax(x, temperature=each).max(-1), 1e-6)
    got = gpureduce.logprob(x[0], [0, 1, 2], temperature=[1, 0, -1])
    assert_array_equal(np.isnan(got), [False, True, True])


def test_operands_in_every_kind_of_memory(gpureduce):
    def shared(array):
        copy = gpureduce.empty(array.shape, array.dtype)
        copy[...] = array
        return copy

    def published(array):
        return gpureduce.publish(f"operand-{array.dtype}-{array.ndim}", array)

    x = values(30, 4)
    others = {"where": coins((30, 1)), "weights": abs(values(4)), "labels": np.arange(30) % 3}
    expected = gpureduce.mean(x, 0, **others)
    for place in shared, gpureduce.resident, published:
        placed = {role: place(array) for role, array in others.items()}
        assert_same(every_way(gpureduce.mean, x, 0, **placed), expected)

        # From the second time on, this is a job that the daemon has kept.
        data, out = place(x), gpureduce.empty((3, 4), np.float32)
        for _ in range(3):
            out[...] = 0
            assert_same(gpureduce.mean(data, 0, out=out, groups=3, **placed), expected)
    for entry in gpureduce.list_published():
        gpureduce.unpublish(entry.name)


def test_the_labels_of_a_repeated_job_are_checked_each_time(gpureduce):
    x, out, labels = gpureduce.empty(9), gpureduce.empty(2), gpureduce.empty(9, np.int8)
    x[:] = 1
    for count in range(3):
        labels[:count] = 1
        assert list(gpureduce.sum(x, labels=labels, groups=2, out=out)) == [9 - count, count]
    labels[7] = 2
    with pytest.raises(gpureduce.InvalidError, match=r"labels\[7\]"):
        gpureduce.sum(x, labels=labels, groups=2, out=out)


def test_groups_are_counted_after_the_job_that_writes_the_labels(gpureduce):
    scores = values(20000, 7)
    for labels in gpureduce.empty(20000, np.int64), gpureduce.resident_zeros(20000, np.int32):
        gpureduce.argmax.submit(scores, 1, out=labels)
        sizes = gpureduce.sum.submit(np.ones(20000, int), labels=labels, follows=True)
        assert_same(sizes.result(), np.bincount(scores.argmax(1)))


@pytest.mark.parametrize("threads", ["0", "1"])
def test_small_calls_on_plain_arrays_stay_in_c(gpureduce, monkeypatch, threads):
    monkeypatch.setenv("GPUREDUCE_LOCAL_THREADS", threads)
    gpureduce.sum([])  # the first call reads the settings
    monkeypatch.setattr(gpureduce.Operator, "_call", None)
    x = np.float32([[1, 2], [3, 5]])
    assert gpureduce.sum(x) == 11
    assert gpureduce.sum(x, where=x > 1, weights=x[0]) == 17
    assert list(gpureduce.sum(x[1], labels=np.array([1, 0]), groups=2)) == [5, 3]
    assert list(gpureduce.logprob(x, np.array([1, 1]), temperature=np.full(2, 1e-9))) == [0, 0]


def test_nothing_is_expanded_to_the_shape_of_the_input(gpureduce):
    x = gpureduce.empty((2048, 2048), np.float32)
    counts = np.broadcast_to(np.arange(2048), x.shape)  # these have to become floats
    tracemalloc.start()
    gpureduce.mean(x, 0, weights=counts, where=coins(2048), labels=np.arange(2048) % 2)
    gpureduce.softmax(x, out=x, temperature=[2], where=coins((2048, 1)))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < x.size / 16


def test_explain(gpureduce):
    x = values(1000, 4)
    plain = gpureduce.sum.explain(x, 0)
    assert gpureduce.sum.explain(x, 0, labels=np.arange(1000) % 3).passes > plain.passes
    with pytest.raises(gpureduce.InvalidError, match="does not broadcast"):
        gpureduce.sum.explain(x, where=coins(5))


X = np.ones((2, 3), np.float32)
MISTAKES = [
    ("sum", {"where": np.ones(2, bool)}, r"shape \(2\), which does not broadcast"),
    ("sum", {"where": np.ones(3, int)}, "the mask has the type i64, but must have bool"),
    ("sum", {"weights": np.ones((1, 2, 3))}, "does not broadcast"),
    ("max", {"weights": X}, "max takes no weights"),
    ("softmax_backward", {"dy": X, "where": X > 0}, "takes no mask"),
    ("entropy", {"labels": [0, 0, 0]}, "entropy takes no labels"),
    ("histogram", {"axis": 1, "labels": [0, 0, 0]}, "histogram takes no labels"),
    ("sum", {"axis": 1, "groups": np.array([0, 1, 0])}, "pass each index's group as labels"),
    ("sum", {"temperature": [1, 2]}, "sum takes no temperatures"),
    ("softmax", {"temperature": np.ones(3)}, r"temperatures has the shape \(3\)"),
    ("sum", {"labels": [0, 0, 0]}, "exactly one axis"),
    ("sum", {"axis": 1, "labels": [0, 0]}, "2 labels for an axis of length 3"),
    ("sum", {"axis": 1, "labels": [0.0, 1, 2]}, "must have an integer type"),
    ("sum", {"axis": 1, "labels": np.array([0, 5, 9]), "groups": 5}, r"labels\[1\] is not below"),
    ("sum", {"axis": 1, "labels": np.array([-1, 0, 0]), "groups": 0}, r"labels\[1\] is not below"),
    ("sum", {"axis": 1, "labels": np.uint64([0, 0, 2**63])}, r"labels\[2\] is 2\^63 or more"),
    ("sum", {"axis": 1, "labels": [0, 0, 2**63 - 1]}, r"labels\[2\] is past the limit"),
    ("sum", {"axis": 1, "labels": [0, 2**31 - 1, 0]}, r"labels\[1\] is past the limit"),
    ("sum", {"axis": 1, "offsets": [0, 2, 1, 3]}, r"offsets\[2\] descends or leaves"),
    ("softmax", {"offsets": np.array([0, 4])}, r"offsets\[1\] descends or leaves"),
    ("sum", {"axis": 1, "offsets": [0, 3], "labels": [0, 0, 0]}, "not both"),
    ("sum", {"axis": 1, "groups": 2}, "has no labels"),
    ("sum", {"axis": 1, "offsets": [0, 3], "dtype": "state"}, "has no partial states"),
]


def test_a_weighted_sum_of_integers_is_an_integer_unless_a_float_is_asked_for(gpureduce):
    weights = [0.5, 0.25, 0.125]
    assert gpureduce.sum([1, 2, 3], weights=weights) == 1
    assert gpureduce.sum([1, 2, 3], weights=weights, dtype=float) == 1.375


def test_a_comparison_makes_two_groups(gpureduce):
    x = np.arange(5.0)
    assert gpureduce.sum(x, labels=x > 2).tolist() == [3, 7]
    assert gpureduce.sum(x, labels=x > 9, groups=2).tolist() == [10, 0]


def test_labels_that_are_not_numbers_get_advice(gpureduce):
    for labels in ["a", "b", "a"], np.array(["a", None, "a"]), np.zeros(3, "datetime64[M]"):
        with pytest.raises(gpureduce.UnsupportedError, match=r"pandas\.factorize"):
            gpureduce.sum(X, axis=1, labels=labels)


def test_a_resident_label_past_the_limit_is_named(gpureduce):
    with pytest.raises(gpureduce.InvalidError, match=r"labels\[1\] is past the limit"):
        gpureduce.sum(X, axis=1, labels=gpureduce.resident(np.int64([0, 2**40, 0])))


def test_mistakes_are_named(gpureduce):
    for name, keywords, message in MISTAKES:
        with pytest.raises(gpureduce.InvalidError, match=message):
            getattr(gpureduce, name)(X, **keywords)
    with pytest.raises(gpureduce.InvalidError, match="takes no weights"):
        gpureduce.max.submit(X, weights=X)
    with pytest.raises(gpureduce.SkippedError):
        gpureduce.sum(X, follows=True)
