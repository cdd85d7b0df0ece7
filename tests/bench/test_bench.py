"""That the benchmark runs and reports; never how fast."""

import subprocess

from harness import BIN, ROOT

SHAPES = ROOT / "tests/bench/shapes.tsv"


def test_every_row_is_timed_beside_the_peer(daemon):
    peer = "while read -r row; do echo 1000; done"
    options = ["--socket", daemon.socket, "--bytes", "100000", "--repeats", "1", "--peer", peer]
    table = subprocess.check_output([BIN / "bench", *options, SHAPES], text=True).splitlines()[2:]
    names = [line.split("\t")[0] for line in SHAPES.read_text().splitlines()[1:]]
    assert [line.split()[0] for line in table] == names
    assert all(len(line.split()) == 8 for line in table)
    assert daemon.status()["counters"]["cpu_jobs"] == 2 * len(names)
