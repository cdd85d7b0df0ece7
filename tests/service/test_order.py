"""When jobs run: in the order sent where that shows, overlapping where not, and in turns."""

import random
from contextlib import ExitStack

import numpy as np
import pytest

from harness import Daemon
from service.wire import (
    MIB,
    Client,
    array_of,
    assert_refused,
    copy,
    endless,
    frame,
    inline,
    job,
    ones,
    paused,
    pb,
    succeeded,
    view,
)

BAD = job(pb.SUM, ones(2), axes=[5])
GOOD = job(pb.SUM, ones(2))
LARGE = job(pb.SUM, ones(4 * MIB))
FOLLOWER = job(pb.SUM, ones(2), follows=True)


def test_a_small_job_reads_what_a_large_one_before_it_writes(client):
    cell = view(client.allocate(4))
    _, seen = client.ask_together(job(pb.SUM, ones(4 * MIB), cell), job(pb.SUM, cell))
    assert array_of(seen) == 4 * MIB


def test_a_write_waits_for_an_earlier_reader(client):
    handle = client.allocate(4)
    client.write(handle, np.float32(1))
    reader = job(pb.SUM, view(handle, 4 * MIB, strides=[0]))
    total, _ = client.ask_together(reader, copy(bytes(4), (handle, 0), 4))
    assert (array_of(total), client.read(handle, 1)) == (4 * MIB, 0)


def test_the_later_of_two_writes_wins(client):
    handle = client.allocate(4)
    client.ask_together(*(job(pb.SUM, ones(count), view(handle)) for count in (4 * MIB, 3)))
    assert client.read(handle, 1) == 3


@pytest.mark.parametrize("seed", range(4))
def test_a_random_pipeline_ends_as_if_run_one_by_one(client, seed):
    """Each step copies or triples one range of a buffer into another. Integers are exact."""
    chance = random.Random(seed)
    size = 200000
    model = np.arange(size, dtype="i8")
    handle = client.allocate(model.nbytes)
    client.write(handle, model)
    requests = []
    for _ in range(300):
        count = int(2 ** chance.uniform(0, 16))
        low = chance.randrange(size - 2 * count)
        source, to = chance.sample([low, chance.randint(low + count, size - count)], 2)
        if chance.random() < 0.5:
            requests.append(copy((handle, 8 * source), (handle, 8 * to), 8 * count))
            model[to : to + count] = model[source : source + count]
        else:
            x = view(handle, count, 3, dtype=pb.I64, strides=[1, 0], offset=8 * source)
            out = view(handle, count, dtype=pb.I64, offset=8 * to)
            requests.append(job(pb.SUM, x, out, axes=[1]))
            model[to : to + count] = 3 * model[source : source + count]
    for reply in client.ask_together(*requests):
        succeeded(reply)
    assert np.array_equal(client.read(handle, 2 * size).view("i8"), model)


def test_an_independent_small_job_overtakes_a_large_one(client):
    handle = client.allocate(8)
    client.send(endless(view(handle)))
    succeeded(client.ask(job(pb.SUM, ones(3), view(handle, offset=4))))
    assert client.read(handle, 1, offset=4) == 3


CHAINS = {
    "first on its connection": ([FOLLOWER], [pb.OK]),
    "after a success": ([GOOD, FOLLOWER], [pb.OK, pb.OK]),
    "after a refusal": ([BAD, FOLLOWER, FOLLOWER], [pb.INVALID, pb.SKIPPED, pb.SKIPPED]),
    "after garbage": ([b"\xff", FOLLOWER], [pb.INVALID, pb.SKIPPED]),
    "only the previous job counts": ([BAD, LARGE, FOLLOWER], [pb.INVALID, pb.OK, pb.OK]),
    "a refusal after a large job": ([LARGE, BAD, FOLLOWER], [pb.OK, pb.INVALID, pb.SKIPPED]),
    "other requests do not count": (
        [GOOD, pb.Request(release=1), FOLLOWER, BAD, pb.Request(allocate=4), FOLLOWER],
        [pb.OK, pb.INVALID, pb.OK, pb.INVALID, pb.OK, pb.SKIPPED],
    ),
}


@pytest.mark.parametrize(("requests", "statuses"), CHAINS.values(), ids=CHAINS)
def test_follows(client, requests, statuses):
    assert [reply.status for reply in client.ask_together(*requests)] == statuses


def test_a_follower_waits_for_its_leader(client):
    routes = client.send_together([LARGE, FOLLOWER])
    assert [client.receive()[0] for _ in routes] == routes


def test_a_follower_of_an_oversized_message_is_skipped(client):
    client.socket.sendall(frame(client.new_route(), bytes(16 * MIB + 1)))
    assert_refused(client.ask(FOLLOWER), pb.SKIPPED, "the job before this one failed")


def test_a_follower_of_a_job_that_fails_late_writes_nothing():
    """The middle job is refused its workspace only once the first has ended."""
    with Daemon(resident_bytes_per_user=4096) as daemon, Client(daemon) as client:
        shared = client.share(8)
        replies = client.ask_together(
            job(pb.SUM, ones(MIB), view(shared.handle)),
            endless(view(shared.handle)),
            job(pb.SUM, ones(3), view(shared.handle, offset=4), follows=True),
        )
        assert [reply.status for reply in replies] == [pb.OK, pb.LIMIT, pb.SKIPPED]
        assert shared.floats.tolist() == [MIB, 0]


def test_a_large_job_runs_in_slices_that_change_no_bit(client):
    x = inline(np.random.default_rng(1).standard_normal((3, 300001), "f4"))
    with Daemon(cpu_slice_elements=4096) as daemon, Client(daemon) as slicing:
        for request in job(pb.SUM, x, axes=[1]), job(pb.SOFTMAX, x):
            usual, sliced = succeeded(client.ask(request)), succeeded(slicing.ask(request))
            assert 1 < usual.report.slices < 900003 // 4096 <= sliced.report.slices
            assert (sliced.report.device, sliced.report.run_ns > 0) == (pb.CPU, True)
            assert sliced.outputs == usual.outputs


@pytest.mark.parametrize("user", [None, 60001], ids=["connections", "users"])
def test_one_worker_is_shared_in_turns(user):
    with Daemon(threads=1) as daemon, Client(daemon) as greedy, Client(daemon, user) as modest:
        greedy.send_together([endless()] * 3)
        greedy.assert_alive()
        assert array_of(modest.ask(LARGE)) == 4 * MIB


def test_a_user_gains_no_turns_by_opening_connections():
    """Eight connections of one user each add 4 units, and another user's one adds 8. If users take
    turns the single job ends before the eight; if connections did, it would end last."""
    unit = 8 * MIB
    with Daemon(threads=1) as daemon, Client(daemon, 60001) as single, ExitStack() as stack:
        crowd = [stack.enter_context(Client(daemon)) for _ in range(8)]
        with paused(daemon):
            route = single.send(job(pb.SUM, ones(8 * unit)))
            routes = [member.send(job(pb.SUM, ones(4 * unit))) for member in crowd]
        reports = [
            c.wait(r).report for c, r in zip([single, *crowd], [route, *routes], strict=True)
        ]
        first, *others = (report.queued_ns + report.run_ns for report in reports)
        assert first < sorted(others)[4]
