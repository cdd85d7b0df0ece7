"""Seeded tables as pandas, NumPy and R write them, against pandas' column means."""

import importlib.util
import io
import random
import re

import numpy as np
import pytest

from cli.support import strict_json
from harness import require

# What a user adds who reads the first of these in a message.
REMEDIES = {
    r"--header 1 if": ["--header", "1"],
    r"--separator semicolon for one": ["--separator", "semicolon"],
    r"pass --separator comma": ["--separator", "comma"],
    r"--decimal point or": ["--decimal", "{decimal}"],
    r"--missing ''": ["--missing", ""],
    r"has 1 cell, but line 1 has 2; check --separator": ["--separator", "tab"],
    r"pass --skip (\d+)": ["--skip", "{0}"],
}


@pytest.fixture(scope="module")
def pd():
    require(importlib.util.find_spec("pandas"), "pandas is not installed")
    return importlib.import_module("pandas")


def numbers(dice, rows, kinds=("whole", "rounded", "wide", "gaps")):
    kind = dice.choice(kinds)
    if kind == "whole":
        return [dice.randint(-50, 3000) for _ in range(rows)]
    if kind == "wide":
        return [dice.gauss(0, 1) * 10 ** dice.randint(-7, 7) for _ in range(rows)]
    values = [round(dice.uniform(0, 99), dice.randint(1, 3)) + 0.0 for _ in range(rows)]
    for row in dice.sample(range(rows), rows // 2 if kind == "gaps" else 0):
        values[row] = np.nan
    return values


def words(dice, rows):
    return [dice.choice(["ann", "New York", "a, b", "größe", "x;y"]) + "z" * n for n in range(rows)]


def dates(rows):
    return [f"2024-01-{1 + n % 28:02}" for n in range(rows)]


def frame(pd, dice):
    rows = dice.choice([2, 3, 5, 130])
    columns = [numbers(dice, rows) for _ in range(dice.randint(1, 3))]
    others = [words(dice, rows), dates(rows), [dice.random() < 0.5 for _ in range(rows)]]
    columns += dice.sample(others, dice.choice([0, 0, 1, 2]))
    dice.shuffle(columns)
    table = pd.DataFrame(dict(enumerate(columns)))
    if dice.random() < 0.7:
        table.columns = dice.sample(["a", "b c", "w (kg)", "loss", "p, q", "n"], len(columns))
    table.index = dice.choice([range(rows), range(rows), words(dice, rows), dates(rows)])
    return table


def from_frame(pd, dice):
    table = frame(pd, dice)
    return table.to_csv(index=dice.random() < 0.6, sep=dice.choice(",,,\t")), table


def from_series(pd, dice):
    rows = dice.randint(2, 6)
    index = dice.choice([None, words(dice, rows), pd.date_range("2024", periods=rows)])
    series = pd.Series(numbers(dice, rows), index, name=dice.choice([None, "loss"]))
    return series.to_csv(index=dice.random() < 0.7), series.to_frame()


def from_pivot(pd, dice):
    across = dice.choice([[512, 1024], [2020, 2021, 2022], [0.1, 0.5], ["x", "y"], [False, True]])
    down = dice.choice([["small", "large"], dates(3), [1, 2, 3]])
    long = pd.MultiIndex.from_product([down, across], names=["model", "size"]).to_frame(False)
    long["v"] = numbers(dice, len(long), ["whole", "rounded", "wide"])
    table = long.pivot(index="model", columns="size", values="v")
    margins = isinstance(down[0], str) and dice.random() < 0.3
    if margins:
        table = long.pivot_table("v", "model", "size", margins=True)
    # Without an index, nothing in the text tells names with fractions from data with fractions.
    if not margins and dice.random() < 0.4 and (across[0] != 0.1 or long["v"].dtype == int):
        rising = pd.DataFrame(np.sort(table), columns=table.columns)
        return rising.to_csv(index=False), rising
    if dice.random() < 0.3:
        return table.rename_axis(None).to_csv(), table[: len(down)]
    return table.to_csv(), table[: len(down)].reset_index()


def from_savetxt(pd, dice):
    rows, width = dice.randint(1, 5), dice.randint(1, 4)
    table = pd.DataFrame({column: numbers(dice, rows) for column in range(width)})
    between = dice.choice("   ,\t")
    headers = [between.join("abcd"[:width]), between.join(["100"] * width), 'run 7\nof "a, b"']
    np.savetxt(
        text := io.StringIO(),
        table,
        fmt=dice.choice(["%.18e", "%.18e", "%.17g", "%25.15e"]),
        delimiter=between,
        header=dice.choice(["", "", *headers]),
        footer=dice.choice(["", "end of run", "took 3 s"]),
    )
    return text.getvalue(), table


def as_r_writes(table, between, decimal, corner):
    def spell(cell):
        if isinstance(cell, bool):
            return str(cell).upper()
        if isinstance(cell, str):
            return cell if re.fullmatch(r"[-\d]{10}", cell) else f'"{cell}"'
        return "NA" if np.isnan(cell) else f"{cell:.15g}".replace(".", decimal)

    lines = [corner + [f'"{name}"' for name in table.columns]]
    for name, *cells in table.itertuples():
        lines.append([f'"{name + 1 if isinstance(name, int) else name}"', *map(spell, cells)])
    return "".join(between.join(line) + "\n" for line in lines)


def from_r(*form):
    def write(pd, dice):
        table = frame(pd, dice)
        return as_r_writes(table, *form), table

    return write


WRITERS = {
    "frame": from_frame,
    "series": from_series,
    "pivot": from_pivot,
    "savetxt": from_savetxt,
    "write.table": from_r(" ", ".", []),
    "write.csv": from_r(",", ".", ['""']),
    "write.csv2": from_r(";", ",", ['""']),
}


def options_needed(cli, text, table, omit, decimal):
    """Follows the messages until the means are right."""
    wanted = table.select_dtypes(["number", "bool"]).astype(float).mean(skipna=omit)
    command = ["mean", cli.write("t", text), "--axis", 0, "--json", *omit * ["--nan", "omit"]]
    options, remedies = [], dict(REMEDIES)
    while True:
        done = cli(*command, *options, check=False)
        if done.returncode == 0:
            means = np.array(strict_json(done.stdout)["values"], float)
            if means.shape == wanted.shape and np.allclose(means, wanted, 1e-9, 0, True):
                return options
        named = [found for pattern in remedies if (found := re.search(pattern, done.stderr))]
        assert named, (text[:400], options, done.stdout, done.stderr, list(wanted))
        remedy = remedies.pop(named[0].re.pattern)
        options += [word.format(*named[0].groups(), decimal=decimal) for word in remedy]


@pytest.mark.parametrize("count", [30, pytest.param(300, marks=pytest.mark.slow)])
@pytest.mark.parametrize("writer", WRITERS)
def test_the_means_are_right_or_a_message_names_the_option_that_makes_them_so(
    cli, pd, writer, count
):
    dice, helped = random.Random(f"{writer} {count}"), 0
    for _ in range(count):
        text, table = WRITERS[writer](pd, dice)
        decimal = "comma" if writer == "write.csv2" else "point"
        helped += bool(options_needed(cli, text, table, dice.random() < 0.5, decimal))
    # Only a pivot's names are often numbers under a named corner, which nothing tells from data.
    assert helped <= count * (0.8 if writer == "pivot" else 0.3)
