"""Placement, transfers, memory and faults, on the simulated GPU. Its fresh memory is poisoned."""

import os
import subprocess
from contextlib import ExitStack

import numpy as np
import pytest

from harness import Daemon
from service.wire import (
    KIB,
    MIB,
    STATUS,
    Client,
    array_of,
    assert_refused,
    copy,
    eventually,
    inline,
    job,
    ones,
    paused,
    pb,
    succeeded,
    view,
)

SMALL = job(pb.SUM, inline(np.float32([2, 3, 4])))


def on_gpu(simulator="hip64", memory=64 * MIB, env=None, **settings):
    env = {"GPUSIM_MEMORY": str(memory)} | (env or {})
    settings = {"gpu_streams": 2, "gpu_piece_bytes": MIB} | settings
    return Daemon(simulator=simulator, env=env, **settings)


@pytest.fixture(scope="module")
def daemon():
    with on_gpu() as running:
        yield running


@pytest.mark.parametrize(
    ("simulator", "runtime", "architecture"),
    [("hip32", "hip", "gfx1030"), ("hip64", "hip", "gfx90a"), ("cuda", "cuda", "sm_90")],
)
def test_status_describes_the_gpu(simulator, runtime, architecture):
    with on_gpu(simulator) as daemon, Client(daemon) as client:
        about = client.ask(STATUS).daemon
        assert (about.gpu.runtime, about.gpu.architecture) == (runtime, architecture)
        assert about.gpu.memory_bytes == client.limits()["resident-bytes"] == 64 * MIB
        assert not about.no_gpu_reason


ABSENCES = {
    "no device": (
        "hip64",
        {"GPUSIM_DEVICES": "0"},
        "hip: no device that this user may open",
        "NO_DEVICE",
    ),
    "no CUDA device": (
        "cuda",
        {"GPUSIM_DEVICES": "0"},
        "cuda: no device that this user may open",
        "NO_DEVICE",
    ),
    "too little memory": ("hip64", {"GPUSIM_MEMORY": str(2 * MIB)}, "out of memory", "NO_MEMORY"),
    "a broken driver": (
        "cuda",
        {"GPUSIM_FAULT": "cuStreamCreate:2:fail"},
        "in create_stream",
        "OTHER",
    ),
}


@pytest.mark.parametrize(("simulator", "env", "reason", "cause"), ABSENCES.values(), ids=ABSENCES)
def test_without_a_gpu_asking_for_one_is_refused_with_the_reason(simulator, env, reason, cause):
    with on_gpu(simulator, env=env, device="auto") as daemon:
        with Client(daemon) as client:
            about = client.ask(STATUS).daemon
            assert reason in about.no_gpu_reason
            assert [pb.GpuCause.Name(each.cause) for each in about.gpu_failures] == [
                f"CAUSE_{cause}"
            ]
            assert_refused(client.ask(job(pb.SUM, ones(2), device=pb.GPU)), pb.NO_DEVICE, reason)
            client.assert_alive()
        daemon.stop()

        command = [*daemon.command, "--device", "gpu"]
        done = subprocess.run(command, env=daemon.env, capture_output=True, text=True, timeout=60)
        assert (done.returncode, reason in done.stderr) == (os.EX_UNAVAILABLE, True), done.stderr
        assert "gpusim:" not in done.stderr and not os.path.exists(daemon.socket)


def test_placement():
    with on_gpu(device="auto") as daemon, Client(daemon) as client:
        resident = view(client.allocate(12), 3)
        for x, asked, placed in [
            (ones(3), pb.AUTO, pb.CPU),
            (ones(3), pb.GPU, pb.GPU),
            (resident, pb.AUTO, pb.GPU),
        ]:
            request = job(pb.SUM, x, device=asked)
            assert client.ask(pb.Request(explain=request.job)).explanation.device == placed
            assert succeeded(client.ask(request)).report.device == placed
        refused = client.ask(job(pb.SUM, resident, device=pb.CPU))
        assert_refused(refused, pb.NO_DEVICE, "has a tensor in the GPU's memory")


