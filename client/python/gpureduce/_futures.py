"""Jobs that run while the caller does something else. native/visit.c has the locking rules."""

import _thread
import concurrent.futures
import contextlib
import logging
import os
import sys
import threading
import time
from collections.abc import Callable, Generator
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, Protocol, Self, TypeAlias, TypeVar

from ._errors import Cancellation, ForkedError, LostError
from ._native import Buffer, region_of
from ._threads import start_thread

if TYPE_CHECKING:
    from ._native import _Report, _Request

T = TypeVar("T")

# What should take a moment, and is not done after this long, has been cut short by an exception.
_MOMENT_SECONDS = 1.0
_IDLE_SECONDS = 0.001

_serving = threading.local()
"""Has the `collector` whose thread this is."""


def in_event_loop() -> bool:
    """Whether this thread runs an asyncio loop. That module is slow to import, so we do not."""
    running_loop = getattr(sys.modules.get("asyncio"), "_get_running_loop", None)
    return bool(running_loop and running_loop())


class _ReportFields(NamedTuple):
    device: str
    slices: int
    queued_ns: int
    run_ns: int


class Report(_ReportFields):
    """Where a job ran, in how many pieces, and for how long it queued and ran.

    `version` and `series` are those of the job's first input that was opened by name, or 0.
    `sharers` is the most jobs that one read of its input served, or 0 unless the caller is an
    administrator. These three are no items of the tuple, because programs unpack four items.
    """

    version = 0
    series = 0
    sharers = 0


def report_of(given: "_Report") -> Report:
    report = Report(*given[:4])
    report.version, report.series, report.sharers = given[4:]
    return report


NO_REPORT: "_Report" = ("", 0, 0, 0, 0, 0, 0)

Finish: TypeAlias = Callable[["_Report"], T]
Retry: TypeAlias = Callable[[], tuple["_Request", Finish[T]] | None]
"""Describes a job again for the latest versions of its tensors, if it may still run."""


class _Monitor(_thread.RLock):  # type: ignore[misc]
    """Stands in for a future's `threading.Condition`, which Ctrl-C can leave locked."""

    def __init__(self) -> None:
        self.sleepers: list[_thread.LockType] = []

    def notify_all(self) -> None:
        for sleeper in self.sleepers.copy():
            sleeper.release()


class _Signal:
    """Stands in for a `threading.Event` that has one waiter. Setting it can never block."""

    def __init__(self) -> None:
        self._unset = threading.Lock()
        self.clear()

    def set(self) -> None:
        with contextlib.suppress(RuntimeError):  # it was set already
            self._unset.release()

    def clear(self) -> None:
        self._unset.acquire(blocking=False)

    def wait(self, timeout: float | None = None) -> bool:
        return self._unset.acquire(timeout=-1 if timeout is None else max(timeout, 0))


class _Waiters(list[Any]):
    """Those of `concurrent.futures.wait` and `as_completed`.

    Ctrl-C can leave a waiter's event locked, and setting it would then stop the collector for good.
    """

    def append(self, waiter: Any) -> None:
        if not isinstance(waiter.event, _Signal):
            waiter.event = _Signal()
        super().append(waiter)


class Future(concurrent.futures.Future[T]):
    """A submitted job, for `result`, `await`, and `concurrent.futures.wait` or `as_completed`.

    The job keeps its operands alive until it has ended, even if the future is dropped.
    """

    report: Report | None = None
    """Set when the job has succeeded."""

    def __init__(
        self, collector: "Collector[Any]", finish: Finish[T], retry: Retry[T] | None = None
    ) -> None:
        super().__init__()
        self._monitor = _Monitor()
        self._condition = self._monitor  # type: ignore[assignment]
        self._waiters = _Waiters()
        self._collector = collector
        self._finish: Finish[T] | None = finish
        self._retry = retry

    def cancel(self) -> bool:
        """Stops the job at its next slice. False if it had ended otherwise.

        It waits up to a second for the daemon to confirm that, but not at all in an event loop.
        Afterwards no ordinary array is written. An `empty` one may be until the daemon confirms.
        """
        self._check_owner()
        if self.done():
            return self.cancelled()
        if not in_event_loop():
            self._collector.connection.stop(self)
            with contextlib.suppress(TimeoutError):
                self._wait(_MOMENT_SECONDS)  # a callback may be keeping the collector
        if not self.done() and not self._collector.abandon(self):
            with contextlib.suppress(TimeoutError):
                self._wait(_MOMENT_SECONDS)  # the job has ended, and the future is about to
        return self.cancelled()

    def result(self, timeout: float | None = None) -> T:
        self._wait(timeout)
        return super().result()

    def exception(self, timeout: float | None = None) -> BaseException | None:
        self._wait(timeout)
        return super().exception()

    def add_done_callback(self, fn: Callable[[Self], object]) -> None:
        def call(future: Any) -> None:
            try:
                fn(future)
            except BaseException as error:  # such as SystemExit; later callbacks must still run
                if isinstance(error, Exception) or not future._collector.is_current():
                    raise
                logging.getLogger("gpureduce").exception("a callback of %r has raised", future)

        super().add_done_callback(call)

    def __await__(self) -> Generator[Any, None, T]:
        import asyncio  # slow to import, and loaded already by whoever awaits

        self._check_owner()
        return asyncio.wrap_future(self).__await__()

    def _check_owner(self) -> None:
        """In a forked child, no thread is left to end a future or to unlock it."""
        if self._collector.owner != os.getpid() and not (self._is_unlocked(0) and self.done()):
            raise ForkedError("the job was submitted by the parent of this process")

    def _is_unlocked(self, patience: float) -> bool:
        if unlocked := self._monitor.acquire(timeout=patience):
            self._monitor.release()
        return unlocked

    def _wait(self, timeout: float | None) -> None:
        self._check_owner()
        if self.done():
            return
        # In a callback this thread must go on collecting, since a local job may wait for that.
        if (serving := getattr(_serving, "collector", None)) and serving.owner == os.getpid():
            began = time.monotonic()
            while not self.done():
                if timeout is not None and time.monotonic() - began > timeout:
                    raise TimeoutError
                if not serving.collect_one(timeout is not None or serving is not self._collector):
                    time.sleep(_IDLE_SECONDS)
            return
        sleeper = threading.Lock()
        sleeper.acquire()
        try:
            self._monitor.sleepers.append(sleeper)
            if not self.done() and not sleeper.acquire(
                timeout=-1 if timeout is None else max(timeout, 0)
            ):
                raise TimeoutError
        finally:
            with contextlib.suppress(ValueError):
                self._monitor.sleepers.remove(sleeper)

    def _end(self, error: BaseException | None, report: "_Report") -> None:
        finish, self._finish, self._retry = self._finish, None, None
        if isinstance(error, Cancellation):
            super().cancel()
            self.set_running_or_notify_cancel()
        elif error:
            self.set_exception(error)
        elif finish:
            self.report = report_of(report)
            try:
                result = finish(report)
            except BaseException as failure:  # or the collector would die with it
                self.set_exception(failure)
            else:
                self.set_result(result)


