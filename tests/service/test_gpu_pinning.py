"""Shared buffers that the simulated GPU moves in place. It refuses memory that is not pinned."""

import numpy as np
import pytest

from harness import Daemon
from service.wire import KIB, MIB, Client, copy, eventually, job, pb, succeeded, view

SEGMENT = 32 * MIB


class Rig:
    def __init__(self, client, log):
        self.client, self.log = client, log
        self.resident = client.allocate(2 * SEGMENT)

    def pinned(self):
        return self.client.counters()["gpu_pinned_bytes"]

    def upload(self, shared):
        request = copy((shared.handle, 0), (self.resident, 0), shared.floats.nbytes)
        succeeded(self.client.ask(request))

    def share_twice_used(self, size):
        shared = self.client.share(size)
        self.upload(shared)
        self.upload(shared)
        return shared

    def moved_in_place(self, request):
        """The bytes that a request uploads and downloads without staging."""
        start = self.log.stat().st_size
        succeeded(self.client.ask(request))
        lines = [line.split(" bytes=") for line in self.log.read_text()[start:].splitlines()]
        return tuple(
            sum(int(line[1]) for line in lines if line[0] == f"direct-{way}")
            for way in ("upload", "download")
        )


def rig_on(folder, simulator, fault="", **settings):
    env = {"GPUSIM_LOG": str(folder / "calls"), "GPUSIM_FAULT": fault}
    settings |= {"simulator": simulator, "env": env, "gpu_piece_bytes": MIB}
    if simulator != "cuda":
        settings.setdefault("gpu_pinned_bytes", "4G")
    with Daemon(**settings) as daemon, Client(daemon) as client:
        yield Rig(client, folder / "calls")


@pytest.fixture
def start(tmp_path):
    """Each daemon is checked for leaks, registrations among them, when it stops."""
    rigs = []

    def started(*arguments, **settings):
        rigs.append(rig_on(tmp_path, *arguments, **settings))
        return next(rigs[-1])

    yield started
    for rig in rigs:
        next(rig, None)


@pytest.fixture(scope="module")
def pinned(tmp_path_factory):
    for rig in rig_on(tmp_path_factory.mktemp("pinned"), "hip64"):
        shared = rig.share_twice_used(SEGMENT + 4 * MIB)
        eventually(lambda rig=rig: rig.pinned() == SEGMENT + 4 * MIB)
        yield rig, shared


