"""The daemon finds a runtime and a compiler that suit each other, and doctor's advice works."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from compilers.hosts import (
    LOADERS_CACHE,
    SYSTEM_LIBRARIES,
    amd_host,
    bare_environment,
    in_namespace,
    nvidia_host,
    wheel,
)
from harness import BUILD, real_nvrtc, require, simulator_environment

pytestmark = pytest.mark.plain_build

TOOLKIT = "/usr/local/cuda/lib64"
SYSTEM_PIP = "/usr/local/lib/python3.11/dist-packages"


def findings(host):
    done = host.cli("doctor", "--json", "--root", host.folder, check=False)
    return json.loads(done.stdout)["findings"]


def problems(host):
    return [one for one in findings(host) if one["verdict"] == "problem"]


# ---- NVIDIA ----


@pytest.mark.parametrize(
    ("card", "driver", "chosen"),
    [
        ("sm_90", "13.0", "13"),
        ("sm_80", "12.2", "12"),  # the driver would refuse NVRTC 13's code
        ("sm_120", "12.8", "12"),
        ("sm_70", "13.0", "12"),  # NVRTC 13 begins at sm_75
        ("sm_61", "13.0", "12"),
    ],
)
def test_of_two_nvrtcs_it_takes_one_that_suits_the_card_and_the_driver(card, driver, chosen):
    with nvidia_host(card, driver, {TOOLKIT: real_nvrtc(), SYSTEM_PIP: wheel("12.9")}) as host:
        assert re.search(rf"/libnvrtc\.so\.{chosen}[.\d]*, for {card}$", host.compiler)
        host.assert_that_its_code_loads()


def test_an_nvrtc_that_knows_the_card_is_preferred_to_an_earlier_find_that_does_not():
    folders = {"/opt/first": wheel("12.4"), "/opt/second": wheel("12.9")}
    with nvidia_host("sm_120", "12.9", folders, gpu_library_path="/opt/first:/opt/second") as host:
        assert re.fullmatch(r"/opt/second/.*, for sm_120", host.compiler)


def test_an_nvrtc_that_is_passed_over_does_not_hide_the_loaders_of_the_same_name(tmp_path):
    known = wheel("12.9") / "nvidia/cuda_nvrtc/lib"
    subprocess.run(["/sbin/ldconfig", "-X", "-i", "-C", tmp_path / "cache", known], check=True)
    folders = {"/opt/first": wheel("12.4"), LOADERS_CACHE: tmp_path / "cache"}
    with nvidia_host("sm_120", "12.9", folders, gpu_library_path="/opt/first") as host:
        assert host.compiler == f"{known.resolve()}/libnvrtc.so.12, for sm_120"


def test_an_nvrtc_that_may_not_be_read_is_not_called_absent(tmp_path):
    require(os.geteuid() == 0, "only root can give a file to another user")
    (tmp_path / "libnvrtc.so.12").touch(0o600)
    os.chown(tmp_path / "libnvrtc.so.12", 1, 1)
    with nvidia_host("sm_90", "12.9", {TOOLKIT: tmp_path}) as host:
        (problem,) = problems(host)
    assert "Permission denied" in problem["finding"] and "user read" in problem["advice"]


@pytest.mark.parametrize(
    ("card", "driver", "version", "target"),
    [
        ("sm_120", "12.8", "12.4", "compute_90"),
        ("sm_120", "12.8", "11.8", "compute_90"),
        ("sm_130", "14.0", "12.9", "compute_121"),
        ("sm_130", "14.0", "13.0", "compute_121"),
        # There is no such card. It lets the code for cards before Volta be executed.
        ("sm_63", "12.9", "12.9", "compute_62"),
    ],
)
def test_a_card_that_nvrtc_does_not_know_gets_ptx_and_computes(card, driver, version, target):
    folders = {TOOLKIT: real_nvrtc()} if version == "13.0" else {SYSTEM_PIP: wheel(version)}
    with nvidia_host(card, driver, folders, gpu_self_check="yes") as host:
        assert host.compiler.endswith(f", for {target}")
        assert host.status()["counters"]["launches"] >= 4


def test_nvrtc_only_in_a_toolkit_that_the_loader_does_not_know():
    with nvidia_host("sm_91", "13.0", {TOOLKIT: real_nvrtc()}) as host:
        found = {one["topic"]: one for one in findings(host)}
    assert found["compiler"]["finding"].startswith(f"{TOOLKIT}/libnvrtc.so.13")
    assert {one["verdict"] for one in found.values()} == {"ok"}


@pytest.mark.parametrize(
    ("variable", "place"),
    [
        ("VIRTUAL_ENV", "/opt/mine/lib/python3.12/site-packages"),
        ("CONDA_PREFIX", "/opt/mine/lib/python3.12/site-packages"),
        ("HOME", "/opt/mine/.local/lib/python3.12/site-packages"),
    ],
)
def test_nvrtc_only_from_pip(variable, place):
    with nvidia_host("sm_86", "12.4", {place: wheel("12.9")}, {variable: "/opt/mine"}) as host:
        assert host.compiler.startswith(f"{place}/nvidia/cuda_nvrtc/lib/")
        host.assert_that_its_code_loads()


def test_pythons_own_daemon_finds_the_nvrtc_that_python_can_import(tmp_path):
    program = "import gpureduce; print(gpureduce.sum([1.0, 2, 4], device='gpu'))"
    path = [BUILD / "python", wheel("12.9"), *os.environ.get("PYTHONPATH", "").split(":")]
    env = bare_environment(
        PYTHONPATH=":".join(map(str, path)),
        GPUSIM_CUDA_ARCHITECTURE="sm_91",
        XDG_CACHE_HOME=tmp_path,
        XDG_RUNTIME_DIR=tmp_path,
        HIP_VISIBLE_DEVICES="",
    )
    command = [*in_namespace(tmp_path / "root", {}), sys.executable, "-B", "-c", program]
    assert subprocess.check_output(command, env=env, text=True, timeout=120) == "7.0\n"


@pytest.mark.parametrize(
    ("card", "driver", "has_toolkit", "words"),
    [
        ("sm_89", "13.0", False, "cannot load libnvrtc.so"),
        ("sm_89", "12.2", True, "(found: 13.0) suits sm_89 under a CUDA 12.2 driver"),
        ("sm_61", "13.0", True, "(found: 13.0) suits sm_61 under a CUDA 13.0 driver"),
        ("sm_75", "11.4", True, "(found: 13.0) suits sm_75 under a CUDA 11.4 driver"),
    ],
)
def test_following_doctors_advice_gives_a_working_nvrtc(card, driver, has_toolkit, words):
    folders = {TOOLKIT: real_nvrtc()} if has_toolkit else {}
    with nvidia_host(card, driver, folders) as host:
        (problem,) = problems(host)
    assert words in problem["finding"]

    step = r"'sudo pip install --target (\S+) nvidia-cuda-nvrtc-cu(\d+)'"
    target, major = re.search(step, problem["advice"]).groups()
    folders[target] = wheel({"11": "11.8", "12": "12.9"}[major])
    with nvidia_host(card, driver, folders) as host:
        host.assert_that_its_code_loads()


# ---- AMD ----


@pytest.fixture
def distributions_hip():
    library = SYSTEM_LIBRARIES / "libamdhip64.so.5"
    require(library.exists(), "the distribution's HIP 5 is not installed")
    return library


@pytest.fixture
def rocm(tmp_path):
    """The lib folder of a ROCm 7 that has the stand-in runtime, and no compiler yet."""
    simulator_environment("hip64")
    (tmp_path / "lib").mkdir()
    shutil.copy(BUILD / "gpusim/rocm7/libamdhip64.so.7", tmp_path / "lib")
    return tmp_path / "lib"


@pytest.mark.usefixtures("distributions_hip")
@pytest.mark.parametrize("place", ["/opt/rocm/lib", "/opt/rocm-7.1.0/lib"])
def test_rocm_7_wins_over_the_distributions_hip(rocm, place):
    shutil.copy(BUILD / "gpusim/rocm7/libhiprtc.so.7", rocm)
    with amd_host("gfx942", {place: rocm}, gpu_self_check="yes") as host:
        assert host.compiler == f"{place}/libhiprtc.so.7, for gfx942"


@pytest.mark.usefixtures("distributions_hip")
def test_rocm_7_does_not_borrow_the_distributions_compiler(rocm):
    with amd_host("gfx942", {"/opt/rocm/lib": rocm}) as host:
        (problem,) = problems(host)
    assert "/opt/rocm/lib/libhiprtc.so.7" in problem["finding"] and "hipRTC" in problem["advice"]


def test_a_real_hiprtc_serves_a_card_that_it_knows_and_is_blamed_otherwise(rocm, distributions_hip):
    (rocm / "libhiprtc.so.7").symlink_to(distributions_hip)
    with amd_host("gfx90a", {"/opt/rocm/lib": rocm}) as host:
        host.assert_that_its_code_loads()
    with amd_host("gfx942", {"/opt/rocm/lib": rocm}, gpu_self_check="yes") as host:
        (problem,) = problems(host)
    assert "install a ROCm that knows this GPU" in problem["advice"]


@pytest.mark.slow
@pytest.mark.usefixtures("distributions_hip")
def test_a_later_real_hiprtc_beside_the_distributions(rocm):
    prefix = Path(os.environ.get("GRED_ROCM6", "/opt/rocm"))
    require((prefix / "lib/libhiprtc.so.6").exists(), f"no ROCm 6 in {prefix}; set GRED_ROCM6")
    (rocm / "libhiprtc.so.7").symlink_to("/opt/real/lib/libhiprtc.so.6")
    with amd_host("gfx942", {"/opt/rocm/lib": rocm, "/opt/real": prefix}) as host:
        host.assert_that_its_code_loads()
