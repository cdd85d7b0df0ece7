"""Jobs that run in the caller's own process."""

import asyncio
import ctypes
import os
import platform
import signal
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from harness import Daemon
from python.support import (
    PATIENCE_SECONDS,
    assert_same,
    eventually,
    output_of,
    program,
    stopped,
    values,
    without_daemon,
)

ENDLESS = np.broadcast_to(np.ones(1 << 10, np.float32), (1 << 30, 1 << 10))
DEFAULTS = {"GPUREDUCE_LOCAL_THREADS": "", "OMP_NUM_THREADS": ""}


@pytest.fixture
def gpureduce(gpureduce):
    gpureduce.set_local_threads(3)
    yield gpureduce
    gpureduce.set_local_threads(None)


def place(operator, *arguments, **keywords):
    """Where the job runs, by the shortcut and by the general way."""
    general = operator._attempt(lambda job: job.run_with_report(), arguments, dict(keywords))
    assert operator.with_report(*arguments, **keywords)[1].device == general[1].device
    return general[1].device


def thread_count(pid="self"):
    return len(os.listdir(f"/proc/{pid}/task"))


# ---- Where a job runs ----


def test_auto_takes_only_blocking_calls_on_ordinary_arrays(gpureduce):
    x, shared = values(4, 5), gpureduce.empty((4, 5), np.float32)
    assert place(gpureduce.sum, x) == place(gpureduce.sum, x.tolist(), device="auto") == "local"
    assert place(gpureduce.sum, x, device="cpu") == "cpu"
    assert place(gpureduce.sum, x, follows=True) == "cpu"
    assert place(gpureduce.sum, shared) == place(gpureduce.sum, gpureduce.resident(x)) == "cpu"
    assert place(gpureduce.softmax, x, out=shared) == "cpu"
    assert place(gpureduce.sum, shared, device="local") == "local"
    for options, expected in ({}, "cpu"), ({"device": "local"}, "local"):
        future = gpureduce.sum.submit(x, **options)
        assert_same(future.result(), gpureduce.sum(x))
        assert future.report.device == gpureduce.sum.explain(x, **options).device == expected
    with pytest.raises(gpureduce.NoDeviceError, match="no GPU"):
        gpureduce.sum(x, device="gpu")
    with pytest.raises(gpureduce.NoDeviceError, match="in the daemon's memory"):
        gpureduce.sum(gpureduce.resident(x), device="local")
    with pytest.raises(gpureduce.InvalidError, match="'gpu' or 'local'"):
        gpureduce.sum(x, device="here")


def test_with_no_threads_auto_goes_to_the_daemon(gpureduce):
    assert place(gpureduce.sum, values(5)) == "local"
    gpureduce.set_local_threads(0)
    assert place(gpureduce.sum, values(5)) == "cpu"
    assert place(gpureduce.sum, values(5), device="local") == "local"


def test_a_daemon_with_many_more_threads_gets_the_heavy_jobs(gpureduce):
    x = values(1 << 21)
    gpureduce.set_local_threads(1)
    for threads, expected in (8, "cpu"), (1, "local"):
        with Daemon(threads=threads) as daemon:
            gpureduce.connect(daemon.socket)
            assert place(gpureduce.norm, x, p=3) == expected
            assert place(gpureduce.sum, x) == place(gpureduce.norm, x[:1000], p=3) == "local"
    gpureduce.disconnect()


def test_heavy_jobs_come_back_when_that_daemon_has_gone(gpureduce):
    x = values(1 << 21)
    gpureduce.set_local_threads(1)
    with Daemon(threads=8) as daemon:
        gpureduce.connect(daemon.socket)
        expected, report = gpureduce.norm.with_report(x, p=3)
    assert report.device == "cpu"
    time.sleep(0.01)  # a client looks for a closed socket only once a millisecond
    assert_same(gpureduce.norm(x, p=3), expected)
    assert place(gpureduce.norm, x, p=3) == "local"
    gpureduce.disconnect()


def test_the_range_of_a_histogram_is_found_on_its_device(gpureduce, daemon):
    before = daemon.status()["counters"]["cpu_jobs"]
    gpureduce.histogram(values(100), device="cpu")
    assert daemon.status()["counters"]["cpu_jobs"] == before + 2


