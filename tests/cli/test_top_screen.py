"""gpureduce top on a pseudo-terminal."""

import fcntl
import os
import re
import select
import signal
import struct
import termios
import time
from contextlib import contextmanager

import pytest

from cli.support import HOSTILE_NAME, Cli, running, worker
from harness import Daemon

ENTER, LEAVE = "\x1b[?1049h\x1b[?25l", "\x1b[?25h\x1b[?1049l"


class Terminal:
    def __init__(self):
        self.outside, self.inside = os.openpty()
        self.modes = termios.tcgetattr(self.inside)
        self.unread = b""
        self.resize(120, 10)

    def resize(self, columns, rows):
        fcntl.ioctl(self.outside, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))
        self.rows = rows

    def read_until(self, pattern):
        deadline = time.monotonic() + 30
        while not (found := re.search(pattern.encode(), self.unread, re.DOTALL)):
            assert select.select([self.outside], [], [], max(0, deadline - time.monotonic()))[0]
            self.unread += os.read(self.outside, 2**16)
        self.unread = self.unread[found.end() :]
        return found[0].decode()

    def frame_with(self, text):
        """The lines of the next frame that has the text, and the terminal's height."""
        no_new_frame = r"(?:(?!\x1b\[1H).)*"
        frame = self.read_until(
            rf"\x1b\[1H{no_new_frame}{re.escape(text)}{no_new_frame}"
            rf"\x1b\[{self.rows}H[^\x1b]*\x1b\[K(?!\x1b\[{self.rows + 1}H)"
        )
        return re.split(r"\x1b\[\d+H", re.sub(r"\x1b\[(K|7?m)", "", frame))[1:]

    def expect_restored(self, process):
        self.read_until(re.escape(LEAVE))
        os.waitid(os.P_PID, process.pid, os.WEXITED | os.WSTOPPED | os.WNOWAIT)
        assert termios.tcgetattr(self.inside) == self.modes


@contextmanager
def top(cli, *arguments):
    terminal = Terminal()
    cli.env["TERM"] = "xterm"
    # A group of its own is not an orphan, as the test's may be, so SIGTSTP can stop it.
    files = {"stdin": terminal.inside, "stdout": terminal.inside, "process_group": 0}
    try:
        with running(cli, "top", *arguments, **files) as command:
            terminal.read_until(re.escape(ENTER))
            assert termios.tcgetattr(terminal.inside) != terminal.modes
            yield terminal, command.process
    finally:
        os.close(terminal.outside)
        os.close(terminal.inside)


def test_it_fits_the_terminal_at_once_and_q_quits(cli):
    with (
        worker(cli, HOSTILE_NAME),
        worker(cli, "日本語") as work,
        top(cli, "--interval", 600) as (terminal, process),
    ):
        wide = terminal.frame_with("日本語")
        terminal.resize(40, 8)
        process.send_signal(signal.SIGWINCH)
        narrow = terminal.frame_with(str(work.pid))
        os.write(terminal.outside, b"q")
        terminal.expect_restored(process)
        assert process.wait() == 0
    assert len(wide) == 10 and wide[3].split()[-1] == "RESIDENT"
    assert all(line.isprintable() for line in wide)
    assert len(wide[4]) == len(wide[3].rstrip()) == len(wide[5]) + len("日本語")
    assert narrow[3].split() == ["PID", "JOBS/S", "GB/S", "QUEUE", "BATCH"]
    assert len(narrow) == 8 and max(map(len, narrow)) == 40


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_restores_the_terminal(cli, ending):
    with top(cli) as (terminal, process):
        process.send_signal(ending)
        terminal.expect_restored(process)
        assert process.wait() == -ending


def test_it_gives_the_terminal_back_while_it_is_suspended(cli):
    with top(cli, "--interval", 600) as (terminal, process):
        process.send_signal(signal.SIGTSTP)
        terminal.expect_restored(process)
        process.send_signal(signal.SIGCONT)
        terminal.read_until(re.escape(ENTER))
        terminal.frame_with("JOBS/S")


def test_it_can_be_ended_while_the_daemon_does_not_answer(cli):
    with top(cli, "--interval", 0.1) as (terminal, process):
        cli.daemon.process.send_signal(signal.SIGSTOP)
        try:
            time.sleep(0.2)
            process.terminate()
            terminal.expect_restored(process)
        finally:
            cli.daemon.process.send_signal(signal.SIGCONT)


def test_it_says_that_the_daemon_has_gone_and_finds_the_next(tmp_path):
    with Daemon() as daemon, top(Cli(daemon, tmp_path), "--interval", 600) as (terminal, _):
        daemon.stop()
        terminal.frame_with("The daemon has gone")
        terminal.frame_with(f"pid {daemon.start().process.pid},")
