"""The input and the options with which the library, the command line and Python run every operator.

Each operator is tried with each variation, and the jobs that a release refuses are left out.
"""

import numpy as np

ROWS, COLUMNS = 4, 40
DEFAULT = "default"  # The option is not given.

# The keys are Python's keywords. Every job folds axis 1 unless its variation names another.
VARIATIONS = [
    {},
    {"axis": 0},
    {"axis": DEFAULT},
    {"keepdims": True},
    {"dtype": "f16"},
    {"dtype": "i32"},
    {"dtype": "i32", "round": "trunc"},
    {"alpha": 0.3},
    {"beta": 0.7},
    {"nan": "omit"},
    {"nan": "zero"},
    {"accumulate": "f64"},
    {"indices": True},
    {"indices": True, "tie": "last"},
    {"tie": "last"},
    {"nan_index": "last"},
    {"index_offset": 1000},
    {"axis": (0, 1)},
    {"axis": (0, 1), "whole_shape": (9, 100)},
    {"p": 1},
    {"p": 3},
    {"eps": 200},
    {"eps": 200, "eps_mode": "max"},
    {"no_root": True},
    {"correction": 1},
    {"temperature": 0.7},
    {"masked": "zero"},
    {"k": 7},
    {"scores": "probabilities"},
    {"scores": "log-probabilities", "temperature": 0.7},
    {"device": "cpu", "deadline": 60},
    {"follows": True},
]


def matrix():
    """Row 0 is ordinary, row 1 has equal extremes, row 2 has two NaNs, and row 3 is masked."""
    x = np.float32((np.arange(ROWS * COLUMNS) * 7919 % 1009 - 400) / 97).reshape(ROWS, COLUMNS)
    x[1, [3, 30]], x[1, [5, 20]], x[1, 9] = 7.7, -7.1, 0
    x[2, [11, 33]] = np.nan
    x[3] = -np.inf
    return x


def second_inputs(operator):
    """What an operator takes after the matrix: a gradient, an index for each row, or nothing."""
    if operator.endswith("backward"):
        return [np.float32(np.arange(ROWS * COLUMNS) % 13 / 7).reshape(ROWS, COLUMNS)]
    return [np.arange(ROWS, dtype=np.int64) * 3] if operator == "logprob" else []


def options_of(operator, variation):
    options = {"axis": 1, "k": 3 if operator == "topk" else DEFAULT} | variation
    return {name: value for name, value in options.items() if value != DEFAULT}


def assert_same_results(got, released):
    """Both map the description of a job to its result. Today's code may know more jobs."""
    assert released
    changed = {job: (was, got.get(job)) for job, was in released.items() if got.get(job) != was}
    assert changed == {}
