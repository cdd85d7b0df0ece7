"""What masks, weights, groups and order statistics refuse, in words that name the cause."""

import numpy as np
import pytest

from service.wire import Client, assert_refused, inline, job, ones, pb

X = inline(np.arange(6, dtype="f4").reshape(2, 3))
BLOCKED = pb.Tensor(dtype=pb.F32, shape=[2, 3], layout="aB4b", data=bytes(32))
STATES = pb.Tensor(dtype=pb.STATE, shape=[3], data=bytes(192))


def zeros(dtype, *shape, **fields):
    """Any number of elements, in eight bytes."""
    return pb.Tensor(dtype=dtype, shape=shape, strides=[0] * len(shape), data=bytes(8), **fields)


def integers(*values):
    return inline(np.array(values, "i8"))


def reals(*values):
    return inline(np.array(values, "f8"))


def rows(op, x=X, **fields):
    return job(op, x, **{"axes": [-1]} | fields)


MASK, OFFSETS, LABELS = zeros(pb.BOOL, 3), integers(0, 1, 3), integers(0, 1, 0)
Q, EDGES, TEMPERATURES = reals(0.5), reals(0, 1), ones(2)

PAIRED = {"VECDOT", "SQUARED_DISTANCE", "COSINE", "KL", "COMPARE"}

# What each operator needs besides x, and for each new operand the operators that take it.
NEEDS = {
    "SOFTMAX_BACKWARD": {"dy": X},
    "LOG_SOFTMAX_BACKWARD": {"dy": X},
    "TOPK": {"k": 1, "scores": pb.PROBABILITIES},
    "LOGPROB": {"targets": integers(0, 0)},
    "QUANTILE": {"q": Q},
    "HISTOGRAM": {"edges": EDGES},
    "SEARCH": {"queries": ones(3), "k": 1},
    **{name: {"y": X} for name in PAIRED},
}
ALL = {*pb.Operator.keys()[1:]}
FORWARD = {name for name in ALL if "BACKWARD" not in name}
GROUPED = FORWARD - {"TOPK", "LOGPROB", "ENTROPY", "HISTOGRAM", "SEARCH"} - PAIRED
TAKERS = {
    "where": (zeros(pb.BOOL, 1), FORWARD),
    "weights": (ones(3), {"SUM", "MEAN", "VAR", "STD"}),
    "offsets": (OFFSETS, GROUPED),
    "labels": (integers(-1, -1, -1), GROUPED),
    "temperatures": (TEMPERATURES, {"SOFTMAX", "LOG_SOFTMAX", "TOPK", "LOGPROB", "ENTROPY", "KL"}),
    "q": (Q, {"QUANTILE"}),
    "edges": (EDGES, {"HISTOGRAM"}),
    "y": (X, PAIRED),
    "queries": (X, {"SEARCH"}),
}


@pytest.mark.parametrize("role", TAKERS)
def test_an_operator_takes_an_operand_or_refuses_it_by_name(daemon, role):
    tensor, takers = TAKERS[role]
    with Client(daemon) as client:
        for name in sorted(ALL):
            reply = client.ask(
                rows(pb.Operator.Value(name), **NEEDS.get(name, {}) | {role: tensor})
            )
            if name in takers:
                assert reply.status == pb.OK, (name, reply.message)
            else:
                assert_refused(reply, pb.INVALID, f"{name.lower().replace('_', '-')} takes no ")
                assert role in reply.message


