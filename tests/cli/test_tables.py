"""CSV and TSV as people save them, and the names that results inherit from them."""

import csv
import io
import json

import numpy as np
import pytest

from cli.support import load_safetensors

AS_IS = ("max", "--axis", "none")
SQUARE = [[1.5, 2.5], [3, 4]]
PEOPLE = "name,height,weight\nann,1.5,60\nbob,2.25,40\n"

# name: (text, values, names of the columns, options...)
READ = {
    "byte-order mark": (b"\xef\xbb\xbf1,2\r\n3,4\r\n", [[1, 2], [3, 4]], None),
    "decimal commas": ("1,5;2,5\n3,0;4,0\n", SQUARE, None),
    "sep line": ("sep=;\r\n1,5;2,5\r\n3,0;4,0\r\n", SQUARE, None),
    "tabs": ("a\tb\n1,5\t2,5\n3\t4", SQUARE, "ab"),
    "old Mac": ("a|b\r1.5|2.5\r3|4\r", SQUARE, "ab"),
    "savetxt": ("# a b\n 1.5e+00  2.5e+00\n 3 4\n", SQUARE, "ab"),
    "quotes": ('"a", "b"\n"1,5"," 2,5 "\n"3","4"\n', SQUARE, "ab"),
    "title": ("Report, 2024\n\na,b\n1.5,2.5\n3,4\n", SQUARE, "ab"),
    "padded title": ("Report,\na,b\n1.5,2.5\n3,4\n", SQUARE, "ab"),
    "details": ("By,Ann\nn,a,b\nx,1.5,2.5\ny,3,4\n", SQUARE, "ab"),
    "short last row": ("Report\na,b\n1,2\n3,\n", [[1, 2], [3, "nan"]], "ab"),
    "title alone": ("Report\n1.5,2.5\n3,4\n", SQUARE, None),
    "margins": (",,,\n,Report,,\n,a,b,\n,1.5,2.5,\n,,,\n\n  \n,3,4,\n,,,\n", SQUARE, "ab"),
    "labels": ("x,1.5,2.5\nNA,3,4\n", SQUARE, None),
    "more text": ('n,a,note,b\nx,1.5,"p,\nq",2.5\ny,3,,4\n', SQUARE, "ab"),
    "pandas": (",a,b\n0,1.5,2.5\n1,3,4\n", SQUARE, "ab"),
    "R": ('"a" "b"\n"x" 1.5 2.5\n"y" 3 4\n', SQUARE, "ab", "--separator", "space"),
    "R row numbers": ('"a" "b"\n"1" 1.5 2.5\n"2" 3 4\n', SQUARE, "ab"),
    "R one column": ('"a"\n"1" 1.5\n"2" 3\n', [[1.5], [3]], "a"),
    "R empty strings": ('"a" "s" "b"\n"1" 1.5 "" 2.5\n"2" 3 "x y" 4\n', SQUARE, "ab"),
    "R names of digits": ('"7" "5"\n"x" 1.5 2.5\n"y" 3 4\n', SQUARE, "75"),
    "empty corner": (",512,1024\n0,1.5,2.5\n1,3,4\n", SQUARE, ["512", "1024"]),
    "pandas unnamed": (",0,1\n0,1.5,2.5\n1,3,4\n", SQUARE, "01"),
    "pandas two levels": (",,a,b\n0,0,1.5,2.5\n0,1,3,4\n", SQUARE, "ab"),
    "gap in the corner": (",2.5\n1.5,4\n", [["nan", 2.5], [1.5, 4]], None),
    "comment of numbers": ("# 100 200\n1.5 2.5\n3 4\n", SQUARE, ["100", "200"]),
    "comments": ('# 5" x\n#\n# a,b\n1.5,2.5\n# 7,7\n3,4\n# end of run\n', SQUARE, "ab"),
    "footer": ("1.5 2.5\n3 4\n# end of run\n", SQUARE, None),
    "no comments": ("#,a\n# of users,1\n#N/A,2\n", [[1], [2]], "a"),
    "dates": ("city,date,a\nx,2024-01-01,1\ny,2024-01-02,3\n", [[1], [3]], "a"),
    "NA of pandas": ("a,b\n1,10\n<NA>,20\n", [[1, 10], ["nan", 20]], "ab"),
    "booleans": ("a,b\n1,True\n2,FALSE\n", [[1, 1], [2, 0]], "ab"),
    "boolean names": ("n,False,True\nx,1.5,2.5\ny,3,4\n", SQUARE, ["False", "True"]),
    "--missing": ("a,b\n?,-999\n3,4\n", [["nan"] * 2, [3, 4]], "ab", "--missing", "?,-999"),
    "--missing rows": ("a,b\n,\n3,4\n", [["nan"] * 2, [3, 4]], "ab", "--missing", ""),
    "empty column": ("n,a,b\n,1.5,2.5\n,3,4\n", SQUARE, "ab"),
    "--missing columns": ("a,b\n,1\n,2\n", [["nan", 1], ["nan", 2]], "ab", "--missing", ""),
    "gaps": ("n,a,b\nx,,\ny,N/A,-Inf\nz,,1\n", [["nan"] * 2, ["nan", "-inf"], ["nan", 1]], "ab"),
    "thousands": ('"1,234.5","3,000"\n', [[1234.5, 3000]], None),
    "thousands points": ("1.234,5;3.000;\u22121\u00a0000\n", [[1234.5, 3000, -1000]], None),
    "three decimals": ("1.234,5.678\n", [[1.234, 5.678]], None),
    "brace": ("aaaa,bbb{\n1,2\n", [[1, 2]], ["aaaa", "bbb{"]),
    "--decimal": ("1.234;5\n", [[1234, 5]], None, "--decimal", "comma"),
    "--separator": ("a\n1,5\n2,5\n", [[1.5], [2.5]], "a", "--separator", ";"),
    "--header": ('5" pipes\nn,2020,2021\nx,1,2\n', [[1, 2]], ["2020", "2021"], "--header", 2),
    "--header none": ("0,1\n1.5,2\n", [[0, 1], [1.5, 2]], None, "--header", "none"),
    "--skip": ("n,a,b\n,m,kg\nx,1.5,2.5\ny,3,4\nTotal,4.5,6.5\n", SQUARE, "ab", "--skip", "2,5-"),
    "--skip none": ("x,1\nsum,2\n", [[1], [2]], None, "--skip", "none"),
    "--columns": ("id,a,c,b\n1,1.5,5%,2.5\n2,3,6%,4\n", SQUARE, "ab", "--columns", "a,4-"),
    "--dtype": (f"{2**53 + 1},2.0\n", [[2**53 + 1, 2]], None, "--dtype", "i64"),
}


