"""Each way in which the GPU finds quantiles and histograms: its results and its traffic."""

import re
import warnings
from typing import NamedTuple

import numpy as np
import pytest

from harness import Daemon
from service.wire import DTYPE_NUMBERS, Client, assert_refused, job, pb, succeeded, view

pytestmark = pytest.mark.plain_build

SECTOR = 32
ROOM = 2 << 20
PHASES = {"ORDER": ["sort", "select", "count", "narrow"], "TALLY": ["store", "clear", "add"]}
QUARTILES = [0.5, 0.25, 0.75]


class Case(NamedTuple):
    shape: tuple[int, ...]
    axis: int
    phases: str
    reads: float  # of each element, on average
    q: list[float] | None = None
    bins: int = 0
    dtype: str = "f4"
    lengths: list[int] | None = None  # of groups
    coalesced: float = 0.98  # the least share of the sectors touched in x that is needed


# Each long group shares a cell with other groups, and the second begins where the first one ends.
UNEVEN = [3] * 700 + [66000, 65537, 0, 300, 2000] + [1] * 2000

CASES = {
    "short-rows": Case((70, 256), 1, "sort", 1, QUARTILES),
    "many-quantiles": Case((3, 2048), 1, "sort", 1, list(np.linspace(1, 0, 64))),
    "short-columns": Case((31, 64), 0, "sort", 1, [0.5]),
    "maps": Case((3650, 16), 0, "select", 5, QUARTILES),
    "longer-rows": Case((2, 5000), 1, "select", 8, [0.5], dtype="f8"),
    "long-row": Case((70000,), 0, "count narrow", 4, [0.5]),
    # Each thread has one rank, so these take two turns.
    "long-columns": Case((10300, 16), 0, "count narrow", 8, list(np.linspace(0, 1, 9)), dtype="f2"),
    # A group might be too long to sort, but none is.
    "months": Case((365, 32), 0, "sort select", 1, QUARTILES, lengths=[31, 28] * 5 + [31, 39]),
    "uneven-groups": Case(
        (sum(UNEVEN),),
        0,
        "sort select count narrow",
        4 - 3 * 4100 / sum(UNEVEN),
        [0.5],
        lengths=UNEVEN,
        coalesced=0.75,
    ),
    # The groups are long on average, but a block must not select in the tiny ones one by one.
    "one-huge-group": Case(
        (40100,),
        0,
        "sort select",
        4 - 300 / 40100,
        [0.5],
        lengths=[1] * 100 + [40000],
        coalesced=0.75,
    ),
    "histogram-rows": Case((40, 64), 1, "store", 1, bins=10),
    "histogram-columns": Case((1100, 32), 0, "clear add", 1, bins=100),
    "histogram-all": Case((40000,), 0, "clear add", 1, bins=256),
    "most-bins": Case((40000,), 0, "clear add", 1, bins=65536),
}


def input_of(case):
    random = np.random.default_rng(len(case.shape))
    x = random.standard_normal(case.shape).astype(case.dtype)
    x[random.random(case.shape) < 0.1] = np.nan
    x[random.random(case.shape) < 0.1] = 0.5
    return x


def levels_of(case):
    return np.linspace(-3, 3, case.bins + 1) if case.bins else np.array(case.q)


def expected_of(case):
    x, levels = input_of(case).astype("f8"), levels_of(case)
    if case.bins:
        rows = np.moveaxis(x, case.axis, -1)
        return np.apply_along_axis(lambda row: np.histogram(row[row == row], levels)[0], -1, rows)

    def quantiles(part):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", RuntimeWarning)  # of a group without numbers
            found = np.nanquantile(part if len(part) else [np.nan], levels, case.axis)
        return np.moveaxis(found, 0, -1)

    if not case.lengths:
        return quantiles(x)
    return np.stack([quantiles(part) for part in np.split(x, np.cumsum(case.lengths[:-1]))])


