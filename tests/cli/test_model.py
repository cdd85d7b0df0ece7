"""
Real weights and logits of distilbert/distilgpt2 against float64 NumPy, within the stated bounds.
With -s, each test prints its worst errors as a share of their bounds. A slice of both also goes
through NVRTC's PTX, which must give the bits of the CPU.
"""

import importlib.util

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from cli.support import DTYPES, Cli, narrow, widen
from harness import Daemon, require

pytestmark = pytest.mark.slow

MODEL = "distilbert/distilgpt2"
PROMPT = (
    "A sum of many numbers depends on the order in which they are added. The committee met on "
    "Tuesday in New York City, and the President of the United States said that it would"
)
U, SMALLEST_NORMAL = 2.0**-24, 2.0**-126

# name: (fraction bits, least exponent)
FORMATS = {"f32": (23, -126), "f16": (10, -14), "bf16": (7, -126)}


@pytest.fixture(scope="module")
def checkpoint():
    for module in ("huggingface_hub", "safetensors", "torch", "transformers"):
        require(importlib.util.find_spec(module), f"{module} is not installed")
    from huggingface_hub import hf_hub_download

    return hf_hub_download(MODEL, "model.safetensors")


@pytest.fixture(scope="module")
def logits_and_gradient(checkpoint):
    """The model's logits, and a loss's gradient with respect to their probabilities."""
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    tokens = AutoTokenizer.from_pretrained(MODEL)(PROMPT, return_tensors="pt").input_ids
    with torch.no_grad():
        logits = AutoModelForCausalLM.from_pretrained(MODEL)(tokens).logits[0, :-1]
    following = torch.nn.functional.one_hot(tokens[0, 1:], logits.shape[1])
    assert (logits.argmax(1) == tokens[0, 1:]).sum() >= 5, "the model predicts nothing"
    return logits.numpy(), (2 * (logits.softmax(1) - following)).numpy()


def references(x, axis):
    """Yields an operator, its exact result and its bound. `x` is float64."""
    n = x.size if axis is None else x.shape[axis]
    sum_bound = (np.log2(n) + 10) * U * abs(x).sum(axis)
    yield "sum", x.sum(axis), sum_bound
    yield "mean", x.mean(axis), sum_bound / n
    variance = x.var(axis)
    yield "var", variance, 1e-5 * variance

    shifted = x - x.max(axis, keepdims=True)
    terms, winners = np.exp(shifted), shifted == 0
    softmax = terms / terms.sum(axis, keepdims=True)
    flushed = np.where(softmax < SMALLEST_NORMAL, softmax, 0)
    yield "softmax", softmax, (np.log2(n) + 16 + 2 * abs(shifted)) * U * softmax + flushed

    # Even float64 needs log1p for a winner that is far ahead.
    others = np.where(winners, 0, terms).sum(axis, keepdims=True)
    logs = shifted - np.log1p(others + (winners.sum(axis, keepdims=True) - 1))
    yield "log-softmax", logs, 1e-5 * abs(logs) + n * SMALLEST_NORMAL


def backward_reference(y, dy, axis):
    """The sum's bound carried through y * (dy - sum), and a rounding for each further step."""
    n = y.size if axis is None else y.shape[axis]
    exact = y * (dy - (dy * y).sum(axis, keepdims=True))
    sum_bound = (np.log2(n) + 11) * U * abs(dy * y).sum(axis, keepdims=True)
    return exact, y * sum_bound + 2 * U * abs(exact)


