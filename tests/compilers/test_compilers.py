"""The real hipRTC and NVRTC, which need no GPU, on the daemon's own kernel source."""

import os
import re
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from conformance.suite import conforms
from harness import BIN, Daemon, require

UNAVAILABLE = 69  # EX_UNAVAILABLE
ELF_MACHINES = {"hip": 224, "cuda": 190}  # EM_AMDGPU, EM_CUDA
TARGETS = [("hip", "gfx90a"), ("hip", "gfx1030"), ("cuda", "sm_90")]


def compile_kernel(vendor, architecture, defines, env=None):
    """Runs the daemon's compiler child. Returns its exit code, its code and its messages."""
    with tempfile.NamedTemporaryFile() as output:
        child = [BIN / "gpureduced", "--compile-kernel", vendor, architecture, defines]
        done = subprocess.run(
            ["sh", "-c", 'exec "$@" 3>"$0"', output.name, *child],
            # What the vendors' libraries leak is not ours to mend.
            env=os.environ | {"ASAN_OPTIONS": "detect_leaks=0"} | (env or {}),
            capture_output=True,
            text=True,
            timeout=120,
            check=False,
        )
        require(done.returncode != UNAVAILABLE, f"no {vendor} compiler: {done.stderr}")
        return done.returncode, output.read(), done.stderr


def compiles_all(vendor, architecture, kernels, env=None):
    def check(defines):
        status, code, messages = compile_kernel(vendor, architecture, defines, env)
        assert status == 0, f"{defines}\n{messages}"
        assert code[:4] == b"\x7fELF" and b"gred_kernel" in code
        assert int.from_bytes(code[18:20], "little") == ELF_MACHINES[vendor]

    assert len(kernels) > 20
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(check, kernels))


@pytest.fixture(scope="module")
def families():
    listed = subprocess.run([BIN / "kernel_families"], capture_output=True, text=True, check=True)
    return sorted(set(listed.stdout.splitlines()))


@pytest.mark.parametrize(("vendor", "architecture"), TARGETS)
def test_every_family_compiles(vendor, architecture, families):
    compiles_all(vendor, architecture, families)


@pytest.mark.parametrize(("vendor", "architecture"), TARGETS[1:])
def test_a_mistake_is_reported(vendor, architecture, families):
    defines = re.sub(r"-DFOLD=\w+", "-DFOLD=nonsense", families[0])
    status, code, messages = compile_kernel(vendor, architecture, defines)
    assert status > 0 and not code and "nonsense_" in messages


@pytest.mark.slow
@pytest.mark.parametrize("architecture", ["gfx942", "gfx1100"])
def test_every_family_compiles_with_rocm_6(architecture, families):
    prefix = Path(os.environ.get("GRED_ROCM6", "/opt/rocm"))
    require(any(prefix.glob("lib/libhiprtc.so.6*")), f"no ROCm 6 in {prefix}; set GRED_ROCM6")
    env = {"LD_LIBRARY_PATH": str(prefix / "lib"), "ROCM_PATH": str(prefix)}
    compiles_all("hip", architecture, families, env)


@pytest.mark.slow
@pytest.mark.parametrize(("vendor", "architecture"), [TARGETS[0], TARGETS[2]])
def test_every_kernel_of_the_conformance_suite_compiles(vendor, architecture, tmp_path):
    """Compilers fail, or never finish, on particular specialisations."""
    log = tmp_path / "calls"
    with Daemon(simulator="hip64", env={"GPUSIM_LOG": str(log)}) as daemon:
        conforms("--socket", daemon.socket, "--device", "gpu", "--size", "small")
    kernels = set(re.findall(r"^compile .*?(-DPASS_.*)$", log.read_text(), re.M))
    compiles_all(vendor, architecture, sorted(kernels))
