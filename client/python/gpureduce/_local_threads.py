"""The limit on the threads of the jobs that run in this process."""

import contextlib
import functools
import math
import operator
import os
from pathlib import Path

from . import _native
from ._errors import InvalidError

_chosen: int | None = None


@functools.cache
def cgroup_cores(root: Path = Path("/sys/fs/cgroup"), own: Path = Path("/proc/self/cgroup")) -> int:
    """The least `cpu.max` of this process's group and of those above it, as the daemon reads it."""
    cores = _native.MOST_THREADS
    with contextlib.suppress(OSError):
        group = Path(own.read_text().partition("0::/")[2].partition("\n")[0])
        for each in group, *group.parents:
            with contextlib.suppress(OSError, ValueError):  # the latter is for "max"
                quota, period = map(int, (root / each / "cpu.max").read_text().split())
                cores = min(cores, math.ceil(quota / period))
    return cores


def local_threads() -> int:
    """The most threads that jobs in this process use. With 0, `auto` never chooses it."""
    if _chosen is not None:
        return _chosen
    if text := os.environ.get("GPUREDUCE_LOCAL_THREADS", "").strip():
        if not text.isdecimal():
            raise InvalidError(f"GPUREDUCE_LOCAL_THREADS is {text!r}, but must be 0 or more")
        return min(int(text), _native.MOST_THREADS)

    # This may be a list, whose first number is for the outermost level.
    text = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if text.isdecimal() and int(text):
        return min(int(text), _native.MOST_THREADS)
    return min(len(os.sched_getaffinity(0)), cgroup_cores())


def set_local_threads(count: int | None) -> None:
    """Sets that limit, or with None gives it back to the environment."""
    global _chosen
    if count is not None and not 0 <= (count := operator.index(count)) <= _native.MOST_THREADS:
        raise InvalidError(f"count is {count}, but must be from 0 to {_native.MOST_THREADS}")
    _chosen = count
    _native.local_limit(local_threads())
    _native.local_allow_auto(None)
