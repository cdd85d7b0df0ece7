"""Each limit is refused with its name, holds exactly, and is given back. See also test_gpu_*.py."""

import select

import numpy as np
import pytest

from harness import Daemon
from service.wire import (
    ALICE,
    BOB,
    KIB,
    MIB,
    SHARE,
    STATUS,
    Client,
    array_of,
    assert_refused,
    copy,
    endless,
    eventually,
    frame,
    inline,
    job,
    memfd,
    ones,
    pb,
    succeeded,
    view,
)


def try_to_share(client, size):
    with memfd(size) as file:
        return client.ask(SHARE, file)


def try_to_allocate(client, size):
    return client.ask(pb.Request(allocate=size))


def why_turned_away(daemon, user=None):
    """A connection past a limit gets the greeting, a reply to no request, and no more."""
    with Client(daemon, user, greeting=b"") as client:
        route, reply = client.receive()
        assert (route, reply.status, client.was_hung_up_on()) == (b"\x80\0\0\0", pb.LIMIT, True)
        return reply.message


def workspace_of(client, request):
    return succeeded(client.ask(pb.Request(explain=request.job))).explanation.workspace_bytes


def test_status_states_the_default_limits(client):
    limits = client.limits()
    for name in "shared-bytes", "resident-bytes":
        assert limits.pop(f"{name}-per-user") == limits.pop(name) // 4 * 3 > 0
    assert 0 < limits.pop("queued-bytes-per-user") < limits.pop("queued-bytes") <= 2048 * MIB
    assert limits == {
        "rank": 8,
        "elements": 1 << 40,
        "message-bytes": 16 * MIB,
        "unanswered-requests": 4096,
        "buffers-per-connection": 4096,
        "connections": 4096,
        "connections-per-user": 1024,
        "buffers": 49152,
        "buffers-per-user": 16384,
        "compiles": 1024,
        "compiles-per-user": 256,
        "published": 4096,
        "published-per-user": 1024,
    }


def test_message_bytes_in_both_directions():
    def of_size(size):
        overhead = job(pb.SUM, inline(np.ones(size, "u1"))).ByteSize() - size
        return job(pb.SUM, inline(np.ones(size - overhead, "u1")))

    limit, words = 512 * KIB, "message-bytes of 524288"
    with Daemon(message_bytes=limit) as daemon, Client(daemon) as client:
        succeeded(client.ask(of_size(limit)))
        assert_refused(client.ask(of_size(limit + 1)), pb.LIMIT, words)

        handle = client.allocate(MIB)
        succeeded(client.ask(copy((handle, 0), None, limit)))
        assert_refused(client.ask(copy((handle, 0), None, limit + 1)), pb.LIMIT, words)

        count = limit // 12 + 1
        indices = pb.Tensor(dtype=pb.I64, shape=[count])
        both = job(pb.MAX, ones(count), indices=indices, axes=[])
        assert_refused(client.ask(both), pb.LIMIT, words)


def test_unanswered_requests_stop_the_reading():
    with Daemon(unanswered_requests=2, threads=1) as daemon, Client(daemon) as client:
        client.send(endless())
        client.assert_alive()
        client.send_together([endless(), STATUS])
        with Client(daemon) as other:
            other.assert_alive()
        assert not select.select([client.socket], [], [], 0.1)[0]


def test_connections_per_user():
    with Daemon(connections_per_user=2) as daemon, Client(daemon) as client:
        with Client(daemon):
            assert "past the limit connections-per-user of 2" in why_turned_away(daemon)
            eventually(lambda: "past the limit connections-per-user of 2" in daemon.log)
        eventually(lambda: client.counters()["your_connections"] == 1)
        with Client(daemon) as again:
            again.assert_alive()


def test_connections_of_all_users():
    with (
        Daemon(connections=2, connections_per_user=1) as daemon,
        Client(daemon, ALICE),
        Client(daemon, BOB),
    ):
        assert "past the limit connections of 2 for all users" in why_turned_away(daemon)
        eventually(lambda: "past the limit connections of 2 for all users" in daemon.log)


@pytest.mark.parametrize("try_to_make", [try_to_share, try_to_allocate])
def test_buffers_per_connection(try_to_make):
    with Daemon(buffers_per_connection=2) as daemon, Client(daemon) as client:
        handles = [succeeded(try_to_make(client, 100)).buffer for _ in range(2)]
        before = client.counters()
        assert_refused(try_to_make(client, 100), pb.LIMIT, "buffers-per-connection of 2")
        assert client.counters() == before | {"failed_requests": 1}
        with Client(daemon) as other:
            succeeded(try_to_make(other, 100))
        client.release(handles[0])
        succeeded(try_to_make(client, 100))


# name: how to take some, and how much of the quota a buffer of 4096 bytes is
QUOTAS = {
    "buffers": (try_to_allocate, 1),
    "shared-bytes": (try_to_share, 4096),
    "resident-bytes": (try_to_allocate, 4096),
}


