"""tests/gpu-check must work the first time that it meets a GPU, so it is rehearsed here."""

import os
import re
import subprocess

import pytest

from harness import BUILD, ROOT, simulator_environment


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    packed = tmp_path_factory.mktemp("packed")
    env = os.environ | {"GRED_BUILD": str(BUILD)}
    subprocess.run([ROOT / "tests/gpu-check", "--pack", packed], env=env, check=True)
    return packed


def gpu_check(folder, logs, **env):
    # Both simulators stand in front of any real runtime, so that no real GPU is ever chosen.
    cuda, hip = simulator_environment("cuda"), simulator_environment("hip64")
    env = os.environ | hip | {"GPU_CHECK_LOGS": str(logs)} | env
    env["LD_LIBRARY_PATH"] += ":" + cuda["LD_LIBRARY_PATH"]
    return subprocess.run(
        [folder / "gpu-check"], env=env, capture_output=True, text=True, timeout=500, check=False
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
    done = gpu_check(folder, tmp_path, GPUSIM_FAULT="hipModuleLaunchKernel:*:fail")
    assert done.returncode == 1
    assert outcomes(done)["conformance"] == outcomes(done)["clients"] == "FAILED"


@pytest.mark.slow
def test_it_passes_on_the_simulator_and_says_that_it_is_one(folder, tmp_path):
    done = gpu_check(folder, tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "SIMULATED, not a GPU run" in done.stdout
    passed = [step for step, outcome in outcomes(done).items() if outcome == "passed"]
    assert passed == ["start", "conformance", "cache", "benchmark", "pieces", "clients"]
