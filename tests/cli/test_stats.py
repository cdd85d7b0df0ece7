"""gpureduce stats, and the commands that answer questions about logits."""

import csv
import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from cli.support import (
    HOSTILE_NAME,
    HOSTILE_NAME_SHOWN,
    assert_summary,
    narrow,
    run,
    safetensors_bytes,
    strict_json,
    widen,
)
from harness import BIN

NORMAL = np.random.default_rng(1).normal(3, 2, (6, 50))
ARRAYS = {
    "h.0.weight": ("bf16", NORMAL),
    "h.0.bias": ("f32", [0, -0.0, 0]),
    "h.1.weight": ("f16", [[1, np.nan], [-np.inf, 4]]),
    "h.1.mask": ("bool", [1, 0, 1]),
    "steps": ("i64", 1234567),
    "nothing": ("f32", []),
}


@pytest.fixture
def model(cli):
    arrays = {name: narrow(values, dtype) for name, (dtype, values) in ARRAYS.items()}
    tensors = {
        name: (ARRAYS[name][0].upper(), array.shape, array.tobytes())
        for name, array in arrays.items()
    }
    cli.write("m", safetensors_bytes(tensors, 1))
    return arrays


def names(cli, *arguments):
    return [line["name"] for line in cli.json("stats", *arguments)["tensors"]]


def test_every_figure(cli, model):
    result = cli.json("stats", "m")
    assert (result["non_finite"], result["errors"]) == (1, [])
    for line, (name, array) in zip(result["tensors"], sorted(model.items()), strict=True):
        assert (line["file"], line["name"], line["dtype"]) == ("m", name, ARRAYS[name][0])
        assert_summary(line, widen(array))

    cli("stats", "m", "-o", "out.csv")
    rows = csv.DictReader((cli.folder / "out.csv").read_text().splitlines())
    for row, line in zip(rows, result["tensors"], strict=True):
        assert [*row, "first_non_finite", "shard"] == list(line)
        assert_array_equal(float(row["std"]), float(line["std"]))


def test_the_table_marks_trouble(cli, model):
    lines = [" ".join(line.split()) for line in cli("stats", "m").stdout.splitlines()]
    assert lines[0] == "NAME TYPE SHAPE MIN MAX MEAN STD NORM NAN INF ZEROS"
    assert lines[1:2] + lines[3:] == [
        "h.0.bias f32 3 0 0 0 0 0 0 0 3 <- all zeros",
        "h.1.mask bool 3 0 1 0.66667 0.4714 1.4142 0 0 1",
        "h.1.weight f16 2x2 1 4 2.5 1.5 4.1231 1 1 0 <- NaN, infinity, first at [0,1]",
        "nothing f32 0 nan nan nan nan 0 0 0 0",
        "steps i64 scalar 1234567 1234567 1234567 0 1234567 0 0 0",
        "",
        "311 elements; NaN or infinity in 1 of 6",
    ]


def test_check(cli, model):
    done = cli("stats", "m", "--check", check=False)
    assert done.returncode == 1 and "first in h.1.weight" in done.stderr and "<- NaN" in done.stdout
    assert cli("stats", "m", "--check", "--match", "h.0.*").stderr == ""
    assert cli("stats", np.float32([np.inf]), "--check", check=False).returncode == 1


def test_only_trouble_and_sorting(cli, model):
    assert names(cli, "m", "--trouble") == ["h.0.bias", "h.1.weight"]
    assert names(cli, "m", "--trouble", "--sort", "NAN") == ["h.1.weight", "h.0.bias"]
    by_max = ["steps", "h.0.weight", "h.1.weight", "h.1.mask", "h.0.bias", "nothing"]
    assert names(cli, "m", "--sort", "max") == by_max
    assert names(cli, "m", "--sort", "min")[::5] == ["h.0.weight", "nothing"]
    assert names(cli, "m:steps", "m:nothing", "--sort", "name") == ["nothing", "steps"]
    assert cli("stats", "m:steps", "--trouble").stdout == "1 elements; NaN or infinity in 0 of 1\n"
    assert "must be name, count, min," in cli.refusal(64, "stats", "m", "--sort", "size")
    assert "no daemon at absent" in cli.refusal(69, "stats", "m", "--so", "absent")


