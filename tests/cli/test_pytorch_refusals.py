"""PyTorch files that are hostile or damaged, or that hold what cannot be read."""

import os
import pickle
import struct
import zipfile

import numpy as np
import pytest

from cli.support import strict_json, zipped
from cli.torch_files import (
    Call,
    Storage,
    archive,
    legacy_bytes,
    members,
    named,
    rebuild,
    tensor,
    torch_bytes,
    view,
)

FOUR = Storage(np.float32([1, 2, 3, 4]))


class MakesFolder:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


@pytest.mark.parametrize("protocol", [0, 2, 5])
def test_nothing_that_a_pickle_names_is_called(cli, protocol):
    marker = cli.folder / "marker"
    cli.write("m", torch_bytes({"hook": MakesFolder(marker), "w": tensor([1, 2])}, protocol))
    assert cli.values("sum", "m") == 3 and not marker.exists()
    pickle.loads(members(MakesFolder(marker), protocol)["data.pkl"])
    assert marker.exists()


def test_a_tensor_that_cannot_be_read_fails_alone(cli):
    wrapper = (named("dist.DTensor"), named("torch.float32"), (2,), (1,), 0, None, "cpu", False)
    wrapped = (named("torch._utils._rebuild_wrapper_subclass"), wrapper[0], wrapper)
    pairs = Storage(np.uint8([1, 2, 3, 4]), untyped=True)
    f4 = named("torch.float4_e2m1fn_x2")
    causes = {
        "sparse tensor": rebuild("sparse_tensor", None, (tensor([0]), tensor([1]), (2,))),
        "quantised tensor": rebuild("qtensor", FOUR, 0, (4,), (1,), (None, 0.1, 0), False, {}),
        "nested tensor": rebuild("nested_tensor", tensor([1])),
        "a dist.DTensor": Call("torch._tensor._rebuild_from_type_v2", *wrapped, {"t": tensor([1])}),
        "_rebuild_tensor_v9": view(FOUR, 0, (4,), (1,), version=9),
        "view_as_real": tensor(np.complex64([1j])),
        "torch.float8_e5m3fnu is not": tensor(np.uint8([1]), "float8_e5m3fnu"),
        "resolve_neg": view(FOUR, 1, (2,), (2,), {"neg": True}),
        "flag 'conj'": view(FOUR, 0, (4,), (1,), {"conj": True}),
        "transposed": view(pairs, 0, (2, 2), (1, 2), f4, version=3),
        "rank 9": view(FOUR, 0, (1,) * 9, (1,) * 9),
        "past the end of its storage, of 16": view(FOUR, 1, (4,), (1,)),
        "past the end": view(FOUR, 2**62, (1,), (1,)),
        "strides reach past": view(FOUR, 0, (4,), (2**62,)),
        "shape and strides": view(FOUR, 3, (4,), (-1,)),
        "its offset": view(FOUR, -1, (1,), (1,)),
        "give its storage": view("text", 0, (1,), (1,)),
        "2^40 elements": view(FOUR, 0, (2**30, 2**30), (0, 0)),
        "before it is expanded": view(FOUR, 0, (2**40,), (0,)),
        "lacks the member": tensor([9]),
    }
    contents = members({"w": tensor([5]), 1: tensor([1]), "1": tensor([1])} | causes)
    del contents[list(contents)[-2]]
    done = cli("stats", cli.write("m", archive(contents)), "--check", "--json", check=False)
    report = strict_json(done.stdout)
    assert done.returncode == 65 and [line["name"] for line in report["tensors"]] == ["w"]
    errors = dict(error.removeprefix("m:").split(": ", 1) for error in report["errors"])
    assert "several values give this name" in errors.pop("1")
    assert set(errors) == set(causes)
    assert [cause for cause in causes if cause not in errors[cause]] == []


def circle():
    value = {"w": tensor([1]), "inner": []}
    value["inner"].append(value)
    return value


def nested(value, depth, width=1, key=None):
    for _ in range(depth):
        value = {key: value} if key else [value] * width
    return value


def test_repeats_without_tensors_are_walked_once(cli):
    cli.write("m", torch_bytes({"repeats": nested(Call("user.make"), 60, 9), "w": tensor([4])}))
    assert cli.values("sum", "m") == 4


def of_pickle(content):
    return archive({"data.pkl": content})


