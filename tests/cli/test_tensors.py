"""Published tensors: gpureduce tensors, and @NAME in place of a file."""

import os

import numpy as np
import pytest

from cli.support import NOBODY, Cli, Stranger, safetensors_bytes
from harness import Daemon

X = np.random.default_rng(4).normal(size=(5, 7)).astype("f4")


@pytest.fixture
def cli(tmp_path):
    with Daemon() as daemon:
        yield Cli(daemon, tmp_path)


def names(cli):
    return [entry["name"] for entry in cli.json("tensors", "list")["tensors"]]


def test_put_list_use_and_remove(cli):
    entry = cli.json("tensors", "put", "x", X)
    assert cli.json("tensors")["tensors"] == [entry]
    user = entry.pop("user")
    assert len(bytes.fromhex(entry.pop("series"))) == 8
    assert entry == {
        "name": "x",
        "uid": os.geteuid(),
        "everyone": False,
        "dtype": "f32",
        "shape": [5, 7],
        "bytes": 140,
        "version": 1,
    }
    row = cli("tensors", "list").stdout.splitlines()[1]
    assert row.split() == ["@x", user, "owner", "f32", "5x7", "140", "bytes", "1"]
    for name in ("@x", f"@{user}/x", f"@{os.geteuid()}/x"):
        assert cli.values("var", name, "--axis", 1) == cli.values("var", X, "--axis", 1)
    assert cli.json("sum", "@x")["tensor"] == "@x"
    assert cli.json("explain", "sum", "@x", "--axis", 0)["out_shape"] == [7]
    assert cli.values("softmax-backward", "@x", -X) == cli.values("softmax-backward", X, -X)
    assert cli.values("softmax-backward", -X, "@x") == cli.values("softmax-backward", -X, X)

    assert cli("tensors", "remove", "@x").stdout == "" and names(cli) == []
    assert "'x'" in cli.refusal(66, "sum", "@x")
    assert cli.daemon.status()["counters"]["your_resident_bytes"] == 0


@pytest.mark.parametrize(
    "array",
    [
        np.asfortranarray(X),
        np.arange(2**20 + 3, dtype=">i8"),
        np.zeros((0, 3), "f2"),
        np.float64(2.5),
    ],
    ids=["fortran", "several-pieces-big-endian", "empty", "scalar"],
)
def test_every_element_arrives_and_can_be_copied(cli, array):
    cli("tensors", "put", "first", array)
    cli("tensors", "put", "second", "@first")
    for name in ("@first", "@second"):
        np.testing.assert_array_equal(cli.array("min", name, "--axis", "none"), array)


def test_a_type_for_inputs_only_can_be_copied(cli):
    file = cli.write("m", safetensors_bytes({"w": ("F8_E4M3", [2], b"\x38\xc0")}))
    cli("tensors", "put", "w", f"{file}:w")
    cli("tensors", "put", "copy", "@w")
    assert cli.values("sum", "@copy", "--axis", "none", "--out-dtype", "f32") == [1, -2]


def test_a_published_old_output_is_left_as_it_is(cli):
    cli("tensors", "put", "old", np.asfortranarray(X))
    for _ in range(2):
        result = cli.array("sum", X, "--axis", "none", "--beta", 2, "--old-output", "@old")
        np.testing.assert_array_equal(result, 3 * X)


def test_a_file_whose_name_begins_with_the_mark(cli):
    np.save(cli.folder / "@x", np.ones(3))
    assert cli.values("sum", "./@x.npy") == 3


def test_refusals_leave_nothing_behind(cli):
    cli("tensors", "put", "x", X)
    assert "'x' already" in cli.refusal(73, "tensors", "put", "x", X)
    assert "name" in cli.refusal(64, "tensors", "put", "a b", X)
    assert "name" in cli.refusal(64, "sum", "@")
    assert "absent.npy" in cli.refusal(66, "tensors", "put", "y", "absent.npy")
    assert "no-such-user" in cli.refusal(66, "sum", "@no-such-user/x")
    assert names(cli) == ["x"]


def test_replacing(cli):
    first = cli.json("tensors", "put", "x", X, "--replace")
    more = np.vstack([X, X])
    second = cli.json("tensors", "put", "x", more, "--replace", "--everyone")
    assert second == first | {"shape": [10, 7], "bytes": 280, "version": 2, "everyone": True}
    assert cli.json("tensors", "put", "x", "@x", "--replace", "--as-version", 7)["version"] == 7

    assert "version 7" in cli.refusal(73, "tensors", "put", "x", X, "--replace", "--as-version", 7)
    assert "absent.npy" in cli.refusal(66, "tensors", "put", "x", "absent.npy", "--replace")
    assert "--replace goes with" in cli.refusal(64, "tensors", "list", "--replace")
    result = cli.json("sum", "@x", "--axis", 1)
    assert (result["version"], result["series"]) == (7, first["series"])
    assert result["values"] == cli.values("sum", more, "--axis", 1)
    assert "version" not in cli.json("sum", X)
    assert cli.daemon.status()["counters"]["your_resident_bytes"] == more.nbytes


def test_remove_goes_on_after_a_failure(cli):
    cli("tensors", "put", "x", X)
    first, second = cli.refusal(66, "tensors", "remove", "a", "x", "b").splitlines()
    assert "'a'" in first and "'b'" in second and names(cli) == []


def test_a_quota_is_named(tmp_path):
    with Daemon(resident_bytes_per_user="64K") as daemon:
        message = Cli(daemon, tmp_path).refusal(65, "tensors", "put", "x", np.ones(2**16))
    assert "resident-bytes-per-user" in message


def test_another_user_reads_only_what_is_for_everyone(cli):
    stranger = Stranger(cli.daemon)
    cli("tensors", "put", "open", X, "--everyone")
    cli("tensors", "put", "secret", X)
    assert names(stranger) == ["open"] and "@root/open " in stranger("tensors").stdout
    assert stranger.values("sum", "@root/open") == cli.values("sum", X)
    stranger.refusal(66, "sum", "@root/secret")
    stranger.refusal(66, "sum", "@open")
    stranger.refusal(77, "tensors", "remove", "root/open")
    assert stranger.json("tensors", "put", "open", "@root/open")["uid"] == NOBODY


def test_on_a_gpu_the_job_runs_where_the_tensor_lies(tmp_path):
    with Daemon(simulator="hip64", device="auto") as daemon:
        cli = Cli(daemon, tmp_path)
        cli("tensors", "put", "x", X)
        assert cli.json("explain", "sum", "@x")["device"] == "gpu"
        result = cli.json("sum", "@x")
        assert (result["device"], result["values"]) == ("gpu", cli.values("sum", X))
