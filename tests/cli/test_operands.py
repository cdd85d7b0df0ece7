"""Masks, weights, groups and temperatures reach the daemon from every source."""

import io

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from cli.support import Cli, safetensors_bytes, strict_json
from cli.test_operators import FORWARD, REDUCTIONS, X, assert_close
from harness import Daemon

M = np.arange(20.0).reshape(5, 4) ** 2
KEEP = np.array([True, False, True, True, False])
LABELS = np.array([2, 0, 2, 3, 0])


def written(array, **options):
    np.savetxt(text := io.StringIO(), array, **options)
    return text.getvalue()


def by_labels(function, x, labels, groups):
    return np.array([function(x[labels == group], axis=0) for group in range(groups)])


# ---- Binary files ----


@pytest.mark.parametrize("op", REDUCTIONS)
def test_each_reduction_takes_a_mask_and_groups(cli, op):
    labels, keep = np.array([1, 0, 1, 0, 1]), np.array([1, 1, 0, 1, 1], bool)
    x = abs(X) if op == "log-sum" else X
    got = cli.array(op, x, "--axis", 2, "--labels", labels, "--where", keep)
    for group in range(2):
        (members,) = np.nonzero((labels == group) & keep)
        wanted = REDUCTIONS[op](x[..., members].astype("f8"), axis=2)
        assert_close(got[..., group], members[wanted] if op.startswith("arg") else wanted)


@pytest.mark.parametrize("shape", [(3, 4, 5), (4, 1), (5,), (3, 1, 1), ()])
def test_masks_and_weights_broadcast(cli, shape):
    random = np.random.default_rng(len(shape))
    mask, weights = np.array(random.random(shape) < 0.8), np.array(random.random(shape))
    got = cli.array("sum", X, "--axis", 1, "--where", mask, "--weights", weights)
    assert got.dtype == X.dtype
    assert_close(got, (X * weights * mask).sum(1))


@pytest.mark.parametrize("dtype", ["?", "u1", "i1", ">i2", "i8"])
def test_integers_serve_as_a_mask_as_weights_and_as_labels(cli, dtype):
    numbers = np.asfortranarray(np.arange(20).reshape(5, 4) % 3).astype(dtype, order="F")
    assert_close(cli.array("sum", M, "--where", numbers), M[numbers != 0].sum())
    assert_close(cli.array("mean", M, "--weights", numbers), np.average(M, weights=numbers))
    labels = numbers[:, 0].astype(dtype)
    wanted = by_labels(np.sum, M, labels, int(labels.max()) + 1)
    assert_close(cli.array("sum", M, "--axis", 0, "--labels", labels), wanted)


def test_members_of_archives_and_of_the_input_itself(cli):
    weights = np.float32([1, 2, 3, 4])
    np.savez_compressed(cli.folder / "all.npz", x=M, keep=KEEP[:, None], w=weights)
    tensors = {"k": ("BOOL", [5, 1], KEEP.tobytes()), "w": ("F32", [4], weights.tobytes())}
    cli.write("other", safetensors_bytes(tensors, 1))
    cli("tensors", "put", "w", weights.astype("i4"))
    wanted = (M[KEEP] * weights).sum()
    for where, by in [
        ("all.npz:keep", "all.npz:w"),
        (":keep", "w"),
        ("other:k", "other:w"),
        ("keep", "@w"),
        ("keep", "1,2,3,4"),
    ]:
        assert cli.values("sum", "all.npz:x", "--where", where, "--weights", by) == wanted
    cli("tensors", "remove", "w")
    with open(cli.folder / "all.npz") as piped:
        command = ("sum", "-:x", "--where", "-:keep", "--weights", ":w")
        assert cli.json(*command, stdin=piped)["values"] == wanted


def test_weighted_variance(cli):
    w = np.array([1, 2, 0, 3, 0.5])
    squares = (w[:, None] * (M - np.average(M, 0, w)) ** 2).sum(0)
    command = (M, "--axis", 0, "--weights", w[:, None], "--correction", 1)
    assert_close(cli.array("std", *command), np.sqrt(squares / (w.sum() - 1)))


