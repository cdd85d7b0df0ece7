"""gpureduce.numpy against NumPy and SciPy. test_numpys_own.py runs their tests on it."""

import inspect
import pickle
import warnings

import dask.array as da
import gpureduce
import gpureduce.numpy as ours
import ml_dtypes
import numpy as np
import pandas as pd
import pytest
import scipy.special
import xarray as xr

from ecosystem.support import assert_computes
from python.support import assert_same, values

SPECIAL = "softmax", "log_softmax", "logsumexp"
TYPES = ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8", ">f4"]


def theirs(name):
    return getattr(scipy.special if name in SPECIAL else np, name)


def outcome(function, *arguments, **keywords):
    """The result or the class of the exception, and the warnings that are not about arithmetic."""
    with warnings.catch_warnings(record=True) as caught, np.errstate(all="ignore"):
        warnings.simplefilter("always")
        try:
            result = function(*arguments, **keywords)
        except (TypeError, ValueError, ZeroDivisionError) as error:
            return type(error), set()
    return result, {str(each.message).rstrip(".") for each in caught}


def assert_close(got, expected, source=float):
    """Some of NumPy's arithmetic is in the type of the source, even for a wider result."""
    assert type(got) is type(expected)
    if isinstance(expected, tuple):
        for pair in zip(got, expected, strict=True):
            assert_close(*pair, source)
    elif isinstance(expected, type) or expected is np.ma.masked:
        assert got is expected
    else:
        assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
        assert_same(np.ma.getmaskarray(got), np.ma.getmaskarray(expected))
        got, expected = (np.ma.filled(each, 0) for each in (got, expected))
        if got.dtype.kind != "f":
            return assert_same(got, expected)
        slack = max(np.finfo(each).eps for each in (got.dtype, np.result_type(source, 1.0))) * 30
        np.testing.assert_allclose(got, expected, slack, slack * 10)


def random_call(rng, name, dtype):
    shape = tuple(rng.integers(1, 5, rng.integers(name.endswith(("ile", "median")), 4)))
    x = np.asarray(rng.integers(-3, 4, shape) / 2).astype(int if dtype[0] == "u" else dtype)
    x = x.astype(dtype)
    if "f" in dtype and rng.integers(2):
        x[rng.random(shape) < 0.4] = np.nan

    parameters = inspect.signature(getattr(ours, name)).parameters
    several = tuple(rng.permutation(len(shape))[: rng.integers(1, 4)].tolist())
    axis = [None, several, *range(-len(shape), len(shape))][rng.integers(2 + 2 * len(shape))]
    choices = {
        "axis": None if "arg" in name and isinstance(axis, tuple) else axis,
        "keepdims": True,
        "ddof": int(rng.integers(3)),
        "where": rng.random(shape[rng.integers(2) :]) < 0.6,
        "initial": 1,
        "dtype": "f8",
        "method": str(rng.choice(["lower", "higher", "nearest", "midpoint"])),
        "returned": True,
        "return_sign": True,
    }
    keywords = {k: v for k, v in choices.items() if k in parameters and rng.integers(2)}
    if "where" in keywords and "initial" in parameters:
        keywords["initial"] = 1
    if name == "average" and rng.integers(4):
        along = [shape[each] for each in np.atleast_1d(keywords.get("axis") or ()).astype(int)]
        keywords["weights"] = rng.integers(4, size=along or shape).astype(rng.choice(["f4", "i2"]))
    if name == "logsumexp" and rng.integers(2):
        keywords["b"] = rng.integers(-1, 3, shape[rng.integers(2) :]).astype("f4")
    if "q" in parameters:
        # Over several axes, NumPy's nanquantile misplaces those of a matrix of q.
        q = [0.5, [0.25, 1], np.full((2, 1), 0.75)][rng.integers(2 if "nan" in name else 3)]
        keywords["q"] = q if "quantile" in name else np.multiply(q, 100).tolist()
    return x, keywords


def plainly(x, scales=None):
    """NumPy can keep a byte order, and SciPy does not always let a scale of 0 hide a NaN."""
    x = x.astype(x.dtype.newbyteorder("="))
    return x if scales is None else np.where(np.equal(scales, 0), x.dtype.type(0), x)


def is_comparable(name, x):
    """Their integers wrap round in the differences that these take."""
    return x.dtype.kind == "f" or not (
        "softmax" in name or (name.endswith("ile") and x.dtype.kind in "ub")
    )


