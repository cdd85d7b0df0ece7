"""The daemon's side of systemd: activation, notifications, reloading and the journal."""

import os
import re
import signal
import subprocess
import time
from types import SimpleNamespace

import pytest

from deploy.manager import WATCHDOG_SECONDS, Service
from deploy.support import run
from harness import ALARMS, BIN, Daemon
from service.wire import (
    GREETING_OF_REP,
    MIB,
    PATIENCE_SECONDS,
    STATUS,
    Client,
    array_of,
    connect,
    endless,
    eventually,
    job,
    ones,
    pb,
    view,
)

ERROR, WARNING, NOTICE, INFO = "<3>", "<4>", "<5>", "<6>"


def activate(daemon, *options):
    """systemd's own activator, which becomes the daemon at the first connection."""
    run("systemd-socket-activate", "--version")
    command = ["systemd-socket-activate", "--listen", daemon.socket, "-E", "LSAN_OPTIONS", *options]
    with open(daemon.folder / "log", "w") as log:
        daemon.process = subprocess.Popen([*command, *daemon.command], stderr=log)
    eventually(lambda: "Listening on" in daemon.log)
    return daemon


class Activated(Daemon):
    start = activate


def test_the_first_connection_starts_the_daemon():
    with Activated() as daemon:
        assert "gpureduced" not in daemon.log
        with Client(daemon) as client:
            client.assert_alive()
            assert client.ask(STATUS).daemon.pid == daemon.process.pid
        daemon.stop()
        assert os.path.exists(daemon.socket), "the socket is systemd's to remove"


def test_a_unit_with_two_sockets_is_refused():
    class TwoSockets(Daemon):
        def start(self):
            return activate(self, "--listen", self.folder / "second")

    with TwoSockets() as daemon, connect(daemon):
        daemon.process.wait(PATIENCE_SECONDS)
        daemon.stop(expect=os.EX_CANTCREAT)
        assert "must pass one Unix socket" in daemon.log


@pytest.mark.parametrize("names", ["gpureduce.socket:tenant=web", "tenant=batch:tenant=web"])
def test_a_descriptors_name_makes_it_a_tenants(names):
    class WithTenant(Daemon):
        def start(self):
            if names.startswith("tenant"):  # the daemon then makes the main socket itself
                self.command += ["--socket", self.folder / "main"]
            return activate(self, "--listen", self.folder / "web", f"--fdname={names}")

    with WithTenant() as daemon, Client(SimpleNamespace(socket=f"{daemon.folder}/web")) as web:
        about = web.ask(STATUS).daemon
        assert (about.tenant, about.administrator) == ("web", False)
        with Client(daemon) as first:
            assert first.ask(STATUS).daemon.administrator == names.startswith("gpureduce")
        assert (daemon.folder / "main").exists() == names.startswith("tenant")
        daemon.stop()
        assert (daemon.folder / "web").is_socket()


@pytest.mark.parametrize("name", ["tenant=", "tenant=a b", "tennant=web"])
def test_a_slip_in_a_tenants_name_admits_nobody(name):
    class WithTenant(Daemon):
        def start(self):
            return activate(self, "--listen", self.folder / "web", f"--fdname=main:{name}")

    with WithTenant() as daemon, connect(daemon):
        daemon.process.wait(PATIENCE_SECONDS)
        daemon.stop(expect=os.EX_CANTCREAT)
        assert "tenant" in daemon.log.splitlines()[-1]


def test_readiness_status_and_stopping():
    with Service(threads=3) as service:
        assert re.fullmatch(r"STATUS=GPU: none; CPU: \w+, 3 threads", service.expect("STATUS="))
        with Client(service) as client:
            address = client.ask(STATUS).daemon.events_address
        assert address == f"ipc://{service.folder}/runtime/events"
        service.process.terminate()
        service.expect("STOPPING=1")
        service.process.wait(PATIENCE_SECONDS)


def test_a_daemon_that_cannot_start_never_says_ready():
    class Unwaited(Service):
        def start(self):
            return self.launch()

    with Unwaited(simulator="hip64", env={"GPUSIM_DEVICES": "0"}) as service:
        while (line := service.next_line(PATIENCE_SECONDS)) != "STOPPING=1":
            assert line == "WATCHDOG=1"
        service.process.wait(PATIENCE_SECONDS)
        service.stop(expect=os.EX_UNAVAILABLE)