def test_the_number_of_groups(cli):
    command = ("sum", M, "--axis", 0, "--labels")
    assert_array_equal(cli.array(*command, LABELS), by_labels(np.sum, M, LABELS, 4))
    assert_array_equal(cli.array(*command, LABELS, "--groups", 6), by_labels(np.sum, M, LABELS, 6))
    assert_array_equal(cli.array(*command, "-1,0,-7,0,-1"), [M[1] + M[3]])
    assert cli.array(*command, np.full(5, -1)).shape == (0, 4)
    assert cli.array("sum", np.zeros(0), "--labels", np.zeros(0, "i4")).shape == (0,)


def test_offsets(cli):
    for offsets in (np.int32([0, 2, 2, 5]), "0,2,2,5", cli.write("o.csv", "0\n2\n2\n5\n")):
        done = cli("sum", M, "--axis", 0, "--offsets", offsets, "--json")
        assert_array_equal(
            strict_json(done.stdout)["values"], [M[:2].sum(0), [0] * 4, M[2:].sum(0)]
        )
        assert done.stderr == ""
    parts = [FORWARD["softmax"](part.astype("f8"), -1) for part in np.split(X, [2], -1)]
    assert_close(cli.array("softmax", X, "--offsets", "0,2,5"), np.concatenate(parts, -1))


@pytest.mark.parametrize("shape", [(3, 4), (3, 4, 1), (3, 1), (4,), (3, 1, 1), ()])
def test_a_temperature_for_each_row(cli, shape):
    t = np.arange(1, 1 + np.prod(shape, dtype=int)).reshape(shape)
    wanted = FORWARD["softmax"](X / (t if t.ndim == 3 else t[..., None]), -1)
    for dtype in ("f4", "i8"):
        assert_close(cli.array("softmax", X, "--temperature", t.astype(dtype)), wanted)


def test_temperatures_as_text_and_the_last_flag_wins(cli):
    x, t = X[0], np.array([0.5, 1, 2, 4])
    cli.write("t.csv", written(t))
    got = cli.array("softmax", x, "--temperature", 9, "--temperature", "t.csv")
    assert_close(got, FORWARD["softmax"](x / t[:, None], -1))
    got = cli.array("softmax", x, "--temperature", "t.csv", "--temp", 2)
    assert_close(got, FORWARD["softmax"](x / 2, -1))


@pytest.mark.parametrize("flags", [["--smallest"], ["--largest", "false"], ["--largest=true"]])
def test_the_smallest(cli, flags):
    order = np.argsort(-X if "true" in flags[0] else X)[..., :2]
    assert cli.json("topk", X, "-k", 2, *flags)["indices"] == order.tolist()


def test_topk_fills_up_past_the_mask(cli):
    result = cli.json("topk", np.float32([5, 9, 7]), "-k", 3, "--where", "true,false,true")
    assert (result["values"], result["indices"]) == ([7, 5, "nan"], [2, 0, -1])


# ---- Text, as programs and people write it ----

MASKS = {
    "digits": "1\n0\n1\n1\n0\n",
    "savetxt": written(KEEP),
    "savetxt with a header": written(KEEP, fmt="%d", header="keep"),
    "one line": "1,0,1,1,0",
    "one line with spaces": "True False True True False\n",
    "Excel": "\ufeffkeep\r\nTRUE\r\nFALSE\r\nTRUE\r\nTRUE\r\nFALSE\r\n",
    "pandas": ",0\n0,True\n1,False\n2,True\n3,True\n4,False\n",
    "pandas without its index": "0\nTrue\nFalse\nTrue\nTrue\nFalse\n",
    "pandas with integers": "0\n1\n0\n1\n1\n0\n",
    "R": '"","x"\n"1",TRUE\n"2",FALSE\n"3",TRUE\n"4",TRUE\n"5",FALSE\n',
    "PostgreSQL": "keep\nt\nf\nt\nt\nf\n",
    "words": "yes\nNo\nYes\nyes\nno\n",
    "with remarks": "keep,note\nyes,\nno,sick\nyes,\nyes,n\nno,away\n",
    "with names": "name;keep\na;yes\nb;no\nc;yes\nd;yes\ne;no\n",
}


@pytest.mark.parametrize("form", MASKS)
def test_a_mask_in_text(cli, form):
    cli.write("m.csv", MASKS[form])
    for x in (M[:, 1], M.T):
        assert cli.values("sum", x, "--where", "m.csv") == x[..., KEEP].sum()
    if "line" not in form:
        assert cli.values("sum", M, "--where", "m.csv") == M[KEEP].sum()


