"""That each function asks for the right job. The conformance suite checks the arithmetic."""

import inspect
import pickle
import pydoc
import re
import tomllib

import numpy as np
import pytest

from harness import ROOT
from python.support import assert_same, every_way, values


def logsumexp(x, axis, keepdims=False):
    return np.log(np.exp(x).sum(axis, keepdims=keepdims))


REDUCTIONS = {
    **{name: getattr(np, name) for name in ["sum", "mean", "prod", "min", "max", "var", "std"]},
    **{name: getattr(np, name) for name in ["any", "all", "count_nonzero"]},
    "prod_nonzero": lambda x, **how: np.where(x, x, 1).prod(**how),
    "absmax": lambda x, **how: abs(x).max(**how),
    "norm": lambda x, **how: np.sqrt((x * x).sum(**how)),
    "logsumexp": logsumexp,
    "log_sum": lambda x, **how: np.log(x.sum(**how)),
}
ROWS = {
    "softmax": lambda axis, x: np.exp(x - logsumexp(x, axis, True)),
    "log_softmax": lambda axis, x: x - logsumexp(x, axis, True),
    "softmax_backward": lambda axis, y, dy: y * (dy - (dy * y).sum(axis, keepdims=True)),
    "log_softmax_backward": lambda axis, y, dy: dy - np.exp(y) * dy.sum(axis, keepdims=True),
}
ANSWERS = "stats", "topk", "logprob", "entropy"  # tested in test_answers.py
ORDER = "quantile", "median", "histogram"  # tested in test_order.py
# These are in test_pairs.py, test_search.py and test_contrasts.py.
PAIRS = "vecdot", "squared_distance", "cosine", "search", "kl", "compare"
AXES = [None, 0, -1, (0, 2), (-1, 1), (), [1], np.int64(1), np.array([0, 1])]


def plain(axis):
    return tuple(axis) if np.ndim(axis) else axis


def inputs_of(operator, x):
    return [x] * (2 if "dy" in inspect.signature(operator).parameters else 1)


def test_every_operator_of_the_library_has_a_function(gpureduce):
    names = {name.replace("-", "_") for name in gpureduce._native.OPERATORS}
    exported = {name: getattr(gpureduce, name) for name in gpureduce.__all__}
    assert names == {name for name, it in exported.items() if isinstance(it, gpureduce.Operator)}
    assert names == {*REDUCTIONS, *ROWS, "argmin", "argmax", *ANSWERS, *ORDER, *PAIRS}


@pytest.mark.parametrize("name", REDUCTIONS)
def test_reductions(gpureduce, name):
    x = values(3, 4, 5, dtype=np.float64)
    x = abs(x) + 1 if name == "log_sum" else np.where(abs(x) < 1, 0, x)
    for axis in AXES:
        for keepdims in False, True:
            got = every_way(getattr(gpureduce, name), x, axis, keepdims=keepdims)
            expected = REDUCTIONS[name](x, axis=plain(axis), keepdims=keepdims)
            assert np.shape(got) == np.shape(expected)
            np.testing.assert_allclose(got, expected, 1e-12, 1e-13)


@pytest.mark.parametrize("name", ROWS)
def test_the_softmax_family(gpureduce, name):
    operator = getattr(gpureduce, name)
    inputs = [values(3, 4, 5, dtype=np.float64, seed=seed) for seed in range(2)]
    inputs = inputs[: len(inputs_of(operator, None))]
    assert_same(every_way(operator, *inputs), operator(*inputs, axis=2))
    for axis in AXES:
        expected = ROWS[name](plain(axis), *inputs)
        np.testing.assert_allclose(every_way(operator, *inputs, axis), expected, 1e-9, 1e-12)


def test_indices(gpureduce):
    x = values(3, 4, 5)
    for axis in None, 1:
        assert_same(every_way(gpureduce.argmin, x, axis), x.argmin(axis))
        assert_same(every_way(gpureduce.argmax, x, axis), x.argmax(axis))
        largest, where = gpureduce.absmax(x, axis, indices=True)
        assert_same(largest, abs(x).max(axis))
        assert_same(where, abs(x).argmax(axis))
    narrow = np.empty(3, np.int32)
    smallest, where = gpureduce.min(x, (1, 2), indices=narrow)
    assert where is narrow and list(where) == list(x.reshape(3, -1).argmin(1))
    assert_same(gpureduce.min(x, (1, 2), indices=False), smallest)