@pytest.mark.parametrize("name", QUOTAS)
def test_a_quota_spans_the_connections_of_a_user(name):
    try_to_make, unit = QUOTAS[name]
    counter = "your_" + name.replace("-", "_")
    with Daemon(**{f"{name}-per-user": 2 * unit}) as daemon, Client(daemon) as client:
        handle = succeeded(try_to_make(client, 4096)).buffer
        with Client(daemon) as second:
            succeeded(try_to_make(second, 4096))
            words = f"{name}-per-user of {2 * unit}: you hold {2 * unit} and need 1 more"
            assert_refused(try_to_make(client, 1), pb.LIMIT, words)
        eventually(lambda: client.counters()[counter] == unit)
        client.release(handle)
        assert client.counters()[counter] == 0


@pytest.mark.parametrize("name", QUOTAS)
def test_a_total_spans_all_users(name):
    try_to_make, unit = QUOTAS[name]
    with (
        Daemon(**{name: 3 * unit, f"{name}-per-user": 2 * unit}) as daemon,
        Client(daemon, ALICE) as alice,
        Client(daemon, BOB) as bob,
    ):
        handles = [succeeded(try_to_make(c, 4096)).buffer for c in (alice, alice, bob)]
        assert_refused(try_to_make(bob, 1), pb.LIMIT, f"{name} of {3 * unit} for all users")
        assert bob.counters()["your_" + name.replace("-", "_")] == unit
        alice.release(handles[0])
        succeeded(try_to_make(bob, 4096))


@pytest.mark.parametrize("name", ["queued-bytes", "queued-bytes-per-user"])
def test_queued_bytes(name):
    request, larger = (job(pb.SUM, inline(np.ones(n * KIB, "u1"))) for n in (100, 300))
    words = f"past the limit {name} of {MIB}"
    with Daemon(threads=1, **{name: MIB}) as daemon, Client(daemon) as client:
        assert_refused(client.ask(bytes(2 * MIB)), pb.LIMIT, words)
        assert_refused(client.ask(job(pb.SOFTMAX, ones(MIB))), pb.LIMIT, words)

        with Client(daemon) as hoarder:
            hoarder.send_together([endless()] + [request] * 12)
            assert_refused(hoarder.receive()[1], pb.LIMIT, words)
            assert_refused(client.ask(larger), pb.LIMIT, words)
        eventually(lambda: client.ask(larger).status == pb.OK)

        # Far more than the quota passes through, so nothing may stay charged.
        for _ in range(50):
            assert array_of(client.ask(request)) == 100 * KIB
        for _ in range(5):
            client.ask_together(*[STATUS, b"\xff", job(pb.SUM, ones(2))] * 100)
        assert client.run(pb.SUM, ones(200 * KIB), axes=[]).size == 200 * KIB


def test_half_a_message_counts_as_queued():
    request = job(pb.SUM, inline(np.ones(300 * KIB, "u1")))
    with Daemon(queued_bytes_per_user=MIB) as daemon, Client(daemon) as client:
        with Client(daemon) as slow:
            # Read together, so the answer to the first shows that the second has been seen.
            first, second = slow.new_route(), slow.new_route()
            slow.socket.sendall(frame(first, STATUS) + frame(second, bytes(900 * KIB))[:100])
            succeeded(slow.wait(first))
            assert_refused(client.ask(request), pb.LIMIT, "queued-bytes-per-user")
        eventually(lambda: client.ask(request).status == pb.OK)


def test_a_full_queue_loses_no_release():
    """libgpureduce does not look at the reply to a release, so a refused one would leak."""
    with Daemon(queued_bytes_per_user=64 * KIB, threads=1) as daemon, Client(daemon) as client:
        handle = client.allocate(4)
        client.send_together([endless(view(handle))] + [copy(b"1", (handle, 0), 1)] * 100)
        assert_refused(client.receive()[1], pb.LIMIT, "queued-bytes-per-user")
        client.release(handle)


def test_a_workspace_is_charged_while_its_job_runs():
    with Daemon(threads=1) as daemon, Client(daemon) as client:
        workspace = workspace_of(client, endless())
        with Client(daemon) as busy:
            busy.send(endless())
            assert busy.counters()["your_resident_bytes"] == workspace > 0
        eventually(lambda: client.counters()["your_resident_bytes"] == 0)
        succeeded(client.ask(job(pb.SUM, ones(4 * MIB))))
        assert client.counters()["your_resident_bytes"] == 0


def test_a_workspace_past_the_quota_fails_its_job():
    request = job(pb.SUM, ones(4 * MIB))
    with Daemon(resident_bytes_per_user=MIB) as daemon, Client(daemon) as client:
        client.allocate(MIB - workspace_of(client, request))
        succeeded(client.ask(request))
        client.allocate(1)
        assert_refused(client.ask(request), pb.LIMIT, "resident-bytes-per-user")


def test_pipelined_jobs_fit_if_they_fit_one_by_one():
    request = job(pb.SUM, ones(4 * MIB))
    with Daemon(resident_bytes_per_user=MIB) as daemon, Client(daemon) as client:
        client.allocate(MIB - workspace_of(client, request))
        assert [array_of(reply) for reply in client.ask_together(*[request] * 4)] == [4 * MIB] * 4
