"""What is particular to gpureduce.torch. test_opinfo.py compares its results with PyTorch's."""

import pickle
import tracemalloc

import gpureduce
import gpureduce.torch as ours
import numpy as np
import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx

from python.support import assert_same, values

FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
TINY = [torch.float8_e4m3fn, torch.float8_e5m2, torch.float8_e4m3fnuz, torch.float8_e8m0fnu]
UNSIGNED = [torch.uint16, torch.uint32, torch.uint64]


def logits(*shape, dtype=torch.float32):
    return torch.from_numpy(values(*shape)).to(dtype)


@pytest.mark.parametrize("dtype", FLOATS)
def test_tensors_come_back_with_the_bits_of_the_operators(dtype, on_the_kernels):
    x = logits(5, 300, dtype=dtype).T
    for got, expected in [
        (ours.sum(x, 0), gpureduce.sum(x, 0)),
        (ours.std(x, dim=(0, 1), keepdim=True), gpureduce.std(x, correction=1, keepdims=True)),
        (ours.mean(x), gpureduce.mean(x)),
        (ours.softmax(x, 0), gpureduce.softmax(x, 0)),
        (ours.entropy(x, dim=0, keepdim=True), gpureduce.entropy(x, 0, keepdims=True)),
    ]:
        assert type(got) is torch.Tensor and got.dtype == dtype
        assert_same(got.double().numpy(), np.asarray(expected, float))


@pytest.mark.parametrize("dtype", TINY + UNSIGNED)
def test_types_that_pytorch_cannot_reduce(dtype, on_the_kernels):
    x = torch.tensor([2, 8, 1, 4]).to(dtype)
    assert (ours.sum(x), ours.argmin(x), ours.count_nonzero(x)) == (15, 2, 4)
    for result in ours.max(x, 0), ours.topk(x, 1):
        assert (result.values.dtype, result.values.item(), result.indices.item()) == (dtype, 8, 1)
    assert [each.item() for each in ours.median(x, 0)] == [2, 0]
    if dtype in TINY:
        assert ours.mean(x) == 3.75 and ours.softmax(x, 0).dtype == torch.float32


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
def test_nothing_is_copied(dtype, on_the_kernels):
    """NumPy tells tracemalloc of its memory, and PyTorch tells its profiler."""
    x = logits(1000, 1000, dtype=dtype).T
    with torch.profiler.profile(profile_memory=True) as profile:
        tracemalloc.start()
        try:
            ours.sum(x, 0, dtype=torch.float64)
            assert tracemalloc.get_traced_memory()[1] < x.nbytes / 10
            y = ours.softmax(x, 1)
            assert x.nbytes <= tracemalloc.get_traced_memory()[1] < 1.2 * x.nbytes
            ours.log_softmax(x, 1, out=y)
            assert tracemalloc.get_traced_memory()[1] < 1.2 * x.nbytes
        finally:
            tracemalloc.stop()
    assert sum(max(event.cpu_memory_usage, 0) for event in profile.events()) < x.nbytes / 10
    assert torch.equal(y, ours.log_softmax(x, 1))


def test_named_results_and_out(on_the_kernels):
    x = torch.tensor([[1.0, 5, 2], [7, 0, 3]])
    assert type(ours.max(x, axis=1, keepdims=True)) is torch.return_types.max
    assert ours.aminmax(x).max == 7 and ours.topk(x, 1).indices.tolist() == [[1], [0]]
    out = torch.empty(0), torch.empty(0, dtype=torch.int64)
    assert ours.min(x, 0, out=out).indices is out[1] and out[0].tolist() == [1, 0, 2]

    found = ours.search(x, torch.ones(3), k=1)
    assert (found.values.item(), found.indices.item()) == (10, 1)
    summary = pickle.loads(pickle.dumps(ours.stats(x, dim=1)))
    assert summary.zeros.tolist() == [0, 1] and summary.max.dtype == torch.float64
    assert ours.compare(x, x + 1).max_abs == 1
    assert ours.absmax(-x, dtype=torch.bfloat16).dtype == torch.bfloat16


def test_autograd_notices_that_out_was_written():
    x = logits(4).requires_grad_()
    for write in lambda y: ours.softmax(y, 0, out=y), lambda y: ours.absmax(-y, (), out=y):
        y = logits(4)
        product = x * y
        write(y)
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            product.sum().backward()


@pytest.mark.parametrize("name", ["softmax", "log_softmax"])
@pytest.mark.parametrize("dtype, asked", [*[(each, None) for each in FLOATS], FLOATS[1:3]])
def test_gradients_are_those_of_the_backward_operators(name, dtype, asked, on_the_kernels):
    x = logits(3, 50, 2, dtype=dtype).requires_grad_()
    y = getattr(ours, name)(x, 1, asked)
    dy = logits(50, 1, dtype=y.dtype).expand_as(y)
    y.backward(dy)
    expected = getattr(ours, f"{name}_backward")(y.detach(), dy, 1)
    assert torch.equal(x.grad, expected.to(dtype))
    exact = x.detach().double().requires_grad_()
    getattr(torch, name)(exact, 1).backward(dy.double())
    assert (x.grad - exact.grad).norm() < 10 * torch.finfo(dtype).eps * exact.grad.norm()


