"""Where a job runs, and the order between jobs in this process and those in the daemon."""

import contextlib
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from . import _native, _session
from ._errors import Cancellation, ConnectError, DeadlineError, SkippedError
from ._futures import NO_REPORT, Collector, Finish, Future, Pending, Retry, memories_of
from ._local_threads import local_threads
from ._session import Session, call

if TYPE_CHECKING:
    from ._native import _Report, _Request

T = TypeVar("T")

_OUTPUTS = "out", "indices"
_POLL_SECONDS = 0.05

_Use: TypeAlias = tuple[NDArray[Any], bool]
"""An array, and whether it is written."""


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


def _uses(request: "_Request", copies_inputs: bool = False) -> list[_Use]:
    """A job that has copied its ordinary inputs no longer uses them."""
    return [
        (array, role in _OUTPUTS)
        for role, (array, *_) in request[2].items()
        if isinstance(array, np.ndarray)
        and (not copies_inputs or role in _OUTPUTS or _native.region_of(array))
    ]


def _in_the_way(uses: list[_Use], *pendings: Pending) -> list[Future[Any]]:
    """The futures that may write what is used, or that use what is written."""
    return [
        future
        for pending in pendings
        for future, sent in pending.copy().items()
        if any(
            (writes or other_writes) and np.may_share_memory(array, other)
            for array, writes in uses
            for other, other_writes in _uses(sent.request, pending is not _pending)
        )
    ]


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
    futures = _in_the_way(_uses(request), *pendings) if any(pendings) else None
    return _after(futures, request, time.monotonic()) if futures else request


def after_local_jobs(
    values: Iterable[object], options: dict[str, Any], *, writes: bool = False
) -> dict[str, Any]:
    """Waits until the arrays among `values` can be read, or written, outside any job.

    It gives the options with what is left of their deadline.
    """
    if not _pending:
        return options
    uses = [(each, writes) for each in values if isinstance(each, np.ndarray)]
    return _after(_in_the_way(uses, _pending), (0, None, {}, options), time.monotonic())[3]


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
        job = _Queued(
            tag, request, time.monotonic(), _in_the_way(_uses(request), _session.pending())
        )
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


def _is_local(request: "_Request") -> bool:
    device = request[3].get("device")
    return isinstance(device, str) and device == "local"


def _is_for_auto(request: "_Request") -> bool:
    options = request[3]
    is_auto = options.get("device", "auto") == "auto" and not options.get("follows")
    return is_auto and not memories_of(request)


def run(request: "_Request") -> "_Report":
    if _is_local(request) and request[3].get("follows"):
        return _run_in_turn(request)
    if (_is_local(request) or _is_for_auto(request)) and _configure(not _is_local(request)):
        request = _after_conflicts(request, _pending, _session.pending())
        if report := _native.local_run(request):
            return report
        with contextlib.suppress(ConnectError):
            return call(Session.run, request)

        # The daemon that would have been quicker has gone.
        _session.forget_threads()
        return _native.local_run((*request[:3], request[3] | {"device": "local"})) or NO_REPORT
    return call(Session.run, _after_conflicts(request, _pending))


def _run_in_turn(request: "_Request") -> "_Report":
    future = submit(request, lambda report: report, None)
    try:
        return future.result()
    finally:
        future.cancel()


def submit(request: "_Request", finish: Finish[T], retry: Retry[T] | None) -> Future[T]:
    if _is_local(request):
        _configure(for_auto=False)
        return _collector.submit(request, finish, None)
    request = _after_conflicts(request, _pending)
    return call(lambda session: session.collector.submit(request, finish, retry))


def explain(request: "_Request") -> tuple[str, int, int, str]:
    if _is_local(request):
        _configure(for_auto=False)
        return _native.local_explain(request)
    return call(lambda session: session.common.explain(request))
