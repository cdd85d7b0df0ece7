"""PyTorch as the benchmark's peer, with preallocated outputs wherever it takes them.

Each line in is `DEVICE THREADS REPEATS OP DTYPE AXES EXTENT...`; each line out is seconds.
"""

import sys
import time

import torch

DTYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}
aten = torch.ops.aten

# Each takes the input, the gradient, the axes and `out`.
OPERATORS = {
    "sum": lambda x, dy, axes, **out: torch.sum(x, axes, **out),
    "mean": lambda x, dy, axes, **out: torch.mean(x, axes, **out),
    "max": lambda x, dy, axes, **out: torch.amax(x, axes, **out),
    "argmax": lambda x, dy, axes, **out: torch.argmax(x, *axes, **out),
    "argmin": lambda x, dy, axes, **out: torch.argmin(x, *axes, **out),
    "norm": lambda x, dy, axes, **out: torch.linalg.vector_norm(x, 2, axes, **out),
    "var": lambda x, dy, axes, **out: torch.var(x, axes, correction=0, **out),
    "logsumexp": lambda x, dy, axes, **out: torch.logsumexp(x, axes, **out),
    "softmax": lambda x, dy, axes, **out: aten._softmax(x, *axes, False, **out),
    "log-softmax": lambda x, dy, axes, **out: aten._log_softmax(x, *axes, False, **out),
    "softmax-backward": lambda y, dy, axes, **out: aten._softmax_backward_data(
        dy, y, *axes, y.dtype, **({"grad_input": out["out"]} if out else {})
    ),
    "log-softmax-backward": lambda y, dy, axes, **out: aten._log_softmax_backward_data(
        dy, y, *axes, y.dtype, **out
    ),
}


def best_time(device, threads, repeats, op, dtype, axes, *extents):
    torch.set_num_threads(int(threads))
    shape = [int(extent) for extent in extents]
    axes = list(range(len(shape))) if axes == "all" else [int(axis) for axis in axes.split(",")]
    x = torch.rand(shape, device="cuda" if device == "gpu" else "cpu").to(DTYPES[dtype])
    dy = torch.rand_like(x) if "backward" in op else None
    out = OPERATORS[op](x, dy, axes)
    times = []
    for _ in range(int(repeats) + 1):
        start = time.perf_counter()
        OPERATORS[op](x, dy, axes, out=out)
        if device == "gpu":
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return min(times[1:])


for line in sys.stdin:
    print(best_time(*line.split()), flush=True)
