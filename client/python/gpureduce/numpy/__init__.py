"""NumPy's reductions, and SciPy's softmax, with their signatures and result types.

    >>> import gpureduce.numpy as np
    >>> np.nanstd(np.array([1, np.nan, 3]), ddof=1)
    np.float64(1.4142135623730951)

The functions in `__all__` run on gpureduce's kernels, and stay lazy on Dask arrays. Every other
name is NumPy's own.
"""

from typing import Any

import numpy

from ._extrema import (
    all,
    amax,
    amin,
    any,
    argmax,
    argmin,
    count_nonzero,
    max,
    min,
    nanargmax,
    nanargmin,
    nanmax,
    nanmin,
    ptp,
)
from ._quantiles import median, nanmedian, nanpercentile, nanquantile, percentile, quantile
from ._special import log_softmax, logsumexp, softmax
from ._sums import average, mean, nanmean, nanprod, nanstd, nansum, nanvar, prod, std, sum, var

__all__ = [
    "all",
    "amax",
    "amin",
    "any",
    "argmax",
    "argmin",
    "average",
    "count_nonzero",
    "log_softmax",
    "logsumexp",
    "max",
    "mean",
    "median",
    "min",
    "nanargmax",
    "nanargmin",
    "nanmax",
    "nanmean",
    "nanmedian",
    "nanmin",
    "nanpercentile",
    "nanprod",
    "nanquantile",
    "nanstd",
    "nansum",
    "nanvar",
    "percentile",
    "prod",
    "ptp",
    "quantile",
    "softmax",
    "std",
    "sum",
    "var",
]


def __getattr__(name: str) -> Any:
    return getattr(numpy, name)
