"""The CPU's ways round the general folds, on the data that could trip each, with every variant."""

import numpy as np
import pytest

from harness import Daemon
from python.support import assert_same, cmake_setting

VARIANTS = (cmake_setting("GRED_CPU_VARIANTS") or "avx512;avx2;baseline").split(";")
INTEGERS = "?", "i1", "u1", "i2", "u2", "i4", "u4", "i8"
FLOATS = "f2", "f4", "f8"


@pytest.fixture(scope="module", params=VARIANTS)
def daemon(request):
    flag = {"avx512": "avx512vl", "avx2": "avx2"}.get(request.param, "")
    with open("/proc/cpuinfo") as processor:
        if flag not in processor.read():
            pytest.skip(f"this processor cannot run {request.param}")
    with Daemon(cpu_variant=request.param, threads=2) as daemon:
        yield daemon


def layouts(random, count):
    """Each is the shape of a matrix, the gap after its lines, and an axis."""
    for _ in range(count):
        size = int(2 ** random.uniform(6, 20.5))
        short = int(2 ** random.uniform(0, np.log2(size) / 2 + 0.5))
        shape = (short, size // short)[:: random.choice([1, -1])]
        yield shape, random.choice([0, 0, 0, 3]), int(random.integers(2))


def planted(random, shape, gap, axis, dtype, usual, rare):
    """Most rows have a few rare values, often at their very ends."""
    x = np.full((shape[0], shape[1] + gap), rare[0], dtype)[:, : shape[1]]
    x[:] = np.resize(random.choice(np.array(usual, dtype), 1009), shape)
    lines = x if axis else x.T
    rows, length = lines.shape
    for _ in range(2):
        places = random.integers(-length // 4 - 1, length + length // 4 + 1, rows).clip(
            0, length - 1
        )
        chosen = np.flatnonzero(random.random(rows) < 0.6)
        lines[chosen, places[chosen]] = random.choice(np.array(rare, dtype), len(chosen))
    return x


@pytest.mark.parametrize("dtype", INTEGERS)
def test_extrema_of_integers(gpureduce, dtype):
    random = np.random.default_rng(1)
    for layout in layouts(random, 25):
        if dtype == "?":
            x = planted(random, *layout, "u1", *random.permutation([[0, 0], [1, 7]])).view("?")
        else:
            low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
            x = planted(random, *layout, dtype, [4, 5, 6], [low, low + 1, 7, high - 1, high])
        plain = x.view("u1") != 0 if dtype == "?" else x
        for name in "min", "max", "argmin", "argmax":
            assert_same(getattr(gpureduce, name)(x, layout[2]), getattr(plain, name)(layout[2]))


@pytest.mark.parametrize("dtype", FLOATS)
def test_extrema_of_floats_are_those_that_come_with_indices(gpureduce, dtype):
    random = np.random.default_rng(2)
    usuals = [-1, -2], [1, 2], [np.nan], [-1, 1]
    rares = [0.0], [-0.0], [0.0, -0.0], [np.nan, -np.nan, np.inf], [-3, 3, -np.inf]
    for number, layout in enumerate(layouts(random, 40)):
        x = planted(random, *layout, dtype, usuals[number % 4], rares[number % 5])
        options = {
            "nan": random.choice(["propagate", "omit"]),
            "tie": random.choice(["first", "last"]),
        }
        for operator in gpureduce.min, gpureduce.max, gpureduce.absmax:
            expected = operator(x, layout[2], indices=True, **options)[0]
            assert_same(operator(x, layout[2], **options), expected)


@pytest.mark.parametrize("dtype", INTEGERS + FLOATS)
def test_any_and_all(gpureduce, dtype):
    random = np.random.default_rng(3)
    if dtype in FLOATS:
        zeros, others = [0.0, -0.0], [np.finfo(dtype).smallest_subnormal, -1, np.nan]
    else:
        zeros, others = [0], [1] if dtype == "?" else [1, np.iinfo(dtype).min or 128]
    for layout in layouts(random, 12):
        for name, usual, rare in ("any", zeros, others), ("all", others, zeros):
            x = planted(random, *layout, dtype, usual, rare)
            assert_same(getattr(gpureduce, name)(x, layout[2]), getattr(x, name)(layout[2]))


@pytest.mark.parametrize("dtype", ["u1", "i8", *FLOATS])
def test_topk_of_many_rows_is_that_of_the_heaps(gpureduce, dtype):
    """A mask sends the job to the heaps."""
    random = np.random.default_rng(4)
    for shape, gap, axis in layouts(random, 20):
        shape = tuple(min(extent, 700) for extent in shape)
        if dtype in FLOATS:
            rare = [np.nan, np.inf, -np.inf, 0.0, -0.0]
        else:
            rare = [np.iinfo(dtype).min, np.iinfo(dtype).max]
        x = planted(random, shape, gap, axis, dtype, [0, 1, 2, 3, 4, 5, 6], rare)
        choices = {"largest": [True, False], "nan": ["propagate", "omit", "zero"]}
        choices |= {
            "tie": ["first", "last"],
            "nan_index": ["first", "last"],
            "index_offset": [0, 9],
        }
        options = {name: each[random.integers(len(each))] for name, each in choices.items()}
        k = min(shape[axis], random.choice([1, 3, 16, 256]))
        expected = gpureduce.topk(x, k, axis, where=True, **options)
        for pair in zip(gpureduce.topk(x, k, axis, **options), expected, strict=True):
            assert_same(*pair)


def test_products_and_norms_do_not_depend_on_the_range(gpureduce):
    """Powers of two change no rounding, but take the values out of the quick range."""
    random = np.random.default_rng(5)
    for shape, _, axis in layouts(random, 20):
        shape = tuple(min(2 * extent, 2000) for extent in shape)
        x = random.choice([-1, 1], shape) * 2 ** random.uniform(-1, 1, shape)
        for dtype, most in ("f4", 120), ("f8", 1000), ("f8", 260):
            factors = x.astype(dtype)
            half = random.integers(-most, most, shape[axis] // 2)
            exponents = np.expand_dims(np.r_[np.sort(half), -half], 1 - axis)
            assert_same(
                gpureduce.prod(np.ldexp(factors, exponents), axis, dtype="f8"),
                gpureduce.prod(factors, axis, dtype="f8"),
            )
        x[random.random(shape) < 0.3] = 0
        for exponent in -900, -520, -200, 199, 600:
            scaled = gpureduce.norm(np.ldexp(x, exponent), axis)
            assert_same(scaled, np.ldexp(gpureduce.norm(x, axis), exponent))


def test_variances_do_not_depend_on_the_range(gpureduce):
    """The quick range ends at 2^150 either way, so some of these lie on both sides of it."""
    random = np.random.default_rng(6)
    for shape, gap, axis in layouts(random, 20):
        usual = [*random.standard_normal(30) * 2.0 ** random.integers(-20, 20), 0, -0.0]
        x = planted(random, shape, gap, axis, "f4", usual + [np.nan] * random.integers(9), [np.nan])
        options = {"nan": str(random.choice(["omit", "propagate"])), "dtype": "f8"}
        options["where"] = random.random(shape) < 0.8 if random.integers(2) else None
        expected = gpureduce.std(x, axis, **options)
        for exponent in -800, -150, 0, 150, 800:
            scaled = gpureduce.std(np.ldexp(x.astype("f8"), exponent), axis, **options)
            assert_same(scaled, np.ldexp(expected, exponent))
