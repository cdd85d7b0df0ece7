"""Slices, turns and workspace follow the work that a job does, and not only its bytes."""

import select

import numpy as np
import pytest

from harness import Daemon
from service.wire import (
    ALICE,
    BOB,
    MIB,
    Client,
    array_of,
    assert_refused,
    inline,
    job,
    ones,
    pb,
    succeeded,
    view,
)

K = 1024


@pytest.fixture(scope="module")
def lone_worker():
    with Daemon(threads=1) as daemon:
        yield daemon


def ascending(client, count):
    """Every element displaces one of topk's winners, which is its slowest case."""
    shared = client.share(4 * count)
    shared.floats[:] = np.arange(1, count + 1)
    return shared.handle


@pytest.mark.parametrize("simulator", [None, "hip64"], ids=["cpu", "gpu"])
@pytest.mark.parametrize("k", [10, 100, K])
@pytest.mark.parametrize(
    ("shape", "axis"),
    [((1 << 20, 1024), 0), ((1 << 24, 64), 0), ((1024, 1 << 20), 1), ((1 << 30,), 0)],
    ids=["wide", "tall", "rows", "one-row"],
)
def test_the_workspace_of_topk_is_a_small_share_of_its_input(simulator, k, shape, axis):
    asked = job(pb.TOPK, pb.Tensor(dtype=pb.F32, shape=shape), axes=[axis], k=k).job
    with Daemon(simulator=simulator, threads=2) as daemon, Client(daemon) as client:
        explanation = succeeded(client.ask(pb.Request(explain=asked))).explanation
    assert explanation.workspace_bytes <= 4 * np.prod(shape) // 16


@pytest.mark.parametrize(
    "costly",
    [
        {"op": pb.NORM, "p": 2.5},
        {"op": pb.TOPK, "k": 32},
        {"op": pb.LOGSUMEXP, "accumulate": pb.F64},
    ],
    ids=["norm", "topk", "logsumexp"],
)
def test_costly_arithmetic_gets_shorter_slices(lone_worker, costly):
    with Client(lone_worker) as client:
        x = view(client.allocate(64 * MIB), 2048, 8192)
        plain = succeeded(client.ask(job(pb.SUM, x, axes=[1]))).report
        other = succeeded(client.ask(job(x=x, axes=[1], **costly))).report
    assert other.slices > plain.slices


def assert_others_run_within_its_slices(owner, request, other):
    route = owner.send(request)
    answered = 0
    while not select.select([owner.socket], [], [], 0)[0]:
        assert other.run(pb.SUM, ones(40000)) == 40000
        answered += 1

    # Between slices alone, there would be time for one small job after each.
    assert answered > 3 * succeeded(owner.wait(route)).report.slices


def test_small_jobs_run_in_the_midst_of_a_slice_that_was_expected_to_be_short():
    """Slices of sixteen times the usual size stand for a processor that is as much slower."""
    rows = 1 << 25
    with (
        Daemon(threads=1, cpu_slice_elements=1 << 24) as daemon,
        Client(daemon, ALICE) as alice,
        Client(daemon, BOB) as bob,
    ):
        x, out = alice.share(8 * rows), alice.share(4 * rows)
        x.floats[:] = 1
        request = job(pb.PROD, view(x.handle, rows, 2), view(out.handle, rows, 1), axes=[1])
        assert_others_run_within_its_slices(alice, request, bob)
        assert (out.floats == 1).all()


def test_small_jobs_run_in_the_midst_of_a_long_slice(lone_worker):
    rows, columns = 1 << 16, 128
    with Client(lone_worker, ALICE) as alice, Client(lone_worker, BOB) as bob:
        x, out = ascending(alice, rows * columns), alice.share(4 * K * columns)
        request = job(pb.TOPK, view(x, rows, columns), view(out.handle, K, columns), axes=[0], k=K)
        assert_others_run_within_its_slices(alice, request, bob)
        expected = np.arange(1, rows * columns + 1, dtype="f4").reshape(rows, columns)[
            : -K - 1 : -1
        ]
        assert np.array_equal(out.floats.reshape(K, columns), expected)


def test_a_paused_slice_does_not_wait_for_a_long_group(lone_worker):
    """The slice in which a group begins finds its median alone, here for many minutes."""
    endless = job(pb.MEDIAN, ones(1 << 40), axes=[0], offsets=inline([0, 1 << 40]))
    with Client(lone_worker) as first, Client(lone_worker) as second:
        route = first.send(job(pb.MEDIAN, ones(1 << 26)))
        first.assert_alive()
        second.send(endless)
        assert array_of(first.wait(route)) == 1


def test_a_job_that_has_failed_leaves_its_long_slice(lone_worker):
    """The whole job is one slice, which writes its winners last."""
    rows, columns = 16 * K, 64
    with Client(lone_worker) as client:
        x, out = ascending(client, rows * columns), client.share(4 * K * columns)
        request = job(pb.TOPK, view(x, rows, columns), view(out.handle, K, columns), axes=[0], k=K)
        assert succeeded(client.ask(request)).report.slices == 1
        out.floats[:] = 0
        request.job.deadline_us = 2000
        assert_refused(client.ask(request), pb.DEADLINE, "deadline")
        assert not out.floats.all()


def test_a_user_whose_bytes_cost_more_gets_fewer_of_them(lone_worker):
    """A power takes over ten times as long as an addition, so Bob reads four times as much or more.

    His jobs are a sixteenth of Alice's. Longer ones could take turns, and none would be finished.
    """
    count, jobs = 1 << 24, 1024
    with Client(lone_worker, ALICE) as alice, Client(lone_worker, BOB) as bob:
        x, y = view(ascending(alice, count), count), view(ascending(bob, count // 16), count // 16)
        sums = bob.share(4 * jobs)
        bob.send_together([job(pb.SUM, y, view(sums.handle, offset=4 * i)) for i in range(jobs)])
        bob.assert_alive()
        before = np.count_nonzero(sums.floats)
        assert array_of(alice.ask(job(pb.NORM, x, p=2.5))) > count
        assert np.count_nonzero(sums.floats) >= min(before + 4 * 16, jobs)
