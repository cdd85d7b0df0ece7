"""How the daemon takes its socket, how it stops, and what vanished clients leave behind."""

import os
import resource
import signal
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from harness import BIN, Daemon
from service.wire import (
    GREETING_OF_REP,
    MIB,
    SHARE,
    STATUS,
    Client,
    array_of,
    connect,
    endless,
    eventually,
    frame,
    job,
    memfd,
    ones,
    pb,
    succeeded,
    view,
)


def assert_cannot_listen(path, words, **options):
    command = [BIN / "gpureduced", "--device", "cpu", "--socket", path]
    done = subprocess.run(command, capture_output=True, text=True, timeout=10, **options)
    assert (done.returncode, words in done.stderr) == (os.EX_CANTCREAT, True), done.stderr


def descriptors(daemon):
    return len(os.listdir(f"/proc/{daemon.process.pid}/fd"))


def shared_mappings(daemon):
    return Path(f"/proc/{daemon.process.pid}/maps").read_text().count("/memfd:service-test")


def test_a_live_socket_is_left_to_its_daemon(daemon):
    assert_cannot_listen(daemon.socket, "another process is listening there")
    with Client(daemon) as client:
        client.assert_alive()


def test_a_file_in_the_way_is_left_alone(tmp_path):
    (tmp_path / "notes").write_text("precious")
    assert_cannot_listen("notes", "it exists and is not a socket", cwd=tmp_path)
    assert (tmp_path / "notes").read_text() == "precious"


def test_paths_that_cannot_be_sockets(tmp_path):
    assert_cannot_listen("missing/socket", "No such file or directory", cwd=tmp_path)
    assert_cannot_listen("x" * 108, "has 108 bytes; the limit is 107", cwd=tmp_path)


def test_a_stale_socket_is_replaced_and_nothing_carries_over():
    with Daemon() as daemon:
        with Client(daemon) as client:
            instance, handle = client.ask(STATUS).daemon.instance_id, client.allocate(4)
        daemon.process.kill()
        daemon.stop(expect=-signal.SIGKILL)
        assert os.path.exists(daemon.socket)
        with Client(daemon.start()) as client:
            assert client.ask(STATUS).daemon.instance_id != instance
            assert client.allocate(4) != handle


def test_both_ends_default_to_the_runtime_directory():
    daemon = Daemon(socket="", env={"GPUREDUCE_SOCKET": ""})
    daemon.env["XDG_RUNTIME_DIR"] = str(daemon.folder)
    with daemon:
        # Checked first, or the example would go on to the system's socket.
        assert (daemon.folder / "gpureduce/socket").is_socket()
        assert (daemon.folder / "gpureduce").stat().st_mode & 0o777 == 0o700
        assert subprocess.check_output([BIN / "example_first"], env=daemon.env) == b"6 15\n"


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_stop_answers_the_jobs_in_flight(number):
    with Daemon(threads=1, drain_seconds=60) as daemon, Client(daemon) as idle:
        with Client(daemon) as client:
            cell = view(client.allocate(4))
            routes = client.send_together([job(pb.SUM, ones(4 * MIB), cell, beta=1)] * 16)
            total, taken_in = client.send_together([job(pb.SUM, cell), STATUS])
            client.wait(taken_in)
            daemon.process.send_signal(number)
            assert array_of(client.wait(total)) == 64 * MIB
            assert [client.wait(route).status for route in routes] == [pb.OK] * 16
            assert client.was_hung_up_on() and idle.was_hung_up_on()
        assert daemon.process.wait(60) == 0
        assert not os.path.exists(daemon.socket)


@pytest.mark.parametrize(("drain_seconds", "signals"), [(0, 1), (3600, 2)])
def test_a_stop_gives_up_on_jobs_after_its_time_or_a_second_signal(drain_seconds, signals):
    with Daemon(drain_seconds=drain_seconds) as daemon, Client(daemon) as client:
        cell = view(client.share(4).handle)
        client.send_together([endless(cell), endless(cell)])
        succeeded(client.ask(STATUS))
        for _ in range(signals):
            daemon.process.terminate()
            eventually(lambda: not os.path.exists(daemon.socket))
        assert client.was_hung_up_on()
        assert daemon.process.wait(60) == 0


