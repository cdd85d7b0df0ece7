"""The set-up scripts, with stand-ins for the package tools so that nothing is installed."""

import os
import re
from pathlib import Path

import numpy as np
import pytest

from cli.support import run, safetensors_bytes
from harness import BUILD, ROOT

pytestmark = pytest.mark.plain_build

STAND_INS = {
    "dpkg-query": "for last; do :; done; case $last in absent*) exit 1 ;; "
    "removed) echo config-files ;; *) echo installed ;; esac",
    "id": 'echo "$USER_ID"',
    "sudo": 'echo sudo; "$@"',
    "apt-get": 'echo apt-get "$@"',
}


@pytest.fixture
def script(tmp_path):
    (tmp_path / "tools").mkdir()
    for name, body in STAND_INS.items():
        (tmp_path / "tools" / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / "tools" / name).chmod(0o755)

    def run_script(name, *arguments, user=1000):
        env = {"PATH": f"{tmp_path}/tools:{os.environ['PATH']}", "USER_ID": str(user)}
        env |= {"GRED_BUILD": str(BUILD)}
        return run([ROOT / "deploy" / name, *arguments], os.environ | env, cwd=tmp_path)

    return run_script


def test_nothing_is_installed_if_all_is_there(script):
    done = script("install-packages", "cmake", "make")
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


@pytest.mark.parametrize("user", [0, 1000])
def test_only_missing_packages_are_installed(script, user):
    done = script("install-packages", "absent", "cmake", "removed", user=user)
    assert done.stderr == "Installing with apt-get: absent removed\n"
    assert re.search(
        r"apt-get update.*apt-get install [-a-z ]*s absent removed\n$", done.stdout, re.S
    )
    assert ("sudo" in done.stdout) == (user != 0)


def test_try_on_its_sample(script):
    done = script("try")
    assert done.returncode == 0, done.stderr
    assert "CPU: " in done.stdout and "GB/s" in done.stdout
    assert "sum sample.npy --axis 0\n15\n18\n21\n24\n" in done.stdout
    assert not Path(re.search(r"(\S+)/softmax.npy", done.stdout)[1]).exists()


def test_try_on_a_users_file(script, tmp_path):
    tensors = {"a": ("U8", [], b"a"), "w": ("F16", [2], np.float16([1, 4]).tobytes())}
    (tmp_path / "my model").write_bytes(safetensors_bytes(tensors))
    assert "mean my model:w --out-dtype f64\n2.5\n" in script("try", "my model:w").stdout

    done = script("try", "my model")
    assert done.returncode == 64 and "it holds a, w" in done.stderr
