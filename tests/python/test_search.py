"""search."""

import asyncio
import re

import numpy as np
import pytest

from harness import ROOT, Daemon
from python.support import assert_same, every_way, output_of, values

SCORED_BY = {"dot": "vecdot", "cosine": "cosine", "l2": "squared_distance"}


def ranked(gpureduce, table, queries, k, metric="dot", where=True):
    """By sorting all the scores, which test_pairs.py compares with NumPy's."""
    scores = getattr(gpureduce, SCORED_BY[metric])(table, queries[..., None, :])
    where = np.broadcast_to(where, scores.shape)
    order = np.lexsort((scores if metric == "l2" else -scores, ~where))[..., :k]
    takes_part = np.take_along_axis(where, order, -1)
    filler = scores.dtype.type(0 if scores.dtype == np.int64 else np.nan)
    best = np.where(takes_part, np.take_along_axis(scores, order, -1), filler)
    return best, np.where(takes_part, order, -1)


def assert_same_answer(got, expected):
    """The filler's NaN has bits of its own."""
    assert (got[0].dtype, got[1].dtype) == (expected[0].dtype, expected[1].dtype)
    for pair in zip(got, expected, strict=True):
        assert pair[0].shape == pair[1].shape
        np.testing.assert_array_equal(*pair)


@pytest.mark.parametrize("metric", SCORED_BY)
def test_the_best_rows_with_the_bits_of_their_scores(gpureduce, ml_dtypes, metric):
    for table_type, query_type in [
        ("f4", "f4"),
        ("f2", "f4"),
        (ml_dtypes.bfloat16, ml_dtypes.bfloat16),
        ("f4", "f8"),
        ("i1", "f4"),
        ("i1", "i1"),
    ]:
        table = values(700, 1100).astype(table_type)
        queries = values(9, 1100, seed=1).astype(query_type)
        scores, indices = every_way(gpureduce.search, table, queries, 30, metric=metric)
        expected = ranked(gpureduce, table, queries, 30, metric)
        assert_same(scores, expected[0])
        assert_same(indices, expected[1])
        alone = every_way(gpureduce.search, table, queries[4], k=3, metric=metric)
        assert_same_answer(alone, (scores[4, :3], indices[4, :3]))


def test_the_neighbours_are_those_of_float64(gpureduce):
    table, queries = values(5000, 96), values(4, 96, seed=1)
    exact = np.float64(queries) @ np.float64(table).T
    bound = (np.log2(96) + 64) * 2.0**-24 * (abs(queries) @ abs(table).T).max()
    best = -np.sort(-exact)[:, :11]
    assert np.diff(-best).min() > 2 * bound
    scores, indices = gpureduce.search(table, queries, 10)
    assert_same(indices, np.argsort(-exact)[:, :10])
    assert abs(scores - best[:, :10]).max() <= bound


def test_ties_nans_masks_and_filler(gpureduce):
    table = np.float32([[1], [np.nan], [2], [1], [-np.inf]])
    query = np.float32([1])
    scores, indices = every_way(gpureduce.search, table, query, 6, index_offset=10)
    np.testing.assert_array_equal(scores, [2, 1, 1, -np.inf, np.nan, np.nan])
    assert indices.tolist() == [12, 10, 13, 14, 11, -1]
    assert gpureduce.search(table, query, 6, metric="l2")[1].tolist() == [0, 3, 2, 4, 1, -1]
    assert gpureduce.search(table[:0], query, 2)[1].tolist() == [-1, -1]
    assert every_way(gpureduce.search, table, table[:0], 2)[1].shape == (0, 2)

    table, queries = values(300, 2, dtype=np.int8), values(5, 2, dtype=np.int8, seed=1)
    for where in values(300) > 0, values(5, 300) > 5, values(5, 1) > 0:
        got = every_way(gpureduce.search, table, queries, 20, where=where)
        assert_same_answer(got, ranked(gpureduce, table, queries, 20, where=where))


def test_outputs(gpureduce):
    table, queries = values(200, 8), values(3, 8, seed=1)
    scores, indices = gpureduce.search(table, queries, 4)
    out, narrow = np.empty((4, 3), np.float32).T, gpureduce.resident_zeros((3, 4), np.int32)
    got = gpureduce.search(table, queries, 4, out=out, indices=narrow)
    assert got[0] is out and got[1] is narrow
    assert_same_answer((out, narrow.numpy()), (scores, indices.astype(np.int32)))
    assert every_way(gpureduce.search, table, queries, 4, out=out)[0] is out
    assert_same(gpureduce.search(table, queries, 4, indices=False), scores)
    assert_same(gpureduce.search(table, queries, 4, dtype="f64")[0], scores.astype(np.float64))
    precise = gpureduce.search(table, queries, 4, dtype="f64", accumulate="f64")
    assert_same_answer(precise, gpureduce.search(table.tolist(), queries.tolist(), 4))


