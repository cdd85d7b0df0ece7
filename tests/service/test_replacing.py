"""Replacing a published tensor: who sees which version, and when the old one is freed."""

import os

import numpy as np
import pytest

from harness import Daemon
from service.test_published import ask_for, names, opened
from service.wire import (
    ALICE,
    BOB,
    Client,
    array_of,
    assert_refused,
    copy,
    endless,
    eventually,
    inline,
    job,
    pb,
    publish,
    succeeded,
    view,
)


@pytest.fixture
def daemon():
    with Daemon() as running:
        yield running


def offer(client, values, name="t", **fields):
    """The reply to a replacement. Only the name keeps the memory afterwards."""
    values = np.asarray(values, fields.pop("dtype", "f4"))
    handle = client.allocate(values.nbytes)
    client.write(handle, values)
    tensor = view(handle, *values.shape, dtype=inline(values).dtype)
    reply = client.ask(publish(name, tensor, **{"replace": True} | fields))
    client.release(handle)
    return reply


def put(client, values, **fields):
    return succeeded(offer(client, values, **fields)).published[0]


def whole(client, **owner):
    tensor = opened(client, "t", **owner)
    tensor.whole = True
    return tensor


def reopen(client, tensor, **fields):
    return client.ask(pb.Request(reopen=pb.Reopen(buffer=tensor.buffer, **fields)))


def snapshot(client, tensor):
    reply = succeeded(reopen(client, tensor, snapshot=True))
    reply.published[0].tensor.buffer = reply.buffer
    return reply.published[0].tensor


def total(client, tensor):
    """The sum, and the version that gave it."""
    reply = client.ask(job(pb.SUM, tensor))
    return array_of(reply), reply.report.version


def held(client):
    return client.counters()["your_resident_bytes"]


def cancel(client, route):
    client.send(pb.Request(cancel=int.from_bytes(route)))
    assert client.wait(route).status == pb.CANCELLED


def start_pending(client, **fields):
    """A publication of a 0 that waits until an endless job is cancelled. Gives both routes."""
    cell = view(client.allocate(4), 1)
    gate = view(client.allocate(4), 1)
    routes = client.send_together(
        [
            endless(view(gate.buffer)),
            job(pb.SUM, gate, view(cell.buffer)),
            publish("t", cell, **{"replace": True} | fields),
        ]
    )
    client.release(cell.buffer)
    client.release(gate.buffer)
    return routes[0], routes[2]


@pytest.mark.parametrize("simulator", [None, "cuda"])
def test_the_whole_follows_the_name_and_an_idle_reader_keeps_no_memory(simulator):
    with Daemon(simulator=simulator) as daemon, Client(daemon) as owner, Client(daemon) as reader:
        first = put(owner, [1, 2])
        tensor = whole(reader)
        for version, values in enumerate([[3, 4], [1, 2, 3, 4], [], [9]], 2):
            entry = put(owner, values)
            assert (entry.version, entry.series) == (version, first.series)
            assert held(owner) == 4 * len(values)
            assert total(reader, tensor) == (sum(values), version)
        assert reader.ask(job(pb.SUM, tensor)).report.series == first.series
        assert reader.ask(job(pb.SUM, inline(np.float32(1)))).report.version == 0


def test_an_output_that_is_left_to_the_daemon_takes_the_new_shape(client):
    put(client, [[1, 2]])
    tensor = whole(client)
    put(client, [[1, 2], [3, 4], [5, 6]])
    assert list(client.run(pb.SUM, tensor, axes=[1])) == [3, 7, 11]
    explained = client.ask(pb.Request(explain=job(pb.SUM, tensor, axes=[1]).job))
    assert succeeded(explained).explanation.out_shape == [3]


def test_the_new_strides_and_offset_count_too(client):
    put(client, [1, 2, 3])
    tensor, handle = whole(client), client.allocate(40)
    client.write(handle, np.arange(10, dtype="f4"))
    succeeded(client.ask(publish("t", view(handle, 3, strides=[-2], offset=28), replace=True)))
    assert list(client.run(pb.SUM, tensor, axes=[])) == [7, 5, 3]


