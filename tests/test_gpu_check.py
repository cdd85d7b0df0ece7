"""tests/gpu-check must work the first time that it meets a GPU, so it is rehearsed here."""

import os
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile

import pytest

from harness import BUILD, ROOT, require, with_both_vendors

pytestmark = pytest.mark.plain_build


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    packed = tmp_path_factory.mktemp("packed")
    env = os.environ | {"GRED_BUILD": str(BUILD)}
    subprocess.run([ROOT / "tests/gpu-check", "--pack", packed], env=env, check=True)
    return packed


def gpu_check(folder, logs, *part, **env):
    # Both simulators stand in front of any real runtime, so that no real GPU is ever chosen. They
    # are copied to where a second user may load them.
    with tempfile.TemporaryDirectory(prefix="gred-") as libraries:
        simulators = with_both_vendors()
        for source in simulators["LD_LIBRARY_PATH"].split(":"):
            shutil.copytree(source, libraries, dirs_exist_ok=True)
        os.chmod(libraries, 0o755)
        usual = {
            "LD_LIBRARY_PATH": libraries,
            "GPU_CHECK_LOGS": str(logs),
            "PYTHON": sys.executable,
        }
        return subprocess.run(
            [folder / "gpu-check", *part],
            env=os.environ | simulators | usual | env,
            capture_output=True,
            text=True,
            timeout=3600,
            check=False,
        )


def logged(logs, name):
    """A file of the one archive that a run leaves."""
    (archive,) = logs.iterdir()
    with tarfile.open(archive) as files:
        return files.extractfile(f"gpu-check/{name}").read().decode()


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


def test_results_come_before_figures_and_each_part_fits_eight_minutes():
    listed = subprocess.check_output([ROOT / "tests/gpu-check", "--list"], text=True)
    steps = [line.split() for line in listed.splitlines()]
    assert [part for part, _, _ in steps] == sorted(part for part, _, _ in steps)
    for wanted in ("correctness", "speed"):
        # Ending a daemon that hangs takes up to 10 seconds more.
        assert 0 < sum(int(seconds) for part, _, seconds in steps if part == wanted) <= 470


def test_it_goes_on_after_failures(folder, tmp_path):
    steps = ["self-check", "conversions", "export", "clients", "host-data", "small-jobs"]
    fault = "hipModuleLaunchKernel:*:fail"
    done = gpu_check(folder, tmp_path, GPUSIM_FAULT=fault, GPU_CHECK_STEPS=" ".join(steps))
    assert done.returncode == 1
    assert outcomes(done) == {"start": "passed"} | dict.fromkeys(steps, "FAILED")
    assert "failed its self-check" in logged(tmp_path, "self-check.log")
    assert logged(tmp_path, "summary") in done.stdout


def test_a_mistyped_step_is_refused(folder, tmp_path):
    done = gpu_check(folder, tmp_path, GPU_CHECK_STEPS="operators race-check")
    assert done.returncode == 64 and "'race-check'" in done.stderr


def test_a_part_runs_alone(folder, tmp_path):
    done = gpu_check(folder, tmp_path, "correctness", GPU_CHECK_STEPS="cache racecheck host-data")
    assert done.returncode == 0, done.stdout + done.stderr
    assert outcomes(done) == {"start": "passed", "racecheck": "skipped", "cache": "passed"}


@pytest.mark.parametrize(("any_user", "outcome"), [("0", "FAILED"), ("1", "passed")])
def test_an_export_is_opened_by_another_user(folder, tmp_path, any_user, outcome):
    require(os.geteuid() == 0, "only root can be a second user")
    done = gpu_check(folder, tmp_path, GPU_CHECK_STEPS="export-user", GPUSIM_ANY_USER=any_user)
    assert outcomes(done)["export-user"] == outcome, done.stderr


def test_python_does_not_get_the_packed_libraries(folder, tmp_path):
    python = tmp_path / "python"
    python.write_text(
        f'#!/bin/sh\necho "$LD_LIBRARY_PATH" >>{tmp_path}/seen\nexec {sys.executable} "$@"\n'
    )
    python.chmod(0o755)
    done = gpu_check(folder, tmp_path / "logs", GPU_CHECK_STEPS="host-data", PYTHON=str(python))
    seen = (tmp_path / "seen").read_text()
    assert done.returncode == 0 and len(seen.split()) >= 3 and str(folder) not in seen


@pytest.mark.parametrize(("rate", "verdict"), [(79, "MISSED"), (81, "met")])
def test_a_figure_is_judged_against_its_target(folder, tmp_path, rate, verdict):
    """A stand-in for the probe reports this many GB/s, and 100 for a pinned copy."""
    probe = tmp_path / "gpu_probe"
    probe.write_text(f"#!/bin/sh\necho {rate}e9 100e9\n")
    probe.chmod(0o755)
    command = [sys.executable, folder / "figures.py", "1", "transfer"]
    printed = subprocess.check_output(command, env={"PATH": str(tmp_path)}, text=True)
    assert printed.split()[-4:] == [f"{rate}%", "(target", "80%)", verdict]


def test_figures_are_logged_and_missing_peers_are_named(folder, tmp_path):
    done = gpu_check(folder, tmp_path, "speed", GPU_CHECK_STEPS="host-data small-jobs cub")
    assert done.returncode == 0, done.stdout + done.stderr
    assert outcomes(done)["cub"] == "skipped" and "jobs/s" not in done.stdout
    figures = logged(tmp_path, "figures")
    assert re.search(r"^Host data: [\d.]+ GB/s; of a pinned copy's [\d.]+ GB/s", figures, re.M)
    assert re.search(r"processes on gpureduce: [1-9]\d* jobs/s", figures)


@pytest.mark.slow
def test_it_passes_on_the_simulator_and_says_that_it_is_one(folder, tmp_path):
    done = gpu_check(folder, tmp_path, GPUSIM_ANY_USER="1")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "SIMULATED, not a GPU run" in done.stdout
    skipped = {step for step, outcome in outcomes(done).items() if outcome == "skipped"}
    assert skipped - {"export-user"} == {"memcheck", "racecheck", "larger-cases", "cub"}
    figures = logged(tmp_path, "figures")
    assert len(re.findall(r"of the floor.*over PyTorch", figures)) == 26
    assert len(re.findall(r"over torch.compile \d", figures)) == 7
    assert re.search(r"^quantile-columns .* GB/s of input", figures, re.M)
    assert len(re.findall(r"^search-.*matmul and topk", figures, re.M)) == 3
    assert "gpu-wait=spin: mean" in figures and "thread-elements=64: mean" in figures


@pytest.mark.slow
def test_the_cub_peer_compiles_and_declines_what_it_cannot_do(folder, tmp_path):
    require(shutil.which("nvcc"), "no nvcc")
    command = ["nvcc", "-O2", "-arch=sm_90", "-o", tmp_path / "cub", folder / "cub_peer.cu"]
    subprocess.run(command, check=True, timeout=600)
    rows = "gpu 1 1 sum f32 0 8 8\ngpu 1 1 max f32 1 8 8\n"
    assert subprocess.check_output([tmp_path / "cub"], input=rows, text=True) == "nan\nnan\n"
