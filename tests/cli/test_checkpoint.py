"""`gpureduce stats` on the weights of openai-community/gpt2, against float64 NumPy."""

import importlib.util
import json
import shutil
import struct

import pytest

from cli.support import assert_summary, strict_json
from harness import require

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def checkpoint():
    for module in ("huggingface_hub", "safetensors"):
        require(importlib.util.find_spec(module), f"{module} is not installed")
    from huggingface_hub import hf_hub_download

    return hf_hub_download("openai-community/gpt2", "model.safetensors")


def test_every_tensor(cli, checkpoint):
    from safetensors import safe_open

    lines = {line["name"]: line for line in cli.json("stats", checkpoint, "--check")["tensors"]}
    with safe_open(checkpoint, "numpy") as file:
        assert set(lines) == set(file.keys()) and len(lines) == 160
        for name, line in lines.items():
            assert_summary(line, file.get_tensor(name).astype("f8"))


def test_one_planted_nan(cli, checkpoint):
    victim, copy = "h.7.mlp.c_fc.weight", cli.folder / "planted"
    shutil.copyfile(checkpoint, copy)
    with open(copy, "r+b") as file:
        header = json.loads(file.read(struct.unpack("<Q", file.read(8))[0]))
        file.seek(file.tell() + header[victim]["data_offsets"][0] + 4 * 1234567)
        file.write(struct.pack("<f", float("nan")))
    done = cli("stats", copy, "--check", "--json", check=False)
    copy.unlink()
    lines = strict_json(done.stdout)["tensors"]
    assert {line["name"]: line["nans"] for line in lines if line["nans"]} == {victim: 1}
    assert done.returncode == 1 and victim in done.stderr


def test_the_safetensors_library_reads_a_result(cli, checkpoint):
    from safetensors import safe_open

    cli("max", f"{checkpoint}:wpe.weight", "--axis", 1, "--indices", "-o", "out.safetensors")
    with (
        safe_open(checkpoint, "numpy") as model,
        safe_open(cli.folder / "out.safetensors", "numpy") as result,
    ):
        assert (result.get_tensor("indices") == model.get_tensor("wpe.weight").argmax(1)).all()
        assert result.metadata() == {"op": "max", "tensor": "wpe.weight"}
