"""Which GPU the daemon takes, whether it trusts it, how much of it, and which jobs it gets."""

import subprocess
import sys

import numpy as np
import pytest

from harness import Daemon, with_both_vendors
from service.wire import (
    KIB,
    MIB,
    STATUS,
    Client,
    array_of,
    assert_refused,
    eventually,
    inline,
    job,
    ones,
    pb,
    succeeded,
    view,
)


@pytest.mark.parametrize("simulator", ["hip64", "cuda"])
def test_gpu_device_chooses_among_several(simulator):
    options = {"simulator": simulator, "env": {"GPUSIM_DEVICES": "2"}, "device": "auto"}
    with Daemon("--gpu-device", "1", **options) as daemon, Client(daemon) as client:
        gpu = client.ask(STATUS).daemon.gpu
        assert (gpu.name[-2:], gpu.bus_id) == ("#1", "0000:11:00.0")
        assert client.run(pb.SUM, view(client.allocate(12), 3)) == 0
    with Daemon("--gpu-device", "2", **options) as daemon:
        assert "gpu-device is 2, but the last device is 1" in daemon.log


@pytest.mark.parametrize(
    ("env", "settings", "chosen"),
    [
        ({}, {}, "AMD gfx90a"),
        ({"GPUSIM_INTEGRATED": "gfx90a"}, {}, "NVIDIA sm_90"),
        # HIP calls this one a card, as older releases do.
        ({"GPUSIM_HIP_ARCHITECTURES": "gfx1036"}, {}, "NVIDIA sm_90"),
        ({"GPUSIM_HIP_ARCHITECTURES": "gfx90c:xnack-"}, {"gpu_device": 0}, "NVIDIA sm_90"),
        ({"GPUSIM_HIP_ARCHITECTURES": "gfx1036"}, {"gpu_runtime": "hip"}, "AMD gfx1036"),
        (
            {"GPUSIM_HIP_ARCHITECTURES": "gfx1036,gfx1100", "GPUSIM_DEVICES": "2"},
            {},
            "AMD gfx1100 #1",
        ),
    ],
)
def test_a_card_wins_over_an_integrated_gpu(env, settings, chosen):
    with Daemon(
        device="gpu", env=with_both_vendors() | env, gpu_self_check="no", **settings
    ) as daemon:
        assert daemon.status()["gpu"]["name"] == f"simulated {chosen}"


@pytest.mark.parametrize(
    "fault",
    [
        "hipStreamCreateWithFlags:2:fail",
        "hiprtcCompileProgram:*:fail",
        "hipModuleLaunchKernel:*:overload",
        "hipStreamSynchronize:*:fail",
    ],
)
def test_the_next_gpu_is_tried_when_one_fails(fault):
    env = with_both_vendors() | {"GPUSIM_FAULT": fault}
    with Daemon(device="gpu", env=env) as daemon, Client(daemon) as client:
        gpu = client.ask(STATUS).daemon.gpu
        assert gpu.runtime == "cuda" and gpu.earlier_failures.startswith("hip: the GPU failed")
        assert [each.runtime for each in client.ask(STATUS).daemon.gpu_failures] == ["hip"]
        assert client.run(pb.SUM, view(client.allocate(12), 3)) == 0


def test_without_a_gpu_the_reason_has_each_one_that_was_tried():
    env = with_both_vendors() | {"GPUSIM_CORRUPT": "1"}
    with Daemon(device="auto", env=env) as daemon:
        reasons = daemon.status()["no_gpu_reason"].split("; ")
    assert [reason.split(": ")[:2] for reason in reasons] == [
        [runtime, "the GPU failed its self-check"] for runtime in ("hip", "cuda")
    ]


def test_a_sound_gpu_passes_the_self_check():
    with Daemon(simulator="cuda", gpu_self_check="yes") as daemon, Client(daemon) as client:
        counters = client.counters()
        assert counters["launches"] >= 4 and counters["gpu_jobs"] == counters["cpu_jobs"] == 0
        client.assert_alive()


@pytest.mark.parametrize(
    ("env", "words", "cause"),
    [
        ({"GPUSIM_CORRUPT": "1"}, "differs from the CPU's", "WRONG_RESULTS"),
        ({"GPUSIM_FAULT": "cuLaunchKernel:*:fail"}, "the GPU failed in launch", "OTHER"),
        ({"GPUSIM_FAULT": "cuStreamSynchronize:*:fail"}, "the GPU failed in synchronize", "OTHER"),
        ({"GPUSIM_FAULT": "nvrtcCompileProgram:*:fail"}, "compiler failed", "COMPILER"),
    ],
)
def test_a_gpu_that_fails_the_self_check_is_not_used(env, words, cause):
    options = {"simulator": "cuda", "device": "auto", "gpu_self_check": "yes", "env": env}
    with Daemon(**options) as daemon, Client(daemon) as client:
        about = client.ask(STATUS).daemon
        reason = about.no_gpu_reason
        assert "self-check" in reason and words in reason
        failure = pb.GpuFailure(cause=f"CAUSE_{cause}", runtime="cuda", reason=reason)
        assert list(about.gpu_failures) == [failure]
        assert_refused(client.ask(job(pb.SUM, ones(3), device=pb.GPU)), pb.NO_DEVICE, words)
        assert client.ask(job(pb.SUM, view(client.allocate(4)))).report.device == pb.CPU


