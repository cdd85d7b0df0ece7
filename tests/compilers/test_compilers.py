"""The real hipRTC and NVRTC, which need no GPU, on the daemon's own kernel source."""

import os
import re
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from compilers.machine_code import (
    SCRATCH_ACCESS,
    WIDE_LOAD,
    WIDE_STORE,
    count_on_unit,
    issue_slots,
    usage_of,
)
from conformance.suite import conforms
from gpu.plans import AS_LISTED, GROWN, passes
from harness import BIN, Daemon, require

pytestmark = pytest.mark.plain_build

UNAVAILABLE = 69  # EX_UNAVAILABLE
LIBRARIES = {"hip": "libamdhip64.so.5", "cuda": "libnvrtc.so.13"}
ELF_MACHINES = {"hip": 224, "cuda": 190}  # EM_AMDGPU, EM_CUDA
TARGETS = [("hip", "gfx90a"), ("hip", "gfx1030"), ("cuda", "sm_90")]
INSPECTED = [TARGETS[0], TARGETS[2]]

# What an H100 can issue in the time that its memory takes for one byte.
SLOTS_PER_BYTE = 11
# Kernels that are over that budget, by row and tiles, and what they cost. docs/gpu.md says why. A
# figure here must stay true: when a kernel gets cheaper, it is lowered.
PINNED = {("sum-batch", 1): 24.2, ("sum-batch", 8): 28.1, ("log-softmax-vocab", 32): 52.7}
# What another patch release of the compiler may change.
PIN_SLACK = 0.3

# The number and the size of some types; and those of tables and queries, with the bits of a word.
TYPES = {"f16": (1, 2), "bf16": (2, 2), "f32": (3, 4), "f64": (4, 8), "i8": (5, 1)}
SEARCHED = [(table, "f32", 32) for table in ("f32", "f16", "bf16", "i8")]
SEARCHED += [("f16", "f16", 32), ("i8", "i8", 64), ("f64", "f64", 64)]


def compile_kernel(vendor, architecture, defines, env=None, library=None):
    """Runs the daemon's compiler child. Returns its exit code, its code and its messages."""
    with tempfile.NamedTemporaryFile() as output:
        child = [BIN / "gpureduced", "--compile-kernel", vendor, library or LIBRARIES[vendor]]
        done = subprocess.run(
            ["sh", "-c", 'exec "$@" 3>"$0"', output.name, *child, architecture, defines],
            # What the vendors' libraries leak is not ours to mend.
            env=os.environ | {"ASAN_OPTIONS": "detect_leaks=0"} | (env or {}),
            capture_output=True,
            text=True,
            timeout=120,
            check=False,
        )
        require(done.returncode != UNAVAILABLE, f"no {vendor} compiler: {done.stderr}")
        return done.returncode, output.read(), done.stderr


def code_of(vendor, architecture, defines, **compiler):
    status, code, messages = compile_kernel(vendor, architecture, defines, **compiler)
    assert status == 0, f"{defines}\n{messages}"
    assert code[:4] == b"\x7fELF" and b"gred_kernel" in code
    assert int.from_bytes(code[18:20], "little") == ELF_MACHINES[vendor]
    return code


def scratch_users(vendor, architecture, kernels, **compiler):
    """Compiles the kernels. Returns the bytes of scratch memory of each that uses any."""

    def scratch_bytes(defines):
        code = code_of(vendor, architecture, defines, **compiler)
        return usage_of(architecture, code).scratch_bytes

    assert len(kernels) > 10
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        sizes = zip(kernels, pool.map(scratch_bytes, kernels), strict=True)
        return {defines: size for defines, size in sizes if size}


def flaws(vendor, usage, one):
    """What stands between the kernel of a pass and the speed of memory."""
    if usage.scratch_bytes or usage.spilled_scalars or usage.count(SCRATCH_ACCESS[vendor]):
        yield f"{usage.scratch_bytes} bytes of scratch, {usage.spilled_scalars} spilled scalars"
    if one["PASS_MERGE"]:
        return
    packets = one.elements_per_thread * one.size // 16 if one.moves_packets else 0
    if usage.count(WIDE_LOAD[vendor]) < packets * one.inputs:
        yield "narrow loads"
    if one.maps_elements and usage.count(WIDE_STORE[vendor]) < packets:
        yield "narrow stores"
    if vendor != "cuda":
        return
    budget = SLOTS_PER_BYTE * one.size * (one.inputs + one.maps_elements)
    cost = issue_slots(usage.longest_path) / one.elements_per_thread
    pinned = PINNED.get((one.row, one["TILES"]))
    if abs(cost - pinned) > PIN_SLACK if pinned else cost > budget:
        yield f"{cost:.1f} issue slots per element, for a budget of {pinned or budget}"


@pytest.fixture(scope="module")
def families():
    listed = subprocess.run([BIN / "kernel_families"], capture_output=True, text=True, check=True)
    return sorted(set(listed.stdout.splitlines()))


