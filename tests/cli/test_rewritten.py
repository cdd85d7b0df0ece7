"""Inputs that another process changes while a command has them open."""

import os
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

from cli.support import Cli, running, safetensors_bytes, saved, wait_until, zipped
from harness import Daemon

FORMATS = {
    "npy": (saved, ["d/x.npy"]),
    "big-endian": (lambda x: saved(x.astype(">f4")), ["d/x.npy"]),
    "npz": (lambda x: zipped({"w.npy": saved(x)}), ["d/x.npz"]),
    "shard": (lambda x: safetensors_bytes({"w": ("F32", [3], x.tobytes())}), ["d/x.safetensors"]),
    "table": (lambda x: ",".join(map(str, x)).encode(), ["d/x.csv"]),
    "raw": (np.ndarray.tobytes, ["d/x.bin", "--dtype", "f32", "--shape", 3]),
}
OLD, NEW = np.float32([1, 2, 3]), np.float32([1, 2, 4])


@pytest.fixture(scope="module")
def daemon():
    with Daemon() as own:
        yield own


def has_mapped(process, path):
    with suppress(OSError):
        return str(path.resolve()) in Path(f"/proc/{process.pid}/maps").read_text()


def has_connected(process):
    with suppress(OSError):
        descriptors = [fd for fd in Path(f"/proc/{process.pid}/fd").iterdir() if int(fd.name) > 2]
        return any(os.readlink(fd).startswith("socket:") for fd in descriptors)


def meanwhile(cli: Cli, words, path, change):
    """Changes the file once the command has it, which cannot go on while the daemon is stopped."""
    pipes = dict.fromkeys(("stdout", "stderr"), subprocess.PIPE)
    cli.daemon.process.send_signal(signal.SIGSTOP)
    try:
        process = cli.start(*words, text=True, **pipes)

        # Until it connects, it may still open a folder's files again, and read the new contents.
        wait_until(lambda: has_mapped(process, path) and has_connected(process))

        # The times of files move in ticks of some milliseconds.
        clock = cli.folder / "clock"
        wait_until(lambda: clock.touch() or clock.stat().st_ctime_ns > path.stat().st_ctime_ns)
        change()
    finally:
        cli.daemon.process.send_signal(signal.SIGCONT)
    printed, message = process.communicate(timeout=60)
    return process.returncode, printed, message


def overwrite(path, content):
    with open(path, "r+b") as file:
        file.write(content)


@pytest.mark.parametrize("command", ["sum", "stats"])
@pytest.mark.parametrize("form", FORMATS)
def test_each_format(cli, form, command):
    encode, words = FORMATS[form]
    (cli.folder / "d").mkdir()
    path = cli.folder / cli.write(words[0], encode(OLD))
    words = [command, *(["d"] if form == "shard" else words)]
    code, printed, message = meanwhile(cli, words, path, lambda: overwrite(path, encode(NEW)))
    assert (code, printed) == (74, "") and f"{path.name}: it changed while it was read" in message


@pytest.mark.parametrize(
    "words",
    [
        ["softmax-backward", OLD, "x.npy"],
        ["softmax", OLD, "--beta", 1, "--old-output", "x.npy"],
        ["stats", "."],
        ["diff", OLD, "x.npy"],
    ],
    ids=["second input", "old output", "folder", "reference"],
)
def test_each_role_even_if_the_time_is_put_back(cli, words):
    path = cli.folder / cli.write("x.npy", saved(OLD))
    before = path.stat()

    def change():
        overwrite(path, saved(NEW))
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))

    assert meanwhile(cli, words, path, change)[:2] == (74, "")


@pytest.mark.parametrize("change", ["replace", "rename", "unlink", "chmod"])
def test_what_leaves_the_contents_alone_does_no_harm(cli, change):
    path, other = (cli.folder / cli.write(n, saved(x)) for n, x in {"x": OLD, "y": NEW}.items())
    changes = {
        "replace": lambda: other.replace(path),
        "rename": lambda: path.rename(other),
        "unlink": path.unlink,
        "chmod": lambda: path.chmod(0o400),
    }
    assert meanwhile(cli, ["sum", "x"], path, changes[change]) == (0, "6\n", "")


@pytest.mark.parametrize(("mode", "code"), [("r+", 74), ("a", 0)])
def test_a_log_may_grow_but_not_change(cli, mode, code):
    line, lines = "job op=sum x=f32/4/1\n", 3000
    with running(cli, "replay", cli.write("log", line * lines), "--repeat", 1) as replay:
        # It cannot finish before its output is read, which is more than a pipe holds.
        replay.line()
        with open(cli.folder / "log", mode) as log:
            log.write(line.replace("sum", "max"))
        printed = replay.unread + replay.process.stdout.read()
        assert (replay.process.wait(), printed.count(b"\n")) == (code, lines)