def test_a_result_of_rank_0_is_a_scalar_unless_it_is_out(gpureduce):
    assert type(every_way(gpureduce.sum, values(3))) is np.float32
    assert type(every_way(gpureduce.sum, np.array(2.0))) is np.float64
    out = np.empty((), np.float32)
    assert every_way(gpureduce.sum, np.ones(3, np.float32), out=out) is out and out == 3
    assert gpureduce.softmax(np.array(2.0), axis=None) == 1
    with pytest.raises(gpureduce.InvalidError, match="axis -1 is out of range"):
        gpureduce.softmax(np.array(2.0))


def test_empty_arrays(gpureduce):
    assert_same(every_way(gpureduce.sum, np.empty((0, 3)), 0), np.zeros(3))
    assert every_way(gpureduce.softmax, gpureduce.empty((0, 3))).shape == (0, 3)


NAN, INF = np.nan, np.inf
OPTIONS = [
    ("sum", [1, 2], {"alpha": 0.5}, 1.5),
    ("sum", [1, NAN], {"nan": "propagate"}, NAN),
    ("mean", [1, NAN], {"nan": "omit"}, 1),
    ("mean", [1, NAN], {"nan": "zero"}, 0.5),
    ("sum", [2**24, 1], {"dtype": "f8", "accumulate": None}, 2**24),
    ("sum", [2**24, 1], {"dtype": "f8", "accumulate": np.float64}, 2**24 + 1),
    ("sum", [2**24, 1, -(2**24)], {"accumulate": np.dtype("f8")}, 1),
    ("sum", [1, 0.75], {"dtype": int, "round": "nearest"}, 2),
    ("sum", [1, 0.75], {"dtype": int, "round": "trunc"}, 1),
    ("argmax", [3, 3], {"tie": "first"}, 0),
    ("argmax", [3, 3], {"tie": "last"}, 1),
    ("argmax", [NAN, NAN], {"nan_index": "last"}, 1),
    ("argmax", [1, 2], {"index_offset": 2**40}, 2**40 + 1),
    ("argmax", [[1], [2]], {"whole_shape": (2, 10)}, 10),
    ("norm", [3, -4], {"p": 1}, 7),
    ("norm", [3, -4], {"p": INF}, 4),
    ("norm", [3, -4], {"eps": 11, "eps_mode": "add"}, 6),
    ("norm", [3, -4], {"eps": 49, "eps_mode": "max"}, 7),
    ("norm", [3, -4], {"no_root": True}, 25),
    ("var", [1, 3], {"correction": 1}, 2),
    ("log_softmax", [0, -400], {"temperature": 2}, [0, -200]),
    ("softmax", [-INF, -INF], {"masked": "nan"}, [NAN, NAN]),
    ("softmax", [-INF, -INF], {"masked": "zero"}, [0, 0]),
    ("mean", [1, 2, NAN], {"where": np.array([True, True, False])}, 1.5),
    ("mean", [1, 5], {"weights": np.float32([3, 1])}, 2),
    ("sum", [1, 2, 4], {"offsets": np.int32([0, 2, 3])}, [3, 4]),
    ("sum", [1, 2, 4], {"labels": np.int8([1, 0, 1]), "groups": 3}, [2, 5, 0]),
    ("sum", [1, 2], {"where": None, "weights": None, "labels": None, "groups": None}, 3),
    ("sum", [1, 2], {"device": "cpu", "deadline": 600, "follows": False}, 3),
    ("sum", [1, 2], {"deadline": None}, 3),
    ("sum", [1, 2], {"deadline": INF}, 3),
]


def test_options(gpureduce):
    for name, x, options, expected in OPTIONS:
        got = every_way(getattr(gpureduce, name), np.float32(x), **options)
        np.testing.assert_array_equal(got, expected, f"{name} {options}")
    out = np.full(2, 10, np.float32)
    gpureduce.sum(np.float32([[1, 2], [3, 4]]), 1, out=out, alpha=2, beta=0.5)
    assert list(out) == [11, 19]


