"""PyTorch's best times for searches: search_peer.py DEVICE REPEATS ROWS LENGTH K QUERIES..."""

import sys
import time

import torch


def best_seconds(table, queries, k, repeats):
    times = []
    for _ in range(1 + repeats):
        start = time.perf_counter()
        torch.topk(queries @ table.T, k)
        if table.is_cuda:
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return min(times[1:])


def main(device, *numbers):
    repeats, rows, length, k, *counts = map(int, numbers)
    torch.set_float32_matmul_precision("highest")  # which rules out TF32
    table = torch.randn(rows, length, device=device)
    for count in counts:
        print(best_seconds(table, torch.randn(count, length, device=device), k, repeats))


if __name__ == "__main__":
    main(*sys.argv[1:])
