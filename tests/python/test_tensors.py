"""Resident and published tensors."""

import os
import random

import numpy as np
import pytest

from harness import Daemon
from python.support import assert_same, eventually, values
from service.namespaces import Landlord


def random_index(chance, shape):
    def bound():
        return chance.choice([None, chance.randint(-7, 7)])

    parts = [
        chance.randrange(-extent, extent)
        if extent and chance.random() < 0.25
        else slice(bound(), bound(), chance.choice([None, 2, -1, -3, 2**62]))
        for extent in shape
    ]
    start = chance.randint(0, len(parts))
    parts[start : chance.randint(start, len(parts))] = [...]
    if chance.random() < 0.3:
        parts.insert(chance.randint(0, len(parts)), None)
    return tuple(parts)


def test_views_are_numpy_s(gpureduce):
    chance = random.Random(1)
    whole = values(6, 5, 7)
    tensor = gpureduce.resident(whole)
    for turn in range(200):
        x, view = whole, tensor
        for _ in range(chance.randint(1, 2)):
            index = random_index(chance, x.shape)
            order = chance.sample(range(x[index].ndim), x[index].ndim)
            x, view = x[index].transpose(order), view[index].transpose(order)
        assert (view.shape, view.ndim, view.size) == (x.shape, x.ndim, x.size)
        assert_same(view.numpy(), x)
        assert_same(gpureduce.max(view), x.max(initial=-np.inf))
        x[...] = view[...] = values(*x.shape, seed=turn)
    assert_same(np.asarray(tensor), whole)
    assert_same(tensor[1].reshape((-1, 5)).T.numpy(), whole[1].reshape(-1, 5).T)


def test_views_that_cannot_be(gpureduce):
    tensor = gpureduce.resident_zeros((2, 3))
    for index in 2, -3, (0, 0, 0), (..., ...), [0], True, 0.0:
        with pytest.raises(IndexError):
            tensor[index]
    for mistake in (
        lambda: tensor.reshape(5),
        lambda: tensor.reshape((-2, -3)),
        lambda: tensor.reshape((-1, -1, 6)),
        lambda: tensor.T.reshape(6),
        lambda: tensor.transpose((0, 0)),
        lambda: gpureduce.resident_zeros((2, 3), layout="ba")[0],
        lambda: gpureduce.resident_zeros((1,) * 9),
    ):
        with pytest.raises(gpureduce.InvalidError):
            mistake()


@pytest.mark.parametrize("dtype", ["bool", "i1", "f2", "f4", "f8"])
def test_copies_keep_every_bit(gpureduce, dtype):
    bits = np.random.default_rng(0).bytes(4096)
    x = np.frombuffer(b"\xff" * 64 + bits, dtype).reshape(2, -1)  # NaNs with payloads, too
    x = x != 0 if dtype == "bool" else x
    assert_same(gpureduce.resident(x).T.numpy(), x.T)
    assert_same(gpureduce.resident(x, layout="aB16b").numpy(), x)


def test_copies_of_several_pieces(gpureduce):
    x = np.arange((32 << 20) // 8 + 5)
    assert (gpureduce.resident(x).numpy() == x).all()


def test_results_can_stay_in_the_daemon(gpureduce):
    x = values(4, 100)
    logits, best = gpureduce.resident(x), gpureduce.resident_zeros((2, 4), np.int32)
    assert gpureduce.softmax(logits, out=logits) is logits
    best[0] = 7
    gpureduce.argmax.submit(logits, 1, out=best[1])
    assert best.numpy().tolist() == [[7] * 4, list(x.argmax(1))]
    assert_same(logits.numpy(), gpureduce.softmax(x))


def test_memory_goes_with_the_last_view(gpureduce):
    def resident_bytes():
        return gpureduce.status().counters["your_resident_bytes"]

    eventually(lambda: resident_bytes() == 0)  # of earlier tests
    view = gpureduce.resident_zeros(1 << 17)[5:]
    assert resident_bytes() == 1 << 20 and gpureduce.any(view) == np.False_
    del view
    eventually(lambda: resident_bytes() == 0)


def test_publishing(gpureduce, daemon):
    x = values(4, 6)
    published = gpureduce.publish("table", gpureduce.resident(x)[1:, ::-2], everyone=True)
    with pytest.raises(gpureduce.ExistsError, match="table"):
        gpureduce.publish("table", x)
    with pytest.raises(gpureduce.Error, match="read-only"):
        published[0] = 1
    (entry,) = gpureduce.list_published()
    assert entry._replace(bytes=0) == ("table", os.getuid(), True, 0, x.dtype, (3, 3), None)

    gpureduce.disconnect()
    opened = gpureduce.open_published(f"{os.getuid()}/table")
    assert_same(gpureduce.max(opened[1:], 1), x[2:, ::-2].max(1))
    gpureduce.unpublish("table")
    with pytest.raises(gpureduce.LostError):
        gpureduce.max(opened)
    with pytest.raises(gpureduce.NotFoundError, match="table"):
        gpureduce.open_published("table")


def test_a_listing_names_the_tenant(gpureduce):
    with Landlord() as daemon:
        gpureduce.connect(daemon.web.socket)
        gpureduce.publish("table", [1.0, 2.0], everyone=True)
        gpureduce.connect(daemon.socket)
        gpureduce.publish("table", [4.0])
        theirs, ours = gpureduce.list_published()
        assert (theirs.tenant, ours.tenant, len(theirs)) == ("web", "", 7)
        assert gpureduce.sum(gpureduce.open_published(f"tenant:{theirs.tenant}/table")) == 3


def test_publishing_keeps_a_layout(gpureduce):
    tensor = gpureduce.blocked(values(64), (2, 20), "aB16b")
    published = gpureduce.publish("blocked", tensor)
    gpureduce.sum(published)
    assert published.layout == "aB16b"
    assert_same(published.numpy(), tensor.numpy())
    gpureduce.unpublish("blocked")


def test_on_a_simulated_gpu(gpureduce):
    x = values(4, 40)
    expected = gpureduce.sum(x, 1)
    with pytest.raises(gpureduce.NoDeviceError):
        gpureduce.resident(x, exportable=True)
    with Daemon(simulator="hip64") as simulated:
        gpureduce.connect(simulated.socket)
        tensor = gpureduce.resident(x, exportable=True)
        assert len(tensor.ipc_handle) == 64 and any(tensor.ipc_handle)
        assert gpureduce.resident(x).ipc_handle is None
        future = gpureduce.sum.submit(tensor, 1)
        assert_same(future.result(), expected)
        assert future.report.device == "gpu"