def test_jobs_on_the_two_devices_keep_their_order(client):
    cells = client.share(12)
    first, second, third = (view(cells.handle, offset=4 * i) for i in range(3))
    client.ask_together(
        job(pb.SUM, ones(3), first, device=pb.GPU),
        job(pb.SUM, view(cells.handle, MIB, strides=[0]), second, device=pb.CPU),
        job(pb.SUM, view(cells.handle, 3, strides=[0], offset=4), third, device=pb.GPU),
    )
    assert cells.floats.tolist() == [3, 3 * MIB, 9 * MIB]


def test_small_jobs_of_different_connections_share_launches(daemon, client):
    client.assert_alive()
    before = client.counters()["launches"]
    with ExitStack() as stack:
        crowd = [stack.enter_context(Client(daemon)) for _ in range(100)]
        with paused(daemon):
            routes = [
                member.send(job(pb.SUM, inline(np.float32([number, 1, 2]))))
                for number, member in enumerate(crowd)
            ]
        for number, member in enumerate(crowd):
            assert array_of(member.wait(routes[number])) == number + 3
    assert client.counters()["launches"] - before < len(crowd)


@pytest.mark.parametrize(
    ("op", "shape", "axis"),
    [(pb.SUM, (3, 190001), 1), (pb.SUM, (1901, 300), 0), (pb.SOFTMAX, (3, 190001), 1)],
    ids=["long rows", "columns", "softmax"],
)
def test_data_larger_than_the_device_goes_in_overlapping_pieces(tmp_path, op, shape, axis):
    x = np.random.default_rng(2).standard_normal(shape)
    memory, calls = 3 * MIB, tmp_path / "calls"
    with on_gpu(memory=memory, env={"GPUSIM_LOG": str(calls)}) as daemon, Client(daemon) as client:
        cpu, gpu = (client.ask(job(op, inline(x), axes=[axis], device=d)) for d in (pb.CPU, pb.GPU))
    assert x.nbytes > memory and succeeded(gpu).report.slices > x.nbytes // MIB
    assert gpu.outputs == cpu.outputs
    assert "overlap" in calls.read_text().splitlines()


def test_copies_in_pieces_to_within_and_from_the_device(client):
    values = np.arange(MIB - 3, dtype="f4")
    first, second = client.allocate(4 * MIB), client.allocate(4 * MIB)
    client.write(first, values, offset=4)
    succeeded(client.ask(copy((first, 4), (second, 8), values.nbytes)))
    assert np.array_equal(client.read(second, MIB), [0, 0, *values, 0])


