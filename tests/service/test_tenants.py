"""Who the daemon takes a peer for: a tenant, a user, or nobody in particular."""

import os
import signal
import stat
import subprocess
from collections import Counter
from contextlib import ExitStack

import pytest

from harness import BIN, Daemon
from service.namespaces import Landlord, in_user_namespace
from service.wire import (
    ALICE,
    BOB,
    MIB,
    STATUS,
    Client,
    assert_refused,
    eventually,
    job,
    ones,
    paused,
    pb,
    publish,
    succeeded,
    view,
)

NO_UID = 2**32 - 1
OVERFLOW_UID = 65534
LIST_CLIENTS = pb.Request(list_clients=pb.Empty())


def put(client, name, **fields):
    return client.ask(publish(name, view(client.allocate(4)), **fields))


def ask_for(client, verb, name, **owner):
    return client.ask(pb.Request(**{verb: pb.Name(name=name, **owner)}))


def published(client):
    reply = client.ask(pb.Request(list_published=pb.Empty()))
    return [(entry.tenant, entry.owner, entry.name) for entry in reply.published]


def test_root_is_no_administrator_through_a_tenants_socket():
    with Landlord() as daemon, Client(daemon) as root, Client(daemon.web) as web:
        succeeded(put(root, "private"))
        succeeded(put(root, "public", to_everyone=True))
        about = web.ask(STATUS).daemon
        assert (about.tenant, about.administrator, about.events_address) == ("web", False, "")
        assert [(one.tenant, one.uid) for one in web.ask(LIST_CLIENTS).clients] == [("web", NO_UID)]
        assert [one.tenant for one in root.ask(LIST_CLIENTS).clients] == ["", "web"]
        assert ask_for(web, "open", "private").status == pb.NOT_FOUND
        assert ask_for(web, "open", "private", owner=os.geteuid()).status == pb.NOT_FOUND
        assert ask_for(web, "remove", "public", owner=os.geteuid()).status == pb.DENIED
        assert web.ask(pb.Request(clear_kernels=pb.Empty())).status == pb.DENIED


def test_names_go_with_the_socket_and_not_the_user():
    with (
        Landlord() as daemon,
        Client(daemon.web, ALICE) as web,
        Client(daemon.web, BOB) as also_web,
        Client(daemon.batch, ALICE) as batch,
        Client(daemon, ALICE) as alice,
        Client(daemon) as root,
    ):
        succeeded(put(web, "w"))
        succeeded(ask_for(also_web, "open", "w"))
        for other in batch, alice:
            assert published(other) == []
            for owner in {}, {"tenant": "web"}, {"owner": ALICE}, {"owner": NO_UID}:
                for verb in "open", "remove":
                    assert ask_for(other, verb, "w", **owner).status == pb.NOT_FOUND
        succeeded(put(batch, "w", to_everyone=True))
        succeeded(ask_for(alice, "open", "w", tenant="batch"))
        assert ask_for(web, "remove", "w", tenant="batch").status == pb.DENIED
        assert ask_for(web, "open", "w", tenant="").status == pb.INVALID

        assert published(root) == [("web", NO_UID, "w"), ("batch", NO_UID, "w")]
        assert ask_for(root, "open", "w", tenant="web").status == pb.DENIED
        succeeded(ask_for(root, "remove", "w", tenant="web"))
        assert published(root) == [("batch", NO_UID, "w")]


def test_a_tenant_has_one_quota_whatever_its_users():
    with (
        Landlord(resident_bytes_per_user=MIB) as daemon,
        Client(daemon.web, ALICE) as web,
        Client(daemon.web, BOB) as also_web,
        Client(daemon.batch, ALICE) as batch,
        Client(daemon, ALICE) as alice,
    ):
        for client in web, batch, alice:
            client.allocate(MIB)
        assert_refused(also_web.ask(pb.Request(allocate=1)), pb.LIMIT, "resident-bytes-per-user")


