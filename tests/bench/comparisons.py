"""
Comparing two models, beside PyTorch.

    PYTHONPATH=build/python:tests python -m bench.comparisons PART

    diff            distilgpt2 against its bf16 and its f32 copy
    kl              the logits of its f32 and its bf16 model
    large [FOLDER]  peak memory on two 4 GiB files; needs 8 GiB of disk
"""

import json
import os
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from bench.files import BLOCK, SIDE, best_times, measure, race, write_square
from harness import ROOT, Daemon

MODEL = "distilbert/distilgpt2"
TOKENS = 1024


def pytorch_compare(x, y, dtype):
    """The figures of diff, apart from max_ulp. It masks the values only if some are not finite."""
    import torch

    x, y = x.flatten().to(dtype), y.flatten().to(dtype)
    differs, count, odd = x != y, x.numel(), 0
    gaps = x - y
    if not gaps.sum().isfinite():
        finite = x.isfinite() & y.isfinite()
        differs &= ~(x.isnan() & y.isnan())
        count, odd = int(finite.count_nonzero()), int((differs & ~finite).count_nonzero())
        x, y, gaps = (torch.where(finite, z, 0) for z in (x, y, gaps))
    worst, place = gaps.abs_().max(0)
    mismatches, distance, size = (
        int(differs.count_nonzero()),
        gaps.dot(gaps).sqrt(),
        y.dot(y).sqrt(),
    )
    return {
        "mismatches": mismatches,
        "first_mismatch": int(differs.view(torch.uint8).argmax()) if mismatches else -1,
        "nonfinite_mismatches": odd,
        "max_abs": float(worst),
        "argmax_abs": int(place),
        "max_rel": float(gaps.div_(y).abs_().nan_to_num_(0, 0).max()),
        "rms": float(distance / count**0.5),
        "relative_l2": float(distance / size),
        "cosine": float(x.dot(y) / x.dot(x).sqrt() / size),
    }


def pytorch_diff(ours, reference, dtype):
    from safetensors import safe_open

    with safe_open(ours, "pt") as a, safe_open(reference, "pt") as b:
        names = set(a.keys()) & set(b.keys())
        return {
            name: pytorch_compare(a.get_tensor(name), b.get_tensor(name), dtype) for name in names
        }


def diff():
    import torch
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file, save_file

    path = hf_hub_download(MODEL, "model.safetensors")
    print(f"PyTorch {torch.__version__}, {torch.get_num_threads()} threads")
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder, Daemon() as daemon:
        for kind in (torch.bfloat16, torch.float32):
            copy = f"{folder}/copy.safetensors"
            save_file({name: tensor.to(kind) for name, tensor in load_file(path).items()}, copy)
            os.sync()
            command = partial(daemon.cli, "diff", copy, path, "--json", check=False)
            title = f"gpureduce diff of the copy in {kind}"
            done = race(title, command, partial(pytorch_diff, copy, path))
            assert done.returncode == (kind != torch.float32), done.stderr


def logits_of_both_models():
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    text = (ROOT / "docs/files.md").read_text()
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    tokens = tokenizer(text, return_tensors="pt", truncation=True, max_length=TOKENS).input_ids
    model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    with torch.no_grad():
        return model(tokens).logits[0], model.bfloat16()(tokens).logits[0].bfloat16()


def pytorch_kl(x, y, dtype):
    p, q = x.log_softmax(-1, dtype=dtype), y.log_softmax(-1, dtype=dtype)
    return (p.exp() * (p - q)).sum(-1)


def kl():
    import gpureduce
    import torch
    from safetensors.torch import save_file

    x, y = logits_of_both_models()
    exact = pytorch_kl(x, y, torch.float64).numpy()
    print(
        f"PyTorch {torch.__version__}, {torch.get_num_threads()} threads; {tuple(x.shape)} logits"
    )
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder, Daemon() as daemon:
        path = f"{folder}/logits.safetensors"
        save_file({"x": x, "y": y}, path)
        os.sync()
        os.environ["GPUREDUCE_SOCKET"] = daemon.socket

        def command():
            return json.loads(daemon.cli("kl", f"{path}:x", ":y", "--json").stdout)["values"]

        best = best_times(
            {
                "PyTorch in f32": partial(pytorch_kl, x, y, torch.float32),
                "gpureduce.kl on the same tensors": partial(gpureduce.kl, x, y),
                "the command, from a file": command,
            }
        )
    theirs = best["PyTorch in f32"][0]
    for name, (seconds, result) in best.items():
        share = (abs(np.asarray(result) - exact) / (1e-3 * exact + 1e-9)).max()
        print(
            f"{name:34} {seconds:.3f} s, {theirs / seconds:4.1f} times as quick as PyTorch; "
            f"the error is {share:.1g} of its bound"
        )


def large(parent="/var/tmp"):
    """A symmetric matrix, so that the same bytes serve in both orders, with one value changed."""
    line = np.random.default_rng(1).normal(0, 1, SIDE).astype("f4")
    place = [20000, 12345]

    def blocks():
        return (np.outer(line[start : start + BLOCK], line) for start in range(0, SIDE, BLOCK))

    with tempfile.TemporaryDirectory(dir=parent) as name:
        folder = Path(name)
        write_square(folder / "b.npy", blocks())
        for order in ("c", "fortran"):
            path = folder / f"{order}.npy"
            write_square(path, blocks(), order == "fortran")
            np.load(path, mmap_mode="r+")[tuple(place)] += 1
            printed = measure(folder, "diff", path.name, "b.npy", "--json", code=1)
            (found,) = json.loads(printed)["tensors"]
            assert (found["count"], found["mismatches"], found["max_abs_at"]) == (SIDE**2, 1, place)
            path.unlink()


if __name__ == "__main__":
    parts = {"diff": diff, "kl": kl, "large": large}
    if len(sys.argv) < 2 or sys.argv[1] not in parts:
        sys.exit(__doc__)
    parts[sys.argv[1]](*sys.argv[2:])
