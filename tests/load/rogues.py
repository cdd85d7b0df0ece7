"""Clients that misbehave. What answers they do read must still be right."""

import errno
import mmap
import os
import select
import socket
from collections import Counter, deque
from contextlib import suppress

import numpy as np
import pytest

from python.support import cmake_setting
from service.wire import (
    DTYPE_NUMBERS,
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


def send_bad_lists(client, chance, _):
    length = chance.choice([1, 100, 20 * KIB])
    position = chance.randrange(length)
    labels, offsets = np.zeros(length, "i8"), np.arange(length)
    labels[position:] = chance.choice([3, 1 << 32, (1 << 63) - 1])
    offsets[position:] = chance.choice([-1, length + 1, 1 << 62])
    op = chance.choice([pb.SUM, pb.SOFTMAX, pb.MEDIAN])
    by_labels, by_offsets, sound = client.ask_together(
        cpu_job(op, ones(length), labels=inline(labels), groups=3),
        cpu_job(op, ones(length), offsets=inline(offsets)),
        cpu_job(pb.SUM, ones(length), offsets=inline(np.array([0, length]))),
    )
    assert_refused(by_labels, pb.INVALID, f"labels[{position}]")
    assert_refused(by_offsets, pb.INVALID, f"offsets[{position}]")
    assert array_of(sound) == [length]


class Operands:
    """Every kind of input in one shared buffer, with an output and guards between them."""

    GUARD = 0x5A

    def __init__(self, client, generator, length):
        self.generator, self.groups = generator, int(generator.choice([3, 200]))
        self.valid = {
            "x": generator.random(length, "f4"),
            "where": np.ones(length, "u1"),
            "labels": generator.integers(-1, self.groups, length),
            "offsets": np.linspace(0, length, self.groups + 1).astype("i8"),
            "q": np.linspace(0, 1, 3),
            "edges": np.linspace(0, 1, 100),
            "out": np.zeros(length, "f4"),
        }
        room = 8 * length + 4 * KIB
        shared = client.share(room * len(self.valid))
        self.memory = shared.floats.view("u1")
        self.memory[:] = self.GUARD
        self.guards = np.ones(len(self.memory), bool)
        self.arrays, self.views = {}, {}
        for number, (name, array) in enumerate(self.valid.items()):
            place = slice(number * room + KIB, number * room + KIB + array.nbytes)
            dtype = pb.BOOL if name == "where" else DTYPE_NUMBERS[array.dtype]
            self.guards[place] = False
            self.arrays[name] = self.memory[place].view(array.dtype)
            self.views[name] = view(shared.handle, len(array), dtype=dtype, offset=place.start)
        self.restore()

    def restore(self):
        for name, array in self.valid.items():
            self.arrays[name][:] = array

    def rewrite(self):
        """Shuffles an input, makes it constant, or fills it with any bytes."""
        name = self.generator.choice([*self.valid][:-1])
        array, valid = self.arrays[name], self.valid[name]
        match self.generator.integers(3):
            case 0:
                array[:] = self.generator.permutation(valid)
            case 1:
                array[:] = self.generator.choice(valid)
            case 2:
                array[:] = np.frombuffer(self.generator.bytes(array.nbytes), array.dtype)

    def part(self, name, *shape):
        whole = self.views[name]
        return view(whole.buffer, *shape, dtype=whole.dtype, offset=whole.offset)

    def jobs(self, device):
        def job_with(op, *names, **fields):
            fields |= {name: self.views[name] for name in ("x", *names)}
            return job(op, device=device, groups=self.groups * ("labels" in names), **fields)

        rows = len(self.valid["x"]) // 16
        table, chosen = self.part("x", rows, 16), self.part("where", rows)
        return [
            job_with(pb.SUM, "labels", "where"),
            job_with(pb.ARGMAX, "offsets"),
            job_with(pb.SOFTMAX, "labels", "out"),
            job_with(pb.SOFTMAX, "offsets", "where", "out"),
            job_with(pb.QUANTILE, "q", "where"),
            job_with(pb.QUANTILE, "q", "labels"),
            job_with(pb.MEDIAN, "offsets"),
            job_with(pb.HISTOGRAM, "edges", "where"),
            job_with(pb.COSINE, "where", y=self.views["labels"]),
            job(
                pb.SEARCH, table, queries=self.part("x", 3, 16), where=chosen, k=100, device=device
            ),
        ]


def rewrite_inputs_in_use(client, chance, _, device=pb.CPU, length=32 * KIB):
    """That may spoil its results, or fail them. The same jobs are then right again in peace."""
    operands = Operands(client, np.random.default_rng(chance.getrandbits(32)), length)
    for request in chance.sample(operands.jobs(device), 3):
        before = succeeded(client.ask(request)).outputs, operands.arrays["out"].tobytes()
        route = client.send(request)

        # Mostly the lists are valid, so that many jobs get past their check.
        while not select.select([client.socket], [], [], chance.random() / 4000)[0]:
            operands.rewrite() if chance.randint(0, 1) else operands.restore()
        assert client.wait(route).status in (pb.OK, pb.INVALID)
        assert (operands.memory[operands.guards] == operands.GUARD).all()
        operands.restore()
        assert (succeeded(client.ask(request)).outputs, operands.arrays["out"].tobytes()) == before
        operands.restore()


MISDEEDS = [
    flood_without_reading,
    send_half_a_frame,
    free_buffers_in_use,
    shrink_a_buffer_in_use,
    abandon_a_long_job,
    remove_a_published_tensor_in_use,
    send_bad_lists,
    rewrite_inputs_in_use,
]

# Spoilt offsets can send two threads to one place of the rogue's own output, which is a race.
if "thread" in cmake_setting("GRED_SANITIZE"):
    MISDEEDS.remove(rewrite_inputs_in_use)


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