def test_a_program_of_such_calls_starts_no_daemon():
    source = """
        x = np.random.default_rng(0).random(1 << 21)
        gpureduce.set_local_threads(1)
        print(gpureduce.sum([1, 2]), gpureduce.histogram(x)[0].sum(), gpureduce.norm(x, p=3) > 1)
        shared = gpureduce.empty(3)
        print(gpureduce.histogram(shared, 1, device="local")[0])
        print(gpureduce.sum.submit(shared, device="local").result())
        print(os.listdir(os.environ["TMPDIR"]))
        gpureduce.sum(shared)
        print(bool(os.listdir(os.environ["TMPDIR"])))
    """
    with tempfile.TemporaryDirectory() as folder:  # whose path is short enough for a socket
        printed = output_of(source, without_daemon(folder) | DEFAULTS)
    assert printed == "3 2097152 True\n[3]\n0.0\n[]\nTrue\n"


def test_a_named_socket_is_connected_to_once(tmp_path):
    source = """
        for _ in range(2):
            try:
                print(gpureduce.sum(np.ones(2)))
            except gpureduce.ConnectError:
                print("refused")
            input()
        print(gpureduce.sum(np.ones(3), device="local"))
    """
    missing = DEFAULTS | {"GPUREDUCE_SOCKET": str(tmp_path / "none")}
    with program(source, missing) as process:
        assert process.communicate("\n\n", PATIENCE_SECONDS)[0] == "refused\nrefused\n3.0\n"
    with Daemon() as daemon, program(source, DEFAULTS | {"GPUREDUCE_SOCKET": daemon.socket}) as run:
        assert run.stdout.readline() == "2.0\n"
        assert daemon.status()["counters"]["cpu_jobs"] == 0
        daemon.stop()
        assert run.communicate("\n\n", PATIENCE_SECONDS)[0] == "2.0\n3.0\n"
        daemon.start()


# ---- Results ----


@pytest.mark.parametrize("threads", [1, 2, 7])
def test_large_jobs_have_the_daemons_bits(gpureduce, threads):
    gpureduce.set_local_threads(threads)
    x, labels = values(300, 5000), np.arange(5000) % 7
    for name, arguments, options in [
        ("sum", (x,), {}),
        ("var", (x.T[::-1],), {"axis": 0, "where": x.T > 0}),
        ("softmax", (x.ravel(),), {}),
        ("mean", (x,), {"axis": 1, "labels": labels}),
        ("quantile", (x, [0.1, 0.5]), {}),
        ("topk", (x.ravel(), 20), {}),
        ("search", (x, x[:9], 4), {"metric": "cosine"}),
    ]:
        here, there = (
            getattr(gpureduce, name)(*arguments, **options, device=device)
            for device in ("local", "cpu")
        )
        for pair in zip(here, there, strict=True) if type(here) is tuple else [(here, there)]:
            assert_same(*pair)


def test_mistakes_have_the_daemons_messages(gpureduce):
    x = values(4, 4)
    for options in {"axis": 2}, {"axis": 0, "out": x[1]}, {"axis": 0, "offsets": [0, 3, 2]}:
        messages = set()
        for device in "local", "cpu":
            with pytest.raises(gpureduce.InvalidError) as refusal:
                gpureduce.sum(x, **options, device=device)
            messages.add(str(refusal.value))
        assert len(messages) == 1


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it sets the modes of x86")
def test_the_callers_floating_point_modes_change_no_bit(gpureduce):
    libm, usual = ctypes.CDLL("libm.so.6"), (ctypes.c_uint32 * 8)()
    x, tiny = values(1 << 20), np.full(1 << 20, 1e-42, np.float32)
    expected = gpureduce.sum(x), gpureduce.sum(tiny)
    libm.fegetenv(usual)
    changed = (ctypes.c_uint32 * 8)(*usual[:7], usual[7] | 0xE040)  # flush, and round towards 0
    libm.fesetenv(changed)
    try:
        found = gpureduce.sum(x), gpureduce.sum(tiny), tiny.sum()
    finally:
        libm.fesetenv(usual)
    assert_same(found[:2], expected)
    assert found[2] == 0 and expected[1] > 0


# ---- Threads ----


