"""Cancellation and deadlines: a job ends once, at whatever point of its way it is."""

import struct
import time

import pytest

from harness import Daemon
from service.wire import (
    Client,
    assert_refused,
    endless,
    frame,
    job,
    ones,
    pb,
    succeeded,
    view,
)


def cancel(route):
    return pb.Request(cancel=int.from_bytes(route[-4:]))


def within(microseconds, request):
    request.job.deadline_us = microseconds
    return request


def test_cancelling_a_running_job_skips_its_follower_and_no_other(client):
    cell = view(client.allocate(4))
    running, follower, later = client.send_together(
        [endless(cell), job(pb.SUM, ones(2), follows=True), job(pb.SUM, ones(3), cell)]
    )
    succeeded(client.ask(cancel(running)))
    assert_refused(client.wait(running), pb.CANCELLED, "cancelled")
    assert client.wait(follower).status == pb.SKIPPED
    succeeded(client.wait(later))
    assert client.read(cell.buffer, 1) == 3


def test_cancelling_a_waiting_job_lets_those_behind_it_start(client):
    shared = client.share(4)
    cell = view(shared.handle)
    _, waiting, behind = client.send_together(
        [endless(cell), job(pb.SUM, ones(2), cell), job(pb.SUM, ones(3))]
    )
    client.send(cancel(waiting))
    assert client.wait(waiting).status == pb.CANCELLED
    succeeded(client.wait(behind))
    assert shared.floats[0] == 0


def test_only_the_sender_can_cancel(daemon, client):
    mine = client.send(endless())
    with Client(daemon) as other:
        succeeded(other.ask(cancel(mine)))

    # Two peers behind one nanomsg device may use the same id.
    relayed = [struct.pack(">I", hop) + mine for hop in (1, 2)]
    client.socket.sendall(b"".join(frame(route, endless()) for route in relayed))
    client.socket.sendall(frame(relayed[1][:4] + client.new_route(), cancel(mine)))
    assert client.wait(relayed[1]).status == pb.CANCELLED
    client.assert_alive()
    assert not {mine, relayed[0]} & {*client.unclaimed}


def test_cancelling_what_has_been_answered_does_nothing(client):
    route = client.send(job(pb.SUM, ones(3)))
    succeeded(client.wait(route))
    succeeded(client.ask(cancel(route)))
    client.assert_alive()
    assert not client.unclaimed


def test_a_deadline_ends_a_running_job_and_not_early(client):
    start = time.monotonic()
    assert_refused(client.ask(within(30_000, endless())), pb.DEADLINE, "deadline")
    assert time.monotonic() - start >= 0.03


def test_a_deadline_ends_a_waiting_job_before_it_writes(client):
    shared = client.share(4)
    client.send(endless(view(shared.handle)))
    late = within(1000, job(pb.SUM, ones(3), view(shared.handle)))
    assert client.ask(late).status == pb.DEADLINE
    assert shared.floats[0] == 0


@pytest.mark.parametrize("count", [3, 1 << 22])
def test_a_distant_deadline_changes_nothing(client, count):
    assert client.run(pb.SUM, ones(count), deadline_us=2**64 - 1) == count


def test_a_job_that_waits_for_its_kernel_can_be_ended():
    env = {"GPUSIM_FAULT": "hiprtcCompileProgram:*:hang"}
    with Daemon(simulator="hip64", env=env) as daemon, Client(daemon) as client:
        route = client.send(job(pb.SUM, ones(3)))
        assert client.ask(within(5000, job(pb.SUM, ones(3)))).status == pb.DEADLINE
        client.send(cancel(route))
        assert client.wait(route).status == pb.CANCELLED
