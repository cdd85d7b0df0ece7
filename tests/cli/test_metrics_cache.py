"""gpureduce metrics and gpureduce cache."""

import os
import shutil

import numpy as np
import pytest

from cli.support import Cli, Stranger, run, worker
from harness import Daemon, require

LOG = "job op=sum x=f32/5,7/7,1 device=cpu\n"


@pytest.fixture
def gpu(tmp_path):
    with Daemon(simulator="hip64") as daemon:
        yield Cli(daemon, tmp_path)


def metrics(cli):
    require(shutil.which("promtool"), "promtool (Debian's prometheus) is not installed")
    text = cli("metrics").stdout
    done = run(["promtool", "check", "metrics"], input=text)
    assert (done.returncode, done.stderr) == (0, "")
    assert "The daemon's counter" not in text, "a counter has no help of its own"
    lines = [line.rsplit(" ", 1) for line in text.splitlines() if line[0] != "#"]
    samples = {name.removeprefix("gpureduce_"): float(value) for name, value in lines}
    assert len(samples) == len(lines)
    return samples


def test_metrics_are_the_daemons_figures(cli):
    with worker(cli):
        samples, status = metrics(cli), cli.json("status")
    user = f'uid="{os.geteuid()}",user="{status["clients"][0]["user"]}"'
    assert samples["cpu_jobs_total"] == 10 and samples["cpu_bytes_total"] == 40960
    assert samples["cpu_run_seconds_total"] == pytest.approx(status["counters"]["cpu_run_ns"] / 1e9)
    assert samples["connections"] == samples[f"user_connections{{{user}}}"] == 2
    assert samples['limit{name="elements"}'] == 2**40 and samples["gpu_in_use"] == 0


def test_metrics_of_a_gpu_and_for_an_ordinary_user(gpu):
    gpu("sum", np.ones((5, 7), "f4"))
    samples, others = metrics(gpu), metrics(Stranger(gpu.daemon))
    assert samples["gpu_jobs_total"] == samples["gpu_in_use"] == samples["kernels_loaded"] == 1
    assert any('gpu_architecture="gfx90a"' in name for name in samples)
    assert others["your_connections"] == 1 and "gpu_jobs_total" not in others
    assert not any("root" in name for name in others)


def test_a_warmed_job_compiles_nothing(gpu):
    assert gpu.json("cache", "list") == {"kernels": []}
    (warmed,) = gpu.json("cache", "warm", "-", input=f"# jobs\n{LOG}")["problems"]
    assert (warmed["line"], warmed["problem"]) == (2, "sum f32 5x7")
    before, kernels = gpu.daemon.status()["counters"], gpu.json("cache")["kernels"]
    assert before["gpu_jobs"] == 0 and before["kernels_compiled"] == len(kernels) > 0
    assert all(kernel["loaded"] and kernel["disk_bytes"] for kernel in kernels)
    assert all(kernel["description"] in gpu("cache").stdout for kernel in kernels)

    assert gpu.json("sum", np.ones((5, 7), "f4"))["device"] == "gpu"
    assert gpu.daemon.status()["counters"]["kernels_compiled"] == len(kernels)
    assert gpu("cache", "clear").stdout == "" and gpu.json("cache") == {"kernels": []}


def test_a_bad_line_stops_only_itself(gpu):
    done = gpu("cache", "warm", "-", input=f"job op=sum axes=3 x=f32/5/1\n{LOG}", check=False)
    assert done.returncode == 65 and "stdin:1: axis 3" in done.stderr
    assert done.stdout.endswith("  sum f32 5x7\n")


def test_an_ordinary_user_may_only_warm(gpu):
    stranger = Stranger(gpu.daemon)
    stranger("cache", "warm", "-", input=LOG)
    stranger.refusal(77, "cache", "list")
    stranger.refusal(77, "cache", "clear")
    assert gpu.json("cache")["kernels"]


@pytest.mark.parametrize("action", ["list", "warm", "clear"])
def test_without_a_gpu_there_is_no_cache(cli, action):
    assert cli.daemon.status()["no_gpu_reason"] in cli.refusal(69, "cache", action)


@pytest.mark.slow
def test_the_common_jobs(gpu):
    problems = [each["problem"] for each in gpu.json("cache", "warm", "--dtype", "f16")["problems"]]
    assert len(set(problems)) == 14 and "softmax f16 256x128256 axis=1" in problems
    compiled = gpu.daemon.status()["counters"]["kernels_compiled"]
    gpu("softmax", np.ones((3, 100), "f2"))
    assert gpu.daemon.status()["counters"]["kernels_compiled"] == compiled
