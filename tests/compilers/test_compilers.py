"""The real hipRTC and NVRTC, which need no GPU, on the daemon's own kernel source."""

import os
import re
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from compilers.machine_code import SCRATCH_ACCESS, WIDE_LOAD, WIDE_STORE, usage_of
from conformance.suite import conforms
from gpu.plans import AS_LISTED, GROWN, passes
from harness import BIN, Daemon, require

UNAVAILABLE = 69  # EX_UNAVAILABLE
LIBRARIES = {"hip": "libamdhip64.so.5", "cuda": "libnvrtc.so.13"}
ELF_MACHINES = {"hip": 224, "cuda": 190}  # EM_AMDGPU, EM_CUDA
TARGETS = [("hip", "gfx90a"), ("hip", "gfx1030"), ("cuda", "sm_90")]
INSPECTED = [TARGETS[0], TARGETS[2]]

# What an H100 can issue in the time that its memory takes for one byte.
INSTRUCTIONS_PER_BYTE = 11
# docs/gpu.md says why.
OVER_BUDGET = {"sum-batch", "log-softmax-vocab"}


def compile_kernel(vendor, architecture, defines, env=None, library=None):
    """Runs the daemon's compiler child. Returns its exit code, its code and its messages."""
    with tempfile.NamedTemporaryFile() as output:
        child = [
            BIN / "gpureduced",
            "--compile-kernel",
            vendor,
            library or LIBRARIES[vendor],
            architecture,
            defines,
        ]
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


def code_of(vendor, architecture, defines, env=None):
    status, code, messages = compile_kernel(vendor, architecture, defines, env)
    assert status == 0, f"{defines}\n{messages}"
    assert code[:4] == b"\x7fELF" and b"gred_kernel" in code
    assert int.from_bytes(code[18:20], "little") == ELF_MACHINES[vendor]
    return code


def compiles_all(vendor, architecture, kernels, env=None):
    assert len(kernels) > 10
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(lambda defines: code_of(vendor, architecture, defines, env), kernels))


def family_of(defines):
    """The defines without the sizes of the geometry, though with whether it has columns."""
    defines = re.sub(
        r"-D(BLOCK|SHARERS|RUN|STEPS|PACKET|ROUNDS|KEPT)=\d+ |-DACCESS=[01]", "", defines
    )
    return re.sub(r"-D(COLUMNS|WIDTH)=(?!1 )\d+", r"\1", defines)


def flaws(vendor, usage, one):
    """What stands between the kernel of a pass and the speed of memory."""
    if usage.scratch_bytes or usage.count(SCRATCH_ACCESS[vendor]):
        yield f"{usage.scratch_bytes} bytes of scratch"
    if one["PASS_MERGE"]:
        return
    packets = one.elements_per_thread * one.size // 16 if one.moves_packets else 0
    if usage.count(WIDE_LOAD[vendor]) < packets * one.inputs:
        yield "narrow loads"
    if one.maps_elements and usage.count(WIDE_STORE[vendor]) < packets:
        yield "narrow stores"
    moved = one.size * (one.inputs + one.maps_elements)
    per_element = usage.longest_path / one.elements_per_thread
    if per_element > INSTRUCTIONS_PER_BYTE * moved and one.row not in OVER_BUDGET:
        yield f"{per_element:.1f} instructions per element"


@pytest.fixture(scope="module")
def families():
    listed = subprocess.run([BIN / "kernel_families"], capture_output=True, text=True, check=True)
    return sorted(set(listed.stdout.splitlines()))


@pytest.fixture(scope="module")
def benchmark_passes():
    """One pass for each kernel that the benchmark's rows select."""
    return list({one.defines: one for one in passes(AS_LISTED) + passes(GROWN)}.values())


@pytest.mark.parametrize(("vendor", "architecture"), TARGETS)
def test_every_family_compiles(vendor, architecture, families, benchmark_passes):
    if (vendor, architecture) in INSPECTED:
        below = {family_of(one.defines) for one in benchmark_passes}
        families = [defines for defines in families if family_of(defines) not in below]
    compiles_all(vendor, architecture, families)


@pytest.mark.parametrize(("vendor", "architecture"), INSPECTED)
def test_the_benchmarks_kernels_are_lean(vendor, architecture, benchmark_passes):
    """With `pytest -s`, this prints what each uses."""

    def inspect(one):
        usage = usage_of(vendor, code_of(vendor, architecture, one.defines))
        per_element = usage.longest_path / one.elements_per_thread
        print(
            f"{architecture} {one.row:22}{one.kind:10}{usage.registers:4} registers"
            + (f"{per_element:6.1f} instructions per element" if per_element else "")
        )
        return [f"{one.row}: {flaw}: {one.defines}" for flaw in flaws(vendor, usage, one)]

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        found = [
            flaw for flaws_of_one in pool.map(inspect, benchmark_passes) for flaw in flaws_of_one
        ]
    assert not found, "\n".join(found)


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
@pytest.mark.parametrize(("vendor", "architecture"), INSPECTED)
def test_every_kernel_of_the_conformance_suite_compiles(vendor, architecture, tmp_path):
    """Compilers fail, or never finish, on particular specialisations."""
    log = tmp_path / "calls"
    with Daemon(simulator="hip64", env={"GPUSIM_LOG": str(log)}) as daemon:
        conforms("--socket", daemon.socket, "--device", "gpu", "--size", "small")
    kernels = set(re.findall(r"^compile .*?(-DPASS_.*)$", log.read_text(), re.M))
    compiles_all(vendor, architecture, sorted(kernels))
