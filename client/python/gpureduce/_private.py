"""The daemon that the package starts for itself when there is no other."""

import importlib.util
import os
import re
import socket
import subprocess
import sys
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


class PrivateDaemon:
    """Our end of a keeper (_keeper.py). A forked child inherits it, and so shares the daemon."""

    def __init__(self) -> None:
        self._keeper: socket.socket | None = None

    @property
    def in_use(self) -> bool:
        return self._keeper is not None

    def start(self) -> bytes:
        """Starts the daemon unless it is running, and gives the path of its socket."""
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
            self._keeper = None

    def _start_keeper(self) -> None:
        self.release()
        self._keeper, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        daemon = [str(_HERE / "gpureduced"), "--set", f"gpu-library-path={_library_path()}"]
        with theirs:
            subprocess.run(
                [sys.executable, "-I", "-S", _HERE / "_keeper.py", *daemon],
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