@pytest.mark.parametrize("header", ["", "a,b,c,d\n", "0,1,2,3\n"])
@pytest.mark.parametrize("words", [("0", "1"), ("False", "True"), ("no", "yes")])
def test_a_matrix_as_a_mask(cli, header, words):
    mask = M % 3 == 0
    cli.write("m.csv", header + written(np.take(words, mask), fmt="%s", delimiter=","))
    assert cli.values("sum", M, "--where", "m.csv") == M[mask].sum()


def test_a_column_beside_a_square_input_stays_a_column_and_says_so(cli):
    done = cli("sum", M[:4], "--where", cli.write("m.csv", "1\n0\n0\n0\n"))
    assert float(done.stdout) == M[0].sum() and "a value for each row" in done.stderr


LABEL_FILES = {
    "digits": "2\n0\n2\n3\n0\n",
    "savetxt": written(LABELS),
    "one line": "2, 0, 2, 3, 0\n",
    "a header": "cluster\n2\n0\n2\n3\n0\n",
    "pandas": ",0\n0,2\n1,0\n2,2\n3,3\n4,0\n",
    "pandas without its index": "0\n2\n0\n2\n3\n0\n",
    "floats": "k\n2.0\n0.0\n2.0\n3.0\n0.0\n",
}


@pytest.mark.parametrize("form", LABEL_FILES)
def test_labels_in_text(cli, form):
    result = cli.json("sum", M, "--axis", 0, "--labels", cli.write("l.csv", LABEL_FILES[form]))
    assert result["values"] == by_labels(np.sum, M, LABELS, 4).tolist() and "groups" not in result


@pytest.mark.parametrize("missing", ['""', "NA", "nan", "-1"])
def test_a_missing_label_is_in_no_group(cli, missing):
    cli.write("l.csv", f"k\n1.0\n{missing}\n0.0\n1.0\n0.0\n")
    assert cli.values("sum", M[:, 0], "--labels", "l.csv") == [64 + 256, 0 + 144]


@pytest.mark.parametrize(
    ("text", "column"),
    [
        ("{}\n{}\n{}\n{}\n{}\n", ""),
        ("pet\n{}\n{}\n{}\n{}\n{}\n", ""),
        (",0\n0,{}\n1,{}\n2,{}\n3,{}\n4,{}\n", ""),
        ("id,pet\n7,{}\n8,{}\n9,{}\n10,{}\n11,{}\n", ":pet"),
        ("who\tpet\na\t{}\nb\t{}\nc\t{}\nd\t{}\ne\t{}\n", ":pet"),
    ],
)
def test_labels_that_are_names(cli, text, column):
    cli.write("l.csv", text.format("dog 1", "cat 1", "dog 1", "emu 2", "cat 1"))
    result = cli.json("sum", M, "--axis", 0, "--labels", "l.csv" + column)
    assert result["groups"] == ["cat 1", "dog 1", "emu 2"]
    assert result["values"] == by_labels(np.sum, M, LABELS, 4)[[0, 2, 3]].tolist()


def test_names_label_any_axis(cli):
    cli.write("l.csv", "side\nleft\nright\n")
    x = np.arange(8).reshape(2, 2, 2)
    assert cli("sum", x, "--axis", 1, "--labels", "l.csv", "--format", "csv").stdout == (
        "0,left,0,1\n0,right,2,3\n1,left,4,5\n1,right,6,7\n"
    )
    lines = cli("sum", x[0], "--axis", 1, "--labels", "l.csv").stdout.splitlines()
    assert [line.split() for line in lines] == [["left", "right"], ["0", "1"], ["2", "3"]]


def test_table_options_go_to_an_operand_if_the_input_is_no_table(cli):
    cli.write("w.csv", "units\nkg\n0,5\n1,5\n")
    options = ("--separator", "semicolon", "--skip", 2)
    assert cli.values("sum", np.float32([2, 4]), "--weights", "w.csv", *options) == 7


