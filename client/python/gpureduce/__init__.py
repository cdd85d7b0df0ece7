"""Tensor reductions, softmax and exact search, computed by the gpureduce daemon.

    >>> import gpureduce
    >>> gpureduce.sum([[1, 2, 3], [4, 5, 6]], axis=1)
    array([ 6, 15])

Operators take NumPy arrays, DLPack tensors in host memory and `Tensor`s. A call on ordinary arrays
runs in this process. The first that needs a daemon connects to the host's, or starts a private one.
Everything may be used from any thread, and after fork.

The modules `gpureduce.numpy`, `gpureduce.torch` and `gpureduce.dask` have the same operators with
the conventions of those libraries.
"""

import importlib as _importlib
import typing as _typing

from . import _misuse, _native
from ._arrays import empty
from ._dtypes import COMPARISON, COMPARISON_STATE, STATE, SUMMARY, SUMMARY_STATE
from ._errors import (
    CompileError,
    ConnectError,
    CopyWarning,
    DeadlineError,
    DeniedError,
    DeviceError,
    DisconnectedError,
    Error,
    ExistsError,
    ForkedError,
    InvalidError,
    LimitError,
    LostError,
    NoDaemonError,
    NoDeviceError,
    NoMemoryError,
    NotFoundError,
    ProtocolError,
    SkippedError,
    UnsupportedError,
)
from ._futures import Future, Report
from ._job import Explanation, Operator
from ._local_threads import local_threads, set_local_threads
from ._operators import (
    absmax,
    all,
    any,
    argmax,
    argmin,
    compare,
    cosine,
    count_nonzero,
    entropy,
    histogram,
    kl,
    log_softmax,
    log_softmax_backward,
    log_sum,
    logprob,
    logsumexp,
    max,
    mean,
    median,
    min,
    norm,
    prod,
    prod_nonzero,
    quantile,
    search,
    softmax,
    softmax_backward,
    squared_distance,
    stats,
    std,
    sum,
    topk,
    var,
    vecdot,
)
from ._session import Status, connect, disconnect, status
from ._tensors import (
    Published,
    Tensor,
    blocked,
    list_published,
    open_published,
    publish,
    resident,
    resident_zeros,
    unpublish,
)

__version__ = _native.VERSION

__all__ = [
    "COMPARISON",
    "COMPARISON_STATE",
    "STATE",
    "SUMMARY",
    "SUMMARY_STATE",
    "CompileError",
    "ConnectError",
    "CopyWarning",
    "DeadlineError",
    "DeniedError",
    "DeviceError",
    "DisconnectedError",
    "Error",
    "ExistsError",
    "Explanation",
    "ForkedError",
    "Future",
    "InvalidError",
    "LimitError",
    "LostError",
    "NoDaemonError",
    "NoDeviceError",
    "NoMemoryError",
    "NotFoundError",
    "Operator",
    "ProtocolError",
    "Published",
    "Report",
    "SkippedError",
    "Status",
    "Tensor",
    "UnsupportedError",
    "absmax",
    "all",
    "any",
    "argmax",
    "argmin",
    "blocked",
    "compare",
    "connect",
    "cosine",
    "count_nonzero",
    "disconnect",
    "empty",
    "entropy",
    "histogram",
    "kl",
    "list_published",
    "local_threads",
    "log_softmax",
    "log_softmax_backward",
    "log_sum",
    "logprob",
    "logsumexp",
    "max",
    "mean",
    "median",
    "min",
    "norm",
    "open_published",
    "prod",
    "prod_nonzero",
    "publish",
    "quantile",
    "resident",
    "resident_zeros",
    "search",
    "set_local_threads",
    "softmax",
    "softmax_backward",
    "squared_distance",
    "stats",
    "status",
    "std",
    "sum",
    "topk",
    "unpublish",
    "var",
    "vecdot",
]

# Tracebacks and pickles then name what users import.
for _name in __all__:
    if isinstance(globals()[_name], type):
        globals()[_name].__module__ = __name__

if not _typing.TYPE_CHECKING:  # which would take every name for one that exists

    def __getattr__(name: str) -> object:
        if name in ("numpy", "torch", "dask"):
            return _importlib.import_module(f"{__name__}.{name}")
        raise _misuse.missing_name(__name__, name)
