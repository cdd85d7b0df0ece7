"""Searches of one table by several clients and users: one read, and nobody else the wiser.

Whether two searches meet is up to the host's scheduler. So these tests play rounds until they have
seen a meeting, and check every answer on the way. tests/unit/test_scan.c counts the shares.
"""

import itertools
from contextlib import ExitStack

import numpy as np
import pytest

from harness import Daemon
from service.wire import (
    ALICE,
    BOB,
    Client,
    array_of,
    copy,
    eventually,
    inline,
    job,
    paused,
    pb,
    publish,
    succeeded,
    view,
)

ROWS, DEPTH = 30000, 32
RANDOM = np.random.default_rng(1)
TABLE = RANDOM.integers(-9, 10, (ROWS, DEPTH)).astype("f4")  # Its sums are exact in any order.
LIST_CLIENTS = pb.Request(list_clients=pb.Empty())


@pytest.fixture(scope="module")
def daemon():
    with Daemon(threads=2, cpu_slice_elements="16K") as running, Client(running) as owner:
        shared = owner.share(TABLE.nbytes)
        shared.floats[:] = TABLE.ravel()
        for name in "table", "twin":
            resident = owner.allocate(TABLE.nbytes)
            succeeded(owner.ask(copy((shared.handle, 0), (resident, 0), TABLE.nbytes)))
            succeeded(owner.ask(publish(name, view(resident, ROWS, DEPTH), to_everyone=True)))
        yield running


class Searcher(Client):
    """A connection with a question of its own, whose answer NumPy knows."""

    def __init__(self, daemon, user=None, name="table", count=1, k=10, l2=False, masked=False):
        super().__init__(daemon, user)
        owner = {"owner": 0} if user else {}
        reply = succeeded(self.ask(pb.Request(open=pb.Name(name=name, **owner))))
        queries = RANDOM.integers(-9, 10, (count, DEPTH)).astype("f4")
        mask = RANDOM.random(ROWS) < (0.3 if masked else 1)
        self.operands = {
            "x": view(reply.buffer, ROWS, DEPTH),
            "queries": inline(queries),
            "out": pb.Tensor(dtype=pb.F32, shape=(count, k)),
            "indices": pb.Tensor(dtype=pb.I64, shape=(count, k)),
            "where": inline(mask.view("u1"), dtype=pb.BOOL) if masked else None,
            "k": k,
            "metric": pb.METRIC_L2 if l2 else pb.METRIC_DOT,
        }
        scores = queries @ TABLE.T
        if l2:
            scores = (queries**2).sum(1, keepdims=True) + (TABLE**2).sum(1) - 2 * scores
        ranks = np.where(mask, scores if l2 else -scores, np.inf)
        self.indices = ranks.argsort(1, kind="stable")[:, :k]
        self.scores = np.take_along_axis(scores, self.indices, 1)

    def question(self, **fields):
        return job(pb.SEARCH, **self.operands, **fields)

    def checked(self, reply):
        np.testing.assert_array_equal(array_of(reply, 0), self.scores)
        np.testing.assert_array_equal(array_of(reply, 1), self.indices)
        return reply.report


def play_round(daemon, searchers):
    with paused(daemon):
        routes = [searcher.send(searcher.question()) for searcher in searchers]
    return [one.checked(one.wait(route)) for one, route in zip(searchers, routes, strict=True)]


def test_one_read_answers_different_questions(daemon, client):
    kinds = [{}, {"k": 1}, {"k": 300, "l2": True}, {"masked": True}, {"count": 3, "l2": True}]
    with ExitStack() as stack:
        searchers = [stack.enter_context(Searcher(daemon, **kind)) for kind in kinds]
        alone = searchers[0].checked(searchers[0].ask(searchers[0].question()))
        before = client.counters()
        eventually(lambda: all(one.sharers == 5 for one in play_round(daemon, searchers)))
    after = client.counters()
    assert alone.sharers == 1
    assert after["sharing_jobs"] - before["sharing_jobs"] >= 5
    assert after["saved_reads"] - before["saved_reads"] >= 4


def test_the_searches_of_one_connection_share(daemon):
    def all_share():
        replies = searcher.ask_together(*[searcher.question()] * 8)
        return {searcher.checked(reply).sharers for reply in replies} == {8}

    with Searcher(daemon) as searcher:
        eventually(all_share)


def test_a_large_batch_runs_alone_and_lets_the_others_share(daemon):
    def others_share():
        batch, *others = play_round(daemon, [heavy, one, two])
        assert batch.sharers == 1
        return all(report.sharers == 2 for report in others)

    with Searcher(daemon, count=80) as heavy, Searcher(daemon) as one, Searcher(daemon) as two:
        eventually(others_share)


def test_an_equal_table_is_not_the_same(daemon):
    with Searcher(daemon) as one, Searcher(daemon, name="twin") as other:
        for _ in range(10):
            assert [report.sharers for report in play_round(daemon, [one, other])] == [1, 1]


def test_only_administrators_see_the_sharing(daemon):
    def all_share():
        seen, *hidden = play_round(daemon, [root, alice, bob])
        assert {(report.sharers, report.slices) for report in hidden} == {(0, alone.slices)}
        return seen.sharers == 3

    with Searcher(daemon) as root, Searcher(daemon, ALICE) as alice, Searcher(daemon, BOB) as bob:
        alone = alice.checked(alice.ask(alice.question()))
        eventually(all_share)
        (own,) = alice.ask(LIST_CLIENTS).clients
        (hers,) = [one for one in root.ask(LIST_CLIENTS).clients if one.id == own.id]
        assert own.sharers == own.batched == 0 and hers.sharers >= hers.jobs + 2
        assert all(name.startswith("your_") for name in alice.counters())


@pytest.mark.parametrize("ending", ["cancel", "deadline", "death"])
def test_a_search_that_ends_early_does_not_disturb_the_rest(daemon, client, ending):
    def loses_a_rider():
        with Searcher(daemon) as victim:
            limit = {"deadline_us": next(deadlines)} if ending == "deadline" else {}
            with paused(daemon):
                doomed = victim.send_together([victim.question(**limit)] * 40)
                routes = [one.send_together([one.question()] * 4) for one in rest]
            victim.assert_alive()
            if ending == "cancel":
                numbers = [int.from_bytes(route) for route in doomed]
                victim.send_together([pb.Request(cancel=number) for number in numbers])
            replies = [] if ending == "death" else [victim.wait(route) for route in doomed]
        for reply in replies:
            if reply.status != {"cancel": pb.CANCELLED, "deadline": pb.DEADLINE}[ending]:
                victim.checked(reply)
        reports = [
            one.checked(one.wait(r)) for one, own in zip(rest, routes, strict=True) for r in own
        ]
        failed = ending == "death" or any(reply.status for reply in replies)
        return failed and any(report.sharers > 8 for report in reports)

    deadlines = itertools.cycle(500 << shift for shift in range(10))
    with Searcher(daemon, k=50) as first, Searcher(daemon, masked=True) as second:
        rest = first, second
        eventually(loses_a_rider)
        eventually(lambda: client.counters()["resident_bytes"] == 2 * TABLE.nbytes)
