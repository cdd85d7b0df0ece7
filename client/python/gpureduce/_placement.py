"""Where a job runs, and the order between jobs in this process and those in the daemon."""

import contextlib
import operator
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np

from . import _native, _session
from ._errors import Cancellation, DeadlineError, InvalidError, SkippedError
from ._futures import NO_REPORT, Collector, Finish, Future, Pending, Retry, memories_of
from ._session import Session, call

if TYPE_CHECKING:
    from ._native import _Report, _Request

T = TypeVar("T")

_OUTPUTS = "out", "indices"
_POLL_SECONDS = 0.05

# ---- The limit on threads ----

_chosen_threads: int | None = None


def _count_in(variable: str) -> int | None:
    """OMP_NUM_THREADS may be a list, whose first number is for the outermost level."""
    text = os.environ.get(variable, "").partition(",")[0].strip()
    return int(text) if text.isdecimal() else None


def local_threads() -> int:
    """The most threads that jobs in this process use. With 0, `auto` never chooses it."""
    for count in _chosen_threads, _count_in("GPUREDUCE_LOCAL_THREADS"):
        if count is not None:
            return min(count, _native.MOST_THREADS)
    return min(_count_in("OMP_NUM_THREADS") or len(os.sched_getaffinity(0)), _native.MOST_THREADS)


def set_local_threads(count: int | None) -> None:
    """Sets that limit, or with None gives it back to the environment."""
    global _chosen_threads
    if count is not None and not 0 <= (count := operator.index(count)) <= _native.MOST_THREADS:
        raise InvalidError(f"count is {count}, but must be from 0 to {_native.MOST_THREADS}")
    _chosen_threads = count
    _native.local_limit(local_threads())
    _native.local_allow_auto(None)


def _configure(for_auto: bool) -> bool:
    """Returns whether the job may run here. The extension decides later ones by itself."""
    threads = local_threads()
    _native.local_limit(threads)
    if for_auto:
        if threads:
            _session.connect_if_named()
        _native.local_allow_auto(_session.daemon_threads if threads else False)
    return bool(threads) or not for_auto


# ---- Order ----


def _conflict(first: "_Request", second: "_Request") -> bool:
    """Whether one of two jobs may write memory of this process that the other uses."""
    return any(
        (role in _OUTPUTS or other_role in _OUTPUTS) and np.may_share_memory(one[0], other[0])
        for role, one in first[2].items()
        for other_role, other in second[2].items()
        if isinstance(one[0], np.ndarray) and isinstance(other[0], np.ndarray)
    )


def _in_the_way(request: "_Request", *pendings: Pending) -> list[Future[Any]]:
    entries = [entry for pending in pendings for entry in pending.copy().items()]
    return [future for future, sent in entries if _conflict(request, sent.request)]


def _after(
    futures: Iterable[Future[Any]],
    request: "_Request",
    began: float,
    is_cancelled: Callable[[], bool] = bool,
) -> "_Request":
    """Waits for the futures to end, and gives the request with what is left of its deadline."""
    deadline = request[3].get("deadline")

    def time_left() -> float:
        if is_cancelled():
            raise Cancellation
        if deadline is None or not deadline > 0:  # the extension refuses the latter
            return _POLL_SECONDS
        if (left := began + float(deadline) - time.monotonic()) <= 0:
            raise DeadlineError("the job's deadline has passed")
        return left

    for future in futures:
        while not future.done():
            with contextlib.suppress(TimeoutError):
                future._wait(min(time_left(), _POLL_SECONDS))
    if deadline is None or not deadline > 0:
        return request
    return *request[:3], request[3] | {"deadline": time_left()}


def _after_conflicts(request: "_Request", *pendings: Pending) -> "_Request":
    futures = _in_the_way(request, *pendings) if any(pendings) else None
    return _after(futures, request, time.monotonic()) if futures else request


# ---- Submitted jobs ----


class _Queued(NamedTuple):
    tag: Future[Any] | None  # None once it is cancelled
    request: "_Request"
    began: float
    in_the_way: list[Future[Any]]


class _Queue:
    """Is to a collector what a connection is. The jobs run in order, on the collector's thread."""

    def __init__(self) -> None:
        self._jobs: deque[_Queued] = deque()
        self._lock = threading.RLock()
        self._cancelled: Future[Any] | None = None
        self._running: Future[Any] | None = None
        self._has_failed = False

    def submit(self, request: "_Request", tag: Any, _may_wait: bool, /) -> None:
        job = _Queued(tag, request, time.monotonic(), _in_the_way(request, _session.pending()))
        with self._lock:
            self._jobs.append(job)

    def stop(self, tag: Any, /) -> None:
        tag._collector.abandon(tag)

    def abandon(self, tag: Any, /) -> bool:
        """A running job still comes out of `finished`, once it has stopped."""
        with self._lock:
            if tag is self._running:
                self._cancelled = tag
            for number, job in enumerate(self._jobs):
                if job.tag is tag:
                    self._jobs[number] = job._replace(tag=None)
                    return True
        return False

    def finished(self, _briefly: bool, /) -> "tuple[Any, BaseException | None, _Report] | None":
        with self._lock:
            while self._jobs and not self._jobs[0].tag:
                self._jobs.popleft()
                self._has_failed = True
            if not self._jobs:
                return None
            job = self._jobs.popleft()
            self._running = job.tag
        try:
            report = self._run(job)
        except Exception as error:
            self._has_failed = True
            return job.tag, error, NO_REPORT
        finally:
            self._running = self._cancelled = None
        self._has_failed = False
        return job.tag, None, report

    def _run(self, job: _Queued) -> "_Report":
        def is_cancelled() -> bool:
            return self._cancelled is job.tag

        if job.request[3].get("follows") and self._has_failed:
            raise SkippedError("the job follows one that failed")
        request = _after(job.in_the_way, job.request, job.began, is_cancelled)
        return _native.local_run(request, is_cancelled) or NO_REPORT


def _start_afresh() -> None:
    global _collector
    _pending.clear()
    _collector = Collector(_Queue(), _pending)


_pending: Pending = {}
_collector: Collector[_Queue]
_start_afresh()
_native.shortcut_await(_pending)
os.register_at_fork(after_in_child=_start_afresh)

# ---- The ways in ----


def is_local(request: "_Request") -> bool:
    device = request[3].get("device")
    return isinstance(device, str) and device == "local"


def _is_for_auto(request: "_Request") -> bool:
    options = request[3]
    is_auto = options.get("device", "auto") == "auto" and not options.get("follows")
    return is_auto and not memories_of(request)


def run(request: "_Request") -> "_Report":
    if is_local(request) and request[3].get("follows"):
        return _run_in_turn(request)
    if (is_local(request) or _is_for_auto(request)) and _configure(not is_local(request)):
        request = _after_conflicts(request, _pending, _session.pending())
        if report := _native.local_run(request):
            return report
    return call(Session.run, _after_conflicts(request, _pending))


def _run_in_turn(request: "_Request") -> "_Report":
    future = submit(request, lambda report: report, None)
    try:
        return future.result()
    finally:
        future.cancel()


def submit(request: "_Request", finish: Finish[T], retry: Retry[T] | None) -> Future[T]:
    if is_local(request):
        _configure(for_auto=False)
        return _collector.submit(request, finish, None)
    request = _after_conflicts(request, _pending)
    return call(lambda session: session.collector.submit(request, finish, retry))


def explain(request: "_Request") -> tuple[str, int, int, str]:
    if is_local(request):
        _configure(for_auto=False)
        return _native.local_explain(request)
    return call(lambda session: session.common.explain(request))
