"""No call hangs, whatever the daemon does. Each test runs in a Python of its own, in case."""

import signal
import textwrap

import pytest

from harness import Daemon
from python.support import output_of

PROLOGUE = """
import asyncio, concurrent.futures, contextlib, pathlib, signal, threading, time
g, DAEMON = gpureduce, int(os.environ["DAEMON"])
SMALL, STAGED, WINDOWED = np.ones(9), np.ones(50000), np.ones(5 << 20)

def endless():
    return np.broadcast_to(g.empty(1 << 10, np.float32), (1 << 30, 1 << 10))

@contextlib.contextmanager
def stopped():
    os.kill(DAEMON, signal.SIGSTOP)
    while "\\nState:\\tT" not in pathlib.Path(f"/proc/{DAEMON}/status").read_text():
        time.sleep(0.001)
    yield
    os.kill(DAEMON, signal.SIGCONT)

@contextlib.contextmanager
def raises(kind):
    try:
        yield
    except kind:
        return
    raise AssertionError(f"there was no {kind.__name__}")

@contextlib.contextmanager
def ctrl_c(seconds=0.05):
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    with raises(KeyboardInterrupt):
        signal.setitimer(signal.ITIMER_REAL, seconds)
        yield
"""


@pytest.fixture
def run(gpureduce):
    """Runs a program, which must end and print nothing, beside a daemon of its own."""

    def run(source, ends_daemon=False, **settings):
        with Daemon(threads=1, **settings) as daemon:
            environment = {"GPUREDUCE_SOCKET": daemon.socket, "DAEMON": str(daemon.process.pid)}
            try:
                assert output_of(PROLOGUE + textwrap.dedent(source), environment) == ""
                if ends_daemon:
                    daemon.process.wait(60)  # a second SIGTERM could meet it as it exits
            finally:
                daemon.process.send_signal(signal.SIGCONT)

    return run


@pytest.mark.parametrize("connected", [False, True])
def test_a_deadline_holds_while_the_daemon_is_stopped(run, connected):
    run(f"""
        if {connected}:
            g.sum(SMALL)
        out = np.full((), -1.0)
        with stopped(), concurrent.futures.ThreadPoolExecutor(4) as pool:
            inputs = SMALL, STAGED, WINDOWED, g.empty(4)
            calls = [pool.submit(g.sum, x, out=out, deadline=0.05) for x in inputs]
            calls += [g.sum.submit(x, out=out, deadline=0.05) for x in inputs]
            assert all(isinstance(call.exception(), g.DeadlineError) for call in calls)
        assert g.sum(STAGED) == g.sum.submit(STAGED).result() == 50000 and out == -1
    """)


def test_ctrl_c_ends_every_call_while_the_daemon_is_stopped(run):
    run("""
        tensor, out = g.resident(STAGED), np.full((), -1.0)
        with stopped():
            future = g.sum.submit(SMALL)
            for call in (
                g.status,
                lambda: g.sum(SMALL, out=out),
                lambda: g.sum(STAGED, out=out),
                lambda: g.sum(WINDOWED, out=out),
                lambda: g.sum(g.empty(4), out=out),
                lambda: g.sum.submit(WINDOWED, out=out),
                lambda: g.sum.explain(SMALL),
                lambda: g.resident(SMALL),
                tensor.numpy,
                lambda: g.publish("w", tensor),
                g.list_published,
                future.result,
            ):
                with ctrl_c():
                    call()
        assert future.result() == 9 and g.sum(tensor) == 50000 and out == -1
        with stopped():
            del tensor
            g.disconnect()
            with ctrl_c():
                g.connect()
        assert g.sum(SMALL) == 9
    """)


def test_ctrl_c_ends_a_job_on_overlapping_windows(run):
    run("""
        x = np.lib.stride_tricks.sliding_window_view(np.ones(10**6, "f4"), 500000)
        with ctrl_c(0.2):
            g.var(x, axis=1)
        assert g.sum(SMALL) == 9
    """)


def test_cancel_returns_while_the_daemon_is_stopped(run):
    run("""
        g.connect()
        out = np.full((), -1.0)
        with stopped():
            assert g.sum.submit(SMALL, out=out).cancel()
        assert g.sum.submit(SMALL).result() == 9 and out == -1
    """)


