"""gpureduce diff, and the operators compare and kl."""

import csv
import io
import resource

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided
from numpy.testing import assert_allclose

from cli.support import (
    HOSTILE_NAME,
    HOSTILE_NAME_SHOWN,
    Cli,
    assert_comparison,
    narrow,
    safetensors_bytes,
    saved,
    strict_json,
    widen,
)
from cli.torch_files import Storage, torch_bytes, view
from harness import Daemon

RANDOM = np.random.default_rng(1)
W = RANDOM.normal(0, 1, (4, 5, 6)).astype("f4")
ONE = np.float32([1])


def write(cli, path, **arrays):
    """As .npz, or else as .safetensors."""
    (cli.folder / path).parent.mkdir(parents=True, exist_ok=True)
    if path.endswith(".npz"):
        np.savez(cli.folder / path, **arrays)
        return path
    kinds = {"<f4": "F32", "<f8": "F64", "|V2": "BF16", "<c8": "C64"}
    tensors = {name: (kinds[x.dtype.str], x.shape, x.tobytes()) for name, x in arrays.items()}
    return cli.write(path, safetensors_bytes(tensors))


def changed(array, place, value):
    array = array.copy()
    array[place] = value
    return array


def diff(cli, code, *arguments, **options):
    done = cli("diff", *arguments, "--json", check=False, **options)
    assert done.returncode == code, done.stderr
    result = strict_json(done.stdout)
    assert result["same"] == (code == 0)
    return result


def verdicts(result):
    return {line["name"]: line["verdict"] for line in result["tensors"] + result["unpaired"]}


def words(text):
    return [" ".join(line.split()) for line in text.splitlines()]


@pytest.fixture
def models(cli):
    x = np.float32([[1, 2], [3, 4]])
    ours = {"near": changed(x * 100, (0, 1), 202), "far": changed(x, (1, 0), 4), "same": x}
    write(cli, "a.npz", **ours, nan=changed(x, (1, 1), np.nan), turned=W, extra=ONE)
    write(cli, "b", near=x * 100, far=x, same=x.astype("f8"), nan=x, turned=W.T.copy(), lost=ONE)
    return "a.npz", "b"


def test_the_table_has_the_worst_first(cli, models):
    done = cli("diff", *models, check=False)
    assert (done.returncode, done.stderr) == (1, "gpureduce: a.npz and b differ\n")
    assert words(done.stdout) == [
        "NAME TYPE SHAPE DIFFER MAX-ABS AT MAX-REL MAX-ULP REL-L2 COSINE",
        "nan f32 2x2 1 0 0 0 0 1 <- NaN or infinity in 1, first at [1,1]",
        "far f32 2x2 1 1 [1,0] 0.33333 4194304 0.18257 0.99049537",
        "near f32 2x2 1 2 [0,1] 0.01 131072 0.0036515 0.99999424",
        "",
        "NOT PAIRED IN A IN B",
        "turned f32 4x5x6 f32 6x5x4",
        "extra f32 1 absent",
        "lost absent f32 1",
        "",
        "differences in 3 of 4 tensors, 3 of 16 elements; 1 with another type; "
        "1 with another shape; 1 only in A; 1 only in B",
    ]
    assert words(cli("diff", *models, "--all", "--match", "s*").stdout)[1].startswith(
        "same f32/f64"
    )


def test_json_and_csv(cli, models):
    result = diff(cli, 1, *models)
    lines = result["tensors"] + result["unpaired"]
    assert [line["verdict"] for line in lines] == [
        *["different"] * 3,
        *["same", "other_shape", "only_in_a", "only_in_b"],
    ]
    assert (result["different"], result["errors"], result["passed_over"]) == (3, [], [])
    assert lines[3]["b"] == {"file": "b", "name": "same", "dtype": "f64", "shape": [2, 2]}
    assert [line["max_abs_at"] for line in lines[:4]] == [None, [1, 0], [0, 1], None]
    assert lines[0]["first_mismatch_at"] == [1, 1] and lines[-1]["a"] is None

    assert cli("diff", *models, "-o", "out.csv", check=False).stdout == ""
    rows = list(csv.DictReader(io.StringIO((cli.folder / "out.csv").read_text()), strict=True))
    assert {row["name"]: row["verdict"] for row in rows} == verdicts(result)
    assert (rows[1]["max_abs_at"], float(rows[1]["rms"])) == ("[1,0]", 0.5)
    assert (rows[-1]["a_shape"], rows[-1]["b_shape"], rows[-1]["first_mismatch_at"]) == (
        "",
        "1",
        "",
    )