@pytest.mark.parametrize("name", ours.__all__)
def test_results_types_and_warnings(name, on_the_kernels):
    rng = np.random.default_rng(list(name.encode()))
    for dtype in TYPES * 12:
        x, keywords = random_call(rng, name, dtype)
        if is_comparable(name, x):
            got = outcome(getattr(ours, name), x, **keywords)
            expected = outcome(theirs(name), plainly(x, keywords.get("b")), **keywords)
            print(repr(x), keywords, got, expected)
            if name.endswith("ile") and expected[1]:  # a first row of NaN changes NumPy's type
                usual = theirs(name)(np.ones(x.shape, x.dtype.name), **keywords).dtype
                expected = expected[0].astype(usual), expected[1]
            assert_close(got[0], expected[0], x.dtype)
            assert got[1] == expected[1]


@pytest.mark.parametrize("name", ours.__all__)
def test_dask_arrays_stay_lazy_and_give_the_same_bits(name, on_the_kernels):
    rng = np.random.default_rng(list(name.encode()))
    for dtype in "u8", "i1", "f4", ">f4", "f8", "f8":
        x, keywords = random_call(rng, name, dtype)
        expected = outcome(getattr(ours, name), x, **keywords)[0]
        if not isinstance(expected, type):
            lazy = getattr(ours, name)(da.from_array(x, int(rng.integers(1, 4))), **keywords)
            assert isinstance(lazy[0] if isinstance(lazy, tuple) else lazy, da.Array)
            with np.errstate(all="ignore"):
                assert_computes(lazy, expected)


@pytest.mark.parametrize("name", ours.__all__)
def test_signatures(name):
    def described(function):
        return [(p.name, p.kind) for p in inspect.signature(function).parameters.values()]

    assert described(getattr(ours, name)) == described(theirs(name))
    assert pickle.loads(pickle.dumps(getattr(ours, name))) is getattr(ours, name)
    with pytest.raises(TypeError, match=rf"^{name}\(\) got an unexpected"):
        getattr(ours, name)([1], dim=0)


def test_the_bits_are_those_of_the_operators(on_the_kernels):
    x = values(300, 500)
    x[7, 7] = np.nan
    assert_same(ours.sum(x, 0), gpureduce.sum(x, 0))
    assert_same(ours.nanstd(x, 1, ddof=1), gpureduce.std(x, 1, nan="omit", correction=1))
    assert_same(ours.softmax(x[8:]), gpureduce.softmax(x[8:], None))


MASKED = [
    "sum",
    "prod",
    "mean",
    "var",
    "std",
    "min",
    "max",
    "ptp",
    "argmin",
    "argmax",
    "any",
    "all",
    "median",
    "average",
]


@pytest.mark.parametrize("name", MASKED)
@pytest.mark.parametrize("dtype", ["f4", "f8", "i4", "u8"])
def test_masked_arrays(name, dtype, on_the_kernels):
    mask = np.array([[0, 1, 0, 0], [1, 1, 1, 1], [0, 1, 1, 0]], bool)
    x = np.ma.masked_array(np.arange(12, 0, -1).reshape(3, 4).astype(dtype), mask)
    x.data[mask] = np.nan if "f" in dtype else 99
    for axis in None, 0, 1:
        got = getattr(ours, name)(x, axis)
        assert_close(got, getattr(np.ma, name)(x, axis), x.dtype)
        lazy = getattr(ours, name)(da.from_array(x, 2, asarray=False), axis)
        computed = lazy.compute()
        assert np.ma.allequal(computed, got) and lazy.dtype == got.dtype
        assert_same(np.ma.getmaskarray(computed), np.ma.getmaskarray(got))
    assert "arg" in name or getattr(ours, name)(x[1]) is np.ma.masked


def test_masks_that_numpy_would_ignore(on_the_kernels):
    x = np.ma.masked_equal([[1.0, 9, 3, np.nan], [9, 9, 9, 4]], 9)
    assert ours.nanquantile(x, 0.5, 1).tolist() == [2, 4]
    assert ours.nanvar(x, 1, ddof=1).tolist() == [2, None]
    assert ours.count_nonzero(x, 1).tolist() == [3, 1]
    assert ours.softmax(x[1]).tolist() == [None, None, None, 1]
    assert ours.average([1, 2, 6], weights=np.ma.masked_equal([1, 9, 3], 9)) == 4.75


def test_a_masked_array_without_a_mask(on_the_kernels):
    x = np.ma.array(np.float32([[1, 2, 4]]))
    for name in "mean", "var", "sum", "argmax":
        assert_close(getattr(ours, name)(x, 1), theirs(name)(x, 1))
    assert ours.average([1, 4], np.array([0]), np.ma.array([2, 1])) == 2


