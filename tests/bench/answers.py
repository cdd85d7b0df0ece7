"""stats, topk, logprob and entropy against PyTorch, on the CPU and with equal threads.

    PYTHONPATH=build/python:tests python tests/bench/answers.py

The logits have GPT-2's vocabulary. Ours are in a shared buffer, and times include the round trip.
PyTorch's log_softmax writes to memory that it already has, unless the row says "allocating". Each
time is the best of its repeats, which take turns. `sum` shows the speed of memory.
"""

import argparse
import os
import time

import gpureduce
import ml_dtypes
import numpy as np
import torch

from harness import Daemon

VOCABULARY = 50257
K = 50
TYPES = {
    "f32": (torch.float32, np.float32),
    "bf16": (torch.bfloat16, ml_dtypes.bfloat16),
    "f16": (torch.float16, np.float16),
}

# OpenMP workers spin for a while after their last job, on cores that the next in turn needs.
SPIN_SECONDS = 0.02


def contests(shared, x, targets):
    """For each row of the table, our way and PyTorch's."""
    rows = torch.empty_like(x)

    def log_softmax():
        return torch.log_softmax(x, 1, out=rows)

    def stats():
        counts = x.isnan().sum(), x.isinf().sum(), x.count_nonzero()
        return *counts, x.argmin(), x.argmax(), *torch.std_mean(x), x.norm()

    return {
        "sum": (lambda: gpureduce.sum(shared), x.sum),
        "stats": (lambda: gpureduce.stats(shared), stats),
        "topk": (lambda: gpureduce.topk(shared, K), lambda: x.topk(K)),
        "topk probabilities": (
            lambda: gpureduce.topk(shared, K, scores="probabilities"),
            lambda: torch.softmax(x, 1, out=rows).topk(K),
        ),
        "logprob": (
            lambda: gpureduce.logprob(shared, targets),
            lambda: log_softmax().gather(1, targets[:, None]),
        ),
        "logprob, allocating": (
            lambda: gpureduce.logprob(shared, targets),
            lambda: x.log_softmax(1).gather(1, targets[:, None]),
        ),
        "entropy": (
            lambda: gpureduce.entropy(shared),
            lambda: -log_softmax().exp().mul_(rows).sum(1),
        ),
    }


def seconds(function):
    time.sleep(SPIN_SECONDS)
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rows", type=int, default=1024)
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    torch.set_num_threads(arguments.threads)
    torch.manual_seed(1)
    logits = 3 * torch.randn(arguments.rows, VOCABULARY)
    targets = torch.randint(VOCABULARY, [arguments.rows])

    print(f"{'':26}{'ms':>8}{'GB/s':>8}{'PyTorch ms':>12}{'ratio':>8}")
    with Daemon(threads=arguments.threads) as daemon:
        gpureduce.connect(daemon.socket)
        for name, (torch_type, numpy_type) in TYPES.items():
            shared = gpureduce.empty(logits.shape, numpy_type)
            shared[:] = logits.numpy()
            for row, pair in contests(shared, logits.to(torch_type), targets).items():
                turns = [[seconds(one) for one in pair] for _ in range(arguments.repeats)]
                ours, theirs = np.min(turns, axis=0)
                print(
                    f"{name:5}{row:21}{ours * 1e3:8.1f}{shared.nbytes / ours / 1e9:8.1f}"
                    f"{theirs * 1e3:12.1f}{theirs / ours:8.1f}"
                )
        gpureduce.disconnect()


if __name__ == "__main__":
    main()
