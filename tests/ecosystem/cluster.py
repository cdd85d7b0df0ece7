"""A dask.distributed cluster of three hosts, each with a worker and a daemon of its own.

The hosts are network namespaces on a bridge. test_cluster.py runs this file in another namespace,
which has the bridge, the scheduler and the client.
"""

import collections
import contextlib
import functools
import os
import socket
import subprocess
import sys

import dask
import dask.array as da
import gpureduce
import gpureduce.dask
import numpy as np
import pytest
from distributed import Client, Event, LocalCluster

from harness import ROOT, Daemon
from python.support import PACKAGE_PATH, PATIENCE_SECONDS, assert_same, eventually, values

SHAPE = 1_000_003, 8
CHUNKINGS = {
    "powers of two": (1 << 16, 8),
    "odd, and across the rows": (77_777, 5),
    "uneven": ((1, 4094, 200_000, 3, 95_905, *[50_000] * 14), (8,)),
}
HOSTS = 1, 2, 3
NUMERICS = gpureduce._native.NUMERICS_VERSION
READS = collections.Counter()


def ip(command):
    subprocess.run(["ip", *command.split()], check=True)


class Host:
    def __init__(self, number):
        self.name = f"host{number}"
        self.address = f"10.9.0.{number}"
        ip(f"netns add {self.name}")
        ip(f"link add to-{self.name} type veth peer name eth0 netns {self.name}")
        ip(f"link set to-{self.name} master bridge0 up")
        ip(f"-n {self.name} address add {self.address}/24 dev eth0")
        for device in "eth0", "lo":
            ip(f"-n {self.name} link set {device} up")
        self.enter = ["nsenter", f"--net=/run/netns/{self.name}"]
        self.daemon = Daemon(threads=number)
        self.daemon.command[:0] = self.enter
        self.worker = None

    def start_worker(self, scheduler):
        options = ["--host", self.address, "--name", self.name, "--nthreads", "1", "--no-nanny"]
        self.worker = subprocess.Popen(
            [*self.enter, sys.executable, "-m", "dask", "worker", scheduler, *options],
            env=os.environ
            | {
                "PYTHONPATH": f"{PACKAGE_PATH}:{ROOT / 'tests'}",
                "GPUREDUCE_SOCKET": self.daemon.socket,
                "GPUREDUCE_LOCAL_THREADS": "0",
                "DASK_LOGGING__DISTRIBUTED": "critical",
            },
        )

    def kill_worker(self):
        self.worker.kill()
        self.worker.wait()

    def jobs(self):
        return self.daemon.status()["counters"]["cpu_jobs"]


@pytest.fixture(scope="module")
def hosts():
    assert socket.if_nameindex() == [(1, "lo")], "run test_cluster.py, and not this file"
    subprocess.run(["mount", "-t", "tmpfs", "tmpfs", "/run"], check=True)
    ip("link set lo up")
    ip("link add bridge0 up type bridge")
    ip("address add 10.9.0.254/24 dev bridge0")
    return [Host(number) for number in HOSTS]


@pytest.fixture(scope="module")
def client(hosts):
    with contextlib.ExitStack() as stack:
        cluster = LocalCluster(n_workers=0, host="10.9.0.254", dashboard_address=None)
        client = stack.enter_context(Client(stack.enter_context(cluster)))
        for host in hosts:
            stack.enter_context(host.daemon)
            host.start_worker(cluster.scheduler_address)
            stack.callback(host.kill_worker)
        client.wait_for_workers(len(hosts), PATIENCE_SECONDS)
        yield client


@functools.cache
def whole():
    return values(*SHAPE)


def read_chunk(gate, block_info=None):
    """As from a file that every host has. After three, a worker waits for the gate to open."""
    READS[gate] += 1
    if gate and READS[gate] > 3:
        assert Event(gate).wait(PATIENCE_SECONDS)
    return whole()[tuple(slice(*ends) for ends in block_info[None]["array-location"])].copy()


def lazily(chunks, gate=None):
    chunks = da.core.normalize_chunks(chunks, SHAPE)
    return da.map_blocks(read_chunk, gate, chunks=chunks, meta=np.empty((0, 0), np.float32))


def answers(module, x):
    reductions = [getattr(module, name)(x, 0) for name in ("sum", "var", "logsumexp")]
    return *reductions, *module.search(x, values(3, SHAPE[1], seed=1), 20, metric="cosine")


def check(results):
    for got, expected in zip(results, answers(gpureduce, whole()), strict=True):
        assert_same(got, expected)


def bytes_received(client):
    """By each worker, as its network interface counts them."""

    def received():
        with open("/proc/self/net/dev") as devices:
            return next(int(line.split()[1]) for line in devices if "eth0" in line)

    return sum(client.run(received).values())


@pytest.mark.parametrize("chunking", CHUNKINGS)
def test_the_bits_of_one_machine(client, hosts, chunking):
    before = [host.jobs() for host in hosts]
    check(dask.compute(*answers(gpureduce.dask, lazily(CHUNKINGS[chunking]))))
    assert all(host.jobs() > jobs for host, jobs in zip(hosts, before, strict=True))


def test_little_crosses_the_network(client, hosts):
    x = lazily((333_333, 8))
    before, jobs = bytes_received(client), [host.jobs() for host in hosts]
    for name in "sum", "var", "logsumexp":
        getattr(gpureduce.dask, name)(x, 0).compute()
    dask.compute(gpureduce.dask.search(x, np.ones(8, np.float32), 20))
    share = (bytes_received(client) - before) / (4 * x.nbytes)
    print(f"the workers received {share:.2%} of the bytes that they reduced")
    assert share < 0.02
    assert all(host.jobs() > earlier for host, earlier in zip(hosts, jobs, strict=True))


@pytest.mark.parametrize("victim, chunking", list(enumerate(CHUNKINGS)))
def test_a_worker_is_killed_midway(client, hosts, victim, chunking):
    host = hosts[victim]
    before = host.jobs()
    futures = client.compute(list(answers(gpureduce.dask, lazily(CHUNKINGS[chunking], chunking))))

    def holds_results():
        return any(host.address in where and keys for where, keys in client.has_what().items())

    eventually(lambda: host.jobs() > before and holds_results())
    assert not any(future.done() for future in futures)
    host.kill_worker()
    Event(chunking).set()
    check(client.gather(futures))

    host.start_worker(client.scheduler.address)
    client.wait_for_workers(len(hosts), PATIENCE_SECONDS)


def pretend(what, version):
    """Runs on a worker. No release has another numerics version yet."""
    plan = sys.modules["gpureduce.dask._plan"]
    gpureduce.set_local_threads(1 if what == "package" else None)
    gpureduce._native.NUMERICS_VERSION = version if what == "package" else NUMERICS
    plan.status = lambda: gpureduce.status()._replace(numerics_version=version)


@pytest.mark.parametrize("what", ["package", "daemon"])
def test_mixed_numerics_versions_are_refused(client, what):
    odd = list(client.nthreads())[:1]
    total = gpureduce.dask.sum(lazily(CHUNKINGS["powers of two"]), 0)
    client.run(pretend, what, 99, workers=odd)
    with pytest.raises(gpureduce.UnsupportedError, match=f"{what} on .* numerics version 99, but"):
        total.compute()
    client.run(pretend, what, NUMERICS, workers=odd)
    assert_same(gpureduce.dask.sum(lazily((99_999, 8)), 0).compute(), gpureduce.sum(whole(), 0))
