"""abidiff finds only new functions, and new members at the end of structs that may grow."""

import re
import shutil
import subprocess

from harness import BUILD, ROOT, require
from release.versions import build_quickly, locked

# These do not begin with their size, but may grow too: the library allocates each one and hands out
# a list of pointers, so no program depends on their size.
ALLOCATED_BY_THE_LIBRARY = {"gred_published", "gred_client_info", "gred_kernel_info"}
ABIDIFF_ERRORS = 3  # The other bits of its exit code say that something has changed.


def with_debug_information():
    """Today's library, built again with the release's flags."""
    with locked(BUILD / "release/today") as folder:
        build_quickly(ROOT, folder, "gpureduce")
    return folder / "lib/libgpureduce.so"


def breaks_in(report, growing):
    """Yields each line of abidiff's report that does not describe an allowed change."""
    old_bits = None
    for line in filter(None, map(str.strip, report.splitlines())):
        if struct := re.fullmatch(r"'struct (\w+)' changed:", line):
            old_bits = None
            allowed = struct[1] in growing
        elif size := re.fullmatch(r"type size changed from (\d+) to \d+ \(in bits\)", line):
            old_bits = int(size[1])
            allowed = True
        elif member := re.fullmatch(r"'.*', at offset (\d+) \(in bits\)", line):
            # An old program leaves the padding at the end of its struct undefined.
            allowed = old_bits is not None and int(member[1]) >= old_bits
        else:
            allowed = re.fullmatch(r".* summary: .*|\d+ data member insertions?:", line)
        if not allowed:
            yield line


def test_the_library_has_only_grown(release, today):
    require(shutil.which("abidiff"), "abidiff (abigail-tools) is not installed")
    command = ["abidiff", "--leaf-changes-only", "--no-added-syms", "--no-show-locs"]
    command += ["--fail-no-debug-info", "--no-default-suppression"]
    # Otherwise abidiff hides changes to any struct that leads to a private type, like gred_job.
    command += ["--drop-private-types"]
    command += ["--headers-dir1", release.prefix / "include"]
    command += ["--headers-dir2", today.prefix / "include"]
    command += [release.build / "lib/libgpureduce.so", with_debug_information()]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert not done.returncode & ABIDIFF_ERRORS, done.stderr

    headers = "".join(path.read_text() for path in (release.prefix / "include").rglob("*.h"))
    sized = set(re.findall(r"struct (\w+) {\s*size_t size;", headers))
    assert list(breaks_in(done.stdout, sized | ALLOCATED_BY_THE_LIBRARY)) == [], done.stdout