def test_a_list_fits_a_table_of_one_column(cli):
    cli.write("x.csv", "v\n1\n10\n100\n")
    for weights in ("1,2,3", np.array([1.0, 2, 3]), cli.write("w.csv", "1,2,3\n")):
        assert cli.values("sum", "x.csv", "--weights", weights) == 321


# ---- Refusals ----


@pytest.mark.parametrize(
    ("flag", "text", "code", "cause"),
    [
        ("where", "1\n0\n2\n1\n0\n", 65, "line 3, column 1: '2' is not true, false"),
        ("where", "k\nWAHR\nFALSCH\nWAHR\nWAHR\nWAHR\n", 65, "line 2, column 1 (k): 'WAHR'"),
        ("where", "k\n1\nNA\n1\n1\n0\n", 65, "line 3, column 1 (k): 'NA'"),
        ("where", 'k\n1\n""\n1\n1\n0\n', 65, "line 3, column 1 (k): '' is not true"),
        ("where", "1\n0\n1\n", 64, "the shape (3), which does not broadcast to the input's (5)"),
        ("weights", "w\n1\n2\nlow\n1\n1\n", 65, "line 4, column 1 (w): 'low' is not a number"),
        ("labels", "0\n1\n1.5\n1\n1\n", 65, "line 3, column 1: '1.5' is not a whole number"),
        ("labels", "k\n0\n1\n1\n1\n", 64, "4 labels for an axis of length 5"),
        ("labels", "a\nb\na\n", 65, "3 rows of text, where the job needs 5"),
        ("labels", "a\nb\na\nb\na\nb\n", 65, "6 rows of text, where the job needs 5"),
        ("labels", "id,k\n1,a\n2,b\n3,a\n4,a\n5,b\n", 64, "name the one with the labels"),
        ("labels", f"0\n1\n{2**31}\n1\n1\n", 65, "labels[2] is past the limit"),
        ("offsets", "0\n3\n2\n5\n", 64, "offsets[2] descends"),
        ("offsets", "0\n6\n", 64, "offsets[1] descends or leaves the axis"),
        ("offsets", "0,1\n2,5\n", 64, "f.csv has 2 columns; name one"),
    ],
)
def test_a_bad_file_is_refused_with_the_place(cli, flag, text, code, cause):
    assert cause in cli.refusal(code, "sum", M[:, 0], f"--{flag}", cli.write("f.csv", text))


@pytest.mark.parametrize(
    ("command", "code", "cause"),
    [
        ("sum m.npy --axis 0 --labels 0,1,2,1,0 --groups 2", 64, "labels[2] is not below groups"),
        ("sum m.npy --labels 0,1,2,1,0", 64, "exactly one axis"),
        ("sum m.npy --axis 0 --labels 0,1,2,1,0 --offsets 0,5", 64, "only one of"),
        ("sum m.npy --axis 0 --labels 0,1.5", 64, "--labels: an entry is '1.5'"),
        ("sum m.npy --groups 3", 64, "no labels"),
        ("sum m.npy --where m.npy", 64, "a mask must be bool or integers"),
        ("sum m.npy --mask m.npy", 64, "for a mask, use --where"),
        ("sum m.npy --where 1,0,2,1", 64, "'2' is not true, false"),
        ("sum m.npy --axis 0 --labels column.npy", 64, "must have an integer type"),
        ("sum m.npy --where absent.npy", 66, "--where: absent.npy: No such file"),
        ("sum m.npy --where :keep", 64, "no columns or named tensors"),
        ("sum m.npy --by keep", 64, "--by: the input is not a table"),
        ("sum m.npy --weights 1,1,1,1 --header 1", 64, "m.npy is not a table"),
        ("sum - --where -", 64, "can be read only once"),
        ("max m.npy --weights m.npy", 64, "max has no option --weights"),
        ("softmax-backward m.npy m.npy --where 1,1,1,1", 64, "has no option --where"),
        ("softmax m.npy --temperature 0,7", 64, "'0,7' is neither a number nor a file"),
        ("softmax m.npy --temperature m.npy", 64, "temperatures has the shape (5, 4)"),
        ("topk m.npy -k 1 --largest no", 64, "must be true or false"),
        ("sum m.npy --largest false", 64, "sum has no option smallest"),
    ],
)
def test_a_mistake_is_named(cli, command, code, cause):
    np.save(cli.folder / "m", M)
    np.save(cli.folder / "column", M[:, 0])
    assert cause in cli.refusal(code, *command.split())


