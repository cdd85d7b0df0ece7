"""The daemon that the package starts for itself when there is no other."""

import contextlib
import importlib.util
import itertools
import os
import re
import socket
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from ._errors import ConnectError

_HERE = Path(__file__).absolute().parent

# If this program is part of a systemd service, its daemon is not. The command has the same list.
_OF_A_SERVICE = re.compile(
    "NOTIFY_SOCKET|LISTEN_(FDS|FDNAMES|PID|PIDFDID)|FDSTORE|WATCHDOG_(PID|USEC)"
    "|MEMORY_PRESSURE_(WATCH|WRITE)|JOURNAL_STREAM|INVOCATION_ID|SYSTEMD_EXEC_PID"
    "|MAINPID|MANAGERPID|PIDFILE|(RUNTIME|STATE|CACHE|LOGS|CONFIGURATION|CREDENTIALS)_DIRECTORY"
)


def _library_path() -> str:
    """The folders of packages that hold NVIDIA's wheels, in which the daemon may find NVRTC."""
    wheels = importlib.util.find_spec("nvidia")
    folders = wheels.submodule_search_locations if wheels else None
    return ":".join(str(Path(folder).absolute().parent) for folder in folders or ())


def is_importing_main() -> bool:
    """Whether this is a worker, or a fork server, that is running the main module's code again."""
    module = sys.modules.get("multiprocessing.process")
    return bool(module and getattr(module.current_process(), "_inheriting", False))


def _is_worker() -> bool:
    module = sys.modules.get("multiprocessing.process")
    return bool(module and module.parent_process()) or is_importing_main()


def _keeper_names() -> Iterator[str]:
    """Where the keeper of this process would listen, and then those of its ancestors.

    A process's id can be used again, so the name also has the time at which it started.
    """
    pid = "self"
    with contextlib.suppress(OSError):  # past the first process, or one that is hidden
        while True:
            head, _, tail = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b") ")
            fields = tail.decode().split()
            yield f"gpureduce-keeper-{os.geteuid()}-{int(head.split()[0])}-{fields[19]}"
            pid = fields[1]


def _reach(name: str) -> socket.socket | None:
    """Any user can take a name that is not in the file system."""
    from ._keeper import is_same_user  # whose own imports would slow down that of the package

    keeper = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    keeper.setblocking(False)
    if keeper.connect_ex(f"\0{name}") == 0 and is_same_user(keeper):
        keeper.setblocking(True)
        return keeper
    keeper.close()
    return None


class PrivateDaemon:
    """Our end of a keeper (_keeper.py).

    A forked child inherits it, and so shares the daemon. A worker of `multiprocessing` that has
    inherited none joins that of its nearest ancestor.
    """

    def __init__(self) -> None:
        self._keeper: socket.socket | None = None
        self.is_joined = False

    @property
    def in_use(self) -> bool:
        return self._keeper is not None

    def _join(self) -> None:
        """This process has a keeper of its own if it has left one that its workers still use."""
        self.release()
        names = itertools.islice(_keeper_names(), None if _is_worker() else 1)
        self._keeper = next(filter(None, map(_reach, names)), None)
        self.is_joined = self.in_use

    def start(self) -> bytes:
        """Starts the daemon unless it is running, and gives the path of its socket."""
        answer = self._ask()
        if not answer:
            self._join()
            answer = self._ask()
        if not answer:
            self._start_keeper()
            answer = self._ask() or b"!its keeper ended"
        if answer.startswith(b"!"):
            self.release()
            why = answer[1:].decode(errors="replace").strip()
            raise ConnectError(f"no daemon is running, and a private one did not start: {why}")
        return answer

    def release(self) -> None:
        """The daemon ends once every process that shares it has done this, or has ended."""
        if self._keeper:
            self._keeper.close()
            self._keeper, self.is_joined = None, False

    def _start_keeper(self) -> None:
        self.release()
        self._keeper, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        daemon = [str(_HERE / "gpureduced"), "--set", f"gpu-library-path={_library_path()}"]
        name = next(_keeper_names(), "")
        with theirs:
            subprocess.run(
                [sys.executable, "-I", "-S", _HERE / "_keeper.py", name, *daemon],
                env={k: v for k, v in os.environ.items() if not _OF_A_SERVICE.fullmatch(k)},
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                start_new_session=True,  # out of reach of the terminal's Ctrl-C
                check=False,
            )

    def _ask(self) -> bytes:
        """Empty if there is no keeper any more."""
        if not self._keeper:
            return b""
        reading, writing = os.pipe()
        with open(reading, "rb") as answer:
            try:
                socket.send_fds(self._keeper, [b"?"], [writing])
            except ConnectionError:
                return b""
            finally:
                os.close(writing)
            # Not up to the end of the file: a child forked just now may hold the other end.
            return os.read(answer.fileno(), 1 << 16)
