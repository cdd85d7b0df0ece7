"""Input files as other programs write them, and damaged ones."""

import importlib.util
import json
import os
import random
import struct
import subprocess
import zipfile
from contextlib import nullcontext

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from cli.support import DTYPES, framed, narrow, npy_bytes, safetensors_bytes, saved, widen, zipped
from harness import require

ONE_TWO_THREE = np.float32([1, 2, 3]).tobytes()
VECTOR = ("F32", [3], ONE_TWO_THREE)
INDEX = "m/model.safetensors.index.json"


def header(descr="'<f4'", shape="(3,)"):
    return f"{{'descr': {descr}, 'fortran_order': False, 'shape': {shape}, }}\n"


def entry(**changes):
    fields = {"dtype": "F32", "shape": [3], "data_offsets": [0, 12]} | changes
    return framed(json.dumps({"w": fields}).encode()) + ONE_TWO_THREE


def test_fortran_order(cli):
    assert cli.values("sum", np.arange(6, dtype="f4").reshape(2, 3).T, "--axis", 0) == [3, 12]
    x = np.asfortranarray(np.arange(24).reshape(2, 3, 4))
    assert cli.values("sum", x, "--axis", "none") == x.tolist()


@pytest.mark.parametrize("code", ["f2", "f4", "f8", "i2", "u2", "i4", "u4", "i8"])
def test_big_endian(cli, code):
    assert cli.values("sum", np.array([1, 2, 3], ">" + code)) == 6


@pytest.mark.parametrize("version", [1, 2, 3])
@pytest.mark.parametrize("shape", [(), (0,), (3, 2), (1,) * 8])
def test_header_versions(cli, version, shape):
    x = np.arange(np.prod(shape), dtype="f4").reshape(shape) + np.float32(1)
    name = cli.write("x.npy", saved(np.asarray(x), version=(version, 0)))
    assert_array_equal(cli.array("sum", name, "--axis", "none"), x, strict=True)


@pytest.mark.parametrize(
    "text",
    [
        "{'shape':(3,1,),'fortran_order':False,'descr':'<f4'}",
        ' { "fortran_order" : True ,\n\t"descr" : "=f4" , "shape" : ( 3 , 1 ) , }  \r\n',
        "{'descr': 'f4', 'fortran_order': False, 'shape': (3L, 1L)}",
        header() + " " * 70000,
    ],
    ids=["packed", "loose", "python2", "long"],
)
def test_headers_of_other_writers(cli, text):
    assert cli.values("sum", cli.write("x.npy", npy_bytes(text, ONE_TWO_THREE, 2))) == 6


@pytest.mark.parametrize("descr", ["'|V2'", "'<V2'"])
def test_bf16_in_npy(cli, descr):
    content = npy_bytes(header(descr), struct.pack("<3H", 0x3F80, 0x4000, 0x4100))
    result = cli.json("sum", cli.write("x.npy", content))
    assert (result["dtype"], result["values"]) == ("bf16", 11)


def test_a_second_array_is_not_dropped_in_silence(cli):
    content = saved(np.float32([1, 2, 3]))
    done = cli("sum", cli.write("x.npy", content * 2))
    assert done.stdout == "6\n"
    assert f"{len(content)} bytes after its first array" in done.stderr


def test_safetensors_types(cli):
    arrays = {name: narrow([[1, 0], [2, 100]], name) for name in DTYPES}
    tensors = {name: (name.upper(), [2, 2], array.tobytes()) for name, array in arrays.items()}
    cli.write("m.safetensors", safetensors_bytes(tensors))
    for name, array in arrays.items():
        result = cli.json("max", f"m.safetensors:{name}", "--axis", 1)
        assert (result["tensor"], result["dtype"]) == (name, name)
        assert result["values"] == widen(array).max(1).tolist()


@pytest.mark.parametrize(
    ("dtype", "bits", "wanted"),
    [("F8_E4M3", b"\x38\xc0\x7e", [1, -2, 448]), ("F8_E5M2", b"\x3c\xc0\x7b", [1, -2, 57344])],
)
def test_fp8(cli, dtype, bits, wanted):
    name = cli.write("m.safetensors", safetensors_bytes({"w": (dtype, [3], bits)}))
    assert_array_equal(cli.array("sum", name, "--axis", "none"), np.float32(wanted), strict=True)


