"""Cases drawn from the whole grid of operators, types and shapes, beside NumPy and PyTorch.

    PYTHONPATH=build/python:tests python tests/bench/grid.py [--seed N] [--chart FILE.svg]

Our jobs go through the daemon, in shared buffers. The peers have arrays of their own. All reuse
their outputs if they can. The libraries take turns, and a speed-up is over the better peer.
"""

import argparse
import contextlib
import functools
import json
import os
import statistics
import time
import timeit
import warnings
from pathlib import Path

import gpureduce
import grid_cases as cases
import heat_map
import numpy as np

from harness import Daemon

# OpenMP workers spin for a while after their last job, on cores that the next in turn needs.
SPIN_SECONDS = 0.01

# A call is not repeated once its runs have taken this long. A peer that takes half as long for one
# of these shares of the rows is not given them all, and its time is scaled up. A share must still
# have so many rows that the cost of starting on a line of them does not count.
PATIENCE_SECONDS = 0.2
SHARES = 512, 8
LEAST_ROWS = 2000


class Data:
    """The arrays of one type, of which each case takes views."""

    def __init__(self, dtype, has_nan, elements):
        self.own = functools.cache(functools.partial(cases.values, dtype, elements, has_nan))
        self.shared = functools.cache(lambda seed: cases.shared(self.own(seed)))

    @staticmethod
    def inputs(case, arrays):
        def view(seed):
            return arrays(seed)[: case.rows * case.length].reshape(case.shape)

        return view(0), cases.others_of(case, lambda: view(1))


def our_call(case, data):
    x, others = data.inputs(case, data.shared)
    others = [cases.shared(each) if case.op == "logprob" else each for each in others]
    call = cases.our_call(case, x, others, device="cpu")
    result = call()
    names, results = (("out", "indices"), result) if case.op == "topk" else (("out",), [result])
    call = functools.partial(call, **dict(zip(names, map(cases.shared, results), strict=True)))
    call()
    return call, 1


def peer_call(peer, case, data):
    """Returns a call, and the factor from its time to that of the whole case."""
    for share in (*(share for share in SHARES if case.rows >= LEAST_ROWS * share), 1):
        part = case._replace(rows=case.rows // share)
        call = cases.peer_call(peer, part, *data.inputs(part, data.own))
        result = call()
        if share > 1 and timeit.timeit(call, number=1) > PATIENCE_SECONDS / 2:
            break
    if cases.abilities(peer, case)[1]:
        call = functools.partial(call, out=result)
    return call, case.rows / part.rows


def take_turns(calls, repeats):
    """From a call and its factor for each library, to their times."""
    times = {name: [] for name in calls}
    for _ in range(repeats):
        for name, (call, factor) in calls.items():
            if sum(times[name]) < PATIENCE_SECONDS * factor or name == "gpureduce":
                times[name].append(timeit.timeit(call, number=1) * factor)
                time.sleep(SPIN_SECONDS * (name == "PyTorch"))
    return times


def measure(case, data, arguments):
    calls = {"gpureduce": our_call(case, data)}
    for peer in arguments.peers:
        if cases.abilities(peer, case)[0]:
            with contextlib.suppress(ValueError):  # NumPy's nanargmax, if a row has only NaN
                calls[peer] = peer_call(peer, case, data)
    return take_turns(calls, arguments.repeats)


def speed_up(times, statistic):
    ours, *peers = map(statistic, times.values())
    return min(peers) / ours


def print_summary(results):
    print(f"\n{'':28}{'cases':>6}{'geometric mean':>16}{'median':>8}{'0.9 or more':>13}", end="")
    print(f"{'under 0.6':>11}{'least':>7}")
    for name, statistic, counts in (
        ("by medians", statistics.median, lambda case: True),
        ("by best times", min, lambda case: True),
        ("none decided early", statistics.median, lambda case: not case.is_decided_early),
        ("only f32", statistics.median, lambda case: case.dtype == "f32"),
    ):
        ratios = np.array([speed_up(results[case], statistic) for case in filter(counts, results)])
        if ratios.size:
            print(f"{name:28}{ratios.size:6}{statistics.geometric_mean(ratios):16.2f}", end="")
            print(f"{np.median(ratios):8.2f}{(ratios >= 0.9).mean():13.1%}", end="")
            print(f"{(ratios < 0.6).sum():11}{ratios.min():7.2f}")


def run(arguments):
    drawn = cases.draw(arguments.seed, arguments.cases, arguments.elements, arguments.peers)
    drawn = [case for case in drawn if arguments.match in str(case)]
    data_for = functools.lru_cache(1)(functools.partial(Data, elements=arguments.elements))
    results = {}
    print(f"{'Case':52}{'median ms':>10}{'best ms':>10}{'peer':>10}{'median':>8}{'best':>8}")
    for case in sorted(drawn, key=lambda case: (case.dtype, case.omits)):
        times = measure(case, data_for(case.dtype, case.omits), arguments)
        ours, *peers = times
        if not peers:
            continue
        results[case] = times
        best = min(peers, key=lambda peer: statistics.median(times[peer]))
        print(f"{case!s:52}{statistics.median(times[ours]) * 1e3:10.2f}", end="")
        print(f"{min(times[ours]) * 1e3:10.2f}{best:>10}", end="")
        print(f"{speed_up(times, statistics.median):8.2f}{speed_up(times, min):8.2f}", flush=True)
    return results


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--cases", type=int, default=300)
    parser.add_argument("--elements", type=int, default=16_000_000)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--peers", nargs="+", choices=cases.PEERS, default=list(cases.PEERS))
    parser.add_argument("--match", default="", help="run only the cases whose names have this text")
    parser.add_argument("--chart", type=Path, help="write a heat map here, as SVG")
    parser.add_argument("--json", type=Path, help="write all the times here")
    arguments = parser.parse_args()

    os.environ["OMP_NUM_THREADS"] = str(arguments.threads)
    warnings.simplefilter("ignore")  # of overflows in the peers
    with Daemon(threads=arguments.threads) as daemon:
        gpureduce.connect(daemon.socket)
        results = run(arguments)
        gpureduce.disconnect()
    print_summary(results)
    if arguments.json:
        rows = [case._asdict() | {"seconds": times} for case, times in results.items()]
        arguments.json.write_text(json.dumps(rows))
    if arguments.chart:
        ratios = {case: speed_up(times, statistics.median) for case, times in results.items()}
        arguments.chart.write_text("\n".join(heat_map.draw(ratios)) + "\n")


if __name__ == "__main__":
    main()
