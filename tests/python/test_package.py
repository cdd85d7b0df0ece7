"""The package as it is documented, measured and installed."""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from compilers.hosts import bare_environment, in_namespace
from harness import ROOT
from python.support import eventually, output_of, without_daemon

FIRST_PROGRAM = """
import gpureduce, importlib.resources, ml_dtypes, numpy as np
x = np.float32([[1, 2, 3], [4, 5, 6]]).astype(ml_dtypes.bfloat16)
print(gpureduce.sum(x, axis=1), gpureduce.sum(x, axis=1, device="cpu"))
print(importlib.resources.files(gpureduce).joinpath("py.typed").is_file())
"""


@pytest.mark.parametrize("threads", ["", "0"])
def test_the_samples_of_the_manual(gpureduce, ml_dtypes, daemon, threads):
    """They run as one program. A comment after a print() says what it prints."""
    source = "".join(
        re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.S)
    )
    promised = re.findall(r"print\(.*\)  # (.*)", source)
    assert len(promised) == source.count("print(") > 10
    environment = {"GPUREDUCE_SOCKET": daemon.socket, "GPUREDUCE_LOCAL_THREADS": threads}
    assert output_of(source, environment).splitlines() == promised


def test_the_manual_names_everything(gpureduce):
    manual = (ROOT / "docs/python.md").read_text()
    assert [name for name in gpureduce.__all__ if not re.search(rf"[`.]{name}\b", manual)] == []


def test_the_benchmark_runs(gpureduce, daemon):
    """It checks that both of its sides get the same bits."""
    from python import overhead

    assert len(list(overhead.measure(daemon, rounds=1))) == 5


def run(*command, **options):
    """With PYTHONPATH, pip would take our dependencies there for installed."""
    options.setdefault("env", os.environ | {"PYTHONPATH": ""})
    done = subprocess.run(command, capture_output=True, text=True, timeout=1800, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def from_folder(_python, _scratch):
    return ROOT / "client/python"


def from_git(_python, _scratch):
    return f"git+file://{ROOT}#subdirectory=client/python"


def from_wheel_by_way_of_an_sdist(python, scratch):
    run(python, "-m", "pip", "install", "build")
    run(python, "-m", "build", "--outdir", scratch, ROOT / "client/python")
    (wheel,) = scratch.glob("gpureduce-*-cp311-abi3-*.whl")
    return wheel


@pytest.mark.slow
@pytest.mark.parametrize("source", [from_folder, from_git, from_wheel_by_way_of_an_sdist])
def test_pip_install_works_with_no_daemon(source, tmp_path):
    python = tmp_path / "venv/bin/python"
    run(sys.executable, "-m", "venv", tmp_path / "venv")
    run(python, "-m", "pip", "install", source(python, tmp_path), cwd=tmp_path)
    with tempfile.TemporaryDirectory(prefix="gred-") as folder:
        output = run(python, "-c", FIRST_PROGRAM, cwd=tmp_path, env=without_daemon(folder))
        eventually(lambda: not list(Path(folder).glob("gpureduce-*")))
    assert output == "[6 15] [6 15]\nTrue\n"


@pytest.mark.slow
def test_with_the_cuda_extra_a_host_needs_only_nvidias_driver(tmp_path):
    python = tmp_path / "venv/bin/python"
    run("/usr/bin/python3", "-m", "venv", tmp_path / "venv")
    run(python, "-m", "pip", "install", f"{ROOT / 'client/python'}[cuda]", cwd=tmp_path)
    env = bare_environment(
        GPUSIM_CUDA_ARCHITECTURE="sm_91", XDG_CACHE_HOME=tmp_path, XDG_RUNTIME_DIR=tmp_path
    )
    program = "import gpureduce; print(gpureduce.sum([1.0, 2, 4], device='gpu'))"
    assert run(*in_namespace(tmp_path / "root", {}), python, "-c", program, env=env) == "7.0\n"
