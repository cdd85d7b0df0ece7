"""search: its inputs, its masks, and each form of its output."""

import json

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from cli.support import HOSTILE_NAME_SHOWN, Cli, load_safetensors
from harness import Daemon

# Small whole numbers, so that dot and l2 are exact in every type, and have ties.
RANDOM = np.random.default_rng(8)
TABLE = RANDOM.integers(-3, 4, (40, 6)).astype("f4")
QUERIES = RANDOM.integers(-3, 4, (3, 6)).astype("f4")

FRUIT = "fruit,sweet,sour,ripe\napple,3,2,yes\nlemon,0,5,no\nmango,5,1,yes\n"
TASTES = "who,sweet,sour\nann,1,0\nbob,0,1\n"


def best(table, queries, k, metric="dot", where=True):
    scores = (
        queries @ table.T if metric == "dot" else ((queries[..., None, :] - table) ** 2).sum(-1)
    )
    keys = np.where(where, -scores if metric == "dot" else scores, np.inf)
    indices = np.argsort(keys, -1, kind="stable")[..., :k]
    return np.take_along_axis(scores, indices, -1).tolist(), indices.tolist()


def found(cli, *words, **options):
    result = cli.json("search", *words, **options)
    return result["values"], result["indices"]


@pytest.mark.parametrize("metric", ["dot", "l2"])
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i1"])
def test_the_best_rows(cli, metric, dtype):
    for queries in QUERIES, QUERIES[0]:
        got = found(cli, TABLE.astype(dtype), queries.astype(dtype), "-k", 7, "--metric", metric)
        assert got == best(TABLE, queries, 7, metric)


def test_scores_have_the_bits_of_the_operators(cli):
    table, query = TABLE / 7, QUERIES[0] / 3
    for metric, op in {"dot": "vecdot", "cosine": "cosine", "l2": "squared-distance"}.items():
        scores, indices = found(cli, table, query, "-k", 40, "--metric", metric)
        assert scores == sorted(scores, reverse=metric != "l2")
        assert scores == np.take(cli.values(op, table, query), indices).tolist()


def test_each_way_to_give_queries(cli):
    cli("tensors", "put", "table", TABLE)
    cli("tensors", "put", "queries", QUERIES)
    np.savetxt(cli.folder / "lines", QUERIES)
    np.savetxt(cli.folder / "column", QUERIES[0])
    np.savez(cli.folder / "both", table=TABLE, queries=QUERIES)
    table, queries = cli.write("table", TABLE.tobytes()), cli.write("raw", QUERIES.tobytes())
    for words in (
        ("@table", "@queries"),
        ("@table", "lines"),
        ("@table", queries, "--dtype", "f32", "--shape", "3x6"),
        (table, queries, "--dtype", "f32", "--shape", "40x6"),
        (table, "lines", "--dtype", "f32", "--shape", "40x6"),
        (TABLE, "@queries"),
        ("both.npz:table", ":queries"),
    ):
        assert found(cli, *words, "-k", 4) == best(TABLE, QUERIES, 4), words
    text = (cli.folder / "column").read_text()
    assert found(cli, "@table", "-", "-k", 4, input=text) == best(TABLE, QUERIES[0], 4)
    assert found(cli, "@table", "1,0,0,0,0,-2", "-k", 4) == best(TABLE, np.r_[1, [0] * 4, -2], 4)
    assert cli.json("search", "@table", "lines", "-k", 1, "--dtype", "f32")["dtype"] == "f32"

    cli("tensors", "put", "table", -TABLE, "--replace")
    result = cli.json("search", "@table", QUERIES, "-k", 4)
    assert (result["version"], result["indices"]) == (2, best(-TABLE, QUERIES, 4)[1])
    cli("tensors", "remove", "table", "queries")


def test_a_table_of_one_column_is_not_a_list(cli):
    files = cli.write("table", "5\n1\n9\n"), cli.write("queries", "2\n8\n")
    assert found(cli, *files, "-k", 1, "--metric", "l2") == ([[1], [1]], [[1], [2]])


