"""Measures gpu-check's figures through a running daemon, and prints each beside its target.

figures.py BYTES rows [PEER]           share of the memory floor, and the speed-up over PyTorch
figures.py BYTES beside WORD PEER...   the rows with WORD in their operator, beside other peers
figures.py BYTES tuned FILE SETTING    adds the rows' times to FILE
figures.py BYTES sweep FILE            compares the settings in FILE with the first
figures.py BYTES sides                 rows with a mask or weights against the same rows without
figures.py BYTES groups                jobs with groups against the same jobs without
figures.py BYTES order                 the rates of quantiles and of a histogram
figures.py BYTES search [DEVICE]       pairs and searches; DEVICE is PyTorch's
figures.py BYTES transfer              host data against a pinned copy
figures.py BYTES crowd RUNTIME FREE [DEVICE]   FREE is the device's memory without the daemon
"""

import csv
import json
import math
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import geometric_mean

import crowd

FLOOR_SHARE = {"f32": 0.85, "f16": 0.75, "bf16": 0.75}
SPEED_UP, MEAN_SPEED_UP = 0.95, 1.3
PINNED_SHARE = 0.8
PLAIN_SHARE = 0.75
GROUPED_SHARES, UNEVEN_COST = {"monthly-means": 0.7, "even-segments": 0.7}, 2
MEMBERS, CROWD_SPEED_UP, CROWD_MEMORY_SHARE = 16, 5, 0.1
PAIR_ROWS = ["vecdot-rows", "cosine-rows"]
SEARCH_FLOOR_SHARE, SEARCH_SPEED_UP, SEARCH_K = 0.85, 1, 10
SEARCH_QUERIES = {"search-one": 1, "search-few": 16, "search-batch": 64}

FULL_SIZE = 1 << 30


def output_of(*command):
    return subprocess.check_output([str(word) for word in command], text=True)


def judged(value, target, style, at_most=False):
    met = value <= target if at_most else value >= target
    return f"{value:>7{style}} (target {target:{style}}) {'met' if met else 'MISSED':6}"


def listed_rows(size):
    return list(
        csv.DictReader(output_of("bench", "--list", "--bytes", size).splitlines(), delimiter="\t")
    )


def warm(row):
    """Compiles a row's kernels, from the line that the daemon would log for it."""

    def dense(dtype, shape):
        strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
        return "/".join([dtype, ",".join(map(str, shape)), ",".join(map(str, strides))])

    op, shape = row["op"], [int(extent) for extent in row["shape"].split("x")]
    kept = [1 if str(axis) in row["axes"] else extent for axis, extent in enumerate(shape)]
    x = dense(row["dtype"], shape)
    out = x if "softmax" in op else dense("i64" if op.startswith("arg") else row["dtype"], kept)
    line = f"job op={op} axes={row['axes']} x={x} out={out}" + f" dy={x}" * ("backward" in op)
    command = ["gpureduce", "cache", "warm", "-"]
    subprocess.run(command, input=line + "\n", text=True, stdout=subprocess.DEVNULL, check=True)


def benchmark(size, word="", peers=()):
    """Yields a table for each type, since the benchmark fills its input anew when that changes."""
    rows = [row for row in listed_rows(size) if word in row["op"]]
    command = ["bench", "--gpu", "--json", "--bytes", size]
    command += ["--repeats", 12 if size >= FULL_SIZE else 1, *(f"--peer={peer}" for peer in peers)]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(warm, rows))
    for dtype in FLOOR_SHARE:
        if names := [row["name"] for row in rows if row["dtype"] == dtype]:
            yield json.loads(output_of(*command, *names))


def rows(size, *pytorch):
    speed_ups = []
    for table in benchmark(size, peers=pytorch):
        print(f"The device copies {table['copy_gb_per_second']:.0f} GB/s.")
        for row in table["rows"]:
            line = f"{row['name']:22}{row['dtype']:5}{row['gb_per_second']:6.0f} GB/s, of the floor"
            line += judged(row["floor_share"], FLOOR_SHARE[row["dtype"]], ".0%")
            if "speed_up" in row:
                speed_ups.append(row["speed_up"])
                line += " over PyTorch" + judged(row["speed_up"], SPEED_UP, ".2f")
            print(line)
    mean = judged(geometric_mean(speed_ups), MEAN_SPEED_UP, ".2f") if speed_ups else "not measured"
    print(f"Geometric mean over PyTorch: {mean}")


def beside(size, word, *peers):
    for table in benchmark(size, word, peers):
        for row in table["rows"]:
            cells = [
                f"over {name} " + (f"{seconds / row['seconds']:.2f}" if seconds else "not measured")
                for name, seconds in row["peer_seconds"].items()
            ]
            print(f"{row['name']:22}{', '.join(cells)}")


def tuned(size, path, setting):
    seconds = {row["name"]: row["seconds"] for table in benchmark(size) for row in table["rows"]}
    with open(path, "a") as file:
        print(json.dumps({"setting": setting, "seconds": seconds}), file=file)


