"""The package as it is documented, measured and installed."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from compilers.hosts import bare_environment, in_namespace
from ecosystem.manual import RECIPES, check_samples
from harness import ROOT, require
from python.support import PACKAGE_PATH, eventually, output_of, without_daemon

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


@pytest.mark.plain_build
@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
@pytest.mark.parametrize("page, title", [("python", "Workers"), ("search", "From many processes")])
def test_the_samples_with_workers_under_each_start_method(gpureduce, page, title, method):
    """Each follows the first sample of its page, without what that prints."""
    text = (ROOT / f"docs/{page}.md").read_text()
    first = re.sub(r"print\(.*\n", "", re.search(r"```python\n.*?```", text, re.S)[0])
    choice = f"import multiprocessing\nmultiprocessing.set_start_method({method!r}, force=True)"
    section = re.search(rf"^#+ {title}\n.*?(?=^##)", text, re.S | re.M)[0]
    samples = f"```python\n{choice}\n```{first}{section}"
    check_samples(samples, sys.executable, {"PYTHONPATH": str(PACKAGE_PATH)})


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
def test_pip_install_works_with_no_daemon_and_runs_the_recipes(source, tmp_path):
    python = tmp_path / "venv/bin/python"
    run("/usr/bin/python3", "-m", "venv", tmp_path / "venv")
    run(python, "-m", "pip", "install", source(python, tmp_path), cwd=tmp_path)
    with tempfile.TemporaryDirectory(prefix="gred-") as folder:
        output = run(python, "-c", FIRST_PROGRAM, cwd=tmp_path, env=without_daemon(folder))
        eventually(lambda: not list(Path(folder).glob("gpureduce-*")))
    assert output == "[6 15] [6 15]\nTrue\n"

    if source is not from_folder:
        run(ROOT / "tests/ecosystem/install", tmp_path / "venv")
        for recipe in RECIPES.values():
            check_samples(recipe, python, {"PYTHONPATH": ""})
        shutil.rmtree(tmp_path / "venv")


@pytest.mark.slow
def test_free_threaded_python_is_refused(tmp_path):
    require(shutil.which("micromamba"), "there is no micromamba to install such a Python with")
    run(
        "micromamba",
        "create",
        "-qy",
        "-p",
        tmp_path / "env",
        "-c",
        "conda-forge",
        "python-freethreading",
        "pip",
    )
    with pytest.raises(AssertionError, match="does not work on a free-threaded build"):
        run(tmp_path / "env/bin/python", "-m", "pip", "install", ROOT / "client/python")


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
