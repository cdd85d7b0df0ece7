"""Bad requests get an error that names the cause, and the connection and the daemon live on."""

import random
from collections import Counter
from math import inf, nan

import numpy as np
import pytest

from harness import Daemon
from service.wire import (
    STATUS,
    Client,
    assert_refused,
    copy,
    inline,
    job,
    ones,
    pb,
    succeeded,
    view,
)

VALUES = np.arange(6, dtype="f4").reshape(2, 3)
X = inline(VALUES)
UNKNOWN_FIELD = b"\xf8\x06\x01"  # number 111, a varint


def x_with(**fields):
    return job(pb.SUM, inline(VALUES, **fields))


def output(*shape, dtype=pb.F32, **fields):
    return pb.Tensor(dtype=dtype, shape=shape, **fields)


def with_operands(*operands):
    return pb.Request(job=pb.Job(op=pb.SUM, operands=operands))


INVALID = {
    "the request is empty": b"",
    "not a protobuf gred.Request": job(pb.SUM, X).SerializeToString()[:-1],
    "far too many fields": with_operands(*[pb.Operand()] * 5000),
    "the job has no input": with_operands(),
    "the input has no tensor": with_operands(pb.Operand()),
    "the input is given twice": with_operands(*[pb.Operand(tensor=X)] * 2),
    "the input has neither data nor a buffer": job(pb.SUM, output(2)),
    # Views
    "axis 1 of the input has the negative extent -3": x_with(shape=[2, -3]),
    "the stride 4611686018427387904 on axis 0 of the input overflows": x_with(strides=[2**62, 1]),
    "the stride -9223372036854775808 on axis 1": x_with(dtype=pb.U8, strides=[1, -(2**63)]),
    "the input has 1 strides for 2 axes": x_with(strides=[1]),
    "the input reaches 8 bytes past the end of its buffer of 24": x_with(shape=[2, 4]),
    "the input reaches 12 bytes before its buffer": x_with(strides=[-3, 1]),
    "the input begins at byte 18446744073709551615": x_with(offset=2**64 - 1),
    "the input is not aligned to 4 bytes": x_with(shape=[2], offset=2),
    "the input has both strides and a layout": x_with(strides=[3, 1], layout="ab"),
    "the layout 'abc' does not name each of the 2 axes": x_with(layout="abc"),
    "the layout of the input is not a tag": x_with(layout="a\nb"),
    "the input reaches 104 bytes past the end": x_with(layout="aB16b"),
    # Axes
    "axis 1 is repeated": job(pb.SUM, X, axes=[1, -1]),
    "axis 2 is out of range for an input of rank 2": job(pb.SUM, X, axes=[2]),
    "axis -2147483648 is out of range": job(pb.SUM, X, axes=[-(2**31)]),
    "the job lists 9 axes": job(pb.SUM, X, axes=range(9)),
    "axes can be inferred only": job(pb.SUM, X, output(2), infer_axes=pb.Empty()),
    "argmax has no index to give": job(pb.ARGMAX, ones(0, 3), axes=[0]),
    # Outputs
    "the output has the shape (3), but must have (2) or (2, 1)": job(
        pb.SUM, X, output(3), axes=[1]
    ),
    "the output has the shape (3, 2), but must have (2, 3)": job(pb.SOFTMAX, X, output(3, 2)),
    "the output reaches 4 bytes past the end": job(pb.SUM, X, output(2, data=bytes(4)), axes=[1]),
    "the output overlaps itself": job(pb.SUM, X, output(2, strides=[0]), axes=[1]),
    "are for a job that names no output": job(pb.SUM, X, output(), keepdims=True),
    "f8e4m3 is a type for inputs only": job(pb.SUM, X, out_dtype=pb.F8E4M3),
    "indices are i64 or i32, not f32": job(pb.ARGMIN, X, output()),
    "do not fit i32": job(pb.ARGMAX, ones(2**31 + 1), out_dtype=pb.I32),
    "sum has no separate indices output": job(pb.SUM, X, indices=output(dtype=pb.I64)),
    "softmax-backward needs dy": job(pb.SOFTMAX_BACKWARD, X),
    "softmax takes no dy": job(pb.SOFTMAX, X, dy=X),
    "dy has the shape (3, 2)": job(pb.SOFTMAX_BACKWARD, X, dy=inline(VALUES.T)),
    "one must divide the other": job(
        pb.SOFTMAX, inline(np.ones(12, "f4"), layout="A4a"), output(12, layout="A6a")
    ),
    # Options and states
    "sum has no option temperature": job(pb.SUM, X, temperature=2),
    "softmax has no option tie": job(pb.SOFTMAX, X, tie=pb.LAST),
    "temperature is 0, but must be finite and positive": job(pb.SOFTMAX, X, temperature=0),
    "p is 0.5, but must be at least 1": job(pb.NORM, X, p=0.5),
    "p is nan": job(pb.NORM, X, p=nan),
    "alpha is inf, but must be finite": job(pb.SUM, X, alpha=inf),
    "accumulate is f16, but must be f32 or f64": job(pb.SUM, X, accumulate=pb.F16),
    "softmax has no partial states": job(pb.SOFTMAX, X, out_dtype=pb.STATE),
    "state-source must name a type": job(pb.SUM, output(1, dtype=pb.STATE, data=bytes(64))),
}

