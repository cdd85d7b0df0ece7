"""What an ordinary user can learn from the daemon, and what only administrators may ask."""

import os

import pytest

from harness import Daemon
from service.wire import (
    ALICE,
    BOB,
    MIB,
    STATUS,
    Client,
    assert_refused,
    job,
    ones,
    pb,
    publish,
    succeeded,
    view,
)

LIST_CLIENTS = pb.Request(list_clients=pb.Empty())


def all_that_is_told(client):
    replies = client.ask_together(STATUS, LIST_CLIENTS, pb.Request(list_published=pb.Empty()))
    replies[0].daemon.uptime_ns = 0
    return replies


@pytest.mark.parametrize("simulator", [None, "hip64"])
def test_another_users_work_changes_no_answer(simulator):
    with Daemon(simulator=simulator) as daemon, Client(daemon, BOB) as bob:
        bob.assert_alive()
        before = all_that_is_told(bob)
        with Client(daemon, ALICE) as alice:
            alice.share(MIB)
            succeeded(alice.ask(publish("w", view(alice.allocate(MIB)))))
            alice.assert_alive()
            assert alice.ask(job(pb.SUM, view(1))).status == pb.INVALID
            assert all_that_is_told(bob) == before


def test_users_see_their_own_connections_and_administrators_all(daemon, client):
    with Client(daemon, ALICE) as alice, Client(daemon, BOB) as bob:
        alice.share(4096)
        alice.allocate(100)
        alice.run(pb.SUM, ones(5))
        alice.ask(job(pb.SUM, view(1)))
        (own,) = alice.ask(LIST_CLIENTS).clients
        assert (own.uid, own.pid, own.jobs, own.failed_jobs) == (ALICE, os.getpid(), 1, 1)
        assert (own.shared_bytes, own.resident_bytes, own.bytes, own.batched) == (4096, 100, 24, 0)
        assert [one.uid for one in bob.ask(LIST_CLIENTS).clients] == [BOB]
        everyone = {one.uid: one.batched for one in client.ask(LIST_CLIENTS).clients}
        assert everyone == {0: 0, ALICE: 1, BOB: 0}


def test_the_event_stream_is_closed_to_others(daemon, client):
    with Client(daemon, ALICE) as alice:
        about = alice.ask(STATUS).daemon
        assert not about.administrator and not about.events_address
    about = client.ask(STATUS).daemon
    assert about.administrator and about.events_address == f"ipc://{daemon.socket}.events/events"
    assert os.stat(f"{daemon.socket}.events").st_mode & 0o777 == 0o700


@pytest.mark.parametrize(("mode", "depth"), [(0o750, 0), (0o700, 100)])
def test_an_unfit_directory_gets_no_event_stream(tmp_path, mode, depth):
    folder = tmp_path / ("x" + "x" * depth)
    folder.mkdir()
    folder.chmod(mode)
    with Daemon(events_dir=folder) as daemon, Client(daemon) as client:
        assert "no event stream" in daemon.log and not client.ask(STATUS).daemon.events_address
        assert not any(folder.iterdir())
        client.assert_alive()


@pytest.mark.parametrize("kind", ["list_kernels", "clear_kernels"])
def test_the_kernel_cache_is_for_administrators(kind):
    request = pb.Request(**{kind: pb.Empty()})
    with Daemon(simulator="hip64") as daemon, Client(daemon) as root, Client(daemon, BOB) as bob:
        bob.assert_alive()
        assert_refused(bob.ask(request), pb.DENIED, "only the daemon's user and root")
        assert root.counters()["cache_entries"] == 1
        assert len(succeeded(root.ask(request)).kernels) == root.counters()["cache_entries"]
