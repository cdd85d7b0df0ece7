"""What the operators with two inputs refuse, in words that name the cause."""

import pytest

from service.wire import Client, assert_refused, job, ones, pb

X, ROW = ones(5, 3), ones(3)
BLOCKED = pb.Tensor(dtype=pb.F32, shape=[5, 3], layout="aB4b", data=bytes(80))
STATES = pb.Tensor(dtype=pb.STATE, shape=[3], data=bytes(192))


def zeros(dtype, *shape):
    """Any number of elements, in eight bytes."""
    return pb.Tensor(dtype=dtype, shape=shape, strides=[0] * len(shape), data=bytes(8))


def tensor(dtype, *shape, **fields):
    return pb.Tensor(dtype=dtype, shape=shape, **fields)


def dot(x=X, y=ROW, **fields):
    return job(pb.VECDOT, x, y=y, **fields)


def search(table=X, queries=ROW, **fields):
    return job(pb.SEARCH, table, queries=queries, **{"k": 2} | fields)


INVALID = {
    # Two inputs.
    "vecdot needs y": job(pb.VECDOT, X),
    "sum takes no y": job(pb.SUM, X, y=X),
    "cosine takes no queries": job(pb.COSINE, X, queries=ROW),
    "x has the shape (5, 3) and y (5), which do not broadcast": dot(y=ones(5)),
    "x has the shape (0) and y (3), which do not broadcast": dot(ones(0)),
    "vecdot works along exactly one axis": dot(axes=[0, 1]),
    "cosine works along exactly one axis": job(pb.COSINE, ones(), y=ones()),
    "axes can be inferred only": dot(out=tensor(pb.F32, 5, 1), infer_axes=pb.Empty()),
    "axis 2": dot(ROW, X, axes=[2]),
    "shape (3), but must have (5)": dot(ROW, X, out=tensor(pb.F32, 3)),
    "the mask has the shape (5), which does not broadcast": dot(where=zeros(pb.BOOL, 5)),
    "the input cannot have a blocked layout in vecdot": dot(BLOCKED),
    "y cannot have a blocked layout in vecdot": dot(y=BLOCKED),
    "y has the type state, but must hold numbers": dot(y=STATES),
    "y reaches 4 bytes past": dot(y=tensor(pb.F32, 3, data=bytes(8))),
    "y belongs to the jobs that make states": dot(STATES, state_source=pb.F32),
    "vecdot has no option metric": dot(metric=pb.METRIC_L2),
    "vecdot has no option k": dot(k=1),
    "vecdot has no option index-offset": dot(index_offset=1),
    # kl and compare.
    "kl needs y": job(pb.KL, X),
    "kl has no partial states": job(pb.KL, X, y=X, out_dtype=pb.STATE),
    "kl has no option masked": job(pb.KL, X, y=X, masked=pb.MASKED_ZERO),
    "kl has no option rtol": job(pb.KL, X, y=X, rtol=1),
    "compare has no option nan": job(pb.COMPARE, X, y=X, nan=pb.NAN_OMIT),
    "atol is -1, but must be finite and not negative": job(pb.COMPARE, X, y=X, atol=-1),
    "the output of compare has the type comparison": job(pb.COMPARE, X, y=X, out_dtype=pb.F64),
    "the type summary is for the output of stats": job(pb.COMPARE, X, y=X, out_dtype=pb.SUMMARY),
    "comparison is for the output of compare": job(pb.STATS, X, out_dtype=pb.COMPARISON),
    "compare merges comparison-state": job(pb.COMPARE, tensor(pb.COMPARISON, data=bytes(88))),
    "y cannot have a blocked layout in compare": job(pb.COMPARE, X, y=BLOCKED),
    # Search.
    "search needs queries": job(pb.SEARCH, X, k=1),
    "search takes no y": job(pb.SEARCH, X, y=ROW, k=1),
    "the table has the shape (3), but must have two axes": search(ROW),
    "the table has the shape (1, 5, 3), but": search(ones(1, 5, 3)),
    "search works along the last axis of the table": search(axes=[0]),
    "the queries have the shape (2, 4), but must have (3) or (Q, 3)": search(queries=ones(2, 4)),
    "the queries have the shape (1), but": search(queries=ones(1)),
    "the queries have the shape (), but": search(queries=ones()),
    "the queries have the shape (1, 1, 3), but": search(queries=ones(1, 1, 3)),
    "k is 0, but must be from 1 to 1024": search(k=0),
    "k is 1025": search(k=1025),
    "(3), which does not broadcast to that of all the scores, (5)": search(where=zeros(pb.BOOL, 3)),
    "(5, 2), which does not broadcast to that of all the scores, (2, 5)": search(
        queries=ones(2, 3), where=zeros(pb.BOOL, 5, 2)
    ),
    "shape (2), but must have (5, 2)": search(queries=X, out=tensor(pb.F32, 2)),
    "shape (3), but must have (2)": search(indices=tensor(pb.I64, 3)),
    "the scores of this search are f32 or f64, not f16": search(out_dtype=pb.F16),
    "the scores of this search are i64, not f64": search(
        zeros(pb.I8, 5, 3), zeros(pb.U8, 3), out_dtype=pb.F64
    ),
    "indices up to 2147483648 do not fit i32": search(
        indices=tensor(pb.I32, 2), index_offset=2**31 - 4
    ),
    "the input cannot have a blocked layout in search": search(BLOCKED),
    "queries cannot have a blocked layout in search": search(queries=BLOCKED),
    "output cannot have a blocked layout in search": search(out=tensor(pb.F32, 2, layout="A4a")),
    "search has no partial states": search(out_dtype=pb.STATE),
    "search has no option nan": search(nan=pb.NAN_OMIT),
    "search has no option alpha": search(alpha=2),
    "search has no option tie": search(tie=pb.LAST),
    "search has no option smallest": search(smallest=True),
    "topk has no option metric": job(pb.TOPK, X, k=1, metric=pb.METRIC_COSINE),
}

LIMIT = {
    "x and y together": dot(ones(1 << 21, 1, 1), ones(1 << 20, 1)),
    "have 1048577 elements; the limit is 1048576": search(ones(1, 2**20 + 1), ones(2**20 + 1)),
    "1025 queries on 1073741824 rows make more than 2^40": search(ones(1 << 30, 3), ones(1025, 3)),
}


@pytest.mark.parametrize("words", INVALID | LIMIT)
def test_refusal(daemon, words):
    with Client(daemon) as client:
        reply = client.ask((INVALID | LIMIT)[words])
        assert_refused(reply, pb.INVALID if words in INVALID else pb.LIMIT, words)
