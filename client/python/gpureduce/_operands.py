"""The inputs besides x, from what Python programs pass to what the library takes."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from . import _native
from ._arrays import Array, Shape, as_input, values_of, without_repeats
from ._dtypes import SUMMARY, DType, real_type
from ._errors import InvalidError, LimitError, UnsupportedError
from ._job import Job
from ._table import TRAITS
from ._tensors import Tensor
from ._versions import need_one_version

Operand = Array | Tensor

_F64, _I64 = np.dtype(np.float64), np.dtype(np.int64)


def _values(given: Any) -> Operand:
    return given if isinstance(given, Tensor) else np.asarray(values_of(given))


def _converted(array: Array, dtype: DType) -> Array:
    """Unlike `astype`, this converts each element of a broadcast only once."""
    if array.dtype == dtype and array.flags.aligned:
        return array
    copy = without_repeats(array).astype(dtype)
    return copy if copy.shape == array.shape else np.broadcast_to(copy, array.shape)


def _as_reals(given: Any) -> Operand:
    values = _values(given)
    return values if isinstance(values, Tensor) else _converted(values, real_type(values.dtype))


def as_f64(given: Any) -> Operand:
    values = _as_reals(given)
    return values if isinstance(values, Tensor) else _converted(values, _F64)


def _as_mask(given: Any) -> Operand:
    """NumPy takes an empty list for one of floats."""
    values = _values(given)
    return values if values.size else np.empty(values.shape, bool)


def _as_integers(given: Any, role: str) -> Operand:
    values = _values(given)
    if not values.size:
        return np.empty(values.shape, _I64)
    if isinstance(values, Tensor) or (values.dtype.kind, values.dtype.itemsize) != ("u", 8):
        return values
    signed = _converted(values, np.dtype(np.uint64)).view(_I64)
    if signed.min() < 0:
        raise InvalidError(f"{role}[{np.argmax(signed < 0)}] is 2^63 or more")
    return signed


def _as_labels(given: Any) -> Operand:
    values = _values(given)
    if values.size and values.dtype.kind in "OSTUMm":
        raise UnsupportedError(
            f"labels are integers, not {values.dtype}; number the groups with pandas.factorize "
            "or numpy.unique(..., return_inverse=True)"
        )
    if isinstance(values, Tensor) or values.dtype != bool:
        return _as_integers(values, "labels")
    return values.view(np.uint8)


def _find(name: str, job: Job, dtype: DType, **inputs: Operand) -> Any:
    """Reduces all axes now, for the sake of `job`. Earlier jobs may have to write the inputs."""
    need_one_version(job.inputs.values())
    keys = "deadline", "follows", "device"
    inherited = {key: job.options[key] for key in keys if key in job.options}
    inquiry = Job(TRAITS[name].number, None, inherited)
    for role, operand in inputs.items():
        inquiry.input(role, operand)
    inquiry.output("out", None, (), dtype)
    return inquiry.run()


def _count_groups(job: Job, labels: Operand) -> int:
    """A job that is wrong in other ways gets none, so that its refusal names the real mistake."""
    if not labels.size or not _native.default_output(job.request, False):
        return 0

    def find(name: str) -> int:
        is_far = isinstance(labels, Tensor) or _native.region_of(labels)
        return int(_find(name, job, _I64, x=labels) if is_far else getattr(labels, name)())

    if (largest := find("max")) >= _native.MAX_GROUPS:
        raise InvalidError(
            f"labels[{find('argmax')}] is past the limit of {_native.MAX_GROUPS} groups; "
            "number the groups from 0"
        )
    return max(largest + 1, 0)


def _is_number(given: Any) -> bool:
    """Or a mistake for one. `float` takes an array of rank 0 from any library and device."""
    if isinstance(given, Tensor):
        return False
    return isinstance(given, str) or not getattr(given, "ndim", isinstance(given, Sequence))


def _for_each_row(job: Job, values: Operand) -> Operand:
    """Broadcasts to the shape of the rows. What does not fit is for the library to refuse."""
    shape = job.row_shape(keepdims=values.ndim == job.inputs["x"].ndim)
    if values.shape == shape or not _broadcasts(values.shape, shape):
        return values
    if isinstance(values, Tensor):
        need_one_version([values])
        return values._view(lambda geometry: geometry.broadcast(shape))
    return np.broadcast_to(as_input(values), shape)


def _broadcasts(shape: Shape, to: Shape) -> bool:
    pairs = zip(reversed(shape), reversed(to), strict=False)
    return len(shape) <= len(to) and all(extent in (1, wanted) for extent, wanted in pairs)


def take_choices(job: Job) -> None:
    """Turns the tensors among the options of a job that has its x into operands."""
    options = job.options
    if (where := options.pop("where", None)) is not None:
        job.input("where", _as_mask(where))
    if (weights := options.pop("weights", None)) is not None:
        job.input("weights", _as_reals(weights))
    if (offsets := options.pop("offsets", None)) is not None:
        job.input("offsets", _as_integers(offsets, "offsets"))
    if not _is_number(options.get("temperature", 1)):
        job.input("temperatures", _for_each_row(job, _as_reals(options.pop("temperature"))))

    if options.get("groups", 0) is None:
        del options["groups"]
    if not _is_number(options.get("groups", 0)):
        raise InvalidError("groups is the number of groups; pass each index's group as labels")
    if (labels := options.pop("labels", None)) is not None:
        labels = job.input("labels", _as_labels(labels))
        if "groups" not in options:
            options["groups"] = _count_groups(job, labels)


def _finite_range(job: Job) -> tuple[float, float]:
    chosen = {role: job.inputs[role] for role in ("x", "where") if role in job.inputs}
    summary = _find("stats", job, SUMMARY, **chosen)
    return (0, 1) if summary["argmin"] < 0 else (summary["min"], summary["max"])


def edges_for(job: Job, bins: Any, ends: tuple[float, float] | None) -> Operand:
    """As `numpy.histogram` chooses them, for a job that has its x and its mask."""
    if (given := _values(bins)).ndim:
        return as_f64(given)
    count = operator.index(bins)
    if count < 1:
        raise InvalidError(f"bins is {count}, but must be at least 1")
    if count > _native.MAX_BINS:
        raise LimitError(f"bins is {count}; the limit is {_native.MAX_BINS}")

    low, high = map(float, _finite_range(job) if ends is None else ends)
    if not -np.inf < low <= high < np.inf:
        raise InvalidError(f"range is ({low}, {high}), but must be finite and must not descend")
    if low == high:
        low, high = low - 0.5, high + 0.5
    return np.frombuffer(_native.equal_bins(count, low, high), _F64)
