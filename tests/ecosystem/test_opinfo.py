"""PyTorch's OpInfo samples, read from the installed package. -s prints the counts."""

import collections
import warnings

import gpureduce.torch as ours
import pytest
import torch
from torch.testing._internal.common_methods_invocations import op_db

OURS = {name: getattr(ours, name) for name in ours.__all__ if hasattr(torch, name)}
OURS |= {f"linalg.{name}": getattr(ours.linalg, name) for name in ours.linalg.__all__}

# (name, variant): why it is left out
EXCLUSIONS = {
    ("max", "binary"): "It compares two tensors, and reduces nothing.",
    ("min", "binary"): "It compares two tensors, and reduces nothing.",
    ("norm", "nuc"): "It is a norm of a matrix, which needs its singular values.",
}
INFOS = [
    op for op in op_db if op.name in OURS and (op.name, op.variant_test_name) not in EXCLUSIONS
]
COMMON = {torch.float32, torch.bfloat16, torch.int64}
WITH_INDICES = "max", "min", "topk", "median", "nanmedian"


def name_of(op):
    return f"{op.name}.{op.variant_test_name}".rstrip(".")


def test_each_function_has_samples():
    assert {op.name for op in INFOS} == OURS.keys()


def in_f64(given):
    is_float = isinstance(given, torch.Tensor) and given.is_floating_point()
    return given.double() if is_float else given


def assert_as_good(got, expected, exact):
    """Within PyTorch's usual tolerance of its result, or else of what it gives in f64."""
    try:
        torch.testing.assert_close(got, expected, equal_nan=True)
    except AssertionError:
        assert got.dtype == expected.dtype and got.is_floating_point()
        torch.testing.assert_close(got, exact().to(got.dtype), equal_nan=True)


def check(op, sample):
    def call(function, convert=lambda given: given):
        with warnings.catch_warnings(action="ignore"):
            result = function(*map(convert, [sample.input, *sample.args]), **sample.kwargs)
        return result if isinstance(result, tuple) else (result,)

    got, expected = call(OURS[op.name]), call(op.op)
    assert type(got) is type(expected) and len(got) == len(expected)
    if op.name in WITH_INDICES and len(got) == 2:
        check_indices(op, sample, got, expected)
    else:
        for n, pair in enumerate(zip(got, expected, strict=True)):
            assert_as_good(*pair, lambda n=n: call(op.op, in_f64)[n])


def check_indices(op, sample, got, expected):
    """PyTorch does not say which of equal values it picks, nor their order if they are unsorted."""
    assert (got[1].dtype, got[1].shape) == (expected[1].dtype, expected[1].shape)
    arguments = sample.args[op.name == "topk" :]
    dim = arguments[0] if arguments else sample.kwargs.get("dim", -1)
    if op.name in ("max", "min"):  # for which it does: the first
        assert torch.equal(got[1], expected[1])
    x, values, indices, wanted = sample.input, *got, expected[0]
    if values.dim() < x.dim():
        values, indices, wanted = (each.unsqueeze(dim) for each in (values, indices, wanted))
    exactly = {"rtol": 0, "atol": 0, "equal_nan": True}
    torch.testing.assert_close(x.gather(dim, indices), values, **exactly)
    if op.name == "topk" and sample.args[3:] == (False,):
        values, wanted = values.sort(dim)[0], wanted.sort(dim)[0]
    torch.testing.assert_close(values, wanted, **exactly)


@pytest.fixture(scope="module")
def counts():
    counts = collections.Counter()
    yield counts
    print("", *(f"{count:6} {what}" for what, count in counts.most_common()), sep="\n")


@pytest.mark.parametrize("types", ["common", pytest.param("others", marks=pytest.mark.slow)])
@pytest.mark.parametrize("op", INFOS, ids=name_of)
def test_samples(op, types, handovers, counts):
    """In every type that PyTorch has the operator for, contiguous and not."""
    supported = op.supported_dtypes("cpu")
    torch.manual_seed(0)
    on_the_kernels = 0
    for dtype in sorted(supported & COMMON if types == "common" else supported - COMMON, key=str):
        for sample in op.sample_inputs("cpu", dtype):
            for each in sample, sample.noncontiguous():
                handovers.clear()
                check(op, each)
                counts[f"handed to PyTorch: {handovers[0]}" if handovers else "on the kernels"] += 1
                on_the_kernels += not handovers
    assert on_the_kernels


@pytest.mark.parametrize("op", [op for op in INFOS if op.error_inputs_func], ids=name_of)
def test_mistakes(op, counts):
    for error in op.error_inputs("cpu"):
        sample = error.sample_input
        with pytest.raises(error.error_type, match=error.error_regex or None):
            OURS[op.name](sample.input, *sample.args, **sample.kwargs)
        counts["mistakes with PyTorch's exception"] += 1


@pytest.mark.parametrize("op", [op for op in INFOS if "softmax" in op.name], ids=name_of)
def test_gradients(op, counts):
    torch.manual_seed(0)
    for sample in op.sample_inputs("cpu", torch.float64, requires_grad=True):
        assert torch.autograd.gradcheck(
            lambda x, sample=sample: OURS[op.name](x, *sample.args, **sample.kwargs), sample.input
        )
        counts["gradients checked"] += 1
