"""Tables that are grouped, masked or weighted by their own columns."""

import csv
import io

import numpy as np
import pytest

from cli.support import HOSTILE_NAME, HOSTILE_NAME_SHOWN, load_safetensors, strict_json

SALES = """\
shop,region,price,units,open
ash,south,10,1,yes
elm,north,2.5,4,yes
fir,south,20,3,no
oak,north,5,1,yes
yew,east,7,2,yes
"""


@pytest.fixture
def cli(cli):
    cli.write("sales.csv", SALES)
    return cli


def table_of(names):
    """The values are 1, 2, 4 and so on, so a sum shows its members."""
    text = io.StringIO()
    csv.writer(text).writerows([("key", "v"), *((name, 2**i) for i, name in enumerate(names))])
    return text.getvalue()


def sums_by(cli, names, *options):
    result = cli.json("sum", cli.write("t.csv", table_of(names)), "--by", "key", *options)
    return [
        (name, value) for name, (value,) in zip(result["groups"], result["values"], strict=True)
    ]


def test_each_output_has_the_names(cli):
    command = ("sum", "sales.csv", "--by", "region")
    done = cli(*command)
    assert done.stdout == (
        "region  price  units\neast        7      2\nnorth     7.5      5\nsouth      30      4\n"
    )
    assert "not computed on: column 5 (open);" in done.stderr
    assert cli(*command, "--format", "csv").stdout == (
        "region,price,units\neast,7,2\nnorth,7.5,5\nsouth,30,4\n"
    )
    result = cli.json(*command)
    assert (result["groups"], result["columns"]) == (["east", "north", "south"], ["price", "units"])
    assert result["values"] == cli.array(*command).tolist() == [[7, 2], [7.5, 5], [30, 4]]
    cli(*command, "-o", "out.safetensors")
    metadata = load_safetensors(cli.folder / "out.safetensors")[1]
    assert strict_json(metadata["groups"]) == result["groups"]


@pytest.mark.parametrize(
    "command",
    [
        "sales.csv --by region --weights units --where open",
        "sales.csv --by 2 --weights :4 --where :open",
        "sales.csv:price --labels region --weights sales.csv:units --where ./sales.csv:open",
        "sales.csv --columns region,price --by region --weights units --where open",
        "- --by region --weights units --where -:open",
    ],
)
def test_weights_and_a_mask_from_the_same_table(cli, command):
    done = cli("mean", *command.split(), "--format", "csv", input=SALES)
    assert (done.stdout, done.stderr) == ("region,price\neast,7\nnorth,3\nsouth,10\n", "")


def test_a_file_wins_over_a_column_unless_it_has_a_colon(cli):
    cli.write("units", "1\n0\n0\n0\n0\n")
    assert cli.values("sum", "sales.csv:price", "--weights", "units") == 10
    assert cli.values("sum", "sales.csv:price", "--weights", ":units") == 99


def test_indices_name_the_rows(cli):
    text = cli("argmax", "sales.csv:price", "--by", "region", "--format", "csv").stdout
    assert (
        text == "region,column,argmax,at\neast,price,4,yew\nnorth,price,3,oak\nsouth,price,2,fir\n"
    )


def test_softmax_within_groups(cli):
    result = cli.json("softmax", "sales.csv:units", "--by", "region")
    e = np.exp([1, 4, 3, 1, 2])
    np.testing.assert_allclose(
        np.ravel(result["values"]), e / (e + e[[2, 3, 0, 1, 4]] * [1, 1, 1, 1, 0])
    )
    assert result["rows"] == ["ash", "elm", "fir", "oak", "yew"] and "groups" not in result


def test_stats(cli):
    command = ("stats", "sales.csv", "--by", "region", "--match", "price")
    lines = cli.json(*command)["tensors"]
    assert [(each["group"], each["name"], each["count"], each["mean"]) for each in lines] == [
        ("east", "price", 1, 7),
        ("north", "price", 2, 3.75),
        ("south", "price", 2, 15),
    ]
    assert [line.split()[:2] for line in cli(*command).stdout.splitlines()[:2]] == [
        ["GROUP", "NAME"],
        ["east", "price"],
    ]
    rows = csv.DictReader(io.StringIO(cli(*command, "--format", "csv").stdout))
    assert [(row["group"], row["max"]) for row in rows][1] == ("north", "5")


