"""Small jobs of different shapes and owners share launches."""

import fcntl
import os
import random
from contextlib import ExitStack

import numpy as np
import pytest

from harness import Daemon
from load.rogues import USERS
from service.wire import MIB, STATUS, Client, inline, job, pb, succeeded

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


@pytest.mark.parametrize(
    ("simulator", "operators"), [("cuda", [pb.SUM]), ("hip64", [pb.SUM, pb.MAX])]
)
def test_a_thousand_queued_jobs_take_at_most_fifty_launches(tmp_path, simulator, operators):
    chance, numbers = random.Random(1), np.random.default_rng(1)
    shapes = chance.sample([(rows, n) for rows in range(1, 4) for n in range(2, 400)], JOBS)
    work = [(chance.choice(operators), numbers.standard_normal(s, dtype="f4")) for s in shapes]

    def requests(device):
        return [job(op, inline(x), axes=[1], device=device) for op, x in work]

    with (
        Gate(tmp_path / "log") as gate,
        Daemon(simulator=simulator, env={"GPUSIM_LOG": str(tmp_path / "log")}) as daemon,
        ExitStack() as stack,
    ):
        users = [USERS[number % len(USERS)] for number in range(CLIENTS)]
        clients = [stack.enter_context(Client(daemon, user)) for user in users]
        alone = [succeeded(clients[0].ask(request)).outputs for request in requests(pb.CPU)]
        for op in operators:
            clients[0].run(op, inline(np.ones((2, 3), "f4")), axes=[1])

        gate.shut()
        try:
            routes = [clients[n % CLIENTS].send(r) for n, r in enumerate(requests(pb.GPU))]
            for client in clients:
                succeeded(client.ask(STATUS))
                assert not client.unclaimed, "a job got past the gate"
        finally:
            gate.open()
        replies = [succeeded(clients[n % CLIENTS].wait(route)) for n, route in enumerate(routes)]
        launches = sum(line.startswith("launch ") for line in gate.lines())

    print(f"{launches} launches")
    assert [reply.outputs for reply in replies] == alone
    assert {reply.report.device for reply in replies} == {pb.GPU}
    assert 0 < launches <= MOST_LAUNCHES
