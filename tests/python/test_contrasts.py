"""kl and compare, and the types that only compare, stats and histogram read."""

import numpy as np
import pytest

from harness import Daemon
from python.support import assert_same, every_way, values

INF, NAN = np.inf, np.nan


def log_softmax(x, axis):
    x = np.asarray(x, np.longdouble)
    x = x - x.max(axis, keepdims=True)
    return x - np.log(np.exp(x).sum(axis, keepdims=True))


def divergence(x, y, axis=-1):
    p, q = log_softmax(x, axis), log_softmax(y, axis)
    return (np.exp(p) * (p - q)).sum(axis).astype(float)


def fields(record, *names):
    return tuple(record[name].item() for name in names)


# ---- kl ----


@pytest.mark.parametrize("spread", [0.1, 3, 30])
def test_kl_of_logits_and_their_bf16_copy(gpureduce, ml_dtypes, spread):
    x = (np.random.default_rng(0).standard_normal((4, 50257)) * spread - 70).astype("f4")
    y = x.astype(ml_dtypes.bfloat16)
    expected = divergence(x, y.astype("f4"))
    assert every_way(gpureduce.kl, x, y).dtype == np.float32
    np.testing.assert_allclose(gpureduce.kl(x, y, dtype="f8"), expected, rtol=4e-12, atol=4e-12)


def test_kl_takes_axes_temperatures_and_a_mask(gpureduce):
    x, y, mask = values(3, 40, 5), values(40, 1, seed=1), values(40, seed=2) > 0
    both = np.broadcast_arrays(x, y)
    for axis in 1, (1, 2):
        found = every_way(gpureduce.kl, x, y, axis, temperature=0.5)
        np.testing.assert_allclose(found, divergence(*(2 * each for each in both), axis), rtol=1e-6)
    rows, row = x[:, :, 0], y[:, 0]
    alone = [gpureduce.kl(rows[i], row, temperature=i + 1) for i in range(3)]
    assert_same(every_way(gpureduce.kl, rows, row, temperature=[1, 2, 3]), np.array(alone))
    found = every_way(gpureduce.kl, rows, row, where=mask)
    np.testing.assert_allclose(found, divergence(rows[:, mask], row[mask]), rtol=1e-6)


@pytest.mark.parametrize(
    ("x", "y", "expected"),
    [
        ([1, -INF, 3], [1, -INF, 3], 0),
        ([-INF, -INF], [-INF, -INF], 0),
        ([], [], 0),
        ([0, -INF], [0, 0], np.log(2)),
        ([0, -1e6], [0, -INF], INF),  # although the second probability underflows
        ([0, -3e38], [0, -1e9], 0),
        ([0, 0], [0, -1e9], 5e8 - np.log(2)),
        ([0, 1], [1e3, 1e3 + 1], 0),
        ([0, NAN], [0, 0], NAN),
        ([0, -INF], [0, NAN], NAN),
        ([0, 0], [0, INF], NAN),
    ],
)
def test_kl_at_the_edges(gpureduce, x, y, expected):
    for gap in 1, 32, 1024:  # in neighbouring chains, in one chain, and in two blocks
        spread = np.full((2, gap * len(x)), -INF, "f4")
        spread[:, ::gap] = x, y
        assert_same(every_way(gpureduce.kl, *spread), np.float32(expected))


# ---- compare ----


def test_compare_gives_numpys_figures(gpureduce):
    y = values(50, 70).astype("f8")
    x = y.astype("f2")
    found, size = every_way(gpureduce.compare, x, y, rtol=3e-4, atol=1e-6), abs(x - y)
    differ = ~np.isclose(x.astype("f8"), y, rtol=3e-4, atol=1e-6)
    assert found.dtype == gpureduce.COMPARISON and 0 < differ.sum() < y.size
    expected = y.size, differ.sum(), differ.argmax(), 0, size.max(), size.argmax()
    assert found.item()[:7] == (*expected, (size / abs(y)).max())
    norms = [np.linalg.norm(each) for each in (size, x.astype("f8"), y)]
    expected = norms[0] / y.size**0.5, norms[0] / norms[2], (x * y).sum() / norms[1] / norms[2]
    assert found.item()[8:] == pytest.approx(expected, rel=1e-13)
    assert 0.49 < found["max_ulp"] <= 0.5
    assert_same(gpureduce.compare(x, y, axis=0)["argmax_abs"], size.argmax(0))


