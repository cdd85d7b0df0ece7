"""quantile, median and histogram equal NumPy's on the values as f64."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from python.support import assert_same, every_way, values

NAN, INF = np.nan, np.inf
METHODS = "linear", "lower", "higher", "nearest", "midpoint"
TYPES = ["f2", "f4", "f8", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "?"]
NARROW_TYPES = ["bfloat16", "float8_e4m3fn", "float8_e5m2"]


@pytest.fixture(params=TYPES + NARROW_TYPES)
def dtype(request):
    if request.param in NARROW_TYPES:
        return np.dtype(getattr(request.getfixturevalue("ml_dtypes"), request.param))
    return np.dtype(request.param)


def samples(dtype, count):
    """Finite arrays, each with axes to reduce and the generator. Some are bunched or sorted."""
    random = np.random.default_rng(list(dtype.name.encode()))
    for _ in range(count):
        rank = random.integers(1, 4)
        shape = random.integers(1, random.choice([4, (30000, 150, 25)[rank - 1]]), rank)
        if dtype.kind in "iu":
            x = random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, endpoint=True)
        else:
            x = random.standard_normal(shape) * 2.0 ** random.integers(-6, 6, shape)
        if random.random() < 0.3:
            x = random.choice(x.ravel()[:5], shape)
        if random.random() < 0.2:
            x = np.sort(x, None).reshape(shape)
        x = (x > 0 if dtype.kind == "b" else x).astype(dtype).transpose(random.permutation(rank))
        axes = tuple(np.flatnonzero(random.random(rank) < 0.6).tolist())
        yield x, axes or None, random


def some_q(random, length):
    """Also the ends, exact ranks and the points halfway between two."""
    halves = random.integers(0, 2 * length - 1, 4) / max(2 * length - 2, 1)
    return random.permutation([0, 0.5, 1, *halves, *random.random(random.integers(0, 20))])


@pytest.mark.parametrize("method", METHODS)
def test_quantiles(gpureduce, dtype, method):
    for x, axis, random in samples(dtype, 12):
        exact = x.astype(np.float64)
        q = some_q(random, x.size // exact.sum(axis).size)
        expected = np.quantile(exact, q, axis, method=method)
        assert_array_equal(gpureduce.quantile(x, q, axis, method=method, dtype="f8"), expected)

        got = gpureduce.quantile(x, q, axis, method=method)
        if dtype.kind in "biu" and method in ("lower", "higher", "nearest"):
            integers = x.astype(np.int64)  # an f64 would round them
            assert_same(got, np.quantile(integers, q, axis, method=method).astype(dtype))
        elif dtype.kind in "biu" or dtype.name.startswith("float8"):
            assert_array_equal(got, expected.astype(np.float64 if dtype.kind in "biu" else "f4"))
        elif dtype.name != "bfloat16":  # ml_dtypes rounds twice, by way of f32
            assert_array_equal(got, expected.astype(dtype))
        median = gpureduce.median(x, axis, method=method)
        assert_same(median, got[list(q).index(0.5)])


@pytest.mark.filterwarnings("ignore:All-NaN slice")
@pytest.mark.parametrize("method", METHODS)
def test_quantiles_of_what_is_left(gpureduce, method):
    for x, axis, random in samples(np.dtype(np.float64), 12):
        q, how = some_q(random, x.size), {"method": method}
        where = random.random(x.shape) < random.choice([0.1, 0.99])
        holed = np.where(where, x, NAN)
        expected = np.nanquantile(holed, q, axis, **how)
        assert_array_equal(gpureduce.quantile(holed, q, axis, nan="omit", **how), expected)
        assert_array_equal(gpureduce.quantile(holed, q, axis, where=where, **how), expected)
        spoiled = np.where(where.all(axis), expected, NAN)
        assert_array_equal(gpureduce.quantile(holed, q, axis, **how), spoiled)


def test_quantiles_in_groups(gpureduce):
    x, q = values(3, 200, 4, dtype=np.float64), [0.9, 0.25]
    labels = np.random.default_rng(0).integers(-1, 5, 200)
    expected = np.stack([np.quantile(x[:, labels == g], q, 1) for g in range(5)], 2)
    assert_same(every_way(gpureduce.quantile, x, q, 1, labels=labels), expected)
    assert_same(
        every_way(gpureduce.median, x[0, :, 0], offsets=np.array([0, 50, 50, 199])),
        [np.quantile(x[0, :50, 0], 0.5), NAN, np.quantile(x[0, 50:199, 0], 0.5)],
    )


def test_where_quantiles_differ_from_numpys(gpureduce):
    assert gpureduce.median([4, 5, INF]) == 5
    assert_array_equal(gpureduce.quantile([1, INF, INF], [0.25, 0.75, 1]), INF)
    assert gpureduce.median([-INF, 1]) == -INF
    assert np.isnan(gpureduce.median([-INF, INF])) and np.isnan(gpureduce.median([]))
    assert gpureduce.median([-1.5e308, 1.5e308]) == 0
    assert_same(gpureduce.quantile([0.0, -0.0], [0, 1]), [-0.0, 0.0])


def test_the_axis_of_q_comes_first(gpureduce):
    x = values(3, 4, 5, dtype=np.float64)
    for q in (
        0.3,
        1,
        [0.3],
        (0, 1),
        np.float32([0.5, 0.25, 1]),
        np.array(0.5),
        np.linspace(0, 1, 64),
    ):
        for axis in None, 1, (0, 2):
            for keepdims in False, True:
                expected = np.quantile(x, np.float64(q), axis, keepdims=keepdims)
                got = every_way(gpureduce.quantile, x, q, axis, keepdims=keepdims)
                assert_same(got, expected)
                assert type(got) is type(expected) and got.flags.c_contiguous
    assert gpureduce.quantile(x, [], 1).shape == (0, 3, 5)
    assert_same(every_way(gpureduce.median, x, 2, keepdims=True), np.median(x, 2, keepdims=True))

    q = np.array([0.1, 0.7])
    expected = np.quantile(x, q, 1)
    for out in np.empty((2, 3, 5)), np.empty((2, 3, 5), ">f8"), gpureduce.resident_zeros((2, 3, 5)):
        assert gpureduce.quantile(x, gpureduce.resident(q), 1, out=out) is out
        assert_array_equal(out, expected)
    assert gpureduce.quantile.explain(x, q, 1, device="cpu").passes


def by_row(x, axis, count):
    """Applies `count` to each row, and puts its results along a new last axis."""
    axes = range(x.ndim) if axis is None else axis
    moved = np.moveaxis(x, axes, range(-len(axes), 0))
    return np.apply_along_axis(count, -1, moved.reshape(*moved.shape[: -len(axes)], -1))


def test_histograms(gpureduce, dtype):
    for x, axis, random in samples(dtype, 12):
        exact = x.astype(np.float64)
        if exact.min() == exact.max() and abs(exact.min()) > 2**32:
            continue  # NumPy 2 refuses bins whose edges round to the same number
        ends = tuple(np.sort(random.normal(exact.mean(), exact.std() + 1, 2)))
        uneven = np.sort(random.choice(exact.ravel(), random.integers(2, 40)))
        count = int(random.choice([1, 7, 300]))
        for bins, extent in (10, None), (count, None), (count, ends), (uneven, None):
            edges = np.histogram_bin_edges(exact, bins, extent)
            got = gpureduce.histogram(x, bins, extent, axis)
            assert_array_equal(got[1], edges)
            assert_same(got[0], by_row(exact, axis, lambda row, e=edges: np.histogram(row, e)[0]))
            assert_same(
                gpureduce.histogram(x, bins, extent)[0], np.histogram(exact, bins, extent)[0]
            )


def test_values_on_and_beside_the_edges(gpureduce):
    for bins, ends in (10, (0, 1)), (49, (-0.3, 1e5)), (65536, (1, 1 + 1e-9)), (7, (0, 1e-300)):
        edges = np.linspace(*ends, bins + 1)
        x = np.concatenate([edges, np.nextafter(edges, INF), np.nextafter(edges, -INF)])
        for got, expected in zip(
            gpureduce.histogram(x, bins, ends), np.histogram(x, bins, ends), strict=True
        ):
            assert_same(got, expected)


def test_the_range_is_that_of_the_finite_and_chosen_values(gpureduce):
    x = np.float32([[NAN, -INF, 1, 2], [5, INF, INF, 90]])
    counts, edges = every_way(gpureduce.histogram, x, 2, axis=1, where=x != 90, outliers=True)
    assert_same(counts, [[2, 0, 1, 0, 1], [0, 1, 0, 2, 0]])
    assert_same(edges, [1.0, 3, 5])
    assert_same(gpureduce.histogram(gpureduce.resident(x), 1)[1], [1.0, 90])
    for nothing in [], [NAN]:
        assert_array_equal(gpureduce.histogram(nothing, 2)[1], [0, 0.5, 1])
    assert_array_equal(gpureduce.histogram([3, 3], 2)[1], [2.5, 3, 3.5])
    counts, edges = gpureduce.histogram([-1.5e308, 1, 1.5e308], 2)
    assert (list(counts), list(edges)) == ([1, 2], [-1.5e308, 0, 1.5e308])


def test_the_outputs_of_a_histogram(gpureduce):
    x, out = values(3, 100), gpureduce.empty((3, 2), np.int64)
    expected = np.stack([(x < 0).sum(1), (x >= 0).sum(1)], 1)
    edges = gpureduce.resident([-INF, 0, INF])
    got = gpureduce.histogram.submit(x, edges, axis=1, out=out).result()
    assert got[0] is out and got[1] is edges
    assert_same(out, expected)
    assert_same(gpureduce.histogram(x, [-99, 0, 99], axis=1, keepdims=True)[0], expected[:, None])
    assert gpureduce.histogram.explain(x, device="cpu").passes


X = np.ones((2, 3), np.float32)
MISTAKES = [
    ("quantile", {"q": [0.5, 1.5]}, "InvalidError", r"q\[1\] is not from 0 to 1"),
    ("quantile", {"q": NAN}, "InvalidError", "is not from 0 to 1"),
    ("quantile", {"q": [[0.5]]}, "InvalidError", "must have one axis"),
    ("quantile", {"q": [0.5] * 65}, "LimitError", "the limit is 64"),
    ("quantile", {"q": "half"}, "UnsupportedError", "no type"),
    ("quantile", {"q": [0, 1], "axis": 5}, "InvalidError", "axis 5 is out of range"),
    (
        "quantile",
        {"q": [0, 1], "axis": 0, "out": np.empty((3, 2))},
        "InvalidError",
        r"has the shape \(3, 2\), but must have \(2, 3\) or \(2, 1, 3\)",
    ),
    ("median", {"method": "hazen"}, "InvalidError", "method must be 'linear', 'lower'"),
    ("median", {"weights": X}, "InvalidError", "median takes no weights"),
    ("median", {"dtype": "state"}, "InvalidError", "no partial states"),
    ("histogram", {"bins": 0}, "InvalidError", "at least 1"),
    ("histogram", {"bins": 2**40}, "LimitError", "the limit is 65536"),
    ("histogram", {"bins": "auto"}, TypeError, "integer"),
    ("histogram", {"bins": [0, 2, 1]}, "InvalidError", r"edges\[2\] descends"),
    ("histogram", {"bins": [0]}, "InvalidError", "needs at least 2"),
    ("histogram", {"range": (1, 0)}, "InvalidError", "must not descend"),
    ("histogram", {"range": (0, INF)}, "InvalidError", "must be finite"),
    ("histogram", {"nan": "omit"}, "InvalidError", "histogram has no option nan"),
    ("histogram", {"weights": X}, "InvalidError", "histogram takes no weights"),
    ("histogram", {"out": np.empty(10)}, "InvalidError", "are i64, not f64"),
]


def test_mistakes_are_named(gpureduce):
    for name, keywords, kind, message in MISTAKES:
        with pytest.raises(
            getattr(gpureduce, kind) if isinstance(kind, str) else kind, match=message
        ):
            getattr(gpureduce, name)(X, **keywords)


def test_the_edges_that_are_returned_can_be_changed(gpureduce):
    for bins in 2, [0, 1, 2]:
        edges = gpureduce.histogram([0, 2], bins)[1]
        edges -= 0.5
        assert edges.tolist() == [-0.5, 0.5, 1.5]
