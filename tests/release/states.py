"""Partial states as a release wrote them. `python3 -m release.states NAME` stores them.

A case is an operator, a type and some options. The file holds the states of the two halves of three
rows, and the results that the release merged them to.
"""

import json
import sys
from pathlib import Path

import numpy as np

from release.versions import build_release
from service.wire import DTYPES, Client, inline, job, pb, succeeded

ROWS, HALF = 3, 4

# The first row has a NaN of each sign, the second infinities, and the third equal extremes.
FLOATS = [
    [1, np.nan, 2.5, -3, -np.nan, 0.1, 7, -0.0],
    [0, -np.inf, 4, 0.3, 2, np.inf, -1, 0],
    [12.25, 0.333, 1.5, 2.1, 0.333, 6e-3, 12.25, 9],
]
INTEGERS = [[1, 0, 2, -3, 9, 4, 7, -3], [0] * 8, [2**31 - 1, 3, 1, 2, 3, 6, 2**31 - 1, 9]]

# The types and options that change what a state holds.
TYPES = ["F16", "F32", "F64", "I32"]
OPTIONS = {
    "SUM": [{"nan": "NAN_OMIT"}, {"accumulate": "F64"}],
    "MEAN": [{"nan": "NAN_OMIT"}],
    "PROD": [{"accumulate": "F64"}],
    "ARGMIN": [{"nan": "NAN_OMIT"}],
    "ARGMAX": [{"tie": "LAST"}, {"nan_index": "LAST"}],
    "NORM": [{"p": 1}, {"p": 3}, {"p": "inf"}, {"p": 3, "accumulate": "F64"}],
    "VAR": [{"nan": "NAN_OMIT"}],
    "LOGSUMEXP": [{"accumulate": "F64"}],
    "STATS": [{"tie": "LAST"}],
}


def path_of(release_name):
    return Path(__file__).with_name("states") / f"{release_name}.jsonl"


def stored(release_name):
    return [json.loads(line) for line in path_of(release_name).read_text().splitlines()]


def kind_of(case):
    """The type and the size of a case's states."""
    return (pb.SUMMARY_STATE, 128) if case["op"] == "STATS" else (pb.STATE, 64)


def request_for(case, x, out=None, **fields):
    options = {name: float(v) if name == "p" else v for name, v in case["options"].items()}
    return job(getattr(pb, case["op"]), x, out, **options, **fields)


def states_of_half(client, case, half):
    """Gives each row's state in hex without its trailing zeros, or None if the job is refused."""
    dtype = np.dtype(DTYPES[getattr(pb, case["dtype"])])
    x = np.array(FLOATS if dtype.kind == "f" else INTEGERS, dtype)[:, half * HALF :][:, :HALF]
    kind, size = kind_of(case)
    out = pb.Tensor(dtype=kind, shape=[ROWS], data=bytes(size * ROWS))
    has_indices = case["op"] in ("MIN", "MAX", "ABSMAX", "ARGMIN", "ARGMAX", "STATS")
    offset = half * HALF if has_indices else 0
    reply = client.ask(request_for(case, inline(x), out, axes=[1], index_offset=offset))
    if reply.status:
        return None
    data = reply.outputs[0].tensor.data
    return [data[at : at + size].rstrip(b"\0").hex() for at in range(0, len(data), size)]


def merge(client, case, first, second):
    kind, size = kind_of(case)
    data = b"".join(bytes.fromhex(state).ljust(size, b"\0") for state in first + second)
    x = pb.Tensor(dtype=kind, shape=[2, ROWS], data=data)
    request = request_for(case, x, axes=[0], state_source=case["dtype"])
    return succeeded(client.ask(request)).outputs[0].tensor.data.hex()


def written_by(daemon):
    """Tries every operator, so the cases cover all that have states in this daemon."""
    cases = []
    with Client(daemon) as client:
        for op in pb.Operator.keys():  # noqa: SIM118 (it is no dictionary)
            variants = [(dtype, {}) for dtype in TYPES] + [("F32", o) for o in OPTIONS.get(op, [])]
            for dtype, options in variants:
                case = {"op": op, "dtype": dtype, "options": options}
                halves = [states_of_half(client, case, half) for half in (0, 1)]
                if all(halves):
                    cases.append(case | {"halves": halves, "result": merge(client, case, *halves)})
    return cases


if __name__ == "__main__":
    with build_release(sys.argv[1]).daemon() as released_daemon:
        lines = [json.dumps(case) + "\n" for case in written_by(released_daemon)]
    path_of(sys.argv[1]).write_text("".join(lines))
