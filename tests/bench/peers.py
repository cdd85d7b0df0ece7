"""The benchmark's peers: peers.py pytorch | numpy | onednn PATH/libdnnl.so.3

Each line in is `DEVICE THREADS REPEATS OP DTYPE AXES EXTENT...`. Each line out is the best time in
seconds, or `nan` if the peer has no such operator. Outputs are allocated beforehand.
"""

import ctypes
import functools
import math
import os
import sys
import time
from collections import namedtuple

import numpy as np

# A peer that takes this long for a row is far behind, and more runs would only delay the others.
PATIENCE_SECONDS = 0.3

# OpenMP workers spin for a while after their last job, on cores that the next in turn needs.
SPIN_SECONDS = 0.02

Row = namedtuple("Row", "device threads op dtype axes shape")

# `run` computes the row; `fetch` takes x, dy or out, and an index, and gives a NumPy array.
Trial = namedtuple("Trial", "run fetch x dy out")


def kept_shape(row):
    if "softmax" in row.op:
        return row.shape
    return tuple(1 if axis in row.axes else extent for axis, extent in enumerate(row.shape))


@functools.cache
def pattern(seed):
    """Like gpureduce's input: either sign, sizes from 1/8 to 2, and a prime period."""
    random = np.random.default_rng(seed)
    return (random.choice([-1, 1], 262139) * 2 ** random.uniform(-3, 1, 262139)).astype(np.float32)


def numpy_type(dtype):
    if dtype == "bf16":
        import ml_dtypes

        return ml_dtypes.bfloat16
    return {"f32": np.float32, "f16": np.float16}[dtype]


def numpy_inputs(row):
    def make(seed):
        return np.resize(pattern(seed).astype(numpy_type(row.dtype)), row.shape)

    return make(0), make(1) if "backward" in row.op else None


# ---- NumPy, which has one thread. It is the reference as well. ----


def shifted(x, axes, out):
    peak = np.max(x, axes, keepdims=True)
    return peak, np.subtract(x, peak, out=out)


def total(x, axes):
    return np.sum(x, axes, np.promote_types(x.dtype, np.float32), keepdims=True)


def softmax(x, dy, axes, out, spare):
    np.exp(shifted(x, axes, out)[1], out=out)
    out *= (1 / total(out, axes)).astype(out.dtype)


def log_softmax(x, dy, axes, out, spare):
    np.exp(shifted(x, axes, out)[1], out=spare)
    out -= np.log(total(spare, axes)).astype(out.dtype)


def logsumexp(x, dy, axes, out, spare):
    peak, _ = shifted(x, axes, spare)
    np.add(peak, np.log(total(np.exp(spare, out=spare), axes)), out=out)


def softmax_backward(y, dy, axes, out, spare):
    np.subtract(dy, total(np.multiply(y, dy, out=out), axes), out=out)
    out *= y


def log_softmax_backward(y, dy, axes, out, spare):
    np.multiply(np.exp(y, out=out), -total(dy, axes), out=out)
    out += dy


def norm(x, dy, axes, out, spare):
    np.sqrt(total(np.multiply(x, x, out=spare), axes), out=out)


def reduction(function, one_axis=False):
    return lambda x, dy, axes, out, spare: function(
        x, axes[0] if one_axis else axes, out=out, keepdims=True
    )


NUMPY = {
    "sum": reduction(np.sum),
    "mean": reduction(np.mean),
    "max": reduction(np.max),
    "argmax": reduction(np.argmax, one_axis=True),
    "argmin": reduction(np.argmin, one_axis=True),
    "var": reduction(np.var),
    "norm": norm,
    "logsumexp": logsumexp,
    "softmax": softmax,
    "log-softmax": log_softmax,
    "softmax-backward": softmax_backward,
    "log-softmax-backward": log_softmax_backward,
}


