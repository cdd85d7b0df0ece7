"""topk, logprob and entropy of real GPT-2 logits against PyTorch. With -s, it prints the errors."""

import importlib.util

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from harness import Daemon, require

pytestmark = pytest.mark.slow

MODEL = "openai-community/gpt2"
PROMPT = (
    "We hold these truths to be self-evident, that all men are created equal. The committee met "
    "on Tuesday in New York City, and the President of the United States said that it would"
)


@pytest.fixture(scope="module")
def prediction():
    """The logits, and the tokens that did follow."""
    for module in ("torch", "transformers"):
        require(importlib.util.find_spec(module), f"{module} is not installed")
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    tokens = AutoTokenizer.from_pretrained(MODEL)(PROMPT, return_tensors="pt").input_ids
    with torch.no_grad():
        logits = AutoModelForCausalLM.from_pretrained(MODEL)(tokens).logits[0, :-1]
    assert (logits.argmax(1) == tokens[0, 1:]).sum() >= 10, "the model predicts nothing"
    return logits, tokens[0, 1:]


@pytest.fixture(scope="module", params=[None, "cuda"], ids=["cpu", "simulated-gpu"])
def daemon(request):
    with Daemon(simulator=request.param) as running:
        yield running


def assert_close(name, got, exact):
    print(f"{name}: relative error {np.abs(got / exact.numpy() - 1).max():.2g}")
    assert_allclose(got, exact, rtol=1e-5)


@pytest.mark.parametrize("k", [1, 50, 1024])
def test_topk(gpureduce, prediction, k):
    logits, _ = prediction
    values, indices = gpureduce.topk(logits, k)
    assert_array_equal(values, logits.topk(k).values)
    # Logits do tie, and PyTorch's topk promises no order then.
    assert_array_equal(indices, logits.argsort(descending=True, stable=True)[:, :k])


@pytest.mark.parametrize("temperature", [1, 0.75])
def test_scores(gpureduce, prediction, temperature):
    logits, following = prediction
    exact = (logits.double() / temperature).log_softmax(1)
    best = exact.topk(50).values
    options = {"temperature": temperature}

    for scores, wanted in {"probabilities": best.exp(), "log-probabilities": best}.items():
        assert_close(scores, gpureduce.topk(logits, 50, scores=scores, **options)[0], wanted)
    picked = exact.gather(1, following[:, None])[:, 0]
    assert_close("logprob", gpureduce.logprob(logits, following, **options), picked)
    assert_close("entropy", gpureduce.entropy(logits, **options), -(exact.exp() * exact).sum(1))
