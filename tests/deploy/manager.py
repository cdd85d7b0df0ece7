"""Stands in for systemd: holds a daemon's socket and its journal, and takes its notifications."""

import os
import queue
import signal
import socket
import subprocess
import threading
import time

from harness import Daemon
from service.wire import PATIENCE_SECONDS

WATCHDOG_SECONDS = 0.2
# LISTEN_PID must name the daemon itself, and the socket must be descriptor 3.
PASS_SOCKET = ["sh", "-c", 'LISTEN_PID=$$ LISTEN_FDS=1 exec "$@" 3<&0 < /dev/null', "sh"]


class Service(Daemon):
    """A daemon as its unit runs it. `configuration` is the text of its file."""

    def __init__(self, configuration="", **settings):
        super().__init__(**settings)
        self.configuration = self.folder / "gpureduce.conf"
        self.configuration.write_text(configuration)
        self.command += ["--config", self.configuration]

        self.listener = socket.create_server(self.socket, family=socket.AF_UNIX)
        self.notifications = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self.notifications.bind(str(self.folder / "notify"))
        self.unread = queue.SimpleQueue()
        self.reader = threading.Thread(target=self.read_notifications, daemon=True)
        self.reader.start()

        (self.folder / "runtime").mkdir(0o700)
        (self.folder / "log").touch()
        journal = os.stat(self.folder / "log")
        self.env |= {
            "NOTIFY_SOCKET": str(self.folder / "notify"),
            "WATCHDOG_USEC": str(round(WATCHDOG_SECONDS * 1e6)),
            "RUNTIME_DIRECTORY": str(self.folder / "runtime"),
            "JOURNAL_STREAM": f"{journal.st_dev}:{journal.st_ino}",
        }

    def launch(self):
        with open(self.folder / "log", "a") as log:
            command = PASS_SOCKET + self.command
            self.process = subprocess.Popen(command, env=self.env, stdin=self.listener, stderr=log)
        return self

    def start(self):
        self.launch().expect("READY=1")
        return self

    def reload(self, configuration):
        """Returns the lines that it logs."""
        before = self.log
        self.configuration.write_text(configuration)
        self.process.send_signal(signal.SIGHUP)
        self.expect("RELOADING=1")
        self.expect("READY=1")
        return self.log.removeprefix(before).splitlines()

    def __exit__(self, *details):
        with self.listener, self.notifications:
            try:
                super().__exit__(*details)
            finally:
                self.notifications.shutdown(socket.SHUT_RD)
                self.reader.join()

    def read_notifications(self):
        """On a thread, because a daemon blocks if ten of them are unread."""
        while datagram := self.notifications.recv(4096):
            for line in datagram.decode().splitlines():
                self.unread.put(line)

    def next_line(self, seconds):
        """Of a notification; None if there is none for so long."""
        try:
            return self.unread.get(timeout=seconds)
        except queue.Empty:
            return None

    def expect(self, beginning):
        """Passes over notifications up to a line that begins so, and returns that."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not (line := self.next_line(1) or "").startswith(beginning):
            assert time.monotonic() < deadline, f"no {beginning}:\n{self.log}"
        return line
