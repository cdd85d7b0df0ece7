"""A program for whichever gpureduce package is on the path. Prints JSON for test_python.py."""

import inspect
import json
import pickle
import sys

import gpureduce
import numpy as np

from release.jobs import VARIATIONS, matrix, options_of, second_inputs

DTYPES = {"f16": np.float16, "f64": np.float64, "i32": np.int32}


def parameters_of(function):
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):  # It is not callable, or is built into Python.
        return None
    return [[each.name, each.kind.name, repr(each.default)] for each in parameters]


def describe(value):
    """What a program may rely on in a public class, function or constant."""
    if isinstance(value, type):
        bases = [base.__name__ for base in value.__mro__ if not base.__name__.startswith("_")]
        return {"bases": bases, "fields": getattr(value, "_fields", [])}
    if isinstance(value, np.dtype):
        return {"value": repr(value)}
    return {"parameters": parameters_of(value)}


def is_public(member):
    protocols = "__array__ __await__ __call__ __getitem__ __len__ __setitem__"
    return not member.startswith("_") or member in protocols.split()


def interface():
    names = {"__version__": {"value": type(gpureduce.__version__).__name__}}
    for name in gpureduce.__all__:
        value = getattr(gpureduce, name)
        names[name] = describe(value)
        if isinstance(value, type):
            for member in filter(is_public, dir(value)):
                names[f"{name}.{member}"] = describe(getattr(value, member))
    return names


def bits_of(result):
    if isinstance(result, tuple):
        return [bits_of(each) for each in result]
    array = np.asarray(result)
    return f"{type(result).__name__} {array.dtype} {array.shape} {array.tobytes().hex()}"


def results_of(operator, x, variation):
    others = second_inputs(operator.__name__)
    options = options_of(operator.__name__, variation)
    options = {name: DTYPES.get(value, value) for name, value in options.items()}

    def call(function):
        if "beta" not in options:
            return function(x, *others, **options)
        result = operator(x, *others, **options | {"beta": 0})
        old = np.ones_like(result[0] if isinstance(result, tuple) else result)
        return function(x, *others, out=old, **options)

    return bits_of((call(operator), call(operator.submit).result()))


def jobs():
    shared = gpureduce.empty(matrix().shape, np.float32)
    shared[...] = matrix()
    inputs = {"array": matrix(), "shared": shared, "resident": gpureduce.resident(matrix())}
    inputs["published"] = gpureduce.publish("python-client", matrix())
    inputs["view"] = inputs["resident"][::-1, ::-1]
    inputs["blocked"] = gpureduce.blocked(matrix(), matrix().shape, "aB8b")
    for dtype in "f2", "f8", "i1", "u2", "i4", "i8", "?":
        inputs[dtype] = np.nan_to_num(matrix(), neginf=0).astype(np.int64).astype(dtype)
    cases = [("array", each) for each in VARIATIONS] + [(kind, {}) for kind in inputs]

    results = {}
    for name in gpureduce.__all__:
        operator = getattr(gpureduce, name)
        if not isinstance(operator, gpureduce.Operator):
            continue
        assert pickle.loads(pickle.dumps(operator)) is operator
        for kind, variation in cases:
            try:
                results[f"{name}|{kind}|{variation}"] = results_of(
                    operator, inputs[kind], variation
                )
            except (gpureduce.Error, TypeError):
                continue
    gpureduce.unpublish("python-client")
    return results


def failures():
    """The class of the exception for each of some common mistakes."""
    x = matrix()
    mistakes = {
        "axis": lambda: gpureduce.sum(x, 5),
        "word": lambda: gpureduce.sum(x, nan="skip"),
        "range": lambda: gpureduce.norm(x, p=0.5),
        "foreign option": lambda: gpureduce.sum(x, p=3),
        "unknown option": lambda: gpureduce.sum(x, colour=3),
        "k": lambda: gpureduce.topk(x, 0),
        "beta without out": lambda: gpureduce.sum(x, beta=1),
        "shape of out": lambda: gpureduce.sum(x, 1, out=np.zeros(3, np.float32)),
        "type": lambda: gpureduce.sum(x.astype(complex)),
        "device": lambda: gpureduce.sum(x, device="gpu"),
        "name": lambda: gpureduce.open_published("nothing"),
    }
    results = {}
    for name, mistake in mistakes.items():
        try:
            results[name] = repr(mistake())
        except Exception as error:
            results[name] = type(error).__name__
    return results


if __name__ == "__main__":
    report = {"interface": interface, "jobs": jobs, "failures": failures}[sys.argv[1]]()
    json.dump({"package": gpureduce.__file__, "report": report}, sys.stdout)