UNSUPPORTED = {
    "the unknown operator number 0": job(0, X),
    "the unknown operator number 99": job(99, X),
    "the unknown operator number -1": job(-1, X),
    "the input has the unknown type number 0": x_with(dtype=0),
    "the input has the unknown type number 99": x_with(dtype=99),
    "the output has the unknown type number -7": job(pb.SUM, X, out_dtype=-7),
    "the unknown role number 99": with_operands(pb.Operand(role=99, tensor=X)),
    "the unknown role number -1": with_operands(pb.Operand(role=-1, tensor=X)),
    "option device has the unknown number 3": job(pb.SUM, X, device=3),
} | {
    f"option {field.name.replace('_', '-')} has the unknown number {number}": job(
        pb.SUM, X, **{field.name: number}
    )
    for field in pb.Options.DESCRIPTOR.fields
    if field.enum_type
    for number in (-1, len(field.enum_type.values))
}

LIMIT = {
    "the input has rank 9; the limit is 8": job(pb.SUM, ones(*[1] * 9)),
    "the shape (1099511627777) of the input overflows": job(pb.SUM, ones(2**40 + 1)),
    "the shape (4294967296, 4294967296) of the input overflows": job(pb.SUM, ones(2**32, 2**32)),
    "the shape (0, 4611686018427387904, 4)": job(pb.SUM, ones(0, 2**62, 4), axes=[0]),
    "4398046511104 bytes of output is past the limit message-bytes": job(pb.SOFTMAX, ones(2**40)),
    "past the limit message-bytes": job(pb.SUM, X, output(offset=2**64 - 8)),
    "past the limit resident-bytes-per-user": pb.Request(allocate=2**64 - 1),
}

NO_DEVICE = {"no GPU: it was started with --device cpu": job(pb.SUM, X, device=pb.GPU)}

CASES = [
    pytest.param(request, status, words, id=words)
    for status, cases in {
        pb.INVALID: INVALID,
        pb.UNSUPPORTED: UNSUPPORTED,
        pb.LIMIT: LIMIT,
        pb.NO_DEVICE: NO_DEVICE,
    }.items()
    for words, request in cases.items()
]


@pytest.mark.parametrize(("request_", "status", "words"), CASES)
def test_refusal(client, request_, status, words):
    assert_refused(client.ask(request_), status, words)
    client.assert_alive()


def test_explain_checks_a_job_as_running_it_does(client):
    explain = pb.Request(explain=job(pb.SUM, output(2, 3), axes=[0, 0]).job)
    assert_refused(client.ask(explain), pb.INVALID, "axis 0 is repeated")


def messages_in(message):
    yield message
    for field, value in message.ListFields():
        if field.message_type:
            for child in value if field.label == field.LABEL_REPEATED else [value]:
                yield from messages_in(child)


