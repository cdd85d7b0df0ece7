"""A kept job, repeated on other memory, is checked and run like any other."""

import numpy as np

from harness import Daemon
from service.wire import Client, assert_refused, endless, job, ones, pb, succeeded, view


def repeat(kept, *places, **fields):
    return pb.Request(repeat=pb.Repeat(kept=kept, places=places, **fields))


def keep_a_sum_of_pairs(client, number=1):
    shared = client.share(4096)
    shared.floats[:] = np.arange(1024)
    pair, cell = view(shared.handle, 2), view(shared.handle, offset=4000)
    succeeded(client.ask(job(pb.SUM, pair, cell, alpha=10, keep_as=number)))
    return shared.handle, shared.floats


def test_a_repeat_has_the_options_of_the_job_and_its_own_memory(client):
    handle, floats = keep_a_sum_of_pairs(client)
    for start in range(1, 4):
        assert succeeded(client.ask(repeat(1, handle, 4 * start, handle, 400))).report.slices == 1
        assert floats[100] == 10 * (2 * start + 1)
    succeeded(client.ask(job(pb.MAX, view(handle, 3), view(handle, offset=400), keep_as=1)))
    succeeded(client.ask(repeat(1, handle, 40, handle, 400)))
    assert floats[100] == 12


def test_its_memory_is_checked_each_time(daemon, client):
    handle, _ = keep_a_sum_of_pairs(client, 4)
    for request, words in [
        (repeat(4, handle, 4092, handle, 0), "past the end"),
        (repeat(4, handle, 2**63, handle, 0), "past the end"),
        (repeat(4, handle, 0, handle, 4), "overlaps"),
        (repeat(4, handle, 2, handle, 40), "not aligned"),
        (repeat(4, handle + 1, 0, handle, 40), "no buffer"),
        (repeat(4, handle, 0), "needs 4 numbers"),
        (repeat(4, handle, 0, handle, 40, 0), "needs 4 numbers"),
        *[(repeat(number, handle, 0, handle, 40), "kept no job") for number in (0, 1, 5)],
    ]:
        assert_refused(client.ask(request), pb.INVALID, words)
    with Client(daemon) as other:
        assert_refused(other.ask(repeat(4, handle, 0, handle, 40)), pb.INVALID, "kept no job")


def test_what_cannot_be_kept(client):
    handle = client.allocate(64)
    cell, blocked = view(handle, offset=60), view(handle, 1, 8, layout="aB8b")
    assert_refused(client.ask(job(pb.SUM, view(handle), cell, keep_as=5)), pb.LIMIT, "is 4")
    for x, out in (ones(2), cell), (view(handle), None), (blocked, cell):
        assert_refused(client.ask(job(pb.SUM, x, out, keep_as=1)), pb.INVALID, "in buffers")


def test_a_repeat_follows_and_has_a_deadline(client):
    handle, _ = keep_a_sum_of_pairs(client)
    places = handle, 0, handle, 400
    replies = client.ask_together(repeat(2), repeat(1, *places, follows=True))
    assert [reply.status for reply in replies] == [pb.INVALID, pb.SKIPPED]
    client.send(endless(view(handle, offset=400)))
    assert client.ask(repeat(1, *places, deadline_us=1000)).status == pb.DEADLINE


def test_a_repeat_is_logged_like_its_job():
    with Daemon(log_jobs="yes") as daemon, Client(daemon) as client:
        handle, _ = keep_a_sum_of_pairs(client)
        succeeded(client.ask(repeat(1, handle, 0, handle, 400)))
        first, second = [line for line in daemon.log.splitlines() if " job " in line]
        assert first == second


def test_a_repeat_runs_where_its_own_memory_is():
    with Daemon(simulator="hip64", device="auto") as daemon, Client(daemon) as client:
        handle, floats = keep_a_sum_of_pairs(client)
        resident = client.allocate(8)
        client.write(resident, np.float32([3, 4]))
        for source, device, total in [(handle, pb.CPU, 10), (resident, pb.GPU, 70)] * 2:
            assert client.ask(repeat(1, source, 0, handle, 400)).report.device == device
            assert floats[100] == total