@pytest.mark.parametrize("padding", range(4))
def test_unaligned_safetensors(cli, padding):
    cli.write("m", safetensors_bytes({"a": ("U8", [3], b"abc"), "b": VECTOR}, padding))
    assert cli.values("sum", "m:b") == 6


W = '"w": {"dtype": "F32", "shape": [3], "data_offsets": [0, 12]}'


def beside_w(dtype, shape, offsets):
    other = {"dtype": dtype, "shape": shape, "data_offsets": offsets}
    return f'{{{W}, "v": {json.dumps(other)}}}'


# A header, the bytes after those of w, and what is wrong. safetensors 0.8 decides the same.
HEADERS = {
    "space before": (f" \n\t{{{W}}}", 0, None),
    "NUL in metadata": (rf'{{"__metadata__": {{"k\u0000": "a\u0000b"}}, {W}}}', 0, None),
    "NUL in a name": (beside_w("U8", [], [12, 13]).replace('"v"', r'"w\u0000"'), 1, None),
    "null metadata": (f'{{"__metadata__": null, {W}}}', 0, None),
    "repeated key": (f'{{"__metadata__": {{"k": "a", "k": "b"}}, {W}}}', 0, None),
    "empty at the start": (beside_w("F32", [0], [0, 0]), 0, None),
    "half bytes": (beside_w("F4", [4], [12, 14]), 2, None),
    "number in metadata": (f'{{"__metadata__": {{"k": 1}}, {W}}}', 0, "not a map of strings"),
    "list as metadata": (f'{{"__metadata__": [], {W}}}', 0, "not a map of strings"),
    "overlap": (beside_w("F32", [2], [8, 16]), 4, "'v' overlaps another"),
    "same bytes": (beside_w("F32", [3], [0, 12]), 0, "overlaps another"),
    "empty inside": (beside_w("F32", [0], [4, 4]), 0, "'v' overlaps another"),
    "hole": (beside_w("F32", [1], [16, 20]), 8, "'v' follows bytes that belong to none"),
    "trailing": (f"{{{W}}}", 1, "1 byte after its last tensor"),
    "size of another type": (beside_w("C64", [1], [12, 16]), 4, "C64 of shape 1 takes 8"),
    "odd half bytes": (beside_w("F4", [3], [12, 13]), 1, "takes 1.5"),
    "negative extent": (beside_w("U8", [-1], [12, 12]), 0, "not a list of extents"),
}


def with_header(case):
    text, more, _ = HEADERS[case]
    return framed(text.encode()) + ONE_TWO_THREE + bytes(more)


@pytest.mark.parametrize("case", HEADERS)
def test_which_safetensors_files_are_valid(cli, case):
    cli.write("m", with_header(case))
    if cause := HEADERS[case][2]:
        assert cause in cli.refusal(65, "sum", "m:w")
    else:
        assert cli.values("sum", "m:w") == 6


@pytest.mark.slow
@pytest.mark.parametrize("case", HEADERS)
def test_the_safetensors_library_agrees(case):
    require(importlib.util.find_spec("safetensors"), "safetensors is not installed")
    from safetensors import SafetensorError, deserialize

    with pytest.raises(SafetensorError) if HEADERS[case][2] else nullcontext():
        deserialize(with_header(case))


def test_a_missing_or_wrong_name_lists_some(cli):
    cli.write("m", safetensors_bytes({f"h.{n}.weight": VECTOR for n in range(20)}))
    assert "20 tensors, as in FILE:TENSOR; it holds h.0.weight, " in cli.refusal(64, "sum", "m")
    message = cli.refusal(64, "sum", "m:h.17")
    assert "no tensor 'h.17'; it holds h.17.weight, h.0.weight" in message
    assert "and 12 more" in message
    assert "leave out ':w'" in cli.refusal(64, "sum", cli.write("x", saved(np.ones(1))) + ":w")


@pytest.mark.parametrize("typed", ["h.1.wieght", "H.1.Weight", "h1.weight", "model.h.1.weight"])
def test_a_mistyped_name_gets_a_suggestion(cli, typed):
    cli.write("m", safetensors_bytes({f"h.{n}.weight": VECTOR for n in range(20)}))
    for command in ("sum", "stats"):
        assert "did you mean 'h.1.weight'?" in cli.refusal(64, command, f"m:{typed}")


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz(cli, save):
    x = np.arange(60000, dtype="f4").reshape(200, 300)
    arrays = {"plain": x, "fortran": x.T, "big": x.astype(">f8"), "a/größe": x[0, 0], "no": x[:0]}
    save(cli.folder / "m.npz", **arrays, words=np.array(["a"]))
    for name, array in arrays.items():
        assert_array_equal(cli.array("max", f"m.npz:{name}", "--axis", "none"), array)
    assert "m.npz:words: its type '<U1'" in cli.refusal(65, "sum", "m.npz:words")


