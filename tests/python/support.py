import os
import re
import signal
import subprocess
import sys
import textwrap
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from harness import ALARMS, BUILD, require

PACKAGE_PATH = BUILD / "python"
PATIENCE_SECONDS = 60
PRELOAD = os.environ.get("GRED_PYTHON_PRELOAD")


def cmake_setting(name):
    return re.search(rf"^{name}:\w+=(.*)", (BUILD / "CMakeCache.txt").read_text(), re.M)[1]


def is_sanitized():
    return bool(cmake_setting("GRED_SANITIZE"))


def sanitizer_environment(runtime):
    """Python frees little at its end, so leaks cannot be checked."""
    return {"LD_PRELOAD": runtime, "ASAN_OPTIONS": "detect_leaks=0", "PYTHONMALLOC": "malloc"}


def values(*shape, dtype=np.float32, seed=0):
    return (np.random.default_rng(seed).standard_normal(shape) * 3).astype(dtype)


def assert_same(got, expected):
    """In type, shape and bits."""
    got, expected = np.asarray(got), np.asarray(expected)
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
    assert got.tobytes() == expected.tobytes(), f"{got} != {expected}"


def every_way(operator, *arguments, **keywords):
    """The result, which the shortcut in C, the general way and a future must agree on.

    Unless it names a device or has a resident tensor, the job also runs in this process.
    """
    result = operator(*arguments, **keywords)
    others = [way(*arguments, **keywords) for way in (operator._call, operator.submit)]
    given = *arguments, *keywords.values()
    if "device" not in keywords and not any(type(each).__name__ == "Tensor" for each in given):
        ways = operator, operator._call, operator.submit
        others += [way(*arguments, **keywords, device="local") for way in ways]
    for other in others:
        other = other.result() if hasattr(other, "result") else other
        assert type(other) is type(result)
        for pair in zip(other, result, strict=True) if type(result) is tuple else [(other, result)]:
            assert_same(*pair)
    return result


def endless(gpureduce):
    """An input of 2^40 elements that takes no memory, and minutes to sum."""
    return np.broadcast_to(gpureduce.empty(1 << 10, np.float32), (1 << 30, 1 << 10))


def eventually(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)


def has_ended(pid):
    """A process is a zombie from its first thread's end, but has its sockets until the last's."""
    try:
        status = Path(f"/proc/{pid}/status").read_text()
        return "\nState:\tZ" in status and "\nThreads:\t1\n" in status
    except (FileNotFoundError, ProcessLookupError):
        return True


@contextmanager
def stopped(daemon):
    daemon.process.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, daemon.process.pid, os.WSTOPPED)
    try:
        yield
    finally:
        daemon.process.send_signal(signal.SIGCONT)


def without_daemon(folder):
    """An environment in which the package finds no daemon, and keeps its files in `folder`."""
    require(not Path("/run/gpureduce/socket").exists(), "this host has a system daemon")
    names = "XDG_RUNTIME_DIR", "XDG_CACHE_HOME", "TMPDIR"
    return {"GPUREDUCE_SOCKET": ""} | dict.fromkeys(names, str(folder))


@contextmanager
def program(source, environment, **options):
    """Another Python, with `gpureduce` and `np` imported."""
    path = os.pathsep.join(filter(None, [str(PACKAGE_PATH), os.environ.get("PYTHONPATH")]))
    prologue = "import os, sys, numpy as np, gpureduce\n"
    if PRELOAD:
        prologue += "del os.environ['LD_PRELOAD'], os.environ['ASAN_OPTIONS']\n"
        environment = environment | sanitizer_environment(PRELOAD)
    with subprocess.Popen(
        [
            sys.executable,
            "-u",
            "-W",
            "error::ResourceWarning",
            "-c",
            prologue + textwrap.dedent(source),
        ],
        env=os.environ | {"PYTHONPATH": path} | environment,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        **options,
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def output_of(source, environment, **options):
    """Of a program that must succeed and complain of nothing."""
    with program(source, environment, **options) as process:
        output, errors = process.communicate(timeout=PATIENCE_SECONDS)
    assert (process.returncode, errors) == (0, "") and not ALARMS.search(output), errors
    return output