def test_device_memory_is_pooled_and_comes_back_as_zeros(daemon, client):
    allocations = set()
    for size in 100 * KIB, 99 * KIB, 101 * KIB:
        with Client(daemon) as tenant:
            handle = tenant.allocate(size)
            assert not tenant.read(handle, size // 4).any()
            tenant.write(handle, np.ones(size // 4, "f4"))
        eventually(lambda: client.counters()["your_resident_bytes"] == 0)
        allocations.add(client.counters()["gpu_allocations"])
    assert len(allocations) == 1


def test_the_pool_keeps_at_most_an_eighth_of_the_device(client):
    for handle in [client.allocate(2 * MIB) for _ in range(10)]:
        client.release(handle)
    assert 0 < client.counters()["gpu_spare_bytes"] <= 8 * MIB


@pytest.mark.parametrize("place", ["inline", "shared", "resident"])
def test_gaps_show_neither_poison_nor_an_earlier_job(client, place):
    x = np.arange(15, dtype="f4").reshape(5, 3)
    client.run(pb.SUM, inline(np.full((200, 3), 99, "f4")), axes=[1])

    expected = np.full(16, -1, "f4")
    if place == "inline":
        out = inline(expected, shape=[5], strides=[3], offset=4)
        got = np.frombuffer(
            client.ask(job(pb.SUM, inline(x), out, axes=[1])).outputs[0].tensor.data, "f4"
        )
    else:
        handle = client.share(64).handle if place == "shared" else client.allocate(64)
        client.write(handle, expected)
        succeeded(
            client.ask(job(pb.SUM, inline(x), view(handle, 5, strides=[3], offset=4), axes=[1]))
        )
        got = client.read(handle, 16)
    expected[1::3] = x.sum(1)
    assert got.tolist() == expected.tolist()


def test_running_out_of_device_memory_fails_that_request_alone():
    """The quota is lifted, so that it is the device that says no."""
    with on_gpu(memory=8 * MIB, resident_bytes="1G") as daemon, Client(daemon) as client:
        needs_workspace = job(
            pb.SUM,
            view(client.allocate(4), 1 << 20, 1 << 20, strides=[0, 0]),
            view(client.allocate(4 * MIB), 1 << 20),
            axes=[1],
        )
        held = client.counters()["your_resident_bytes"]
        before, allocation, large, after = client.ask_together(
            SMALL, pb.Request(allocate=2 * MIB), needs_workspace, SMALL
        )
        assert_refused(allocation, pb.NO_MEMORY, "the GPU is out of memory")
        assert_refused(large, pb.NO_MEMORY, "the GPU is out of memory")
        assert array_of(before) == array_of(after) == 9
        assert client.counters()["your_resident_bytes"] == held


@pytest.mark.parametrize("count", [1, 2])
def test_spare_blocks_give_way_to_requests_of_another_size(count):
    with on_gpu(resident_bytes="1G") as daemon, Client(daemon) as client:
        handles = [client.allocate(size * MIB) for size in (48, 4, 8)]
        assert client.ask(pb.Request(allocate=3 * MIB)).status == pb.NO_MEMORY
        client.release(handles[-1])
        for reply in client.ask_together(*[pb.Request(allocate=3 * MIB)] * count):
            succeeded(reply)


FAULTS = [
    ("hip64", "hipModuleLaunchKernel:2", "launch"),
    ("hip64", "hipStreamSynchronize:2", "synchronize"),
    ("hip64", "hipMemcpyDtoHAsync:2", "download"),
    ("cuda", "cuStreamSynchronize:2", "synchronize"),
]


@pytest.mark.parametrize(("simulator", "call", "name"), FAULTS)
def test_a_fault_fails_what_is_pending_and_ends_the_daemon(simulator, call, name):
    words = f"the GPU failed in {name}"
    with on_gpu(simulator, env={"GPUSIM_FAULT": f"{call}:fail"}) as daemon:
        with Client(daemon) as client, Client(daemon) as bystander:
            client.assert_alive()
            pending = bystander.send(job(pb.SUM, ones(1 << 40), device=pb.CPU))
            succeeded(bystander.ask(STATUS))
            assert_refused(client.ask(SMALL), pb.DEVICE, words)
            assert_refused(bystander.wait(pending), pb.DEVICE, words)
            daemon.process.wait(60)
        daemon.stop(expect=os.EX_SOFTWARE)
        assert words in daemon.log and not os.path.exists(daemon.socket)


def test_a_hung_device_does_not_block_the_cpu_and_then_ends_the_daemon(tmp_path):
    env = {"GPUSIM_FAULT": "hipStreamSynchronize:*:hang", "GPUSIM_LOG": str(tmp_path / "calls")}
    with on_gpu(env=env, gpu_hang_seconds=2) as daemon, Client(daemon) as client:
        hung, follower = client.send_together([SMALL, job(pb.SUM, ones(3), follows=True)])
        eventually(lambda: "call hipStreamSynchronize" in (tmp_path / "calls").read_text())
        with Client(daemon) as other:
            assert other.run(pb.SUM, ones(100 * KIB), device=pb.CPU) == 100 * KIB
        assert_refused(client.wait(follower), pb.DEVICE, "gpu-hang-seconds")
        assert_refused(client.wait(hung), pb.DEVICE, "gpu-hang-seconds")
        assert client.was_hung_up_on()
        daemon.process.wait(60)
        daemon.stop(expect=os.EX_SOFTWARE)


def test_a_vanished_client_gives_the_device_back(daemon, client):
    with Client(daemon) as other:
        zeros = view(other.allocate(4), 3, strides=[0])
        cell = view(other.allocate(4))
        other.send_together([job(pb.SUM, zeros, cell), pb.Request(allocate=MIB)] * 20)
    eventually(lambda: client.counters()["your_connections"] == 1)
    assert client.counters()["your_resident_bytes"] == client.counters()["your_buffers"] == 0
    client.assert_alive()
