"""A program that keeps a private daemon while a process, or any child that shares it, lives.

    python -I -S _keeper.py NAME GPUREDUCED [OPTION]...

Its standard input is a socket whose other end only the process and its forked children hold. Other
workers connect to the abstract socket NAME. The keeper ends with the last of them all, however that
dies. A parent-death signal would not do, since it follows a thread. Each message brings a pipe,
which gets the path of a daemon that is running, or "!" and why none is.
"""

import contextlib
import ctypes
import os
import selectors
import signal
import socket
import struct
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


def is_same_user(peer: socket.socket) -> bool:
    credentials = struct.Struct("iII")
    found = peer.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, credentials.size)
    user: int = credentials.unpack(found)[1]
    return user == os.geteuid()


def _answer(user: socket.socket, daemon: _Daemon) -> bool:
    """Returns whether the other end is still open."""
    if pipes := socket.recv_fds(user, 1, 1)[1]:
        with contextlib.suppress(BrokenPipeError), open(pipes[0], "wb") as pipe:
            pipe.write(daemon.answer())
    return bool(pipes)


def _serve(name: str, daemon: _Daemon) -> None:
    first = socket.socket(fileno=0)
    door = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    with door, selectors.DefaultSelector() as sockets:
        with contextlib.suppress(OSError):  # if the name is taken, only forked children share
            door.bind(f"\0{name}")
            door.listen(socket.SOMAXCONN)
            sockets.register(door, selectors.EVENT_READ, door)
        sockets.register(first, selectors.EVENT_READ, first)
        users = 1
        while users:
            ready = {key.data for key, _ in sockets.select()}
            for user in ready - {door}:
                if not _answer(user, daemon):
                    sockets.unregister(user).data.close()
                    users -= 1
            if users and door in ready:  # the last user's disconnect() is final
                if is_same_user(worker := door.accept()[0]):
                    sockets.register(worker, selectors.EVENT_READ, worker)
                    users += 1
                else:
                    worker.close()


def _leave(_signal: int, _frame: object) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    sys.exit()


def main(name: str, command: list[str]) -> None:
    # The caller is left with no child to reap, and nobody waits for our end of its pipes.
    if os.fork():
        os._exit(0)
    os.dup2(1, 2)
    signal.signal(signal.SIGTERM, _leave)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    parent = tempfile.gettempdir()
    if len(os.fsencode(parent)) > _LONGEST_TMPDIR:
        parent = "/tmp"

    with tempfile.TemporaryDirectory(prefix="gpureduce-", dir=parent) as directory:
        daemon = _Daemon(command, directory)
        try:
            _serve(name, daemon)
        finally:
            daemon.stop()


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:])
