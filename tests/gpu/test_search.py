"""The GPU's search gives the CPU's bits, and reads the table once for a batch or many clients."""

import re
from contextlib import ExitStack
from typing import NamedTuple

import numpy as np
import pytest

from gpu.two_inputs import Tensors, random, run, search_fields
from harness import Daemon
from service.wire import (
    MIB,
    Client,
    assert_refused,
    eventually,
    paused,
    pb,
    publish,
    succeeded,
    view,
)

pytestmark = pytest.mark.plain_build

COSINE, L2 = {"metric": pb.METRIC_COSINE}, {"metric": pb.METRIC_L2}
ALL_BUT_THE_TABLE = {"queries", "where", "out", "indices"}
SMALL_SLICES = {"gpu_slice_elements": 1 << 15, "gpu_piece_bytes": MIB}
SECTOR = 32


def awkward(shape):
    """Rows that tie, and rows whose scores are NaN, infinite or zero."""
    table = random((7, shape[1]))[np.arange(shape[0]) % 7]
    table[::50], table[3::90, 0], table[5::200, 1] = 0, np.nan, -np.inf
    return table


def ascending(shape):
    """Every row beats all before it."""
    return np.arange(shape[0], dtype="f4")[:, None] + np.zeros(shape, "f4")


CASES = {
    "one query": search_fields(random((1500, 40)), random(40), 10),
    "ties": search_fields(awkward((1100, 32)), random((3, 32)), 20),
    "ties by distance": search_fields(awkward((1100, 32)), random((3, 32)), 20, **L2),
    "ties by cosine": search_fields(awkward((1100, 32)), random((3, 32)), 20, **COSINE),
    "ascending": search_fields(ascending((700, 4)), np.ones(4, "f4"), 40),
    "the largest k": search_fields(random((2300, 3)), random((2, 3)), 1024, index_offset=7),
    "too few rows": search_fields(awkward((60, 5)), random((2, 5)), 64, where=random(60, "?")),
    "no rows": search_fields(random((0, 8)), random((2, 8)), 3),
    "empty rows": search_fields(random((5, 0)), random((2, 0)), 3, **COSINE),
    "long rows": search_fields(random((66, 6150)), random((2, 6150)), 5, **COSINE),
    "transposed": search_fields(random((50, 200)).T, random((100, 5)).T[:, ::-2], 5, **L2),
    "many queries": search_fields(
        random((150, 33)), random((70, 33)), 3, where=random((70, 150), "?"), **COSINE
    ),
    "f16": search_fields(random((200, 264), "f2"), random((5, 264)), 10),
    "f64 ranked as f32": search_fields(1 + 1e-8 * random((300, 70), "f8"), random(70, "f8"), 9),
    "exact": search_fields(random((70, 1100), "u1"), random((2, 1100), "i1"), 9, "i8", **L2),
    "the greatest exact sums": search_fields(
        np.full((2, 2047), 255, "u1"), np.full(2047, -128, "i1"), 2, "i8", **L2
    ),
}
SLOW_CASES = {
    "many in f64": search_fields(
        random((40, 2100), "f8"), random((20, 2100), "f2"), 9, "f8", **COSINE
    ),
    "many exact": search_fields(
        random((70, 300), "i1"), random((64, 300), "i1"), 9, "f8", **COSINE
    ),
    "uploaded queries": search_fields(random((3, 70000)), random(140000)[::2], 2),
    "a streamed table": search_fields(random((9000, 60)), random((2, 60)), 50),
}


@pytest.fixture(scope="module")
def cpu():
    with Daemon() as daemon, Client(daemon) as client:
        yield client


@pytest.fixture(scope="module")
def sliced():
    """Its slices are small, and four streams take them in no fixed order."""
    with Daemon(simulator="hip64", **SMALL_SLICES) as daemon, Client(daemon) as client:
        yield client


@pytest.mark.parametrize("name", CASES)
def test_bits_are_the_cpus_on_host_data(name, sliced, cpu):
    on_host = ALL_BUT_THE_TABLE | {"x"}
    assert run(sliced, pb.SEARCH, on_host, **CASES[name]) == run(cpu, pb.SEARCH, **CASES[name])


@pytest.mark.parametrize("name", ["one query", "ties", "transposed", "too few rows", "no rows"])
def test_bits_are_the_cpus_on_resident_data(name, sliced, cpu):
    assert run(sliced, pb.SEARCH, **CASES[name]) == run(cpu, pb.SEARCH, **CASES[name])


@pytest.mark.slow
@pytest.mark.parametrize("simulator", ["hip32", "ptx"])
def test_every_case_on_other_simulators(simulator, cpu):
    with Daemon(simulator=simulator, gpu_piece_bytes=MIB) as daemon, Client(daemon) as client:
        for name, case in (CASES | SLOW_CASES).items():
            expected = run(cpu, pb.SEARCH, **case)
            for on_host in [(), ALL_BUT_THE_TABLE | {"x"}]:
                assert run(client, pb.SEARCH, on_host, **case) == expected, (name, on_host)


