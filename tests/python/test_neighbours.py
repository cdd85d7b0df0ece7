"""Searches of real all-MiniLM-L6-v2 embeddings against float64. With -s, it prints the figures."""

from pydoc_data.topics import topics

import numpy as np
import pytest

from harness import ROOT

pytestmark = pytest.mark.slow

QUERIES, K, U = 200, 100, 2.0**-24


@pytest.fixture(scope="module")
def texts(text_search, tmp_path_factory):
    """The passages of this manual, and of Python's reference. They go by length, to pad less."""
    reference = tmp_path_factory.mktemp("texts") / "python.txt"
    reference.write_text("\n\n".join(topics.values()))
    paths = ROOT / "docs", reference
    texts = {passage.text for path in paths for passage in text_search.passages_in(path)}
    return sorted(texts, key=lambda text: (len(text), text))


def reference(table, queries, metric):
    """All scores in float64, and how far f32 arithmetic may be from each."""
    x, y = table.astype("f8"), queries.astype("f8")
    share = (np.log2(x.shape[1]) + 64) * U
    if metric == "l2":
        scores = np.stack([np.square(x - query).sum(1) for query in y])
        return scores, share * scores
    scores, bounds = y @ x.T, share * (abs(y) @ abs(x).T)
    if metric == "dot":
        return scores, bounds

    # Each norm has half the error of its sum, and the quotient is rounded once.
    norms = np.outer(np.linalg.norm(y, axis=1), np.linalg.norm(x, axis=1))
    return scores / norms, (bounds + (share + U) * abs(scores)) / norms


class Verdict:
    """A rank is decided if its reference score is further from all others than their bounds."""

    def __init__(self, found, scores, bounds, metric):
        values, indices = found
        keys = scores if metric == "l2" else -scores
        order = np.argsort(keys, 1, kind="stable")
        low, high = (np.take_along_axis(keys + sign * bounds, order, 1) for sign in (-1, 1))
        highest_before = np.maximum.accumulate(high, 1)[:, :-1]
        lowest_after = np.minimum.accumulate(low[:, ::-1], 1)[:, ::-1][:, 1:]
        gaps = np.c_[np.ones(len(keys), bool), highest_before < lowest_after]  # before each rank
        self.decided = (gaps[:, :K] & gaps[:, 1 : K + 1]).mean()
        self.differing = (indices != order[:, :K]).sum()

        # Each rank must hold a row from between the gaps round it. If decided, it has only one.
        runs = gaps.cumsum(1)
        places = np.take_along_axis(np.argsort(order, 1), indices, 1)
        self.wrong = (np.take_along_axis(runs, places, 1) != runs[:, :K]).sum()
        assert all(len(set(row)) == K for row in indices)

        exact, bound = (np.take_along_axis(each, indices, 1) for each in (scores, bounds))
        self.worst_error = (abs(values - exact) / np.maximum(bound, 1e-300)).max()


def test_the_neighbours_are_those_of_float64(gpureduce, embed, texts):
    embeddings = np.random.default_rng(0).permutation(embed(texts))
    queries, table = embeddings[:QUERIES], embeddings[QUERIES:]
    assert table.shape[0] > 2000 and table.shape[1] == 384
    print(f"\n{len(table)} rows, {QUERIES} queries, k = {K}")

    for dtype in "f4", "f2":
        stored = table.astype(dtype)
        published = gpureduce.publish("minilm", stored, replace=True)
        for metric in "dot", "cosine", "l2":
            expected = *reference(stored, queries, metric), metric
            values, indices = gpureduce.search(published, queries, K, metric=metric)
            verdict = Verdict((values, indices), *expected)
            assert verdict.wrong == 0 and verdict.worst_error <= 1
            assert verdict.decided > 0.9

            # The check must notice neighbours that change places, and the table in the other type.
            assert (
                Verdict((values, indices[:, np.arange(K) ^ 1]), *expected).wrong
                > 0.9 * indices.size
            )
            recast = table.astype("f2") if dtype == "f4" else table
            other = Verdict(gpureduce.search(recast, queries, K, metric=metric), *expected)
            assert other.wrong > 0 and other.worst_error > 1
            print(
                f"{stored.dtype} {metric}: {verdict.decided:.2%} of ranks decided, "
                f"{verdict.differing} of {indices.size} differ, worst error "
                f"{verdict.worst_error:.3f} of its bound; in the other type, {other.wrong} wrong"
            )
    gpureduce.unpublish("minilm")