@pytest.mark.parametrize("case", READ)
def test_a_table_is_read(cli, case):
    text, values, names, *options = READ[case]
    result = cli.json(*AS_IS, cli.write("t", text), *options)
    assert result["values"] == values and result.get("columns") == (names and list(names))


def test_the_sums_of_the_awkward_ones(cli):
    for case, total in {"byte-order mark": 10, "decimal commas": 11, "sep line": 11}.items():
        assert cli("sum", cli.write("t.csv", READ[case][0])).stdout == f"{total}\n"


REFUSED = {
    "1.234;5\n": "line 1, column 1: '1.234' may have a decimal mark, or one between thousands",
    '"1,234",5\n': "--decimal point or --decimal comma",
    "1.5;2,5\n": "'2,5' is not a number with a decimal point",
    "a\n1,5\n2,5\n": "'1,5' in line 2 may be two numbers, or one with a decimal comma",
    "a,b\n1,5,2,5\n": "line 1 has 2 cells, but line 2 has 4",
    "1,2\n3,4,5\n6,7,8\n": "line 1 has 2 cells, but line 2 has 3",
    "n,a,b\nx,1\ny,2,3\n": "line 2 has 2 cells",
    "1,2\n\n3,4,5\n": "line 1 has 2 cells",
    "1,2,3\r\n\r\n4,5": "line 3 has 2 cells",
    'n,a\n"x\ny",1\nz,#DIV/0!\n': "line 4, column 2 (a): '#DIV/0!' is not a number",
    "n,a,b\nx,ca. 1,2\ny,3,4\n": "line 2, column 2 (a): 'ca. 1' is not a number",
    "(1),2\n3,4\n": "line 1 has numbers, but '(1)' is not one; pass --header 1",
    "n,a\nx,unknown\ny,3\n": "line 2, column 2 (a): 'unknown' is not a number",
    "n,2010,2020\nx,5,7\n": "line 1 counts up",
    "model,512,1024\nsmall,0.5,0.6\nlarge,0.7,0.8\n": "pass --header 1",
    "a,b\n1,10\n?,20\n3,30\n": "'?' is not a number; make it NaN with --missing",
    "name,v\na,1\nb,3\nAll,4\n": "last row is labelled 'All'; pass --skip 4",
    "0,1\n0.5,7\n": "or --header none",
    "n,a\nx,1\nTotal,1\n": "last row is labelled 'Total'; pass --skip 3",
    "a,b\n1,5%\n2,6\n": "'5%' is not a number",
    "1,2\n3,0x10\n": "'0x10' is not a number",
    "1,1e999\n": "beyond the range of f64",
    '1,2\n3,"4\n5,6\n': "a quote in line 2 is never closed",
    '1,2\n3,4"\n': "line 2 has a stray quote",
    "a,b\n": "hold no numbers",
}


