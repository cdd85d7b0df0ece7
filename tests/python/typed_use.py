"""For mypy --strict, not for running: what a type checker accepts, and what it must refuse."""

from typing import assert_type

import gpureduce
import numpy as np


async def accepted(x: np.typing.NDArray[np.float32]) -> None:
    gpureduce.sum(x, axis=(0, 1), keepdims=True, nan="omit").reshape(-1)
    gpureduce.norm([3, 4], p=1, accumulate=np.float64)
    _values, _indices = gpureduce.max(x, 1, indices=True, tie="last")
    tensor = gpureduce.resident(x)[1:, ..., None].T
    assert_type(tensor, gpureduce.Tensor)
    future = gpureduce.softmax_backward.submit(tensor, x, out=gpureduce.empty(3), deadline=1)
    assert_type(future.report, gpureduce.Report | None)
    (await future).sum()
    gpureduce.var(x, 0, where=x > 0, weights=tensor, labels=[0, 1], groups=2)
    gpureduce.softmax(x, offsets=[0, 2], temperature=[0.5, 2], where=None)
    _smallest, _places = gpureduce.topk(x, 2, largest=False, temperature=0.5)
    gpureduce.quantile(x, [0.1, 0.9], 0, method="lower", nan="omit").sum()
    _counts, _edges = gpureduce.histogram(x, 20, (0, 1), where=x > 0, outliers=True)
    gpureduce.cosine(x, tensor, 0, where=x > 0, keepdims=True).sum()
    gpureduce.vecdot(gpureduce.vecdot(x, x, dtype=gpureduce.STATE), state_source=x.dtype)
    _scores, _rows = gpureduce.search(tensor, x, 10, metric="l2", where=None, index_offset=5)
    _scores, _rows = await gpureduce.search.submit(tensor, [1.0, 2.0], k=1, deadline=1)


def refused(x: np.typing.NDArray[np.float32]) -> None:
    gpureduce.sum(x, p=3)  # type: ignore[call-arg]
    gpureduce.sum(x, nan="skip")  # type: ignore[arg-type]
    gpureduce.softmax.submit(x, keepdims=True)  # type: ignore[call-arg]
    gpureduce.softmax_backward(x)  # type: ignore[call-arg]
    gpureduce.softmax_backward(x, x, where=x > 0)  # type: ignore[call-arg]
    gpureduce.max(x, weights=x)  # type: ignore[call-arg]
    gpureduce.topk(x, 1, labels=[0])  # type: ignore[call-arg]
    gpureduce.median(x, method="hazen")  # type: ignore[arg-type]
    gpureduce.histogram(x, nan="omit")  # type: ignore[call-arg]
    gpureduce.vecdot(x, x, axis=(0, 1))  # type: ignore[arg-type]
    gpureduce.cosine(x, x, labels=[0])  # type: ignore[call-arg]
    gpureduce.search(x, x)  # type: ignore[call-arg]
    gpureduce.search(x, x, 1, metric="ip")  # type: ignore[arg-type]
    gpureduce.search(x, x, 1, nan="omit")  # type: ignore[call-arg]
    gpureduce.var(x).no_such_method()  # type: ignore[union-attr]