# ---- Other commands ----


def test_stats_with_a_mask_and_groups(cli):
    command = ("stats", X, "--axis", 1, "--labels", "1,0,1,1", "--where", X > 0.6)
    lines = cli.json(*command)["tensors"]
    assert len(lines) == 3 * 2 * 5
    for (i, group, j), line in zip(np.ndindex(3, 2, 5), lines, strict=True):
        members = X[i, [[1], [0, 2, 3]][group], j].astype("f8")
        members = members[members > 0.6]
        assert (line["name"], line["group"]) == (f"in1.npy[{i},:,{j}]", str(group))
        assert line["count"] == members.size
        assert_allclose(line["norm"], np.linalg.norm(members))


@pytest.mark.parametrize(
    ("command", "shape"),
    [
        ("mean --axis 1 --where 6x50x1 --weights 50x1", [6, 7]),
        ("sum --axis 1 --labels 50 --groups 12", [6, 12, 7]),
        ("sum --axis 2 --labels 0,0,4,1,1,1,1", [6, 50, 5]),
        ("median --axis 0 --offsets 4", [3, 50, 7]),
        ("softmax --temperature 6x1", [6, 50, 7]),
        ("quantile --axis 1 --q 0.1,0.9", [6, 7, 2]),
        ("histogram --bins 30 --outliers", [33]),
    ],
)
def test_explain_takes_operands_as_shapes(cli, command, shape):
    assert cli.json("explain", *command.split(), "--shape", "6x50x7")["out_shape"] == shape


def test_explain_lists_the_operands_of_files(cli):
    text = cli(
        "explain", "sum", M, "--axis", 0, "--labels", LABELS, "--where", KEEP[:, None]
    ).stdout
    lines = {line.split()[0]: line.split()[1:3] for line in text.splitlines()}
    assert [lines[key] for key in ("where", "labels", "output")] == [
        ["bool", "5x1"],
        ["i64", "5"],
        ["f64", "4x4"],
    ]
    huge = ("--shape", "99999999999x99999999999x2", "--temperature", "99999999999x99999999999")
    assert "overflows" in cli.refusal(65, "explain", "softmax", *huge)
    assert "need --groups" in cli.refusal(64, "explain", "sum", "--shape", 5, "--labels", 5)


def test_prefixes_of_older_flags_keep_their_meaning(cli):
    assert "nhwc" in cli("explain", "sum", "--shape", "2x3x4x5", "--la", "nhwc").stdout
    row = cli.json("bench", "sum-rows", "--by", 4096, "--repeat", 1)["rows"][0]
    assert 4 * np.prod(row["shape"]) <= 8192
    assert cli.values("median", np.float32([1, 2]), "--met", "lower") == 1
    assert cli.json("argmax", np.float32([1, 2]), "--index", "i32")["dtype"] == "i32"


def test_large_files_go_in_windows_with_the_bits_of_one_piece(cli, tmp_path):
    random = np.random.default_rng(5)
    arrays = {
        "x": random.random((1 << 19, 6), "f4"),
        "w": random.random((1 << 19, 1)),
        "m": random.integers(0, 2, (1 << 19, 6), "i2"),
        "l": random.integers(0, 5, 1 << 19, "i4"),
    }
    for name, array in arrays.items():
        np.save(tmp_path / name, array)
        cli("tensors", "put", name, f"{name}.npy")
    jobs = ["var {x} --weights {w} --where {m}", "mean {x} --axis 0 --weights {w} --labels {l}"]
    whole = [cli.array(*job.format(**{n: f"@{n}" for n in arrays}).split()) for job in jobs]
    cli("tensors", "remove", *arrays)
    x, w = arrays["x"].astype("f8"), arrays["w"] * arrays["m"]
    assert_close(whole[0], np.average((x - np.average(x, weights=w)) ** 2, weights=w))

    with Daemon(log_jobs="yes") as daemon:
        for job, wanted in zip(jobs, whole, strict=True):
            got = Cli(daemon, tmp_path).array(
                *job.format(**{n: f"{n}.npy" for n in arrays}).split()
            )
            assert got.tobytes() == wanted.tobytes()
        assert "state-weights=f64" in daemon.log
