"""That the benchmark runs, checks and reports; never how fast."""

import json
import math
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from harness import BIN, ROOT

HERE = ROOT / "tests/bench"
SMALL = ["--bytes", "100000", "--repeats", "1"]


def bench(daemon, *options):
    command = [BIN / "bench", "--socket", daemon.socket, *options]
    return subprocess.run(command, text=True, capture_output=True, check=True)


def constant_peer(name, answer):
    return ["--peer", f"{name}=while read -r row; do echo {answer}; done"]


def listed_rows():
    lines = subprocess.check_output([BIN / "bench", "--list"], text=True).splitlines()
    return [line.split("\t")[0] for line in lines[1:]]


def test_every_row_is_compared_with_its_fastest_peer(daemon):
    peers = constant_peer("slow", 1000) + constant_peer("none", "nan") + constant_peer("fast", 10)
    table = json.loads(bench(daemon, *SMALL, *peers, "--json").stdout)
    assert [row["name"] for row in table["rows"]] == listed_rows()
    for row in table["rows"]:
        assert row["peer_seconds"] == {"slow": 1000, "none": None, "fast": 10}
        assert row["speed_up"] == pytest.approx(10 / row["seconds"], rel=1e-3)
    logs = [math.log(row["speed_up"]) for row in table["rows"]]
    assert table["speed_up"] == pytest.approx(math.exp(sum(logs) / len(logs)), rel=1e-3)
    assert daemon.status()["counters"]["cpu_jobs"] == 2 * len(logs)


@pytest.mark.parametrize("options, expected", [(["12"], 1), (["3", "--medians"], 5)])
def test_the_best_round_counts_or_the_median(daemon, options, expected):
    peer = "peer=for seconds in 9 1 5; do read -r row; echo $seconds; done"
    run = bench(daemon, *SMALL[:-1], *options, "--peer", peer, "--json", "sum-all")
    assert json.loads(run.stdout)["rows"][0]["peer_seconds"] == {"peer": expected}


def test_numpy_is_a_peer_and_the_table_becomes_a_chart(daemon):
    rows = ["sum-two-axes", "argmin-classes", "softmax-short", "log-softmax-backward"]
    peer = f"NumPy={sys.executable} {HERE / 'peers.py'} numpy"
    run = bench(daemon, *SMALL, "--peer", peer, *rows)
    assert run.stderr == ""
    svg = subprocess.check_output([sys.executable, HERE / "chart.py"], input=run.stdout, text=True)
    assert {"NumPy", *rows} <= {element.text for element in ElementTree.fromstring(svg)}


@pytest.mark.parametrize(
    "options, lines",
    [
        (["--cliffs", "--bytes", "100"], 12),
        (["--scaling", "--bytes", "10000", "sum-all", "softmax-rows"], 4),
        (["--logits", *constant_peer("peer", 1)], 3),
    ],
)
def test_sweeps_report(daemon, options, lines):
    assert len(bench(daemon, "--repeats", "1", *options).stdout.splitlines()) == lines
