"""vecdot, squared_distance and cosine."""

import numpy as np
import pytest

from harness import Daemon
from python.support import assert_same, every_way, values

NAMES = "vecdot", "squared_distance", "cosine"


def reference(name, x, y, axis=-1, where=True):
    """The result in f64, and the size that the bound on its error is relative to."""
    x, y = (np.where(where, each, 0) for each in np.broadcast_arrays(np.float64(x), np.float64(y)))
    if name == "cosine":
        norms = np.sqrt((x * x).sum(axis) * (y * y).sum(axis))
        return (x * y).sum(axis) / np.where(norms, norms, 1), 2
    terms = x * y if name == "vecdot" else (x - y) ** 2
    return terms.sum(axis), abs(terms).sum(axis)


def assert_within_the_bound(got, name, x, y, axis=-1, where=True):
    expected, size = reference(name, x, y, axis, where)
    depth = np.broadcast_shapes(np.shape(x), np.shape(y))[axis]
    unit = np.finfo(got.dtype).eps / 2
    assert got.shape == expected.shape
    assert np.all(abs(got - expected) <= (np.log2(max(depth, 1)) + 64) * unit * size)


@pytest.mark.parametrize("name", NAMES)
def test_inputs_broadcast_either_way(gpureduce, name):
    operator = getattr(gpureduce, name)
    for x_shape, y_shape, axis in [
        ((5,), (5,), -1),
        ((3, 2500), (2500,), -1),
        ((2500,), (3, 2500), 1),
        ((4, 1, 70), (5, 70), 2),
        ((1100, 1), (2, 1100, 3), 1),
        ((20000,), (2, 1), -1),  # too large to travel inside the request
        ((), (3,), 0),
        ((3,), (0, 3), -1),
        ((3, 0), (0,), -1),
    ]:
        x, y = values(*x_shape), values(*y_shape, seed=1)
        got = every_way(operator, x, y, axis)
        assert got.dtype == np.float32
        assert_within_the_bound(got, name, x, y, axis)
        assert_same(operator(y, x, axis=axis), got)
        assert_same(every_way(operator, x, y, axis, keepdims=True), np.expand_dims(got, axis))
    x, y = values(40, 6)[::-2].T, values(3, 1, 40)[..., ::2]
    assert_same(every_way(operator, x, y), operator(x.copy(), y.copy()))


@pytest.mark.parametrize("name", NAMES)
def test_types(gpureduce, ml_dtypes, name):
    operator = getattr(gpureduce, name)
    for x_type, y_type, result in [
        ("f2", "f2", "f4"),
        (ml_dtypes.bfloat16, "f4", "f4"),
        (ml_dtypes.float8_e4m3fn, "f2", "f4"),
        ("i1", "f4", "f4"),
        ("f4", "f8", "f8"),
        ("i4", "i1", "f8"),
    ]:
        x, y = values(3, 1500).astype(x_type), values(1500, seed=1).astype(y_type)
        got = every_way(operator, x, y)
        assert_within_the_bound(got, name, x, y)
        assert_same(got, operator(x.astype(result), y.astype(result)))
    x, y = values(3, 1500), values(1500, seed=1)
    assert_same(operator(x, y, dtype="f16"), operator(x, y).astype(np.float16))
    assert_same(operator(x, y, accumulate="f64", dtype="f64"), operator(x, y.tolist()))


def test_8_bit_integers_are_exact(gpureduce):
    random = np.random.default_rng(0)
    x = random.integers(200, 256, (2, 100_000), np.uint8)
    y = random.integers(-128, -100, 100_000, np.int8)
    wide = x.astype(np.int64)
    assert_same(every_way(gpureduce.vecdot, x, y), wide @ y)
    assert_same(every_way(gpureduce.squared_distance, x, y), ((wide - y) ** 2).sum(1))
    assert_same(gpureduce.vecdot(x > 220, y), (x > 220) @ y.astype(np.int64))
    np.testing.assert_allclose(gpureduce.cosine(x, y), reference("cosine", x, y)[0], 1e-15)