@pytest.fixture
def sharded(cli):
    (cli.folder / "m").mkdir()
    weights = {"a": "w-00001-of-00002.safetensors", "b": "w-00002-of-00002.safetensors"}
    for size, (name, shard) in enumerate(weights.items(), 2):
        cli.write(f"m/{shard}", safetensors_bytes({name: ("U8", [size], b"\1" * size)}))
    cli.write(INDEX, json.dumps({"metadata": {}, "weight_map": weights}))
    return weights


def test_shards_by_index_or_folder(cli, sharded):
    for path in (INDEX, "m", "m/"):
        assert [cli.values("sum", f"{path}:{name}") for name in "ab"] == [2, 3]
    cli.write("m/other.safetensors", safetensors_bytes({"a": VECTOR}))
    assert "m/other.safetensors is not in the index" in cli("sum", "m:a").stderr

    (cli.folder / INDEX).unlink()
    assert "hold 'a'; name one of the files" in cli.refusal(65, "sum", "m:b")
    (cli.folder / "m/other.safetensors").unlink()
    assert cli.values("sum", "m:b") == 3


def test_the_index_decides_a_name_that_two_shards_hold(cli, sharded):
    for name, shard in sharded.items():
        both = {each: ("U8", [], b"\1" if each == name else b"\7") for each in "ab"}
        cli.write(f"m/{shard}", safetensors_bytes(both))
    for path in (INDEX, "m"):
        assert [cli.values("sum", f"{path}:{name}") for name in "ab"] == [1, 1]
        assert [line["max"] for line in cli.json("stats", path)["tensors"]] == [1, 1]
    assert "the index puts in another shard, such as 'a'" in cli("stats", "m").stderr


def test_a_bad_shard_is_named(cli, sharded):
    shard = cli.folder / "m" / sharded["b"]
    shard.write_bytes(shard.read_bytes()[:-2])
    assert f"{shard.name}: the file is cut off: 2 bytes" in cli.refusal(65, "sum", "m:a")
    shard.write_text("version https://git-lfs.github.com/spec/v1\n")
    assert f"{shard.name}: it is a Git LFS pointer" in cli.refusal(65, "sum", "m:a")
    shard.unlink()
    assert f"{shard.name}: No such file" in cli.refusal(66, "sum", "m:a")
    (cli.folder / INDEX).unlink()
    assert "one of 2 shards, but the folder has only 1" in cli.refusal(65, "sum", "m:a")


def test_a_bad_index_is_named(cli, sharded):
    cli.write(INDEX, json.dumps({"weight_map": sharded | {"c": sharded["a"]}}))
    assert "puts 'c' in w-00001-of-00002.safetensors, which" in cli.refusal(65, "sum", "m:a")
    cli.write(INDEX, json.dumps({"weight_map": {"a": f"../m/{sharded['a']}"}}))
    assert "not a .safetensors or PyTorch file beside it" in cli.refusal(65, "sum", "m:a")
    cli.write(INDEX, '{"weight_map": {')
    assert "JSON is damaged in line 1" in cli.refusal(65, "sum", "m:a")
    cli.write("m/old.safetensors.index.json", "{}")
    assert "two indices" in cli.refusal(64, "sum", "m:a")


