"""What is printed, and how files are written."""

import io
import os
import resource
import signal
import subprocess

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from cli.support import BF16, load_safetensors, narrow, strict_json, wait_until, widen

X = np.arange(8, dtype="f4").reshape(2, 2, 2)
AS_IS = ("max", "--axis", "none")


def digits(text):
    return len(text.partition("e")[0].replace(".", "").lstrip("-0").rstrip("0"))


def finite_samples(code):
    """Random bits, and every power of two with its neighbours."""
    bits, fraction = f"u{code[1]}", np.finfo(code).nmant
    powers = np.arange(2 ** (np.finfo(code).nexp), dtype=bits) << np.array(fraction, bits)
    random = np.frombuffer(np.random.default_rng(3).bytes(24000), bits)
    x = np.concatenate([powers, powers + 1, powers - 1, random]).view(code)
    return x[np.isfinite(x)]


@pytest.mark.parametrize("code", ["f2", "f4", "f8"])
def test_numbers_read_back_and_are_as_short_as_numpys(cli, code):
    x = finite_samples(code)
    texts = cli(*AS_IS, x).stdout.split()
    assert np.array([float(text) for text in texts]).astype(code).tobytes() == x.tobytes()
    for text, value in zip(texts, x, strict=True):
        if text.lstrip("-").isdigit():
            assert int(text) == value
        else:
            assert digits(text) == digits(np.format_float_scientific(value)), text


def test_every_bf16_reads_back(cli):
    x = np.arange(2**16, dtype="u2").view(BF16)
    x = x[~np.isnan(widen(x))]
    texts = cli(*AS_IS, x).stdout.split()
    assert narrow([float(text) for text in texts], "bf16").tobytes() == x.tobytes()
    assert cli(*AS_IS, narrow([0.1, 3.14, 1e30], "bf16")).stdout.split() == ["0.1", "3.14", "1e+30"]


def test_an_f32_that_a_double_rounds_differently_reads_back(cli):
    x = np.uint32([0x15AE43FD, 0x15AE43FE]).view("f4")
    assert (
        np.float32([float(text) for text in cli(*AS_IS, x).stdout.split()]).tolist() == x.tolist()
    )


def test_notation(cli):
    x = np.float32([6, -0.0, 0.1, 0.00025, 2.5e-5, 1200, 5e20, np.nan, np.inf, -np.inf])
    plain = "6 -0 0.1 0.00025 2.5e-05 1200 5e+20 nan inf -inf"
    in_json = '[6.0, -0.0, 0.1, 0.00025, 2.5e-05, 1200.0, 5e+20, "nan", "inf", "-inf"]'
    assert cli(*AS_IS, x).stdout.split() == plain.split()
    assert in_json in cli(*AS_IS, x, "--json").stdout
    assert cli("min", np.int64([-(2**63)])).stdout == f"{-(2**63)}\n"
    assert cli("any", x).stdout == "1\n"
    assert cli.values("any", x) is True


def test_text_layout(cli):
    assert cli("sum", X).stdout == "28\n"
    assert cli("sum", X, "--axis", "1,2").stdout == "6\n22\n"
    assert cli("sum", X, "--axis", 0).stdout == "4 6\n8 10\n"
    assert cli(*AS_IS, X).stdout == "0 1\n2 3\n\n4 5\n6 7\n"
    assert cli("max", X, "--axis", "1,2", "--indices").stdout == "3 3\n7 3\n"
    assert cli("max", X, "--indices", "-o", "out.npy").stdout == "7\n"
    assert cli(*AS_IS, np.zeros((3, 0))).stdout == ""


def test_json(cli):
    result = cli.json("sum", X, "--axis", 1, "--keepdims")
    assert result.pop("run_ns") > 0 and result.pop("queued_ns") >= 0
    assert result == {
        "op": "sum",
        "dtype": "f32",
        "shape": [2, 1, 2],
        "device": "cpu",
        "values": [[[2, 4]], [[10, 12]]],
    }
    assert "values" not in cli.json("sum", X, "-o", "out.npy")
    assert cli.values(*AS_IS, np.zeros((3, 0))) == []


@pytest.mark.parametrize("shape", [(), (3,), (3, 0), (1, 2, 3)])
def test_the_file_is_aligned_as_numpys(cli, shape):
    x = np.ones(shape, "f4")
    assert_array_equal(cli.array(*AS_IS, x), x, strict=True)
    assert ((cli.folder / "out.npy").stat().st_size - x.nbytes) % 64 == 0


def test_formats_by_extension_or_by_name(cli):
    matrix = ("sum", X, "--axis", 0)
    texts = {"csv": "4,6\n8,10\n", "tsv": "4\t6\n8\t10\n", "table": "4 6\n8 10\n"}
    for name, text in texts.items():
        path = cli.folder / f"out.{name.replace('table', 'txt').upper()}"
        assert cli(*matrix, "-o", path).stdout == "" and path.read_text() == text
        assert cli(*matrix, "--format", name).stdout == text
        assert cli.values(*AS_IS, path) == [[4, 6], [8, 10]]
    cli(*matrix, "-o", "out.json")
    assert strict_json((cli.folder / "out.json").read_text())["values"] == [[4, 6], [8, 10]]
    cli(*matrix, "-o", "out.npy", "--format", "csv")
    assert (cli.folder / "out.npy").read_text() == texts["csv"]
    assert "cannot both be printed" in cli.refusal(64, *matrix, "--json", "--format", "csv")