@pytest.mark.parametrize("text", REFUSED)
def test_what_is_unclear_is_refused_with_its_cause(cli, text):
    assert REFUSED[text] in cli.refusal(65, "sum", cli.write("t", text))


@pytest.mark.parametrize(
    ("text", "notice"),
    [
        ("Report\n\na,b\n1,2\n", "the table begins in line 3"),
        ("n,a,note\nx,1,fine\n", "not computed on: column 3 (note)"),
        ("a,b,c\n1,,2\n", "not computed on: column 2 (b)"),
        (",a\n7,1\n", "not computed on: column 1"),
        ("1\n\n2\n", "blank rows, such as the one above line 3"),
        ("1.234\t5\n", "'1.234' is read with a decimal point"),
        (f"{2**53 + 1}\n", "--dtype i64 keeps it whole"),
        ("x,y\n1,2\n,\n3,4\n", "line 3, are left out; --missing '' makes them NaN"),
        ("city,date,v\na,2024-01-01,1\n", "not computed on: column 2 (date)"),
        ("share,v\n5%,1\n", "not computed on: column 1 (share)"),
        ("n,v\nx,1,5\ny,2,5\n", "not computed on: column 1"),
        ("1 2\n# 3 4\n", "comments, such as line 2, are not read"),
        (",7\n0,1\n", "line 1 is read as names; pass --header 1"),
        ("model,0.1,0.2\nx,0.5,0.6\n", "line 1 is read as data; pass --header 1"),
        ("512,1024\n0.5,0.6\n", "line 1 is read as data"),
        ("512,1024\n7,5\n", "line 1 is read as data"),
        ("0\n7\n", "line 1 is read as data"),
        ("2020,2021\n100,300\n200,400\n", "line 1 is read as data"),
        ("1,2\n100,300\n500,700\n", "line 1 is read as data"),
        ("g,h,v\na,x,1\nb,y,3\n,Total,4\n", "line 4 is read as data; --skip"),
        (",v,v\nsize,512,1024\nmodel,,\nx,1,2\n", "line 3 is read as data; --skip"),
        ("n,v\nx,1\nTotal,1\ny,2\n", "line 3 is read as data; --skip"),
        ("1,2\n3,4\n", ""),
        ("# a b\n0 1\n1.5 2\n", ""),
        (PEOPLE, ""),
    ],
)
def test_nothing_is_left_out_in_silence(cli, text, notice):
    printed = cli("sum", cli.write("t", text)).stderr
    assert notice in printed and bool(printed) == bool(notice)