def test_a_model_learns():
    torch.manual_seed(0)
    layer, x = torch.nn.Linear(4, 3), torch.randn(64, 4)
    optimizer = torch.optim.SGD(layer.parameters(), 1)
    for _ in range(50):
        loss = torch.nn.functional.nll_loss(ours.log_softmax(layer(x), -1), x[:, :3].argmax(1))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    assert loss < 0.3


def test_tracers_and_transforms_get_pytorchs_own_functions():
    def picked(x, module=ours):
        return module.softmax(x, 0)[module.argmax(x, 0, True)] * module.sum(x)

    x = logits(5)
    expected = picked(x * 2, torch)
    assert torch.equal(make_fx(lambda x: picked(x))(x)(x * 2), expected)
    assert torch.equal(torch.vmap(ours.sum)(x[:, None]), x)
    assert torch.equal(torch.func.jacrev(picked)(x), torch.func.jacrev(picked)(x, torch))
    with pytest.raises(gpureduce.UnsupportedError, match="cannot be traced"):
        make_fx(lambda x: ours.entropy(x))(x)


def test_compiled_code_calls_the_kernels(on_the_kernels):
    def both(x):
        return ours.sum(x * 2, 0) + ours.entropy(x, 0) + ours.softmax(x, 0)[0]

    compiled = torch.compile(both, backend="eager")
    for x in logits(3000, 2), logits(3000, 2) * 3:
        assert torch.equal(compiled(x), both(x))


def test_arguments_in_other_spellings(on_the_kernels):
    x = logits(2, 3)
    assert ours.any(x, dim=np.int64(1)).tolist() == [True, True]
    assert ours.sum(x, dtype=float).dtype == torch.float64
    with torch.no_grad():
        assert torch.equal(ours.amax(x, 0, out=torch.zeros(3, requires_grad=True)), x.amax(0))
    with pytest.raises(TypeError, match=r"torch.search\(\) has no argument 'dim'$"):
        ours.search(x, x, k=1, dim=1)
    with pytest.raises(TypeError, match="'axis'; write dim="):
        ours.absmax(x, dim=1, axis=0)


def test_anything_else_that_needs_a_gradient_says_so():
    x = logits(2, 3).requires_grad_()
    calls = {
        "sum": lambda: ours.sum(x),
        "max": lambda: ours.max(x, 1).values,
        "entropy": lambda: ours.entropy(x),
        "kl": lambda: ours.kl(x.detach(), y=x),
        "linalg.vecdot": lambda: ours.linalg.vecdot(x.detach(), x),
        "softmax": lambda: ours.softmax(x, 0, out=torch.empty(2, 3)),
    }
    for name, call in calls.items():
        with pytest.raises(gpureduce.UnsupportedError, match=f"torch.{name} has no gradient"):
            call()
        with torch.no_grad():
            assert not call().requires_grad
    assert ours.argmax(x) == x.argmax() and ours.any(x)

    (first,) = torch.autograd.grad(ours.softmax(x, 1)[0, 0], x, create_graph=True)
    with pytest.raises(gpureduce.UnsupportedError, match="no second derivative"):
        first.square().sum().backward()
    with forward_ad.dual_level(), pytest.raises(gpureduce.UnsupportedError, match="no gradient"):
        ours.sum(forward_ad.make_dual(x.detach(), x.detach()))


def test_a_tensor_on_a_gpu():
    """A fake one, which has a device but no memory."""
    with FakeTensorMode():
        x = torch.empty(3, device="cuda")
    for call in ours.sum, ours.entropy, lambda x: ours.softmax(x, 0):
        with pytest.raises(gpureduce.UnsupportedError, match=r"cuda:0.*exportable=True.*x.cpu"):
            call(x)


def test_the_rest_is_pytorchs(handovers):
    x = torch.tensor([1.0, 4])
    assert ours.nn is torch.nn and ours.linalg.svd is torch.linalg.svd
    assert ours.max(x, x.flip(0)).tolist() == [4, 4]
    assert ours.sum(x.to_sparse()) == 5 and ours.sum(x * 1j) == 5j
    assert ours.topk(torch.arange(2000), 1025).values[-1] == 975
    assert ours.sum(x.to("meta")).is_meta
    assert len(handovers) == 5
    assert ours.sum((x * 1j).conj().imag) == -5


def test_a_published_table(connected, on_the_kernels):
    x = logits(50, 4, dtype=torch.bfloat16)
    table = gpureduce.publish("table", x)
    assert ours.search(table, x[7], 1, metric="l2").indices == 7
    assert torch.equal(ours.mean(table, 0), ours.mean(x, 0))
