"""The daemon lives on when it has no memory, no descriptors, or no reader for its log."""

import fcntl
import os
import re
import resource
import select
import socket
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from harness import BUILD, Daemon
from service.wire import (
    MIB,
    PATIENCE_SECONDS,
    SHARE,
    STATUS,
    Client,
    assert_refused,
    connect,
    eventually,
    job,
    memfd,
    ones,
    pb,
    succeeded,
)


def limit_address_space(daemon, more):
    if re.search(r"^GRED_SANITIZE:\w+=.", (BUILD / "CMakeCache.txt").read_text(), re.M):
        pytest.skip("a sanitizer aborts when it has no memory for itself")
    pages = int(Path(f"/proc/{daemon.process.pid}/statm").read_text().split()[0])
    limit = pages * resource.getpagesize() + more
    resource.prlimit(daemon.process.pid, resource.RLIMIT_AS, (limit, limit))


def allocate_until_refused(client, size):
    handles = []
    while (reply := client.ask(pb.Request(allocate=size))).status == pb.OK:
        handles.append(reply.buffer)
    assert reply.status == pb.NO_MEMORY, reply.message
    return handles


@pytest.mark.parametrize("kind", ["resident", "shared"])
def test_out_of_memory_a_buffer_can_still_be_freed(kind):
    with Daemon(threads=1) as daemon, Client(daemon) as client:
        shared = client.share(8 * MIB).handle
        limit_address_space(daemon, 200 * MIB)
        handles = allocate_until_refused(client, 8 * MIB)
        with memfd(8 * MIB) as file:
            assert client.ask(SHARE, file).status == pb.NO_MEMORY
        client.release(shared if kind == "shared" else handles[0])
        eventually(lambda: client.ask(pb.Request(allocate=8 * MIB)).status == pb.OK)
        client.assert_alive()


def test_with_no_memory_at_all_only_requests_and_connections_fail():
    with Daemon(threads=1) as daemon:
        with Client(daemon) as client, ExitStack() as stack:
            limit_address_space(daemon, 32 * MIB)
            for size in 8 * MIB, MIB // 4, 4096:
                allocate_until_refused(client, size)
            for _ in range(300):
                stack.enter_context(connect(daemon)).recv(8)

        def has_recovered():
            try:
                with Client(daemon) as newcomer:
                    return newcomer.ask(pb.Request(allocate=8 * MIB)).status == pb.OK
            except (AssertionError, ConnectionError):
                assert daemon.process.poll() is None, daemon.log
                return False

        eventually(has_recovered)


def test_out_of_descriptors_only_the_request_to_share_fails():
    with Daemon() as daemon, Client(daemon) as client, memfd(4096) as file:
        kept = client.allocate(4)
        pid, files = daemon.process.pid, resource.RLIMIT_NOFILE
        before = resource.prlimit(pid, files)
        resource.prlimit(pid, files, (3, before[1]))
        routes = [client.send(SHARE, file) for _ in range(10)] + [client.send(STATUS, file)]
        for route in routes[:-1]:
            assert_refused(client.wait(route), pb.LIMIT, "out of file descriptors")
        succeeded(client.wait(routes[-1]))

        # No connection ends to say that there is room again.
        with connect(daemon) as waiting:
            eventually(lambda: "new connections wait" in daemon.log)
            resource.prlimit(pid, files, before)
            assert waiting.recv(8)
        succeeded(client.ask(SHARE, file))
        client.release(kept)


def pipe():
    reading, writing = os.pipe()
    fcntl.fcntl(writing, fcntl.F_SETPIPE_SZ, 4096)
    return reading, writing


def journal():
    return [end.detach() for end in socket.socketpair()]


def read_until(descriptor, pattern):
    text = b""
    while not re.search(pattern, text[-100000:]):
        assert select.select([descriptor], [], [], PATIENCE_SECONDS)[0], text[-200:]
        more = os.read(descriptor, 1 << 16)
        assert more, text[-200:]
        text += more
    return text


@contextmanager
def logging_to(make_ends):
    """A daemon that logs each job, and the end from which to read that."""
    reading, writing = make_ends()
    daemon = Daemon(log_jobs="yes")

    def start():
        (daemon.folder / "log").touch()
        daemon.process = subprocess.Popen(daemon.command, env=daemon.env, stderr=writing)
        read_until(reading, rb"ready on.*\n")
        return daemon

    daemon.start = start
    with open(reading, "rb"), open(writing, "wb"), daemon:
        yield daemon, reading
        assert os.get_blocking(writing), "other processes share this file"


JOBS = 10000


def flood(daemon):
    with Client(daemon) as client:
        for _ in range(JOBS // 500):
            client.ask_together(*[job(pb.SUM, ones(*[1] * 8))] * 500)


@pytest.mark.parametrize("make_ends", [pipe, journal, os.openpty])
def test_a_log_that_is_not_read_loses_lines_and_says_how_many(make_ends):
    with logging_to(make_ends) as (daemon, reading):
        flood(daemon)
        *lines, last = read_until(reading, rb"dropped \d+ lines.*\n").decode().splitlines()
    assert len(set(lines)) == 1 and lines[0].startswith("gpureduced: job op=sum")
    assert len(lines) + int(last.split()[2]) == JOBS


def test_a_log_that_is_not_read_does_not_keep_the_daemon_from_stopping():
    with logging_to(pipe) as (daemon, _):
        flood(daemon)
        daemon.stop()
