"""The pre-fork example."""

import os
import subprocess

from harness import BIN
from service.wire import Client, eventually, pb, succeeded


def run_example(socket):
    env = os.environ | {"GPUREDUCE_SOCKET": str(socket)}
    return subprocess.run(
        [BIN / "example_prefork"], env=env, capture_output=True, text=True, timeout=60, check=False
    )


def test_parent_and_children_query_one_copy(daemon):
    done = run_example(daemon.socket)
    assert (done.returncode, done.stderr) == (0, "")
    assert sorted(done.stdout.splitlines()) == [f"row {n}: column {100 * n + 7}" for n in range(4)]
    with Client(daemon) as client:
        assert not succeeded(client.ask(pb.Request(list_published=pb.Empty()))).published
        eventually(lambda: client.counters()["your_connections"] == 1)
        assert client.counters()["your_resident_bytes"] == 0


def test_without_a_daemon_it_says_why(tmp_path):
    done = run_example(tmp_path / "none")
    assert (done.returncode, done.stdout) == (1, "") and "none" in done.stderr
