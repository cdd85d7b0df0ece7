"""vecdot, squared-distance and cosine, on two files of any format."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from cli.support import narrow, safetensors_bytes, saved, widen, zipped

RANDOM = np.random.default_rng(7)
X, Y = RANDOM.standard_normal((2, 4, 5)).astype("f4")


def vecdot(x, y, axis=-1):
    return (x * y).sum(axis)


PAIRS = {
    "vecdot": vecdot,
    "squared-distance": lambda x, y, axis=-1: vecdot(x - y, x - y, axis),
    "cosine": lambda x, y, axis=-1: (
        vecdot(x, y, axis) / np.sqrt(vecdot(x, x, axis) * vecdot(y, y, axis))
    ),
}


def assert_close(got, wanted):
    assert np.shape(got) == np.shape(wanted)
    assert_allclose(got, wanted, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("op", PAIRS)
def test_either_input_broadcasts(cli, op):
    for x, y in (X, Y), (X, Y[0]), (X[0], Y), (X[:, None], Y[:3]), (X[0], Y[0]):
        assert_close(cli.array(op, x, y), PAIRS[op](*np.broadcast_arrays(widen(x), widen(y))))
    got = cli.array(op, X[0], np.stack([Y, X]), "--axis", 1, "--keepdims")
    wanted = PAIRS[op](*np.broadcast_arrays(X[0], np.stack([Y, X])), axis=1)
    assert_close(got, wanted[:, None])


def test_types(cli):
    bytes_ = np.int8([[127, -128, 5]])
    assert_array_equal(cli.array("vecdot", bytes_, bytes_), np.int64([32538]), strict=True)
    x, y = narrow(X, "bf16"), Y.astype("f2")
    got = cli.array("vecdot", x, y)
    assert got.dtype == "f4"
    assert_close(got, vecdot(widen(x), widen(y)))


def test_options_and_a_mask_on_the_joint_shape(cli):
    mask = RANDOM.random(Y.shape) < 0.6
    assert_close(cli.array("vecdot", X[0], Y, "--where", mask), vecdot(X[0] * mask, Y))
    assert_close(cli.array("vecdot", X[0], Y, "--where", "0,1,0,0,0"), X[0, 1] * Y[:, 1])
    np.savetxt(cli.folder / "mask", mask, "%d")
    assert_close(cli.array("vecdot", X[0], Y, "--where", "mask"), vecdot(X[0] * mask, Y))
    gaps = np.float32([1, np.nan, 2])
    assert cli.values("vecdot", gaps, "3,4,5", "--nan", "omit", "--alpha", 2) == 26


def test_any_format_goes_with_any_other(cli):
    def forms(name, array):
        cli.write(f"{name}.raw", array.tobytes())
        cli.write(f"{name}.npy", saved(array))
        cli.write(f"{name}.npz", zipped({"other.npy": saved(array[0]), "w.npy": saved(array)}))
        cli.write(f"{name}.st", safetensors_bytes({"w": ("F32", array.shape, array.tobytes())}))
        np.savetxt(cli.folder / f"{name}.csv", array, delimiter=",", header="a,b,c,d,e")
        cli("tensors", "put", name, f"{name}.npy")
        return [f"@{name}", *(f"{name}.{end}" for end in ("raw", "npy", "npz:w", "st", "csv"))]

    for x in forms("x", X):
        for y in forms("y", Y) if x == "@x" else ["@y", "y.raw", "y.csv"]:
            raw = ["--dtype", "f32", "--shape", "4x5"] * ("raw" in x + y)
            assert_close(cli.values("vecdot", x, y, *raw), vecdot(X, Y))
    cli("tensors", "remove", "x", "y")


def test_a_second_raw_file_has_as_many_rows_as_it_holds(cli):
    raw = ("--dtype", "f32", "--shape", "4x5")
    x, row = cli.write("x", X.tobytes()), cli.write("row", Y[0].tobytes())
    assert_close(cli.values("vecdot", x, row, *raw), vecdot(X, Y[0]))
    assert "check --dtype" in cli.refusal(65, "vecdot", row, x, *raw)
    assert "check --dtype" in cli.refusal(65, "vecdot", X, row, *raw)
    assert "check --dtype" in cli.refusal(65, "vecdot", x, cli.write("odd", b"\0" * 24), *raw)

    # Text of just the size of the raw file is still text, and numbers without a low byte are not.
    text = cli.write("text", "1,0,0,0,0".ljust(79) + "\n")
    assert_close(cli.values("vecdot", x, text, *raw), X[:, 0])
    assert_close(cli.values("vecdot", text, x, *raw), X[:, 0])
    tenths = cli.write("tenths", np.full(5, 0.1, "f4").tobytes())
    assert_close(cli.values("vecdot", x, tenths, *raw), X.sum(1) / 10)


def test_standard_input(cli):
    assert_close(cli.json("vecdot", X, "-", input="1 0 0 0 2\n")["values"], X[:, 0] + 2 * X[:, 4])
    table = "price,units\n2,3\n5,10\n"
    assert cli("vecdot", "-:price", "-:units", input=table).stdout == "56\n"
    assert cli.json("vecdot", "-:price", ":units", "--dtype", "f32", input=table)["dtype"] == "f32"
    assert "only once" in cli.refusal(64, "vecdot", "-", "-", input=table)
    assert "it has no column 'unit'" in cli.refusal(64, "vecdot", "-:price", ":unit", input=table)
    cli.write("pair", zipped({"x.npy": saved(X), "y.npy": saved(Y)}))
    with open(cli.folder / "pair") as pair:
        assert_close(cli.json("vecdot", "-:x", "-:y", stdin=pair)["values"], vecdot(X, Y))


def test_a_column_of_text_is_a_vector_unless_an_axis_is_named(cli):
    square = X[:, :4]
    np.savetxt(cli.folder / "v", Y[:, 0])
    for inputs in ("v", square), (square, "v"):
        assert_close(cli.values("vecdot", *inputs), square @ Y[:, 0])
        assert_close(cli.values("vecdot", *inputs, "--axis", 0), Y[:, 0] @ square)
    assert_close(cli.values("vecdot", "v", X[:, 0]), Y[:, 0] @ X[:, 0])
    assert_close(cli.values("vecdot", "v", X[:, 0], "--axis", 0), [Y[:, 0] @ X[:, 0]])
    cli.write("t", "price,units,keep\n2,3,yes\n5,10,no\n1,1,yes\n")
    assert cli.values("vecdot", "t:price", "t:units", "--where", "keep") == 7


def test_names_come_from_the_table_that_is_not_repeated(cli):
    many = cli.write("many", "name,a,b\nann,3,4\nbob,0,2\n")
    one = cli.write("one", "name,a,b\nzed,0,1\n")
    for inputs in (many, one), (one, many), (many, "0,1"), (np.float32([0, 1]), many):
        assert cli("cosine", *inputs).stdout == "name  cosine\nann      0.8\nbob        1\n"
    assert cli.json("vecdot", many, one, "--axis", 0)["columns"] == ["a", "b"]
    assert "rows" not in cli.json("vecdot", one, np.ones((3, 2)))
    assert "rows" not in cli.json("vecdot", many, np.ones((3, 1, 2)))


def test_columns_in_another_order_get_a_notice(cli):
    cli.write("ab", "a,b\n1,2\n")
    assert cli("vecdot", "ab", cli.write("cd", "c,d\n3,4\n")).stderr == ""
    done = cli("vecdot", "ab", cli.write("ba", "b,a\n3,4\n"))
    assert done.stdout == "11\n" and "'b' is in another place" in done.stderr


def test_options_for_tables_reach_a_second_input_and_not_its_mask(cli):
    cli.write("t", "id,a,b\n7,3,4\n")
    options = ("--columns", "a,b", "--dtype", "f32", "--where", cli.write("mask", "1,0\n"))
    assert_array_equal(
        cli.array("vecdot", np.float32([2, 1]), "t", *options), np.float32([6]), strict=True
    )


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ((X,), "takes two files, X and Y, but got 1"),
        ((X, Y[:3]), "do not broadcast together"),
        ((X, Y, "--axis", "all"), "exactly one axis"),
        ((X, Y, "--metric", "l2"), "no option metric"),
        ((X, Y, "--labels", "0,1"), "no option --labels"),
        ((X, Y, "--dtype", "f32"), "both inputs have a type and shape of their own"),
        ((X, Y, "--dtype", "f32", "--shape", "4x5"), "of their own"),
        ((X, Y, "--header", 1), "is not a table"),
        ((X, ":w"), "no columns or named tensors"),
    ],
)
def test_refusals(cli, words, cause):
    assert cause in cli.refusal(64, "vecdot", *words)


def test_explain(cli):
    assert cli.json("explain", "cosine", X[0], Y)["out_shape"] == [4]
    assert cli.json("explain", "vecdot", "--shape", "7x9")["out_shape"] == [7]
    text = cli("explain", "vecdot", "--shape", 9, "3x7x9", "--where", "7x9", "--dtype", "i8").stdout
    assert "y          i8 3x7x9" in text and "output     i64 3x7 " in text


@pytest.mark.parametrize("shape", [(1100, 1024), (1100 * 1024,)], ids=["rows", "one row"])
def test_large_files_have_the_bits_of_one_piece(cli, shape):
    x, y = RANDOM.standard_normal((2, *shape))
    cli("tensors", "put", "x", x)
    cli("tensors", "put", "y", y)
    whole = cli.array("cosine", "@x", "@y")
    assert_allclose(whole, PAIRS["cosine"](x, y), atol=1e-12)
    assert cli.array("cosine", x, y).tobytes() == whole.tobytes()
    assert cli.array("cosine", "@x", y).tobytes() == whole.tobytes()
    cli("tensors", "remove", "x", "y")
