"""Jobs with groups on the simulated GPU: bad lists, and inputs in host memory.

The simulator reports any access outside an allocation, and the daemon's fixture then fails.
"""

import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from harness import Daemon
from service.wire import (
    DTYPE_NUMBERS,
    MIB,
    Client,
    array_of,
    assert_refused,
    inline,
    job,
    ones,
    pb,
    succeeded,
    view,
)

pytestmark = pytest.mark.plain_build

LENGTH = 5000


@pytest.fixture(scope="module")
def daemon():
    env = {"GPUSIM_MEMORY": str(16 * MIB)}
    settings = {"gpu_streams": 2, "gpu_piece_bytes": MIB, "gpu_slice_elements": 1 << 16}
    with Daemon(simulator="hip64", env=env, **settings) as running:
        yield running


def on_host(_, array):
    return inline(array)


def resident(client, array):
    handle = client.allocate(array.nbytes)
    client.write(handle, array)
    return view(handle, *array.shape, dtype=DTYPE_NUMBERS[array.dtype])


def sum_in_groups(client, **fields):
    return client.ask(job(pb.SUM, inline(np.ones(LENGTH, "f4")), axes=[0], **fields))


@pytest.mark.parametrize("place", [on_host, resident])
@pytest.mark.parametrize(("position", "entry"), [(0, -1), (2048, 5), (4500, 1 << 40)])
def test_the_first_bad_offset_is_named(client, place, position, entry):
    offsets = np.arange(LENGTH + 1)
    succeeded(sum_in_groups(client, offsets=place(client, offsets)))
    offsets[position], offsets[-1] = entry, 0
    reply = sum_in_groups(client, offsets=place(client, offsets))
    assert_refused(reply, pb.INVALID, f"offsets[{position}] descends or leaves the axis")


@pytest.mark.parametrize("place", [on_host, resident])
@pytest.mark.parametrize("position", [0, 4999])
def test_the_first_bad_label_is_named(client, place, position):
    labels = np.arange(LENGTH, dtype="i4") % 8 - 1
    succeeded(sum_in_groups(client, labels=place(client, labels), groups=7))
    labels[position:] = 7
    reply = sum_in_groups(client, labels=place(client, labels), groups=7)
    assert_refused(reply, pb.INVALID, f"labels[{position}] is not below groups, which is 7")


@pytest.mark.parametrize("op", [pb.SUM, pb.SOFTMAX])
def test_the_passes_after_a_failed_check_stay_in_their_own_memory(client, op):
    """The output comes back from the workspace, which holds 0xff unless it is zeroed."""
    random, length = np.random.default_rng(1), 1 << 14
    x = resident(client, np.ones(length, "f4"))
    shared = client.share(4 * length)
    extremes = [-(1 << 63), -1, 0, 4097, length, length + 1, (1 << 63) - 1]
    for offsets in [
        random.choice(extremes, 300),
        random.integers(0, length, 300),
        np.arange(3000) % 2 * 4096,
        np.arange(3000) % 2 * length,
        np.arange(length, 0, -1),
    ]:
        out = view(shared.handle, length if op == pb.SOFTMAX else len(offsets) - 1)
        reply = client.ask(job(op, x, out, axes=[0], offsets=resident(client, offsets)))
        assert_refused(reply, pb.INVALID, "descends or leaves the axis")
        assert -1 not in shared.floats.view("i4")


REWRITE = """
import ctypes, itertools, select, sys
import numpy as np

class Handle(ctypes.Structure):
    _fields_ = [("bytes", ctypes.c_ubyte * 64)]

hip, address = ctypes.CDLL("libamdhip64.so.5"), ctypes.c_uint64()
handle, count, limit = bytes.fromhex(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])
assert hip.hipIpcOpenMemHandle(ctypes.byref(address), Handle.from_buffer_copy(handle), 0) == 0
random = np.random.default_rng(1)
lists = [np.sort(random.integers(0, limit, count)), np.zeros(count), np.full(count, limit - 1)]
lists = [entries.astype("i8").tobytes() for entries in lists]
print("ready", flush=True)
for data in itertools.cycle(lists):
    assert hip.hipMemcpyHtoD(address, data, ctypes.c_size_t(len(data))) == 0
    if select.select([sys.stdin], [], [], 0.001)[0]:
        break
assert hip.hipIpcCloseMemHandle(address) == 0
"""