def with_longer_storage():
    content = bytearray(archive({"data.pkl": SOUND["data.pkl"], "data/0": SOUND["data/0"]}))
    struct.pack_into("<2I", content, content.rindex(b"PK\1\2") + 20, 2**20, 2**20)
    return bytes(content)


SOUND = members(tensor([1, 2]))
GGUF = b"GGUF\3\0\0\0"
REFUSED = {
    "circle": (torch_bytes(circle()), "refers to itself: 'inner.0'"),
    "deep": (torch_bytes(nested(tensor([1]), 65)), "more than 64 deep"),
    "very deep": (of_pickle(b")" + b"\x85" * 200000 + b"."), "more than 64 deep"),
    "many names": (torch_bytes(nested(tensor([]), 40, 2)), "more names to tensors than the limit"),
    "many steps": (
        torch_bytes(nested([0] * 9999 + [tensor([])], 40, 2)),
        "unfolds to more than 16000000 values",
    ),
    "many values": (of_pickle(b"N" + b"2" * 4000000 + b"."), "more than 4000000 values"),
    "long name": (torch_bytes(nested(tensor([1]), 9, key="k" * 200)), "limit of 1024 bytes"),
    "long text": (of_pickle(b"\x8d" + b"\xff" * 8 + b"."), "pickle is cut off"),
    "far memo": (of_pickle(b"Nr\xff\xff\xff\x7f."), "out of range"),
    "empty memo": (of_pickle(b"h\1."), "a value that it has not made"),
    "no mark": (of_pickle(b"Nt."), "lacks a value or a mark"),
    "odd dict": (of_pickle(b"(Nd."), "a key lacks its value"),
    "append": (of_pickle(b"}Na."), "another kind"),
    "instruction": (of_pickle(b"N\xfe."), "0xfe is no instruction"),
    "protocol": (of_pickle(b"\x80\6N."), "protocol 6"),
    "no tensors": (torch_bytes({"epoch": 3}), "holds no tensors"),
    "bare sparse": (torch_bytes(rebuild("sparse_tensor")), "bad: it is a sparse tensor"),
    "byte order": (archive(SOUND | {"byteorder": "middle"}), "byte order is 'middle'"),
    "deflated": (archive(SOUND, method=zipfile.ZIP_DEFLATED), "compressed or encrypted"),
    "cut archive": (archive(SOUND)[:-40], "zip archive is cut off"),
    "long member": (with_longer_storage(), "zip archive is damaged"),
    "two": (zipped({"a/data.pkl": b"N.", "b/data.pkl": b"N."}), "several PyTorch checkpoints"),
    "script": (archive(SOUND | {"constants.pkl": b")."}), "TorchScript archive; load it"),
    "exported": (archive({"archive_format": "pt2"}), "torch.export.load"),
    "package": (archive({".data/extern_modules": ""}), "torch.package"),
    "pickle": (pickle.dumps({"w": [1.0]}), "plain Python pickle"),
    "gguf": (GGUF + struct.pack("<2Q", 5, 1), "GGUF file; dequantise"),
    "gguf with a brace": (GGUF + struct.pack("<2Q", ord("{"), 1), "GGUF file; dequantise"),
} | {f"legacy {n}": (legacy_bytes(n), "before 1.6; load it") for n in (0, 2, 4)}


@pytest.mark.parametrize("case", REFUSED)
def test_a_bad_file_is_refused_with_its_cause(cli, case):
    content, cause = REFUSED[case]
    assert cause in cli.refusal(65, "sum", cli.write("bad", content))


@pytest.mark.parametrize("protocol", [0, 4])
def test_a_pickle_that_is_cut_off_anywhere(cli, protocol):
    contents = members({"w": tensor([1])}, protocol)
    whole = contents["data.pkl"]
    paths = [
        cli.write(f"{length}.pt", archive(contents | {"data.pkl": whole[:length]}))
        for length in range(len(whole))
    ]
    errors = strict_json(cli("stats", *paths, "--json", check=False).stdout)["errors"]
    assert errors == [f"{n}.pt: its pickle is cut off after {n} bytes" for n in range(len(whole))]


def test_what_is_passed_over_does_not_hide_damage_in_a_folder(cli):
    (cli.folder / "run").mkdir()
    meta = rebuild("meta_tensor_no_storage")
    cli.write("run/a.pt", torch_bytes({"meta": meta, "deep": nested(1, 70)}))
    done = cli("stats", "run", "--check", check=False)
    assert done.returncode == 65 and "more than 64 deep" in done.stderr