@pytest.mark.parametrize(("dtype", "index_dtype"), [("u8", "i64"), ("f64", "i32"), ("bf16", "i32")])
def test_safetensors_holds_values_and_indices(cli, dtype, index_dtype):
    x = narrow([[1, 5], [7, 2], [0, 3]], dtype)
    command = ("max", x, "--axis", 1, "--indices", "--index-dtype", index_dtype)
    assert cli(*command, "-o", "out.safetensors").stdout == ""
    arrays, metadata = load_safetensors(cli.folder / "out.safetensors")
    assert widen(arrays["values"]).tolist() == [5, 7, 3] and arrays["indices"].tolist() == [1, 0, 1]
    assert metadata == {"op": "max"} and cli.values("sum", "out.safetensors:values") == 15
    with cli.start(*command, "--format", "safetensors", stdout=subprocess.PIPE) as process:
        assert process.stdout.read() == (cli.folder / "out.safetensors").read_bytes()


def test_csv_with_indices_has_a_line_for_each_element(cli):
    printed = cli("max", X[:, :1], "--axis", 2, "--indices", "--format", "csv").stdout
    assert printed == "axis0,max,index\n0,1,1\n1,5,1\n"


@pytest.mark.parametrize("name", ["out.npy", "out.safetensors", "out.csv", "out.json", "out.txt"])
def test_a_full_disk_leaves_the_old_file(cli, name):
    def leave_little_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    cli.write(name, b"old")
    message = cli.refusal(74, *AS_IS, np.ones(90), "-o", name, preexec_fn=leave_little_room)
    assert f"cannot write {name}: File too large" in message
    assert cli.listing() == ["in3.npy", name] and (cli.folder / name).read_bytes() == b"old"


def test_modes_and_links_are_kept(cli):
    out = cli.folder / "out.npy"
    cli("sum", X, "-o", out, umask=0o027)
    assert out.stat().st_mode & 0o777 == 0o640

    out.chmod(0o600)
    (cli.folder / "link").symlink_to("out.npy")
    cli("max", X, "-o", "link")
    assert (cli.folder / "link").is_symlink() and np.load(out) == 7
    assert out.stat().st_mode & 0o777 == 0o600


def test_a_pipe_is_written_in_place(cli):
    os.mkfifo(cli.folder / "pipe")
    with cli.start("sum", X, "-o", "pipe") as process:
        assert np.load(io.BytesIO((cli.folder / "pipe").read_bytes())) == 28
    assert process.returncode == 0 and (cli.folder / "pipe").is_fifo()


def test_a_dash_is_standard_output(cli):
    with cli.start("sum", X, "-o", "-", stdout=subprocess.PIPE) as process:
        assert np.load(io.BytesIO(process.stdout.read())) == 28


def test_an_output_that_cannot_be_made(cli):
    assert ".npz files are not written" in cli.refusal(64, "sum", X, "-o", "out.npz")
    assert "no/out.npy: No such file" in cli.refusal(73, "sum", X, "-o", "no/out.npy")
    assert "Is a directory" in cli.refusal(73, "sum", X, "-o", ".")
    cli.refusal(73, "max", X, "-o", "out.npy", "--indices-output", "no/where.npy")
    assert cli.listing() == ["in1.npy"]


def test_a_failed_write_replaces_neither_file(cli):
    def leave_room_for_the_values_only():
        resource.setrlimit(resource.RLIMIT_FSIZE, (8100, 8100))

    cli.write("out.npy", b"old")
    command = ("max", np.ones(1000, "i1"), "--axis", "none", "--indices-output", "where.npy")
    message = cli.refusal(74, *command, "-o", "out.npy", preexec_fn=leave_room_for_the_values_only)
    assert "cannot write where.npy: File too large" in message
    assert cli.listing() == ["in1.npy", "out.npy"]
    assert (cli.folder / "out.npy").read_bytes() == b"old"


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_an_interrupt_leaves_the_old_file(cli, ending):
    cli.write("out.npy", b"old")
    os.mkfifo(cli.folder / "pipe")
    command = ("max", np.ones(2**16, "f4"), "--axis", "none", "-o", "out.npy")
    with (
        cli.start(
            *command,
            *("--indices-output", "pipe"),
            preexec_fn=lambda: signal.signal(ending, signal.SIG_DFL),
        ) as process,
        open(cli.folder / "pipe", "rb") as unread,
    ):
        # The values have been written, and the indices are stuck in the pipe.
        unread.read(1)
        assert len(cli.listing()) == 4
        process.send_signal(ending)
        wait_until(lambda: process.poll() is not None)
    assert process.returncode == -ending
    assert cli.listing() == ["in1.npy", "out.npy", "pipe"]
    assert (cli.folder / "out.npy").read_bytes() == b"old"


def test_an_error_on_standard_output_is_reported(cli):
    with open(cli.folder / cli.write("read-only", b"")) as stdout:
        process = cli.start("sum", X, stdout=stdout, stderr=subprocess.PIPE, text=True)
    assert "cannot write to standard output" in process.communicate()[1]
    assert process.returncode == 74