@pytest.mark.parametrize("name", NAMES)
def test_masks_nans_and_scaling(gpureduce, name):
    operator, x, y = getattr(gpureduce, name), values(1300), values(4, 1300, seed=1)
    where = values(4, 1300, seed=2) > 0
    masked = every_way(operator, x, y, where=where)
    assert_within_the_bound(masked, name, x, y, where=where)
    holed = np.where(where, y, np.float32("nan"))
    assert np.isnan(operator(x, holed)).all()
    assert_same(every_way(operator, x, holed, nan="omit"), masked)
    assert_same(every_way(operator, x, holed, nan="zero"), operator(x, np.nan_to_num(holed)))
    out = np.ones(4, np.float32)
    assert operator(x, y, out=out, alpha=2, beta=3) is out
    np.testing.assert_allclose(out, 2 * operator(x, y) + 3, 1e-6)


def test_every_kind_of_memory(gpureduce):
    x, y = values(6, 50), values(50, seed=1)
    expected = gpureduce.vecdot(x, y)
    shared = gpureduce.empty(50, np.float32)
    shared[:] = y
    published = gpureduce.publish("pairs", x)
    for first in gpureduce.resident(x.T).T, published:
        for second in y, shared, gpureduce.resident(y):
            assert_same(every_way(gpureduce.vecdot, first, second), expected)
            assert_same(every_way(gpureduce.vecdot, second, first), expected)
    out = gpureduce.resident_zeros(6, np.float32)
    assert_same(gpureduce.vecdot(x=y, y=published, out=out).numpy(), expected)
    assert gpureduce.cosine.explain(published, y).passes == 1
    gpureduce.unpublish("pairs")


@pytest.mark.parametrize("name", NAMES)
def test_partial_states_give_the_bits_of_one_piece(gpureduce, name):
    operator = getattr(gpureduce, name)
    for x_type, y_type, source in ("f2", "f4", "f4"), ("f4", "f8", "f8"), ("i1", "i1", "i1"):
        x, y = values(2, 7000).astype(x_type), (values(7000, seed=1) * 5).astype(y_type)

        # Which of the two spans more memory changes from piece to piece.
        spread = gpureduce.resident(np.repeat(y, 16))[::16]
        states = [
            operator(x[:, at : at + 2048], each[at : at + 2048], dtype=gpureduce.STATE)
            for at, each in zip(range(0, 7000, 2048), (y, spread, y, y), strict=True)
        ]
        assert_same(operator(np.stack(states), axis=0, state_source=source), operator(x, y))


@pytest.mark.plain_build
def test_more_than_the_quota(gpureduce):
    x = np.zeros((6, 1 << 22), np.float32)
    x[:, ::101] = values(6, 41528)
    y = x[1, ::-1].astype(np.float16)
    jobs = [(gpureduce.cosine, y, x, -1), (gpureduce.squared_distance, x, y, 0)]
    expected = [operator.submit(*arguments).result() for operator, *arguments in jobs]
    with Daemon(shared_bytes_per_user="80M") as small:
        gpureduce.connect(small.socket)
        with pytest.raises(gpureduce.LimitError):
            gpureduce.vecdot.submit(x, y)
        for (operator, *arguments), whole in zip(jobs, expected, strict=True):
            assert_same(operator(*arguments), whole)


def test_mistakes_are_named(gpureduce):
    x = values(2, 3)
    for arguments, keywords, message in [
        ((), {}, "vecdot needs y"),
        ((values(2),), {}, r"\(2, 3\) and y \(2\), which do not broadcast"),
        ((x, (0, 1)), {}, "exactly one axis"),
        ((x, None), {}, "exactly one axis"),
        ((x, 2), {}, "axis 2 is out of range"),
        ((x,), {"labels": [0, 0, 1]}, "labels"),
        ((x,), {"weights": x}, "weights"),
        ((x,), {"where": [True, False]}, "does not broadcast"),
        ((gpureduce.blocked(values(2, 8), (2, 3), "aB8b"),), {}, "blocked layout"),
    ]:
        with pytest.raises(gpureduce.InvalidError, match=message):
            gpureduce.vecdot(x, *arguments, **keywords)