def test_the_place_of_the_first_nan_or_infinity(cli):
    x = np.ones((3, 4, 5), "f8", "F") * np.finfo("f8").max
    x[1, 2, 3], x[1, 3, 0], x[2, 0, 0] = -np.inf, np.nan, np.nan

    def places(*arguments):
        return [line["first_non_finite"] for line in cli.json("stats", x, *arguments)["tensors"]]

    assert places() == [[1, 2, 3]]
    assert places("--axis", "1,2") == [None, [1, 2, 3], [2, 0, 0]]
    assert places("--axis", "0,2") == [[2, 0, 0], None, [1, 2, 3], [1, 3, 0]]
    assert places("--where", "1,1,1,0,1") == [[1, 3, 0]]

    (cli.folder / "d").mkdir()
    for name, array in {"u": x[0], "v": x[1]}.items():
        cli.write(
            f"d/{name}.safetensors", safetensors_bytes({name: ("F64", [4, 5], array.tobytes())})
        )
    done = cli("stats", "d", "--check", check=False)
    assert "first at [2,3] in v.safetensors\n" in done.stdout
    assert done.stderr.endswith("first in v at [2,3], in d/v.safetensors\n")
    assert cli.json("stats", "d")["tensors"][1]["shard"] == "d/v.safetensors"


def test_small_histograms(cli, model):
    def counts(*arguments):
        return [
            line["histogram"] for line in cli.json("stats", *arguments, "--histogram")["tensors"]
        ]

    def wanted(*arrays):
        return [np.histogram(x[np.isfinite(x)], 16)[0].tolist() for x in arrays]

    assert counts("m") == wanted(*(widen(model[name]) for name in sorted(model)))
    assert counts(NORMAL, "--axis", 0) == wanted(*NORMAL.T)
    mask = NORMAL[0] > 2
    assert counts(NORMAL, "--axis", 1, "--where", mask) == wanted(*NORMAL[:, mask])
    assert [sum(line) for line in counts(np.array([1, 1 + 2**-52]), np.array([-1e308, 1e308]))] == [
        2,
        2,
    ]

    x = np.float32([0] * 8 + [1] * 4 + [16])
    for locale, bars in {
        "C": "|#=             .|",
        "C.UTF-8": "|\u2588\u2584             \u2581|",
    }.items():
        command = [BIN / "gpureduce", *cli.words(["stats", x, "--histogram"])]
        assert bars in run(command, cli.env | {"LC_ALL": locale}, cwd=cli.folder).stdout
    (row,) = csv.DictReader(cli("stats", x, "--histogram", "--format", "csv").stdout.splitlines())
    assert (row["bin0"], row["bin15"]) == ("8", "1")
    assert "does not go with" in cli.refusal(64, "stats", x, "--histogram", "--offsets", "0,3")


def test_csv_has_the_place_of_a_fault_only_on_request(cli):
    x = np.float32([[1, 2], [np.nan, 3]])
    (row,) = csv.DictReader(cli("stats", x, "--trouble", "--format", "csv").stdout.splitlines())
    assert json.loads(row["first_non_finite"]) == [1, 0]
    assert "first_non_finite" not in cli("stats", x, "--format", "csv").stdout


def test_what_is_not_numeric_is_a_notice(cli):
    np.savez(cli.folder / "x", w=NORMAL, note=np.array("text"))
    done = cli("stats", "x.npz", "--check")
    assert "x.npz:note is not read" in done.stderr and "\nw " in done.stdout
    assert "x.npz:note" in cli.refusal(65, "stats", "x.npz:note")
    assert "no numeric tensor" in cli.refusal(65, "stats", "x.npz:n*", "--check")