class OnlyDLPack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def test_every_kind_of_memory(gpureduce):
    table, queries, where = values(900, 24), values(3, 24, seed=1), values(900) > 0
    expected = ranked(gpureduce, table, queries, 5, where=where)
    shared = gpureduce.empty((24, 900), np.float32).T
    shared[:] = table
    published = gpureduce.publish("kinds", table)
    for each in OnlyDLPack(table), shared, gpureduce.resident(table), published:
        for convert in np.asarray, gpureduce.resident:
            got = every_way(gpureduce.search, each, convert(queries), 5, where=convert(where))
            assert_same_answer(got, expected)
    assert gpureduce.search(published, published[7], 1, metric="l2")[1] == 7
    assert gpureduce.search(published[800:], table[807], 1, metric="l2", index_offset=800)[1] == 807
    assert "search 3 queries" in gpureduce.search.explain(published, queries, 5).plan

    async def one_by_one():
        futures = (gpureduce.search.submit(published, each, 5, where=where) for each in queries)
        return await asyncio.gather(*futures)

    assert_same_answer([*map(np.stack, zip(*asyncio.run(one_by_one()), strict=True))], expected)
    gpureduce.unpublish("kinds")


def test_a_query_on_a_published_table_takes_the_shortcut(gpureduce, monkeypatch):
    table, query = values(50, 8), values(8, seed=1)
    published = gpureduce.publish("shortcut", table)
    expected = ranked(gpureduce, table, query, 3, "cosine")
    monkeypatch.setattr(gpureduce.Operator, "_attempt", None)
    assert_same_answer(gpureduce.search(published, query, 3, metric="cosine"), expected)

    larger = np.concatenate([table, [query]])
    gpureduce.publish("shortcut", larger, replace=True)
    (_, indices), report = gpureduce.search.with_report(published, query, k=3, metric="cosine")
    assert (indices[0], report.version, published.shape) == (50, 2, (51, 8))

    # Only the general way can fit a call to a table of another width.
    monkeypatch.undo()
    gpureduce.publish("shortcut", table[:, :4], replace=True)
    assert_same_answer(
        gpureduce.search(published, query[:4], 3), ranked(gpureduce, table[:, :4], query[:4], 3)
    )
    gpureduce.unpublish("shortcut")
    with pytest.raises(gpureduce.LostError):
        gpureduce.search(published, query[:4], 3)


@pytest.mark.plain_build
def test_more_than_the_quota(gpureduce):
    table = np.tile(values(1000, 64), (340, 1))  # so that windows tie
    queries = values(3, 64, seed=1)
    few_rows, many_queries = table[:2000, :2], values(45000, 2, seed=2)
    where = np.zeros((45000, 2000), bool)
    where[:, ::7], where[::3] = True, False
    expected = ranked(gpureduce, table, queries, 300, "l2")
    masked = gpureduce.search.submit(few_rows, many_queries, 2, where=where).result()
    with Daemon(shared_bytes_per_user="80M") as small:
        gpureduce.connect(small.socket)
        with pytest.raises(gpureduce.LimitError):
            gpureduce.search.submit(table, queries, 300)
        assert_same_answer(gpureduce.search(table, queries, 300, metric="l2"), expected)
        published = gpureduce.publish("few", few_rows)
        got, report = gpureduce.search.with_report(published, many_queries, 2, where=where)
        assert_same_answer(got, masked)
        assert report.version == 1


def test_mistakes_are_named(gpureduce):
    table, query = values(5, 3), values(3)
    invalid = gpureduce.InvalidError
    for arguments, keywords, kind, message in [
        ((query,), {}, TypeError, "'k'"),
        ((query,), {"out": values(1)}, TypeError, "'k'"),
        ((query, 2), {"k": 2}, TypeError, "multiple values"),
        ((query, 2.0), {}, TypeError, "integer"),
        ((query, 2, -1), {}, TypeError, "positional"),
        ((query, 2), {"axis": -1}, TypeError, "no argument 'axis'"),
        ((query, 2), {"keepdims": False}, TypeError, "no argument 'keepdims'"),
        ((query, 0), {}, invalid, "from 1 to 1024"),
        ((query, 1025), {}, invalid, "from 1 to 1024"),
        ((query, 2), {"metric": "ip"}, invalid, "metric must be 'dot', 'cosine' or 'l2'"),
        ((query, 2), {"nan": "omit"}, invalid, "search has no option nan"),
        ((query, 2), {"dtype": "f16"}, invalid, "f32 or f64, not f16"),
        ((query, 2), {"where": np.ones(3, bool)}, invalid, "does not broadcast"),
        ((values(2, 4), 2), {}, invalid, r"must have \(3\) or \(Q, 3\)"),
    ]:
        for each in table, gpureduce.resident(table):
            with pytest.raises(kind, match=message):
                gpureduce.search(each, *arguments, **keywords)
    with pytest.raises(invalid, match="must have two axes"):
        gpureduce.search(query, query, 1)


def test_the_samples_of_the_guide(gpureduce, served):
    source = "".join(
        re.findall(r"```python\n(.*?)```", (ROOT / "docs/search.md").read_text(), re.S)
    )
    promised = re.findall(r"print\(.*\)  # (.*)", source)
    assert promised and output_of(source, served).splitlines() == promised
    gpureduce.unpublish("items")