def sweep(_size, path):
    usual, *others = map(json.loads, Path(path).read_text().splitlines())
    print(f"Speed with another setting, where the defaults give 1 (all rows: {Path(path).name}):")
    for other in others:
        gains = {name: usual["seconds"][name] / time for name, time in other["seconds"].items()}
        cells = [f"{name} {gain:.2f}" for name, gain in gains.items() if abs(gain - 1) > 0.03]
        print(f"  {other['setting']}: mean {geometric_mean(gains.values()):.2f};", ", ".join(cells))


def sides(size):
    for name, plain, seconds in map(str.split, output_of("gpu_probe", "sides", size).splitlines()):
        share = judged(float(plain) / float(seconds), PLAIN_SHARE, ".0%")
        print(f"{name:22}of the plain operator's speed {share}")


def groups(size):
    times = {}
    for name, plain, seconds in map(str.split, output_of("gpu_probe", "groups", size).splitlines()):
        times[name], share = float(seconds), float(plain) / float(seconds)
        target = GROUPED_SHARES.get(name)
        figure = judged(share, target, ".0%") if target else f"{share:7.0%}"
        print(f"{name:22}of the plain operator's speed {figure}")
    cost = times["uneven-segments"] / times["even-segments"]
    print(f"Uneven segments cost {judged(cost, UNEVEN_COST, '.2f', at_most=True)}")


def order(size):
    """The benchmark checks the results too."""
    names = ["median-all", "quantile-columns", "histogram-all"]
    command = ["gpureduce", "bench", "--device=gpu", "--json", "--bytes", size]
    command += ["--repeat", 5 if size >= FULL_SIZE else 1]
    for row in json.loads(output_of(*command, *names))["rows"]:
        print(f"{row['name']:22}{row['gb_per_second']:6.0f} GB/s of input")


def search(size, pytorch_device=None):
    """The benchmark checks the results too."""
    repeats = 12 if size >= FULL_SIZE else 1
    options = ["--json", "--bytes", size]
    floor = json.loads(output_of("bench", "--gpu", *options, "--repeats", repeats, "sum-rows"))
    command = ["gpureduce", "bench", "--device=gpu", *options, "--repeat", repeats]
    table = json.loads(output_of(*command, *PAIR_ROWS, "search-f16", *SEARCH_QUERIES))
    rows = {row["name"]: row for row in table["rows"]}
    targets = {name: FLOOR_SHARE[rows[name]["dtype"]] for name in PAIR_ROWS}
    targets |= dict.fromkeys(["search-one", "search-f16"], SEARCH_FLOOR_SHARE)
    for name, target in targets.items():
        share = judged(rows[name]["gb_per_second"] / floor["copy_gb_per_second"], target, ".0%")
        print(f"{name:22}{rows[name]['gb_per_second']:6.0f} GB/s, of the floor{share}")
    if not pytorch_device:
        print("Search over PyTorch: not measured")
        return
    peer = [sys.executable, Path(__file__).with_name("search_peer.py"), pytorch_device, repeats]
    times = output_of(*peer, *rows["search-one"]["shape"], SEARCH_K, *SEARCH_QUERIES.values())
    for name, seconds in zip(SEARCH_QUERIES, times.split(), strict=True):
        speed_up = judged(float(seconds) / rows[name]["seconds"], SEARCH_SPEED_UP, ".2f")
        print(f"{name:22}over PyTorch's matmul and topk{speed_up}")


def transfer(size):
    ours, pinned = map(float, output_of("gpu_probe", "transfer", size).split())
    share = judged(ours / pinned, PINNED_SHARE, ".0%")
    print(f"Host data: {ours / 1e9:.1f} GB/s; of a pinned copy's {pinned / 1e9:.1f} GB/s {share}")


def small_jobs(size, runtime, free_without_daemon, pytorch_device=None):
    def free_memory():
        return int(output_of("gpu_probe", "free-memory", runtime))

    def measure(name, command, free_before):
        members, milliseconds = (MEMBERS, 3000) if size >= FULL_SIZE else (2, 200)
        rate, free = crowd.run_crowd(command, members, milliseconds, free_memory)
        taken = free_before - free
        print(f"{members} processes on {name}: {rate:.0f} jobs/s in {taken >> 20} MiB of the GPU")
        return rate, taken

    rate, memory = measure("gpureduce", ["gpu_probe", "jobs"], int(free_without_daemon))
    if not pytorch_device:
        print("Small jobs over PyTorch: not measured")
        return
    command = [sys.executable, crowd.__file__, pytorch_device]
    their_rate, their_memory = measure("PyTorch", command, free_memory())
    print("Small jobs over PyTorch:", judged(rate / their_rate, CROWD_SPEED_UP, ".1f"))
    share = memory / their_memory if their_memory > 0 else float("inf")
    print("Device memory of PyTorch's:", judged(share, CROWD_MEMORY_SHARE, ".0%", at_most=True))


if __name__ == "__main__":
    sys.stdout.reconfigure(line_buffering=True)
    commands = {
        one.__name__: one
        for one in (rows, beside, tuned, sweep, sides, groups, order, search, transfer)
    }
    (commands | {"crowd": small_jobs})[sys.argv[2]](int(sys.argv[1]), *sys.argv[3:])
