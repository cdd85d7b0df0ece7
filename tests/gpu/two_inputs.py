"""Jobs with two inputs whose tensors lie where a test wants them, and their results as bytes."""

import math
from contextlib import ExitStack

import numpy as np

from service.wire import DTYPE_NUMBERS, job, pb, succeeded, view

NUMBERS = DTYPE_NUMBERS | {np.dtype("i1"): pb.I8, np.dtype("?"): pb.BOOL}
NUMBERS[np.dtype("V88")] = pb.COMPARISON
WORDS = {pb.F32: 1, pb.COMPARISON: 22}


def random(shape, dtype="f4", seed=0):
    generator = np.random.default_rng([seed, *np.atleast_1d(shape)])
    if np.dtype(dtype).kind == "f":
        return generator.standard_normal(shape).astype(dtype)
    return generator.integers(0, 2 if dtype == "?" else 256, shape).astype(dtype)


def outputs_of(request):
    """The buffer of each, and its length in words of four bytes."""
    for operand in request.job.operands:
        if operand.role in (pb.OUT, pb.INDICES):
            tensor = operand.tensor
            yield tensor.buffer, math.prod(tensor.shape) * WORDS.get(tensor.dtype, 2)


class Tensors(ExitStack):
    """Puts arrays in buffers of a client, with their strides, and frees those in the end."""

    def __init__(self, client, on_host=()):
        super().__init__()
        self.client, self.on_host = client, on_host

    def place(self, name, array):
        whole = array if array.base is None else array.base
        size = max(whole.nbytes + 3, 4) // 4 * 4
        shared = name in self.on_host
        handle = self.client.share(size).handle if shared else self.client.allocate(size)
        self.callback(self.client.release, handle)
        if whole.size:
            self.client.write(handle, whole)
        return view(
            handle,
            *array.shape,
            dtype=NUMBERS[array.dtype],
            strides=[stride // array.itemsize for stride in array.strides] if array.size else None,
            offset=array.ctypes.data - whole.ctypes.data if array.size else 0,
        )

    def request(self, op, **fields):
        """Arrays among the fields become tensors."""
        for name, value in fields.items():
            fields[name] = self.place(name, value) if isinstance(value, np.ndarray) else value
        return job(op, **fields)

    def results(self, request):
        """The bytes of the outputs of a job that has run."""
        return [self.client.read(*output).tobytes() for output in outputs_of(request)]

    def spoil_results(self, request):
        for handle, words in outputs_of(request):
            self.client.write(handle, np.full(words, 7, "f4"))


def run(client, op, on_host=(), **fields):
    with Tensors(client, on_host) as tensors:
        request = tensors.request(op, **fields)
        succeeded(client.ask(request))
        return tensors.results(request)


def search_fields(table, queries, k, out="f4", **options):
    shape = (*queries.shape[:-1], k)
    outputs = {"out": np.zeros(shape, out), "indices": np.zeros(shape, "i8")}
    return {"x": table, "queries": queries, "k": k, **outputs, **options}