def test_choosing_tensors(cli, model):
    assert names(cli, "m", "--match", "*.weight") == ["h.0.weight", "h.1.weight"]
    assert names(cli, "m:h.[1-9].m*", "m:steps", NORMAL) == ["h.1.mask", "steps", "in3.npy"]
    printed = cli("stats", "m", NORMAL).stdout
    assert "\nm:h.0.bias " in printed and "\nin2.npy " in printed
    assert "no tensor matches 'weight'" in cli.refusal(64, "stats", "m", "--match", "weight")


def test_it_goes_on_after_what_it_cannot_read_and_fails(cli):
    cli.write("m", safetensors_bytes({"c": ("C64", [], bytes(8)), HOSTILE_NAME: ("U8", [], b"a")}))
    done = cli("stats", "m", "absent", "--check", check=False)
    assert done.returncode == 65 and HOSTILE_NAME_SHOWN in done.stdout
    assert "m:c: its type C64" in done.stderr and "absent: No such file" in done.stderr
    result = strict_json(cli("stats", "m", "absent", "--json", check=False).stdout)
    assert len(result["errors"]) == 2 and result["tensors"][0]["name"] == HOSTILE_NAME


def test_parts(cli):
    x = NORMAL.reshape(2, 3, 50)
    lines = cli.json("stats", x, "--axis", -1)["tensors"]
    for line, (i, j) in zip(lines, np.ndindex(2, 3), strict=True):
        assert line["name"] == f"in1.npy[{i},{j},:]"
        assert_summary(line, x[i, j])
    assert cli.json("stats", x, "--correction", 1)["tensors"][0]["std"] == pytest.approx(
        x.std(ddof=1)
    )

    cli.write("t", "n,a,b\nx,1,\ny,3,4\n")
    assert [line["mean"] for line in cli.json("stats", "t")["tensors"]] == [2, 4]
    assert names(cli, "t") == ["a", "b"] and names(cli, "t", "--axis", 1) == ["x", "y"]
    assert names(cli, "t", "--axis", "all") == ["t"] and names(cli, "t", "--match", "b") == ["b"]


def test_a_published_tensor(cli):
    cli("tensors", "put", "summed-up", NORMAL)
    assert_summary(cli.json("stats", "@summed-up")["tensors"][0], NORMAL)
    cli("tensors", "remove", "summed-up")


def test_topk_logprob_and_entropy(cli):
    logs = NORMAL - np.log(np.exp(NORMAL).sum(1, keepdims=True))
    best = np.argsort(-NORMAL, 1)[:, :3]
    result = cli.json("topk", NORMAL, "-k", 3, "--scores", "log-probabilities")
    assert result["indices"] == best.tolist()
    assert_allclose(result["values"], np.take_along_axis(logs, best, 1), 1e-12)
    assert cli("topk", np.int8([[1, 3, 2], [9, 8, 7]]), "-k2").stdout == "3 1\n2 2\n\n9 0\n8 1\n"
    assert_allclose(cli.values("entropy", NORMAL), -(np.exp(logs) * logs).sum(1), 1e-12)

    chosen = np.int32([0, 49, 7, 7, 1, 2])
    for indices in (chosen, cli.write("row", "0,49,7,7,1,2"), cli.write("c", "0\n49\n7\n7\n1\n2")):
        assert_allclose(cli.values("logprob", NORMAL, indices), logs[range(6), chosen], 1e-12)


@pytest.mark.parametrize(
    ("command", "dtype", "shape"),
    [
        ("stats --axis 0", "summary", [5, 9]),
        ("topk -k 2 --axis 1", "f32", [4, 2, 9]),
        ("logprob --axis 0,-1", "f32", [5]),
        ("entropy", "f32", [4, 5]),
    ],
)
def test_explain(cli, command, dtype, shape):
    result = cli.json("explain", *command.split(), "--shape", "4x5x9")
    assert (result["out_dtype"], result["out_shape"]) == (dtype, shape)