@pytest.mark.parametrize(
    ("names", "wanted"),
    [
        (
            ["b", "é", "B", "b", "日本", "a"],
            [("B", 4), ("a", 32), ("b", 9), ("é", 2), ("日本", 16)],
        ),
        (['x, "y"', "x\ny", " x ", "x"], [("x", 12), ("x\ny", 2), ('x, "y"', 1)]),
        (["10", "9", "-1", "9.0", "0.5"], [("-1", 4), ("0.5", 16), ("9", 10), ("10", 1)]),
        (["02134", "10001", "02134"], [("02134", 5), ("10001", 2)]),
        (["1,5", "0,25", "1,50"], [("0.25", 2), ("1.5", 5)]),
        ([f"{10**24 + 1}", f"{10**24}"], [(f"{10**24}", 2), (f"{10**24 + 1}", 1)]),
        (["10", "9", "9b"], [("10", 1), ("9", 2), ("9b", 4)]),
        (["2024-02", "2023-12", "2024-02"], [("2023-12", 2), ("2024-02", 5)]),
        (["True", "False", "True"], [("False", 2), ("True", 5)]),
        (["NA", "EU", "None", "", "nan"], [("EU", 2), ("NA", 1), ("None", 4)]),
        (["NA", "2", "", "1"], [("1", 8), ("2", 2)]),
        (["", ""], []),
    ],
)
def test_what_makes_a_group_and_their_order(cli, names, wanted):
    assert sums_by(cli, names) == wanted


def test_rows_without_a_group_are_counted(cli):
    cli.write("t.csv", table_of(["a", "", "?", "a"]))
    done = cli("sum", "t.csv", "--by", "key", "--missing", "?", "--format", "csv")
    assert done.stdout == "key,v\na,9\n"
    assert "2 rows are in no group" in done.stderr and "the first is line 3" in done.stderr


def test_a_missing_weight_is_pointed_out(cli):
    done = cli("mean", cli.write("t.csv", "v,w\n1,2\n3,\n"), "--weights", "w")
    assert done.stdout == "nan\n" and "line 3 lacks a number" in done.stderr


@pytest.mark.parametrize("op", ["sum", "stats"])
def test_names_stay_text(cli, op):
    names = [HOSTILE_NAME, "+1+1", "=cmd()", "@x"]
    command = (op, cli.write("t.csv", table_of(names)), "--by", "key")
    assert HOSTILE_NAME_SHOWN in cli(*command).stdout
    rows = csv.DictReader(io.StringIO(cli(*command, "--format", "csv").stdout))
    cells = [row["key" if op == "sum" else "group"] for row in rows]
    assert cells == [HOSTILE_NAME_SHOWN, "'+1+1", "'=cmd()", "'@x"]
    text = cli(*command, "--json").stdout
    result = strict_json(text)
    assert names == (result.get("groups") or [line["group"] for line in result["tensors"]])
    assert text.isascii() and "\x1b" not in text


def test_negative_numbers_stay_numbers_and_bad_bytes_are_escaped(cli):
    command = ("sum", "t.csv", "--by", "key", "--format", "csv")
    cli.write("t.csv", table_of(["-2", "1"]))
    assert cli(*command).stdout == "key,v\n-2,1\n1,2\n"
    cli.write("t.csv", b"key,v\nK\xf6ln,1\n")
    assert cli(*command).stdout == "key,v\nK\\xf6ln,1\n"


def test_many_groups(cli):
    keys = np.random.default_rng(2).integers(0, 5000, 20000)
    cli.write("t.csv", "".join(f"k{key},{i}\n" for i, key in enumerate(keys)))
    names, labels = np.unique([f"k{key}" for key in keys], return_inverse=True)
    result = cli.json("sum", "t.csv", "--by", 1)
    assert result["groups"] == names.tolist()
    assert np.ravel(result["values"]).tolist() == np.bincount(labels, np.arange(20000)).tolist()


@pytest.mark.slow
def test_the_limit_on_groups(cli):
    cli.write("t.csv", "".join(f"k{i},1\n" for i in range(5_000_000)) + "k0,1\nmore,1\n")
    message = cli.refusal(65, "sum", "t.csv", "--by", 1)
    assert "line 5000002, column 1: 'more' is past the limit of 5000000 groups" in message
    sums = cli.array("sum", "t.csv", "--by", 1, "--skip", 5000002)
    assert sums.shape == (5_000_000, 1) and sums[0] == 2 and (sums[1:] == 1).all()


@pytest.mark.parametrize(
    ("options", "code", "cause"),
    [
        ("--by regoin", 64, "--by: it has no column 'regoin'; did you mean 'region'?"),
        ("--weights unit", 64, "--weights: it has no column 'unit'; did you mean 'units'?"),
        ("--weights w.npy", 66, "--weights: w.npy: No such file"),
        ("--by 9", 64, "only 5 columns"),
        ("--by region,shop", 64, "--by takes one column, but got 2"),
        ("--by region --axis 1", 64, "--axis can only be 0"),
        ("--by region --groups 3", 64, "these are names"),
        ("--by region --labels 0,0,0,0,0", 64, "only one of"),
        ("--where units", 65, "line 3, column 4 (units): '4' is not true, false"),
        ("--by price --weights units", 65, "no other column holds numbers"),
    ],
)
def test_a_mistake_is_named(cli, options, code, cause):
    assert cause in cli.refusal(code, "sum", "sales.csv", *options.split())


def test_a_total_is_not_a_group(cli):
    cli.write("t.csv", table_of(["a", "b", "Total"]))
    assert "--skip 4" in cli.refusal(65, "sum", "t.csv", "--by", "key")