@pytest.mark.parametrize(
    ("environment", "expected"),
    [
        ({}, None),
        ({"OMP_NUM_THREADS": "5,2"}, 5),
        ({"OMP_NUM_THREADS": "lots"}, None),
        ({"OMP_NUM_THREADS": "1"}, 1),
        ({"OMP_NUM_THREADS": "1", "GPUREDUCE_LOCAL_THREADS": "4"}, 4),
    ],
)
def test_the_limit_on_threads_and_ctrl_c(gpureduce, tmp_path, environment, expected):
    cores = min(len(os.sched_getaffinity(0)), gpureduce._local_threads.cgroup_cores())
    expected = expected or cores
    source = """
        def threads():
            return len(os.listdir("/proc/self/task"))

        before = threads()
        print(gpureduce.local_threads(), before)
        try:
            gpureduce.sum(np.broadcast_to(np.ones(1 << 10, "f4"), (1 << 30, 1 << 10)))
        except KeyboardInterrupt:
            while threads() > before:
                pass
            print(gpureduce.sum([1, 2]))
    """
    with program(source, without_daemon(tmp_path) | DEFAULTS | environment) as process:
        limit, before = map(int, process.stdout.readline().split())
        eventually(lambda: thread_count(process.pid) >= before + expected - 1)
        time.sleep(0.3)
        assert (limit, thread_count(process.pid)) == (expected, before + expected - 1)
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=PATIENCE_SECONDS) == ("3\n", "")


def test_a_control_group_limits_the_threads(gpureduce, tmp_path):
    (tmp_path / "a/b").mkdir(parents=True)
    for folder, quota in ("", "800000"), ("a", "250000"), ("a/b", "max"):
        (tmp_path / folder / "cpu.max").write_text(f"{quota} 100000\n")
    (tmp_path / "own").write_text("1:name=systemd:/other\n0::/a/b\n")
    assert gpureduce._local_threads.cgroup_cores(tmp_path, tmp_path / "own") == 3


def test_a_limit_that_is_no_number_is_refused(gpureduce, monkeypatch):
    gpureduce.set_local_threads(None)
    with monkeypatch.context() as changed, pytest.raises(gpureduce.InvalidError, match="'off'"):
        changed.setenv("GPUREDUCE_LOCAL_THREADS", "off")
        gpureduce.sum([1, 2])


def test_callers_share_the_limit_and_release_the_gil(gpureduce):
    def work():
        with pytest.raises(gpureduce.DeadlineError):
            gpureduce.sum(ENDLESS, deadline=0.5)

    before, counts = thread_count(), []
    with ThreadPoolExecutor(4) as pool:
        futures = [pool.submit(work) for _ in range(4)]
        while not all(future.done() for future in futures):
            counts.append(thread_count())
    assert [future.result() for future in futures] == [None] * 4
    assert before + 4 < max(counts) <= before + 4 + 2 + 1  # one more may be just ending
    with pytest.raises(gpureduce.InvalidError, match="from 0 to"):
        gpureduce.set_local_threads(-1)


def test_fork_in_the_middle_of_jobs(tmp_path):
    source = """
        import signal, threading, time, warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        endless = np.broadcast_to(np.ones(1 << 10, "f4"), (1 << 30, 1 << 10))
        x = np.ones(1 << 22)

        gpureduce.set_local_threads(3)
        future = gpureduce.sum.submit(endless, device="local")
        time.sleep(0.1)
        if not os.fork():
            try:
                future.result()
            except gpureduce.ForkedError:
                print(gpureduce.sum(x), gpureduce.sum.submit(x, device="local").result())
            os._exit(0)
        os.wait()
        print(future.cancel())

        def fork(*_):
            if os.fork():
                os.wait()
                raise KeyboardInterrupt

        signal.signal(signal.SIGALRM, fork)
        signal.setitimer(signal.ITIMER_REAL, 0.2)
        try:
            gpureduce.sum(endless)
        except gpureduce.ForkedError:
            print(gpureduce.sum(x))
            os._exit(0)
        except KeyboardInterrupt:
            gpureduce.sum.submit(endless, device="local")  # and the exit does not wait for it
    """
    printed = output_of(source, without_daemon(tmp_path) | DEFAULTS)
    assert printed == "4194304.0 4194304.0\nTrue\n4194304.0\n"


# ---- Order ----


