"""Inputs and results that take several windows, and do not fit on the heap."""

import os
import pty
import resource
import subprocess
from contextlib import suppress

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from cli.support import Cli, saved, wait_until
from harness import Daemon

X = np.random.default_rng(4).integers(0, 100, (1100, 1024)).astype("f8")  # 8.6 MiB


@pytest.mark.parametrize("form", ["npy", "fortran", "big-endian", "npz", "pipe"])
def test_each_way_in(cli, form):
    x = {"fortran": np.asfortranarray(X), "big-endian": X.astype(">f8")}.get(form, X)
    with open(cli.folder / "x", "wb") as file:
        (np.savez if form == "npz" else np.save)(file, x)
    piped = form == "pipe"
    command = ("sum", "-" if piped else "x", "--axis", 0, "-o", "out.npy")
    with cli.start(*command, stdin=subprocess.PIPE) as process:
        process.communicate(saved(x) if piped else b"")
    assert_array_equal(cli.load("out.npy"), X.sum(0))


def test_a_long_table_keeps_its_labels(cli):
    rows = 9000
    cli.write("t", "".join(f"{'x' * 1000}{row},{row % 5000}\n" for row in range(rows)))
    assert cli("argmax", "t", "--axis", 0).stdout.split()[-2:] == ["4999", "x" * 1000 + "4999"]


def test_each_way_out_has_the_bits_of_one_piece(cli):
    cli("tensors", "put", "large", X)
    whole = cli.array("sum", "@large", "--axis", 1, "--alpha", 0.1)
    cli("tensors", "remove", "large")
    assert cli.array("sum", X, "--axis", 1, "--alpha", 0.1).tobytes() == whole.tobytes()

    assert_array_equal(cli.array("max", X, "--axis", "none"), X)
    with cli.start("max", X, "--axis", "none", "-o", "-", stdout=subprocess.PIPE) as process:
        assert process.stdout.read() == (cli.folder / "out.npy").read_bytes()


@pytest.mark.parametrize("form", ["f8", "f2", "fortran"])
def test_stats_has_the_bits_of_one_piece(cli, form):
    x = (X / 7).T if form == "fortran" else (X / 7).astype(form)
    x[-1, -3:] = np.nan, np.inf, -1
    options = ("--tie", "last", "--correction", 1)
    cli("tensors", "put", "large", x)
    whole, in_pieces = cli.json("stats", "@large", x, *options)["tensors"]
    cli("tensors", "remove", "large")
    assert whole | {"file": "in2.npy", "name": "in2.npy"} == in_pieces
    assert whole["argmin"] == x.size - 1


def test_no_room_for_a_temporary_file(cli):
    def leave_little_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    message = cli.refusal(74, "sum", X.astype(">f8"), preexec_fn=leave_little_room)
    assert "cannot write a temporary file" in message and "set TMPDIR" in message


@pytest.mark.parametrize("lost", [8, 2**22], ids=["within a page", "many pages"])
def test_an_input_that_shrinks(cli, lost):
    cli.write("out.npy", b"old")
    os.mkfifo(cli.folder / "pipe")
    command = ("max", X, "-o", "out.npy", "--indices-output", "pipe")
    with cli.start(*command, stderr=subprocess.PIPE, text=True) as process:
        # The input is open, and the command waits for someone to read the pipe.
        wait_until(lambda: len(cli.listing()) == 4)
        os.truncate(cli.folder / "in1.npy", len(saved(X)) - lost)
        assert (cli.folder / "pipe").read_bytes() == b""
        message = process.stderr.read()
    assert process.returncode == 74 and "in1.npy" in message and "shrank" in message
    assert cli.listing() == ["in1.npy", "out.npy", "pipe"]
    assert (cli.folder / "out.npy").read_bytes() == b"old"


def test_more_than_the_quota_with_a_bar_on_a_terminal(tmp_path):
    with open(tmp_path / "zeros", "wb") as file:
        file.truncate(2**26)
    command = ("sum", "zeros", "--dtype", "f64", "--shape", 2**23)
    ours, theirs = pty.openpty()
    with Daemon(shared_bytes_per_user="48M") as daemon:
        cli = Cli(daemon, tmp_path)
        assert cli(*command).stderr == ""
        cli.env["TERM"] = "xterm"
        with cli.start(*command, stdout=theirs, stderr=theirs):
            os.close(theirs)
            shown = b""
            with open(ours, "rb", 0) as terminal, suppress(OSError):
                while more := terminal.read(4096):
                    shown += more
    assert b"% of 64 MiB" in shown and shown.endswith(b"\r\x1b[K0\r\n")
