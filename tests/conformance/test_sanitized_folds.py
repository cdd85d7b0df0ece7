"""The SIMD folds under ASan and UBSan, which an ordinary sanitized build leaves uninstrumented."""

import shutil
import subprocess
from pathlib import Path

import pytest

from conformance.suite import conforms
from harness import BUILD, ROOT, require

pytestmark = pytest.mark.plain_build


def test_instrumented_folds_give_the_golden_hashes():
    require(shutil.which("clang"), "clang is not installed")
    runtime = subprocess.check_output(["clang", "--print-runtime-dir"], text=True).strip()
    require(any(Path(runtime).glob("libclang_rt.asan*")), "Clang's sanitizers are not installed")
    folder = BUILD / "sanitized-folds"
    variant = "avx2" if " avx2" in Path("/proc/cpuinfo").read_text() else ""
    options = ["-DGRED_KERNELS_ONLY=ON", "-DGRED_TESTS=ON", "-DCMAKE_BUILD_TYPE=None"]
    options += ["-DGRED_SANITIZE=address,undefined", "-DGRED_SANITIZE_SIMD=ON"]
    options += [f"-DGRED_CPU_VARIANTS={variant}", "-DCMAKE_C_COMPILER=clang", "-DCMAKE_C_FLAGS=-O1"]
    subprocess.run(["cmake", "-S", ROOT, "-B", folder, "-G", "Ninja", *options], check=True)
    subprocess.run(["cmake", "--build", folder, "--target", "conformance"], check=True)
    conforms("--direct", "best", "--hash-only", program=[folder / "bin" / "conformance"])