@pytest.mark.parametrize("simulator", ["hip64", "cuda"])
def test_a_buffer_is_pinned_from_its_second_use_until_it_is_released(start, simulator):
    rig = start(simulator)
    shared = rig.client.share(2 * MIB)
    assert rig.moved_in_place(copy((shared.handle, 0), (rig.resident, 0), 2 * MIB)) == (0, 0)
    rig.client.allocate(MIB)  # background work after any that pins
    assert rig.pinned() == 0
    rig.upload(shared)
    eventually(lambda: rig.pinned() == 2 * MIB)

    values = np.arange(MIB // 4, dtype="f4")
    shared.floats[: values.size] = values
    assert rig.moved_in_place(copy((shared.handle, 0), (rig.resident, 4), MIB)) == (MIB, 0)
    assert rig.moved_in_place(copy((rig.resident, 4), (shared.handle, MIB), MIB)) == (0, MIB)
    assert np.array_equal(shared.floats[values.size :], values)

    rig.client.release(shared.handle)
    eventually(lambda: rig.pinned() == 0)


def test_a_few_elements_far_apart_pin_nothing(start):
    rig = start("hip64")
    sparse = view(rig.client.share(8 * MIB).handle, 2, strides=[2 * MIB - 1])
    for _ in range(4):
        assert rig.client.run(pb.SUM, sparse, device=pb.GPU) == 0
    rig.client.allocate(MIB)
    assert rig.pinned() == 0


@pytest.mark.parametrize(
    "obstacle",
    [{"gpu_pinned_bytes": SEGMENT + MIB}, {"fault": "cuMemHostRegister_v2:2:fail"}],
    ids=["the limit", "a refusal"],
)
def test_what_cannot_be_pinned_is_staged(start, obstacle):
    rig = start("cuda", **obstacle)
    shared = rig.share_twice_used(SEGMENT + 2 * MIB)
    eventually(lambda: rig.pinned() == SEGMENT)
    shared.floats[-1] = 7
    request = copy((shared.handle, 0), (rig.resident, 0), shared.floats.nbytes)
    assert rig.moved_in_place(request) == (SEGMENT, 0)
    assert rig.client.read(rig.resident, 1, shared.floats.nbytes - 4) == 7
    assert rig.pinned() == SEGMENT


def test_buffers_that_go_while_they_are_being_pinned_leave_nothing(start):
    rig = start("hip64")
    for _ in range(5):
        shared = rig.client.share(2 * SEGMENT)
        upload = copy((shared.handle, 0), (rig.resident, 0), 2 * SEGMENT)
        last = copy((shared.handle, 0), (rig.resident, 0), MIB)
        for reply in rig.client.ask_together(upload, last, pb.Request(release=shared.handle)):
            succeeded(reply)
    eventually(lambda: rig.pinned() == 0)


# The input straddles two segments. A case has the operator, its options, the input's shape and
# strides, the output's, and whether the input goes up, the output up and the output down in place.
X_AT, OUT_AT = SEGMENT - 50 * KIB - 4, SEGMENT + 2 * MIB + 4
ROWS, SPACED = ((40, 1001), (1001, 1)), ((40, 1001), (1002, 1))
WIDE, SCALED = ((3, 9000), (9100, 1)), {"axes": [1], "beta": 2}
JOBS = {
    "odd rows": (pb.SOFTMAX, {"axes": [1]}, ROWS, ROWS, (1, 0, 1)),
    "an output that is read": (pb.SOFTMAX, SCALED, ROWS, ROWS, (1, 1, 1)),
    "gaps in the output": (pb.SOFTMAX, {"axes": [1]}, ROWS, SPACED, (1, 0, 0)),
    "gaps in the input": (pb.SOFTMAX, {"axes": [1]}, SPACED, ROWS, (0, 0, 1)),
    "long lines with gaps": (pb.SUM, {"axes": [0]}, WIDE, ((9000,), (1,)), (1, 0, 1)),
    "lines backwards": (pb.SUM, {"axes": [0]}, ((3, 9000), (-9100, 1)), ((9000,), (2,)), (1, 0, 0)),
}


@pytest.mark.parametrize(("op", "options", "x", "out", "ways"), JOBS.values(), ids=JOBS)
def test_jobs_in_place_leave_the_bytes_that_the_cpu_does(pinned, op, options, x, out, ways):
    rig, shared = pinned
    watched = shared.floats[(SEGMENT - MIB) // 4 :]
    before = np.random.default_rng(1).standard_normal(watched.size, "f4")
    tensors = [
        view(shared.handle, *shape, strides=strides, offset=at)
        for (shape, strides), at in [(x, X_AT), (out, OUT_AT)]
    ]
    after = {}
    for device in (pb.CPU, pb.GPU):
        watched[:] = before
        moved = rig.moved_in_place(job(op, *tensors, device=device, **options))
        after[device] = watched.tobytes()
    assert after[pb.GPU] == after[pb.CPU] != before.tobytes()
    x_bytes, out_bytes = 4 * np.prod(x[0]), 4 * np.prod(out[0])
    assert moved == (ways[0] * x_bytes + ways[1] * out_bytes, ways[2] * out_bytes)


def test_hip_pins_nothing_unless_it_is_asked_to(tmp_path):
    env = {"GPUSIM_LOG": str(tmp_path / "calls")}
    with Daemon(simulator="hip64", env=env) as daemon, Client(daemon) as client:
        rig = Rig(client, tmp_path / "calls")
        rig.upload(rig.share_twice_used(2 * MIB))
    assert "hipHostRegister" not in rig.log.read_text()
