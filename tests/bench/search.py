"""Search on the CPU, through the daemon, beside FAISS's flat index and NumPy.

    PYTHONPATH=build/python:tests python tests/bench/search.py [PART]... [--tables 100000x384,...]

The parts are `batches`, `kinds`, `crowd` and `scratch`. The table is published, and the queries
are ordinary arrays. Outside `crowd`, each time is the best of its repeats, which take turns. It
needs the package faiss-cpu.
"""

import argparse
import multiprocessing
import os
import tempfile
import time
from functools import partial
from pathlib import Path

import faiss
import gpureduce
import numpy as np
from choices import best_times, memory_rate, private_bytes

from harness import Daemon

K, LARGE_K = 10, 1000
BATCHES = 1, 8, 256
TABLES = "100000x128,1000000x128,100000x384,1000000x384,100000x1024,1000000x1024"
FAISS_THRESHOLD = faiss.cvar.distance_compute_blas_threshold
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")


def random_rows(rows, depth, seed=0):
    values = np.random.default_rng(seed).random((rows, depth), np.float32)
    values -= 0.5
    return values


def publish(values):
    return gpureduce.publish("table", values, replace=True)


def floor_of(daemon, table):
    return table.nbytes / memory_rate(daemon, table.nbytes / 2**29)


def ask_faiss(index, queries, threshold):
    faiss.cvar.distance_compute_blas_threshold = threshold
    return index.search(queries, K)


def batches(daemon, arguments):
    """FAISS gets the better of two times: as it comes, and made to use BLAS for any batch."""
    print(
        f"\n{'Table':16}{'queries':>8}{'ms':>10}{'floor':>8}{'FAISS ms':>10}{'BLAS ms':>10}", end=""
    )
    print(f"{'speed-up':>10}{f'k={LARGE_K}':>10}")
    faiss.omp_set_num_threads(arguments.threads)
    for shape in arguments.tables:
        values = random_rows(*shape)
        table, index = publish(values), faiss.IndexFlatIP(shape[1])
        index.add(values)
        floor = floor_of(daemon, values)
        del values
        for count in BATCHES:
            queries = random_rows(count, shape[1], seed=1)
            calls = [partial(gpureduce.search, table, queries, k) for k in (K, LARGE_K)]
            calls += [partial(ask_faiss, index, queries, least) for least in (FAISS_THRESHOLD, 0)]
            np.testing.assert_allclose(calls[0]()[0], calls[-1]()[0], rtol=1e-4)
            ours, large, usual, blas = best_times(calls, arguments.repeats)
            print(f"{shape!s:16}{count:8}{ours * 1e3:10.2f}{floor / ours:8.0%}", end="")
            print(f"{usual * 1e3:10.1f}{blas * 1e3:10.1f}", end="")
            print(f"{min(usual, blas) / ours:9.1f}x{large / ours:9.2f}x")


def kinds(daemon, arguments):
    """One query's share of the memory floor, and the milliseconds of 256 queries."""
    metrics = "dot", "cosine", "l2"
    print(f"\n{'Table':16}{'type':>8}" + "".join(f"{metric:>18}" for metric in metrics))
    for shape in arguments.tables:
        queries = random_rows(BATCHES[-1], shape[1], seed=1)
        for dtype in np.float32, np.float16, np.int8:
            values = random_rows(*shape)
            values *= 250
            values = values.astype(dtype, copy=False)
            search = partial(gpureduce.search, publish(values), k=K)
            floor = floor_of(daemon, values)
            one, many = (
                best_times([partial(search, asked, metric=metric) for metric in metrics], repeats)
                for asked, repeats in ((queries[0], arguments.repeats), (queries, 2))
            )
            cells = (f"{floor / a:8.0%}{b * 1e3:7.0f} ms" for a, b in zip(one, many, strict=True))
            print(f"{shape!s:16}{values.dtype!s:>8}" + "".join(cells))