def test_masks(cli):
    each = RANDOM.random((3, 40)) < 0.5
    np.savetxt(cli.folder / "each", each, "%d")
    np.savetxt(cli.folder / "column", each[0], "%d")
    for mask, where in (each, each), ("each", each), (each[0] * 7, each[0]), ("column", each[0]):
        got = found(cli, TABLE, QUERIES, "-k", 5, "--where", mask)
        assert got == best(TABLE, QUERIES, 5, where=where)

    # As many queries as rows: a column could be meant for either.
    for mask in cli.write("three", "0\n1\n0\n"), "0,1,0":
        assert found(cli, TABLE[:3], QUERIES, "-k", 2, "--where", mask)[1] == [[1, -1]] * 3


def test_text_output(cli):
    command = ("search", np.float32([[1, 0], [0, 2], [1.5, 1]]), np.float32([[1, 0], [0, 1]]))
    assert cli(*command, "-k", 2).stdout == (
        "query  rank  index  score\n"
        "0         0      2    1.5\n"
        "0         1      0      1\n"
        "1         0      1      2\n"
        "1         1      2      1\n"
    )
    csv = cli(*command[:2], "0,1", "-k", 1, "--format", "csv").stdout
    assert csv == "query,rank,index,score\n0,0,1,2\n"
    assert cli(*command[:2], np.ones((0, 2)), "-k", 1).stdout == "query  rank  index  score\n"


def test_names_of_rows_and_queries(cli):
    command = ("search", cli.write("fruit", FRUIT), cli.write("tastes", TASTES), "--where", "ripe")
    assert cli(*command, "-k", 3, "--index-offset", 100, "--format", "csv").stdout.split() == [
        "query,rank,index,score,at",
        "ann,0,102,5,mango",
        "ann,1,100,3,apple",
        "ann,2,-1,nan,",
        "bob,0,100,2,apple",
        "bob,1,102,1,mango",
        "bob,2,-1,nan,",
    ]
    result = cli.json(*command, "-k", 1)
    assert (result["rows"], result["queries"]) == (["apple", "lemon", "mango"], ["ann", "bob"])
    assert "columns" not in result
    assert cli(*command, "-k", 1, "-o", "scores.npy").stdout == (
        "query  rank  index  at\nann       0      2  mango\nbob       0      0  apple\n"
    )
    cli(*command, "-k", 1, "-o", "out.safetensors")
    assert json.loads(load_safetensors(cli.folder / "out.safetensors")[1]["queries"])[1] == "bob"


def test_names_stay_text(cli):
    cli.write("t", 'name,a,b\n"\x1b[2Jx\n""\\\u202e",1,0\n=1+1,0,1\n')
    printed = cli("search", "t", "t", "-k", 1).stdout
    assert printed.count(HOSTILE_NAME_SHOWN) == 2 and "\x1b" not in printed
    assert cli("search", "t", "t", "-k", 1, "--format", "csv").stdout.endswith(
        "\n'=1+1,0,1,1,'=1+1\n"
    )


def test_files_for_scores_and_indices(cli):
    scores, indices = best(TABLE, QUERIES, 2)
    command = ("search", TABLE, QUERIES, "-k", 2)
    got = cli.array(*command, "--indices-output", "indices.npy", "--index-dtype", "i32")
    assert_array_equal(got, np.float32(scores), strict=True)
    assert_array_equal(cli.load("indices.npy"), np.int32(indices), strict=True)

    printed = cli(*command, "-o", "scores.npy").stdout
    assert [list(map(int, line.split())) for line in printed.splitlines()] == indices
    cli(*command, "-o", "both.safetensors")
    both = load_safetensors(cli.folder / "both.safetensors")[0]
    assert (both["values"].tolist(), both["indices"].tolist()) == (scores, indices)
    cli(*command, "-o", "scores.csv", "--indices-output", "indices.csv")
    assert np.loadtxt(cli.folder / "scores.csv", delimiter=",").tolist() == scores
    assert np.loadtxt(cli.folder / "indices.csv", delimiter=",").tolist() == indices


