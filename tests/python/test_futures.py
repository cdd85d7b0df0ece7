import asyncio
import concurrent.futures
import gc
import threading
import weakref

import numpy as np
import pytest

from python.support import PATIENCE_SECONDS, assert_same, endless, eventually, stopped, values


def test_many_at_once(gpureduce):
    x = values(5000, 8)  # more than the daemon reads ahead
    futures = {gpureduce.sum.submit(row): at for at, row in enumerate(x)}
    sums = np.empty(len(x), np.float32)
    for future in concurrent.futures.as_completed(futures, PATIENCE_SECONDS):
        sums[futures[future]] = future.result()
        assert future.report.device == "cpu" and future.report.slices == 1
        assert future.report.sharers == 1
    assert_same(sums, gpureduce.sum(x, 1))


def test_jobs_on_shared_memory_keep_their_order_even_from_another_thread(gpureduce):
    x = gpureduce.empty((64, 1 << 14), np.float32)
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        for _ in range(5):
            x[...] = 0
            gpureduce.softmax.submit(x, out=x)
            assert pool.submit(gpureduce.sum, x).result() == 64


def test_failures_and_follows(gpureduce, daemon):
    with stopped(daemon):
        failed = gpureduce.sum.submit([1], device="gpu")
        skipped = gpureduce.sum.submit([2], follows=True)
        unconcerned = gpureduce.sum.submit([3])
        with pytest.raises(TimeoutError):
            unconcerned.result(0.01)
    assert isinstance(failed.exception(), gpureduce.NoDeviceError) and failed.report is None
    assert isinstance(skipped.exception(), gpureduce.SkippedError)
    assert unconcerned.result() == 3
    gpureduce.sum.submit([1], device="gpu").exception()
    with pytest.raises(gpureduce.SkippedError):
        gpureduce.sum(np.ones(2), follows=True)
    with pytest.raises(gpureduce.InvalidError, match="axis"):
        gpureduce.sum.submit([1], axis=1)


def test_cancel(gpureduce):
    future = gpureduce.sum.submit(endless(gpureduce))
    assert not gpureduce.any(gpureduce.empty(1 << 17), deadline=PATIENCE_SECONDS)  # no queueing
    assert not future.done()
    assert future.cancel() and future.cancelled() and future.cancel()
    assert concurrent.futures.wait([future], PATIENCE_SECONDS).done == {future}
    with pytest.raises(concurrent.futures.CancelledError):
        future.result()

    finished = gpureduce.sum.submit([1, 2])
    assert finished.result() == 3 and not finished.cancel() and finished.result() == 3


def test_deadline(gpureduce):
    with pytest.raises(gpureduce.DeadlineError, match="deadline"):
        gpureduce.sum(endless(gpureduce), deadline=0.02)
    future = gpureduce.sum.submit(endless(gpureduce), deadline=0.02)
    assert isinstance(future.exception(PATIENCE_SECONDS), gpureduce.DeadlineError)


def test_a_dropped_future_keeps_its_memory_until_its_job_has_ended(gpureduce, daemon):
    out = np.empty(100)
    alive = weakref.ref(out)
    with stopped(daemon):
        gpureduce.softmax.submit(np.ones(100), out=out)
        del out
        gc.collect()
        assert alive() is not None
    eventually(lambda: alive() is None)
    eventually(lambda: "gpureduce" not in [thread.name for thread in threading.enumerate()])
    assert gpureduce.sum.submit([1, 2]).result(PATIENCE_SECONDS) == 3


def test_a_callback_may_wait_and_cancel(gpureduce, daemon):
    seen = concurrent.futures.Future()
    long_job = gpureduce.sum.submit(endless(gpureduce))

    def callback(first):
        seen.set_result((gpureduce.sum.submit([first.result(), 4]).result(), long_job.cancel()))

    with stopped(daemon):
        gpureduce.sum.submit([1, 2]).add_done_callback(callback)
    assert seen.result(PATIENCE_SECONDS) == (7, True)


def test_asyncio(gpureduce):
    async def main():
        sums = await asyncio.gather(*(gpureduce.sum.submit([n, 1]) for n in range(20)))
        long_job = gpureduce.sum.submit(endless(gpureduce))
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(long_job, 0.02)
        return sums, long_job.cancelled()

    assert asyncio.run(main()) == (list(range(1, 21)), True)


def test_disconnecting_fails_what_is_pending(gpureduce):
    tensor = gpureduce.resident([1, 2])
    future = gpureduce.sum.submit(endless(gpureduce))
    gpureduce.disconnect()
    assert isinstance(future.exception(PATIENCE_SECONDS), gpureduce.DisconnectedError)
    with pytest.raises(gpureduce.LostError):
        gpureduce.sum(tensor)


@pytest.mark.parametrize(
    ("name", "mistake"),
    [("sum", {"axis": 5}), ("norm", {"p": 0.5}), ("sum", {"tie": "last"}), ("topk", {"k": 0})],
)
def test_a_job_is_skipped_after_one_whose_axes_or_options_were_refused(gpureduce, name, mistake):
    x = np.ones((2, 3), np.float32)
    assert gpureduce.sum.submit(x).result() == 6
    with pytest.raises(gpureduce.InvalidError):
        getattr(gpureduce, name).submit(x, **mistake).result()
    with pytest.raises(gpureduce.SkippedError):
        gpureduce.sum.submit(x, follows=True).result()
