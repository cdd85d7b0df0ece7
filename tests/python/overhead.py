"""What a blocking call on 4 KiB costs from Python, and from C: `python3 tests/python/overhead.py`.

One thread takes turns between the two, in short rounds against one daemon, so both meet the same
machine. The figures are medians of single calls, and of the differences between neighbouring
rounds. The Python side also makes its result array.
"""

import argparse
import ctypes
import os
import sys
import time
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))
from harness import BUILD, Daemon

sys.path.insert(0, str(BUILD / "python"))
import gpureduce

CALLS_IN_A_ROUND = 200


def address(array):
    return ctypes.c_void_p(array.ctypes.data)


def round_in_python(operator, arguments, keywords):
    times, clock = [], time.perf_counter_ns
    for _ in range(CALLS_IN_A_ROUND):
        start = clock()
        result = operator(*arguments, **keywords)
        times.append(clock() - start)
    return times, result[0] if type(result) is tuple else result


def compare(time_calls, client, c_x, c_result, rounds, operator, *inputs, **keywords):
    number = gpureduce._native.OPERATORS[operator.__name__][0]
    in_c, in_python = np.empty((2, rounds, CALLS_IN_A_ROUND), np.int64)
    for turn in range(rounds):
        arguments = address(c_x), address(c_result), CALLS_IN_A_ROUND, address(in_c[turn])
        assert time_calls(client, number, *arguments) == 0
        in_python[turn], result = round_in_python(operator, inputs, keywords)
    assert result.tobytes() == c_result[: result.size].tobytes()
    differences = np.median(in_python, 1) - np.median(in_c, 1)
    return [np.median(times) / 1000 for times in (in_c, in_python, differences)]


def measure(daemon, rounds):
    library = ctypes.CDLL(BUILD / "lib" / "libgred_overhead.so")
    library.gred_buffer_data.restype = ctypes.POINTER(ctypes.c_float)
    client, buffer = ctypes.c_void_p(), ctypes.c_void_p()
    assert library.gred_connect(daemon.socket.encode(), ctypes.byref(client)) == 0
    assert library.gred_shared_alloc(client, ctypes.c_uint64(4096), ctypes.byref(buffer)) == 0
    gpureduce.connect(daemon.socket)
    gpureduce.set_local_threads(0)

    plain = np.random.default_rng(0).standard_normal(1024, np.float32)
    shared = gpureduce.empty(1024, np.float32)
    c_shared = np.ctypeslib.as_array(library.gred_buffer_data(buffer), (1024,))
    shared[:] = c_shared[:] = plain
    c_result = np.empty(1024, np.float32)
    for operator in gpureduce.sum, gpureduce.softmax:
        for memory, x, c_x in ("plain", plain, plain), ("shared", shared, c_shared):
            times = compare(library.time_calls, client, c_x, c_result, rounds, operator, x, axis=0)
            yield f"{operator.__name__}, {memory} input", *times
    table, query = gpureduce.publish("table", plain.reshape(8, 128)), plain[:128]
    search = gpureduce.search, table, query, 10
    times = compare(library.time_searches, client, query, c_result, rounds, *search)
    yield "search, published table", *times
    gpureduce.unpublish("table")
    gpureduce.disconnect()
    gpureduce.set_local_threads(None)
    library.gred_disconnect(client)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=100)
    parser.add_argument("--one-core", action="store_true", help="share one core with the daemon")
    arguments = parser.parse_args()
    if arguments.one_core:
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    print(f"{'microseconds':24}{'C':>8}{'Python':>8}{'more':>8}")
    with Daemon() as daemon:
        for name, in_c, in_python, more in measure(daemon, arguments.rounds):
            print(f"{name:24}{in_c:8.1f}{in_python:8.1f}{more:8.1f}")


if __name__ == "__main__":
    main()
