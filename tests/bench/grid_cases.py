"""The grid: every operator, type and kind of shape, and the one call that does each elsewhere."""

import functools
import itertools
import random
import warnings
from typing import NamedTuple

import gpureduce
import ml_dtypes
import numpy as np
from gpureduce import _native

FLOATS = {"f16": np.float16, "bf16": ml_dtypes.bfloat16, "f32": np.float32, "f64": np.float64}
INTEGERS = {"bool": np.bool_, "i8": np.int8, "u8": np.uint8, "i16": np.int16, "u16": np.uint16}
INTEGERS |= {"i32": np.int32, "u32": np.uint32, "i64": np.int64}
TYPES = INTEGERS | FLOATS

# About how long a row is, and the range from which its exact length is drawn.
LENGTHS = {3: (2, 4), 10: (7, 14), 100: (70, 140), 4000: (2800, 5600), 10**6: (700_000, 1_400_000)}
SHARE_OF_NAN = 0.01
PERIOD = 1_048_573


class Case(NamedTuple):
    op: str
    dtype: str
    about: int
    is_inner: bool
    omits: bool
    length: int = 0
    rows: int = 0
    k: int = 0

    @property
    def shape(self):
        return (self.rows, self.length) if self.is_inner else (self.length, self.rows)

    @property
    def axis(self):
        return int(self.is_inner)

    @property
    def is_decided_early(self):
        """Whether the first elements of a row settle its result, so that the rest need no read."""
        if self.dtype == "bool" and self.op.endswith(("min", "max")):
            return True
        return self.op == "any" or (self.op == "all" and self.dtype not in FLOATS)

    def __str__(self):
        name = self.op + f" k={self.k}" * (self.op == "topk") + " omit" * self.omits
        return f"{name} {self.dtype} {self.shape[0]}x{self.shape[1]} axis {self.axis}"


# ---- Data ----


def values(dtype, count, has_nan, seed):
    """Floats have either sign, and sizes from 1/2 to 2. Integers go up to 100 in size."""
    numbers, period = np.random.default_rng(seed), min(count, PERIOD)
    if dtype in FLOATS:
        some = numbers.choice([-1, 1], period) * 2 ** numbers.uniform(-1, 1, period)
        some[numbers.random(period) < SHARE_OF_NAN * has_nan] = np.nan
    elif dtype == "bool":
        some = numbers.integers(0, 2, period)
    else:
        some = numbers.integers(-100 if dtype[0] == "i" else 0, 101, period)
    return np.resize(some.astype(TYPES[dtype]), count)


def shared(array):
    copy = gpureduce.empty(np.shape(array), array.dtype)
    copy[...] = array
    return copy


def others_of(case, second):
    """The arguments between x and the axis. `second` gives another tensor like x."""
    if case.op.endswith("backward") or case.op in ("vecdot", "cosine"):
        return (second(),)
    if case.op == "logprob":
        return (np.arange(case.rows) % case.length,)
    return {"topk": (case.k,), "quantile": (0.9,)}.get(case.op, ())


def our_call(case, x, others, **options):
    operator = getattr(gpureduce, case.op.replace("-", "_"))
    options |= {"nan": "omit"} if case.omits else {}
    return functools.partial(operator, x, *others, axis=case.axis, **options)


# ---- Peers. Each takes x, the other arguments and the axis, and most also take `out`. ----


def numpy_peers():
    same = "sum", "mean", "prod", "min", "max", "argmin", "argmax", "var", "std"
    same += "median", "quantile"
    peers = {(name, False): getattr(np, name) for name in (*same, "any", "all")}
    peers |= {(name, True): getattr(np, "nan" + name) for name in same}
    peers["count-nonzero", False] = np.count_nonzero
    peers["norm", False] = np.linalg.norm
    peers["absmax", False] = lambda x, axis: np.linalg.norm(x, np.inf, axis)
    if hasattr(np, "vecdot"):
        peers["vecdot", False] = np.vecdot
    return peers


