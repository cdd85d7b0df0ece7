"""The three places where a tensor can lie: in the message, in shared memory, in the daemon."""

import fcntl
import os

import numpy as np
import pytest

from service.wire import (
    MIB,
    SHARE,
    Client,
    array_of,
    assert_refused,
    copy,
    inline,
    job,
    memfd,
    ones,
    pb,
    succeeded,
    view,
)

X = np.arange(12, dtype="f4").reshape(3, 4)


@pytest.fixture(params=["shared", "resident"])
def make_buffer(request, client):
    return client.allocate if request.param == "resident" else lambda n: client.share(n).handle


def test_an_output_that_is_left_to_the_daemon(client):
    kept = client.run(pb.SUM, inline(X), axes=[-1], keepdims=True, out_dtype=pb.F64)
    assert (kept.dtype, kept.tolist()) == ("f8", [[6], [22], [38]])
    assert client.run(pb.ARGMAX, inline(X), axes=[0]).tolist() == [2, 2, 2, 2]
    assert client.run(pb.SUM, inline(X[:0]), axes=[1]).shape == (0,)


def test_an_inline_output_comes_back_with_its_gaps(client):
    out = inline(np.full(7, 100, "f4"), shape=[3], strides=[-2], offset=20)
    reply = succeeded(client.ask(job(pb.SUM, inline(X), out, axes=[1], beta=1)))
    returned = np.frombuffer(reply.outputs[0].tensor.data, "f4")
    assert returned.tolist() == [100, 138, 100, 122, 100, 106, 100]


def test_values_and_indices_both_come_back(client):
    indices = pb.Tensor(dtype=pb.I32, shape=[3])
    reply = client.ask(job(pb.MAX, inline(X), indices=indices, axes=[1]))
    assert [operand.role for operand in reply.outputs] == [pb.OUT, pb.INDICES]
    assert [array_of(reply, n).tolist() for n in (0, 1)] == [[3, 7, 11], [3, 3, 3]]


def test_shared_memory_is_used_in_place(client):
    shared = client.share(64)
    shared.floats[:12] = X.ravel()
    columns = view(shared.handle, 4, offset=48)
    reply = succeeded(client.ask(job(pb.SUM, view(shared.handle, 3, 4), columns, axes=[0])))
    assert not reply.outputs
    assert shared.floats[12:].tolist() == [12, 15, 18, 21]


def test_jobs_and_copies_on_a_buffer(client, make_buffer):
    first, second = make_buffer(64), make_buffer(64)
    client.write(first, X, offset=16)
    succeeded(client.ask(copy((first, 16), (second, 0), 48)))
    succeeded(client.ask(job(pb.SUM, view(second, 3, 4), view(first, 3), axes=[1])))
    assert client.read(first, 6).tolist() == [6, 22, 38, 0, 0, 1]


def test_a_copy_of_several_slices(client, make_buffer):
    values = np.arange(3 * MIB + 5, dtype="f4")
    handle = make_buffer(values.nbytes + 4)
    client.write(handle, values, offset=4)
    assert np.array_equal(client.read(handle, len(values), offset=4), values)


@pytest.mark.parametrize("count", [16, 50000, 2 * MIB])
def test_a_new_resident_buffer_is_zeros_whatever_its_memory_held(client, count):
    for _ in range(3):
        handle = client.allocate(4 * count)
        assert not client.read(handle, count).any()
        client.write(handle, np.ones(count, "f4"))
        client.release(handle)


@pytest.mark.parametrize("groups", [1, 3])
def test_labels_can_divide_an_input_that_has_no_memory(client, groups):
    x, labels = inline(np.zeros((2, 0), "f4")), inline(np.zeros(0, "i8"))
    medians = client.run(pb.MEDIAN, x, axes=[1], labels=labels, groups=groups)
    assert medians.shape == (2, groups) and np.isnan(medians).all()


def test_an_empty_buffer_holds_empty_tensors(client):
    handle = client.allocate(0)
    assert client.run(pb.SUM, view(handle, 0, 2), axes=[0]).tolist() == [0, 0]
    assert_refused(client.ask(job(pb.SUM, view(handle, 1))), pb.INVALID, "4 bytes past the end")


def test_bad_copies(client, make_buffer):
    handle = make_buffer(64)
    for request, words in [
        (copy((handle, 61), None, 4), "past the end of a buffer of 64"),
        (copy((handle, 2**64 - 1), None, 2), "past the end"),
        (copy((handle, 1), None, 2**64 - 1), "past the end"),
        (copy(bytes(8), (handle, 60), 8), "past the end"),
        (copy(bytes(8), (handle, 0), 9), "a copy of 9 bytes came with 8"),
        (copy((handle, 0), (handle, 7), 8), "overlap"),
        (copy((handle + 1, 0), None, 4), "no buffer"),
    ]:
        assert_refused(client.ask(request), pb.INVALID, words)


