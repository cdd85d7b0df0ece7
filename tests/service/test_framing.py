"""From bytes to requests: split frames, routes, refusals that keep the connection, pipelining."""

import random
import select
import struct
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from harness import Daemon
from service.wire import (
    GREETING_OF_REP,
    GREETING_OF_REQ,
    KIB,
    MIB,
    STATUS,
    Client,
    array_of,
    assert_refused,
    frame,
    inline,
    job,
    ones,
    pb,
    succeeded,
    view,
)

ID = b"\x80\0\0\7"


def sum_to(count):
    return job(pb.SUM, inline(np.arange(count + 1, dtype="i4")))


def triangle(count):
    return count * (count + 1) // 2


def test_a_greeting_and_a_frame_byte_by_byte(daemon):
    with Client(daemon, greeting=b"") as client:
        for byte in GREETING_OF_REQ + frame(ID, sum_to(4)):
            client.socket.sendall(bytes([byte]))
            time.sleep(0.001)
        assert array_of(client.wait(ID)) == 10


def test_a_request_in_the_same_write_as_the_greeting(daemon):
    with Client(daemon, greeting=GREETING_OF_REQ + frame(ID, sum_to(4))) as client:
        assert array_of(client.wait(ID)) == 10


@pytest.mark.parametrize("seed", range(3))
def test_frames_of_many_sizes_cut_anywhere(client, seed):
    chance = random.Random(seed)
    counts = {client.new_route(): int(2 ** chance.uniform(0, 17)) for _ in range(60)}
    stream = memoryview(b"".join(frame(route, sum_to(count)) for route, count in counts.items()))
    while stream:
        stream = stream[client.socket.send(stream[: int(2 ** chance.uniform(0, 17))]) :]
        time.sleep(0.0002)
    for route, count in counts.items():
        assert array_of(client.wait(route)) == triangle(count)


@pytest.mark.parametrize("hops", [1, 2, 7])
def test_a_reply_repeats_the_route(client, hops):
    route = b"".join(struct.pack(">I", 1000 + hop) for hop in range(hops)) + ID
    client.socket.sendall(frame(route, sum_to(3)))
    assert array_of(client.wait(route)) == 6


def test_one_id_by_two_routes_is_two_requests(client):
    routes = [b"\0\0\0\1" + ID, b"\0\0\0\2" + ID]
    client.socket.sendall(b"".join(frame(route, job(pb.SUM, ones(MIB))) for route in routes))
    assert [array_of(client.wait(route)) for route in routes] == [MIB, MIB]


NOT_THE_PROTOCOL = {
    "the greeting of REP": GREETING_OF_REP,
    "another protocol": b"GET / HTTP/1.1\r\n\r\n",
    "a bad frame byte": GREETING_OF_REQ + b"\2" + frame(ID, STATUS)[1:],
    "a frame too short for an id": GREETING_OF_REQ + frame(b"\x80\0", b""),
    "a route without an id": GREETING_OF_REQ + frame(bytes(8), b""),
    "too many hops": GREETING_OF_REQ + frame(bytes(32) + ID, STATUS),
}


@pytest.mark.parametrize("sent", NOT_THE_PROTOCOL.values(), ids=NOT_THE_PROTOCOL)
def test_broken_framing_ends_that_connection_alone(daemon, client, sent):
    with Client(daemon, greeting=sent) as stranger:
        assert stranger.was_hung_up_on()
    client.assert_alive()


def test_an_oversized_message_is_refused_before_it_has_arrived(client):
    oversized = frame(ID, bytes(16 * MIB + 1))
    client.socket.sendall(oversized[:100])
    assert_refused(client.wait(ID), pb.LIMIT, "message-bytes of 16777216")
    client.socket.sendall(oversized[100:])
    client.assert_alive()


def test_the_largest_length_is_refused_like_any_other(client):
    client.socket.sendall(b"\1" + b"\xff" * 8 + ID)
    assert_refused(client.wait(ID), pb.LIMIT, "message-bytes")


def test_a_resent_id_runs_once_while_it_is_in_flight(client):
    total = client.share(4)
    add = frame(ID, job(pb.SUM, ones(MIB), view(total.handle), beta=1))
    client.socket.sendall(add * 3)
    succeeded(client.wait(ID))
    assert client.read(total.handle, 1) == MIB
    assert not client.unclaimed

    client.socket.sendall(add)
    succeeded(client.wait(ID))
    assert total.floats[0] == 2 * MIB


@pytest.mark.parametrize("unanswered", [4096, 3])
def test_ten_thousand_pipelined_requests(unanswered):
    # Every seventh is too large for the loop thread, so replies overtake one another.
    counts = [20000 + i if i % 7 == 0 else i % 100 for i in range(10000)]
    requests = [job(pb.SUM, ones(count)) for count in counts]
    with (
        Daemon(unanswered_requests=unanswered) as daemon,
        Client(daemon) as client,
        ThreadPoolExecutor(1) as writer,
    ):
        routes = writer.submit(client.send_together, requests)
        replies = dict(client.receive() for _ in counts)
        assert [array_of(replies[route]) for route in routes.result()] == counts
        assert client.counters()["cpu_jobs"] == len(counts)


def test_a_client_that_does_not_read_holds_up_only_itself(daemon, client):
    """Each request is answered with 4 KiB. The daemon must stop reading, and lose nothing."""
    request = job(pb.SUM, ones(KIB), axes=[]).SerializeToString()
    with Client(daemon) as deaf:
        before = client.counters()["cpu_jobs"]
        routes = []
        while select.select([], [deaf.socket], [], 0.3)[1]:
            routes += deaf.send_together([request] * 20)
            assert len(routes) < 100000
        assert client.counters()["cpu_jobs"] - before < len(routes)
        client.assert_alive()
        for route in routes:
            assert deaf.wait(route).outputs[0].tensor.data == np.ones(KIB, "f4").tobytes()


def test_every_reply_has_a_body(client):
    """pynng raises on a message without one."""
    handle = client.allocate(4)
    for request in [
        pb.Request(copy=pb.Copy(data=b"1", bytes=1, to=pb.Range(buffer=handle))),
        pb.Request(release=handle),
        pb.Request(cancel=1),
        pb.Request(list_published=pb.Empty()),
    ]:
        reply = client.ask(request)
        assert reply.status == pb.OK and reply.ByteSize() > 0
