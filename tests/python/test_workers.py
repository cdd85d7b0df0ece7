"""Workers of multiprocessing, however they are started, and the tensors that are sent to them."""

import copy
import os
import pickle
import tempfile
import textwrap
from pathlib import Path

import numpy as np
import pytest

from harness import require
from python.support import assert_same, eventually, output_of, values, without_daemon

METHODS = "fork", "spawn", "forkserver"


@pytest.fixture
def run(gpureduce, tmp_path):
    """Runs a script with no daemon. A private one must end with it, and leave nothing behind."""

    def run(source, method):
        script = tmp_path / "script.py"
        head = "import multiprocessing, os, sys, numpy as np, gpureduce\n"
        head += f"context = multiprocessing.get_context({method!r})\n"
        script.write_text(head + textwrap.dedent(source))
        launcher = f"os.execv(sys.executable, [sys.executable, {str(script)!r}])"
        return output_of(launcher, without_daemon(folder))

    with tempfile.TemporaryDirectory(prefix="gred-") as folder:
        yield run
        eventually(lambda: not list(Path(folder).glob("gpureduce-*")))


@pytest.mark.plain_build
@pytest.mark.parametrize("method", METHODS)
class TestAPrivateDaemon:
    def test_workers_find_it_even_if_they_were_started_first(self, run, method):
        source = """
            def by_name(_):
                return gpureduce.status().pid, int(gpureduce.sum(gpureduce.open_published("t")))

            if __name__ == "__main__":
                with context.Pool(2) as pool:
                    table = gpureduce.publish("t", np.arange(6).reshape(3, 2))
                    print(set(pool.map(by_name, range(4))) == {(gpureduce.status().pid, 15)})
                    print(*pool.map(gpureduce.sum, [table, table[1], table.T[1, ::2]]))
        """
        assert run(source, method) == "True\n15 5 6\n"

    def test_so_do_their_own_workers_which_keep_it_running(self, run, method):
        source = """
            def grandchild(table, pid, pipe):
                pipe.send(gpureduce.status().pid == pid)
                pipe.recv()
                print(gpureduce.sum(table))

            def child(*arguments):
                context.Process(target=grandchild, args=arguments).start()

            if __name__ == "__main__":
                ours, theirs = context.Pipe()
                table, pid = gpureduce.publish("t", [1, 2]), gpureduce.status().pid
                worker = context.Process(target=child, args=(table, pid, theirs))
                worker.start()
                print(ours.recv(), flush=True)
                gpureduce.disconnect()
                assert gpureduce.status().pid == pid
                gpureduce.disconnect()
                ours.send("go on")
                worker.join()
        """
        assert run(source, method) == "True\n3\n"

    def test_a_main_module_that_publishes_without_a_guard(self, run, method):
        """Its workers run those lines again."""
        source = """
            gpureduce.publish("t", [0])
            gpureduce.unpublish("t")
            table = gpureduce.publish("t", [os.getpid()])

            def work(_):
                return gpureduce.sum(table)

            if __name__ == "__main__":
                with context.Pool(2) as pool:
                    print(set(pool.map(work, range(4))) == {os.getpid()} == {work(0)})
        """
        assert run(source, method) == "True\n"


@pytest.mark.plain_build
def test_another_program_has_its_own_daemon_and_so_has_one_that_has_disconnected(run):
    source = """
        import subprocess
        pid = gpureduce.status().pid
        other = [sys.executable, "-c", "import gpureduce; print(gpureduce.status().pid)"]
        print(int(subprocess.check_output(other)) != pid)
        for _ in range(5):
            gpureduce.publish("t", [1])
            gpureduce.disconnect()
    """
    assert run(source, "spawn") == "True\n"


@pytest.mark.plain_build
def test_another_user_can_neither_join_a_keeper_nor_pose_as_one(run):
    require(os.geteuid() == 0, "it needs root")
    source = """
        import socket
        from gpureduce._private import _keeper_names
        name = "\\0" + next(_keeper_names())

        def as_nobody(action):
            os.seteuid(65534)
            end = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
            action(end)
            os.seteuid(0)
            return end

        with as_nobody(lambda end: (end.bind(name), end.listen())):
            print(gpureduce.sum([1, 2], device="cpu"))
            gpureduce.disconnect()
        gpureduce.status()
        with as_nobody(lambda end: end.connect(name)) as guest:
            print(guest.recv(1))
    """
    assert run(source, "spawn") == "3\nb''\n"


def test_a_published_tensor_is_pickled_as_its_name(gpureduce):
    x = values(500, 500)
    table = gpureduce.publish("pickled", x)
    pickles = [pickle.dumps(each) for each in (table, table[3:, ::2].T, table.snapshot())]
    assert max(map(len, pickles)) < 1000
    whole, view, snapshot = map(pickle.loads, pickles)
    assert (whole.shape, whole.version) == (x.shape, 1)
    assert_same(gpureduce.sum(view, 0), gpureduce.sum(x[3:, ::2], 1))
    assert_same(snapshot.numpy(), x)

    gpureduce.publish("pickled", x[:2], replace=True)
    assert_same(snapshot.numpy(), x)
    whole, view, snapshot = map(pickle.loads, pickles)
    assert_same(gpureduce.sum(whole, 1), gpureduce.sum(x[:2], 1))
    for outdated in view, snapshot:
        with pytest.raises(gpureduce.LostError, match="replaced"):
            gpureduce.sum(outdated)

    gpureduce.unpublish("pickled")
    gone = pickle.loads(pickles[0])
    with pytest.raises(gpureduce.NotFoundError):
        gpureduce.sum(gone)

    gpureduce.publish("pickled", -x)
    assert_same(gpureduce.sum(gone, 1), gpureduce.sum(-x, 1))
    for outdated in map(pickle.loads, pickles[1:]):
        for use in gpureduce.sum, gpureduce.Tensor.numpy:
            with pytest.raises(gpureduce.LostError, match="another tensor"):
                use(outdated)
    gpureduce.unpublish("pickled")


def test_what_pickle_does_with_other_memory(gpureduce):
    resident = gpureduce.resident([1, 2])
    with pytest.raises(TypeError, match="publish it"):
        pickle.dumps(resident[1:])
    assert gpureduce.sum(copy.copy(resident)) == 3

    shared = gpureduce.empty(8, np.float32)
    twin = pickle.loads(pickle.dumps(shared))
    twin[0] = 1
    assert shared[0] == 0
    assert gpureduce.sum(pickle.loads(pickle.dumps(gpureduce.blocked(twin, (1, 8), "aB8b")))) == 1
