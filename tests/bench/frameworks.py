"""xarray and Dask with gpureduce, beside their own defaults, on a field of (time, lat, lon).

    PYTHONPATH=build/python:tests build/ecosystem/bin/python tests/bench/frameworks.py

Each time is the median of its repeats, which take turns. The two sides' results must agree.
"""

import argparse
import importlib.util
import warnings

import dask.array as da
import gpureduce
import gpureduce.numpy
import numpy as np
import pandas as pd
import xarray as xr
from ordinary import medians


def temperatures(shape, dtype):
    """Daily values. A tenth of the places are always NaN, and a hundredth of the other values."""
    rng = np.random.default_rng(0)
    x = (rng.standard_normal(shape, np.float32) * 5 + 15).astype(dtype)
    x[rng.random(shape, np.float32) < 0.01] = np.nan
    x[:, : shape[1] // 10] = np.nan
    days = pd.date_range("2000-01-01", periods=shape[0])
    return xr.DataArray(x, {"time": days}, ("time", "lat", "lon"))


def climatology(field):
    return xr.apply_ufunc(
        gpureduce.mean,
        field,
        kwargs={"axis": -1, "labels": field.time.dt.month.values - 1, "nan": "omit"},
        input_core_dims=[["time"]],
        output_core_dims=[["month"]],
    ).transpose("month", ...)


def xarray_cases(field):
    yield "climatology", lambda: climatology(field), lambda: field.groupby("time.month").mean()
    for dim in "time", "lon", ("lat", "lon"):
        yield (
            f"nanstd over {dim if isinstance(dim, str) else ', '.join(dim)}",
            lambda dim=dim: field.reduce(gpureduce.numpy.nanstd, dim),
            lambda dim=dim: field.std(dim),
        )


def dask_cases(field, days):
    """The chunks are in memory already. The threaded scheduler runs the graph."""
    holed = da.from_array(field.data, (days, -1, -1), name=False).map_blocks(np.copy).persist()
    for name, x in ("nanmean", holed), ("var", da.nan_to_num(holed).persist()):
        for axis in 0, 2, None:
            yield (
                f"Dask {name}, axis={axis}",
                lambda n=name, x=x, axis=axis: getattr(gpureduce.numpy, n)(x, axis).compute(),
                lambda n=name, x=x, axis=axis: getattr(da, n)(x, axis).compute(),
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--shape", type=int, nargs=3, default=[3650, 180, 360])
    parser.add_argument("--dtype", default="float32")
    parser.add_argument("--days", type=int, default=365, help="the length of a chunk")
    parser.add_argument("--repeats", type=int, default=7)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", RuntimeWarning)
    extras = [name for name in ("bottleneck", "flox", "numbagg") if importlib.util.find_spec(name)]
    print("xarray's optional libraries:", ", ".join(extras) or "none")

    field = temperatures(arguments.shape, arguments.dtype)
    print(f"{'Case':28}{'ms':>10}{'their ms':>10}{'speed-up':>10}")
    for name, *calls in *xarray_cases(field), *dask_cases(field, arguments.days):
        np.testing.assert_allclose(*(call() for call in calls), rtol=1e-3)
        ours, theirs = medians(calls, arguments.repeats)
        print(f"{name:28}{ours * 1e3:10.1f}{theirs * 1e3:10.1f}{theirs / ours:10.1f}")

    x = np.ones(1000, np.float32)
    times = medians([lambda: gpureduce.numpy.sum(x), lambda: np.sum(x)], arguments.repeats)
    print("sum of 1,000: {:.1f} us; NumPy {:.1f} us".format(*np.multiply(times, 1e6)))


if __name__ == "__main__":
    main()