@pytest.fixture(scope="module")
def benchmark_passes():
    """One pass for each kernel that the benchmark's rows select."""
    return list({one.defines: one for one in passes(AS_LISTED) + passes(GROWN)}.values())


@pytest.mark.parametrize(("vendor", "architecture"), INSPECTED)
@pytest.mark.parametrize("half", [0, pytest.param(1, marks=pytest.mark.slow)])
def test_every_family_compiles_without_scratch_memory(vendor, architecture, half, families):
    """The vendors begin with different halves, so that the quick tests compile every family."""
    first = (half + INSPECTED.index((vendor, architecture))) % 2
    assert scratch_users(vendor, architecture, families[first::2]) == {}


@pytest.mark.parametrize("step", [4, pytest.param(1, marks=pytest.mark.slow)], ids=["some", "all"])
def test_the_families_compile_for_amds_waves_of_32(step, families):
    assert scratch_users("hip", "gfx1030", families[::step]) == {}


@pytest.mark.parametrize(("vendor", "architecture"), INSPECTED)
def test_the_benchmarks_kernels_are_lean(vendor, architecture, benchmark_passes):
    """With `pytest -s`, this prints what each uses."""

    def inspect(one):
        usage = usage_of(architecture, code_of(vendor, architecture, one.defines))
        path, elements = usage.longest_path, one.elements_per_thread
        print(
            f"{architecture} {one.row:22}{one.kind:10}{usage.registers:4} registers"
            + f"{issue_slots(path) / elements:6.1f} slots per element" * bool(path)
            + f", {count_on_unit(path, 'f64') / elements:.1f} f64 instructions" * bool(path)
        )
        return [f"{one.row}: {flaw}: {one.defines}" for flaw in flaws(vendor, usage, one)]

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        found = [
            flaw for flaws_of_one in pool.map(inspect, benchmark_passes) for flaw in flaws_of_one
        ]
    assert not found, "\n".join(found)


def with_types(defines, table, queries, word_bits):
    changes = {"WORD_BITS": word_bits}
    for name, (number, size) in {"X": TYPES[table], "Y": TYPES[queries]}.items():
        changes |= {f"{name}_TYPE": number, f"{name}_SIZE": size}
    return re.sub(
        r"-D(\w+)=(\w+)", lambda old: f"-D{old[1]}={changes.get(old[1], old[2])}", defines
    )


@pytest.mark.slow
@pytest.mark.parametrize(("vendor", "architecture"), INSPECTED)
def test_searches_of_the_usual_types_stay_in_registers(vendor, architecture, families):
    """With `pytest -s`, this prints what each uses."""

    def inspect(defines, types):
        usage = usage_of(architecture, code_of(vendor, architecture, with_types(defines, *types)))
        seats = 256 // int(re.search(r"THREADS_PER_ROW=(\d+)", defines)[1])
        print(f"{architecture} {types} {seats} seats: {usage.registers} registers")
        return usage.scratch_bytes + usage.spilled_scalars, bool(usage.count(WIDE_LOAD[vendor]))

    kernels = [(one, types) for one in families if "PASS_SEARCH" in one for types in SEARCHED]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        found = list(pool.map(lambda kernel: inspect(*kernel), kernels))
    assert found == [(0, True)] * 2 * len(SEARCHED)


@pytest.mark.parametrize(("vendor", "architecture"), TARGETS[1:])
def test_a_mistake_is_reported(vendor, architecture, families):
    defines = re.sub(r"-DFOLD=\w+", "-DFOLD=nonsense", families[0])
    status, code, messages = compile_kernel(vendor, architecture, defines)
    assert status > 0 and not code and "nonsense_" in messages


@pytest.mark.slow
@pytest.mark.parametrize("architecture", ["gfx942", "gfx1100"])
def test_every_family_compiles_without_scratch_memory_with_rocm_6(architecture, families):
    prefix = Path(os.environ.get("GRED_ROCM6", "/opt/rocm"))
    require(any(prefix.glob("lib/libhiprtc.so.6*")), f"no ROCm 6 in {prefix}; set GRED_ROCM6")
    compiler = {"library": prefix / "lib/libhiprtc.so.6", "env": {"ROCM_PATH": str(prefix)}}
    assert scratch_users("hip", architecture, families, **compiler) == {}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("vendor", "architecture", "spilling", "most_bytes"),
    [("hip", "gfx90a", 2, 192), ("cuda", "sm_90", 4, 48)],
)
def test_every_kernel_of_the_conformance_suite_compiles(
    vendor, architecture, spilling, most_bytes, tmp_path
):
    """Compilers fail, or never finish, on particular specialisations. A few of them spill."""
    log = tmp_path / "calls"
    with Daemon(simulator="hip64", env={"GPUSIM_LOG": str(log)}) as daemon:
        conforms("--socket", daemon.socket, "--device", "gpu", "--size", "small")
    kernels = set(re.findall(r"^compile .*?(-DPASS_.*)$", log.read_text(), re.M))
    users = scratch_users(vendor, architecture, sorted(kernels))
    assert len(users) <= spilling and max(users.values(), default=0) <= most_bytes, users
