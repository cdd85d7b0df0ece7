"""quantile, median and histogram against NumPy, and how their results are shown."""

import fcntl
import os
import struct
import termios
from contextlib import suppress

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from cli.support import load_safetensors

nan, inf = np.nan, np.inf
X = np.random.default_rng(3).normal(size=(6, 41))
TABLE = "team,a,b\nred,1,10\nblue,2,20\nred,3,50\nblue,8,20\nred,4,30\n"
COUNTED = np.repeat([0.0, 1, 3], [1000, 500, 1])


# ---- Quantiles ----


@pytest.mark.parametrize("method", ["linear", "lower", "higher", "nearest", "midpoint"])
def test_each_method(cli, method):
    got = cli.array("quantile", X, "--axis", 1, "--q", "0.9,0,0.33,1", "--method", method)
    assert_array_equal(got, np.quantile(X, [0.9, 0, 0.33, 1], 1, method=method).T, strict=True)
    got = cli.array("median", X, "--axis", 0, "--method", method)
    assert_array_equal(got, np.quantile(X, 0.5, 0, method=method), strict=True)


def test_one_q_adds_no_axis(cli):
    result = cli.json("quantile", X, "--q", 0.25)
    assert (result["shape"], result["q"], result["values"]) == ([], 0.25, np.quantile(X, 0.25))


def test_q_from_files_and_from_the_daemon(cli):
    q = np.float32([0.25, 0.75])
    cli("tensors", "put", "q", q.astype("f8"))
    for source in (q, cli.write("q.csv", "q\n0.25\n0.75\n"), "@q"):
        result = cli.json("quantile", X, "--q", source)
        assert (result["q"], result["values"]) == (q.tolist(), np.quantile(X, q.tolist()).tolist())
    cli("tensors", "remove", "q")


def test_a_mask_and_omitted_nan(cli):
    x = np.where(X > 1, nan, X)
    got = cli.array("median", x, "--axis", 1, "--nan", "omit", "--where", X > -1)
    assert_array_equal(got, np.nanquantile(np.where(X > -1, x, nan), 0.5, 1))


@pytest.mark.parametrize(
    ("command", "wanted"),
    [
        ("median --by team", "team,a,b\nblue,5,20\nred,3,30\n"),
        ("quantile --q 0,0.5 --axis 0", "column,0,0.5\na,1,3\nb,10,20\n"),
        (
            "quantile --q 0.5,1 --by team",
            "team,column,0.5,1\nblue,a,5,8\nblue,b,20,20\nred,a,3,4\nred,b,30,50\n",
        ),
        (
            "histogram --axis 0 --bins 0,5,50",
            "column,from,to,count\na,0,5,4\na,5,50,1\nb,0,5,0\nb,5,50,5\n",
        ),
    ],
)
def test_a_table_keeps_its_names(cli, command, wanted):
    command = (*command.split(), cli.write("t.csv", TABLE))
    assert cli(*command, "--format", "csv").stdout == wanted
    assert cli(*command).stdout.split() == wanted.replace(",", " ").split()


# ---- Histograms ----


@pytest.mark.parametrize(
    ("x", "flags", "options"),
    [
        (X, "", {}),
        (X.astype("f4"), "--bins 7", {"bins": 7}),
        (X, "--bins 5 --range -1,0.3", {"bins": 5, "range": (-1, 0.3)}),
        (X, "--bins=-inf,-1,0,0.25", {"bins": [-inf, -1, 0, 0.25]}),
        (np.int16([3, 9, 9, -4]), "--bins 1", {"bins": 1}),
        (np.full(3, 2.0), "--bins 2", {"bins": 2}),
        (X, "--range 1,1", {"range": (1, 1)}),
        (np.zeros(0), "--bins 4", {"bins": 4}),
        (np.array([nan, inf]), "--bins 2", {"bins": 2}),
        (np.array([-inf, 1, nan, 4, 2, inf]), "--bins 3", {"bins": 3}),
    ],
)
def test_counts_and_edges(cli, x, flags, options):
    counts, edges = np.histogram(x[np.isfinite(x)].astype("f8"), **options)
    result = cli.json("histogram", x, *flags.split())
    assert result["values"] == counts.tolist()
    assert [float(edge) for edge in result["edges"]] == edges.tolist()


def test_rows_share_the_range_of_what_is_chosen(cli):
    edges = np.histogram_bin_edges(X[X < 1], 4)
    result = cli.json("histogram", X, "--axis", 1, "--bins", 4, "--where", X < 1)
    assert result["edges"] == edges.tolist()
    assert result["values"] == [np.histogram(row[row < 1], edges)[0].tolist() for row in X]


def test_outliers(cli):
    command = ("histogram", np.array([-5, 0, 1, 1, 7, inf, nan, nan, nan]), "--bins", "0,1")
    assert cli.values(*command, "--outliers") == [3, 1, 2, 3]
    assert cli(*command, "--outliers", "--format", "csv").stdout == (
        "from,to,count\n0,1,3\n-inf,0,1\n1,inf,2\nnan,nan,3\n"
    )


