"""Each geometry of the kernels for the operators with two inputs gives the CPU's bits."""

import re
from typing import NamedTuple

import numpy as np
import pytest

from gpu.two_inputs import random, run
from harness import Daemon
from service.wire import MIB, Client, pb

pytestmark = pytest.mark.plain_build

DOT, L2, COSINE = pb.VECDOT, pb.SQUARED_DISTANCE, pb.COSINE
SETTINGS = {"gpu_tuning": "bulk-from=1", "gpu_piece_bytes": MIB}


class Case(NamedTuple):
    op: int
    x: np.ndarray
    y: np.ndarray
    axis: int | tuple
    define: str
    out: str = "f4"
    options: dict | None = None


def with_nans(array):
    array.flat[::37] = np.nan
    return array


CASES = {
    "rows": Case(DOT, random((70, 384)), random((70, 384), seed=1), 1, "-DTHREADS_PER_ROW=4 "),
    "unaligned": Case(DOT, random((70, 390))[:, 1:-2], random(387), 1, "-DTHREADS_PER_ROW=4 "),
    "zeros of both signs": Case(
        DOT, np.full((9, 384), -1e-30, "f4"), np.full(384, 1e-30, "f4"), 1, "-DTHREADS_PER_ROW=4 "
    ),
    "short": Case(L2, random((300, 3)), random(3), 1, "-DSTEPS=1 "),
    "long": Case(COSINE, random((2, 140001), "f2"), random(140001), 1, "-DTHREADS_PER_ROW=256 "),
    "columns": Case(COSINE, random((2100, 40)), random((2100, 1)), 0, "-DCOLUMNS=8 -DWIDTH=4 "),
    "odd columns": Case(
        L2,
        with_nans(random((50, 21), "f8")),
        random((50, 21), "f2"),
        0,
        "-DCOLUMNS=16 -DWIDTH=1 ",
        "f8",
        {"where": random((50, 1), "?"), "nan": pb.NAN_OMIT},
    ),
    "exact": Case(L2, random((5, 1, 3000), "u1"), random((3, 3000), "i1"), 2, "=int_sum ", "i8"),
    "short kl": Case(
        pb.KL, random((300, 5)), random(5), 1, "-DSTEPS=1 ", options={"temperature": 3}
    ),
    "kl down columns": Case(
        pb.KL,
        with_nans(random((1100, 9))),
        random((1100, 9), "f2"),
        0,
        "-DCOLUMNS=8 ",
        "f8",
        {"nan": pb.NAN_OMIT},
    ),
    "compare down columns": Case(
        pb.COMPARE, random((2100, 40)), random((2100, 1)), 0, "-DCOLUMNS=8 ", "V88"
    ),
    "compare two axes": Case(
        pb.COMPARE,
        random((700, 150))[:, 3:],
        random((147, 700), "f8").T,
        (0, 1),
        "-DADDRESSING=2 ",
        "V88",
        {"where": random(147, "?"), "rtol": 0.5},
    ),
}


def result_on(client, case, on_host=()):
    shape = np.delete(np.broadcast_shapes(case.x.shape, case.y.shape), case.axis)
    fields = {
        "x": case.x,
        "y": case.y,
        "out": np.zeros(shape, case.out),
        "axes": np.atleast_1d(case.axis).tolist(),
    }
    return run(client, case.op, on_host, **fields, **case.options or {})


@pytest.fixture(scope="module")
def gpu(tmp_path_factory):
    log = tmp_path_factory.mktemp("pairs") / "calls"
    env = {"GPUSIM_LOG": str(log)}
    with Daemon(simulator="hip64", env=env, **SETTINGS) as daemon, Client(daemon) as client:
        yield client, log


@pytest.mark.parametrize("name", CASES)
def test_bits_are_the_cpus_on_resident_and_host_data(name, gpu, daemon):
    (client, log), case = gpu, CASES[name]
    with Client(daemon) as cpu:
        expected = result_on(cpu, case)
    assert result_on(client, case) == expected
    assert case.define in re.findall(r"^launch .*PASS_PAIRS.*", log.read_text(), re.M)[-1]
    assert result_on(client, case, {"x", "y", "where", "out"}) == expected


@pytest.mark.parametrize(("op", "out"), [(pb.KL, "f4"), (pb.COMPARE, "V88")])
def test_the_two_sweeps_of_a_contrast_load_each_element_once(op, out, tmp_path):
    x, y, log = random((3, 5000)), random((3, 5000), "f2"), tmp_path / "calls"
    env = {"GPUSIM_LOG": str(log), "GPUSIM_TRAFFIC": "1"}
    with Daemon(simulator="hip64", env=env) as daemon, Client(daemon) as client:
        result_on(client, Case(op, x, y, 1, "", out))
    loads = re.findall(r"^loads allocation=\d+ bytes=(\d+) ", log.read_text(), re.M)
    assert sorted(map(int, loads[-2:])) == [y.nbytes, x.nbytes]


@pytest.mark.slow
def test_nvrtcs_ptx_gives_the_same(daemon):
    with Daemon(simulator="ptx", **SETTINGS) as gpu, Client(gpu) as client, Client(daemon) as cpu:
        for name, case in CASES.items():
            assert result_on(client, case) == result_on(cpu, case), name
