"""The inputs that each target starts from."""

import itertools
import struct

import numpy as np

from fuzz.file_seeds import FILE_SEEDS
from service.wire import SHARE, STATUS, copy, frame, inline, job, ones, pb, view

SHARED, RESIDENT, OPENED = 1, 2, 3  # handles, which these targets count from 1
EMPTY = pb.Empty()
MATRIX = np.arange(12, dtype="f4").reshape(3, 4)
PAIRED = [pb.VECDOT, pb.SQUARED_DISTANCE, pb.COSINE]


def framed(*requests):
    return b"".join(frame(struct.pack(">I", 1 << 31 | n), r) for n, r in enumerate(requests, 1))


def logprob(x, targets, **fields):
    request = job(pb.LOGPROB, x, **fields)
    request.job.operands.add(role=pb.TARGETS, tensor=targets)
    return request


def jobs():
    needy = {pb.TOPK, pb.LOGPROB, pb.QUANTILE, pb.HISTOGRAM, pb.SEARCH, pb.KL, pb.COMPARE, *PAIRED}
    for op in sorted({*pb.Operator.values()[1:]} - needy):
        backward = "BACKWARD" in pb.Operator.Name(op)
        yield job(op, inline(MATRIX), dy=inline(MATRIX) if backward else None, axes=[1])
    for dtype in pb.DataType.values()[1:]:
        yield job(pb.SUM, view(SHARED, 5, 7, dtype=dtype, strides=[1, 5]), axes=[0], keepdims=True)

    blocked = view(SHARED, 2, 5, 3, 3, layout="nChw8c")
    places = view(SHARED, 2, 3, dtype=pb.I64, offset=8192)
    yield job(pb.SOFTMAX, blocked, blocked, axes=[1], temperature=0.5)
    yield job(pb.NORM, blocked, view(SHARED, 2, 5, layout="AB4a2b", offset=4096), axes=[2, 3], p=3)
    yield job(pb.MAX, blocked, indices=places, axes=[1, 2], tie=pb.LAST)
    yield job(pb.MEAN, view(SHARED, 4, 3, strides=[-3, 1], offset=36), inline(MATRIX[0]), axes=[1])
    yield job(pb.VAR, inline(MATRIX), view(SHARED, 1, 4, dtype=pb.STATE), infer_axes=EMPTY)
    yield job(pb.SUM, view(SHARED, 3, dtype=pb.STATE), state_source=pb.F32, alpha=2)
    yield job(pb.LOG_SOFTMAX, ones(2, 4200))
    yield job(pb.SUM, ones(*[2] * 8), axes=[0, 3, -1])
    yield job(pb.SUM, ones(0, 3), axes=[0])
    yield job(pb.LOGSUMEXP, ones(130, 130), axes=[0])

    podium = view(SHARED, 2, 4, 3, 3, layout="nChw8c", offset=4096)
    summary_states = view(SHARED, 3, dtype=pb.SUMMARY_STATE)
    yield job(pb.TOPK, blocked, podium, axes=[1], k=4, scores=pb.PROBABILITIES)
    yield job(pb.TOPK, ones(2, 2100), indices=places, k=3, whole_shape=[2, 5000])
    yield logprob(inline(MATRIX), inline(np.array([3, -1, 4])))
    yield logprob(blocked, view(SHARED, 2, 3, dtype=pb.I32), axes=[1, 3])
    yield job(pb.STATS, view(SHARED, 2, 200), out_dtype=pb.SUMMARY_STATE, whole_shape=[4, 300])
    yield job(pb.STATS, summary_states, state_source=pb.F64)
    yield from jobs_that_choose()
    yield from jobs_with_two_inputs()


def jobs_that_choose():
    """Lists of single bytes stay near the edge of what is valid when they are mutated."""
    x, mask = inline(MATRIX), inline(np.uint8([1, 0, 1, 1]), dtype=pb.BOOL)
    offsets, labels = inline(np.uint8([0, 1, 1, 4])), inline(np.uint8([2, 0, 255, 2]), dtype=pb.I8)
    q, edges = inline(np.array([0, 0.3, 1])), inline(np.array([0, 2.5, 2.5, 11]))
    blocked, long = view(SHARED, 2, 5, 3, 3, layout="nChw8c"), ones(2, 9000)
    yield job(pb.MEAN, x, where=mask, weights=inline(MATRIX[:, :1]))
    yield job(pb.VAR, blocked, axes=[1, 3], weights=ones(5, 1, 3), out_dtype=pb.STATE)
    yield job(pb.SUM, view(SHARED, 3, dtype=pb.STATE), state_source=pb.F32, state_weights=pb.F64)
    yield job(pb.SOFTMAX, long, where=view(SHARED, 9000, dtype=pb.BOOL), temperatures=ones(2))
    yield job(pb.TOPK, x, where=mask, k=4, smallest=True)
    for op in pb.SUM, pb.ARGMAX, pb.STATS, pb.LOG_SOFTMAX, pb.MEDIAN:
        yield job(op, x, axes=[1], offsets=offsets, where=mask)
        yield job(op, x, axes=[1], labels=labels, groups=3)
        yield job(op, long, axes=[1], offsets=inline(np.int32([5, 8300, 8301, 9000])))
        yield job(op, long, axes=[1], labels=view(SHARED, 9000, dtype=pb.U8), groups=2)
    yield job(pb.MEAN, ones(4, 40), axes=[0], labels=labels, groups=3, weights=ones(4, 1))
    yield job(pb.QUANTILE, x, axes=[1], q=q, where=mask, method=pb.NEAREST, nan=pb.NAN_OMIT)
    yield job(pb.QUANTILE, blocked, axes=[1, 2], q=q)
    yield job(pb.QUANTILE, long, q=inline(np.float64(0.25)))
    yield job(pb.HISTOGRAM, x, axes=[0], edges=edges, where=mask, outliers=True)
    yield job(pb.HISTOGRAM, long, edges=edges)


