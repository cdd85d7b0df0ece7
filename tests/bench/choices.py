"""Masks, weights, groups and order statistics on the CPU, beside the plain operators and the peers.

    PYTHONPATH=build/python:tests python tests/bench/choices.py [PART]...

The parts are `plain`, `peers`, `data` and `scaling`. Our data is in shared buffers, and times
include the round trip. Each time is the best of its repeats, which take turns. The part `peers`
uses whichever of PyTorch, pandas, numbagg, flox and bottleneck are installed, and names the others.
"""

import argparse
import json
import os
import re
import subprocess
import time
import timeit
from pathlib import Path

import choice_cases as cases
import gpureduce
import numpy as np

from harness import BIN, Daemon

# OpenMP workers spin for a while after their last job, on cores that the next in turn needs.
SPIN_SECONDS = 0.02

# A peer that has taken this long is not repeated. Its first run, which may compile, never counts.
PATIENCE_SECONDS = 3

SCALE = 10


def best_times(calls, repeats):
    times = [[] for _ in calls]
    for _ in range(repeats):
        for call, own in zip(calls, times, strict=True):
            if sum(own) < PATIENCE_SECONDS:
                time.sleep(SPIN_SECONDS)
                own.append(timeit.timeit(call, number=1))
    return [min(own) for own in times]


def with_own_output(job):
    """A call that writes to a shared buffer, as the peers' calls may reuse theirs."""
    out = cases.shared(job.operator(job.x, *job.arguments, **job.options))
    return lambda: job.operator(job.x, *job.arguments, out=out, **job.options)


def print_ratios(heading, pairs, repeats, show):
    print(f"\n{heading[0]:52}{heading[1]:>10}{heading[2]:>10}{heading[3]:>10}")
    for name, *jobs in pairs:
        first, second = best_times([with_own_output(job) for job in jobs], repeats)
        print(f"{name:52}{first * 1e3:10.1f}{second * 1e3:10.1f}{show(first, second):>10}")


def plain(daemon, arguments):
    heading = "Beside the plain operator", "plain ms", "ms", "speed"
    pairs = cases.beside_plain(arguments.size)
    print_ratios(heading, pairs, arguments.repeats, lambda usual, ours: f"{usual / ours:.0%}")


def data(daemon, arguments):
    heading = "Data that could be slow", "usual ms", "ms", "cost"
    pairs = cases.awkward_data(arguments.size)
    print_ratios(heading, pairs, arguments.repeats, lambda usual, ours: f"{ours / usual:.2f}x")


def memory_rate(daemon, size):
    command = [BIN / "gpureduce", "bench", "--socket", daemon.socket, "--json", "sum-all"]
    table = subprocess.check_output([*command, "--bytes", str(int(size * 2**29))])
    return json.loads(table)["read_gb_per_second"] * 1e9


def peers(daemon, arguments):
    modules, missing = cases.import_peers(arguments.threads)
    print(f"\nBeside the peers. Not installed: {', '.join(missing) or 'none'}")
    for make in cases.CONTESTS:
        job, rivals = make(arguments.size)
        rivals = {name: rival for name, rival in rivals.items() if name.split()[0] in modules}
        calls = [with_own_output(job)]
        result = calls[0]()
        for name, rival in rivals.items():
            calls.append(rival(modules[name.split()[0]]))
            np.testing.assert_allclose(calls[-1](), result, rtol=1e-3, atol=1e-5, err_msg=name)
        ours, *others = best_times(calls, arguments.repeats)
        floor = job.x.nbytes / memory_rate(daemon, arguments.size)
        print(f"{make.__doc__:52}{ours * 1e3:10.1f} ms", end="")
        print(f", {floor / ours:.0%} of the memory floor" if result.size < job.x.size else "")
        for seconds, name in sorted(zip(others, rivals, strict=True)):
            print(f"    {name:48}{seconds * 1e3:10.1f} ms{seconds / ours:8.1f}x")


def private_bytes(daemon):
    status = Path(f"/proc/{daemon.process.pid}/status").read_text()
    return 1024 * int(re.search(r"RssAnon:\s*(\d+)", status)[1])


def scaling(daemon, arguments):
    """Ten small jobs have data of their own, so that they find no more of it in a cache."""
    print(f"\n{'Ten times the size':52}{'MiB':>10}{'time':>10}{'scratch':>10}")
    for make in cases.CONTESTS:
        job = make(arguments.size)[0]
        tenths = [make(arguments.size / SCALE)[0] for _ in range(SCALE)]
        calls = [with_own_output(tenth) for tenth in tenths]
        large, small = best_times(
            [with_own_output(job), lambda calls=calls: [call() for call in calls]],
            arguments.repeats,
        )
        ratio = SCALE * (large / job.x.size) / (small / SCALE / tenths[0].x.size)
        workspace = job.operator.explain(job.x, *job.arguments, **job.options).workspace_bytes
        scratch = (workspace + private_bytes(daemon)) / job.x.nbytes
        print(f"{make.__doc__:52}{job.x.nbytes / 2**20:10.0f}{ratio:9.1f}x{scratch:10.1%}")


def main():
    parts = {part.__name__: part for part in (plain, peers, data, scaling)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(parts))
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--size", type=float, default=1, help="a factor on every input's size")
    parser.add_argument("--repeats", type=int, default=9)
    arguments = parser.parse_args()
    for name in arguments.parts or parts:
        with Daemon(threads=arguments.threads) as daemon:
            gpureduce.connect(daemon.socket)
            parts[name](daemon, arguments)
            gpureduce.disconnect()


if __name__ == "__main__":
    main()
