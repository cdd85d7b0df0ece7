"""The check of a job's lists, on the simulated GPU."""

import numpy as np
import pytest

from harness import Daemon
from service.wire import DTYPE_NUMBERS, MIB, assert_refused, inline, job, pb, succeeded, view

LENGTH = 5000


@pytest.fixture(scope="module", params=["hip64", "ptx"])
def daemon(request):
    with Daemon(simulator=request.param, gpu_piece_bytes=MIB, gpu_slice_elements=2048) as running:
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