def test_raw_bytes(cli):
    raw = ("sum", cli.write("x.bin", np.arange(6, dtype="f2").tobytes()), "--dtype", "f16")
    assert cli.values(*raw, "--shape", "2x3", "--axis", 1) == [3, 12]
    assert "takes 16: 4 are missing" in cli.refusal(65, *raw, "--shape", "2x4")
    assert "takes 10: 2 are left over" in cli.refusal(65, *raw, "--shape", "5")
    assert "--shape" in cli.refusal(65, *raw)
    assert "need --dtype" in cli.refusal(64, "sum", "x.bin", "--shape", 3)
    assert "of its own" in cli.refusal(64, "sum", np.ones(2), "--dtype", "u8", "--shape", 144)
    assert cli.values("sum", cli.write("text", "1,2"), "--dtype", "u8", "--shape", 3) == 143


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (npy_bytes(header(), ONE_TWO_THREE), ["-"]),
        (zipped({"w.npy": saved(np.arange(4))}, zipfile.ZIP_DEFLATED), ["-:w"]),
        (safetensors_bytes({"v": ("U8", [], b"a"), "w": VECTOR}), ["-:w"]),
        (b"1,2,3", ["/dev/stdin"]),
        (ONE_TWO_THREE, ["-", "--dtype", "f32", "--shape", "3"]),
    ],
    ids=["npy", "npz", "safetensors", "csv", "raw"],
)
def test_standard_input(cli, content, words):
    with cli.start("sum", *words, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.communicate(content)[0] == b"6\n" and process.returncode == 0
    with open(cli.folder / cli.write("x", content)) as file:
        assert cli("sum", *words, stdin=file).stdout == "6\n"


def test_an_unusable_tensor_does_not_spoil_the_others(cli):
    unusable = {"c": ("C64", [1], bytes(8)), "deep": ("U8", [1] * 9, b"a")}
    cli.write("m", safetensors_bytes(unusable | {"w": VECTOR}))
    assert cli.values("sum", "m:w") == 6
    assert "m:c: its type C64 is not supported" in cli.refusal(65, "sum", "m:c")
    assert "rank 9; the limit is 8" in cli.refusal(65, "sum", "m:deep")


def test_colons_in_paths_and_names(cli):
    (cli.folder / "12:30").mkdir()
    cli.write("12", b"a shorter path that exists")
    cli.write("12:30/a:b.npy", saved(np.float32([4, 5])))
    cli.write("12:30/m:1", safetensors_bytes({"dense/kernel:0": VECTOR, "0": ("U8", [], b"\7")}))
    assert cli.values("sum", "12:30/a:b.npy") == 9
    assert cli.values("sum", "12:30/m:1:dense/kernel:0") == 6
    assert cli.values("sum", "12:30/m:1:0") == 7


def test_names_stay_plain_text(cli):
    name = 'größe"\x1b[2J\n\x9b\u202e'
    cli.write("m", safetensors_bytes({name: VECTOR, "other": VECTOR}))
    message = cli.refusal(64, "sum", "m")
    assert r'größe"\x1b[2J\x0a\xc2\x9b\xe2\x80\xae' in message
    assert message[:-1].isprintable()

    printed = cli("sum", f"m:{name}", "--json").stdout
    assert printed.isascii() and printed[:-1].isprintable()
    assert json.loads(printed)["tensor"] == name


def declaring(size):
    """A deflated archive whose directory says that its member inflates to `size`."""
    content = bytearray(zipped({"w.npy": saved(np.zeros(9))}, zipfile.ZIP_DEFLATED))
    struct.pack_into("<I", content, content.index(b"PK\1\2") + 24, size)
    return bytes(content)


ARCHIVE = zipped({"w.npy": npy_bytes(header(), ONE_TWO_THREE)})
LFS_MESSAGE = "LFS pointer, not the file itself, whose 9 bytes are missing"
DAMAGED = {
    "empty": (b"", "is empty"),
    "prose": (b"Dear Sir,\nthank you\n", "hold no numbers"),
    "bytes": (ONE_TWO_THREE, "for raw bytes, give --dtype and --shape"),
    "gzip": (b"\x1f\x8b\x08" + bytes(20), "pipe it through zcat"),
    "utf-16": ("1\t2\n".encode("utf-16"), "iconv -f UTF-16"),
    "html": (b"<!DOCTYPE html>\n404\n", "a web page"),
    "json": (b'{"a": [1, 2]}', "no weight_map"),
    "json list": (b"[1,2,3]", "a list in brackets"),
    "npz cut": (ARCHIVE[:-30], "zip archive is cut off"),
    "npz checksum": (ARCHIVE.replace(ONE_TWO_THREE, bytes(12)), "CRC error"),
    "npz declared": (declaring(2**31), f"declares {2**31} bytes, more than the archive"),
    "npz short": (zipped({"w.npy": saved(np.zeros(9, "f4"))[:-4]}), "4 bytes are missing"),
    "npz long": (zipped({"w.npy": saved(np.zeros(9, "f4")) + b"x"}), "1 bytes after its array"),
    "npz pickled": (zipped({"w.npy": saved(np.array([{}], object))}), "pickled"),
    "npz bzip2": (zipped({"w.npy": saved(np.zeros(9))}, zipfile.ZIP_BZIP2), "another method"),
    "npz twice": (zipped({"a.npy": b"", "b.npy": b""}).replace(b"b.npy", b"a.npy"), "two members"),
    "npz nothing": (zipped({}), "holds no tensors"),
    "xlsx": (zipped({"[Content_Types].xml": b""}), "save the sheet as CSV"),
    "lfs": (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", LFS_MESSAGE),
    "pickled": (saved(np.array([{}], object)), "pickled"),
    "structured": (saved(np.zeros(2, "f4,i4")), "structured"),
    "complex": (saved(np.zeros(2, "c8")), "'<c8' is not supported"),
    "fp8": (saved(np.zeros(2, "V1")), "which 8-bit format"),
    "version": (npy_bytes(header(), ONE_TWO_THREE, 4), "version 4"),
    "cut data": (saved(np.zeros(100, "f4"))[:-37], "cut off: 37 bytes are missing"),
    "cut header": (saved(np.zeros(100, "f4"))[:28], "header: at least 100 bytes are missing"),
    "terabytes": (npy_bytes(header(shape=f"({2**40},)")), f"{2**42} bytes are missing"),
    "overflow": (npy_bytes(header(shape=f"({2**32}, {2**32})")), "overflows the limit of 2^40"),
    "empty overflow": (npy_bytes(header(shape=f"(0, {2**62}, 4)")), "overflows the limit"),
    "long extent": (npy_bytes(header(shape=f"({2**64},)")), "overflows 64 bits"),
    "negative": (npy_bytes(header(shape="(-3,)"), ONE_TWO_THREE), "expected an extent"),
    "rank": (saved(np.zeros((1,) * 9)), "rank 9; the limit is 8"),
    "no shape": (npy_bytes("{'descr': '<f4', 'fortran_order': False}"), "lacks one of"),
    "open quote": (npy_bytes("{'descr"), "expected a quoted string"),
    "st cut data": (entry()[:-5], "cut off: 5 bytes are missing"),
    "st cut header": (entry()[:-22], "header: at least 10 bytes are missing"),
    "st long header": (struct.pack("<Q", 2**64 - 1) + b"{}", "the limit is 100000000"),
    "st syntax": (framed(b'{"w": '), "header is damaged"),
    "st twice": (framed(b'{"w": {}, "w": {}}'), "duplicate"),
    "st nothing": (framed(b"{}"), "holds no tensors"),
    "st size": (entry(shape=[4]), "has 12 bytes, but F32 of shape 4 takes 16"),
    "st backwards": (entry(data_offsets=[12, 0]), "lacks a valid"),
    "st far": (entry(data_offsets=[2**63 - 13, 2**63 - 1]), "bytes are missing"),
    "st negative": (entry(shape=[-3]), "not a list of extents"),
    "st overflow": (entry(shape=[2**62, 4]), "overflows the limit"),
}


@pytest.mark.parametrize("case", DAMAGED)
def test_a_bad_file_is_refused_with_its_cause(cli, case):
    content, cause = DAMAGED[case]
    message = cli.refusal(65, "sum", cli.write("bad", content), "-o", "out.npy")
    assert message.startswith("gpureduce: bad:") and cause in message
    assert cli.listing() == ["bad"]


def test_what_is_no_file(cli):
    assert "absent.npy: No such file" in cli.refusal(66, "sum", "absent.npy")
    assert "a directory" in cli.refusal(66, "sum", ".")
    assert "a device" in cli.refusal(66, "sum", os.devnull)


@pytest.mark.parametrize("sound", [npy_bytes(header(), ONE_TWO_THREE), entry()], ids=["npy", "st"])
def test_random_damage_gets_an_answer_or_a_refusal(cli, sound):
    dice = random.Random(2)
    for _ in range(40):
        content = bytearray(sound)
        at = dice.randrange(len(content))
        content[at : at + dice.randrange(3)] = dice.choices(b"\0\xff'\"(){}[],:-9 ", k=2)
        done = cli("sum", cli.write("x", content), check=False)
        assert done.returncode in (0, 65), (content, done.stderr)
