"""Small jobs of different shapes and owners share launches."""

import fcntl
import os
import random
from contextlib import ExitStack, contextmanager

import numpy as np
import pytest

from harness import Daemon
from load.rogues import USERS
from service.wire import (
    MIB,
    STATUS,
    Client,
    array_of,
    assert_refused,
    inline,
    job,
    pb,
    succeeded,
    view,
)

CLIENTS, JOBS, MOST_LAUNCHES = 16, 1000, 50


class Gate:
    """The simulator's log as a pipe. While that is full, every runtime call waits."""

    def __init__(self, path):
        os.mkfifo(path)
        self.pipe = os.open(path, os.O_RDWR | os.O_NONBLOCK)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        os.close(self.pipe)

    def lines(self):
        return os.read(self.pipe, MIB).decode().splitlines()

    def shut(self):
        self.lines()
        size = fcntl.fcntl(self.pipe, fcntl.F_GETPIPE_SZ)
        assert os.write(self.pipe, b"\n" * size) == size

    def open(self):
        fcntl.fcntl(self.pipe, fcntl.F_SETPIPE_SZ, MIB)

    def queue_up(self, requests):
        """Returns the replies to (client, request) pairs, none of which runs before all are in."""
        self.shut()
        try:
            routes = [client.send(request) for client, request in requests]
            for client in dict(requests):
                succeeded(client.ask(STATUS))
                assert not client.unclaimed, "a job got past the gate"
        finally:
            self.open()
        return [client.wait(route) for (client, _), route in zip(requests, routes, strict=True)]

    def launches(self):
        return [line for line in self.lines() if line.startswith("launch ")]


@contextmanager
def gated(folder, simulator="hip64", env=None, **settings):
    env = {"GPUSIM_LOG": str(folder / "log")} | (env or {})
    with Gate(folder / "log") as gate, Daemon(simulator=simulator, env=env, **settings) as daemon:
        yield gate, daemon


@pytest.mark.parametrize(
    ("simulator", "operators"), [("cuda", [pb.SUM]), ("hip64", [pb.SUM, pb.MAX])]
)
def test_a_thousand_queued_jobs_take_at_most_fifty_launches(tmp_path, simulator, operators):
    chance, numbers = random.Random(1), np.random.default_rng(1)
    shapes = chance.sample([(rows, n) for rows in range(1, 4) for n in range(2, 400)], JOBS)
    work = [(chance.choice(operators), numbers.standard_normal(s, dtype="f4")) for s in shapes]

    def requests(device):
        return [job(op, inline(x), axes=[1], device=device) for op, x in work]

    with gated(tmp_path, simulator) as (gate, daemon), ExitStack() as stack:
        users = [USERS[number % len(USERS)] for number in range(CLIENTS)]
        clients = [stack.enter_context(Client(daemon, user)) for user in users]
        alone = [succeeded(clients[0].ask(request)).outputs for request in requests(pb.CPU)]
        for op in operators:
            clients[0].run(op, inline(np.ones((2, 3), "f4")), axes=[1])

        queued = [(clients[n % CLIENTS], request) for n, request in enumerate(requests(pb.GPU))]
        replies = [succeeded(reply) for reply in gate.queue_up(queued)]
        launches = len(gate.launches())

    print(f"{launches} launches")
    assert [reply.outputs for reply in replies] == alone
    assert {reply.report.device for reply in replies} == {pb.GPU}
    assert 0 < launches <= MOST_LAUNCHES


def two_pass_sum(rows, value=1):
    return job(pb.SUM, inline(np.float32(value), shape=(rows, 100_000), strides=[0, 0]), axes=[1])


def fill_the_pool(client, jobs):
    """With spare workspaces at hand, a job makes no runtime call before it is queued."""
    for handle in [client.allocate(512) for _ in range(jobs)]:
        client.release(handle)


def test_small_jobs_of_two_passes_share_the_launch_of_each(tmp_path):
    with gated(tmp_path, gpu_streams=1) as (gate, daemon), Client(daemon) as client:
        succeeded(client.ask(two_pass_sum(1)))
        fill_the_pool(client, 20)
        replies = gate.queue_up([(client, two_pass_sum(1, value)) for value in range(20)])
        lines = gate.lines()
    assert [array_of(reply)[0] for reply in replies] == [100_000 * value for value in range(20)]
    # The first few are a batch of their own, which waits at the gate.
    waits = sum(line.startswith("wait ") for line in lines)
    assert sum(line.startswith("launch ") for line in lines) == 2 * waits <= 4


def test_a_job_that_is_queued_whole_costs_its_owner_no_less_and_others_no_more(tmp_path):
    """One connection's jobs move six times the bytes of the other's, and so go a sixth as often."""
    env = {"GPUSIM_MOST_BLOCKS": "1"}
    with (
        gated(tmp_path, env=env, gpu_streams=1) as (gate, daemon),
        Client(daemon) as heavy,
        Client(daemon) as light,
    ):
        large = job(pb.SUM, view(heavy.allocate(4), 3_000_000, strides=[0]))
        small = job(pb.MAX, view(light.allocate(4), 500, 1000, strides=[0, 0]), axes=[1])
        for client, request in (heavy, large), (light, small):
            succeeded(client.ask(request))
        for handle in [heavy.allocate(1536) for _ in range(10)]:
            heavy.release(handle)
        for reply in gate.queue_up([(heavy, large)] * 10 + [(light, small)] * 60):
            succeeded(reply)
        order = "".join(
            "s" if "extremum" in one else "L" for one in gate.launches() if "PASS_FOLD" in one
        )
    runs_between = [len(run) for run in order.split("L") if run][1:-1]
    assert len(runs_between) >= 7 and set(runs_between) <= {5, 6, 7}, order


@pytest.mark.parametrize(("action", "code"), [("refuse", 1), ("overload", 701)])
def test_a_refused_launch_fails_only_its_own_jobs(tmp_path, action, code):
    # Three launches warm up. However the next jobs fall into batches, the fifth launch is in one
    # that has both kernels.
    env = {"GPUSIM_FAULT": f"cuLaunchKernel:5:{action}"}
    maximum, total = job(pb.MAX, inline(np.float32([1, 7, 2]))), two_pass_sum(1)
    with gated(tmp_path, "cuda", env, gpu_streams=1) as (gate, daemon), Client(daemon) as client:
        for request in maximum, total:
            succeeded(client.ask(request))
        first, summed, last = gate.queue_up([(client, one) for one in (maximum, total, maximum)])
        merges = sum("PASS_MERGE" in one for one in gate.launches())

        if summed.status == pb.OK:
            assert_refused(last if last.status else first, pb.NO_DEVICE, f"(cuda error {code})")
            assert (array_of(summed), merges) == (100_000, 1)
        else:
            assert_refused(summed, pb.NO_DEVICE, f"(cuda error {code})")
            assert (array_of(first), array_of(last), merges) == (7, 7, 0)
        assert array_of(client.ask(total)) == 100_000
