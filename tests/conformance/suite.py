"""Runs the conformance program."""

import re
import subprocess

from harness import BIN

UNAVAILABLE = 69  # EX_UNAVAILABLE

# The groups for masks, weights, groups and order statistics: the random ones, and the others.
RANDOM_CHOOSING = "masks,weights,temperatures,rankings,groups,quantiles,histograms,bad-lists"
OTHER_CHOOSING = (
    "mask-strategies,group-strategies,quantile-strategies,padding,full-mask,row-alone,group-alone,"
    "sparse-groups,chosen-states,chosen-examples,weighted-accuracy"
)
CHOOSING = f"{RANDOM_CHOOSING},{OTHER_CHOOSING}"

# The groups for vecdot, squared-distance, cosine, search, kl and compare.
PAIRING = (
    "pairs,pair-shapes,pair-examples,pair-states,pair-accuracy,"
    "searches,search-shapes,search-examples,search-tables,search-alone,"
    "contrasts,contrast-shapes,comparison-states,limited-types"
)
# Those of them that draw types and options at random, and so need many kernels on a GPU.
RANDOM_PAIRING = "pairs,pair-states,searches,contrasts,comparison-states,limited-types"


def conformance(*arguments, program=(BIN / "conformance",), timeout=1200):
    return subprocess.run(
        [*program, *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=timeout,
        check=False,
    )


def conforms(*arguments, **options):
    """Demands that every case passes. With none skipped, the golden hashes were compared too."""
    done = conformance(*arguments, **options)
    assert done.returncode == 0, done.stdout
    assert re.search(r"^\d+ passed, 0 failed, 0 skipped\n\Z", done.stdout, re.M), done.stdout
    return done.stdout
