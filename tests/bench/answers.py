"""stats, topk, logprob and entropy against PyTorch, on the CPU and with equal threads.

    cd tests && python -m bench.answers [--threads N] [--rows N] [--repeats N]

The logits have GPT-2's vocabulary. Ours are in a shared buffer, and times include the round trip.
PyTorch's log_softmax writes to memory that it already has. Each time is the best of its repeats,
which take turns. `sum` shows the speed of memory.
"""

import argparse
import os
import time

import numpy as np
import torch

from conformance.logits import Logits
from harness import Daemon
from service.wire import Client, job, pb, succeeded

VOCABULARY = 50257
K = 50
TYPES = {"f32": (torch.float32, pb.F32), "bf16": (torch.bfloat16, pb.BF16)}
TYPES |= {"f16": (torch.float16, pb.F16)}

# OpenMP workers spin for a while after their last job, on cores that the next in turn needs.
SPIN_SECONDS = 0.02


def contests(ours, x, targets):
    """For each row of the table, our way and PyTorch's."""
    logs = torch.empty_like(x)

    def over_all(op):
        return lambda: succeeded(ours.client.ask(job(op, ours.x)))

    def log_softmax():
        return torch.log_softmax(x, 1, out=logs)

    def stats():
        counts = x.isnan().sum(), x.isinf().sum(), x.count_nonzero()
        return *counts, x.argmin(), x.argmax(), *torch.std_mean(x), x.norm()

    return {
        "sum": (over_all(pb.SUM), x.sum),
        "stats": (over_all(pb.STATS), stats),
        "topk": (lambda: ours.topk(K), lambda: x.topk(K)),
        "topk probabilities": (
            lambda: ours.topk(K, scores=pb.PROBABILITIES),
            lambda: torch.softmax(x, 1, out=logs).topk(K),
        ),
        "logprob": (
            lambda: ours.logprob(targets.numpy()),
            lambda: log_softmax().gather(1, targets[:, None]),
        ),
        "entropy": (ours.entropy, lambda: -(log_softmax().exp().mul_(logs)).sum(1)),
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

    print(f"{'':24}{'ms':>8}{'GB/s':>8}{'PyTorch ms':>12}{'ratio':>8}")
    for name, (torch_type, dtype) in TYPES.items():
        x = logits.to(torch_type)
        bits = x.view(torch.int32 if dtype == pb.F32 else torch.int16).numpy()
        with Daemon(threads=arguments.threads) as daemon, Client(daemon) as client:
            for row, pair in contests(Logits(client, bits, dtype), x, targets).items():
                turns = [[seconds(one) for one in pair] for _ in range(arguments.repeats)]
                ours, theirs = np.min(turns, axis=0)
                print(
                    f"{row + ', ' + name:24}{ours * 1e3:8.1f}{bits.nbytes / ours / 1e9:8.1f}"
                    f"{theirs * 1e3:12.1f}{theirs / ours:8.1f}"
                )


if __name__ == "__main__":
    main()
