"""tests/gpu-check must work the first time that it meets a GPU, so it is rehearsed here."""

import os
import re
import shutil
import subprocess
import sys

import pytest

from harness import BUILD, ROOT, require, simulator_environment


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    packed = tmp_path_factory.mktemp("packed")
    env = os.environ | {"GRED_BUILD": str(BUILD)}
    subprocess.run([ROOT / "tests/gpu-check", "--pack", packed], env=env, check=True)
    return packed


def gpu_check(folder, logs, **env):
    # Both simulators stand in front of any real runtime, so that no real GPU is ever chosen.
    cuda, hip = simulator_environment("cuda"), simulator_environment("hip64")
    env = os.environ | hip | {"GPU_CHECK_LOGS": str(logs), "PYTHON": sys.executable} | env
    env["LD_LIBRARY_PATH"] += ":" + cuda["LD_LIBRARY_PATH"]
    return subprocess.run(
        [folder / "gpu-check"], env=env, capture_output=True, text=True, timeout=2400, check=False
    )


def outcomes(done):
    return dict(re.findall(r"^([a-z-]+) +(passed|FAILED|skipped)", done.stdout, re.M))


def test_the_folder_is_small_and_needs_only_the_c_library(folder):
    assert sum(file.stat().st_size for file in folder.rglob("*")) < 40 << 20
    env = {"LD_LIBRARY_PATH": str(folder / "lib")}
    programs = list((folder / "bin").iterdir())
    needs = subprocess.check_output(["ldd", *programs], env=env, text=True)
    outside = {
        name for name, path in re.findall(r"(\S+) => (\S+)", needs) if str(folder) not in path
    }
    assert outside == {"libc.so.6", "libm.so.6"}


def test_without_a_gpu_it_says_so(folder, tmp_path):
    done = gpu_check(folder, tmp_path, GPUSIM_DEVICES="0")
    assert done.returncode == 69 and "no GPU to check" in done.stderr


def test_it_goes_on_after_failures(folder, tmp_path):
    steps = ["conformance", "export", "host-data", "small-jobs", "clients"]
    fault = "hipModuleLaunchKernel:*:fail"
    done = gpu_check(folder, tmp_path, GPUSIM_FAULT=fault, GPU_CHECK_STEPS=" ".join(steps))
    assert done.returncode == 1
    assert outcomes(done) == {"start": "passed"} | dict.fromkeys(steps, "FAILED")


def test_figures_stand_beside_their_targets_and_missing_peers_are_named(folder, tmp_path):
    done = gpu_check(folder, tmp_path, GPU_CHECK_STEPS="export host-data small-jobs cub")
    assert done.returncode == 0, done.stdout + done.stderr
    assert outcomes(done)["cub"] == "skipped" and "jobs/s" not in done.stdout
    figures = (tmp_path / "figures").read_text()
    assert re.search(r"^Host data: .*\(target 80%\) (met|MISSED)", figures, re.M)
    assert re.search(r"processes on gpureduce: [1-9]\d* jobs/s", figures)


@pytest.mark.slow
def test_it_passes_on_the_simulator_and_says_that_it_is_one(folder, tmp_path):
    done = gpu_check(folder, tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "SIMULATED, not a GPU run" in done.stdout
    skipped = [step for step, outcome in outcomes(done).items() if outcome == "skipped"]
    assert skipped == ["cub", "memcheck", "racecheck", "larger-cases"]
    figures = (tmp_path / "figures").read_text()
    assert len(re.findall(r"of the floor.*over PyTorch", figures)) == 26
    assert len(re.findall(r"over torch.compile \d", figures)) == 7
    assert "thread-elements=64: mean" in figures


@pytest.mark.slow
def test_the_cub_peer_compiles_and_declines_what_it_cannot_do(folder, tmp_path):
    require(shutil.which("nvcc"), "no nvcc")
    command = ["nvcc", "-O2", "-arch=sm_90", "-o", tmp_path / "cub", folder / "cub_peer.cu"]
    subprocess.run(command, check=True, timeout=600)
    rows = "gpu 1 1 sum f32 0 8 8\ngpu 1 1 max f32 1 8 8\n"
    assert subprocess.check_output([tmp_path / "cub"], input=rows, text=True) == "nan\nnan\n"
