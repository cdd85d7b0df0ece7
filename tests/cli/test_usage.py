"""Help, and command lines that are refused."""

import re

import numpy as np
import pytest

from cli.support import Cli
from harness import ROOT, Daemon


@pytest.fixture
def cli(cli):
    np.save(cli.folder / "x", np.ones((2, 3), "f4"))
    np.save(cli.folder / "row", np.ones(5, "f4"))
    np.save(cli.folder / "empty", np.ones((0, 3), "f4"))
    return cli


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("", "name an operator"),
        ("summ x.npy", "'summ' is neither an operator nor a command"),
        ("sofmtax x.npy", "did you mean 'softmax'?"),
        ("log_softmax x.npy", "did you mean 'log-softmax'?"),
        ("avg x.npy", "did you mean 'mean'?"),
        ("dot x.npy x.npy", "did you mean 'vecdot'?"),
        ("knn x.npy x.npy", "did you mean 'search'?"),
        ("squared_distance x.npy x.npy", "did you mean 'squared-distance'?"),
        ("docter", "did you mean 'doctor'?"),
        ("fft x.npy", "--help lists them"),
        ("sum x.npy --dim=0", "did you mean '--axis'?"),
        ("sum x.npy --header 1", "x.npy is not a table"),
        ("topk x.npy", "topk needs -k"),
        ("topk x.npy -k 1025", "from 1 to 1024"),
        ("logprob x.npy", "two files, LOGITS and INDICES"),
        ("stats x.npy", "stats writes a table, JSON, CSV or TSV"),
        ("sum", "sum takes one file, but got 0"),
        ("sum x.npy x.npy", "sum takes one file, but got 2"),
        ("softmax-backward x.npy", "takes two files"),
        ("softmax-backward x.npy row.npy", "dy has the shape (5), but must have (2, 3)"),
        ("sum x.npy --axes 0", "no option --axes; did you mean '--axis'?"),
        ("sum x.npy -qz", "no option -q"),
        ("sum x.npy --keepdims=no", "--keepdims takes no value"),
        ("sum x.npy --layout ab", "sum has no option --layout"),
        ("sum x.npy --axis 2", "axis 2 is out of range"),
        ("sum x.npy --axis 4294967296", "axis 4294967296 is out of range"),
        ("sum x.npy --axis 1,-1", "axis 1 is repeated"),
        ("sum x.npy --axis 0 --axis 1", "given twice"),
        ("sum x.npy --axis 0,", "whole numbers"),
        ("sum x.npy --axis 0.5", "whole numbers"),
        ("sum x.npy --axis 0,1,2,3,4,5,6,7,8", "limit of 8 axes"),
        ("sum x.npy --nan skip", "nan is 'skip', but must be propagate, omit or zero"),
        ("sum x.npy --device tpu", "must be auto, cpu or gpu"),
        ("sum x.npy --out-dtype float", "must be f16, bf16,"),
        ("sum x.npy --out-dtype state", "must be f16, bf16,"),
        ("sum x.npy --out-dtype f8e4m3", "for inputs only"),
        ("sum x.npy --accumulate f16", "must be f32 or f64"),
        ("sum x.npy --alpha 0,5", "alpha is '0,5', but must be a number"),
        ("norm x.npy --p 1e999", "beyond the range"),
        ("norm x.npy --p 0.5", "at least 1"),
        ("softmax x.npy --temperature 0", "finite and positive"),
        ("sum x.npy --p 3", "sum has no option p"),
        ("sum x.npy --indices", "no separate indices"),
        ("max x.npy --index-dtype i32", "--index-dtype needs"),
        ("argmax x.npy --index-dtype i32 --out-dtype i64", "different types"),
        ("max x.npy --indices --index-dtype u8", "indices are i64 or i32"),
        ("max x.npy --indices-output out.npy", "cannot both go to out.npy"),
        ("argmax empty.npy --axis 0", "a reduced axis is empty"),
        ("sum x.npy --deadline 0", "number of seconds above 0"),
        ("sum x.npy --deadline nan", "number of seconds above 0"),
        ("sum x.npy --deadline 5ms", "deadline is '5ms', but must be a number of seconds"),
        ("sum x.npy --beta 1", "name it with --old-output"),
        ("sum x.npy --old-output row.npy", "no effect without --beta"),
        ("sum x.npy --axis 0 --beta 1 --old-output row.npy", "the output has the shape (5)"),
        ("sum row.npy --beta 1 --old-output row.npy --out-dtype f64", "old output is f32"),
    ],
)
def test_a_mistake_is_named_and_the_old_output_stays(cli, command, cause):
    cli.write("out.npy", b"old")
    before = cli.listing()
    assert cause in cli.refusal(64, *command.split(), "-o", "out.npy")
    assert cli.listing() == before and (cli.folder / "out.npy").read_bytes() == b"old"


