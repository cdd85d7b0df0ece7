"""Peers for the softmax family, which answer like peers.py: softmax_peers.py compiled | cudnn"""

import ctypes
import functools
import math
import sys
import traceback

import peers
import torch

FORWARD = {"softmax": torch.softmax, "log-softmax": torch.log_softmax}


def finish(row):
    if row.device == "gpu":
        torch.cuda.synchronize()


# It compiles once for each row. PyTorch allows eight, and there are seven.
@torch.compile(dynamic=False, fullgraph=True)
def compute(x, op, axis):
    return FORWARD[op](x, axis)


def compiled(row):
    """torch.compile. It takes its output from PyTorch's cache, which spares it a copy."""
    if row.op not in FORWARD:
        return None
    trial = peers.pytorch(row)

    def run():
        trial.out.data = compute(trial.x, row.op, *row.axes)
        finish(row)

    return trial._replace(run=run)


# The numbers are those of cudnn_graph.h and cudnn_ops.h.
CUDNN_TYPES = {"f32": 0, "f16": 2, "bf16": 9}
CUDNN_ALGORITHMS = {"softmax": 1, "log-softmax": 2}
CUDNN_NCHW, CUDNN_ALONG_CHANNELS = 0, 1


@functools.cache
def cudnn_library():
    """The one that PyTorch has loaded."""
    major = torch.backends.cudnn.version() // 10000
    return ctypes.CDLL(f"libcudnn.so.{major}")


def cudnn_call(name, *arguments):
    if status := getattr(cudnn_library(), f"cudnn{name}")(*arguments):
        raise RuntimeError(f"cudnn{name} returned {status}")


def cudnn_create(name):
    handle = ctypes.c_void_p()
    cudnn_call(f"Create{name}", ctypes.byref(handle))
    return handle


def cudnn(row):
    algorithm = CUDNN_ALGORITHMS.get(row.op.removesuffix("-backward"))
    if not algorithm:
        return None
    trial, (axis,) = peers.pytorch(row), row.axes
    extents = math.prod(row.shape[:axis]), row.shape[axis], math.prod(row.shape[axis + 1 :]), 1
    shape = cudnn_create("TensorDescriptor")
    cudnn_call("SetTensor4dDescriptor", shape, CUDNN_NCHW, CUDNN_TYPES[row.dtype], *extents)

    def described(*tensors):
        return [part for one in tensors for part in (shape, ctypes.c_void_p(one.data_ptr()))]

    one, zero = ctypes.pointer(ctypes.c_float(1)), ctypes.pointer(ctypes.c_float(0))
    inputs = described(trial.x) if trial.dy is None else described(trial.x, trial.dy)
    arguments = [cudnn_create(""), algorithm, CUDNN_ALONG_CHANNELS, one, *inputs, zero]
    arguments += described(trial.out)

    def run():
        cudnn_call("SoftmaxForward" if trial.dy is None else "SoftmaxBackward", *arguments)
        finish(row)

    return trial._replace(run=run)


def forgiving(peer):
    """A row that a peer fails on must not cost the run its other figures."""

    @functools.wraps(peer)
    def attempt(row):
        try:
            trial = peer(row)
            if trial:
                trial.run()
        except Exception:
            traceback.print_exc()
            return None
        return trial

    return attempt


if __name__ == "__main__":
    peers.serve(forgiving({"compiled": compiled, "cudnn": cudnn}[sys.argv[1]]))