def test_tenants_take_turns_however_many_connections_they_have():
    """If connections took turns instead, `web` would end eight jobs for each of `batch`'s."""
    request = job(pb.SUM, ones(2 * MIB))
    with Landlord(threads=1) as daemon, ExitStack() as stack:
        crowd = [stack.enter_context(Client(daemon.web)) for _ in range(8)]
        batch, root = (stack.enter_context(Client(to)) for to in (daemon.batch, daemon))
        with paused(daemon):
            for client in crowd:
                client.send_together([request] * 32)
            routes = batch.send_together([request] * 128)
        for route in routes[:32]:
            succeeded(batch.wait(route))
        jobs = Counter()
        for one in root.ask(LIST_CLIENTS).clients:
            jobs[one.tenant] += one.jobs
    assert jobs["web"] < 3 * jobs["batch"]


def test_the_life_of_a_tenants_socket():
    daemon = Landlord()
    daemon.command += ["--set", f"tenant=web:{daemon.folder}/second:0600"]
    with daemon:
        daemon.process.kill()
        daemon.stop(expect=-signal.SIGKILL)
        daemon.start()
        paths = [daemon.web.socket, daemon.folder / "web", daemon.folder / "second"]
        assert [stat.S_IMODE(os.stat(path).st_mode) for path in paths] == [0o666, 0o755, 0o600]
        daemon.stop()
        # A container has the folder mounted, and would not see a new one.
        assert [os.path.exists(path) for path in paths] == [False, True, False]


def test_a_socket_that_cannot_be_made_leaves_no_other_behind(tmp_path):
    (tmp_path / "notes").write_text("precious")
    command = [
        BIN / "gpureduced",
        "--device=cpu",
        "--socket=socket",
        "--set=tenant=a:/proc/self/cwd/a",
    ]
    command += ["--set=tenant=b:/proc/self/cwd/notes"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=30)
    assert done.returncode == os.EX_CANTCREAT and "is not a socket" in done.stderr
    assert os.listdir(tmp_path) == ["notes"]


# The second is the map of a rootless container, in which some user really has the overflow id.
@pytest.mark.parametrize("id_map", ["0 0 1", "0 0 1\n1 100000 65536"], ids=["one", "range"])
def test_unmapped_peers_are_nobody_in_particular(id_map):
    with (
        in_user_namespace(Daemon(), id_map) as daemon,
        Client(daemon) as root,
        Client(daemon, ALICE) as alice,
        Client(daemon, BOB) as bob,
        Client(daemon, 100000 + OVERFLOW_UID - 1) as nobody,
    ):
        for client in alice, nobody:
            assert_refused(put(client, "secret"), pb.DENIED, "connect through a tenant's socket")
        assert ask_for(bob, "open", "secret").status == pb.NOT_FOUND
        assert [one.uid for one in bob.ask(LIST_CLIENTS).clients] == [NO_UID]
        succeeded(put(root, "public", to_everyone=True))
        succeeded(ask_for(bob, "open", "public", owner=0))
        bob.assert_alive()
        assert root.ask(STATUS).daemon.administrator


def test_mapped_users_and_tenants_of_a_contained_daemon_keep_their_names():
    with (
        in_user_namespace(Landlord(), f"0 0 1\n7 {ALICE} 1") as daemon,
        Client(daemon, ALICE) as alice,
        Client(daemon.web, BOB) as web,
    ):
        for client in alice, web:
            succeeded(put(client, "w"))
        assert (published(alice), published(web)) == ([("", 7, "w")], [("web", NO_UID, "w")])


@pytest.mark.parametrize("id_map", ["", f"{OVERFLOW_UID} 0 1"], ids=["unmapped", "nobody"])
def test_a_daemon_with_the_overflow_id_takes_no_stranger_for_itself(id_map):
    with in_user_namespace(Daemon(), id_map) as daemon, Client(daemon, BOB) as bob:
        assert not bob.ask(STATUS).daemon.administrator


def test_a_single_users_daemon_knows_its_user_by_the_sockets_mode():
    with in_user_namespace(Daemon(single_user="yes"), "") as daemon, Client(daemon) as owner:
        assert stat.S_IMODE(os.stat(daemon.socket).st_mode) == 0o600
        succeeded(put(owner, "w"))
        limits = owner.limits()
        assert limits["shared-bytes-per-user"] == limits["shared-bytes"]


def test_a_reload_adds_no_tenant_and_says_so(tmp_path):
    config = tmp_path / "config"
    config.touch()
    with Daemon("--config", config) as daemon:
        config.write_text(f"tenant = web:{daemon.folder}/web\n")
        daemon.process.send_signal(signal.SIGHUP)
        eventually(lambda: "the change of tenant needs a restart" in daemon.log)
