"""What the tests of the command line share. bf16 travels as NumPy's V2, as it does in files."""

import io
import json
import os
import select
import shutil
import struct
import subprocess
import time
import zipfile
from contextlib import contextmanager

import numpy as np

from harness import ALARMS, BIN, BUILD, require

NOBODY = 65534
HOSTILE_NAME = '\x1b[2Jx\n"\\\u202e'
HOSTILE_NAME_SHOWN = '\\x1b[2Jx\\x0a"\\\\xe2\\x80\\xae'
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


def saved(array, **options):
    stream = io.BytesIO()
    np.lib.format.write_array(stream, array, **options)
    return stream.getvalue()


def zipped(members, method=zipfile.ZIP_STORED):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", method) as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content, method)
    return stream.getvalue()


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


def load_safetensors(path):
    """Its arrays by name, and its metadata."""
    content = path.read_bytes()
    start = 8 + struct.unpack("<Q", content[:8])[0]
    header = json.loads(content[8:start])
    metadata, data = header.pop("__metadata__"), content[start:]
    arrays = {
        name: np.frombuffer(
            data[slice(*entry["data_offsets"])], DTYPES[entry["dtype"].lower()]
        ).reshape(entry["shape"])
        for name, entry in header.items()
    }
    assert start % 8 == 0 and sum(array.nbytes for array in arrays.values()) == len(data)
    return arrays, metadata


def framed(header):
    return struct.pack("<Q", len(header)) + header


def assert_summary(line, x):
    """Compares a line of `stats --json` with NumPy's figures for `x`, which is float64."""
    finite = x[np.isfinite(x)]
    exact = {"shape": list(x.shape), "count": x.size, "zeros": (x == 0).sum()}
    exact |= {"nans": np.isnan(x).sum(), "infinities": np.isinf(x).sum()}
    close = {"norm": np.sqrt(np.square(finite).sum())}
    if finite.size:
        for name, extreme in {"min": finite.min(), "max": finite.max()}.items():
            exact |= {name: extreme, f"arg{name}": (x == extreme).argmax()}
        close |= {"mean": finite.mean(), "std": finite.std()}
    else:
        exact |= {"argmin": -1, "argmax": -1} | dict.fromkeys(("min", "max", "mean", "std"), "nan")
    assert {key: line[key] for key in exact} == exact, line
    for key, value in close.items():
        assert abs(line[key] - value) <= 1e-9 * abs(value), (key, value, line)


def assert_comparison(found, x, y, rtol=0, atol=0):
    """Checks a record of `compare` or `diff` against NumPy. `x` and `y` are float64."""
    x, y = x.ravel(), y.ravel()
    finite = np.isfinite(x) & np.isfinite(y)
    differs = ~np.isclose(x, y, rtol, atol, equal_nan=True)
    a, b = x[finite], y[finite]
    gaps = abs(a - b)
    exact = {
        "count": x.size,
        "mismatches": differs.sum(),
        "first_mismatch": differs.argmax() if differs.any() else -1,
        "nonfinite_mismatches": (differs & ~finite).sum(),
        "max_abs": gaps.max(),
        "argmax_abs": np.flatnonzero(finite)[gaps.argmax()],
        "max_rel": (gaps[b != 0] / abs(b[b != 0])).max(initial=0),
    }
    norm = np.linalg.norm
    close = {
        "rms": norm(gaps) / np.sqrt(gaps.size),
        "relative_l2": norm(gaps) / norm(b),
        "cosine": a @ b / norm(a) / norm(b),
    }
    assert {key: found[key] for key in exact} == exact, found
    for key, value in close.items():
        assert abs(found[key] - value) <= 1e-9 * abs(value), (key, value, found)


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
        (self.folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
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


class Stranger(Cli):
    """The same, as a user who is not the daemon's, and who may be unable to reach the build."""

    def __init__(self, daemon):
        require(os.geteuid() == 0, "only root can be another user")
        super().__init__(daemon, daemon.folder / "stranger")
        self.folder.mkdir(exist_ok=True)
        for file in (BIN / "gpureduce", *(BUILD / "lib").glob("libgpureduce.so.?")):
            shutil.copy(file, self.folder)
        for path, mode in ((daemon.folder, 0o711), (daemon.socket, 0o666), (self.folder, 0o777)):
            os.chmod(path, mode)
        self.env |= {"LD_LIBRARY_PATH": str(self.folder), "LSAN_OPTIONS": ""}

    def __call__(self, *arguments, check=True, **options):
        command = [self.folder / "gpureduce", *self.words(arguments)]
        identity = {"user": NOBODY, "group": NOBODY, "extra_groups": []}
        done = run(command, self.env, cwd=self.folder, **identity, **options)
        assert not check or done.returncode == 0, done.stderr
        return done


class Running:
    """A command that goes on while the test talks to it."""

    def __init__(self, process):
        self.process, self.unread = process, b""

    def line(self):
        output = self.process.stdout.fileno()
        while b"\n" not in self.unread:
            assert select.select([output], [], [], 30)[0], "it prints nothing"
            more = os.read(output, 2**16)
            assert more, "it has ended"
            self.unread += more
        line, self.unread = self.unread.split(b"\n", 1)
        return line.decode()

    def json_until(self, condition):
        """The lines up to the first that meets the condition, and that one."""
        lines, deadline = [strict_json(self.line())], time.monotonic() + 30
        while not condition(lines[-1]):
            assert time.monotonic() < deadline, lines[-5:]
            lines.append(strict_json(self.line()))
        return lines


@contextmanager
def running(cli, *arguments, **options):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with cli.start(*arguments, bufsize=0, **(pipes | options)) as process:
        try:
            yield Running(process)
        finally:
            process.kill()
        assert not ALARMS.search(errors := process.stderr.read().decode()), errors


@contextmanager
def worker(cli, name="worker", runs=10):
    """A client of that name that stays connected. Calling it has it run `runs` sums of 4 KiB."""
    program = cli.folder / name
    program.symlink_to(BIN / "gpureduce")
    with running(cli, "replay", "-", "--repeat", runs - 1, executable=program) as replay:

        def work():
            replay.process.stdin.write(b"job op=sum x=f32/1023/1\n")
            while "sum" not in replay.line():
                pass

        work.pid = replay.process.pid
        work()
        yield work
