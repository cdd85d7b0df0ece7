"""The manual's recipe for perplexity, on distilgpt2, against PyTorch. With -s, it prints both."""

import importlib.util
import re

import numpy as np
import pytest

from ecosystem.manual import RECIPES
from harness import require

pytestmark = pytest.mark.slow


def test_the_recipe_of_the_manual(gpureduce):
    for module in ("torch", "transformers"):
        require(importlib.util.find_spec(module), f"{module} is not installed")
    import torch

    section, names = RECIPES["Perplexity of a padded batch"], {}
    exec("".join(re.findall(r"```py(?:thon)?\n(.*?)```", section, re.S)), names)
    model, batch, logits = names["model"], names["batch"], names["logits"]
    tokens, mask = batch.input_ids, batch.attention_mask

    def perplexity():
        return names["perplexity"](logits, tokens, mask)

    labels = tokens.masked_fill(mask == 0, -100)
    with torch.no_grad():
        in_f32 = model(**batch, labels=labels).loss.exp().item()
    loss = torch.nn.functional.cross_entropy(logits[:, :-1].double().mT, labels[:, 1:])
    ours, in_f64 = perplexity(), loss.exp().item()
    print(f"gpureduce: {ours:.8g}, PyTorch: {in_f32:.8g}, PyTorch in f64: {in_f64:.8g}")
    assert ours == pytest.approx(in_f64, rel=2e-6)
    assert ours == pytest.approx(in_f32, rel=1e-4)
    assert re.findall(r"  # (.*)", section)[-1] == f"{ours:.1f}"

    row = mask.sum(1).argmin()
    length = mask[row].sum()
    assert 2 < length < mask.shape[1] - 2, "the batch has no padding"
    logits[row, length - 1 :] = torch.nan  # the last real token predicts only padding
    assert perplexity() == ours
    logits[row, 1, 1234] = torch.nan
    assert np.isnan(perplexity())