class Sent(NamedTuple):
    request: "_Request"
    memories: set[object]


Pending: TypeAlias = dict[Future[Any], Sent]
"""The futures that have not ended."""


def memories_of(request: "_Request") -> set[object]:
    """The resident buffers and shared regions of a job, through which jobs can feed each other."""
    storages = [operand[0] for operand in request[2].values()]
    found = (each if isinstance(each, Buffer) else region_of(each) for each in storages)
    return {each for each in found if each}


class Runner(Protocol):
    """A connection, or the queue of the jobs that run in this process."""

    def submit(self, request: "_Request", tag: object, may_wait: bool, /) -> None: ...
    def stop(self, tag: object, /) -> None: ...
    def abandon(self, tag: object, /) -> bool: ...
    def finished(self, briefly: bool, /) -> "tuple[Any, BaseException | None, _Report] | None": ...


R = TypeVar("R", bound=Runner)


class Collector(Generic[R]):
    """Completes the futures of one connection, on a thread that exists only while there are any."""

    def __init__(self, connection: R, pending: Pending) -> None:
        self.connection = connection
        self.owner = os.getpid()
        self._pending = pending
        self._on_duty = threading.Lock()

    def submit(self, request: "_Request", finish: Finish[T], retry: Retry[T] | None) -> Future[T]:
        future = Future(self, finish, retry)
        try:
            self._pending[future] = Sent(request, memories_of(request))
            self.connection.submit(request, future, not in_event_loop())
            if not self._on_duty.locked():
                start_thread(self._work)
        except BaseException:
            future._finish = future._retry = None
            self.connection.abandon(future)
            self._pending.pop(future, None)
            raise
        return future

    def abandon(self, future: Future[Any]) -> bool:
        if abandoned := self.connection.abandon(future):
            self._pending.pop(future, None)
            future._end(Cancellation(), NO_REPORT)
        return abandoned

    def is_current(self) -> bool:
        return getattr(_serving, "collector", None) is self

    def uses_any(self, memories: set[object]) -> bool:
        return any(sent.memories & memories for sent in self._pending.copy().values())

    def collect_one(self, briefly: bool = False) -> bool:
        """False if there has been no job for a while, or with `briefly` if none ends soon."""
        if not (ended := self.connection.finished(briefly)):
            return False
        future, error, report = ended
        if isinstance(error, LostError) and future._retry:
            try:
                if self._submit_again(future):
                    return True
            except BaseException as failure:  # or the collector would die with it
                error = failure
        self._pending.pop(future, None)
        if future._is_unlocked(_MOMENT_SECONDS):
            future._end(error, report)
        else:  # concurrent.futures.wait() does not keep our rules, and must hold up no other
            start_thread(lambda: future._end(error, report))
        return True

    def _submit_again(self, future: Future[Any]) -> bool:
        """The daemon has refused the job without running it."""
        retry, future._retry = future._retry, None
        if not retry or not (described := retry()):
            return False
        request, future._finish = described
        self.connection.submit(request, future, False)
        return True

    def _work(self) -> None:
        """Two threads may have been started, or a job submitted just as this one was leaving."""
        while self._on_duty.acquire(blocking=False):
            try:
                _serving.collector = self
                while self.owner == os.getpid() and self.collect_one():
                    pass
            finally:
                _serving.collector = None
                self._on_duty.release()
            if not self._pending or self.owner != os.getpid():
                return
