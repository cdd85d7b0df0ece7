"""The README's commands and its C run, and every link of the manual leads somewhere.

ecosystem/test_manual.py runs its Python.
"""

import os
import re
import subprocess

import numpy as np
import pytest

from cli.support import safetensors_bytes
from cli.torch_files import tensor, torch_bytes
from harness import BUILD, ROOT, Daemon
from python.support import cmake_setting, is_sanitized

README = (ROOT / "README.md").read_text()

# These build or install. CI runs tests/run, and the others have tests of their own in
# cli/test_deploy.py, deploy/test_package.py and python/test_package.py.
ELSEWHERE = {
    "tests/run",
    "deploy/try",
    "deploy/build-deb",
    "pip install ./client/python",
}


def samples(language):
    return "".join(re.findall(rf"```{language}\n(.*?)```", README, re.S))


@pytest.fixture
def shell(tmp_path):
    """Runs scripts in a home of its own, beside a daemon on a simulated GPU."""
    (tmp_path / "build").symlink_to(BUILD)
    logits = np.linspace(-3, 3, 40, dtype="f4").reshape(4, 10)
    weights = {"w": ("F32", logits.shape, logits.tobytes())}
    np.save(tmp_path / "logits.npy", logits)
    np.save(tmp_path / "table.npy", logits)
    np.save(tmp_path / "queries.npy", np.eye(10, dtype="f4")[-2:])
    (tmp_path / "sales.csv").write_text("region,price\nsouth,1\nnorth,2\nsouth,4\n")
    (tmp_path / "model.safetensors").write_bytes(safetensors_bytes(weights))
    (tmp_path / "original.pt").write_bytes(torch_bytes({"w": tensor(logits * 1.001)}))

    with Daemon(simulator="hip64") as daemon:
        environment = os.environ | {
            "HOME": str(tmp_path),
            "PATH": f"{tmp_path}/.local/bin:{os.environ['PATH']}",
            "GPUREDUCE_SOCKET": daemon.socket,
        }

        def run(script, **options):
            done = subprocess.run(
                ["bash", "-ec", script],
                cwd=tmp_path,
                env=environment,
                capture_output=True,
                text=True,
                timeout=600,
                **options,
            )
            assert done.returncode == 0, done.stdout + done.stderr
            return done.stdout

        yield run


def test_the_commands_and_samples(shell, tmp_path):
    commands = [line.partition("#")[0].strip() for line in samples("sh").splitlines()]
    printed = shell("\n".join(command for command in commands if command not in ELSEWHERE))
    assert re.search(r"^w +f32 +4x10 +-3 +3 ", printed, re.M)
    assert re.search(r"^1 +0 +3 +3$", printed, re.M)
    assert "of 1 tensor, 0 of 40 elements" in printed
    assert re.search(r"^south +2\.5$", printed, re.M)
    np.testing.assert_allclose(np.load(tmp_path / "probabilities.npy").sum(axis=1), 1, rtol=1e-6)

    source = f"#include <gpureduce.h>\n#include <stdio.h>\nint main(void) {{ {samples('c')} }}"
    libraries = f"~/.local/{cmake_setting('CMAKE_INSTALL_LIBDIR')}"
    sanitizers = f"-fsanitize={cmake_setting('GRED_SANITIZE')}" if is_sanitized() else ""
    printed = shell(
        f"{cmake_setting('CMAKE_C_COMPILER')} {sanitizers} -Wall -Werror -x c - "
        f"-I ~/.local/include -L {libraries} -lgpureduce; LD_LIBRARY_PATH={libraries} ./a.out",
        input=source,
    )
    assert printed.splitlines() == re.findall(r"/\* (.*) \*/", source)


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def test_the_links():
    broken = []
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("tests/*/README.md")]:
        prose = re.sub(r"```.*?```|`.*?`", "", page.read_text(), flags=re.S)
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append((page.name, path, anchor))
    assert broken == []