@pytest.mark.parametrize("connected", [False, True])
def test_an_event_loop_is_not_blocked_by_a_stopped_daemon(run, connected):
    run(f"""
        if {connected}:
            g.sum(SMALL)
        out = np.full((), -1.0)

        async def main():
            inputs = [SMALL, STAGED, g.empty(4)] + [np.ones(8000)] * 100
            with stopped():
                kept = [g.sum.submit(x) for x in inputs]
                for x in inputs[:4]:
                    future = g.sum.submit(x, out=out)
                    with raises(TimeoutError):
                        await asyncio.wait_for(future, 0.01)
                    assert future.cancelled()
            assert await asyncio.gather(*kept) == [x.sum() for x in inputs]

        asyncio.run(main())
        assert out == -1
    """)


def test_an_event_loop_is_not_blocked_by_a_draining_daemon(run):
    run(
        """
        async def main():
            long_job = g.sum.submit(endless())
            await g.sum.submit(SMALL)
            os.kill(DAEMON, signal.SIGTERM)
            while os.path.exists(os.environ["GPUREDUCE_SOCKET"]):
                await asyncio.sleep(0.01)
            for future in g.sum.submit(STAGED), long_job:
                with raises(TimeoutError):
                    await asyncio.wait_for(future, 0.01)

        asyncio.run(main())
        """,
        ends_daemon=True,
        drain_seconds=600,
    )


def test_a_job_that_is_cancelled_after_its_connection_was_closed_writes_nothing(run):
    run("""
        g.connect()
        out, entered, go_on = np.full((), -1.0), threading.Event(), threading.Event()
        with stopped():
            g.sum.submit(SMALL).add_done_callback(lambda _: (entered.set(), go_on.wait()))
        entered.wait()
        future = g.sum.submit(SMALL, out=out)
        g.list_published()  # which reads the job's reply too
        g.disconnect()

        async def cancel():
            return future.cancel()

        assert asyncio.run(cancel()) and out == -1
        go_on.set()
    """)


def test_unrelated_calls_do_not_wait_for_a_long_future(run):
    run("""
        long_jobs = [g.sum.submit(endless()), g.sum.submit(endless(), out=g.resident_zeros(()))]
        tensor = g.resident(STAGED)
        tensor[::2] = 0
        assert g.sum(tensor) == g.sum.submit(tensor).result() == tensor.numpy().sum() == 25000
        assert all(job.cancel() for job in long_jobs)
    """)


@pytest.mark.plain_build
def test_long_jobs_of_one_connection_take_turns(run):
    run("""
        long_job = g.sum.submit(endless())
        assert g.sum(np.broadcast_to(np.ones(1 << 10, np.int32), (1 << 20, 1 << 10))) == 1 << 30
        assert long_job.cancel()
    """)


@pytest.mark.parametrize("blocked", ["total", "SMALL, follows=True"])
def test_unrelated_calls_pass_a_job_that_waits_for_another(run, blocked):
    run(f"""
        total = g.resident_zeros(())
        long_job = g.sum.submit(endless(), out=total)
        blocked = g.sum.submit({blocked})
        assert g.sum(g.resident(STAGED)) == STAGED.size
        assert not blocked.done() and long_job.cancel()
    """)


def test_no_job_passes_a_waiting_one_that_uses_its_bytes(run):
    run("""
        total, x, y = g.resident_zeros(()), g.resident(SMALL), g.resident_zeros(())
        long_job = g.sum.submit(endless(), out=total)
        g.sum.submit(x, out=total)
        g.sum.submit(total, out=y)
        reader = g.sum.submit(y)
        writer = g.softmax.submit(SMALL, out=x)
        assert g.sum.submit(SMALL).result() == 9 and not reader.done() and not writer.done()
        assert long_job.cancel() and reader.result() == 9
    """)


@pytest.mark.plain_build
def test_more_jobs_than_the_daemon_takes_at_once_can_be_cancelled(run):
    run("""
        x = endless()
        jobs = [g.sum.submit(x) for _ in range(4300)]
        assert all(job.cancel() for job in jobs)
        assert g.sum(SMALL) == 9
    """)


def test_time_limits_hold_in_a_callback_and_beside_one(run):
    run("""
        long_job = g.sum.submit(endless())
        timed_out, cancelled = threading.Event(), threading.Event()

        def callback(_):
            with raises(TimeoutError):
                long_job.result(0.05)
            timed_out.set()
            cancelled.wait()

        with stopped():
            g.sum.submit(SMALL).add_done_callback(callback)
        timed_out.wait()
        assert long_job.cancel()
        cancelled.set()
    """)


