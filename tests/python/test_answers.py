"""stats, topk, logprob and entropy."""

import numpy as np
import pytest

from python.support import assert_same, values


def test_stats(gpureduce):
    x = values(3, 500, dtype=np.float64)
    x[1, :4] = np.nan, np.inf, -np.inf, 0
    summaries = gpureduce.stats(x, 1, correction=1)
    assert (summaries.dtype, summaries.shape) == (gpureduce.SUMMARY, (3,))
    finite = np.where(np.isfinite(x), x, np.nan)
    expected = {
        "count": 500,
        "nans": [0, 1, 0],
        "infinities": [0, 2, 0],
        "zeros": [0, 1, 0],
        **{
            name: getattr(np, f"nan{name}")(finite, 1)
            for name in ("argmin", "argmax", "min", "max", "mean")
        },
        "std": np.nanstd(finite, 1, ddof=1),
        "norm": np.sqrt(np.nansum(finite**2, 1)),
    }
    assert tuple(expected) == gpureduce.SUMMARY.names
    for name, value in expected.items():
        np.testing.assert_allclose(summaries[name], value, 1e-10, err_msg=name)
    assert gpureduce.stats(x)["count"] == x.size

    resident = gpureduce.resident_zeros((3, 2), gpureduce.SUMMARY)[:, 1]
    assert_same(
        gpureduce.stats.submit(x, 1, out=resident, correction=1).result().numpy(), summaries
    )


def test_stats_in_pieces(gpureduce):
    x = values(1000)
    states = [
        gpureduce.stats(x[at : at + 256], dtype=gpureduce.SUMMARY_STATE, index_offset=at)
        for at in range(0, x.size, 256)
    ]
    assert_same(gpureduce.stats(np.stack(states), state_source=x.dtype), gpureduce.stats(x))


@pytest.mark.parametrize(
    ("axis", "keepdims", "shape"),
    [
        (-1, False, (4, 5, 2)),
        (0, False, (2, 5, 6)),
        ((1, 0), False, (2, 6)),
        ((0, 2), True, (1, 5, 2)),
        (None, False, (2,)),
    ],
)
def test_the_shapes_of_topk(gpureduce, axis, keepdims, shape):
    x = values(4, 5, 6)
    largest, where = gpureduce.topk(x, 2, axis, keepdims=keepdims)
    assert largest.shape == where.shape == shape and where.dtype == np.int64
    first = np.take(largest, 0, shape.index(2))
    assert_same(first.ravel(), x.max(axis).ravel())


def test_topk(gpureduce):
    x = values(3, 300)
    order = np.argsort(-x, 1)[:, :7]
    for scores, whole in (
        ("values", x),
        ("probabilities", gpureduce.softmax(x)),
        ("log-probabilities", gpureduce.log_softmax(x)),
    ):
        largest, where = gpureduce.topk(x, 7, scores=scores)
        assert_same(where, order)
        np.testing.assert_allclose(largest, np.take_along_axis(whole, order, 1), 1e-6)
    assert_same(gpureduce.topk(np.int8([1, 3, 2]), 2, indices=False), np.int8([3, 2]))
    assert_same(gpureduce.topk([5, 5], 1, scores="probabilities", tie="last")[0], [0.5])
    assert_same(gpureduce.topk(x, 1, (), indices=False), x)


def test_logprob_and_entropy(gpureduce):
    x = values(3, 300, dtype=np.float64)
    logs = gpureduce.log_softmax(x, temperature=2)
    got = gpureduce.logprob(x, [7, 299, 300], temperature=2)
    np.testing.assert_allclose(got, [logs[0, 7], logs[1, 299], np.nan], 1e-12)
    assert_same(gpureduce.logprob(x.T, np.int32([7, 299, 300]), 0, temperature=2), got)
    entropies = gpureduce.entropy(x, temperature=2)
    np.testing.assert_allclose(entropies, -(np.exp(logs) * logs).sum(1), 1e-12)
    assert gpureduce.entropy(x, keepdims=True).shape == (3, 1)
    np.testing.assert_allclose(gpureduce.entropy(np.zeros((2, 4), int), None), np.log(8), 1e-12)