@pytest.mark.parametrize(
    ("values", "dtype", "words"),
    [([[1, 2], [3, 4]], "f4", "does not fit"), ([[1, 2]], "f8", "f64"), ([1, 2], "f4", "(2)")],
)
def test_a_job_that_no_longer_fits_is_lost(client, values, dtype, words):
    put(client, [[1, 2]])
    tensor, out = whole(client), view(client.allocate(4), 1)
    put(client, values, dtype=dtype)
    assert_refused(client.ask(job(pb.SUM, tensor, out, axes=[1])), pb.LOST, words)
    assert client.read(out.buffer, 1) == 0
    assert succeeded(reopen(client, tensor)).published[0].tensor.shape == list(np.shape(values))


def test_inferred_axes_do_not_change_with_the_shape(client):
    put(client, [[1, 2]])
    request = job(pb.SUM, whole(client), view(client.allocate(4), 1, 1), infer_axes=pb.Empty())
    succeeded(client.ask(request))
    put(client, [[1, 2], [3, 4]])
    assert_refused(client.ask(request), pb.LOST, "other axes")


def test_a_part_never_reads_another_version(client):
    put(client, [1, 2])
    tensor = opened(client, "t")
    assert total(client, tensor) == (3, 1)
    put(client, [3, 4])
    for request in job(pb.SUM, tensor), copy((tensor.buffer, 0), None, 4):
        assert_refused(client.ask(request), pb.LOST, "replaced")


def test_a_kept_job_follows_and_stays_as_its_client_described_it(client):
    put(client, [1, 2])
    tensor, out, own = whole(client), client.allocate(4), client.allocate(16)
    client.write(own, np.float32([10, 20, 30, 40]))
    put(client, [1, 2, 3])
    succeeded(client.ask(job(pb.SUM, tensor, view(out), keep_as=1)))

    def repeat(handle, **fields):
        return client.ask(
            pb.Request(repeat=pb.Repeat(kept=1, places=[handle, 0, out, 0], **fields))
        )

    for version, values in (3, [1, 2, 3, 4]), (4, [5]):
        put(client, values)
        for _ in range(2):
            assert succeeded(repeat(tensor.buffer, whole=1)).report.version == version
            assert client.read(out, 1) == sum(values)
        succeeded(repeat(own, whole=0xFFFFFFFF))
        assert client.read(out, 1) == 30
    assert_refused(repeat(tensor.buffer), pb.LOST, "replaced")


def test_jobs_that_came_earlier_finish_on_the_old_version_and_then_free_it(daemon, client):
    put(client, [1, 2])
    tensor, gate = whole(client), client.allocate(4)
    running, waiting = client.send_together([endless(view(gate)), job(pb.SUM, tensor, view(gate))])
    client.assert_alive()
    with Client(daemon) as other:
        put(other, [1, 2, 3])
        assert total(client, tensor) == (6, 2)
        with_old = held(other)
        client.send(pb.Request(cancel=int.from_bytes(running)))
        assert succeeded(client.wait(waiting)).report.version == 1
        assert client.read(gate, 1) == 3
        assert held(other) == 12 + 4 <= with_old - 8


def test_a_snapshot_keeps_its_version_until_it_is_released_or_the_name_removed(client):
    put(client, [1, 2])
    first = snapshot(client, whole(client))
    put(client, [1, 2, 3])
    second = snapshot(client, first)
    put(client, [7])
    first.whole = True
    assert (total(client, first), total(client, second), held(client)) == ((3, 1), (6, 2), 24)
    client.release(first.buffer)
    assert held(client) == 16
    succeeded(ask_for(client, "remove", "t"))
    assert held(client) == 0
    assert_refused(client.ask(job(pb.SUM, second)), pb.LOST, "removed")
    assert_refused(reopen(client, view(client.allocate(4))), pb.INVALID, "not opened by name")


