"""What the command reads in PyTorch's files. test_pytorch_real.py uses PyTorch itself."""

import json
import pickle
import subprocess
import zipfile
from collections import OrderedDict, defaultdict, deque, namedtuple
from unittest import mock

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided
from numpy.testing import assert_array_equal

from cli.support import assert_summary, narrow, safetensors_bytes, strict_json, widen
from cli.torch_files import (
    Call,
    Storage,
    archive,
    instance,
    legacy_bytes,
    members,
    module,
    named,
    parameter,
    rebuild,
    tensor,
    torch_bytes,
    view,
)

NUMBERS = np.arange(24, dtype="f4")


def maxima(cli, path):
    return {line["name"]: line["max"] for line in cli.json("stats", path)["tensors"]}


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_containers_give_dotted_names(cli, protocol):
    tied = parameter([1])
    state = OrderedDict({"wte.weight": tied, "head.weight": tied})
    state._metadata = {"": {"version": 1}}
    others = [None, True, 1.5, -(2**70), "text", b"\xff", bytearray(2), {1}, frozenset({2}), len]
    saved = {
        "model": state,
        "optimizer": {"state": {0: {"m": tensor([2])}, -300: tensor([3]), 2**40: tensor([4])}},
        "list": [*others, (tensor([5]), [tensor([6])])],
        "größe\n\\€😀\0": tensor([7]),
        "keys": {(1, "q"): tensor([8]), 0.5: tensor([9])},
        "default": defaultdict(list, a=deque([tensor([10])])),
        "pair": named("user.Pair", namedtuple("Pair", "a b"))(1, tensor([11])),
        "best": Call("torch.return_types.max", (tensor([14]), 0), {}),
        "dict": named("user.Settings", dict)(a=tensor([12])),
        "storage": Storage(np.float32([13, 0])),
        "many": [str(n) for n in range(300)] + [tied],
        "settings": instance("argparse2.Namespace", rate=0.1, seen=tied),
    }
    done = cli("stats", cli.write("m", torch_bytes(saved, protocol)), "--json")
    assert done.stderr == ""
    assert {line["name"]: line["max"] for line in strict_json(done.stdout)["tensors"]} == {
        "model.wte.weight": 1,
        "model.head.weight": 1,
        "optimizer.state.0.m": 2,
        "optimizer.state.-300": 3,
        f"optimizer.state.{2**40}": 4,
        "list.10.0": 5,
        "list.10.1.0": 6,
        "größe\n\\€😀␀": 7,
        "keys.1,q": 8,
        "keys.#1": 9,
        "default.a.0": 10,
        "pair.1": 11,
        "dict.a": 12,
        "storage": 13,
        "best.0": 14,
        "many.300": 1,
    }


