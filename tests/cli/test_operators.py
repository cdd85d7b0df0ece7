"""Every operator and option reaches the daemon as it was spelled, and gives NumPy's answer."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from cli.support import DTYPES, narrow, widen
from harness import ROOT

nan, inf = np.nan, np.inf
X = np.random.default_rng(1).uniform(0.5, 1.5, (3, 4, 5)).astype("f4")
X[0, 1, 2], X[2, 3, 1] = 0, -1.75


def logsumexp(x, **how):
    return np.log(np.exp(x).sum(**how))


def log_softmax(x, axis):
    return x - logsumexp(x, axis=axis, keepdims=True)


REDUCTIONS = {
    "sum": np.sum,
    "mean": np.mean,
    "prod": np.prod,
    "prod-nonzero": lambda x, **how: np.where(x == 0, 1, x).prod(**how),
    "min": np.min,
    "max": np.max,
    "absmax": lambda x, **how: abs(x).max(**how),
    "argmin": np.argmin,
    "argmax": np.argmax,
    "any": np.any,
    "all": np.all,
    "count-nonzero": np.count_nonzero,
    "norm": lambda x, **how: np.sqrt((x * x).sum(**how)),
    "var": np.var,
    "std": np.std,
    "logsumexp": logsumexp,
    "log-sum": lambda x, **how: np.log(x.sum(**how)),
}
FORWARD = {"softmax": lambda x, axis: np.exp(log_softmax(x, axis)), "log-softmax": log_softmax}
BACKWARD = {
    "softmax-backward": lambda y, dy, axis: y * (dy - (dy * y).sum(axis, keepdims=True)),
    "log-softmax-backward": lambda y, dy, axis: dy - np.exp(y) * dy.sum(axis, keepdims=True),
}
ROW_AXES = [((), -1), (("--axis", "0"), 0), (("--axis", "1,2"), (1, 2)), (("--axis", "all"), None)]


def assert_close(got, wanted):
    assert got.shape == np.shape(wanted)
    assert_allclose(widen(got), wanted, rtol=1e-5, atol=1e-5)


def test_tests_and_help_cover_the_operators_of_the_header(cli):
    header = (ROOT / "lib/include/gpureduce/types.h").read_text()
    body = re.search(r"enum gred_op \{(.*?)\}", header, re.DOTALL)[1]
    names = {name.lower().replace("_", "-") for name in re.findall(r"GRED_(\w+) = [1-9]", body)}
    elsewhere = {"stats", "topk", "logprob", "entropy", "quantile", "median", "histogram"}
    elsewhere |= {"vecdot", "squared-distance", "cosine", "search", "kl", "compare"}
    assert names == {*REDUCTIONS, *FORWARD, *BACKWARD, *elsewhere}
    assert names <= set(cli("--help").stdout.split())


@pytest.mark.parametrize("op", REDUCTIONS)
def test_reduction(cli, op):
    reference = REDUCTIONS[op]
    assert_close(cli.array(op, X), reference(widen(X)))
    got = cli.array(op, X, "--axis", "-2", "--keepdims")
    assert_close(got, reference(widen(X), axis=-2, keepdims=True))
    assert got.dtype == reference(X, axis=1).dtype


@pytest.mark.parametrize("op", FORWARD)
def test_softmax_family(cli, op):
    for flags, axis in ROW_AXES:
        assert_close(cli.array(op, X, *flags), FORWARD[op](widen(X), axis))
    assert_close(cli.array(op, X, "--temperature", 0.25), FORWARD[op](widen(X) * 4, -1))


@pytest.mark.parametrize("op", BACKWARD)
def test_backward(cli, op):
    dy = np.asfortranarray(X[::-1] - 1)
    for flags, axis in ROW_AXES:
        y = FORWARD[op.removesuffix("-backward")](X, axis)
        assert_close(cli.array(op, y, dy, *flags), BACKWARD[op](widen(y), widen(dy), axis))


@pytest.mark.parametrize(
    ("text", "axis"), [("0,2", (0, 2)), ("-1,0", (0, 2)), ("all", None), ("none", ()), ("", ())]
)
def test_axes(cli, text, axis):
    assert_close(cli.array("sum", X, "--axis", text), widen(X).sum(axis))


@pytest.mark.parametrize("name", DTYPES)
def test_each_type_in_and_out(cli, name):
    x = narrow([[1, 0, 7], [100, 0, 3]], name)
    wanted = widen(x).max(0)
    for got in (
        cli.array("max", x, "--axis", 0),
        cli.array("sum", wanted, "--axis", "none", "--out-dtype", name),
    ):
        assert got.dtype == DTYPES[name]
        assert_array_equal(widen(got), wanted)


NORM = np.float32([3, -4])


@pytest.mark.parametrize(
    ("command", "x", "wanted"),
    [
        ("sum --alpha -0.5", [1, 2], -1.5),
        ("sum --nan propagate", [1, nan, 2], nan),
        ("mean --nan omit", [1, nan, 2], 1.5),
        ("mean --nan zero", [1, nan, 2], 1),
        ("argmax --tie first", [0, 5, 5], 1),
        ("argmax --tie last", [0, 5, 5], 2),
        ("argmin --nan-index first", [0, nan, nan], 1),
        ("argmin --nan-index last", [0, nan, nan], 2),
        ("sum --accumulate f32", [2**24, 1, -(2**24)], 0),
        ("sum --accumulate f64", [2**24, 1, -(2**24)], 1),
        ("sum --out-dtype i32 --round nearest", [1.5, 0.25], 2),
        ("sum --out-dtype i32 --round trunc", [1.5, 0.25], 1),
        ("softmax --masked nan", [-inf, -inf], [nan, nan]),
        ("softmax --masked zero", [-inf, -inf], [0, 0]),
        ("norm --p 1", NORM, 7),
        ("norm --p 3", NORM, 91 ** (1 / 3)),
        ("norm --p inf", NORM, 4),
        ("norm --no-root", NORM, 25),
        ("norm --eps 144 --eps-mode add", NORM, 13),
        ("norm --eps 144 --eps-mode max", NORM, 12),
        ("var --correction 1", [10000, 10001, 10002], 1),
        ("sum --device cpu", [1, 2], 3),
        ("sum --device=auto", [1, 2], 3),
    ],
)
def test_option(cli, command, x, wanted):
    assert_close(cli.array(*command.split(), np.float32(x)), wanted)


@pytest.mark.parametrize("order", "CF")
def test_beta_blends_with_the_old_output(cli, order):
    old = np.arange(15.0).reshape(3, 5).copy(order)
    command = ("sum", X, "--axis", 1, "--alpha", 2, "--beta", -0.5, "--old-output", old)
    wanted = 2 * widen(X).sum(1) - old / 2
    assert cli.array(*command).dtype == old.dtype
    assert_close(cli.load("out.npy"), wanted)
    assert_close(np.array(cli.values(*command)), wanted)


def test_a_file_can_accumulate_in_place(cli):
    np.save(cli.folder / "out.npy", np.float32(10))
    for wanted in (13, 16):
        assert (
            cli.array("sum", np.float32([1, 2]), "--beta", 1, "--old-output", "out.npy") == wanted
        )


@pytest.mark.parametrize("op", ["min", "max", "absmax"])
def test_values_with_indices(cli, op):
    values = REDUCTIONS[op](X, axis=1)
    indices = {"min": -X, "max": X, "absmax": abs(X)}[op].argmax(1)

    printed = cli.json(op, X, "--axis", 1, "--indices")
    assert_array_equal(np.float32(printed["values"]), values)
    assert printed["indices"] == indices.tolist()

    for flags, dtype in (((), "i8"), (("--index-dtype", "i32"), "i4")):
        got = cli.array(op, X, "--axis", 1, "--indices-output", "where.npy", *flags)
        assert_array_equal(got, values)
        assert_array_equal(cli.load("where.npy"), indices.astype(dtype), strict=True)


@pytest.mark.parametrize("flag", ["--index-dtype", "--out-dtype"])
def test_argmax_as_i32(cli, flag):
    got = cli.array("argmax", X, "--axis", 0, flag, "i32")
    assert_array_equal(got, X.argmax(0).astype("i4"), strict=True)


def test_scalars_and_empty_tensors(cli):
    empty = np.zeros((0, 3), "f4")
    assert_close(cli.array("logsumexp", np.float32(2.5)), 2.5)
    assert_close(cli.array("mean", empty, "--axis", 0), [nan] * 3)
    assert cli.array("argmax", empty, "--axis", 1).shape == (0,)
    assert cli.array("softmax", empty).shape == (0, 3)


def test_options_may_stand_anywhere(cli):
    np.save(cli.folder / "-x.npy", np.float32([[1, 2]]))
    assert cli("--axis", "-1", "sum", "--", "-x.npy").stdout == "3\n"
