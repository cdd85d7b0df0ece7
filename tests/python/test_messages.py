"""Messages that tell a caller what to write instead."""

import contextlib
import re
import warnings

import numpy as np
import pytest

X = np.ones((2, 3), np.float32)


@pytest.mark.parametrize(
    "name, keyword, advice",
    [
        ("sum", "dim", "; write axis=, or use gpureduce.torch.sum"),
        ("softmax", "dim", "; write axis=, or use gpureduce.torch.softmax"),
        ("max", "keepdim", "; write keepdims=, or use gpureduce.torch.max"),
        ("histogram", "dim", "; write axis="),
        ("std", "ddof", "; write correction=, or use gpureduce.numpy.std"),
        ("stats", "ddof", "; write correction="),
        ("min", "initial", "; use gpureduce.numpy.min"),
        ("mean", "initial", ""),
        ("mean", "weight", "; write weights="),
        ("softmax", "keepdim", ""),
        ("sum", "ddof", ""),
        ("sum", "op", ""),
    ],
)
def test_another_librarys_keyword(gpureduce, name, keyword, advice):
    operator = getattr(gpureduce, name)
    for call in operator, operator.submit, operator.explain, operator.with_report:
        with pytest.raises(TypeError) as raised:
            call(X, **{keyword: 1})
        assert str(raised.value) == f"gpureduce.{name}() has no argument {keyword!r}{advice}"


def test_another_librarys_function(gpureduce):
    with pytest.raises(AttributeError, match=r"it is gpureduce\.numpy\.nanmean"):
        gpureduce.nanmean  # noqa: B018
    assert gpureduce.numpy.nanmean([1, np.nan]) == 1
    assert not hasattr(gpureduce, "nothing")


def test_no_message_names_anything_private(gpureduce):
    """Each public function and method gets too few arguments, too many, and the wrong ones."""
    tensor = gpureduce.resident(X)
    functions = [getattr(gpureduce, name) for name in gpureduce.__all__ if name.islower()]
    functions.remove(gpureduce.connect), functions.remove(gpureduce.disconnect)
    functions += [getattr(tensor, name) for name in dir(tensor) if not name.startswith("_")]
    functions += [getattr(gpureduce.numpy, name) for name in gpureduce.numpy.__all__]
    mistakes = [((), {}), ((X,) * 9, {}), ((X,), {"x": X}), ((X, 0), {"axis": 0}), ((object,), {})]
    mistakes += [((X,), {"self": X})]
    mistakes += [((X, object()), {}), ((X,), {"y": X, "dy": X, "q": X, "others": 1})]
    mistakes += [((X,), {name: object()}) for name in ("out", "dtype", "where", "alpha", "nan")]
    messages = set()
    for function in filter(callable, functions):
        for arguments, keywords in mistakes:
            try:
                with contextlib.suppress(Warning), warnings.catch_warnings(action="error"):
                    function(*arguments, **keywords)
            except Exception as error:
                messages.add(str(error))
    assert len(messages) > 200
    assert [text for text in messages if re.search(r"\b_[a-zA-Z]|<locals>", text)] == []


def test_reading_a_large_resident_tensor_by_accident(gpureduce):
    table = gpureduce.publish("large", np.ones((4096, 512), np.float32))
    query = np.ones(512, np.float32)
    for accident in lambda: table @ query, lambda: np.mean(table), lambda: query * table:
        with pytest.warns(gpureduce.CopyWarning, match=r"8 MiB.*gpureduce\.search") as caught:
            accident()
        assert len(caught) == 1

    with warnings.catch_warnings(action="error"):
        assert table[:10] @ query @ query[:10] == 5120
        assert table.numpy().shape == gpureduce.resident(table).shape
        gpureduce.resident_zeros(table.shape, table.dtype)[...] = table
    gpureduce.unpublish("large")