def test_a_call_that_must_wait_for_a_future_holds_up_no_other_thread(run):
    run("""
        total = g.resident_zeros(())
        long_job = g.sum.submit(endless(), out=total)
        with concurrent.futures.ThreadPoolExecutor(1) as pool:
            read = pool.submit(total.numpy)
            with raises(TimeoutError):
                read.result(0.05)
            assert g.list_published() == [] and long_job.cancel() and read.result() == 0
    """)


def test_the_interpreter_ends_while_threads_are_in_calls(run):
    source = """
        import itertools
        shared = g.empty(8)
        g.sum.submit(shared).result(), g.sum(shared)

        # These threads have no frame of this module, which would keep `shared` from being freed.
        for call in g.status, g.list_published:
            calls = itertools.filterfalse(id, iter(call, None))
            threading.Thread(target=any, args=(calls,), daemon=True).start()
        time.sleep(0.05)
    """
    for _ in range(3):
        run(source)


def test_a_callback_that_exits_stops_no_other(run):
    run("""
        import logging
        logging.disable()
        g.connect()
        called = threading.Event()
        with stopped():
            future = g.sum.submit(SMALL)
            future.add_done_callback(lambda _: sys.exit())
            future.add_done_callback(lambda _: called.set())
        called.wait()
        assert g.sum.submit(SMALL).result() == 9
        with raises(SystemExit):
            future.add_done_callback(lambda _: sys.exit())
    """)


@pytest.mark.parametrize("wait", ["future.result()", "concurrent.futures.wait([future, first])"])
def test_ctrl_c_at_any_point_of_a_future_stops_no_other(run, wait):
    """A profiler's exception stands in for the signal's, at each call and return in turn."""
    run(f"""
        first = g.sum.submit(SMALL)
        for point in range(1, 1000):
            left = point

            def interrupt(_frame, event, _argument):
                global left
                if event in ("call", "c_return") and not (left := left - 1):
                    raise KeyboardInterrupt

            try:
                sys.setprofile(interrupt)
                future = g.sum.submit(SMALL)
                {wait}
                sys.setprofile(None)
                break
            except KeyboardInterrupt:
                assert g.sum.submit(SMALL).result() == 9
        assert 20 < point < 999
    """)


@pytest.mark.parametrize("wait", ["wait([future], 0.001)", "as_completed([future], 0.001)"])
def test_ctrl_c_at_any_point_of_waiting_for_an_unfinished_future_stops_no_other(run, wait):
    """The future ends only after the interruption, and must then tell a waiter that has left."""
    run(f"""
        g.sum.submit(SMALL).result()
        for point in range(1, 1000):
            left = point

            def interrupt(_frame, event, _argument):
                global left
                if event in ("call", "c_return") and (left := left - 1) == 0:
                    raise KeyboardInterrupt

            with stopped(), contextlib.suppress(KeyboardInterrupt, TimeoutError):
                future = g.sum.submit(SMALL)
                sys.setprofile(interrupt)
                try:
                    list(concurrent.futures.{wait})
                finally:
                    sys.setprofile(None)
            assert g.sum.submit(SMALL).result(20) == 9
            if left > 0:
                break
        assert 20 < point < 999
    """)


def test_exit_just_after_a_submit(run):
    """Unless the exit waits, the new thread gets the core only when the interpreter is gone."""
    source = """
        import ctypes
        g.sum(SMALL)
        libc = ctypes.CDLL(None)
        libc["__cxa_atexit"](libc.usleep, 20000, None)
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        try:
            os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(1))
        except PermissionError:
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
        g.sum.submit(SMALL)
    """
    for _ in range(3):
        run(source)


def test_thousands_of_futures_take_few_descriptors(run):
    run("""
        import resource
        resource.setrlimit(resource.RLIMIT_NOFILE, (200, 200))
        total = g.resident_zeros(())
        long_job = g.sum.submit(endless(), out=total)
        blocked = [g.sum.submit(total) for _ in range(17)]  # too many for later jobs to pass
        rows = np.lib.stride_tricks.sliding_window_view(np.arange(13000.0), 10001)
        futures = [g.max.submit(row) for row in rows]
        assert not futures[0].done() and long_job.cancel()
        assert [future.result() for future in futures] == list(range(10000, 13000))
    """)