def test_a_bare_tensor_needs_no_name(cli):
    content = torch_bytes(tensor(NUMBERS))
    result = cli.json("sum", cli.write("x.pt", content))
    assert result["values"] == 276 and "tensor" not in result
    with cli.start("sum", "-", stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.communicate(content)[0] == b"276\n"


@pytest.mark.parametrize("order", ["little", "big"])
def test_every_type_in_both_byte_orders(cli, order):
    names = ["f16", "bf16", "f32", "f64", "i8", "u8", "i16", "i32", "i64", "bool", "u16", "u32"]
    arrays = {name: narrow([[0, 3, 100], [7, 1, 2]], name) for name in names}
    saved = {}
    for name, x in arrays.items():
        stored = x.view(f"u{x.itemsize}").byteswap().view(x.dtype) if order == "big" else x
        saved[name] = tensor(stored, f"uint{name[1:]}" if name in ("u16", "u32") else None)
    cli.write("m", archive(members(saved) | {"byteorder": order}))
    lines = cli.json("stats", "m")["tensors"]
    assert sorted(line["dtype"] for line in lines) == sorted(names)
    for line in lines:
        assert_summary(line, widen(arrays[line["dtype"]]))


VIEWS = {
    "slice": (5, (2, 3), (3, 1)),
    "transposed": (0, (6, 4), (1, 6)),
    "column": (2, (4,), (6,)),
    "expanded": (20, (3, 2, 4), (0, 0, 1)),
    "overlapping": (1, (5, 4), (2, 1)),
    "scalar": (23, (), ()),
    "unused stride": (0, (1, 24), (10**9, 1)),
    "empty": (99, (0, 3), (7, 1)),
}


def test_views_of_one_storage(cli):
    storage = Storage(NUMBERS)
    cli.write("m", torch_bytes({name: view(storage, *each) for name, each in VIEWS.items()}))
    lines = {line["name"]: line for line in cli.json("stats", "m")["tensors"]}
    for name, (offset, shape, strides) in VIEWS.items():
        expected = as_strided(NUMBERS[offset:], shape, [4 * stride for stride in strides])
        assert_summary(lines[name], widen(expected))
        assert_array_equal(cli.array("max", f"m:{name}", "--axis", "none"), expected)

    cli("tensors", "put", "view", "m:expanded")
    published = cli.values("sum", "@view", "--axis", "0,1")
    cli("tensors", "remove", "view")
    assert published == [120, 126, 132, 138]


def test_wrappers_keep_the_values(cli):
    plain, with_type = tensor([3]), "torch._tensor._rebuild_from_type_v2"
    saved = {
        "first": rebuild("tensor", Storage(NUMBERS), 1, (1,), (1,)),
        "state": rebuild("parameter_with_state", tensor([2]), True, OrderedDict(), {"a": 1}),
        "subclass": Call(with_type, plain.callee, named("user.Image"), plain.arguments, {"a": 1}),
        "xla": rebuild("device_tensor_from_cpu_tensor", tensor([4]), None, "xla:0", False),
    }
    cli.write("m", torch_bytes(saved))
    assert maxima(cli, "m") == {"first": 1, "state": 2, "subclass": 3, "xla": 4}


@pytest.mark.parametrize("protocol", [1, 2])
def test_a_module_has_the_names_of_its_state_dict(cli, protocol):
    weight = parameter([1])
    inner = module({"weight": weight, "bias": None}, {"mean": tensor([2])}, flat=[weight])
    whole = inner.parent = module(modules={"0": inner, "again": inner})
    names = {"0.weight": 1, "0.mean": 2, "again.weight": 1, "again.mean": 2}
    assert maxima(cli, cli.write("m", torch_bytes(whole, protocol))) == names


def test_numbers_that_are_passed_over_get_a_notice(cli):
    saved = {
        "w": tensor([1]),
        "batch": instance("user.Batch", rows=[{"x": tensor([np.nan])}]),
        "keyed": {tensor([2]): 1},
        "array": np.ones(2),
        "meta": rebuild("meta_tensor_no_storage", named("torch.float32"), (2,), (1,), False),
    }
    (cli.folder / "run").mkdir()
    cli.write("run/m.pt", torch_bytes(saved))
    done = cli("stats", "run", "--check", "--json")
    assert [line["name"] for line in strict_json(done.stdout)["tensors"]] == ["w"]
    causes = ["pickled NumPy array", "a user.Batch that holds", "keys", "a meta tensor"]
    notices = done.stderr.splitlines()
    assert len(notices) == 4 and all(map(str.__contains__, notices, causes)), notices


def test_zip64(cli):
    with mock.patch.multiple(zipfile, ZIP64_LIMIT=8, ZIP_FILECOUNT_LIMIT=1):
        content = torch_bytes({"a": tensor(NUMBERS), "b": tensor(NUMBERS + 1)})
    assert b"PK\6\6" in content and maxima(cli, cli.write("m", content)) == {"a": 23, "b": 24}


def test_a_large_storage_is_not_copied(cli):
    cli.write("m", torch_bytes(tensor(np.ones(9 << 20, "u1"))))
    cli.env["TMPDIR"] = str(cli.folder / "absent")
    with cli.start("sum", "m", stdout=subprocess.PIPE) as process:
        assert int(process.stdout.read()) == 9 << 20


# ---- Shards and folders ----

SHARDS = {f"w{n}": f"pytorch_model-0000{n}-of-00002.bin" for n in (1, 2)}
INDEX = "m/pytorch_model.bin.index.json"


@pytest.fixture
def sharded(cli):
    (cli.folder / "m").mkdir()
    for n, (name, shard) in enumerate(SHARDS.items(), 1):
        cli.write(f"m/{shard}", torch_bytes({name: tensor([n])}))
    cli.write(INDEX, json.dumps({"weight_map": SHARDS}))
    cli.write("m/training_args.bin", torch_bytes(instance("transformers2.Arguments", seed=1)))


def files_and_names(cli, path):
    return [(line["file"], line["name"]) for line in cli.json("stats", path)["tensors"]]


def test_shards_by_index_or_folder(cli, sharded):
    assert maxima(cli, INDEX) == {"w1": 1, "w2": 2}
    assert files_and_names(cli, "m") == [("m", "w1"), ("m", "w2")]
    (cli.folder / INDEX).unlink()
    assert cli.values("sum", "m:w2") == 2
    (cli.folder / "m" / SHARDS["w2"]).unlink()
    assert "one of 2 shards" in cli.refusal(65, "sum", "m:w1")
    done = cli("stats", "m", check=False)
    assert done.returncode == 65 and "one of 2 shards" in done.stderr


def test_only_stats_reads_a_trainers_state_beside_the_weights(cli, sharded):
    cli.write("m/optimizer.pt", torch_bytes({"w1": tensor([5])}))
    cli.write("m/last.pth.tar", torch_bytes(tensor([6])))
    assert cli.values("sum", "m:w1") == 1
    assert files_and_names(cli, "m") == [
        *((f"m/{shard}", name) for name, shard in SHARDS.items()),
        ("m/last.pth.tar", "m/last.pth.tar"),
        ("m/optimizer.pt", "w1"),
    ]


def test_safetensors_come_before_their_copies(cli, sharded):
    cli.write("m/model.safetensors", safetensors_bytes({"w1": ("U8", [], b"\7")}))
    (cli.folder / "m" / SHARDS["w2"]).unlink()
    assert cli.values("sum", "m:w1") == 7
    assert files_and_names(cli, "m") == [("m", "w1")]
    assert f"{SHARDS['w1']} is not read; it is taken to be a copy" in cli("stats", "m").stderr


def test_other_files_of_a_tree_hide_no_weights(cli):
    for side, value in ("a", 1), ("b", np.nan):
        (cli.folder / side / "vae").mkdir(parents=True)
        np.save(cli.folder / side / "mean.npy", [1.0])
        cli.write(f"{side}/model.pt", torch_bytes({"w": tensor([value])}))
        cli.write(f"{side}/vae/model.safetensors", safetensors_bytes({"v": ("U8", [], b"\7")}))
        cli.write(f"{side}/vae/ema.pt", torch_bytes({"e": tensor([value])}))
    done = cli("stats", "b", "--check", check=False)
    assert done.returncode == 1 and "first in b/model.pt:w" in done.stderr
    cli.write("b/model.safetensors", safetensors_bytes({"u": ("U8", [], b"\7")}))
    assert cli("stats", "b", "--check").stderr.count("read only where it is named") == 2
    (cli.folder / "b/model.safetensors").unlink()
    assert "differences in 2 of 4 tensors" in cli("diff", "a", "b", check=False).stdout


def test_numbers_among_attributes_get_a_notice(cli):
    scaled = rebuild("parameter_with_state", tensor([1]), True, {}, {"scale": tensor([2])})
    settings = instance("argparse.Namespace", mean=np.ones(2))
    cli.write("m.pt", torch_bytes({"w": scaled, "tied": scaled, "settings": settings}))
    notices = cli("stats", "m.pt").stderr
    assert "m.pt:w.__dict__ is not read" in notices and "m.pt:settings is not read" in notices
    assert "attributes are not read" in cli("stats", cli.write("w.pt", torch_bytes(scaled))).stderr


def test_the_gaps_of_a_view_count_if_they_are_copied(cli):
    size = 1 << 20
    storage = Storage(np.zeros(size, "u1"), untyped=True)
    gapped = view(storage, 0, (2, 1), (size - 1, 1), named("torch.float4_e2m1fn_x2"), version=3)
    cli.write("m.pt", torch_bytes([gapped] * 1000))
    assert cli.json("stats", "m.pt:0")["tensors"][0]["count"] == 4
    assert "repeat their storages" in cli.refusal(65, "stats", "m.pt:999")


def test_a_folder_of_other_pytorch_files(cli):
    (cli.folder / "m").mkdir()
    cli.write("m/net.pth", torch_bytes({"w": tensor([1])}))
    cli.write("m/logits.pt", torch_bytes(tensor([2])))
    assert [cli.values("sum", f"m:{name}") for name in ("w", "logits.pt")] == [1, 2]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (legacy_bytes(), "before 1.6"),
        ("version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (torch_bytes({})[:-9], "zip archive is cut off"),
    ],
    ids=["legacy", "pointer", "cut off"],
)
def test_a_bad_shard_is_named(cli, sharded, content, cause):
    shard = cli.write(f"m/{SHARDS['w2']}", content)
    message = cli.refusal(65, "sum", "m:w1")
    assert shard in message and cause in message
    done = cli("stats", "m", "--check", check=False)
    assert done.returncode == 65 and cause in done.stderr
