"""Clients that misbehave. What answers they do read must still be right."""

import errno
import mmap
import os
import socket
from collections import Counter, deque
from contextlib import suppress

import numpy as np
import pytest

from service.wire import (
    KIB,
    MIB,
    SHARE,
    STATUS,
    Client,
    array_of,
    assert_refused,
    frame,
    inline,
    job,
    memfd,
    ones,
    pb,
    succeeded,
    view,
)

FIRST_USER = 61000  # as in support.c
USERS = [FIRST_USER + number for number in range(4)] if os.geteuid() == 0 else [None]
LINGERING = 12


def cpu_job(*arguments, **fields):
    """The simulator would take seconds over most of what a rogue asks for."""
    return job(*arguments, device=pb.CPU, **fields)


def flood_without_reading(client, chance, _):
    """Sends until the socket is full, or 2 MiB have gone."""
    request = chance.choice(
        [STATUS, cpu_job(pb.SUM, ones(100)), cpu_job(pb.SOFTMAX, ones(4 * KIB)), b"\xff" * 40]
    )
    client.socket.setblocking(False)
    with suppress(BlockingIOError):
        for _ in range(32):
            requests = bytearray()
            while len(requests) < 64 * KIB:
                requests += frame(client.new_route(), request)
            if client.socket.send(requests) < len(requests):
                break


def send_half_a_frame(client, chance, _):
    request = cpu_job(pb.SUM, inline(np.ones(chance.choice([1, KIB, 200 * KIB]), "f4")))
    whole = frame(client.new_route(), request)
    half = whole[: chance.randrange(1, chance.choice([16, len(whole)]))]
    with memfd(4 * KIB) as file:
        socket.send_fds(client.socket, [half[:1]], [file.fileno()] * chance.randint(0, 1))
    client.socket.sendall(half[1:])


def free_buffers_in_use(client, chance, _):
    count, repeats = chance.randint(1, 64), chance.randint(1, 16 * KIB)
    shared, resident = client.share(4 * count), client.allocate(4 * count)
    shared.floats[:] = 1
    client.write(resident, shared.floats)
    long, short, *releases, late = client.ask_together(
        cpu_job(pb.SUM, view(shared.handle, repeats, count, strides=[0, 1])),
        job(pb.SUM, view(resident, count)),
        pb.Request(release=shared.handle),
        pb.Request(release=resident),
        job(pb.SUM, view(chance.choice([shared.handle, resident]), count)),
    )
    assert (array_of(long), array_of(short)) == (repeats * count, count)
    assert [reply.status for reply in releases] == [pb.OK, pb.OK]
    assert late.status == pb.INVALID


def shrink_a_buffer_in_use(client, chance, _):
    """The seal forbids that. It does not forbid a hole, which reads as zeros."""
    count = 64 * KIB
    with memfd(4 * count) as file, mmap.mmap(file.fileno(), 4 * count) as memory:
        memory.write(np.ones(count, "f4").tobytes())
        handle = succeeded(client.ask(SHARE, file)).buffer
        route = client.send(cpu_job(pb.SUM, view(handle, 16, count, strides=[0, 1])))
        with pytest.raises(OSError, match=os.strerror(errno.EPERM)):
            file.truncate(chance.randrange(4 * count))
        if hole := chance.randint(0, 1):
            memory.madvise(mmap.MADV_REMOVE)
        assert (0 if hole else 16 * count) <= array_of(client.wait(route)) <= 16 * count
    with memfd(4 * count, seals=0) as file:
        assert_refused(client.ask(SHARE, file), pb.INVALID, "seal")


def abandon_a_long_job(client, chance, _):
    handle = client.share(4 * KIB).handle
    chain = [cpu_job(pb.SUM, view(handle, 1 << 36, strides=[0]), view(handle, offset=4))]
    chain += [job(pb.SUM, view(handle, 2), follows=True), pb.Request(allocate=MIB)]
    client.send_together(chain * chance.randint(1, 4))
    succeeded(client.ask(STATUS))
    client.close()


def remove_a_published_tensor_in_use(client, chance, connect):
    count, handle = chance.randint(1, 64), client.allocate(256)
    client.write(handle, np.ones(count, "f4"))
    tensor = pb.Publish(name="fleeting", tensor=view(handle, count), to_everyone=True)
    succeeded(client.ask(pb.Request(publish=tensor)))
    name = pb.Name(name="fleeting", owner=client.user or os.geteuid())
    with connect() as reader:
        request = job(pb.SUM, view(succeeded(reader.ask(pb.Request(open=name))).buffer, count))
        routes = reader.send_together([request] * 8)
        succeeded(client.ask(pb.Request(remove=name)))
        for reply in map(reader.wait, routes):
            assert reply.status == pb.LOST or array_of(reply) == count
        assert reader.ask(request).status == pb.LOST


MISDEEDS = [
    flood_without_reading,
    send_half_a_frame,
    free_buffers_in_use,
    shrink_a_buffer_in_use,
    abandon_a_long_job,
    remove_a_published_tensor_in_use,
]


def misbehave(daemon, chance, goes_on):
    """Does every misdeed in turn, once and then while `goes_on()`, and returns their counts.

    A connection stays as its misdeed left it until several more have been done.
    """

    def connect():
        user = chance.choice(USERS)
        client = Client(daemon, user)
        client.user = user
        return client

    done, lingering = Counter(), deque()
    try:
        while not done or goes_on():
            for misdeed in chance.sample(MISDEEDS, len(MISDEEDS)):
                lingering.append(connect())
                misdeed(lingering[-1], chance, connect)
                done[misdeed.__name__] += 1
                if len(lingering) > LINGERING:
                    lingering.popleft().close()
    finally:
        for client in lingering:
            client.close()
    return done
