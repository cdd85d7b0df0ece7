"""
The command line on real files. From tests/:

    python -m bench.files checkpoint       stats on GPT-2 against safetensors and PyTorch
    python -m bench.files large [FOLDER]   time and peak memory on a 4 GiB .npy; needs 8 GiB of disk
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose

from harness import BIN, Daemon

REPEATS = 7
SIDE, BLOCK = 32768, 512


def best_times(works):
    """Each one's shortest run and its result. They take turns, since a host's speed drifts."""
    best = dict.fromkeys(works, (float("inf"), None))
    for _ in range(REPEATS):
        for name, work in works.items():
            began = time.perf_counter()
            result = work()
            best[name] = min(best[name][0], time.perf_counter() - began), result
    return best


def pytorch_stats(path, dtype):
    """The same figures. It copies the finite values only if there are others."""
    from safetensors import safe_open

    lines = {}
    with safe_open(path, "pt") as file:
        for name in file.keys():  # noqa: SIM118 (it is no dict)
            x = file.get_tensor(name).flatten()
            nans, infinities = int(x.isnan().count_nonzero()), int(x.isinf().count_nonzero())
            finite = x[x.isfinite()] if nans or infinities else x
            least, most = finite.aminmax()
            wide = finite.to(dtype)
            lines[name] = {
                "nans": nans,
                "infinities": infinities,
                "zeros": x.numel() - int(x.count_nonzero()),
                "min": float(least),
                "max": float(most),
                "mean": float(wide.mean()),
                "std": float(wide.std(correction=0)),
                "norm": float(wide.norm()),
            }
    return lines


def largest_difference(printed, lines):
    """Relative, between a command's JSON and a script's figures for each tensor."""
    return max(
        abs(value - line[key]) / (abs(value) or 1)
        for line in json.loads(printed)["tensors"]
        for key, value in lines[line["name"]].items()
    )


def race(title, command, script):
    """Times a command beside a script that takes the type in which to compute."""
    import torch

    scripts = {dtype: partial(script, dtype) for dtype in (torch.float64, torch.float32)}
    best = best_times({"ours": command} | scripts)
    ours, done = best.pop("ours")
    print(f"{title}: {ours:.3f} s")
    for dtype, (theirs, lines) in best.items():
        error = largest_difference(done.stdout, lines)
        print(
            f"  the script in {dtype}: {theirs:.3f} s, {theirs / ours:.1f} times as long; "
            f"differs by {error:.1g}"
        )
    return done


def checkpoint():
    import torch
    from huggingface_hub import hf_hub_download

    path = hf_hub_download("openai-community/gpt2", "model.safetensors")
    print(f"PyTorch {torch.__version__}, {torch.get_num_threads()} threads")
    with Daemon() as daemon:
        command = partial(daemon.cli, "stats", path, "--json")
        race("gpureduce stats", command, partial(pytorch_stats, path))


def measure(folder, *arguments, code=0):
    """
    Adds up the peak resident sizes of the command and of a new daemon. Those include the mapped
    pages of files, and count each shared buffer twice.
    """
    with Daemon() as daemon:
        # A child of this process would inherit its peak.
        command = ["time", "--quiet", "--format=%e %M", BIN / "gpureduce", *arguments]
        env = os.environ | {"GPUREDUCE_SOCKET": daemon.socket}
        done = subprocess.run(command, cwd=folder, env=env, capture_output=True, check=False)
        assert done.returncode == code, done.stderr
        status = Path(f"/proc/{daemon.process.pid}/status").read_text()
    seconds, ours = map(float, done.stderr.split()[-2:])
    theirs = int(re.search(r"VmHWM:\s*(\d+)", status)[1])
    print(
        f"{' '.join(arguments):34} {seconds:6.2f} s  command {ours / 1024:4.0f} MiB  "
        f"daemon {theirs / 1024:4.0f} MiB  together {(ours + theirs) / 1024:4.0f} MiB",
        flush=True,
    )
    return done.stdout


def measured(folder, *arguments):
    measure(folder, *arguments, "-o", "out.npy")
    return np.load(folder / "out.npy", mmap_mode="r")


def write_square(path, blocks, fortran_order=False):
    """A matrix of SIDE x SIDE f32 values, from blocks that have BLOCK of its rows or columns."""
    with open(path, "wb") as file:
        header = {"descr": "<f4", "fortran_order": fortran_order, "shape": (SIDE, SIDE)}
        np.lib.format.write_array_header_1_0(file, header)
        for block in blocks:
            block.tofile(file)
        os.fsync(file.fileno())


def large(parent="/var/tmp"):
    block = np.random.default_rng(1).integers(0, 256, (BLOCK, SIDE)).astype("f4") / 64
    scales = 1 + np.arange(SIDE // BLOCK) / 64  # their products are exact
    with tempfile.TemporaryDirectory(dir=parent) as name:
        folder = Path(name)
        write_square(folder / "x.npy", (block * np.float32(scale) for scale in scales))

        rows = np.outer(scales, block.sum(1, "f8")).ravel()
        sums = {"0": block.sum(0, "f8") * scales.sum(), "1": rows, "all": rows.sum()}
        for axis, wanted in sums.items():
            assert_allclose(measured(folder, "sum", "x.npy", "--axis", axis), wanted, 3e-6)

        result = measured(folder, "softmax", "x.npy")
        for row in (*range(0, SIDE, 31), SIDE - 1):
            terms = np.exp(block[row % BLOCK].astype("f8") * scales[row // BLOCK])
            assert_allclose(result[row], terms / terms.sum(), 3e-6)


if __name__ == "__main__":
    parts = {"checkpoint": checkpoint, "large": large}
    if len(sys.argv) < 2 or sys.argv[1] not in parts:
        sys.exit(__doc__)
    parts[sys.argv[1]](*sys.argv[2:])
