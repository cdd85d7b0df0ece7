"""A program in which forked clients search a table without a pause, while it is being replaced.

The elements are small integers, so every score is exact, and NumPy gives the only right answer.
"""

import multiprocessing
import os
import time

import gpureduce
import numpy as np

DEPTH, K = 24, 10
FORK = multiprocessing.get_context("fork")


def table_of(version, rows):
    """From half as many rows to one and a half times as many."""
    random = np.random.default_rng(version)
    return random.integers(-50, 50, (random.integers(rows // 2, rows * 3 // 2), DEPTH))


def best_of(table, queries):
    scores = queries @ table.T
    indices = np.argsort(-scores, axis=1, kind="stable")[:, :K]
    return np.take_along_axis(scores, indices, 1), indices


def way_to_search(number, table, query):
    """Messages with their data, repeats of a job that the daemon has kept, and futures."""

    def by_future():
        future = gpureduce.search.submit(table, query, K)
        return future.result(), future.report

    if number % 3 == 0:
        return lambda: gpureduce.search.with_report(table, query, K)
    if number % 3 == 1:
        return by_future
    shared = gpureduce.empty(DEPTH, np.float32)
    shared[...] = query
    outputs = {"out": gpureduce.empty(K, np.float32), "indices": gpureduce.empty(K, np.int64)}
    return lambda: gpureduce.search.with_report(table, shared, K, **outputs)


def client(number, query, answers, published, seen, leave):
    search = way_to_search(number, gpureduce.open_published("table"), query)
    parent = os.getppid()
    while seen[number] < max(answers) and os.getppid() == parent:
        least = max(published.value, seen[number])
        (scores, indices), report = search()
        assert report.version >= least, "an answer came from a version that had been replaced"
        for got, expected in zip((scores, indices), answers[report.version], strict=True):
            assert np.array_equal(got, expected[number]), (report.version, got, expected[number])
        seen[number] = report.version
    leave.wait(60)


def holdings():
    counters = gpureduce.status().counters
    return {name: counters[f"your_{name}"] for name in ("buffers", "resident_bytes", "published")}


def main(clients, replacements, rows):
    versions = range(1, replacements + 2)
    queries = np.random.default_rng(0).integers(-50, 50, (clients, DEPTH))
    answers = {version: best_of(table_of(version, rows), queries) for version in versions}
    published, seen, leave = FORK.RawValue("i"), FORK.RawArray("i", clients), FORK.Event()
    shared = answers, published, seen, leave
    workers = [
        FORK.Process(target=client, args=(number, query, *shared), daemon=True)
        for number, query in enumerate(queries.astype(np.float32))
    ]

    def wait_until(condition):
        while not condition():
            assert not any(worker.exitcode for worker in workers), "a client has failed"
            time.sleep(0.001)

    before = holdings()
    for version in versions:
        table = table_of(version, rows).astype(np.float32)
        assert gpureduce.publish("table", table, replace=True).version == version
        published.value = version
        if version == 1:
            for worker in workers:
                worker.start()

        # Every version answers someone, and the first and the last answer everyone.
        who = min if version in (versions[0], versions[-1]) else max
        wait_until(lambda who=who, version=version: who(seen) == version)

    # The clients are idle now, and still have their handles.
    assert holdings()["resident_bytes"] == table.nbytes
    device = gpureduce.sum.with_report(gpureduce.open_published("table"))[1].device
    leave.set()
    for worker in workers:
        worker.join()
        assert worker.exitcode == 0
    gpureduce.unpublish("table")
    gpureduce.disconnect()
    wait_until(lambda: holdings() == before)
    print(len(versions), "versions answered on", device)