def open_pipe(_):
    reading, writing = os.pipe()
    os.close(writing)
    return os.fdopen(reading)


def open_regular_file(folder):
    (folder / "file").write_bytes(bytes(4096))
    return (folder / "file").open("r+b")


UNFIT_FILES = {
    "unsealed": (lambda _: memfd(4096, 0), "F_SEAL_SHRINK"),
    "sealed against growing": (lambda _: memfd(4096, fcntl.F_SEAL_GROW), "F_SEAL_SHRINK"),
    "regular": (open_regular_file, "must be a memfd"),
    "pipe": (open_pipe, "must be a memfd"),
    "empty": (lambda _: memfd(0), "must not be empty"),
    "read-only": (lambda _: memfd(4096, fcntl.F_SEAL_SHRINK | fcntl.F_SEAL_WRITE), "and writing"),
}


@pytest.mark.parametrize(("open_file", "words"), UNFIT_FILES.values(), ids=UNFIT_FILES)
def test_files_that_cannot_be_shared(client, tmp_path, open_file, words):
    with open_file(tmp_path) as file:
        assert_refused(client.ask(SHARE, file), pb.INVALID, words)
    assert client.read(client.share(4).handle, 1) == 0


def test_sharing_needs_a_descriptor(client):
    assert_refused(client.ask(SHARE), pb.INVALID, "no descriptor")


def test_the_descriptor_of_a_refused_request_goes_with_it(client):
    """Otherwise the next buffer would be the wrong memory, with no error to show it."""
    with memfd(4) as file:
        from_a_later_release = SHARE.SerializeToString() + b"\xf8\x07\x01"
        assert_refused(client.ask(from_a_later_release, file), pb.UNSUPPORTED, "unknown field")
    shared = client.share(4)
    shared.floats[0] = 5
    assert client.read(shared.handle, 1) == 5


def test_pipelined_descriptors_stay_with_their_requests(client):
    routes = []
    for number in range(50):
        with memfd(4) as file:
            file.write(np.float32(number).tobytes())
            client.send(job(pb.SUM, inline(np.ones(50 * number, "f4"))))
            routes.append(client.send(SHARE, file))
    assert [client.read(client.wait(route).buffer, 1) for route in routes] == list(range(50))


def test_a_handle_is_private_to_its_connection(daemon, client, make_buffer):
    handle = make_buffer(4)
    with Client(daemon) as other:
        assert other.allocate(4) != handle
        for request in [
            job(pb.SUM, view(handle, 1)),
            job(pb.SUM, ones(1), view(handle)),
            copy((handle, 0), None, 4),
            pb.Request(release=handle),
        ]:
            assert_refused(other.ask(request), pb.INVALID, f"no buffer {handle}")
    assert client.read(handle, 1) == 0


def test_release_while_in_use(client, make_buffer):
    handle = make_buffer(8 * MIB)
    held = client.counters()["your_buffers"]
    fill, total, release, late, again = client.ask_together(
        job(pb.SUM, ones(2 * MIB), view(handle, 2 * MIB), axes=[]),
        job(pb.SUM, view(handle, 2 * MIB)),
        pb.Request(release=handle),
        job(pb.SUM, view(handle, 1)),
        pb.Request(release=handle),
    )
    assert (fill.status, array_of(total), release.status) == (pb.OK, 2 * MIB, pb.OK)
    assert_refused(late, pb.INVALID, "no buffer")
    assert_refused(again, pb.INVALID, "no buffer")
    assert client.counters()["your_buffers"] == held - 1
    assert make_buffer(4) != handle


def test_two_mappings_of_one_memfd_are_the_same_memory(client):
    with memfd(64) as file:
        first, second = (succeeded(client.ask(SHARE, file)).buffer for _ in range(2))
    onto_itself = job(pb.SUM, view(first, 4), view(second, offset=12))
    assert_refused(client.ask(onto_itself), pb.INVALID, "the output overlaps the input")
    assert_refused(client.ask(copy((first, 0), (second, 4), 8)), pb.INVALID, "overlap")

    _, in_order = client.ask_together(
        job(pb.SUM, ones(4 * MIB), view(first)), job(pb.SUM, view(second, 1))
    )
    assert array_of(in_order) == 4 * MIB
