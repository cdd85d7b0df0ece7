"""Threads, fork, signals and restarts."""

import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from harness import Daemon
from python.support import (
    PATIENCE_SECONDS,
    assert_same,
    endless,
    eventually,
    output_of,
    program,
    values,
)


def test_threads_share_everything(gpureduce):
    x = values(8, 20000)
    expected = gpureduce.var(x, 1)
    shared, resident = gpureduce.empty(x.shape, x.dtype), gpureduce.resident(x)
    shared[...] = x

    def work(row):
        for turn in range(40):
            own = gpureduce.empty(x.shape[1], x.dtype)
            own[:] = x[row]
            for operand in x[row], shared[row], own, resident[row], gpureduce.resident(own):
                got = (
                    gpureduce.var.submit(operand).result() if turn > 20 else gpureduce.var(operand)
                )
                assert_same(got, expected[row])

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8), timeout=PATIENCE_SECONDS))


def test_a_waiting_thread_holds_up_no_other(gpureduce):
    eventually(lambda: gpureduce.status().counters["your_shared_bytes"] == 0)
    resident = gpureduce.resident_zeros(())
    with ThreadPoolExecutor(2) as pool:
        waiting = [
            pool.submit(gpureduce.sum, endless(gpureduce), out=out) for out in (None, resident)
        ]
        eventually(lambda: gpureduce.status().counters["your_shared_bytes"] >= 8192)
        for n in range(20):
            assert gpureduce.sum(np.ones(n << 12)) == gpureduce.sum(gpureduce.resident([n << 12]))
        assert not any(future.done() for future in waiting)
        gpureduce.disconnect()
        for future in waiting:
            assert isinstance(future.exception(PATIENCE_SECONDS), gpureduce.DisconnectedError)


def test_a_pool_of_forked_workers(served):
    source = """
        import multiprocessing
        shared = gpureduce.empty((6, 1000), np.float32)
        gpureduce.sum(shared)
        table = gpureduce.publish("forked", np.arange(12.0).reshape(6, 2))
        resident = gpureduce.resident([1, 2])

        def work(row):
            gpureduce.softmax(shared[row], out=shared[row])
            return gpureduce.sum.submit(table[row]).result()

        def misuse():
            return gpureduce.sum(resident)

        with multiprocessing.get_context("fork").Pool(3) as pool:
            print(*pool.map(work, range(6), 1))
            try:
                pool.apply(misuse)
            except gpureduce.ForkedError as error:
                print(error.status)
        print(round(gpureduce.sum(shared)), gpureduce.sum(resident), gpureduce.sum(table))
        gpureduce.unpublish("forked")
    """
    assert output_of(source, served) == "1.0 5.0 9.0 13.0 17.0 21.0\nforked\n6 3 66.0\n"


@pytest.mark.plain_build
def test_forking_while_other_threads_are_in_calls(served):
    """ASan's malloc hangs in a child that was forked while another thread held its lock."""
    source = """
        import threading, warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        shared, resident = gpureduce.empty(1 << 10), gpureduce.resident(np.ones(1 << 10))
        pending = gpureduce.sum.submit(np.broadcast_to(shared, (1 << 30, 1 << 10)))
        stop = threading.Event()

        def work():
            while not stop.is_set():
                assert gpureduce.sum(resident) == gpureduce.sum(np.ones(1 << 15)) / 32

        threads = [threading.Thread(target=work) for _ in range(2)]
        for thread in threads:
            thread.start()
        for _ in range(10):
            if (child := os.fork()) == 0:
                good = False
                try:
                    pending.result()
                except gpureduce.ForkedError:
                    good = gpureduce.sum(shared) == 0
                    del shared, resident
                finally:
                    os._exit(0 if good else 1)
            assert os.waitpid(child, 0)[1] == 0
        stop.set()
        for thread in threads:
            thread.join()
        print(pending.cancel())
    """
    assert output_of(source, served) == "True\n"


def test_leaving_with_jobs_pending(served):
    source = "gpureduce.sum.submit(np.broadcast_to(gpureduce.empty(4), (1 << 38, 4)))"
    assert output_of(source, served) == ""


@pytest.mark.parametrize(
    "call",
    [
        "gpureduce.sum(x)",
        "gpureduce.sum(x, out=out)",
        "gpureduce.sum.submit(x, out=out); out.numpy()",
    ],
)
def test_ctrl_c(gpureduce, served, call):
    source = f"""
        import signal
        signal.signal(signal.SIGINT, signal.default_int_handler)
        x = np.broadcast_to(gpureduce.empty(1 << 10, np.float32), (1 << 30, 1 << 10))
        out = gpureduce.resident_zeros(()) if {"out" in call} else gpureduce.status()
        try:
            {call}
        except KeyboardInterrupt:
            pass
        del x
        print(gpureduce.sum([1, 2]), gpureduce.status().counters["your_shared_bytes"])
    """

    def shared_bytes():
        return gpureduce.status().counters["your_shared_bytes"]

    eventually(lambda: shared_bytes() == 0)  # so that the next are the program's
    with program(source, served) as process:
        eventually(lambda: shared_bytes() or process.poll())
        process.send_signal(signal.SIGINT)
        output, errors = process.communicate(timeout=PATIENCE_SECONDS)

    # The daemon lets go of the input when the job stops. A future's job is not stopped.
    assert (process.returncode, errors, output[:2]) == (0, "", "3 ")
    assert "submit" in call or output == "3 0\n"
    eventually(lambda: shared_bytes() == 0)


def test_a_restart(gpureduce):
    with Daemon() as restarting:
        gpureduce.connect(restarting.socket)
        shared, resident = gpureduce.empty(4), gpureduce.resident([1, 2])
        shared[:] = 2
        assert gpureduce.sum(shared) == 8
        future = gpureduce.sum.submit(endless(gpureduce))
        restarting.process.kill()
        assert isinstance(future.exception(PATIENCE_SECONDS), gpureduce.DisconnectedError)
        restarting.stop(-signal.SIGKILL)

        # A socket that was named is never replaced by a private daemon.
        with pytest.raises(gpureduce.ConnectError, match=restarting.socket):
            gpureduce.sum(shared)
        restarting.start()
        assert gpureduce.sum(shared) == gpureduce.sum.submit(shared).result() == 8
        with pytest.raises(gpureduce.LostError):
            gpureduce.sum(resident)
