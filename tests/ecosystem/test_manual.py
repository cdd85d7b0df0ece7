"""The recipes, the pages of the three modules, the README's Python, and the benchmark."""

import importlib
import os
import re
import subprocess
import sys

import pytest

from ecosystem.manual import RECIPES, check_samples
from harness import ROOT
from python.support import PACKAGE_PATH

ENVIRONMENT = {"PYTHONPATH": str(PACKAGE_PATH)}


@pytest.mark.parametrize("title", RECIPES)
def test_recipe(title):
    check_samples(RECIPES[title], sys.executable, ENVIRONMENT)


@pytest.mark.parametrize("page", ["docs/numpy.md", "docs/torch.md", "docs/dask.md", "README.md"])
def test_samples(page):
    check_samples((ROOT / page).read_text(), sys.executable, ENVIRONMENT)


@pytest.mark.parametrize("name", ["numpy", "torch"])
def test_a_page_names_every_function(name):
    page = (ROOT / f"docs/{name}.md").read_text()
    functions = importlib.import_module(f"gpureduce.{name}").__all__
    assert [each for each in functions if f"`{each}`" not in page] == []


def test_the_benchmark_runs():
    """It checks that both of its sides agree."""
    command = [sys.executable, ROOT / "tests/bench/frameworks.py", "--repeats", "1"]
    environment = os.environ | {"PYTHONPATH": f"{PACKAGE_PATH}:{ROOT / 'tests'}"}
    printed = subprocess.check_output(
        [*command, "--shape", "400", "10", "20"], env=environment, text=True
    )
    assert len(re.findall(r"(?: +\d+\.\d){3}$", printed, re.M)) == 10


def test_the_package_imports_none_of_these_libraries_unasked():
    source = "import sys, gpureduce.numpy; gpureduce.numpy.softmax([1.0]); print(*sys.modules)"
    printed = subprocess.check_output([sys.executable, "-c", source], env=ENVIRONMENT, text=True)
    assert {"torch", "dask", "scipy", "xarray"} & set(printed.split()) == set()
