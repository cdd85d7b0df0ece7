"""The shipped examples, and the manual's nanocat command, as a user would run them."""

import os
import re
import shutil
import subprocess

import numpy as np

from harness import BIN, ROOT, require


def run(*command, socket, **options):
    environment = os.environ | {"GPUREDUCE_SOCKET": str(socket)}
    return subprocess.run(
        command, env=environment, capture_output=True, text=True, timeout=60, **options
    )


def test_the_first_program(daemon):
    done = run(BIN / "example_first", socket=daemon.socket)
    assert (done.returncode, done.stdout, done.stderr) == (0, "6 15\n", "")


def test_the_first_program_names_a_missing_daemon(tmp_path):
    done = run(BIN / "example_first", socket="nobody-home", cwd=tmp_path)
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr == "no daemon at nobody-home: No such file or directory\n"


def test_stock_libnanomsg(daemon):
    require((BIN / "example_nanomsg").exists(), "libnanomsg is not installed")
    x = np.array([1, -2, 3.5, 0])
    done = run(BIN / "example_nanomsg", f"ipc://{daemon.socket}", *map(str, x), socket="")
    assert done.returncode == 0, done.stderr
    np.testing.assert_allclose(np.float64(done.stdout.split()), np.exp(x) / np.exp(x).sum(), 2e-6)


def test_the_nanocat_command_of_the_manual(daemon, tmp_path):
    require(shutil.which("nanocat"), "nanocat is not installed")
    manual = (ROOT / "docs/protocol.md").read_text()
    command, printed = re.search(r"```sh\n(.*?)```.*?```\n(.*?)```", manual, re.DOTALL).groups()
    shutil.copy(ROOT / "proto/gpureduce.proto", tmp_path)
    done = run("bash", "-eo", "pipefail", "-c", command, socket=daemon.socket, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert r'data: "\006\017"' in printed  # 1 + 2 + 3 and 4 + 5 + 6
    assert done.stdout.startswith(printed)