def test_what_is_not_finite_matches_only_itself(gpureduce):
    x, y = [NAN, INF, 0.0, INF, NAN, 1, 5], [NAN, INF, -0.0, -INF, 1, INF, 4]
    found = every_way(gpureduce.compare, x, y, rtol=1e300)
    assert found.item() == (7, 3, 3, 3, 1, 6, 0.25, 2**50, 0.5**0.5, 0.25, 1)
    assert gpureduce.compare([NAN], [NAN]).item() == (1, 0, -1, 0, 0, -1, 0, 0, 0, 0, 0)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_ulps_count_the_numbers_between(gpureduce, dtype):
    tiniest, most = np.finfo(dtype).smallest_subnormal, np.finfo(dtype).max
    x = np.array([2, tiniest, 0, most], dtype)
    y = np.array([np.nextafter(x[0], x[2]), -tiniest, -0.0, np.nextafter(most, x[2])], dtype)
    assert gpureduce.compare(x, y, axis=())["max_ulp"].tolist() == [1, 2, 0, 1]


def test_integers_compare_exactly(gpureduce):
    x, y = np.uint64([2**63 - 1, 2**53 + 1, 2**64 - 1]), np.int64([2**63 - 2, 2**53 + 1, -1])
    found = every_way(gpureduce.compare, x, y, axis=())
    assert found["mismatches"].tolist() == [1, 0, 1]
    assert found["max_abs"].tolist() == found["max_ulp"].tolist() == [1, 0, 2**64]


@pytest.mark.parametrize("scale", [2.0**-1000, 2.0**1000])
def test_no_square_overflows_or_vanishes(gpureduce, scale):
    x, y = values(3000).astype("f8"), values(3000, seed=1).astype("f8")
    usual, scaled = gpureduce.compare(x, y), gpureduce.compare(x * scale, y * scale)
    assert scaled["rms"] == usual["rms"] * scale
    assert fields(scaled, "relative_l2", "cosine") == fields(usual, "relative_l2", "cosine")


def test_partial_states_give_the_bits_of_one_piece(gpureduce):
    x, y, options = values(7000), values(7000).astype("f2"), {"atol": 1e-3}
    states = [
        gpureduce.compare(
            x[at : at + 2048],
            y[at : at + 2048],
            dtype=gpureduce.COMPARISON_STATE,
            index_offset=at,
            **options,
        )
        for at in range(0, 7000, 2048)
    ]
    merged = gpureduce.compare(np.stack(states), state_source=x.dtype, **options)
    assert_same(merged, gpureduce.compare(x, y, **options))


@pytest.mark.plain_build
def test_windows_give_the_bits_of_one_piece(gpureduce):
    """Each pair of inputs is larger than the quota."""
    x = np.resize(values(100_003), (130, 333, 300))
    y = (x * 1.001).astype("f8")
    turned = np.asfortranarray(y)
    jobs = [(x, y, None), (x, turned, None), (turned, x, None), (x[:, 1:, 1:], y[:, 1:, 1:], None)]
    jobs += [(x, y, (0, 2)), (y[:, :, 1:], x[0, :, :1], (0, 1)), (x[0], y, None)]
    with Daemon(shared_bytes_per_user="80M") as small:
        gpureduce.connect(small.socket)
        for operator in gpureduce.compare, gpureduce.kl:
            for arguments in jobs if operator is gpureduce.compare else [(x, turned, 1)]:
                assert_same(operator(*arguments), operator(*arguments, device="local"))


# ---- Types ----


@pytest.mark.parametrize(
    "name", ["float8_e4m3fnuz", "float8_e5m2fnuz", "float8_e8m0fnu", "float4_e2m1fn"]
)
def test_each_value_of_a_limited_type(gpureduce, ml_dtypes, name):
    x = np.arange(16 if "float4" in name else 256, dtype="u1").view(getattr(ml_dtypes, name))
    wide = x.astype("f8")
    np.testing.assert_array_equal(every_way(gpureduce.stats, x, axis=())["max"], wide)
    assert every_way(gpureduce.compare, x, wide)["mismatches"] == 0
    assert gpureduce.compare(x[1:8], x[2:9] if "float4" not in name else x[:7])["max_ulp"] == 1
    assert_same(gpureduce.histogram(x)[0], np.histogram(wide[np.isfinite(wide)])[0])
    with pytest.raises(gpureduce.UnsupportedError, match="only for the data of stats"):
        gpureduce.sum(x)


def test_uint64(gpureduce):
    x = np.uint64([0, 2**64 - 1, 2**63])
    assert fields(every_way(gpureduce.stats, x), "max", "argmax", "zeros") == (2**64, 1, 1)
    for refused in lambda: gpureduce.max(x), lambda: gpureduce.vecdot([1, 2, 3], x):
        with pytest.raises(gpureduce.UnsupportedError, match="has the type u64"):
            refused()
    with pytest.raises(gpureduce.UnsupportedError, match="the output has the type u64"):
        gpureduce.sum([1], dtype=np.uint64)