def test_readers_who_lose_the_right_lose_their_handles(daemon):
    with Client(daemon, ALICE) as alice, Client(daemon, BOB) as bob:
        put(alice, [1], to_everyone=True)
        hers, his = whole(alice), whole(bob, owner=ALICE)
        kept = snapshot(bob, his)
        assert put(bob, [5], to_everyone=True).version == 1
        put(alice, [2, 3])
        assert (total(alice, hers), held(alice), names(bob)) == ((5, 2), 8, [(BOB, "t")])
        put(alice, [4], to_everyone=True)
        for tensor in his, kept:
            assert_refused(bob.ask(job(pb.SUM, tensor)), pb.LOST, "closed to you")
            assert_refused(reopen(bob, tensor), pb.LOST, "closed to you")
        assert total(bob, whole(bob, owner=ALICE)) == (4, 3)


def test_a_failed_replacement_leaves_the_old_tensor(daemon, client):
    put(client, [1, 2], version=5)
    tensor = whole(client)
    assert_refused(offer(client, [3], version=5), pb.EXISTS, "has the version 5")
    assert_refused(offer(client, [3], version=1 << 63), pb.LIMIT, "2^63")
    assert_refused(offer(client, [3], replace=False), pb.EXISTS, "already")
    with Client(daemon) as slow:
        _, pending = start_pending(slow)
        assert (total(client, tensor), names(client)) == ((3, 5), [(os.geteuid(), "t")])
        cancel(slow, pending)
    with Client(daemon) as dying:
        start_pending(dying)
    eventually(lambda: held(client) == 8)
    assert total(client, tensor) == (3, 5)
    assert put(client, [1]).version == 6


def test_the_last_version_cannot_be_replaced(client):
    put(client, [1], version=(1 << 63) - 1)
    assert_refused(offer(client, [2]), pb.LIMIT, "2^63")


def test_a_replacement_that_cannot_be_opened_is_not_made():
    with Daemon(buffers_per_connection=1) as daemon, Client(daemon) as client:
        put(client, [1])
        assert_refused(offer(client, [2], open=True), pb.LIMIT, "buffers-per-connection")
        assert total(client, whole(client)) == (1, 1)


@pytest.mark.parametrize(
    ("fields", "status", "expected"),
    [
        ({}, pb.OK, (0, 2)),
        ({"version": 1}, pb.EXISTS, (7, 1)),
        ({"replace": False}, pb.EXISTS, (7, 1)),
    ],
)
def test_of_two_at_once_the_one_that_ends_later_comes_later(
    daemon, client, fields, status, expected
):
    with Client(daemon) as slow:
        writer, pending = start_pending(slow, **fields)
        assert put(client, [7]).version == 1
        tensor = whole(client)
        cancel(slow, writer)
        assert slow.wait(pending).status == status
        assert total(client, tensor) == expected


def test_after_a_removal_a_pending_replacement_begins_a_new_series():
    with Daemon(published=1) as daemon, Client(daemon) as client, Client(daemon) as slow:
        put(client, [1])
        old, tensor = put(client, [2]), whole(client)
        writer, pending = start_pending(slow)
        succeeded(ask_for(client, "remove", "t"))
        assert names(client) == []
        assert_refused(offer(client, [1], name="other"), pb.LIMIT, "published")
        cancel(slow, writer)
        new = succeeded(slow.wait(pending)).published[0]
        assert (old.version, new.version) == (2, 1) and 0 != old.series != new.series
        assert_refused(client.ask(job(pb.SUM, tensor)), pb.LOST, "removed")
        succeeded(ask_for(client, "remove", "t"))
        put(client, [1], name="other")


def test_a_restart_begins_a_new_series(client):
    with Daemon() as other, Client(other) as theirs:
        assert put(client, [1]).series != put(theirs, [1]).series