def test_numbers_are_rounded_once(cli):
    x = np.frombuffer(np.random.default_rng(5).bytes(8000), "f8")
    x = x[np.isfinite(x)][:990].reshape(-1, 3)
    np.savetxt(cli.folder / "t", x, delimiter=",")
    assert cli.array(*AS_IS, "t").tobytes() == x.tobytes()
    cli.write("t", "1.00000005960464478")
    assert cli.array("max", "t", "--dtype", "f32") == np.nextafter(np.float32(1), np.float32(2))


def test_a_column_by_its_name(cli):
    cli.write("t", PEOPLE)
    assert cli.values("sum", "t:weight") == 100
    assert cli.values("softmax", "t:height", "--temperature", 1e300) == [[0.5], [0.5]]
    assert "no column 'wieght'; did you mean 'weight'?" in cli.refusal(64, "sum", "t:wieght")
    assert "only 3 columns" in cli.refusal(64, "sum", "t", "--columns", "2-4")


@pytest.mark.parametrize(
    ("command", "lines"),
    [
        ("sum", ["103.75"]),
        ("sum --axis 0", ["column,sum", "height,3.75", "weight,100"]),
        ("sum --axis 0 --keepdims", ["height,weight", "3.75,100"]),
        ("min --axis 1", ["name,min", "ann,1.5", "bob,2.25"]),
        ("max --axis none", PEOPLE.split()),
        ("argmax --axis 0", ["column,argmax,at", "height,1,bob", "weight,0,ann"]),
        ("max --axis 1 --indices", ["name,max,index,at", "ann,60,1,weight", "bob,40,1,weight"]),
        (
            "topk -k 2 --axis 0 --columns weight",
            ["rank,column,topk,index,at", "0,weight,60,0,ann", "1,weight,40,1,bob"],
        ),
    ],
)
def test_names_carry_through(cli, command, lines):
    words = (*command.split(), cli.write("t", PEOPLE))
    assert cli(*words, "--format", "csv").stdout.splitlines() == lines
    table = cli(*words).stdout.splitlines()
    assert [line.split() for line in table] == [line.split(",") for line in lines]


def test_a_table_with_names_is_aligned(cli):
    printed = cli(*AS_IS, cli.write("t", PEOPLE.replace("bob", "böb 中"))).stdout
    assert printed.splitlines() == [
        "name    height  weight",
        "ann        1.5      60",
        "böb 中    2.25      40",
    ]


def test_names_stay_text_in_every_format(cli):
    names = ["=1+1", '@a,"b"', "\x1b[2Jx\ny", "größe"]
    csv.writer(text := io.StringIO()).writerows([names, [1, 2, 3, 5]])
    command = (*AS_IS, cli.write("t", text.getvalue()))

    shown = ["'=1+1", '\'@a,"b"', r"\x1b[2Jx\x0ay", "größe"]
    for name, separator in {"csv": ",", "tsv": "\t"}.items():
        lines = cli(*command, "--format", name).stdout.splitlines()
        assert next(csv.reader(lines, delimiter=separator)) == shown
    assert all(line.isprintable() for line in cli(*command).stdout.split("\n"))
    assert cli.json(*command)["columns"] == names
    cli(*command, "-o", "out.safetensors")
    assert json.loads(load_safetensors(cli.folder / "out.safetensors")[1]["columns"]) == names

    latin = cli.write("t", "größe\n1\n".encode("latin-1"))
    assert cli.json(*AS_IS, latin)["columns"] == [r"gr\xf6\xdfe"]