def searcher_for(library, place):
    if library == "gpureduce":
        gpureduce.connect(place)
        return partial(gpureduce.search, gpureduce.open_published("table"), k=K)
    table = np.load(place, mmap_mode="r")
    if library == "FAISS":
        return lambda query: faiss.knn(query[None], table, K, faiss.METRIC_INNER_PRODUCT)
    return lambda query: np.argpartition(table @ query, -K)[-K:]


def keep_asking(library, place, depth, seconds, barrier, results):
    search, queries = searcher_for(library, place), random_rows(64, depth, seed=os.getpid())
    search(queries[0])
    barrier.wait()
    times = [time.monotonic()]
    while times[-1] < times[0] + seconds:
        search(queries[len(times) % len(queries)])
        times.append(time.monotonic())
    results.put(times)


def run_crowd(library, place, depth, arguments):
    """Returns the answers per second, and the median and p99 of their times."""
    context = multiprocessing.get_context("spawn")
    barrier, results = context.Barrier(arguments.clients, timeout=120), context.Queue()
    task = library, place, depth, arguments.seconds, barrier, results
    for _ in range(arguments.clients):
        context.Process(target=keep_asking, args=task, daemon=True).start()
    logs = [results.get(timeout=300) for _ in range(arguments.clients)]
    waits = np.concatenate([np.diff(log) for log in logs])
    elapsed = max(log[-1] for log in logs) - min(log[0] for log in logs)
    return len(waits) / elapsed, *np.quantile(waits, [0.5, 0.99])


def crowd(daemon, arguments):
    """The peers' processes have one thread each, and map the same file."""
    print(f"\n{'Table':16}{'library':>10}{'answers/s':>12}{'median ms':>12}{'p99 ms':>10}")
    os.environ.update(ONE_THREAD)
    for shape in arguments.tables:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "table.npy")
            np.save(path, random_rows(*shape))
            publish(np.load(path, mmap_mode="r"))
            for library, place in ("gpureduce", daemon.socket), ("FAISS", path), ("NumPy", path):
                rate, median, p99 = run_crowd(library, place, shape[1], arguments)
                print(f"{shape!s:16}{library:>10}{rate:12.0f}{median * 1e3:12.1f}{p99 * 1e3:10.1f}")


def scratch(daemon, arguments):
    """The table is in a shared buffer here, so that it is not part of the daemon's own memory."""
    print(f"\n{'Rows of 128':16}{'queries':>8}{'k':>8}{'workspace KiB':>16}{'private KiB':>14}")
    for count, k in (1, K), (BATCHES[-1], LARGE_K):
        for rows in 10**4, 10**5, 10**6:
            table, queries = (
                gpureduce.empty((rows, 128), np.float32),
                random_rows(count, 128, seed=1),
            )
            table[:] = random_rows(rows, 128)
            gpureduce.search(table, queries, k)
            workspace = gpureduce.search.explain(table, queries, k).workspace_bytes
            private = private_bytes(daemon)
            print(f"{rows:<16}{count:8}{k:8}{workspace / 1024:16.0f}{private / 1024:14.0f}")


def shapes(text):
    return [tuple(map(int, shape.split("x"))) for shape in text.split(",")]


def main():
    parts = {part.__name__: part for part in (batches, kinds, crowd, scratch)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(parts))
    parser.add_argument("--tables", type=shapes, default=TABLES)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--repeats", type=int, default=9)
    parser.add_argument("--clients", type=int, default=16)
    parser.add_argument("--seconds", type=float, default=4, help="for which each crowd searches")
    arguments = parser.parse_args()
    for name in arguments.parts or parts:
        with Daemon(threads=arguments.threads, resident_bytes="16G") as daemon:
            gpureduce.connect(daemon.socket)
            parts[name](daemon, arguments)
            gpureduce.disconnect()


if __name__ == "__main__":
    main()