def test_uint64_is_exact(on_the_kernels):
    x = np.array([2**64 - 1, 2**63 + 1, 3, 2**64 - 2, 2**63], np.uint64)
    for name in "sum", "prod", "min", "max", "argmin", "argmax", "ptp", "mean", "count_nonzero":
        assert_close(getattr(ours, name)(x), theirs(name)(x))
    assert_same(ours.quantile(x, 0.75, method="lower"), x[3])
    assert_same(ours.quantile(x, 1), x[0])
    assert ours.median(x) == 2.0**63


def test_dtype_converts_the_input(on_the_kernels):
    cancelling = np.float32([1e8, 1, -1e8, 0])
    assert ours.sum(cancelling) == 0
    assert_same(ours.sum(cancelling, dtype=float), np.float64(1))
    assert_same(ours.mean(cancelling, dtype=float), np.float64(0.25))
    assert ours.sum(cancelling, out=np.zeros(())) == 1
    for x, dtype in [
        (np.int8([100, 100, 100]), np.int8),
        (np.int64([2**62] * 4), float),
        (np.int32([2**30] * 4), np.float32),
        ([0.6, 1.7], int),
        ([-1, 1], bool),
        (np.float16([60000, 60000]), np.float32),
        ([1 + 2.0**-30, -1], np.float32),
    ]:
        assert_same(ours.sum(x, dtype=dtype), np.sum(x, dtype=dtype))
        assert_same(ours.prod(x, dtype=dtype), np.prod(x, dtype=dtype))


@pytest.mark.parametrize("dtype", ["bfloat16", "float8_e4m3fn", "float8_e5m2fnuz"])
def test_the_floats_of_ml_dtypes(dtype, on_the_kernels):
    x = np.array([1, 2, np.nan, 3]).astype(getattr(ml_dtypes, dtype))
    for name, expected in {"nansum": 6, "nanmean": 2, "nanmax": 3, "nanmedian": 2}.items():
        assert_same(getattr(ours, name)(x), x.dtype.type(expected))
    assert ours.nanstd(x, ddof=1) == 1 and ours.nanargmax(x) == 3


def test_more_quantiles_than_one_job_finds(on_the_kernels):
    x = values(3, 500, dtype=float)
    assert_same(ours.percentile(x, np.arange(101), 1), np.percentile(x, np.arange(101), 1))


def test_a_known_mean(on_the_kernels):
    x = np.array([[1, 2, np.nan], [4, 6, 9]])
    for name in "var", "nanstd":
        keywords = {"axis": 1, "mean": np.array([[1.0], [7]]), "correction": 1}
        assert_close(getattr(ours, name)(x, **keywords), theirs(name)(x, **keywords))
    assert ours.var(np.uint8([1, 2, 3]), mean=np.uint8(2)) == 2 / 3
    assert np.isnan(outcome(ours.nanvar, [1.0, 2], mean=np.nan)[0])


def test_infinities_in_logsumexp(on_the_kernels):
    inf = np.inf
    for a in [1, inf], [inf, inf], [-inf, -inf], [np.nan, 1], [1, 1], [1e308, 0]:
        for b in None, [1, -1], [0, 1], [0, 0], 2:
            for sign in False, True:
                plain = plainly(np.array(a, float), b)
                expected = outcome(theirs("logsumexp"), plain, b=b, return_sign=sign)[0]
                assert_close(ours.logsumexp(a, b=b, return_sign=sign), expected)


def test_out(on_the_kernels):
    x, out = values(3, 4), np.zeros((3, 1), np.float32)
    assert ours.nanmax(x, 1, out, True) is out
    assert_same(out, x.max(1, keepdims=True))
    with pytest.raises(gpureduce.UnsupportedError, match="Dask array"):
        ours.sum(da.from_array(x), out=np.zeros(()))


@pytest.mark.parametrize(
    "name, x, dtype",
    [
        ("sum", np.float16([60000] * 4), "f4"),
        ("prod", [100_000] * 5, "f4"),
        ("sum", [2**62] * 4, "f4"),
        ("mean", np.float16([1, 1, 1.001]), "f4"),
        ("ptp", np.int8([-100, 100]), int),
        ("max", np.ma.masked_all((1, 2)), float),
    ],
)
def test_an_out_of_another_type(name, x, dtype):
    axis, shape = (1, (1,)) if np.ndim(x) == 2 else (None, ())
    functions = getattr(ours, name), theirs(name)
    assert_close(*(each(x, axis, out=np.zeros(shape, dtype)) for each in functions))