@pytest.mark.parametrize("is_shared", [False, True])
def test_it_waits_for_a_pending_job_on_the_same_memory(gpureduce, daemon, is_shared):
    x, out = values(3, 4), gpureduce.empty(3, "f4") if is_shared else np.zeros(3, "f4")
    options = {"device": "local"} if is_shared else {}
    gpureduce.sum.submit(x, axis=1, out=out).result()
    expected, out[:] = gpureduce.max(out[1:], **options), 0
    with ThreadPoolExecutor() as pool, stopped(daemon):
        gpureduce.sum.submit(x, axis=1, out=out)
        assert_same(gpureduce.max(x), x.max())  # both only read x
        with pytest.raises(gpureduce.DeadlineError):
            gpureduce.max(out[1:], **options, deadline=0.05)
        futures = [pool.submit(gpureduce.max, out[1:], **options)]
        futures.append(gpureduce.max.submit(out[1:], device="local"))
        time.sleep(0.1)
        assert not any(future.done() for future in futures)
    for future in futures:
        assert_same(future.result(PATIENCE_SECONDS), expected)


def test_the_daemon_waits_for_a_pending_local_job(gpureduce):
    out = gpureduce.empty(2, "f4")
    first = gpureduce.sum.submit(ENDLESS, device="local")
    gpureduce.sum.submit(np.ones((2, 3), "f4"), axis=1, out=out, device="local")
    with pytest.raises(gpureduce.DeadlineError):
        gpureduce.sum(out, deadline=0.05)
    threading.Timer(0.1, first.cancel).start()
    assert gpureduce.sum.submit(out).result() == gpureduce.sum(out) == 6


@pytest.mark.parametrize(
    "read",
    [
        lambda gpureduce, out: gpureduce.resident(out).numpy(),
        lambda gpureduce, out: gpureduce.blocked(out, (2,), "a").numpy(),
        lambda gpureduce, out: gpureduce.quantile([0, 1], out),
        lambda gpureduce, out: [len(gpureduce.sum([5, 6], labels=out)) - 1] * 2,
    ],
)
def test_copies_and_conversions_wait_for_a_pending_local_job(gpureduce, read):
    out = gpureduce.empty(2, "i4")
    out[:] = 0
    first = gpureduce.sum.submit(ENDLESS, device="local")
    gpureduce.max.submit(np.ones((2, 3), "i4"), axis=1, out=out, device="local")
    threading.Timer(0.1, first.cancel).start()
    assert list(read(gpureduce, out)) == [1, 1]


def test_an_input_that_has_been_copied_can_be_written_at_once(gpureduce, daemon):
    x = np.ones(1000, "f4")
    gpureduce.sum.submit(x).result()
    with stopped(daemon):
        future = gpureduce.sum.submit(x)
        gpureduce.softmax(x, out=x, deadline=PATIENCE_SECONDS)
    assert future.result() == 1000


def test_a_callback_can_wait_for_a_local_job_that_waits_for_the_daemon(gpureduce, daemon):
    x, out, found = np.ones((2, 3), "f4"), np.zeros(2, "f4"), []
    gpureduce.sum.submit(x).result()
    with stopped(daemon):
        first = gpureduce.sum.submit(x)
        gpureduce.sum.submit(x, axis=1, out=out)
        local = gpureduce.sum.submit(out, device="local")
        first.add_done_callback(lambda _: found.append(local.result(PATIENCE_SECONDS)))
    eventually(lambda: found)
    assert found == [6]


def test_submitted_jobs_can_be_cancelled_awaited_and_followed(gpureduce):
    def submit(x, **options):
        return gpureduce.sum.submit(x, device="local", **options)

    running, queued = submit(ENDLESS), submit([1])
    skipped, late = submit([1], follows=True), submit([1], deadline=0.01)
    time.sleep(0.05)
    assert queued.cancel() and not running.done() and running.cancel()
    assert isinstance(skipped.exception(), gpureduce.SkippedError)
    assert isinstance(late.exception(), gpureduce.DeadlineError)

    assert isinstance(submit([1], axis=3).exception(), gpureduce.InvalidError)
    with pytest.raises(gpureduce.SkippedError):
        gpureduce.sum([1], device="local", follows=True)

    async def both():
        return await asyncio.gather(submit([1, 2]), submit([3, 4], follows=True))

    assert asyncio.run(both()) == [3, 7]
