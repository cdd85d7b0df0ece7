"""u64, the FNUZ types, E8M0 and f4 in files. Only the operators that describe data read them."""

import numpy as np
import pytest

from cli.support import assert_summary, safetensors_bytes, saved, zipped
from cli.torch_files import Storage, named, tensor, torch_bytes, view

BYTES = np.arange(256, dtype="u1")
U64 = np.uint64([3, 2**64 - 1, 0, 2**63])
E2M1 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])


def fnuz(fraction_bits, bias):
    exponent, fraction = np.divmod(np.arange(256) & 127, 2**fraction_bits)
    size = ((exponent > 0) + fraction / 2**fraction_bits) * 2.0 ** (np.maximum(exponent, 1) - bias)
    return np.where(BYTES == 128, np.nan, np.where(BYTES > 128, -size, size))


def unpacked(pairs):
    return E2M1[np.stack([pairs & 15, pairs >> 4], -1).reshape(*pairs.shape[:-1], -1)]


# Its names in safetensors and PyTorch, what is stored, and what that means.
TYPES = {
    "u64": ("U64", "uint64", U64, U64.astype("f8")),
    "f8e4m3fnuz": ("F8_E4M3FNUZ", "float8_e4m3fnuz", BYTES, fnuz(3, 8)),
    "f8e5m2fnuz": ("F8_E5M2FNUZ", "float8_e5m2fnuz", BYTES, fnuz(2, 16)),
    "f8e8m0": ("F8_E8M0", "float8_e8m0fnu", BYTES, np.append(2.0 ** np.arange(-127, 128), np.nan)),
    "f4e2m1": ("F4", "float4_e2m1fn_x2", BYTES[:200], unpacked(BYTES[:200])),
}


@pytest.mark.parametrize("name", TYPES)
def test_each_format_gives_the_type(cli, name):
    in_safetensors, in_pytorch, stored, values = TYPES[name]
    entry = (in_safetensors, [values.size], stored.tobytes())
    cli.write("st", safetensors_bytes({"x": entry, "after": ("U8", [], b"a")}))
    cli.write("pt", torch_bytes(tensor(stored, in_pytorch)))
    raw = (cli.write("raw", stored.tobytes()), "--dtype", name, "--shape", values.size)
    lines = cli.json("stats", "st:x", "pt")["tensors"] + cli.json("stats", *raw)["tensors"]
    assert [line["dtype"] for line in lines] == [name] * 3
    for line in lines:
        assert_summary(line, values)

    counts = np.histogram(values[np.isfinite(values)], [-1, 0.75, 3.5, 1e30])[0]
    assert cli.values("histogram", "pt", "--bins=-1,0.75,3.5,1e30") == counts.tolist()
    assert f"st:x has the type {name}, which is only for" in cli.refusal(65, "sum", "st:x")
    assert "only for" in cli.refusal(64, "sum", *raw)


def test_u64_in_numpys_files(cli):
    cli.write("z", zipped({"x.npy": saved(U64)}))
    lines = cli.json("stats", U64, U64.astype(">u8"), "z")["tensors"]
    assert len(lines) == 3
    for line in lines:
        assert_summary(line, U64.astype("f8"))


def test_a_published_tensor_keeps_the_type(cli):
    cli("tensors", "put", "halves", cli.write("st", safetensors_bytes({"x": ("F4", [2], b"\x72")})))
    line, message = cli.json("stats", "@halves")["tensors"][0], cli.refusal(65, "sum", "@halves")
    cli("tensors", "remove", "halves")
    assert_summary(line, np.array([1.0, 6]))
    assert "has the type f4e2m1" in message


ONES = np.ones(4)


@pytest.mark.parametrize(
    ("code", "words"),
    [
        (65, ["vecdot", ONES, U64]),
        (65, ["sum", ONES, "--where", U64]),
        (65, ["stats", ONES, "--labels", U64]),
        (65, ["histogram", ONES, "--bins", U64]),
        (65, ["logprob", np.ones((4, 2)), U64]),
        (65, ["max", ONES, "--axis", "none", "--beta", 1, "--old-output", U64]),
        (65, ["explain", "sum", U64]),
        (64, ["explain", "sum", "--shape", 4, "--dtype", "u64"]),
        (64, ["sum", ONES, "--out-dtype", "u64"]),
        (64, ["cache", "warm", "--dtype", "u64"]),
    ],
)
def test_other_uses_are_refused(cli, code, words):
    done = cli(*words, check=False)
    assert done.returncode == code and "u64" in done.stderr, done.stderr


def test_f4_has_its_first_value_in_the_low_bits(cli):
    cli.write("st", safetensors_bytes({"x": ("F4", [2, 3], b"\x21\x43\xf5")}))
    lines = cli.json("stats", "st", "--axis", "none")["tensors"]
    assert [line["max"] for line in lines] == [0.5, 1, 1.5, 2, 3, -6]
    raw = ("stats", cli.write("raw", b"\x21\x73"), "--dtype", "f4e2m1", "--shape")
    assert_summary(cli.json(*raw, 3)["tensors"][0], np.array([0.5, 1, 1.5]))
    assert "takes 3: 1 are missing" in cli(*raw, 5, check=False).stderr


def test_views_of_f4(cli):
    pairs = np.random.default_rng(1).integers(0, 256, (300, 257), "u1")
    storage, f4 = Storage(pairs, untyped=True), named("torch.float4_e2m1fn_x2")
    views = {
        "whole": (pairs, 0, (300, 257), (257, 1)),
        "block": (pairs[1:4, 2:7], 259, (3, 5), (257, 1)),
        "column": (pairs[:, 3:4], 3, (300, 1), (257, 9)),
        "scalar": (pairs[-1, -1:], pairs.size - 1, (), ()),
    }
    saved = {name: view(storage, *each[1:], f4, version=3) for name, each in views.items()}
    lines = cli.json("stats", cli.write("m", torch_bytes(saved)))["tensors"]
    assert len(lines) == len(views)
    for line in lines:
        assert_summary(line, unpacked(views[line["name"]][0]))
