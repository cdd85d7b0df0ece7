"""Tensors with a name: who may see them, that they are frozen, and whose quota they are on."""

import numpy as np
import pytest

from harness import Daemon
from service.wire import (
    ALICE,
    BOB,
    KIB,
    MIB,
    Client,
    assert_refused,
    copy,
    endless,
    eventually,
    inline,
    job,
    ones,
    pb,
    publish,
    succeeded,
    view,
)

VALUES = np.float32([1, 2, 3, 4])


@pytest.fixture
def daemon():
    with Daemon() as running:
        yield running


def put(client, name, **fields):
    handle = client.allocate(VALUES.nbytes)
    client.write(handle, VALUES)
    succeeded(client.ask(publish(name, view(handle, len(VALUES)), **fields)))
    return handle


def ask_for(client, verb, name, **owner):
    return client.ask(pb.Request(**{verb: pb.Name(name=name, **owner)}))


def opened(client, name, **owner):
    reply = succeeded(ask_for(client, "open", name, **owner))
    reply.published[0].tensor.buffer = reply.buffer
    return reply.published[0].tensor


def names(client):
    listed = succeeded(client.ask(pb.Request(list_published=pb.Empty()))).published
    return [(entry.owner, entry.name) for entry in listed]


@pytest.mark.parametrize("simulator", [None, "cuda"])
def test_it_outlives_its_connection_on_its_owners_quota(simulator):
    with Daemon(simulator=simulator) as daemon, Client(daemon) as root:
        with Client(daemon, ALICE) as alice:
            put(alice, "w")
            put(alice, "left-at-exit")
        eventually(lambda: root.counters()["connections"] == 1)
        with Client(daemon, ALICE) as alice:
            assert alice.run(pb.SUM, opened(alice, "w")) == 10
            assert alice.counters()["your_resident_bytes"] == 2 * VALUES.nbytes
            succeeded(ask_for(alice, "remove", "w"))
            assert alice.counters()["your_resident_bytes"] == VALUES.nbytes


def test_a_private_name_is_as_good_as_absent_to_others(daemon):
    with Client(daemon, ALICE) as alice, Client(daemon, BOB) as bob:
        absent = [ask_for(bob, verb, "w", owner=ALICE) for verb in ("open", "remove")]
        put(alice, "w")
        assert [ask_for(bob, verb, "w", owner=ALICE) for verb in ("open", "remove")] == absent
        assert {reply.status for reply in absent} == {pb.NOT_FOUND}
        assert (names(alice), names(bob)) == ([(ALICE, "w")], [])


def test_everyone_may_read_but_not_remove_or_shadow(daemon):
    with Client(daemon, ALICE) as alice, Client(daemon, BOB) as bob:
        put(alice, "w", to_everyone=True)
        assert_refused(ask_for(bob, "open", "w"), pb.NOT_FOUND, "you have published nothing")
        assert_refused(ask_for(bob, "remove", "w", owner=ALICE), pb.DENIED, "only its owner")
        succeeded(bob.ask(publish("w", view(bob.allocate(4), 1), to_everyone=True)))
        assert bob.run(pb.SUM, opened(bob, "w", owner=ALICE)) == 10
        assert alice.run(pb.SUM, opened(alice, "w")) == 10
        assert bob.counters()["your_resident_bytes"] == 4


def test_an_administrator_may_remove_but_not_read(daemon, client):
    with Client(daemon, ALICE) as alice:
        put(alice, "w")
        assert names(client) == [(ALICE, "w")]
        assert_refused(ask_for(client, "open", "w", owner=ALICE), pb.DENIED, "its owner only")
        succeeded(ask_for(client, "remove", "w", owner=ALICE))
        assert names(alice) == []


def test_nothing_writes_it_again(client):
    own = put(client, "w")
    for handle in own, opened(client, "w").buffer:
        for request in [
            copy(b"1234", (handle, 0), 4),
            job(pb.SUM, ones(3), view(handle)),
            job(pb.SOFTMAX, view(handle, 4), view(handle, 4)),
            job(pb.MAX, ones(3), indices=view(handle, dtype=pb.I64)),
        ]:
            assert_refused(client.ask(request), pb.INVALID, "read-only")
    succeeded(ask_for(client, "remove", "w"))
    assert_refused(client.ask(copy(b"1234", (own, 0), 4)), pb.INVALID, "read-only")
    assert list(client.read(own, 4)) == list(VALUES)