def test_every_member_of_a_job_is_an_option_and_is_tried(gpureduce):
    header = (ROOT / "lib/include/gpureduce/types.h").read_text()
    struct = re.search(r"    double alpha.*?} gred_job;", header, re.DOTALL)[0]
    members = set(re.findall(r"(\w+?)(?:_us|\[\w+\])?[,;]", re.sub(r"(?s)/\*.*?\*/", "", struct)))
    typed = {
        name
        for kind in vars(gpureduce._operators).values()
        for name in getattr(kind, "__optional_keys__", ())
    }
    named_arguments = {"targets", "k", "q", "method", "y", "queries", "metric"}
    named_otherwise = {"temperatures", "smallest", "edges"}  # temperature, largest and bins
    unused = {"reserved", "reserved_2", "gred_job"}
    assert members - named_arguments - named_otherwise - unused == typed
    assert typed - {name for _, _, options, _ in OPTIONS for name in options} == {
        "atol",
        "beta",
        "outliers",
        "rtol",
        "scores",
        "state_source",
        "state_weights",
    }


def test_result_types_are_those_that_the_daemon_would_choose(gpureduce, ml_dtypes, daemon):
    from service.wire import Client, pb

    with Client(daemon) as client:
        for op in *REDUCTIONS, *ROWS, "argmin", "argmax":
            operator, number = getattr(gpureduce, op), pb.Operator.Value(op.upper())
            for type_number in range(pb.F16, pb.STATE):
                inputs = inputs_of(operator, np.ones(2, gpureduce._dtypes.dtype_of(type_number)))
                tensor = pb.Tensor(dtype=type_number, shape=[2])
                operands = [pb.Operand(role=role, tensor=tensor) for role in range(len(inputs))]
                reply = client.ask(pb.Request(explain=pb.Job(op=number, operands=operands)))
                expected = gpureduce._dtypes.dtype_of(reply.explanation.out_dtype)
                assert operator(*inputs).dtype == expected, (op, inputs[0].dtype)


@pytest.mark.parametrize("name", ["bfloat16", "float8_e4m3fn", "float8_e5m2"])
def test_narrow_floats(gpureduce, ml_dtypes, name):
    x = values(4, 9).astype(getattr(ml_dtypes, name))
    wide = x.astype(np.float32)
    assert_same(gpureduce.sum(x.T, 0, dtype=np.float32), gpureduce.sum(wide, 1))
    narrow = gpureduce.softmax(x, dtype=ml_dtypes.bfloat16)
    assert_same(narrow, gpureduce.softmax(wide).astype(ml_dtypes.bfloat16))


@pytest.mark.parametrize("name", ["sum", "var", "argmax", "logsumexp"])
def test_partial_states_give_the_bits_of_one_piece(gpureduce, name):
    operator, x = getattr(gpureduce, name), values(3 * 4096 + 5)
    states = []
    for start in range(0, x.size, 4096):
        options = {"index_offset": start} if name == "argmax" else {}
        states.append(operator(x[start : start + 4096], dtype=gpureduce.STATE, **options))
    states = pickle.loads(pickle.dumps(np.stack(states)))
    assert_same(operator(states, state_source=x.dtype), operator(x))
    assert_same(operator(gpureduce.resident(states[::-1])[::-1], state_source="f4"), operator(x))
    assert_same(gpureduce.resident(states)[::2].numpy(), states[::2])
    with pytest.raises(gpureduce.InvalidError, match="needs state_source"):
        operator(states)