def test_a_new_daemon_can_start_while_the_old_one_drains():
    with Daemon(drain_seconds=3600, threads=1) as old, Client(old) as lingering:
        lingering.send(endless())
        lingering.assert_alive()
        old.process.terminate()
        eventually(lambda: not os.path.exists(old.socket))
        with Daemon(socket=old.socket) as new:
            lingering.close()
            assert old.process.wait(60) == 0
            with Client(new) as client:
                client.assert_alive()


def test_a_daemon_whose_socket_was_removed_leaves_its_successors_alone():
    with Daemon() as old:
        os.unlink(old.socket)
        with Daemon(socket=old.socket) as new:
            old.stop()
            with Client(new) as client:
                assert client.ask(STATUS).daemon.pid == new.process.pid
            assert Path(f"{new.socket}.events/events").is_socket()


@pytest.mark.parametrize("name", ["socket", "socket.events/events"])
def test_a_file_that_took_a_sockets_place_outlives_the_daemon(name):
    with Daemon() as daemon:
        (daemon.folder / name).unlink()
        (daemon.folder / name).write_text("precious")
        daemon.stop()
        assert (daemon.folder / name).read_text() == "precious"


def test_the_event_stream_replaces_no_file_and_no_live_socket(daemon):
    with Daemon(events_dir=f"{daemon.socket}.events") as second:
        assert "another process is listening there" in second.log
    assert Path(f"{daemon.socket}.events/events").is_socket()

    third = Daemon()
    third.env["RUNTIME_DIRECTORY"] = str(third.folder)
    (third.folder / "events").write_text("precious")
    with third:
        assert "it exists and is not a socket" in third.log
        third.stop()
        assert (third.folder / "events").read_text() == "precious"


def vanish_with_buffers(client):
    client.share(8 * MIB)
    client.allocate(8 * MIB)


def vanish_with_jobs(client):
    cell = view(client.share(4).handle)
    client.send_together([endless(cell), job(pb.SUM, cell, follows=True), pb.Request(allocate=4)])
    client.counters()


def vanish_within_a_frame(client):
    client.socket.sendall(frame(client.new_route(), bytes(MIB))[:1000])


def vanish_with_replies_unread(client):
    client.send_together([job(pb.SOFTMAX, ones(MIB // 4))] * 4)
    client.stream.read(1)


def vanish_with_descriptors_in_transit(client):
    with memfd(4096) as file:
        client.send(SHARE, file)
        client.send(STATUS, file)


def test_vanished_clients_leave_nothing_behind():
    def holdings():
        yours = {name: n for name, n in client.counters().items() if name.startswith("your_")}
        return yours, descriptors(daemon), shared_mappings(daemon)

    with Daemon() as daemon, Client(daemon) as client:
        before = holdings()
        for _ in range(3):
            for vanish in [
                vanish_with_buffers,
                vanish_with_jobs,
                vanish_within_a_frame,
                vanish_with_replies_unread,
                vanish_with_descriptors_in_transit,
            ]:
                with Client(daemon) as other:
                    vanish(other)
            connect(daemon).close()
        Client(daemon).close()  # greeted only after all the others were accepted
        eventually(lambda: holdings() == before)
        client.share(4)
        assert shared_mappings(daemon) == 1


def test_out_of_descriptors_new_connections_wait():
    with Daemon() as daemon, ExitStack() as stack:
        first = stack.enter_context(Client(daemon))
        first.assert_alive()
        limit = descriptors(daemon) + 4
        resource.prlimit(daemon.process.pid, resource.RLIMIT_NOFILE, (limit, limit))
        crowd = [stack.enter_context(connect(daemon)) for _ in range(20)]
        eventually(lambda: "out of file descriptors" in daemon.log)
        first.assert_alive()
        for bare in crowd:
            assert bare.recv(8) == GREETING_OF_REP
            bare.close()
