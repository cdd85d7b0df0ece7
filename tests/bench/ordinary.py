"""Plain calls on ordinary arrays of f32, which run in this process, beside NumPy and PyTorch.

    PYTHONPATH=build/python:tests python tests/bench/ordinary.py

Every call makes a new result. Each time is the median of its repeats, which take turns.
"""

import argparse
import functools
import os
import statistics
import time
import timeit

import gpureduce
import grid_cases as cases
import numpy as np
from grid import SPIN_SECONDS

OPERATORS = "sum", "mean", "argmax", "std", "softmax", "logsumexp"
ROW = 1024

# A short call is timed in runs of about this long.
RUN_SECONDS = 0.02


def medians(calls, repeats):
    counts = [
        max(int(RUN_SECONDS / min(timeit.repeat(call, number=1, repeat=2))), 1) for call in calls
    ]
    times = [[] for _ in calls]
    for _ in range(repeats):
        for call, count, own in zip(calls, counts, times, strict=True):
            time.sleep(SPIN_SECONDS)
            own.append(timeit.timeit(call, number=count) / count)
    return [statistics.median(own) for own in times]


def compare(op, x, arguments):
    case = cases.Case(op, "f32", 0, is_inner=True, omits=False)
    peers = [peer for peer in arguments.peers if cases.abilities(peer, case)[0]]
    if not peers:
        return None
    calls = [cases.our_call(case, x, ()), *(cases.peer_call(peer, case, x, ()) for peer in peers)]
    ours, *others = medians(calls, arguments.repeats)
    best, peer = min(zip(others, peers, strict=True))
    print(f"{op:12}{x.shape!s:>18}{ours * 1e3:10.3f}{best * 1e3:10.3f}{peer:>10}{best / ours:9.2f}")
    return best / ours


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--mebibytes", type=int, nargs="+", default=[1, 256])
    parser.add_argument("--repeats", type=int, default=7)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--peers", nargs="+", choices=cases.PEERS, default=list(cases.PEERS))
    arguments = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = str(arguments.threads)

    print(f"{'Operator':12}{'shape':>18}{'ms':>10}{'peer ms':>10}{'peer':>10}{'speed-up':>9}")
    ratios = []
    for size in arguments.mebibytes:
        x = cases.values("f32", size << 18, has_nan=False, seed=0)
        for op in OPERATORS:
            ratios += [compare(op, x.reshape(shape), arguments) for shape in ((1, -1), (-1, ROW))]
    ratios = list(filter(None, ratios))
    print(f"geometric mean {statistics.geometric_mean(ratios):.2f}, least {min(ratios):.2f}")

    x = cases.values("f32", 1000, has_nan=False, seed=0)
    calls = [functools.partial(gpureduce.sum, x), functools.partial(np.sum, x), x.sum]
    ours, function, method = (seconds * 1e6 for seconds in medians(calls, arguments.repeats))
    print(f"sum of 1,000: {ours:.1f} us; np.sum(x) {function:.1f} us; x.sum() {method:.1f} us")


if __name__ == "__main__":
    main()