@pytest.mark.parametrize(
    ("role", "count", "limit", "groups"),
    [("offsets", 6, 20000, 5), ("labels", 20000, 5, 5), ("labels", 20000, 2000, 2000)],
)
def test_a_list_that_changes_shows_no_stale_memory(daemon, client, role, count, limit, groups):
    """Fresh memory holds NaN on the simulator, and no sum of ones does."""
    exported = succeeded(client.ask(pb.Request(allocate_exportable=8 * count)))
    entries = {role: view(exported.buffer, count, dtype=pb.I64)}
    request = job(pb.SUM, inline(np.ones(20000, "f4")), axes=[0], groups=groups, **entries)
    command = [sys.executable, "-c", REWRITE, exported.ipc_handle.hex(), str(count), str(limit)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=daemon.env, **pipes) as rewriter:
        assert rewriter.stdout.readline() == b"ready\n"
        replies = [client.ask(request) for _ in range(6)]
    assert rewriter.returncode == 0
    for reply in replies:
        if reply.status == pb.OK:
            assert np.isfinite(array_of(reply)).all()
        else:
            assert_refused(reply, pb.INVALID, f"{role}[")


def test_a_host_input_larger_than_the_gpu_goes_in_bands_of_rows(client):
    rows, length = 21, 1 << 17
    shared = client.share(8 * rows * length)
    x = shared.floats.view("f8").reshape(rows, length)
    x[:] = np.arange(x.size).reshape(x.shape) % 1001
    offsets = np.array([5, 700, 700, 9000])
    x_view = view(shared.handle, rows, length, dtype=pb.F64)
    got = client.run(pb.SUM, x_view, axes=[1], offsets=inline(offsets))
    assert_array_equal(got, np.diff(x.cumsum(1)[:, offsets - 1]))


def test_each_band_of_a_median_starts_with_cleared_counts(client):
    """The last band is smaller, so its counts lie where the others had their copy of the input."""
    rows, length = 9, 1 << 17
    shared = client.share(4 * rows * length)
    x = shared.floats.reshape(rows, length)
    x[:] = np.random.default_rng(1).standard_normal(x.shape)
    offsets = inline(np.array([0, 9, 66000]))
    got = client.run(pb.MEDIAN, view(shared.handle, rows, length), axes=[1], offsets=offsets)
    assert_array_equal(got.T, [np.median(x[:, :9], 1), np.median(x[:, 9:66000], 1)])


def test_a_row_that_does_not_fit_is_refused_and_what_repeats_is_copied_once(client):
    length, offsets = 5 * MIB, inline(np.array([0, 3, 100]))
    shared = client.share(4 * length)
    reply = client.ask(job(pb.SUM, view(shared.handle, length), axes=[0], offsets=offsets))
    assert reply.status in (pb.NO_MEMORY, pb.LIMIT), reply
    assert client.run(pb.SUM, ones(length), axes=[0], offsets=offsets).tolist() == [3, 97]


def test_auto_leaves_groups_of_host_data_to_the_cpu(tmp_path):
    log = tmp_path / "calls"
    with (
        Daemon(simulator="hip64", device="auto", env={"GPUSIM_LOG": str(log)}) as daemon,
        Client(daemon) as client,
    ):
        x, offsets = view(client.share(MIB).handle, MIB // 4), inline(np.array([0, 9]))
        for _ in range(20):
            assert client.run(pb.SUM, x, axes=[0], offsets=offsets) == [0]
        assert client.counters()["launches"] == 0
    assert "compile" not in log.read_text()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("op", "shape", "groups", "fields"),
    [
        (pb.ARGMAX, (1_200_000,), 3, {}),  # more parts than a block scans at once
        (pb.SUM, (3000,), 1_100_000, {}),  # labels of three digits
        (pb.VAR, (70_000, 17), 1, {}),  # more pieces than the workers merge at once
        (pb.SOFTMAX, (700, 3, 600), 5, {}),  # bands of columns
        (pb.MEAN, (700, 3, 600), 5, {"beta": 0.5}),
    ],
)
def test_large_jobs_with_labels_have_the_cpus_bits(op, shape, groups, fields):
    random = np.random.default_rng(1)
    out_shape = shape if op == pb.SOFTMAX else (groups, *shape[1:])
    out_type = pb.I32 if op == pb.ARGMAX else pb.F32
    with Daemon(simulator="hip32", gpu_piece_bytes=MIB) as daemon, Client(daemon) as client:
        x, labels = client.share(4 * np.prod(shape)), client.share(4 * shape[0])
        x.floats[:] = random.standard_normal(x.floats.size)
        labels.floats.view("i4")[:] = random.integers(-(groups > 1), groups, shape[0])
        fields = fields | {"labels": view(labels.handle, shape[0], dtype=pb.I32), "groups": groups}
        results = []
        for device in (pb.CPU, pb.GPU):
            out = client.share(4 * np.prod(out_shape))
            out.floats[:] = np.arange(out.floats.size)
            tensors = view(x.handle, *shape), view(out.handle, *out_shape, dtype=out_type)
            succeeded(client.ask(job(op, *tensors, axes=[0], device=device, **fields)))
            results.append(out.floats.view("u4"))
        assert client.counters()["launches"] > 0
        assert_array_equal(*results)
