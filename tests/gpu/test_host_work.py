"""What the host does for a job on the GPU, as the simulator's log shows it."""

import csv
import subprocess

import numpy as np
import pytest

from gpu.plans import AS_LISTED, GROWN, passes
from harness import BIN, Daemon
from service.wire import MIB, Client, inline, job, pb, succeeded, view

pytestmark = pytest.mark.plain_build

LARGEST_BYTES = 1200 * MIB


class Watched:
    def __init__(self, client, log):
        self.client, self.log = client, log

    def run(self, request):
        """Returns the reply, and the log of a run for which all was ready."""
        succeeded(self.client.ask(request))
        start = self.log.stat().st_size
        reply = succeeded(self.client.ask(request))
        return reply, self.log.read_text()[start:].splitlines()


def watch(folder, simulator="hip32", env=None, **settings):
    env = {"GPUSIM_LOG": str(folder / "calls")} | (env or {})
    with Daemon(simulator=simulator, env=env, **settings) as daemon, Client(daemon) as client:
        yield Watched(client, folder / "calls")


@pytest.fixture(scope="module")
def gpu(tmp_path_factory):
    """The rows run at their full size, which takes no time since only one block of each does."""
    env = {"GPUSIM_MOST_BLOCKS": "1", "GPUSIM_MEMORY": str(8 * LARGEST_BYTES)}
    yield from watch(tmp_path_factory.mktemp("watched"), env=env)


def benchmark_rows(size):
    command = [BIN / "bench", "--list", *(["--bytes", str(size)] if size else [])]
    return csv.DictReader(subprocess.check_output(command, text=True).splitlines(), delimiter="\t")


def request_for(row, inputs, outputs):
    op, dtype = getattr(pb, row["op"].upper().replace("-", "_")), getattr(pb, row["dtype"].upper())
    shape = [int(extent) for extent in row["shape"].split("x")]
    axes = [int(axis) for axis in row["axes"].split(",")]
    kept = [extent for axis, extent in enumerate(shape) if axis not in axes]
    x = view(inputs, *shape, dtype=dtype)
    out_type = pb.I64 if row["op"].startswith("arg") else dtype
    out = view(outputs, *(shape if "softmax" in row["op"] else kept), dtype=out_type)
    return job(op, x, out, dy=x if "backward" in row["op"] else None, axes=axes)


def count(lines, start):
    return sum(line.startswith(start) for line in lines)


@pytest.mark.parametrize(("size", "least_rows"), [(AS_LISTED, 26), (GROWN, 8)])
def test_a_row_of_single_slices_takes_one_wait_and_no_upload(gpu, size, least_rows):
    buffers = [gpu.client.allocate(LARGEST_BYTES) for _ in range(2)]
    waits = {}
    for row in benchmark_rows(size):
        request = request_for(row, *buffers)
        reply, lines = gpu.run(request)
        assert count(lines, "launch ") == reply.report.slices and not count(lines, "call hipMem")
        if (
            reply.report.slices
            == gpu.client.ask(pb.Request(explain=request.job)).explanation.passes
        ):
            waits[row["name"]] = count(lines, "wait ")
    for handle in buffers:
        gpu.client.release(handle)
    assert len(waits) >= least_rows and set(waits.values()) == {1}, waits


@pytest.mark.parametrize("size", [AS_LISTED, GROWN])
def test_no_row_has_a_pass_for_a_few_states_or_a_second_merge(size):
    merges = [one for one in passes(size) if one.kind == "merge"]
    assert min(one.length for one in merges) >= 32
    assert len({one.row for one in merges}) == len(merges)


@pytest.mark.parametrize(("op", "launches"), [(pb.SUM, 2), (pb.SOFTMAX, 3)])
def test_a_job_on_host_data_is_queued_whole_too(gpu, op, launches):
    _, lines = gpu.run(job(op, inline(np.ones(300_000, "f4"))))
    assert (count(lines, "launch "), count(lines, "wait ")) == (launches, 1)


def test_a_small_job_alone_uploads_nothing_but_its_data(gpu):
    _, lines = gpu.run(job(pb.SUM, inline(np.ones(5, "f4"))))
    assert count(lines, "call hipMemcpyHtoD") == 1


@pytest.mark.parametrize("simulator", ["hip32", "cuda"])
@pytest.mark.parametrize(("settings", "way"), [({}, "asleep"), ({"gpu_wait": "spin"}, "spinning")])
def test_a_waiting_stream_sleeps_unless_it_is_told_to_spin(tmp_path, simulator, settings, way):
    for gpu in watch(tmp_path, simulator, **settings):
        _, lines = gpu.run(job(pb.SUM, inline(np.ones(5, "f4"))))
        assert [line for line in lines if line.startswith("wait ")] == [f"wait {way}"]