def jobs_with_two_inputs():
    x, row, mask = inline(MATRIX), inline(MATRIX[1]), view(SHARED, 1, dtype=pb.BOOL)
    narrow, scores = view(SHARED, 40, 20, dtype=pb.I8), view(SHARED, 2, 5, offset=4096)
    places = view(SHARED, 2, 5, dtype=pb.I32, offset=8192)
    yield job(pb.KL, row, y=x, where=mask, temperature=0.5)
    yield job(pb.COMPARE, x, y=row, where=mask, rtol=0.01, atol=1e-6)
    yield job(pb.COMPARE, view(SHARED, 2, 1100, dtype=pb.U64), y=view(SHARED, 1100, dtype=pb.I8))
    yield job(pb.COMPARE, view(SHARED, 3, dtype=pb.COMPARISON_STATE), state_source=pb.F32)
    for op, metric in zip(PAIRED, [pb.METRIC_DOT, pb.METRIC_L2, pb.METRIC_COSINE], strict=True):
        yield job(op, row, y=x, where=mask, nan=pb.NAN_OMIT)
        yield job(op, narrow, y=view(SHARED, 40, 1, dtype=pb.U8), axes=[0])
        yield job(op, ones(2, 4200), y=view(SHARED, 4200, dtype=pb.F16), out_dtype=pb.STATE)
        yield job(op, view(SHARED, 3, dtype=pb.STATE), state_source=pb.I8)
        yield job(pb.SEARCH, x, queries=row, k=4, metric=metric, where=mask, index_offset=7)
        yield job(
            pb.SEARCH, narrow, scores, queries=ones(2, 20), indices=places, k=5, metric=metric
        )
    yield job(pb.SEARCH, view(SHARED, 300, 4, strides=[1, 300]), queries=x, k=100)


def conversations():
    allocate = pb.Request(allocate=4096)
    table, name = view(RESIDENT, 3, 4), pb.Name(name="t")
    total = job(pb.SUM, table, view(SHARED))
    yield from ([request] for request in jobs())
    yield [STATUS, SHARE, pb.Request(explain=total.job), pb.Request(warm=total.job)]
    yield [pb.Request(list_clients=EMPTY), pb.Request(list_kernels=EMPTY)]
    yield [pb.Request(clear_kernels=EMPTY), pb.Request(allocate_exportable=64)]
    yield [allocate, copy(MATRIX.tobytes(), (RESIDENT, 0), 48), total, pb.Request(release=RESIDENT)]
    yield [allocate, copy((SHARED, 8), (RESIDENT, 0), 48), copy((RESIDENT, 4), None, 16)]
    yield [
        job(pb.SUM, ones(1 << 30), view(SHARED)),
        job(pb.MAX, view(SHARED, 2), follows=True),
        pb.Request(cancel=1),
    ]
    yield [job(pb.SUM, ones(1 << 30), deadline_us=1)]
    yield [
        allocate,
        pb.Request(publish=pb.Publish(name="t", tensor=table)),
        pb.Request(open=name),
        job(pb.SUM, view(OPENED, 3, 4)),
        pb.Request(list_published=EMPTY),
        pb.Request(remove=name),
    ]
    yield [
        allocate,
        pb.Request(publish=pb.Publish(name="t", tensor=table, open=True)),
        pb.Request(reopen=pb.Reopen(buffer=OPENED, snapshot=True)),
        pb.Request(publish=pb.Publish(name="t", tensor=view(table.buffer, 2, 4), replace=True)),
        job(pb.SUM, view(OPENED, 3, 4, whole=True), axes=[1]),
        job(pb.SUM, view(OPENED + 1, 3, 4)),
    ]


def request():
    return [framed(*requests) for requests in conversations()]


def framing():
    hops = frame(struct.pack(">3I", 5, 6, 1 << 31 | 7), STATUS)
    too_large = b"\1" + struct.pack(">QI", 1 << 20, 1 << 31 | 1) + bytes(20)
    return [*request()[-8:], framed(next(jobs())), hops, too_large, framed(STATUS) * 2 + b"\2"]


def planner():
    """fuzz_planner.c takes the size of a slice from the deadline."""
    for seed, device, size in itertools.product(jobs(), [pb.CPU, pb.GPU], [0, 16]):
        seed.job.device, seed.job.deadline_us = device, size
        yield framed(seed)


def lists():
    """The fields that take_wish() in fuzz_lists.c reads, and then some edits of the lists."""
    shapes = [(0, 6000, 3), (0, 3000, 700), (17, 200, 9)]
    for op, flags, (rows, length, groups) in itertools.product(range(8), [2, 12, 50, 60], shapes):
        wish = struct.pack("<4B2H2B", op, flags, 4 * op + 1, rows, length, groups, 3, op % 4)
        yield wish + np.random.default_rng(op).bytes(200)


SEEDS = {"framing": framing, "request": request, "planner": planner, "lists": lists} | FILE_SEEDS
