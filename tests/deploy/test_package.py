"""The Debian packages of this build, unpacked but not installed."""

import re
import shutil

import numpy as np
import pytest

from deploy.support import run
from harness import BUILD, ROOT, Daemon, require

pytestmark = pytest.mark.plain_build

EXCUSED = [
    "copyright-without-copyright-notice",  # the project states none
    "pkg-config-unavailable-for-cross-compilation",  # the tests' build installs into plain lib/
]


# One test, since each worker that took another would pack the build anew.
def test_the_packages_pass_lintian_and_work_outside_the_checkout(tmp_path):
    if re.search(r"^GRED_SANITIZE:\w+=.", (BUILD / "CMakeCache.txt").read_text(), re.M):
        pytest.skip("a sanitized build is not packaged")
    for tool in ["dh", "scdoc", "lintian"]:
        require(shutil.which(tool), f"{tool} is not installed")

    run(ROOT / "deploy/build-deb", "--from", BUILD, tmp_path)
    packages = sorted(tmp_path.glob("*.deb"))
    names = [package.name.split("_")[0] for package in packages]
    assert names == ["gpureduce", "libgpureduce-dev", "libgpureduce0"]
    run("lintian", "--fail-on=error,warning", "--suppress-tags", ",".join(EXCUSED), *packages)

    root = tmp_path / "root"
    for package in packages:
        run("dpkg-deb", "--extract", package, root)
    assert_works(root, tmp_path)


def assert_works(root, folder):
    """Starts the daemon as its unit does; then the command line and a C program send it jobs."""
    unit = (root / "lib/systemd/system/gpureduce.service").read_text()
    program, configuration = re.search(r'^ExecStart="(.*)" --config "(.*)"$', unit, re.M).groups()
    daemon = Daemon("--config", f"{root}{configuration}")
    daemon.command[0] = f"{root}{program}"

    logits = np.float32([[1, 2, 3], [0, 0, 0]])
    np.save(folder / "logits.npy", logits)
    search = {"PKG_CONFIG_PATH": str(root / "usr/lib/pkgconfig")}
    flags = run("pkg-config", "--cflags", "--libs", "gpureduce", env=search).split()
    assert f"-I{root}" in " ".join(flags)
    run("cc", ROOT / "client/examples/first.c", *flags, "-o", folder / "first")

    with daemon:
        env = {"GPUREDUCE_SOCKET": daemon.socket, "LD_LIBRARY_PATH": str(root / "usr/lib")}
        run(root / "usr/bin/gpureduce", "softmax", "logits.npy", "-o", "p.npy", env=env, cwd=folder)
        assert run(folder / "first", env=env) == "6 15\n"
    expected = np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)
    np.testing.assert_allclose(np.load(folder / "p.npy"), expected, rtol=1e-6)
