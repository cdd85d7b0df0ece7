"""The NEON kernels, cross-built and run under qemu-user, give the bits of every other device."""

import shutil
import subprocess
from pathlib import Path

import pytest

from conformance.suite import conforms
from harness import BUILD, ROOT, require

pytestmark = pytest.mark.plain_build

TOOLCHAIN = Path(__file__).with_name("aarch64.cmake")


@pytest.fixture(scope="module")
def emulated():
    for tool in ("aarch64-linux-gnu-gcc", "qemu-aarch64"):
        require(shutil.which(tool), f"{tool} is not installed")
    folder = BUILD / "neon"
    options = ["-DGRED_KERNELS_ONLY=ON", "-DGRED_TESTS=ON", "-DCMAKE_BUILD_TYPE=None"]
    options += ["-DCMAKE_C_FLAGS=-Werror -O1"]  # which builds much sooner
    subprocess.run(
        ["cmake", "-S", ROOT, "-B", folder, "-G", "Ninja", "--toolchain", TOOLCHAIN, *options],
        check=True,
    )
    subprocess.run(["cmake", "--build", folder, "--target", "conformance"], check=True)
    return ["qemu-aarch64", folder / "bin" / "conformance"]


def test_neon_meets_the_reference(emulated):
    conforms("--direct", "neon", "--size", "small", program=emulated)


@pytest.mark.slow
def test_neon_gives_the_golden_hashes(emulated):
    """Long double is emulated twice over here. Equal hashes make the reference needless."""
    conforms("--direct", "neon", "--hash-only", program=emulated)
