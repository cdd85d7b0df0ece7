"""What jobs with groups ask of device memory, counted by the simulator.

Their work depends on their lists, so whole jobs run. They are smaller than the benchmark's, but the
tuning gives them the kernels of large ones.
"""

import re
from typing import NamedTuple

import numpy as np
import pytest

from harness import Daemon
from service.wire import DTYPE_NUMBERS, Client, job, pb, succeeded, view

pytestmark = pytest.mark.plain_build

SECTOR = 32
LENGTH = 1 << 16
DAYS = np.arange("2001-01-01", "2010-12-30", dtype="datetime64[D]")
MONTHS = DAYS.astype("datetime64[M]").astype("i8")
RANDOM = np.random.default_rng(1)


def offsets_of(lengths):
    return {"offsets": np.cumsum([0, *lengths])}


class Case(NamedTuple):
    op: int
    shape: tuple[int, ...]
    lists: dict[str, np.ndarray]
    groups: int = 0
    reads: float = 1  # of each element, on average
    coalesced: float = 0.98  # the least share of the sectors touched in x that is needed


MONTHLY = offsets_of(np.unique(MONTHS, return_counts=True)[1])
SHORT = offsets_of(RANDOM.integers(1, 16, LENGTH // 8))
UNEVEN = offsets_of([1] * 2000 + [LENGTH - 4000] + [1] * 2000)

# 128 bytes that begin anywhere touch five sectors.
CASES = {
    "monthly-means": Case(pb.MEAN, (3650, 32), MONTHLY),
    "climatology": Case(pb.MEAN, (3650, 32), {"labels": MONTHS % 12}, 12),
    "segments-of-64": Case(pb.SUM, (LENGTH,), offsets_of([64] * (LENGTH // 64))),
    "short-segments": Case(pb.SUM, (SHORT["offsets"][-1],), SHORT, coalesced=0.79),
    "uneven-segments": Case(pb.SUM, (LENGTH,), UNEVEN, coalesced=0.79),
    "softmax-segments": Case(pb.SOFTMAX, (SHORT["offsets"][-1],), SHORT, coalesced=0.79),
    # A long group is read again for its outputs.
    "softmax-uneven": Case(pb.SOFTMAX, (LENGTH,), UNEVEN, reads=2 - 4000 / LENGTH, coalesced=0.79),
    # Each member of a group lies in a sector of its own.
    "labels": Case(
        pb.MEAN, (LENGTH,), {"labels": RANDOM.integers(0, 1000, LENGTH)}, 1000, coalesced=1 / 8
    ),
}


class Traffic(NamedTuple):
    bytes: int
    sectors: int

    @property
    def coalesced(self):
        return self.bytes / (self.sectors * SECTOR)


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    return tmp_path_factory.mktemp("traffic") / "log"


@pytest.fixture(scope="module")
def counted(log):
    """For each case, the traffic by direction and allocation: x, out, the list, and all others."""
    env = {"GPUSIM_TRAFFIC": "1", "GPUSIM_LOG": str(log)}
    with (
        Daemon(simulator="hip32", env=env, gpu_tuning="bulk-from=1", gpu_streams=1) as daemon,
        Client(daemon) as client,
    ):
        x, out, entries = (client.allocate(1 << 20) for _ in range(3))
        allocations = len(re.findall(r"^call hipMalloc$", log.read_text(), re.M))
        names = dict(enumerate(["x", "out", "list"], allocations - 2))
        found = {}
        for name, case in CASES.items():
            ((role, array),) = case.lists.items()
            client.write(entries, array)
            groups = case.groups or len(array) - 1
            shape = case.shape if case.op == pb.SOFTMAX else (groups, *case.shape[1:])
            fields = {role: view(entries, len(array), dtype=DTYPE_NUMBERS[array.dtype])}
            request = job(
                case.op, view(x, *case.shape), view(out, *shape), axes=[0], groups=groups, **fields
            )
            before = log.stat().st_size
            succeeded(client.ask(request))
            found[name] = totals(log.read_text()[before:], names)
        return found


def totals(text, names):
    found = {}
    line = r"^(loads|stores) allocation=(\d+) bytes=(\d+) .* sectors=(\d+)"
    for direction, allocation, *numbers in re.findall(line, text, re.M):
        key = direction, names.get(int(allocation), "workspace")
        found[key] = Traffic(*np.add(found.get(key, 0), [int(number) for number in numbers]))
    return found


@pytest.mark.parametrize("name", CASES)
def test_the_input_is_read_once_and_its_accesses_coalesce(counted, name):
    case, traffic = CASES[name], counted[name]
    size, x = 4 * np.prod(case.shape), traffic["loads", "x"]
    print(f"{name:22}{x.coalesced:5.0%} {x.bytes / size:.2f} reads")
    assert x.bytes == case.reads * size
    assert x.coalesced >= case.coalesced
    if case.op == pb.SOFTMAX:
        assert traffic["stores", "out"].bytes == size
        assert traffic["stores", "out"].coalesced >= case.coalesced


@pytest.mark.parametrize("name", [name for name in CASES if "offsets" in CASES[name].lists])
def test_offsets_need_little_of_the_workspace(counted, name):
    traffic = counted[name]
    assert traffic["stores", "workspace"].bytes <= 0.02 * traffic["loads", "x"].bytes


def test_labels_are_read_three_times_in_whole_sectors(counted):
    """To check them, to count them and to sort them."""
    assert counted["labels"]["loads", "list"] == (3 * 8 * LENGTH, 3 * 8 * LENGTH // SECTOR)