def test_shards_merge_to_the_whole_answer(cli):
    shards = [
        found(cli, TABLE[at : at + 25], QUERIES[0], "-k", 6, "--index-offset", at) for at in (0, 25)
    ]
    scores, indices = np.concatenate(shards, 1)
    order = np.lexsort((indices, -scores))[:6]
    assert (scores[order].tolist(), indices[order].tolist()) == best(TABLE, QUERIES[0], 6)


def test_other_operators_take_an_index_offset_too(cli):
    assert cli.values("argmax", np.float32([1, 5, 2]), "--index-offset", 10) == 11
    table = cli.write("fruit", FRUIT) + ":sour"
    assert cli("argmax", table, "--axis", 0, "--index-offset", 10).stdout.split()[-2:] == [
        "11",
        "lemon",
    ]
    assert "stats has no option" in cli.refusal(64, "stats", table, "--index-offset", 10)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ((TABLE, "-k", 1), "two files, TABLE and QUERIES, but got 1"),
        ((TABLE, QUERIES), "search needs -k"),
        ((TABLE, QUERIES, "-k", 1025), "from 1 to 1024"),
        ((TABLE, QUERIES[:, :5], "-k", 1), "must have (6) or (Q, 6)"),
        ((TABLE[0], QUERIES, "-k", 1), "must have two axes"),
        ((TABLE[0, 0], QUERIES, "-k", 1, "--where", "1,0"), "must have two axes"),
        ((TABLE, QUERIES, "-k", 1, "--metric", "ip"), "must be dot, cosine or l2"),
        ((TABLE, QUERIES, "-k", 1, "--where", "1,0"), "does not broadcast"),
        ((TABLE, QUERIES, "-k", 1, "--axis", 0), "along the last axis"),
        ((TABLE, QUERIES, "-k", 1, "--smallest"), "no option smallest"),
        ((TABLE, QUERIES, "-k", 1, "--out-dtype", "f16"), "f32 or f64"),
        ((TABLE, QUERIES, "-k", 1, "--index-offset", -1), "index-offset is '-1'"),
        ((TABLE, QUERIES, "-k", 1, "-o", "-"), "add --indices-output"),
    ],
)
def test_refusals(cli, words, cause):
    assert cause in cli.refusal(64, "search", *words)


def test_explain(cli):
    assert cli.json("explain", "search", TABLE, QUERIES, "-k", 5)["out_shape"] == [3, 5]
    sketch = ("explain", "search", "--shape", "1000000x384", "-k", 10)
    assert cli.json(*sketch)["out_shape"] == [10]
    text = cli(*sketch, "64x384", "--where", "64x1000000").stdout
    assert "queries    f32 64x384" in text and "indices    i64 64x10" in text


@pytest.mark.plain_build
def test_a_warmed_search_compiles_nothing(tmp_path):
    line = "job op=search x=f16/40,6/6,1 queries=f32/6/1 k=3 indices=i64/3/1"
    with Daemon(simulator="hip64") as daemon:
        cli = Cli(daemon, tmp_path)
        cli("cache", "warm", "-", input=line)
        compiled = daemon.status()["counters"]["kernels_compiled"]
        cli("tensors", "put", "table", TABLE.astype("f2"))
        assert found(cli, "@table", QUERIES[0], "-k", 3) == best(TABLE, QUERIES[0], 3)
        counters = daemon.status()["counters"]
    assert counters["kernels_compiled"] == compiled > 0 and counters["gpu_jobs"] == 1


def test_a_table_that_is_larger_than_the_quota(tmp_path):
    table = RANDOM.integers(-100, 100, (1 << 18, 32)).astype("f8")  # 64 MiB
    queries, mask = table[[5, 200_000]], RANDOM.random((2, len(table))) < 0.5
    with Daemon(shared_bytes_per_user="48M") as daemon:
        got = found(Cli(daemon, tmp_path), table, queries, "-k", 20, "--where", mask)
    assert got == best(table, queries, 20, where=mask)
