"""Jobs that run while the caller does something else."""

import concurrent.futures
import contextlib
import os
import threading
from collections.abc import Callable, Generator
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias, TypeVar

from ._errors import Cancellation, Error, ForkedError
from ._native import Buffer, Connection, region_of

if TYPE_CHECKING:
    from ._native import _Report, _Request

T = TypeVar("T")

# How long the collector's thread waits for another job before it ends.
_LINGER_SECONDS = 0.5


class Report(NamedTuple):
    """Where a job ran, in how many pieces, and for how long it queued and ran."""

    device: str
    slices: int
    queued_ns: int
    run_ns: int


class Future(concurrent.futures.Future[T]):
    """A submitted job, for `result`, `await`, and `concurrent.futures.wait` or `as_completed`.

    The job keeps its operands alive until it has ended, even if the future is dropped.
    """

    report: Report | None = None
    """Set when the job has succeeded."""

    def __init__(self, collector: "Collector", finish: Callable[[], T]) -> None:
        super().__init__()
        self._collector = collector
        self._finish: Callable[[], T] | None = finish
        self._ticket = 0

    def cancel(self) -> bool:
        """Stops the job at its next slice, and waits for that. False if it had ended otherwise.

        Afterwards nothing writes to the outputs, but they may be partly written.
        """
        if not self.done():
            self._collector.connection.cancel(self._ticket)
            self._collector.wait_for(self)
        return self.cancelled()

    def result(self, timeout: float | None = None) -> T:
        self._collector.prepare_to_wait(self)
        return super().result(timeout)

    def exception(self, timeout: float | None = None) -> BaseException | None:
        self._collector.prepare_to_wait(self)
        return super().exception(timeout)

    def __await__(self) -> Generator[Any, None, T]:
        import asyncio  # slow to import, and loaded already by whoever awaits

        self._collector.prepare_to_wait(self)
        return asyncio.wrap_future(self).__await__()

    def _end(self, error: Error | None, report: "_Report") -> None:
        finish, self._finish = self._finish, None
        if isinstance(error, Cancellation):
            super().cancel()
            self.set_running_or_notify_cancel()
        elif error:
            self.set_exception(error)
        elif finish:
            self.report = Report(*report)
            try:
                result = finish()
            except Exception as failure:  # or the collector would die, and every later job hang
                self.set_exception(failure)
            else:
                self.set_result(result)


Pending: TypeAlias = dict[Future[Any], set[object]]
"""The futures that have not ended, each with its `memories_of`."""


def memories_of(request: "_Request") -> set[object]:
    """The resident buffers and shared regions of a job, through which jobs can feed each other."""
    storages = [operand[0] for operand in request[2].values()]
    found = (each if isinstance(each, Buffer) else region_of(each) for each in storages)
    return {each for each in found if each}


class Collector:
    """Completes the futures of one connection, on a thread that exists only while there are any."""

    def __init__(self, connection: Connection, pending: Pending) -> None:
        self.connection = connection
        self._pending = pending
        self._changed = threading.Condition()
        self._thread: threading.Thread | None = None
        self._owner = os.getpid()

    def submit(self, request: "_Request", finish: Callable[[], T]) -> Future[T]:
        future, memories = Future(self, finish), memories_of(request)
        future._ticket = self.connection.submit(request, future)
        with self._changed:
            self._pending[future] = memories
            if future.done():
                del self._pending[future]
            elif self._thread:
                self._changed.notify()
            else:
                thread = threading.Thread(target=self._work, name="gpureduce", daemon=True)
                thread.start()
                self._thread = thread
        return future

    def prepare_to_wait(self, future: Future[Any]) -> None:
        """Sees to the two waits that would never end: in a forked child, and in a callback."""
        if self._owner != os.getpid():
            if future._finish:
                raise ForkedError("the job was submitted by the parent of this process")
        elif threading.current_thread() is self._thread:
            while not future.done():
                self._collect_one()

    def wait_for(self, future: Future[Any]) -> None:
        with contextlib.suppress(concurrent.futures.CancelledError):
            future.exception()

    def users_of(self, memories: set[object]) -> list[Future[Any]]:
        return [future for future, used in self._pending.copy().items() if used & memories]

    def wait_for_users_of(self, buffer: object) -> None:
        """The daemon would make a copy wait for them anyway, but out of reach of Ctrl-C."""
        for future in self.users_of({buffer}):
            self.wait_for(future)

    def _collect_one(self) -> None:
        if ended := self.connection.finished():
            future, error, report = ended
            future._end(error, report)
            with self._changed:
                self._pending.pop(future, None)

    def _work(self) -> None:
        while True:
            with self._changed:
                if not self._changed.wait_for(lambda: self._pending, _LINGER_SECONDS):
                    self._thread = None
                    return
            self._collect_one()