def test_an_option_without_its_value(cli):
    assert "--axis needs a value" in cli.refusal(64, "sum", "x.npy", "--axis")


def test_the_gpu_is_refused_with_the_reason(cli):
    reason = cli.daemon.status()["no_gpu_reason"]
    assert reason and reason in cli.refusal(69, "sum", "x.npy", "--device", "gpu")


def test_a_named_socket_wins_and_needs_a_daemon(cli):
    message = cli.refusal(69, "sum", "x.npy", "--socket", "absent")
    assert "no daemon at absent: No such file" in message


def test_a_quota_is_named(cli):
    with Daemon(shared_bytes_per_user="64K") as small:
        message = Cli(small, cli.folder).refusal(65, "sum", np.ones(2**16), "-o", "out.npy")
    assert "shared-bytes-per-user" in message
    assert cli.listing() == ["empty.npy", "in1.npy", "row.npy", "x.npy"]


def test_a_deadline(cli):
    assert cli.values("sum", "x.npy", "--deadline", 600) == 6
    cli.write("out.npy", b"old")
    with Daemon(threads=1, cpu_slice_elements=1024) as slow:
        command = ("softmax", np.ones((1024, 1024), "f4"), "--deadline", 1e-6, "-o", "out.npy")
        assert "deadline" in Cli(slow, cli.folder).refusal(75, *command)
    assert (cli.folder / "out.npy").read_bytes() == b"old"


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("tensors drop x", "'drop', but must be list, put or remove"),
        ("tensors put x", "takes a name and a file"),
        ("tensors put ./x.npy x", "the name comes first"),
        ("tensors list x", "tensors list takes no file, but got 'x'"),
        ("tensors list --everyone", "goes with 'tensors put'"),
        ("tensors remove", "needs a name"),
        ("top --interval 0.01", "at least 0.1 seconds"),
        ("top --count 0", "whole number from 1"),
        ("watch --interval 1", "watch has no option --interval"),
        ("metrics --json", "metrics has no option --json"),
        ("cache flush", "must be list, warm or clear"),
        ("cache warm a b", "cache warm takes no further file, but got 'b'"),
        ("cache warm log --dtype f16", "without a file"),
        ("cache clear --shape 2x3", "goes with 'cache warm FILE'"),
        ("doctor now", "takes no file"),
        ("bench no-such-row", "no-such-row"),
    ],
)
def test_a_mistake_in_a_command_is_named(cli, command, cause):
    assert cause in cli.refusal(64, *command.split())


def test_bench_runs_the_named_rows(cli):
    command = ("bench", "sum-rows", "softmax-vocab", "--bytes", 100000, "--repeat", 1)
    table = cli.json(*command, "--device", "cpu")
    assert [row["name"] for row in table["rows"]] == ["sum-rows", "softmax-vocab"]
    assert table["device"] == "cpu" and 100000 <= 4 * np.prod(table["rows"][0]["shape"]) <= 200000
    assert "GPU" in cli.refusal(69, *command, "--device", "gpu")


def test_bench_checks_the_rows_with_operands(cli):
    names = cli("bench", "--help").stdout.partition("only by name:")[2].split("\n\n")[0].split()
    assert {"mean-masked", "histogram-all", "search-batch"} < set(names)
    for size in (1, 50000):
        table = cli.json("bench", *names, "--bytes", size, "--repeat", 1, "--device", "cpu")
        assert [row["name"] for row in table["rows"]] == names


def test_version(cli):
    assert cli("--version").stdout == f"gpureduce {cli.daemon.status()['version']}\n"


def test_help_and_manual_name_every_option(cli):
    source = (ROOT / "client/cli/arguments/arguments.c").read_text()
    options = {f"--{name}" for name in re.findall(r'\{"([a-z-]+)", FOR_', source)}
    options |= {
        f"--{name}" for name in re.findall(r"^  (?:-k, )?--([a-z-]+)", cli("--help").stdout, re.M)
    }
    commands = re.findall(r'\{"([a-z]+)", FOR_', (ROOT / "client/cli/main.c").read_text())
    pages = [cli(command, "--help").stdout for command in ("sum", *commands)]
    assert len(set(pages)) == len(pages) and all("Example" in page for page in pages)
    assert re.findall(r"^  ([a-z]+)  ", pages[0], re.MULTILINE) == commands
    for text in ("".join(pages), (ROOT / "docs/cli.md").read_text()):
        assert {"--axis"} < options <= set(re.findall(r"--[a-z-]+", text))
