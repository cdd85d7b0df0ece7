"""Masks, weights and temperatures, however they broadcast, give the CPU's bits on a GPU."""

import numpy as np
import pytest

from harness import Daemon
from service.wire import DTYPE_NUMBERS, Client, array_of, inline, job, pb, succeeded, view

pytestmark = pytest.mark.plain_build

ALL_BULK = "bulk-from=1,long-rows-from=1,generic-rows-up-to=0"
TYPES = DTYPE_NUMBERS | {np.dtype(bool): pb.BOOL}

# The operator, the shape and its reduced axes, and the axes along which each side varies.
CASES = {
    "pooling": (pb.MEAN, (2, 301, 64), "1", {"where": "01"}),
    "a mask for each column": (pb.ARGMAX, (2, 37, 64), "1", {"where": "2"}),
    "states of columns": (pb.MEAN, (1, 2400, 32), "1", {"weights": "1"}),
    "digits": (pb.MEAN, (3, 45, 200), "12", {"weights": "1"}),
    "digits that cut packets": (pb.VAR, (3, 44, 7), "12", {"where": "2", "weights": "01"}),
    "causal": (pb.SOFTMAX, (3, 8, 1024), "2", {"where": "12"}),
    "whole rows": (pb.LOG_SOFTMAX, (1, 700, 27), "2", {"where": "1", "temperatures": "01"}),
    "tiles": (pb.SOFTMAX, (1, 3, 40001), "2", {"where": "12"}),
}


def operands_of(random, shape, sides, dtype="f4"):
    x = random.normal(0, 3, shape).astype(dtype)
    operands = {"x": x}
    for name, axes in sides.items():
        values = random.random([extent if str(a) in axes else 1 for a, extent in enumerate(shape)])
        operands[name] = (
            values > 0.3 if name == "where" else np.maximum(values - 0.1, 0, dtype="f4")
        )
    if "where" in operands:
        x[~np.broadcast_to(operands["where"], shape) & (x > 0)] = np.nan
    return operands


def on_host(_client, array):
    return inline(array.view("u1") if array.dtype == bool else array, dtype=TYPES[array.dtype])


def resident(skew):
    def place(client, array):
        handle, offset = client.allocate(array.nbytes + 64), skew * array.itemsize
        client.write(handle, array, offset)
        return view(handle, *array.shape, dtype=TYPES[array.dtype], offset=offset)

    return place


def result_of(daemon, place, op, axes, operands):
    with Client(daemon) as client:
        tensors = {name: place(client, array) for name, array in operands.items()}
        request = job(op, axes=[int(axis) for axis in axes], **tensors)
        if place is on_host:
            return array_of(client.ask(request)).tobytes()
        about = succeeded(client.ask(pb.Request(explain=request.job))).explanation
        size = int(np.prod(about.out_shape)) * (
            8 if about.out_dtype == pb.I64 else operands["x"].itemsize
        )
        out = view(client.allocate(size + 4), *about.out_shape, dtype=about.out_dtype)
        succeeded(client.ask(job(op, out=out, axes=request.job.axes.axes, **tensors)))
        return client.read(out.buffer, size // 4 + 1).tobytes()[:size]


@pytest.fixture(scope="module")
def bulk():
    with Daemon(simulator="hip64", gpu_tuning=ALL_BULK) as daemon:
        yield daemon


@pytest.mark.parametrize("case", CASES)
def test_the_kernels_of_large_jobs(case, bulk, daemon):
    op, shape, axes, sides = CASES[case]
    operands = operands_of(np.random.default_rng(1), shape, sides)
    wanted = result_of(daemon, on_host, op, axes, operands)
    for place in (resident(0), resident(3), on_host):
        assert result_of(bulk, place, op, axes, operands) == wanted


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(60))
def test_random_broadcasts_in_the_kernels_of_large_jobs(seed, bulk, daemon):
    random = np.random.default_rng(seed)
    ops = [pb.SUM, pb.VAR, pb.SOFTMAX, pb.LOG_SOFTMAX, pb.ENTROPY, pb.ARGMIN, pb.NORM]
    op = ops[seed % len(ops)]
    shape = random.permutation(
        [random.choice(some) for some in ([1, 3, 4], [6, 16, 35], [8, 77, 128, 1500])]
    )
    axes = random.choice(["0", "1", "2", "2", "12", "01", "02", "012"])
    names = ["where"]
    if op in ops[:2]:
        names = [names, ["weights"], ["where", "weights"]][random.integers(3)]
    sides = {name: [axis for axis in "012" if random.random() < 0.6] for name in names}
    if op in ops[2:5] and random.random() < 0.5:
        sides["temperatures"] = [axis for axis in "012" if axis not in axes]
    operands = operands_of(random, shape, sides, random.choice(["f2", "f4", "f8"]))
    wanted = result_of(daemon, on_host, op, axes, operands)
    for place in (resident(0), resident(1), on_host):
        assert result_of(bulk, place, op, axes, operands) == wanted
