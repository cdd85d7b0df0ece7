"""Stands in for a systemd service whose program starts a private daemon."""

import os
import socket
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest


@contextmanager
def callers_service(folder):
    """Gives `env` and `descriptor` to start the program with, and `check` for its daemon's pid."""
    home = folder / "service"
    home.mkdir(0o700)
    (home / "events").write_text("precious")
    places = ["RUNTIME", "STATE", "CACHE", "LOGS", "CONFIGURATION", "CREDENTIALS"]
    env = {f"{place}_DIRECTORY": str(home) for place in places}
    env |= {"NOTIFY_SOCKET": str(home / "notify"), "WATCHDOG_USEC": "100000"}
    env |= {"LISTEN_FDS": "1", "LISTEN_FDNAMES": "http", "JOURNAL_STREAM": "8:1"}

    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK) as manager:
        manager.bind(env["NOTIFY_SOCKET"])

        def check(pid):
            entries = Path(f"/proc/{pid}/environ").read_text().split("\0")
            assert not {entry.partition("=")[0] for entry in entries} & env.keys()
            files = [os.path.realpath(path) for path in Path(f"/proc/{pid}/fd").iterdir()]
            assert not any(f"[{os.fstat(manager.fileno()).st_ino}]" in file for file in files)

        yield SimpleNamespace(env=env, descriptor=manager.fileno(), check=check)
        with pytest.raises(BlockingIOError):
            manager.recv(4096)
    assert sorted(os.listdir(home)) == ["events", "notify"]
    assert (home / "events").read_text() == "precious"
