"""Runs a target on its seeds. tests/fuzz/run calls this as a program."""

import subprocess
import sys

from fuzz.seeds import SEEDS
from harness import BIN, BUILD


def command(target, folder, *flags):
    """Adds the seeds to the corpus in `folder`. An input that fails is saved beside the corpus."""
    corpus = folder / "corpus"
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(SEEDS[target]()):
        (corpus / f"seed-{number}").write_bytes(seed)
    usual = ["-max_len=4096", "-timeout=60", f"-artifact_prefix={folder}/"]
    return [BIN / f"fuzz_{target}", *usual, *flags, corpus]


def main(seconds="60", *targets):
    if unknown := set(targets) - set(SEEDS):
        sys.exit(f"no target {', '.join(unknown)}; there are {', '.join(SEEDS)}")
    for target in targets or SEEDS:
        flags = [f"-max_total_time={seconds}", "-print_final_stats=1"]
        if subprocess.call(command(target, BUILD / "fuzz" / target, *flags)):
            sys.exit(f"{target} failed")


if __name__ == "__main__":
    main(*sys.argv[1:])
