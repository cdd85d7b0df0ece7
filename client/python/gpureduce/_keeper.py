"""A program that keeps a private daemon while a process, or any child that it forks, lives.

    python -I -S _keeper.py GPUREDUCED [OPTION]...

Its standard input is a socket whose other end only those processes hold, so it ends with the last
of them, however that dies. A parent-death signal would not do, since it follows a thread. Each
message brings a pipe, which gets the path of a daemon that is running, or "!" and why none is.
"""

import contextlib
import ctypes
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time

_PR_SET_PDEATHSIG = 1
_LONGEST_TMPDIR = 64  # a socket's address is short, and the daemon makes a second one beside it
_PATIENCE_SECONDS = 30
_SETTINGS = ["--set=drain-seconds=0", "--set=single-user=yes"]


class _Daemon:
    def __init__(self, command: list[str], directory: str) -> None:
        self.command = command
        self.socket = os.path.join(directory, "socket")
        self.log = os.path.join(directory, "log")
        self.process: subprocess.Popen[bytes] | None = None

    def listens(self) -> bool:
        with socket.socket(socket.AF_UNIX) as probe:
            probe.settimeout(_PATIENCE_SECONDS)
            return probe.connect_ex(self.socket) == 0

    def start(self) -> bytes:
        self.stop()
        prctl = ctypes.CDLL(None).prctl
        with open(self.log, "w+b") as log:
            self.process = subprocess.Popen(
                [*self.command, "--socket", self.socket, *_SETTINGS],
                stdin=subprocess.DEVNULL,
                stderr=log,
                preexec_fn=lambda: prctl(_PR_SET_PDEATHSIG, signal.SIGTERM),
            )
            deadline = time.monotonic() + _PATIENCE_SECONDS
            while self.process.poll() is None and time.monotonic() < deadline:
                if self.listens():
                    return os.fsencode(self.socket)
                time.sleep(0.002)
            self.stop()
            log.seek(0)
            return b"!" + log.read(4096)

    def answer(self) -> bytes:
        try:
            return os.fsencode(self.socket) if self.listens() else self.start()
        except OSError as error:
            return b"!" + os.fsencode(str(error))

    def stop(self) -> None:
        if self.process:
            self.process.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.process.wait(_PATIENCE_SECONDS)
            self.process.kill()
            self.process.wait()


def _leave(_signal: int, _frame: object) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    sys.exit()


def main(command: list[str]) -> None:
    # The caller is left with no child to reap, and nobody waits for our end of its pipes.
    if os.fork():
        os._exit(0)
    os.dup2(1, 2)
    signal.signal(signal.SIGTERM, _leave)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    requests = socket.socket(fileno=0)
    parent = tempfile.gettempdir()
    if len(os.fsencode(parent)) > _LONGEST_TMPDIR:
        parent = "/tmp"

    with tempfile.TemporaryDirectory(prefix="gpureduce-", dir=parent) as directory:
        daemon = _Daemon(command, directory)
        try:
            while pipes := socket.recv_fds(requests, 1, 1)[1]:
                with contextlib.suppress(BrokenPipeError), open(pipes[0], "wb") as pipe:
                    pipe.write(daemon.answer())
        finally:
            daemon.stop()


if __name__ == "__main__":
    main(sys.argv[1:])
