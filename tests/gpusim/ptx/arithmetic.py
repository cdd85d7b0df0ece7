"""The instructions that compute one register from others, and their functions in arithmetic.hpp.

A form that is not listed here is refused. That covers those whose bits PTX leaves open: `.approx`
and `.full`, and `add.f32` or `mul.f32` without `.rn`, which the assembler may fuse.
"""

import functools
import re

TYPES = {
    "BITS": "b16|b32|b64",
    "INTEGER": "[su](?:8|16|32|64)",
    "FLOAT": "f32|f64",
    "ORDER": "eq|ne|lt|le|gt|ge",
}

# A pattern for the instruction's name, and the C++ function that its groups make.
FORMS = {
    r"mov\.(BITS|INTEGER|FLOAT)": "move<{0}>",
    r"selp\.(BITS|INTEGER|FLOAT)": "select<{0}>",
    r"(mov|not|and|or|xor)\.pred": "predicate_{0}",
    # Bits
    r"(not|and|or|xor|shl|clz|popc|brev)\.(BITS)": "bit_{0}<{1}>",
    r"shr\.(BITS|INTEGER)": "bit_shr<{0}>",
    r"shf\.(l|r)\.wrap\.b32": "funnel_shift_{0}",
    r"bfe\.([su](?:32|64))": "extract_field<{0}>",
    r"bfi\.(b32|b64)": "insert_field<{0}>",
    r"prmt\.b32": "permute_bytes",
    # Integers
    r"(add|sub|div|rem|min|max|neg|abs)\.(INTEGER)": "integer_{0}<{1}>",
    r"(?:mul|mad)\.(lo|hi|wide)\.(INTEGER)": "multiply_{0}<{1}>",
    r"setp\.(ORDER)\.(BITS|INTEGER)": "compare_{0}<{1}>",
    # Floating point
    r"(add|sub|mul|div|fma|rcp|sqrt)\.rn\.(FLOAT)": "float_{0}<{1}>",
    r"(neg|abs|min|max|copysign)\.(FLOAT)": "float_{0}<{1}>",
    r"setp\.(ORDER|nan|num)\.(FLOAT)": "compare_{0}<{1}>",
    r"setp\.(ORDER)u\.(FLOAT)": "unordered_or<compare_{0}<{1}>, {1}>",
    # Conversions
    r"cvt\.(INTEGER)\.(INTEGER)": "convert<{0}, {1}>",
    r"cvt\.rn\.(FLOAT)\.(INTEGER)": "convert<{0}, {1}>",
    r"cvt\.f64\.f32": "convert<f64, f32>",
    r"cvt\.rn\.f32\.f64": "convert<f32, f64>",
    r"cvt\.f32\.f16": "f32_from_f16",
    r"cvt\.rn\.f16\.f32": "f16_from_f32",
    r"cvt\.(rni|rzi)\.(FLOAT)\.\2": "round_{0}<{1}>",
    r"cvt\.(rni|rzi)\.(INTEGER)\.(FLOAT)": "to_integer<round_{0}<{2}>, {1}, {2}>",
}


@functools.cache
def function_for(name: str) -> str | None:
    """`add.rn.f32` gives `float_add<f32>`."""
    for form, function in FORMS.items():
        pattern = re.sub("|".join(TYPES), lambda word: TYPES[word[0]], form)
        if found := re.fullmatch(pattern, name):
            return function.format(*found.groups())
    return None