def test_initial_is_checked(on_the_kernels):
    with pytest.raises(OverflowError):
        ours.min([1, 2], initial=np.float64("inf"))
    with pytest.raises(OverflowError):
        ours.max(np.int8([1]), initial=np.int64(300))
    with pytest.raises(ValueError):
        ours.sum([[1.0, 2]], 0, initial=[1, 2])


def test_a_warning_names_the_callers_line_and_the_first_nan_need_not_be_its_cause():
    with pytest.warns(RuntimeWarning, match="Mean of empty slice") as caught:
        ours.nanmean([[np.inf, -np.inf], [np.nan, np.nan]], 1)
    assert [each.filename for each in caught] == [__file__]
    assert outcome(ours.nanmean, [[np.inf, -np.inf], [1, np.nan]], 1)[1] == set()


def test_a_lazy_quantile_takes_no_weights():
    with pytest.raises(gpureduce.UnsupportedError, match="no weights"):
        ours.nanquantile(da.ones(2), 0.5, 0, weights=[9, 1], method="inverted_cdf")


def test_a_lazy_row_of_nans_has_no_argmax():
    lazy = ours.nanargmax(da.from_array(np.array([[1, 2], [np.nan, np.nan]]), 1), 1)
    with pytest.raises(ValueError, match="All-NaN"):
        lazy.compute()


@pytest.mark.parametrize(
    "name, arguments",
    [
        ("sum", [[1j, 2]]),
        ("max", [np.array(["2026-01-02", "2026-01-01"], "M8[D]")]),
        ("mean", [pd.Series([1, np.nan, 3])]),
        ("sum", [np.ones((1,) * 9)]),
        ("sum", [np.ones((0, 3)), 0]),
        ("max", [[]]),
        ("sum", [[1, 2], 1]),
        ("mean", [[1, 2], None, int]),
        ("quantile", [[1, 2, 9], 0.3, None, None, False, "hazen"]),
        ("sum", [[[1, 2]], 0, None, np.zeros(3)]),
        ("logsumexp", [[1j, 2]]),
        ("std", [[1, 5], None, int]),
    ],
)
def test_the_rest_is_handed_over(name, arguments, handovers):
    assert_close(outcome(getattr(ours, name), *arguments)[0], outcome(theirs(name), *arguments)[0])
    assert len(handovers) == 1


def test_so_are_chunks_of_unknown_sizes_and_the_log_says_why(caplog):
    x = da.arange(6, chunks=2)
    with caplog.at_level("DEBUG", "gpureduce"):
        assert ours.sum(x[x > 2]).compute() == 12
    assert caplog.messages == ["gpureduce.numpy.sum hands a call over: chunks of unknown sizes"]


def test_every_other_name_is_numpys():
    assert ours.linalg is np.linalg and ours.float32 is np.float32


def test_resident_tensors_are_not_read(connected, on_the_kernels):
    x = values(600, 600)
    x[5] = np.nan
    for name in "nanmean", "nanstd", "sum", "argmax", "nanmedian":
        got, expected = (
            outcome(getattr(ours, name), each, 1) for each in (gpureduce.resident(x), x)
        )
        assert_same(got[0], expected[0])
        assert got[1] == expected[1]


def test_resident_tensors_at_the_edges(connected, on_the_kernels):
    weights = gpureduce.resident([1.0, 0])
    assert ours.logsumexp([0, 1000.0], b=weights) == 0
    assert np.isnan(ours.average([1, np.nan], weights=weights))
    blocked = gpureduce.resident(np.full((1, 3, 2, 2), np.nan), layout="nChw8c")
    assert outcome(ours.nanmean, blocked)[1] == {"Mean of empty slice"}
    assert outcome(ours.nanpercentile, np.nan, [20, 50])[1] == {"All-NaN slice encountered"}


def test_xarray(on_the_kernels):
    x = values(400, 5, 6)
    x[::7, 2] = np.nan
    array = xr.DataArray(x, dims=["time", "lat", "lon"])
    eager = array.reduce(ours.nanstd, "time", ddof=1)
    xr.testing.assert_allclose(eager, array.std("time", ddof=1))
    lazy = array.chunk(time=37, lat=2).reduce(ours.nanstd, "time", ddof=1)
    assert_computes(lazy.data, eager.data)
    xr.testing.assert_allclose(
        array.rolling(time=3).reduce(ours.sum), array.rolling(time=3).sum(), atol=1e-5
    )