def test_tolerances_are_relative_to_b(cli):
    half = narrow(W, "bf16")
    write(cli, "half", w=half)
    for code, rtol, atol in ((1, 0, 0), (1, 1e-3, 1e-4), (0, 2**-8, 0), (0, 0, 0.1)):
        (line,) = diff(cli, code, "half", W, "--rtol", rtol, "--atol", atol)["tensors"]
        assert_comparison(line, widen(half), widen(W), rtol, atol)
    diff(cli, 0, ONE, 2 * ONE, "--rtol", 0.5)
    diff(cli, 1, 2 * ONE, ONE, "--rtol", 0.5)
    assert diff(cli, 1, ONE, 0 * ONE)["tensors"][0]["relative_l2"] == "inf"


def test_lone_tensors_in_any_form(cli):
    x = np.arange(6, dtype="f4").reshape(2, 3)
    write(cli, "m.npz", u=x.astype(">i2"), v=np.asfortranarray(x))
    cli("tensors", "put", "to-compare", x)
    raw = [cli.write("raw", x.tobytes()), "--dtype", "f32", "--shape", "2x3"]
    for other in (
        ["m.npz:u"],
        ["m.npz:v"],
        [cli.write("t", "p,q,r\n0,1,2\n3,4,5\n")],
        ["@to-compare"],
        raw,
    ):
        diff(cli, 0, x, *other)
        assert diff(cli, 1, *other, changed(x, (1, 0), 9))["tensors"][0]["max_abs_at"] == [1, 0]
    cli("tensors", "remove", "to-compare")
    diff(cli, 0, "m.npz:u", "m.npz:v")
    diff(cli, 0, "-", x[1], input="3.0\n4.0\n5.0\n")
    diff(cli, 0, np.float32(np.nan), np.float64(np.nan))
    diff(cli, 0, x[:0], x[:0])
    assert verdicts(diff(cli, 1, x[:1], x[0])) == {"in1": "other_shape"}