INVALID = {
    # Masks, weights and temperatures.
    "the mask has the shape (2), which does not broadcast": rows(pb.SUM, where=zeros(pb.BOOL, 2)),
    "(1, 2, 3), which does not broadcast": rows(pb.SUM, weights=ones(1, 2, 3)),
    "the mask has the type u8, but must have bool": rows(pb.SUM, where=zeros(pb.U8, 3)),
    "weights has the type i64, but must have a float type": rows(pb.SUM, weights=LABELS),
    "weights cannot have a blocked layout": rows(pb.SUM, weights=BLOCKED),
    "the mask cannot have a blocked layout": rows(
        pb.SUM, where=pb.Tensor(dtype=pb.BOOL, shape=[3], layout="A4a", data=bytes(4))
    ),
    "the mask reaches 1 byte": rows(
        pb.SUM, where=pb.Tensor(dtype=pb.BOOL, shape=[3], data=bytes(2))
    ),
    "temperatures has the shape (3), but must have (2)": rows(pb.SOFTMAX, temperatures=ones(3)),
    "temperatures has the type i64": rows(pb.SOFTMAX, temperatures=integers(1, 1)),
    "one temperature or one for each row": rows(
        pb.ENTROPY, temperatures=TEMPERATURES, temperature=2
    ),
    "topk takes no temperatures unless": rows(pb.TOPK, k=1, temperatures=TEMPERATURES),
    "max has no option smallest": rows(pb.MAX, smallest=True),
    # Partial states.
    "a mask belongs to the jobs that make states": job(
        pb.SUM, STATES, state_source=pb.F32, where=MASK
    ),
    "weights belong to the jobs that make states": job(
        pb.SUM, STATES, state_source=pb.F32, weights=ones(3)
    ),
    "is only for an input that holds states": rows(pb.SUM, state_weights=pb.F32),
    "state-weights must name a float type": job(
        pb.SUM, STATES, state_source=pb.F32, state_weights=pb.I32
    ),
    "max has no option state-weights": job(
        pb.MAX, STATES, state_source=pb.F32, state_weights=pb.F32
    ),
    "a job with groups has no partial states": rows(pb.SUM, offsets=OFFSETS, out_dtype=pb.STATE),
    "groups has no partial states": rows(pb.SUM, STATES, offsets=OFFSETS, state_source=pb.F32),
    "median has no partial states": rows(pb.MEDIAN, out_dtype=pb.STATE),
    "histogram has no partial states": rows(pb.HISTOGRAM, edges=EDGES, out_dtype=pb.STATE),
    # Groups.
    "offsets or labels, not both": rows(pb.SUM, offsets=OFFSETS, labels=LABELS, groups=2),
    "must name exactly one axis": job(pb.SUM, X, offsets=OFFSETS),
    "groups must name exactly one axis": rows(pb.SUM, offsets=OFFSETS, axes=[]),
    "there are 3 labels for an axis of length 2": rows(pb.SUM, labels=LABELS, groups=2, axes=[0]),
    "labels has the shape (1, 3), but must have one axis": rows(pb.SUM, labels=zeros(pb.I64, 1, 3)),
    "offsets has the length 0, but needs at least 1": rows(pb.SUM, offsets=integers()),
    "offsets has the type f64, but must have an integer type": rows(pb.SUM, offsets=reals(0, 3)),
    "labels has the type bool": rows(pb.SUM, labels=MASK, groups=2),
    "groups is 3, but the offsets make 2": rows(pb.SUM, offsets=OFFSETS, groups=3),
    "but the job has no labels": rows(pb.SUM, groups=2),
    "groups is -1, but must be from 0": rows(pb.SUM, labels=LABELS, groups=-1),
    "but must be from 0 to 2^31 - 1": rows(pb.SUM, labels=LABELS, groups=1 << 31),
    "the input cannot have a blocked layout in a job with groups": rows(
        pb.SUM, BLOCKED, offsets=OFFSETS
    ),
    "the output has the shape (2), but must have (2, 2)": rows(
        pb.SUM, out=inline(np.zeros(2, "f4")), offsets=OFFSETS
    ),
    # Order statistics.
    "quantile needs q": rows(pb.QUANTILE),
    "histogram needs edges": rows(pb.HISTOGRAM),
    "q has the type f32, but must have f64": rows(pb.QUANTILE, q=ones(1)),
    "q has the shape (1, 1), but must have one axis": rows(pb.QUANTILE, q=zeros(pb.F64, 1, 1)),
    "edges has the length 1, but needs at least 2": rows(pb.HISTOGRAM, edges=Q),
    "the counts of histogram are i64, not i32": rows(pb.HISTOGRAM, edges=EDGES, out_dtype=pb.I32),
    "histogram has no option nan": rows(pb.HISTOGRAM, edges=EDGES, nan=pb.NAN_OMIT),
    "histogram has no option alpha": rows(pb.HISTOGRAM, edges=EDGES, alpha=2),
    "mean has no option method": rows(pb.MEAN, method=pb.LOWER),
    "median has no option outliers": rows(pb.MEDIAN, outliers=True),
    # Bad entries. The conformance group bad-lists has long lists, on every device.
    "offsets[0] descends or leaves the axis": rows(pb.SUM, offsets=integers(-1, 3)),
    "offsets[2] descends or leaves the axis": rows(pb.SOFTMAX, offsets=integers(0, 2, 1, 9)),
    "offsets[1] descends or leaves the axis; offsets must ascend, and lie between 0 and 3": rows(
        pb.MEDIAN, offsets=integers(0, 4)
    ),
    "labels[1] is not below groups, which is 2": rows(pb.SUM, labels=integers(-5, 2, 3), groups=2),
    "labels[2] is not below groups": rows(pb.SUM, labels=integers(0, 0, 1 << 32), groups=2),
    "labels[0] is not below groups, which is 0": rows(pb.SUM, labels=LABELS),
    "but groups is 0": rows(pb.SUM, labels=LABELS, out=zeros(pb.F32, 2, 2)),
    "q[1] is not from 0 to 1": rows(pb.QUANTILE, q=reals(1, 50)),
    "q[0] is not from 0 to 1": rows(pb.QUANTILE, q=inline(np.float64("nan"))),
    "edges[2] descends or is NaN": rows(pb.HISTOGRAM, edges=reals(1, 1, 0)),
    "edges[0] descends or is NaN": rows(pb.HISTOGRAM, edges=reals(np.nan, 1)),
}

LIMIT = {
    "q has the length 65; the limit is 64": rows(pb.QUANTILE, q=zeros(pb.F64, 65)),
    "the length 65538; the limit is 65537": rows(pb.HISTOGRAM, edges=zeros(pb.F64, 65538)),
    "labels has the length 2147483648": rows(pb.SUM, ones(1 << 31), labels=zeros(pb.I64, 1 << 31)),
    "offsets has the length 2147483649": rows(pb.SUM, offsets=zeros(pb.I64, (1 << 31) + 1)),
    "1024 rows of 1073741825 groups make more than 2^40": rows(
        pb.SOFTMAX, ones(1024, 1), offsets=zeros(pb.I64, (1 << 30) + 2)
    ),
    "513 rows of 2147483647 groups make more than 2^40": rows(
        pb.LOG_SOFTMAX, ones(513, 3), labels=LABELS, groups=(1 << 31) - 1
    ),
    "the output would have rank 9": job(pb.QUANTILE, ones(*[1] * 8), axes=[], q=Q),
}


@pytest.mark.parametrize("words", INVALID | LIMIT)
def test_refusal(daemon, words):
    with Client(daemon) as client:
        reply = client.ask((INVALID | LIMIT)[words])
        assert_refused(reply, pb.INVALID if words in INVALID else pb.LIMIT, words)
