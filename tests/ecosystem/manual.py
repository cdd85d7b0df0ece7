"""Runs the samples of a page of the manual. A comment after a print() says what it prints."""

import os
import re
import subprocess
import tempfile
from pathlib import Path

from harness import ROOT
from python.support import eventually, without_daemon

RECIPES = dict(
    re.findall(r"^## (.*?)\n(.*?)(?=^## |\Z)", (ROOT / "docs/recipes.md").read_text(), re.S | re.M)
)


def check_samples(text, python, environment):
    """They are one script, which runs outside the checkout and finds no daemon."""
    source = "".join(re.findall(r"```python\n(.*?)```", text, re.S))
    promised = re.findall(r"print\(.*\)  # (.*)", source)
    assert len(promised) == source.count("print(") > 0
    with tempfile.TemporaryDirectory(prefix="gred-") as folder:
        Path(folder, "sample.py").write_text(source)
        done = subprocess.run(
            [python, "sample.py"],
            cwd=folder,
            env=os.environ | without_daemon(folder) | environment,
            capture_output=True,
            text=True,
            timeout=300,
        )
        eventually(lambda: not list(Path(folder).glob("gpureduce-*")))
    assert (done.returncode, done.stdout.splitlines()) == (0, promised), done.stderr