@pytest.mark.parametrize(
    ("shape", "dtype", "order"),
    [((3, 700, 301), "f4", "C"), ((700, 901), "f4", "F"), ((3, 1700, 1650), "f8", "F")],
    ids=["pieces", "windows", "boxes"],
)
def test_large_tensors(cli, shape, dtype, order):
    y = RANDOM.integers(1, 100, shape, "i1")
    x = y.astype(dtype, order)
    first, worst, tie = (tuple(n * share // 8 for n in shape) for share in (3, 5, 7))
    x[first] += 0.3
    x[worst] += 2
    x[tie] -= 2
    (line,) = diff(cli, 1, x, y)["tensors"]
    assert (line["first_mismatch_at"], line["max_abs_at"]) == (list(first), list(worst))
    assert (line["count"], line["mismatches"], line["max_abs"]) == (x.size, 3, 2)
    if dtype == "f4":
        assert_comparison(line, widen(x), widen(y))
        x *= RANDOM.normal(1, 0.1, shape)
        assert cli.values("compare", x, y).items() < diff(cli, 1, x, y)["tensors"][0].items()


def test_views_of_one_storage(cli):
    numbers = np.arange(600_000, dtype="f4")
    layouts = {
        "tail": (7, (500, 1000), (1000, 1)),
        "turned": (0, (1000, 600), (1, 1000)),
        "stepped": (1, (299_999,), (2,)),
        "repeated": (5, (3, 4), (0, 1)),
    }
    storage = Storage(numbers)
    cli.write("m.pt", torch_bytes({name: view(storage, *how) for name, how in layouts.items()}))
    arrays = {
        name: as_strided(numbers[offset:], shape, 4 * np.array(strides)).copy()
        for name, (offset, shape, strides) in layouts.items()
    }
    diff(cli, 0, "m.pt", write(cli, "same", **arrays))
    arrays["tail"][499, 998] = arrays["turned"][998, 5] = -1
    lines = diff(cli, 1, write(cli, "other.npz", **arrays), "m.pt")["tensors"]
    assert [line["max_abs_at"] for line in lines] == [[499, 998], [998, 5], None, None]


def test_types_that_only_some_operators_take(cli):
    cli.write(
        "m", safetensors_bytes({"f4": ("F4", [4], b"\x21\xf7"), "e": ("F8_E8M0", [1], b"\x80")})
    )
    diff(cli, 0, "m", write(cli, "n", f4=np.float32([0.5, 1, 6, -6]), e=2 * ONE))
    (line,) = diff(cli, 1, np.uint64([2**64 - 1]), np.uint64([2**64 - 2]))["tensors"]
    assert line["max_abs"] == 1
    (line,) = cli.json("stats", "m:f4", "--histogram")["tensors"]
    assert sum(line["histogram"]) == 4


def test_prefixes(cli):
    write(cli, "a", **{"module._orig_mod.w": W, "module._orig_mod.b": ONE})
    write(cli, "b", w=W, b=ONE)
    done = cli("diff", "a", "b", check=False)
    assert done.returncode == 1 and "nothing was compared; 2 only in A" in done.stdout
    assert "--strip-prefix 'module._orig_mod.' would pair 2 more names" in done.stderr
    strip = ("--strip-prefix", "_orig_mod.", "--strip-prefix", "module.")
    assert verdicts(diff(cli, 0, "b", "a", *strip)) == {"b": "same", "w": "same"}
    for pattern in ("w", "module.*.w"):
        assert verdicts(diff(cli, 0, "a", "b", *strip, "--match", pattern)) == {"w": "same"}

    write(cli, "c", **{"module.w": W, "w": W})
    assert "'module.w' and 'w' the same name" in cli.refusal(64, "diff", "b", "c", *strip)


def test_folders(cli):
    write(cli, "whole.npz", u=W, v=ONE)
    write(cli, "a/model-1.safetensors", u=W)
    write(cli, "a/model-2.safetensors", v=ONE)
    assert diff(cli, 0, "a", "whole.npz")["tensors"][1]["a"]["file"] == "a/model-2.safetensors"

    write(cli, "b/all.npz", u=W)
    cli.write("b/v.npy", saved(ONE))
    for side, ending in (("a", "npz"), ("b", "safetensors")):
        write(cli, f"{side}/old/model.{ending}", u=W)
        write(cli, f"{side}/old/ema.{ending}", u=W + (side == "a"))
    assert verdicts(diff(cli, 1, "a", "b/")) == {
        "old/ema:u": "different",
        **dict.fromkeys(("old/model:u", "u", "v"), "same"),
    }


def test_more_files_than_may_be_open(cli):
    for side in "ab":
        (cli.folder / side).mkdir()
        for number in range(150):
            cli.write(f"{side}/{number}.npy", saved(ONE * number + (side == "a" and number == 140)))
    result = diff(
        cli, 1, "a", "b", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
    )
    assert (len(result["tensors"]), result["different"]) == (150, 1)
    assert result["tensors"][0]["name"] == "140"


def test_what_is_not_numeric_is_a_notice(cli):
    write(cli, "a.npz", w=W, note=np.array("text"))
    (notice,) = diff(cli, 0, "a.npz", W)["passed_over"]
    assert notice.startswith("a.npz:note is not read")
    assert "a.npz:note" in diff(cli, 65, "a.npz:note", W)["errors"][0]
    write(cli, "d/a.npz", w=W)
    cli.write("d/model.onnx", b"\x08\x07")
    assert cli("diff", "d", W).stdout.endswith("; 1 passed over\n")
    write(cli, "text.npz", note=np.array("text"))
    assert "holds no numeric tensors" in cli.refusal(65, "diff", "text.npz", "text.npz")


@pytest.mark.parametrize("dtype", ["c8", "V1", [("loss", "f4")]], ids=str)
def test_numbers_that_cannot_be_read_never_pass(cli, dtype):
    write(cli, "a.npz", w=W, z=np.zeros(1, dtype))
    write(cli, "d/w.npz", w=W)
    np.save(cli.folder / "d/z.npy", np.zeros(1, dtype))
    assert "a.npz:z" in diff(cli, 65, "a.npz", "a.npz")["errors"][0]
    assert "z.npy" in diff(cli, 65, "d", "d")["errors"][0]
    assert cli("stats", "a.npz", "--check", check=False).returncode == 65


def test_lone_tensors_with_other_names_get_a_notice(cli):
    done = cli("diff", write(cli, "a.npz", weight=W), write(cli, "b.npz", bias=W))
    assert "weight is compared with bias" in done.stderr


def test_it_goes_on_after_what_it_cannot_read_and_fails(cli):
    for side in "ab":
        write(cli, f"{side}/m.safetensors", c=np.complex64([1]), w=W)
    result = diff(cli, 65, "a", "b")
    assert verdicts(result) == {"w": "same"} and "m.safetensors:c: its type" in result["errors"][0]
    diff(cli, 0, "a", "b", "--match", "w")

    cli.write("a/cut.npy", saved(W)[:-1])
    cli.write("out.json", "old")
    assert "cut off" in cli.refusal(65, "diff", "a", "b", "--match", "w", "-o", "out.json")
    assert (cli.folder / "out.json").read_text() == "old"


@pytest.mark.parametrize(
    ("code", "command", "cause"),
    [
        (64, "b", "takes two files or folders"),
        (64, "b b --match absent", "no tensor matches 'absent'"),
        (64, "b:fra b", "did you mean 'far'?"),
        (64, "b b --rtol -1", "finite and not negative"),
        (64, "b b --strip-prefix=", "--strip-prefix is empty"),
        (64, "b b --axis 0", "diff has no option --axis"),
        (64, "b b --header 1", "b is not a table"),
        (64, "b b --dtype f16", "type and shape of their own"),
        (64, "b b -o out.npy", "diff writes a table, JSON, CSV or TSV"),
        (64, "- -", "only once"),
        (66, "b absent", "absent: No such file"),
        (66, "empty empty", "a directory without"),
    ],
)
def test_comparing_nothing_is_no_success(cli, models, code, command, cause):
    (cli.folder / "empty").mkdir()
    assert cause in cli.refusal(code, "diff", *command.split())


def test_names_stay_text(cli):
    write(cli, "a", **{HOSTILE_NAME: W, "=1+1": W, f"{HOSTILE_NAME}.x": W})
    write(cli, "b", **{HOSTILE_NAME: W + 1, "x": W})
    done = cli("diff", "a", "b", check=False)
    assert done.stdout.count(HOSTILE_NAME_SHOWN) == 2 and HOSTILE_NAME_SHOWN in done.stderr
    assert verdicts(diff(cli, 1, "a", "b"))[HOSTILE_NAME] == "different"
    cells = cli("diff", "a", "b", "--format", "csv", check=False).stdout
    assert "\n'=1+1," in cells and "\x1b" not in cells + done.stdout + done.stderr


def test_compare(cli):
    x, y = widen(changed(W, (1, 2, 3), np.inf)), widen(narrow(W, "bf16"))
    found = cli.values("compare", x, y, "--rtol", 1e-3)
    assert_comparison(found, x, y, 1e-3)
    printed = dict(map(str.split, cli("compare", x, y, "--rtol", 1e-3).stdout.splitlines()))
    assert {name: float(value) for name, value in printed.items()} == found

    by_row = cli.values("compare", x, y, "--axis", 1)
    for i, j in np.ndindex(4, 6):
        assert_comparison(by_row[i][j], x[i, :, j], y[i, :, j])
    cli("compare", x, y, "--axis", 1, "-o", "out.tsv")
    rows = csv.DictReader((cli.folder / "out.tsv").read_text().splitlines(), delimiter="\t")
    assert [{name: float(value) for name, value in row.items()} for row in rows] == [
        {"axis0": i, "axis1": j} | by_row[i][j] for i, j in np.ndindex(4, 6)
    ]
    for path in ("out.npy", "out.safetensors", "-"):
        assert "a table, JSON, CSV or TSV" in cli.refusal(64, "compare", x, y, "-o", path)


def test_compare_keeps_the_names_of_a_table(cli):
    tables = cli.write("a", "n,u,v\np,1,2\nq,3,5\n"), cli.write("b", "n,u,v\np,1,2\nq,3,4\n")
    lines = cli("compare", *tables, "--axis", 0).stdout.splitlines()
    assert [line.split()[:3] for line in lines] == [
        ["column", "count", "mismatches"],
        ["u", "2", "0"],
        ["v", "2", "1"],
    ]


def test_kl(cli):
    x, y = widen(W), widen(W[::-1])
    p, q = (z / 2 - np.log(np.exp(z / 2).sum(-1, keepdims=True)) for z in (x, y))
    assert_allclose(cli.array("kl", x, y, "--temperature", 2), (np.exp(p) * (p - q)).sum(-1), 1e-9)
    assert cli("kl", W[0, 0], W[0, 0]).stdout == "0\n"


@pytest.mark.parametrize(
    ("op", "dtype", "shape"), [("kl", "f32", [4]), ("compare", "comparison", [])]
)
def test_explain(cli, op, dtype, shape):
    result = cli.json("explain", op, "--shape", "4x5")
    assert (result["out_dtype"], result["out_shape"]) == (dtype, shape)


def test_replay_of_the_daemons_log(cli):
    with Daemon(log_jobs="yes") as daemon:
        own = Cli(daemon, cli.folder)
        own("kl", W, W, "--temperature", 2)
        own("compare", W, narrow(W, "bf16"), "--axis", 1, "--rtol", 0.5)
        own("diff", np.ones(2**18), np.ones(2**18, "i1"))
        log = cli.write("log", daemon.log)
    result = cli.json("replay", log, "--repeat", 1)
    assert [line["op"] for line in result["problems"]] == ["kl"] + ["compare"] * 4
    assert "rtol=0.5" in result["problems"][1]["problem"]
