"""Which daemon this process uses, and its connections to it."""

import atexit
import contextlib
import logging
import os
import sys
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Concatenate, NamedTuple, ParamSpec, TypeVar

from . import _native
from ._errors import ConnectError, Error, LimitError, NoDaemonError
from ._futures import Collector, Pending, in_event_loop, memories_of
from ._private import PrivateDaemon, is_importing_main
from ._threads import start_thread

if TYPE_CHECKING:
    from ._native import _Report, _Request

P = ParamSpec("P")
T = TypeVar("T")


class Status(NamedTuple):
    """What a daemon says of itself. The `gpu_` texts are empty without a GPU."""

    version: str
    numerics_version: int
    instance_id: int
    pid: int
    uptime_ns: int
    cpu_variant: str
    cpu_threads: int
    gpu_name: str
    gpu_runtime: str
    gpu_architecture: str
    gpu_bus_id: str
    gpu_memory_bytes: int
    no_gpu_reason: str
    limits: dict[str, int]
    counters: dict[str, int]


class Session:
    """The connections of one process to one daemon.

    Resident tensors and futures all live on the `common` one, so any thread can use them and their
    jobs keep their order. Other calls borrow an idle connection, or open one more. So threads copy
    their data side by side, and the daemon lets them take turns instead of queueing.
    """

    def __init__(self, socket: bytes | None, private: bool) -> None:
        self.private = private
        self.socket = socket
        self.cpu_threads = 0  # until it is asked for
        self._all = [_native.Connection(socket)]
        self._idle = self._all.copy()
        self.pending: Pending = {}
        self._collector: Collector[_native.Connection] | None = None
        self._common: list[_native.Connection] = []  # the collector's, for the shortcut
        _native.shortcut_use(self._idle, self._common, self.pending)

    def _borrow(self) -> _native.Connection:
        try:
            return self._idle.pop()
        except IndexError:
            pass
        connection = _native.Connection(self.socket)
        self._all.append(connection)
        return connection

    @property
    def collector(self) -> Collector[_native.Connection]:
        if not self._collector:
            with _lock:
                self._collector = self._collector or Collector(self._borrow(), self.pending)
                self._common[:] = [self._collector.connection]
        return self._collector

    @property
    def common(self) -> _native.Connection:
        return self.collector.connection

    def _needs_common(self, request: "_Request") -> bool:
        _, _, operands, options = request
        for operand in operands.values():
            if isinstance(operand[0], _native.Buffer):
                return True
        if options.get("follows"):
            return True
        return bool(self.pending and self.collector.uses_any(memories_of(request)))

    def _on_idle(
        self,
        action: Callable[Concatenate[_native.Connection, P], T],
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> T:
        connection = self._borrow()
        place = sys.maxsize
        try:
            return action(connection, *args, **kwargs)
        except LimitError:
            place = 0  # if the daemon has turned this one away, the others are to be tried first
            raise
        finally:
            self._idle.insert(place, connection)

    def run(self, request: "_Request") -> "_Report":
        if self._needs_common(request):
            return self.common.run(request)
        return self._on_idle(_native.Connection.run, request)

    def status(self) -> Status:
        return Status(*self._on_idle(_native.Connection.status))

    def await_greeting(self) -> None:
        self._on_idle(_native.Connection.await_greeting)

    def close(self) -> None:
        for connection in self._all:
            connection.close()


_lock = threading.RLock()  # for changes to the three below
_session: Session | None = None
_named_socket: bytes | None = None
_private_daemon = PrivateDaemon()


def _warn_of_gpu(session: Session) -> None:
    with contextlib.suppress(Error):  # the call that has started the daemon will tell
        if gpu := session.status().gpu_name:
            logging.getLogger("gpureduce").warning(
                "gpureduce: no daemon is running, so a private one takes the GPU (%s) for this "
                "process; start gpureduced to share it",
                gpu,
            )


def _without_starting() -> Session | None:
    global _session
    with _lock:
        if not _session and not _private_daemon.in_use:  # by our parent, or by an earlier session
            with contextlib.suppress(NoDaemonError):
                _session = Session(_named_socket, private=False)
        return _session


def _current() -> Session:
    global _session
    with _lock:
        if session := _without_starting():
            return session
        is_new = not _private_daemon.in_use
        session = _session = Session(_private_daemon.start(), private=True)
        is_new &= not _private_daemon.is_joined
    if is_new and in_event_loop():
        start_thread(lambda: _warn_of_gpu(session))
    elif is_new:
        _warn_of_gpu(session)
    return session


def _close() -> None:
    global _session
    session, _session = _session, None
    _native.shortcut_use([], [], {})
    _native.local_allow_auto(None)
    if session:
        session.close()


def _revive(session: Session) -> Session:
    """Starts the private daemon again. Its socket is the same, unless its keeper died too."""
    with _lock:
        if session is _session and _private_daemon.start() != session.socket:
            _close()
    return _current()


def call(action: Callable[Concatenate[Session, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Calls `action` with the session. The library reconnects; a private daemon needs starting."""
    session = _session or _current()
    try:
        return action(session, *args, **kwargs)
    except ConnectError:
        if not session.private:
            raise
    return action(_revive(session), *args, **kwargs)


def connect_if_named() -> None:
    """A mistake in a socket's name must show, even if no job needs the daemon."""
    if not _session and (_named_socket or os.environ.get("GPUREDUCE_SOCKET")):
        _without_starting()


def daemon_threads() -> int:
    """Of a daemon that is running already; or 0."""
    with contextlib.suppress(Error):
        if session := _without_starting():
            session.cpu_threads = session.cpu_threads or session.status().cpu_threads
            return session.cpu_threads
    return 0


def repeats_its_parent() -> bool:
    """Whether this is a worker that runs the main module again, on its parent's private daemon."""
    return is_importing_main() and _current().private and _private_daemon.is_joined


def forget_threads() -> None:
    if session := _session:
        session.cpu_threads = 0


def pending() -> Pending:
    return session.pending if (session := _session) else {}


def connect(socket: str | os.PathLike[str] | None = None) -> None:
    """Connects now, rather than at the first job, after ending any earlier connection.

    Without a `socket`: `$GPUREDUCE_SOCKET`, else the user's daemon, else the system's, and if none
    of those exists a private one.
    """
    global _named_socket
    with _lock:
        disconnect()
        _named_socket = None if socket is None else os.fsencode(socket)
    call(Session.await_greeting)


def disconnect() -> None:
    """Ends the connection, and a private daemon unless workers still use it.

    Pending jobs fail and resident tensors are lost. The next job connects again, to the same socket
    if one was named.
    """
    with _lock:
        _close()
        _private_daemon.release()


def status() -> Status:
    """The daemon's version, devices, limits and counters."""
    return call(Session.status)


def _after_fork() -> None:
    global _lock
    _lock = threading.RLock()
    _native.after_fork()
    _close()


os.register_at_fork(after_in_child=_after_fork)
atexit.register(_private_daemon.release)
