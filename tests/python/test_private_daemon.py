import os
import shutil
import signal
import stat
import tempfile
from pathlib import Path

import pytest

from harness import simulator_environment
from python.support import (
    PACKAGE_PATH,
    PATIENCE_SECONDS,
    eventually,
    has_ended,
    output_of,
    program,
    without_daemon,
)
from service.caller import callers_service


@pytest.fixture
def folder(gpureduce):
    """Short enough for a socket. No private daemon may leave anything in it."""
    with tempfile.TemporaryDirectory(prefix="gred-") as name:
        yield Path(name)
        eventually(lambda: not list(Path(name).glob("gpureduce-*")))


def parent_of(pid):
    return int(Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()[1])


@pytest.mark.parametrize("ending", ["exit", "kill", "disconnect"])
def test_it_outlives_the_thread_that_started_it_but_not_the_process(folder, ending):
    source = """
        import threading
        thread = threading.Thread(target=lambda: print(gpureduce.status().pid))
        thread.start()
        thread.join()
        print(gpureduce.sum([1, 2]), gpureduce.status().pid)
        if sys.stdin.readline():
            gpureduce.disconnect()
            sys.stdin.readline()
    """
    with program(source, without_daemon(folder)) as process:
        pid = int(process.stdout.readline())
        assert process.stdout.readline() == f"3 {pid}\n"
        (directory,) = folder.glob("gpureduce-*")
        assert stat.S_IMODE(directory.stat().st_mode) == 0o700
        assert os.getsid(pid) != os.getsid(process.pid)
        if ending == "exit":
            assert process.communicate(timeout=PATIENCE_SECONDS) == ("", "")
        elif ending == "kill":
            process.kill()
        else:
            print(file=process.stdin, flush=True)
        eventually(lambda: has_ended(pid))


@pytest.mark.parametrize("victim", ["daemon", "keeper"])
def test_it_is_started_again(folder, victim):
    source = """
        shared = gpureduce.empty(3)
        shared[:] = 1
        while True:
            print(gpureduce.sum(shared), gpureduce.status().pid)
            sys.stdin.readline()
    """
    with program(source, without_daemon(folder)) as process:
        first = int(process.stdout.readline().split()[1])
        if victim == "daemon":
            os.kill(first, signal.SIGKILL)
        else:
            os.kill(parent_of(first), signal.SIGTERM)
        eventually(lambda: has_ended(first))
        print(file=process.stdin, flush=True)
        total, second = process.stdout.readline().split()
        assert total == "3.0" and int(second) != first


def test_forked_children_share_it_and_may_outlive_their_parent(folder):
    source = """
        pid = gpureduce.status().pid
        if os.fork() == 0:
            sys.exit(gpureduce.status().pid != pid)
        assert os.wait()[1] == 0
        parent_lives, held_by_parent = os.pipe()
        if os.fork() == 0:
            os.close(held_by_parent)
            os.read(parent_lives, 1)
            print(gpureduce.status().pid == pid)
    """
    assert output_of(source, without_daemon(folder)) == "True\n"


def test_it_is_no_part_of_the_callers_service(folder):
    source = "print(gpureduce.status().pid); sys.stdin.read()"
    with callers_service(folder) as service:
        environment = without_daemon(folder) | service.env
        with program(source, environment, pass_fds=[service.descriptor]) as process:
            pid = int(process.stdout.readline())
            service.check(pid)
        eventually(lambda: has_ended(pid))


def test_it_says_so_when_it_takes_a_gpu(folder):
    environment = without_daemon(folder) | simulator_environment("hip64")
    with program("print(gpureduce.status().gpu_name)", environment) as process:
        output, errors = process.communicate(timeout=5 * PATIENCE_SECONDS)
    assert f"a private one takes the GPU ({output.strip()})" in errors


def test_a_daemon_that_does_not_start_is_quoted(folder):
    shutil.copytree(PACKAGE_PATH, folder / "broken", ignore=shutil.ignore_patterns("gpureduced"))
    script = folder / "broken/gpureduce/gpureduced"
    script.write_text("#!/bin/sh\necho no libuv here >&2; exit 1\n")
    script.chmod(0o700)
    source = """
        try:
            gpureduce.sum([1])
        except gpureduce.ConnectError as error:
            print(error)
    """
    assert output_of(source, without_daemon(folder), cwd=folder / "broken") == (
        "no daemon is running, and a private one did not start: no libuv here\n"
    )
