"""The kernels that only large jobs select give the CPU's bits. Tuning lets small jobs have them."""

import re
import subprocess

import numpy as np
import pytest

from conformance.suite import conforms
from harness import BIN, ROOT, Daemon
from service.wire import DTYPE_NUMBERS, Client, job, pb, succeeded, view

pytestmark = pytest.mark.plain_build

ALL_BULK = "bulk-from=1,long-rows-from=1"
SWEEP = re.findall(r"^gpu-tuning=(.*)", (ROOT / "tests/gpu/sweep.txt").read_text(), re.M)
GUARD = 16  # elements round an output that must stay as they are

# Shapes that select the benchmark's kernels, which the simulator then compiles only once.
CASES = {
    "rounds": (pb.SUM, "f4", (2500, 4), "-DROUNDS=8"),
    "a stretch in": (pb.MEAN, "f2", (300, 49), "-DACCESS=2"),
    "a stretch in and out": (pb.SOFTMAX, "f2", (150, 77), "-DACCESS=2"),
    "single elements": (pb.MAX, "f4", (9, 3001), "-DPACKET=1 "),
    "nested rows": (pb.SOFTMAX, "f4", (3, 19, 132), "-DKEPT=1"),
    "narrow columns": (pb.SUM, "f4", (3, 4500, 4), "-DCOLUMNS=1 -DWIDTH=4"),
    "tiles": (pb.SOFTMAX, "f4", (5, 50257), "-DTILES=32"),
    "tiles of two inputs": (pb.LOG_SOFTMAX_BACKWARD, "f4", (5, 50257), "-DTILES=32"),
}


@pytest.fixture(scope="module")
def gpu(tmp_path_factory):
    log = tmp_path_factory.mktemp("bulk") / "calls"
    tuning = f"{ALL_BULK},generic-rows-up-to=0"
    with Daemon(simulator="hip64", gpu_tuning=tuning, env={"GPUSIM_LOG": str(log)}) as daemon:
        yield daemon, log


def awkward(shape, dtype, seed):
    """Random rows, but for one that is masked, one half masked, and one with a NaN."""
    x = np.random.default_rng(seed).normal(0, 3, shape).astype(dtype)
    x[0], x[1, : shape[1] * 2 // 3], x[2, -1] = -np.inf, -np.inf, np.nan
    return x


def result_on(daemon, op, inputs, skew):
    """The output with its guards, from resident tensors `skew` elements into their buffers."""
    x = inputs[0]
    shape = x.shape if op in (pb.SOFTMAX, pb.LOG_SOFTMAX_BACKWARD) else (x.shape[0], *x.shape[2:])
    with Client(daemon) as client:

        def resident(array, shape, skipped):
            handle = client.allocate(array.nbytes + 4)
            client.write(handle, array)
            return view(handle, *shape, dtype=DTYPE_NUMBERS[x.dtype], offset=skipped * x.itemsize)

        x_view, *dy = (
            resident(np.append(np.zeros(skew, x.dtype), one), x.shape, skew) for one in inputs
        )
        guarded = np.full(np.prod(shape) + 2 * GUARD + skew, 7, x.dtype)
        out = resident(guarded, shape, GUARD + skew)
        succeeded(client.ask(job(op, x_view, out, dy=dy[0] if dy else None, axes=[1])))
        return client.read(out.buffer, (guarded.nbytes + 3) // 4).tobytes()


@pytest.mark.parametrize("skew", [0, 3])
@pytest.mark.parametrize("case", CASES)
def test_bits_are_the_cpus(case, skew, gpu, daemon):
    op, dtype, shape, define = CASES[case]
    inputs = [awkward(shape, dtype, 1)]
    if op == pb.LOG_SOFTMAX_BACKWARD:
        inputs.append(awkward(shape, dtype, 2))
    simulated, log = gpu
    assert result_on(simulated, op, inputs, skew) == result_on(daemon, op, inputs, skew)
    assert define in re.findall(r"^launch .*PASS_[FN].*", log.read_text(), re.M)[-1]


def test_short_rows_of_which_a_thread_holds_less_than_16_bytes(gpu, daemon):
    """An 8-bit gradient that is computed in f64 leaves room for the fewest bytes of input."""
    x = np.random.default_rng(3).integers(0, 0x40, (92, 27), "u1")

    def result_of(daemon):
        with Client(daemon) as client:
            types = pb.F8E4M3, pb.F8E4M3, pb.I8
            y, dy, out = (view(client.allocate(x.size), *x.shape, dtype=t) for t in types)
            client.write(y.buffer, x)
            client.write(dy.buffer, x[::-1].copy())
            succeeded(client.ask(job(pb.SOFTMAX_BACKWARD, y, out, dy=dy, accumulate=pb.F64)))
            return client.read(out.buffer, x.size // 4).tobytes()

    assert result_of(gpu[0]) == result_of(daemon)


@pytest.mark.parametrize(
    ("tuning", "words"),
    [
        ("blocks=128", "'blocks' is not"),
        ("thread_bytes=64", "'thread_bytes' is not"),
        ("=1", "'' is not"),
        ("block", "power of two from 128 to 512"),
        ("block=192", "power of two"),
        ("block=1024", "power of two"),
        ("block=128,bulk-from=0", "bulk-from must be a number from 1"),
        ("bulk-from=+5", "must be a number"),
        ("bulk-from=5x", "must be a number"),
        ("bulk-from=99999999999999999999", "must be a number"),
    ],
)
def test_bad_tuning_is_refused(tuning, words):
    command = [BIN / "gpureduced", "--check-config", "--set", f"gpu-tuning={tuning}"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode != 0 and words in done.stderr


@pytest.mark.slow
@pytest.mark.parametrize("tuning", ["row-block=256", *SWEEP])
def test_no_tuning_changes_a_bit(tuning):
    """A tuning moves the limits between strategies, so it takes more shapes to reach them all."""
    cases = "--size small --group strategies,random,numeric,order,states"
    if tuning in SWEEP:
        cases = "--size normal --group strategies"
    with Daemon(simulator="hip32", gpu_tuning=f"{ALL_BULK},{tuning}") as daemon:
        conforms("--socket", daemon.socket, "--device", "gpu", *cases.split())
