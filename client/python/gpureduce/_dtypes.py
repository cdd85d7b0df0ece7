"""NumPy's types, and the library's numbers for them."""

import importlib
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from ._errors import UnsupportedError
from ._native import TYPES

DType: TypeAlias = np.dtype[Any]

STATE: DType = np.dtype([("state", np.uint64, (8,))], align=True)
"""The type of a partial result: 64 opaque bytes."""

SUMMARY: DType = np.dtype(
    [(name, np.int64) for name in ("count", "nans", "infinities", "zeros", "argmin", "argmax")]
    + [(name, np.float64) for name in ("min", "max", "mean", "std", "norm")],
    align=True,
)
"""The type of a result of `stats`. The fields from argmin on are of the finite elements."""

SUMMARY_STATE: DType = np.dtype([("summary_state", np.uint64, (16,))], align=True)
"""The type of a partial result of `stats`: 128 opaque bytes."""

COMPARISON: DType = np.dtype(
    [(name, np.int64) for name in ("count", "mismatches", "first_mismatch", "nonfinite_mismatches")]
    + [("max_abs", np.float64), ("argmax_abs", np.int64)]
    + [(name, np.float64) for name in ("max_rel", "max_ulp", "rms", "relative_l2", "cosine")],
    align=True,
)
"""The type of a result of `compare`. The fields from max_abs on are of the finite pairs."""

COMPARISON_STATE: DType = np.dtype([("comparison_state", np.uint64, (16,))], align=True)
"""The type of a partial result of `compare`: 128 opaque bytes."""

STATES = STATE, SUMMARY_STATE, COMPARISON_STATE

DTYPES = {
    TYPES[name]: np.dtype(dtype)
    for name, dtype in {
        "f16": "float16",
        "f32": "float32",
        "f64": "float64",
        "i8": "int8",
        "u8": "uint8",
        "i16": "int16",
        "u16": "uint16",
        "i32": "int32",
        "u32": "uint32",
        "i64": "int64",
        "u64": "uint64",
        "bool": "bool",
    }.items()
} | {
    TYPES["state"]: STATE,
    TYPES["summary"]: SUMMARY,
    TYPES["summary-state"]: SUMMARY_STATE,
    TYPES["comparison"]: COMPARISON,
    TYPES["comparison-state"]: COMPARISON_STATE,
}

# ml_dtypes is imported only when one of its types turns up, which keeps our own import quick.
_OF_ML_DTYPES = {
    TYPES["bf16"]: "bfloat16",
    TYPES["f8e4m3"]: "float8_e4m3fn",
    TYPES["f8e5m2"]: "float8_e5m2",
    TYPES["f8e4m3fnuz"]: "float8_e4m3fnuz",
    TYPES["f8e5m2fnuz"]: "float8_e5m2fnuz",
    TYPES["f8e8m0"]: "float8_e8m0fnu",
    TYPES["f4e2m1"]: "float4_e2m1fn",
}

NUMBERS = {dtype: number for number, dtype in DTYPES.items()}
"""This and DTYPES hold the types that have been met so far, in this machine's byte order."""


def dtype_of(number: int) -> DType:
    if number in DTYPES:
        return DTYPES[number]
    if number not in _OF_ML_DTYPES:
        raise UnsupportedError(f"this release does not know the type number {number}")
    dtype: DType = np.dtype(getattr(importlib.import_module("ml_dtypes"), _OF_ML_DTYPES[number]))
    NUMBERS[dtype] = number
    DTYPES[number] = dtype
    return dtype


# To NumPy, "i8" and "u8" are of 8 bytes rather than bits. The first keeps that meaning.
_BY_NAME = {name.replace("-", "_"): TYPES[name] for name in TYPES.keys() - {"i8", "u8"}}


def supported(given: DTypeLike) -> DType:
    """The type in this machine's byte order. It is in NUMBERS from now on."""
    if isinstance(given, str) and (number := _BY_NAME.get(given.replace("-", "_"))):
        return dtype_of(number)
    if isinstance(given, str) and given == "u8":
        raise UnsupportedError("to NumPy, 'u8' is uint64; for bytes, write 'uint8'")
    dtype: DType = np.dtype(given)
    if dtype in NUMBERS:
        return dtype
    for number, name in _OF_ML_DTYPES.items():
        if dtype.name == name:
            return dtype_of(number)
    if not dtype.isnative:
        return supported(dtype.newbyteorder("="))
    raise UnsupportedError(f"gpureduce has no type {dtype}")


def real_type(dtype: DType) -> DType:
    """The float type that stands in for an integer one where the library takes only floats."""
    return np.result_type(dtype, np.float32) if dtype.kind in "biu" else supported(dtype)
