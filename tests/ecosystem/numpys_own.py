"""A plugin for pytest, which runs NumPy's own tests on the functions of gpureduce.numpy.

It puts those named in $GRED_REPLACED in the place of NumPy's, and writes to $GRED_OUTCOMES how each
test has ended, and whether it ran any job.
"""

import json
import os

import gpureduce.numpy
import numpy
import pytest
from gpureduce import _casting

for name in os.environ["GRED_REPLACED"].split():
    setattr(numpy, name, getattr(gpureduce.numpy, name))

outcomes = {}
jobs = []


@pytest.fixture(autouse=True)
def count_jobs(monkeypatch):
    run = _casting.run
    jobs.clear()
    monkeypatch.setattr(_casting, "run", lambda *a, **k: jobs.append(a[1]) or run(*a, **k))


def pytest_runtest_logreport(report):
    if report.when == "call" or not report.passed:
        name = report.nodeid.partition("::")[2]
        outcomes[name] = report.outcome, bool(jobs), report.longreprtext[-1500:]


def pytest_sessionfinish():
    with open(os.environ["GRED_OUTCOMES"], "w") as file:
        json.dump(outcomes, file)