def test_the_edges_reach_every_output(cli):
    counts, edges = np.histogram(X, 3)
    command = ("histogram", X, "--bins", 3)
    lines = np.loadtxt(cli(*command).stdout.splitlines(), skiprows=1)
    assert_array_equal(lines.T, [edges[:-1], edges[1:], counts])

    assert_array_equal(np.loadtxt(cli(*command, "-o", "c.npy").stdout.splitlines()), edges)
    assert_array_equal(cli.load("c.npy"), counts, strict=True)
    assert cli.json(*command, "-o", "c.npy")["edges"] == edges.tolist()
    assert_array_equal(cli.array(*command, "--edges-output", "e.npy"), counts)
    assert_array_equal(cli.load("e.npy"), edges)
    assert_array_equal(cli.array("histogram", X, "--bins", "e.npy"), counts)
    assert_array_equal(
        cli.array("histogram", X, "--bins", np.arange(3)), np.histogram(X, range(3))[0]
    )

    assert cli(*command, "-o", "h.safetensors", "--edges-output", "e.csv").stdout == ""
    arrays = load_safetensors(cli.folder / "h.safetensors")[0]
    assert_array_equal(arrays["values"], counts)
    assert_array_equal(arrays["edges"], edges)
    assert_array_equal(np.loadtxt(cli.folder / "e.csv"), edges)


def on_a_terminal(cli, columns, locale, *command):
    ours, theirs = os.openpty()
    fcntl.ioctl(ours, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
    cli.env["LC_ALL"] = locale
    with cli.start(*command, stdout=theirs) as process:
        os.close(theirs)
        shown = b""
        with open(ours, "rb", 0) as terminal, suppress(OSError):
            while more := terminal.read(4096):
                shown += more
    assert process.returncode == 0
    return shown.decode().splitlines()


@pytest.mark.parametrize(
    ("columns", "locale", "bars"),
    [
        (40, "C", ["#" * 22, "#" * 11, "#"]),
        (39, "C.UTF-8", ["█" * 21, "█" * 10 + "▌", "▏"]),
        (10, "C", ["#" * 10, "#" * 5, "#"]),
    ],
)
def test_bars_fill_the_terminal(cli, columns, locale, bars):
    command = ("histogram", COUNTED, "--bins", 4, "--range", "0,4")
    assert on_a_terminal(cli, columns, locale, *command) == [
        "from  to  count",
        f"   0   1   1000  {bars[0]}",
        f"   1   2    500  {bars[1]}",
        "   2   3      0",
        f"   3   4      1  {bars[2]}",
    ]


@pytest.mark.parametrize(
    ("ends", "edges"),
    [
        ("-0.3,0.1", ["-0.3", "-0.2", "-0.1", "0"]),
        ("1e9,1000000001", ["1000000000", "1000000000.25", "1000000000.5", "1000000000.75"]),
    ],
)
def test_a_terminal_shows_enough_digits_of_the_edges(cli, ends, edges):
    lines = on_a_terminal(cli, 80, "C", "histogram", COUNTED, "--bins", 4, "--range", ends)
    assert [line.split()[0] for line in lines[1:]] == edges


def test_other_formats_have_no_bars_on_a_terminal(cli):
    command = ("histogram", COUNTED, "--bins", 1, "--format", "csv")
    assert on_a_terminal(cli, 80, "C", *command) == ["from,to,count", "0,3,1501"]


@pytest.mark.parametrize(
    ("command", "code", "cause"),
    [
        ("quantile", 64, "quantile needs --q"),
        ("quantile --q 0.5,50", 64, "q[1] is not from 0 to 1"),
        ("quantile --q 50%", 64, "'50%' is neither a list of numbers nor a file"),
        ("quantile --q 0" + ",1" * 64, 65, "the limit is 64"),
        ("median --q 0.5", 64, "median has no option --q"),
        ("median --method cubic", 64, "must be linear, lower, higher, nearest or midpoint"),
        ("histogram --bins 0", 64, "from 1 to 65536"),
        ("histogram --bins 65537", 64, "from 1 to 65536"),
        ("histogram --bins 2.5", 64, "must be a whole number"),
        ("histogram --bins auto", 64, "neither a list of numbers nor a file"),
        ("histogram --bins 0,2,1", 64, "edges[2] descends"),
        ("histogram --bins 0,1 --range 0,1", 64, "not with edges"),
        ("histogram --range 1,0", 64, "two finite numbers in order"),
        ("histogram --range 0,inf", 64, "two finite numbers in order"),
        ("histogram --range 5", 64, "two finite numbers in order"),
        ("histogram --by a", 64, "histogram has no option --by"),
        ("histogram --format npy", 64, "add --edges-output"),
        ("histogram -o a --edges-output a", 64, "cannot both go to a"),
        ("histogram --edges-output -", 64, "cannot both go to -"),
        ("histogram --edges-output - --format npy", 64, "cannot both go to -"),
        ("sum --range 0,1", 64, "for histogram"),
        ("sum --edges-output e.npy", 64, "sum has no option --edges-output"),
    ],
)
def test_a_mistake_is_named(cli, command, code, cause):
    assert cause in cli.refusal(code, *command.split(), X)
