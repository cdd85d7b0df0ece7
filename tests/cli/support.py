"""What the tests of the command line share. bf16 travels as NumPy's V2, as it does in files."""

import json
import os
import struct
import subprocess
import time

import numpy as np

from harness import ALARMS, BIN

BF16 = np.dtype("V2")
DTYPES = {
    name: np.dtype(code)
    for name, code in {
        "f16": "f2",
        "bf16": BF16,
        "f32": "f4",
        "f64": "f8",
        "i8": "i1",
        "u8": "u1",
        "i16": "i2",
        "u16": "u2",
        "i32": "i4",
        "u32": "u4",
        "i64": "i8",
        "bool": "?",
    }.items()
}


def narrow(values, name):
    """Rounds to the type of that name; to bf16 by way of f32, to nearest even."""
    if name != "bf16":
        return np.asarray(values).astype(DTYPES[name])
    bits = np.asarray(values, "f4").view("u4")
    return ((bits + np.uint32(0x7FFF) + (bits >> 16 & 1)) >> 16).astype("u2").view(BF16)


def widen(array):
    if array.dtype == BF16:
        array = np.asarray(array.view("u2").astype("u4") << np.uint32(16)).view("f4")
    with np.errstate(invalid="ignore"):
        return array.astype("f8")


def npy_bytes(header, data=b"", version=1):
    length = struct.pack("<H" if version == 1 else "<I", len(header))
    return b"\x93NUMPY" + bytes([version, 0]) + length + header.encode() + data


def safetensors_bytes(tensors, padding=0):
    """`tensors` maps a name to (type, shape, bytes)."""
    header, data = {"__metadata__": {"format": "pt"}}, b""
    for name, (dtype, shape, content) in tensors.items():
        offsets = [len(data), len(data) + len(content)]
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": offsets}
        data += content
    return framed(json.dumps(header).encode() + b" " * padding) + data


def framed(header):
    return struct.pack("<Q", len(header)) + header


def strict_json(text):
    """Python would take a bare NaN, which is not JSON."""

    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return json.loads(text, parse_constant=refuse)


def run(command, env=None, **options):
    """Runs a program that is not to use a test's daemon, and checks for sanitizer reports."""
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    done = subprocess.run(command, env=env, text=True, timeout=300, check=False, **options)
    assert not ALARMS.search(done.stderr), done.stderr
    return done


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.002)


class Cli:
    """gpureduce in a scratch folder, against one daemon. Arrays stand for files that hold them."""

    def __init__(self, daemon, folder):
        self.daemon, self.folder = daemon, folder
        self.env = os.environ | {"GPUREDUCE_SOCKET": daemon.socket}

    def __call__(self, *arguments, **options):
        return self.daemon.cli(*self.words(arguments), cwd=self.folder, **options)

    def words(self, arguments):
        for number, argument in enumerate(arguments):
            if isinstance(argument, np.ndarray | np.generic):
                np.save(self.folder / f"in{number}.npy", argument)
                argument = f"in{number}.npy"
            yield str(argument)

    def start(self, *arguments, **options):
        command = [BIN / "gpureduce", *self.words(arguments)]
        return subprocess.Popen(command, cwd=self.folder, env=self.env, **options)

    def write(self, name, content):
        (self.folder / name).write_bytes(content)
        return name

    def load(self, name):
        return np.load(self.folder / name)

    def array(self, *arguments):
        assert self(*arguments, "-o", "out.npy").stdout == ""
        return self.load("out.npy")

    def json(self, *arguments, **options):
        return strict_json(self(*arguments, "--json", **options).stdout)

    def values(self, *arguments):
        return self.json(*arguments)["values"]

    def refusal(self, code, *arguments, **options):
        """Checks that the command fails with `code` and prints no result. Returns its message."""
        done = self(*arguments, check=False, **options)
        assert (done.returncode, done.stdout) == (code, ""), done.stderr
        assert done.stderr.startswith("gpureduce: ")
        return done.stderr

    def listing(self):
        return sorted(os.listdir(self.folder))