class Runner:
    """Keeps x, the levels, the offsets and the output on the GPU, or else in shared memory."""

    def __init__(self, client, resident):
        self.client = client
        self.buffers = [
            client.allocate(ROOM) if resident else client.share(ROOM).handle for _ in range(4)
        ]

    def tensor(self, number, array):
        self.client.write(self.buffers[number], array)
        return view(self.buffers[number], *array.shape, dtype=DTYPE_NUMBERS[array.dtype])

    def check(self, case):
        expected = expected_of(case)
        x, levels = self.tensor(0, input_of(case)), self.tensor(1, levels_of(case))
        fields = {"edges": levels} if case.bins else {"q": levels, "nan": pb.NAN_OMIT}
        if case.lengths:
            fields["offsets"] = self.tensor(2, np.cumsum([0, *case.lengths]))
        out = self.tensor(3, np.full_like(expected, 7))
        op = pb.HISTOGRAM if case.bins else pb.QUANTILE
        succeeded(self.client.ask(job(op, x, out, axes=[case.axis], device=pb.GPU, **fields)))
        found = self.client.read(self.buffers[3], 2 * expected.size).view(expected.dtype)
        np.testing.assert_array_equal(found.reshape(expected.shape), expected)


class Watched(NamedTuple):
    runner: Runner
    log: object
    x_allocation: int

    def loads_of_x(self, text):
        """The bytes and the sectors, in a part of the log."""
        line = rf"^loads allocation={self.x_allocation} bytes=(\d+) .* sectors=(\d+)"
        return np.array(re.findall(line, text, re.M), int).sum(axis=0)


@pytest.fixture(scope="module")
def watched(tmp_path_factory):
    log = tmp_path_factory.mktemp("traffic") / "log"
    env = {"GPUSIM_TRAFFIC": "1", "GPUSIM_LOG": str(log)}
    with Daemon(simulator="hip32", env=env, gpu_streams=1) as daemon, Client(daemon) as client:
        runner = Runner(client, resident=True)
        allocations = len(re.findall(r"^call hipMalloc$", log.read_text(), re.M))
        yield Watched(runner, log, allocations - len(runner.buffers) + 1)


@pytest.mark.parametrize("name", CASES)
def test_results_are_numpys_and_reads_coalesce(watched, name):
    case, before = CASES[name], watched.log.stat().st_size
    watched.runner.check(case)
    text = watched.log.read_text()[before:]

    launched = re.findall(r"^launch .*PASS_(ORDER|TALLY)=1 -DPHASE=(\d)", text, re.M)
    assert {PHASES[kind][int(phase)] for kind, phase in launched} == set(case.phases.split())

    loaded, sectors = watched.loads_of_x(text)
    assert loaded == round(case.reads * input_of(case).nbytes)
    assert loaded / (sectors * SECTOR) >= case.coalesced


def test_offsets_that_overlap_do_not_multiply_the_work(watched):
    """The passes run after a failed check too. Here each of 100 groups claims the whole row."""
    runner, before = watched.runner, watched.log.stat().st_size
    x, offsets = np.ones(16000, "f4"), np.arange(200) % 2 * 16000
    tensors = runner.tensor(0, x), runner.tensor(3, np.zeros(199, "f4"))
    request = job(pb.MEDIAN, *tensors, axes=[0], offsets=runner.tensor(2, offsets))
    assert_refused(runner.client.ask(request), pb.INVALID, "offsets[2] descends")

    digits, cell = 4, 32768
    loaded, _ = watched.loads_of_x(watched.log.read_text()[before:])
    assert 0 < loaded <= digits * 2 * cell * x.itemsize


def test_long_rows_in_host_memory_are_streamed():
    settings = {"gpu_slice_elements": 1 << 16}
    with Daemon(simulator="hip32", **settings) as daemon, Client(daemon) as client:
        runner = Runner(client, resident=False)
        for name in ["long-row", "histogram-all"]:
            runner.check(CASES[name])


@pytest.mark.slow
def test_nvrtcs_ptx_gives_the_same_without_races():
    with Daemon(simulator="ptx") as daemon, Client(daemon) as client:
        runner = Runner(client, resident=True)
        for case in CASES.values():
            runner.check(case)