def valid_requests(handle):
    blocked = inline(np.ones(64, "f4"), shape=[2, 5, 2, 2], layout="nChw8c")
    return [
        STATUS,
        job(pb.SUM, X, axes=[1], alpha=2, keepdims=True),
        job(pb.MAX, X, output(3), indices=output(3, dtype=pb.I32), axes=[0], tie=pb.LAST),
        job(pb.NORM, blocked, output(2, 5, 1, 1, layout="aBcd4b"), infer_axes=pb.Empty(), p=3),
        job(pb.SOFTMAX, view(handle, 4, 5), view(handle, 4, 5), temperature=2),
        job(pb.LOG_SOFTMAX_BACKWARD, X, view(handle, 2, 3, strides=[-1, 4], offset=64), dy=X),
        job(pb.VAR, output(2, dtype=pb.STATE, data=bytes(128)), state_source=pb.F32),
        job(pb.LOGSUMEXP, view(handle, 3, 7, strides=[1, 3]), out_dtype=pb.STATE, axes=[-1]),
        pb.Request(explain=job(pb.MEAN, output(300, 70000), all_axes=pb.Empty()).job),
        copy((handle, 0), (handle, 128), 64),
        copy(bytes(16), (handle, 8), 16),
    ]


def test_an_unknown_field_is_refused_at_any_depth(client):
    for valid in valid_requests(client.allocate(256)):
        succeeded(client.ask(valid))
        for place in range(len(list(messages_in(valid)))):
            request = pb.Request.FromString(valid.SerializeToString())
            message = list(messages_in(request))[place]
            message.MergeFromString(UNKNOWN_FIELD)
            words = f"{message.DESCRIPTOR.name} has the unknown field number 111"
            assert_refused(client.ask(request), pb.UNSUPPORTED, words)


def corrupt_bytes(chance, requests):
    body = bytearray(chance.choice(requests).SerializeToString())
    for _ in range(chance.randint(1, 3)):
        at = chance.randrange(len(body) + 1)
        other = chance.choice(requests).SerializeToString()
        flipped = bytes(byte ^ 1 << chance.randrange(8) for byte in body[at : at + 1])
        body[at : at + 1] = chance.choice([flipped, flipped, b"", chance.randbytes(2), other])
    return bytes(body)


def corrupt_fields(chance, requests):
    """Still well formed, so that the damage gets past the decoder."""
    request = pb.Request.FromString(chance.choice(requests[1:]).SerializeToString())
    for _ in range(chance.randint(1, 3)):
        message = chance.choice([m for m in messages_in(request) if m.DESCRIPTOR.fields][1:])
        field = chance.choice([f for f in message.DESCRIPTOR.fields if not f.message_type])
        edges = [0, 1, 2, 3, 4, 5, 8, 15, 21, 64]
        signed = [*edges, -1, -2, -64]
        value = chance.choice(
            {
                field.CPPTYPE_INT64: [*signed, 2**41, 2**56, 2**63 - 1, -(2**63)],
                field.CPPTYPE_UINT64: [*edges, 255, 2**56, 2**63, 2**64 - 1],
                field.CPPTYPE_UINT32: [*edges, 2**32 - 1],
                field.CPPTYPE_DOUBLE: [*signed, 1e-320, 1e308, inf, nan],
                field.CPPTYPE_BOOL: [False, True],
                field.CPPTYPE_STRING: [b"", b"ba", b"Ab2a", b"AB2a3b2a", b"aBx4096b", bytes(1024)],
            }.get(field.cpp_type, signed)
        )
        if field.label == field.LABEL_REPEATED:
            at = chance.randrange(9)
            values = list(getattr(message, field.name))
            getattr(message, field.name)[:] = [*values[:at], value, *values[at + 1 :]]
        else:
            setattr(message, field.name, value)
    return request


@pytest.mark.parametrize("corrupt", [corrupt_bytes, corrupt_fields])
def test_random_corruption(corrupt):
    chance = random.Random(corrupt.__name__)
    seen = Counter()
    with Daemon(message_bytes="512K", resident_bytes="1M") as daemon, Client(daemon) as client:
        requests = valid_requests(client.allocate(256))
        for _ in range(60):
            for reply in client.ask_together(*(corrupt(chance, requests) for _ in range(100))):
                assert bool(reply.message) == (reply.status != pb.OK)
                seen[reply.status] += 1
        assert client.counters()["failed_requests"] == seen.total() - seen[pb.OK]
        client.assert_alive()
    assert all(seen[status] > 50 for status in (pb.OK, pb.INVALID, pb.UNSUPPORTED)), seen
