"""A client on a raw socket that shares no code with the product, and the makings of its jobs."""

import fcntl
import itertools
import mmap
import os
import runpy
import signal
import socket
import struct
import subprocess
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np

from harness import ROOT, require

GREETING_OF_REQ = b"\0SP\0\0\x30\0\0"
GREETING_OF_REP = b"\0SP\0\0\x31\0\0"
PATIENCE_SECONDS = 30
KIB, MIB = 1 << 10, 1 << 20
ALICE, BOB = 60001, 60002


def generate_messages():
    with tempfile.TemporaryDirectory() as folder:
        command = ["protoc", f"-I{ROOT / 'proto'}", f"--python_out={folder}", "gpureduce.proto"]
        subprocess.run(command, check=True)
        return SimpleNamespace(**runpy.run_path(f"{folder}/gpureduce_pb2.py"))


pb = generate_messages()

DTYPES = {pb.F16: "f2", pb.F32: "f4", pb.F64: "f8", pb.U8: "u1", pb.I32: "i4", pb.I64: "i8"}
DTYPE_NUMBERS = {np.dtype(name): number for number, name in DTYPES.items()}
STATUS = pb.Request(status=pb.Empty())
SHARE = pb.Request(share=pb.Empty())


def inline(array, **fields):
    array = np.asarray(array)
    usual = {"dtype": DTYPE_NUMBERS[array.dtype], "shape": array.shape, "data": array.tobytes()}
    return pb.Tensor(**usual | fields)


def view(handle, *shape, dtype=pb.F32, **fields):
    return pb.Tensor(dtype=dtype, shape=shape, buffer=handle, **fields)


def ones(*shape):
    """Any number of f32 ones, in four bytes."""
    return inline(np.float32(1), shape=shape, strides=[0] * len(shape))


def job(op, x, out=None, *, dy=None, indices=None, axes=None, **fields):
    """A request for a job. Keywords are roles, fields of Job, or fields of its Options."""
    tensors = {pb.X: x, pb.DY: dy, pb.OUT: out, pb.INDICES: indices}
    tensors |= {role: fields.pop(n.lower()) for n, role in pb.Role.items() if n.lower() in fields}
    operands = [pb.Operand(role=role, tensor=t) for role, t in tensors.items() if t is not None]
    options = {n: fields.pop(n) for n in {*pb.Options.DESCRIPTOR.fields_by_name} & {*fields}}
    axes = None if axes is None else pb.Axes(axes=axes)
    return pb.Request(job=pb.Job(op=op, operands=operands, axes=axes, options=options, **fields))


def endless(out=None):
    """A job of many minutes: it is still in flight when a test ends, and is then cancelled."""
    return job(pb.SUM, ones(1 << 40), out)


def copy(source, to, size):
    """Each end is a (buffer, offset) pair; the source may be bytes, and `to` None."""

    def range_of(end):
        return end and pb.Range(buffer=end[0], offset=end[1])

    fields = {"data": source} if isinstance(source, bytes) else {"from": range_of(source)}
    return pb.Request(copy=pb.Copy(to=range_of(to), bytes=size, **fields))


def publish(name, tensor, **fields):
    return pb.Request(publish=pb.Publish(name=name, tensor=tensor, **fields))


def array_of(reply, number=0):
    """A row-major output that came with a reply."""
    tensor = succeeded(reply).outputs[number].tensor
    return np.frombuffer(tensor.data, DTYPES[tensor.dtype]).reshape(tensor.shape)


def succeeded(reply):
    assert reply.status == pb.OK, reply.message
    return reply


def assert_refused(reply, status, words):
    assert (reply.status, words in reply.message) == (status, True), reply.message or reply


def memfd(size, seals=fcntl.F_SEAL_SHRINK):
    file = os.fdopen(os.memfd_create("service-test", os.MFD_ALLOW_SEALING), "r+b", buffering=0)
    file.truncate(size)
    fcntl.fcntl(file, fcntl.F_ADD_SEALS, seals)
    return file