def test_it_waits_for_earlier_writers_and_a_failure_thaws_it(daemon, client):
    cell = view(client.allocate(4))
    writer, pending = client.send_together([endless(cell), publish("w", cell)])
    assert_refused(client.ask(publish("w", cell)), pb.EXISTS, "already")
    with Client(daemon) as other:
        assert_refused(ask_for(other, "open", "w"), pb.NOT_FOUND, "nothing")
    for route in pending, writer:
        client.send(pb.Request(cancel=int.from_bytes(route)))
        assert client.wait(route).status == pb.CANCELLED

    for reply in client.ask_together(job(pb.SUM, ones(4 * MIB), cell), publish("w", cell)):
        succeeded(reply)
    assert client.run(pb.SUM, opened(client, "w")) == 4 * MIB


def test_a_reader_gets_only_the_bytes_that_the_tensor_spans(client):
    handle = client.allocate(40)
    client.write(handle, np.arange(10, dtype="f4"))
    succeeded(client.ask(publish("w", view(handle, 3, strides=[-1], offset=20))))
    tensor = opened(client, "w")
    assert list(client.run(pb.SUM, tensor, axes=[])) == [5, 4, 3]
    assert list(client.read(tensor.buffer, 3)) == [3, 4, 5]
    assert_refused(client.ask(copy((tensor.buffer, 0), None, 16)), pb.INVALID, "past the end")
    assert_refused(
        client.ask(job(pb.SUM, view(tensor.buffer, 2, strides=[-1]))), pb.INVALID, "before"
    )


def test_removing_it_takes_it_from_its_readers(daemon):
    with Client(daemon, ALICE) as alice, Client(daemon, BOB) as bob:
        alice.release(put(alice, "w", to_everyone=True))
        tensor = opened(bob, "w", owner=ALICE)
        succeeded(ask_for(alice, "remove", "w"))
        assert alice.counters()["your_resident_bytes"] == 0
        assert_refused(bob.ask(job(pb.SUM, tensor)), pb.LOST, "removed")
        bob.release(tensor.buffer)
        assert bob.counters()["your_buffers"] == 0


def test_a_job_in_flight_keeps_what_it_reads(client):
    client.release(put(client, "w"))
    tensor = opened(client, "w")
    many = view(tensor.buffer, MIB, 4, strides=[0, 1])
    remove = pb.Request(remove=pb.Name(name="w"))
    summed, removed = client.ask_together(job(pb.SUM, many), remove)
    assert succeeded(removed) and np.frombuffer(summed.outputs[0].tensor.data, "f4") == 10 * MIB


def test_what_cannot_be_published(client):
    handle = client.allocate(16)
    put(client, "w")
    for request, status, words in [
        (publish("", view(handle)), pb.INVALID, "letters"),
        (publish("a/b", view(handle)), pb.INVALID, "letters"),
        (publish("\x1b[2J", view(handle)), pb.INVALID, "letters"),
        (publish("x" * 128, view(handle)), pb.LIMIT, "127"),
        (publish("x", None), pb.INVALID, "resident"),
        (publish("x", inline(VALUES)), pb.INVALID, "resident"),
        (publish("x", view(client.share(4 * KIB).handle)), pb.INVALID, "shared"),
        (publish("x", opened(client, "w")), pb.INVALID, "again"),
        (publish("x", view(handle, 5)), pb.INVALID, "past the end"),
        (publish("x", view(handle, offset=2)), pb.INVALID, "aligned"),
        (publish("w", view(handle)), pb.EXISTS, "remove it first"),
    ]:
        assert_refused(client.ask(request), status, words)
    client.write(handle, VALUES)
    succeeded(client.ask(publish("x" * 127, view(handle))))


@pytest.mark.parametrize("limit", ["published", "published-per-user"])
def test_the_number_of_names_is_limited(limit):
    with Daemon(**{limit: 2}) as daemon, Client(daemon) as client:
        handle = put(client, "a")
        succeeded(client.ask(publish("b", view(handle))))
        assert_refused(client.ask(publish("c", view(handle))), pb.LIMIT, f"{limit} of 2")
        succeeded(ask_for(client, "remove", "a"))
        succeeded(client.ask(publish("c", view(handle))))


@pytest.mark.parametrize("name", ["w\0other", "w\0", "\0"])
def test_a_name_does_not_end_at_a_nul(client, name):
    put(client, "w")
    for verb in "open", "remove":
        assert_refused(ask_for(client, verb, name), pb.INVALID, "Name.name has a NUL")
        assert_refused(ask_for(client, verb, "w", tenant=name), pb.INVALID, "tenant has a NUL")
    tensor = view(client.allocate(4))
    assert_refused(client.ask(publish(f"new{name}", tensor)), pb.INVALID, "name has a NUL")
    opened(client, "w")


def test_nor_does_a_layout(client):
    tensor = inline(np.ones((2, 2), "f4"), layout="ab\0other")
    assert_refused(client.ask(job(pb.SUM, tensor)), pb.INVALID, "Tensor.layout has a NUL")
