"""The examples, as a user would run them. tests/service and tests/load have the other three."""

import importlib.util
import os
import subprocess
import sys

import numpy as np
import pytest

from harness import BIN, ROOT, require


def run(daemon, *command, environment=None, expect=0, **options):
    done = subprocess.run(
        command,
        env=os.environ | {"GPUREDUCE_SOCKET": daemon.socket} | (environment or {}),
        capture_output=True,
        timeout=60,
        **options,
    )
    assert done.returncode == expect and bool(done.stderr) == bool(expect), done.stderr
    return (done.stderr if expect else done.stdout).decode()


def test_zero_copy(daemon):
    weights = np.exp(np.arange(12, 16))
    assert run(daemon, BIN / "example_zero_copy").splitlines() == [
        f"row {row}: column {1000 * row + 1}, with probability {weight / (weight + 2**20 - 1):.4f}"
        for row, weight in enumerate(weights)
    ]


@pytest.mark.parametrize("blocks", [0, 1, 500])
def test_the_event_loop(daemon, blocks):
    x = np.random.default_rng(0).integers(0, 100, (blocks, 1024)).astype(np.float32)
    lines = run(daemon, BIN / "example_event_loop", input=x.tobytes() + b"rest").splitlines()
    means = sorted((int(block), np.float32(mean)) for block, mean in map(str.split, lines))
    assert means == list(enumerate(x.mean(1), 1))


def test_the_event_loop_answers_while_its_input_is_open(daemon):
    with subprocess.Popen(
        BIN / "example_event_loop",
        env=os.environ | {"GPUREDUCE_SOCKET": daemon.socket},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        bufsize=0,
    ) as process:
        stream = np.repeat(np.float32([5, 7]), 1024).tobytes()
        for piece, answer in (stream[:5001], b"1 5\n"), (stream[5001:], b"2 7\n"):
            process.stdin.write(piece)
            assert process.stdout.readline() == answer
    assert process.returncode == 0


def test_workers(daemon, tmp_path):
    x = np.random.default_rng(0).standard_normal((8, 50)).astype(np.float32)
    np.save(tmp_path / "matrix.npy", x)
    assert "matrix" in run(daemon, BIN / "example_workers", "matrix", expect=1)
    daemon.cli("tensors", "put", "matrix", tmp_path / "matrix.npy")
    norms = [
        line.split()[-1] for line in run(daemon, BIN / "example_workers", "matrix").splitlines()
    ]
    np.testing.assert_allclose(np.float64(norms), np.linalg.norm(x.reshape(4, -1), axis=1), 1e-6)


def test_stock_nng(daemon, tmp_path):
    require(importlib.util.find_spec("pynng"), "pynng is not installed")
    run(daemon, "protoc", f"-I{ROOT / 'proto'}", f"--python_out={tmp_path}", "gpureduce.proto")
    path = {"PYTHONPATH": os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])}
    client = sys.executable, ROOT / "client/examples/nng_client.py"
    x = np.array([1, -2, 3.5, 0])
    printed = run(daemon, *client, f"ipc://{daemon.socket}", *map(str, x), environment=path)
    np.testing.assert_allclose(np.float64(printed.split()), np.exp(x) / np.exp(x).sum(), 2e-6)
    nobody = f"ipc://{daemon.folder}/nobody"
    assert run(daemon, *client, nobody, "1", environment=path, expect=1).startswith(nobody)
