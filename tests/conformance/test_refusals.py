"""What stats, topk, logprob and entropy refuse, in words that name the cause."""

import numpy as np
import pytest

from service.wire import Client, assert_refused, inline, job, ones, pb

X = inline(np.arange(6, dtype="f4").reshape(2, 3))
TARGETS = inline(np.zeros(2, "i8"))


def tensor(dtype, *shape, **fields):
    return pb.Tensor(dtype=dtype, shape=shape, **fields)


def with_targets(op, targets=TARGETS, **fields):
    request = job(op, X, **fields)
    request.job.operands.add(role=pb.TARGETS, tensor=targets)
    return request


STATES = tensor(pb.SUMMARY_STATE, 1, data=bytes(128))

INVALID = {
    "stats has no option alpha": job(pb.STATS, X, alpha=2),
    "stats has no option beta": job(pb.STATS, X, beta=1),
    "stats has no option nan": job(pb.STATS, X, nan=pb.NAN_OMIT),
    "stats has no option nan-index": job(pb.STATS, X, nan_index=pb.LAST),
    "stats has no separate indices": job(pb.STATS, X, indices=tensor(pb.I64)),
    "has the type summary, not f64": job(pb.STATS, X, out_dtype=pb.F64),
    "states of stats have the type summary-state, not state": job(pb.STATS, X, out_dtype=pb.STATE),
    "states of sum have the type state, not summary-state": job(
        pb.SUM, STATES, state_source=pb.F32
    ),
    "the type summary is for the output of stats": job(pb.SUM, X, out_dtype=pb.SUMMARY),
    "summary is a type for outputs only": job(pb.STATS, tensor(pb.SUMMARY, data=bytes(88))),
    "state-source must name a type of data": job(pb.STATS, STATES, state_source=pb.SUMMARY),
    "k is 0, but must be from 1 to 1024": job(pb.TOPK, X),
    "k is 1025": job(pb.TOPK, ones(2000), k=1025),
    "k is 4, but a row has only 3 elements": job(pb.TOPK, X, k=4),
    "max has no option k": job(pb.MAX, X, k=1),
    "softmax has no option scores": job(pb.SOFTMAX, X, scores=pb.PROBABILITIES),
    "topk has no option temperature unless": job(pb.TOPK, X, k=1, temperature=2),
    "shape (2), but must have (2, 1)": job(pb.TOPK, X, tensor(pb.F32, 2), k=1),
    "axes can be inferred only": job(pb.TOPK, X, tensor(pb.F32, 2, 1), k=1, infer_axes=pb.Empty()),
    "topk has no partial states": job(pb.TOPK, X, k=1, out_dtype=pb.STATE),
    "entropy has no partial states": job(pb.ENTROPY, X, out_dtype=pb.STATE),
    "logprob needs targets": job(pb.LOGPROB, X),
    "logprob takes no dy": job(pb.LOGPROB, X, dy=TARGETS),
    "entropy takes no targets": with_targets(pb.ENTROPY),
    "takes no dy": with_targets(pb.LOGPROB, dy=X),
    "targets are i64 or i32, not f32": with_targets(pb.LOGPROB, inline(np.zeros(2, "f4"))),
    "the targets input has the shape (2), but must have (3)": with_targets(pb.LOGPROB, axes=[0]),
    "the targets input reaches 8 bytes past": with_targets(
        pb.LOGPROB, tensor(pb.I64, 2, data=bytes(8))
    ),
    "sum has no option whole-shape": job(pb.SUM, X, whole_shape=[2, 3]),
    "no smaller than its shape (2, 3)": job(pb.ARGMAX, X, whole_shape=[2, 2]),
    "whole-shape must have the rank of the input": job(pb.ARGMAX, X, whole_shape=[2, 3, 1]),
    "the axes must be named": job(
        pb.ARGMAX, X, tensor(pb.I64, 2, 1), whole_shape=[2, 4], infer_axes=pb.Empty()
    ),
    "whole-shape belongs to the jobs that make states": job(
        pb.STATS, STATES, state_source=pb.F32, whole_shape=[1]
    ),
    "indices up to 2147483650 do not fit i32": job(
        pb.ARGMAX, X, out_dtype=pb.I32, whole_shape=[2, 2**31]
    ),
}

LIMIT = {
    "whole-shape has rank 9": job(pb.ARGMAX, X, whole_shape=[3] * 9),
    "more than 2^40 elements": job(pb.ARGMAX, X, whole_shape=[2**62, 2**30]),
}


@pytest.mark.parametrize("words", INVALID | LIMIT)
def test_refusal(daemon, words):
    with Client(daemon) as client:
        reply = client.ask((INVALID | LIMIT)[words])
        assert_refused(reply, pb.INVALID if words in INVALID else pb.LIMIT, words)
