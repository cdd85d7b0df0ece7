"""The 16-lane code of the AVX-512 variant, on whatever instructions this processor has."""

import subprocess

import pytest

from conformance.suite import conforms
from harness import BUILD, ROOT


@pytest.mark.slow
def test_64_byte_vectors_give_the_golden_hashes():
    folder = BUILD / "wide-vectors"
    flags = "-DVECTOR_BYTES=64 -O1 -Wno-psabi"
    options = ["-DGRED_KERNELS_ONLY=ON", "-DGRED_TESTS=ON", "-DCMAKE_BUILD_TYPE=None"]
    configure = ["cmake", "-S", ROOT, "-B", folder, "-G", "Ninja", f"-DCMAKE_C_FLAGS={flags}"]
    subprocess.run([*configure, *options, "-DCMAKE_C_COMPILER=clang"], check=True)
    subprocess.run(["cmake", "--build", folder, "--target", "conformance"], check=True)
    conforms("--direct", "best", program=[folder / "bin" / "conformance"])