def numpy_trial(row, x, dy):
    # Sums are made in the output's type, and 16 bits would lose them.
    wide = x.dtype if "softmax" in row.op else np.promote_types(x.dtype, np.float32)
    out = np.zeros(kept_shape(row), np.int64 if row.op.startswith("arg") else wide)
    run = functools.partial(NUMPY[row.op], x, dy, row.axes, out, np.empty_like(x))
    return Trial(run, np.ndarray.__getitem__, x, dy, out)


def numpy(row):
    return numpy_trial(row, *numpy_inputs(row)) if row.device == "cpu" else None


# ---- PyTorch ----


def pytorch(row):
    import torch

    torch.set_num_threads(row.threads)
    aten, axes, device = torch.ops.aten, row.axes, "cuda" if row.device == "gpu" else "cpu"
    dtype = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}[row.dtype]

    def make(seed):
        period, count = torch.from_numpy(pattern(seed)).to(device, dtype), math.prod(row.shape)
        return period.repeat(count // len(period) + 1)[:count].view(row.shape)

    x, dy = make(0), make(1) if "backward" in row.op else None
    out_dtype = torch.int64 if row.op.startswith("arg") else dtype
    out = torch.zeros(kept_shape(row), dtype=out_dtype, device=device)
    kept = {"keepdim": True, "out": out}
    compute = {
        "sum": lambda: torch.sum(x, axes, **kept),
        "mean": lambda: torch.mean(x, axes, **kept),
        "max": lambda: torch.amax(x, axes, **kept),
        "argmax": lambda: torch.argmax(x, *axes, **kept),
        "argmin": lambda: torch.argmin(x, *axes, **kept),
        "norm": lambda: torch.linalg.vector_norm(x, 2, axes, **kept),
        "var": lambda: torch.var(x, axes, correction=0, **kept),
        "logsumexp": lambda: torch.logsumexp(x, axes, **kept),
        "softmax": lambda: aten._softmax.out(x, *axes, False, out=out),
        "log-softmax": lambda: aten._log_softmax.out(x, *axes, False, out=out),
        "softmax-backward": lambda: aten._softmax_backward_data.out(
            dy, x, *axes, dtype, grad_input=out
        ),
        "log-softmax-backward": lambda: aten._log_softmax_backward_data.out(
            dy, x, *axes, dtype, out=out
        ),
    }[row.op]

    def run_on_gpu():
        compute()
        torch.cuda.synchronize()

    def fetch(tensor, index):
        return tensor[index].float().cpu().numpy()

    return Trial(run_on_gpu if row.device == "gpu" else compute, fetch, x, dy, out)


# ---- oneDNN 3, through its C interface. The numbers are those of dnnl_types.h. ----

DNNL_UNIMPLEMENTED, DNNL_CPU, DNNL_IN_ORDER, DNNL_INFERENCE, DNNL_TRAINING = 3, 1, 1, 96, 64
DNNL_SRC, DNNL_DST, DNNL_DIFF_SRC, DNNL_DIFF_DST = 1, 17, 129, 145
DNNL_TYPES = {"f16": 1, "bf16": 2, "f32": 3}
DNNL_REDUCTIONS = {"max": 0x2FFF2, "sum": 0x2FFF4, "mean": 0x2FFF6, "norm": 0x2FFF8}
DNNL_SOFTMAXES = {"softmax": 0x30000, "log-softmax": 0x30001}


class DnnlArgument(ctypes.Structure):
    _fields_ = [("number", ctypes.c_int), ("memory", ctypes.c_void_p)]


def onednn(row, path):
    os.environ["OMP_NUM_THREADS"] = str(row.threads)
    library = ctypes.CDLL(path)

    def call(name, *arguments):
        status = getattr(library, f"dnnl_{name}")(*arguments)
        if status:
            kind = NotImplementedError if status == DNNL_UNIMPLEMENTED else RuntimeError
            raise kind(f"dnnl_{name} returned {status}")

    def create(name, *arguments):
        handle = ctypes.c_void_p()
        call(name, ctypes.byref(handle), *arguments)
        return handle

    def describe(shape):
        dims, dtype = (ctypes.c_int64 * 12)(*shape), DNNL_TYPES[row.dtype]
        return create("memory_desc_create_with_strides", len(shape), dims, dtype, None)

    engine = create("engine_create", DNNL_CPU, ctypes.c_size_t(0))
    stream = create("stream_create", engine, DNNL_IN_ORDER)
    source, target = describe(row.shape), describe(kept_shape(row))
    forward, backward = row.op.removesuffix("-backward"), row.op.endswith("-backward")
    if row.op in DNNL_REDUCTIONS:
        options = DNNL_REDUCTIONS[row.op], source, target, ctypes.c_float(2), ctypes.c_float(0)
        plan = create("reduction_primitive_desc_create", engine, *options, None)
    elif forward in DNNL_SOFTMAXES:
        options = DNNL_SOFTMAXES[forward], source, source
        purpose = DNNL_TRAINING if backward else DNNL_INFERENCE
        name = "softmax_forward_primitive_desc_create"
        plan = create(name, engine, purpose, *options, *row.axes, None)
        if backward:
            name = "softmax_backward_primitive_desc_create"
            plan = create(name, engine, *options, source, *row.axes, plan, None)
    else:
        raise NotImplementedError(row.op)
    primitive = create("primitive_create", plan)

    x, dy = numpy_inputs(row)
    out = np.zeros(kept_shape(row), x.dtype)
    if backward:
        arrays = {DNNL_DST: x, DNNL_DIFF_DST: dy, DNNL_DIFF_SRC: out}
    else:
        arrays = {DNNL_SRC: x, DNNL_DST: out}
    arguments = (DnnlArgument * len(arrays))()
    for argument, (number, array) in zip(arguments, arrays.items(), strict=True):
        address = ctypes.c_void_p(array.ctypes.data)
        argument.number = number
        argument.memory = create("memory_create", describe(array.shape), engine, address)

    def run():
        call("primitive_execute", primitive, stream, len(arrays), arguments)
        call("stream_wait", stream)

    return Trial(run, np.ndarray.__getitem__, x, dy, out)


# ---- Timing ----


def is_right(row, trial):
    """Whether the last result is roughly what f64 gives, and so the peer did the same work."""
    last = tuple(
        slice(None) if axis in row.axes else slice(-1, None) for axis in range(len(row.shape))
    )
    x, dy, out = (
        None if tensor is None else trial.fetch(tensor, last).astype(np.float64)
        for tensor in (trial.x, trial.dy, trial.out)
    )
    reference = numpy_trial(row._replace(shape=x.shape), x, dy)
    reference.run()
    return np.abs(out - reference.out).max() <= 0.02 * np.abs(reference.out).max()


def best_time(trial, repeats):
    times = []
    while len(times) <= repeats and (len(times) < 2 or sum(times) < PATIENCE_SECONDS):
        start = time.perf_counter()
        trial.run()
        times.append(time.perf_counter() - start)
    return min(times)


def serve(peer, *options):
    hopeless = {}
    for line in sys.stdin:
        device, threads, repeats, op, dtype, axes, *extents = line.split()
        axes, shape = tuple(map(int, axes.split(","))), tuple(map(int, extents))
        row = Row(device, int(threads), op, dtype, axes, shape)
        seconds = hopeless.get(row)
        if seconds is None:
            try:
                trial = peer(row, *options)
            except NotImplementedError:
                trial = None
            seconds = best_time(trial, int(repeats)) if trial else math.nan
            if trial and not is_right(row, trial):
                print(f"{peer.__name__} is timed on a wrong result: {row}", file=sys.stderr)
            if not seconds < PATIENCE_SECONDS:
                hopeless[row] = seconds
            del trial
            time.sleep(SPIN_SECONDS)
        print(seconds, flush=True)


if __name__ == "__main__":
    serve({peer.__name__: peer for peer in (pytorch, numpy, onednn)}[sys.argv[1]], *sys.argv[2:])