def test_the_watchdog_is_fed_when_idle_and_during_a_long_job():
    with Service(threads=1) as service, Client(service) as client:
        service.expect("WATCHDOG=1")
        client.send(endless())
        client.assert_alive()
        for _ in range(service.unread.qsize() + 9):  # three more periods
            service.expect("WATCHDOG=1")


def test_the_watchdog_starves_while_a_gpu_hangs(tmp_path):
    env = {"GPUSIM_FAULT": "hipStreamSynchronize:*:hang", "GPUSIM_LOG": str(tmp_path / "calls")}
    with Service(simulator="hip64", env=env) as service, Client(service) as client:
        service.expect("WATCHDOG=1")
        client.send(job(pb.SUM, ones(3)))
        eventually(lambda: "call hipStreamSynchronize" in (tmp_path / "calls").read_text())
        time.sleep(2 * WATCHDOG_SECONDS)  # for the batch to count as stuck
        eventually(lambda: service.next_line(WATCHDOG_SECONDS) is None)

        # The silence is not that of a dead loop.
        with Client(service) as other:
            assert other.run(pb.SUM, ones(3), device=pb.CPU) == 3
        assert service.next_line(3 * WATCHDOG_SECONDS) is None
        service.process.kill()
        service.stop(expect=-signal.SIGKILL)


def test_a_restart_answers_the_old_jobs_and_keeps_new_clients_waiting():
    with Service(threads=1, drain_seconds=60) as service, Client(service) as client:
        cell = view(client.allocate(4))
        client.send_together([job(pb.SUM, ones(4 * MIB), cell, beta=1)] * 16)
        total, taken_in = client.send_together([job(pb.SUM, cell), STATUS])
        client.wait(taken_in)
        service.process.terminate()
        service.expect("STOPPING=1")

        with connect(service) as newcomer:
            assert array_of(client.wait(total)) == 64 * MIB
            assert service.process.wait(PATIENCE_SECONDS) == 0
            service.start()
            assert newcomer.recv(8) == GREETING_OF_REP


def test_after_a_kill_the_next_daemon_takes_the_same_socket_and_events_directory():
    with Service() as service:
        service.process.kill()
        service.process.wait()
        with connect(service) as waiting:
            service.start()
            assert waiting.recv(8) == GREETING_OF_REP
        with Client(service) as client:
            client.assert_alive()
            assert client.ask(STATUS).daemon.events_address


def test_a_reload_changes_limits_but_no_flags_and_keeps_connections():
    first = "buffers-per-connection = 1\nconnections = 10\npublished = 7\n"
    with Service(first, connections=20) as service, Client(service) as client:
        client.allocate(4)
        assert client.ask(pb.Request(allocate=4)).status == pb.LIMIT

        logged = service.reload("buffers-per-connection = 2\nconnections = 30\nthreads = 5\n")
        assert logged == [
            WARNING + "the change of threads needs a restart",
            NOTICE + "reloaded the settings",
        ]
        client.allocate(4)
        limits = client.limits()
        assert (limits["connections"], limits["published"]) == (20, 4096)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("connections = 30\n\n# a comment\nthreads = many\n", ":4: threads is 'many'"),
        ("connections = 30\nconections = 1\n", ":2: there is no setting 'conections'"),
        ("connections = 30\nlog-jobs\n", ":2: expected 'name = value'"),
    ],
)
def test_a_bad_file_is_named_by_line_and_changes_nothing(text, complaint):
    with Service("connections = 10\n") as service, Client(service) as client:
        [logged] = service.reload(text)
        assert logged.startswith(f"{ERROR}{service.configuration}{complaint}")
        assert client.limits()["connections"] == 10

        # This is what makes 'systemctl reload' fail.
        command = [BIN / "gpureduced", "--config", service.configuration, "--check-config"]
        check = subprocess.run(command, capture_output=True, text=True, check=False)
        assert check.returncode == os.EX_CONFIG and complaint in check.stderr
        assert not ALARMS.search(check.stderr)


def test_every_line_in_the_journal_has_a_priority():
    with Service(log_jobs="yes") as service:
        with Client(service) as client:
            client.assert_alive()
        service.stop()
        starts = [line.split()[0] for line in service.log.splitlines()]
        assert starts == [INFO + "no", NOTICE + "ready", INFO + "job", NOTICE + "stopping"]


def test_a_log_that_is_not_the_journal_has_no_priorities():
    with Daemon(env={"JOURNAL_STREAM": "8:12345"}) as daemon:
        assert all(line.startswith("gpureduced: ") for line in daemon.log.splitlines())