def test_a_row_that_cannot_be_staged_is_refused(sliced):
    row = np.broadcast_to(np.ones(1, "f4"), (1, MIB // 4))
    with Tensors(sliced, {"x"}) as tensors:
        request = tensors.request(pb.SEARCH, **search_fields(row, row, 1))
        assert_refused(sliced.ask(request), pb.LIMIT, "gpu-piece-bytes")


# ---- Traffic ----

TABLE = random((1100, 64))


def opened(client):
    return view(succeeded(client.ask(pb.Request(open=pb.Name(name="table")))).buffer, *TABLE.shape)


class Watched(NamedTuple):
    daemon: Daemon
    client: Client
    table: pb.Tensor
    allocation: int
    log: object

    def since(self, start):
        return self.log.read_text()[start:]

    def loads_of_table(self, text):
        """The bytes, those of them in 16-byte loads, and the sectors."""
        line = rf"^loads allocation={self.allocation} bytes=(\d+) wide=(\d+) .* sectors=(\d+)"
        return tuple(np.array(re.findall(line, text, re.M), int).sum(axis=0))


@pytest.fixture(scope="module")
def watched(tmp_path_factory):
    log = tmp_path_factory.mktemp("traffic") / "log"
    env = {"GPUSIM_TRAFFIC": "1", "GPUSIM_LOG": str(log)}
    with Daemon(simulator="hip32", env=env, gpu_streams=1) as daemon, Client(daemon) as client:
        table = view(client.allocate(TABLE.nbytes), *TABLE.shape)
        allocation = len(re.findall(r"^call hipMalloc$", log.read_text(), re.M))
        client.write(table.buffer, TABLE)
        succeeded(client.ask(publish("table", table)))
        table = opened(client)
        yield Watched(daemon, client, table, allocation, log)


@pytest.mark.parametrize("queries", [1, 16, 64])
def test_a_batch_reads_the_table_once_in_two_launches(queries, watched, cpu):
    fields = search_fields(TABLE, random((queries, 64)), 10, where=random(len(TABLE), "?"))
    with Tensors(watched.client, ALL_BUT_THE_TABLE) as tensors:
        request = tensors.request(pb.SEARCH, **fields | {"x": watched.table})
        start = watched.log.stat().st_size
        succeeded(watched.client.ask(request))
        text = watched.since(start)
        assert tensors.results(request) == run(cpu, pb.SEARCH, **fields)
    assert watched.loads_of_table(text) == (TABLE.nbytes, TABLE.nbytes, TABLE.nbytes // SECTOR)
    assert re.findall(r"^launch .*PASS_(\w+)=", text, re.M) == ["SEARCH", "SELECT"]
    assert len(re.findall(r"^wait ", text, re.M)) == 1


QUESTIONS = [
    search_fields(TABLE, random(64), 10),
    search_fields(TABLE, random((2, 64)), 96, where=random((2, len(TABLE)), "?"), **L2),
    search_fields(TABLE, random((3, 64)), 1, "f8", index_offset=5, **COSINE),
    search_fields(TABLE, random((4, 64)), 30, where=random(len(TABLE), "?")),
]


class Crowd(ExitStack):
    """A client for each question. The host decides whether their jobs meet, so tests retry."""

    def __init__(self, daemon, cpu):
        super().__init__()
        self.daemon, self.members = daemon, []
        for fields in QUESTIONS:
            client = self.enter_context(Client(daemon))
            tensors = self.enter_context(Tensors(client, ALL_BUT_THE_TABLE))
            request = tensors.request(pb.SEARCH, **fields | {"x": opened(client)})
            self.members.append((tensors, request, run(cpu, pb.SEARCH, **fields)))

    def play_round(self, meanwhile=lambda routes: None):
        """Checks the answers of the jobs that succeed, and returns all the replies."""
        for tensors, request, _ in self.members:
            tensors.spoil_results(request)
        with paused(self.daemon):
            routes = [tensors.client.send(request) for tensors, request, _ in self.members]
        meanwhile(routes)
        replies = []
        for (tensors, request, expected), route in zip(self.members, routes, strict=True):
            replies.append(tensors.client.wait(route))
            assert replies[-1].status != pb.OK or tensors.results(request) == expected
        return replies


def test_one_launch_reads_the_table_for_several_clients(watched, cpu):
    def all_share():
        start = watched.log.stat().st_size
        sharers = {succeeded(reply).report.sharers for reply in crowd.play_round()}
        texts.append(watched.since(start))
        return sharers == {len(QUESTIONS)}

    texts = []
    with Crowd(watched.daemon, cpu) as crowd:
        eventually(all_share)
    assert watched.loads_of_table(texts[-1])[0] == TABLE.nbytes
    assert len(re.findall(r"^launch .*PASS_SEARCH", texts[-1], re.M)) == 1


def test_cancelling_one_of_them_leaves_the_others_right(cpu):
    def cancel_second(routes):
        eventually(lambda: owner.counters()["launches"] > launches)
        crowd.members[1][0].client.ask(pb.Request(cancel=int.from_bytes(routes[1][-4:])))

    def ended_while_sharing():
        nonlocal launches
        launches = owner.counters()["launches"]
        first, cancelled, *others = crowd.play_round(cancel_second)
        sharers = {succeeded(reply).report.sharers for reply in [first, *others]}
        return cancelled.status == pb.CANCELLED and sharers == {len(QUESTIONS)}

    launches = 0
    with Daemon(simulator="hip64", gpu_slice_elements=4096) as daemon, Client(daemon) as owner:
        table = view(owner.allocate(TABLE.nbytes), *TABLE.shape)
        owner.write(table.buffer, TABLE)
        succeeded(owner.ask(publish("table", table)))
        with Crowd(daemon, cpu) as crowd:
            eventually(ended_while_sharing)