def pytorch_peers():
    import torch

    aten, functional = torch.ops.aten, torch.nn.functional

    def by_dim(function, **fixed):
        return lambda *inputs, axis, **out: function(*inputs, dim=axis, **fixed, **out)

    def forward(function):
        return lambda x, axis, **out: function(x, axis, False, **out)

    def backward(function, name):
        return lambda y, dy, axis, out=None: function(
            dy, y, axis, y.dtype, **({} if out is None else {name: out})
        )

    def logprob(x, targets, axis):
        x, targets = (x, targets) if axis else (x[None], targets[None])
        return functional.cross_entropy(x, targets, reduction="none")

    same = "sum", "mean", "prod", "argmin", "argmax", "any", "all", "logsumexp", "topk"
    plain = {name: by_dim(getattr(torch, name)) for name in (*same, "median", "quantile")}
    plain |= {
        "min": by_dim(torch.amin),
        "max": by_dim(torch.amax),
        "absmax": by_dim(torch.linalg.vector_norm, ord=np.inf),
        "norm": by_dim(torch.linalg.vector_norm),
        "count-nonzero": by_dim(torch.count_nonzero),
        "var": by_dim(torch.var, correction=0),
        "std": by_dim(torch.std, correction=0),
        "softmax": forward(aten._softmax),
        "log-softmax": forward(aten._log_softmax),
        "softmax-backward": backward(aten._softmax_backward_data, "grad_input"),
        "log-softmax-backward": backward(aten._log_softmax_backward_data, "out"),
        "logprob": logprob,
        "vecdot": by_dim(torch.linalg.vecdot),
        "cosine": by_dim(functional.cosine_similarity),
    }
    omitting = "sum", "mean", "median", "quantile"
    return {(name, False): peer for name, peer in plain.items()} | {
        (name, True): by_dim(getattr(torch, "nan" + name)) for name in omitting
    }


def as_tensor(given):
    import torch

    if not isinstance(given, np.ndarray):
        return given
    if given.dtype == ml_dtypes.bfloat16:
        return torch.from_numpy(given.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(given)


PEERS = {"NumPy": functools.cache(numpy_peers), "PyTorch": functools.cache(pytorch_peers)}
REFUSALS = TypeError, RuntimeError, ValueError, KeyError


def peer_call(peer, case, x, others):
    """It raises one of REFUSALS, now or when it is called, if the peer lacks this case."""
    inputs = map(as_tensor, (x, *others)) if peer == "PyTorch" else (x, *others)
    return functools.partial(PEERS[peer]()[case.op, case.omits], *inputs, axis=case.axis)


def tiny(case):
    """The case in small, and its inputs. Two NaNs leave a row an odd length, for the median."""
    case = case._replace(length=5, rows=4, k=2)
    x, y = (values(case.dtype, 20, False, seed).reshape(case.shape) for seed in (0, 1))
    if case.omits:
        x[1:3, 1:3] = np.nan
    return case, x, others_of(case, lambda: y)


def sizes_in(result):
    """Of the values, if there are indices too. cross_entropy gives logprob with the other sign."""
    result = result[0] if isinstance(result, tuple) else result
    return abs(np.asarray(result.tolist(), float)).ravel()


def abilities(peer, case):
    """Whether the peer gives our result for the case, and whether it can also reuse its output."""
    small = tiny(case)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            call = peer_call(peer, *small)
            result = call()
        except REFUSALS:
            return False, False
        ours = our_call(*small, device="local")()
        agrees = np.allclose(sizes_in(result), sizes_in(ours), rtol=0.05, atol=0.05)
        try:
            call(out=result)
        except REFUSALS:
            return agrees, False
    return agrees, True


# ---- Drawing ----


def draw(seed, count, elements, peers):
    dice = random.Random(seed)
    both = False, True
    grid = itertools.product(_native.OPERATORS, TYPES, LENGTHS, both, both)
    grid = [
        case for case in itertools.starmap(Case, grid) if case.dtype in FLOATS or not case.omits
    ]
    dice.shuffle(grid)
    for case in itertools.islice(
        (case for case in grid if any(abilities(peer, case)[0] for peer in peers)), count
    ):
        length = min(dice.randint(*LENGTHS[case.about]), elements // 2)
        yield case._replace(
            length=length, rows=elements // length, k=dice.randint(1, min(length, 10))
        )
