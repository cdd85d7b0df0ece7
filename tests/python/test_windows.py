"""Arrays that are too large to copy whole."""

import signal

import numpy as np
import pytest

from harness import Daemon
from python.support import assert_same, values


def test_a_mapped_file_that_is_larger_than_the_quota(gpureduce, tmp_path):
    x = np.memmap(tmp_path / "x", np.float32, "w+", shape=(24, 1 << 20))
    x[:, ::101] = values(24, 10382)
    expected = [gpureduce.sum.submit(x, axis).result() for axis in (None, 0, 1)]
    with Daemon(shared_bytes_per_user="80M") as small:
        gpureduce.connect(small.socket)
        with pytest.raises(gpureduce.LimitError):
            gpureduce.sum.submit(x)
        for axis, whole in zip((None, 0, 1), expected, strict=True):
            assert_same(gpureduce.sum(x, axis), whole)
        shared = gpureduce.empty(24, np.int64)
        assert_same(gpureduce.argmax(np.asarray(x), 1, out=shared), x.argmax(1))
        with pytest.raises(gpureduce.InvalidError, match="axis 2"):
            gpureduce.sum(x, 2)


def test_masks_weights_and_groups_on_more_than_the_quota(gpureduce):
    x = np.zeros((2100, 90, 120), np.float32)
    x[..., ::7] = values(2100, 90, 18)
    jobs = [
        (gpureduce.mean, (), {"weights": abs(values(90, 1)), "where": values(120) > 0}),
        (gpureduce.max, (0,), {"labels": np.arange(2100) % 12}),
        (gpureduce.sum, (0,), {"offsets": [3, 40, 40, 2000]}),
        (gpureduce.quantile, ([0.02, 0.99], (1, 2)), {}),
        (gpureduce.histogram, (), {}),
    ]
    resident = gpureduce.resident(x)
    expected = [operator(resident, *arguments, **how) for operator, arguments, how in jobs]
    with Daemon(shared_bytes_per_user="80M") as small:
        gpureduce.connect(small.socket)
        for (operator, arguments, how), whole in zip(jobs, expected, strict=True):
            np.testing.assert_equal(operator(x, *arguments, **how), whole)
        with pytest.raises(gpureduce.LimitError, match="windows cannot cut a row"):
            gpureduce.median(x)


def test_a_signal_handler_may_use_the_package_and_stop_the_job(gpureduce, tmp_path):
    sparse = np.memmap(tmp_path / "x", np.uint8, "w+", shape=(4, 1 << 30))
    kept = [gpureduce.empty(4, np.int64)]
    gpureduce.sum(sparse[:, : 9 << 20], 1, out=kept[0])

    def interrupt(*_):
        kept.clear()  # its destructor must not wait for the connection of the job
        raise InterruptedError(gpureduce.count_nonzero(sparse[0, : 33 << 20]))

    previous = signal.signal(signal.SIGALRM, interrupt)
    signal.setitimer(signal.ITIMER_REAL, 0.02)
    with pytest.raises(InterruptedError, match="0"):
        gpureduce.sum(sparse)
    signal.signal(signal.SIGALRM, previous)
    assert gpureduce.sum(sparse[0, : 33 << 20]) == 0