class Judge:
    """Runs the operators on tensors of one type, and remembers the worst error of each."""

    def __init__(self, cli, dtype):
        self.cli, self.dtype, self.worst = cli, dtype, {}

    def compare(self, op, files, axis, exact, bound):
        # An f32 result shows the arithmetic's own error, which a narrow type's rounding hides.
        for out in dict.fromkeys((self.dtype, "f32")):
            got = self.cli.array(op, *files, "--axis", axis, "--out-dtype", out)
            assert (got.shape, got.dtype) == (exact.shape, DTYPES[out])
            got = widen(got)
            fraction_bits, least = FORMATS[out]
            exponent = np.frexp(np.maximum(abs(exact) + bound, 2.0**least))[1] - 1
            rounding = np.ldexp(0.5, exponent - fraction_bits)
            overflows = np.isinf(got) & (got == widen(narrow(exact, out)))
            share = np.where(overflows, 0, abs(got - exact) / (bound + rounding)).max()
            assert share <= 1, f"{op} of {files[0]} over {axis} as {out}: {share} of its bound"
            self.worst[op, out] = max(share, self.worst.get((op, out), 0))

    def examine(self, file, stored, gradient, axes):
        x = widen(stored)
        dy = narrow(gradient, self.dtype)
        for axis in axes:
            name = "all" if axis is None else axis
            for op in ("min", "max", "argmin", "argmax"):
                got = self.cli.array(op, file, "--axis", name)
                assert_array_equal(widen(got), getattr(x, op)(axis), f"{op} of {file}")
            for op, exact, bound in references(x, axis):
                self.compare(op, [file], name, exact, bound)
            y = self.cli.array("softmax", file, "--axis", name)
            exact, bound = backward_reference(widen(y), widen(dy), axis)
            self.compare("softmax-backward", [y, dy], name, exact, bound)

    def report(self, what):
        for out in dict.fromkeys(out for _, out in self.worst):
            shares = (f"{op} {share:.3f}" for (op, to), share in self.worst.items() if to == out)
            print(f"\n{what}, {self.dtype} to {out}:", ", ".join(shares), end="")


def stored_as(cli, values, dtype):
    stored = narrow(values, dtype)
    np.save(cli.folder / "x.npy", stored)
    return "x.npy", stored


@pytest.mark.filterwarnings("ignore:overflow encountered in cast")
@pytest.mark.parametrize("dtype", FORMATS)
def test_weights(cli, checkpoint, dtype):
    from safetensors import safe_open

    judge = Judge(cli, dtype)
    with safe_open(checkpoint, "numpy") as tensors:
        # Every kind of tensor: the embeddings, the first block and the last normalisation.
        names = [name for name in list(tensors.keys()) if ".h." not in name or ".h.0." in name]
        assert len(names) >= 16
        for name in names:
            weights = tensors.get_tensor(name)
            file, stored = f"{checkpoint}:{name}", weights
            if dtype != "f32":
                file, stored = stored_as(cli, weights, dtype)
            axes = [None] if weights.ndim == 1 else [-2, -1, None]
            judge.examine(file, stored, np.flip(weights).copy(), axes)
    judge.report("weights")


@pytest.mark.filterwarnings("ignore:overflow encountered in cast")
@pytest.mark.parametrize("dtype", FORMATS)
def test_logits(cli, logits_and_gradient, dtype):
    logits, gradient = logits_and_gradient
    judge = Judge(cli, dtype)
    judge.examine(*stored_as(cli, logits, dtype), gradient, [0, 1, None])
    judge.report("logits")


@pytest.fixture(scope="module")
def emulated():
    with Daemon(simulator="ptx", gpu_self_check="yes") as daemon:
        yield daemon


def bits_of(cli, op, *arguments):
    """All that a command gives. For stats that is text, with every digit of each number."""
    if op == "stats":
        return cli.json(op, *arguments)["tensors"]
    outputs = {"-o": "out.npy"} | ({"--indices-output": "indices.npy"} if op == "topk" else {})
    cli(op, *arguments, *(word for option in outputs.items() for word in option))
    return [(cli.folder / name).read_bytes() for name in outputs.values()]


@pytest.mark.parametrize("dtype", FORMATS)
def test_nvrtcs_ptx_gives_the_cpus_bits(cli, emulated, checkpoint, logits_and_gradient, dtype):
    from safetensors import safe_open

    with safe_open(checkpoint, "numpy") as tensors:
        weights = tensors.get_tensor("transformer.h.0.mlp.c_fc.weight")[:256]
    gpu, jobs = Cli(emulated, cli.folder), 0
    before = emulated.status()["counters"]
    for values, axes in (weights, (0, 1)), (logits_and_gradient[0][-8:], (1,)):
        x = narrow(values, dtype)
        commands = [("stats", x)]
        for axis in axes:
            runners_up = np.argsort(values, axis).take(-2, axis)
            commands += [(op, x, "--axis", axis) for op in ("sum", "var", "argmax", "softmax")]
            commands.append(("topk", x, "--axis", axis, "-k", 40, "--scores", "probabilities"))
            commands.append(("logprob", x, runners_up, "--axis", axis))
        for command in commands:
            assert bits_of(gpu, *command) == bits_of(cli, *command), (command[0], x.shape)
        jobs += len(commands)
    after = emulated.status()["counters"]
    assert after["gpu_jobs"] >= before["gpu_jobs"] + jobs and after["cpu_jobs"] == 0