X = np.ones((2, 3), np.float32)
MISTAKES = [
    ("sum", {"axis": 2}, "InvalidError", "axis 2 is out of range for an input of rank 2"),
    ("sum", {"axis": 2**32}, "InvalidError", "out of range"),
    ("sum", {"axis": (1, -1)}, "InvalidError", "axis 1 is repeated"),
    ("sum", {"axis": (0,) * 9}, "InvalidError", "9 axes"),
    ("sum", {"axis": 1.0}, TypeError, "integer"),
    ("sum", {"nan": "skip"}, "InvalidError", "nan must be 'propagate', 'omit' or 'zero'"),
    ("sum", {"p": 3}, "InvalidError", "sum has no option p"),
    ("sum", {"ddof": 1}, TypeError, "no argument 'ddof'"),
    ("sum", {"alpha": "2"}, TypeError, "real number"),
    ("sum", {"accumulate": 3}, TypeError, "data type"),
    ("sum", {"accumulate": "f2"}, "InvalidError", "must be f32 or f64"),
    ("sum", {"beta": 1}, "InvalidError", "needs out="),
    ("sum", {"deadline": 0}, "InvalidError", "positive"),
    ("sum", {"dtype": complex}, "UnsupportedError", "no type complex128"),
    ("sum", {"dtype": "f8", "out": np.empty((), "f4")}, "InvalidError", "out has the type"),
    ("sum", {"out": np.empty(2, "f4")}, "InvalidError", r"has the shape \(2\)"),
    ("sum", {"out": [0]}, "UnsupportedError", "not a list"),
    ("sum", {"out": np.broadcast_to(np.float32(0), ())}, "InvalidError", "read-only"),
    ("sum", {"axis": 0, "out": X[0]}, "InvalidError", "overlaps"),
    ("sum", {"device": "gpu"}, "NoDeviceError", "GPU"),
    ("softmax", {"keepdims": True}, TypeError, "no argument 'keepdims'"),
    ("softmax", {"temperature": -1}, "InvalidError", "finite and positive"),
    ("argmax", {"whole_shape": [2, 3]}, TypeError, "must be a tuple"),
    ("topk", {"k": -1}, "InvalidError", "from 1 to 1024"),
    ("topk", {"k": 4}, "InvalidError", "only 3 elements"),
    ("topk", {"k": 2**32 + 1}, OverflowError, "k is out of range"),
    ("logprob", {"targets": [0.0, 1.0]}, "InvalidError", "targets are i64 or i32"),
    ("stats", {"dtype": "f8"}, "InvalidError", "has the type summary"),
    ("softmax_backward", {}, TypeError, "dy"),
]


def test_mistakes_are_named(gpureduce):
    for name, keywords, kind, message in MISTAKES:
        with pytest.raises(
            getattr(gpureduce, kind) if isinstance(kind, str) else kind, match=message
        ):
            getattr(gpureduce, name)(X, **keywords)
    with pytest.raises(TypeError, match="multiple values"):
        gpureduce.sum(X, 0, axis=1)
    with pytest.raises(gpureduce.LimitError, match="rank"):
        gpureduce.sum(np.ones((1,) * 9))
    assert gpureduce.sum(X) == 6


def test_every_status_has_an_exception_that_can_be_pickled(gpureduce):
    header = (ROOT / "lib/include/gpureduce/types.h").read_text()
    for constant in set(re.findall(r"GRED_ERR_(\w+) =", header)) - {"AGAIN"}:
        status = constant.lower().replace("_", "-")
        error = pickle.loads(pickle.dumps(gpureduce._errors.error_for(status, b"why \xff")))
        assert (error.status, str(error)) == (status, "why \ufffd")


def test_operators_look_like_functions(gpureduce):
    assert pickle.loads(pickle.dumps(gpureduce.log_softmax)) is gpureduce.log_softmax
    page = pydoc.plain(pydoc.render_doc(gpureduce.var))
    assert "var(x, axis=None, *, dtype=None, out=None, keepdims=False, **options)" in page
    assert "correction" in page


def test_explain_and_status(gpureduce, daemon):
    jobs = gpureduce.status().counters["cpu_jobs"]
    explanation = gpureduce.softmax.explain(values(4, 10000))
    assert explanation.device == "cpu" and explanation.passes >= 1 and explanation.plan
    status = gpureduce.status()
    assert (status.counters["cpu_jobs"], status.limits["rank"]) == (jobs, 8)
    assert (status.pid, status.gpu_name) == (daemon.process.pid, "")
    project = tomllib.loads((ROOT / "client/python/pyproject.toml").read_text())["project"]
    assert status.version == gpureduce.__version__ == project["version"]
