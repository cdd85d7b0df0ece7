"""abidiff finds only new functions, and new members at the end of structs that may grow."""

import re
import shutil
import subprocess

import pytest

from harness import BUILD, ROOT, require
from release.versions import build_quickly, locked

pytestmark = pytest.mark.plain_build

# These do not begin with their size, but may grow too: the library allocates each one and hands out
# a list of pointers, so no program depends on their size.
ALLOCATED_BY_THE_LIBRARY = {"gred_published", "gred_client_info", "gred_kernel_info"}
ABIDIFF_ERRORS = 3  # The other bits of its exit code say that something has changed.


def with_debug_information():
    """Today's library, built again with the release's flags."""
    with locked(BUILD / "release/today") as folder:
        build_quickly(ROOT, folder, "gpureduce")
    return folder / "lib/libgpureduce.so"


def is_growth(lines):
    """Whether abidiff's lines on a struct say only that members were added after its old end.

    The padding at the old end does not count, because an old program leaves it undefined.
    """
    size = re.fullmatch(r"type size changed from (\d+) to \d+ \(in bits\)", lines[0])
    if not size or not re.fullmatch(r"\d+ data member insertions?:", lines[1]):
        return False
    members = [re.fullmatch(r"'.*', at offset (\d+) \(in bits\)", line) for line in lines[2:]]
    return all(member and int(member[1]) >= int(size[1]) for member in members)


def is_allowed(change, headers):
    """A change is one heading of abidiff's report, with the indented lines under it."""
    heading, *lines = filter(None, map(str.strip, change.splitlines()))
    changed_type = re.fullmatch(r"'(?:struct|union|enum|typedef) (\w+)' changed:", heading)
    if not changed_type:
        return " summary: " in heading
    name = changed_type[1]
    if not re.search(rf"\b{name} {{", headers):
        return True  # It is private or opaque.
    begins_with_size = re.search(rf"struct {name} {{\s*size_t size;", headers)
    return bool(begins_with_size or name in ALLOCATED_BY_THE_LIBRARY) and is_growth(lines)


def test_the_library_has_only_grown(release):
    """abidiff's own filter for private types is not used, since it hides changes to int64_t."""
    require(shutil.which("abidiff"), "abidiff (abigail-tools) is not installed")
    command = ["abidiff", "--leaf-changes-only", "--no-added-syms", "--no-show-locs"]
    command += ["--fail-no-debug-info", "--no-default-suppression"]
    command += [release.build / "lib/libgpureduce.so", with_debug_information()]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert not done.returncode & ABIDIFF_ERRORS, done.stderr

    changes = re.findall(r"^\S.*\n(?:(?: .*)?\n)*", done.stdout, re.M)
    assert "".join(each for each in changes if not is_allowed(each, release.headers())) == ""
