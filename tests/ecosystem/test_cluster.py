"""Runs the tests of cluster.py in namespaces of their own, so the host's network is untouched."""

import os
import shutil
import subprocess
import sys

from harness import ROOT, require

UNSHARE = ["unshare", "--map-root-user", "--net", "--mount"]


def test_a_cluster_of_three_hosts():
    path = f"{os.environ['PATH']}:/usr/sbin"
    require(shutil.which("ip", path=path), "iproute2 is not installed")
    require(subprocess.run([*UNSHARE, "true"]).returncode == 0, "namespaces are not allowed")
    done = subprocess.run(
        [*UNSHARE, sys.executable, "-m", "pytest", "-qs", "--tb=short", "ecosystem/cluster.py"],
        cwd=ROOT / "tests",
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
        timeout=900,
    )
    print(done.stdout)
    assert done.returncode == 0, done.stdout + done.stderr