def test_gpu_memory_bytes_covers_streams_buffers_and_spares():
    cap = 16 * MIB
    quotas = {"resident_bytes": "1G", "resident_bytes_per_user": "1G"}
    streams = {"gpu_streams": 2, "gpu_piece_bytes": MIB}
    with (
        Daemon(simulator="hip64", gpu_memory_bytes=cap, **quotas, **streams) as daemon,
        Client(daemon) as client,
    ):
        client.release(client.allocate(12 * MIB))
        held = client.allocate(10 * MIB)
        assert client.counters()["gpu_held_bytes"] == 10 * MIB
        assert_refused(client.ask(pb.Request(allocate=4 * MIB)), pb.LIMIT, "gpu-memory-bytes")
        client.release(held)
        client.allocate(12 * MIB)
    with Daemon(simulator="hip64", device="auto", gpu_memory_bytes=cap) as daemon:
        assert "gpu-memory-bytes must be above" in daemon.log


def test_a_job_on_host_data_runs_though_the_device_is_full():
    settings = {"gpu_streams": 1, "gpu_piece_bytes": MIB, "gpu_memory_bytes": 4 * MIB}
    quotas = {"resident_bytes": "1G", "resident_bytes_per_user": "1G"}
    with Daemon(simulator="hip64", **settings, **quotas) as daemon, Client(daemon) as client:
        size = MIB
        while size >= 512:
            size //= 1 if client.ask(pb.Request(allocate=size)).status == pb.OK else 2
        request = job(pb.SUM, ones(100 * KIB))
        assert client.ask(pb.Request(explain=request.job)).explanation.workspace_bytes
        reply = client.ask(request)
        assert (array_of(reply), reply.report.device) == (100 * KIB, pb.GPU)


def test_auto_tries_the_gpu_and_never_waits_for_the_compiler():
    request = job(pb.SUM, inline(np.arange(40 * KIB, dtype="f4")))
    devices, results = set(), set()

    def run():
        reply = client.ask(request)
        devices.add(reply.report.device)
        results.add(array_of(reply).tobytes())
        return pb.GPU in devices

    env = {"GPUSIM_FAULT": "hiprtcCompileProgram:*:hang"}
    with Daemon(simulator="hip64", device="auto", env=env) as daemon, Client(daemon) as client:
        assert not any(run() for _ in range(50))
    with Daemon(simulator="hip64", device="auto") as daemon, Client(daemon) as client:
        eventually(run)
    assert len(results) == 1


def test_an_exportable_buffer_is_an_allocation_of_its_own(tmp_path):
    env = {"GPUSIM_LOG": str(tmp_path / "calls")}
    with Daemon(simulator="cuda", env=env) as daemon, Client(daemon) as client:
        dirty = client.allocate(2 * MIB)
        client.write(dirty, np.ones(KIB, "f4"))
        client.release(dirty)
        spare = client.counters()["gpu_spare_bytes"]

        reply = succeeded(client.ask(pb.Request(allocate_exportable=10)))
        assert len(reply.ipc_handle) == 64
        assert f"export bytes={2 * MIB}\n" in (tmp_path / "calls").read_text()
        assert not client.read(reply.buffer, 2 * MIB // 4).any()
        assert client.counters()["your_resident_bytes"] == 2 * MIB
        refusal = client.ask(pb.Request(publish=pb.Publish(name="w", tensor=view(reply.buffer))))
        assert_refused(refusal, pb.INVALID, "exportable")

        client.release(reply.buffer)
        counters = client.counters()
        assert counters["gpu_spare_bytes"] == counters["gpu_held_bytes"] == spare


FILL = """
import ctypes, sys

class Handle(ctypes.Structure):
    _fields_ = [("bytes", ctypes.c_ubyte * 64)]

hip, address = ctypes.CDLL("libamdhip64.so.5"), ctypes.c_uint64()
handle, data = map(bytes.fromhex, sys.argv[1:])
assert hip.hipIpcOpenMemHandle(ctypes.byref(address), Handle.from_buffer_copy(handle), 0) == 0
assert hip.hipMemcpyHtoD(address, data, ctypes.c_size_t(len(data))) == 0
assert hip.hipIpcCloseMemHandle(address) == 0
"""


@pytest.mark.plain_build
def test_another_process_fills_an_exportable_buffer():
    with Daemon(simulator="hip64") as daemon, Client(daemon) as client:
        reply = succeeded(client.ask(pb.Request(allocate_exportable=12)))
        data = np.float32([1, 20, 300]).tobytes()
        command = [sys.executable, "-c", FILL, reply.ipc_handle.hex(), data.hex()]
        subprocess.run(command, env=daemon.env, check=True, timeout=60)
        assert client.run(pb.SUM, view(reply.buffer, 3)) == 321


def test_there_is_nothing_to_export_without_a_gpu(client):
    assert_refused(client.ask(pb.Request(allocate_exportable=1)), pb.NO_DEVICE, "no GPU")