def frame(route, body):
    body = body if isinstance(body, bytes) else body.SerializeToString()
    return b"\1" + struct.pack(">Q", len(route) + len(body)) + route + body


def eventually(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.002)


@contextmanager
def paused(daemon):
    """What is sent meanwhile arrives all at once."""
    daemon.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        daemon.process.send_signal(signal.SIGCONT)


def connect(daemon, user=None):
    """A bare socket. Being root is what lets a test be several users."""
    bare = socket.socket(socket.AF_UNIX)
    bare.settimeout(PATIENCE_SECONDS)
    if user is None:
        bare.connect(daemon.socket)
        return bare
    require(os.geteuid() == 0, "only root can connect as another user")
    os.chmod(daemon.folder, 0o711)
    os.chmod(daemon.socket, 0o666)
    os.seteuid(user)
    try:
        bare.connect(daemon.socket)
    finally:
        os.seteuid(0)
    return bare


@dataclass
class Shared:
    handle: int
    floats: np.ndarray


class Client:
    """One connection. A request is a message or its bytes, and is known by its route."""

    def __init__(self, daemon, user=None, greeting=GREETING_OF_REQ):
        self.socket = connect(daemon, user)
        self.stream = self.socket.makefile("rb")
        self.numbers = itertools.count(1)
        self.unclaimed = {}
        assert self.stream.read(8) == GREETING_OF_REP
        if greeting:
            self.socket.sendall(greeting)

    def close(self):
        self.stream.close()
        self.socket.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def new_route(self):
        return struct.pack(">I", 1 << 31 | next(self.numbers))

    def send(self, request, file=None):
        route = self.new_route()
        if file:
            socket.send_fds(self.socket, [frame(route, request)], [file.fileno()])
        else:
            self.socket.sendall(frame(route, request))
        return route

    def send_together(self, requests):
        """In one write: the daemon has taken in a short batch before any large job of it ends."""
        routes = [self.new_route() for _ in requests]
        self.socket.sendall(b"".join(map(frame, routes, requests)))
        return routes

    def receive(self):
        prefix = self.stream.read(9)
        assert prefix[:1] == b"\1", "the daemon hung up"
        content = self.stream.read(struct.unpack(">Q", prefix[1:])[0])
        end = next(at + 4 for at in range(0, len(content), 4) if content[at] & 0x80)
        return content[:end], pb.Reply.FromString(content[end:])

    def wait(self, route):
        while route not in self.unclaimed:
            arrived, reply = self.receive()
            assert arrived not in self.unclaimed, "a request was answered twice"
            self.unclaimed[arrived] = reply
        return self.unclaimed.pop(route)

    def was_hung_up_on(self):
        try:
            return self.stream.read(1) == b""
        except ConnectionResetError:
            return True

    def ask(self, request, file=None):
        return self.wait(self.send(request, file))

    def ask_together(self, *requests):
        return [self.wait(route) for route in self.send_together(requests)]

    def run(self, *arguments, **fields):
        return array_of(self.ask(job(*arguments, **fields)))

    def assert_alive(self):
        assert self.run(pb.SUM, inline(np.float32([1, 2, 3]))) == 6

    def counters(self):
        return {figure.name: figure.value for figure in succeeded(self.ask(STATUS)).daemon.counters}

    def limits(self):
        return {figure.name: figure.value for figure in succeeded(self.ask(STATUS)).daemon.limits}

    def share(self, size):
        with memfd(size) as file:
            floats = np.frombuffer(mmap.mmap(file.fileno(), size), "f4")
            return Shared(succeeded(self.ask(SHARE, file)).buffer, floats)

    def allocate(self, size):
        return succeeded(self.ask(pb.Request(allocate=size))).buffer

    def release(self, handle):
        succeeded(self.ask(pb.Request(release=handle)))

    def write(self, handle, array, offset=0):
        succeeded(self.ask(copy(array.tobytes(), (handle, offset), array.nbytes)))

    def read(self, handle, count, offset=0):
        """`count` f32 values."""
        return np.frombuffer(
            succeeded(self.ask(copy((handle, offset), None, 4 * count))).data, "f4"
        )
