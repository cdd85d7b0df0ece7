import re

import numpy as np
import pytest

from cli.support import HOSTILE_NAME, HOSTILE_NAME_SHOWN, Cli, Stranger, npy_bytes, worker
from harness import Daemon


def test_status(tmp_path):
    with Daemon(threads=3, message_bytes="2M") as daemon:
        cli = Cli(daemon, tmp_path)
        cli("sum", np.ones(3))
        status, text = cli.json("status"), cli("status").stdout
    keys = "version numerics_version instance_id cpu gpu no_gpu_reason limits counters"
    assert list(status) == [*keys.split(), "pid", "uptime_ns", "administrator", "clients"]
    assert status["administrator"] and status["clients"] == []
    assert re.fullmatch("[0-9a-f]{16}", status["instance_id"])
    assert status["cpu"]["threads"] == 3 and status["gpu"] is None
    assert status["limits"]["message-bytes"] == 2**21 and status["counters"]["cpu_jobs"] == 1
    assert f"CPU: {status['cpu']['variant']}, 3 threads" in text
    assert f"GPU: none; {status['no_gpu_reason']}" in text
    assert re.search(r"message-bytes +2 MiB", text)


def test_status_of_a_gpu():
    with Daemon(simulator="hip64", env={"GPUSIM_MEMORY": str(2**29)}) as daemon:
        status, text = daemon.status(), daemon.cli("status").stdout
    name, bus = status["gpu"].pop("name"), status["gpu"].pop("bus_id")
    assert status["gpu"].pop("compiler").endswith("/libamdhip64.so.5, for gfx90a")
    assert status["gpu"] == {
        "runtime": "hip",
        "architecture": "gfx90a",
        "memory_bytes": 2**29,
        "integrated": False,
    }
    assert f"GPU: {name} (hip, gfx90a, 512 MiB) at {bus}\n" in text
    assert "Kernels: 0 loaded, 0 on disk (0 bytes)\n" in text


def test_status_lists_clients_with_their_names_made_plain(cli):
    with worker(cli, HOSTILE_NAME) as work:
        (client,), text = cli.json("status")["clients"], cli("status").stdout
    assert (client["pid"], client["process"]) == (work.pid, HOSTILE_NAME_SHOWN)
    assert (client["jobs"], client["bytes"], client["failed_jobs"]) == (10, 40960, 0)
    assert re.search(rf" {work.pid} .* {re.escape(HOSTILE_NAME_SHOWN)} +10 +0 +0 +40 KiB ", text)
    assert all(line.isprintable() for line in text.split("\n"))


def test_an_ordinary_user_sees_only_their_own(cli):
    stranger = Stranger(cli.daemon)
    cli("tensors", "put", "mine", np.ones(2**18, "f4"))
    with worker(cli):
        status, text = stranger.json("status"), stranger("status").stdout
    assert not status["administrator"] and status["clients"] == []
    assert "Your clients besides this one: 0" in text
    assert re.search(r"resident memory +0 bytes +[\d.]+ .iB +- ", text)
    assert re.search(r"resident memory +1 MiB +[\d.]+ .iB +1 MiB ", cli("status").stdout)


@pytest.mark.parametrize(
    ("command", "dtype", "shape", "size"),
    [
        ("mean --shape 64x2048x7x7 --dtype f16 --axis 2,3", "f16", [64, 2048], 64 * 2048 * 2),
        ("sum --shape 4,5 --dtype u8 --axis 0 --keepdims", "i64", [1, 5], 40),
        ("argmax --shape 4x5 --index-dtype i32", "i32", [], 4),
        ("softmax-backward --shape 4x5 --out-dtype bf16 --beta 1", "bf16", [4, 5], 40),
        ("sum --shape 2x3x4x5 --axis 2,3 --layout nChw16c --out-layout ba", "f32", [2, 3], 24),
        ("max --shape 2x3x4x5 --axis 2,3 --out-layout nChw16c", "f32", [2, 3, 1, 1], 128),
    ],
)
def test_explain_a_shape(cli, command, dtype, shape, size):
    result = cli.json("explain", *command.split())
    assert (result["out_dtype"], result["out_shape"], result["out_bytes"]) == (dtype, shape, size)
    assert result["device"] == "cpu" and result["passes"] >= 1 and result["plan"]


def test_explain_as_text(cli):
    command = ("explain", "max", "--shape", "4096x65536", "--layout", "aB16b", "--indices")
    result, text = cli.json(*command), cli(*command).stdout
    assert result["workspace_bytes"] > 0
    assert "input      f32 4096x65536 aB16b (1 GiB)\noutput     f32 scalar (4 bytes)\n" in text
    assert "indices    i64 scalar (8 bytes)\ndevice     cpu\nworkspace  " in text
    assert all(line in text for line in result["plan"].splitlines())


def test_explain_loads_and_runs_nothing(tmp_path):
    header = npy_bytes("{'descr': '<f2', 'fortran_order': False, 'shape': (1024, 8192)}")
    (tmp_path / "y.npy").write_bytes(header + bytes(2**24))
    with Daemon(shared_bytes="64K") as daemon:
        result = Cli(daemon, tmp_path).json("explain", "softmax-backward", "y.npy", "y.npy")
        assert daemon.status()["counters"]["cpu_jobs"] == 0
    assert (result["out_dtype"], result["out_shape"]) == ("f16", [1024, 8192])


@pytest.mark.parametrize(
    ("command", "code", "cause"),
    [
        ("explain", 64, "needs an operator"),
        ("explain sum", 64, "needs a file, or --shape"),
        ("explain sum x.npy --shape 2", 64, "of its own"),
        ("explain sum x.npy --dtype f16", 64, "of its own"),
        ("explain sum x.npy --layout a", 64, "goes with --shape"),
        ("explain entorpy --shape 2", 64, "did you mean 'entropy'?"),
        ("explain sum --shape 2 -o out.npy", 64, "explain has no option --output"),
        ("explain sum --shape 2x-3", 64, "negative extent -3"),
        ("explain sum --shape 4294967296x4294967296", 65, "overflows the limit of 2^40"),
        ("explain sum --shape 2x3 --layout nchw", 64, "the layout 'nchw'"),
        ("explain sum --shape 2x3 --out-layout nchw", 64, "2 axes of the output"),
        ("explain sum --shape 2x3 --device gpu", 69, "no GPU"),
        ("status x.npy", 64, "takes no file"),
        ("status --axis 0", 64, "status has no option --axis"),
    ],
)
def test_refusals(cli, command, code, cause):
    np.save(cli.folder / "x", np.ones(2))
    assert cause in cli.refusal(code, *command.split())
