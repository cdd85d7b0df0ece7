"""`gpureduce diff` and `kl` on distilbert/distilgpt2 and its copies, against float64 NumPy."""

import importlib.util
import json
import shutil
import struct

import numpy as np
import pytest

from cli.support import BF16, assert_comparison, strict_json, widen
from harness import require

pytestmark = pytest.mark.slow

MODEL = "distilbert/distilgpt2"
PROMPT = "People who convert a model ask what has changed, and by how much. The answer is"


@pytest.fixture(scope="module")
def checkpoint():
    for module in ("huggingface_hub", "safetensors", "torch", "transformers"):
        require(importlib.util.find_spec(module), f"{module} is not installed")
    from huggingface_hub import hf_hub_download

    return hf_hub_download(MODEL, "model.safetensors")


@pytest.fixture
def weights(checkpoint):
    from safetensors.torch import load_file

    return load_file(checkpoint)


@pytest.fixture
def copy(cli):
    """A path for a large file, which does not outlive the test."""
    yield (path := cli.folder / "copy")
    path.unlink(missing_ok=True)


def differences(cli, *arguments):
    done = cli("diff", *arguments, "--json", check=False)
    assert done.returncode == 1, done.stderr
    return strict_json(done.stdout)


def test_its_torch_save_copy_is_the_same(cli, checkpoint, weights, copy):
    import torch

    torch.save(weights, copy)
    result = cli.json("diff", copy, checkpoint)
    assert result["same"] and {line["name"] for line in result["tensors"]} == set(weights)
    assert sum(line["count"] for line in result["tensors"]) == sum(
        tensor.numel() for tensor in weights.values()
    )

    torch.save({name.removeprefix("transformer."): x for name, x in weights.items()}, copy)
    assert "--strip-prefix 'transformer.'" in cli("diff", copy, checkpoint, check=False).stderr
    assert cli.json("diff", copy, checkpoint, "--strip-prefix", "transformer.")["same"]


def test_its_bf16_copy_has_the_figures_of_numpy(cli, checkpoint, weights, copy):
    import torch
    from safetensors.torch import save_file

    halves = {name: tensor.bfloat16() for name, tensor in weights.items()}
    save_file(halves, copy)
    lines = differences(cli, copy, checkpoint)["tensors"]
    assert {line["name"] for line in lines} == set(weights)
    for line in lines:
        x = widen(halves[line["name"]].view(torch.int16).numpy().view(BF16))
        assert_comparison(line, x, widen(weights[line["name"]].numpy()))
        assert line["max_ulp"] <= 0.5
        if line["mismatches"]:
            assert np.ravel_multi_index(line["max_abs_at"], x.shape) == line["argmax_abs"]
    errors = [line["relative_l2"] for line in lines]
    assert errors == sorted(errors, reverse=True)
    assert cli.json("diff", copy, checkpoint, "--rtol", 2**-8)["same"]


def test_one_changed_bit_is_found(cli, checkpoint, copy):
    victim, place = "transformer.wte.weight", [40123, 567]
    shutil.copyfile(checkpoint, copy)
    with open(copy, "r+b") as file:
        entry = json.loads(file.read(struct.unpack("<Q", file.read(8))[0]))[victim]
        file.seek(entry["data_offsets"][0] + 4 * np.ravel_multi_index(place, entry["shape"]), 1)
        (byte,) = file.read(1)
        file.seek(-1, 1)
        file.write(bytes([byte ^ 1]))
    result = differences(cli, copy, checkpoint)
    line = result["tensors"][0]
    assert (result["different"], result["unpaired"], line["name"]) == (1, [], victim)
    assert (line["mismatches"], line["max_ulp"], line["max_abs_at"]) == (1, 1, place)


def test_kl_between_the_f32_and_the_bf16_model(cli, checkpoint):
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    tokens = AutoTokenizer.from_pretrained(MODEL)(PROMPT, return_tensors="pt").input_ids
    model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    with torch.no_grad():
        x = model(tokens).logits[0].numpy()
        y = model.bfloat16()(tokens).logits[0].bfloat16().view(torch.int16).numpy().view(BF16)

    p, q = (z - z.max(1, keepdims=True) for z in (widen(x), widen(y)))
    p, q = (z - np.log(np.exp(z).sum(1, keepdims=True)) for z in (p, q))
    exact = (np.exp(p) * (p - q)).sum(1)
    assert exact.min() > 0
    assert (abs(cli.array("kl", x, y) - exact) <= 1e-3 * exact + 1e-9).all()
    assert not cli.array("kl", x, x).any()
