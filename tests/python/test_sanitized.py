"""An extension under AddressSanitizer needs a Python that has loaded its runtime first."""

import os
import subprocess
import sys

from harness import ROOT
from python.support import PRELOAD, cmake_setting, is_sanitized, sanitizer_environment


def find_runtime():
    compiler = cmake_setting("CMAKE_C_COMPILER")
    for name in f"libclang_rt.asan-{os.uname().machine}.so", "libasan.so":
        path = subprocess.check_output([compiler, f"-print-file-name={name}"], text=True).strip()
        if os.path.isabs(path):
            return path
    raise AssertionError(f"{compiler} has no shared runtime for AddressSanitizer")


if is_sanitized() and not PRELOAD:

    def test_the_package_under_the_sanitizers():
        runtime = find_runtime()
        options = "-q", "--capture=sys", "-p", "no:cacheprovider"
        done = subprocess.run(
            [
                sys.executable,
                "-m",
                "pytest",
                *options,
                "-m",
                "not slow and not plain_build",
                "python",
            ],
            cwd=ROOT / "tests",
            env=os.environ | sanitizer_environment(runtime) | {"GRED_PYTHON_PRELOAD": runtime},
            capture_output=True,
            text=True,
            timeout=900,
        )
        assert done.returncode == 0, done.stdout + done.stderr
